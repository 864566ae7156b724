"""
Learn where to cut
==================

How strong a boundary must be depends on the detector and the images. A `Segmenter`
learns it from a few label maps, here for faint, noisy grains.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree
from skimage.segmentation import mark_boundaries

import sedge
from sedge.segmentation import Segmenter

rng = np.random.default_rng(0)


def make_grains(size=160, n_grains=12):
    pixels = np.moveaxis(np.indices((size, size)), 0, -1)
    labels = KDTree(rng.uniform(0, size, (n_grains, 2))).query(pixels)[1]
    shades = rng.permutation(np.linspace(0.35, 0.65, n_grains))
    return shades[labels] + rng.normal(0, 0.02, labels.shape), labels


X, y = zip(*(make_grains() for _ in range(10)), strict=True)
default = Segmenter(sedge.GradientDetector())
learned = Segmenter(sedge.GradientDetector(), min_area=100).fit(X[:5], y[:5])

# %%
# `score` is the covering of the true regions, on images that `fit` has not seen.

figure, axes = plt.subplots(1, 2, figsize=(7, 4), layout="constrained")
titles = ["default threshold", f"learned ({learned.threshold_:.3f})"]
for ax, segmenter, title in zip(axes, [default, learned], titles, strict=True):
    ax.imshow(mark_boundaries(X[-1], segmenter.segment(X[-1])))
    ax.set_title(f"{title}, covering {segmenter.score(X[5:], y[5:]):.2f}")
    ax.set_axis_off()
plt.show()

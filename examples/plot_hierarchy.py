"""
From edges to regions
=====================

Any edge map gives a hierarchy of regions. Unlike the edges, its contours are closed
at every level, so each cut divides the whole image.
"""

import matplotlib.pyplot as plt
from scipy.ndimage import maximum_filter
from skimage import data
from skimage.color import label2rgb
from skimage.segmentation import mark_boundaries

import sedge
from sedge.segmentation import cut, ultrametric_contour_map

image = data.coffee()
edges = sedge.Multiscale(sedge.load_pretrained()).detect(image)
ucm = ultrametric_contour_map(edges, min_area=30)

# %%
# Cut at a height, or ask for a number of regions. Finer cuts only split the regions
# of coarser ones.

figure, axes = plt.subplots(2, 3, figsize=(10, 5), layout="constrained")
axes[0, 0].imshow(image)
axes[0, 1].imshow(edges, cmap="gray_r")
axes[0, 1].set_title("edges")
axes[0, 2].imshow(maximum_filter(ucm, 3), cmap="gray_r")
axes[0, 2].set_title("ultrametric contour map")
levels = [("threshold", 0.1), ("n_regions", 25), ("n_regions", 6)]
for ax, (name, value) in zip(axes[1], levels, strict=True):
    labels = cut(ucm, **{name: value})
    ax.imshow(mark_boundaries(label2rgb(labels, image, kind="avg"), labels, (1, 1, 1)))
    ax.set_title(f"{name}={value}")
for ax in axes.flat:
    ax.set_axis_off()
plt.show()

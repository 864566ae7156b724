"""
Choosing Pb's cues and distances by grid search
===============================================

Martin, Fowlkes and Malik settled each part of Pb by comparing scores. The parts are
parameters of :class:`~sedge.PbDetector`, so a grid search does the same on your data.
Those here are small mosaics, to be quick.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.model_selection import GridSearchCV

import sedge

textures = [data.brick(), data.grass(), data.gravel()]


def make_mosaic(rng, size=96):
    """Return five tinted textures, and the map of their regions."""
    centres = rng.uniform(0, size, (5, 2, 1, 1))
    labels = ((np.indices((size, size)) - centres) ** 2).sum(axis=1).argmin(axis=0)
    patches = np.array([textures[i % 3][:size, -size:] for i in range(5)])
    tints = rng.uniform(0.7, 1, (5, 3))
    return np.uint8(np.choose(labels, patches)[..., None] * tints[labels]), labels


rng = np.random.default_rng(0)
X, y = zip(*(make_mosaic(rng) for _ in range(6)), strict=True)

# %%
# Each grid varies one choice from the defaults. The images are small, so the tolerance
# is widened to 2.7 px.

choices = {
    "cues": [
        ("energy",),
        ("brightness",),
        ("brightness", "colour", "texture"),
        ("brightness", "colour", "texture", "energy"),
    ],
    "distance": ["chi2", "l1", "l2", "emd"],
    "kernel_width": [0, 1, 2, 4],
}
search = GridSearchCV(
    sedge.PbDetector(n_samples=3000, random_state=0),
    [{name: values} for name, values in choices.items()],
    scoring=sedge.metrics.boundary_scorer(max_distance=0.02),
    cv=2,
).fit(X, y)
print(search.best_params_)

scores = search.cv_results_["mean_test_score"].reshape(len(choices), -1)
figure, axes = plt.subplots(3, sharex=True, figsize=(7, 5), layout="constrained")
for axis, (name, values), ods in zip(axes, choices.items(), scores, strict=True):
    names = [", ".join(v) if name == "cues" else str(v) for v in values]
    axis.bar_label(axis.barh(names, ods), fmt="%.2f", padding=3)
    axis.set(title=name, xlim=(0, 1.1))
    axis.invert_yaxis()
axes[-1].set_xlabel("ODS, mean of two folds")
plt.show()

"""
Score edge maps
===============

Thin the maps of two filters, score them by the Berkeley benchmark, and look at
where the better one goes wrong. Any array in [0, 1] will do as a map, such as the
output of a neural network.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

import sedge
from sedge.metrics import boundary_scores
from sedge.plot import EdgeDisplay, MatchDisplay, PrecisionRecallDisplay

# %%
# Noisy mosaics serve as images, and their tiles as the ground truth.

rng = np.random.default_rng(0)
images, truths = [], []
for _ in range(5):
    seeds = rng.random((14, 2, 1, 1)) * 240
    tiles = np.linalg.norm(np.indices((240, 240)) - seeds, axis=1).argmin(axis=0)
    image = rng.uniform(0.2, 0.8, 14)[tiles] + rng.normal(0, 0.12, tiles.shape)
    images.append(image.clip(0, 1))
    truths.append(sedge.Regions(tiles))

# %%
# Published scores are of thinned maps, so pass ``nms=True`` for raw ones.

figure, (left, middle, right) = plt.subplots(
    1, 3, figsize=(12, 4.4), layout="constrained"
)
for sigma in 1, 2.5:
    slopes = [ndimage.gaussian_gradient_magnitude(image, sigma) for image in images]
    maps = [slope / np.max(slopes) for slope in slopes]
    scores = boundary_scores(truths, maps, nms=True)
    print(scores)
    PrecisionRecallDisplay.from_scores(scores, name=f"sigma = {sigma}", ax=left)

edges = sedge.non_max_suppression(maps[0])
EdgeDisplay.from_predictions(images[0], edges, ax=middle)
MatchDisplay.from_predictions(
    truths[0], edges, threshold=scores.ods_threshold, ax=right
)
plt.show()

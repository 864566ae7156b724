"""
Find curves that cannot be chance
=================================

Meaningful boundaries and edgelets need no threshold on contrast. They keep the
curves that noise would give less than once an image, so in noise they find nothing.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from skimage import data

from sedge.curves import meaningful_boundaries, meaningful_edgelets

coins = data.coins()
noise = np.random.default_rng(0).permutation(coins.ravel()).reshape(coins.shape)

# %%
# The second picture holds the pixels of the first, shuffled. Points are (row,
# column), so they are reversed for plotting. Stronger curves are drawn wider.

figure, axes = plt.subplots(2, 2, figsize=(8, 6.6), layout="constrained")
for row, detect in zip(axes, [meaningful_boundaries, meaningful_edgelets], strict=True):
    for ax, image in zip(row, [coins, noise], strict=True):
        curves = detect(image)
        lines = [curve.points[:, ::-1] for curve in curves]
        ax.imshow(image, cmap="gray")
        widths = 2 * curves.strength
        ax.add_collection(LineCollection(lines, colors="orangered", linewidths=widths))
        ax.set_title(f"{detect.__name__}: {len(curves)}")
        ax.set_axis_off()
plt.show()

# %%
# Each curve carries its significance, minus the logarithm of its number of false
# alarms. Masks select among them.

curves = meaningful_boundaries(coins)
for curve in curves[curves.closed & (curves.length > 100)][:3]:
    print(curve)

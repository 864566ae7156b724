"""
Length and width of cracks
==========================

A pixel classifier learns from one image what a crack looks like. On another, its map is
traced, and each crack is measured.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data

import sedge
from sedge.curves import trace_lines

# %%
# The cracks are drawn on a photograph of gravel, so their true size is known.


def draw_crack(random, start, heading, n_steps):
    turns = ndimage.gaussian_filter1d(random.normal(0, 1.8, n_steps), 12)
    return start + np.cumsum(np.exp(1j * (heading + turns))) / 2


def draw_scene(seed, ground):
    random, mask = np.random.default_rng(seed), np.zeros(ground.shape, bool)
    trunk = draw_crack(random, 20 + 90j, 0, 950)
    cracks = {
        6: trunk,
        4: draw_crack(random, trunk[400], 0.9, 330),
        3: draw_crack(random, 340 + 210j, 0, 300),
    }
    for width, points in cracks.items():
        line = np.ones(ground.shape, bool)
        line[tuple(np.rint([points.imag, points.real]).astype(int))] = False
        mask |= ndimage.distance_transform_edt(line) < width / 2
    shade = 1 - 0.75 * ndimage.gaussian_filter(mask * 1.0, 0.7)
    return np.uint8((90 + ground / 2) * shade), mask


gravel = data.gravel()
training_image, training_mask = draw_scene(1, gravel[:256])
image, mask = draw_scene(3, gravel[256:])

# %%
model = sedge.PixelClassifier(unlabelled=None, random_state=0)
model.fit([training_image], [training_mask])
chances = model.class_probabilities(image)[..., 1]
lines = trace_lines(chances, spacing=0.1, unit="mm")
drawn = trace_lines(mask, spacing=0.1, unit="mm")
print("Found:", lines.length.round(1), lines.width.round(2))
print("Drawn:", drawn.length.round(1), drawn.width.round(2))

# %%
figure, axes = plt.subplots(1, 2, figsize=(12, 3.3), layout="constrained")
for ax, title in zip(axes, ["Image", "Branches: length × width in mm"], strict=True):
    ax.imshow(image, cmap="gray", vmin=0, vmax=255)
    ax.set(title=title, xticks=[], yticks=[])
table = lines.branch_table
for index, branch in enumerate(lines.branches):
    rows, columns = branch.points.T
    axes[1].plot(columns, rows, linewidth=2)
    text = f"{table['length'][index]:.1f} × {table['width'][index]:.2f}"
    box = {"facecolor": "white", "linewidth": 0, "pad": 2}
    axes[1].text(columns.mean(), rows.mean() - 18, text, ha="center", bbox=box)
plt.show()

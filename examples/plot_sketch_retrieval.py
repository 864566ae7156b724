"""
Find photographs by a sketch
============================

An edge map is a drawing of a photograph. `sedge.SketchFeatures` describes both in the
same terms, so a few strokes can rank a collection.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import sedge
from sedge.curves import Curves

names = [
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "coins",
    "grass",
    "page",
    "rocket",
    "text",
]
photographs = [getattr(data, name)() for name in names]
detector = sedge.load_pretrained()
maps = [detector.detect(photograph, nms=True) for photograph in photographs]

features = sedge.SketchFeatures(n_words=32, random_state=0)
table = features.fit_transform(maps)

# %%
# A sketch is an image or, as here, strokes of (row, column) points.


def ellipse(row, column, height, width, start=0, stop=360):
    angles = np.radians(np.linspace(start, stop, 40))
    return np.column_stack(
        [row + height * np.sin(angles), column + width * np.cos(angles)]
    )


cup = [
    ellipse(25, 50, 18, 22),
    ellipse(30, 50, 11, 16),
    ellipse(30, 50, 30, 21, 0, 180),
]
saucer = [ellipse(45, 52, 32, 40, -50, 225)]
coins = [
    ellipse(row, column, 6, 6) for row in (15, 38, 61) for column in range(10, 99, 20)
]
tripod = [[(50, 60), (99, column)] for column in (45, 60, 78)]
man = [
    ellipse(20, 42, 9, 9),
    [(24, 33), (30, 15), (50, 2), (99, 2)],
    [(30, 48), (45, 58), (52, 40), (75, 32), (99, 28)],
    [(26, 53), (26, 65), (35, 65), (35, 53), (26, 53)],
    [(35, 59), (50, 60)],
]
sketches = [
    Curves(strokes, (100, 100)) for strokes in (cup + saucer, coins, man + tripod)
]

# %%
# Rows have unit length, so their products are similarities. The best three photographs
# follow each sketch, and then the edge map that matched best.

similarities = features.transform(sketches) @ table.T

figure, axes = plt.subplots(3, 5, figsize=(10, 6), layout="constrained")
for row, sketch, scores in zip(axes, sketches, similarities, strict=True):
    for stroke in sketch:
        row[0].plot(stroke[:, 1], stroke[:, 0], color="black")
    row[0].set(title="Sketch", aspect="equal", xlim=(0, 100), ylim=(100, 0))
    best = np.argsort(-scores)[:3]
    for ax, index in zip(row[1:4], best, strict=True):
        ax.imshow(photographs[index], cmap="gray")
        ax.set_title(f"{names[index]}: {scores[index]:.2f}")
    row[4].imshow(maps[best[0]], cmap="gray_r", vmax=0.3)
    row[4].set_title(f"Edges of {names[best[0]]}")
for ax in axes.flat:
    ax.set_axis_off()
plt.show()

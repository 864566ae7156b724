"""
Boxes from edges
================

Edge Boxes ranks boxes by the contours that they wholly enclose. Few of them hold an
object, but most objects are in one, so a classifier need look at no other.
"""

import matplotlib.pyplot as plt
from matplotlib.patches import Rectangle
from skimage import data

import sedge
from sedge.proposals import edge_boxes

images = [data.coffee(), data.coins()]
detector = sedge.load_pretrained()

# %%
# By default, many boxes lie on each object, so that one of them fits closely. A low
# ``max_overlap`` keeps one for each.

figure, axes = plt.subplots(2, 2, figsize=(9, 6.4), layout="constrained")
for row, image, count in zip(axes, images, (5, 24), strict=True):
    edges = detector.detect(image)
    boxes, scores = edge_boxes(edges, max_boxes=count, max_overlap=0.3)
    row[0].imshow(edges, cmap="gray_r")
    row[1].imshow(image, cmap="gray")
    row[1].set_title(f"the best {count} boxes")
    for top, left, bottom, right in boxes - 0.5:
        outline = Rectangle(
            (left, top), right - left, bottom - top, fill=False, ec="lime"
        )
        row[1].add_patch(outline)
for ax in axes.flat:
    ax.set_axis_off()
plt.show()

"""
Boundaries that people would draw
=================================

The structured forest sees 32 pixels at a time, so it answers fur and fabric as well as
outlines. The refined detector rescores its edges with the whole image in view. Its
values estimate the share of annotators who would draw each pixel, so one threshold
suits every photograph.
"""

import matplotlib.pyplot as plt
from skimage import data

import sedge

forest = sedge.load_pretrained("se")
refined = sedge.load_pretrained("refined")

figure, axes = plt.subplots(2, 4, figsize=(12, 4.4), layout="constrained")
for row, image in zip(axes, [data.chelsea(), data.coffee()], strict=True):
    shares = refined.detect(image, nms=True)
    panels = {
        "Image": image,
        "Structured forest": forest.detect(image, nms=True),
        "Refined": shares,
        "Drawn by most": shares > 0.5,
    }
    for axis, (title, picture) in zip(row, panels.items(), strict=True):
        axis.imshow(picture, cmap="gray_r", vmin=0, vmax=1)
        axis.set(title=title, xticks=[], yticks=[])
plt.show()

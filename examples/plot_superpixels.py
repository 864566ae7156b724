"""
Superpixels
===========

Superpixels divide an image into a given number of connected regions that follow its
edges. ``compactness`` trades closeness to every boundary for tidy shapes.
"""

import matplotlib.pyplot as plt
from skimage import data
from skimage.color import label2rgb
from skimage.segmentation import mark_boundaries

import sedge
from sedge.segmentation import superpixels

image = data.astronaut()[:300, 60:400]
edges = sedge.load_pretrained().detect(image)

figure, axes = plt.subplots(2, 3, figsize=(10.5, 6.4), layout="constrained")
for column, compactness in zip(axes.T, (1, 10, 100), strict=True):
    labels = superpixels(image, 200, edges=edges, compactness=compactness)
    column[0].imshow(mark_boundaries(image, labels, mode="subpixel").clip(0, 1))
    column[0].set_title(f"compactness={compactness}")
    column[1].imshow(label2rgb(labels, image, kind="avg"))
for ax in axes.flat:
    ax.set_axis_off()
plt.show()

"""
Cut out objects with a few strokes
==================================

Once the hierarchy is built, spreading scribbles over it is quick enough to follow
the mouse.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, draw
from skimage.color import label2rgb
from skimage.segmentation import expand_labels

import sedge
from sedge.segmentation import Segmenter, segment_from_scribbles

image = data.coffee()
ucm = Segmenter(sedge.Multiscale(sedge.load_pretrained())).hierarchy(image)

# %%
# Each stroke runs from one (row, column) to another. 0 means undrawn.

strokes = {
    1: [(30, 30, 370, 30), (30, 560, 370, 560)],  # table
    2: [(190, 110, 340, 200), (150, 445, 290, 445)],  # saucer
    3: [(35, 290, 245, 290), (245, 240, 280, 205)],  # cup
    4: [(265, 365, 310, 350)],  # spoon
}
scribbles = np.zeros(image.shape[:2], int)
for label, lines in strokes.items():
    for line in lines:
        scribbles[draw.line(*line)] = label
labels = segment_from_scribbles(ucm, scribbles)

colours = ["royalblue", "limegreen", "gold", "magenta"]
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
thick = expand_labels(scribbles, 3)
left.imshow(label2rgb(thick, image, colours, alpha=1, bg_color=None, saturation=1))
right.imshow(label2rgb(labels, image, colours, alpha=0.5))
left.set_axis_off()
right.set_axis_off()
plt.show()

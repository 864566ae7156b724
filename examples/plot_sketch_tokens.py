"""
Sketch Tokens and their maps
============================

Sketch Tokens finds not only where contours run but which shape they take there. The
probability of each shape is a feature map, and the edge map is their sum.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import sedge

model = sedge.load_pretrained("sketch-tokens")

# %%
# The tokens are clusters of the contours that BSDS500's annotators drew.
sedge.plot.TokenDisplay.from_estimator(model)

# %%
# Each token responds along the parts of the outlines that have its shape.
image = data.coffee()
maps = model.token_probabilities(image)

figure, axes = plt.subplots(2, 3, figsize=(10, 4.9), layout="constrained")
photo_ax, edge_ax, *token_axes = axes.flat
photo_ax.imshow(image)
edge_ax.imshow(model.detect(image), cmap="gray_r")
edge_ax.set_title("Any token")
for ax, token in zip(token_axes, np.argsort(-maps.max(axis=(0, 1))), strict=False):
    ax.imshow(maps[..., token], cmap="gray_r")
    ax.set_title(f"Token {token}")
    inset = ax.inset_axes((0, 0.75, 0.17, 0.25), xticks=[], yticks=[])
    inset.imshow(model.tokens_[token], cmap="gray_r")
for ax in axes.flat:
    ax.set(xticks=[], yticks=[])
plt.show()

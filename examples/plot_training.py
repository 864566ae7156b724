"""
Training on your own images
===========================

These synthetic micrographs hold a 12-bit signal in 16-bit files. They show cells with
dark membranes between them and dark organelles inside. The shipped model, trained on
photographs, draws both sides of each membrane. A model trained on eight labelled images
draws one line along its middle.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import draw, segmentation

import sedge


def make_micrograph(rng, size=160):
    seeds = np.zeros((size, size), np.uint8)
    seeds[*rng.integers(0, size, (2, 12))] = np.arange(1, 13)
    labels = segmentation.expand_labels(seeds, distance=2 * size)
    light = np.where(segmentation.find_boundaries(labels), 500.0, 1000.0)
    for centre in rng.uniform(0, size, (10, 2)):
        light[draw.disk(centre, rng.uniform(4, 8), shape=light.shape)] *= 0.7
    image = rng.normal(ndimage.gaussian_filter(light, 1), 80)
    return image.clip(0, 4095).astype(np.uint16), labels


# %%
# Save the images and their labels under the same names in two folders, load them, and
# fit. ``sedge train images labels -o model.npz`` does the same from a terminal.

rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as root:
    images, labels = Path(root, "images"), Path(root, "labels")
    images.mkdir()
    labels.mkdir()
    for index in range(8):
        image, truth = make_micrograph(rng)
        sedge.io.write_image(images / f"well {index}.tif", image)
        sedge.io.write_labels(labels / f"well {index}.png", truth)

    X, y = sedge.datasets.load_folder(images, labels)
    model = sedge.StructuredEdgeDetector(random_state=0).fit(X, y)

# %%
# Try both models on an image that neither has seen.

image, truth = make_micrograph(rng)
panels = {
    "Unseen image": image,
    "Shipped model": 1 - sedge.load_pretrained().detect(image),
    "Trained model": 1 - model.detect(image),
}
figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
for axis, (title, picture) in zip(axes, panels.items(), strict=True):
    axis.imshow(picture, cmap="gray")
    axis.set(title=title, xticks=[], yticks=[])
plt.show()

"""
The detectors side by side
==========================

Every detector has the same methods. The baselines answer to all contrast; the learned
detectors leave out the texture that people would not draw.
"""

import matplotlib.pyplot as plt
from skimage import data

import sedge

image = data.coffee()
detectors = {
    "Canny": sedge.CannyDetector(),
    "Multiscale se": sedge.Multiscale(sedge.load_pretrained("se")),
}
for name in ("pb", "gpb", "sketch-tokens", "se", "refined"):
    detectors[name] = sedge.load_pretrained(name)

figure, axes = plt.subplots(2, 4, figsize=(12, 4.6), layout="constrained")
axes[0, 0].imshow(image)
for ax, (name, detector) in zip(axes.flat[1:], detectors.items(), strict=True):
    ax.imshow(detector.detect(image), cmap="gray_r")
    ax.set_title(name)
for ax in axes.flat:
    ax.set_axis_off()
plt.show()

"""
Find straight segments
======================

Segments come from an image's own gradient, or from any edge map. Here the map is
that of the pretrained forest.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from skimage import data

import sedge
from sedge.curves import line_segments

image = data.rocket()
results = {
    "From the image": line_segments(image),
    "From a learned map": line_segments(edges=sedge.load_pretrained().detect(image)),
}

# %%
# As an array, segments have shape (n_segments, 2, 2): two (row, column) ends each.

figure, axes = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
for ax, (title, segments) in zip(axes, results.items(), strict=True):
    ax.imshow(image)
    ends = np.asarray(segments)[..., ::-1]
    ax.add_collection(LineCollection(ends, colors="lime", linewidths=1))
    ax.set_title(f"{title}: {len(segments)} segments")
    ax.set_axis_off()
plt.show()

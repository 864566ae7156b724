"""
An image in chunks
==================

`sedge.detect_chunked` turns a Dask or Zarr array into a lazy edge map. Here the image
has 2.1 gigapixels, and only the chunks around the part on view are computed.
"""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import sedge

photos = da.from_array(np.tile(data.astronaut(), (3, 3, 1)))
survey = da.tile(photos, (30, 30, 1)).rechunk((1000, 1000, 3))
edges = sedge.detect_chunked(sedge.load_pretrained(), survey)
print(edges)

# %%
# The view lies on a corner that four chunks share. ``edges.to_zarr("edges.zarr")``
# would compute and store them all.

view = slice(13_824, 14_336), slice(13_824, 14_336)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
left.imshow(survey[view].compute())
right.imshow(edges[view].compute(), cmap="gray_r", vmin=0, vmax=1)
for axes in left, right:
    axes.set_axis_off()
plt.show()

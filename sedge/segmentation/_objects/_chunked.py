"""Find the objects of an image or a volume larger than memory, with Dask."""

import math
from copy import deepcopy
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sedge._checks._parameters import check_number
from sedge._checks._raster import Exposure, Raster
from sedge._checks._volume import Volume
from sedge._imaging._planes import stretch_factors
from sedge._runtime._dask._arrays import Chunked, as_dask, is_lazy, mask_of, plan_chunks
from sedge._runtime._windows import Footprint
from sedge.detectors._volumes import measure_as_read, measure_volume
from sedge.segmentation._objects._seams import (
    Box,
    ChunkLabels,
    find_links,
    number_objects,
)
from sedge.segmentation._objects._segmenter import ObjectSegmenter

# By the number of axes: a chunk's side, and the widest margin, unless they are given.
# A chunk of a volume then takes at most 1.2 GB, and one of an image 0.25 GB.
_SIDE = {2: 2048, 3: 192}
_MAX_MARGIN = {2: 256, 3: 64}
# Nearer than this to a crop's frame, the cues are not those of the whole image.
_CUE_REACH = 32
# The classifier's grids repeat after this many pixels, whatever its patches.
_CLASSIFIER_PERIOD = 12


def segment_chunked(
    model: ObjectSegmenter, image: Any, *, chunks: Any = None, margin: int | None = None
) -> Chunked:
    """Find the objects of an image or a volume that is larger than memory.

    Each chunk is segmented together with a margin, and objects that cross a seam are
    joined, however many chunks they span. This needs Dask: the ``dask`` extra. It runs
    on Dask's active scheduler, such as a cluster's.

    Parameters
    ----------
    model : ObjectSegmenter
        A fitted model.
    image : array of shape (H, W) or (H, W, C), Raster or Volume
        A Dask or Zarr array, a memory map, or any other array that can be sliced. Put
        it in a `sedge.Raster` to declare its no-data value, or in a `sedge.Volume` if
        it is 3-D.
    chunks : int or tuple, optional
        The sides of the result's chunks, in any form that Dask takes. By default about
        2048 pixels, or 192 voxels.
    margin : int, optional
        Pixels of context on each side of a chunk. By default the width of a large
        training object and 32 more, but at most 256, or 64 in a volume.

    Returns
    -------
    dask.array.Array of shape (H, W) or (Z, H, W), int32
        An id for each object, from 1 without gaps, and 0 for the background. Store it
        with ``to_zarr``, or slice and compute it.

    Notes
    -----
    An id depends on all chunks, so they are segmented before this returns. Their labels
    wait with the workers, compressed, while the result exists.

    Objects narrower than the margin nearly always come out as `ObjectSegmenter.segment`
    finds them. Of a wider one, each chunk judges the part that it sees.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import ObjectSegmenter, segment_chunked
    >>> rows, columns = np.indices((60, 120)) % 30 - 15
    >>> discs = np.hypot(rows, columns) < 10
    >>> model = ObjectSegmenter(random_state=0).fit([0.8 * discs], [discs])
    >>> int(segment_chunked(model, 0.8 * discs, chunks=45).max().compute())
    8
    """
    if not isinstance(model, ObjectSegmenter):
        raise TypeError(
            "segment_chunked(model, image) takes a fitted ObjectSegmenter first, got "
            f"{type(model).__name__}."
        )
    check_is_fitted(model)
    model._check_parameters()
    model._check_spacing(image, "image")
    if not isinstance(image, Volume):
        image = _as_raster(image, model)
    source = image.array if isinstance(image, Volume) else image.pixels
    scales = stretch_factors(image.spacing) if isinstance(image, Volume) else [1, 1]
    ndim = len(scales)
    if margin is None:
        margin = min(math.ceil(model.object_width_) + _CUE_REACH, _MAX_MARGIN[ndim])
    check_number(margin, "margin", integer=True, at_least=1)
    spans = plan_chunks(source, chunks, [_SIDE[ndim] // scale for scale in scales])

    import dask
    import dask.array as da

    # 1. Segment each chunk. The model is a task, so that it goes to each worker once.
    job = dask.delayed(_Job.of(model, image), pure=False, traverse=False)
    footprints = [
        Footprint(math.ceil(margin / scale), _period(model)) for scale in scales
    ]
    missing: Any = getattr(image, "missing", None)
    parts = []
    for core in product(*spans):
        context = tuple(map(Footprint.context, footprints, core, image.shape))
        lazy = [each[context] if is_lazy(each) else None for each in (source, missing)]
        parts.append(dask.delayed(_Job.run)(job, core, context, *lazy))
    parts = list(dask.persist(*parts))

    # 2. Link the objects at each seam, and give each its id.
    grid = np.arange(len(parts)).reshape([len(each) for each in spans])
    neighbours, links = [], []
    for axis in range(ndim):
        in_line = np.moveaxis(grid, axis, 0)
        for a, b in zip(in_line[:-1].flat, in_line[1:].flat, strict=True):
            neighbours.append((int(a), int(b)))
            links.append(dask.delayed(find_links)(parts[a], parts[b], axis))
    used = [dask.delayed(attrgetter("is_used"))(part) for part in parts]
    used, links = dask.compute(used, links)
    ids = number_objects(used, neighbours, links)

    # 3. Unpack each chunk when it is asked for.
    blocks = np.empty(grid.shape, object)
    for index, core in enumerate(product(*spans)):
        labels = dask.delayed(ChunkLabels.renumbered)(parts[index], ids[index])
        shape = tuple(span.stop - span.start for span in core)
        blocks[np.unravel_index(index, grid.shape)] = da.from_delayed(
            labels, shape, np.int32
        )
    return da.block(blocks.tolist())


class _Job(NamedTuple):
    """What all chunks share."""

    model: ObjectSegmenter
    #: The image's facts and exposure, over a single pixel.
    facts: Raster | Volume
    #: The pixels and the missing ones, unless Dask supplies their crops.
    source: Any
    missing: Any

    @classmethod
    def of(cls, model: ObjectSegmenter, image: Raster | Volume) -> "_Job":
        exposure = _measure_exposure(model, image)
        facts: Raster | Volume
        if isinstance(image, Volume):
            source, missing = image.array, None
            facts = image.replace(array=np.zeros((1, 1, 1, *image.shape[3:])))
        else:
            source, missing = image.pixels, image.missing
            facts = image.replace(
                pixels=np.zeros((1, 1, *image.shape[2:])), missing=None
            )
        arrays = (None if is_lazy(each) else each for each in (source, missing))
        return cls(deepcopy(model), facts.replace(exposure=exposure), *arrays)

    def run(self, core: Box, context: Box, pixels: Any, missing: Any) -> ChunkLabels:
        """Segment a chunk with its margin."""
        if self.source is not None:
            pixels = np.asanyarray(self.source[context])
        if self.missing is not None:
            missing = np.asarray(self.missing[context])
        if isinstance(self.facts, Volume):
            crop: Raster | Volume = self.facts.replace(array=pixels)
        else:
            crop = self.facts.replace(pixels=pixels, missing=missing)
        return ChunkLabels.cut(self.model._segment(crop, "image", 1), core, context)


def _as_raster(image: Any, model: ObjectSegmenter) -> Raster:
    """Return a 2-D image as a `Raster`, reading none of it."""
    pixels = image.pixels if isinstance(image, Raster) else image
    shape = getattr(pixels, "shape", None)
    if shape is None:
        raise ValueError(
            f"image must be a Dask, Zarr or NumPy array, got {type(image).__name__}. "
            "Open a Zarr store with zarr.open_array, and take one array of a group."
        )
    most_bands = max(model.classifier_.n_channels_in_, 3) + 1  # with an alpha
    if len(shape) not in (2, 3) or (len(shape) == 3 and shape[2] > most_bands):
        raise ValueError(
            f"image has shape {shape}, which is not (H, W) or (H, W, C) with the "
            "model's bands. Wrap a 3-D image in sedge.Volume, and pass the time points "
            "of a recording one by one."
        )
    return image if isinstance(image, Raster) else Raster(image)


def _measure_exposure(model: ObjectSegmenter, image: Raster | Volume) -> Exposure:
    """Measure a sample of the whole, so that all chunks are levelled alike."""
    import dask.array as da

    def measure(raster: Raster) -> Exposure:
        pixels = as_dask(raster.pixels, 2)
        pixels = pixels if pixels.ndim == 3 else pixels[..., None]
        missing = None if raster.missing is None else as_dask(raster.missing, 2)
        if (mask := mask_of(pixels)) is not None:
            missing = mask.any(axis=2) | (False if missing is None else missing)
            pixels = da.ma.getdata(pixels)
        raster = raster.replace(pixels=pixels, missing=missing)
        return measure_as_read(raster, model.classifier_._input_rules())

    if isinstance(image, Volume):
        return measure_volume(image.replace(array=as_dask(image.array, 3)), measure)
    return image.exposure or measure(image)


def _period(model: ObjectSegmenter) -> int:
    """Return the step at which crops start, so that overlapping ones get equal cues."""
    footprint = model.detector_.traits.footprint
    return math.lcm(_CLASSIFIER_PERIOD, 1 if footprint is None else footprint.period)

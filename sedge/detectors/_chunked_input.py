"""Prepare an image in chunks to the same bytes as ``detect`` prepares a whole one."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_rgb, check_shape
from sedge._checks._raster import Raster
from sedge._imaging import _holes
from sedge._imaging._preparation import ChunkSteps, Conversion, InputRules
from sedge._imaging._tint import TINT_FOOTPRINT, needs_tint, tint_window
from sedge._runtime._dask._arrays import (
    Chunked,
    as_chunked,
    is_lazy,
    map_pixels,
    map_windows,
    mask_of,
)
from sedge._runtime._windows import Window, relative
from sedge.detectors._base import BaseEdgeDetector

# The coarse map that guides the filling of holes is held whole.
_MAX_COARSE_PIXELS = 2**22


class PreparedChunks(NamedTuple):
    """A lazy image that a detector may read."""

    pixels: Chunked
    #: Prepares any crop straight from the source, if no filling needs its neighbours.
    read: Callable[[Window], NDArray[Any]] | None
    missing: Chunked | None
    #: The height and width of the result's chunks.
    chunks: tuple[tuple[int, ...], ...]


def prepare_chunks(
    detector: BaseEdgeDetector, image: Any, chunks: Any
) -> PreparedChunks:
    """Judge the image as a whole, and convert, fill and check each chunk lazily."""
    raster = image if isinstance(image, Raster) else Raster(image)
    mask = mask_of(raster.pixels)
    if mask is not None:
        mask = mask if mask.ndim == 2 else mask.any(axis=2)
        raster = raster.replace(
            missing=mask if raster.missing is None else mask | raster.missing
        )
    source = raster.pixels
    pixels = as_chunked(source, chunks)
    # Each step is tried on one pixel, whose shape an error should not name.
    check_shape(np.broadcast_to(np.uint8(0), pixels.shape))
    plane_chunks = pixels.chunks[:2]
    steps: list[Conversion] = []

    def apply(function: Any, image: Chunked, *args: Any, **kwargs: Any) -> Chunked:
        steps.append(lambda crop: function(crop, *args, **kwargs))
        return map_pixels(steps[-1], image)

    pixels = apply(check_shape, pixels)
    rules = detector._input_rules()
    in_chunks = ChunkSteps(apply, partial(_find_missing, rules=rules))
    raster, conversion = rules.judge(raster.replace(pixels=pixels), "image", in_chunks)
    pixels, missing = apply(conversion, raster.pixels), raster.missing
    if missing is not None:
        pixels = _fill_missing(pixels, missing, rules.depth)
    if denoising := rules.choose_denoising(pixels, missing):
        smooth, footprint = denoising.in_window, denoising.footprint
        pixels = map_windows(smooth, pixels, footprint, pixels.dtype, keep_bands=True)

    bands = detector._fitted_bands()
    if bands is None:
        pixels = apply(detector._check_image, pixels, "image")
    else:
        pixels = bands.check_image(pixels, "image", apply=apply, fill=_fill_band)
    is_tinted = detector._tints() and needs_tint(pixels)
    if is_tinted:
        rgb = apply(as_rgb, pixels, "image")
        pixels = map_windows(
            tint_window, rgb, TINT_FOOTPRINT, rgb.dtype, keep_bands=True
        )
    is_filled = missing is not None or rules.depth is not None
    needs_neighbours = is_filled or denoising or is_tinted
    read = (
        None if needs_neighbours or is_lazy(source) else partial(_read, source, steps)
    )
    return PreparedChunks(pixels, read, missing, plane_chunks)


def _read(source: Any, steps: list[Conversion], context: Window) -> NDArray[Any]:
    crop = np.asarray(source[context])
    for step in steps:
        crop = step(crop)
    return crop


def _find_missing(raster: Raster, rules: InputRules) -> Chunked | None:
    """Return a lazy (H, W) mask, or None after a pass that finds no missing pixel."""
    if raster.is_cut_out:
        raise ValueError(
            "A cut-out cannot be detected in chunks. Call detect, or read it with a "
            "background."
        )
    if raster.missing is None and raster.nodata is None and raster.dtype.kind != "f":
        return None
    nodata = raster.nodata

    def mark(chunk: NDArray[Any]) -> NDArray[np.bool_]:
        found = rules.find_missing(Raster(chunk, nodata=nodata))
        return (
            np.zeros((*chunk.shape[:2], 1), bool) if found is None else found[..., None]
        )

    missing = map_pixels(mark, raster.pixels)[..., 0]
    if raster.missing is not None:
        missing |= as_chunked(raster.missing, missing.chunks).astype(bool)
    return missing if missing.any().compute() else None


def _fill_missing(pixels: Chunked, missing: Chunked, depth: int | None) -> Chunked:
    """Do as `_holes.fill_missing`, with NaN standing for the mask."""
    is_depth = np.arange(pixels.shape[2]) == depth
    marker = np.where(is_depth, 0, np.nan).astype(np.float32)
    filled = np.where(missing[..., None], marker, pixels.astype(np.float32))
    for band in np.flatnonzero(~is_depth).tolist():
        filled = _fill_band(filled, band, np.isnan)
    if pixels.dtype.kind != "f":
        filled = np.rint(filled).astype(pixels.dtype)

    # The mask travels with each crop, as a last band.
    def mirror(crop: NDArray[Any], window: Window, context: Window) -> NDArray[Any]:
        crop = crop.copy()
        _holes.mirror_texture(crop[..., :-1], crop[..., -1] > 0, depth)
        return crop[relative(window, context)]

    marked: Chunked = np.concatenate(
        [filled, missing[..., None].astype(filled.dtype)], axis=2
    )
    footprint = _holes.MIRROR_FOOTPRINT
    return map_windows(
        mirror, marked.rechunk({2: -1}), footprint, filled.dtype, keep_bands=True
    )[..., :-1]


def _fill_band(
    image: Chunked, band: int, find: _holes.HoleFinder = _holes.find_holes
) -> Chunked:
    """Fill a band's holes from a coarse map of the whole image."""
    level = 1
    while image.shape[0] * image.shape[1] > _MAX_COARSE_PIXELS * 4**level:
        level += 1
    step = 2**level

    # Chunks of whole coarse pixels can be shrunk one by one.
    sides = [math.ceil(side / step) * step for side in image.chunksize[:2]]
    plane = image[..., band].rechunk(sides)
    shrunk = [tuple(math.ceil(side / step) for side in axis) for axis in plane.chunks]
    values, holes = plane.map_blocks(
        _holes.shrink,
        level,
        find,
        chunks=(2, *shrunk),
        new_axis=0,
        meta=np.empty((0, 0, 0), np.float32),
    ).compute()
    coarse = _holes.fill_holes(values, holes > 0)

    fill = partial(_holes.fill_window, band, coarse, level, find=find)
    footprint = _holes.fill_footprint(level)
    return map_windows(fill, image, footprint, image.dtype, keep_bands=True)

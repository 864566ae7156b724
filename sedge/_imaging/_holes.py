"""Fill missing pixels, and the holes of a depth map, so that they leave no edge."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._windows import Footprint, Window, relative

Depth = NDArray[np.float32]
Holes = NDArray[np.bool_]
HoleFinder = Callable[[NDArray[Any]], Holes]

# Rounds of averaging at each level. Each costs a pixel of context in chunks.
_N_RELAXATIONS = 12
# Texture is mirrored this far into a gap: past what a forest sees from its rim.
_MIRROR_REACH = 32
# Texture is what a mean over this side leaves. Smaller sides lose blurred noise.
_TEXTURE_SIDE = 15
#: What a crop needs for `mirror_texture` to treat it like the whole.
MIRROR_FOOTPRINT = Footprint(2 * _MIRROR_REACH + _TEXTURE_SIDE // 2, 1)


def find_holes(depth: NDArray[Any]) -> Holes:
    """Mark where a depth sensor measured nothing."""
    return (depth == 0) | ~np.isfinite(depth)


def nearest_known(missing: Holes) -> NDArray[np.int32]:
    """Return the row and column of each pixel's nearest known one, as (2, H, W)."""
    from scipy.ndimage import distance_transform_edt

    return distance_transform_edt(missing, return_distances=False, return_indices=True)


def fill_missing(
    image: NDArray[Any], missing: Holes, depth: int | None = None
) -> NDArray[Any]:
    """Return a copy of an (H, W, C) image, with every band filled where ``missing``.

    In a depth band those pixels become holes, to be filled along with its own.
    """
    image = image.copy()
    for band in range(image.shape[2]):
        if band == depth:
            image[missing, band] = 0
        else:
            _fill_band(image[..., band], missing)
    mirror_texture(image, missing, depth)
    return image


def mirror_texture(filled: NDArray[Any], missing: Holes, depth: int | None) -> None:
    """Add the texture beside each gap to its smooth filling, in place.

    To a learned detector, the end of grain or noise is a boundary too.
    """
    from scipy.ndimage import distance_transform_cdt, uniform_filter

    if missing.all():
        return
    distance, nearest = distance_transform_cdt(missing, "taxicab", return_indices=True)
    inside = np.nonzero(missing & (distance <= _MIRROR_REACH))
    opposite = tuple(
        (2 * nearest[axis][inside] - inside[axis]).clip(0, missing.shape[axis] - 1)
        for axis in range(2)
    )
    for band in set(range(filled.shape[2])) - {depth}:
        plane = filled[..., band]
        smooth, mirrored = plane[inside], plane[opposite]
        means = uniform_filter(plane.astype(np.float32), _TEXTURE_SIDE)
        textured = smooth + (mirrored - means[opposite])
        # This keeps it in the image's range, also opposite a strong edge.
        textured = textured.clip(
            np.minimum(smooth, mirrored), np.maximum(smooth, mirrored)
        )
        plane[inside] = textured if plane.dtype.kind == "f" else np.rint(textured)


def without_holes(
    image: NDArray[Any],
    band: int,
    coarse: Depth | None = None,
    level: int = 0,
    find: HoleFinder = find_holes,
) -> NDArray[Any]:
    """Return an image with one band filled by `fill_holes`, uncopied if it can be."""
    holes = find(image[..., band])
    if not holes.any():
        return image
    image = image.copy()
    _fill_band(image[..., band], holes, coarse, level)
    return image


def _fill_band(
    band: NDArray[Any], holes: Holes, coarse: Depth | None = None, level: int = 0
) -> None:
    filled = fill_holes(band.astype(np.float32), holes, coarse, level)[holes]
    band[holes] = filled if band.dtype.kind == "f" else np.rint(filled)


def halve(depth: Depth, holes: Holes) -> tuple[Depth, Holes]:
    """Average what is known in each 2 x 2 block."""
    to_even = [(0, size % 2) for size in depth.shape]
    sums = _block_sums(np.pad(np.where(holes, np.float32(0), depth), to_even))
    counts = _block_sums(np.pad(~holes, to_even).astype(np.float32))
    return np.divide(sums, np.maximum(counts, 1), out=sums), counts == 0


def fill_footprint(level: int) -> Footprint:
    """Return what a crop needs to be filled like the whole, given ``coarse``."""
    return Footprint((_N_RELAXATIONS + 1) << level, 1 << level)


def fill_holes(
    depth: Depth, holes: Holes, coarse: Depth | None = None, level: int = 0
) -> Depth:
    """Interpolate the holes from their rims, coarse to fine.

    Each level starts from the one below and relaxes towards the harmonic surface,
    which continues a plane without a step. For a crop, ``coarse`` is its part of the
    whole map, halved ``level`` times and then filled.
    """
    if not holes.any():
        return depth
    if coarse is None and holes.all():
        return np.zeros_like(depth)
    if coarse is not None and level == 0:
        return coarse
    height, width = depth.shape
    below = fill_holes(*halve(depth, holes), coarse, level - 1)

    index = np.flatnonzero(holes)
    rows, columns = np.divmod(index, width)
    neighbours = (
        index - width * (rows > 0),
        index + width * (rows < height - 1),
        index - (columns > 0),
        index + (columns < width - 1),
    )
    filled = depth.flatten()
    filled[index] = below[rows // 2, columns // 2]
    for _ in range(_N_RELAXATIONS):
        filled[index] = sum(filled.take(at) for at in (index, *neighbours)) / 5
    return filled.reshape(depth.shape)


def shrink(
    depth: NDArray[Any], level: int, find: HoleFinder = find_holes
) -> NDArray[np.float32]:
    """Halve a depth map ``level`` times, and stack its values and its holes."""
    pair = depth.astype(np.float32), find(depth)
    for _ in range(level):
        pair = halve(*pair)
    return np.stack(pair, dtype=np.float32)


def fill_window(
    band: int,
    coarse: NDArray[np.float32],
    level: int,
    crop: NDArray[Any],
    window: Window,
    context: Window,
    find: HoleFinder = find_holes,
) -> NDArray[Any]:
    """Fill a window from the crop at ``context`` and the filled coarse map."""
    step = 2**level
    rows, columns = (
        slice(span.start // step, math.ceil(span.stop / step)) for span in context
    )
    filled = without_holes(crop, band, coarse[rows, columns], level, find)
    return filled[relative(window, context)]


def _block_sums(array: NDArray[np.float32]) -> NDArray[np.float32]:
    pairs = array[::2] + array[1::2]
    return pairs[:, ::2] + pairs[:, 1::2]

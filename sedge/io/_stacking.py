"""Make one image that detectors take from the files of one or more sensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import as_raster
from sedge._checks._images import full_scale
from sedge._checks._raster import BandRole, Raster
from sedge.io._folders import some_of
from sedge.io._picture import RGB


def stack_bands(images: Sequence[ArrayLike | Raster]) -> Any:
    """Join images of one size as the bands of one image, such as colour and depth.

    Parameters
    ----------
    images : sequence of array-like or Raster of shape (H, W) or (H, W, C)
        Of any dtypes.

    Returns
    -------
    ndarray or Raster of shape (H, W, n_bands)
        uint8 if all are uint8. Otherwise uint16 if all are uint8 or uint16, with 255
        becoming 65,535. Otherwise float32, with uint8 and uint16 scaled to [0, 1]
        and other values as they are.

        If any image is a `Raster` or has masked pixels, the result is a `Raster`, with
        the roles of all bands and the geometry of the first image that has one. A
        pixel is missing if it is so in any image but a depth map, whose missing pixels
        become holes (0). An image with a `value_range` is scaled from that to [0, 1].
    """
    rasters = [_as_part(image) for image in images]
    sizes = {raster.shape[:2] for raster in rasters}
    if len(sizes) != 1 or any(raster.ndim not in (2, 3) for raster in rasters):
        raise ValueError(
            "images must have one height and width, got shapes "
            f"{some_of(raster.shape for raster in rasters) or 'none'}."
        )
    has_missing = any(raster.missing is not None for raster in rasters)
    if not has_missing and not any(isinstance(image, Raster) for image in images):
        return _join([raster.pixels for raster in rasters])

    arrays, masks = [], []
    roles: list[BandRole] = []
    for index, raster in enumerate(rasters):
        pixels, missing = _in_unit_range(raster), raster.find_missing()
        if missing is not None and raster.bands == ("depth",):
            pixels = pixels.copy()
            pixels[missing] = 0
        elif missing is not None:
            masks.append(missing)
        arrays.append(pixels)
        roles += raster.bands or _default_roles(raster, is_first=index == 0)
    if "alpha-or-data" in roles[:-1]:
        raise ValueError(
            "An image has a band that may be transparency or data, and further bands "
            "follow it. Read it with alpha='transparency' or alpha='data' (--alpha)."
        )
    joined = _join(arrays)
    placed = next(
        (raster for raster in rasters if raster.georeference or raster.pixel_size),
        rasters[0],
    )
    return Raster(
        joined,
        missing=np.logical_or.reduce(masks) if masks else None,
        is_cut_out=len(masks) == 1 and rasters[0].is_cut_out,
        bands=tuple(roles),
        pixel_size=placed.pixel_size,
        unit=placed.unit,
        georeference=placed.georeference,
        **_shared_scale(rasters, joined.dtype),
    )


def _as_part(image: ArrayLike | Raster) -> Raster:
    """Gather what a mask or a Pillow image declares, and leave an array as it is."""
    if isinstance(image, Raster) and type(image.pixels) is np.ndarray:
        return image
    return Raster(image) if type(image) is np.ndarray else as_raster(image)


def _shared_scale(rasters: list[Raster], dtype: np.dtype[Any]) -> dict[str, Any]:
    """Return the bit depth and exposure, which hold only if no value was scaled."""
    if any(raster.dtype != dtype or raster.value_range for raster in rasters):
        return {}
    facts: dict[str, Any] = {}
    if len({raster.bit_depth for raster in rasters}) == 1:
        facts["bit_depth"] = rasters[0].bit_depth
    exposures = [raster.exposure for raster in rasters if raster.exposure is not None]
    if len(exposures) == len(rasters):
        from sedge._imaging._exposure import join_exposures

        facts["exposure"] = join_exposures(exposures)
    return facts


def _join(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    has_white = [array.dtype in (np.uint8, np.uint16) for array in arrays]
    dtype = np.result_type(*arrays) if all(has_white) else np.dtype(np.float32)
    bands = []
    for array, is_scaled in zip(arrays, has_white, strict=True):
        if is_scaled and array.dtype != dtype:
            gain = full_scale(dtype) / full_scale(array.dtype)
            bands.append(np.multiply(array, dtype.type(gain), dtype=dtype))
        else:
            bands.append(array.astype(dtype, copy=False))
    return np.dstack(bands)


def _in_unit_range(raster: Raster) -> NDArray[Any]:
    """Apply an image's own range, which the joined image cannot carry."""
    if raster.value_range is None:
        return raster.pixels
    from sedge._imaging._exposure import stretch

    return stretch(raster.pixels, *raster.value_range)


def _default_roles(raster: Raster, is_first: bool) -> tuple[BandRole, ...]:
    """Read a first image as detectors read a bare array, and any other as data."""
    n_bands = np.atleast_3d(raster.pixels).shape[2]
    if is_first and n_bands in (1, 3):
        return RGB if n_bands == 3 else ("grey",)
    return ("data",) * n_bands

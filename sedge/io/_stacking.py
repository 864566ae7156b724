"""Make one image that detectors take from the files of one or more sensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import full_scale
from sedge.io._folders import some_of


def stack_bands(images: Sequence[ArrayLike]) -> NDArray[Any]:
    """Join images of one size as the bands of one image, such as colour and depth.

    Parameters
    ----------
    images : sequence of array-like of shape (H, W) or (H, W, C)
        Of any dtypes.

    Returns
    -------
    ndarray of shape (H, W, n_bands)
        uint8 if all are uint8. Otherwise uint16 if all are uint8 or uint16, with 255
        becoming 65,535. Otherwise float32, with uint8 and uint16 scaled to [0, 1]
        and other values as they are.
    """
    arrays = [np.asarray(image) for image in images]
    if len({a.shape[:2] for a in arrays}) != 1 or {a.ndim for a in arrays} - {2, 3}:
        raise ValueError(
            "images must have one height and width, got shapes "
            f"{some_of(array.shape for array in arrays) or 'none'}."
        )
    is_shade = [array.dtype in (np.uint8, np.uint16) for array in arrays]
    dtype = np.result_type(*arrays) if all(is_shade) else np.dtype(np.float32)
    bands = [
        array * dtype.type(full_scale(dtype) / full_scale(array.dtype))
        if scaled and array.dtype != dtype
        else array.astype(dtype, copy=False)
        for array, scaled in zip(arrays, is_shade, strict=True)
    ]
    return np.dstack(bands)


def fill_nodata(image: NDArray[Any], nodata: float | None) -> NDArray[Any]:
    """Fill where a band is NaN or all bands are `nodata`, unless that is None."""
    if nodata is None:
        return image
    from sedge._imaging._holes import fill_holes

    bands = np.atleast_3d(image).copy()
    is_nodata = (bands == nodata).all(axis=2)
    for band in np.moveaxis(bands, 2, 0):
        holes = is_nodata | ~np.isfinite(band)
        if holes.any():
            filled = fill_holes(band.astype(np.float32), holes)[holes]
            band[holes] = filled if band.dtype.kind == "f" else np.rint(filled)
    return bands.reshape(image.shape)


def as_detector_dtype(image: NDArray[Any]) -> NDArray[Any]:
    """Turn integers that have no agreed white into floats of the same values."""
    is_taken = image.dtype.kind == "f" or image.dtype in (np.uint8, np.uint16)
    return image if is_taken else image.astype(np.float32)

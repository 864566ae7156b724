"""Checks of images, with errors that name the remedy."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: More channels than this are taken for a stack or a channels-first array.
MAX_CHANNELS = 64
#: A last axis up to this long holds colours and alpha, and not columns or pages.
MAX_COLOURS = 4

#: No measurement lies this far from 0. Tools mark gaps with the ends of a float's
#: range, written to varying precision, as -3.4e38 or -3.40282e38.
BEYOND_MEASUREMENT = 1e30
#: Resampling and colour conversion leave floats a rounding error outside [0, 1].
RANGE_SLACK = 1e-4
# A Dask, Zarr or HDF5 array beyond this is not read whole unasked.
_MAX_CHUNKED_BYTES = 2**30


def check_shape(image: ArrayLike, name: str = "image") -> NDArray[Any]:
    """Return an array of real numbers as (H, W, C), in the machine's byte order."""
    _refuse_large_chunked(image, name)
    array = np.asarray(image)
    if array.dtype.kind not in "biuf":
        got = f"dtype {array.dtype}" if array.ndim else type(image).__name__
        raise ValueError(
            f"{name} must be an array of pixels, got {got}. Read files, bytes and "
            "file objects with sedge.io.read_image."
        )
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(
            f"{name} must have shape (H, W) or (H, W, C) with no empty axis, got "
            f"{array.shape}. For several images, pass a list to predict."
        )
    array = with_band_axis(array)
    if array.shape[2] > MAX_CHANNELS:
        raise ValueError(
            f"{name} has shape {array.shape}, which means {array.shape[2]} channels; "
            f"the limit is {MAX_CHANNELS}. If it is a stack, pass list(stack) to "
            "predict or fit, or sedge.Volume(stack) for one volume. If channels come "
            "first, use np.moveaxis(image, 0, -1)."
        )
    if array.dtype.kind == "b":
        return array * np.uint8(255)
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder("="))
    return array


def with_band_axis(image: NDArray[Any]) -> NDArray[Any]:
    """View an (H, W) or (H, W, C) image as (H, W, C)."""
    return image if image.ndim == 3 else image[..., None]


def check_layout(
    image: ArrayLike, name: str = "image", *, any_integers: bool = False
) -> NDArray[Any]:
    """Return an image as (H, W, C) after checking its shape and dtype, not values.

    With ``any_integers``, integers that have no white level become plain floats.
    """
    array = check_shape(image, name)
    kind = array.dtype.kind
    if kind != "f" and (kind != "u" or array.itemsize > 2):
        if any_integers and kind in "iu":
            return array.astype(np.float32)
        raise ValueError(
            f"{name} has dtype {array.dtype}, whose range is ambiguous. Convert it "
            "to uint8 (white is 255), uint16 (65535), or float in [0, 1]."
        )
    return array


def _refuse_large_chunked(image: Any, name: str) -> None:
    if getattr(image, "chunks", None) is None or not hasattr(image, "dtype"):
        return
    shape, itemsize = image.shape, image.dtype.itemsize
    n_bytes = math.prod(shape) * itemsize + math.prod(shape[:2]) * 4
    if n_bytes > _MAX_CHUNKED_BYTES:
        raise ValueError(
            f"{name} is a chunked array of shape {shape}, which with its map would "
            f"take {n_bytes / 1e9:.1f} GB of memory. Use sedge.detect_chunked, or "
            "pass np.asarray(image) if it fits."
        )


def check_values(image: NDArray[Any], name: str, *, unit_range: bool = True) -> None:
    """Refuse floats that are not finite or, by default, not in [0, 1]."""
    if image.dtype.kind != "f" or image.size == 0:
        return
    low, high = float(image.min()), float(image.max())
    if not max(abs(low), abs(high)) < BEYOND_MEASUREMENT:
        raise ValueError(
            f"{name} contains NaN, infinity or values beyond 1e30. Replace them, "
            "for example with np.nan_to_num(image, posinf=1, neginf=0), or mask them "
            "with np.ma.masked_invalid."
        )
    if unit_range and (low < -RANGE_SLACK or high > 1 + RANGE_SLACK):
        raise ValueError(
            f"{name} is float with values from {low:g} to {high:g}, but float images "
            "must lie in [0, 1]. Divide by the full range (255 for 8-bit data), or "
            "use np.clip(image, 0, 1) if resampling overshot."
        )


def refuse_8_bits_in_16(image: NDArray[Any], name: str) -> None:
    """Refuse 8-bit data that was cast to uint16, where it is all but black."""
    if image.dtype != np.uint16 or image[::16, ::16].max() > 255:
        return
    low, high = int(image.min()), int(image.max())
    if low + 1 < high <= 255:
        raise ValueError(
            f"{name} is uint16, in which white is 65535, but reaches only {high}. If "
            "it is 8-bit data, convert it to uint8 or multiply it by 257. To join "
            "bands of different bit depths, use sedge.io.stack_bands."
        )


def check_image(image: ArrayLike, name: str = "image") -> NDArray[Any]:
    """Return an image as (H, W, C) uint8, uint16 or float in [0, 1], uncopied."""
    array = check_layout(image, name)
    check_values(array, name)
    return array


def full_scale(dtype: np.dtype[Any]) -> float:
    """Return the value of white in an image of this dtype."""
    return 1.0 if dtype.kind == "f" else _largest_integer(dtype)


@cache
def _largest_integer(dtype: np.dtype[Any]) -> float:
    return float(np.iinfo(dtype).max)


def as_float(image: NDArray[Any]) -> NDArray[np.float32]:
    """Return a checked image as float32 in [0, 1]."""
    if image.dtype.kind == "f":
        return np.clip(image, 0, 1).astype(np.float32, copy=False)
    return np.divide(image, np.float32(full_scale(image.dtype)), dtype=np.float32)


def has_opaque_alpha(image: NDArray[Any]) -> bool:
    """Tell whether an (H, W, C) image is grey or RGB plus a fully opaque alpha."""
    last, white = image[..., -1], full_scale(image.dtype)
    if image.shape[2] not in (2, 4) or last.min() != white:
        return False
    # Only floats can go above white.
    return image.dtype.kind != "f" or bool(last.max() == white)


def as_rgb(image: NDArray[Any], name: str = "image") -> NDArray[Any]:
    """View a checked grey, RGB or opaque RGBA image as (H, W, 3)."""
    if has_opaque_alpha(image):
        image = image[..., :-1]
    if image.shape[2] == 1:
        return np.broadcast_to(image, (*image.shape[:2], 3))
    if image.shape[2] != 3:
        some = "0,1,2" if image.shape[2] > 3 else "0"
        raise ValueError(
            f"{name} has {image.shape[2]} channels, but this model takes 3 (RGB) or "
            "1 (grey). If the last is transparency, blend it with "
            f"skimage.color.rgba2rgb; if it is data, select some (--channels {some}) "
            "or fit a StructuredEdgeDetector on such images. For a stack, use predict."
        )
    return image

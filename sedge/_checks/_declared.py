"""Gather what an image declares about itself, whatever library it comes from."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import check_shape
from sedge._checks._raster import Raster, match_nodata
from sedge._checks._transparency import apply_alpha
from sedge._checks._types import ImageLike
from sedge._checks._volume import Volume

# Pillow's modes whose values are plain shades. Every other is converted to RGB.
_PLAIN_MODES = ("1", "L", "RGB", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def as_raster(image: ImageLike, name: str = "image") -> Raster:
    """Return an image as a `Raster` whose pixels are an (H, W, C) array of numbers.

    Values and dtype stay as they are, and are not yet checked.
    """
    if isinstance(image, Raster):
        return _with_facts_of(as_raster(image.pixels, name), image)
    if isinstance(image, Volume):
        raise ValueError(
            f"{name} is a Volume, but this takes 2-D images. Pass its slices one by "
            "one, or use a detector's detect or sedge.segmentation.ObjectSegmenter."
        )

    # Pillow is imported only when used, and then whoever made the image has done so.
    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(image, pillow.Image):
        return _from_pillow(image, name)

    pixels = check_shape(from_tensor(image), name)
    return Raster(pixels, missing=declared_missing(image))


def is_tensor(value: object) -> bool:
    """Tell a PyTorch tensor, without importing PyTorch."""
    return hasattr(value, "detach")


def from_tensor(value: Any) -> Any:
    """Return a PyTorch tensor as an array, and anything else as it is."""
    if not is_tensor(value):
        return value
    tensor = value.detach().cpu()
    # NumPy has no bfloat16 or float8.
    if any(kind in str(tensor.dtype) for kind in ("bfloat16", "float8")):
        tensor = tensor.float()
    return tensor.numpy()


def has_masked_chunks(array: object) -> bool:
    """Tell a Dask array of masked arrays, whose masks `np.asarray` would drop."""
    # Dask documents _meta as an empty array of its chunks' type.
    return isinstance(getattr(array, "_meta", None), np.ma.MaskedArray)


def read_array(array: Any) -> NDArray[Any]:
    """Read an array that may be lazy, or a tensor. A masked one stays masked."""
    is_dask = hasattr(array, "__dask_graph__")
    return np.asanyarray(array.compute() if is_dask else from_tensor(array))


def masked_values(labels: Any) -> NDArray[Any]:
    """Read labels, and mask those that are the no-data value of their `Volume`."""
    if not isinstance(labels, Volume):
        return read_array(labels)
    values = read_array(labels.array)
    if labels.nodata is None:
        return values
    is_nodata = match_nodata(np.asarray(values), labels.nodata)
    return np.ma.masked_where(is_nodata, values)  # type: ignore[no-any-return]


def declared_missing(image: object) -> NDArray[np.bool_] | None:
    """Mark the missing pixels of a masked array or a `Raster`; None if it has none.

    This is for labels and maps, whose values must stay as they are. A NaN in a plain
    array is left to the caller.
    """
    if isinstance(image, Raster):
        return as_raster(image).find_missing()
    if has_masked_chunks(image):
        image = read_array(image)
    if not isinstance(image, np.ma.MaskedArray) or not np.ma.is_masked(image):
        return None
    mask = np.ma.getmaskarray(image)
    return np.asarray(mask.any(axis=2)) if mask.ndim == 3 else mask


def _with_facts_of(inner: Raster, outer: Raster) -> Raster:
    """Join what a raster declares to what the masked array or image in it does."""
    missing = outer.missing
    if inner.missing is not None:
        missing = inner.missing if missing is None else inner.missing | (missing != 0)
    return outer.replace(
        pixels=inner.pixels,
        missing=missing,
        is_cut_out=outer.is_cut_out or (inner.is_cut_out and outer.missing is None),
        nodata=inner.nodata if outer.nodata is None else outer.nodata,
    )


def _from_pillow(image: Any, name: str) -> Raster:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode in ("La", "RGBa"):  # premultiplied by the alpha
        image = image.convert(image.mode.upper())
    if image.has_transparency_data and not image.mode.startswith("I"):
        pixels = np.asarray(image.convert("LA" if image.mode == "LA" else "RGBA"))
        return apply_alpha(Raster(check_shape(pixels[..., :-1], name)), pixels[..., -1])
    if image.mode not in _PLAIN_MODES:
        image = image.convert("RGB")
    return Raster(check_shape(image, name), nodata=image.info.get("transparency"))

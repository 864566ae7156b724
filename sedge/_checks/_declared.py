"""Gather what an image declares about itself, whatever library it comes from."""

import sys
from typing import Any

import numpy as np

from sedge._checks._edge_maps import from_tensor
from sedge._checks._images import check_shape
from sedge._checks._raster import Raster
from sedge._checks._transparency import apply_alpha
from sedge._checks._types import ImageLike

# Pillow's modes whose values are plain shades. Every other is converted to RGB.
_PLAIN_MODES = ("1", "L", "RGB", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def as_raster(image: ImageLike, name: str = "image") -> Raster:
    """Return an image as a `Raster` whose pixels are an (H, W, C) array of numbers.

    Values and dtype stay as they are, and are not yet checked.
    """
    if isinstance(image, Raster):
        inner = as_raster(image.pixels, name)
        if inner.missing is not None and image.missing is not None:
            return image.replace(
                pixels=inner.pixels, missing=inner.missing | image.missing
            )
        missing = image.missing if inner.missing is None else inner.missing
        return image.replace(pixels=inner.pixels, missing=missing)
    # Pillow is imported only when used, and then whoever made the image has done so.
    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(image, pillow.Image):
        return _from_pillow(image, name)

    pixels = check_shape(from_tensor(image), name)
    if isinstance(image, np.ma.MaskedArray) and np.ma.is_masked(image):
        return Raster(pixels, missing=np.atleast_3d(image.mask).any(axis=2))
    return Raster(pixels)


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

"""What an alpha band means for the edges of an image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale, has_opaque_alpha
from sedge._checks._raster import Raster


def apply_alpha(
    raster: Raster, alpha: NDArray[Any], background: float | None = None
) -> Raster:
    """Return what is visible of a raster through an (H, W) alpha.

    With a ``background``, from 0 (black) to 1 (white), the image is laid on that grey
    and nothing is missing. Otherwise transparent pixels are missing. In a map they
    lie outside the survey, whose rim is no edge. Any other image is a cut-out, and is
    laid on the backdrop that shows its silhouette best.
    """
    pixels = raster.pixels
    is_uniform = alpha.min() == alpha.max()
    if is_uniform and (background is None or alpha.min() == full_scale(alpha.dtype)):
        return raster
    white = _white(raster)
    if background is not None:
        return raster.replace(pixels=_composite(pixels, alpha, background * white))

    is_hidden = alpha == 0
    missing = is_hidden if raster.missing is None else is_hidden | raster.missing
    if raster.georeference is not None:
        return raster.replace(missing=missing if missing.any() else None)
    is_dark = np.nanmean(pixels[~is_hidden]) < white / 2
    shown = raster.replace(pixels=_composite(pixels, alpha, white if is_dark else 0))
    if is_drawn_in_alpha(pixels) or not is_hidden.any():
        return shown
    return shown.replace(missing=missing, is_cut_out=True)


def last_band_as_alpha(raster: Raster) -> Raster:
    """Take a last band whose role is "alpha-or-data" for transparency."""
    if raster.bands is None or raster.bands[-1] != "alpha-or-data":
        return raster
    colours = raster.pixels[..., :-1]
    opaque = raster.replace(
        pixels=colours[..., 0] if colours.shape[2] == 1 else colours,
        bands=raster.bands[:-1],
    )
    return apply_alpha(opaque, raster.pixels[..., -1])


def without_opaque_alpha(raster: Raster) -> Raster:
    """Drop a second or fourth band that is white everywhere, and so says nothing."""
    if not has_opaque_alpha(raster.pixels):
        return raster
    roles = raster.bands and raster.bands[:-1]
    return raster.replace(pixels=raster.pixels[..., :-1], bands=roles)


def is_drawn_in_alpha(pixels: NDArray[Any]) -> bool:
    """Tell whether an image is one grey ink, so that only its alpha shows anything."""
    return bool(pixels.min() == pixels.max())


def _white(raster: Raster) -> float:
    if raster.bit_depth is not None and raster.dtype.kind == "u":
        return float(2**raster.bit_depth - 1)
    return full_scale(raster.dtype)


def _composite(
    pixels: NDArray[Any], alpha: NDArray[Any], backdrop: float
) -> NDArray[Any]:
    opacity = np.divide(alpha, full_scale(alpha.dtype), dtype=np.float32)
    if pixels.ndim == 3:
        opacity = opacity[..., None]
    blend = pixels * opacity
    blend += np.float32(backdrop) * (1 - opacity)
    if pixels.dtype.kind != "f":
        np.rint(blend, out=blend)
    return blend.astype(pixels.dtype, copy=False)

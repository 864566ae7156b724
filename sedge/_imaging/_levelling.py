"""Levelling for use outside a detector: for display, or for the pages of a stack."""

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import as_raster
from sedge._checks._images import MAX_COLOURS
from sedge._checks._raster import Exposure, Raster
from sedge._checks._transparency import last_band_as_alpha, without_opaque_alpha
from sedge._checks._types import ImageLike, Images
from sedge._imaging import _exposure
from sedge._imaging._preparation import InputRules


def measure_exposure(pages: Images) -> Exposure:
    """Measure one exposure for all the pages of a stack, or the tiles of a scene.

    Give it to each as ``sedge.Raster(page, exposure=exposure)``, and they are levelled
    alike, so that a faint page stays faint.

    Parameters
    ----------
    pages : iterable of images
        Each is read once, and not kept. Of a `Raster` that holds a Dask array only a
        sample is read, in which all bands count.

    Returns
    -------
    Exposure
        The darkest and brightest values, the noise and the step between values.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> sedge.measure_exposure([np.full((9, 9), 100), np.full((9, 9), 900)]).brightest
    900.0
    """
    shape: tuple[int, ...] = getattr(pages, "shape", ())
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= MAX_COLOURS):
        raise ValueError(
            f"pages must hold several images, got one of shape {shape}. For one "
            "image, pass [image]."
        )
    exposures = []
    for index, page in enumerate(pages):
        if isinstance(page, Raster) and hasattr(page.pixels, "compute"):
            raster = (
                page if page.ndim == 3 else page.replace(pixels=page.pixels[..., None])
            )
        else:
            raster = as_raster(last_band_as_alpha(as_raster(page, f"pages[{index}]")))
            raster = without_opaque_alpha(raster)
        exposures.append(_exposure.measure_exposure(raster))
    if not exposures:
        raise ValueError("pages is empty. Pass at least one image.")
    return _exposure.join_exposures(exposures)


def level_exposure(image: ImageLike, *, keep_8_bit: bool = False) -> NDArray[np.uint8]:
    """Stretch the values that an image uses over 8 bits, as the shipped models do.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, C), or Raster
        Grey or RGB, of any dtype. A `Raster.value_range` replaces the measured one.
    keep_8_bit : bool, default=False
        Leave an 8-bit image as it is.

    Returns
    -------
    uint8 ndarray of shape (H, W) or (H, W, 3)
        With missing pixels filled smoothly.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> sedge.level_exposure(np.array([[0, 2000, 4000]] * 2, np.uint16))[0]
    array([  0, 128, 255], dtype=uint8)
    """
    pixels = InputRules("auto" if keep_8_bit else True).prepare(image).pixels
    if pixels.dtype != np.uint8:
        pixels = _exposure.stretch(pixels, 0, 1, np.uint8)
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]

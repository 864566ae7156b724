"""Labels whose values were mixed by compression, resizing or a soft brush."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations._appearance import is_wider_than_a_pen

# All in 255ths of white. The two tones must be this far apart to stand out of JPEG's
# noise, and a tone that varies by more than this is two labels.
MIN_CONTRAST = 64
_MAX_DEVIATION = 8
# JPEG rings throughout a block of 8 pixels, on either side of a rim.
_RINGING_WINDOW = 17
# A rim is narrower than this, so a wider patch between the tones is a third label.
_MAX_RIM_WIDTH = 5
# With more, the steps are so many that they count as blends anyway.
_MAX_ANNOTATORS = 16
# Annotators are taken to disagree by up to half of this.
_FRINGE_WINDOW = 21
# They seldom agree to the pixel along more than half of a rim.
_MIN_FRINGED_SHARE = 0.5


def count_votes(values: NDArray[Any], ignore: NDArray[np.bool_] | None) -> int:
    """Return n if an (H, W, C) picture looks like the mean of n masks, or else 1.

    Such a mean has even steps from black to white, and its greys only fringe the
    white. The greys of a class map have areas of their own.
    """
    if values.dtype != np.uint8 or values.shape[2] > 1 or values.max() < 254:
        return 1
    grey = values[..., 0] if ignore is None else np.where(ignore, 0, values[..., 0])
    shades = np.flatnonzero(np.bincount(grey.ravel()))
    steps = np.linspace(0, 255, len(shades))
    # An instance map with 255 objects has even steps too.
    if not 2 < len(shades) <= _MAX_ANNOTATORS + 1 or np.abs(shades - steps).max() > 1:
        return 1
    if any(is_wider_than_a_pen(grey == shade) for shade in shades[1:-1]):
        return 1
    from scipy import ndimage

    is_grey = (grey > 0) & (grey < shades[-1])
    is_near_white = ndimage.maximum_filter(grey == shades[-1], _FRINGE_WINDOW)
    return len(shades) - 1 if is_near_white[is_grey].mean() > 0.5 else 1


def looks_summed(labels: NDArray[Any], values: NDArray[Any]) -> bool:
    """Tell whether a picture, renumbered as `labels`, is the sum of several masks.

    Its values then rise in even steps from 0, through narrow fringes on which the
    annotators disagree, to the areas that all of them filled.
    """
    top = int(labels.max())
    if not 2 <= top <= _MAX_ANNOTATORS or values.shape[2] > 1:
        return False
    if not np.array_equal(labels * (values.max() / top), values[..., 0]):
        return False
    from scipy import ndimage

    is_top, is_fringe = labels == top, (labels > 0) & (labels < top)
    # A small object may lie beside a large one, but does not line most of its rim.
    is_rim = ndimage.maximum_filter(is_top, 3) & ~is_top
    if is_fringe[is_rim].mean() < _MIN_FRINGED_SHARE or not is_wider_than_a_pen(is_top):
        return False
    is_near_top = ndimage.maximum_filter(is_top, _FRINGE_WINDOW)
    return is_near_top[is_fringe].mean() > 0.5 and not is_wider_than_a_pen(is_fringe)


def recover_mask(shades: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Part a picture of two tones half way between them; None if it has more.

    `shades` is (H, W, C), with 255 for white. Blends cannot be told from labels,
    except where there are only two labels to blend.
    """
    from scipy import ndimage

    grey = shades.mean(axis=2, dtype=np.float32)
    low, high = grey.min(), grey.max()
    if high - low < MIN_CONTRAST:
        is_blank = not np.ptp(shades, axis=(0, 1)).any()
        return np.zeros(grey.shape, bool) if is_blank else None
    middle = (low + high) / 2
    is_between = np.abs(grey - middle) < 0.3 * (high - low)
    if ndimage.minimum_filter(is_between, _MAX_RIM_WIDTH).any():
        return None

    is_high: NDArray[np.bool_] = grey > middle
    is_flat = ndimage.minimum_filter(grey, 3) == ndimage.maximum_filter(grey, 3)
    for side in (is_high, ~is_high):
        # Blends lie along the rim, and change from one pixel to the next.
        pure = shades[ndimage.minimum_filter(side, _RINGING_WINDOW) | (side & is_flat)]
        if len(pure):
            least, most = np.quantile(pure, [0.002, 0.998], axis=0)
            if (most - least > _MAX_DEVIATION).any():
                return None
    return is_high

"""Labels whose values were mixed by compression, resizing or a soft brush."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# All in 255ths of white. The two tones must be this far apart to stand out of JPEG's
# noise, and a tone that varies by more than this is two labels.
_MIN_CONTRAST = 64
_MAX_DEVIATION = 8
# JPEG rings throughout a block of 8 pixels, on either side of a rim.
_RINGING_WINDOW = 17
# A rim is narrower than this, so a wider patch between the tones is a third label.
_MAX_RIM_WIDTH = 5


def recover_mask(shades: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Part a picture of two tones half way between them; None if it has more.

    `shades` is (H, W, C), with 255 for white. Blends cannot be told from labels,
    except where there are only two labels to blend.
    """
    from scipy import ndimage

    grey = shades.mean(axis=2, dtype=np.float32)
    low, high = grey.min(), grey.max()
    if high - low < _MIN_CONTRAST:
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

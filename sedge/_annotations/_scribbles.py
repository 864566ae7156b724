"""Ground truth as a few strokes on objects, their boundaries and the background."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations._base import COLOUR_FLAG, check_pixels_or_voxels
from sedge._checks._volume import Volume

#: What the values of `Scribbles` mean.
UNLABELLED, BACKGROUND, INSIDE, BOUNDARY = range(4)


class Scribbles:
    """Sparse labels, from which `sedge.segmentation.ObjectSegmenter` learns objects.

    Parameters
    ----------
    strokes : array-like of shape (H, W) or (Z, H, W), or Volume
        0 where nothing was drawn, 1 on the background, 2 inside an object, and 3 on a
        boundary. A tissue without a background has no 1. The masked pixels of a masked
        array count as 0.

    Attributes
    ----------
    array : uint8 ndarray of shape (H, W) or (Z, H, W)
        The strokes.

    See Also
    --------
    Objects : Whole objects, which teach more.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import Scribbles
    >>> strokes = np.zeros((40, 60), int)
    >>> strokes[5:35, 10], strokes[5:35, 30] = 2, 3
    >>> Scribbles(strokes)
    <Scribbles of shape (40, 60), 60 px drawn>
    """

    def __init__(self, strokes: ArrayLike | Volume) -> None:
        values, hidden = check_pixels_or_voxels(strokes, None, "Scribbles")
        is_rgb = values.shape[-1] > 2 and (values[..., 1:3] != values[..., :1]).any()
        if is_rgb or (values >= COLOUR_FLAG).any():
            raise ValueError(
                "Scribbles needs a number for each pixel, but got colours. Give the "
                "background's strokes 1, those inside objects 2, and boundaries 3."
            )
        codes = values[..., 0] if hidden is None else values[..., 0] * ~hidden
        is_known = np.isin(codes, (UNLABELLED, BACKGROUND, INSIDE, BOUNDARY))
        if not is_known.all():
            raise ValueError(
                "Scribbles needs 0 where nothing was drawn, 1 on the background, 2 "
                f"inside an object and 3 on a boundary, but got {codes[~is_known][0]}. "
                "If each object has an id of its own, pass Objects(labels)."
            )
        self.array = codes.astype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        """Height and width, after the depth of a volume."""
        return self.array.shape

    def _moved(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        """Crop, turn or stretch the strokes, in a copy."""
        moved = copy(self)
        moved.array = move(self.array).copy()
        return moved

    def __repr__(self) -> str:
        n_drawn = np.count_nonzero(self.array)
        return f"<Scribbles of shape {self.shape}, {n_drawn} px drawn>"

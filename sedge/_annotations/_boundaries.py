"""Ground truth as drawn lines."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations._appearance import is_wider_than_a_pen
from sedge._annotations._base import BaseAnnotation, check_pixels
from sedge._imaging._skeleton import skeleton

# In a smaller array, a line or two may well cover most pixels.
_MIN_JUDGED_SIDE = 8


class Boundaries(BaseAnnotation):
    """An annotation that marks outlines, cracks or membranes, of any thickness.

    Parameters
    ----------
    array : array-like of shape (H, W)
        Zero for the background and one other value, such as True or 255, for
        the lines. Equal colour bands count as one. The masked pixels of a
        masked array are ignored.
    ignore : bool array-like of shape (H, W), optional
        Unlabelled pixels, which are left out of training and scoring.

    Attributes
    ----------
    array : bool ndarray of shape (H, W)
        The lines as drawn. Ignored pixels hold False.
    ignore, unlabelled : bool ndarray of shape (H, W) or None
        None if every pixel is labelled.

    See Also
    --------
    Regions : An annotation that labels the areas between the outlines.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import Boundaries
    >>> drawing = np.zeros((9, 20), bool)
    >>> drawing[3:6] = True
    >>> Boundaries(drawing).boundaries()[:, 10].nonzero()
    (array([4]),)
    """

    def __init__(self, array: ArrayLike, ignore: ArrayLike | None = None) -> None:
        values, self.ignore = check_pixels(array, ignore, "Boundaries")
        if (values[..., 1:3] != values[..., :1]).any():
            raise ValueError(
                "Boundaries needs one channel, but got channels that differ. Pass a "
                "mask of the lines, such as (array == line_colour).all(axis=-1)."
            )
        lines = values[..., 0] != 0
        if self.ignore is not None:
            lines &= ~self.ignore
        marks = values[..., 0][lines]
        if marks.size and marks.min() != marks.max():
            raise ValueError(
                "Boundaries needs 0 for the background and one value for the lines, "
                f"but got lines from {marks.min()} to {marks.max()}. Choose what "
                "counts as a line, as in Boundaries(array > threshold), or pass "
                "Regions(array) if the values are labels."
            )
        _refuse_inverted(lines, self.ignore)
        self.unlabelled = self.ignore
        self.array = lines

    def boundaries(self) -> NDArray[np.bool_]:
        """Return the centre lines of the outlines.

        Returns
        -------
        bool ndarray of shape (H, W)
        """
        return skeleton(self.array)


def _refuse_inverted(
    lines: NDArray[np.bool_], ignore: NDArray[np.bool_] | None
) -> None:
    """Raise if what is marked must be the background, or filled objects."""
    n_marked = np.count_nonzero(lines)
    n_labelled = lines.size - (0 if ignore is None else np.count_nonzero(ignore))
    if min(lines.shape) < _MIN_JUDGED_SIDE or n_marked <= n_labelled / 2:
        return
    # Where only strokes and their surroundings are labelled, lines may be the most.
    if n_marked > lines.size / 2 or is_wider_than_a_pen(lines):
        raise ValueError(
            "Boundaries takes non-zero pixels as lines, but they make up "
            f"{n_marked / n_labelled:.0%} of this array. For dark lines on white, "
            "pass Boundaries(array == 0); for filled objects, Regions(array)."
        )

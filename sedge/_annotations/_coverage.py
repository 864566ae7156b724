"""Refuse labels that are too sparse for a model that learns from whole patches."""

import numpy as np
from numpy.typing import NDArray

from sedge._annotations._targets import Annotation

# Five slices of ISBI 2012, labelled only within 8, 12, 16 and 24 px of strokes, left
# 0, 0.4, 10 and 31% of their boundary pixels (0, 25, 825 and 4,255) usable. Small
# forests then reached ODS 0.55, 0.76, 0.82 and 0.87. Whole parcels with unlabelled
# roads and farms between them leave about 20%, and are good labels.
_MIN_USABLE_SHARE = 0.125
_ENOUGH_USABLE_PIXELS = 2000


class LabelCoverage:
    """Count the boundary pixels with labels all around them. Threads may share it.

    Parameters
    ----------
    margin : int
        How far a patch's centre must be from any ignored pixel, along each axis.
    """

    def __init__(self, margin: int) -> None:
        self._margin = margin
        self._counts: list[tuple[int, int]] = []

    def add(self, annotation: Annotation, boundaries: NDArray[np.bool_]) -> None:
        """Count one annotation, given what its ``boundaries()`` returned."""
        usable = boundaries
        if annotation.ignore is not None:
            from scipy import ndimage

            is_near = ndimage.maximum_filter(annotation.ignore, 2 * self._margin + 1)
            usable = boundaries & ~is_near
        self._counts.append((int(usable.sum()), int(boundaries.sum())))

    def check(self) -> None:
        """Raise if few boundary pixels are usable, both in number and as a share."""
        n_usable = sum(usable for usable, _ in self._counts)
        n_labelled = sum(labelled for _, labelled in self._counts)
        if n_usable < min(_MIN_USABLE_SHARE * n_labelled, _ENOUGH_USABLE_PIXELS):
            raise ValueError(
                "The labels are too sparse to learn from. This model needs "
                f"{self._margin} px of labelled pixels on all sides of a boundary, and "
                f"only {n_usable:,} of {n_labelled:,} boundary pixels have that. Label "
                f"whole areas at least {4 * self._margin} px wide, rather than strokes."
            )

"""Refuse labels that are too sparse for a model that learns from whole patches."""

import numpy as np
from numpy.typing import NDArray

from sedge._annotations._targets import Annotation

# Five slices of ISBI 2012, labelled only within 8, 12, 16 and 24 px of strokes, left
# 0, 0.4, 10 and 31% of their boundary pixels (0, 25, 825 and 4,255) usable. Small
# forests then reached ODS 0.55, 0.76, 0.82 and 0.87.
# Labels serve if they leave at least so many usable pixels and such a share. Whole
# parcels with unlabelled land between them fall on either side of the first share.
_ENOUGH = ((0, 0.2), (500, 0.125), (2000, 0.0))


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
        if all(n_usable < max(count, share * n_labelled) for count, share in _ENOUGH):
            raise ValueError(
                "The labels are too sparse to learn from. This model needs "
                f"{self._margin} px of labelled pixels on all sides of a boundary, and "
                f"only {n_usable:,} of {n_labelled:,} boundary pixels have that. Label "
                f"whole areas at least {4 * self._margin} px wide, rather than strokes."
            )

"""A training image with the target that a network learns from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Annotation, Regions

# Annotators who mark the same boundary mostly stay within a square of this side.
_SCATTER = 5


class Example(NamedTuple):
    """An image, or a tile of one, to cut crops from."""

    #: (H, W, 3).
    image: NDArray[Any]
    #: (H, W, 2), out of 255: the share of the annotators who see a boundary at a pixel,
    #: and whether any of them labelled it.
    labels: NDArray[np.uint8]
    #: (h, w, C), from a frozen trunk.
    tokens: NDArray[np.float16] | None = None


def merge_annotations(annotations: Sequence[Annotation]) -> NDArray[np.uint8]:
    """Return the ``labels`` of an `Example`."""
    n_marks, n_near, n_annotators = np.zeros((3, *annotations[0].shape), np.float32)
    for annotation in annotations:
        marks = annotation.boundaries().copy()
        if isinstance(annotation, Regions):
            # Regions meet between pixels, and only the upper or left one is marked.
            # Marking both leaves the target where it is when a crop is mirrored.
            marks[1:] |= marks[:-1].copy()
            marks[:, 1:] |= marks[:, :-1].copy()
        is_known = True if annotation.ignore is None else ~annotation.ignore
        marks &= is_known
        n_marks += marks
        n_near += ndimage.maximum_filter(marks, _SCATTER) & is_known
        n_annotators += is_known
    # A blurred boundary is drawn in slightly different places, but is no less certain.
    # So each ridge keeps its shape, and its crest rises to the count of all nearby.
    ridges = n_marks / np.maximum(ndimage.maximum_filter(n_marks, _SCATTER), 1)
    shares = ridges * n_near / np.maximum(n_annotators, 1)
    return np.rint(255 * np.dstack([shares, n_annotators > 0])).astype(np.uint8)

"""A training image with the target that a network learns from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Regions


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
    n_marks = np.zeros(annotations[0].shape, np.float32)
    n_annotators = np.zeros_like(n_marks)
    for annotation in annotations:
        marks = annotation.boundaries().copy()
        if isinstance(annotation, Regions):
            # Regions meet between pixels, and only the upper or left one is marked.
            # Marking both leaves the target where it is when a crop is mirrored.
            marks[1:] |= marks[:-1].copy()
            marks[:, 1:] |= marks[:, :-1].copy()
        is_known = True if annotation.ignore is None else ~annotation.ignore
        n_marks += marks & is_known
        n_annotators += is_known
    shares = n_marks / np.maximum(n_annotators, 1)
    return np.rint(255 * np.dstack([shares, n_annotators > 0])).astype(np.uint8)

"""What the labels of a fit can teach: whether a background, and whether anything."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Objects, Scribbles
from sedge._annotations._scribbles import BACKGROUND, BOUNDARY, INSIDE
from sedge.segmentation._objects._examples import Example

# A tissue has no background if this share of its zeros are within so many pixels of an
# object, and they are at most this share of all. They are then membranes or paths.
_NEAR_SHARE, _MAX_WALL_REACH, _MAX_WALL_SHARE = 0.85, 4, 1 / 3


def find_fault(pieces: Sequence[Example]) -> str | None:
    """Say why some labels teach nothing, in the user's terms; or None if they do.

    The first stage would refuse them too, but speak of classes that nobody drew.
    """
    missing = "on missing pixels of X, which are NaN, masked or no-data"
    if pieces and isinstance(pieces[0].labels, Scribbles):
        drawn, usable = set(), set()
        for piece in pieces:
            drawn.update(np.unique(piece.labels.array[piece.labelled()]).tolist())
            usable.update(np.unique(piece.labels.array[piece.usable()]).tolist())
        if INSIDE in usable and usable & {BACKGROUND, BOUNDARY}:
            return None
        return (
            "Scribbles need strokes inside objects (2), and on the background (1) or "
            f"on boundaries (3), but y has only {sorted(usable)}."
        ) + (f" The others lie {missing}." if drawn != usable else "")
    if any(map(_shows_outline, pieces)):
        return None
    if not any(piece.labels.array.any() for piece in pieces):
        return "y has no object to learn from: every pixel is 0 or unlabelled."
    if not any(_ids(piece)[piece.usable()].any() for piece in pieces):
        return f"All the objects of y lie {missing}. Check the images' mask or nodata."
    return (
        "y shows no outline of an object: each labelled area is all one object, or all "
        "background. Label objects together with what lies around them."
    )


def _ids(piece: Example) -> NDArray[np.unsignedinteger]:
    """Return the objects as they were drawn, with the gaps between them."""
    assert isinstance(piece.labels, Objects)
    return piece.labels.labels


def _shows_outline(piece: Example) -> bool:
    """Tell whether two usable neighbours have different ids."""
    all_ids, all_usable = _ids(piece), piece.usable()
    for axis in range(all_ids.ndim):
        ids, usable = all_ids.swapaxes(0, axis), all_usable.swapaxes(0, axis)
        if ((ids[1:] != ids[:-1]) & usable[1:] & usable[:-1]).any():
            return True
    return False


def has_background(pieces: Sequence[Example], background: bool | str) -> bool:
    """Settle the parameter ``background``, for labels that have no fault."""
    if isinstance(pieces[0].labels, Scribbles):
        is_shown = is_wide = any(BACKGROUND in piece.labels.array for piece in pieces)
    else:
        n_labelled, n_zeros, n_near = np.sum([*map(_count_zeros, pieces)], axis=0)
        is_shown = n_zeros > 0
        is_wide = (
            n_zeros > _MAX_WALL_SHARE * n_labelled or n_near < _NEAR_SHARE * n_zeros
        )
    if background == "auto":
        return bool(is_wide)
    if background and not is_shown:
        raise ValueError("background=True, but y labels no pixel as background.")
    return bool(background)


def _count_zeros(piece: Example) -> list[int]:
    """Count the labelled pixels, the zeros among them, and those near an object."""
    is_object, is_labelled = piece.labels.array > 0, piece.labelled()
    is_zero = is_labelled & ~is_object
    is_near = ndimage.maximum_filter(is_object, 2 * _MAX_WALL_REACH + 1, axes=(-2, -1))
    return [
        int(np.count_nonzero(mask))
        for mask in (is_labelled, is_zero, is_zero & is_near)
    ]

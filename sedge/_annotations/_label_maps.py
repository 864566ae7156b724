"""Operations on plain label maps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def renumber(values: NDArray[Any]) -> NDArray[np.unsignedinteger]:
    """Give each value, or colour, of an (H, W, C) array a label, counted from 0."""
    labels = _ranks(values[..., 0])
    for index in range(1, values.shape[2]):
        band = _ranks(values[..., index])
        labels = _ranks(labels.astype(np.int64) * (int(band.max()) + 1) + band)
    return labels


def split_if_mask(ids: NDArray[Any]) -> NDArray[Any]:
    """Label the pieces of a binary mask, which has no ids of its own, from 1.

    Any other map is returned as it is, and so is a mask of one piece.
    """
    from scipy import ndimage

    highest = ids.max()
    is_object = ids == highest
    if not highest or np.count_nonzero(is_object) != np.count_nonzero(ids):
        return ids
    # Pieces join by their sides only, so that a thin diagonal wall parts two.
    pieces, n_pieces = ndimage.label(is_object)
    return np.asarray(pieces) if n_pieces > 1 else ids


def label_changes(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the pixels whose 2x2 block, right and down, holds two labels."""
    # As one long row, which NumPy compares several times as fast as 2-D slices.
    width, flat = labels.shape[1], labels.ravel()
    changes = np.zeros(labels.shape, bool)
    marks = changes.ravel()
    for step in 1, width + 1:
        marks[:-step] |= flat[:-step] != flat[step:]
    changes[:, -1] = False  # those steps led to the start of a row
    marks[:-width] |= flat[:-width] != flat[width:]
    return changes


def block_corners(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the four corners of each pixel's 2x2 block, cropped at the border."""
    padded = np.pad(array, (0, 1), mode="edge")
    return [padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]


def _ranks(labels: NDArray[Any]) -> NDArray[np.unsignedinteger]:
    """Replace each label by its rank among the labels."""
    # A table of the labels in use avoids a sort, if it is no larger than the map.
    if labels.min() >= 0 and int(labels.max()) < max(labels.size, 256):
        index = labels.astype(np.intp)
        is_used = np.zeros(int(labels.max()) + 1, bool)
        is_used[index] = True
        ranks = np.cumsum(is_used) - 1
        return ranks.astype(np.min_scalar_type(ranks[-1])).take(index)
    used, ranks = np.unique(labels, return_inverse=True)
    return ranks.reshape(labels.shape).astype(np.min_scalar_type(len(used) - 1))

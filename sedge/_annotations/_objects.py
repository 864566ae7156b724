"""Ground truth as numbered objects on a background, in 2-D or 3-D."""

from collections.abc import Callable
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations._base import check_pixels_or_voxels, none_if_empty
from sedge._annotations._gaps import close_gaps
from sedge._annotations._label_maps import renumber
from sedge._annotations._regions import Regions
from sedge._checks._volume import Volume


class Objects(Regions):
    """An annotation in which 0 is the background, and every other id is one object.

    Detectors and the boundary scores take it as they take `Regions`, except that a gap
    of up to 2 pixels between two objects is one wall, not a region with two sides.

    Parameters
    ----------
    labels : array-like of shape (H, W), (H, W, C) or (Z, H, W), or Volume
        Whole numbers or booleans. A binary mask (zero and one other value) is split
        into the pieces that join by their sides. With up to 4 bands, each colour is an
        id and black is the background. The masked pixels of a masked array are ignored.
    ignore : bool array-like of shape (H, W) or (Z, H, W), optional
        Unlabelled pixels, which are left out of training and scoring. So a part of an
        image is enough, if every object in that part is labelled.

    Attributes
    ----------
    labels : ndarray of shape (H, W) or (Z, H, W)
        The objects as they were drawn, numbered from 1 in the order of their ids, in
        the smallest unsigned dtype. Unlabelled pixels hold 0.
    array : ndarray of the same shape
        The same, with each wall shared between the objects on its sides.
    unlabelled, ignore : bool ndarray or None
        As in `Regions`.

    See Also
    --------
    Scribbles : A few strokes instead of whole objects.
    sedge.segmentation.ObjectSegmenter : Learns to find such objects.

    Examples
    --------
    >>> from sedge import Objects
    >>> objects = Objects([[255, 255, 0, 255, 0, 0, 0]])
    >>> objects.labels
    array([[1, 1, 0, 2, 0, 0, 0]], dtype=uint8)
    >>> objects.boundaries().astype(int)
    array([[0, 0, 1, 1, 0, 0, 0]])
    """

    def __init__(
        self, labels: ArrayLike | Volume, ignore: ArrayLike | None = None
    ) -> None:
        values, self.unlabelled = check_pixels_or_voxels(labels, ignore, "Objects")
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            raise ValueError(
                "Objects needs whole numbers as ids, but got fractions. Resize labels "
                "by nearest neighbour, and threshold a soft mask. Or are the arguments "
                "swapped?"
            )
        self.labels = _number_objects(values, self.unlabelled)
        self.array = self.labels.copy()
        self.ignore = self.unlabelled
        if self.unlabelled is not None and self.array.ndim == 2:
            self.ignore = none_if_empty(close_gaps(self.array, self.unlabelled))
        _close_walls(self.array, self.ignore)

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        """Height and width, after the depth of a volume."""
        return self.array.shape

    def crop(self, *spans: slice) -> Self:
        """Return the annotation of ``image[spans]``.

        Parameters
        ----------
        *spans : slice
            The part to keep, along each axis.

        Returns
        -------
        Objects
            With the same ids, not numbered afresh.
        """
        part = self._moved(lambda array: array[spans])
        if not part.array.size:
            raise ValueError(f"That leaves nothing of the shape {self.shape}.")
        return part

    def _moved(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        moved = super()._moved(move)
        moved.labels = move(self.labels).copy()
        return moved

    def boundaries(self) -> NDArray[np.bool_]:
        """Return the thin outlines of the objects.

        In 2-D they are those of `Regions`. In a volume, a voxel is marked if the next
        along any axis has another label.

        Returns
        -------
        bool ndarray of shape (H, W) or (Z, H, W)
        """
        if self.array.ndim == 2:
            return super().boundaries()
        marks = np.zeros(self.shape, bool)
        for axis in range(3):
            labels = np.moveaxis(self.array, axis, 0)
            changes = labels[:-1] != labels[1:]
            if self.ignore is not None:
                ignore = np.moveaxis(self.ignore, axis, 0)
                changes &= ~(ignore[:-1] | ignore[1:])
            np.moveaxis(marks, axis, 0)[:-1] |= changes
        return marks


def _number_objects(
    values: NDArray[Any], unlabelled: NDArray[np.bool_] | None
) -> NDArray[np.unsignedinteger]:
    """Count the ids or colours on the last axis from 1. The background stays 0."""
    from scipy import ndimage

    # A second or fourth band is alpha, in which black may well be opaque.
    shades = values[..., : 1 if values.shape[-1] < 3 else 3]
    is_object = shades.any(axis=-1)
    if unlabelled is not None:
        is_object &= ~unlabelled
    labels = np.zeros(is_object.shape, np.uint8)
    if not is_object.any():
        return labels
    ranks = renumber(shades[is_object][None])[0]
    if ranks.max() == 0:
        pieces, n_pieces = ndimage.label(is_object)
        return pieces.astype(np.min_scalar_type(n_pieces))
    labels = labels.astype(np.min_scalar_type(int(ranks.max()) + 1))
    labels[is_object] = ranks
    labels += is_object
    return labels


def _close_walls(
    labels: NDArray[np.unsignedinteger], ignore: NDArray[np.bool_] | None
) -> None:
    """Share each gap of up to 2 px between the two objects on its sides, in place."""
    from scipy import ndimage

    # Step 1: find the background that no square of 3 px covers. Beyond the frame the
    # picture goes on as it ends.
    is_zero = labels == 0
    padded = np.pad(is_zero, 1, mode="edge")
    is_wide = ndimage.maximum_filter(ndimage.minimum_filter(padded, 3), 3)
    is_gap = is_zero & ~is_wide[(slice(1, -1),) * labels.ndim]
    if ignore is not None:
        is_gap &= ~ignore

    # Step 2: give it the nearest label. Up and left win ties, so that the boundary of a
    # wall one pixel wide is marked on that wall.
    framed = np.pad(labels, 1)
    flat, gaps = framed.ravel(), np.flatnonzero(np.pad(is_gap, 1))
    offsets = sorted(product((-1, 0, 1), repeat=labels.ndim), key=np.count_nonzero)
    steps = np.array(offsets[1:]) @ framed.strides // framed.itemsize
    nearest = np.zeros(len(gaps), labels.dtype)
    for step in steps:
        nearest = np.where(nearest == 0, flat[gaps + step], nearest)
    flat[gaps] = nearest

    # Step 3: keep what then touches another object. The rest are dents and slits.
    is_wall = np.zeros(len(gaps), bool)
    for step in steps:
        other = flat[gaps + step]
        is_wall |= (other != nearest) & (other != 0)
    labels[is_gap] = nearest * is_wall

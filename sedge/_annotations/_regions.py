"""Ground truth as a label for each pixel."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations._base import BaseAnnotation, check_pixels, none_if_empty
from sedge._annotations._gaps import close_gaps
from sedge._annotations._label_maps import block_corners, label_changes, renumber
from sedge._imaging._skeleton import skeleton


class Regions(BaseAnnotation):
    """An annotation that gives each pixel the label of its region.

    Parameters
    ----------
    array : array-like of shape (H, W) or (H, W, C)
        Whole numbers or booleans. With bands, each colour is one label. The
        masked pixels of a masked array are ignored.
    ignore : bool array-like of shape (H, W), optional
        Unlabelled pixels, which are left out of training and scoring. But a
        strip up to 10 pixels wide between two regions, such as PASCAL VOC leaves,
        holds one boundary along its middle.

    Attributes
    ----------
    array : ndarray of shape (H, W)
        The labels renumbered from 0 in their own order, in the smallest
        unsigned dtype. Strips hold the nearest label, and ignored pixels 0.
    unlabelled : bool ndarray of shape (H, W) or None
        The pixels that were given no label. None if there are none.
    ignore : bool ndarray of shape (H, W) or None
        Those of them where it is unknown whether there is a boundary: all but the
        strips.

    See Also
    --------
    Boundaries : An annotation that marks the outlines themselves.

    Examples
    --------
    >>> from sedge import Regions
    >>> Regions([[7, 7, 9], [7, 7, 9]]).boundaries().astype(int)
    array([[0, 1, 0],
           [0, 1, 0]])
    """

    _is_binary_mask = False

    def __init__(self, array: ArrayLike, ignore: ArrayLike | None = None) -> None:
        values, self.unlabelled = check_pixels(array, ignore, "Regions")
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            raise ValueError(
                "Regions needs whole numbers as labels, but got fractions. Resize "
                "label maps with nearest-neighbour interpolation; for a soft edge "
                "map, pass Boundaries(array > threshold). Or are the arguments swapped?"
            )
        self.array = renumber(values)
        self._is_binary_mask = self.array.max() == 1 and not values.any(axis=2).all()
        self.ignore = None
        if self.unlabelled is not None:
            self.array[self.unlabelled] = 0
            self.ignore = none_if_empty(close_gaps(self.array, self.unlabelled))

    def boundaries(self) -> NDArray[np.bool_]:
        """Return the thin outlines between the regions.

        As in BSDS500, a pixel is marked if the 2x2 block that extends right and
        down from it holds two labels, and the marks are then thinned. The rim of
        an ignored area is no boundary.

        Returns
        -------
        bool ndarray of shape (H, W)
        """
        if self.ignore is None:
            return skeleton(label_changes(self.array))
        changes = np.zeros(self.shape, bool)
        corners = zip(
            block_corners(self.array), block_corners(~self.ignore), strict=True
        )
        for (first, has_first), (second, has_second) in combinations(corners, 2):
            changes |= (first != second) & has_first & has_second
        return skeleton(changes & ~self.ignore)

    def segments(self) -> NDArray[np.unsignedinteger]:
        """Return the regions as region scores count them.

        A binary mask (zero and one other value) cannot tell its objects apart, so
        each connected piece of it is a region. Other maps keep their labels.

        Returns
        -------
        ndarray of shape (H, W)
            Labels from 0.

        Examples
        --------
        >>> from sedge import Regions
        >>> Regions([[255, 0, 255], [0, 0, 0]]).segments()
        array([[1, 0, 2],
               [0, 0, 0]], dtype=uint8)
        """
        if not self._is_binary_mask:
            return self.array
        from scipy import ndimage

        is_object = self.array == 1
        # A piece may go on beneath the ignored pixels.
        unknown = False if self.ignore is None else self.ignore
        # Objects join by their sides only, so that a thin diagonal wall parts two.
        objects, _ = ndimage.label(is_object | unknown)
        rest, n_rest = ndimage.label(~is_object | unknown, np.ones((3, 3)))
        return renumber(np.where(is_object, objects + n_rest, rest)[..., None])

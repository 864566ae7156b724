"""Cut a hierarchy into a label map, or rid it of its small regions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_number
from sedge._merging._layout import ContourMap, check_ucm, label_regions, missing_pixels
from sedge._merging._merge_tree import MergeTree


def cut(
    ucm: ArrayLike, threshold: float | None = None, n_regions: int | None = None
) -> NDArray[np.int32]:
    """Cut a hierarchy into regions, at a height or into a number of them.

    Parameters
    ----------
    ucm : array-like of shape (2H+1, 2W+1)
        An ultrametric contour map in [0, 1].
    threshold : float, optional
        Keep the boundaries that are stronger than this, in [0, 1].
    n_regions : int, optional
        Keep exactly this many regions, or the finest ones if the hierarchy has
        fewer. Boundaries of equal height vanish in a fixed order. Give either
        this or `threshold`.

    Returns
    -------
    ndarray of shape (H, W), int32
        Labels from 1 without gaps, in reading order, as
        `skimage.measure.regionprops` takes them. Each region is 4-connected, and
        lies inside one region of every coarser cut. Missing pixels get 0. No region
        reaches across them, so each part that they cut off has at least one, even
        if that makes more than `n_regions`.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import cut
    >>> ucm = np.zeros((3, 7))
    >>> ucm[:, 2], ucm[:, 4] = 0.9, 0.3
    >>> cut(ucm, threshold=0.1)
    array([[1, 2, 3]], dtype=int32)
    >>> cut(ucm, n_regions=2)
    array([[1, 2, 2]], dtype=int32)
    """
    if (threshold is None) == (n_regions is None):
        raise ValueError(
            "Give exactly one of threshold and n_regions, as in "
            "cut(ucm, threshold=0.2) or cut(ucm, n_regions=10)."
        )
    if n_regions is not None:
        wanted = check_number(n_regions, "n_regions", integer=True, at_least=1)
        return _cut_into(check_ucm(ucm), wanted)
    if isinstance(threshold, int) and threshold > 1:
        raise ValueError(
            f"threshold must lie in [0, 1], got {threshold}. For that many "
            f"regions, pass n_regions={threshold}."
        )
    height = check_number(threshold, "threshold", at_least=0, at_most=1)
    return _cut_at(check_ucm(ucm), height)


def merge_small_regions(ucm: ArrayLike, min_area: int) -> ContourMap:
    """Join the small regions of a hierarchy to their neighbours, at every height.

    This is the `min_area` of `ultrametric_contour_map`, for a hierarchy that you
    already have, such as one of Berkeley's files. Large regions are never united by
    the small ones between them.

    Parameters
    ----------
    ucm : array-like of shape (2H+1, 2W+1)
        An ultrametric contour map in [0, 1].
    min_area : int
        The fewest pixels that a region may have. Only a part of the image that
        missing pixels cut off can stay smaller.

    Returns
    -------
    float ndarray of shape (2H+1, 2W+1)
        A new contour map.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import cut, merge_small_regions
    >>> ucm = np.zeros((3, 11))
    >>> ucm[:, 4], ucm[:, 6] = 0.9, 0.3
    >>> cut(merge_small_regions(ucm, 2), threshold=0)
    array([[1, 1, 2, 2, 2]], dtype=int32)
    """
    check_number(min_area, "min_area", integer=True, at_least=0)
    return MergeTree.from_ucm(check_ucm(ucm)).without_small_regions(min_area).to_ucm()


def _cut_at(ucm: ContourMap, height: float) -> NDArray[np.int32]:
    if missing_pixels(ucm) is None:
        labels, _ = label_regions(ucm, height)
        labels += 1
        return labels
    tree = MergeTree.from_ucm(ucm)
    [n_merges] = tree.count_merges(np.array([height], float))
    return _labels_after(tree, n_merges)


def _cut_into(ucm: ContourMap, n_regions: int) -> NDArray[np.int32]:
    tree = MergeTree.from_ucm(ucm)
    n_finest = tree.n_leaves - int(tree.is_hole().sum())
    n_possible = int(np.isfinite(tree.heights).sum())
    return _labels_after(tree, min(max(n_finest - n_regions, 0), n_possible))


def _labels_after(tree: MergeTree, n_merges: int) -> NDArray[np.int32]:
    """Label holes 0, and number the other regions from 1 in reading order."""
    is_region = ~tree.is_hole()
    # The leaves are in reading order, so a node's first leaf holds its first pixel.
    leaf_labels = np.zeros(tree.n_leaves, np.int32)
    leaf_labels[is_region] = number_by_appearance(tree.nodes_after(n_merges)[is_region])
    return leaf_labels.take(tree.leaves)


def number_by_appearance(values: NDArray[np.int32]) -> NDArray[np.int32]:
    """Replace the values of a 1-D array by 1, 2, ..., in the order that they appear."""
    _, first_places, ranks = np.unique(values, return_index=True, return_inverse=True)
    numbers = np.empty(len(first_places), np.int32)
    numbers[np.argsort(first_places)] = np.arange(1, len(numbers) + 1)
    return numbers[ranks]

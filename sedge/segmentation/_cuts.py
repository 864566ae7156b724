"""Label maps from a hierarchy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_number
from sedge._merging._layout import check_ucm, label_zones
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
        lies inside one region of every coarser cut.

    Examples
    --------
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
    if n_regions is None:
        if isinstance(threshold, int) and threshold > 1:
            raise ValueError(
                f"threshold must lie in [0, 1], got {threshold}. For that many "
                f"regions, pass n_regions={threshold}."
            )
        level = check_number(threshold, "threshold", at_least=0, at_most=1)
        labels, _ = label_zones(check_ucm(ucm), level)
        labels += 1
        return labels
    wanted = check_number(n_regions, "n_regions", integer=True, at_least=1)
    tree = MergeTree.from_ucm(check_ucm(ucm))
    nodes = tree.nodes_after(max(tree.n_leaves - wanted, 0))
    # The leaves are in reading order, so a node's first leaf holds its first pixel.
    _, first_leaves, ranks = np.unique(nodes, return_index=True, return_inverse=True)
    numbers = np.argsort(np.argsort(first_leaves)).astype(np.int32) + 1
    return numbers[ranks].take(tree.leaves)

"""Spread a few labelled pixels over an image, along its hierarchy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge._merging._merge_tree_kernels as _kernels
from sedge._checks._declared import declared_missing
from sedge._merging._arcs import Arcs, pair_keys
from sedge._merging._layout import ContourMap, check_ucm, label_regions, missing_pixels


def segment_from_scribbles(ucm: ArrayLike, scribbles: ArrayLike) -> NDArray[Any]:
    """Give each pixel the label of the scribble that is nearest in a hierarchy.

    The distance between two pixels is the height at which they fall into one
    region. Where several scribbles are equally near, a region follows the neighbour
    with which it shares the longest boundary of that height. A finest region that
    holds scribbles of several labels is split midway between them.

    Parameters
    ----------
    ucm : array-like of shape (2H+1, 2W+1)
        An ultrametric contour map in [0, 1].
    scribbles : integer array-like of shape (H, W)
        0 where nothing is drawn, and elsewhere a positive label, such as 1 for the
        background and 2 for the object. One label may have many strokes.

    Returns
    -------
    ndarray of shape (H, W)
        A label for every pixel, in the dtype of `scribbles`. Drawn pixels keep theirs.
        Missing pixels get 0, and so do parts that they cut off from every stroke.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import segment_from_scribbles
    >>> ucm = np.zeros((3, 9))
    >>> ucm[:, 2], ucm[:, 4], ucm[:, 6] = 0.3, 0.9, 0.2
    >>> segment_from_scribbles(ucm, [[5, 0, 0, 8]])
    array([[5, 5, 8, 8]])
    """
    ucm = check_ucm(ucm)
    missing = missing_pixels(ucm)
    leaves, n_leaves = label_regions(ucm, 0)
    strokes = _check_scribbles(scribbles, leaves.shape)
    if missing is not None:
        strokes = np.where(missing, 0, strokes)

    # Number the labels from 1, and let each stroke fill its finest region.
    drawn = np.flatnonzero(strokes)
    labels, ranks = np.unique(strokes.ravel()[drawn], return_inverse=True)
    n_labels = len(labels)
    seeds = np.zeros(leaves.shape, np.int32)
    seeds.ravel()[drawn] = ranks + 1
    queue = np.empty(seeds.size, np.int32)
    _kernels.fill_seeded_regions(leaves.ravel(), leaves.shape[1], seeds.ravel(), queue)

    # Make a graph with one node for each label, followed by one for each leaf.
    nodes = np.where(seeds > 0, seeds - 1, leaves + n_labels)
    pairs = _weakest_first(Arcs.trace(nodes), ucm)
    if missing is not None:
        pairs = pairs[~np.isin(pairs, nodes[missing]).any(axis=1)]

    # Merge along it, but never two labels. A node that meets none gets the added 0.
    owners = np.arange(n_labels + n_leaves, dtype=np.int32)
    _kernels.join_to_seeds(pairs, n_labels, owners)
    return np.pad(labels, (0, 1)).take(owners, mode="clip").take(nodes)


def _weakest_first(arcs: Arcs, ucm: ContourMap) -> NDArray[np.int32]:
    """Order the pairs of neighbours by height, then by falling boundary length."""
    # Group the arcs that have the same height and the same two sides.
    keys, heights = pair_keys(arcs.regions), arcs.read(ucm)
    order = np.lexsort((keys, heights))
    keys, heights = keys[order], heights[order]
    starts_group = np.ones(len(order), bool)
    starts_group[1:] = (keys[1:] != keys[:-1]) | (heights[1:] != heights[:-1])

    group_lengths = np.bincount(np.cumsum(starts_group) - 1, arcs.lengths[order])
    group_order = np.lexsort((-group_lengths, heights[starts_group]))
    first_arcs = order[starts_group]
    return arcs.regions[first_arcs[group_order]]


def _check_scribbles(scribbles: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.asarray(scribbles)
    if array.shape != shape:
        raise ValueError(
            f"scribbles must have the image's shape {shape}, got {array.shape}. For "
            "strokes in colour, number the colours from 1 and leave the rest 0."
        )
    if array.dtype.kind not in "iu":
        raise ValueError(
            f"scribbles must hold integer labels, got dtype {array.dtype}. Use 0 where "
            "nothing is drawn and, say, 1 for the background and 2 for the object."
        )
    if (undrawn := declared_missing(scribbles)) is not None:
        array = np.where(undrawn, array.dtype.type(0), array)
    if array.min() < 0 or array.max() == 0:
        raise ValueError(
            f"scribbles has values from {array.min()} to {array.max()}. Use 0 where "
            "nothing is drawn, and give at least one pixel a positive label."
        )
    return array

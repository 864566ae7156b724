"""Spread a few labelled pixels over an image, along its hierarchy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge._merging._merge_tree_kernels as _kernels
from sedge._merging._arcs import Arcs
from sedge._merging._layout import check_ucm, label_zones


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

    Examples
    --------
    >>> ucm = np.zeros((3, 9))
    >>> ucm[:, 2], ucm[:, 4], ucm[:, 6] = 0.3, 0.9, 0.2
    >>> segment_from_scribbles(ucm, [[5, 0, 0, 8]])
    array([[5, 5, 8, 8]])
    """
    ucm = check_ucm(ucm)
    zones, n_zones = label_zones(ucm, 0)
    strokes = _check_scribbles(scribbles, zones.shape).ravel()
    drawn = np.flatnonzero(strokes)
    labels, ranks = np.unique(strokes[drawn], return_inverse=True)
    seeds = np.zeros(zones.size, np.int32)
    seeds[drawn] = ranks + 1
    queue = np.empty_like(seeds)
    _kernels.fill_seeded_regions(zones.ravel(), zones.shape[1], seeds, queue)

    # One node for all that each label has claimed, then one per unclaimed zone.
    claims = seeds.reshape(zones.shape)
    nodes = np.where(claims > 0, claims - 1, zones + len(labels))
    owners = np.arange(len(labels) + n_zones, dtype=np.int32)
    _kernels.join_to_seeds(_weakest_first(Arcs.trace(nodes), ucm), len(labels), owners)
    return labels.take(owners, mode="clip").take(nodes)


def _weakest_first(arcs: Arcs, ucm: NDArray[np.floating[Any]]) -> NDArray[np.int32]:
    """Order the pairs of neighbours by height, then by falling boundary length."""
    first, second = arcs.regions.T.astype(np.int64)
    pairs = np.minimum(first, second) << 32 | np.maximum(first, second)
    heights = arcs.read(ucm)
    order = np.lexsort((pairs, heights))
    pairs, heights = pairs[order], heights[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (pairs[1:] != pairs[:-1]) | (heights[1:] != heights[:-1])
    lengths = np.bincount(np.cumsum(is_new) - 1, arcs.lengths[order])
    return arcs.regions[order[is_new][np.lexsort((-lengths, heights[is_new]))]]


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
    if array.min() < 0 or array.max() == 0:
        raise ValueError(
            f"scribbles has values from {array.min()} to {array.max()}. Use 0 where "
            "nothing is drawn, and give at least one pixel a positive label."
        )
    return array

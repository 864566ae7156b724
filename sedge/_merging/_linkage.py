"""Merge adjacent regions, weakest boundary first."""

import numpy as np
from numpy.typing import NDArray

import sedge._merging._linkage_kernels as _kernels

# The structs of `_linkage_kernels`, which explains their fields.
_NONE = -1
_BORDER = np.dtype(
    [
        ("queued", np.float64),
        ("total", np.float64),
        ("length", np.int32),
        ("next_in_bucket", np.int32),
        ("regions", np.int32, 2),
        ("next_end", np.int32, 2),
    ]
)
_REGION = np.dtype([(name, np.int32) for name in ("first_end", "n_ends", "node")])
_ENTRY = np.dtype([("cost", np.float64), ("border", np.int32)], align=True)


def merge_by_mean(
    pairs: NDArray[np.int32],
    totals: NDArray[np.float64],
    lengths: NDArray[np.int32],
    n_regions: int,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Agglomerate a graph of regions by average linkage.

    Parameters
    ----------
    pairs : int32 ndarray of shape (n_arcs, 2)
        The two regions along each arc. A pair may recur.
    totals, lengths : ndarray of shape (n_arcs,)
        Each arc's summed strength, which is not negative, and its length.
    n_regions : int
        The number of regions.

    Returns
    -------
    children, heights : ndarray
        As in `MergeTree`. If the graph is not connected, the last heights are infinite,
        and their children mean nothing.
    """
    children = np.empty((n_regions - 1, 2), np.int32)
    heights = np.full(n_regions - 1, np.inf)
    if n_regions == 1 or not len(pairs):
        return children, heights
    costs = totals / lengths
    order = _ascending(costs)
    borders = np.empty(len(order), _BORDER)
    borders["queued"] = costs[order]
    borders["total"] = totals[order]
    borders["length"] = lengths[order]
    borders["regions"] = pairs.take(order, axis=0)
    regions = np.zeros(n_regions, _REGION)
    regions["first_end"] = _NONE
    regions["node"] = np.arange(n_regions)
    # A hash table that is at most half full keeps its chains short.
    buckets = np.full(2 * len(order), _NONE, np.int32)
    heap = np.empty(len(order), _ENTRY)
    _kernels.merge_by_mean(borders, regions, buckets, heap, children, heights)
    return children, heights


def _ascending(costs: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the stable order of non-negative costs, compared as float32.

    Such floats sort as their bits do. With the index in the low half of each key, a
    plain sort gives the order, far sooner than a stable argsort.
    """
    bits = costs.astype(np.float32).view(np.int32).astype(np.int64)
    keys = bits << 32 | np.arange(len(costs))
    return np.sort(keys) & 0xFFFFFFFF

"""Merge adjacent regions, weakest boundary first."""

import numpy as np
from numpy.typing import NDArray

from . import _linkage_kernels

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
_REGION = np.dtype(
    [(name, np.int32) for name in ("first_end", "n_ends", "node", "area")]
)
_ENTRY = np.dtype([("cost", np.float64), ("border", np.int32)], align=True)


def merge_by_mean(pairs, totals, lengths, areas, small_area=0.0, power=1.0):
    n_regions = len(areas)
    children = np.empty((n_regions - 1, 2), np.int32)
    heights = np.empty(n_regions - 1)
    if n_regions == 1:
        return children, heights
    costs = totals / lengths
    if small_area:
        costs *= (
            np.minimum(
                np.minimum(areas[pairs[:, 0]], areas[pairs[:, 1]]) / small_area, 1
            )
            ** power
        )
    keys = costs.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(
        len(costs)
    )
    keys.sort()
    order = keys & 0xFFFFFFFF
    borders = np.empty(len(order), _BORDER)
    borders["queued"] = costs[order]
    borders["total"] = totals[order]
    borders["length"] = lengths[order]
    borders["regions"] = pairs.take(order, axis=0)
    regions = np.zeros(n_regions, _REGION)
    regions["first_end"] = -1
    regions["node"] = np.arange(n_regions)
    regions["area"] = areas
    buckets = np.full(2 * len(order), -1, np.int32)
    heap = np.empty(len(order), _ENTRY)
    _linkage_kernels.merge_by_mean(
        borders, regions, buckets, heap, small_area, power, children, heights
    )
    return children, heights

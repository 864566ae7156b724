"""The finest regions of a hierarchy: the catchment basins of an edge map."""

import numpy as np
from numpy.typing import NDArray

from . import _watershed_kernels as _kernels

_FAR = 2**30


def gap_relief(is_edge: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return a relief in (0, 1] that falls with the distance from the edges."""
    distances = np.pad(~is_edge, 1, constant_values=True) * np.int32(_FAR)
    _kernels.spread_distances(distances.ravel(), distances.shape[1])
    return np.reciprocal(distances[1:-1, 1:-1] + 1, dtype=np.float32)


def catchment_basins(relief: NDArray[np.float32]) -> tuple[NDArray[np.int32], int]:
    """Label from 0 the pixels that drain to each regional minimum, and count these.

    Water follows the steepest descent among four neighbours, and crosses a plateau
    by the shortest way. A ridge one pixel wide joins its upper or left side, so
    that the boundary falls where the Berkeley benchmark expects it.
    """
    framed = np.full(np.add(relief.shape, 2), np.inf, np.float32)
    framed[1:-1, 1:-1] = relief
    flow = np.empty(framed.shape, np.int32)
    queue = np.empty(framed.size, np.int32)
    n_basins = _kernels.label_basins(framed.ravel(), flow.shape[1], flow.ravel(), queue)
    return ~flow[1:-1, 1:-1], n_basins

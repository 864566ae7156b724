"""The finest regions of a hierarchy: the catchment basins of an edge map."""

import numpy as np
from numpy.typing import NDArray

import sedge._merging._watershed_kernels as _kernels
from sedge._imaging._skeleton import skeleton

# A map with fewer zeros than this is a relief of its own, and leaks little.
_MIN_VOID_SHARE = 0.5

# Lines that leave the image are continued this far, so that thinning ends them outside.
_MARGIN = 16


def bridge_gaps(edges: NDArray[np.float32], reach: int) -> NDArray[np.float32]:
    """Make the zeros of a sparse map slope away from the loose ends of its lines.

    A gap in a contour thus becomes a pass between two basins, and not a leak.
    """
    is_void = edges == 0
    if reach == 0 or np.count_nonzero(is_void) < _MIN_VOID_SHARE * edges.size:
        return edges
    return edges - is_void * _distances(_loose_ends(~is_void), reach)


def _loose_ends(is_edge: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the ends of the centre lines, except where they leave the image."""
    lines = skeleton(np.pad(is_edge, _MARGIN, mode="edge")).view(np.uint8)
    in_column = lines[:-2] + lines[1:-1] + lines[2:]
    in_block = in_column[:, :-2] + in_column[:, 1:-1] + in_column[:, 2:]
    is_end = (in_block <= 2) & (lines[1:-1, 1:-1] == 1)
    return is_end[_MARGIN - 1 : 1 - _MARGIN, _MARGIN - 1 : 1 - _MARGIN]


def _distances(sources: NDArray[np.bool_], limit: int) -> NDArray[np.uint8]:
    """Return roughly how far each pixel is from the nearest source, up to `limit`."""
    is_far = ~sources
    distances = np.zeros(sources.shape, np.uint8)
    for step in range(limit):
        distances += is_far
        before = is_far.copy()
        is_far[1:] &= before[:-1]
        is_far[:-1] &= before[1:]
        if step % 2:  # crosses and squares in turn grow an octagon
            before = is_far.copy()
        is_far[:, 1:] &= before[:, :-1]
        is_far[:, :-1] &= before[:, 1:]
    return distances


def catchment_basins(relief: NDArray[np.float32]) -> tuple[NDArray[np.int32], int]:
    """Label from 0 the pixels that drain to each regional minimum, and count these.

    Water follows the steepest descent among four neighbours, and crosses a plateau
    by the shortest way. A ridge one pixel wide joins its upper or left side, so
    that the boundary falls where the Berkeley benchmark expects it.
    """
    framed = np.pad(np.ascontiguousarray(relief), 1, constant_values=np.inf)
    flow = np.empty(framed.shape, np.int32)
    queue = np.empty(framed.size, np.int32)
    n_basins = _kernels.label_basins(framed.ravel(), len(flow[0]), flow.ravel(), queue)
    return ~flow[1:-1, 1:-1], n_basins

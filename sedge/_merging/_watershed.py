"""The finest regions of a hierarchy: the catchment basins of an edge map."""

import numpy as np
from numpy.typing import NDArray

import sedge._merging._watershed_kernels as _kernels
from sedge._imaging._skeleton import skeleton

# A map with fewer zeros than this is a relief of its own, and leaks little.
_MIN_ZERO_SHARE = 0.5

# Lines that leave the image are continued this far, so that thinning ends them outside.
_MARGIN = 16


def bridge_gaps(
    edges: NDArray[np.float32], max_gap: int, missing: NDArray[np.bool_] | None = None
) -> NDArray[np.float32]:
    """Make the zeros of a sparse map slope away from the loose ends of its lines.

    A gap in a contour thus becomes a pass between two basins, and not a leak.
    """
    is_zero = edges == 0
    counted = is_zero if missing is None else is_zero[~missing]
    if max_gap == 0 or np.count_nonzero(counted) < _MIN_ZERO_SHARE * counted.size:
        return edges
    return edges - is_zero * _distances(_loose_ends(~is_zero), max_gap)


def _loose_ends(is_edge: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the ends of the centre lines, except where they leave the image."""
    lines = skeleton(np.pad(is_edge, _MARGIN, mode="edge")).view(np.uint8)
    # The 3 x 3 block around an end holds the end itself and at most one more pixel.
    n_in_column = lines[:-2] + lines[1:-1] + lines[2:]
    n_in_block = n_in_column[:, :-2] + n_in_column[:, 1:-1] + n_in_column[:, 2:]
    is_end = (n_in_block <= 2) & (lines[1:-1, 1:-1] == 1)
    margin = _MARGIN - 1  # the sums have used up one pixel of it
    return is_end[margin:-margin, margin:-margin]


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


def catchment_basins(
    relief: NDArray[np.float32], missing: NDArray[np.bool_] | None = None
) -> tuple[NDArray[np.int32], int]:
    """Label from 0 the pixels that drain to each regional minimum, and count these.

    Water follows the steepest descent among four neighbours, or six in a volume, and
    crosses a plateau by the shortest way. A ridge one pixel wide joins its upper or
    left side, so that the boundary falls where the Berkeley benchmark expects it.

    No water crosses a missing pixel. These all get one label, the last.
    """
    if missing is not None and missing.all():
        return np.zeros(relief.shape, np.int32), 1
    framed = np.pad(np.ascontiguousarray(relief), 1, constant_values=np.inf)
    inner = (slice(1, -1),) * relief.ndim
    if missing is not None:
        framed[inner][missing] = np.inf
    flow = np.empty(framed.shape, np.int32)
    queue = np.empty(framed.size, np.int32)
    strides = framed.shape[-1], framed[0].size if relief.ndim == 3 else 0
    n_basins = _kernels.label_basins(framed.ravel(), *strides, flow.ravel(), queue)
    basins = ~flow[inner]  # the kernel leaves their complements
    if missing is None:
        return basins, n_basins
    basins[missing] = n_basins
    return basins, n_basins + 1

"""Close the narrow unlabelled strips that annotators leave between regions."""

import numpy as np
from numpy.typing import NDArray

#: The widest strip whose middle is taken for the boundary. That is then at most 5 px
#: from the true one, about the tolerance of the Berkeley benchmark.
MAX_GAP_WIDTH = 10


def close_gaps(
    labels: NDArray[np.unsignedinteger], unlabelled: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Share each narrow strip between the regions on its sides, in place.

    Return the pixels that are still unlabelled: wide areas, margins along the frame,
    and holes that lie within one region or only interrupt a boundary.
    """
    from scipy import ndimage

    # Step 1: keep the unlabelled pixels that no wide square covers. An area that
    # touches the frame is taken to go on beyond it.
    side = MAX_GAP_WIDTH + 1
    padded = np.pad(unlabelled, side, mode="edge")
    is_wide = ndimage.maximum_filter(ndimage.minimum_filter(padded, side), side)
    is_gap = unlabelled & ~is_wide[side:-side, side:-side]
    if not is_gap.any():
        return unlabelled

    # Step 2: give them the nearest label, and keep those near the boundaries so made.
    nearest = ndimage.distance_transform_edt(
        unlabelled, return_distances=False, return_indices=True
    )
    filled = labels[tuple(nearest)]
    is_seam = ndimage.minimum_filter(filled, 3) != ndimage.maximum_filter(filled, 3)
    is_gap &= ndimage.maximum_filter(is_seam & is_gap, side + 2)

    # Step 3: keep the gaps that are clearly oblong. A seam has a pixel on each
    # side, and a gap is twice as wide as its deepest pixel is deep.
    gaps, n_gaps = ndimage.label(is_gap, np.ones((3, 3)))
    rows, columns = np.nonzero(is_gap)
    depths = np.hypot(*(nearest[:, rows, columns] - [rows, columns]))
    widths = np.zeros(n_gaps + 1)
    np.maximum.at(widths, gaps[is_gap], 2 * depths)
    lengths = np.bincount(gaps[is_gap & is_seam], minlength=n_gaps + 1) / 2
    is_closed = (lengths > 1.5 * widths)[gaps]

    labels[is_closed] = filled[is_closed]
    return unlabelled & ~is_closed

"""Fill the holes of a depth map so smoothly that they leave no edge."""

import numpy as np
from numpy.typing import NDArray

_N_RELAXATIONS = 12


def fill_holes(
    depth: NDArray[np.float32], holes: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Interpolate the holes from their rims, coarse to fine.

    Each level starts from the one below and relaxes towards the harmonic surface,
    which continues a plane without a step.
    """
    if holes.all():
        return np.zeros_like(depth)
    if not holes.any():
        return depth
    height, width = depth.shape
    to_even = ((0, height % 2), (0, width % 2))
    known = np.where(holes, np.float32(0), depth)
    sums = _block_sums(np.pad(known, to_even))
    counts = _block_sums(np.pad(~holes, to_even).astype(np.float32))
    coarse = fill_holes(sums / np.maximum(counts, 1), counts == 0)

    index = np.flatnonzero(holes)
    rows, columns = np.divmod(index, width)
    neighbours = (
        index - width * (rows > 0),
        index + width * (rows < height - 1),
        index - (columns > 0),
        index + (columns < width - 1),
    )
    filled = known.ravel()
    filled[index] = coarse[rows // 2, columns // 2]
    for _ in range(_N_RELAXATIONS):
        filled[index] = sum(filled.take(at) for at in (index, *neighbours)) / 5
    return filled.reshape(depth.shape)


def _block_sums(array: NDArray[np.float32]) -> NDArray[np.float32]:
    pairs = array[::2] + array[1::2]
    return pairs[:, ::2] + pairs[:, 1::2]

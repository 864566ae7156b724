"""Tokens: clusters of the shapes that drawn contours take around their pixels."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sedge._imaging._filters import nearest_centres
from sedge._runtime._dispatch import VectorKernels
from sedge.features._textons import k_means

_kernels = VectorKernels("sedge.detectors._sketch_tokens._token_kernels")

#: The side of a token's patch, in pixels, as in the paper.
TOKEN_SIDE = 31
#: With the background, the classes fit a byte.
MAX_TOKENS = 255

_RADIUS = TOKEN_SIDE // 2
# The radius of each of Daisy's rings, and the sigma of its pools.
_RINGS = ((3.5, 2.0), (7.0, 3.0), (11.0, 4.0))
_POOLS_PER_RING = 8
_N_POOLS = 1 + len(_RINGS) * _POOLS_PER_RING
_N_DIRECTIONS = 4
# The kernel pads the pools to whole vectors.
_N_PADDED_POOLS = 32
# Patches described at once, whose descriptors then fit the cache.
_BATCH = 2048


@cache
def _pooling() -> NDArray[np.float32]:
    """Return the weight of each pixel of a patch in each of Daisy's pools."""
    # Points of the plane are complex numbers. The first pool lies at the centre.
    turns = np.exp(2j * np.pi * np.arange(_POOLS_PER_RING) / _POOLS_PER_RING)
    radii, sigmas = np.transpose(_RINGS)
    centres = np.append(0, np.outer(radii, turns))
    sigmas = np.append(sigmas[0], sigmas.repeat(_POOLS_PER_RING))
    rows, columns = np.ogrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1]
    distances = np.abs((columns + 1j * rows)[..., None] - centres)
    weights = np.zeros((TOKEN_SIDE, TOKEN_SIDE, _N_PADDED_POOLS), np.float32)
    # Divided by sigma, a line through a pool's centre counts the same in every ring.
    # Rounding hides the last bits, in which platforms' exponentials differ.
    weights[..., :_N_POOLS] = np.round(
        np.exp(-0.5 * (distances / sigmas) ** 2) / sigmas, 6
    )
    return weights


class Drawing:
    """One annotator's thin boundaries. Patches are named by their centres' indices."""

    def __init__(self, boundaries: NDArray[np.bool_]) -> None:
        self._width = boundaries.shape[1]
        self._padded = np.pad(boundaries, _RADIUS + 1, mode="reflect")

    def _corners(self, centres: NDArray[np.intp]) -> list[NDArray[np.int32]]:
        """Return the top rows and the left columns of patches in the padded array."""
        rows, columns = np.divmod(centres.astype(np.int32), self._width)
        return [rows + 1, columns + 1]

    def patches(self, centres: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Cut out patches, as an array of shape (n_patches, 31, 31)."""
        windows = sliding_window_view(self._padded, (TOKEN_SIDE, TOKEN_SIDE))
        return windows[*self._corners(centres)]

    def describe(self, centres: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return Daisy descriptors, which tolerate small shifts, as columns.

        A line changes the same way on both its sides, so four directions suffice.
        """
        pooled = np.empty((len(centres), _N_DIRECTIONS, _N_PADDED_POOLS), np.float32)
        _kernels.describe(
            self._padded.view(np.uint8), *self._corners(centres), _pooling(), pooled
        )
        descriptors = np.ascontiguousarray(pooled[..., :_N_POOLS].transpose(1, 2, 0))
        return descriptors.reshape(_N_DIRECTIONS * _N_POOLS, len(centres))

    def classify(
        self, centres: NDArray[np.intp], means: NDArray[np.float32]
    ) -> NDArray[np.uint8]:
        """Give each patch the token whose mean descriptor is nearest."""
        batches = np.array_split(centres, len(centres) // _BATCH + 1)
        tokens = [nearest_centres(self.describe(batch), means) for batch in batches]
        return np.hstack(tokens)


def cluster_tokens(
    descriptors: NDArray[np.float32], patches: NDArray[Any], n_tokens: int, seed: int
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Run k-means, and return each token's mean descriptor and mean patch.

    The commonest token comes first. With too few shapes, the last ones are blank.
    """
    means = k_means(descriptors, n_tokens, seed)
    labels = nearest_centres(descriptors, means)
    counts = np.bincount(labels, minlength=n_tokens)
    sums = np.array([patches[labels == token].sum(0) for token in range(n_tokens)])
    pictures = np.rint(255 * sums / counts.clip(1)[:, None, None]).astype(np.uint8)
    order = np.argsort(-counts, kind="stable")
    used = order[: np.count_nonzero(counts)]
    return means[used], pictures[order]

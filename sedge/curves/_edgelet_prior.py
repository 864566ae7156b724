"""How much a short path of pixels looks like a piece of a natural outline."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import map_strips

_kernels = VectorKernels("sedge.curves._frechet_kernels")

#: The numbers of pixels in an edgelet for which a prior is shipped.
LENGTHS = (7, 15)
PRIOR_FILE = Path(__file__).with_name("edgelet_prior.npz")
#: Four turns, each mirrored or not, and each walked in both directions.
N_SYMMETRIES = 16

# A shape is coded by two bits for each step: right, down, left or up.
_STEPS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)], np.int8)
# The similarities of so many shapes to all the prototypes take 1 MB.
_SHAPES_PER_TASK = 256

# Similarities in units of 2**-20, since sums of integers do not depend on their order.
_UNIT = 2**20
# By squared distance. Paths of 15 pixels around one middle are under 20 px apart.
_SIMILARITY = np.rint(_UNIT / (1 + np.sqrt(np.arange(400)))).astype(np.int64)


def encode_shapes(edgelets: NDArray[np.integer]) -> NDArray[np.int64]:
    """Code (n, length, 2) 4-connected paths, alike if turned, mirrored or reversed."""
    down, right = np.moveaxis(np.diff(edgelets, axis=1), 2, 0)
    steps = (down != 0) + 2 * (down + right < 0)  # indices into `_STEPS`
    place_values = 4 ** np.arange(steps.shape[1], dtype=np.int64)
    codes = []
    for ordered in (steps, steps[:, ::-1]):
        turned = ordered - ordered[:, -1:]  # so that the last step goes right
        for mirrored in (turned, -turned):
            codes.append((mirrored & 3) @ place_values)
    return np.min(codes, axis=0)


def decode_shapes(codes: NDArray[np.integer], length: int) -> NDArray[np.int8]:
    """Return (n, length, 2) paths with their middle pixel at the origin."""
    paths = np.zeros((len(codes), length, 2), np.int8)
    shifts = 2 * np.arange(length - 1)
    steps = (codes[:, None] >> shifts) & 3
    paths[:, 1:] = _STEPS[steps].cumsum(axis=1)
    return paths - paths[:, length // 2, None]


def symmetries(paths: NDArray[np.int8]) -> NDArray[np.int8]:
    """List each path turned, mirrored and reversed in all 16 ways, in a row."""
    variants = [
        paths[:, ::order, ::axes] * np.array([down, right], np.int8)
        for order in (1, -1)
        for axes in (1, -1)
        for down in (1, -1)
        for right in (1, -1)
    ]
    return np.stack(variants, axis=1).reshape(-1, *paths.shape[1:])


def to_blocks(paths: NDArray[np.int8]) -> NDArray[np.int16]:
    """Lay out paths for `squared_frechet`, filling the last block with zeros."""
    lanes = _kernels.PATHS_PER_BLOCK
    padded = np.pad(paths, [(0, -len(paths) % lanes), (0, 0), (0, 0)])
    blocks = padded.reshape(-1, lanes, *paths.shape[1:]).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(blocks, np.int16)


def squared_frechet(
    paths: NDArray[np.int8], blocks: NDArray[np.int16]
) -> NDArray[np.int16]:
    """Square the discrete Fréchet distance from each path to each in ``blocks``."""
    out = np.empty((len(paths), len(blocks) * blocks.shape[3]), np.int16)
    _kernels.squared_distances(np.ascontiguousarray(paths), blocks, out)
    return out


@dataclass(frozen=True)
class ShapePrior:
    """Typical edgelets, each standing for the training edgelets nearest to it.

    Attributes
    ----------
    length : int
        The number of pixels in an edgelet.
    shapes, counts : ndarray of shape (n_prototypes,)
        The prototypes' codes, and how many training edgelets each stands for.
    """

    length: int
    shapes: NDArray[np.integer]
    counts: NDArray[np.integer]

    @cached_property
    def _blocks(self) -> NDArray[np.int16]:
        return to_blocks(symmetries(decode_shapes(self.shapes, self.length)))

    def score(
        self, codes: NDArray[np.int64], n_jobs: int | None = None
    ) -> NDArray[np.float32]:
        """Average ``1 / (1 + d)`` over the training edgelets, ``d`` being Fréchet's."""
        distinct, inverse = np.unique(codes, return_inverse=True)
        paths = decode_shapes(distinct, self.length)
        weights = np.repeat(self.counts, N_SYMMETRIES).astype(np.int64)

        totals = np.empty(len(paths), np.int64)

        def add_up(some: slice) -> None:
            squared = squared_frechet(paths[some], self._blocks)
            totals[some] = _SIMILARITY.take(squared[:, : len(weights)]) @ weights

        map_strips(add_up, len(paths), n_jobs, max_rows=_SHAPES_PER_TASK)
        scores = totals / (_UNIT * weights.sum())
        return scores.astype(np.float32)[inverse]


@cache
def load_prior(length: int) -> ShapePrior:
    """Read the shipped prior, which ``tools/train_edgelet_prior.py`` makes."""
    with np.load(PRIOR_FILE) as file:
        return ShapePrior(length, file[f"shapes_{length}"], file[f"counts_{length}"])

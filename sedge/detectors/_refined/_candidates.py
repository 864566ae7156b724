"""The crest pixels of an edge map, and ways to read an image around them."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats, blur, mirror
from sedge._imaging._thinning import find_candidates, ridge_normals
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge.detectors._refined._grids import Grid, empty

_kernels = VectorKernels("sedge.detectors._refined._candidate_kernels")

#: Named measurements, each with one value per candidate.
Cues = dict[str, NDArray[Any]]

#: Weaker crests are not candidates. A lower floor costs time; a higher one, recall.
FAINTEST = 0.03

#: A side is read this many cells from the edge, where a grid's blur has died away.
SIDE_CELLS = 1.5

# The radius of the blur that gives the normals, as in thinning.
_NORMAL_RADIUS = 4
# `spread` averages over these taps, about as wide as a forest's ridges.
_SPREAD_TAPS = np.divide([1, 3, 6, 8, 6, 3, 1], 28, dtype=np.float32)
# It divides two averages. With no candidate near, they are these two, and the map
# keeps a fifth of its strength.
_LEAST_VALUE, _LEAST_STRENGTH = np.float32(2e-5), np.float32(1e-4)


class Candidates:
    """The pixels of an edge map that thinning keeps.

    Offsets from a candidate are in pixels, ``across`` toward its lighter side and
    ``along`` its contour.

    Parameters
    ----------
    edges : ndarray of shape (H, W), float32
        An unthinned map.
    half_lightness : ndarray, float32
        The image's first channel, at half size.
    n_jobs : int, optional
        Number of threads.

    Attributes
    ----------
    flat : ndarray of shape (n_candidates,)
        The flat indices into ``edges``, ascending.
    strengths, rows, columns : ndarray of shape (n_candidates,), float32
        The value in ``edges``, and the place.
    downs, rights : ndarray of shape (n_candidates,), float32
        The unit normal, which points to the lighter side.
    """

    def __init__(
        self, edges: Floats, half_lightness: Floats, n_jobs: int | None
    ) -> None:
        self.edges = edges
        thin = find_candidates(edges, border=1, n_jobs=n_jobs)
        self.flat = np.flatnonzero(thin > FAINTEST)
        self.strengths = edges.take(self.flat)

        rows, columns = np.divmod(self.flat, edges.shape[1])
        downs, rights = ridge_normals(edges, slice(0, len(edges)), _NORMAL_RADIUS)
        # The kernels take these four as the rows of one array.
        self._poses = np.array(
            [rows, columns, downs.take(self.flat), rights.take(self.flat)], np.float32
        )
        self.rows, self.columns, self.downs, self.rights = self._poses

        (ahead,), (behind,) = self.sides(Grid.of_plane(half_lightness, 2))
        to_lighter = np.where(ahead < behind, np.float32(-1), np.float32(1))
        self.downs *= to_lighter
        self.rights *= to_lighter

    def __len__(self) -> int:
        return len(self.flat)

    @cached_property
    def axes(self) -> Floats:
        """The cosine and sine of twice each normal's angle, which have no sign."""
        downs, rights = self.downs, self.rights
        return np.array([rights * rights - downs * downs, 2 * rights * downs])

    def read(self, grid: Grid, across: float = 0, along: float = 0) -> Floats:
        """Interpolate a grid at an offset, giving (n_channels, n_candidates)."""
        out = np.empty((grid.values.shape[2], len(self)), np.float32)
        _kernels.read(grid.values, grid.cell, self._poses, across, along, out)
        return out

    def sides(self, grid: Grid, n_cells: float = SIDE_CELLS) -> tuple[Floats, Floats]:
        """Read on the lighter and on the darker side."""
        reach = n_cells * grid.cell
        return self.read(grid, reach), self.read(grid, -reach)

    def compare(
        self, grid: Grid, first: float = SIDE_CELLS, second: float = -SIDE_CELLS
    ) -> Floats:
        """Measure chi-squared between the histograms so many cells across."""
        out = np.empty(len(self), np.float32)
        values, cell = grid
        _kernels.compare(values, cell, self._poses, first * cell, second * cell, out)
        return out

    def labels_beside(
        self, labels: NDArray[Any], reach: float, cell: int = 1
    ) -> NDArray[Any]:
        """Return the labels at a distance on both sides, as (2, n_candidates)."""
        height, width = labels.shape
        steps = np.array([[reach], [-reach]], np.float32)
        rows = (self.rows + 0.5 + steps * self.downs) / cell
        columns = (self.columns + 0.5 + steps * self.rights) / cell
        rows = rows.clip(0, height - 1).astype(np.intp)
        columns = columns.clip(0, width - 1).astype(np.intp)
        return labels.take(rows * width + columns)

    @cached_property
    def links(self) -> NDArray[np.intp]:
        """Each candidate's successor along its contour, 3 or 5 px on.

        With n candidates, state i leaves candidate i one way and state n + i the other.
        State 2 n is the end of every contour, and is its own successor.
        """
        end = 2 * len(self)
        links = np.full(end + 1, end, np.intp)
        with Buffers() as buffers:
            index = buffers.borrow(self.edges.shape, np.int32)
            index.fill(-1)
            index.put(self.flat, np.arange(len(self)))
            _kernels.link(index, self._poses, self.strengths, links)
        return links

    def sum_along(
        self, values: Sequence[Floats], lengths: Collection[int]
    ) -> dict[int, tuple[Floats, Floats]]:
        """Sum values over the next links in each direction, without a candidate's own.

        For each number of links in ``lengths``, a power of 2 above 1, the result holds
        two arrays of (n_values, n_candidates).
        """
        n, links = len(self), self.links
        by_state = np.zeros((2 * n + 1, len(values)), np.float32)
        by_state[:n] = by_state[n:-1] = np.transpose(values)
        sums, n_links = by_state.take(links, axis=0), 1

        # Each round joins a stretch to the one that follows it, doubling its length.
        found = {}
        while n_links < max(lengths):
            sums = sums + sums.take(links, axis=0)
            links, n_links = links.take(links), 2 * n_links
            if n_links in lengths:
                found[n_links] = sums[:n].T, sums[n:-1].T
        return found

    def paint(self, values: NDArray[Any]) -> Floats:
        """Draw a value per candidate as a thin map."""
        thin = np.zeros(self.edges.shape, np.float32)
        thin.put(self.flat, values)
        return thin

    def paint_grid(self, channels: Sequence[Floats], buffers: Buffers) -> Grid:
        """Draw several values per candidate, as the channels of a grid of pixels."""
        painted = empty((self.edges.size, len(channels)), buffers)
        painted.fill(0)
        painted[self.flat] = np.transpose(channels)
        return Grid(painted.reshape(*self.edges.shape, -1), 1)

    def spread(self, values: NDArray[Any]) -> Floats:
        """Scale the unthinned map by the local ratio of values to strengths."""
        spread = self._average_nearby(values)
        spread += _LEAST_VALUE
        spread *= self._edges_per_strength
        return np.minimum(spread, 1, out=spread)

    @cached_property
    def _edges_per_strength(self) -> Floats:
        return self.edges / (self._average_nearby(self.strengths) + _LEAST_STRENGTH)

    def _average_nearby(self, values: NDArray[Any]) -> Floats:
        return blur(mirror(self.paint(values), _SPREAD_TAPS.size // 2), _SPREAD_TAPS)

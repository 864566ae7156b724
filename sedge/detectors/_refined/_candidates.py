"""The crests of an edge map in short pieces, and ways to read an image around them."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._imaging._thinning import find_candidates, ridge_normals
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._windows import mirrored
from sedge.detectors._refined._grids import Grid

_kernels = VectorKernels("sedge.detectors._refined._candidate_kernels")

#: Named measurements, each with one value per candidate.
Cues = dict[str, NDArray[Any]]

#: Weaker crests are not candidates. A lower floor costs time; a higher one, recall.
FAINTEST = 0.03

#: A side is read this many cells from the edge, where a grid's blur has died away.
SIDE_CELLS = 1.5

# The radius of the blur that gives the normals, as in thinning.
_NORMAL_RADIUS = 4
# A piece takes no pixel whose normal is over 30 degrees from its first one's.
_LEAST_COSINE = 0.866
# A crest this weak is seldom a boundary, so its pieces may be twice as long.
_FAINT = 0.1
# A shorter piece, as at a corner or a junction, joins one that it touches.
_LEAST_PIECE = 3
# A piece whose strengths add up to less is a speck, and is dropped before any cue.
_LEAST_TOTAL = 0.15
# A link spans at least so many pixels.
_LEAST_STEP = 3
# `spread` averages over these seven taps, about as wide as a forest's ridges.
_SPREAD_TAPS = np.divide([1, 3, 6, 8, 6, 3, 1], 28, dtype=np.float32)
# It divides two averages. With no candidate near, they are these two, and the map
# keeps a fifth of its strength.
_LEAST_VALUE, _LEAST_STRENGTH = 2e-5, 1e-4


class Candidates:
    """The pixels of an edge map that thinning keeps, in pieces that are scored as one.

    Offsets from a candidate are in pixels, ``across`` toward its lighter side and
    ``along`` its contour.

    Parameters
    ----------
    edges : ndarray of shape (H, W), float32
        An unthinned map.
    half_lightness : ndarray, float32
        The image's first channel, at half size.
    piece_size : int
        The most pixels in a piece of a strong crest. With 1, all pixels stand alone.
    n_jobs : int, optional
        Number of threads.

    Attributes
    ----------
    pixels, owners : ndarray of shape (n_pixels,)
        The crests' flat indices into ``edges``, ascending, and the candidate of each.
    sizes : ndarray of shape (n_candidates,)
        The number of pixels in each candidate.
    strengths, rows, columns : ndarray of shape (n_candidates,), float32
        Their mean value in ``edges``, and their mean place.
    downs, rights : ndarray of shape (n_candidates,), float32
        The unit normal, which points to the lighter side.
    """

    def __init__(
        self, edges: Floats, half_lightness: Floats, piece_size: int, n_jobs: int | None
    ) -> None:
        self.edges = edges
        normals = ridge_normals(edges, slice(0, len(edges)), _NORMAL_RADIUS)
        thin = find_candidates(edges, border=1, n_jobs=n_jobs, normals=normals)
        pixels = np.flatnonzero(thin > FAINTEST)

        # The kernels take places and normals as the rows of one array, the poses.
        rows = pixels // edges.shape[1]  # several times as quick as divmod
        places = rows, pixels - rows * edges.shape[1]
        poses = np.array([*places, *(n.take(pixels) for n in normals)], np.float32)
        pieces = _cut_up(edges, pixels, poses, piece_size)
        self.pixels, self.owners, self._poses = pieces
        self.rows, self.columns, self.downs, self.rights = self._poses
        self.sizes = np.bincount(self.owners)
        self.strengths = self.sample(edges)

        (ahead,), (behind,) = self.sides(Grid.of_plane(half_lightness, 2))
        to_lighter = np.where(ahead < behind, np.float32(-1), np.float32(1))
        self.downs *= to_lighter
        self.rights *= to_lighter

    def __len__(self) -> int:
        return len(self.sizes)

    def average(self, by_pixel: NDArray[Any]) -> Floats:
        """Average over each candidate a value for each of `pixels`."""
        return (np.bincount(self.owners, by_pixel) / self.sizes).astype(np.float32)

    def sample(self, plane: NDArray[Any]) -> Floats:
        """Average a plane of the image's size over each candidate."""
        return self.average(plane.take(self.pixels))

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
        """Each candidate's successor along its contour, a few pixels on.

        With n candidates, state i leaves candidate i one way and state n + i the other.
        State 2 n is the end of every contour, and is its own successor.
        """
        end = 2 * len(self)
        links = np.full(end + 1, end, np.intp)
        steps = np.maximum((self.sizes + 3) // 2, _LEAST_STEP)  # past a piece's end
        with Buffers() as buffers:
            index = _draw_index(self.edges, self.pixels, self.owners, buffers)
            _kernels.link(index, self._poses, self.strengths, steps, links)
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
        thin.ravel()[self.pixels] = values.take(self.owners)
        return thin

    def paint_grid(self, channels: Sequence[Floats], buffers: Buffers) -> Grid:
        """Draw four values per candidate as a grid's channels, and halve it."""
        grid = Grid.allocate(self.edges.shape, len(channels), 2, buffers)
        grid.values.fill(0)
        values = np.stack(channels, axis=1)
        _kernels.paint_halved(
            self.pixels, self.owners, values, *self.edges.shape, grid.values
        )
        return grid

    def spread(self, values: Floats) -> Floats:
        """Scale the unthinned map by the local ratio of values to strengths."""
        (height, width), n_taps = self.edges.shape, len(_SPREAD_TAPS)
        reach = n_taps // 2
        out = np.empty((height, width), np.float32)
        _kernels.spread(
            self.edges,
            self.pixels,
            np.searchsorted(self.pixels, width * np.arange(height + 1)),
            values.take(self.owners),
            mirrored(-reach, height + reach, height),
            mirrored(-reach, width + reach, width),
            _SPREAD_TAPS,
            _LEAST_VALUE,
            _LEAST_STRENGTH,
            np.empty((2, n_taps + 1, width + 2 * reach), np.float32),
            out,
        )
        return out


def _cut_up(
    edges: Floats, pixels: NDArray[np.intp], poses: Floats, size: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """Return the crest pixels that are kept, their pieces, and the pieces' poses."""
    numbers = np.arange(len(pixels))
    if size == 1 or not len(pixels):
        return pixels, numbers, poses

    strengths = edges.take(pixels)
    limits = np.where(strengths < _FAINT, np.uint8(2 * size), np.uint8(size))
    owners = np.full(len(pixels), -1, np.intp)
    means = np.empty((len(pixels), 4), np.float32)
    with Buffers() as buffers:
        index = _draw_index(edges, pixels, numbers, buffers)
        least = min(_LEAST_PIECE, size)
        n_pieces = _kernels.cut_into_pieces(
            index, poses, limits, least, _LEAST_COSINE, owners, means
        )

    is_kept = np.bincount(owners, strengths) >= _LEAST_TOTAL
    kept = np.flatnonzero(is_kept.take(owners))
    new_owners = (np.cumsum(is_kept) - 1).take(owners.take(kept))
    return pixels.take(kept), new_owners, means[:n_pieces][is_kept].T.copy()


def _draw_index(
    edges: Floats, pixels: NDArray[np.intp], numbers: NDArray[np.intp], buffers: Buffers
) -> NDArray[np.int32]:
    """Draw a number at each of some pixels of a map, and -1 elsewhere."""
    index = buffers.borrow(edges.shape, np.int32)
    index.fill(-1)
    index.ravel()[pixels] = numbers
    return index

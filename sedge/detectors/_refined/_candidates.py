"""The crest pixels of an edge map, and ways to read an image around them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats, correlate, mirror
from sedge._imaging._thinning import non_max_suppression, ridge_normals
from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge.detectors._refined._candidate_kernels")

#: Named measurements, each with one value per candidate.
Cues = dict[str, NDArray[Any]]

#: Weaker crests are not candidates.
FAINTEST = 0.03

_NORMAL_RADIUS = 4
_BLUR = np.divide([[1, 3, 6, 8, 6, 3, 1]], 28, dtype=np.float32)
# Away from every candidate, a map keeps this share of its strength.
_BACKGROUND_GAIN = 0.2


class Level(NamedTuple):
    """Planes of shape (rows, columns, n_planes) over square cells of some side."""

    planes: Floats
    cell: int

    @classmethod
    def of(cls, *planes: NDArray[Any], cell: int = 1) -> "Level":
        """Stack some planes."""
        return cls(np.stack(planes, axis=-1, dtype=np.float32), cell)

    @classmethod
    def of_labels(cls, labels: NDArray[np.uint8], n_bins: int, cell: int) -> "Level":
        """Count the labels, each for ``cell`` pixels, in cells of 4 pixels."""
        side = 4 // cell
        shape = [-(-size // side) for size in labels.shape]
        shares = np.zeros((*shape, n_bins), np.float32)
        _kernels.count_labels(labels, side.bit_length() - 1, shares)
        return cls(shares, 4)

    def halved(self) -> "Level":
        """Blur, and double the side of the cells."""
        height, width, depth = self.planes.shape
        out = np.empty(((height + 1) // 2, (width + 1) // 2, depth), np.float32)
        _kernels.halve(self.planes, np.empty((width + 3, depth), np.float32), out)
        return Level(out, 2 * self.cell)

    def pyramid(self, widest: int) -> dict[int, "Level"]:
        """Return this level and coarser ones, by the side of their cells."""
        if self.cell >= widest:
            return {self.cell: self}
        return {self.cell: self, **self.halved().pyramid(widest)}

    def mapped(self, matrix: Floats) -> "Level":
        """Multiply each cell's vector by a matrix."""
        rows = multiply(self.planes.reshape(-1, len(matrix)), matrix)
        return Level(rows.reshape(*self.planes.shape[:2], -1), self.cell)


def halve(plane: NDArray[Any]) -> Floats:
    """Blur one plane and keep every other pixel."""
    level = Level(np.ascontiguousarray(plane, np.float32)[..., None], 1)
    return level.halved().planes[..., 0]


def multiply(left: Floats, right: NDArray[Any]) -> Floats:
    """Multiply matrices with the same rounding on every processor, unlike BLAS."""
    out = np.zeros((len(left), right.shape[1]), np.float32)
    _kernels.multiply(left, np.ascontiguousarray(right, np.float32), out)
    return out


def compare_rows(histograms: Floats, first: Any, second: Any) -> Floats:
    """Measure chi-squared between rows of histograms, with a multiple of 16 bins."""
    out = np.empty(len(first), np.float32)
    _kernels.compare_rows(histograms, np.array([first, second], np.intp), out)
    return out


class Candidates:
    """The pixels of an edge map that thinning keeps.

    Offsets from a candidate are in pixels, ``across`` toward its lighter side and
    ``along`` its contour.

    Parameters
    ----------
    edges : ndarray of shape (H, W), float32
        An unthinned map.
    lightness : ndarray of shape (H, W), float32
        The image's first plane.
    n_jobs : int, optional
        Number of threads.
    """

    def __init__(self, edges: Floats, lightness: Floats, n_jobs: int | None) -> None:
        self.edges = edges
        thin = non_max_suppression(edges, border=1, n_jobs=n_jobs, check_input=False)
        self.flat = np.flatnonzero(thin > FAINTEST)
        self.strengths = edges.take(self.flat)
        normals = ridge_normals(edges, slice(0, len(edges)), _NORMAL_RADIUS)
        self._frames = np.array(
            [
                *np.divmod(self.flat, edges.shape[1]),
                *(n.take(self.flat) for n in normals),
            ],
            np.float32,
        )
        self.rows, self.columns, self.downs, self.rights = self._frames
        (ahead,), (behind,) = self.sides(Level(halve(lightness)[..., None], 2))
        self._frames[2:] *= np.where(ahead < behind, np.float32(-1), np.float32(1))

    def __len__(self) -> int:
        return len(self.flat)

    @cached_property
    def axes(self) -> Floats:
        """The cosine and sine of twice each normal's angle, which have no sign."""
        downs, rights = self.downs, self.rights
        return np.array([rights * rights - downs * downs, 2 * rights * downs])

    def read(self, level: Level, across: float = 0, along: float = 0) -> Floats:
        """Interpolate planes at an offset, giving (n_planes, n_candidates)."""
        out = np.empty((level.planes.shape[2], len(self)), np.float32)
        _kernels.read(*level, self._frames, across, along, out)
        return out

    def sides(self, level: Level, n_cells: float = 1.5) -> tuple[Floats, Floats]:
        """Read on the lighter and the darker side, clear of the level's blur."""
        reach = n_cells * level.cell
        return self.read(level, reach), self.read(level, -reach)

    def compare(self, level: Level, first: float = 1.5, second: float = -1.5) -> Floats:
        """Measure chi-squared between the histograms so many cells across."""
        out = np.empty(len(self), np.float32)
        offsets = first * level.cell, second * level.cell
        _kernels.compare(*level, self._frames, *offsets, out)
        return out

    def labels_beside(
        self, labels: NDArray[Any], reach: float, cell: int = 1
    ) -> NDArray[Any]:
        """Return the labels at a distance on both sides, as (2, n_candidates)."""
        steps = np.array([[reach], [-reach]], np.float32)
        rows = (self.rows + 0.5 + steps * self.downs) / cell
        columns = (self.columns + 0.5 + steps * self.rights) / cell
        flat = rows.clip(0, labels.shape[0] - 1).astype(np.intp) * labels.shape[1]
        return labels.take(flat + columns.clip(0, labels.shape[1] - 1).astype(np.intp))

    @cached_property
    def links(self) -> NDArray[np.intp]:
        """Each candidate's successor along its contour, one way and then the other."""
        index = np.full(self.edges.shape, -1, np.int32)
        index.put(self.flat, np.arange(len(self)))
        links = np.full(2 * len(self) + 1, 2 * len(self), np.intp)
        _kernels.link(index, self._frames, self.strengths, links)
        return links

    def follow(self, values: list[Floats]) -> Iterator[tuple[int, Floats, Floats]]:
        """Sum values over the next 2, 4, 8... links in each direction.

        Yields the number of links, and two arrays of (n_values, n_candidates).
        """
        n, links, n_links = len(self), self.links, 1
        sums = np.zeros((2 * n + 1, len(values)), np.float32)
        sums[:n] = sums[n:-1] = np.transpose(values)
        sums = sums.take(links, axis=0)
        while True:
            sums = sums + sums.take(links, axis=0)
            links, n_links = links.take(links), 2 * n_links
            yield n_links, sums[:n].T, sums[n:-1].T

    def paint(self, values: NDArray[Any]) -> Floats:
        """Draw a value per candidate as a thin map."""
        thin = np.zeros(self.edges.shape, np.float32)
        thin.put(self.flat, values)
        return thin

    def spread(self, values: NDArray[Any]) -> Floats:
        """Scale the unthinned map by the local ratio of values to strengths."""
        gain = self._blur(values) + np.float32(_BACKGROUND_GAIN * 1e-4)
        gain *= self._shape
        return np.minimum(gain, 1, out=gain)

    @cached_property
    def _shape(self) -> Floats:
        return self.edges / (self._blur(self.strengths) + np.float32(1e-4))

    def _blur(self, values: NDArray[Any]) -> Floats:
        padded = mirror(self.paint(values), _BLUR.size // 2)
        return correlate(correlate(padded, _BLUR), _BLUR.reshape(-1, 1))

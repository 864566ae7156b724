"""Redraw an edge map at another size, on the edges of the image at that size.

An interpolated map has wide ridges that miss the image's edges by several pixels. So
its crests become chains of points, each point moves across its chain to the steepest
change of colour nearby, and the chains are drawn as wide as the edges that they found.
A *cell* is one pixel of the given map.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sedge._imaging._redrawing_kernels as _kernels
from sedge._checks._types import EdgeMap
from sedge._imaging._filters import Floats, correlate, gaussian_taps
from sedge._imaging._thinning import ridge_normals, suppress, triangle_blur
from sedge._runtime._windows import for_kernel, map_strips

# Fainter crests round to 0 in an 8-bit file.
_FAINTEST = 0.5 / 255
# A blur of this radius gives normals that follow small shapes, but not single cells.
_NORMAL_RADIUS = 2
# In cells: how far a point may move, and the spread of its preference for staying.
_MAX_MOVE, _USUAL_MOVE = 1.5, 1.0
# In cells: the blur that keeps the grain of a large image from attracting points.
_GRAIN = 1 / 8
# A ridge reaches at least this many pixels to each side, which thinning needs, and at
# most this many cells, which it does where the image has no edge to say better.
_MIN_RADIUS, _MAX_RADIUS = 2.2, 1.7
# The radius of a ridge whose area and height are those of an edge's slopes, over the
# ratio of the two. The ridge is (1 - x^2)^2, whose area is 16/15.
_RADIUS_PER_WIDTH = 15 / 16
# Rounds of averaging over neighbours in a chain. More would round corners.
_SMOOTHING_ROUNDS = 2
# In cells: how far short of the border thinning may end a crest.
_BORDER_GAP = 2
# A strip of a 12 MP map then stays in the cache.
_STRIP_ROWS = 128


class _Chains(NamedTuple):
    """The crests of a map, as points and the links between neighbours."""

    #: Both of shape (n_points, 2), as (row, column).
    points: Floats
    normals: Floats
    strengths: Floats
    #: Pairs of points. Each point is also linked to itself.
    links: NDArray[np.int32]

    def neighbours(self, chosen: NDArray[np.bool_] | None = None) -> Any:
        """Return the sparse matrix that averages over a point and those linked to it.

        Its rows lack the links that are not ``chosen``, and then sum to less than 1.
        """
        from scipy.sparse import csr_array

        # Both directions of each link, so a point counts twice in its own average.
        sources, targets = np.hstack([self.links.T, self.links.T[::-1]])
        weights = (1 / np.bincount(sources)[sources]).astype(np.float32)
        if chosen is not None:
            weights *= np.tile(chosen, 2)
        return csr_array((weights, (sources, targets)), (len(self.points),) * 2)

    def smoothed(self) -> "_Chains":
        """Move each point across its chain, into line with its neighbours."""
        points, average = self.points, self.neighbours()
        for _ in range(_SMOOTHING_ROUNDS):
            moves = ((average @ points - points) * self.normals).sum(axis=1)
            points = points + moves[:, None] * self.normals
        return self._replace(points=points)


def redraw(
    edges: EdgeMap,
    image: NDArray[Any],
    band_gains: Floats | None,
    n_jobs: int | None,
) -> EdgeMap:
    """Return a map of the image's size, whose crests have the strengths of ``edges``.

    Parameters
    ----------
    edges : ndarray of shape (h, w), float32
        The unthinned map of the whole image, at any size.
    image : ndarray of shape (H, W, C)
        A checked image.
    band_gains : ndarray of shape (C,), float32, or None
        What brings the bands to one range. None leaves the crests where they are, for
        boundaries that are lines, whose steepest changes lie on their flanks.
    n_jobs : int or None
        Number of threads.
    """
    out = np.zeros(image.shape[:2], np.float32)
    chains = _trace_crests(edges)
    if not len(chains.points):
        return out
    cell_shape = np.divide(out.shape, edges.shape, dtype=np.float32)
    cell = float(cell_shape.max())
    chains = chains.smoothed()
    chains = chains._replace(points=(chains.points + 0.5) * cell_shape - 0.5)

    radii = np.full(len(chains.points), _MAX_RADIUS * cell, np.float32)
    if band_gains is not None:
        chains, widths = _snap(chains, for_kernel(image), band_gains, cell, n_jobs)
        radii = np.minimum(radii, _RADIUS_PER_WIDTH * widths)
    radii = np.maximum(chains.neighbours() @ radii, _MIN_RADIUS)
    chains, radii = _reach_border(chains, radii, out.shape, cell)

    def draw(rows: slice) -> None:
        points, _, strengths, links = chains
        _kernels.draw_lines(points, strengths, radii, links, rows.start, out[rows])

    map_strips(draw, len(out), n_jobs, max_rows=_STRIP_ROWS)
    return out


def _trace_crests(edges: EdgeMap) -> _Chains:
    """Find the crests to a fraction of a cell, and link those that touch."""
    from scipy.ndimage import map_coordinates

    thin, _ = suppress(edges, float(edges.min()), border=0)
    rows, columns = np.nonzero(thin > _FAINTEST)
    both = ridge_normals(edges, slice(0, len(edges)), _NORMAL_RADIUS)
    normals = np.column_stack([each[rows, columns] for each in both])
    points = np.column_stack([rows, columns]).astype(np.float32)

    # The top of a parabola through three values. The blur gives a thin map flanks.
    blurred = triangle_blur(edges, 1)
    before, here, after = (
        map_coordinates(blurred, (points + step * normals).T, order=1, mode="nearest")
        for step in (-1, 0, 1)
    )
    bend = np.maximum(2 * here - before - after, np.float32(1e-6))
    points += ((after - before) / (2 * bend)).clip(-0.5, 0.5)[:, None] * normals

    # The frame of -1 lies below and, by negative indices, on both sides.
    numbers = np.full(np.add(edges.shape, 1), -1, np.int32)
    own = numbers[rows, columns] = np.arange(len(rows), dtype=np.int32)
    links = np.vstack(
        [
            np.column_stack([own, numbers[rows + down, columns + across]])
            for down, across in ((0, 0), (0, 1), (1, -1), (1, 0), (1, 1))
        ]
    )
    return _Chains(points, normals, edges[rows, columns], links[links[:, 1] >= 0])


def _snap(
    chains: _Chains, image: NDArray[Any], gains: Floats, cell: float, n_jobs: int | None
) -> tuple[_Chains, Floats]:
    """Move the points onto the image's edges, and return the widths of those."""
    # 1. Read the slopes across each point, and blur them across.
    blur_radius = math.ceil(2 * _GRAIN * cell)
    reach = math.ceil(_MAX_MOVE * cell) + 1
    slopes = np.empty((len(chains.points), 2 * (reach + blur_radius) + 1), np.float32)

    def read(part: slice) -> None:
        colours = np.zeros((2, image.shape[2]), np.float32)
        poses = chains.points[part], chains.normals[part]
        _kernels.read_slopes(image, gains, *poses, cell / 3, *colours, slopes[part])

    map_strips(read, len(slopes), n_jobs)
    slopes = correlate(slopes, gaussian_taps(_GRAIN * cell, blur_radius)[None])

    # 2. Share them along the chains, so that neighbours agree on one edge. A linked
    # point whose normal is the other way has read its slopes backwards.
    first, second = chains.normals[chains.links.T]
    is_alike = (first * second).sum(axis=1) >= 0
    alike, opposed = chains.neighbours(is_alike), chains.neighbours(~is_alike)
    shared = slopes
    for _ in range(_SMOOTHING_ROUNDS):
        shared = alike @ shared + opposed @ shared[:, ::-1]

    # 3. Choose among nearby edges by the shared slopes. The least slope above 0 keeps
    # a point in place where the image is flat.
    shared += np.finfo(np.float32).eps * max(shared.max(), 1e-20)
    preference = gaussian_taps(_USUAL_MOVE * cell, reach)
    chosen = (shared * preference).argmax(axis=1)

    # 4. Go to the middle of that edge, by the point's own slopes. They count from half
    # of the way between the least and the greatest, so a flat profile moves nothing.
    steps = np.arange(-reach, reach + 1, dtype=np.float32)
    is_near = np.abs(steps - steps[chosen, None]) <= max(cell / 2, 2)
    near = slopes * is_near
    peaks = near.max(axis=1, keepdims=True)
    above = np.maximum(near - (peaks + slopes.min(axis=1, keepdims=True)) / 2, 0)
    total = above.sum(axis=1)
    moves = steps[chosen]
    np.divide((above * steps).sum(axis=1), total, moves, where=total > 0)
    widths = np.full(len(moves), np.inf, np.float32)
    np.divide(slopes.sum(axis=1), peaks[:, 0], widths, where=peaks[:, 0] > 0)
    points = chains.points + moves[:, None] * chains.normals
    return chains._replace(points=points).smoothed(), widths


def _reach_border(
    chains: _Chains, radii: Floats, shape: tuple[int, ...], cell: float
) -> tuple[_Chains, Floats]:
    """Continue the chains that end near the border, so that regions close."""
    points, normals, strengths, links = chains
    gap = _BORDER_GAP * cell
    tangents = normals[:, ::-1] * np.array([gap, -gap], np.float32)
    ends, onward = [], []
    for moved in points + tangents, points - tangents:
        is_outside = ((moved < 0) | (moved > np.subtract(shape, 1))).any(axis=1)
        ends.append(np.flatnonzero(is_outside))
        onward.append(moved[is_outside])
    last = np.concatenate(ends)
    added = np.column_stack([last, len(points) + np.arange(len(last))])
    extended = _Chains(
        np.vstack([points, *onward]),
        np.vstack([normals, normals[last]]),
        np.append(strengths, strengths[last]),
        np.vstack([links, added], dtype=np.int32),
    )
    return extended, np.append(radii, radii[last])

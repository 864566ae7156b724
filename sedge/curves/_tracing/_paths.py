"""Many paths packed into one array, and rays from their points to a mask's rim."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from sedge.curves._ranges import Indices, indices_of, offsets_of

Points = NDArray[np.complex128]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# So many passes of the filter (1, 2, 1) / 4 are a Gaussian of 2.4 points. Stair steps
# add up to 8% to a length, and less than 1% is left of that.
_N_PASSES = 12


class Paths(NamedTuple):
    """Path ``i`` is ``points[offsets[i] : offsets[i + 1]]``, and none is empty."""

    points: Points
    offsets: Indices

    @property
    def counts(self) -> Indices:
        """The number of points of each path."""
        return np.diff(self.offsets)

    @property
    def ends(self) -> Indices:
        """The indices of each path's first and last point, of shape (n_paths, 2)."""
        return np.column_stack([self.offsets[:-1], self.offsets[1:] - 1])

    def cut(self, starts: Indices, stops: Indices) -> tuple["Paths", Indices]:
        """Return these runs of points as paths, and the indices of their points."""
        kept = indices_of(starts, stops)
        return Paths(self.points[kept], offsets_of(stops - starts)), kept

    def select(self, chosen: Mask) -> tuple["Paths", Indices]:
        """Do as `cut` for some whole paths."""
        return self.cut(self.offsets[:-1][chosen], self.offsets[1:][chosen])

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat a value for each path at all its points."""
        return np.repeat(values, self.counts, axis=0)

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add up a value for each point over each path."""
        return np.add.reduceat(values, self.offsets[:-1])

    def steps(self) -> Points:
        """Return the step that leads to each point; 0 for the first of a path."""
        steps = np.diff(self.points, prepend=0)
        steps[self.offsets[:-1]] = 0
        return steps

    def tangents(self) -> Points:
        """Return the direction at each point, without the stair steps."""
        steps = np.diff(self.blur(self.points), prepend=0)
        steps[self.offsets[:-1]] = 0
        return unit(steps + np.roll(steps, -1))

    def blur(self, values: NDArray[Any]) -> NDArray[Any]:
        """Blur a value for each point along its path. The two ends keep theirs."""
        ends, blurred = self.ends.ravel(), values.copy()
        kept = values[ends]
        for _ in range(_N_PASSES):
            pairs = blurred[:-1] + blurred[1:]
            np.add(pairs[:-1], pairs[1:], out=blurred[1:-1])
            blurred *= 0.25
            blurred[ends] = kept
        return blurred

    def smooth(self) -> "Paths":
        """Remove the stair steps."""
        blurred = self.blur(self.points)
        # A blur also shrinks each bend. What it took from them is smooth, and survives
        # a second blur, so that is put back.
        return Paths(blurred + self.blur(self.points - blurred), self.offsets)


def unit(vectors: Points) -> Points:
    """Scale vectors to length 1. Those of no length point right."""
    lengths = np.abs(vectors)
    return np.divide(vectors, lengths, out=np.ones_like(vectors), where=lengths > 0)


def sample(image: NDArray[Any], points: Points, mode: str = "grid-constant") -> Floats:
    """Interpolate an image, which by default is 0 beyond its frame."""
    pixels = image.view(np.uint8) if image.dtype == bool else image
    return ndimage.map_coordinates(pixels, [points.imag, points.real], float, 1, mode)


def cast_rays(
    mask: Mask, origins: Points, directions: Points, slack: ArrayLike
) -> Floats:
    """Measure how far bundles of rays run inside a mask, to a fraction of a pixel.

    `origins` and `directions` broadcast to (n_bundles, n_rays). A ray that runs along a
    line could be very long, so each ends at most `slack` beyond its bundle's shortest.
    """
    before = sample(mask, origins)
    origins, directions, before = np.broadcast_arrays(origins, directions, before)
    shape, slack = origins.shape, np.broadcast_to(slack, len(origins))
    origins, directions, before = origins.ravel(), directions.ravel(), before.ravel()
    lengths = np.where(before < 0.5, 0, np.inf)
    shortest = lengths.reshape(shape).min(axis=1)
    rays = np.flatnonzero(lengths)
    before, distance = before[rays], 0
    while len(rays):
        after = sample(mask, origins[rays] + (distance + 1) * directions[rays])
        is_out = after < 0.5
        # The rim is where the interpolated mask falls to a half.
        crossing = distance + (before[is_out] - 0.5) / (before - after)[is_out]
        lengths[rays[is_out]] = crossing
        bundles, distance = rays // shape[1], distance + 1
        np.minimum.at(shortest, bundles[is_out], crossing)
        goes_on = ~is_out & (distance < shortest[bundles] + slack[bundles])
        rays, before = rays[goes_on], after[goes_on]
    return np.minimum(lengths.reshape(shape), (shortest + slack)[:, None])

"""Many paths packed into one array."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
        return self.offsets[1:] - self.offsets[:-1]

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
        steps = np.empty_like(self.points)
        np.subtract(self.points[1:], self.points[:-1], out=steps[1:])
        steps[self.offsets[:-1]] = 0
        return steps

    def tangents(self) -> Points:
        """Return the direction at each point, without the stair steps."""
        steps = Paths(self.blur(self.points), self.offsets).steps()
        steps[:-1] += steps[1:]
        return unit(steps)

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

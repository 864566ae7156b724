"""One curve: a polyline with a strength."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge.curves._polylines import measure_lengths


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """A polyline with a strength. It also behaves as the array of its points.

    Attributes
    ----------
    points : ndarray of shape (n_points, 2)
        (row, column) pairs, with pixel centres at integers. A closed curve ends
        with its first point, and a straight segment has two points.
    strength : float
        The value with which the curve is drawn, in [0, 1].
    significance : float
        Minus the decimal logarithm of the number of false alarms, or NaN for a
        curve that no a contrario test found.
    digital : bool
        Whether the points are a chain of whole pixels, as from `link_edges`. They
        then only approximate the line, which `length` allows for.
    """

    points: NDArray[np.float64]
    strength: float = 1.0
    significance: float = np.nan
    digital: bool = False

    @property
    def closed(self) -> bool:
        """Whether the curve ends where it starts."""
        return len(self) > 2 and np.array_equal(self.points[0], self.points[-1])

    @property
    def length(self) -> float:
        """The length in pixels; for a digital curve, without its stair steps."""
        points = np.require(self.points, np.float64, ["C", "A", "E"])
        if points.ndim != 2 or points.shape[1] != 2 or len(points) == 0:
            raise ValueError(
                f"points must have shape (n_points, 2), got {points.shape}."
            )
        offsets = np.array([0, len(points)], np.int64)
        return float(measure_lengths(points, offsets, np.array([self.digital]))[0])

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        return self.points[index]

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        return (np.array if copy else np.asarray)(self.points, dtype)

    def __repr__(self) -> str:
        text = f"{len(self)} points, strength={self.strength:.3g}"
        if not np.isnan(self.significance):
            text += f", significance={self.significance:.3g}"
        return f"<{'closed ' if self.closed else ''}Curve: {text}>"

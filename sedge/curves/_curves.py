"""The results of every curve detector: one curve, and a sequence of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import sedge.curves._polyline_kernels as _kernels
from sedge._checks._parameters import check_number
from sedge._storage._atomic import PathLike, atomic_write
from sedge.curves._ranges import indices_of, offsets_of

_MAX_COORDINATE = 1e9

# The significance that is drawn with strength one half.
_HALF_SIGNIFICANCE = 20.0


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
    """

    points: NDArray[np.float64]
    strength: float = 1.0
    significance: float = np.nan

    @property
    def closed(self) -> bool:
        """Whether the curve ends where it starts."""
        return len(self) > 2 and np.array_equal(self.points[0], self.points[-1])

    @property
    def length(self) -> float:
        """The length in pixels."""
        return float(np.linalg.norm(np.diff(self.points, axis=0), axis=1).sum())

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


class Curves(Sequence[Curve]):
    """The curves of one image, which can be filtered, drawn and saved.

    An integer index gives a `Curve`. A slice, a mask or an array of indices gives
    `Curves`, as in ``curves[curves.length > 20]``.

    Parameters
    ----------
    curves : iterable of Curve or of array-like of shape (n_points, 2)
        Plain arrays of (row, column) points get strength 1.
    image_shape : tuple of int
        The height and width of the image. Further items are ignored.

    Attributes
    ----------
    image_shape : tuple of int
        The height and width of the image.
    significance : ndarray of shape (n_curves,)
        As in `Curve`.

    Examples
    --------
    >>> from sedge.curves import Curves
    >>> Curves([[(0, 0), (0, 2), (1, 3)]], (2, 4)).draw()
    array([[1., 1., 1., 0.],
           [0., 0., 0., 1.]], dtype=float32)
    """

    image_shape: tuple[int, int]
    significance: NDArray[np.float64]
    _points: NDArray[np.float64]
    _offsets: NDArray[np.int64]

    def __init__(
        self, curves: Iterable[Curve | ArrayLike], image_shape: Sequence[int]
    ) -> None:
        checked = [_check_curve(curve, index) for index, curve in enumerate(curves)]
        self._store(
            np.concatenate([np.empty((0, 2)), *(curve.points for curve in checked)]),
            offsets_of(np.array([len(curve) for curve in checked])),
            _check_shape(image_shape),
            [curve.strength for curve in checked],
            [curve.significance for curve in checked],
        )

    def _store(
        self,
        points: ArrayLike,
        offsets: NDArray[np.int64],
        image_shape: Sequence[int],
        strength: ArrayLike,
        significance: ArrayLike,
    ) -> None:
        self._points = np.require(points, np.float64, ["C", "A", "E"])
        self._offsets = offsets
        self.image_shape = (image_shape[0], image_shape[1])
        self.strength = strength
        self.significance = np.full(len(self), significance, np.float64)

    @property
    def strength(self) -> NDArray[np.float64]:
        """The strength of each curve in [0, 1]. Assign to it to rank them otherwise."""
        return self._strength

    @strength.setter
    def strength(self, values: ArrayLike) -> None:
        strength = np.array(values, np.float64)
        in_range = (strength >= 0) & (strength <= 1)
        if strength.shape != (len(self),) or not in_range.all():
            raise ValueError(
                f"strength must hold one value in [0, 1] for each of the {len(self)} "
                "curves."
            )
        self._strength = strength

    @property
    def closed(self) -> NDArray[np.bool_]:
        """Whether each curve ends where it starts."""
        meets = self._points[self._offsets[:-1]] == self._points[self._offsets[1:] - 1]
        return meets.all(axis=1) & (np.diff(self._offsets) > 2)

    @property
    def length(self) -> NDArray[np.float64]:
        """The length of each curve in pixels."""
        steps = np.hypot(*np.diff(self._points, axis=0, prepend=0).T)
        steps[self._offsets[:-1]] = 0
        return np.add.reduceat(steps, self._offsets[:-1])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Curve]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Curve: ...

    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> Curves: ...

    def __getitem__(self, index: Any) -> Curve | Curves:
        starts, stops = self._offsets[:-1][index], self._offsets[1:][index]
        strength, significance = self.strength[index], self.significance[index]
        if starts.ndim == 0:
            return Curve(
                self._points[starts:stops], float(strength), float(significance)
            )
        if starts.ndim > 1:
            raise IndexError("Index curves by an integer, a slice or a 1-D array.")
        return pack(
            self._points.take(indices_of(starts, stops), axis=0),
            offsets_of(stops - starts),
            self.image_shape,
            strength,
            significance,
        )

    def __repr__(self) -> str:
        return f"<Curves: {len(self)} in an image of shape {self.image_shape}>"

    def simplify(self, tolerance: float = 1.0) -> Curves:
        """Drop the points that add little, by Douglas and Peucker's algorithm.

        Parameters
        ----------
        tolerance : float, default=1.0
            No dropped point is farther than this many pixels from the result.

        Returns
        -------
        Curves
            The same curves with fewer points.
        """
        tolerance = check_number(tolerance, "tolerance", at_least=0)
        starts, lasts = self._offsets[:-1], self._offsets[1:] - 1
        keep = np.zeros(len(self._points), bool)
        keep[starts] = keep[lasts] = True
        _kernels.simplify(self._points, tolerance, keep.view(np.uint8))
        # A loop smaller than the tolerance stays a loop.
        collapsed = self.closed & (np.add.reduceat(keep, starts) == 2)
        keep[(starts + lasts)[collapsed] // 2] = True
        return pack(
            self._points[keep],
            offsets_of(np.add.reduceat(keep, starts)),
            self.image_shape,
            self.strength,
            self.significance,
        )

    def draw(self) -> NDArray[np.float32]:
        """Draw the curves into an edge map, which `sedge.metrics` can score.

        Returns
        -------
        float32 ndarray of shape ``image_shape``
            The greatest strength among the curves through each pixel, and 0
            elsewhere. A curve midway between two pixels marks the upper or left
            one, as BSDS500's ground truth does.
        """
        edges = np.zeros(_check_shape(self.image_shape), np.float32)
        _kernels.draw(self._points, self._offsets, self.strength, edges)
        return edges

    def to_svg(
        self,
        path: PathLike | None = None,
        *,
        color: str = "black",
        line_width: float = 1.0,
        shade: bool = False,
        background: ArrayLike | None = None,
    ) -> str:
        """Describe the curves as an SVG picture, one unit to a pixel.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the picture to.
        color : str, default="black"
            A CSS colour, such as ``"red"`` or ``"#ff8800"``.
        line_width : float, default=1.0
            In pixels.
        shade : bool, default=False
            Whether each curve's opacity is its strength.
        background : array-like of shape (H, W) or (H, W, 3), optional
            An image to embed under the curves.

        Returns
        -------
        str
            The SVG document. Each curve is a ``polyline``, or a ``polygon`` if
            closed, with attributes ``data-strength`` and ``data-significance``.
        """
        from sedge.curves._svg import format_svg

        text = format_svg(self, color, line_width, shade, background)
        if path is not None:
            with atomic_write(path) as partial:
                partial.write_bytes(text.encode())
        return text


def pack(
    points: ArrayLike,
    offsets: NDArray[np.int64],
    image_shape: Sequence[int],
    strength: ArrayLike,
    significance: ArrayLike = np.nan,
) -> Curves:
    """Wrap a detector's points, curve ``i`` starting at ``offsets[i]``, unchecked."""
    curves = Curves.__new__(Curves)
    curves._store(points, offsets, image_shape, strength, significance)
    return curves


def pack_meaningful(
    points: ArrayLike,
    offsets: NDArray[np.int64],
    image_shape: Sequence[int],
    significance: NDArray[np.float64],
    epsilon: float,
) -> Curves:
    """Wrap a contrario detections, most significant first, with a strength each."""
    margin = significance + np.log10(epsilon)
    strength = margin / (margin + _HALF_SIGNIFICANCE)
    curves = pack(points, offsets, image_shape, strength, significance)
    return curves[np.argsort(-significance, kind="stable")]


def _check_shape(shape: Sequence[int]) -> tuple[int, int]:
    if np.ndim(shape) != 1 or len(shape) < 2:
        raise ValueError(f"image_shape must be (height, width), got {shape!r}.")
    return (
        check_number(shape[0], "The image's height", integer=True, at_least=1),
        check_number(shape[1], "The image's width", integer=True, at_least=1),
    )


def _check_curve(curve: Curve | ArrayLike, index: int) -> Curve:
    points = np.asarray(curve, np.float64)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) == 0:
        raise ValueError(
            f"curves[{index}] must have shape (n_points, 2), got {points.shape}. "
            "For one curve, pass [points]."
        )
    if not np.abs(points).max() <= _MAX_COORDINATE:
        raise ValueError(
            f"curves[{index}] has points that are NaN or beyond {_MAX_COORDINATE:g}. "
            "Remove them."
        )
    if not isinstance(curve, Curve):
        return Curve(points)
    name = f"curves[{index}].strength"
    strength = check_number(curve.strength, name, at_least=0, at_most=1)
    return Curve(points, strength, curve.significance)

"""The result of every curve detector: the curves of one image."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge.curves._polyline_kernels as _kernels
from sedge._checks._parameters import check_number
from sedge._checks._types import ImageLike
from sedge._storage._atomic import PathLike, atomic_write
from sedge.curves._curve import Curve
from sedge.curves._polylines import (
    find_closed,
    find_vertices,
    keep_points,
    measure_lengths,
)
from sedge.curves._ranges import indices_of, offsets_of
from sedge.curves._svg import format_svg

# Far outside any image, yet a double still resolves a millionth of a pixel there.
_MAX_COORDINATE = 1e9

# The significance that is drawn with strength one half. It spreads the curves of a
# photograph over [0, 1], and does not change their order.
_HALF_SIGNIFICANCE = 20.0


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
    #: One flag for all the curves, or one for each.
    _digital: ArrayLike = False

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
            [curve.digital for curve in checked],
        )

    def _store(
        self,
        points: ArrayLike,
        offsets: NDArray[np.int64],
        image_shape: Sequence[int],
        strength: ArrayLike,
        significance: ArrayLike,
        digital: ArrayLike,
    ) -> None:
        self._points = np.require(points, np.float64, ["C", "A", "E"])
        self._offsets = offsets
        self.image_shape = (image_shape[0], image_shape[1])
        self.strength = strength
        self.significance = np.full(len(self), significance, np.float64)
        self._digital = digital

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
        return find_closed(self._points, self._offsets)

    @property
    def digital(self) -> NDArray[np.bool_]:
        """Whether each curve is a chain of whole pixels, as from `link_edges`."""
        return np.broadcast_to(np.asarray(self._digital, bool), len(self))

    @property
    def length(self) -> NDArray[np.float64]:
        """The length of each curve in pixels, as in `Curve`."""
        return measure_lengths(self._points, self._offsets, self.digital)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Curve]:
        for start, stop, strength, significance, digital in zip(
            self._offsets[:-1].tolist(),
            self._offsets[1:].tolist(),
            self.strength.tolist(),
            self.significance.tolist(),
            self.digital.tolist(),
            strict=True,
        ):
            yield Curve(self._points[start:stop], strength, significance, digital)

    @overload
    def __getitem__(self, index: int) -> Curve: ...

    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> Curves: ...

    def __getitem__(self, index: Any) -> Curve | Curves:
        starts, stops = self._offsets[:-1][index], self._offsets[1:][index]
        strength, significance = self.strength[index], self.significance[index]
        digital = self.digital[index]
        if starts.ndim == 0:
            points = self._points[starts:stops]
            return Curve(points, float(strength), float(significance), bool(digital))
        if starts.ndim > 1:
            raise IndexError("Index curves by an integer, a slice or a 1-D array.")
        return pack(
            self._points.take(indices_of(starts, stops), axis=0),
            offsets_of(stops - starts),
            self.image_shape,
            strength,
            significance,
            digital,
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
            The same curves with fewer points, none of them digital.
        """
        tolerance = check_number(tolerance, "tolerance", at_least=0)
        is_vertex = find_vertices(self._points, self._offsets, tolerance)
        points, offsets = keep_points(self._points, self._offsets, is_vertex)
        return pack(points, offsets, self.image_shape, self.strength, self.significance)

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
        background: ImageLike | None = None,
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
        background : array-like of shape (H, W) or (H, W, 3), or Raster, optional
            An image to embed under the curves, levelled unless it has 8 bits.

        Returns
        -------
        str
            The SVG document. Each curve is a ``polyline``, or a ``polygon`` if
            closed, with attributes ``data-strength`` and ``data-significance``.
        """
        text = format_svg(
            self,
            _check_shape(self.image_shape),
            color=color,
            line_width=line_width,
            shade=shade,
            background=background,
        )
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
    digital: ArrayLike = False,
) -> Curves:
    """Wrap a detector's points, curve ``i`` starting at ``offsets[i]``, unchecked."""
    curves = Curves.__new__(Curves)
    curves._store(points, offsets, image_shape, strength, significance, digital)
    return curves


def pack_meaningful(
    points: ArrayLike,
    offsets: NDArray[np.int64],
    image_shape: Sequence[int],
    significance: NDArray[np.float64],
    epsilon: float,
) -> Curves:
    """Wrap a contrario detections, most significant first, with a strength each."""
    margin = significance + np.log10(epsilon)  # 0 for a curve that only just passes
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
    return Curve(points, strength, curve.significance, bool(curve.digital))

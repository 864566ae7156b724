"""Which axes of a stored array are rows, columns, bands and pages."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The letters are tifffile's: Y rows, X columns, C channels, S the samples of a pixel,
# Z slices, T time, and Q an axis without a name.
_BAND_AXES = "CS"
_IMAGE_AXES = "YX" + _BAND_AXES
_NETWORK_LETTERS = str.maketrans("HWN", "YXQ")
# Grey, RGB and RGBA. No real image has so few rows or columns.
_FEW_BANDS = 4


@dataclass(frozen=True)
class Layout:
    """The shape of a stored array, with a letter for each axis."""

    shape: tuple[int, ...]
    axes: str

    @property
    def page_shape(self) -> tuple[int, int, int]:
        """The height, width and number of bands of each page."""
        return self._size("Y"), self._size("X"), self._size(_BAND_AXES)

    @property
    def stack(self) -> list[tuple[str, int]]:
        """The letter and length of each axis along which pages follow each other."""
        return [
            (axis, length)
            for axis, length in zip(self.axes, self.shape, strict=True)
            if axis not in _IMAGE_AXES and length > 1
        ]

    @property
    def n_pages(self) -> int:
        """The number of pages."""
        return prod(length for _, length in self.stack)

    def locate(self, page: int) -> tuple[slice, ...]:
        """Return the slices that cut a page out of the array, keeping every axis."""
        slices = []
        # The last axis of the stack changes fastest.
        for axis, length in zip(self.axes[::-1], self.shape[::-1], strict=True):
            if axis in _IMAGE_AXES:
                slices.append(slice(None))
            else:
                page, position = divmod(page, length)
                slices.append(slice(position, position + 1))
        return tuple(slices[::-1])

    def arrange(self, cut: NDArray[Any]) -> NDArray[Any]:
        """Turn what `locate` has cut out into (H, W, C)."""
        rows_and_columns = self.axes.index("Y"), self.axes.index("X")
        return np.moveaxis(cut, rows_and_columns, (0, 1)).reshape(self.page_shape)

    def _size(self, letters: str) -> int:
        named = zip(self.axes, self.shape, strict=True)
        return prod(length for axis, length in named if axis in letters)


class Naming(NamedTuple):
    """What the caller says about the axes of a stored array."""

    axes: str | None = None
    #: Whether a volume is expected, which says that three long unnamed axes are ZYX.
    as_volume: bool = False

    def lay_out(self, shape: tuple[int, ...], declared: str | None = None) -> Layout:
        """Name the axes as the caller does, or else the file, or else convention."""
        if self.axes is not None:
            return given_layout(shape, self.axes)
        if declared is not None:
            return Layout(shape, declared)
        return Layout(shape, "QYX") if self.is_volume(shape) else unnamed_layout(shape)

    def is_volume(self, shape: tuple[int, ...]) -> bool:
        """Tell whether an array without names for its axes is to be read as ZYX."""
        return self.as_volume and len(shape) == 3 and shape[2] > _FEW_BANDS


def given_layout(shape: tuple[int, ...], axes: str) -> Layout:
    """Return the layout that a user has named, if it fits the array."""
    letters = str(axes).upper().translate(_NETWORK_LETTERS)
    is_repeated = any(letters.count(letter) > 1 for letter in "TZCSYX")
    if is_repeated or not set("YX") <= set(letters) <= set("QTZCSYX"):
        raise ValueError(
            "axes must name Y (rows) and X (columns), and may name C (bands), Z "
            f"(slices), T (time) and Q (other), as in 'ZYX' or 'CYX'; got {axes!r}"
        )
    if len(letters) != len(shape):
        raise ValueError(
            f"its array has shape {shape}, but axes={axes!r} names {len(letters)} axes"
        )
    return Layout(shape, letters)


def unnamed_layout(shape: tuple[int, ...]) -> Layout:
    """Return the layout that convention gives a bare array, or refuse to choose."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        remedy = ", unless axes= (--axes) names its axes" if len(shape) > 4 else ""
        raise ValueError(
            f"it holds an array of shape {shape}, which is no image{remedy}"
        )
    if len(shape) == 2:
        return Layout(shape, "YX")
    if len(shape) == 3:
        if has_bands_last(shape):
            return Layout(shape, "YXC")
        if shape[0] in (3, 4):
            raise ambiguous_axes(shape, as_pages="ZYX", as_bands="CYX")
        return Layout(shape, "QYX")
    if shape[2] <= _FEW_BANDS < shape[1]:  # MATLAB's order for the frames of a film
        return Layout(shape, "YXCQ")
    if has_bands_last(shape[1:]):
        return Layout(shape, "QYXC")
    if shape[1] <= _FEW_BANDS:  # a neural network's order for a batch
        return Layout(shape, "QCYX")
    raise ambiguous_axes(shape, as_pages="TZYX", as_bands="TCYX")


def has_bands_last(shape: tuple[int, ...]) -> bool:
    """Tell whether three unnamed axes end in bands, rather than in columns."""
    return shape[2] <= _FEW_BANDS or shape[2] < min(shape[:2])


def ambiguous_axes(shape: tuple[int, ...], as_pages: str, as_bands: str) -> ValueError:
    """Make the error for an array whose third axis from the end has no clear role."""
    return ValueError(
        f"its array has shape {shape}, and nothing says whether the {shape[-3]} are "
        f"slices of a stack or bands of one image. Pass axes={as_pages!r} (--axes "
        f"{as_pages}) for slices, or axes={as_bands!r} for bands such as RGB"
    )

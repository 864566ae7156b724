"""Resize whole images, and read them through a turned or zoomed window."""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._resample import linear_taps, resample
from sedge._runtime._windows import Window, map_strips, mirrored, shape_of

# Pixels of the source that a strip reads at once, which bounds a lazy image's copy.
_STRIP_PIXELS = 2**20

#: The factors by which the rows and the columns are resized.
Scales = tuple[Fraction, Fraction]


def scaled_shape(shape: tuple[int, ...], scales: Scales) -> tuple[int, int]:
    """Return the height and width that `resize` gives."""
    return math.ceil(shape[0] * scales[0]), math.ceil(shape[1] * scales[1])


def scales_between(old: tuple[int, ...], new: tuple[int, ...]) -> Scales:
    """Return the factors that resize one shape to exactly another."""
    return Fraction(new[0], old[0]), Fraction(new[1], old[1])


def resize(image: Any, scales: Scales, n_jobs: int | None = 1) -> NDArray[np.float32]:
    """Resize a checked (H, W, C) image without aliasing, as floats with white at 1."""
    height, width = scaled_shape(image.shape, scales)
    out = np.empty((height, width, image.shape[2]), np.float32)
    columns = linear_taps(slice(0, width), scales[1], image.shape[1])

    def fill(strip: slice) -> None:
        rows = linear_taps(strip, scales[0], image.shape[0])
        resample(image[rows.source, columns.source], rows, columns, out[strip])

    max_rows = math.ceil(_STRIP_PIXELS / image.shape[1] * scales[0])
    map_strips(fill, height, n_jobs, max_rows=max_rows)
    return out


def resize_nearest(array: NDArray[Any], scales: Scales) -> NDArray[Any]:
    """Resize labels or a mask to the shape that `resize` gives, mixing no values."""
    for axis, size in enumerate(scaled_shape(array.shape, scales)):
        up, down = scales[axis].as_integer_ratio()
        centres = (2 * np.arange(size, dtype=np.int64) + 1) * down // (2 * up)
        array = array.take(centres, axis, mode="clip")
    return array


class Motion(NamedTuple):
    """How a view lies in its image. The default changes nothing."""

    #: In quarter turns.
    turns: float = 0
    is_mirrored: bool = False
    #: Pixels of the view for each pixel of the image.
    zoom: float = 1

    @property
    def is_exact(self) -> bool:
        """Whether pixels fall on pixels."""
        return self.zoom == 1 and self.turns % 1 == 0


class Warp:
    """Read a window that was moved about its centre. The image continues mirrored.

    Parameters
    ----------
    window : Window
        It may reach beyond the image.
    motion : Motion
        Its zoom should be near 1, since nothing is done against aliasing.
    shape : tuple of int
        That of the image.
    """

    def __init__(self, window: Window, motion: Motion, shape: tuple[int, ...]) -> None:
        self.is_exact = motion.is_exact
        self._shape = shape
        height, width = shape_of(window)
        down = np.arange(height, dtype=np.float32)[:, None] - height // 2
        across = np.arange(width, dtype=np.float32) - width // 2
        # Rounding hides the last bits, in which platforms' sines differ.
        angle = motion.turns * math.pi / 2
        cos, sin = (round(f(angle) / motion.zoom, 6) for f in (math.cos, math.sin))
        flip = -1 if motion.is_mirrored else 1

        # Positions count from the corner of a square that holds the window at any turn,
        # so they are positive, and small enough for float32.
        self._radius = math.ceil(math.hypot(height, width) / 2 / motion.zoom) + 2
        self._centre = window[0].start + height // 2, window[1].start + width // 2
        self._positions = (
            (self._radius + cos * down) + sin * across,
            (self._radius - flip * sin * down) + flip * cos * across,
        )

    def _offsets(self, axis: int, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return what whole positions along an axis add to a pixel's flat index."""
        centre, radius = self._centre[axis], self._radius
        pixels = mirrored(centre - radius, centre + radius + 1, self._shape[axis])
        stride = (self._shape[1], 1)[axis]
        return (stride * pixels.astype(np.intp)).take(positions)

    @cached_property
    def _nearest(self) -> NDArray[np.intp]:
        rows, columns = ((each + 0.5).astype(np.intp) for each in self._positions)
        return self._offsets(0, rows) + self._offsets(1, columns)

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        """Take the nearest pixels of a contiguous (H, W) or (H, W, C) array."""
        return array.reshape(-1, *array.shape[2:]).take(self._nearest, axis=0)

    def interpolate(self, mask: NDArray[np.bool_]) -> NDArray[np.float32]:
        """Read a contiguous (H, W) mask bilinearly."""
        rows, columns = (each.astype(np.intp) for each in self._positions)
        down, across = (each - np.floor(each) for each in self._positions)
        sides = self._offsets(1, columns), self._offsets(1, columns + 1)

        def along_row(starts: NDArray[np.intp]) -> NDArray[np.float32]:
            left, right = (mask.take(starts + side) for side in sides)
            return (1 - across) * left + across * right

        above, below = (along_row(self._offsets(0, rows + step)) for step in (0, 1))
        return above + down * (below - above)

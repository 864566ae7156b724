"""What every file format is decoded to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Content = Literal["pixels", "ucm", "segmentations", "annotations"]


@dataclass(frozen=True)
class Picture:
    """One page as it is stored, with what is needed to interpret it."""

    pixels: NDArray[Any]  # (H, W, C), without alpha
    alpha: NDArray[Any] | None = None  # (H, W)
    palette: NDArray[np.uint8] | None = None  # (N, 3), indexed by the pixels
    white_is_zero: bool = False
    is_lossy: bool = False

    def colours(self) -> NDArray[Any]:
        """Return the pixels with the palette applied."""
        if self.palette is None:
            return self.pixels
        is_grey = (self.palette == self.palette[:, :1]).all()
        palette = self.palette[:, :1] if is_grey else self.palette
        return palette.take(self.pixels[..., 0], axis=0, mode="clip")


class Decoder(ABC):
    """An open file whose header has been read, but none of its pixels."""

    shapes: list[
        tuple[int, int, int]
    ]  # the stored height, width and bands of each page
    orientation: int = 1
    content: Content = "pixels"
    may_mistag_alpha: bool = False

    @abstractmethod
    def decode(self, page: int) -> Picture:
        """Return the pixels of one page."""

    def kind(self, page: int) -> str | None:
        """Return "regions" or "boundaries" if the file says which a page holds."""
        return None


def turn_upright(array: NDArray[Any], orientation: int) -> NDArray[Any]:
    """View stored pixels as a viewer shows them, given an EXIF orientation."""
    if orientation >= 5:
        array = array.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return array[::row_step, ::column_step]


def turned_shape(shape: tuple[int, ...], orientation: int) -> tuple[int, int]:
    """Return the height and width after `turn_upright`, or before it."""
    return (shape[1], shape[0]) if orientation >= 5 else (shape[0], shape[1])


def valid_orientation(tag: Any) -> int:
    """Return an orientation tag's value; cameras write 0 when they do not know."""
    return int(tag) if tag in range(1, 9) else 1


def cmyk_to_rgb(inks: NDArray[Any]) -> NDArray[Any]:
    """Convert unsigned inks to colours, without a colour profile."""
    white = np.iinfo(inks.dtype).max
    light = white - inks.astype(np.uint64)
    return ((light[..., :3] * light[..., 3:] + white // 2) // white).astype(inks.dtype)


def has_bands_last(shape: tuple[int, ...]) -> bool:
    """Tell whether an array with unnamed axes ends in bands, rather than in columns."""
    return len(shape) == 3 and (shape[2] <= 4 or shape[2] < min(shape[:2]))

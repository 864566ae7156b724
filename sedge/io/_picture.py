"""What every file format is decoded to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._raster import BandRole, Raster, find_nodata
from sedge.io._calibration import Calibration

Content = Literal["pixels", "ucm", "segmentations", "annotations"]
Pixels = TypeVar("Pixels", NDArray[Any], Raster)

RGB: tuple[BandRole, ...] = ("red", "green", "blue")
DATA: tuple[BandRole, ...] = ("data",)


@dataclass(frozen=True)
class Picture:
    """One page with its values as they are stored, and what the file says of them.

    Labels are read from `pixels`. Images and edge maps are read from `colours`.
    """

    #: (H, W, C), without alpha. Booleans, with True for white, if there is one bit.
    pixels: NDArray[Any]
    #: (H, W), where the top of the dtype's range is opaque.
    alpha: NDArray[Any] | None = None
    #: (N, 3), indexed by the pixels.
    palette: NDArray[np.uint8] | None = None
    _: KW_ONLY
    #: Whether the file says that the first three bands are RGB.
    is_rgb: bool = False
    #: The highest value that the file can hold, if that is below the dtype's.
    max_value: int | None = None
    white_is_zero: bool = False
    is_lossy: bool = False
    #: Whether the format's writers call a fourth band alpha whatever it holds.
    alpha_may_be_data: bool = False
    nodata: float | None = None
    #: (H, W): the pixels that are `nodata`, or that a mask leaves out.
    missing: NDArray[np.bool_] | None = None

    def colours(self) -> NDArray[Any]:
        """Return (H, W, C) values as a viewer shows them, with 0 as black."""
        pixels = self.pixels
        if self.palette is not None:
            is_grey = (self.palette == self.palette[:, :1]).all()
            palette = self.palette[:, :1] if is_grey else self.palette
            return palette.take(pixels[..., 0], axis=0, mode="clip")
        if self.white_is_zero:
            if self.max_value is None and pixels.dtype.kind != "f":
                pixels = ~pixels
            else:
                pixels = pixels.dtype.type(self.max_value or 1) - pixels
        if self.max_value is not None and pixels.dtype == np.uint8:
            pixels = fill_dtype(pixels, self.max_value)
        return pixels

    def with_missing(self, marked: NDArray[np.bool_]) -> Picture:
        """Return a picture in which these pixels are missing too."""
        known = self.missing
        return replace(self, missing=marked if known is None else marked | known)

    def with_nodata(self, nodata: float) -> Picture:
        """Return a picture that declares this value, and whose NaNs are missing too."""
        marked = find_nodata(self.pixels, nodata)
        if self.pixels.dtype.kind == "f":
            marked |= np.isnan(self.pixels).any(axis=2)
        return replace(self, nodata=nodata).with_missing(marked)

    def roles(self, n_bands: int) -> tuple[BandRole, ...] | None:
        """Name the bands of `colours`, as far as the file does."""
        if n_bands == 1:
            return ("grey",)
        if self.is_rgb or self.palette is not None:
            return RGB + DATA * (n_bands - 3)
        # Not "data": GDAL saves even a colour photograph as grey bands past 8 bits.
        return None


class Decoder(ABC):
    """An open file whose header has been read, but none of its pixels."""

    #: The stored height, width and number of bands of each page.
    shapes: list[tuple[int, int, int]]
    #: The letter and length of each axis of a stack, if the pages form an array.
    stack: list[tuple[str, int]] | None = None
    #: Whether the pages are of separate stacks, such as a microscope's positions.
    has_several_stacks = False
    orientation: int = 1
    content: Content = "pixels"
    calibration: Calibration = Calibration()
    is_ome: bool = False

    @abstractmethod
    def decode(self, page: int) -> Picture:
        """Return the pixels of one page."""

    def fields(self, page: int) -> dict[str, Picture]:
        """Return an annotator's "Segmentation" and "Boundaries", where stored."""
        return {}


def turn_upright(image: Pixels, orientation: int) -> Pixels:
    """View stored pixels as a viewer shows them, given an EXIF orientation.

    The readers do this for a file's own orientation. It serves to lay a file that
    has none, such as a depth map, over a photograph that has one.

    Parameters
    ----------
    image : ndarray or Raster of shape (H, W) or (H, W, C)
        The pixels as they are stored.
    orientation : int
        From 1 (stored upright) to 8, as in `Header.orientation`.

    Returns
    -------
    ndarray or Raster
        A view of the pixels. A `Raster` that is turned loses its georeference.
    """
    if orientation == 1:
        return image
    is_transposed = orientation >= 5
    if isinstance(image, Raster):
        missing, size = image.missing, image.pixel_size
        return image.replace(
            pixels=turn_upright(image.pixels, orientation),
            missing=None if missing is None else turn_upright(missing, orientation),
            pixel_size=size[::-1] if size and is_transposed else size,
            georeference=None,
        )
    if is_transposed:
        image = image.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return image[::row_step, ::column_step]


def turned_shape(shape: tuple[int, ...], orientation: int) -> tuple[int, int]:
    """Return the height and width after `turn_upright`, or before it."""
    return (shape[1], shape[0]) if orientation >= 5 else (shape[0], shape[1])


def valid_orientation(tag: Any) -> int:
    """Return an orientation tag's value; cameras write 0 when they do not know."""
    return int(tag) if tag in range(1, 9) else 1


def fill_dtype(values: NDArray[Any], max_value: int) -> NDArray[Any]:
    """Scale unsigned values so that ``max_value`` becomes their dtype's highest."""
    shades = np.linspace(0, np.iinfo(values.dtype).max, max_value + 1)
    return np.rint(shades).astype(values.dtype).take(values, mode="clip")


def split_alpha(picture: Picture, band: int) -> Picture:
    """Move one band of a picture to its alpha."""
    alpha = picture.pixels[..., band]
    if alpha.dtype == bool:
        alpha = alpha * np.uint8(255)
    elif picture.max_value is not None:
        alpha = fill_dtype(alpha, picture.max_value)
    return replace(picture, pixels=np.delete(picture.pixels, band, axis=2), alpha=alpha)


def cmyk_to_rgb(inks: NDArray[Any]) -> NDArray[Any]:
    """Convert unsigned inks to colours, without a colour profile."""
    white = np.iinfo(inks.dtype).max
    light = white - inks.astype(np.min_scalar_type(white * white))
    colours, brightness = light[..., :3], light[..., 3:]
    return ((colours * brightness + white // 2) // white).astype(inks.dtype)

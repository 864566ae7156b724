"""Open a file of any format, with one size limit and one kind of error."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import BinaryIO

from sedge._storage._atomic import PathLike
from sedge.io._picture import Decoder, Picture, turned_shape

MAX_PIXELS = 250_000_000

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BANDS_IN_A_PIXEL = 4


class ImageFile:
    """An open file, whose pages are checked against the size limit before decoding."""

    def __init__(self, path: Path, file: BinaryIO, max_pixels: float | None) -> None:
        self.path = path
        self._max_pixels = max_pixels
        with _naming_errors(path):
            self.decoder = _choose_decoder(path, file)
            if not self.decoder.shapes:
                raise ValueError("it holds no image")
        self.n_pages = len(self.decoder.shapes)
        self.orientation = self.decoder.orientation

    def shape(self, page: int) -> tuple[int, int]:
        """Return the upright height and width of a page."""
        return turned_shape(self.decoder.shapes[page], self.orientation)

    def read(self, page: int | None) -> Picture:
        """Decode a page; None means the only one."""
        page = self._check_page(page)
        self.check_size(page)
        with _naming_errors(self.path):
            picture = self.decoder.decode(page)
            if picture.pixels.dtype.kind not in "biuf":
                raise ValueError(
                    f"its values are {picture.pixels.dtype}, not real numbers"
                )
        return picture

    def check_size(self, page: int) -> None:
        """Refuse a page that is past the limit."""
        height, width, n_bands = self.decoder.shapes[page]
        n_pixels = height * width * -(-n_bands // _BANDS_IN_A_PIXEL)
        if self._max_pixels is not None and n_pixels > self._max_pixels:
            bands = f" with {n_bands} bands" if n_bands > _BANDS_IN_A_PIXEL else ""
            raise ValueError(
                f"{self.path} is {width} x {height} pixels{bands}, past the limit of "
                f"{self._max_pixels:,.0f}. To read it, raise max_pixels (--max-pixels) "
                f"to {n_pixels}."
            )

    def _check_page(self, page: int | None) -> int:
        if page is None:
            if self.n_pages > 1:
                height, width = self.shape(0)
                raise ValueError(
                    f"{self.path} is a stack of {self.n_pages} pages of {width} x "
                    f"{height} pixels, not one image. Choose one with page=, or go "
                    "through them with sedge.io.read_pages."
                )
            return 0
        if not isinstance(page, Integral) or not -self.n_pages <= page < self.n_pages:
            raise ValueError(
                f"page must be a whole number from 0 to {self.n_pages - 1} for "
                f"{self.path}, got {page!r}."
            )
        return int(page) % self.n_pages


@contextmanager
def open_image(
    path: PathLike, max_pixels: float | None = MAX_PIXELS
) -> Iterator[ImageFile]:
    """Open a file by its content, whatever its extension says."""
    path = Path(path)
    with path.open("rb") as file:
        yield ImageFile(path, file, max_pixels)


def _choose_decoder(path: Path, file: BinaryIO) -> Decoder:
    signature = file.read(6)
    file.seek(0)
    if not signature:
        raise ValueError("the file is empty")
    if signature.startswith(_TIFF_SIGNATURES):
        from sedge.io._tiff import TiffDecoder

        return TiffDecoder(file)
    if signature == b"\x93NUMPY":
        from sedge.io._arrays import NumpyDecoder

        return NumpyDecoder(path)
    if signature == b"MATLAB":
        from sedge.io._arrays import MatlabDecoder

        return MatlabDecoder(file)
    from sedge.io._pillow import PillowDecoder

    return PillowDecoder(file)


@contextmanager
def _naming_errors(path: Path) -> Iterator[None]:
    """Turn the many errors that decoders raise into one that names the file."""
    try:
        yield
    except (MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        reason = str(error).rstrip(".") or "it is damaged"
        raise ValueError(f"Cannot read {path}: {reason}.") from error

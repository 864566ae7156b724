"""Open a file of any format, with one size limit and one kind of error."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO, TextIOBase
from numbers import Integral
from pathlib import Path
from typing import BinaryIO

from sedge._storage._atomic import PathLike
from sedge.io._axes import Naming, given_layout
from sedge.io._calibration import from_georeference
from sedge.io._folders import is_zarr
from sedge.io._foreign import describe_foreign
from sedge.io._picture import Decoder, Picture, turned_shape
from sedge.io._sidecars import Sidecars
from sedge.io._stores import StoreDecoder, open_hdf5, open_zarr

Source = PathLike | bytes | BinaryIO

#: Above the 200 megapixels of the largest phone cameras, and 1 GB as 8-bit RGBA.
MAX_PIXELS = 250_000_000

# RGBA counts as one pixel, and each further four bands as another.
_BANDS_IN_A_PIXEL = 4
# How each format's files start. AVIF and HEIC share a container, which lists brands.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "NumPy": rb"\x93NUMPY",
    "MATLAB": rb"MATLAB",
    "HDF5": rb"\x89HDF",
    "BMP": rb"BM",
    "GIF": rb"GIF8",
    "PNM": rb"P[1-6f]\s",
    "WebP": rb"RIFF.{4}WEBP",
    "JPEG 2000": rb".{4}jP  |\xff\x4f\xff\x51",
    "AVIF": rb".{4}ftyp(.{4})*?avi[fs]",
    "HEIC": rb".{4}ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
}
_SIGNATURE_BYTES = 32


class ImageFile:
    """An open file, whose pages are checked against the size limit before decoding."""

    def __init__(
        self,
        path: Path | str,
        identity: Hashable,
        decoder: Decoder,
        max_pixels: float | None,
        sidecars: Sidecars | None,
    ) -> None:
        #: What errors call the file.
        self.path = path
        #: Equal for two openings only if they give the same pages.
        self.identity = identity
        self.decoder = decoder
        self.n_pages = len(decoder.shapes)
        self.orientation = decoder.orientation
        self._max_pixels = max_pixels
        self.sidecars = sidecars

    def shape(self, page: int) -> tuple[int, int]:
        """Return the upright height and width of a page."""
        return turned_shape(self.decoder.shapes[page], self.orientation)

    def read(self, page: int | None) -> Picture:
        """Decode a page; None means the only one."""
        page = self._check_page(page)
        self.check_size(page)
        with naming_file(self.path):
            picture = self.decoder.decode(page)
            if picture.pixels.dtype.kind not in "biuf":
                raise ValueError(
                    f"its values are {picture.pixels.dtype}, not real numbers"
                )
            if self.sidecars is not None:
                picture = self.sidecars.mark_missing(picture)
        return picture

    def check_size(self, page: int) -> None:
        """Refuse a page that is past the limit."""
        height, width, n_bands = self.decoder.shapes[page]
        n_pixels = height * width * math.ceil(n_bands / _BANDS_IN_A_PIXEL)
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
    source: Source,
    max_pixels: float | None = MAX_PIXELS,
    *,
    axes: str | None = None,
    variable: str | None = None,
    as_volume: bool = False,
) -> Iterator[ImageFile]:
    """Open a file by its content, whatever its extension says, or a Zarr folder."""
    naming = Naming(axes, as_volume)
    if isinstance(source, str | os.PathLike) and is_zarr(Path(source)):
        with naming_file(Path(source)):
            store = StoreDecoder(*open_zarr(Path(source), variable), naming)
        yield ImageFile(Path(source), object(), store, max_pixels, None)
        return
    with ExitStack() as cleanup:
        path: Path | None = None
        name: Path | str
        file: BinaryIO
        if isinstance(source, str | os.PathLike):
            name = path = Path(source)
            file = cleanup.enter_context(path.open("rb"))
        elif isinstance(source, bytes | bytearray | memoryview):
            name, file = "the given bytes", BytesIO(source)
        elif hasattr(source, "read") and not isinstance(source, TextIOBase):
            name, file = str(getattr(source, "name", "the given file")), source
        else:
            raise TypeError(
                "Expected a path, bytes or a file opened in binary mode ('rb'), got "
                f"{type(source).__name__}."
            )
        if hasattr(file, "seekable") and file.seekable():
            cleanup.callback(file.seek, file.tell())
        else:  # a pipe or a download
            path, file = None, BytesIO(file.read())
        with naming_file(name):
            decoder = _open_decoder(file, path, naming, variable)
            if not decoder.shapes:
                raise ValueError("it holds no image")
            sidecars = Sidecars(path) if path and len(decoder.shapes) == 1 else None
            _place(decoder, sidecars)
        identity = (*_stamp(file), naming, variable) if path else object()
        yield ImageFile(name, identity, decoder, max_pixels, sidecars)


def _place(decoder: Decoder, sidecars: Sidecars | None) -> None:
    """Give an image that has no georeference of its own the one beside it."""
    if sidecars is not None and decoder.calibration.georeference is None:
        georeference = sidecars.georeference()
        if georeference is not None:
            decoder.calibration = from_georeference(georeference)
    if decoder.calibration.georeference is not None:
        decoder.orientation = 1  # geographic tools go by the stored rows and columns


def _stamp(file: BinaryIO) -> tuple[object, ...]:
    status = os.fstat(file.fileno())
    changed = status.st_mtime_ns, status.st_ctime_ns
    return file.name, status.st_dev, status.st_ino, status.st_size, changed


def _open_decoder(
    file: BinaryIO, path: Path | None, naming: Naming, variable: str | None
) -> Decoder:
    # Each library is imported only for a file that needs it.
    kind = _identify(file)
    if kind == "MATLAB":
        from sedge.io._arrays import MatlabDecoder

        return MatlabDecoder(file, naming, variable)
    if kind == "HDF5":
        return StoreDecoder(
            *open_hdf5(path.absolute() if path else file, variable), naming
        )
    if variable is not None:
        raise ValueError(
            f"it is {kind}, and variable= (--variable) is for .mat, HDF5 and Zarr files"
        )
    if kind == "NumPy":
        from sedge.io._arrays import NumpyDecoder

        return NumpyDecoder(file, path, naming)
    if kind == "TIFF":
        from sedge.io._tiff import TiffDecoder

        return TiffDecoder(file, naming)

    decoder: Decoder
    if kind == "JPEG 2000":
        from sedge.io._jpeg2000 import Jpeg2000Decoder

        decoder = Jpeg2000Decoder(file)
    else:
        from sedge.io._pillow import DECODERS

        decoder = DECODERS[kind](file)
    if naming.axes is not None:
        _name_fixed_axes(decoder, kind, naming.axes)
    return decoder


def _identify(file: BinaryIO) -> str:
    file.seek(0)
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if not start:
        raise ValueError("the file is empty")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    raise ValueError(describe_foreign(file))


def _name_fixed_axes(decoder: Decoder, kind: str, axes: str) -> None:
    """Accept axes for a format that fixes them only if they say the same."""
    n_pages, (height, width, n_bands) = len(decoder.shapes), decoder.shapes[0]
    frames = [n_pages] if n_pages > 1 else []
    bands = [n_bands] if n_bands > 1 else []
    layout = given_layout((*frames, height, width, *bands), axes)
    if layout.page_shape != decoder.shapes[0] or "XY" in layout.axes:
        raise ValueError(
            f"it is {kind}, whose axes are fixed, and axes={axes!r} says otherwise"
        )
    decoder.stack = layout.stack


@contextmanager
def naming_file(name: Path | str) -> Iterator[None]:
    """Turn the many errors that decoders raise into one that names the file."""
    try:
        yield
    except (MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        reason = str(error).rstrip(".") or "it is damaged"
        raise ValueError(f"Cannot read {name}: {reason}.") from error

"""PNG, JPEG and the other everyday formats."""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from sedge.io._calibration import Calibration, from_resolution
from sedge.io._picture import (
    Decoder,
    Picture,
    cmyk_to_rgb,
    split_alpha,
    valid_orientation,
)

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CHECKSUM_BYTES = 4
# How ImageMagick and ExifTool kept EXIF in a PNG before it had a chunk of its own.
_EXIF_KEYWORD = "Raw profile type exif"
# EXIF is at most 64 kB, and twice that as hexadecimal text.
_MAX_EXIF_BYTES = 2**18
# The markers of JPEG's segments that give the image's size, and of its first pixels.
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA


class PillowDecoder(Decoder):
    """Decode with one of Pillow's plugins.

    The plugin is called directly. That keeps a file away from the others, such as
    Ghostscript, and leaves the limit on size to ``max_pixels`` without touching the
    global one that `PIL.Image.open` applies.
    """

    plugin: str
    is_lossy = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._image = image = self._open()
        page_shape = image.height, image.width, len(image.getbands())
        self.shapes = [page_shape] * self._count_pages()
        # The PNG plugin's own `getexif` would decode the pixels.
        exif = Image.Image.getexif(image)
        self.orientation = valid_orientation(exif.get(ExifTags.Base.Orientation))
        across, down = image.info.get("dpi", (0, 0))
        self.calibration = from_resolution(float(across), float(down), "inch")
        # A camera's resolution is that of a print, and says nothing of the scene.
        if self.calibration.unit and _has_lens(exif):
            self.calibration = Calibration()

    def decode(self, page: int) -> Picture:
        image = self._image
        if len(self.shapes) > 1:
            image.seek(page)
        if image.mode == "P":
            palette = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
            alpha = None
            if image.has_transparency_data:
                alpha = np.array(image.convert("RGBA").getchannel("A"))
            return Picture(np.array(image)[..., None], alpha, palette)
        if image.mode == "1":  # Pillow's own booleans hold 255
            return self._as_picture(np.asarray(image.convert("L")) > 0)
        if image.mode == "CMYK":
            return self._as_picture(cmyk_to_rgb(np.asarray(image)))
        return self._as_picture(np.array(image))

    def _open(self) -> Any:
        module = import_module(f"PIL.{self.plugin}ImagePlugin")
        return getattr(module, f"{self.plugin}ImageFile")(self._file)

    def _count_pages(self) -> int:
        return getattr(self._image, "n_frames", 1)

    def _as_picture(self, samples: NDArray[Any]) -> Picture:
        samples = np.atleast_3d(samples)
        n_bands = samples.shape[2]
        picture = Picture(samples, is_rgb=n_bands >= 3, is_lossy=self.is_lossy)
        return split_alpha(picture, -1) if n_bands in (2, 4) else picture


class BmpDecoder(PillowDecoder):
    """Windows bitmaps."""

    plugin = "Bmp"


class GifDecoder(PillowDecoder):
    """GIF, whose frames are pages."""

    plugin = "Gif"

    def decode(self, page: int) -> Picture:
        return _with_colour_key(super().decode(page), self._image)


class _JpegOfAnySize(JpegImageFile):
    """Pillow's plugin, which is told the size only after its check against the limit.

    It would warn of a phone's 108 megapixels, and refuse 200.
    """

    def _open(self) -> None:
        file: Any = self.fp
        header, size = _without_jpeg_size(file)
        self.fp = BytesIO(header)
        super()._open()
        self.fp = file
        if size and self.size == (1, 1):
            self._size = size
            self.tile = [self.tile[0]._replace(extents=(0, 0, *size))]


class JpegDecoder(PillowDecoder):
    """JPEG, without the previews and gain maps that cameras append."""

    is_lossy = True

    def _open(self) -> Any:
        return _JpegOfAnySize(self._file)


class AvifDecoder(PillowDecoder):
    """AVIF, in 8 bits."""

    plugin = "Avif"
    is_lossy = True

    def decode(self, page: int) -> Picture:
        try:
            return super().decode(page)
        except RuntimeError as error:
            # From 13.1, Pillow stops at half of its limit, and does not say why.
            needed = 2 * self._image.height * self._image.width
            if needed <= (Image.MAX_IMAGE_PIXELS or needed):
                raise
            raise ValueError(
                "it is damaged, or larger than Pillow allows an AVIF to be. Convert it "
                f"to PNG, or set PIL.Image.MAX_IMAGE_PIXELS to {needed:_}"
            ) from error


class HeicDecoder(PillowDecoder):
    """The primary image of a phone's HEIC, in 8 bits."""

    is_lossy = True

    def _open(self) -> Any:
        try:
            from pi_heif import HeifImageFile
        except ImportError:
            raise ValueError(
                "it is HEIC, which needs sedge's extra 'heic': `pip install pi-heif`"
            ) from None
        return HeifImageFile(self._file)

    def _count_pages(self) -> int:
        return 1


class WebpDecoder(PillowDecoder):
    """WebP, which may be lossy or lossless."""

    plugin = "WebP"

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.is_lossy = b"VP8 " in _webp_chunks(file)


class PngDecoder(PillowDecoder):
    """PNG.

    imagecodecs decodes plain pictures: it is faster than Pillow, which also keeps
    only 8 of 16 bits in colour. Pillow decodes palettes, few bits, animations and
    interlacing, about which imagecodecs logs a warning.
    """

    plugin = "Png"

    def _open(self) -> Any:
        image = super()._open()
        self._file.seek(24)  # the bit depth, in the first chunk
        self._bits = self._file.read(1)[0]
        image.info.update(_find_png_exif(self._file))
        return image

    def decode(self, page: int) -> Picture:
        image = self._image
        is_plain = (
            self._bits == 8 and image.mode != "P" and "interlace" not in image.info
        )
        if (is_plain or self._bits == 16) and len(self.shapes) == 1:
            from imagecodecs import png_decode

            return self._as_picture(png_decode(_without_notes(self._file)))
        picture = super().decode(page)
        if self._bits in (2, 4) and picture.palette is None:
            # Pillow has spread the values over 0 to 255.
            max_value = 2**self._bits - 1
            stored = picture.pixels // (255 // max_value)
            picture = replace(picture, pixels=stored, max_value=max_value)
        return _with_colour_key(picture, image)


class PnmDecoder(PillowDecoder):
    """PBM, PGM, PPM and PFM.

    Pillow reads the header. It would scale the samples to the highest value that
    the header names, and keep 8 bits of colour, so NumPy reads those.
    """

    plugin = "Ppm"

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._codec, _, self._offset, self._arguments = self._image.tile[0]

    def decode(self, page: int) -> Picture:
        if self._image.mode in ("1", "F"):
            return super().decode(page)
        if self._codec == "raw":
            max_value = 65535 if self._image.mode == "I" else 255
        else:
            max_value = self._arguments[-1]
        dtype = np.min_scalar_type(max_value)
        height, width, n_bands = self.shapes[0]
        count = height * width * n_bands
        self._file.seek(self._offset)
        if self._codec == "ppm_plain":
            text = re.sub(rb"#.*", b"", self._file.read())
            samples = np.fromstring(text, dtype, sep=" ")
        else:
            data = self._file.read(count * dtype.itemsize)
            samples = np.frombuffer(data, dtype.newbyteorder(">")).astype(dtype)
        if len(samples) < count:
            raise ValueError("it is cut off")
        picture = self._as_picture(samples[:count].reshape(height, width, n_bands))
        is_full = max_value == np.iinfo(dtype).max
        return picture if is_full else replace(picture, max_value=max_value)


DECODERS: dict[str, type[PillowDecoder]] = {
    "AVIF": AvifDecoder,
    "BMP": BmpDecoder,
    "GIF": GifDecoder,
    "HEIC": HeicDecoder,
    "JPEG": JpegDecoder,
    "PNG": PngDecoder,
    "PNM": PnmDecoder,
    "WebP": WebpDecoder,
}


def _has_lens(exif: Image.Exif) -> bool:
    return ExifTags.Base.FocalLength in exif.get_ifd(ExifTags.IFD.Exif)


def _with_colour_key(picture: Picture, image: Any) -> Picture:
    """Make an alpha of the one grey or colour that a file calls transparent."""
    key = image.info.get("transparency")
    if key is None or picture.alpha is not None:
        return picture
    is_shown = picture.pixels != np.array(key).astype(picture.pixels.dtype)
    return replace(picture, alpha=is_shown.any(axis=2) * np.uint8(255))


def _without_jpeg_size(file: BinaryIO) -> tuple[bytes, tuple[int, int] | None]:
    """Return a JPEG's header as that of one pixel, and the real width and height."""
    header, size = bytearray(file.read(2)), None
    while byte := file.read(1):
        is_marker = header[-1] == 0xFF and 0xC0 <= byte[0] < 0xFF
        header += byte
        if not is_marker or 0xD0 <= byte[0] < _START_OF_SCAN:  # these have no segment
            continue
        length = file.read(2)
        segment = bytearray(file.read(max(int.from_bytes(length) - 2, 0)))
        if byte[0] in _START_OF_FRAME and len(segment) >= 5:
            height, width = struct.unpack_from(">2H", segment, 1)
            struct.pack_into(">2H", segment, 1, 1, 1)
            size = width, height
        header += length + segment
        if byte[0] == _START_OF_SCAN:
            break
    return bytes(header), size


def _png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the kind and length of each chunk, with the file at its content."""
    position = file.seek(len(_PNG_SIGNATURE))
    while len(header := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        yield kind, length
        if kind == b"IEND":
            return
        position = file.seek(position + len(header) + length + _CHECKSUM_BYTES)


def _without_notes(file: BinaryIO) -> bytes:
    """Return a PNG's pixels alone; libpng logs a warning for many a colour profile."""
    parts = [_PNG_SIGNATURE]
    for kind, length in _png_chunks(file):
        if kind in (b"IHDR", b"tRNS", b"IDAT", b"IEND"):
            parts += length.to_bytes(4), kind, file.read(length + _CHECKSUM_BYTES)
    return b"".join(parts)


def _find_png_exif(file: BinaryIO) -> dict[str, Any]:
    """Find EXIF wherever it stands; past the pixels, Pillow must decode them first."""
    keyword = _EXIF_KEYWORD.encode() + b"\0"
    found: dict[str, Any] = {}
    for kind, length in _png_chunks(file):
        if kind not in (b"eXIf", b"tEXt", b"zTXt") or length > _MAX_EXIF_BYTES:
            continue
        data = file.read(length)
        if kind == b"eXIf":
            found["exif"] = data
        elif data.startswith(keyword):
            text = data.removeprefix(keyword)
            if kind == b"zTXt":  # one byte names the compression
                text = zlib.decompressobj().decompress(text[1:], _MAX_EXIF_BYTES)
            found[_EXIF_KEYWORD] = text.decode("latin-1")
    return found


def _webp_chunks(file: BinaryIO) -> Iterator[bytes]:
    """Yield the kind of each chunk, those within an animation's frames included."""
    position = file.seek(12)
    while len(header := file.read(8)) == 8:
        kind, length = struct.unpack("<4sI", header)
        yield kind
        # A frame has 16 bytes of its own before its chunks. Chunks start at even bytes.
        skipped = 16 if kind == b"ANMF" else length + length % 2
        position = file.seek(position + len(header) + skipped)

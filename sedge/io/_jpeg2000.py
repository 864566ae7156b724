"""JPEG 2000, as satellites and archives use it: any depth, and any number of bands."""

from __future__ import annotations

import struct
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import numpy as np

from sedge.io._calibration import read_calibration
from sedge.io._picture import Decoder, Picture, cmyk_to_rgb, split_alpha

# GeoJP2 keeps a GeoTIFF of one pixel in a box with this id.
_GEOJP2 = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_CMYK, _GREY = 12, 17  # colour spaces of the "colr" box
_OPACITY = 1  # a type of band in the "cdef" box
_START, _SIZE, _CODING_STYLE = b"\xff\x4f", 0xFF51, 0xFF52  # markers
# The two markers that are read stand within this, even for thousands of bands.
_HEADER_BYTES = 2**16


class Jpeg2000Decoder(Decoder):
    """Decode with imagecodecs; Pillow would shift the values and drop bands."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        is_bare = file.read(2) == _START
        file.seek(0)
        self._boxes = {} if is_bare else _read_boxes(file)
        codestream = file.read(_HEADER_BYTES)
        self._is_lossy = is_irreversible(codestream)
        size = _find_marker(codestream, _SIZE)
        right, bottom, left, top = struct.unpack_from(">4I", size, 2)
        n_bands, depth = struct.unpack_from(">HB", size, 34)
        self._is_signed, self._bits = bool(depth & 0x80), (depth & 0x7F) + 1
        self.shapes = [(bottom - top, right - left, n_bands)]
        if _GEOJP2 in self._boxes:
            import tifffile

            with tifffile.TiffFile(BytesIO(self._boxes[_GEOJP2])) as tiff:
                self.calibration = read_calibration(tiff)

    def decode(self, page: int) -> Picture:
        from imagecodecs import jpeg2k_decode

        self._file.seek(0)
        samples = np.atleast_3d(jpeg2k_decode(self._file.read()))
        space = int.from_bytes(self._boxes.get(b"colr", b"")[3:7])
        if space == _CMYK and samples.shape[2] == 4:
            samples = cmyk_to_rgb(samples)
        n_bands = samples.shape[2]
        # With a palette, the depth is that of the indices, which are applied by now.
        is_narrow = self._bits < 8 * samples.itemsize and b"pclr" not in self._boxes
        picture = Picture(
            samples,
            is_rgb=n_bands == 3 or (n_bands > 3 and space != _GREY),
            max_value=2**self._bits - 1 if is_narrow and not self._is_signed else None,
            is_lossy=self._is_lossy,
            alpha_may_be_data=True,
        )
        definitions = self._boxes.get(b"cdef", b"")[2:]
        for band, meaning, _ in struct.iter_unpack(">3H", definitions):
            if meaning == _OPACITY and n_bands > 1:
                picture = split_alpha(picture, band)
                return replace(picture, is_rgb=picture.is_rgb and n_bands > 3)
        return picture


def is_irreversible(codestream: bytes) -> bool:
    """Tell whether a codestream uses the 9-7 wavelet, which is always lossy."""
    return _find_marker(codestream, _CODING_STYLE)[9] == 0


def _find_marker(codestream: bytes, wanted: int) -> bytes:
    """Return the parameters of a marker in the main header."""
    position = len(_START)
    while position + 4 <= len(codestream):
        marker, length = struct.unpack_from(">2H", codestream, position)
        if marker == wanted:
            return codestream[position + 4 : position + 2 + length]
        position += 2 + length
    raise ValueError("it is damaged or cut off")


def _read_boxes(file: BinaryIO) -> dict[bytes, bytes]:
    """Read the boxes before the codestream, and leave the file at its start."""
    boxes: dict[bytes, bytes] = {}
    while len(header := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        if length == 1:  # the length follows in 64 bits
            length = int.from_bytes(file.read(8)) - 8
        if kind == b"jp2c":
            return boxes
        if kind == b"jp2h":  # holds further boxes, and nothing else
            continue
        content = file.read(max(length - len(header), 0))
        if kind == b"uuid":
            kind, content = content[:16], content[16:]
        boxes.setdefault(kind, content)
    raise ValueError("it is damaged or cut off")

"""Decompress a TIFF page, with what single codecs need beyond tifffile's call."""

from __future__ import annotations

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from sedge.io._jpeg2000 import is_irreversible

JPEG_CODECS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_LIBVIPS_JPEG_2000 = 33004
_JPEG_2000_CODECS = (33003, _LIBVIPS_JPEG_2000, 33005, 34712)
FAX_CODECS = (2, 3, 4)  # CCITT's run lengths, Group 3 and Group 4


class FaxReader:
    """Decode CCITT with Pillow, as the imagecodecs that has it needs NumPy 2."""

    def __init__(self, tiff: Any) -> None:
        self._file = tiff.filehandle
        self._image: Any = None

    def decode(self, plane: Any) -> NDArray[np.bool_]:
        """Return the stored bits of one TIFF page."""
        from PIL import ExifTags, Image, TiffImagePlugin

        if self._image is None:
            self._file.seek(0)
            self._image = TiffImagePlugin.TiffImageFile(BytesIO(self._file.read()))
        image, tags = self._image, plane.keyframe
        image.seek(plane.index)
        if image.tile:  # not decoded yet
            # The caller applies the orientation, and has applied its limit on size.
            image.getexif().pop(ExifTags.Base.Orientation, None)
            image.im = Image.new("1", (tags.imagewidth, tags.imagelength)).im
        is_white = np.asarray(image.convert("L")) > 0
        return ~is_white if tags.photometric == PHOTOMETRIC.MINISWHITE else is_white


def check_codec(page: Any) -> None:
    """Refuse the compressed pages whose values cannot be trusted or decoded."""
    is_rgb = page.photometric == PHOTOMETRIC.RGB
    if page.compression == _LIBVIPS_JPEG_2000 and is_rgb and is_lossy(page):
        raise ValueError(
            "it is compressed with libvips's lossy JPEG 2000, which may hold YCbCr "
            "where it declares RGB; save it with another compression"
        )
    has_alpha = page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,)
    is_interleaved = page.planarconfig == PLANARCONFIG.CONTIG
    is_lerc = page.compression == COMPRESSION.LERC
    if is_lerc and has_alpha and is_interleaved and page.dtype == np.uint8:
        raise ValueError(
            "LERC keeps its alpha band apart, where tifffile does not read it; save "
            "it with another compression"
        )


def is_lossy(page: Any) -> bool:
    """Tell whether a page's compression has changed its values."""
    if page.compression not in (*_JPEG_2000_CODECS, COMPRESSION.WEBP):
        return page.compression in JPEG_CODECS
    largest = int(np.argmax(page.databytecounts))  # a sparse file has empty tiles
    page.parent.filehandle.seek(page.dataoffsets[largest])
    data = page.parent.filehandle.read(page.databytecounts[largest])
    if page.compression == COMPRESSION.WEBP:
        return bool(data[12:16] != b"VP8L")
    return is_irreversible(data[data.find(b"\xff\x4f\xff\x51") :])


def decode_plane(plane: Any, nodata: float | None) -> NDArray[Any]:
    """Return the stored samples of one TIFF page."""
    tags = plane.keyframe  # pages of a series share the tags of its first
    if tags.compression in JPEG_CODECS and tags.planarconfig == PLANARCONFIG.SEPARATE:
        # Each band is a grey JPEG, which tifffile would try to decode as RGB.
        tags.photometric = PHOTOMETRIC.MINISBLACK
    if nodata is not None and tags.dtype.kind == "f":
        # What fills the tiles that a sparse file leaves out. tifffile falls back to 0
        # for the lowest float32, which is GDAL's usual choice.
        with np.errstate(over="ignore"):
            tags.nodata = tags.dtype.type(nodata)
    samples = plane.asarray(maxworkers=1)
    if tags.compression == COMPRESSION.LERC and samples.dtype.kind == "f":
        _restore_lerc_nan(plane, samples.reshape(tags.shaped))
    return samples


def _restore_lerc_nan(plane: Any, samples: NDArray[Any]) -> None:
    """Put back NaN, which LERC keeps in a mask that tifffile does not apply."""
    from imagecodecs import lerc_decode

    file = plane.parent.filehandle
    for data, index in file.read_segments(plane.dataoffsets, plane.databytecounts):
        is_valid: Any = None if data is None else lerc_decode(data, masks=True)[1]
        if is_valid is not None:
            _, (band, _, top, left, _), _ = plane.keyframe.decode(None, index)
            height, width = is_valid.shape[-2:]
            tile = samples[band, 0, top : top + height, left : left + width]
            is_valid = is_valid.reshape(-1, height, width).all(axis=0)
            tile[~is_valid[: tile.shape[0], : tile.shape[1]]] = np.nan

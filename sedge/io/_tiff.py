"""TIFF, as cameras, microscopes and geographic tools write it."""

from __future__ import annotations

from math import prod
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ._picture import Decoder, Picture, cmyk_to_rgb, has_bands_last, valid_orientation

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_COLOUR_SPACES = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.MASK,
)
_PREVIEWS = ("thumbnail", "label", "macro", "overview")
# Narrower than this, the pages of a file with unnamed axes are the rows of one image.
_MAX_UNNAMED_BANDS = 32


class TiffDecoder(Decoder):
    """Make bands of a TIFF's channels and samples, and pages of its other axes."""

    # tifffile and GDAL call a fourth band alpha by default, even infrared or depth.
    may_mistag_alpha = True

    def __init__(self, file: BinaryIO) -> None:
        self._tiff = tifffile.TiffFile(file)
        self._pages: list[tuple[Any, NDArray[np.intp]]] = []
        self.shapes = []
        for index, series in enumerate(self._tiff.series):
            first = series.keyframe
            is_preview = (
                first.is_reduced or first.is_mask or series.name.lower() in _PREVIEWS
            )
            if index == 0 or not is_preview:
                self._add(series)
        if not self.shapes:
            raise ValueError("it holds no image")
        self.orientation = valid_orientation(
            self._tiff.pages.first.tags.valueof("Orientation", 1)
        )

    def _add(self, series: Any) -> None:
        """Note, for each page of a series, the planes that hold its bands."""
        first = series.keyframe
        n_planes = series.size // first.size
        if n_planes > self._tiff.filehandle.size:
            raise ValueError("it declares more pages than it can hold")
        planes = np.arange(n_planes)
        if _is_saved_row_by_row(series):
            self.shapes.append(series.shape)
            self._pages.append((series, planes))
            return
        outer = series.axes[
            : min(series.axes.index(axis) for axis in "YXS" if axis in series.axes)
        ]
        if "C" in outer and prod(series.shape[: len(outer)]) == n_planes:
            planes = np.moveaxis(
                planes.reshape(series.shape[: len(outer)]), outer.index("C"), -1
            )
            planes = planes.reshape(-1, planes.shape[-1])
        else:
            planes = planes[:, None]
        shape = (
            first.imagelength,
            first.imagewidth,
            first.samplesperpixel * planes.shape[1],
        )
        if first.imagedepth > 1:
            raise ValueError(
                "it is tiled in three dimensions; save it with one slice a page"
            )
        self.shapes += [shape] * len(planes)
        self._pages += [(series, each) for each in planes]

    def decode(self, page: int) -> Picture:
        series, planes = self._pages[page]
        first = series.keyframe
        if _is_saved_row_by_row(series):
            return Picture(series.asarray())
        space = first.photometric
        if space == PHOTOMETRIC.YCBCR and first.compression in _JPEG:
            space = PHOTOMETRIC.RGB  # the JPEG decoder converts it
        if space not in _COLOUR_SPACES:
            name = getattr(space, "name", space)
            raise ValueError(f"its colour space is {name}; save it as RGB or grey")
        bands = [self._read_plane(series, int(plane)) for plane in planes]
        if len(bands) > 1:
            return Picture(np.concatenate(bands, axis=2))
        pixels, alpha = _split_alpha(bands[0], first)
        palette = None
        # In ImageJ's and Zeiss's files the palette only tints a measurement for
        # display.
        if space == PHOTOMETRIC.PALETTE and not (
            self._tiff.is_imagej or self._tiff.is_lsm
        ):
            table = first.colormap.T
            palette = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        elif space == PHOTOMETRIC.SEPARATED and pixels.shape[2] == 4:
            pixels = cmyk_to_rgb(pixels)
        elif first.bitspersample in (2, 4):
            pixels = pixels * np.uint8(255 // (2**first.bitspersample - 1))
        if pixels.dtype.kind == "f" and "GDAL_NODATA" in first.tags:
            pixels[pixels == float(first.tags["GDAL_NODATA"].value)] = np.nan
        return Picture(
            pixels,
            alpha,
            palette,
            space == PHOTOMETRIC.MINISWHITE,
            first.compression in _JPEG,
        )

    def _read_plane(self, series: Any, plane: int) -> NDArray[Any]:
        first = series.keyframe
        if series.is_truncated:  # one header, then every plane; ImageJ's form past 4 GB
            self._tiff.filehandle.seek(series.dataoffset + plane * first.nbytes)
            samples = self._tiff.filehandle.read_array(
                self._tiff.byteorder + first.dtype.char, first.size
            )
        elif series[plane] is None:
            raise ValueError(
                f"its plane {plane} is missing, or in a file that is not beside it"
            )
        else:
            samples = series[plane].asarray(maxworkers=1)
        n_separate, _, height, width, _ = first.shaped
        samples = samples.reshape(n_separate, height, width, -1)
        return np.moveaxis(samples, 0, -1).reshape(height, width, -1)


def _is_saved_row_by_row(series: Any) -> bool:
    """Recognise what `tifffile.imwrite` makes of (H, W, C) with 2 or 5+ bands."""
    return bool(
        series.axes == "QYX"
        and has_bands_last(series.shape)
        and series.shape[2] <= _MAX_UNNAMED_BANDS
    )


def _split_alpha(
    samples: NDArray[Any], page: Any
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    first_extra = samples.shape[2] - len(page.extrasamples)
    for band, meaning in enumerate(page.extrasamples, first_extra):
        if meaning != EXTRASAMPLE.UNSPECIFIED:
            return np.delete(samples, band, axis=2), samples[..., band]
    return samples, None

"""TIFF, as cameras, microscopes and geographic tools write it."""

from __future__ import annotations

from math import prod
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from sedge.io._picture import (
    Decoder,
    Picture,
    cmyk_to_rgb,
    has_bands_last,
    valid_orientation,
)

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
        self._tiff = tiff = tifffile.TiffFile(file)
        self._pages = [
            (series, planes)
            for series in _main_series(tiff)
            for planes in _planes_by_page(series, tiff.filehandle.size)
        ]
        if not self._pages or _is_cut_off(tiff):
            raise ValueError("it is cut off, and pages are missing")
        if tiff.series[0].kind == "generic":  # tifffile has grouped the pages by size
            self._pages.sort(key=lambda page: page[0][int(page[1][0])].treeindex)
        self.shapes = [_page_shape(*page) for page in self._pages]
        self.orientation = valid_orientation(
            tiff.pages.first.tags.valueof("Orientation", 1)
        )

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


def _main_series(tiff: Any) -> list[Any]:
    """List the series, without previews, masks and the lower levels of pyramids."""
    # Without metadata, tifffile takes any page of half the size for a pyramid's level.
    found = [
        level
        for series in tiff.series
        for level in (series.levels if series.kind == "generic" else [series])
    ]
    return [
        series
        for series in found
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and series.name.lower() not in _PREVIEWS
    ] or found[:1]


def _planes_by_page(series: Any, file_size: int) -> NDArray[np.intp]:
    """Return, for each page of a series, the planes that hold its bands."""
    if series.keyframe.imagedepth > 1:
        raise ValueError("it is tiled in three dimensions; save one slice a page")
    n_planes = series.size // series.keyframe.size
    if n_planes > file_size:
        raise ValueError("it declares more pages than it can hold")
    planes = np.arange(n_planes)
    if _is_saved_row_by_row(series):
        return planes[None]
    outer_shape = series.shape[: len(series.axes.rstrip("YXS"))]
    channel_axis = series.axes.find("C", 0, len(outer_shape))
    if channel_axis < 0 or prod(outer_shape) != n_planes:
        return planes[:, None]
    planes = np.moveaxis(planes.reshape(outer_shape), channel_axis, -1)
    return planes.reshape(-1, outer_shape[channel_axis])


def _page_shape(series: Any, planes: NDArray[np.intp]) -> tuple[int, int, int]:
    if _is_saved_row_by_row(series):
        return series.shape
    first = series.keyframe
    return first.imagelength, first.imagewidth, first.samplesperpixel * len(planes)


def _is_cut_off(tiff: Any) -> bool:
    """Tell whether pages are lost, which tifffile only logs."""
    if tiff.is_imagej and tiff.series[0].kind == "generic":
        return bool(tiff.imagej_metadata.get("images", 1) > len(tiff.pages))
    if tiff.series[0].kind not in ("generic", "uniform", "shaped"):
        return False  # the metadata lists the planes, and a missing one fails to decode
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return bool(
        tiff.filehandle.read(4 + 4 * tiff.is_bigtiff) not in (bytes(4), bytes(8))
    )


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

"""TIFF, as cameras, microscopes and geographic tools write it."""

from __future__ import annotations

import re
from dataclasses import replace
from math import prod
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sedge._checks._images import full_scale
from sedge.io._axes import Naming
from sedge.io._calibration import read_calibration
from sedge.io._picture import (
    Decoder,
    Picture,
    cmyk_to_rgb,
    split_alpha,
    valid_orientation,
)
from sedge.io._tiff_codecs import (
    FAX_CODECS,
    JPEG_CODECS,
    FaxReader,
    check_codec,
    decode_plane,
    is_lossy,
)
from sedge.io._tiff_layout import find_layout, is_cut_off, main_series

_COLOUR_SPACES = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.MASK,
)


class TiffDecoder(Decoder):
    """Make bands of a TIFF's channels and samples, and pages of its other axes."""

    def __init__(self, file: BinaryIO, naming: Naming) -> None:
        self._tiff = tiff = tifffile.TiffFile(file)
        fax = FaxReader(tiff)
        found = [_Series(tiff, series, naming, fax) for series in main_series(tiff)]
        if not found or is_cut_off(tiff):
            raise ValueError("it is cut off, and pages are missing")
        self._pages = [
            (series, page) for series in found for page in range(series.layout.n_pages)
        ]
        if len(found) == 1:
            self.stack = found[0].layout.stack
        elif tiff.series[0].kind == "generic":  # tifffile has grouped pages by size
            self._pages.sort(key=lambda each: each[0].position(each[1]))
        elif tiff.is_ome:
            self.has_several_stacks = len(self._pages) > len(found)
        self.shapes = [series.layout.page_shape for series, _ in self._pages]
        self.is_ome = tiff.is_ome
        self.calibration = read_calibration(tiff)
        tag = tiff.pages.first.tags.valueof("Orientation", 1)
        self.orientation = valid_orientation(tag)

    def decode(self, page: int) -> Picture:
        series, index = self._pages[page]
        picture = series.decode(index)
        mask = self._find_mask() if len(self._pages) == 1 else None
        if mask is None:
            return picture
        return picture.with_missing(mask.asarray(maxworkers=1) == 0)

    def _find_mask(self) -> Any:
        """Find the page in which GDAL marks the valid pixels of the image."""
        for series in self._tiff.series:
            first = series.keyframe
            if first.is_mask and first.shape == self.shapes[0][:2]:
                return first
        return None


class _Series:
    """An array that is stored as TIFF pages of one size, here called planes."""

    def __init__(self, tiff: Any, series: Any, naming: Naming, fax: FaxReader) -> None:
        self._fax = fax
        self._tiff, self._series, self._first = tiff, series, series.keyframe
        self.layout = find_layout(tiff, series, naming)
        self._space = self._first.photometric
        self._nodata = _read_nodata(self._first)
        # The leading axes count planes, and the others lie within a plane.
        shape, n_planes = self.layout.shape, series.size // self._first.size
        self._n_outer = next(
            n for n in range(len(shape) + 1) if prod(shape[:n]) == n_planes
        )
        self._planes = np.arange(n_planes).reshape(shape[: self._n_outer])
        self._held: tuple[tuple[slice, ...], NDArray[Any]] | None = None

    def position(self, page: int) -> Any:
        """Return a key that sorts pages as they stand in the file."""
        planes = self._planes[self.layout.locate(page)[: self._n_outer]]
        return self._series[int(planes.min())].treeindex

    def decode(self, page: int) -> Picture:
        """Read a page, and apply what the tags say about its samples."""
        first = self._first
        space = self._check_colour_space()
        check_codec(first)
        samples = self._read_page(page)
        bits = first.bitspersample
        is_narrow = samples.dtype.kind == "u" and isinstance(bits, int)
        is_narrow = is_narrow and bits < 8 * samples.itemsize
        # Tags describe the samples of one plane, unless the axes were named anew.
        is_as_tagged = samples.shape[2] == first.samplesperpixel
        picture = Picture(
            samples,
            is_rgb=space == PHOTOMETRIC.RGB and is_as_tagged,
            max_value=2**bits - 1 if is_narrow else self._significant_max(samples),
            is_lossy=is_lossy(first),
        )
        if is_as_tagged:
            picture = _take_alpha(picture, first.extrasamples)
        if self._nodata is not None:
            picture = picture.with_nodata(self._nodata)

        if space == PHOTOMETRIC.MINISWHITE:
            if samples.dtype != bool:
                return replace(picture, white_is_zero=True)
            # tifffile tags any boolean array so, whatever True stands for.
            if first.software != "tifffile.py":
                return replace(picture, pixels=~picture.pixels)
        if space == PHOTOMETRIC.SEPARATED and picture.pixels.shape[2] == 4:
            return replace(picture, pixels=cmyk_to_rgb(picture.pixels), is_rgb=True)
        # In ImageJ's and Zeiss's files a palette only tints a measurement for display.
        is_tint = self._tiff.is_imagej or self._tiff.is_lsm
        if space == PHOTOMETRIC.PALETTE and is_as_tagged and not is_tint:
            table = first.colormap.T
            palette = table >> 8 if table.max() > 255 else table
            return replace(picture, palette=palette.astype(np.uint8))
        return picture

    def _check_colour_space(self) -> Any:
        first, space = self._first, self._space
        if space == PHOTOMETRIC.YCBCR and first.compression in JPEG_CODECS:
            return PHOTOMETRIC.RGB  # the JPEG decoder converts it
        if space not in _COLOUR_SPACES:
            name = getattr(space, "name", space)
            raise ValueError(f"its colour space is {name}; save it as RGB or grey")
        return space

    def _significant_max(self, samples: NDArray[Any]) -> int | None:
        """Return the top of the range that OME declares, if the values keep to it."""
        if not self._tiff.is_ome or samples.dtype != np.uint16:
            return None
        found = re.search(r'SignificantBits="(\d\d?)"', self._tiff.ome_metadata)
        highest = 2 ** int(found[1]) - 1 if found else 0
        return highest if 0 < highest < 65535 and samples.max() <= highest else None

    def _read_page(self, page: int) -> NDArray[Any]:
        where = self.layout.locate(page)
        outer, inner = where[: self._n_outer], where[self._n_outer :]
        if self._held is not None and self._held[0] == outer:
            block = self._held[1]
        else:
            block = self._read_planes(np.asarray(self._planes[outer]))
        cut = block[(slice(None),) * self._n_outer + inner]
        if cut.size < block.size:  # other pages lie in the same planes
            self._held, cut = (outer, block), cut.copy()
        return self.layout.arrange(cut)

    def _read_planes(self, planes: NDArray[np.intp]) -> NDArray[Any]:
        shape = planes.shape + self.layout.shape[self._n_outer :]
        if planes.size == 1:
            return self._read_plane(planes.item()).reshape(shape)
        if planes.size == self._planes.size and self._series.dataoffset is not None:
            return self._series.asarray().reshape(shape)  # one read for them all
        return np.stack([self._read_plane(int(p)) for p in planes.flat]).reshape(shape)

    def _read_plane(self, index: int) -> NDArray[Any]:
        series, first, file = self._series, self._first, self._tiff.filehandle
        if series.is_truncated:  # one header, then every plane; ImageJ's form past 4 GB
            file.seek(series.dataoffset + index * first.nbytes)
            return file.read_array(self._tiff.byteorder + first.dtype.char, first.size)
        plane = series[index]
        if plane is None:
            raise ValueError(
                f"its plane {index} is missing, or in a file that is not beside it"
            )
        if first.compression in FAX_CODECS:
            return self._fax.decode(plane)
        return decode_plane(plane, self._nodata)


def _read_nodata(page: Any) -> float | None:
    try:
        return float(page.tags.valueof("GDAL_NODATA", "").replace(",", "."))
    except ValueError:
        return None


def _take_alpha(picture: Picture, extra_samples: tuple[int, ...]) -> Picture:
    """Split off the first band that is tagged as alpha, if there is one."""
    first_extra = picture.pixels.shape[2] - len(extra_samples)
    for band, meaning in enumerate(extra_samples, first_extra):
        if meaning == EXTRASAMPLE.UNASSALPHA:
            return replace(split_alpha(picture, band), alpha_may_be_data=True)
        if meaning == EXTRASAMPLE.ASSOCALPHA:
            return _unpremultiply(split_alpha(picture, band))
    return picture


def _unpremultiply(picture: Picture) -> Picture:
    """Recover the colours that were stored multiplied by their opacity."""
    pixels, alpha = picture.pixels, picture.alpha
    assert alpha is not None
    opacity = np.divide(alpha, full_scale(alpha.dtype), dtype=np.float32)[..., None]
    colours = pixels / np.where(opacity > 0, opacity, 1)
    if pixels.dtype.kind != "f":
        colours = np.rint(colours).clip(
            0, picture.max_value or full_scale(pixels.dtype)
        )
    return replace(picture, pixels=colours.astype(pixels.dtype))

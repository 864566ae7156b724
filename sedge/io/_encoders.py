"""Encode checked arrays in each format, with the geometry of their source."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedWriter, FileIO, UnsupportedOperation
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sedge._storage._atomic import PathLike, atomic_write
from sedge.io._calibration import METRES, geotiff_tags
from sedge.io._header import Header

#: The extensions of TIFF, the one format that holds stacks and georeferences.
TIFF_SUFFIXES = (".tif", ".tiff")

# Classic TIFF ends at 4 GB. The margin is for tags, and data that does not compress.
_CLASSIC_TIFF_BYTES = 2**32 - 2**28
_IMAGEJ_DTYPES = (np.uint8, np.uint16, np.int16, np.float32)
# OME spells units with their symbols, and knows no others.
_OME_UNITS: dict[str | None, str] = {unit: unit for unit in METRES}
_OME_UNITS |= {"um": "µm", "inch": "in", None: "pixel"}
# High enough that thin lines gain no visible halo.
_JPEG_QUALITY = 95
_NODATA_TAG = 42113  # GDAL's
_PNG_HEADER_BYTES = 33  # the signature and the first chunk


class _CheckedFile(BufferedWriter):
    """A file that hides its descriptor, so that every write goes through Python.

    Given a descriptor, Pillow and NumPy write to it from C, and can miss that a
    full disk took only part of the last block.
    """

    def fileno(self) -> int:
        raise UnsupportedOperation("fileno")


@contextmanager
def _create(path: PathLike) -> Iterator[BinaryIO]:
    with atomic_write(path) as partial, _CheckedFile(FileIO(str(partial), "w")) as file:
        yield file


def write_array(
    path: PathLike,
    array: NDArray[Any],
    variable: str,
    like: Header | None,
    nodata: float | None = None,
) -> None:
    """Write one array in the format that the extension names."""
    suffix = Path(path).suffix.lower()
    if suffix in TIFF_SUFFIXES:
        write_tiff(path, iter([array]), 1, like, nodata)
        return
    with _create(path) as file:
        if suffix == ".png":
            _write_png(file, array, _pixels_per_metre(like))
        elif suffix == ".npy":
            np.save(file, array, allow_pickle=False)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(file, {variable: array}, do_compression=True)
        else:
            _write_with_pillow(file, array, suffix, _pixels_per_metre(like))


def write_tiff(
    path: PathLike,
    pages: Iterator[NDArray[Any]],
    n_pages: int | None,
    like: Header | None,
    nodata: float | None = None,
) -> None:
    """Write pages as they come, as one array with named axes if `like` has them."""
    import tifffile

    with _create(path) as file:
        first = next(pages, None)
        if first is None:
            raise ValueError("pages is empty. Pass at least one page.")
        pages = chain([first], pages)
        is_big = n_pages is None or n_pages * first.nbytes > _CLASSIC_TIFF_BYTES
        dialect = _choose_dialect(first, like, is_big)
        geometry = _geometry_options(like, dialect)
        if nodata is not None:
            tag = (_NODATA_TAG, "s", 0, f"{nodata:.17g}", False)
            geometry.setdefault("extratags", []).append(tag)
        with tifffile.TiffWriter(
            file, bigtiff=is_big, imagej=dialect == "imagej", ome=dialect == "ome"
        ) as tiff:
            if like is None or dialect is None:
                for page in pages:
                    tiff.write(page, metadata=None, **_page_options(page), **geometry)
                return
            tiff.write(
                _all_alike(pages, first),
                shape=like.stack_shape + first.shape,
                dtype=first.dtype,
                metadata=_describe_stack(like, first, dialect),
                **_page_options(first),
                **geometry,
            )
            next(pages, None)  # tifffile stops at the last page; let the source end


def _choose_dialect(
    page: NDArray[Any], like: Header | None, is_big: bool
) -> str | None:
    """Choose the kind of description that can hold the source's axes and unit."""
    if like is None or len(set(like.shapes)) > 1:
        return None
    axes = like.stack_axes
    # TIFF's own tags hold a resolution in inches or centimetres, or a georeference.
    has_own_unit = like.unit not in (None, "inch", "cm") and like.georeference is None
    if axes in ("", "Q") and not (has_own_unit or like.is_ome):
        return None
    if axes != "Q" and not set(axes) <= set("TZ"):
        return "tifffile"
    is_rgb = page.shape[2:] == (3,) and page.dtype == np.uint8
    is_plain = page.ndim == 2 and page.dtype in _IMAGEJ_DTYPES
    if (is_plain or is_rgb) and axes != "ZT" and not (is_big or like.is_ome):
        return "imagej"
    return "ome"


def _describe_stack(like: Header, page: NDArray[Any], dialect: str) -> dict[str, Any]:
    """Return tifffile's ``metadata`` for a stack like the source."""
    # ImageJ and OME have no unnamed axis, and show a plain stack as slices.
    axes = "Z" if like.stack_axes == "Q" else like.stack_axes
    notes: dict[str, Any] = {"axes": axes + "YXS"[: page.ndim]}
    if dialect == "imagej":
        notes["unit"] = like.unit and "".join(
            each if " " <= each <= "~" else f"\\u{ord(each):04X}" for each in like.unit
        )
        # Beside a unit, no spacing would mean one of 1. An unknown one is written as 0.
        depth = like.z_spacing or (0 if like.unit and "Z" in axes else None)
        notes |= {"spacing": depth, "finterval": like.frame_interval}
    elif dialect == "ome":
        notes["TimeIncrement"] = like.frame_interval
        height, width = like.pixel_size or (None, None)
        # A map's unit may be unknown, but it is not the pixel.
        has_unit = like.unit in _OME_UNITS and (like.unit or not like.georeference)
        for axis, size in zip("XYZ", (width, height, like.z_spacing), strict=True):
            if size is not None and has_unit:
                notes[f"PhysicalSize{axis}"] = size
                notes[f"PhysicalSize{axis}Unit"] = _OME_UNITS[like.unit]
    return {key: value for key, value in notes.items() if value is not None}


def _geometry_options(like: Header | None, dialect: str | None) -> dict[str, Any]:
    """Return tifffile's options for the source's georeference or pixel size."""
    if like is not None and like.georeference is not None:
        return {"extratags": [(*tag, False) for tag in geotiff_tags(like.georeference)]}
    if like is None or like.pixel_size is None:
        return {}
    height, width = like.pixel_size
    if dialect == "imagej":  # its description names the unit
        return {"resolution": (1 / width, 1 / height), "resolutionunit": "NONE"}
    if like.unit == "inch":
        return {"resolution": (1 / width, 1 / height), "resolutionunit": "INCH"}
    density = _pixels_per_metre(like)
    if density is None:
        return {}
    per_centimetre = density[0] / 100, density[1] / 100
    return {"resolution": per_centimetre, "resolutionunit": "CENTIMETER"}


def _page_options(page: NDArray[Any]) -> dict[str, Any]:
    options: dict[str, Any] = {
        "photometric": "rgb" if page.shape[2:] == (3,) else "minisblack",
        "planarconfig": "contig" if page.ndim == 3 else None,
    }
    if page.dtype.kind != "f":  # floats hardly shrink
        options |= {"compression": "zlib", "compressionargs": {"level": 1}}
    return options


def _all_alike(
    pages: Iterator[NDArray[Any]], first: NDArray[Any]
) -> Iterator[NDArray[Any]]:
    for page in pages:
        if (page.shape, page.dtype) != (first.shape, first.dtype):
            raise ValueError(
                "The pages of a stack with axes must be alike, but one is "
                f"{first.dtype} of shape {first.shape} and another {page.dtype} of "
                f"shape {page.shape}."
            )
        yield np.ascontiguousarray(page)


def _pixels_per_metre(like: Header | None) -> tuple[float, float] | None:
    """Return the source's resolution across and down, unless it is a map's."""
    if like is None or like.georeference is not None:
        return None
    if like.pixel_size is None or like.unit not in METRES:
        return None
    height, width = like.pixel_size
    return 1 / (width * METRES[like.unit]), 1 / (height * METRES[like.unit])


def _write_png(
    file: BinaryIO, pixels: NDArray[Any], density: tuple[float, float] | None
) -> None:
    from imagecodecs import PNG, png_encode

    # On edge maps this is as small as zlib's default search, and ten times as fast.
    encoded = png_encode(
        np.ascontiguousarray(pixels),
        level=1,
        strategy=PNG.STRATEGY.RLE,
        filter=PNG.FILTER.PAETH,
    )
    data = memoryview(encoded)
    file.write(data[:_PNG_HEADER_BYTES])
    if density is not None and all(1 <= each < 2**31 for each in density):
        content = struct.pack(">2I?", round(density[0]), round(density[1]), True)
        chunk = b"pHYs" + content
        file.write(len(content).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4))
    file.write(data[_PNG_HEADER_BYTES:])


def _write_with_pillow(
    file: BinaryIO,
    pixels: NDArray[Any],
    suffix: str,
    density: tuple[float, float] | None,
) -> None:
    from PIL import Image

    options: dict[str, Any] = {"quality": _JPEG_QUALITY}
    if density is not None:
        dpi = [each * METRES["inch"] for each in density]
        if all(1 <= each < 2**16 for each in dpi):  # what JPEG's field holds
            options["dpi"] = tuple(dpi)
    Image.fromarray(pixels).save(file, "BMP" if suffix == ".bmp" else "JPEG", **options)

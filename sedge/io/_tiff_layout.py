"""Which arrays a TIFF holds, and what their axes mean."""

from __future__ import annotations

import json
from typing import Any

from sedge.io._axes import Layout, Naming, ambiguous_axes, given_layout, has_bands_last

_PREVIEWS = ("thumbnail", "label", "macro", "overview")
# `tifffile.imwrite` saves (H, W, C) with 2 or 5+ bands as H pages of C columns. Pages
# up to this wide are read so, which covers multispectral cameras and no usual stack.
_MAX_UNNAMED_BANDS = 32


def main_series(tiff: Any) -> list[Any]:
    """List the series, without previews, masks and the lower levels of pyramids."""
    found: list[Any] = []
    for series in tiff.series:
        # Without metadata, tifffile takes any page of half the size for a level.
        found += series.levels if series.kind == "generic" else [series]
    return [series for series in found if not _is_auxiliary(series)] or found[:1]


def find_layout(tiff: Any, series: Any, naming: Naming) -> Layout:
    """Name the axes of a series: as the user says, or else as the file does."""
    first, shape = series.keyframe, tuple(series.shape)
    if first.imagedepth > 1:
        raise ValueError("it is tiled in three dimensions; save one slice a page")
    if series.size // first.size > tiff.filehandle.size:
        raise ValueError("it declares more pages than it can hold")
    if naming.axes is not None:
        return given_layout(shape, naming.axes)
    # tifffile calls a plain sequence of pages I.
    letters = series.axes.replace("I", "Q")
    if _is_bare_array(series):
        if naming.is_volume(shape):
            return Layout(shape, "QYX")
        outer = letters[:-3]
        if letters.endswith("SYX") and first.photometric.name == "RGB":
            # tifffile's default for (3, H, W) and (4, H, W), whatever they hold.
            raise ambiguous_axes(shape, as_pages=f"{outer}ZYX", as_bands=f"{outer}CYX")
        is_narrow = letters.endswith("QYX") and shape[-1] <= _MAX_UNNAMED_BANDS
        if is_narrow and has_bands_last(shape[-3:]):
            letters = f"{outer}YXC"
    if "Y" not in letters or "X" not in letters:
        raise ValueError(
            f"it holds an array of shape {shape} with the axes {letters}, which is no "
            "image, unless axes= (--axes) names its rows and columns"
        )
    return Layout(shape, letters)


def is_cut_off(tiff: Any) -> bool:
    """Tell whether pages are lost, which tifffile only logs."""
    kind = tiff.series[0].kind
    if tiff.is_imagej and kind == "generic":
        return bool(tiff.imagej_metadata.get("images", 1) > len(tiff.pages))
    if kind not in ("generic", "uniform", "shaped"):
        return False  # the metadata lists the planes, and a missing one fails to decode
    # The last page of a whole file points to no next one.
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    n_bytes = 8 if tiff.is_bigtiff else 4
    return bool(tiff.filehandle.read(n_bytes) != bytes(n_bytes))


def _is_auxiliary(series: Any) -> bool:
    first = series.keyframe
    return bool(first.is_reduced or first.is_mask or series.name.lower() in _PREVIEWS)


def _is_bare_array(series: Any) -> bool:
    """Tell whether tifffile saved an array without being told what its axes are."""
    if series.kind != "shaped" or series.keyframe.is_geotiff:
        return False
    description = series.keyframe.shaped_description
    if not description.startswith("{"):  # an older form, which names no axes
        return True
    # GDAL copies the description into files that it lays out anew.
    notes = json.loads(description)
    return "axes" not in notes and notes["shape"] == list(series.shape)

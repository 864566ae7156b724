"""Read volumes, with the size of their voxels, one time point at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._volume import Volume
from sedge._runtime._extras import import_extra
from sedge.io._alignment import check_nodata
from sedge.io._axes import Layout
from sedge.io._formats import ImageFile, Source, naming_file, open_image
from sedge.io._header import Header, header_of
from sedge.io._images import Alpha, check_alpha, read_declared
from sedge.io._stores import StoreDecoder

#: A volume of this many values is 4 GB in 16 bits, and several times that to segment.
MAX_VOXELS = 2**31


def read_volume(
    path: Source,
    *,
    time: int | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    nodata: float | None = None,
    lazy: bool = False,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_voxels: float | None = MAX_VOXELS,
) -> Volume:
    """Read a stack of slices as one volume, with the size of its voxels.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A TIFF, HDF5 or .npy file, a Zarr or OME-Zarr folder, or any other that
        `read_image` takes. A plain image is a volume of one slice.
    time : int, optional
        Which time point to read, counted from 0. Without it a recording is refused.
    spacing : (float, float, float), optional
        The depth, height and width of a voxel, in place of the file's. If neither
        gives them, voxels are cubes and have no unit.
    unit : str, optional
        The unit of `spacing`, such as "um".
    nodata : float, optional
        The value of missing voxels, in place of the file's.
    lazy : bool, default=False
        Whether to leave an HDF5 or Zarr array on disk, to be read in chunks.
    alpha, axes : str, optional
        As for `read_raster`. Three axes without names are ZYX, unless the last is
        short enough for colours.
    variable : str, optional
        Which array to read if there are several, such as "volumes/raw".
    max_voxels : int or None, default=2**31
        A volume with more values is refused, unless it is read lazily.

    Returns
    -------
    Volume

    See Also
    --------
    read_volumes : Read every time point.
    read_objects : Read the labels of a volume.

    Examples
    --------
    >>> import io, numpy as np, sedge, tifffile
    >>> file = io.BytesIO()
    >>> notes = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    >>> stack = np.zeros((5, 8, 8), np.uint8)
    >>> tifffile.imwrite(file, stack, imagej=True, resolution=(4, 4), metadata=notes)
    >>> sedge.io.read_volume(file)
    <Volume of shape (5, 8, 8), uint8, spacing (2, 0.25, 0.25)>
    """
    with open_volumes(path, axes, variable) as file:
        volume = _read(file, time, spacing, unit, lazy, alpha, max_voxels)
        return _with_nodata(volume, nodata, file)


def read_volumes(
    path: Source,
    *,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    nodata: float | None = None,
    lazy: bool = False,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_voxels: float | None = MAX_VOXELS,
) -> Iterator[Volume]:
    """Read the time points of a recording one at a time, each as a volume.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file or folder that `read_volume` takes.
    spacing, unit, nodata, lazy, alpha, axes, variable, max_voxels
        As for `read_volume`.

    Yields
    ------
    Volume
    """
    with open_volumes(path, axes, variable) as file:
        for time in range(len(pages_by_time(file))):
            volume = _read(file, time, spacing, unit, lazy, alpha, max_voxels)
            yield _with_nodata(volume, nodata, file)


def open_volumes(
    path: Source, axes: str | None, variable: str | None
) -> AbstractContextManager[ImageFile]:
    """Open a file of which the caller expects volumes."""
    return open_image(path, None, axes=axes, variable=variable, as_volume=True)


def pages_by_time(file: ImageFile) -> NDArray[np.intp]:
    """Return the number of each page, in an array of shape (time points, slices)."""
    header = header_of(file)
    letters = header.stack_axes.replace("Q", "Z")
    if letters not in ("", "T", "Z", "TZ", "ZT"):
        raise ValueError(
            f"The pages of {file.path} run along the axes {header.stack_axes}. Say "
            "which are time and depth, as in axes='TZYX' (--axes TZYX)."
        )
    if len(set(file.decoder.shapes)) > 1 or header.content != "pixels":
        raise ValueError(
            f"The pages of {file.path} are separate images, not slices of one size. "
            "Read them with sedge.io.read_pages."
        )
    if file.decoder.has_several_stacks:
        raise ValueError(
            f"{file.path} holds several stacks, such as the positions of a stage, and "
            "not one volume. Save each as a file of its own."
        )
    order: Any = "F" if letters == "ZT" else "C"
    return np.arange(file.n_pages).reshape(header.n_time_points, -1, order=order)


def choose_time(file: ImageFile, time: int | None) -> tuple[int, list[int]]:
    """Return the index of a time point, and its pages. None means the only one."""
    pages = pages_by_time(file)
    if time is None and len(pages) > 1:
        raise ValueError(
            f"{file.path} holds {len(pages)} time points. Choose one with time=, or go "
            "through them with sedge.io.read_volumes. If they are slices, pass "
            "axes='ZYX' (--axes ZYX)."
        )
    index = 0 if time is None else time
    if not isinstance(index, Integral) or not -len(pages) <= index < len(pages):
        raise ValueError(
            f"time must be a whole number from 0 to {len(pages) - 1} for {file.path}, "
            f"got {time!r}."
        )
    return int(index) % len(pages), pages[index].tolist()


def check_voxels(file: ImageFile, n_slices: int, max_voxels: float | None) -> None:
    """Refuse a volume that is too large to be held in memory."""
    n_values = n_slices * math.prod(file.decoder.shapes[0])
    if max_voxels is not None and n_values > max_voxels:
        raise ValueError(
            f"{file.path} holds a volume of {n_values:,} values, past the limit of "
            f"{max_voxels:,.0f}. Work on a Zarr array in chunks (lazy=True), or raise "
            "max_voxels."
        )


def stack_slices(read: Callable[[int], NDArray[Any]], pages: list[int]) -> NDArray[Any]:
    """Join pages that may be masked, without holding them twice."""
    first = read(pages[0])
    values = np.empty((len(pages), *first.shape), first.dtype)
    mask = None
    for index, page in enumerate(pages):
        pixels = read(page) if index else first
        if pixels.shape != first.shape:
            raise ValueError(f"page {page} has other bands than the first.")
        values = values.astype(np.result_type(values, pixels), copy=False)
        values[index] = pixels
        if np.ma.is_masked(pixels):
            mask = np.zeros(values.shape, bool) if mask is None else mask
            mask[index] = np.ma.getmask(pixels)
    return values if mask is None else np.ma.MaskedArray(values, mask)


def _read(
    file: ImageFile,
    time: int | None,
    spacing: Any,
    unit: str | None,
    lazy: bool,
    alpha: Alpha,
    max_voxels: float | None,
) -> Volume:
    time, pages = choose_time(file, time)
    if spacing is None:
        if unit is not None:
            raise ValueError("unit (--unit) is that of spacing (--spacing). Give both.")
        spacing, unit = _declared_spacing(header_of(file), len(pages))
    decoder = file.decoder
    n_bands = decoder.shapes[0][2]
    # Past the few of a photograph, a Volume wants to be assured of its bands.
    bands: Any = ("data",) * n_bands if n_bands > 4 else None
    if not lazy:
        check_voxels(file, len(pages), max_voxels)
    if isinstance(decoder, StoreDecoder):
        if alpha is not None:
            raise ValueError(f"{file.path} has no alpha. Leave out alpha (--alpha).")
        with naming_file(file.path):
            array = _stored_volume(decoder.array, decoder.layout, time, lazy)
        return Volume(array, spacing, unit=unit, nodata=decoder.nodata, bands=bands)
    if lazy:
        raise ValueError(
            f"{file.path} is neither HDF5 nor Zarr, so it cannot be read lazily."
        )

    def read(page: int) -> NDArray[Any]:
        raster = read_declared(file, page, None, alpha)
        if raster.missing is None:
            return raster.pixels
        mask = np.broadcast_to(raster.missing.T, raster.shape[::-1]).T
        return np.ma.MaskedArray(raster.pixels, mask)

    first = read_declared(file, pages[0], None, alpha)
    check_alpha(alpha, [first], file.path)
    return Volume(
        stack_slices(read, pages),
        spacing,
        unit=unit,
        nodata=first.nodata,
        bit_depth=first.bit_depth,
        bands=first.bands or bands,
    )


def _with_nodata(volume: Volume, nodata: float | None, file: ImageFile) -> Volume:
    if nodata is None:
        return volume
    check_nodata(nodata, [volume.dtype], file.path)
    return volume.replace(nodata=nodata)


def _declared_spacing(
    header: Header, n_slices: int
) -> tuple[tuple[float, float, float], str | None]:
    """Return a voxel's size and its unit, or only its proportions."""
    height, width = header.pixel_size or (1.0, 1.0)
    depth = header.z_spacing or (width if n_slices == 1 else None)
    if depth is None:
        return (1.0, height / width, 1.0), None
    if header.pixel_size is None:  # a depth with a unit says nothing of proportions
        return (1.0 if header.unit else depth, 1.0, 1.0), None
    return (depth, height, width), header.unit


def _stored_volume(array: Any, layout: Layout, time: int, lazy: bool) -> Any:
    """Return a time point of a stored array as (Z, H, W) or (Z, H, W, C)."""
    if lazy and layout.axes.replace("Q", "Z") == "ZYX":
        return array
    if lazy:
        meta = np.empty((0,) * len(layout.shape), array.dtype)
        array = import_extra("dask.array", "dask").from_array(
            array, array.chunks or "auto", name=False, asarray=True, meta=meta
        )
    key, letters = [], ""
    for axis, length in zip(layout.axes, layout.shape, strict=True):
        is_kept = axis in "YX" or (axis != "T" and length > 1)
        key.append(slice(None) if is_kept else time if axis == "T" else 0)
        letters += {"Q": "Z", "S": "C"}.get(axis, axis) * is_kept
    order = [letters.index(axis) for axis in "ZYXC" if axis in letters]
    volume = array[tuple(key)].transpose(order)
    volume = volume if "Z" in letters else volume[None]
    return (
        volume if lazy else np.ascontiguousarray(volume, volume.dtype.newbyteorder("="))
    )

"""Write volumes and label volumes as TIFF, HDF5, Zarr or OME-Zarr."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import has_masked_chunks, read_array
from sedge._checks._raster import Raster
from sedge._checks._volume import Volume
from sedge._runtime._extras import import_extra
from sedge._storage._atomic import PathLike, atomic_write
from sedge.io._encoders import TIFF_SUFFIXES
from sedge.io._folders import STORE_SUFFIXES
from sedge.io._header import Header
from sedge.io._store_notes import describe_nodata, describe_plain, describe_pyramid
from sedge.io._write import check_suffix, write_pages

#: The extensions of the formats that hold a volume with its spacing.
VOLUME_SUFFIXES = (*TIFF_SUFFIXES, *STORE_SUFFIXES)

# A chunk has about a million values, so that a viewer fetches little that it does not
# show, and a folder has few files.
_VOLUME_CHUNK, _PLANE_CHUNK = (32, 192, 192), (1, 1024, 1024)


def write_volume(path: PathLike, volume: Any, *, like: Volume | None = None) -> None:
    """Write a volume, or its labels or map, with the size of its voxels.

    Parameters
    ----------
    path : str or path-like
        A .tif or .h5 file, or a .zarr folder, which is replaced whole. A name that
        ends in .ome.tif or .ome.zarr gets OME's form.
    volume : Volume or array of shape (Z, H, W) or (Z, H, W, C)
        It keeps its dtype, and a `Volume` its `nodata`. A Dask array is computed as it
        is written.
    like : Volume, optional
        The source, whose spacing and unit the file gets. A `Volume` is its own source.

    See Also
    --------
    write_volumes : Write the time points of a recording.
    """
    write_volumes(path, [volume], like=like)


def write_volumes(
    path: PathLike, volumes: Iterable[Any], *, like: Volume | Header | None = None
) -> None:
    """Write the time points of a recording, holding one at a time.

    Parameters
    ----------
    path : str or path-like
        As for `write_volume`.
    volumes : iterable of Volume or of arrays
        Of one shape and dtype. A generator needs a `Header` as `like`.
    like : Volume or Header, optional
        The source. From a `Header`, the file also gets the number of time points, their
        interval, and OME's form if the source has it.
    """
    suffix = check_suffix(path, VOLUME_SUFFIXES)
    if not isinstance(like, Volume | Header | None):
        raise TypeError(
            f"like must be a Volume or a Header, got {type(like).__name__}."
        )
    if isinstance(like, Header):
        n_times = like.n_time_points
    else:
        volumes = volumes if isinstance(volumes, Collection) else list(volumes)
        n_times = len(volumes)
    rest = (each if isinstance(each, Volume) else Volume(each) for each in volumes)
    first = next(rest, None)
    if first is None:
        raise ValueError("volumes is empty. Pass at least one volume.")
    header = _describe(first, n_times, like or first)
    if Path(path).stem.lower().endswith(".ome"):
        header = replace(header, is_ome=True)
    checked = _all_alike(chain([first], rest), first, n_times)
    if suffix in TIFF_SUFFIXES:
        write_pages(path, chain.from_iterable(map(_pages, checked)), like=header)
    else:
        _write_store(path, checked, first, header)


def _describe(first: Volume, n_times: int, like: Volume | Header) -> Header:
    """Return the header of the file, whose axes are always in the order TZYX."""
    depth, height, width = first.shape[:3]
    if isinstance(like, Volume):
        source_shape, has_size = like.shape[:3], like.unit or set(like.spacing) != {1}
        like = Header((), 1, "pixels", unit=like.unit, **_sizes(like, bool(has_size)))
    else:
        source_shape = (like.n_pages // n_times, *like.shape)
    if first.shape[:3] != source_shape:
        raise ValueError(
            f"The volume has shape {first.shape[:3]} and like has {source_shape}, so "
            "its geometry does not apply."
        )
    stack = {axis: n for axis, n in [("T", n_times), ("Z", depth)] if n > 1}
    return replace(
        like,
        shapes=((height, width),) * (n_times * depth),
        stack_axes="".join(stack),
        stack_shape=tuple(stack.values()),
    )


def _sizes(volume: Volume, is_known: bool) -> dict[str, Any]:
    depth, height, width = volume.spacing
    return {"z_spacing": depth, "pixel_size": (height, width)} if is_known else {}


def _all_alike(volumes: Iterable[Volume], first: Volume, n: int) -> Iterator[Volume]:
    count = 0
    for count, volume in enumerate(volumes, 1):
        if (volume.shape, volume.dtype) != (first.shape, first.dtype):
            raise ValueError(f"The volumes must be alike, got {first} and {volume}.")
        if count > n:
            raise ValueError(f"There are more volumes than the {n} of like.")
        yield volume
    if count < n:
        raise ValueError(f"There are {count} volumes, but like has {n}.")


def _pages(volume: Volume) -> Iterator[Raster]:
    """Yield the slices, reading or computing each chunk only once."""
    depth = (getattr(volume.array, "chunks", None) or volume.shape)[0]
    depth = max(depth) if isinstance(depth, tuple) else depth
    for top in range(0, volume.shape[0], depth):
        for pixels in read_array(volume.array[top : top + depth]):
            yield Raster(_filled(pixels, volume.nodata), nodata=volume.nodata)


def _filled(voxels: NDArray[Any], nodata: float | None) -> NDArray[Any]:
    """Give masked voxels the value that stands for them in a file."""
    if not np.ma.is_masked(voxels):
        return np.asarray(voxels)
    if nodata is None and voxels.dtype.kind != "f":
        raise ValueError(
            "The volume has masked voxels, but no value for them. Declare one that "
            "nothing else has, as in sedge.Volume(array, nodata=255), or make them "
            "background by array.filled(0)."
        )
    return np.asarray(np.ma.filled(voxels, np.nan if nodata is None else nodata))


def _write_store(
    path: PathLike, volumes: Iterable[Volume], first: Volume, header: Header
) -> None:
    """Write HDF5 or Zarr, in OME's order of axes and without those of length 1."""
    depth, height, width, n_bands = (*first.shape, 1)[:4]
    lengths = {"T": header.n_pages // depth, "C": n_bands, "Z": depth}
    axes = "".join(axis for axis, length in lengths.items() if length > 1) + "YX"
    lengths |= {"Y": height, "X": width}
    block = (1, 1, *(_VOLUME_CHUNK if depth > 1 else _PLANE_CHUNK))
    chunk = dict(zip("TCZYX", np.minimum(block, list(lengths.values())), strict=True))
    options = {
        "shape": tuple(lengths[axis] for axis in axes),
        "chunks": tuple(int(chunk[axis]) for axis in axes),
        "dtype": first.dtype,
    }
    create = _create_zarr if Path(path).suffix.lower() == ".zarr" else _create_hdf5
    with atomic_write(path) as partial, create(partial, axes, header, options) as out:
        out.attrs.update(describe_nodata(first.nodata))
        for time, volume in enumerate(volumes):
            array = _in_stored_order(volume, axes)
            region: tuple[slice, ...] = (slice(time, time + 1),) if "T" in axes else ()
            region += (slice(None),) * (len(axes) - len(region))
            if isinstance(array, np.ndarray):
                out[region] = array
            else:
                _store_chunks(array, out, region)


def _in_stored_order(volume: Volume, axes: str) -> Any:
    """Return a volume as a NumPy or Dask array with these axes."""
    array = volume.array
    if isinstance(array, np.ndarray):
        array = _filled(array, volume.nodata)
    elif has_masked_chunks(array):
        array = array.map_blocks(_filled, volume.nodata, meta=np.empty(0, array.dtype))
    else:
        array = import_extra("dask.array", "dask").asarray(array)
    banded = array if array.ndim == 4 else array[..., None]
    key = tuple(slice(None) if axis in axes else 0 for axis in "TCZ")
    return banded.transpose(3, 0, 1, 2)[None][key]


def _store_chunks(array: Any, out: Any, region: tuple[slice, ...]) -> None:
    """Compute a Dask array into a store, each task writing whole stored chunks."""
    sides = zip(array.chunksize, out.chunks, strict=True)
    array = array.rechunk(tuple(max(own // side, 1) * side for own, side in sides))
    if hasattr(out, "store"):  # Zarr, to which any worker can write
        array.store(out, regions=region, lock=False)
    else:  # An open HDF5 file stays in this process.
        array.store(out, regions=region, scheduler="threads")


@contextmanager
def _create_hdf5(
    path: Path, axes: str, like: Header, options: dict[str, Any]
) -> Iterator[Any]:
    with import_extra("h5py", "hdf5").File(path, "w") as file:
        # Deflate is the one filter that every reader has.
        dataset = file.create_dataset("data", compression=1, **options)
        dataset.attrs.update(describe_plain(axes, like))
        yield dataset


@contextmanager
def _create_zarr(
    path: Path, axes: str, like: Header, options: dict[str, Any]
) -> Iterator[Any]:
    """Make an array in the second version of the format, which all readers take."""
    zarr = import_extra("zarr", "dask")
    if not zarr.__version__.startswith("2."):
        options = options | {"zarr_format": 2}
    place = path.absolute() / "0" if like.is_ome else path.absolute()
    array = zarr.open_array(
        str(place), mode="w-", fill_value=0, dimension_separator="/", **options
    )
    if like.is_ome:
        (path / ".zgroup").write_text(json.dumps({"zarr_format": 2}))
        (path / ".zattrs").write_text(json.dumps(describe_pyramid(axes, like)))
    else:
        array.attrs.update(describe_plain(axes, like))
    yield array

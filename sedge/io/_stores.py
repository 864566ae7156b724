"""Arrays in HDF5 files and Zarr folders, which are read a part at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._extras import import_extra
from sedge.io._axes import Naming
from sedge.io._folders import is_zarr, some_of
from sedge.io._picture import Decoder, Picture
from sedge.io._store_notes import (
    Notes,
    describe_nodata,
    noted_nodata,
    plain_notes,
    pyramid_notes,
)

# Pages are decoded a chunk's depth at a time, unless that takes more bytes than this.
_MAX_HELD_BYTES = 2**29


class StoreDecoder(Decoder):
    """Read one array of a store, and what is noted beside it."""

    def __init__(self, array: Any, notes: Notes, naming: Naming) -> None:
        #: The stored array, unread.
        self.array = array
        shape = tuple(array.shape)
        self.layout = naming.lay_out(shape, notes.axes)
        self.stack = self.layout.stack
        if not all(shape):
            raise ValueError("it holds no image")
        self.shapes = [self.layout.page_shape] * self.layout.n_pages
        self.calibration = notes.calibration(self.layout.axes)
        self.is_ome = notes.is_ome
        self.nodata = noted_nodata(array.attrs)
        self._held: tuple[list[slice], NDArray[Any]] | None = None

    def decode(self, page: int) -> Picture:
        # A chunk is decoded whole, so the other pages in it are kept for later.
        where = self.layout.locate(page)
        block, inner = [], []
        for span, depth in zip(where, self._block_shape(where), strict=True):
            start = (span.start or 0) // depth * depth
            block.append(slice(start, start + depth))
            is_whole = span.start is None
            inner.append(
                span if is_whole else slice(span.start - start, span.stop - start)
            )
        if self._held is None or self._held[0] != block:
            self._held = block, np.asarray(self.array[tuple(block)])
        pixels = self.layout.arrange(self._held[1][tuple(inner)])
        picture = Picture(np.array(pixels, pixels.dtype.newbyteorder("="), order="C"))
        return picture if self.nodata is None else picture.with_nodata(self.nodata)

    def _block_shape(self, where: tuple[slice, ...]) -> list[int]:
        """Return the shape of the pages that are best decoded together."""
        is_whole = np.array([span.start is None for span in where])
        shape = np.where(is_whole, self.array.shape, self.array.chunks or 1)
        if shape.prod(dtype=float) * self.array.dtype.itemsize > _MAX_HELD_BYTES:
            shape[~is_whole] = 1
        return list(map(int, shape))


class Hdf5Array:
    """A dataset whose file is open only during a read, so that it can be pickled."""

    def __init__(self, source: Path | BinaryIO, dataset: Any) -> None:
        self._source, self._name = source, dataset.name
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self.ndim, self.chunks = dataset.ndim, dataset.chunks
        # The others may be references, which cannot be pickled.
        self.attrs = describe_nodata(noted_nodata(dataset.attrs))

    def __getitem__(self, key: Any) -> NDArray[Any]:
        with import_extra("h5py", "hdf5").File(self._source, "r") as file:
            return np.asarray(file[self._name][key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def open_hdf5(source: Path | BinaryIO, variable: str | None) -> tuple[Any, Notes]:
    """Return the array of an HDF5 file, unread, and its notes."""
    with import_extra("h5py", "hdf5").File(source, "r") as file:
        if "_NCProperties" in file.attrs:
            raise ValueError(
                "it is NetCDF, whose values may be scaled or stand for missing ones; "
                "open it with xarray, and save the array that you need as TIFF"
            )
        dataset = _choose_array(file, variable)
        if not hasattr(dataset, "shape"):
            dataset = _choose_array(dataset, None)
        notes = plain_notes(dataset.attrs, dataset.ndim)
        return Hdf5Array(source, dataset), notes


def open_zarr(path: Path, variable: str | None) -> tuple[Any, Notes]:
    """Return the array of a Zarr folder, or the finest level of its OME pyramid."""
    zarr = import_extra("zarr", "dask")
    node = zarr.open(str(path), mode="r")
    if hasattr(node, "shape") and variable is not None:
        raise ValueError("it is one array, so leave out variable= (--variable)")
    if not hasattr(node, "shape") and (variable or not _pyramid(node)):
        node = _choose_array(node, variable)
    if not hasattr(node, "shape") and not _pyramid(node):
        node = _choose_array(node, None)
    if pyramid := _pyramid(node):
        finest = pyramid["datasets"][0]
        return node[finest["path"]], pyramid_notes(pyramid, finest)

    # A level that was named by itself is described by the group above it.
    place = (path / node.path).resolve()
    if is_zarr(place.parent):
        pyramid = _pyramid(zarr.open(str(place.parent), mode="r"))
        for level in pyramid["datasets"] if pyramid else ():
            if level["path"] == place.name:
                return node, pyramid_notes(pyramid, level)
    names = getattr(getattr(node, "metadata", None), "dimension_names", None)
    return node, plain_notes({"dimension_names": names, **node.attrs}, node.ndim)


def _pyramid(node: Any) -> Mapping[str, Any]:
    """Return the description of OME-Zarr's first image; empty if there is none."""
    attributes = node.attrs.get("ome", node.attrs)  # nested since version 0.5
    return dict((attributes.get("multiscales") or [{}])[0])


def _choose_array(group: Any, variable: str | None) -> Any:
    """Return the member of that name, or else the only one that could be an image."""
    if variable is not None and variable.strip("/") in group:
        return group[variable.strip("/")]
    names = list(_list_arrays(group))
    if variable is None and len(names) == 1:
        return group[names[0]]
    if variable is not None:
        raise ValueError(f"it has no {variable!r}, only {some_of(names) or 'others'}")
    if not names:
        raise ValueError("it holds no array of two or more axes")
    raise ValueError(
        f"it holds {some_of(names)}; choose one as in variable={names[0]!r} "
        f"(--variable {names[0]})"
    )


def _list_arrays(group: Any, above: tuple[Any, ...] = ()) -> Iterator[str]:
    """Yield the paths of the arrays of numbers, and of the pyramids, in a group."""
    for name in sorted(group):
        member = group.get(name)
        if hasattr(member, "shape"):
            if len(member.shape or ()) >= 2 and member.dtype.kind in "biuf":
                yield name
        # HDF5's links may lead nowhere, or back to a group above.
        elif hasattr(member, "keys") and member not in above:
            if "multiscales" in member.attrs or "ome" in member.attrs:
                yield name
            else:
                inside = _list_arrays(member, (*above, group))
                yield from (f"{name}/{each}" for each in inside)

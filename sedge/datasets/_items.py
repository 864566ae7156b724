"""The items of `load_folder`, each of which knows how to read itself."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from sedge._annotations import Annotation, Scribbles
from sedge._checks._raster import Raster
from sedge._checks._sequences import naming_errors
from sedge.io._alignment import join_parts, refuse_ambiguous_alpha
from sedge.io._formats import ImageFile, open_image
from sedge.io._images import Alpha, read_raster_page
from sedge.io._labels._options import Kind, Unlabelled
from sedge.io._labels._reading import read_annotators, read_class_page
from sedge.io._labels._shapes import ShapeSet
from sedge.io._picture import RGB, turn_upright

# Opening a stack walks all its pages, so one with this many stays open. Shorter ones
# do not, so that a folder of them cannot use up the handles that a process may hold.
_LONG_STACK = 64


class PixelFile:
    """A file of pixels, and the EXIF orientation that lays it over its image."""

    def __init__(
        self,
        path: Path,
        n_pages: int,
        turn: int,
        axes: str | None,
        variable: str | None,
    ) -> None:
        self.path, self.n_pages, self.turn = path.absolute(), n_pages, turn
        self.axes, self.variable = axes, variable
        self._lock = threading.Lock()
        self._open_by_process: dict[int, ImageFile] = {}

    @property
    def name(self) -> str:
        """What to call the file in an error."""
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        # With the stamp, a cache keyed on the pickle notices that the file changed.
        status = self.path.stat() if self.path.exists() else None
        stamp = {"stamp": status and (status.st_size, status.st_mtime_ns)}
        arguments = self.path, self.n_pages, self.turn, self.axes, self.variable
        return PixelFile, arguments, stamp

    @contextmanager
    def open(self) -> Iterator[ImageFile]:
        """Open the file, for one thread at a time if it stays open."""
        if self.n_pages < _LONG_STACK:
            with self._opening() as file:
                yield file
            return
        with self._lock:
            # A forked process must not share its parent's position in the file.
            if os.getpid() not in self._open_by_process:
                closer = ExitStack()
                file = closer.enter_context(self._opening())
                weakref.finalize(self, closer.close)
                self._open_by_process[os.getpid()] = file
            yield self._open_by_process[os.getpid()]

    def _opening(self) -> AbstractContextManager[ImageFile]:
        return open_image(self.path, None, axes=self.axes, variable=self.variable)


class ShapeFile(NamedTuple):
    """An image's shapes, and the EXIF orientation that lays them over it."""

    shapes: ShapeSet
    turn: int

    @property
    def path(self) -> Path:
        """The JSON file."""
        return self.shapes.path.absolute()

    @property
    def name(self) -> str:
        """What to call the shapes in an error."""
        return self.shapes.name


@dataclass(frozen=True)
class ImageItem:
    """One image: a page of a file, and the same page of its further bands."""

    files: tuple[PixelFile, ...]
    page: int | None
    nodata: float | None
    alpha: Alpha
    has_depth: bool

    @property
    def name(self) -> str:
        """The files and the page."""
        return _describe(self)

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files, starting with the image's own."""
        return tuple(file.path for file in self.files)

    def read(self) -> NDArray[Any] | Raster:
        """Return a plain array, unless a detector needs what the files declare."""
        parts = []
        for file in self.files:
            with file.open() as opened:
                part = read_raster_page(opened, self.page, None, self.alpha)
            refuse_ambiguous_alpha(part, file.path)
            parts.append(turn_upright(part, file.turn))
        raster = join_parts(parts, self.paths, self.nodata, self.alpha, self.has_depth)
        facts = raster.missing, raster.nodata, raster.bit_depth, raster.exposure
        has_plain_bands = raster.bands in (None, ("grey",), RGB)
        if has_plain_bands and all(fact is None for fact in facts):
            return raster.pixels
        return ArrayRaster(**{f.name: getattr(raster, f.name) for f in fields(raster)})


@dataclass(frozen=True)
class LabelItem:
    """The labels of one image, from a file for each annotator."""

    files: tuple[PixelFile | ShapeFile, ...]
    page: int | None
    kind: Kind | Literal["classes", "scribbles"]
    unlabelled: Unlabelled

    @property
    def name(self) -> str:
        """The files and the page."""
        return _describe(self)

    @property
    def paths(self) -> tuple[Path, ...]:
        """The file of each annotator."""
        return tuple(file.path for file in self.files)

    def read(self) -> list[Annotation] | list[Scribbles] | NDArray[Any]:
        """Return the annotations, or one class map."""
        if self.kind == "classes":
            return self._read_classes(self.files[0])
        if self.kind == "scribbles":
            strokes = self._read_classes(self.files[0])
            with naming_errors(self.name):
                return [Scribbles(strokes)]
        annotations = []
        for file in self.files:
            options = self.kind, self.unlabelled, file.turn
            if isinstance(file, ShapeFile):
                annotations.append(file.shapes.to_annotation(*options))
            else:
                with file.open() as opened:
                    annotations += read_annotators(opened, self.page, *options)
        return annotations

    def _read_classes(self, file: PixelFile | ShapeFile) -> NDArray[Any]:
        if isinstance(file, ShapeFile):
            return file.shapes.to_classes(self.unlabelled, file.turn)
        with file.open() as opened:
            return read_class_page(opened, self.page, self.unlabelled, file.turn)


def _describe(item: ImageItem | LabelItem) -> str:
    page = "" if item.page is None else f", page {item.page}"
    return " + ".join(file.name for file in item.files) + page


class ArrayRaster(Raster, NDArrayOperatorsMixin):
    """A `Raster` that also serves as an array, like the other items of `X`.

    Indexing, arithmetic and an array's methods all give plain arrays.
    """

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, key: Any) -> Any:
        return self.pixels[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.pixels[key] = value

    def __getattr__(self, name: str) -> Any:
        # Not the private names, which pickle asks for before there are any pixels.
        if name.startswith("_") or name == "pixels":
            raise AttributeError(name)
        return getattr(self.pixels, name)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # Given strides, Pillow asks for `tobytes` and not for a buffer.
        return {**self.pixels.__array_interface__, "strides": self.pixels.strides}

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        def unwrap(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(v.pixels if isinstance(v, Raster) else v for v in values)

        if "out" in options:
            options["out"] = unwrap(options["out"])
        return getattr(ufunc, method)(*unwrap(inputs), **options)

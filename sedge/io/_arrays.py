"""Arrays saved by NumPy and MATLAB, Berkeley's layouts included."""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sedge.io._axes import Naming
from sedge.io._picture import Content, Decoder, Picture

_BERKELEY_VARIABLES: dict[str, Content] = {
    "groundTruth": "annotations",
    "ucm2": "ucm",
    "segs": "segmentations",
}
_BERKELEY_FIELDS = ("Segmentation", "Boundaries")
_NESTED_CLASSES = ("cell", "struct")
# MATLAB may store these in a narrower type that holds their values.
_DTYPE_OF_CLASS = {"logical": bool, "double": np.float64, "single": np.float32}
_NPY_HEADER_BYTES = 128


class _ArrayDecoder(Decoder):
    """Read one array a page at a time."""

    def _lay_out(self, shape: tuple[int, ...], naming: Naming) -> None:
        layout = naming.lay_out(shape)
        self._layout, self.stack = layout, layout.stack
        self.shapes = [layout.page_shape] * layout.n_pages if all(shape) else []

    def _cut(self, array: NDArray[Any], page: int) -> Picture:
        return _as_picture(self._layout.arrange(array[self._layout.locate(page)]))


class NumpyDecoder(_ArrayDecoder):
    """Read a .npy file, which is mapped into memory if it has a path."""

    def __init__(self, file: BinaryIO, path: Path | None, naming: Naming) -> None:
        if b"'|O'" in file.read(_NPY_HEADER_BYTES):
            raise ValueError(
                "it holds pickled Python objects, as Cellpose's _seg.npy does, and "
                "opening those could run code. Export the masks as PNG or TIFF "
                "(Cellpose's --save_png or --save_tif), or save a plain array"
            )
        file.seek(0)
        self._array = np.load(
            path or file, mmap_mode="r" if path else None, allow_pickle=False
        )
        self._lay_out(self._array.shape, naming)

    def decode(self, page: int) -> Picture:
        return self._cut(self._array, page)


class MatlabDecoder(_ArrayDecoder):
    """Read one variable of a .mat file; each annotator or segmentation is a page."""

    def __init__(self, file: BinaryIO, naming: Naming, variable: str | None) -> None:
        from scipy.io import matlab

        if matlab.matfile_version(file)[0] == 2:
            raise ValueError(
                "it is in MATLAB's v7.3 format; save it with the option '-v7'"
            )
        self._file = file
        variables = {name: (shape, kind) for name, shape, kind in matlab.whosmat(file)}
        self._name = _choose_variable(variables, variable)
        shape, self._class = variables[self._name]
        self.content = _BERKELEY_VARIABLES.get(self._name, "pixels")
        self._array: NDArray[Any] | None = None
        #: For each entry of a cell or struct, its arrays by field, or under "".
        self._entries: list[dict[str, NDArray[Any]]] = []
        if self._class not in _NESTED_CLASSES:
            self._lay_out(shape, naming)
            return
        if naming.axes is not None:
            raise ValueError(f"{self._name} is a {self._class}, which takes no axes=")
        # The sizes of nested arrays are not in the header.
        self._entries = [self._unpack(each) for each in self._load().ravel(order="F")]
        self.shapes = [_largest(entry).shape for entry in self._entries]
        if self.content == "pixels":
            self.content = "annotations"

    def decode(self, page: int) -> Picture:
        if self._entries:
            return _as_picture(_largest(self._entries[page]))
        if self._array is None:
            array = _dense(self._load())
            if array.dtype.kind in "iuf" and self._class in _DTYPE_OF_CLASS:
                array = array.astype(_DTYPE_OF_CLASS[self._class], copy=False)
            self._array = array
        return self._cut(self._array, page)

    def fields(self, page: int) -> dict[str, Picture]:
        entry = self._entries[page] if self._entries else {}
        return {
            field: _as_picture(array)
            for field, array in entry.items()
            if field and array.size
        }

    def _load(self) -> Any:
        from scipy.io import loadmat

        return loadmat(self._file, variable_names=[self._name])[self._name]

    def _unpack(self, entry: Any) -> dict[str, NDArray[Any]]:
        if entry.dtype.names is None:
            return {"": np.atleast_3d(_dense(entry))}
        fields = [field for field in _BERKELEY_FIELDS if field in entry.dtype.names]
        if not fields:
            raise ValueError(f"{self._name} has no field Segmentation or Boundaries")
        return {field: np.atleast_3d(_dense(entry[field])) for field in fields}


def _largest(entry: dict[str, NDArray[Any]]) -> Any:
    """Return the field that gives an entry its size; the other may be left empty."""
    return max(entry.values(), key=np.size)


def _choose_variable(
    variables: dict[str, tuple[tuple[int, ...], str]], wanted: str | None
) -> str:
    if wanted is not None:
        if wanted not in variables:
            raise ValueError(
                f"it has no variable {wanted!r}, only {', '.join(variables) or 'none'}"
            )
        return wanted
    for name in _BERKELEY_VARIABLES:
        if name in variables:
            return name
    # Numbers, lists and text that were saved beside an image do not count.
    candidates = [
        name
        for name, (shape, kind) in variables.items()
        if kind in _NESTED_CLASSES or (kind != "char" and min(shape[:2]) > 1)
    ] or list(variables)
    if not candidates:
        raise ValueError("it holds no variable")
    if len(candidates) > 1:
        raise ValueError(
            f"it holds {', '.join(candidates)}; save one array alone, or choose one as "
            f"in variable={candidates[0]!r} (--variable {candidates[0]})"
        )
    return candidates[0]


def _dense(value: Any) -> NDArray[Any]:
    """Unwrap what `loadmat` makes of a struct's field or a sparse matrix."""
    if value.dtype == object and value.size == 1:
        value = value.item()
    return value if isinstance(value, np.ndarray) else value.toarray()


def _as_picture(array: NDArray[Any]) -> Picture:
    return Picture(np.array(array, array.dtype.newbyteorder("="), order="C"))

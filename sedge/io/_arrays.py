"""Arrays saved by NumPy and MATLAB, Berkeley's layouts included."""

from __future__ import annotations

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sedge.io._picture import Content, Decoder, Picture, has_bands_last

_BERKELEY_VARIABLES: dict[str, Content] = {
    "groundTruth": "annotations",
    "ucm2": "ucm",
    "segs": "segmentations",
}
_BERKELEY_FIELDS = {"Segmentation": "regions", "Boundaries": "boundaries"}


class NumpyDecoder(Decoder):
    """Read a .npy file a page at a time."""

    def __init__(self, path: Path) -> None:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        self._pages = _as_pages(array)
        self.shapes = [self._pages.shape[1:]] * len(self._pages)

    def decode(self, page: int) -> Picture:
        return _as_picture(np.array(self._pages[page]))


class MatlabDecoder(Decoder):
    """Read one variable of a .mat file; each annotator or segmentation is a page."""

    def __init__(self, file: BinaryIO) -> None:
        from scipy.io import matlab

        if matlab.matfile_version(file)[0] == 2:
            raise ValueError(
                "it is in MATLAB's v7.3 format; save it with the option '-v7'"
            )
        self._file = file
        variables = {name: (shape, kind) for name, shape, kind in matlab.whosmat(file)}
        self._name = _choose_variable(variables)
        self.content = _BERKELEY_VARIABLES.get(self._name, "pixels")
        shape, kind = variables[self._name]
        self._pages: Any = None
        self._kinds: dict[int, str] = {}
        if kind in ("cell", "struct"):
            # The sizes of nested arrays are not in the header.
            self._pages = self._read_nested()
            self.shapes = [page.shape for page in self._pages]
            if self.content == "pixels":
                self.content = "annotations"
        else:
            layout = _as_pages(np.broadcast_to(0, shape))
            self.shapes = [layout.shape[1:]] * len(layout)

    def decode(self, page: int) -> Picture:
        if self._pages is None:
            array = self._read()
            array = array if isinstance(array, np.ndarray) else array.toarray()
            self._pages = _as_pages(array)
        return _as_picture(self._pages[page])

    def kind(self, page: int) -> str | None:
        return self._kinds.get(page)

    def _read(self) -> Any:
        from scipy.io import loadmat

        return loadmat(self._file, variable_names=[self._name])[self._name]

    def _read_nested(self) -> list[NDArray[Any]]:
        pages: list[NDArray[Any]] = []
        for entry in self._read().ravel(order="F"):
            fields = entry.dtype.names or ()
            field = next((f for f in _BERKELEY_FIELDS if f in fields), None)
            if fields and field is None:
                raise ValueError(
                    f"{self._name} has no field Segmentation or Boundaries"
                )
            array = entry if field is None else entry[field]
            array = array.item() if array.dtype == object and array.size == 1 else array
            if field is not None:
                self._kinds[len(pages)] = _BERKELEY_FIELDS[field]
            pages.append(np.atleast_3d(array))
        return pages


def _choose_variable(variables: dict[str, tuple[tuple[int, ...], str]]) -> str:
    known = [name for name in _BERKELEY_VARIABLES if name in variables]
    arrays = [
        name
        for name, (shape, kind) in variables.items()
        if kind in ("cell", "struct") or (kind != "char" and min(shape) > 1)
    ]
    candidates = known or arrays or list(variables)
    if not known and len(candidates) != 1:
        raise ValueError(
            f"it holds {', '.join(candidates) or 'no variable'}; save one array alone, "
            "or name it groundTruth, ucm2 or segs as Berkeley does"
        )
    return candidates[0]


def _as_pages(array: NDArray[Any]) -> NDArray[Any]:
    """View an array as pages, rows, columns and bands."""
    if not 2 <= array.ndim <= 4 or not array.size:
        raise ValueError(f"it holds an array of shape {array.shape}, which is no image")
    if array.ndim < 4:
        array = array if has_bands_last(array.shape) else array[..., None]
        return array[None] if array.ndim == 3 else array
    # Neural networks put the bands before the rows.
    return array if has_bands_last(array.shape[1:]) else np.moveaxis(array, 1, -1)


def _as_picture(array: NDArray[Any]) -> Picture:
    return Picture(array.astype(array.dtype.newbyteorder("="), copy=False))

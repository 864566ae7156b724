"""A sequence that stays on disk."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sedge._checks._sequences import NamedSequence


class Source(Protocol):
    """What is needed to read one item."""

    @property
    def name(self) -> str:
        """The file, and the page if it is a stack."""

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that it is read from."""

    def read(self) -> Any:
        """Read the item."""


class FileSequence(NamedSequence):
    """The images or annotations from `load_folder`, each read when it is indexed.

    A slice, a list of indices or a boolean mask selects another `FileSequence`, and
    ``+`` joins two, without reading anything. scikit-learn's splitters and searches
    keep it that way. ``list(sequence)`` reads everything into memory.

    Attributes
    ----------
    names : list of str
        The file of each item, and its page if the file is a stack.
    paths : list of tuple of Path
        The files of each item: an image and its further bands, or each annotator's.
    skipped : list of Path
        In `X`, the images that `load_folder` left out because they have no labels.
    class_names : dict of int to str
        In a `y` from JSON, the name of each value that ``kind="classes"`` gives.
    """

    def __init__(
        self,
        sources: Iterable[Source],
        skipped: Iterable[Path] = (),
        class_names: Mapping[int, str] | None = None,
    ) -> None:
        self._sources = list(sources)
        self.skipped = list(skipped)
        self.class_names = dict(class_names or {})

    @property
    def names(self) -> list[str]:
        return [source.name for source in self._sources]

    @property
    def paths(self) -> list[tuple[Path, ...]]:
        return [source.paths for source in self._sources]

    @property
    def shape(self) -> tuple[int]:
        """The length; scikit-learn indexes what has a shape like an array."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[Any]:
        return (source.read() for source in self._sources)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self._sources[key].read()
        if isinstance(key, slice):
            return self._with(self._sources[key])
        chosen = np.arange(len(self))[key]
        if chosen.ndim == 0:
            return self[int(chosen)]
        return self._with(self._sources[index] for index in chosen)

    def __add__(self, other: "FileSequence") -> "FileSequence":
        if not isinstance(other, FileSequence):
            return NotImplemented
        return self._with(self._sources + other._sources)

    def _name_of(self, index: int) -> str:
        return self._sources[index].name

    def _with(self, sources: Iterable[Source]) -> "FileSequence":
        # Not `skipped`, so that no task that is sent to a worker carries that list.
        return FileSequence(sources, class_names=self.class_names)

    def __repr__(self) -> str:
        start = f", from {self._sources[0].name}" if self._sources else ""
        return f"<FileSequence of {len(self)} items{start}>"

"""A sequence that stays on disk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np


class Source(Protocol):
    """What is needed to read one item."""

    @property
    def name(self) -> str:
        """The file, and the page if it is a stack."""

    def read(self) -> Any:
        """Read the item."""


class FileSequence(Sequence[Any]):
    """The images or annotations from `load_folder`, each read when it is indexed.

    A slice, a list of indices or a boolean mask selects another `FileSequence`, and
    ``+`` joins two, without reading anything. scikit-learn's splitters and searches
    keep it that way. ``list(sequence)`` reads everything into memory.

    Attributes
    ----------
    names : list of str
        The file of each item, and its page if the file is a stack.
    """

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = list(sources)

    @property
    def names(self) -> list[str]:
        return [source.name for source in self._sources]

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
            return FileSequence(self._sources[key])
        chosen = np.arange(len(self))[key]
        if chosen.ndim == 0:
            return self[int(chosen)]
        return FileSequence(self._sources[index] for index in chosen)

    def __add__(self, other: FileSequence) -> FileSequence:
        if not isinstance(other, FileSequence):
            return NotImplemented
        return FileSequence(self._sources + other._sources)

    def __repr__(self) -> str:
        start = f", from {self._sources[0].name}" if self._sources else ""
        return f"<FileSequence of {len(self)} items{start}>"

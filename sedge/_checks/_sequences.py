"""Sequences of images, maps or annotations, and the names of their items in errors."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._raster import Raster
from sedge._checks._volume import Volume


def check_sequence(items: Any, name: str, noun: str, remedy: str = "") -> Sequence[Any]:
    """Return a non-empty sequence, reading none of its items.

    Parameters
    ----------
    items : iterable
        What the user passed.
    name : str
        The argument's name, such as "X".
    noun : str
        What one item is, such as "image".
    remedy : str, optional
        What to do about an argument that is no sequence at all.

    Returns
    -------
    sequence
        ``items`` itself if it can be indexed, so that files on disk stay unread.
    """
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        got = type(items).__name__
        raise ValueError(
            f"{name} must be a sequence of {noun}s, got {got}. {remedy}".rstrip()
        )
    sequence: Any = items if isinstance(items, Sequence | np.ndarray) else list(items)
    if len(sequence) == 0:
        raise ValueError(f"{name} is empty. Pass at least one {noun}.")
    return sequence


def check_images(X: Any, method: str = "detect") -> Sequence[Any]:
    """Return ``X`` as a sequence of images; ``method`` is the call for just one."""
    is_picture = hasattr(X, "__array_interface__") and not isinstance(X, Iterable)
    if isinstance(X, Raster | Volume) or is_picture:
        noun = "volume" if isinstance(X, Volume) else "image"
        raise ValueError(
            f"X must be a sequence of {noun}s, got one {type(X).__name__}. Pass "
            f"[{noun}], or call {method}({noun})."
        )
    if getattr(X, "ndim", None) in (2, 3):
        raise ValueError(
            f"X must be a sequence of images, got one array of shape {X.shape}. For "
            f"one image call {method}(image) or pass [image]; for a stack of grey "
            "images pass list(stack)."
        )
    remedy = "Read files with sedge.io.read_image or sedge.datasets.load_folder."
    return check_sequence(X, "X", "image", remedy)


class NamedSequence(Sequence[Any]):
    """A sequence whose items have names, and whose slices leave them unread."""

    @abstractmethod
    def _name_of(self, index: int) -> str:
        """Return what errors call an item."""


def item_name(items: Sequence[Any], name: str, index: int) -> str:
    """Name an item for an error: by its file if it has one, or else like "X[3]"."""
    if isinstance(items, NamedSequence):
        return items._name_of(index)
    return f"{name}[{index}]"


class NamedItem(NamedTuple):
    """An item of a sequence, to be read by the thread or worker that gets it."""

    name: str
    #: A sequence that holds the item, which for a `FileSequence` is still on disk.
    unread: Sequence[Any]
    position: int

    def read(self) -> Any:
        """Return the item."""
        return self.unread[self.position]


def named_items(items: Sequence[Any], name: str) -> list[NamedItem]:
    """Split a sequence into tasks, without reading it."""
    # A slice spares a worker the other items, but a user's own class may take none.
    takes_slices = isinstance(items, list | tuple | np.ndarray | NamedSequence)
    tasks = []
    for index in range(len(items)):
        place = (items[index : index + 1], 0) if takes_slices else (items, index)
        tasks.append(NamedItem(item_name(items, name, index), *place))
    return tasks


class MappedSequence(NamedSequence):
    """A sequence whose items become ``convert(item, its_name)`` when they are read."""

    def __init__(
        self, convert: Callable[[Any, str], Any], items: Sequence[Any], name: str
    ) -> None:
        self._convert, self._items = convert, named_items(items, name)

    def _name_of(self, index: int) -> str:
        return self._items[index].name

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            item = self._items[index]
            return self._convert(item.read(), item.name)
        part = copy.copy(self)
        part._items = self._items[index]
        return part


def select_items(
    items: Sequence[Any], name: str, indices: Iterable[int]
) -> Sequence[Any]:
    """Choose some items of a sequence, leaving them unread."""
    chosen = MappedSequence(_unchanged, items, name)
    chosen._items = [chosen._items[index] for index in indices]
    return chosen


def _unchanged(item: Any, name: str) -> Any:
    return item


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Put an item's name before the message of any ValueError about it."""
    try:
        yield
    except ValueError as error:
        # A subclass, such as NotFittedError, is about something else than the item.
        if type(error) is not ValueError:
            raise
        raise ValueError(f"{name}: {error}") from error


def object_array(items: Sequence[Any]) -> NDArray[np.object_]:
    """Pack arrays of any shapes into a 1-D object array."""
    packed = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        packed[index] = item
    return packed

"""Working memory that each thread keeps from one detection to the next.

The first touch of fresh memory costs a page fault every 4 KB, which for a small image
takes as long as a stage of the detection itself.
"""

import math
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

# What a resting thread may hold. Jobs that need more are long enough to allocate.
_MAX_KEPT_BYTES = 2**26
_CACHE_LINE = 64


class _Stack(threading.local):
    """A thread's blocks of memory. The first ``n_lent`` of them are in use."""

    def __init__(self) -> None:
        self.blocks: list[NDArray[np.uint8]] = []
        self.n_lent = 0


_stack = _Stack()


class Buffers:
    """Lend uninitialised arrays until the end of a ``with`` block.

    Blocks nest, so a detector that runs inside another never gets the same memory.
    A function that returns a borrowed array takes its caller's `Buffers`.

    Examples
    --------
    >>> import numpy as np
    >>> with Buffers() as buffers:
    ...     buffers.borrow((2, 3), np.float32).shape
    (2, 3)
    """

    def __enter__(self) -> Self:
        self._n_lent_before = _stack.n_lent
        return self

    def __exit__(self, *error: object) -> None:
        _stack.n_lent = self._n_lent_before

    def borrow(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an aligned array, valid until the innermost open block ends."""
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        blocks, top = _stack.blocks, _stack.n_lent
        if top == len(blocks):
            blocks.append(aligned_empty((0,), np.uint8))
        if len(blocks[top]) < n_bytes:
            n_kept = sum(len(block) for block in blocks[:top])
            if n_kept + n_bytes > _MAX_KEPT_BYTES:
                return aligned_empty(shape, dtype)
            blocks[top] = aligned_empty((n_bytes,), np.uint8)
            # Make room by dropping what earlier jobs left higher up the stack.
            while sum(len(block) for block in blocks) > _MAX_KEPT_BYTES:
                blocks.pop()
        _stack.n_lent += 1
        return np.ndarray(shape, dtype, blocks[top])


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an array that starts on a cache line."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    to_next_line = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, offset=to_next_line)

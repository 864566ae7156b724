"""Windows of an image, and memory for working on one at a time."""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._parallel import count_threads, map_threads

Window = tuple[slice, slice]

# A smaller part is mostly margin, and does not repay a thread.
_MIN_PIXELS_PER_THREAD = 128 * 128


class Footprint(NamedTuple):
    """What a crop needs for a local detector to give the whole image's result.

    Attributes
    ----------
    reach : int
        Pixels of context on each side.
    period : int
        The crop starts at a multiple of this, for a detector that works on a grid.
    """

    reach: int
    period: int

    def context(self, span: slice, size: int) -> slice:
        """Widen a span of an axis that has ``size`` pixels."""
        start = max(span.start - self.reach, 0) // self.period * self.period
        return slice(start, min(span.stop + self.reach, size))

    def around(self, window: Window, shape: tuple[int, ...]) -> Window:
        """Widen a window of an image."""
        rows, columns = map(self.context, window, shape)
        return rows, columns


def whole(shape: tuple[int, ...]) -> Window:
    """Return the window that covers an image."""
    return slice(0, shape[0]), slice(0, shape[1])


def shape_of(window: Window) -> tuple[int, int]:
    """Return a window's height and width."""
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def relative(inner: Window, outer: Window) -> Window:
    """Express a window in the coordinates of one that holds it."""
    (rows, columns), top, left = inner, outer[0].start, outer[1].start
    return (
        slice(rows.start - top, rows.stop - top),
        slice(columns.start - left, columns.stop - left),
    )


def count_useful_threads(window: Window, n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into a number of threads that a window is large enough for."""
    most = math.prod(shape_of(window)) // _MIN_PIXELS_PER_THREAD
    return min(count_threads(n_jobs), most) if most > 1 else 1


def split(window: Window, max_side: int, n_threads: int = 1) -> list[Window]:
    """Cut a window into even tiles, enough to keep the threads equally busy."""
    height, width = shape_of(window)
    n_down, n_across = math.ceil(height / max_side), math.ceil(width / max_side)
    n_threads = count_useful_threads(window, n_threads)
    if n_down == n_across == n_threads == 1:
        return [window]

    # Add cuts until the threads get the same number of tiles, or so many that one
    # more hardly matters.
    while (n_down * n_across) % n_threads and n_down * n_across < 4 * n_threads:
        # Sky and ground differ in cost more than left and right do, so cut columns
        # unless the tiles are already twice as tall as wide.
        if height * n_across < 2 * width * n_down:
            n_across += 1
        else:
            n_down += 1
    rows, columns = window
    return list(product(even_spans(rows, n_down), even_spans(columns, n_across)))


def even_spans(span: slice, count: int) -> list[slice]:
    """Cut a span into parts whose lengths differ by 1 at most."""
    length = span.stop - span.start
    cuts = [span.start + length * index // count for index in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def map_strips(
    function: Callable[[slice], object],
    n_rows: int,
    n_jobs: int | None,
    *,
    max_rows: int | None = None,
) -> None:
    """Call a function on threads, with slices that together cover ``n_rows`` rows.

    There is one strip for each thread or, with ``max_rows``, as many as are needed.
    """
    if max_rows is not None:
        tops = range(0, n_rows, max_rows)
        strips = [slice(top, min(top + max_rows, n_rows)) for top in tops]
    elif n_rows > 0:
        strips = even_spans(slice(0, n_rows), min(count_threads(n_jobs), n_rows))
    else:
        strips = []
    map_threads(function, strips, n_jobs)


def mirrored(start: int, stop: int, size: int) -> NDArray[np.int32]:
    """Index a range of an axis that continues as its own mirror image."""
    index = np.arange(start, stop, dtype=np.int32) % (2 * size)
    return np.minimum(index, 2 * size - 1 - index)


def for_kernel(crop: NDArray[Any]) -> NDArray[Any]:
    """Return a checked crop as contiguous, aligned uint8, uint16 or float32."""
    dtype = np.float32 if crop.dtype.kind == "f" else None
    contiguous = np.asanyarray(crop, dtype, order="C")
    return contiguous if contiguous.flags.aligned else contiguous.copy()


def rows_for_kernel(crop: NDArray[Any]) -> NDArray[Any]:
    """Do as `for_kernel`, but leave the rows apart if each one is contiguous."""
    is_ready = crop.dtype.kind != "f" or crop.dtype == np.float32
    if is_ready and crop.flags.aligned and crop[0].flags.c_contiguous:
        return crop
    return for_kernel(crop)

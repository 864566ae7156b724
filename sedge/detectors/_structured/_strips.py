"""Divide the work on one tile among threads, so that they all end together.

Each thread computes one part of the channels, and votes in a long strip of patches
there. Ever shorter strips then go to whichever thread falls free.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sedge._runtime._windows import even_spans
from sedge.detectors._structured._channels import PATCH
from sedge.detectors._structured._votes import MASK_SIDE

# A strip of so many rows of patches keeps the masks of its two neighbours apart.
_MIN_ROWS = MASK_SIDE // 2
# Each strip takes this share of the rows that are left in a thread's block. It is large
# because a strip that changes hands must fetch its channels from another core's cache.
_SHARE = 0.85


class Strip(NamedTuple):
    """Rows of patches that one thread takes at a time."""

    rows: slice
    #: Where its votes go. Neighbours' masks overlap, so they take turns at two layers.
    layer: int
    #: The indices of the parts that it reads.
    parts: list[int]


class Division(NamedTuple):
    """The work on a tile."""

    #: Rows of cells, one span for each thread.
    parts: list[slice]
    #: In the order of work. The first ones belong to the parts, one to each, and so
    #: the first and last of those lie at the tile's top and bottom.
    strips: list[Strip]


@lru_cache(maxsize=16)
def divide(n_rows: int, stride: int, n_threads: int) -> Division:
    """Plan the work on so many rows of patches."""
    n_blocks = max(min(n_threads, n_rows // _MIN_ROWS), 1)
    parts = even_spans(_cells_under(slice(0, n_rows), stride), n_blocks)
    ranked: list[tuple[int, Strip]] = []
    for index, block in enumerate(even_spans(slice(0, n_rows), n_blocks)):
        # Long strips lie towards the tile's ends, where they need no other part.
        for rank, rows in _cut(block, is_upper=2 * index < n_blocks):
            cells = _cells_under(rows, stride)
            read = [
                k
                for k, part in enumerate(parts)
                if part.start < cells.stop and cells.start < part.stop
            ]
            ranked.append((rank, Strip(rows, len(ranked) % 2, read)))
    strips = [strip for _, strip in sorted(ranked, key=lambda pair: pair[0])]
    return Division(parts, strips)


def _cut(block: slice, *, is_upper: bool) -> list[tuple[int, slice]]:
    """Cut a block into strips from the top down, each with its rank by length."""
    n_rows, cuts = block.stop - block.start, [0]
    while (n_left := n_rows - cuts[-1]) >= 2 * _MIN_ROWS:
        cuts.append(cuts[-1] + min(round(_SHARE * n_left), n_left - _MIN_ROWS))
    spans = list(enumerate(pairwise([*cuts, n_rows])))
    if is_upper:
        return [(k, slice(block.start + a, block.start + b)) for k, (a, b) in spans]
    return [(k, slice(block.stop - b, block.stop - a)) for k, (a, b) in spans[::-1]]


def _cells_under(rows: slice, stride: int) -> slice:
    step = stride // 2
    return slice(step * rows.start, step * (rows.stop - 1) + PATCH.side)

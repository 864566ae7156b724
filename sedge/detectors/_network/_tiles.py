"""Running a network over an image of any size."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale

Maps = NDArray[np.float32]

# Neighbouring tiles share at least so many pixels. A network's answer depends on all of
# its tile, so no margin makes two agree exactly, and they are blended instead.
OVERLAP = 96


def graph_input(
    image: NDArray[Any], period: int, margin: int = 0
) -> NDArray[np.float32]:
    """Turn (H, W, 3) into (1, 3, H, W) in [0, 1], mirrored out to whole periods."""
    padding = [(0, 0)] + [
        (margin, margin + -(side + 2 * margin) % period) for side in image.shape[:2]
    ]
    planes = np.pad(image.transpose(2, 0, 1), padding, "reflect")
    scale = np.float32(1 / full_scale(image.dtype))
    return np.multiply(planes, scale, dtype=np.float32, order="C")[None]


def _spans(size: int, max_side: int) -> list[slice]:
    """Cover an axis with the fewest spans that overlap, all of one length."""
    count = max(math.ceil((size - OVERLAP) / (max_side - OVERLAP)), 1)
    length = math.ceil((size + (count - 1) * OVERLAP) / count)
    starts = np.linspace(0, size - length, count).astype(int)
    return [slice(start, start + length) for start in starts.tolist()]


def _fades(spans: list[slice]) -> list[Maps]:
    """Return weights for each span that fall towards its ends, and add up to one."""
    places = np.arange(spans[0].stop, dtype=np.float32)
    # Squared, so that the rim of a tile, where it sees least, counts for little.
    fade = (np.minimum(places, places[::-1]) + 1) ** 2
    totals = np.zeros(spans[-1].stop, np.float32)
    for span in spans:
        totals[span] += fade
    return [fade / totals[span] for span in spans]


def blend_tiles(
    run: Callable[[NDArray[Any]], Maps], image: NDArray[Any], max_side: int
) -> Maps:
    """Apply ``run``, which gives (n_maps, H, W), to overlapping tiles of an image."""
    rows, columns = (_spans(size, max_side) for size in image.shape[:2])
    if len(rows) == len(columns) == 1:
        return run(image)
    blended = None
    faded = (zip(spans, _fades(spans), strict=True) for spans in (rows, columns))
    for (row, row_fade), (column, column_fade) in product(*faded):
        maps = run(image[row, column])
        if blended is None:
            blended = np.zeros((len(maps), *image.shape[:2]), np.float32)
        blended[:, row, column] += maps * np.outer(row_fade, column_fade)
    assert blended is not None
    return blended.clip(0, 1, out=blended)

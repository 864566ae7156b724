"""Thin a map at many thresholds and match it with each annotator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._skeleton import framed_shape, thin_planes
from sedge.metrics._cardinality_kernels import count_levels
from sedge.metrics._matching_kernels import match_levels, sort_into_cells, tally_changes

#: The columns of a table of counts.
MATCHED_TRUE, TRUE, MATCHED_DETECTED, DETECTED = range(4)

Mask = NDArray[np.bool_]

# Distances count in hundredths of a pixel, as Berkeley's do. One more pair
# outweighs them all.
_STEPS_PER_PIXEL = 100
_PAIR_GAIN = 2**29

# From this many true pixels on, counting pairs beats choosing the shortest.
_MANY_TRUE_PIXELS = 20_000

_LEVELS_AT_ONCE = 128
_MAX_CACHED_LINKS = 2**25
_MATE = 1


class _Pixels(NamedTuple):
    """Pixels sorted by the cell of the grid in which they lie."""

    flat: NDArray[np.int32]
    points: NDArray[np.int32]
    cell_starts: NDArray[np.int32]


class _Grid:
    """Square cells over a framed image, such that 3x3 cover a pixel's reach."""

    def __init__(self, shape: tuple[int, ...], tolerance: float) -> None:
        # The margin lets a tolerance such as the root of 2 survive its rounding.
        reach = int(tolerance**2 + 1e-9)
        costs = np.rint(_STEPS_PER_PIXEL * np.sqrt(np.arange(reach + 1)))
        self.gains = (_PAIR_GAIN - costs).astype(np.int32)
        self.shape = framed_shape(shape)
        self.cell_size = max(math.isqrt(reach), 2)
        self.n_rows, self.n_columns = (n // self.cell_size + 3 for n in self.shape)

    def sort(self, mask: NDArray[np.bool_]) -> _Pixels:
        """Return the pixels of a mask, in the coordinates of the framed image."""
        rows, columns = np.divmod(np.flatnonzero(mask).astype(np.int32), mask.shape[1])
        rows += 1
        columns += 1
        cells = (rows // self.cell_size + 1) * self.n_columns
        cells += columns // self.cell_size + 1
        starts = np.zeros(self.n_rows * self.n_columns + 1, np.int32)
        np.cumsum(np.bincount(cells, minlength=len(starts) - 1), out=starts[1:])
        order = np.empty_like(cells)
        sort_into_cells(cells, starts.copy(), order)
        points = np.stack([rows, columns, cells], axis=1).take(order, axis=0)
        flat = points[:, 0] * self.shape[1] + points[:, 1]
        return _Pixels(flat, points, starts)

    def cells_near(self, pixels: _Pixels) -> NDArray[np.bool_]:
        """Mark the cells that hold or touch any of the pixels."""
        near = np.zeros(self.n_rows * self.n_columns, bool)
        around = np.add.outer([-self.n_columns, 0, self.n_columns], [-1, 0, 1])
        near[np.add.outer(around, pixels.points[:, 2])] = True
        return near


class _Matcher:
    """Matches changing subsets of a map's pixels with one annotator at a time."""

    def __init__(self, mask: NDArray[np.bool_], tolerance: float) -> None:
        self.grid = _Grid(mask.shape, tolerance)
        self.pixels = self.grid.sort(mask)

    def read(
        self,
        image: NDArray[np.generic],
    ) -> NDArray[Any]:
        """Return an image's values at the pixels."""
        points = self.pixels.points
        return image[points[:, 0] - 1, points[:, 1] - 1]

    def follow(self, planes: NDArray[np.uint64], n_levels: int) -> NDArray[np.int64]:
        """Take the subsets to match as bit planes, and return their sizes."""
        tallies = _tally(planes)
        self.change_starts = np.concatenate([[0], np.cumsum(tallies)])
        self.changes = np.empty(self.change_starts[-1], np.int32)
        tally_changes(planes, self.change_starts.copy(), self.changes)
        self.n_levels = n_levels
        return _set_sizes(tallies)[:n_levels]

    def match(
        self,
        truth: _Pixels,
        ignore: NDArray[np.bool_] | None,
        matched: NDArray[np.uint64],
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Add the matched pixels to the planes `matched`.

        Return their number at each level and, for the last level, the mate of each
        true pixel or -1.
        """
        n_detected, n_true = len(self.pixels.flat), len(truth.flat)
        n_matched = np.zeros(self.n_levels, np.int64)
        if n_detected == 0 or n_true == 0:
            return n_matched, np.full(n_true, -1, np.int32)
        n_links = min(1024 * n_true, _MAX_CACHED_LINKS) + n_detected + n_true
        truth_nodes = np.empty((n_true, 6), np.int32)
        match_levels(
            self.pixels.points,
            self.pixels.cell_starts,
            truth.points,
            truth.cell_starts,
            self.grid.n_columns,
            self.grid.gains,
            self._eligible(truth, ignore),
            self.changes,
            self.change_starts,
            np.empty((n_detected, 6), np.int32),
            truth_nodes,
            np.empty((n_links, 2), np.int32),
            np.empty((2, n_detected + n_true), np.int32),
            matched,
            n_matched,
        )
        return n_matched, truth_nodes[:, _MATE]

    def count(
        self, truth: _Pixels, ignore: NDArray[np.bool_] | None
    ) -> NDArray[np.int64]:
        """Return the numbers that `match` does, if neither side is empty."""
        n_detected = len(self.pixels.flat)
        n_matched = np.zeros(self.n_levels, np.int64)
        count_levels(
            self.pixels.points,
            truth.points,
            truth.cell_starts,
            self.grid.n_columns,
            len(self.grid.gains) - 1,
            self._eligible(truth, ignore),
            self.changes,
            self.change_starts,
            np.zeros(n_detected, np.uint8),
            np.empty(n_detected, np.int32),
            np.empty((4, len(truth.flat)), np.int32),
            np.empty((2, len(truth.cell_starts)), np.int32),
            n_matched,
        )
        return n_matched

    def _eligible(
        self, truth: _Pixels, ignore: NDArray[np.bool_] | None
    ) -> NDArray[np.uint8]:
        """Mark the pixels that this annotator might match."""
        is_eligible = self.grid.cells_near(truth).take(self.pixels.points[:, 2])
        if ignore is not None:
            is_eligible &= ~self.read(ignore)
        return is_eligible.view(np.uint8)


def count_matches(
    edges: NDArray[np.float32],
    thresholds: NDArray[np.float32],
    lines: Sequence[Mask],
    ignored: Sequence[Mask | None],
    tolerance: float,
    *,
    thin: bool = True,
    excluded: Mask | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return Berkeley's four counts and the area at each of the ascending thresholds.

    `lines` and `ignored` hold a mask per annotator, and `tolerance` is in pixels.
    Detections in the mask `excluded` are thinned with the others, and then left out.
    The area is the number of detected pixels before thinning.
    """
    matcher = _Matcher(drop_unlabelled(edges >= thresholds[0], ignored), tolerance)
    truths = [matcher.grid.sort(mask) for mask in lines]

    # Thresholds with no value between them give the same set, which is one level.
    n_passed = np.searchsorted(thresholds, matcher.read(edges), side="right")
    is_distinct = np.bincount(n_passed, minlength=len(thresholds) + 1)[1:] > 0
    level_of_threshold = np.cumsum(is_distinct[::-1])[::-1] - 1
    first_levels = level_of_threshold.astype(np.int16).take(n_passed - 1)
    del n_passed
    n_levels = int(is_distinct.sum())

    # The extra last row serves level -1, above the strongest pixel.
    counts = np.zeros((n_levels + 1, 5), np.int64)
    counts[:-1, 4] = np.cumsum(np.bincount(first_levels))
    counts[:, 1] = sum(len(truth.flat) for truth in truths)
    for start in range(0, n_levels, _LEVELS_AT_ONCE):
        block = counts[start : min(start + _LEVELS_AT_ONCE, n_levels)]
        planes = _thin_levels(matcher, first_levels - start, len(block), thin)
        if excluded is not None:
            planes[:, matcher.read(excluded)] = 0
        block[:, 3] = matcher.follow(planes, len(block))
        # With one annotator it does not matter which pixels are the matched ones.
        if len(truths) == 1 and len(truths[0].flat) >= _MANY_TRUE_PIXELS:
            block[:, 0] = block[:, 2] = matcher.count(truths[0], ignored[0])
            continue
        matched = np.zeros_like(planes)
        for truth, ignore in zip(truths, ignored, strict=True):
            block[:, 0] += matcher.match(truth, ignore, matched)[0]
        block[:, 2] = _set_sizes(_tally(matched))[: len(block)]
    return counts[level_of_threshold, :4], counts[level_of_threshold, 4]


def pair_pixels(
    detected: Mask,
    lines: Sequence[Mask],
    ignored: Sequence[Mask | None],
    tolerance: float,
) -> list[tuple[NDArray[np.int32], NDArray[np.int32]]]:
    """Return, per annotator, the true points and the detected point each matches.

    Both have shape (n, 2), and a missed point matches (-1, -1).
    """
    matcher = _Matcher(detected, tolerance)
    planes = np.ones((1, len(matcher.pixels.flat)), np.uint64)
    matcher.follow(planes, 1)
    # The extra last point is what mate -1 selects.
    points = np.pad(matcher.pixels.points[:, :2], [(0, 1), (0, 0)]) - 1
    pairs = []
    for mask, ignore in zip(lines, ignored, strict=True):
        truth = matcher.grid.sort(mask)
        _, mates = matcher.match(truth, ignore, np.zeros_like(planes))
        pairs.append((truth.points[:, :2] - 1, points[mates]))
    return pairs


def drop_unlabelled(mask: Mask, ignored: Sequence[Mask | None]) -> Mask:
    """Return a mask without the pixels that every annotator ignores."""
    masks = [each for each in ignored if each is not None]
    if len(masks) < len(ignored):
        return mask
    labelled: Mask = ~np.logical_and.reduce(masks)
    return mask & labelled


def _thin_levels(
    matcher: _Matcher, first_levels: NDArray[np.int16], n_levels: int, thin: bool
) -> NDArray[np.uint64]:
    """Return the thinned set at each level, 64 levels to a word."""
    from_bit = np.array([2**64 - 2**bit for bit in range(65)], np.uint64)
    flat = matcher.pixels.flat
    planes = np.empty((-(-n_levels // 64), len(flat)), np.uint64)
    image = np.zeros(matcher.grid.shape, np.uint64)
    for word, plane in enumerate(planes):
        from_bit.take(first_levels - 64 * word, mode="clip", out=plane)
        if not thin:
            continue
        image.reshape(-1)[flat] = plane
        thin_planes(image, flat[plane != 0])
        image.take(flat, out=plane)
    return planes


def _tally(planes: NDArray[np.uint64]) -> NDArray[np.int64]:
    tallies = np.zeros(2 * 64 * len(planes), np.int64)
    tally_changes(planes, tallies)
    return tallies


def _set_sizes(tallies: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.cumsum(tallies[0::2] - tallies[1::2])

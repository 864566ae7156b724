"""Match a map's pixels one to one with each annotator's, at many thresholds.

Every matching here is a largest one, so recall is exact. Precision counts the
detected pixels that match any annotator, and so depends on which pixels those are:

- With one annotator it does not matter, and `LargestMatching` serves alone.
- With several, `ShortestMatching` finds the shortest of the largest matchings.
- On long truth at a wide tolerance that would take minutes, because one new pixel
  can shift pairs all over the image. There `ShortestMatching` settles only what is
  near, and `LargestMatching` adds the pairs that are still missing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._buffers import Buffers
from sedge.metrics._largest_kernels import LargestMatching
from sedge.metrics._levels import (
    Levels,
    Mask,
    Pixels,
    Planes,
    level_sizes,
    thin_levels,
    threshold_planes,
)
from sedge.metrics._shortest_kernels import ShortestMatching

#: The columns of a table of counts.
MATCHED_TRUE, TRUE, MATCHED_DETECTED, DETECTED = range(4)

# Distances count in hundredths of a pixel, as Berkeley's do. With this gain, one
# more pair outweighs them all.
_STEPS_PER_PIXEL = 100
_PAIR_GAIN = 2**29

# The most true pixels of one annotator, times the tolerance in pixels, for which the
# shortest matching is found exactly. BSDS500 stays below a fifth of this.
_MAX_EXACT_WORK = 150_000
# Past that, pairs are near up to this share of the area per true pixel, and one more
# pair is worth this many times that distance. Raising either brings precision closer
# to the exact one, at steeply rising cost.
_NEAR_SHARE = 0.4
_NEAR_GAIN = 3
# The area is that of the blocks of this side that hold true pixels, so that an empty
# background does not hide a dense cluster.
_BLOCK_SIDE = 64

# These bound the memory: 16 bytes of planes per pixel, and 256 MB of links.
_LEVELS_AT_ONCE = 128
_MAX_CACHED_LINKS = 2**25
_LINKS_PER_TRUE_PIXEL = 1024


class _Plan(NamedTuple):
    """How one image is matched."""

    #: The largest squared distance of a pair.
    reach: int
    #: For `ShortestMatching`, the gain of a pair by its squared distance.
    gains: NDArray[np.int32]
    #: Whether the job is past `_MAX_EXACT_WORK`.
    is_long: bool

    def sort(self, mask: Mask) -> Pixels:
        """Return the pixels of a mask on the grid that `ShortestMatching` needs."""
        return Pixels.of(mask, len(self.gains) - 1)


class _Matching(NamedTuple):
    """One annotator's matching."""

    #: The number of pairs at each level.
    n_pairs: NDArray[np.int64]
    #: The detected pixels among them.
    matched: Planes
    #: At the last level, the mate of each true pixel, or -1.
    mates: NDArray[np.int32]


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
    plan = _plan(lines, tolerance)
    detected = plan.sort(drop_unlabelled(edges >= thresholds[0], ignored))
    truths = [plan.sort(mask) for mask in lines]

    # Thresholds with no strength between them give the same set, which is one level.
    # Level 0 holds the strongest pixels, and a threshold above them all gets -1.
    n_passed = np.searchsorted(thresholds, detected.read(edges), side="right")
    is_distinct = np.bincount(n_passed, minlength=len(thresholds) + 1)[1:] > 0
    level_of_threshold = np.cumsum(is_distinct[::-1])[::-1] - 1
    first_levels = level_of_threshold.astype(np.int16).take(n_passed - 1)
    del n_passed
    n_levels = int(is_distinct.sum())

    # The extra last row is the one that level -1 selects.
    areas = np.append(np.cumsum(np.bincount(first_levels)), 0)
    counts = np.zeros((n_levels + 1, 4), np.int64)
    counts[:, TRUE] = sum(len(truth.points) for truth in truths)
    for start in range(0, n_levels, _LEVELS_AT_ONCE):
        block = counts[start : min(start + _LEVELS_AT_ONCE, n_levels)]
        planes = threshold_planes(first_levels - start, len(block))
        if thin:
            thin_levels(detected, planes)
        if excluded is not None:
            planes[:, detected.read(excluded)] = 0
        block[:, DETECTED] = level_sizes(planes)[: len(block)]
        if len(truths) == 1 and not plan.is_long:
            # Most pixels of a soft map are far from the truth, and need only counting.
            planes *= _shares_cells(detected, truths[0])
        levels = Levels.of(detected, planes, len(block))
        block[:, MATCHED_TRUE], block[:, MATCHED_DETECTED] = _count_levels(
            levels, truths, ignored, plan
        )
    return counts[level_of_threshold], areas[level_of_threshold]


def pair_pixels(
    detected: Mask,
    lines: Sequence[Mask],
    ignored: Sequence[Mask | None],
    tolerance: float,
) -> list[tuple[NDArray[np.int32], NDArray[np.int32]]]:
    """Return, per annotator, the true points and the detected point each matches.

    Both have shape (n, 2), and a missed point matches (-1, -1).
    """
    plan = _plan(lines, tolerance)
    pixels = plan.sort(detected)
    levels = Levels.of(pixels, np.ones((1, len(pixels.points)), np.uint64), 1)
    # The extra last point is the one that mate -1 selects.
    points = np.pad(pixels.points[:, :2], [(0, 1), (0, 0)], constant_values=-1)
    pairs = []
    for mask, ignore in zip(lines, ignored, strict=True):
        truth = plan.sort(mask)
        mates = _match(levels, truth, ignore, plan).mates
        pairs.append((truth.points[:, :2], points[mates]))
    return pairs


def drop_unlabelled(mask: Mask, ignored: Sequence[Mask | None]) -> Mask:
    """Return a mask without the pixels that every annotator ignores."""
    masks = [each for each in ignored if each is not None]
    if len(masks) < len(ignored):
        return mask
    labelled: Mask = ~np.logical_and.reduce(masks)
    return mask & labelled


def _plan(lines: Sequence[Mask], tolerance: float) -> _Plan:
    lengths = [np.count_nonzero(mask) for mask in lines]
    n_true = max(lengths)
    is_long = bool(n_true * tolerance > _MAX_EXACT_WORK)
    near, gain = tolerance, _PAIR_GAIN
    if is_long:
        blocks = Pixels.of(lines[lengths.index(n_true)], _BLOCK_SIDE**2).cell_starts
        area = np.count_nonzero(np.diff(blocks)) * _BLOCK_SIDE**2
        near = min(tolerance, max(_NEAR_SHARE * area / n_true, 2))
        gain = round(_STEPS_PER_PIXEL * _NEAR_GAIN * near)
    costs = np.rint(_STEPS_PER_PIXEL * np.sqrt(np.arange(squared_reach(near) + 1)))
    return _Plan(squared_reach(tolerance), (gain - costs).astype(np.int32), is_long)


def squared_reach(distance: float) -> int:
    """Return the largest squared distance between pixels that is within a distance."""
    # The margin lets a distance such as the root of 2 survive its rounding.
    return math.floor(distance**2 + 1e-9)


def _shares_cells(pixels: Pixels, truth: Pixels) -> Mask:
    """Tell for each pixel whether a true one lies in the 3x3 cells around it."""
    is_near = np.zeros(len(pixels.cell_starts), bool)
    row = pixels.cells_per_row
    around = np.add.outer([-row, 0, row], [-1, 0, 1])
    is_near[np.add.outer(around, truth.points[:, 2])] = True
    return is_near.take(pixels.points[:, 2])


def _count_levels(
    levels: Levels,
    truths: Sequence[Pixels],
    ignored: Sequence[Mask | None],
    plan: _Plan,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Count the matched true pixels and the matched detected ones at each level."""
    n_levels = len(levels.sizes)
    n_pairs = np.zeros(n_levels, np.int64)
    if len(truths) == 1:
        if len(truths[0].points):
            is_ignored = _ignored_pixels(levels, ignored[0])
            largest = LargestMatching(levels, truths[0], plan.reach, is_ignored)
            # A long job goes a level at a time, so that Ctrl-C can stop it.
            for part in np.split(n_pairs, n_levels if plan.is_long else 1):
                largest.advance(part)
        return n_pairs, n_pairs

    matched_by_any = levels.empty_planes()
    for truth, ignore in zip(truths, ignored, strict=True):
        matching = _match(levels, truth, ignore, plan)
        n_pairs += matching.n_pairs
        matched_by_any |= matching.matched
    return n_pairs, level_sizes(matched_by_any)[:n_levels]


def _match(
    levels: Levels, truth: Pixels, ignore: Mask | None, plan: _Plan
) -> _Matching:
    """Match one annotator, preferring short pairs."""
    n_true, n_detected = len(truth.points), len(levels.pixels.points)
    n_pairs, mates = np.zeros_like(levels.sizes), np.full(n_true, -1, np.int32)
    if n_true == 0 or n_detected == 0:
        return _Matching(n_pairs, levels.empty_planes(), mates)
    is_ignored = _ignored_pixels(levels, ignore)
    n_links = min(_LINKS_PER_TRUE_PIXEL * n_true, _MAX_CACHED_LINKS)
    with Buffers() as buffers:
        cache = buffers.borrow((n_links + n_true + n_detected,), np.int64)
        shortest = ShortestMatching(levels, truth, plan.gains, is_ignored, cache)
        if not plan.is_long:
            shortest.advance(n_pairs)
            return _Matching(n_pairs, shortest.matched, shortest.true_mates)

        largest = LargestMatching(levels, truth, plan.reach, is_ignored)
        matched = levels.empty_planes()
        for size in n_pairs.reshape(-1, 1):
            shortest.advance(size)
            largest.advance(size)
            largest.complete(
                shortest.true_mates, shortest.detected_mates, mates, matched
            )
        return _Matching(n_pairs, matched, mates)


def _ignored_pixels(levels: Levels, ignore: Mask | None) -> NDArray[np.uint8]:
    if ignore is None:
        return np.zeros(len(levels.pixels.points), np.uint8)
    return levels.pixels.read(ignore).view(np.uint8)

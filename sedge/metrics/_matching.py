"""Match a map's pixels one to one with each annotator's, at many thresholds.

Every matching here is a largest one, so recall is exact. Precision counts the
detected pixels that match any annotator, and so depends on which pixels those are:

- With one annotator it does not matter, and `LargestMatching` serves alone.
- With several, `ShortestMatching` finds the shortest of the largest matchings.
- On dense truth at a wide tolerance that would take minutes, because one new pixel
  can shift pairs all over the image. So it gives up after a fixed amount of work.
  It then settles only what is near, `LargestMatching` adds the pairs that are still
  missing, and the result says that precision is approximate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._buffers import Buffers
from sedge.metrics._largest_kernels import LargestMatching
from sedge.metrics._level_kernels import count_passed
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

# How many pixels the searches for one annotator's shortest matching may read, which
# takes about 2 s. It counts work and not time, so that every machine gives the same
# result. Truth that is longer than a dense one of 4 MP gets as much more.
_MAX_WORK = 700_000_000
_MAX_WORK_PER_TRUE_PIXEL = 3000
# With more true pixels than this, times a tolerance that is not near, that work would
# be spent in vain, and is not begun. A dense truth of 4 MP gets there at 9 px.
_HOPELESS_JOB = 2_000_000
_UNLIMITED = 2**63 - 1
# Past that, pairs are near up to this share of the area per true pixel, and one more
# pair is worth this many times that distance. Raising either brings precision closer
# to the exact one, at steeply rising cost.
_NEAR_SHARE = 0.4
_NEAR_GAIN = 3
# The area is that of the blocks of this side that hold true pixels, so that an empty
# background does not hide a dense cluster.
_BLOCK_SIDE = 64

# With more true pixels than this, times the tolerance in pixels, a job may be long.
_QUICK_JOB = 150_000

# These bound the memory: 16 bytes of planes per pixel, and 256 MB of links.
_LEVELS_AT_ONCE = 128
_MAX_CACHED_LINKS = 2**25
_LINKS_PER_TRUE_PIXEL = 1024


class MatchCounts(NamedTuple):
    """One image's counts, with a row per threshold."""

    #: Berkeley's four.
    counts: NDArray[np.int64]
    #: The number of detected pixels before thinning.
    areas: NDArray[np.int64]
    #: False if the matched detected pixels may differ from the shortest matching's.
    is_exact: bool


class _Annotator(NamedTuple):
    """One annotator's true pixels, and where they have no say."""

    truth: Pixels
    ignore: Mask | None

    def ignored(self, levels: Levels) -> NDArray[np.uint8]:
        """Tell for each detected pixel whether it is ignored."""
        if self.ignore is None:
            return np.zeros(len(levels.pixels.points), np.uint8)
        return levels.pixels.read(self.ignore).view(np.uint8)

    def regrid(self, reach: int) -> _Annotator:
        """Sort the true pixels for another reach."""
        return _Annotator(self.truth.regrid(reach)[0], self.ignore)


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
    exact: bool = False,
) -> MatchCounts:
    """Count an image's matches at each of the ascending thresholds.

    `lines` and `ignored` hold a mask per annotator, and `tolerance` is in pixels.
    Detections in the mask `excluded` are thinned with the others, and then left out.
    With `exact`, the shortest matching is found however long that takes.
    """
    reach = squared_reach(tolerance)
    detected = Pixels.of(drop_unlabelled(edges >= thresholds[0], ignored), reach)
    annotators = _annotators(lines, ignored, reach)

    # Thresholds with no strength between them give the same set, which is one level.
    # Level 0 holds the strongest pixels, and a threshold above them all gets -1.
    n_passed = count_passed(edges, detected.points, thresholds)
    is_distinct = np.bincount(n_passed, minlength=len(thresholds) + 1)[1:] > 0
    level_of_threshold = np.cumsum(is_distinct[::-1])[::-1] - 1
    first_levels = level_of_threshold.astype(np.int16).take(n_passed - 1)
    del n_passed
    n_levels = int(is_distinct.sum())

    # The extra last row is the one that level -1 selects.
    areas = np.append(np.cumsum(np.bincount(first_levels)), 0)
    counts = np.zeros((n_levels + 1, 4), np.int64)
    counts[:, TRUE] = sum(len(each.truth.points) for each in annotators)
    is_exact = True
    for start in range(0, n_levels, _LEVELS_AT_ONCE):
        block = counts[start : min(start + _LEVELS_AT_ONCE, n_levels)]
        planes = threshold_planes(first_levels - start, len(block))
        if thin:
            thin_levels(detected, planes)
        if excluded is not None:
            planes[:, detected.read(excluded)] = 0
        block[:, DETECTED] = level_sizes(planes)[: len(block)]
        if len(annotators) == 1:
            n_pairs = _count_one(detected, planes, len(block), annotators[0], tolerance)
            block[:, MATCHED_TRUE] = block[:, MATCHED_DETECTED] = n_pairs
        else:
            block[:, MATCHED_TRUE], block[:, MATCHED_DETECTED], is_sure = (
                _count_several(
                    detected, planes, len(block), annotators, tolerance, exact
                )
            )
            is_exact &= is_sure
    return MatchCounts(counts[level_of_threshold], areas[level_of_threshold], is_exact)


def pair_pixels(
    detected: Mask,
    lines: Sequence[Mask],
    ignored: Sequence[Mask | None],
    tolerance: float,
    *,
    exact: bool = False,
) -> tuple[list[tuple[NDArray[np.int32], NDArray[np.int32]]], bool]:
    """Return, per annotator, the true points and the detected point each matches.

    Both have shape (n, 2), and a missed point matches (-1, -1). The second result
    tells whether all these matchings are the shortest.
    """
    reach = squared_reach(tolerance)
    planes = np.ones((1, np.count_nonzero(detected)), np.uint64)
    levels = Levels.of(Pixels.of(detected, reach), planes, 1)
    pairs, is_exact = [], True
    for annotator in _annotators(lines, ignored, reach):
        its_levels = levels
        matching = _match_shortest(levels, annotator, reach, exact)
        if matching is None:
            is_exact = False
            near = _near_distance([annotator], tolerance)
            annotator = annotator.regrid(squared_reach(near))
            its_levels = Levels.of(Pixels.of(detected, squared_reach(near)), planes, 1)
            matching = _match_nearly(
                its_levels, annotator, reach, near, with_mates=True
            )
        # The extra last point is the one that mate -1 selects.
        points = np.pad(
            its_levels.pixels.points[:, :2], [(0, 1), (0, 0)], constant_values=-1
        )
        pairs.append((annotator.truth.points[:, :2], points[matching.mates]))
    return pairs, is_exact


def drop_unlabelled(mask: Mask, ignored: Sequence[Mask | None]) -> Mask:
    """Return a mask without the pixels that every annotator ignores."""
    masks = [each for each in ignored if each is not None]
    if len(masks) < len(ignored):
        return mask
    labelled: Mask = ~np.logical_and.reduce(masks)
    return mask & labelled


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


def _annotators(
    lines: Sequence[Mask], ignored: Sequence[Mask | None], reach: int
) -> list[_Annotator]:
    return [
        _Annotator(Pixels.of(mask, reach), ignore)
        for mask, ignore in zip(lines, ignored, strict=True)
    ]


def _count_one(
    detected: Pixels,
    planes: Planes,
    n_levels: int,
    annotator: _Annotator,
    tolerance: float,
) -> NDArray[np.int64]:
    """Count the pairs with a lone annotator at each level."""
    n_pairs = np.zeros(n_levels, np.int64)
    truth = annotator.truth
    if len(truth.points) == 0:
        return n_pairs
    is_quick = len(truth.points) * tolerance <= _QUICK_JOB
    if is_quick:
        # Most pixels of a soft map are far from the truth, and need only counting.
        planes = planes * _shares_cells(detected, truth)
    levels = Levels.of(detected, planes, n_levels)
    largest = LargestMatching(
        levels, truth, squared_reach(tolerance), annotator.ignored(levels)
    )
    # A long job goes a level at a time, so that Ctrl-C can stop it.
    for part in [n_pairs] if is_quick else n_pairs.reshape(-1, 1):
        largest.advance(part)
    return n_pairs


def _count_several(
    detected: Pixels,
    planes: Planes,
    n_levels: int,
    annotators: Sequence[_Annotator],
    tolerance: float,
    exact: bool,
) -> tuple[NDArray[np.int64], NDArray[np.int64], bool]:
    """Count the matched true and detected pixels, and tell if the latter are exact."""
    reach = squared_reach(tolerance)
    levels = Levels.of(detected, planes, n_levels)
    matched_by_any = levels.empty_planes()
    n_pairs = []
    for annotator in annotators:
        matching = _match_shortest(levels, annotator, reach, exact)
        if matching is None:
            break  # the others would most likely run out of work too
        n_pairs.append(matching.n_pairs)
        matched_by_any |= matching.matched

    if left := annotators[len(n_pairs) :]:
        near = _near_distance(left, tolerance)
        detected, order = detected.regrid(squared_reach(near))
        levels = Levels.of(detected, planes.take(order, axis=1), n_levels)
        matched_by_any = matched_by_any.take(order, axis=1)
        for annotator in left:
            regridded = annotator.regrid(squared_reach(near))
            matching = _match_nearly(levels, regridded, reach, near)
            n_pairs.append(matching.n_pairs)
            matched_by_any |= matching.matched

    # Where one annotator matches every detected pixel, the choice of pairs is moot.
    is_full = (np.array(n_pairs) == levels.sizes).any(axis=0)
    n_matched = np.where(is_full, levels.sizes, level_sizes(matched_by_any)[:n_levels])
    return np.sum(n_pairs, axis=0), n_matched, not left or bool(is_full.all())


def _match_shortest(
    levels: Levels, annotator: _Annotator, reach: int, exact: bool
) -> _Matching | None:
    """Find the shortest of the largest matchings, or None if it is too much work."""
    n_true = len(annotator.truth.points)
    if n_true == 0 or len(levels.pixels.points) == 0:
        return _no_pairs(levels, n_true)
    tolerance = math.sqrt(reach)
    is_large = not exact and n_true * tolerance > _HOPELESS_JOB
    if is_large and _near_distance([annotator], tolerance) < tolerance:
        return None
    n_pairs = np.zeros(len(levels.sizes), np.int64)
    max_work = (
        _UNLIMITED if exact else max(_MAX_WORK, _MAX_WORK_PER_TRUE_PIXEL * n_true)
    )
    with Buffers() as buffers:
        gains = _gains(reach, _PAIR_GAIN)
        shortest = _start_shortest(levels, annotator, gains, max_work, buffers)
        # Without a limit it goes a level at a time, so that Ctrl-C can stop it.
        for part in n_pairs.reshape(-1, 1) if exact else [n_pairs]:
            if not shortest.advance(part):
                return None
    return _Matching(n_pairs, shortest.matched, shortest.true_mates)


def _match_nearly(
    levels: Levels,
    annotator: _Annotator,
    reach: int,
    near: float,
    *,
    with_mates: bool = False,
) -> _Matching:
    """Find a largest matching that keeps the pixels of the best one within `near`.

    The pixels must be sorted for that distance. Without `with_mates`, the mates are
    not filled in, and the planes mean nothing at a level where every detected pixel
    has a mate.
    """
    n_pairs, matched, mates = _no_pairs(levels, len(annotator.truth.points))
    if len(mates) == 0:
        return _Matching(n_pairs, matched, mates)
    largest = LargestMatching(levels, annotator.truth, reach, annotator.ignored(levels))
    gains = _gains(squared_reach(near), round(_STEPS_PER_PIXEL * _NEAR_GAIN * near))
    n_near_pairs, n_done = np.zeros_like(n_pairs), 0
    with Buffers() as buffers:
        shortest = _start_shortest(levels, annotator, gains, _UNLIMITED, buffers)
        for level, size in enumerate(levels.sizes):
            largest.advance(n_pairs[level : level + 1])
            if n_pairs[level] == size and not with_mates:
                continue
            shortest.advance(n_near_pairs[n_done : level + 1])
            n_done = level + 1
            largest.complete(
                shortest.true_mates,
                shortest.detected_mates,
                matched,
                mates if with_mates else None,
            )
    return _Matching(n_pairs, matched | shortest.matched, mates)


def _near_distance(annotators: Sequence[_Annotator], tolerance: float) -> float:
    """Return the distance within which the shortest pairs are quick to find."""
    longest = max(
        (each.truth for each in annotators), key=lambda each: len(each.points)
    )
    blocks = np.bincount(
        longest.points[:, 0] // _BLOCK_SIDE * (longest.shape[1] // _BLOCK_SIDE + 1)
        + longest.points[:, 1] // _BLOCK_SIDE
    )
    area = int(np.count_nonzero(blocks)) * _BLOCK_SIDE**2
    return min(tolerance, max(_NEAR_SHARE * area / len(longest.points), 2))


def _gains(reach: int, pair_gain: int) -> NDArray[np.int32]:
    """Return the gain of a pair by its squared distance, up to `reach`."""
    costs = np.rint(_STEPS_PER_PIXEL * np.sqrt(np.arange(reach + 1)))
    return (pair_gain - costs).astype(np.int32)


def _start_shortest(
    levels: Levels,
    annotator: _Annotator,
    gains: NDArray[np.int32],
    max_work: int,
    buffers: Buffers,
) -> ShortestMatching:
    n_true, n_detected = len(annotator.truth.points), len(levels.pixels.points)
    n_links = min(_LINKS_PER_TRUE_PIXEL * n_true, _MAX_CACHED_LINKS)
    cache = buffers.borrow((n_links + n_true + n_detected,), np.int64)
    return ShortestMatching(
        levels, annotator.truth, gains, annotator.ignored(levels), cache, max_work
    )


def _no_pairs(levels: Levels, n_true: int) -> _Matching:
    mates = np.full(n_true, -1, np.int32)
    return _Matching(np.zeros_like(levels.sizes), levels.empty_planes(), mates)

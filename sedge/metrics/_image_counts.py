"""Reduce one image's map and ground truth to the counts that the scores need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import check_annotations
from sedge._checks._declared import from_tensor, is_tensor
from sedge._checks._sequences import NamedItem
from sedge._imaging._published_thinning import thin_as_published
from sedge.metrics._boundary_input import as_strengths, is_list_of_maps, read_truth
from sedge.metrics._boundary_settings import Settings
from sedge.metrics._matching import count_matches
from sedge.metrics._thresholds import float32_cutoffs
from sedge.metrics._tolerance import tolerance_in_pixels

_Counts = TypeVar("_Counts")


class ImageCounts(NamedTuple):
    """What the scores, and the checks of a whole set, need to know of one image."""

    name: str
    #: The columns of `BoundaryScores.counts`, with a row per threshold.
    counts: NDArray[np.int64]
    #: Pixels at each threshold, before they are thinned to lines.
    areas: NDArray[np.int64]
    #: The map's highest strength.
    peak: float
    #: In pixels.
    tolerance: float
    #: Whether the positions in a list of segmentations stand in for thresholds.
    is_ranked: bool
    #: For a uint8 map that is not blank, the value that was read as certain.
    uint8_top: Literal[1, 255] | None
    #: False if the matched detected pixels are approximate.
    is_exact: bool


def count_pair(
    count: Callable[..., _Counts],
    settings: object,
    check_inverted: bool,
    pair: tuple[NamedItem, NamedItem],
) -> _Counts:
    """Read an image's truth and maps in the worker that counts them."""
    truth, maps = pair
    return count(
        truth.read(),
        maps.read(),
        settings,
        check_inverted=check_inverted,
        truth_name=truth.name,
        name=maps.name,
    )


def count_image(
    y_true: Any,
    edges: Any,
    settings: Settings,
    *,
    check_inverted: bool,
    truth_name: str,
    name: str,
) -> ImageCounts:
    """Check one image's input, and count its matches at every threshold."""
    truth = read_truth(y_true, truth_name, thin=settings.thin_truth)
    tolerance = tolerance_in_pixels(settings, truth)

    # A tensor comes straight from a network, whose random first filters may well draw
    # the image's edges in dark. It is saved pictures that get inverted.
    check_inverted = check_inverted and not is_tensor(edges)
    edges = from_tensor(edges)
    is_ranked = is_list_of_maps(edges)
    items = check_annotations(edges, name=name) if is_ranked else [edges]
    cutoffs = float32_cutoffs(1 if is_ranked else settings.n_thresholds)
    counts, areas, peak, is_exact = [], [], 0.0, True
    for item in items:
        strengths, is_thin = as_strengths(
            item, truth, name, check_inverted=check_inverted
        )
        peak = max(peak, float(strengths.max()))
        if settings.nms and not is_thin:
            strengths = thin_as_published(strengths, settings.rule)
        its_counts, its_areas, is_sure = count_matches(
            strengths,
            cutoffs,
            truth.lines,
            truth.ignored,
            tolerance,
            thin=settings.thin,
            exact=settings.exact,
        )
        is_exact &= is_sure
        counts.append(its_counts)
        areas.append(its_areas)

    uint8_top: Literal[1, 255] | None = None
    if not is_ranked and getattr(edges, "dtype", None) == np.uint8 and peak > 0:
        uint8_top = 255 if np.asarray(edges).max() > 1 else 1
    return ImageCounts(
        name,
        np.concatenate(counts),
        np.concatenate(areas),
        peak,
        tolerance,
        is_ranked,
        uint8_top,
        is_exact,
    )

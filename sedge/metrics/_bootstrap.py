"""Recompute a result's scores on sets of images drawn with replacement."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge.metrics._boundary_result import BoundaryScores, resampled_scores
from sedge.metrics._matching import TRUE
from sedge.metrics._regions_result import RegionScores
from sedge.metrics._semantic_result import (
    TITLES,
    SemanticBoundaryScores,
    interpolated_ap,
)

Result = BoundaryScores | RegionScores | SemanticBoundaryScores
#: How often each sample holds each image, in shape (n_samples, n_images).
Samples = NDArray[np.float64]


class Column(NamedTuple):
    """One score of one method."""

    title: str
    #: The score of each sample.
    values: NDArray[np.float64]
    higher_is_better: bool = True
    #: Whether it is one of a long series, which tables show without intervals.
    is_detail: bool = False


def draw_samples(
    n_images: int, n_resamples: int, random_state: np.random.RandomState
) -> Samples:
    """Return the set itself as sample 0, and then the resamples."""
    resamples = random_state.randint(n_images, size=(n_resamples, n_images))
    n_draws = [np.bincount(images, minlength=n_images) for images in resamples]
    return np.vstack([np.ones(n_images), *n_draws])


def score_samples(result: Result, samples: Samples) -> list[Column]:
    """Score each sample as a whole set, with its own best thresholds."""
    if isinstance(result, BoundaryScores):
        values = resampled_scores(result, samples)
        return [Column(name.upper(), values[name]) for name in ("ods", "ois", "ap")]
    if isinstance(result, RegionScores):
        return _region_columns(result, samples)
    return list(_semantic_columns(result, samples))


def mean_of_defined(
    values: NDArray[np.float64], weights: NDArray[np.float64] | float = 1.0
) -> NDArray[np.float64]:
    """Average along the last axis without NaN, or give NaN if there is nothing else."""
    weights = weights * ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(weights * values, axis=-1) / weights.sum(axis=-1))


def _region_columns(scores: RegionScores, samples: Samples) -> list[Column]:
    def pool(name: str, weights: NDArray[np.floating]) -> NDArray[np.float64]:
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.asarray(shares @ scores.image_curves[name])

    covering = pool("covering", samples * scores.image_weights)
    return [
        Column("Covering", covering.max(axis=1)),
        Column("PRI", pool("pri", samples).max(axis=1)),
        Column("VI", pool("vi", samples).min(axis=1), higher_is_better=False),
    ]


def _semantic_columns(
    scores: SemanticBoundaryScores, samples: Samples
) -> Iterator[Column]:
    by_class = {}
    for class_id in scores.present_classes:
        class_scores = scores.per_class[class_id]
        values = resampled_scores(class_scores, samples)
        values["interpolated_ap"] = interpolated_ap(
            values["recall"], values["precision"]
        )
        has_class = samples @ true_lengths(class_scores) > 0
        by_class[class_id] = np.where(
            has_class, [values[key] for key in TITLES], np.nan
        )
    means = mean_of_defined(np.stack(list(by_class.values()), axis=-1))
    yield from map(Column, TITLES.values(), means)
    for class_id, (ods, *_) in by_class.items():
        yield Column(class_title(scores, class_id), ods, is_detail=True)


def class_title(scores: SemanticBoundaryScores, class_id: int) -> str:
    """Return a class's name, with its id if another column has that title."""
    name = scores.class_names[class_id]
    titles = [*scores.class_names.values(), *TITLES.values()]
    return name if titles.count(name) == 1 else f"{name} ({class_id})"


def true_lengths(scores: BoundaryScores) -> NDArray[np.int64]:
    """Return each image's number of true pixels."""
    return scores.counts[:, 0, TRUE]

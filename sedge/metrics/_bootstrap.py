"""Recompute a result's scores on sets of images drawn with replacement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge.metrics._boundary_result import BoundaryScores
from sedge.metrics._matching import TRUE
from sedge.metrics._regions_result import RegionScores
from sedge.metrics._semantic_result import (
    TITLES,
    SemanticBoundaryScores,
    headline_scores,
)

Result = BoundaryScores | RegionScores | SemanticBoundaryScores
#: The images of each sample, of shape (n_samples, n_images).
Samples = NDArray[np.integer]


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
    return np.vstack([np.arange(n_images), resamples])


def score_samples(result: Result, samples: Samples) -> list[Column]:
    """Score each sample as a whole set, with its own best thresholds."""
    if isinstance(result, BoundaryScores):
        ods, ois, ap = boundary_values(result, samples)
        return [Column("ODS", ods), Column("OIS", ois), Column("AP", ap)]
    if isinstance(result, RegionScores):
        return _region_columns(result, samples)
    return list(_semantic_columns(result, samples))


def boundary_values(scores: BoundaryScores, samples: Samples) -> NDArray[np.float64]:
    """Return ODS, OIS and AP, in shape (3, n_samples)."""
    selections = (scores.select(images) for images in samples)
    return np.array([(each.ods, each.ois, each.ap) for each in selections]).T


def mean_of_defined(values: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Average over the first axis without NaN, or give NaN if there is nothing else."""
    means = np.ma.masked_invalid(np.asarray(values)).mean(axis=0)
    return np.asarray(np.ma.filled(means, np.nan))


def _region_columns(scores: RegionScores, samples: Samples) -> list[Column]:
    n_draws = np.array([np.bincount(each, minlength=len(each)) for each in samples])

    def pool(name: str, weights: NDArray[np.floating]) -> NDArray[np.float64]:
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.asarray(shares @ scores.image_curves[name])

    covering = pool("covering", n_draws * scores.image_weights)
    return [
        Column("Covering", covering.max(axis=1)),
        Column("PRI", pool("pri", n_draws).max(axis=1)),
        Column("VI", pool("vi", n_draws).min(axis=1), higher_is_better=False),
    ]


def _semantic_columns(
    scores: SemanticBoundaryScores, samples: Samples
) -> Iterator[Column]:
    by_class = {}
    for class_id in scores.present_classes:
        class_scores = scores.per_class[class_id]
        has_class = true_lengths(class_scores)[samples].any(axis=1)
        rows = [headline_scores(class_scores.select(images)) for images in samples]
        values = [[row[name] for row in rows] for name in TITLES]
        by_class[class_id] = np.where(has_class, values, np.nan)
    means = mean_of_defined(list(by_class.values()))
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

"""Score edge maps one at a time."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import check_annotations
from sedge._checks._parameters import check_choice
from sedge._imaging._thinning import non_max_suppression
from sedge.metrics._boundary_input import (
    as_strengths,
    check_max_distance,
    is_list_of_maps,
)
from sedge.metrics._boundary_result import BoundaryScores, summarise
from sedge.metrics._matching import count_matches
from sedge.metrics._thresholds import even_thresholds

# Mean widths in pixels above which soft ridges have not been thinned, and above
# which even a binary map shows areas and not lines.
_RIDGE_WIDTH = 2
_AREA_WIDTH = 10


class ImageCounts(NamedTuple):
    """What the scores need to know of one image."""

    counts: NDArray[np.int64]
    areas: NDArray[np.int64]  # pixels at each threshold, before thinning
    peak: float
    is_ranked: bool  # whether positions in a list stand in for thresholds
    fills_a_byte: bool = False  # whether the map was uint8 and went above 1
    # For a uint8 map of 0 and 1, its counts as a faint map and not a binary one.
    if_faint: ImageCounts | None = None


class BoundaryScoreAccumulator:
    """Score edge maps one at a time, keeping only their counts.

    It suits training loops and sets too large for memory, and gives the same
    result as `boundary_scores`.

    Parameters
    ----------
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
    nms : bool, optional
        Whether to apply `sedge.non_max_suppression` first. By default it is not
        applied, and a warning says so if the maps seem to need it.

    Examples
    --------
    >>> truth = np.zeros((40, 40), int)
    >>> truth[20:] = 1
    >>> edges = np.zeros((40, 40))
    >>> edges[19] = 0.8
    >>> accumulator = BoundaryScoreAccumulator()
    >>> accumulator.update(truth, edges)
    >>> accumulator.compute().ods
    1.0
    """

    def __init__(
        self,
        *,
        n_thresholds: int = 99,
        max_distance: float = 0.0075,
        nms: bool | None = None,
    ) -> None:
        self.n_thresholds = len(even_thresholds(n_thresholds))
        self.max_distance = check_max_distance(max_distance)
        self.nms = check_choice(nms, "nms", (None, True, False))
        self._images: list[ImageCounts] = []

    def __len__(self) -> int:
        return len(self._images)

    def update(self, y_true: Any, edges: Any) -> None:
        """Add one image.

        Parameters
        ----------
        y_true : annotation or list of annotations
            The image's ground truth.
        edges : array-like
            Its edge map, or any other item that `boundary_scores` takes in `maps`.
        """
        self._extend([self._count(y_true, edges)])

    def merge(self, other: BoundaryScoreAccumulator) -> None:
        """Add the images of another accumulator, such as another process's.

        Parameters
        ----------
        other : BoundaryScoreAccumulator
            One with the same settings.
        """
        ours, theirs = (
            (a.n_thresholds, a.max_distance, bool(a.nms)) for a in (self, other)
        )
        if ours != theirs:
            raise ValueError(
                "Only accumulators with the same n_thresholds, max_distance and nms "
                f"can be merged, got {ours} and {theirs}."
            )
        self._extend(other._images)

    def reset(self) -> None:
        """Forget all images."""
        self._images = []

    def compute(self) -> BoundaryScores:
        """Return the scores of the images added so far.

        Returns
        -------
        BoundaryScores
        """
        if not self._images:
            raise ValueError("There is nothing to score. Call update first.")
        images = self._images
        if any(image.fills_a_byte for image in images):
            images = [image.if_faint or image for image in images]
        counts = np.stack([image.counts for image in images])
        thresholds = even_thresholds(self.n_thresholds)
        if self._images[0].is_ranked:
            thresholds = np.arange(1.0, counts.shape[1] + 1)
        scores = summarise(counts, thresholds, self.max_distance, bool(self.nms))
        if doubt := self._doubt(scores, images):
            warnings.warn(doubt, stacklevel=2)
        return scores

    def _extend(self, images: list[ImageCounts]) -> None:
        kinds = {
            (each.is_ranked, len(each.counts)) for each in self._images[:1] + images
        }
        if len(kinds) > 1:
            raise ValueError(
                "If one image has a list of segmentations, all need a list of the same "
                "length, since its positions stand in for thresholds."
            )
        self._images.extend(images)

    def _count(
        self, truth: Any, edges: Any, truth_name: str = "y_true", name: str = "edges"
    ) -> ImageCounts:
        annotations = check_annotations(truth, name=truth_name)
        is_ranked = is_list_of_maps(edges)
        if is_ranked:
            items, cutoffs = check_annotations(edges, name=name), _cutoffs(1)
        else:
            items, cutoffs = [edges], _cutoffs(self.n_thresholds)
        tables, peak = [], 0.0
        for item in items:
            strengths, is_thin = as_strengths(
                item, annotations[0].shape, name, truth_name
            )
            peak = max(peak, float(strengths.max()))
            if self.nms and not is_thin:
                strengths = non_max_suppression(strengths, check_input=False)
            tables.append(
                count_matches(strengths, cutoffs, annotations, self.max_distance)
            )
        table = np.concatenate(tables)
        counts = ImageCounts(table[:, :4], table[:, 4], peak, is_ranked)
        if is_ranked or getattr(edges, "dtype", None) != np.uint8 or peak == 0:
            return counts
        if edges.max() > 1:
            return counts._replace(fills_a_byte=True)
        return counts._replace(if_faint=self._count(annotations, edges / 255))

    def _doubt(self, scores: BoundaryScores, images: list[ImageCounts]) -> str | None:
        """Say why the scores are probably not what the caller is after."""
        peak = max(image.peak for image in images)
        if 0 < peak < _cutoffs(self.n_thresholds)[0]:
            return (
                f"No map reaches the lowest threshold, {scores.thresholds[0]:g}: the "
                f"strongest pixel is {peak:g}. Scale the maps to fill [0, 1]."
            )
        if self.nms is not None:
            return None
        areas = np.sum([image.areas for image in images], axis=0)
        width = areas.sum() / max(scores.counts[..., 3].sum(), 1)
        is_soft = len(np.unique(areas[areas > 0])) > 1
        if width <= (_RIDGE_WIDTH if is_soft else _AREA_WIDTH):
            return None
        return (
            f"The edges are about {width:.1f} px wide, and published scores are of "
            "thinned maps. Pass nms=True (--nms) to thin them, or nms=False (--no-nms) "
            "to score them as they are. Masks and label maps must be passed as "
            "sedge.Regions (--labels)."
        )


def _cutoffs(n_thresholds: int) -> NDArray[np.float32]:
    """Return the weakest float32 strength that passes each threshold."""
    exact = even_thresholds(n_thresholds)
    cutoffs = exact.astype(np.float32)
    # Berkeley's linspace puts a few thresholds a rounding error above the grey level
    # that they equal, such as 85 / 255 for 2 / 6, and that level then fails.
    rounded = np.linspace(exact[0], 1 - exact[0], n_thresholds)
    fails = np.isin(exact, np.arange(256) / 255) & (rounded > exact)
    return np.where(fails, np.nextafter(cutoffs, np.float32(1)), cutoffs)

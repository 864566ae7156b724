"""The Berkeley boundary benchmark."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._annotations import (
    Annotation,
    Boundaries,
    Regions,
    check_annotations,
    list_targets,
)
from .._edge_maps import check_edge_map, check_edge_maps
from .._parallel import map_jobs
from .._skeleton import skeleton
from .._validation import check_choice, check_number
from ..postprocess._thinning import non_max_suppression
from ._boundary_result import BoundaryScores, summarise
from ._matching import count_matches, drop_unlabelled, pair_pixels

_MAX_THRESHOLDS = 10_000

# Ridges this many pixels wide at the best threshold have not been thinned.
_THICK = 2.0


class ImageCounts(NamedTuple):
    """What the scores need to know of one image."""

    counts: NDArray[np.int64]
    areas: NDArray[np.int64]  # pixels at each threshold, before thinning
    peak: float
    is_ranked: bool  # whether positions in a list stand in for thresholds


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
        self.n_thresholds = check_number(
            n_thresholds,
            "n_thresholds",
            integer=True,
            at_least=1,
            at_most=_MAX_THRESHOLDS,
        )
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
        self._extend([self._count(y_true, edges, "y_true", "edges")])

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
        counts = np.stack([image.counts for image in self._images])
        thresholds = self._thresholds()
        if self._images[0].is_ranked:
            thresholds = np.arange(1.0, counts.shape[1] + 1)
        scores = summarise(counts, thresholds, self.max_distance, bool(self.nms))
        if doubt := self._doubt(scores):
            warnings.warn(doubt, stacklevel=2)
        return scores

    def _thresholds(self) -> NDArray[np.float64]:
        return np.arange(1, self.n_thresholds + 1) / (self.n_thresholds + 1)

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

    def _count(self, truth: Any, edges: Any, truth_name: str, name: str) -> ImageCounts:
        annotations = check_annotations(truth, name=truth_name)
        is_ranked = _is_list_of_maps(edges)
        if is_ranked:
            thresholds = np.array([0.5])
            edges = [_outlines(each, f"{name}[{i}]") for i, each in enumerate(edges)]
        else:
            thresholds, edges = self._thresholds(), [edges]
        counts = []
        for each in edges:
            strengths, is_thin = _as_strengths(each, annotations, name, truth_name)
            if self.nms and not is_thin:
                strengths = non_max_suppression(strengths, check_input=False)
            counts.append(
                count_matches(strengths, thresholds, annotations, self.max_distance)
            )
        table = np.concatenate(counts)
        return ImageCounts(table[:, :4], table[:, 4], float(strengths.max()), is_ranked)

    def _doubt(self, scores: BoundaryScores) -> str | None:
        """Say why the scores are probably not what the caller is after."""
        peak = max(image.peak for image in self._images)
        if 0 < peak < np.float32(self._thresholds()[0]):
            return (
                f"No map reaches the lowest threshold, {scores.thresholds[0]:g}: the "
                f"strongest pixel is {peak:g}. Were the maps divided by 255 twice?"
            )
        areas = sum(image.areas for image in self._images)
        best = scores.f_measure.argmax()
        length = scores.counts[:, best, 3].sum()
        is_soft = len(np.unique(areas[areas > 0])) > 1
        if self.nms is None and is_soft and areas[best] > _THICK * length:
            return (
                f"The edges are about {areas[best] / length:.1f} px wide, and published "
                "scores are of thinned maps. Pass nms=True (--nms) to thin them, or "
                "nms=False (--no-nms) to score them as they are."
            )
        return None


def boundary_scores(
    y_true: Any,
    maps: Any,
    *,
    n_thresholds: int = 99,
    max_distance: float = 0.0075,
    nms: bool | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BoundaryScores:
    """Score edge maps by the Berkeley benchmark: ODS, OIS, AP and R50.

    At each threshold a map is thinned to lines, whose pixels are matched one to
    one with each annotator's [1]_. The matching is exact and deterministic.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image one annotation, or a list with one per annotator. Each is a
        `sedge.Regions`, a `sedge.Boundaries` or a plain label map.
    maps : sequence of length n_images
        For each image one of these:

        - an (H, W) edge map, bright on dark: bool, uint8, uint16 or float in [0, 1];
        - an ultrametric contour map of shape (2H + 1, 2W + 1);
        - a segmentation, as `sedge.Regions`;
        - a list of label maps, whose positions from 1 replace the thresholds.
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
        The default is 4.3 px on BSDS500; papers use 0.011 on NYUD.
    nms : bool, optional
        Whether to apply `sedge.non_max_suppression` first, as papers do with a
        detector's raw output. Contour maps and segmentations are left alone. By
        default it is not applied, and a warning says so if the maps seem to need it.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    BoundaryScores
        The scores, the curve, a row per image and the settings.

    See Also
    --------
    BoundaryScoreAccumulator : The same, one image at a time.
    boundary_scorer : The same, for model selection.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour Detection and
       Hierarchical Image Segmentation", IEEE TPAMI 33(5), 2011.

    Examples
    --------
    One of two true lines is found:

    >>> truth = np.repeat([0, 1, 2], 20)[:, None] * np.ones(60, int)
    >>> edges = np.zeros((60, 60))
    >>> edges[19] = 0.8
    >>> scores = boundary_scores([truth], [edges])
    >>> scores.ods_precision, scores.ods_recall
    (1.0, 0.5)
    """
    accumulator = BoundaryScoreAccumulator(
        n_thresholds=n_thresholds, max_distance=max_distance, nms=nms
    )
    maps = check_edge_maps(maps)
    truths = list_targets(y_true, len(maps), "y_true")
    tasks = [
        (truth, edges, f"y_true[{index}]", f"maps[{index}]")
        for index, (truth, edges) in enumerate(zip(truths, maps, strict=True))
    ]
    count = partial(_apply, accumulator._count)
    accumulator._extend(
        map_jobs(count, tasks, n_jobs, progress="Scoring" if verbose else None)
    )
    return accumulator.compute()


def boundary_scorer(
    score: str = "ods",
    *,
    n_thresholds: int = 99,
    max_distance: float = 0.0075,
    nms: bool = True,
    n_jobs: int | None = None,
) -> Callable[..., float]:
    """Make a scorer for `GridSearchCV`, `cross_val_score` and their kin.

    Parameters
    ----------
    score : {"ods", "ois", "ap", "r50"}, default="ods"
        What to maximise.
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
    nms : bool, default=True
        Whether to thin what `predict` returns. Pass False if it is thin already.
    n_jobs : int, optional
        Number of images scored at once.

    Returns
    -------
    callable
        A value for `scoring`, called as ``scorer(estimator, X, y)``.
    """
    from sklearn.metrics import make_scorer

    check_choice(score, "score", ("ods", "ois", "ap", "r50"))
    settings: dict[str, Any] = {
        "n_thresholds": n_thresholds,
        "max_distance": max_distance,
        "nms": nms,
    }
    # A search would turn a later error into NaN scores.
    BoundaryScoreAccumulator(**settings)
    scorer: Callable[..., float] = make_scorer(
        _boundary_score, score=score, n_jobs=n_jobs, **settings
    )
    return scorer


class BoundaryMatches(NamedTuple):
    """Which pixels of one map match its ground truth.

    Attributes
    ----------
    detected : bool ndarray of shape (H, W)
        The pixels that took part.
    matched : float32 ndarray of shape (H, W)
        The share of annotators whom each detected pixel matches. It is 0 for a
        false alarm, and wherever nothing is detected.
    missed : float32 ndarray of shape (H, W)
        The share of annotators who mark each pixel and find no match for it.
    """

    detected: NDArray[np.bool_]
    matched: NDArray[np.float32]
    missed: NDArray[np.float32]


def match_boundaries(
    y_true: Any,
    edges: ArrayLike,
    *,
    threshold: float = 0.0,
    max_distance: float = 0.0075,
    thin: bool = True,
) -> BoundaryMatches:
    """Match one edge map with its ground truth at one threshold.

    Parameters
    ----------
    y_true : annotation or list of annotations
        The image's ground truth.
    edges : array-like of shape (H, W) or (2H + 1, 2W + 1)
        An edge map after non-maximum suppression, or an ultrametric contour map.
    threshold : float, default=0.0
        The non-zero pixels at least this strong are detections.
    max_distance : float, default=0.0075
        How far apart matched pixels may lie, as a share of the image's diagonal.
    thin : bool, default=True
        Whether to thin the detections morphologically, as the benchmark does.

    Returns
    -------
    BoundaryMatches
        The maps `detected`, `matched` and `missed`.

    Examples
    --------
    The line matches one of two annotators:

    >>> rows = np.arange(40)[:, None] * np.ones(40, int)
    >>> float(match_boundaries([rows > 19, rows > 29], rows == 19).matched[19, 5])
    0.5
    """
    threshold = check_number(threshold, "threshold", at_least=0, at_most=1)
    max_distance = check_max_distance(max_distance)
    annotations = check_annotations(y_true, name="y_true")
    strengths, _ = _as_strengths(edges, annotations, "edges", "y_true")
    is_strong = (strengths >= np.float32(threshold)) & (strengths > 0)
    detected = drop_unlabelled(is_strong, annotations)
    if thin:
        detected = skeleton(detected)
    matched, missed = np.zeros((2, *detected.shape), np.float32)
    for true_points, mates in pair_pixels(detected, annotations, max_distance):
        has_mate = mates[:, 0] >= 0
        matched[tuple(mates[has_mate].T)] += 1
        missed[tuple(true_points[~has_mate].T)] += 1
    n_labelled = sum(1 if each.ignore is None else ~each.ignore for each in annotations)
    n_annotators = np.maximum(n_labelled, 1).astype(np.float32)
    return BoundaryMatches(detected, matched / n_annotators, missed / n_annotators)


def check_max_distance(max_distance: float) -> float:
    """Return the tolerance, unless it seems to be in pixels."""
    share = float(check_number(max_distance, "max_distance", at_least=0))
    if share >= 0.5:
        raise ValueError(
            "max_distance is a share of the image's diagonal, not a number of pixels, "
            f"and must be below 0.5; got {share:g}. The default, 0.0075, is 4.3 px at "
            f"321x481. For {share:g} px, pass {share:g} / np.hypot(height, width)."
        )
    return share


def _apply(
    function: Callable[..., ImageCounts], arguments: tuple[Any, ...]
) -> ImageCounts:
    return function(*arguments)


def _boundary_score(y_true: Any, maps: Any, *, score: str, **settings: Any) -> float:
    return float(getattr(boundary_scores(y_true, maps, **settings), score))


def _is_list_of_maps(item: Any) -> bool:
    is_list = isinstance(item, list | tuple) or (
        isinstance(item, np.ndarray) and item.dtype == object and item.ndim == 1
    )
    return is_list and len(item) > 0 and len(np.shape(item[0])) >= 2


def _outlines(segmentation: Any, name: str) -> Annotation:
    return check_annotations([segmentation], name=name)[0]


def _as_strengths(
    edges: Any, annotations: list[Annotation], name: str, truth_name: str
) -> tuple[NDArray[np.float32], bool]:
    """Return a map of the truth's shape, and whether it is thin by its nature."""
    height, width = annotations[0].shape
    if isinstance(edges, Regions | Boundaries):
        strengths, is_thin = edges.boundaries().astype(np.float32), True
    else:
        strengths = check_edge_map(edges, name)
        is_thin = strengths.shape == (2 * height + 1, 2 * width + 1)
        if is_thin:
            if strengths[1::2, 1::2].any():
                raise ValueError(
                    f"{name} has the shape of an ultrametric contour map, but is not 0 "
                    f"at the pixels [1::2, 1::2]. Resize it to {(height, width)}."
                )
            strengths = strengths[2::2, 2::2]
    if strengths.shape != (height, width):
        is_turned = strengths.shape == (width, height)
        raise ValueError(
            f"{name} has shape {strengths.shape}, but {truth_name} has shape "
            f"{(height, width)}. "
            + (
                "Was it rotated, or are the two in different orders?"
                if is_turned
                else "Resize the map before thinning it, and check that the two belong together."
            )
        )
    return strengths, is_thin

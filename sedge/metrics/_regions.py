"""The Berkeley region benchmark."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import list_targets
from sedge._checks._parameters import check_choice
from sedge._checks._sequences import NamedItem, check_sequence, named_items
from sedge._runtime._parallel import map_jobs
from sedge.metrics._regions_image import ImageRegionScores, score_regions
from sedge.metrics._regions_result import RegionScores, check_same_kind, summarise
from sedge.metrics._thresholds import even_thresholds


def region_scores(
    y_true: Iterable[Any],
    ucms: Iterable[Any],
    *,
    n_thresholds: int = 99,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> RegionScores:
    """Score segmentations by the Berkeley benchmark: covering, PRI, VI, GCE and LCE.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image one label map or `sedge.Regions`, or a list with one per
        annotator. Ignored pixels count for nothing.
    ucms : sequence of length n_images
        For each image one of these, and of the same kind for all:

        - an ultrametric contour map of shape (2H + 1, 2W + 1), in [0, 1];
        - an (H, W) label map or `sedge.Regions`;
        - a list of label maps, whose positions from 1 replace the thresholds.

        Pixels of one label are one region, connected or not.
    n_thresholds : int, default=99
        Number of cuts of a contour map, evenly spaced strictly between 0 and 1.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    RegionScores
        The scores of [1]_ and [2]_, their curves, and a row per image.

    See Also
    --------
    boundary_scores : Score the boundaries of the same input.
    RegionScoreAccumulator : The same, one image at a time.
    region_scorer : The same, for model selection.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour Detection and
       Hierarchical Image Segmentation", IEEE TPAMI 33(5), 2011.
    .. [2] D. Martin, C. Fowlkes, D. Tal and J. Malik, "A Database of Human Segmented
       Natural Images", ICCV, 2001.

    Examples
    --------
    One segment spans two true regions of equal size:

    >>> import numpy as np
    >>> from sedge.metrics import region_scores
    >>> truth = np.array([[1, 1, 2, 2]])
    >>> scores = region_scores([truth], [np.ones((1, 4), int)])
    >>> scores.covering_ods, scores.vi_ods
    (0.5, 1.0)
    """
    thresholds = even_thresholds(n_thresholds)
    remedy = "For one image, pass [ucm] or [labels]."
    if getattr(ucms, "ndim", None) == 2:
        raise ValueError(
            f"ucms must be a sequence with one item per image, got one array. {remedy}"
        )
    ucms = check_sequence(ucms, "ucms", "segmentation", remedy)
    y_true = list_targets(y_true, len(ucms), "y_true")
    pairs = zip(named_items(y_true, "y_true"), named_items(ucms, "ucms"), strict=True)
    images = map_jobs(
        partial(_read_and_score, thresholds),
        list(pairs),
        n_jobs,
        progress="Scoring regions" if verbose else None,
    )
    return summarise(images, thresholds)


class RegionScoreAccumulator:
    """Score segmentations one image at a time, keeping only their scores.

    It suits sets too large for memory, and gives the same result as `region_scores`.

    Parameters
    ----------
    n_thresholds : int, default=99
        Number of cuts of a contour map, evenly spaced strictly between 0 and 1.

    Examples
    --------
    >>> from sedge.metrics import RegionScoreAccumulator
    >>> accumulator = RegionScoreAccumulator()
    >>> accumulator.update([[1, 1, 2, 2]], [[5, 5, 5, 5]])
    >>> accumulator.update([[1, 1, 2, 2]], [[5, 5, 7, 7]])
    >>> accumulator.compute().covering_ods
    0.75
    """

    def __init__(self, *, n_thresholds: int = 99) -> None:
        self.n_thresholds = len(even_thresholds(n_thresholds))
        self._images: list[ImageRegionScores] = []

    def __len__(self) -> int:
        return len(self._images)

    def update(self, y_true: object, ucm: object) -> None:
        """Add one image.

        Parameters
        ----------
        y_true : annotation or list of annotations
            The image's true regions.
        ucm : array-like or list of array-like
            Its contour map, or any other item that `region_scores` takes in `ucms`.
        """
        self._extend([score_regions(y_true, ucm, even_thresholds(self.n_thresholds))])

    def merge(self, other: "RegionScoreAccumulator") -> None:
        """Add the images of another accumulator, such as another process's.

        Parameters
        ----------
        other : RegionScoreAccumulator
            One with the same `n_thresholds`.
        """
        if other.n_thresholds != self.n_thresholds:
            raise ValueError(
                "Only accumulators with the same n_thresholds can be merged, got "
                f"{self.n_thresholds} and {other.n_thresholds}."
            )
        self._extend(other._images)

    def reset(self) -> None:
        """Forget all images."""
        self._images = []

    def compute(self) -> RegionScores:
        """Return the scores of the images added so far.

        Returns
        -------
        RegionScores
        """
        if not self._images:
            raise ValueError("There is nothing to score. Call update first.")
        return summarise(self._images, even_thresholds(self.n_thresholds))

    def _extend(self, images: list[ImageRegionScores]) -> None:
        check_same_kind(self._images[:1] + images)
        self._images.extend(images)


def region_scorer(
    score: str = "covering", *, n_thresholds: int = 99, n_jobs: int | None = None
) -> Callable[..., float]:
    """Make a scorer for an estimator that predicts label maps or contour maps.

    Parameters
    ----------
    score : {"covering", "pri", "vi"}, default="covering"
        What to optimise; for contour maps, its ODS. VI is negated, so that higher
        is always better.
    n_thresholds : int, default=99
        Number of cuts of a contour map.
    n_jobs : int, optional
        Number of images scored at once.

    Returns
    -------
    callable
        A value for `scoring`, called as ``scorer(estimator, X, y)``.
    """
    from sklearn.metrics import make_scorer

    check_choice(score, "score", ("covering", "pri", "vi"))
    # A search would turn a later error into NaN scores.
    even_thresholds(n_thresholds)
    scorer: Callable[..., float] = make_scorer(
        _region_score,
        greater_is_better=score != "vi",
        score=score,
        n_thresholds=n_thresholds,
        n_jobs=n_jobs,
    )
    return scorer


def _read_and_score(
    thresholds: NDArray[np.float64], pair: tuple[NamedItem, NamedItem]
) -> ImageRegionScores:
    truth, ucm = pair
    return score_regions(truth.read(), ucm.read(), thresholds, truth.name, ucm.name)


def _region_score(y_true: Any, ucms: Any, *, score: str, **settings: Any) -> float:
    return float(getattr(region_scores(y_true, ucms, **settings), f"{score}_ods"))

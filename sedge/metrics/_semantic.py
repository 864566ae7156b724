"""The semantic boundary benchmarks of SBD and Cityscapes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sedge._annotations import list_targets
from sedge._checks._declared import from_tensor
from sedge._checks._parameters import check_choice
from sedge._checks._sequences import check_sequence, named_items
from sedge._runtime._parallel import map_jobs
from sedge.metrics._boundary_result import summarise
from sedge.metrics._image_counts import count_pair
from sedge.metrics._matching import TRUE
from sedge.metrics._semantic_image import ClassCounts, count_classes
from sedge.metrics._semantic_result import SemanticBoundaryScores
from sedge.metrics._semantic_settings import (
    Classes,
    check_semantic_settings,
)
from sedge.metrics._semantic_truth import ClassMap
from sedge.metrics._thresholds import even_thresholds

#: One image's maps: a plane for each class, or a map by class id.
ClassEdgeMaps = ArrayLike | Mapping[int, ArrayLike]


def semantic_boundary_scores(
    y_true: Iterable[ClassMap | ArrayLike],
    maps: Iterable[ClassEdgeMaps],
    *,
    protocol: str | None = None,
    classes: Classes | None = None,
    thin: bool = True,
    instances: bool | None = None,
    ignore_inside: bool | None = None,
    skip_absent: bool | None = None,
    scale: float | None = None,
    n_thresholds: int = 99,
    tolerance: float | None = None,
    max_distance: float | None = None,
    nms: bool = False,
    check_inverted: bool = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> SemanticBoundaryScores:
    """Score a map for each class against that class's outlines, as on SBD.

    Each class is scored as `boundary_scores` scores edges [1]_. Its outlines are
    drawn from the class map as in [2]_, where thin and raw scores were introduced.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image an (H, W) array of class ids, or a `ClassMap`, which can also
        hold instances and unlabelled pixels.
    maps : sequence of length n_images
        For each image an array of shape (n_classes, H, W) or (H, W, n_classes), or a
        dict from class ids to (H, W) maps. Strengths are bool, float in [0, 1], or
        uint8 or uint16 over their whole range.
    protocol : {"sbd", "sbd-original", "cityscapes"}, optional
        A benchmark's classes and settings. The other arguments override them.

        - "sbd": ids 1 to 20, ``max_distance=0.02``, and a frame of 5 px left out.
        - "sbd-original": the benchmark of [1]_, with the outlines that SBD's files
          hold, no instances and no frame.
        - "cityscapes": the 19 classes by the ids of ``*_labelIds.png``,
          ``max_distance=0.0035`` and ``scale=0.5``.
    classes : sequence of int or dict of int to str, optional
        The class id of each plane, with its name if this is a dict. By default the
        keys of the first image's dict of maps, or else the protocol's classes.
    thin : bool, default=True
        If True, outlines are 1 px wide, and a map is thinned to lines at each
        threshold. If False ("raw"), outlines take 2 px from each side, and a map is
        matched as it is, so that blur lowers its score.
    instances : bool, optional
        Whether the boundaries between objects of one class count. By default they do
        if the truth has instances.
    ignore_inside : bool, optional
        Whether to leave out detections that lie within the class, beyond the
        tolerance of its outline. By default only a protocol without instances does.
    skip_absent : bool, optional
        Whether to leave out a class's map for an image that lacks the class. By
        default only a protocol without instances does.
    scale : float, optional
        A factor of at most 1 by which to shrink truth and maps, by nearest neighbour.
        Maps may have that size already.
    n_thresholds : int, default=99
        Number of thresholds, evenly spaced strictly between 0 and 1.
    tolerance, max_distance : float, optional
        How far apart matched pixels may lie: in pixels after scaling, or as a share
        of the diagonal. The default is the protocol's share, or else 0.0075.
    nms : bool, default=False
        Whether to apply `sedge.published_thinning` first. No protocol does.
    check_inverted : bool, default=True
        Whether to refuse a map that shows the true outlines as dark lines on white.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    SemanticBoundaryScores
        The scores of each class, and their means.

    See Also
    --------
    SemanticScoreAccumulator : The same, one image at a time.
    sedge.io.read_class_map : Read the truth from files.

    References
    ----------
    .. [1] B. Hariharan, P. Arbeláez, L. Bourdev, S. Maji and J. Malik, "Semantic
       Contours from Inverse Detectors", ICCV, 2011.
    .. [2] Z. Yu et al., "Simultaneous Edge Alignment and Learning", ECCV, 2018.

    Examples
    --------
    The outline of class 1 is found, and that of class 2 is not:

    >>> import numpy as np
    >>> from sedge.metrics import semantic_boundary_scores
    >>> truth = np.repeat([1, 0, 2], 20)[:, None] * np.ones(60, int)
    >>> maps = np.zeros((2, 60, 60))
    >>> maps[:, 19] = 0.8
    >>> scores = semantic_boundary_scores([truth], [maps], classes=[1, 2], tolerance=2)
    >>> round(scores.per_class[1].ods, 1), scores.per_class[2].ods
    (1.0, 0.0)
    """
    remedy = "For one image, pass [maps]."
    items = check_sequence(from_tensor(maps), "maps", "stack", remedy)
    truths = list_targets(from_tensor(y_true), len(items), "y_true")
    if classes is None and isinstance(first := items[0], Mapping):
        classes = list(first)
    accumulator = SemanticScoreAccumulator(
        protocol=protocol,
        classes=classes,
        thin=thin,
        instances=instances,
        ignore_inside=ignore_inside,
        skip_absent=skip_absent,
        scale=scale,
        n_thresholds=n_thresholds,
        tolerance=tolerance,
        max_distance=max_distance,
        nms=nms,
        check_inverted=check_inverted,
    )
    pairs = zip(named_items(truths, "y_true"), named_items(items, "maps"), strict=True)
    images = map_jobs(
        partial(count_pair, count_classes, accumulator._settings, check_inverted),
        list(pairs),
        n_jobs,
        progress="Scoring classes" if verbose else None,
    )
    accumulator._extend(images)
    return accumulator.compute()


class SemanticScoreAccumulator:
    """Score semantic boundaries one image at a time, keeping only their counts.

    It suits validation loops, and gives the same result as `semantic_boundary_scores`.

    Parameters
    ----------
    protocol, classes
        As in `semantic_boundary_scores`. At least one is needed.
    thin, instances, ignore_inside, skip_absent, scale
        As in `semantic_boundary_scores`.
    n_thresholds, tolerance, max_distance, nms, check_inverted
        As in `semantic_boundary_scores`.

    Examples
    --------
    >>> from sedge.metrics import SemanticScoreAccumulator
    >>> SemanticScoreAccumulator(protocol="sbd").class_names[15]
    'person'
    """

    def __init__(
        self,
        *,
        protocol: str | None = None,
        classes: Classes | None = None,
        thin: bool = True,
        instances: bool | None = None,
        ignore_inside: bool | None = None,
        skip_absent: bool | None = None,
        scale: float | None = None,
        n_thresholds: int = 99,
        tolerance: float | None = None,
        max_distance: float | None = None,
        nms: bool = False,
        check_inverted: bool = True,
    ) -> None:
        self._settings = check_semantic_settings(
            protocol=protocol,
            classes=classes,
            thin=thin,
            instances=instances,
            ignore_inside=ignore_inside,
            skip_absent=skip_absent,
            scale=scale,
            n_thresholds=n_thresholds,
            tolerance=tolerance,
            max_distance=max_distance,
            nms=nms,
        )
        self._check_inverted = check_choice(
            check_inverted, "check_inverted", (True, False)
        )
        self._images: list[ClassCounts] = []

    def __len__(self) -> int:
        return len(self._images)

    @property
    def class_names(self) -> dict[int, str]:
        """The name of each class by its id, in the order of the planes."""
        return dict(self._settings.classes)

    def update(
        self, y_true: ClassMap | ArrayLike, maps: ClassEdgeMaps, *, name: str = "maps"
    ) -> None:
        """Add one image.

        Parameters
        ----------
        y_true : ClassMap or array-like of shape (H, W)
            The image's truth.
        maps : array-like, tensor or dict
            Its map for each class, as in `semantic_boundary_scores`.
        name : str, default="maps"
            What to call the maps in errors, such as their file's name.
        """
        image = count_classes(
            y_true,
            maps,
            self._settings,
            check_inverted=self._check_inverted,
            truth_name="y_true",
            name=name,
        )
        self._extend([image])

    def merge(self, other: SemanticScoreAccumulator) -> None:
        """Add the images of another accumulator, such as another process's.

        Parameters
        ----------
        other : SemanticScoreAccumulator
            One with the same classes and settings.
        """
        same_order = list(self.class_names) == list(other.class_names)
        if self._settings != other._settings or not same_order:
            raise ValueError(
                "Only accumulators with the same classes and settings can be merged."
            )
        self._extend(other._images)

    def reset(self) -> None:
        """Forget all images."""
        self._images = []

    def compute(self) -> SemanticBoundaryScores:
        """Return the scores of the images added so far.

        Returns
        -------
        SemanticBoundaryScores
        """
        if not self._images:
            raise ValueError("There is nothing to score. Call update first.")
        settings = self._settings.resolve(self._images[0].has_instances)
        counts = np.stack([image.counts for image in self._images], axis=1)
        if not counts[..., TRUE].any():
            raise ValueError(
                f"None of the classes {list(settings.classes)} has an outline in the "
                "truth. Are these the truth's ids?"
            )
        thresholds = even_thresholds(settings.matching.n_thresholds)
        peak = max(image.peak for image in self._images)
        if 0 < peak < thresholds[0]:
            warnings.warn(
                f"No map reaches the lowest threshold, {thresholds[0]:g}: the "
                f"strongest pixel is {peak:g}. Scale the maps to fill [0, 1], or pass "
                "maps of 0 and 1 as bool (--max-value 1).",
                stacklevel=2,
            )
        tolerances = np.array([image.tolerance for image in self._images])
        per_class = {
            class_id: summarise(class_counts, thresholds, tolerances, settings.matching)
            for class_id, class_counts in zip(settings.classes, counts, strict=True)
        }
        return SemanticBoundaryScores(
            per_class, self.class_names, settings.as_arguments()
        )

    def _extend(self, images: list[ClassCounts]) -> None:
        if len({image.has_instances for image in self._images[:1] + images}) > 1:
            raise ValueError(
                "Only some images' truth has instances. Give them for all, or pass "
                "instances=False."
            )
        self._images.extend(images)

"""Segmentation as a scikit-learn estimator around any edge detector."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from sedge._annotations import check_targets
from sedge._checks._declared import as_raster
from sedge._checks._parameters import check_number
from sedge._checks._sequences import check_images, numbered, object_array
from sedge._runtime._parallel import map_batch
from sedge._storage._state import StorableMixin
from sedge.detectors._wrappers import HoldsDetectorMixin
from sedge.metrics._regions import region_scores
from sedge.metrics._regions_image import ImageRegionScores, check_truth, score_regions
from sedge.metrics._regions_result import summarise
from sedge.metrics._thresholds import even_thresholds
from sedge.segmentation._cuts import cut
from sedge.segmentation._hierarchy import (
    check_options,
    default_threshold,
    detect_hierarchy,
)

# Finer than the benchmark's, since the maps of some detectors stay near 0.
_THRESHOLDS = even_thresholds(999)


class Segmenter(HoldsDetectorMixin, StorableMixin, BaseEstimator):
    """Divide images into regions along the edges that a detector finds.

    The edges become a hierarchy by `ultrametric_contour_map`, which is then `cut`.
    Around a fitted detector it works without `fit`.

    Parameters
    ----------
    detector : estimator
        Any object with ``detect(image)``. If it has ``detect_oriented``, that is
        used instead. If it has ``fit``, a clone of it is trained. A shipped model is
        kept as it is, and so is one in `sedge.Prefit`: `fit` then learns the threshold.
    threshold : float, optional
        Where to cut, in [0, 1]. By default `fit` learns it, and before that it is
        0.16, or 0.45 for Sketch Tokens, which suits photographs.
    n_regions : int, optional
        Cut into this many regions instead.
    min_area : int, default=0
        Regions of fewer pixels join a neighbour.
    globalize : bool, default=True
        Weaken faint boundaries that separate little; see `ultrametric_contour_map`.
    n_jobs : int, optional
        Number of images segmented at once.

    Attributes
    ----------
    detector_ : estimator
        The fitted clone of `detector`.
    threshold_ : float
        The threshold with the best covering on the training images. It applies
        while neither `threshold` nor `n_regions` is set.

    Examples
    --------
    >>> import sedge
    >>> image = np.zeros((40, 40))
    >>> image[10:30, 10:30] = 0.3
    >>> segmenter = Segmenter(sedge.GradientDetector()).fit([image], [image > 0])
    >>> int(segmenter.segment(image).max())
    2
    """

    def __init__(
        self,
        detector: Any,
        *,
        threshold: float | None = None,
        n_regions: int | None = None,
        min_area: int = 0,
        globalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.detector = detector
        self.threshold = threshold
        self.n_regions = n_regions
        self.min_area = min_area
        self.globalize = globalize
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the detector, and learn the threshold with the best covering.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, each as the detector takes it.
        y : sequence of annotations
            Per image, one label map or a list of them.

        Returns
        -------
        self
        """
        self._check_parameters()
        images = check_images(X, "segment")
        shapes = [as_raster(each, f"X[{i}]").shape for i, each in enumerate(images)]
        truths = [
            check_truth(annotations, f"y[{index}]")
            for index, annotations in enumerate(check_targets(y, shapes))
        ]
        detector = self.detector
        if hasattr(detector, "fit"):
            detector = self._fit_detector(images, truths)
        tasks = list(zip(numbered(images), truths, strict=True))
        scores = map_batch(partial(self._score_levels, detector), tasks, self.n_jobs)
        covering = summarise(scores, _THRESHOLDS).covering
        # The middle of a tie leaves the widest margin for new images.
        best = _THRESHOLDS[covering == covering.max()]
        self.detector_, self.threshold_ = detector, float(best[len(best) // 2])
        return self

    def hierarchy(self, image: ArrayLike) -> NDArray[np.float32]:
        """Build the hierarchy of one image.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C)
            As the detector takes it.

        Returns
        -------
        ndarray of shape (2H+1, 2W+1), float32
            The ultrametric contour map, for `cut` and `segment_from_scribbles`.
        """
        return self._hierarchy(self._fitted_detector(), image)

    def segment(self, image: ArrayLike) -> NDArray[np.int32]:
        """Divide one image into regions.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C)
            As the detector takes it.

        Returns
        -------
        ndarray of shape (H, W), int32
            Labels from 1, as `cut` returns them.
        """
        return cut(self.hierarchy(image), **self._level())

    def predict(self, X: Any) -> NDArray[np.object_]:
        """Divide several images into regions.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, each as `segment` takes it.

        Returns
        -------
        ndarray of shape (n_images,), object
            One label map per image.
        """
        self._check_parameters()
        tasks = numbered(check_images(X, "segment"))
        return object_array(map_batch(self._segment_numbered, tasks, self.n_jobs))

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """Return the covering of the true regions by the predicted ones.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, each as `segment` takes it.
        y : sequence of annotations
            Per image, one label map or a list of them.
        sample_weight : None
            Not supported. Pipelines pass it when metadata routing is on.

        Returns
        -------
        float
            From 0 to 1; see `sedge.metrics.region_scores`.
        """
        if sample_weight is not None:
            raise ValueError("Covering weighs no images. Leave sample_weight as None.")
        return region_scores(y, self.predict(X), n_jobs=self.n_jobs).covering_ods

    def _fitted_detector(self) -> Any:
        self._check_parameters()
        return getattr(self, "detector_", self.detector)

    def _level(self) -> dict[str, Any]:
        """Return the arguments of `cut`."""
        if self.threshold is None and self.n_regions is None:
            default = default_threshold(self._fitted_detector())
            return {"threshold": getattr(self, "threshold_", default)}
        return {"threshold": self.threshold, "n_regions": self.n_regions}

    def _hierarchy(self, detector: Any, image: ArrayLike) -> NDArray[np.float32]:
        return detect_hierarchy(
            detector, image, min_area=self.min_area, globalize=self.globalize
        )

    def _score_levels(
        self, detector: Any, task: tuple[tuple[int, Any], Any]
    ) -> ImageRegionScores:
        (index, (image,)), truth = task
        with _naming_image(index):
            return score_regions(truth, self._hierarchy(detector, image), _THRESHOLDS)

    def _segment_numbered(self, task: tuple[int, Any]) -> NDArray[np.int32]:
        index, (image,) = task
        with _naming_image(index):
            return self.segment(image)

    def _check_parameters(self) -> None:
        if not hasattr(self.detector, "detect"):
            raise ValueError(
                "detector must be an edge detector, such as sedge.load_pretrained(), "
                f"got {type(self.detector).__name__}. For edge maps that you already "
                "have, use ultrametric_contour_map and cut."
            )
        check_options(self.min_area, self.globalize)
        if self.threshold is not None and self.n_regions is not None:
            raise ValueError("Set threshold or n_regions, not both.")
        if self.threshold is not None:
            check_number(self.threshold, "threshold", at_least=0, at_most=1)
        if self.n_regions is not None:
            check_number(self.n_regions, "n_regions", integer=True, at_least=1)

    def _check_state(self) -> None:
        check_number(self.threshold_, "threshold_", at_least=0, at_most=1)
        if not hasattr(self.detector_, "detect"):
            raise ValueError("detector_ is not an edge detector")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags


@contextmanager
def _naming_image(index: int) -> Iterator[None]:
    try:
        yield
    except NotFittedError:
        raise
    except ValueError as error:
        raise ValueError(f"X[{index}]: {error}") from error

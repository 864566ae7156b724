"""Segmentation as a scikit-learn estimator around any edge detector."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sedge._annotations import Regions, check_targets
from sedge._checks._declared import as_raster
from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import check_choice, check_number
from sedge._checks._sequences import (
    NamedItem,
    check_images,
    named_items,
    naming_errors,
    object_array,
)
from sedge._checks._types import ImageLike, Images, Targets
from sedge._merging._layout import HIERARCHY_LIMIT, missing_pixels
from sedge._runtime._parallel import map_batch
from sedge._storage._state import StorableMixin
from sedge.detectors._traits import Traits
from sedge.detectors._wrappers import HoldsDetectorMixin
from sedge.metrics._regions import region_scores
from sedge.metrics._regions_image import ImageRegionScores, score_regions
from sedge.metrics._regions_input import check_truth
from sedge.metrics._regions_result import summarise
from sedge.metrics._thresholds import even_thresholds
from sedge.segmentation._cuts import cut
from sedge.segmentation._hierarchy import check_options, detect_hierarchy
from sedge.segmentation._normalized_cut import (
    MAX_REGIONS,
    NORMALIZED_CUT_LIMIT,
    normalized_cut,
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
        ``traits.cut_height``, such as 0.2, which suits photographs.
    n_regions : int, optional
        Cut into this many regions instead.
    normalized : bool, default=False
        Choose those `n_regions`, at most 65, by `normalized_cut`.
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
    >>> import numpy as np
    >>> import sedge
    >>> from sedge.segmentation import Segmenter
    >>> image = np.zeros((40, 40))
    >>> image[10:30, 10:30] = 0.3
    >>> segmenter = Segmenter(sedge.GradientDetector()).fit([image], [image > 0])
    >>> int(segmenter.segment(image).max())
    2
    """

    _added_parameters: ClassVar[dict[str, Any]] = {"normalized": False}

    def __init__(
        self,
        detector: Any,
        *,
        threshold: float | None = None,
        n_regions: int | None = None,
        normalized: bool = False,
        min_area: int = 0,
        globalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.detector = detector
        self.threshold = threshold
        self.n_regions = n_regions
        self.normalized = normalized
        self.min_area = min_area
        self.globalize = globalize
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Targets) -> Self:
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
        items = named_items(images, "X")
        shapes = []
        for item in items:
            shapes.append(as_raster(item.read(), item.name).shape)
            self._size_limit().check(shapes[-1], item.name)
        truths = [
            check_truth(annotations, f"y[{index}]")
            for index, annotations in enumerate(check_targets(y, shapes))
        ]
        detector = self.detector
        if hasattr(detector, "fit"):
            detector = self._fit_detector(images, truths)
        tasks = list(zip(items, truths, strict=True))
        scores = map_batch(partial(self._score_cuts, detector), tasks, self.n_jobs)
        covering = summarise(scores, _THRESHOLDS).covering
        # The middle of a tie leaves the widest margin for new images.
        best = _THRESHOLDS[covering == covering.max()]
        self.detector_, self.threshold_ = detector, float(best[len(best) // 2])
        return self

    def hierarchy(self, image: ImageLike) -> NDArray[np.float32]:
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
        detector = self._fitted_detector()
        # Refuse before any edges are found. Only our detectors surely take images.
        shape = (
            as_raster(image).shape if hasattr(detector, "traits") else np.shape(image)
        )
        if len(shape) >= 2:
            self._size_limit().check(shape, "image")
        return self._hierarchy(detector, image)

    def cut(self, ucm: ArrayLike) -> NDArray[np.int32]:
        """Divide a hierarchy into regions, as `segment` would.

        Parameters
        ----------
        ucm : array-like of shape (2H+1, 2W+1)
            What `hierarchy` returned.

        Returns
        -------
        ndarray of shape (H, W), int32
            Labels from 1, and 0 at missing pixels.
        """
        detector = self._fitted_detector()
        if self.n_regions is not None:
            divide = normalized_cut if self.normalized else cut
            return divide(ucm, n_regions=self.n_regions)
        if self.threshold is not None:
            return cut(ucm, self.threshold)
        if hasattr(self, "threshold_"):
            return cut(ucm, self.threshold_)
        return cut(ucm, getattr(detector, "traits", Traits()).cut_height)

    def segment(self, image: ImageLike) -> NDArray[np.int32]:
        """Divide one image into regions.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C)
            As the detector takes it.

        Returns
        -------
        ndarray of shape (H, W), int32
            Labels from 1 in reading order, and 0 at missing pixels. No region reaches
            across those.
        """
        return self.cut(self.hierarchy(image))

    def predict(self, X: Images) -> NDArray[np.object_]:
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
        items = named_items(check_images(X, "segment"), "X")
        return object_array(map_batch(self._segment_item, items, self.n_jobs))

    def score(self, X: Images, y: Targets, sample_weight: None = None) -> float:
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
        maps = self.predict(X)
        truths = check_targets(y, [labels.shape for labels in maps])
        visible = [
            [each.without(labels == 0) for each in truth]
            for truth, labels in zip(truths, maps, strict=True)
        ]
        return region_scores(visible, maps, n_jobs=self.n_jobs).covering_ods

    def _fitted_detector(self) -> Any:
        self._check_parameters()
        return getattr(self, "detector_", self.detector)

    def _size_limit(self) -> SizeLimit:
        return NORMALIZED_CUT_LIMIT if self.normalized else HIERARCHY_LIMIT

    def _hierarchy(self, detector: Any, image: ImageLike) -> NDArray[np.float32]:
        return detect_hierarchy(
            detector, image, min_area=self.min_area, globalize=self.globalize
        )

    def _score_cuts(
        self, detector: Any, task: tuple[NamedItem, list[Regions]]
    ) -> ImageRegionScores:
        item, truth = task
        with naming_errors(item.name):
            ucm = self._hierarchy(detector, item.read())
            if (missing := missing_pixels(ucm)) is not None:
                truth = check_truth([each.without(missing) for each in truth], "y")
            return score_regions(truth, ucm, _THRESHOLDS)

    def _segment_item(self, item: NamedItem) -> NDArray[np.int32]:
        with naming_errors(item.name):
            return self.segment(item.read())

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
        check_choice(self.normalized, "normalized", (True, False))
        if self.normalized and (self.n_regions is None or self.n_regions > MAX_REGIONS):
            raise ValueError(
                f"normalized=True needs an n_regions of at most {MAX_REGIONS}, got "
                f"{self.n_regions}."
            )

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

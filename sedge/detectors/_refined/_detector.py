"""Learned cue combination on top of any detector."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin, is_regressor
from sklearn.utils.validation import check_memory

from sedge._annotations import check_annotations, list_targets
from sedge._checks._declared import as_raster
from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._sequences import MappedSequence, check_images, named_items
from sedge._checks._types import EdgeMap, ImageLike, Images, RandomStateLike, Targets
from sedge._imaging._band_learning import learn_bands
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats
from sedge._imaging._preparation import InputRules
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import count_threads
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._input import FittedBandsMixin, prepare_training_data
from sedge.detectors._multiscale import Multiscale
from sedge.detectors._refined._calibration import apply_calibration, check_calibration
from sedge.detectors._refined._candidates import Candidates
from sedge.detectors._refined._combiner import check_combiner
from sedge.detectors._refined._cue_groups import CUE_GROUPS, GROUP_NAMES
from sedge.detectors._refined._cue_table import CueTable
from sedge.detectors._refined._scene import Design
from sedge.detectors._refined._training import (
    FitDetector,
    Plan,
    at_chosen_scale,
    cut_in_two,
    fit_clone,
    fit_passes,
    make_folds,
)
from sedge.detectors._traits import Traits
from sedge.detectors._working_size import WORKING_SIZE
from sedge.detectors._wrappers import HoldsDetectorMixin, check_detector, is_shipped
from sedge.metrics._boundary_settings import check_settings

# Refinement holds the whole image and its cues, about 260 bytes for each pixel.
SIZE_LIMIT = SizeLimit(
    "refinement",
    max_pixels=6000 * 6000,
    max_side=65_536,
    remedy='Shrink it with skimage.transform.rescale, or use load_pretrained("se").',
)

# Far above any use. They bound the work that a stored model can ask for.
_MAX_PASSES = 8
_MAX_SCALES = 16
_MAX_PIECE_SIZE = 32


class RefinedEdgeDetector(HoldsDetectorMixin, FittedBandsMixin, BaseEdgeDetector):
    """Rescore the edges of any detector by learned cue combination.

    Short pieces of the crests of its map are the candidates. A regressor scores each
    from the image on its two sides. Each later pass also sees the contours and
    regions that the previous scores form. The result is calibrated: a value of
    ``detect(image, nms=True)`` estimates the share of annotators who would draw that
    pixel. ``load_pretrained("refined")`` and ``"refined-fast"`` are fitted ones.

    Parameters
    ----------
    detector : edge detector
        The first stage. `fit` fits ``cv + 1`` clones of it. A shipped model
        is kept as it is, and so is one in `Prefit`: fit on images that it has not seen.
        Its parameters wait for the next `fit`, since the calibration rests on them.
    scales : sequence of float, default=(0.25, 0.5, 1, 2)
        Sizes of the image at which the first stage runs, as in `Multiscale`.
    cues : sequence of str, default=all
        Groups of cues to use beside the first stage's strengths: "contrast",
        "profile", "colours", "textures" and "views", and from the second pass on
        "contours" and "regions".
    n_passes : int, default=2
        Rounds of scoring. Without "contours" or "regions" there is only one.
    piece_size : int, default=5
        How many pixels of a crest are scored as one. With 1, each is scored alone, and
        measuring takes several times as long.
    n_textures : {16, 32, 48, 64}, default=64
        Clusters of colour and roughness for the cues "textures". Fewer are faster.
    combiner : "perceptron" or scikit-learn regressor, optional
        Maps a candidate's cues to its score. The default is a
        ``HistGradientBoostingRegressor``. "perceptron", which the shipped models use,
        has two small hidden layers, and is several times as quick to fit and to run.
        With a regressor of your own, store the model by pickle.
    n_iterations : int, default=150
        Trees of the default combiner, or tens of batches for the perceptron.
    degrade : bool, default=False
        Also learn from three mirrored copies of each image: in heavy JPEG, in grey, and
        with noise or few levels. It is for photographs, and measuring takes four times
        as long. If they are RGB, the model also tints grey images by their texture.
    cv : int, default=3
        Folds of consecutive images, at most one per image. Each stage learns from
        what the earlier ones say of images that they were fitted without.
    n_samples : int, default=300_000
        Candidates to learn from, drawn evenly over the images.
    tolerance : float or "auto", optional
        How far a candidate may lie from the boundary that it matches, in pixels. By
        default it suits the labels, as in `sedge.metrics.boundary_scores` with "auto".
    max_distance : float, optional
        In place of ``tolerance``, a share of the image's diagonal.
    memory : str or joblib.Memory, optional
        A folder in which to cache the fitted first stages, as in ``Pipeline``, so
        that a search over the other parameters fits them once.
    n_jobs : int, optional
        Number of threads, -1 for all. By default, that of ``detector``. Results do
        not depend on it.
    random_state : int or RandomState, optional
        Decides the candidates drawn, and seeds the default combiner.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    detector_ : edge detector
        The first stage, fitted on all the images.
    combiners_ : list of dict
        For each pass, the names of its cues under "cues", and what scores them.
        Boosted trees and perceptrons are held as plain arrays.
    calibration_ : ndarray of shape (2, n_knots)
        The curve from the last pass's scores to shares of annotators.
    scales_, cues_, piece_size_, n_textures_
        The parameters as they were fitted.
    tint_ : bool
        Whether an image that lacks colour is tinted by its texture.
    band_ranges_, colour_, depth_channel_
        As in `StructuredEdgeDetector`.

    Examples
    --------
    >>> import sedge
    >>> from skimage import data
    >>> shares = sedge.load_pretrained("refined").detect(data.chelsea(), nms=True)
    >>> drawn_by_most = shares > 0.5
    """

    _immediate_parameters = ()
    _shipped_working_size = WORKING_SIZE
    _added_parameters: ClassVar[dict[str, Any]] = {
        "tolerance": None,
        "piece_size": 1,
        "n_textures": 64,
        "degrade": False,
    }

    # What a model has that was stored without these attributes.
    piece_size_: int = 1
    n_textures_: int = 64
    tint_: bool = False

    def __init__(
        self,
        detector: BaseEdgeDetector,
        *,
        scales: Sequence[float] = (0.25, 0.5, 1, 2),
        cues: Sequence[str] = GROUP_NAMES,
        n_passes: int = 2,
        piece_size: int = 5,
        n_textures: int = 64,
        combiner: RegressorMixin | Literal["perceptron"] | None = None,
        n_iterations: int = 150,
        degrade: bool = False,
        cv: int = 3,
        n_samples: int = 300_000,
        tolerance: float | Literal["auto"] | None = None,
        max_distance: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.detector = detector
        self.scales = scales
        self.cues = cues
        self.n_passes = n_passes
        self.piece_size = piece_size
        self.n_textures = n_textures
        self.combiner = combiner
        self.n_iterations = n_iterations
        self.degrade = degrade
        self.cv = cv
        self.n_samples = n_samples
        self.tolerance = tolerance
        self.max_distance = max_distance
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Images, y: Targets) -> Self:
        """Fit the first stage, the combiners and the calibration.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, with the same bands. A lone image is cut into two folds.
        y : sequence of annotations
            Per image, a label map, `Regions` or `Boundaries`, or a list of them
            with one per annotator.

        Returns
        -------
        self
        """
        self._check_parameters()
        images = check_images(X)
        y = list_targets(y, len(images))
        for item in named_items(images, "X"):
            SIZE_LIMIT.check(as_raster(item.read(), item.name).shape, item.name)

        cached = check_memory(self.memory).cache(fit_clone, ignore=["n_jobs"])
        unfitted, n_jobs = self._detector_to_fit(), self._effective_jobs()
        detector = cached(unfitted, images, y, n_jobs=n_jobs)
        fit = partial(cached, at_chosen_scale(unfitted, detector), n_jobs=n_jobs)
        is_kept = is_shipped(self.detector)
        return self._fit_around(
            detector.detector if is_kept else detector, fit, images, y
        )

    def _fit_around(
        self,
        detector: BaseEdgeDetector,
        fit: FitDetector,
        images: Sequence[Any],
        y: Sequence[Any],
    ) -> Self:
        """Fit the rest, given the fitted first stage and a way to fit the folds'."""
        # 1. Read the images as it has learned to.
        first_stage = check_detector(detector)
        rules = first_stage._input_rules()
        bands, shapes, has_missing = _survey(images, y, first_stage)
        if self.degrade and (len(bands.groups) > 1 or bands.depth is not None):
            raise ValueError(
                "degrade=True is for grey and RGB photographs, but X has depth or "
                "other bands. Leave it False."
            )
        images, y, _ = prepare_training_data(images, y, rules, has_missing)

        # 2. Fit the passes, on the output of first stages that left a fold out.
        if len(images) == 1:
            annotations = check_annotations(y[0], shapes[0], "y[0]")
            images, y = cut_in_two(images[0], annotations)
        folds = make_folds(fit, images, y, self.cv)
        plan = self._plan(bands, len(images))
        self.combiners_, self.calibration_ = fit_passes(
            images, y, folds, plan, self._effective_jobs(), self.verbose
        )

        self.detector_ = detector
        self.scales_ = [float(scale) for scale in self.scales]
        self.cues_ = [str(group) for group in self.cues]
        self.piece_size_ = int(self.piece_size)
        self.n_textures_ = int(self.n_textures)
        self.tint_ = plan.design.tint
        self._set_bands(bands)
        self._forget_shipped()
        return self

    def _check_parameters(self) -> None:
        _check_design(check_detector(self.detector), self._design_to_fit(False))
        check_choice(self.degrade, "degrade", (True, False))
        check_number(
            self.n_passes, "n_passes", integer=True, above=0, at_most=_MAX_PASSES
        )
        check_number(self.n_iterations, "n_iterations", integer=True, above=0)
        check_number(self.cv, "cv", integer=True, at_least=2)
        check_number(self.n_samples, "n_samples", integer=True, at_least=10)
        check_settings(tolerance=self.tolerance, max_distance=self.max_distance)
        count_threads(self._effective_jobs())
        if self.combiner not in (None, "perceptron") and not (
            hasattr(self.combiner, "__sklearn_tags__") and is_regressor(self.combiner)
        ):
            raise TypeError(
                'combiner must be None, "perceptron" or a scikit-learn regressor, got '
                f"{self.combiner!r}."
            )

    def _plan(self, bands: Bands, n_images: int) -> Plan:
        chosen = [group for group in CUE_GROUPS if group.name in self.cues]
        gains_from_passes = any(group.needs_second_pass for group in chosen)
        is_unset = self.tolerance is None and self.max_distance is None
        return Plan(
            bands=bands,
            design=self._design_to_fit(bool(self.degrade and bands.colour)),
            n_passes=self.n_passes if gains_from_passes else 1,
            rows_per_image=self.n_samples / n_images,
            degrade=self.degrade,
            tolerance="auto" if is_unset else self.tolerance,
            max_distance=self.max_distance,
            combiner=self.combiner,
            n_iterations=self.n_iterations,
            # The folds add their index to this, and it must stay a valid seed.
            seed=as_random_state(self.random_state).randint(2**30),
        )

    def _design_to_fit(self, tint: bool) -> Design:
        return Design(self.scales, self.cues, self.piece_size, self.n_textures, tint)

    def _design(self) -> Design:
        return Design(
            self.scales_, self.cues_, self.piece_size_, self.n_textures_, self.tint_
        )

    def _check_state(self) -> None:
        _check_design(check_detector(self.detector_), self._design())
        bands = self._bands()
        is_rgb = bands.colour and len(bands) == 3
        check_choice(self.tint_, "tint_", (True, False) if is_rgb else (False,))
        if not isinstance(self.combiners_, list) or not (
            1 <= len(self.combiners_) <= _MAX_PASSES
        ):
            raise ValueError("combiners_ is not a short list")
        for combiner in self.combiners_:
            check_combiner(combiner)
        check_calibration(self.calibration_)

    def _effective_jobs(self) -> int | None:
        if self.n_jobs is None:
            return check_detector(self.detector)._effective_jobs()
        return self.n_jobs

    def _applies_at_once(self, parameter: str) -> bool:
        # The calibration holds only for the first stage as it was fitted.
        return BaseEdgeDetector._applies_at_once(self, parameter.rpartition("__")[2])

    def _traits(self) -> Traits:
        inner, limit = check_detector(self.detector_)._traits(), SIZE_LIMIT
        if inner.size_limit is not None:
            scaled = inner.size_limit.when_scaled(max(self.scales_))
            limit = min(limit, scaled, key=lambda each: each.max_pixels)
        return super()._traits()._replace(size_limit=limit, on_steps=inner.on_steps)

    def _input_rules(self) -> InputRules:
        return check_detector(self.detector_)._input_rules()

    def _migrate(self, version: int) -> None:
        """Do nothing: the first stage holds what is remembered of the input."""

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        pixels = self._bands().check_image(image, name)
        check_detector(self.detector_)._check_image(pixels, name)
        return pixels

    def _rescore(
        self, image: NDArray[Any], n_jobs: int | None
    ) -> tuple[Candidates, Floats]:
        """Return the candidates, and each one's share of annotators."""
        bands, first_stage = self._bands(), check_detector(self.detector_)
        with Buffers() as buffers:
            table = CueTable(image, bands, first_stage, self._design(), buffers, n_jobs)
            scores = table.score(self.combiners_)
        return table.candidates, apply_calibration(self.calibration_, scores)

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        candidates, shares = self._rescore(image, n_jobs)
        return candidates.spread(shares)

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        candidates, shares = self._rescore(image, n_jobs)
        return candidates.paint(shares)


def _survey(
    images: Sequence[Any], y: Sequence[Any], first_stage: BaseEdgeDetector
) -> tuple[Bands, list[tuple[int, int]], bool]:
    """Read each image once: give the bands, the shapes, and whether any has gaps."""
    rules, gaps = first_stage._input_rules(), []

    def note_gaps(image: ImageLike, name: str) -> ImageLike:
        gaps.append(rules.with_missing(image, name).missing is not None)
        return image

    watched = MappedSequence(note_gaps, images, "X")
    prepared, _, _ = prepare_training_data(watched, y, rules, has_missing=False)
    first_bands = first_stage._fitted_bands()
    colour = "auto" if first_bands is None else first_bands.colour
    bands, shapes = learn_bands(prepared, colour, rules.depth)
    return bands, shapes, any(gaps)


def _check_design(detector: BaseEdgeDetector, design: Design) -> None:
    scales, groups, piece_size, n_textures, _ = design
    check_number(n_textures, "n_textures", integer=True)
    check_choice(n_textures, "n_textures", (16, 32, 48, 64))
    check_number(
        piece_size, "piece_size", integer=True, above=0, at_most=_MAX_PIECE_SIZE
    )
    if len(Multiscale(detector, scales)._weighted_scales()) > _MAX_SCALES:
        raise ValueError(f"scales may hold at most {_MAX_SCALES}, got {len(scales)}.")
    if np.ndim(groups) != 1:
        raise ValueError(
            f"cues must be a sequence out of {GROUP_NAMES}, got {groups!r}."
        )
    for group in groups:
        check_choice(group, "Each of cues", GROUP_NAMES)

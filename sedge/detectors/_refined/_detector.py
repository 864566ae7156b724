"""Learned cue combination on top of any detector."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import check_memory

from sedge._annotations import check_annotations, list_targets
from sedge._checks._declared import as_raster
from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._sequences import check_images, named_items
from sedge._checks._types import Images, Targets
from sedge._imaging._band_learning import learn_bands
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats
from sedge._imaging._preparation import InputRules
from sedge._runtime._parallel import count_threads, map_jobs
from sedge._storage._state import check_stored_array
from sedge.detectors._base import BaseEdgeDetector, EdgeMap
from sedge.detectors._input import FittedBandsMixin, prepare_training_data
from sedge.detectors._multiscale import Multiscale
from sedge.detectors._refined._candidates import Candidates
from sedge.detectors._refined._combiner import (
    Combiner,
    check_combiner,
    default_regressor,
)
from sedge.detectors._refined._cue_table import CONTEXT_GROUPS, GROUPS, Scene
from sedge.detectors._refined._training import (
    Fold,
    Rows,
    calibrate,
    cut_in_two,
    draw_rows,
    fit_clone,
    fit_pass,
    make_folds,
    select,
)
from sedge.detectors._traits import Traits
from sedge.detectors._wrappers import HoldsDetectorMixin, check_detector, is_shipped
from sedge.metrics._boundary_settings import check_max_distance

# Refinement holds the whole image and its cues, about 260 bytes for each pixel.
SIZE_LIMIT = SizeLimit(
    "refinement",
    max_pixels=6000 * 6000,
    max_side=65_536,
    remedy='Shrink it with skimage.transform.rescale, or use load_pretrained("se").',
)

_MAX_PASSES = 8
_MAX_SCALES = 16


class RefinedEdgeDetector(HoldsDetectorMixin, FittedBandsMixin, BaseEdgeDetector):
    """Rescore the edges of any detector by learned cue combination.

    The crests of the detector's map are the candidates. A regressor scores each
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
    combiner : scikit-learn regressor, optional
        Maps a candidate's cues to its score. The default is a
        ``HistGradientBoostingRegressor``. With another, store the model by pickle.
    n_iterations : int, default=150
        Trees of the default combiner, for each fold and pass.
    cv : int, default=3
        Folds of consecutive images, at most one per image. Each stage learns from
        what the earlier ones say of images that they were fitted without.
    n_samples : int, default=300_000
        Candidates to learn from, drawn evenly over the images.
    max_distance : float, default=0.0075
        How far a candidate may lie from the boundary that it matches, as a share of
        the image's diagonal.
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
        For each pass, the names of its cues under "cues", and the mean of the folds'
        regressors. Boosted trees are held as plain arrays.
    calibration_ : ndarray of shape (2, n_knots)
        The curve from the last pass's scores to shares of annotators.
    scales_, cues_ : list
        The parameters as they were fitted.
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

    def __init__(
        self,
        detector: BaseEdgeDetector,
        *,
        scales: Sequence[float] = (0.25, 0.5, 1, 2),
        cues: Sequence[str] = GROUPS,
        n_passes: int = 2,
        combiner: Any = None,
        n_iterations: int = 150,
        cv: int = 3,
        n_samples: int = 300_000,
        max_distance: float = 0.0075,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.detector = detector
        self.scales = scales
        self.cues = cues
        self.n_passes = n_passes
        self.combiner = combiner
        self.n_iterations = n_iterations
        self.cv = cv
        self.n_samples = n_samples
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
        has_missing = False
        for item in named_items(images, "X"):
            raster = as_raster(item.read(), item.name)
            SIZE_LIMIT.check(raster.shape, item.name)
            has_missing = has_missing or raster.find_missing() is not None

        cached = check_memory(self.memory).cache(fit_clone, ignore=["n_jobs"])
        fit = partial(cached, self._detector_to_fit(), n_jobs=self._effective_jobs())
        detector = fit(images, y)
        # Every stage reads the images as the first one has learned to.
        first_stage = check_detector(detector)
        rules = first_stage._input_rules()
        images, y, _ = prepare_training_data(images, y, rules, has_missing)
        first_bands = first_stage._fitted_bands()
        colour = "auto" if first_bands is None else first_bands.colour
        bands, shapes = learn_bands(images, colour, rules.depth)
        if len(images) == 1:
            images, y = cut_in_two(
                images[0], check_annotations(y[0], shapes[0], "y[0]")
            )
        folds = make_folds(fit, images, y, self.cv)
        self.combiners_, self.calibration_ = self._fit_passes(images, y, bands, folds)
        self.detector_ = detector.detector if is_shipped(self.detector) else detector
        self.scales_ = [float(scale) for scale in self.scales]
        self.cues_ = [str(group) for group in self.cues]
        self._set_bands(bands)
        vars(self).pop("pretrained_", None)
        return self

    def _check_parameters(self) -> None:
        _check_cues(check_detector(self.detector), self.scales, self.cues)
        check_number(
            self.n_passes, "n_passes", integer=True, above=0, at_most=_MAX_PASSES
        )
        check_number(self.n_iterations, "n_iterations", integer=True, above=0)
        check_number(self.cv, "cv", integer=True, at_least=2)
        check_number(self.n_samples, "n_samples", integer=True, at_least=10)
        check_max_distance(self.max_distance)
        count_threads(self._effective_jobs())
        if self.combiner is not None and not (
            hasattr(self.combiner, "__sklearn_tags__") and is_regressor(self.combiner)
        ):
            raise TypeError(
                "combiner must be a scikit-learn regressor or None, got "
                f"{type(self.combiner).__name__}."
            )

    def _fit_passes(
        self, images: Any, y: Any, bands: Bands, folds: list[Fold]
    ) -> tuple[list[Combiner], Floats]:
        n_jobs = self._effective_jobs()
        seed = as_random_state(self.random_state).randint(2**30)
        draw = partial(
            draw_rows,
            observe=partial(
                _observe, bands=bands, scales=self.scales, groups=self.cues
            ),
            n_rows=self.n_samples / len(images),
            max_distance=self.max_distance,
            seed=seed,
        )
        jobs = [
            (i, images[i : i + 1], y[i : i + 1], fold)
            for fold in folds
            for i in fold.indices
        ]
        make_regressor = partial(
            _make_regressor, self.combiner, self.n_iterations, seed
        )
        has_context = any(group in CONTEXT_GROUPS for group in self.cues)
        combiners = []
        for number in range(1, 1 + (self.n_passes if has_context else 1)):
            measuring, fitting = (
                f"Pass {number}: {step}" if self.verbose else None
                for step in ("measuring cues", "fitting combiners")
            )
            drawn = map_jobs(draw, jobs, n_jobs, progress=measuring)
            rows = [Rows.join(select(drawn, fold.indices)) for fold in folds]
            del drawn
            combiners.append(fit_pass(folds, rows, make_regressor, n_jobs, fitting))
        return combiners, calibrate(folds, rows)

    def _check_state(self) -> None:
        _check_cues(check_detector(self.detector_), self.scales_, self.cues_)
        self._bands()
        if not isinstance(self.combiners_, list) or not (
            1 <= len(self.combiners_) <= _MAX_PASSES
        ):
            raise ValueError("combiners_ is not a short list")
        for combiner in self.combiners_:
            check_combiner(combiner)
        curve = check_stored_array(
            self.calibration_, "calibration_", np.float32, (2, None)
        )
        if curve.size == 0 or np.diff(curve, prepend=0, append=1).min() < 0:
            raise ValueError("calibration_ does not rise within [0, 1]")

    def _effective_jobs(self) -> int | None:
        if self.n_jobs is None:
            return check_detector(self.detector)._effective_jobs()
        return self.n_jobs

    def _applies_at_once(self, parameter: str) -> bool:
        # The calibration holds only for the first stage as it was fitted.
        return BaseEdgeDetector._applies_at_once(self, parameter.rpartition("__")[2])

    def _traits(self) -> Traits:
        limit = SIZE_LIMIT
        scaled = Multiscale(self.detector_, self.scales_)._traits().size_limit
        if scaled is not None and scaled.max_pixels < limit.max_pixels:
            limit = scaled
        return super()._traits()._replace(size_limit=limit)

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
        bands, first_stage = self._bands(), check_detector(self.detector_)
        scene = Scene(image, bands, first_stage, self.scales_, self.cues_, n_jobs)
        scores = scene.score(self.combiners_)
        assert scores is not None
        shares = np.interp(scores, *self.calibration_)
        return scene.candidates, shares.astype(np.float32)

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        candidates, shares = self._rescore(image, n_jobs)
        return candidates.spread(shares)

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        candidates, shares = self._rescore(image, n_jobs)
        return candidates.paint(shares)


def _observe(
    image: ArrayLike,
    name: str,
    detector: BaseEdgeDetector,
    *,
    bands: Bands,
    scales: Sequence[float],
    groups: Sequence[str],
) -> Scene:
    pixels = bands.check_image(image, name)
    detector = check_detector(detector)
    detector._check_image(pixels, name)
    return Scene(pixels, bands, detector, scales, groups, 1)


def _make_regressor(
    combiner: Any, n_iterations: int, seed: int, n_rows: int, fold: int
) -> Any:
    if combiner is None:
        return default_regressor(n_iterations, n_rows, seed + fold)
    return clone(combiner)


def _check_cues(detector: BaseEdgeDetector, scales: Any, groups: Any) -> None:
    if len(Multiscale(detector, scales)._weighted_scales()) > _MAX_SCALES:
        raise ValueError(f"scales may hold at most {_MAX_SCALES}, got {len(scales)}.")
    if np.ndim(groups) != 1:
        raise ValueError(f"cues must be a sequence out of {GROUPS}, got {groups!r}.")
    for group in groups:
        check_choice(group, "Each of cues", GROUPS)

"""Pb: the probability of boundary, from brightness, colour and texture."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from sedge._checks._declared import as_raster
from sedge._checks._parameters import as_random_state, check_choice
from sedge._checks._types import ImageLike, Images, RandomStateLike, Targets
from sedge._imaging._filters import N_ORIENTATIONS, Floats
from sedge._imaging._preparation import LevelExposure
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import Footprint
from sedge._storage._state import check_stored_array
from sedge.detectors._base import EdgeMap, clear_missing
from sedge.detectors._cropping import CropDetector
from sedge.detectors._logistic import (
    Proposal,
    TrainingSet,
    above_chance,
    check_logistic,
    find_ridges,
    fit_logistic,
    logistic_strength,
)
from sedge.features._cues import (
    CUES,
    CellCue,
    CueOptions,
    Disc,
    cell_cues,
    check_cue_options,
    cue_footprint,
    list_discs,
    stack_cues,
    weigh_cues,
)
from sedge.features._textons import N_FILTERS, check_n_textons, fit_textons

_CueSource = Callable[[NDArray[Any], int | None], list[CellCue]]

# Rows of cues that a classifier gets at once, which bounds its float64 copy.
_ROWS_AT_ONCE = 2**15


class PbDetector(CropDetector):
    """The probability of boundary (Pb), learned from local cues.

    Brightness, colour and texture are compared between the halves of a disc at
    eight orientations, and a logistic regression combines the differences.
    ``radii=(4, 10, 24)`` gives the multiscale detector, mPb.

    Parameters
    ----------
    cues : sequence of {"brightness", "colour", "texture", "energy"}
        What to measure; by default the first three. "energy" is the root of
        `sedge.features.oriented_energy`.
    radii : sequence of float, default=(10,)
        Radii of the discs in pixels. Brightness and energy take half of each, rounded
        up.
    distance : {"chi2", "l1", "l2", "emd"}, default="chi2"
        Between the halves' histograms, as in `sedge.features.half_disc_gradient`.
    kernel_width : float, default=1.0
        How many bins to each side a pixel's brightness or colour is spread over.
        Brightness has 12 bins, and a and b have 24. 0 gives hard bins.
    smoothing : {"parabola", "localize", None}, default="parabola"
        As in `sedge.features.half_disc_gradient`.
    n_textons : int, default=32
        Number of textons.
    universal_textons : bool, default=True
        Learn one set of textons in `fit`, instead of a set for each image.
    classifier : scikit-learn classifier, optional
        Replaces the regression. It is asked about every pixel at every
        orientation. Such a detector pickles, but `sedge.save` refuses it.
    n_samples : int, default=1_000_000
        Most pixels to train on.
    level_exposure : bool or "auto", default="auto"
        Stretch the values that an image uses over the whole range. "auto" does so for
        all but 8-bit images, so that any bit depth gives the same map.
    n_jobs : int, optional
        Number of threads. It does not change the result.
    random_state : int, RandomState or None, default=None
        Chooses the textons and the training pixels.
    verbose : bool, default=False
        Show the progress of `fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_cues,), float32
        The regression's weights, in the order of `sedge.features.cue_names`.
    intercept_ : float
        Its intercept.
    classifier_ : estimator or None
        The fitted copy of `classifier`.
    textons_ : ndarray of shape (n_textons, 13) or None
        The universal textons.
    cue_settings_ : dict
        The cues as they were fitted. Changed parameters apply from the next `fit`.
        A model that lacks an entry was fitted with its default.
    input_ : dict
        The range and the no-data value that the training images declared.

    See Also
    --------
    GlobalPbDetector : Adds a spectral cue.
    sedge.features.boundary_cues : The cues, without a detector.

    References
    ----------
    .. [1] D. Martin, C. Fowlkes and J. Malik, "Learning to detect natural image
       boundaries using local brightness, color, and texture cues", PAMI, 2004.
    """

    _immediate_parameters = ()
    _added_parameters: ClassVar = {"distance": "chi2", "kernel_width": 1.0}

    def __init__(
        self,
        *,
        cues: Sequence[str] = CUES,
        radii: Sequence[float] = (10,),
        distance: str = "chi2",
        kernel_width: float = 1.0,
        smoothing: str | None = "parabola",
        n_textons: int = 32,
        universal_textons: bool = True,
        classifier: Any = None,
        n_samples: int = 1_000_000,
        level_exposure: LevelExposure = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.cues = cues
        self.radii = radii
        self.distance = distance
        self.kernel_width = kernel_width
        self.smoothing = smoothing
        self.n_textons = n_textons
        self.universal_textons = universal_textons
        self.classifier = classifier
        self.n_samples = n_samples
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Images, y: Targets) -> Self:
        """Learn the textons and the combination of the cues.

        Parameters
        ----------
        X : sequence of images
            Grey or RGB, of any sizes.
        y : sequence of annotations
            Per image, one annotation or a list of them.

        Returns
        -------
        self
        """
        # Fitting a copy leaves this detector whole if anything fails.
        fitted = type(self)(**self.get_params(deep=False))
        data = self._training_data(X, y)
        fitted._fit(data.images, data.y)
        self.__dict__.update(fitted._fitted_attributes())
        self._remember(data.rules)
        return self

    def detect_oriented(self, image: ImageLike) -> Floats:
        """Find the strength of a boundary at each pixel and orientation.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, 3)
            As `detect` takes it.

        Returns
        -------
        ndarray of shape (H, W, 8), float32
            In [0, 1]; the maximum over the last axis is `detect`. Entry k is for a
            boundary that runs at ``k * pi / 8``, counter-clockwise from horizontal
            as displayed.
        """
        prepared = self._prepare(image, "image")
        stack = self._in_tiles(
            lambda crop, n_jobs: self._strength(self._evidence(crop, n_jobs)),
            prepared.pixels,
            (N_ORIENTATIONS,),
            self._effective_jobs(),
        )
        return clear_missing(np.moveaxis(stack, 0, -1), prepared)

    def compute_cues(self, image: ImageLike) -> Floats:
        """Measure the cues that this detector combines.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, 3)
            As `detect` takes it.

        Returns
        -------
        ndarray of shape (H, W, 8, n_cues), float32
            In the order of `coef_`.
        """
        prepared = self._prepare(image, "image")
        cues = self._cue_stack(prepared.pixels, self._effective_jobs())
        return clear_missing(cues.transpose(2, 3, 1, 0), prepared)

    def _fit(self, images: Sequence[NDArray[Any]], y: Sequence[Any]) -> None:
        check_choice(self.universal_textons, "universal_textons", (True, False))
        if self.classifier is not None and not _is_classifier(self.classifier):
            raise ValueError(
                "classifier must be None or a scikit-learn classifier such as "
                f"DecisionTreeClassifier(), got {self.classifier!r}."
            )
        names = ("cues", "radii", "n_textons", *CueOptions._fields)
        self.cue_settings_ = _check_cue_settings(**{n: getattr(self, n) for n in names})
        training = TrainingSet(images, y)
        rng = as_random_state(self.random_state)
        self.textons_ = None
        if self.universal_textons and "texture" in self.cues:
            self.textons_ = fit_textons(
                training.images, as_raster, self.n_textons, rng, self.n_jobs
            )
        self.classifier_: Any = None
        features, labels = self._fit_regression(training, rng)
        if self.classifier is not None:
            self.classifier_ = _seeded(self.classifier, rng)
            self.classifier_.fit(features.astype(float), labels)

    def _fit_regression(
        self, training: TrainingSet, rng: np.random.RandomState
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Set the weights, and return the table on which they were fitted."""
        equal = np.ones(len(self._discs()), np.float32)
        return self._refit(training, self._local_cues, equal, rng)

    def _refit(
        self, training: TrainingSet, cues_of: _CueSource, weights: Floats, rng: Any
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Regress on the ridges of a first guess, since thinning keeps only ridges."""
        propose = partial(_propose_ridges, cues_of, weights)
        title = f"Sampling {len(weights)} cues" if self.verbose else None
        # Workers in other processes get this detector, and refuse one half fitted.
        self.coef_, self.intercept_ = np.zeros(self._count_cues(), np.float32), 0.0
        table = training.sample(propose, self.n_samples, rng, self.n_jobs, title)
        self.coef_, self.intercept_ = fit_logistic(*table)
        return table

    def _discs(self) -> list[Disc]:
        return list_discs(self.cue_settings_["cues"], self.cue_settings_["radii"])

    def _local_cues(self, image: NDArray[Any], n_jobs: int | None) -> list[CellCue]:
        settings = self.cue_settings_
        textons = settings["n_textons"] if self.textons_ is None else self.textons_
        options = CueOptions(
            **{name: settings[name] for name in CueOptions._fields if name in settings}
        )
        return cell_cues(image, self._discs(), textons, options, n_jobs)

    def _all_cues(self, image: NDArray[Any], n_jobs: int | None) -> list[CellCue]:
        return self._local_cues(image, n_jobs)

    def _cue_stack(self, image: NDArray[Any], n_jobs: int | None) -> Floats:
        return stack_cues(self._all_cues(image, n_jobs), image.shape[:2], n_jobs)

    def _evidence(self, image: NDArray[Any], n_jobs: int | None) -> Floats:
        """Return (8, H, W) values that `_strength` maps, increasingly, to [0, 1]."""
        if self.classifier_ is None:
            cues = self._all_cues(image, n_jobs)
            return weigh_cues(cues, self.coef_, image.shape[:2], n_jobs)
        table = self._cue_stack(image, n_jobs).reshape(len(self.coef_), -1).T
        parts = map_threads(
            lambda start: self._classify(table[start : start + _ROWS_AT_ONCE]),
            range(0, len(table), _ROWS_AT_ONCE),
            n_jobs,
        )
        return np.concatenate(parts).reshape(N_ORIENTATIONS, *image.shape[:2])

    def _classify(self, rows: Floats) -> Floats:
        """Return the classifier's strengths, judged against a row of no contrast."""
        from scipy.special import expit

        rows = np.vstack([rows, np.zeros(rows.shape[1])])
        if hasattr(self.classifier_, "predict_proba"):
            probability = self.classifier_.predict_proba(rows)[:, 1]
        else:
            probability = expit(self.classifier_.decision_function(rows))
        return above_chance(probability[:-1], probability[-1])

    def _strength(self, evidence: Floats) -> Floats:
        if self.classifier_ is None:
            return logistic_strength(evidence, self.intercept_)
        return evidence

    def _detect_crop(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        return self._strength(self._evidence(image, n_jobs).max(axis=0))

    def _footprint(self) -> Footprint | None:
        if self.textons_ is None and "texture" in self.cue_settings_["cues"]:
            return None
        return cue_footprint(self._discs())

    def _check_state(self) -> None:
        _check_cue_settings(**self.cue_settings_)
        check_logistic(self.coef_, self.intercept_, self._count_cues())
        if self.textons_ is not None:
            shape = (self.cue_settings_["n_textons"], N_FILTERS)
            check_stored_array(self.textons_, "textons_", np.float32, shape)
        if self.classifier_ is not None and not _is_classifier(self.classifier_):
            raise ValueError("classifier_ is not a classifier")

    def _count_cues(self) -> int:
        return len(self._discs())


def _check_cue_settings(
    cues: Any, radii: Any, n_textons: Any, **options: Any
) -> dict[str, Any]:
    list_discs(cues, radii)
    return {
        "cues": tuple(map(str, cues)),
        "radii": tuple(map(float, radii)),
        "n_textons": check_n_textons(n_textons, "n_textons"),
        **check_cue_options(*CueOptions(**options))._asdict(),
    }


def _is_classifier(classifier: Any) -> bool:
    return (
        not isinstance(classifier, type)
        and hasattr(classifier, "__sklearn_tags__")
        and is_classifier(classifier)
    )


def _seeded(classifier: Any, rng: np.random.RandomState) -> Any:
    """Copy a classifier, seeding those of its parts that have no seed."""
    copy = clone(classifier)
    unseeded = [
        name
        for name, value in copy.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**{name: rng.randint(2**31 - 1) for name in unseeded})


def _propose_ridges(
    cues_of: _CueSource, weights: Floats, image: NDArray[Any]
) -> Proposal:
    """Offer the ridges of a weighted sum, each pixel at its best orientation."""
    cues = cues_of(image, 1)
    evidence = weigh_cues(cues, weights, image.shape[:2], 1)
    strongest = np.maximum(evidence.max(axis=0), 0)
    ridges = find_ridges(strongest)

    def features_at(points: NDArray[np.intp]) -> Floats:
        best = evidence[:, points[:, 0], points[:, 1]].argmax(axis=0)
        return np.column_stack([cue.read(best, points) for cue in cues])

    return ridges, features_at

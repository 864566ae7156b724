"""gPb: multiscale Pb, joined by the contours of its own spectral partition."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import as_raster
from sedge._checks._sequences import named_items
from sedge._checks._types import ImageLike, RandomStateLike
from sedge._imaging._filters import Floats
from sedge._imaging._preparation import LevelExposure
from sedge._imaging._resizing import resize, scales_between
from sedge._imaging._thinning import NEGLIGIBLE, find_candidates
from sedge._runtime._parallel import map_threads
from sedge.detectors._base import clear_missing
from sedge.detectors._logistic import TrainingSet, check_logistic, logistic_strength
from sedge.detectors._pb import PbDetector
from sedge.detectors._traits import Traits
from sedge.detectors._working_size import WORKING_SIZE, detect_at, working_shape
from sedge.features._cues import CUES, CellCue, weigh_cues
from sedge.features._spectral import (
    SPECTRAL_LIMIT,
    check_spectral_settings,
    spectral_boundaries,
)

# The spectral cue is compressed logarithmically above this value.
_TYPICAL_SPECTRAL = 3
# Below this local strength the spectral cue fades to nothing.
_FAINTEST_LOCAL = 0.02
# It gives the best covering on BSDS500's validation images.
_CUT_HEIGHT = 0.16


class GlobalPbDetector(PbDetector):
    """The globalised probability of boundary (gPb).

    The local cues are first combined into mPb. Its thinned contours give the
    spectral cue, sPb, and a second regression weighs all the cues together.
    Images may have up to 4096 x 4096 pixels, except that the shipped model shrinks
    large ones to a working size.

    Parameters
    ----------
    cues, distance, kernel_width, smoothing, n_textons
        As in `PbDetector`.
    radii : sequence of float, default=(4, 10, 24)
        Radii of the discs in pixels. Brightness and energy take half of each, rounded
        up.
    universal_textons : bool, default=False
        Learn one set of textons in `fit`, instead of a set for each image.
    n_eigenvectors, rho, n_anchors
        As in `sedge.features.spectral_eigenvectors`.
    classifier : scikit-learn classifier, optional
        Replaces the second regression, as in `PbDetector`.
    n_samples, level_exposure, n_jobs, random_state, verbose
        As in `PbDetector`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_cues + 1,), float32
        The weights of the local cues, then that of the spectral cue.
    intercept_ : float
        Their intercept.
    local_coef_, local_intercept_
        The same for mPb.
    classifier_, textons_, cue_settings_
        As in `PbDetector`.
    spectral_settings_ : dict
        The spectral step as it was fitted.

    See Also
    --------
    sedge.features.spectral_boundaries : The spectral step, for any edge map.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour detection and
       hierarchical image segmentation", PAMI, 2011.
    """

    _shipped_working_size = WORKING_SIZE

    def __init__(
        self,
        *,
        cues: Sequence[str] = CUES,
        radii: Sequence[float] = (4, 10, 24),
        distance: str = "chi2",
        kernel_width: float = 1.0,
        smoothing: str | None = "parabola",
        n_textons: int = 32,
        universal_textons: bool = False,
        n_eigenvectors: int = 16,
        rho: float = 0.04,
        n_anchors: int = 4500,
        classifier: Any = None,
        n_samples: int = 1_000_000,
        level_exposure: LevelExposure = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            cues=cues,
            radii=radii,
            distance=distance,
            kernel_width=kernel_width,
            smoothing=smoothing,
            n_textons=n_textons,
            universal_textons=universal_textons,
            classifier=classifier,
            n_samples=n_samples,
            level_exposure=level_exposure,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.n_eigenvectors = n_eigenvectors
        self.rho = rho
        self.n_anchors = n_anchors

    def detect_oriented(self, image: ImageLike) -> Floats:
        """Find the strength at each pixel and orientation, as `PbDetector` does."""
        shape = as_raster(image).shape
        working = working_shape(shape, self.traits.working_size)
        if working == shape[:2]:
            return super().detect_oriented(image)
        prepared, _ = self._prepare_to_shrink(image, "image")
        n_jobs = self._effective_jobs()
        stacks = []

        def detect(resized: NDArray[Any]) -> Floats:
            stacks.append(self._strength(self._evidence(resized, n_jobs)))
            return stacks[0].max(axis=0)

        # The redrawn map, shared among the orientations as at the working size.
        edges = detect_at(working, detect, prepared.pixels, None, True, n_jobs)
        small = np.moveaxis(stacks[0], 0, -1) + np.float32(NEGLIGIBLE)
        stack = resize(small, scales_between(working, shape), n_jobs)
        stack /= stack.max(axis=2, keepdims=True)
        stack *= edges[..., None]
        return clear_missing(stack, prepared)

    def _traits(self) -> Traits:
        return (
            super()
            ._traits()
            ._replace(size_limit=SPECTRAL_LIMIT, cut_height=_CUT_HEIGHT)
        )

    def _fit(self, images: Sequence[NDArray[Any]], y: Sequence[Any]) -> None:
        names = ("n_eigenvectors", "rho", "n_anchors")
        self.spectral_settings_ = {name: getattr(self, name) for name in names}
        check_spectral_settings(**self.spectral_settings_)
        for item in named_items(images, "X"):
            SPECTRAL_LIMIT.check(item.read().shape, item.name)
        super()._fit(images, y)

    def _fit_regression(
        self, training: TrainingSet, rng: np.random.RandomState
    ) -> tuple[Floats, NDArray[np.bool_]]:
        self.local_coef_ = np.zeros(len(self._discs()), np.float32)
        self.local_intercept_ = 0.0
        super()._fit_regression(training, rng)
        self.local_coef_, self.local_intercept_ = self.coef_, self.intercept_
        return self._refit(
            training, self._all_cues, np.append(self.local_coef_, np.float32(0)), rng
        )

    def _all_cues(self, image: NDArray[Any], n_jobs: int | None) -> list[CellCue]:
        cues = self._local_cues(image, n_jobs)
        local = weigh_cues(cues, self.local_coef_, image.shape[:2], n_jobs).max(axis=0)
        local = logistic_strength(local, self.local_intercept_)
        contours = find_candidates(local, border=0, n_jobs=n_jobs)
        spectral = spectral_boundaries(
            contours, **self.spectral_settings_, n_jobs=n_jobs
        )
        # sPb has a heavy tail, and the eigenvectors slope even where the image is flat.
        cue, gate = np.moveaxis(spectral, -1, 0), np.minimum(local / _FAINTEST_LOCAL, 1)
        map_threads(
            lambda plane: np.multiply(
                np.log1p(plane / _TYPICAL_SPECTRAL), gate, out=plane
            ),
            list(cue),
            n_jobs,
        )
        return [*cues, CellCue(cue, 1)]

    def _footprint(self) -> None:
        return None

    def _count_cues(self) -> int:
        return super()._count_cues() + 1

    def _check_state(self) -> None:
        super()._check_state()
        check_logistic(self.local_coef_, self.local_intercept_, len(self.coef_) - 1)
        check_spectral_settings(**self.spectral_settings_)

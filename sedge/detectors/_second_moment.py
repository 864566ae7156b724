"""The second-moment detector: a regression on the structure tensor."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sedge._checks._types import Images, RandomStateLike, Targets
from sedge._imaging._filters import Floats, gaussian_filter, luminance
from sedge._imaging._preparation import LevelExposure
from sedge._runtime._windows import Footprint
from sedge.detectors._base import EdgeMap
from sedge.detectors._baselines import check_sigma, gaussian_gradient, gaussian_reach
from sedge.detectors._cropping import CropDetector
from sedge.detectors._logistic import (
    Proposal,
    TrainingSet,
    check_logistic,
    find_ridges,
    fit_logistic,
    logistic_strength,
)


class SecondMomentDetector(CropDetector):
    """Edges from the eigenvalues of the grey gradient's second-moment matrix.

    A logistic regression weighs the roots of the two eigenvalues. It learns to
    discount the smaller one, which is large in texture and at corners.

    Parameters
    ----------
    sigma : float, default=2.0
        Scale in pixels of the derivatives and of the window that averages their
        products, from 0.5 to 100.
    n_samples : int, default=1_000_000
        Most pixels to train on.
    level_exposure : bool or "auto", default="auto"
        Stretch the values that an image uses over the whole range. "auto" does so for
        all but 8-bit images, so that any bit depth gives the same map.
    n_jobs : int, optional
        Number of threads. It does not change the result.
    random_state : int, RandomState or None, default=None
        Chooses the training pixels.
    verbose : bool, default=False
        Show the progress of `fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (2,), float32
        The weights of the larger and of the smaller root.
    intercept_ : float
        The regression's intercept.
    sigma_ : float
        The scale as it was fitted.
    input_ : dict
        The range and the no-data value that the training images declared.
    """

    _immediate_parameters = ()

    def __init__(
        self,
        *,
        sigma: float = 2.0,
        n_samples: int = 1_000_000,
        level_exposure: LevelExposure = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.sigma = sigma
        self.n_samples = n_samples
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Images, y: Targets) -> Self:
        """Learn the weights of the two eigenvalues.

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
        sigma = check_sigma(self.sigma)
        title = "Sampling gradients" if self.verbose else None
        data = self._training_data(X, y)
        propose = partial(_propose_ridges, sigma)
        table = TrainingSet(data.images, data.y).sample(
            propose, self.n_samples, self.random_state, self.n_jobs, title
        )
        self.coef_, self.intercept_ = fit_logistic(*table)
        self.sigma_ = sigma
        self._remember(data.rules)
        return self

    def _footprint(self) -> Footprint:
        # One Gaussian for the derivatives, and one to average their products.
        return Footprint(2 * gaussian_reach(check_sigma(self.sigma_)), 1)

    def _detect_crop(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        larger, smaller = _eigenvalue_roots(image, self.sigma_)
        evidence = self.coef_[0] * larger + self.coef_[1] * smaller
        return logistic_strength(evidence, self.intercept_)

    def _migrate(self, version: int) -> None:
        if version < 2:
            self.sigma_ = self.sigma

    def _check_state(self) -> None:
        check_logistic(self.coef_, self.intercept_, 2)
        check_sigma(self.sigma_)


def _eigenvalue_roots(image: NDArray[Any], sigma: float) -> Floats:
    """Return the roots of the larger and the smaller eigenvalue, as (2, H, W)."""
    down, right = gaussian_gradient(luminance(image), sigma)
    products = down * down, down * right, right * right
    vertical, mixed, horizontal = (gaussian_filter(each, sigma) for each in products)
    mean = (vertical + horizontal) / 2
    spread = np.hypot((vertical - horizontal) / 2, mixed)
    return np.sqrt(np.maximum([mean + spread, mean - spread], 0))


def _propose_ridges(sigma: float, image: NDArray[Any]) -> Proposal:
    roots = _eigenvalue_roots(image, sigma)
    ridges = find_ridges(roots[0])
    return ridges, lambda points: roots[:, points[:, 0], points[:, 1]].T

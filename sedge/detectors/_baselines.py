"""The classic detectors of grey gradients, as soft maps that can be scored."""

from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from sedge._checks._parameters import check_choice, check_number
from sedge._checks._sequences import check_images
from sedge._checks._types import Images, Targets
from sedge._imaging._filters import (
    Floats,
    correlate,
    gaussian_filter,
    gaussian_radius,
    luminance,
    mirror,
)
from sedge._imaging._preparation import LevelExposure
from sedge._runtime._windows import Footprint
from sedge.detectors._base import EdgeMap
from sedge.detectors._canny_kernels import keep_ridges, sobel_magnitude
from sedge.detectors._cropping import CropDetector
from sedge.detectors._deriche import deriche_magnitude
from sedge.detectors._hysteresis_kernels import lower_threshold
from sedge.detectors._traits import Traits

OPERATORS = ("sobel", "sobel5", "roberts", "gaussian", "deriche", "laplacian")

# The two factors of the 5 x 5 Sobel filter, scaled so that a unit step gives 1.
_SOBEL5_SMOOTHING = np.array([[1, 4, 6, 4, 1]], np.float32) / np.float32(16)
_SOBEL5_SLOPE = np.array([[-1, -2, 0, 2, 1]], np.float32) / np.float32(3)


class _FixedDetector(CropDetector):
    """A detector with nothing to learn."""

    def fit(self, X: Images, y: Targets | None = None) -> Self:
        """Check the parameters. There is nothing to learn, so this is optional.

        Parameters
        ----------
        X : sequence of images
            Not read.
        y : sequence of annotations, optional
            Not read.

        Returns
        -------
        self
        """
        check_images(X)
        self._check_parameters()
        return self

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _applies_at_once(self, parameter: str) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.target_tags.required = False
        return tags


class GradientDetector(_FixedDetector):
    """Edges from the derivatives of the grey image. It needs no `fit`.

    A step from black to white has a strength of about 1.

    Parameters
    ----------
    operator : str, default="gaussian"
        "sobel" (3 x 3), "sobel5" (5 x 5), "roberts", "gaussian" and "deriche" give
        the gradient's magnitude. "deriche" is a recursive filter: it takes the same
        time at any scale, and needs the whole image. "laplacian" gives the zero
        crossings of the Laplacian of Gaussian, which are thin already, with the
        slope of the crossing as their strength.
    sigma : float, default=2.0
        Scale in pixels of "gaussian", "deriche" and "laplacian", from 0.5 to 100.
        Deriche's alpha is ``2 / sigma``.
    level_exposure : bool or "auto", default="auto"
        Stretch the values that an image uses over the whole range. "auto" does so for
        all but 8-bit images, so that any bit depth gives the same map.
    n_jobs : int, optional
        Number of threads. It does not change the result.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import GradientDetector
    >>> image = np.zeros((9, 8))
    >>> image[:, 4:] = 1
    >>> GradientDetector("sobel").detect(image)[4]
    array([0., 0., 0., 1., 1., 0., 0., 0.], dtype=float32)
    """

    def __init__(
        self,
        operator: str = "gaussian",
        *,
        sigma: float = 2.0,
        level_exposure: LevelExposure = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.operator = operator
        self.sigma = sigma
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_choice(self.operator, "operator", OPERATORS)
        check_sigma(self.sigma)

    def _footprint(self) -> Footprint | None:
        self._check_parameters()
        if self.operator == "deriche":  # Its response never ends.
            return None
        return Footprint(gaussian_reach(self.sigma), 1)

    def _detect_crop(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        from skimage.filters import roberts

        grey = luminance(image)
        strength: NDArray[Any]
        if self.operator == "sobel":
            strength = _sobel_magnitude(grey) / 4
        elif self.operator == "sobel5":
            strength = _sobel5_magnitude(grey)
        elif self.operator == "deriche":
            strength = deriche_magnitude(grey, self.sigma, n_jobs)
        elif self.operator == "roberts":
            strength = roberts(grey)
        elif self.operator == "gaussian":
            strength = np.hypot(*gaussian_gradient(grey, self.sigma))
        else:
            strength = _zero_crossings(grey, self.sigma)
        return np.minimum(strength, 1)

    def _traits(self) -> Traits:
        return super()._traits()._replace(thin=self.operator == "laplacian")


class CannyDetector(_FixedDetector):
    """Canny's detector with hysteresis, at all thresholds at once. It needs no `fit`.

    A pixel's strength is the highest upper threshold at which hysteresis keeps
    it, so ``detect(image) >= t`` is Canny's binary map for the thresholds ``t``
    and ``low_ratio * t``. A step from black to white has a strength of about 1.
    The map is thin with or without ``nms``.

    With ``high_threshold``, the map is that binary one: 1 on edges and 0 elsewhere.

    Parameters
    ----------
    sigma : float, default=2.0
        Scale of the Gaussian in pixels, from 0.5 to 100.
    low_ratio : float, default=0.4
        The lower threshold as a share of the upper. 1 turns hysteresis off.
    low_threshold : float, optional
        The strength that every pixel of a binary map's edge must reach. It needs
        ``high_threshold``, and replaces ``low_ratio * high_threshold``.
    high_threshold : float, optional
        The strength that at least one pixel of each edge must reach, at most 1.
    level_exposure : bool or "auto", default="auto"
        Stretch the values that an image uses over the whole range. "auto" does so for
        all but 8-bit images, so that any bit depth gives the same map.
    n_jobs : int, optional
        Number of images to work on at once.

    References
    ----------
    .. [1] J. Canny, "A computational approach to edge detection", PAMI, 1986.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import CannyDetector
    >>> image = np.tile(np.uint8([0, 0, 0, 100, 200, 200, 200]), (5, 1))
    >>> CannyDetector(sigma=1, low_threshold=0.1, high_threshold=0.3).detect(image)[2]
    array([0., 0., 0., 1., 0., 0., 0.], dtype=float32)
    """

    _added_parameters: ClassVar = {"low_threshold": None, "high_threshold": None}

    def __init__(
        self,
        *,
        sigma: float = 2.0,
        low_ratio: float = 0.4,
        low_threshold: float | None = None,
        high_threshold: float | None = None,
        level_exposure: LevelExposure = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.sigma = sigma
        self.low_ratio = low_ratio
        self.low_threshold = low_threshold
        self.high_threshold = high_threshold
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_sigma(self.sigma)
        check_number(self.low_ratio, "low_ratio", at_least=0.01, at_most=1)
        self._thresholds()

    def _thresholds(self) -> tuple[float, float] | None:
        """Return the lower and the upper threshold, if the map is to be binary."""
        low, high = self.low_threshold, self.high_threshold
        if high is None and low is None:
            return None
        if high is None:
            raise ValueError("low_threshold needs a high_threshold. Set both.")
        unit = "(a share of the step from black to white)"
        high = check_number(high, f"high_threshold {unit}", above=0, at_most=1)
        if low is None:
            return self.low_ratio * high, high
        return check_number(low, "low_threshold", at_least=0, at_most=high), high

    def _detect_crop(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        self._check_parameters()
        sigma = check_sigma(self.sigma)
        smooth, unit = gaussian_filter(luminance(image), sigma), _sobel_of_step(sigma)
        thresholds = self._thresholds()
        # The slack leaves it to the hysteresis to judge a pixel at the threshold.
        floor = float(0.99 * thresholds[0] * unit) if thresholds else 0
        strength = _ridges(smooth, floor)
        strength /= unit
        if thresholds:
            return _binary_hysteresis(strength, *thresholds)
        return np.minimum(_hysteresis(strength, self.low_ratio), 1)

    def _traits(self) -> Traits:
        return super()._traits()._replace(thin=True)


def check_sigma(sigma: Any) -> float:
    """Return the scale of a Gaussian that is neither undersampled nor endless."""
    return check_number(sigma, "sigma", at_least=0.5, at_most=100)


def gaussian_reach(sigma: float) -> int:
    """Return the Gaussian's radius, with room for two differences."""
    return gaussian_radius(sigma) + 2


def gaussian_gradient(grey: Floats, sigma: float) -> tuple[Floats, Floats]:
    """Return the derivatives down and right, scaled so that a unit step gives 1."""
    gain = 1 / _slope_of_step(sigma)
    down, right = (gaussian_filter(grey, sigma, order) for order in [(1, 0), (0, 1)])
    return down * gain, right * gain


def _ridges(smooth: Floats, floor: float) -> Floats:
    """Return the Sobel magnitude where it peaks across the edge, and else 0."""
    framed = mirror(smooth, 1)
    magnitude, ridges = np.zeros((2, *smooth.shape), np.float32)
    sobel_magnitude(framed, magnitude)
    keep_ridges(framed, magnitude, floor, ridges)
    return ridges


def _hysteresis(strength: Floats, low_ratio: float) -> EdgeMap:
    """Lend each pixel's strength along its ridge, while above the lower threshold.

    This is grey reconstruction, but it sorts the ridge pixels alone.
    """
    padded = np.pad(strength.astype(np.float32), 1)
    ridges = np.flatnonzero(padded > 0)
    own = padded.take(ridges)
    levels = np.concatenate([own / np.float32(low_ratio), own])
    order = np.argsort(-levels)
    pixels, is_strong = np.tile(ridges, 2)[order], order >= len(ridges)
    return _run_hysteresis(padded.shape, pixels, levels[order], is_strong)


def _binary_hysteresis(strength: Floats, low: float, high: float) -> EdgeMap:
    """Mark the ridges that stay above the lower threshold and reach the upper one."""
    padded = np.pad(strength.astype(np.float32), 1)
    ridges = np.flatnonzero((padded > 0) & (padded >= low))
    levels = np.ones(len(ridges), np.float32)
    return _run_hysteresis(padded.shape, ridges, levels, padded.take(ridges) >= high)


def _run_hysteresis(
    framed_shape: tuple[int, ...],
    pixels: NDArray[np.intp],
    levels: Floats,
    is_strong: NDArray[np.bool_],
) -> EdgeMap:
    """Pass the events of `lower_threshold` to it, and return its map unframed."""
    out = np.zeros(framed_shape, np.float32)
    lower_threshold(
        pixels.astype(np.int64, copy=False),
        levels,
        is_strong.view(np.uint8),
        framed_shape[1],
        np.zeros(out.size, np.uint8),
        np.empty(len(pixels), np.int64),
        out.ravel(),
    )
    return out[1:-1, 1:-1]


def _unit_step(sigma: float) -> Floats:
    return np.array([[0, 1]], np.float32).repeat(gaussian_reach(sigma), axis=1)


@lru_cache
def _slope_of_step(sigma: float) -> np.float32:
    return gaussian_filter(_unit_step(sigma), sigma, (0, 1)).max()


@lru_cache
def _sobel_of_step(sigma: float) -> np.float32:
    return _sobel_magnitude(gaussian_filter(_unit_step(sigma), sigma)).max()


def _sobel_magnitude(grey: Floats) -> Floats:
    magnitude = np.empty(grey.shape, np.float32)
    sobel_magnitude(mirror(grey, 1), magnitude)
    return magnitude


def _sobel5_magnitude(grey: Floats) -> Floats:
    padded = mirror(grey, 2)
    down = correlate(correlate(padded, _SOBEL5_SMOOTHING), _SOBEL5_SLOPE.reshape(5, 1))
    right = correlate(correlate(padded, _SOBEL5_SLOPE), _SOBEL5_SMOOTHING.reshape(5, 1))
    down *= down
    down += np.square(right, out=right)
    return np.sqrt(down, out=down)


def _zero_crossings(grey: Floats, sigma: float) -> Floats:
    """Mark the pixel nearer to each change of the Laplacian's sign with its slope."""
    from scipy.ndimage import laplace

    step, bend = (
        laplace(gaussian_filter(plane, sigma)) for plane in (_unit_step(sigma), grey)
    )
    strength = np.zeros_like(bend)
    for values, out in (bend, strength), (bend.T, strength.T):
        before, after = values[:-1], values[1:]
        slope = np.abs(after - before) * ((before > 0) != (after > 0))
        nearer = np.abs(before) <= np.abs(after)
        np.maximum(out[:-1], slope * nearer, out=out[:-1])
        np.maximum(out[1:], slope * ~nearer, out=out[1:])
    return strength / np.abs(np.diff(step)).max()

"""Detectors that hold another detector."""

from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from sedge._runtime._windows import Footprint, Window
from sedge.detectors._base import BaseEdgeDetector, EdgeMap
from sedge.detectors._holding import HoldsDetectorMixin


def check_detector(detector: Any) -> BaseEdgeDetector:
    """Return a wrapper's ``detector`` parameter if it is one."""
    if not isinstance(detector, BaseEdgeDetector):
        raise TypeError(
            "detector must be one of sedge's edge detectors, such as "
            f"sedge.load_pretrained(), got {type(detector).__name__}."
        )
    return detector


class DetectorWrapper(HoldsDetectorMixin, BaseEdgeDetector):
    """Base class of wrappers that need no fit beyond their detector's."""

    detector: BaseEdgeDetector

    def _inner(self) -> BaseEdgeDetector:
        """Return the copy that ``fit`` made, or else the detector as it was given."""
        return check_detector(getattr(self, "detector_", self.detector))

    def _check_state(self) -> None:
        self._inner()

    def _check_image(self, image: ArrayLike, name: str) -> NDArray[Any]:
        return self._inner()._check_image(image, name)

    def _check_bit_depth(self, image: NDArray[Any], name: str) -> None:
        self._inner()._check_bit_depth(image, name)

    def _effective_jobs(self) -> int | None:
        own = getattr(self, "n_jobs", None)
        return self._inner()._effective_jobs() if own is None else own

    def __sklearn_is_fitted__(self) -> bool:
        try:
            check_is_fitted(self._inner())
        except NotFittedError:
            return False
        return True


class Prefit(DetectorWrapper):
    """Keep a fitted detector through ``clone`` and ``fit``.

    A grid search over it tunes what applies at prediction time, such as
    ``detector__sharpen``, without retraining. scikit-learn's ``FrozenEstimator``
    forbids setting those. Parameters that only ``fit`` reads have no effect.

    Parameters
    ----------
    detector : edge detector
        A fitted detector. Clones hold copies, so a search leaves it unchanged.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> import sedge
    >>> model = sedge.Prefit(sedge.load_pretrained())
    >>> search = GridSearchCV(model, {"detector__sharpen": [0, 1, 2]})
    """

    def __init__(self, detector: BaseEdgeDetector) -> None:
        self.detector = detector

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check that the detector is fitted, and ignore ``X`` and ``y``."""
        check_is_fitted(
            self._inner(),
            msg="Prefit needs a fitted detector, but this %(name)s is not. Fit it "
            "first, or use sedge.load_pretrained().",
        )
        return self

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        return self._inner()._detect(image, n_jobs)

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        return self._inner()._detect_thin(image, n_jobs)

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        self._inner()._detect_window(image, window, out)

    def _footprint(self) -> Footprint | None:
        return self._inner()._footprint()

    def __sklearn_clone__(self) -> Self:
        return self._shallow_copy()

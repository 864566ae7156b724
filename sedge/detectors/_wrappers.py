"""Estimators that hold a detector."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sedge._checks._types import EdgeMap, ImageLike, Images, Targets
from sedge._imaging._bands import Bands
from sedge._imaging._preparation import InputRules
from sedge._runtime._windows import Footprint, Window
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._traits import Traits

_PREFIX = "detector__"


def check_detector(detector: object) -> BaseEdgeDetector:
    """Return a ``detector`` parameter if it is one, from inside any FrozenEstimator."""
    if isinstance(detector, FrozenEstimator):
        return check_detector(detector.estimator)
    if not isinstance(detector, BaseEdgeDetector):
        raise TypeError(
            "detector must be one of sedge's edge detectors, such as "
            f"sedge.load_pretrained(), got {type(detector).__name__}."
        )
    return detector


def is_shipped(detector: object) -> bool:
    """Tell whether a detector came from `load_pretrained`, and was not fitted since."""
    return "pretrained_" in getattr(detector, "__dict__", ())


class HoldsDetectorMixin:
    """For estimators with a ``detector`` parameter, whose fitted copy is ``detector_``.

    A shipped model is kept through ``clone`` and ``fit``, as if it were in `Prefit`.
    """

    detector: Any

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that apply at once reach the fitted detector too.

        Parameters
        ----------
        **params : dict
            As in scikit-learn.

        Returns
        -------
        self
        """
        nested = {
            name.removeprefix(_PREFIX): value
            for name, value in params.items()
            if name.startswith(_PREFIX)
        }
        if "detector" in params:  # A new detector waits for the next fit.
            nested = {}
        if self._keeps_detector():
            _refuse_training_parameters(self.detector, nested)
        super().set_params(**params)  # type: ignore[misc]

        fitted = vars(self).get("detector_")
        if isinstance(fitted, BaseEdgeDetector):
            known = fitted.get_params()
            for name, value in nested.items():
                if name in known and self._applies_at_once(_PREFIX + name):
                    fitted.set_params(**{name: value})
        return self

    def _applies_at_once(self, parameter: str) -> bool:
        if not parameter.startswith(_PREFIX):
            # Once there is a fitted copy, that is the detector in use.
            if parameter == "detector":
                return "detector_" not in vars(self)
            return super()._applies_at_once(parameter)  # type: ignore[misc]
        inner = vars(self).get("detector_", self.detector)
        nested = parameter.removeprefix(_PREFIX)
        return isinstance(inner, BaseEdgeDetector) and inner._applies_at_once(nested)

    def _keeps_detector(self) -> bool:
        return is_shipped(self.detector)

    def _detector_to_fit(self) -> Any:
        """Return a clone of ``detector`` whose ``fit`` loses no shipped model."""
        if is_shipped(self.detector):
            return Prefit(self.detector._shallow_copy())
        cloned = clone(self.detector)
        if _is_fitted(self.detector) and not _is_fitted(cloned):
            warnings.warn(
                f"{type(self).__name__}.fit trains a new {type(cloned).__name__}, "
                "although the one it was given is fitted. To keep that one, wrap it in "
                "sedge.Prefit. To train anew, pass sklearn.base.clone of it.",
                stacklevel=3,
            )
        return cloned

    def _fit_detector(self, X: Images, y: Targets | None) -> Any:
        """Return what ``detector_`` should become."""
        fitted = self._detector_to_fit().fit(X, y)
        return fitted.detector if is_shipped(self.detector) else fitted

    def __sklearn_clone__(self) -> Self:
        cloned = super().__sklearn_clone__()  # type: ignore[misc]
        if is_shipped(self.detector):
            cloned.detector = self.detector._shallow_copy()
        return cloned


def _is_fitted(detector: object) -> bool:
    try:
        check_is_fitted(detector)
    except NotFittedError:
        return False
    return True


def _refuse_training_parameters(detector: object, params: dict[str, Any]) -> None:
    """Refuse to change what only ``fit`` reads, on a detector that is never fitted."""
    if not isinstance(detector, BaseEdgeDetector):
        return
    current = detector.get_params()
    for name in params.keys() & current.keys():
        is_changed = not np.array_equal(params[name], current[name])
        if is_changed and not detector._applies_at_once(name):
            immediate = sorted(filter(detector._applies_at_once, current))
            raise ValueError(
                f"{_PREFIX}{name} is read only by fit, but this detector is kept as it "
                f"was fitted. The parameters that apply at once are {immediate}. To "
                "train anew, pass an unfitted detector, without Prefit."
            )


class DetectorWrapper(HoldsDetectorMixin, BaseEdgeDetector):
    """Base class of detectors that read images as the detector inside them does."""

    detector: BaseEdgeDetector

    def _inner(self) -> BaseEdgeDetector:
        """Return the copy that ``fit`` made, or else the detector as it was given."""
        return check_detector(getattr(self, "detector_", self.detector))

    def _check_state(self) -> None:
        self._inner()

    def _input_rules(self) -> InputRules:
        return self._inner()._input_rules()

    def _tints(self) -> bool:
        return self._inner()._tints()

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        return self._inner()._check_image(image, name)

    def _fitted_bands(self) -> Bands | None:
        return self._inner()._fitted_bands()

    def _effective_jobs(self) -> int | None:
        own = getattr(self, "n_jobs", None)
        return self._inner()._effective_jobs() if own is None else own

    def __sklearn_is_fitted__(self) -> bool:
        return _is_fitted(self._inner())


class Prefit(DetectorWrapper):
    """Keep a fitted detector through ``clone`` and ``fit``.

    A grid search over it tunes what applies at prediction time, such as
    ``detector__sharpen``, without retraining. scikit-learn's ``FrozenEstimator``
    keeps a detector too, but forbids setting those. Parameters that only ``fit``
    reads are refused.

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

    def fit(self, X: Images | None = None, y: Targets | None = None) -> Self:
        """Check that the detector is fitted, and ignore ``X`` and ``y``."""
        check_is_fitted(
            self._inner(),
            msg="Prefit needs a fitted detector, but this %(name)s is not. Fit it "
            "first, or use sedge.load_pretrained().",
        )
        return self

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        return self._inner()._detect_checked(image, n_jobs)

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        return self._inner()._detect_thin(image, n_jobs)

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        self._inner()._detect_window(image, window, out)

    def _footprint(self) -> Footprint | None:
        return self._inner()._footprint()

    def _for_scale(self, scale: float) -> BaseEdgeDetector:
        return self._inner()._for_scale(scale)

    def _traits(self) -> Traits:
        return self._inner()._traits()

    @available_if(lambda self: hasattr(self.detector, "detect_oriented"))
    def detect_oriented(self, image: ImageLike) -> NDArray[np.float32]:
        """Find the strength at each orientation, if the detector can."""
        return self.detector.detect_oriented(image)

    def _keeps_detector(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self._shallow_copy()

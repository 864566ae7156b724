"""What the estimators share that hold a detector."""

from typing import Any, Self

_PREFIX = "detector__"


class HoldsDetectorMixin:
    """Let ``set_params(detector__...)`` reach the fitted copy of ``detector``.

    What applies at prediction time, such as ``detector__sharpen``, then takes effect
    without another ``fit``, as it does on the detector alone.
    """

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the detector on its fitted copy too.

        Parameters
        ----------
        **params : dict
            As in scikit-learn.

        Returns
        -------
        self
        """
        super().set_params(**params)  # type: ignore[misc]
        fitted: Any = vars(self).get("detector_")
        # A new estimator at any depth takes effect at the next fit, not before.
        replaces = any(hasattr(value, "fit") for value in params.values())
        if hasattr(fitted, "set_params") and not replaces:
            known = fitted.get_params()
            for name, value in params.items():
                if name.startswith(_PREFIX) and name[len(_PREFIX) :] in known:
                    fitted.set_params(**{name[len(_PREFIX) :]: value})
        return self

"""The boundary benchmark as a scorer for scikit-learn's model selection."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sedge._checks._parameters import check_choice
from sedge.metrics._boundaries import boundary_scores
from sedge.metrics._boundary_settings import Settings, Tolerance, check_settings

_SCORES = ("ods", "ois", "ap", "r50")


def boundary_scorer(
    score: str | Sequence[str] = "ods",
    *,
    protocol: str | None = None,
    n_thresholds: int = 99,
    tolerance: Tolerance = None,
    max_distance: float | None = None,
    nms: bool = True,
    thin_truth: bool = True,
    n_jobs: int | None = None,
) -> Callable[..., Any]:
    """Make a scorer for `GridSearchCV`, `cross_val_score` and their kin.

    With the defaults, it gives what a detector's own `score` does.

    Parameters
    ----------
    score : {"ods", "ois", "ap", "r50"} or a list of them, default="ods"
        What to maximise. A list gives several scores for one detection.
    protocol, n_thresholds, tolerance, max_distance
        As in `boundary_scores`, but the default tolerance is "auto".
    nms : bool, default=True
        Whether to score thinned maps. sedge's detectors thin their own, also at the
        end of a pipeline; any other's go through `sedge.published_thinning`. If
        False, what `predict` returns is scored as it is.
    thin_truth : bool, default=True
        As in `boundary_scores`.
    n_jobs : int, optional
        Number of images scored at once.

    Returns
    -------
    callable
        A value for `scoring`, called as ``scorer(estimator, X, y)``.
    """
    is_list = isinstance(score, list | tuple) and len(score) > 0
    for name in score if is_list else [score]:
        check_choice(name, "score", _SCORES)
    if protocol is None and tolerance is None and max_distance is None:
        tolerance = "auto"
    # These are checked now, since a search would turn a later error into NaN scores.
    settings = check_settings(
        protocol=protocol,
        n_thresholds=n_thresholds,
        tolerance=tolerance,
        max_distance=max_distance,
        nms=nms,
        thin_truth=thin_truth,
    )
    return _BoundaryScorer(score, settings, n_jobs)


@dataclass(frozen=True, repr=False)
class _BoundaryScorer:
    score: str | Sequence[str]
    settings: Settings
    n_jobs: int | None

    def __call__(self, estimator: Any, X: Any, y_true: Any) -> Any:
        arguments = self.settings.as_arguments()
        estimator, X = _last_step(estimator, X)
        if self.settings.nms and hasattr(estimator, "_predict_thinned"):
            maps, arguments["nms"] = estimator._predict_thinned(X), False
        else:
            maps = estimator.predict(X)
        if hasattr(estimator, "_visible_truth"):
            y_true = estimator._visible_truth(X, y_true)
        scores = boundary_scores(y_true, maps, **arguments, n_jobs=self.n_jobs)
        if isinstance(self.score, str):
            return getattr(scores, self.score)
        return {name: getattr(scores, name) for name in self.score}

    def __repr__(self) -> str:
        arguments = self.settings.as_arguments().items()
        listed = "".join(f", {name}={value!r}" for name, value in arguments)
        return f"boundary_scorer({self.score!r}{listed})"


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the estimator inside searches and pipelines, and the input it gets."""
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, FrozenEstimator):
        return _last_step(estimator.estimator, X)
    if hasattr(estimator, "best_estimator_"):
        return _last_step(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return _last_step(estimator[-1], X)
    return estimator, X

"""One pass of cue combination: regressors averaged, as plain arrays if they can be."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from sedge._imaging._filters import Floats
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import count_threads
from sedge._runtime._windows import map_strips
from sedge.detectors._refined._boosted_trees import BoostedTrees
from sedge.detectors._refined._candidates import Cues
from sedge.detectors._refined._perceptron import Perceptron
from sedge.detectors._refined._sklearn_trees import read_trees

#: The names of the cues under "cues", and either "regressors" or the fields of
#: `BoostedTrees` or `Perceptron`. It is a plain dict so that `sedge.save` can store it.
Combiner = dict[str, Any]

# The most candidates that a thread scores at once. All their cues take 3 MB.
_CANDIDATES_PER_TASK = 4096


def default_regressor(n_iterations: int, n_rows: int, seed: int) -> RegressorMixin:
    """Return the boosting model that combines cues unless the user gives another."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(
        max_iter=n_iterations,
        # Fewer trees take longer steps, and so get as far.
        learning_rate=min(10 / n_iterations, 0.5),
        # Candidates of one contour are alike, so a small leaf learns single contours.
        min_samples_leaf=int(np.clip(n_rows // 200, 2, 200)),
        l2_regularization=10,
        # Both save time, and many of the cues say much the same.
        max_features=0.25,
        max_bins=63,
        # Rows held out at random would come from the contours that it is fitted on.
        early_stopping=False,
        random_state=seed,
    )


def make_combiner(
    regressors: Sequence[RegressorMixin], names: Sequence[str], table: Floats
) -> Combiner:
    """Store the mean of fitted regressors whose columns are these cues.

    On ``table``, some samples as in `predict`, the result is checked against them.
    """
    ensembles = []
    for regressor in regressors:
        trees = read_trees(regressor, table)
        if trees is None:
            return {"cues": list(names), "regressors": list(regressors)}
        ensembles.append(trees)
    return {"cues": list(names), **BoostedTrees.average(ensembles)._asdict()}


def check_combiner(combiner: Any) -> None:
    """Refuse a stored combiner that is damaged."""
    if not isinstance(combiner, dict) or not isinstance(combiner.get("cues"), list):
        raise ValueError("a combiner does not list its cues")
    if not all(isinstance(name, str) for name in combiner["cues"]):
        raise ValueError("a cue's name is not a string")
    if "regressors" not in combiner:
        _from_arrays(combiner).check(len(combiner["cues"]))
        return
    regressors = combiner["regressors"]
    if not regressors or not all(hasattr(each, "predict") for each in regressors):
        raise ValueError("a combiner holds no regressor")


def combine(combiner: Combiner, cues: Cues, n_jobs: int | None) -> Floats:
    """Score each candidate, from 0 to 1."""
    check_combiner(combiner)
    if list(cues) != combiner["cues"]:
        raise ValueError(
            "The combiner was fitted on other cues than this model measures. Fit the "
            "model again."
        )
    columns = list(cues.values())
    scores = np.empty(len(columns[0]), np.float32)

    def fill(some: slice) -> None:
        with Buffers() as buffers:
            table = buffers.borrow((len(columns), some.stop - some.start), np.float32)
            np.concatenate([values[some] for values in columns], out=table.ravel())
            scores[some] = predict(combiner, table)

    per_thread = len(scores) // count_threads(n_jobs) + 1
    map_strips(
        fill, len(scores), n_jobs, max_rows=min(per_thread, _CANDIDATES_PER_TASK)
    )
    return scores


def predict(combiner: Combiner, table: Floats) -> Floats:
    """Score the columns of a C-contiguous (n_cues, n_samples) table, from 0 to 1."""
    if "regressors" not in combiner:
        return _from_arrays(combiner).predict(table).clip(0, 1)
    predictions = [regressor.predict(table.T) for regressor in combiner["regressors"]]
    mean = np.nan_to_num(np.mean(predictions, axis=0)).ravel()
    return mean.clip(0, 1).astype(np.float32)


def _from_arrays(combiner: Combiner) -> BoostedTrees | Perceptron:
    kind = Perceptron if "scaling" in combiner else BoostedTrees
    return kind._make(combiner.get(field) for field in kind._fields)

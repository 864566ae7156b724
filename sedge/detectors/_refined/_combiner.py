"""One pass of cue combination: regressors averaged, as plain arrays if they can be."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads
from sedge._storage._state import check_stored_array
from sedge.detectors._refined._candidates import Cues

_kernels = VectorKernels("sedge.detectors._refined._combiner_kernels")

#: The names of the cues under "cues", and either "regressors" or the boosted trees'
#: "splits", "thresholds" and "values".
Combiner = dict[str, Any]

_CHUNK = 2048
_MAX_LEAVES = 256
_MAX_LEAF_VALUE = 1e6


def default_regressor(n_iterations: int, n_rows: int, seed: int) -> Any:
    """Return the boosting model that combines cues unless the user gives another."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(
        max_iter=n_iterations,
        learning_rate=min(10 / n_iterations, 0.5),
        min_samples_leaf=int(np.clip(n_rows // 200, 2, 200)),
        l2_regularization=10,
        max_features=0.25,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )


def make_combiner(regressors: Sequence[Any], names: Sequence[str]) -> Combiner:
    """Store the mean of fitted regressors whose columns are these cues."""
    if not all(map(_is_sum_of_trees, regressors)):
        return {"cues": list(names), "regressors": list(regressors)}
    trees = [
        _flatten(tree.nodes, each._baseline_prediction.item() * (index == 0))
        for each in regressors
        for index, (tree,) in enumerate(each._predictors)
    ]
    n_splits = max(1, *(len(splits) for splits, _, _ in trees))
    splits = np.zeros((len(trees), n_splits, 3), np.int32)
    exact = np.zeros((len(trees), n_splits))
    values = np.zeros((len(trees), n_splits + 1), np.float32)
    for index, (its_splits, its_thresholds, its_values) in enumerate(trees):
        splits[index, : len(its_splits)] = np.reshape(its_splits, (-1, 3))
        exact[index, : len(its_splits)] = its_thresholds
        values[index, : len(its_values)] = np.divide(its_values, len(regressors))
    # Rounded down, a threshold parts float32 cues just as the exact one does.
    thresholds = exact.astype(np.float32)
    np.nextafter(thresholds, -np.inf, out=thresholds, where=thresholds > exact)
    return {
        "cues": list(names),
        "splits": splits,
        "thresholds": thresholds,
        "values": values,
    }


def check_combiner(combiner: Any) -> None:
    """Refuse a stored combiner that could make the kernel stray."""
    if not isinstance(combiner, dict) or not isinstance(combiner.get("cues"), list):
        raise ValueError("a combiner does not list its cues")
    if not all(isinstance(name, str) for name in combiner["cues"]):
        raise ValueError("a cue's name is not a string")
    if "regressors" in combiner:
        if not {hasattr(each, "predict") for each in combiner["regressors"]} == {True}:
            raise ValueError("a combiner holds no regressor")
        return
    splits = check_stored_array(
        combiner.get("splits"), "splits", np.int32, (None, None, 3)
    )
    n_trees, n_splits, _ = splits.shape
    check_stored_array(
        combiner.get("thresholds"), "thresholds", np.float32, splits.shape[:2]
    )
    values = check_stored_array(
        combiner.get("values"), "values", np.float32, (n_trees, n_splits + 1)
    )
    if (
        splits.size == 0
        or splits.min() < 0
        or splits[..., 0].max() >= len(combiner["cues"])
        or max(splits[..., 1].max(), splits[..., 2].max()) > n_splits
        or np.abs(values).max() > _MAX_LEAF_VALUE
    ):
        raise ValueError("a combiner's trees are out of range")


def combine(combiner: Combiner, cues: Cues, n_jobs: int | None) -> Floats:
    """Score each candidate, from 0 to 1."""
    check_combiner(combiner)
    if list(cues) != combiner["cues"]:
        raise ValueError(
            "The combiner was fitted on other cues than this model measures. Fit the "
            "model again."
        )
    scores = np.empty(len(next(iter(cues.values()))), np.float32)

    def fill(start: int) -> None:
        chunk = slice(start, start + _CHUNK)
        table = np.array([values[chunk] for values in cues.values()], np.float32)
        scores[chunk] = predict(combiner, table)

    map_threads(fill, range(0, len(scores), _CHUNK), n_jobs)
    return scores


def predict(combiner: Combiner, table: Floats) -> Floats:
    """Score the columns of a C-contiguous (n_cues, n_samples) table, from 0 to 1."""
    scores = np.empty(table.shape[1], np.float32)
    if "regressors" in combiner:
        each = [regressor.predict(table.T) for regressor in combiner["regressors"]]
        scores[:] = np.nan_to_num(np.mean(each, axis=0)).ravel()
    else:
        trees = [
            np.ascontiguousarray(combiner[k])
            for k in ("splits", "thresholds", "values")
        ]
        block = np.zeros((len(table), _kernels.BLOCK_SIZE), np.float32)
        _kernels.sum_trees(table, *trees, block, scores)
    return scores.clip(0, 1)


def _is_sum_of_trees(regressor: Any) -> bool:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return (
        type(regressor) is HistGradientBoostingRegressor
        and regressor.loss in ("squared_error", "absolute_error", "quantile")
        and regressor.is_categorical_ is None
        and (regressor.max_leaf_nodes or np.inf) <= _MAX_LEAVES
    )


def _flatten(
    nodes: NDArray[Any], offset: float
) -> tuple[list[list[int]], list[float], list[float]]:
    """List a tree's splits in preorder, and its leaves' values from left to right.

    A split is its cue, and the first leaf below its left and its right child.
    """
    splits: list[list[int]] = []
    thresholds: list[float] = []
    values: list[float] = []

    def visit(node: Any) -> None:
        if node["is_leaf"]:
            values.append(node["value"] + offset)
            return
        split = [node["feature_idx"], len(values)]
        splits.append(split)
        thresholds.append(node["num_threshold"])
        visit(nodes[node["left"]])
        split.append(len(values))
        visit(nodes[node["right"]])

    visit(nodes[0])
    return splits, thresholds, values

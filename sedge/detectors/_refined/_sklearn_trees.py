"""Read the trees of scikit-learn's ``HistGradientBoostingRegressor``.

They have no public interface. This is the only module that touches the private one,
and it trusts what it reads only if that predicts as the regressor does.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from sedge._imaging._filters import Floats
from sedge.detectors._refined._boosted_trees import BoostedTrees, Tree

# The kernel tests every split of a tree, so it is slow for larger ones.
_MAX_LEAVES = 256
# These losses predict the plain sum of the trees; the others, its exponential.
_ADDITIVE_LOSSES = ("squared_error", "absolute_error", "quantile")
# Summing some hundred leaves in float32 errs by about 1e-6.
_TOLERANCE = 1e-4


def read_trees(regressor: RegressorMixin, table: Floats) -> list[Tree] | None:
    """Return the trees whose sum is a fitted regressor, or None if it is no such sum.

    ``table`` holds samples, one to a column, on which the two are compared.
    """
    if not _is_sum_of_trees(regressor):
        return None
    try:
        trees = _read_private_state(regressor)
        packed = BoostedTrees.average([trees])
        packed.check(len(table))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"{type(error).__name__}: {error}"
    else:
        difference = np.abs(packed.predict(table) - regressor.predict(table.T)).max()
        if difference <= _TOLERANCE:
            return trees
        problem = f"predictions differ by {difference:.3g}"
    warnings.warn(
        f"The trees of this version of scikit-learn cannot be read ({problem}), so the "
        "model keeps the regressors themselves. It detects correctly but more slowly, "
        "and must be stored with pickle. Upgrading sedge may mend this.",
        stacklevel=2,
    )
    return None


def _is_sum_of_trees(regressor: Any) -> bool:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return (
        type(regressor) is HistGradientBoostingRegressor
        and regressor.loss in _ADDITIVE_LOSSES
        and regressor.is_categorical_ is None
        and (regressor.max_leaf_nodes or np.inf) <= _MAX_LEAVES
    )


def _read_private_state(regressor: Any) -> list[Tree]:
    trees = [_list_nodes(predictor.nodes) for (predictor,) in regressor._predictors]
    # The constant from which boosting starts goes into the first tree's leaves.
    baseline = regressor._baseline_prediction.item()
    trees[0].values[:] = [value + baseline for value in trees[0].values]
    return trees


def _list_nodes(nodes: NDArray[Any]) -> Tree:
    tree = Tree([], [], [])

    def visit(node: Any) -> None:
        if node["is_leaf"]:
            tree.values.append(node["value"])
            return
        # The next leaf to be listed is the leftmost below whatever is visited next.
        split = [node["feature_idx"], len(tree.values)]
        tree.splits.append(split)
        tree.thresholds.append(node["num_threshold"])
        visit(nodes[node["left"]])
        split.append(len(tree.values))
        visit(nodes[node["right"]])

    visit(nodes[0])
    return tree

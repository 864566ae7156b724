"""How a tree is grown, and the limits of the tree core."""

from dataclasses import dataclass
from math import log2, sqrt
from numbers import Integral
from typing import Any

from sedge._checks._parameters import check_choice, check_number

#: How many tests map a structured label to bits at each node.
N_TESTS = 256
#: The most plain classes that an exhaustive search takes: it keeps one in a byte.
MAX_CLASSES = 256
#: The most numbers in a sample's target.
MAX_TARGETS = 64
#: Far above any useful forest, so that a mistyped number is refused at once.
MAX_TREES = 10_000
#: The most that a setting may count. Sixteen times this still fits in 32 bits.
MAX_COUNT = 10**8

# One for each pattern of the signs of five principal components.
_MAX_CLUSTERS = 32


@dataclass(frozen=True)
class GrowthSettings:
    """How a tree is grown. The names shared with the estimators mean the same."""

    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    criterion: str
    n_classes: int
    #: "signs" or "kmeans" for structured labels, None for plain classes.
    discretize: str | None = None
    #: How many of the tests compare an entry with a value, not with another entry.
    n_value_tests: int = 0
    #: Whether those values name classes, and so are compared for equality alone.
    nominal: bool = False
    #: A label that is never a medoid beside others, and the least share of other
    #: labels that a node needs to be split.
    blank: int = -1
    min_share: float = 0.0
    #: Larger nodes choose their split on a sample of this size.
    max_split_samples: int = 4096
    #: The most thresholds that are tried for a feature, evenly spaced from a random
    #: start. None sorts the samples and tries all, but takes no weights or targets.
    n_thresholds: int | None = None
    #: A leaf's least share of the tree's weight. It needs ``n_thresholds``.
    min_weight_fraction_leaf: float = 0.0

    def __post_init__(self) -> None:
        least_values = {
            "max_features": 1,
            "max_depth": 1,
            "min_samples_split": 2,
            "min_samples_leaf": 1,
        }
        if self.n_thresholds is not None:
            least_values["n_thresholds"] = 1
        for name, least in least_values.items():
            value = getattr(self, name)
            check_number(value, name, integer=True, at_least=least, at_most=MAX_COUNT)
        check_choice(self.criterion, "criterion", ("gini", "entropy"))
        if self.discretize:
            least, most = 2, _MAX_CLUSTERS
        else:
            least, most = 1, MAX_CLASSES if self.n_thresholds is None else MAX_COUNT
        n_classes = check_number(
            self.n_classes, "n_classes", integer=True, at_least=least, at_most=most
        )
        object.__setattr__(self, "n_classes", n_classes)
        if self.discretize == "signs" and n_classes.bit_count() != 1:
            raise ValueError(
                f"n_classes must be a power of two when discretize='signs', got "
                f"{n_classes}. Use discretize='kmeans' for other numbers."
            )


def count_features_tried(max_features: Any, n_features: int) -> int:
    """Read ``max_features`` as scikit-learn's forests do."""
    if max_features is None or isinstance(max_features, str):
        counts = {None: n_features, "sqrt": sqrt(n_features), "log2": log2(n_features)}
        rule = check_choice(max_features, "max_features", counts)
        return max(1, int(counts[rule]))
    if isinstance(max_features, Integral):
        return check_number(max_features, "max_features", integer=True, at_least=1)
    share = check_number(max_features, "max_features", above=0, at_most=1)
    return max(1, int(share * n_features))


def structured_settings(estimator: Any, **others: Any) -> GrowthSettings:
    """Read the settings of a forest with structured labels from its parameters."""
    return GrowthSettings(
        min_samples_split=estimator.min_samples_split,
        min_samples_leaf=estimator.min_samples_leaf,
        criterion=estimator.criterion,
        n_classes=estimator.n_classes,
        discretize=check_choice(
            estimator.discretize, "discretize", ("signs", "kmeans")
        ),
        **others,
    )

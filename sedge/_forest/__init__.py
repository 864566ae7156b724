"""The checked way into the tree core, and the forests for tables."""

from sedge._forest._classifier import StructuredForestClassifier
from sedge._forest._regressor import StructuredForestRegressor
from sedge._forest._structured_forest import StructuredForest

__all__ = [
    "StructuredForest",
    "StructuredForestClassifier",
    "StructuredForestRegressor",
]

"""Number the classes of many outputs, and weigh and compare labels made of them."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sedge._forest._averaging_forest import VectorLabels, distinct_rows
from sedge._forest._growing import Samples, pack_labels
from sedge._forest._table_forest import LEAST_WEIGHT


class ClassTable(NamedTuple):
    """The classes of all outputs in one list. A class's *slot* is its place there."""

    classes: NDArray[Any]
    #: Output k has the sorted classes ``classes[bounds[k]:bounds[k + 1]]``.
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, classes: Any, n_outputs: int) -> Self:
        """Read ``classes_``: a list of each output's classes, or one array for all."""
        each = classes if isinstance(classes, list) else [classes] * n_outputs
        bounds = np.cumsum([0, *map(len, each)], dtype=np.int64)
        return cls(np.concatenate(each), bounds)

    def find_slots(self, y: NDArray[Any]) -> NDArray[np.int32]:
        """Replace each entry of (n_rows, n_outputs) labels by its slot."""
        slots = np.empty(y.shape, np.int32)
        for output, (start, stop) in enumerate(pairwise(self.bounds)):
            found = self.classes[start : stop - 1].searchsorted(y[:, output])
            slots[:, output] = start + found
        is_new = self.classes[slots] != y
        if is_new.any():
            raise ValueError(
                f"A warm start cannot add the class {y[is_new].tolist()[0]!r}, which "
                "the earlier trees do not know. Set warm_start=False to start afresh."
            )
        return slots


class ClassLabels(VectorLabels):
    """Labels whose entries are classes.

    Parameters
    ----------
    y : ndarray of shape (n_rows, ...)
        The labels.
    table : ClassTable
        Their classes.
    prediction : {"mean", "medoid"}
        What a leaf with several labels holds.
    by_entropy : bool
        Whether splits go by entropy. That needs one class for each row, so labels with
        several outputs are then grouped into classes at each node.
    balances_trees : bool
        Whether each bootstrap sample is weighted to balance its classes.
    """

    def __init__(
        self,
        y: NDArray[Any],
        table: ClassTable,
        prediction: str,
        by_entropy: bool,
        balances_trees: bool,
    ) -> None:
        self.table, self.balances_trees = table, balances_trees
        self.is_mask = y.ndim > 2
        #: The slots of each distinct label, of shape (n_labels, n_outputs).
        self.slots, rows = distinct_rows(table.find_slots(y.reshape(len(y), -1)))
        n_labels, n_outputs = self.slots.shape
        indicators = sparse.csr_array(
            (
                np.ones(self.slots.size, np.float32),
                self.slots.ravel(),
                np.arange(n_labels + 1) * n_outputs,
            ),
            shape=(n_labels, len(table.classes)),
        )
        self.planes, targets = None, None
        if n_outputs > 1 and by_entropy:
            self.planes = pack_labels(self.slots - table.bounds[:-1])
        elif n_outputs > 1:
            targets = _without_redundancy(indicators, table.bounds)
        super().__init__(indicators, rows, targets, prediction)

    def describe(self, samples: Samples, seed: int) -> Samples:
        """Give a tree the labels as bit planes, or else as vectors."""
        if self.planes is None:
            return super().describe(samples, seed)
        return samples._replace(labels=self.planes, n_entries=self.slots.shape[1])

    def mix(self, mixtures: sparse.csr_array) -> sparse.csr_array:
        """Return the shares of the classes in each mixture, as they are stored."""
        shares = super().mix(mixtures)
        return sparse.csr_array(
            (
                shares.data.astype(np.float32),
                shares.indices.astype(np.int32),
                shares.indptr.astype(np.int32),
            ),
            shape=shares.shape,
        )

    def reweigh(self, rows: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        """Balance the classes of a bootstrap sample, if that was asked for."""
        return self.balance(rows, weights) if self.balances_trees else weights

    def balance(self, rows: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        """Weigh some rows so that each class has the same total weight.

        As in scikit-learn, a row's factors for several outputs are multiplied. The
        entries of a mask share their classes, and their factors are averaged.
        """
        labels = self.rows[rows]
        label_weights = np.bincount(labels, weights, len(self.slots))
        totals = np.maximum(label_weights @ self.values, LEAST_WEIGHT)
        if self.is_mask:
            n_entries = self.slots.shape[1]
            totals = np.tile(totals.reshape(n_entries, -1).sum(axis=0), n_entries)
            factors = (self.values @ (1 / totals))[labels]
        else:  # in logarithms, since a product over many outputs would overflow
            logs = (self.values @ -np.log(totals))[labels]
            factors = np.exp(logs - logs.max())
        balanced = weights * factors
        return np.maximum(balanced / balanced.max(), LEAST_WEIGHT)


def _without_redundancy(
    indicators: sparse.csr_array, bounds: NDArray[np.int64]
) -> sparse.csr_array:
    """Keep one indicator of each output that has two classes, and all of the others.

    The one that stays is scaled so that distances do not change. It is the second,
    which in a table of tags is the rare one, so the result is sparse.
    """
    scales = np.ones(bounds[-1])
    binary = bounds[:-1][np.diff(bounds) == 2]
    scales[binary], scales[binary + 1] = 0, np.sqrt(2)
    kept = np.flatnonzero(scales)
    targets = indicators[:, kept].astype(float)
    targets.data *= scales[kept][targets.indices]
    return targets

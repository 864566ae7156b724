"""Send the rows of a table down stored trees."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._forest._binning import MAX_CUTS, Table, batches, binning_of_splits
from sedge._forest._nodes import CHILD, FEATURE, LEAF, VALUE
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import count_threads, map_threads

_kernels = VectorKernels("sedge._tree")

# The columns of the kernel's nodes, which are its struct `TableNode`.
_TEST, _JUMP = range(2)
# A test keeps the feature in the 24 bits above the threshold.
_MAX_FEATURES = 2**24
# A batch of rows holds about this many leaves, levels and outputs: some 8 MB.
_CELLS_PER_BATCH = 2**21
# Fewer descents than this take less time than waking another thread.
_DESCENTS_PER_THREAD = 20_000


class TableTrees:
    """Stored trees, ready for the rows of a table.

    Parameters
    ----------
    nodes, roots : ndarray
        As `sedge._forest._nodes` describes. They must have passed `check_trees`.
    splits : ndarray of shape (n_splits, 3)
        As `sedge._forest._binning` describes.
    """

    def __init__(
        self,
        nodes: NDArray[np.int32],
        roots: NDArray[np.int32],
        splits: NDArray[np.float64],
    ) -> None:
        # Only the cuts that some node uses are searched, which matters in wide tables.
        self._binning, features, thresholds = binning_of_splits(splits)
        if len(self._binning.columns) > _MAX_FEATURES:
            raise ValueError(f"A forest can use at most {_MAX_FEATURES:,} columns.")
        # A leaf takes the last test, whose threshold no level exceeds.
        tests = np.append(256 * features + thresholds, MAX_CUTS).astype(np.uint32)
        self._nodes = np.empty((len(nodes), 2), np.uint32)
        self._nodes[:, _TEST] = tests[nodes[:, FEATURE]]
        jumps = nodes[:, CHILD] - np.arange(len(nodes), dtype=np.int32)
        self._nodes[:, _JUMP] = jumps * (nodes[:, FEATURE] != LEAF)
        self._roots, self._values = roots.copy(), nodes[:, VALUE].copy()

    def map_rows(
        self,
        table: Table,
        combine: Callable[[NDArray[np.int32], slice], NDArray[Any]],
        width: int,
        n_jobs: int | None,
    ) -> NDArray[Any]:
        """Join the results of ``combine(leaves, rows)`` over batches of a table's rows.

        ``leaves`` has shape (n_trees, n_rows), and holds the values of the leaves that
        the rows reach. ``combine`` works on about ``width`` numbers for each row.
        """
        return self._map_rows(table, self._values, combine, width, n_jobs)

    def find_leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.int32]:
        """Return the index, in each tree, of the leaf that each row reaches."""
        indices = np.arange(len(self._nodes), dtype=np.int32)
        return self._map_rows(
            table, indices, lambda leaves, _: leaves.T - self._roots, 0, n_jobs
        )

    def _map_rows(
        self,
        table: Table,
        node_values: NDArray[np.int32],
        combine: Callable[[NDArray[np.int32], slice], NDArray[Any]],
        width: int,
        n_jobs: int | None,
    ) -> NDArray[Any]:
        n_rows, n_trees = table.shape[0], len(self._roots)

        def run(rows: slice) -> NDArray[Any]:
            levels = self._binning.to_levels(table[rows])
            addresses = np.arange(len(levels), dtype=np.int64) * levels.shape[1]
            leaves = np.empty((n_trees, len(levels)), np.int32)
            _kernels.descend_table(
                levels.ravel(), addresses, self._nodes, self._roots, node_values, leaves
            )
            return combine(leaves, rows)

        per_thread = math.ceil(n_rows / count_threads(n_jobs))
        size = min(
            _CELLS_PER_BATCH // (n_trees + len(self._binning.columns) + width),
            max(per_thread, _DESCENTS_PER_THREAD // n_trees),
        )
        parts = map_threads(run, batches(n_rows, size), n_jobs)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

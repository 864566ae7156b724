"""Turn a table of numbers into the bytes that the tree core reads.

A *feature* is one column of the table, a value that stands in for its NaNs, and up to
255 ascending *cuts*. A row's *level* in the feature is the number of cuts below it.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads

_kernels = VectorKernels("sedge._forest._binning_kernels")

Table: TypeAlias = NDArray[Any] | sparse.sparray | sparse.spmatrix

#: The most cuts of a feature, so that its levels fit in a byte.
MAX_CUTS = 255

#: The columns of a table of splits. A row goes right if its value in `COLUMN`, or
#: `FILL` in place of a NaN, exceeds `CUT`.
COLUMN, FILL, CUT = range(3)

# The part of a table that is converted or made dense at one time: 16 MB of doubles.
_CELLS_AT_ONCE = 2**21
# One cut is held back, to part NaNs from numbers.
_N_CUTS = MAX_CUTS - 1
# Of cuts that go by value, this many go by rank all the same, so that outliers cannot
# squeeze the other rows into one level.
_N_KEPT_BY_RANK = 64
_LARGEST = np.finfo(float).max


class Binning(NamedTuple):
    """The features of a table."""

    columns: NDArray[np.int32]
    fills: NDArray[np.float64]
    #: Feature i has the cuts ``cuts[starts[i]:starts[i + 1]]``.
    starts: NDArray[np.int64]
    cuts: NDArray[np.float64]

    def to_levels(self, table: Table, n_jobs: int | None = 1) -> NDArray[np.uint8]:
        """Return the level of each row in each feature, and end each row with a 0."""
        n_rows, n_columns = table.shape
        if self.columns.max(initial=0) >= n_columns:
            raise ValueError(f"The table has only {n_columns} columns.")
        levels = np.zeros((n_rows, len(self.columns) + 1), np.uint8)

        def fill(rows: slice) -> None:
            _kernels.count_cuts_below(_as_numbers(table[rows]), *self, levels[rows])

        map_threads(fill, batches(n_rows, _CELLS_AT_ONCE // n_columns), n_jobs)
        return levels

    def offsets(self) -> NDArray[np.int32]:
        """Describe each feature to the tree core: its level minus the row's last 0."""
        n_features = len(self.columns)
        offsets = np.full((n_features, 2), n_features, np.int32)
        offsets[:, 0] = np.arange(n_features)
        return offsets

    def splits(self, cuts: NDArray[np.integer[Any]]) -> NDArray[np.float64]:
        """Return the table of splits for some indices into ``self.cuts``."""
        features = self.starts.searchsorted(cuts, side="right") - 1
        return np.column_stack(
            [self.columns[features], self.fills[features], self.cuts[cuts]]
        )


def batches(n: int, size: int) -> list[slice]:
    """Split ``range(n)`` into runs of ``size``, or of 1 if that is less."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def learn_binning(
    table: Table, rows: NDArray[np.intp] | slice, by_value: bool, n_jobs: int | None
) -> Binning:
    """Choose the features of a table from some of its rows.

    A column is cut between all its values or, if they are too many, near quantiles.
    With ``by_value``, most cuts are evenly spaced instead.

    A column with NaNs gives two features, in which they lie below and above all
    numbers, so that a split can send them either way. In other columns, NaN stands for
    the median.
    """
    if sparse.issparse(table):
        table = sparse.csc_array(table)
    parts = map_threads(
        lambda columns: _bin_columns(table[:, columns][rows], columns.start, by_value),
        batches(table.shape[1], _CELLS_AT_ONCE // max(table.shape[0], _N_CUTS)),
        n_jobs,
    )
    columns, fills, counts, cuts = map(np.concatenate, zip(*parts, strict=True))
    return Binning(columns.astype(np.int32), fills, np.append(0, counts.cumsum()), cuts)


def _bin_columns(
    part: Table, first_column: int, by_value: bool
) -> tuple[NDArray[Any], ...]:
    """Return the column, fill and number of cuts of each feature, and all the cuts."""
    # 1. Sort each column.
    values = np.array(_as_numbers(part).T, float, order="C")
    values.sort()  # which puts NaNs last
    n_columns, n_rows = values.shape
    with_nan = np.flatnonzero(np.isnan(values[:, -1]))
    n_known = np.full(n_columns, n_rows, np.int64)
    n_known[with_nan] -= np.isnan(values[with_nan]).sum(axis=1)

    # 2. Cut between the numbers.
    n_by_rank = _N_KEPT_BY_RANK if by_value else _N_CUTS
    cuts = np.empty((n_columns, _N_CUTS))
    counts = np.empty(n_columns, np.int64)
    _kernels.choose_cuts(values, n_known, n_by_rank, _N_CUTS - n_by_rank, cuts, counts)

    # 3. List the whole columns, then each of the others with NaN low and with NaN high.
    whole = np.flatnonzero(n_known == n_rows)
    columns = np.append(whole, with_nan.repeat(2))
    fills = np.append(
        values[whole, n_rows // 2], np.tile([-_LARGEST, _LARGEST], len(with_nan))
    )
    cuts = cuts[:, : counts.max()]
    is_cut = np.arange(cuts.shape[1]) < (counts * (n_known == n_rows))[:, None]
    pieces = [cuts[is_cut]]
    for column in with_nan:
        between = cuts[column, : counts[column]]
        pieces += [[-_LARGEST], between, between, [np.nextafter(_LARGEST, 0)]]
    counts = np.append(counts[whole], counts[with_nan].repeat(2) + 1)
    return first_column + columns, fills, counts, np.concatenate(pieces)


def binning_of_splits(
    splits: NDArray[np.float64],
) -> tuple[Binning, NDArray[np.intp], NDArray[np.intp]]:
    """Make the fewest features that decide some splits.

    Returns
    -------
    binning : Binning
        The features.
    features, thresholds : ndarray of shape (n_splits,)
        A split sends a row right if its level in this feature exceeds this threshold.
    """
    # 1. Sort the splits, and drop the repeats that a warm start leaves.
    order = np.lexsort([splits[:, CUT], splits[:, FILL], splits[:, COLUMN]])
    is_first = _starts_run(splits[order])
    distinct = splits[order[is_first]]
    position = np.empty(len(splits), np.intp)
    position[order] = np.cumsum(is_first) - 1

    # 2. Start a feature at each new column or fill, and whenever one is full.
    index = np.arange(len(distinct))
    run_starts = np.maximum.accumulate(index * _starts_run(distinct[:, [COLUMN, FILL]]))
    thresholds = (index - run_starts) % MAX_CUTS
    starts = np.flatnonzero(thresholds == 0)
    features = np.cumsum(thresholds == 0) - 1
    binning = Binning(
        distinct[starts, COLUMN].astype(np.int32),
        distinct[starts, FILL],
        np.append(starts, len(distinct)).astype(np.int64),
        distinct[:, CUT].copy(),
    )
    return binning, features[position], thresholds[position]


def _starts_run(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the rows that differ from the one before."""
    differs = np.ones(len(rows), bool)
    differs[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return differs


def _as_numbers(part: Table) -> NDArray[Any]:
    """Return part of a table as a dense array of a dtype that the kernel reads."""
    dense = part if isinstance(part, np.ndarray) else part.toarray()
    dtype = dense.dtype if dense.dtype in (np.uint8, np.float32) else np.float64
    return np.require(dense, dtype, ["ALIGNED"])

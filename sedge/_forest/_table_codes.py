"""Turn the columns of a table, and its labels, into small integers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge._forest._table_kernels")

#: Cuts that put a column's values in the 256 levels of a byte.
N_CUTS = 255

_MAX_ROWS_FOR_CUTS = 100_000
_MAX_TESTS = 16_384
_N_SAMPLED_TESTS = 1024
_ROWS_AT_ONCE = 4096


def learn_cuts(table: NDArray[Any]) -> NDArray[np.float64]:
    """Cut each column between all its values or, with over 256, at quantiles.

    Returns
    -------
    ndarray of shape (n_columns, N_CUTS)
        Ascending, and padded with the largest float.
    """
    if len(table) > _MAX_ROWS_FOR_CUTS:
        random = np.random.default_rng(0)
        table = table[random.choice(len(table), _MAX_ROWS_FOR_CUTS, replace=False)]
    cuts = np.full((table.shape[1], N_CUTS), np.finfo(float).max)
    for column, its_cuts in zip(table.T, cuts, strict=True):
        values = np.sort(column)
        before = np.flatnonzero(values[1:] != values[:-1])
        if len(before) > N_CUTS:
            wanted = np.linspace(0, before[-1], N_CUTS + 2)[1:-1]
            before = np.unique(before[before.searchsorted(wanted)])
        low, high = values[before].astype(float), values[before + 1].astype(float)
        middle = low / 2 + high / 2
        its_cuts[: len(before)] = np.where(middle < high, middle, low)
    return cuts


def to_levels(table: NDArray[Any], cuts: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Count the cuts below each value, and end each row with a 0."""
    if table.shape[1] != len(cuts):
        raise ValueError(f"The table has {table.shape[1]} columns, not {len(cuts)}.")
    levels = np.zeros((len(table), len(cuts) + 1), np.uint8)
    _kernels.count_cuts_below(np.require(table, None, ["C", "A"]), cuts, levels)
    return levels


def encode_labels(labels: NDArray[Any]) -> NDArray[np.uint32] | NDArray[np.uint8]:
    """Replace the entries of (n_samples, n_entries) labels by codes, in their order.

    Floats share a code with their near neighbours.
    """
    if is_continuous(labels):
        labels = labels.astype(float)
        return to_levels(labels, learn_cuts(labels))[:, :-1]
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() < 256:
        return labels.astype(np.uint8)
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype("u4")


def is_continuous(labels: NDArray[Any]) -> bool:
    """Tell whether labels are measurements, not names of classes or segments."""
    return labels.dtype.kind == "f"


def describe_labels(labels: NDArray[Any], value_share: float) -> NDArray[np.uint64]:
    """Map labels to bits, so that the bits that differ measure their distance.

    Parameters
    ----------
    labels : ndarray of shape (n_labels, n_entries)
        The labels.
    value_share : float
        The share of bits that test an entry's value. The others test whether two
        entries are equal.
    """
    random = np.random.default_rng(0)
    codes = encode_labels(labels)
    n_entries, n_codes = codes.shape[1], int(codes.max()) + 1
    # Entries that never vary tell no two labels apart.
    varying = np.flatnonzero((codes != codes[0]).any(axis=0))
    varying = varying if len(varying) else np.zeros(1, int)
    n_values = round(value_share * _N_SAMPLED_TESTS)
    n_tested = n_codes - (n_codes == 2)  # of two values, one says all
    values: NDArray[Any]
    if value_share == 1 and len(varying) * n_tested <= _MAX_TESTS:
        entries = varying.repeat(n_tested)
        values = np.tile(np.arange(n_tested), len(varying))
    else:
        entries = np.resize(random.permutation(varying), n_values)
        values = codes[random.integers(len(codes), size=n_values), entries]
    first = random.choice(varying, _N_SAMPLED_TESTS - n_values)
    second = random.integers(n_entries, size=len(first))
    compare = np.greater if is_continuous(labels) else np.equal

    n_bits = len(entries) + len(first)
    bits = np.zeros((len(codes), -(-n_bits // 64) * 8), np.uint8)
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        columns = codes[rows].T.copy()
        outcomes = np.concatenate(
            [
                compare(columns[entries], values[:, None].astype(codes.dtype)),
                columns[first] == columns[second],
            ]
        )
        bits[rows, : -(-n_bits // 8)] = np.packbits(outcomes, axis=0).T
    return bits.view(np.uint64)


def choose_medoids(
    proposed: NDArray[np.int32], bits: NDArray[np.uint64]
) -> NDArray[np.int32]:
    """Pick, in each column of label indices, the one nearest to the others."""
    chosen = np.empty(proposed.shape[1], np.int32)
    _kernels.choose_medoids(proposed, bits, chosen)
    return chosen


def rand_indices(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Return, per row, the share of pairs that two segmentations treat alike."""
    first, second = (encode_labels(each).astype(np.int64) for each in (first, second))
    joint = first * (second.max() + 1) + second
    a, b, both = map(_count_equal_pairs, (first, second, joint))
    return 1 - (a + b - 2 * both) / max(math.comb(first.shape[1], 2), 1)


def _count_equal_pairs(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    rows = np.sort(rows, axis=1)
    index = np.arange(rows.shape[1])
    starts_run = np.diff(rows, axis=1, prepend=rows[:, :1]) != 0
    return (index - np.maximum.accumulate(index * starts_run, axis=1)).sum(axis=1)

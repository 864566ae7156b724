"""Turn the labels of `StructuredForest` into codes and bits, and compare them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._dispatch import VectorKernels

_kernels = VectorKernels("sedge._forest._leaf_kernels")

# Stored forests predict through these codes and tests, so none of them may change.
_N_CUTS = 255
_MAX_ROWS_FOR_CUTS = 100_000
# Labels are described by every test of a value if there are at most this many, and
# otherwise by a sample of the tests. More tests measure distance better, but slower.
_MAX_TESTS = 16_384
_N_SAMPLED_TESTS = 1024
_ROWS_AT_ONCE = 4096


def _quantise(labels: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Rank the values of each entry or, if there are over 256, its quantiles."""
    sample = labels
    if len(labels) > _MAX_ROWS_FOR_CUTS:
        random = np.random.default_rng(0)
        sample = labels[random.choice(len(labels), _MAX_ROWS_FOR_CUTS, replace=False)]
    codes = np.empty(labels.shape, np.uint8)
    for entry in range(labels.shape[1]):
        values = np.sort(sample[:, entry])
        gaps = np.flatnonzero(values[1:] != values[:-1])
        if len(gaps) > _N_CUTS:
            wanted = np.linspace(0, gaps[-1], _N_CUTS + 2)[1:-1]
            gaps = np.unique(gaps[gaps.searchsorted(wanted)])
        low, high = values[gaps], values[gaps + 1]
        middle = low / 2 + high / 2
        cuts = np.where(middle < high, middle, low)
        codes[:, entry] = cuts.searchsorted(labels[:, entry])
    return codes


def encode_labels(labels: NDArray[Any]) -> NDArray[np.uint32] | NDArray[np.uint8]:
    """Replace the entries of (n_samples, n_entries) labels by codes, in their order.

    Floats share a code with their near neighbours.
    """
    if is_continuous(labels):
        return _quantise(labels.astype(float))
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() < 256:
        return labels.astype(np.uint8)
    _, codes = np.unique(labels, return_inverse=True)
    return codes.reshape(labels.shape).astype(np.uint32)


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

    # 1. Choose the tests. Entries that never vary tell no two labels apart.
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

    # 2. Run them, and pack the outcomes into whole words.
    n_bytes = math.ceil((len(entries) + len(first)) / 8)
    bits = np.zeros((len(codes), 8 * math.ceil(n_bytes / 8)), np.uint8)
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        columns = codes[rows].T.copy()
        outcomes = np.concatenate(
            [
                compare(columns[entries], values[:, None].astype(codes.dtype)),
                columns[first] == columns[second],
            ]
        )
        bits[rows, :n_bytes] = np.packbits(outcomes, axis=0).T
    return bits.view(np.uint64)


def choose_medoids(
    proposed: NDArray[np.int32], bits: NDArray[np.uint64]
) -> NDArray[np.int32]:
    """Pick, in each column of label indices, the one nearest to the others."""
    chosen = np.empty(proposed.shape[1], np.int32)
    _kernels.nearest_bits(proposed, bits, chosen)
    return chosen


def rand_indices(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Return, per row, the share of pairs that two segmentations treat alike."""
    first, second = (encode_labels(each).astype(np.int64) for each in (first, second))
    joint = first * (second.max() + 1) + second
    in_first, in_second, in_both = map(_count_equal_pairs, (first, second, joint))
    disagreements = in_first + in_second - 2 * in_both
    return 1 - disagreements / max(math.comb(first.shape[1], 2), 1)


def _count_equal_pairs(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """Count, in each row, the pairs of entries that are equal."""
    rows = np.sort(rows, axis=1)
    index = np.arange(rows.shape[1])
    starts_run = np.diff(rows, axis=1, prepend=rows[:, :1]) != 0
    run_starts = np.maximum.accumulate(index * starts_run, axis=1)
    # Each entry pairs with those before it in its run.
    return (index - run_starts).sum(axis=1)

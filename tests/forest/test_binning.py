import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sedge._forest._binning import MAX_CUTS, binning_of_splits, learn_binning
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set


def learn(table, by_value=False):
    return learn_binning(table, slice(None), by_value, 1)


@given(
    seed=st.integers(0, 99),
    n=st.integers(1, 700),
    dtype=st.sampled_from(["u1", "i8", "f4", "f8", ">f8"]),
    by_value=st.booleans(),
    name=st.sampled_from(AVAILABLE),
)
def test_levels_equal_searchsorted(seed, n, dtype, by_value, name):
    table = np.random.default_rng(seed).exponential(20, (3, n)).astype(dtype).T
    with use_instruction_set(name):
        binning = learn(table, by_value)
        levels = binning.to_levels(table)
    each = np.split(binning.cuts, binning.starts[1:-1])
    for column, cuts, found in zip(table.T, each, levels.T, strict=False):
        assert_array_equal(found, cuts.searchsorted(column))
        assert len(set(found)) >= min(len(set(column)), 50 if by_value else 200)


@pytest.mark.parametrize("by_value", [False, True])
def test_extreme_and_adjacent_floats_are_told_apart(by_value):
    column = np.array([-1e308, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308])[:, None]
    levels = learn(column, by_value).to_levels(column)[:, 0]
    assert (np.diff(levels.astype(int)) > 0).all()


def test_the_tail_of_a_column_keeps_its_detail():
    column = np.sort(np.random.default_rng(0).pareto(1, (50_000, 1)), axis=0)
    levels = learn(column).to_levels(column)[:, 0]
    assert len(set(levels[-50:])) >= 10  # equal quantiles would give one


def test_splits_survive_being_binned_again():
    random = np.random.default_rng(0)
    n = 6 * MAX_CUTS
    splits = np.column_stack(
        [random.integers(2, size=n), random.choice([-9, 9], n), random.normal(size=n)]
    )
    splits = np.vstack([splits, splits[:9]])
    table = random.normal(size=(40, 2))
    table[::7] = np.nan
    binning, features, thresholds = binning_of_splits(splits)
    values = table[:, splits[:, 0].astype(int)]
    expected = np.where(np.isnan(values), splits[:, 1], values) > splits[:, 2]
    assert_array_equal(binning.to_levels(table)[:, features] > thresholds, expected)

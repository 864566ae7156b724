import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import xlogy

from sedge._forest._descent import NO_TREE, CompiledTrees
from sedge._forest._growing import Samples, grow_tree, pack_labels
from sedge._forest._nodes import (
    CHILD,
    FEATURE,
    LEAF,
    THRESHOLD,
    VALUE,
    check_trees,
    join_trees,
)
from sedge._forest._settings import GrowthSettings
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set

N_COLUMNS = 6
OFFSETS = np.array([(a, b) for a in range(N_COLUMNS) for b in range(a)], np.int32)


def grow(table, rows, labels=None, seed=0, weights=None, targets=None, **changes):
    settings = {
        "max_features": len(OFFSETS),
        "max_depth": 64,
        "min_samples_split": 2,
        "min_samples_leaf": 1,
        "criterion": "gini",
        "n_classes": int(rows.max()) + 1 if labels is None else 2,
        "discretize": None if labels is None else "signs",
    }
    packed = () if labels is None else (pack_labels(labels), labels.shape[1])
    samples = Samples(addresses(table), rows, np.arange(len(OFFSETS)), *packed)
    samples = samples._replace(weights=weights, targets=targets)
    return grow_tree(
        table, OFFSETS, samples, GrowthSettings(**settings | changes), seed
    )


def addresses(table):
    return np.arange(len(table), dtype=np.int64) * N_COLUMNS


def features(table):
    return table[:, OFFSETS[:, 0]].astype(int) - table[:, OFFSETS[:, 1]]


def random_table(random, n):
    return random.integers(256, size=(n, N_COLUMNS), dtype=np.uint8)


def impurity(classes, goes_right, criterion):
    total = 0
    for side in (classes[goes_right], classes[~goes_right]):
        shares = np.bincount(side) / len(side)
        each = shares * (1 - shares) if criterion == "gini" else -xlogy(shares, shares)
        total += len(side) * each.sum()
    return total


def walk(nodes, root, values):
    node = nodes[root]
    while node[FEATURE] != LEAF:
        node = nodes[node[CHILD] + (values[node[FEATURE]] > node[THRESHOLD])]
    return node[VALUE]


def step_masks(positions, random):
    """Two segments that meet at a position, under random ids."""
    ids = random.permuted(
        np.tile(np.arange(5, dtype=np.uint8), (len(positions), 1)), axis=1
    )
    return np.where(np.arange(100) < positions[:, None], ids[:, :1], ids[:, 1:2])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n", "min_leaf"), [(9, 1), (16, 3), (90, 1), (90, 30)])
def test_split_is_the_best_of_an_exhaustive_search(criterion, n, min_leaf):
    random = np.random.default_rng(n)
    table, classes = random_table(random, n), random.integers(3, size=n)
    tree = grow(table, classes, criterion=criterion, min_samples_leaf=min_leaf)
    values = features(table)
    best = min(
        impurity(classes, column > cut, criterion)
        for column in values.T
        for cut in column
        if min_leaf <= (column > cut).sum() <= n - min_leaf
    )
    chosen = values[:, tree.feature[0]] > tree.threshold[0]
    assert impurity(classes, chosen, criterion) == pytest.approx(best, abs=1e-3)
    before = impurity(np.tile(classes, 2), np.arange(2 * n) < n, criterion) / 2
    unit = 1 if criterion == "gini" else np.log(2)
    assert unit * tree.gain[0] == pytest.approx(before - best, abs=1e-3)


def weighted_impurity(vectors, weights, criterion):
    mean = weights @ vectors / weights.sum()
    if criterion == "entropy":
        return -weights.sum() * xlogy(mean, mean).sum() / np.log(2)
    return weights @ ((vectors - mean) ** 2).sum(axis=1)


@pytest.mark.parametrize("n_tried", [1, 3, 5, 8])
def test_features_that_share_lanes_try_every_threshold(n_tried):
    table = random_table(np.random.default_rng(0), 300) // 32
    values = features(table)[:, :n_tried]
    for cut in range(-6, 6):
        classes = (values[:, -1] > cut).astype(int)
        samples = Samples(addresses(table), classes, np.arange(n_tried))
        settings = GrowthSettings(n_tried, 1, 2, 1, "gini", 2, n_thresholds=16)
        tree = grow_tree(table, OFFSETS, samples, settings, seed=cut + 6)
        assert (tree.feature[0], tree.threshold[0]) == (n_tried - 1, cut)


@pytest.mark.parametrize("kind", ["gini", "entropy", 1, 4])
@pytest.mark.parametrize("min_leaf", [1, 25])
def test_enough_random_thresholds_find_the_best_weighted_split(
    instruction_set, kind, min_leaf
):
    random = np.random.default_rng(0)
    table, weights = random_table(random, 70) // 16, random.uniform(0.1, 5, 70)
    if isinstance(kind, str):
        rows, targets, criterion = random.integers(3, size=70), None, kind
        vectors = np.eye(3)[rows]
    else:
        rows, criterion = np.arange(70), "gini"
        vectors = targets = 1e6 + random.normal(size=(70, kind))
    settings = {"criterion": criterion, "min_samples_leaf": min_leaf}
    tree = grow(table, rows, None, 0, weights, targets, n_thresholds=64, **settings)

    def gain(goes_right):
        sides = np.ones(70, bool), goes_right, ~goes_right
        whole, *parts = (
            weighted_impurity(vectors[side], weights[side], criterion) for side in sides
        )
        return whole - sum(parts)

    values = features(table)
    best = max(
        gain(column > cut)
        for column in values.T
        for cut in np.unique(column)
        if min_leaf <= (column > cut).sum() <= 70 - min_leaf
    )
    assert gain(values[:, tree.feature[0]] > tree.threshold[0]) == pytest.approx(best)
    assert tree.gain[0] == pytest.approx(best, rel=1e-4)
    assert_array_equal(tree.weights, weights[tree.addresses // N_COLUMNS])


@pytest.mark.parametrize("n_thresholds", [None, 16])
def test_max_features_sets_how_often_the_telling_feature_is_tried(n_thresholds):
    table = random_table(np.random.default_rng(0), 200)
    classes = (features(table)[:, 7] > 0).astype(int)
    for n_tried, least, most in [(1, 0, 12), (8, 22, 42), (15, 60, 60)]:
        settings = {
            "max_features": n_tried,
            "max_depth": 1,
            "n_thresholds": n_thresholds,
        }
        roots = [
            grow(table, classes, None, s, **settings).feature[0] for s in range(60)
        ]
        assert least <= roots.count(7) <= most


@pytest.mark.parametrize("nominal", [False, True])
def test_only_nominal_tests_ignore_the_order_of_classes(nominal):
    random = np.random.default_rng(0)
    table, labels = random_table(random, 200), random.integers(5, size=(200, 9))
    first, second = (
        grow(table, np.arange(200), each, n_value_tests=256, nominal=nominal).feature
        for each in (labels, 2 * labels % 5)
    )
    assert np.array_equal(first, second) == nominal


@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 300),
    min_leaf=st.integers(1, 9),
    max_depth=st.integers(1, 12),
    n_split=st.integers(2, 400),
)
def test_nodes_hold_the_samples_that_reach_them(seed, n, min_leaf, max_depth, n_split):
    random = np.random.default_rng(seed)
    table = random_table(random, n)
    labels = random.integers(4, size=(n, 70), dtype=np.uint8)
    limits = {"min_samples_leaf": min_leaf, "max_depth": max_depth}
    tree = grow(table, np.arange(n), labels, seed, max_split_samples=n_split, **limits)
    assert tree.size.min() >= min(min_leaf, n)
    assert tree.depth.max() <= max_depth
    nodes = tree.pruned(tree.feature < 0, np.arange(len(tree.size)))
    reached = np.array([walk(nodes, 0, values) for values in features(table)])
    for leaf in np.flatnonzero(tree.feature < 0):
        held = tree.rows[tree.start[leaf] :][: tree.size[leaf]]
        assert_array_equal(held, np.flatnonzero(reached == leaf))
        assert tree.medoid[leaf] in held


@pytest.mark.parametrize(
    ("discretize", "n_classes"),
    [("signs", 2), ("signs", 4), ("kmeans", 2), ("kmeans", 3)],
)
def test_structured_split_follows_the_segmentation_not_its_ids(discretize, n_classes):
    random = np.random.default_rng(0)
    table = random_table(random, 3000)
    is_late = features(table)[:, 7] > 20
    labels = step_masks(
        np.where(is_late, 70, 30) + random.integers(5, size=3000), random
    )
    tree = grow(
        table, np.arange(3000), labels, discretize=discretize, n_classes=n_classes
    )
    assert (tree.feature[0], tree.threshold[0]) == (7, 20)


def test_split_follows_the_principal_component():
    random = np.random.default_rng(0)
    table = random_table(random, 2000)
    major, minor = (features(table)[:, [0, 14]] > 0).T
    labels = np.column_stack([major] * 70 + [minor] * 30).astype(np.uint8)
    tree = grow(table, np.arange(2000), labels, n_value_tests=256)
    assert list(tree.feature[:3]) == [0, 14, 14]
    assert len(tree.feature) == 7


def test_medoid_is_nearest_the_mean_and_never_blank():
    positions = np.array([0, 20, 35, 50, 65, 80])
    labels = step_masks(positions, np.random.default_rng(0))
    rows = np.array([0] * 70 + [1, 2, 3, 4, 5])
    table = np.zeros((len(rows), N_COLUMNS), np.uint8)
    assert grow(table, rows, labels).medoid[0] == 0
    tree = grow(table, rows, labels, blank=0)
    assert (tree.medoid[0], tree.n_blank[0]) == (3, 70)


@pytest.mark.parametrize("discretize", ["signs", "kmeans"])
def test_every_instruction_set_grows_the_same_tree(discretize):
    random = np.random.default_rng(0)
    table = random_table(random, 1500)
    labels = step_masks(table[:, 0] // 3, random)
    trees = []
    for name in AVAILABLE:
        with use_instruction_set(name):
            trees.append(
                grow(
                    table,
                    np.arange(1500),
                    labels,
                    discretize=discretize,
                    n_value_tests=9,
                )
            )
    for tree in trees[1:]:
        np.testing.assert_equal(tuple(tree), tuple(trees[0]))


@pytest.mark.parametrize("n", [1, 7, 1025])
def test_descent_equals_a_plain_walk(instruction_set, n):
    random = np.random.default_rng(n)
    table, classes = random_table(random, 400), random.integers(9, size=400)
    trees = [grow(table, classes, max_features=2, max_depth=d) for d in (1, 5, 64)]
    stored = [tree.pruned(tree.feature < 0, tree.medoid) for tree in trees]
    nodes, roots = join_trees([*stored, np.array([[-1, 0, 4]], np.int32)])
    new = random_table(random, n)
    found = CompiledTrees(nodes, roots, OFFSETS, 10 * np.arange(9)).descend(
        new, addresses(new)
    )
    expected = [
        [10 * walk(nodes, root, row) for row in features(new)] for root in roots
    ]
    assert_array_equal(found, expected)


@pytest.mark.parametrize(("shape", "period"), [((1, 1), 4), ((37, 50), 4), ((9, 5), 1)])
def test_descent_of_a_grid_equals_that_of_a_list(instruction_set, shape, period):
    random = np.random.default_rng(period)
    table, classes = random_table(random, 400), random.integers(9, size=400)
    grown = [grow(table, classes, max_features=2, max_depth=d) for d in (1, 5, 64)]
    stored = [tree.pruned(tree.feature < 0, tree.medoid) for tree in grown]
    trees = CompiledTrees(*join_trees(stored), OFFSETS, 1 + np.arange(9))
    data = random.integers(256, size=4000, dtype=np.uint8)
    pattern = random.choice([NO_TREE, 0, 1, 2], (period, period, 2))
    found = np.full((2, *shape), -1, np.int32)
    trees.descend_grid(data, (101, 3), pattern, found)

    rows, columns = np.indices(shape).reshape(2, -1)
    asked = pattern[rows % period, columns % period].T
    expected = np.take_along_axis(
        trees.descend(data, 101 * rows + 3 * columns), asked, 0
    )
    assert_array_equal(found[:, rows, columns], expected * (asked != NO_TREE))
    with pytest.raises(IndexError):
        trees.descend_grid(data[: 101 * rows[-1] + 1], (101, 3), pattern, found)


def test_pruning_changes_no_prediction():
    random = np.random.default_rng(0)
    table, classes = random_table(random, 500), (random.random(500) < 0.1).astype(int)
    tree = grow(table, classes + 2 * random.integers(2, size=500))
    values = tree.medoid % 2 * (tree.feature < 0)
    whole, pruned = (
        tree.pruned(tree.feature < 0, values),
        tree.pruned(values > 0, values),
    )
    assert len(pruned) < len(whole)
    for row in features(random_table(random, 200)):
        assert walk(pruned, 0, row) == walk(whole, 0, row)


@pytest.mark.parametrize(
    ("row", "column", "value"),
    [(0, 2, 0), (0, 2, 2), (0, 2, -1), (0, 0, 15), (0, 0, -2), (0, 1, 256), (1, 2, 2)],
)
def test_stray_indices_are_refused(row, column, value):
    nodes = np.array([[3, 0, 1], [-1, 0, 0], [-1, 0, 1]], np.int32)
    roots = np.zeros(1, np.int32)
    check_trees(nodes, roots, 15, 2)
    nodes[row, column] = value
    with pytest.raises(ValueError, match="out of range"):
        check_trees(nodes, roots, 15, 2)


def test_samples_outside_the_data_are_refused():
    nodes, roots = np.array([[-1, 0, 0]], np.int32), np.zeros(1, np.int32)
    trees = CompiledTrees(nodes, roots, OFFSETS, np.zeros(1, int))
    with pytest.raises(IndexError):
        trees.descend(np.zeros(12, np.uint8), np.array([7]))

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import sedge
from sedge import StructuredForest
from sedge._forest import _label_codes
from sedge._forest._nodes import VALUE


@pytest.fixture(scope="module")
def steps():
    """Masks of a step, whose column is the first feature."""
    X = np.random.default_rng(0).uniform(1, 7, (600, 4))
    return X, np.broadcast_to(np.arange(8) < X[:, 0, None, None], (600, 6, 8))


def expected_failures(estimator):
    """Those that scikit-learn lists for its own forests."""
    reason = "Weighted trees search other thresholds than those of repeated rows."
    check = "check_sample_weight_equivalence_on_{}_data"
    return {check.format(kind): reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [StructuredForest(3, mapping="values")], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "recode",
    [
        lambda y: y,
        lambda y: y.astype(int) * -1000,
        lambda y: y[:, 0],
        lambda y: y[:, 0] + 0.5,
        lambda y: y[:, 0].sum(axis=1),
        lambda y: np.array(list("abcdefgh"))[y[:, 0].sum(axis=1)],
    ],
    ids=["bool masks", "int masks", "vectors", "floats", "classes", "strings"],
)
def test_predicts_labels_as_they_were_given(steps, recode, tmp_path):
    X, y = steps[0], recode(steps[1])
    forest = StructuredForest(8, mapping="values", random_state=0)
    forest.fit(X[:500], y[:500])
    predicted = forest.predict(X[500:])
    assert (predicted.shape, predicted.dtype) == (y[500:].shape, y.dtype)
    assert (predicted == y[500:]).mean() > 0.93
    assert forest.score(X[500:], y[500:]) > 0.9
    sedge.save(forest, tmp_path / "forest.npz")
    assert_array_equal(sedge.load(tmp_path / "forest.npz").predict(X[500:]), predicted)


@pytest.mark.parametrize(
    ("y", "choice"),
    [
        (np.arange(6) % 3, "StructuredForestClassifier"),
        (np.array(list("ababab")), "StructuredForestClassifier"),
        (np.arange(24).reshape(6, 4) % 3, "mapping='pairs'"),
        (np.arange(24).reshape(6, 2, 2) % 2, "mapping='pairs'"),
        (np.arange(24.0).reshape(6, 2, 2), "mapping='pairs'"),
    ],
)
def test_ambiguous_labels_are_refused_with_the_choice(y, choice):
    with pytest.raises(ValueError, match=choice):
        StructuredForest().fit(np.eye(6), y)


@pytest.mark.parametrize("mapping", ["pairs", "values"])
def test_the_medoid_of_a_leaf_follows_the_weights(mapping):
    y = np.array([[0, 0, 1, 1]] * 5 + [[0, 1, 1, 0]])
    X, forest = np.zeros((6, 1)), StructuredForest(3, mapping=mapping, random_state=0)
    assert_array_equal(forest.fit(X, y).predict(X[:1]), y[:1])
    assert_array_equal(forest.fit(X, y, [1] * 5 + [9]).predict(X[:1]), y[5:])


def test_segment_ids_are_arbitrary(steps):
    X, y = steps
    ids = np.random.default_rng(1).integers(1, 10**6, (2, len(y), 1, 1))
    forest = StructuredForest(8, mapping="pairs", random_state=0)
    forest.fit(X[:500], np.where(y, *ids)[:500])
    assert forest.score(X[500:], y[500:]) > 0.98


def test_full_and_empty_masks_are_told_apart():
    X = np.arange(40.0)[:, None]
    y = np.ones((40, 4, 4), int) * (X[:, :, None] > 20)
    forest = StructuredForest(4, mapping="pairs", random_state=0)
    assert_array_equal(forest.fit(X, y).predict(X), y)


def test_more_classes_than_a_byte_holds():
    X, y = np.indices((20, 20)).reshape(2, -1).T, np.arange(400)
    assert (
        StructuredForest(3, mapping="values", random_state=0).fit(X, y).score(X, y) == 1
    )


def test_apply_names_the_leaf_that_predicts(steps):
    forest = StructuredForest(1, min_samples_leaf=5, random_state=0).fit(*steps)
    (leaves,) = forest.apply(steps[0]).T
    assert np.unique(leaves, return_counts=True)[1].min() >= 5
    assert_array_equal(
        forest.labels_[forest.nodes_[leaves, VALUE]], forest.predict(steps[0])
    )


def test_threads_change_nothing(steps):
    one, two = (
        StructuredForest(4, n_jobs=n, random_state=0).fit(*steps) for n in (1, 2)
    )
    assert_array_equal(one.nodes_, two.nodes_)
    assert_array_equal(one.apply(steps[0]), two.apply(steps[0]))


def test_grid_search_over_masks(steps):
    forest = StructuredForest(4, random_state=0)
    search = GridSearchCV(forest, {"max_depth": [1, 12]}, cv=2).fit(*steps)
    assert search.best_params_ == {"max_depth": 12}


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 0},
        {"mapping": "pixels"},
        {"max_features": 1.5},
        {"max_depth": 2.0},
        {"min_samples_leaf": True},
        {"criterion": "mse"},
        {"n_classes": 3},
        {"discretize": None},
        {"n_jobs": 0},
        {"random_state": "seed"},
    ],
    ids=str,
)
def test_bad_parameter_is_named(steps, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        StructuredForest(**parameters).fit(*steps)


def test_medoids_equal_numpy(instruction_set):
    random = np.random.default_rng(0)
    bits = random.random((30, 128)) < 0.5
    proposed = random.integers(30, size=(5, 40), dtype=np.int32)
    distances = (bits[proposed][:, None] != bits[proposed]).sum(axis=(1, 3))
    packed = np.packbits(bits, axis=1).view(np.uint64)
    expected = proposed[distances.argmin(axis=0), np.arange(40)]
    assert_array_equal(_label_codes.choose_medoids(proposed, packed), expected)


def test_rand_indices_equal_scikit_learn():
    first, second = np.random.default_rng(0).integers(4, size=(2, 9, 30))
    expected = list(map(rand_score, first, second))
    assert_allclose(_label_codes.rand_indices(first, second), expected)


@pytest.mark.parametrize("shape", [(), (3,)])
def test_rare_labels_in_a_large_table_are_learned(shape):
    X = np.random.default_rng(0).integers(100, size=(60_000, 3)).astype(float)
    rare = np.arange(5, len(X), 12_000)
    X[rare, 1] = 200
    y = np.zeros((len(X), *shape), int)
    y[rare] = 1
    forest = StructuredForest(3, mapping="values", random_state=0)
    assert_array_equal(forest.fit(X, y).predict(X), y)


@pytest.mark.parametrize(("dtype", "mapping"), [(bool, "auto"), (int, "pairs")])
def test_small_objects_in_large_masks_are_learned(dtype, mapping):
    X = np.random.default_rng(0).random((200, 3))
    y = np.zeros((200, 64, 64), dtype)
    y[X[:, 0] > 0.5, 40:42, 7:9] = 1
    forest = StructuredForest(5, mapping=mapping, random_state=0)
    assert_array_equal(forest.fit(X, y).predict(X), y)


def test_whole_floats_are_measurements():
    X = np.random.default_rng(0).random((600, 1))
    y = np.rint(1000 * X[:, 0])
    assert StructuredForest(4).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.99


def test_failed_refit_leaves_the_forest_whole(steps):
    X, y = steps
    forest = StructuredForest(2, random_state=0).fit(X, y)
    expected = forest.predict(X)
    with pytest.raises(ValueError, match="inconsistent"):
        forest.fit(X[:, :2], y[:9])
    assert_array_equal(forest.predict(X), expected)

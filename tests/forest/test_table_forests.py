"""What the forests for tables predict, against plain NumPy, and their options."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import sedge
from sedge import StructuredForestClassifier as Classifier
from sedge import StructuredForestRegressor as Regressor
from sedge._forest._nodes import CHILD, FEATURE, LEAF
from sedge._forest._table_growing import count_draws
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.uniform(-1, 1, (2, 240, 5))
WEIGHTS = RANDOM.uniform(0.2, 3, len(X))


def ramps(table, shape):
    """Numbers that depend on the first two columns."""
    slopes = np.linspace(-1, 1, int(np.prod(shape)))
    return (table[:, :1] + slopes * table[:, 1:2]).reshape(len(table), *shape)


def classes(table, shape):
    return 10 * np.digitize(ramps(table, shape), [-0.4, 0.4])


def tags(table, shape):
    return ramps(table, shape) > 0


@pytest.fixture(params=["classifier", "regressor", "medoids"])
def task(request):
    """A forest, and a function that labels a table for it."""
    kind, label = {
        "classifier": (Classifier, classes),
        "regressor": (Regressor, ramps),
        "medoids": (sedge.StructuredForest, tags),
    }[request.param]
    return kind(8, random_state=0), partial(label, shape=(2, 3))


def mean_of_leaves(forest, vectors):
    """Average the training vectors that share each leaf with the new rows."""
    shared = (forest.apply(NEW)[:, None] == forest.apply(X)) * WEIGHTS[:, None]
    shares = (shared / shared.sum(axis=1, keepdims=True)).mean(axis=2)
    return np.tensordot(shares, vectors, 1)


@pytest.mark.parametrize("shape", [(), (3,), (6, 7)])
def test_means_equal_numpy(instruction_set, shape):
    y = ramps(X, shape).round(1)
    forest = Regressor(5, max_depth=6, random_state=0).fit(X, y, WEIGHTS)
    assert_allclose(forest.predict(NEW), mean_of_leaves(forest, y), atol=1e-12)
    assert forest.score(NEW, ramps(NEW, shape)) > 0.85


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("shape", [(), (3,), (6, 7)])
def test_probabilities_equal_numpy(instruction_set, shape, criterion):
    y = classes(X, shape)
    forest = Classifier(3, criterion=criterion, max_features=4, max_depth=6)
    forest.set_params(random_state=0).fit(X, y, WEIGHTS)
    found = forest.predict_proba(NEW)
    found = np.stack(found, axis=1) if len(shape) == 1 else found
    expected = mean_of_leaves(forest, y[..., None] == [0, 10, 20])
    assert_allclose(found, expected, atol=1e-6)
    assert_allclose(found.sum(axis=-1), 1, atol=1e-15)
    assert_array_equal(forest.predict(NEW), 10 * found.argmax(axis=-1))
    assert forest.score(NEW, classes(NEW, shape)) > 0.75


@pytest.mark.parametrize(("kind", "label"), [(Classifier, classes), (Regressor, ramps)])
def test_the_medoid_is_the_proposed_label_nearest_the_mean(kind, label):
    y = label(X, (4, 5))
    forest = kind(7, prediction="medoid", random_state=0).fit(X, y)
    in_leaf = (forest.apply(NEW)[:, None] == forest.apply(X)).argmax(axis=1)

    def as_vectors(labels):
        vectors = labels if kind is Regressor else labels[..., None] == [0, 10, 20]
        return vectors.reshape(len(labels), -1)

    proposed = as_vectors(y)[in_leaf]
    mean = proposed.mean(axis=1)
    nearest = ((proposed - mean[:, None]) ** 2).sum(axis=2).min(axis=1)
    assert_allclose(
        ((as_vectors(forest.predict(NEW)) - mean) ** 2).sum(axis=1), nearest
    )
    shallow = forest.set_params(max_depth=3).fit(X, y).predict(NEW)
    assert (shallow[:, None] == y).all(axis=(2, 3)).any(axis=1).all()


def test_descent_equals_a_plain_walk(instruction_set):
    table, new = np.where(np.float64(0.8) < [X, NEW], np.nan, [X, NEW])
    table[:, 0] = X[:, 0]  # so that this column meets NaN only in prediction
    forest = Regressor(2, random_state=0).fit(table, ramps(X, ()))
    for row, leaves in zip(new, forest.apply(new), strict=True):
        for root, leaf in zip(forest.roots_, leaves, strict=True):
            node = root
            while forest.nodes_[node, FEATURE] != LEAF:
                column, fill, cut = forest.splits_[forest.nodes_[node, FEATURE]]
                value = np.nan_to_num(row[int(column)], nan=fill)
                node = forest.nodes_[node, CHILD] + (value > cut)
            assert node == root + leaf


@pytest.mark.parametrize("splitter", ["random", "best"])
@pytest.mark.parametrize("side", [-1, 1])
def test_missing_values_go_to_the_side_that_they_resemble(splitter, side):
    table = np.where(side * X[:, :1] > 0.5, np.nan, X[:, :1])
    forest = Classifier(30, splitter=splitter, max_depth=2, random_state=0)
    forest.fit(table, X[:, 0] > 0)
    assert_array_equal(forest.predict([[np.nan], [-0.4], [0.4]]), [side > 0, 0, 1])


def test_being_missing_is_learned():
    table = np.where(X[:, 1:2] > 0, np.nan, np.ones((len(X), 1)))
    assert Classifier(3).fit(table, X[:, 1] > 0).score(table, X[:, 1] > 0) == 1
    masked = np.ma.array(np.ones((len(X), 1), int), mask=np.isnan(table))
    assert Classifier(3).fit(masked, X[:, 1] > 0).score(table, X[:, 1] > 0) == 1


def test_layout_threads_and_instruction_sets_change_nothing(task):
    forest, label = task
    table = X.astype(np.float32) * (X > -0.5)
    expected = clone(forest).fit(table, label(X), WEIGHTS).predict(NEW)
    forms = sparse.csc_array, np.asfortranarray, np.ndarray.tolist
    for form, name in zip(forms, AVAILABLE * 3, strict=False):
        with use_instruction_set(name):
            forest.set_params(n_jobs=2).fit(form(table), label(X), WEIGHTS)
            assert_array_equal(forest.predict(form(NEW)), expected)


def test_long_tables_are_predicted_in_batches(task, monkeypatch):
    forest, label = task
    expected = forest.fit(X, label(X)).predict(NEW)
    monkeypatch.setattr("sedge._forest._table_descent._CELLS_PER_BATCH", 1000)
    monkeypatch.setattr("sedge._forest._binning._CELLS_AT_ONCE", 50)
    assert_array_equal(forest.fit(X, label(X)).predict(NEW), expected)


def test_rows_of_weight_zero_leave_no_trace(task):
    forest, label = task
    expected = clone(forest).fit(X, label(X)).predict(NEW)
    table, y = np.vstack([X, 3 * NEW]), np.vstack([label(X), label(X)])
    forest.fit(table, y, np.repeat([1, 0], len(X)))
    assert_array_equal(forest.predict(NEW), expected)


@pytest.mark.parametrize(
    ("max_features", "share"), [(1, 1 / 16), ("sqrt", 1 / 4), (0.5, 1 / 2), (None, 1)]
)
def test_max_features_sets_how_often_the_telling_column_is_found(max_features, share):
    table = np.random.default_rng(0).integers(2, size=(50, 16))
    forest = Classifier(150, max_features=max_features, max_depth=1, random_state=0)
    found = forest.fit(table, table[:, 3]).feature_importances_[3]
    assert found == pytest.approx(share, abs=0.08)


def test_importances_find_the_telling_columns(task):
    forest, label = task
    importances = forest.fit(X, label(X)).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[0] > importances[1] > importances[2:].max()


@pytest.mark.parametrize("options", [{}, {"oob_score": True, "max_depth": 4}], ids=str)
@pytest.mark.filterwarnings("ignore:Every tree drew")
def test_a_warm_start_grows_the_same_forest(task, options):
    forest, label = task
    cold = clone(forest.set_params(**options)).fit(X, label(X))
    for n_trees in 3, 8:
        forest.set_params(n_estimators=n_trees, warm_start=True).fit(X, label(X))
    assert_array_equal(forest.apply(NEW), cold.apply(NEW))
    assert_array_equal(forest.predict(NEW), cold.predict(NEW))
    assert_allclose(forest.feature_importances_, cold.feature_importances_)
    assert getattr(forest, "oob_score_", 0) == getattr(cold, "oob_score_", 0)


def test_a_warm_start_learns_from_another_table():
    forest = Regressor(1, warm_start=True, random_state=0).fit(X, np.zeros(len(X)))
    forest.set_params(n_estimators=2).fit(X + 50, X[:, 0])
    assert_allclose(forest.predict(X + 50), X[:, 0] / 2)


@pytest.mark.parametrize(
    ("changes", "y", "message"),
    [
        ({"n_estimators": 1}, classes(X, ()), "larger or equal"),
        ({}, classes(X, ()) + 1, "cannot add the class"),
        ({}, classes(X, (2,)), "shape"),
        ({"prediction": "medoid"}, classes(X, ()), "prediction"),
        ({"oob_score": True}, classes(X, ()), "bootstrap=True from the first"),
    ],
)
def test_a_refused_warm_start_leaves_the_forest_whole(changes, y, message):
    forest = Classifier(2, warm_start=True).fit(X, classes(X, ()))
    expected = forest.predict_proba(NEW)
    with pytest.raises(ValueError, match=message):
        forest.set_params(**{"n_estimators": 3} | changes).fit(X, y)
    assert_array_equal(forest.predict_proba(NEW), expected)


def test_out_of_bag_predictions_come_from_the_trees_that_left_the_row_out():
    y = ramps(X, ())
    with pytest.warns(UserWarning, match="Every tree drew"):
        forest = Regressor(4, oob_score=True, random_state=0).fit(X, y)
    left_out = np.array([count_draws(*draw) == 0 for draw in forest.draws_]).T
    values = forest.nodes_[forest.apply(X) + forest.roots_, CHILD]
    votes = np.ma.array(forest.leaf_values_[values, 0], mask=~left_out)
    assert_allclose(forest.oob_prediction_, votes.mean(axis=1).filled(np.nan))


def test_the_out_of_bag_score_foretells_the_test_score(task):
    forest, label = task
    forest.set_params(n_estimators=40, oob_score=True).fit(X, label(X))
    assert forest.oob_score_ == pytest.approx(forest.score(NEW, label(NEW)), abs=0.04)
    assert forest.oob_score_ < forest.score(X, label(X))
    forest.set_params(oob_score=lambda truth, predicted: len(truth)).fit(X, label(X))
    assert forest.oob_score_ == len(X)
    assert not hasattr(
        forest.set_params(oob_score=False).fit(X, label(X)), "oob_score_"
    )


@pytest.mark.parametrize("shape", [(), (2, 2)])
@pytest.mark.parametrize(
    ("class_weight", "expected"),
    [(None, 0.1), ("balanced", 0.5), ("balanced_subsample", 0.5), ({"b": 3}, 0.25)],
)
def test_class_weights_move_the_probabilities(class_weight, expected, shape):
    y = np.multiply.outer(np.arange(100) < 10, np.ones(shape, bool))
    forest = Classifier(3, class_weight=class_weight, random_state=0)
    forest.set_params(bootstrap=class_weight == "balanced_subsample")
    forest.fit(np.zeros((100, 1)), np.where(y, "b", "a"))
    assert_allclose(forest.predict_proba([[0]])[..., 1], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "limit", [{"min_samples_leaf": 0.1}, {"min_weight_fraction_leaf": 0.1}], ids=str
)
def test_fractions_limit_the_leaves(task, limit):
    forest, label = task
    for leaves in forest.set_params(**limit).fit(X, label(X)).apply(X).T:
        sizes = np.unique(leaves, return_counts=True)[1]
        assert 24 <= sizes.min() <= sizes.max() < 60


def test_trees_stop_early_on_a_long_table():
    table, y = np.random.default_rng(0).random((2, 3 * 2**16, 3))
    forest = Regressor(1, splitter="random", random_state=0)
    n_nodes = len(forest.fit(table, y[:, 0]).nodes_)
    forest.set_params(min_samples_split=2).fit(table, y[:, 0])
    assert n_nodes < 0.8 * len(forest.nodes_)


def test_auto_takes_the_splitter_that_suits_the_table():
    table = np.random.default_rng(0).normal(size=(3000, 6))
    smooth = Regressor(1, random_state=0).fit(table, table.sum(axis=1))
    abrupt = Regressor(1, random_state=0).fit(table**7, abs(table[:, 0]) < 0.4)
    assert (smooth.splitter_, abrupt.splitter_) == ("random", "best")


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_many_classes_and_rare_tags():
    table = np.indices((20, 20)).reshape(2, -1).T
    for y in np.arange(400), np.eye(400, dtype=bool):
        assert_array_equal(Classifier(2).fit(table, y).predict(table), y)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e12)])
def test_the_units_of_the_labels_do_not_matter(scale, offset):
    forest = Regressor(8, random_state=0).fit(X, offset + scale * X[:, 0])
    assert_allclose((forest.predict(NEW) - offset) / scale, NEW[:, 0], atol=0.1)


def test_stored_forests_predict_the_same(task, tmp_path):
    forest, label = task
    forest.set_params(max_depth=5).fit(X, label(X))
    sedge.save(forest, tmp_path / "forest.npz")
    for copy in sedge.load(tmp_path / "forest.npz"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(copy.predict(NEW), forest.predict(NEW))
        assert_array_equal(copy.feature_importances_, forest.feature_importances_)


def test_a_file_keeps_class_weights_and_each_outputs_classes(tmp_path):
    class_weight = [{0: 1, 10: 2, 20: 0.5}] * 2
    forest = Classifier(2, class_weight=class_weight).fit(X, classes(X, (2,)))
    sedge.save(forest, tmp_path / "forest.npz")
    loaded = sedge.load(tmp_path / "forest.npz")
    assert loaded.class_weight == class_weight
    assert_array_equal(loaded.predict_proba(NEW), forest.predict_proba(NEW))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("nodes_", lambda nodes: nodes * np.int32([1, 1, 2])),
        ("splits_", lambda splits: splits + 5),
        ("splits_", lambda splits: splits[:-1]),
        ("leaf_classes_", lambda slots: slots + 1),
        ("leaf_starts_", lambda starts: starts[::-1]),
        ("leaf_shares_", lambda shares: shares[1:]),
        ("classes_", lambda found: found[:1]),
        ("label_shape_", lambda shape: (9, 9)),
        ("prediction_", lambda prediction: "medoid"),
    ],
)
def test_damaged_state_reaches_no_kernel(name, damage):
    forest = Classifier(2, max_depth=3, random_state=0).fit(X, classes(X, (2,)))
    setattr(forest, name, damage(getattr(forest, name)))
    with pytest.raises(ValueError, match=r"out of range|leaf_|classes_"):
        forest.predict(X)


@pytest.mark.parametrize(
    "parameters",
    [
        {"prediction": "median"},
        {"splitter": None},
        {"criterion": "poisson"},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"min_weight_fraction_leaf": 0.6},
        {"max_depth": 0},
        {"max_samples": 0.0},
        {"bootstrap": "yes"},
        {"oob_score": True, "bootstrap": False},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
    ],
    ids=str,
)
def test_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Classifier(**parameters).fit(X, classes(X, ()))

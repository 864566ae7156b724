"""The classifier and the regressor in scikit-learn's checks and meta-estimators."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import StackingRegressor, VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from sedge import StructuredForestClassifier as Classifier
from sedge import StructuredForestRegressor as Regressor

X = np.random.default_rng(0).uniform(-1, 1, (300, 6))
NUMBERS = 2 * X[:, 1] + X[:, 4]
CLASSES = NUMBERS > 0


@parametrize_with_checks([Classifier(5), Regressor(5)])
def test_checks(estimator, check):
    check(estimator)


def test_iris_is_cross_validated_by_class():
    forest = Classifier(20, random_state=0)
    assert cross_val_score(forest, *load_iris(return_X_y=True), cv=3).min() > 0.9


def test_digits_have_a_floor():
    table, digits = load_digits(return_X_y=True)
    forest = Classifier(30, random_state=0).fit(table[::2], digits[::2])
    assert forest.score(table[1::2], digits[1::2]) > 0.95


def test_roc_auc():
    forest = Classifier(10, random_state=0)
    assert cross_val_score(forest, X, CLASSES, scoring="roc_auc", cv=2).min() > 0.95


@pytest.mark.parametrize(("kind", "y"), [(Classifier, CLASSES), (Regressor, NUMBERS)])
def test_recursive_elimination_keeps_the_telling_columns(kind, y):
    selector = RFE(kind(10, random_state=0), n_features_to_select=2).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), [1, 4])


def test_soft_voting_averages_the_probabilities():
    members = [
        ("forest", Classifier(5, random_state=0)),
        ("line", LogisticRegression()),
    ]
    voting = VotingClassifier(members, voting="soft").fit(X[:200], CLASSES[:200])
    each = [m.fit(X[:200], CLASSES[:200]).predict_proba(X[200:]) for _, m in members]
    assert_allclose(voting.predict_proba(X[200:]), np.mean(each, axis=0))


def test_stacking_leans_on_the_forest_for_a_curve():
    members = [("forest", Regressor(10, random_state=0)), ("line", Ridge())]
    stack = StackingRegressor(members, cv=2).fit(X[:200], X[:200, 0] ** 2)
    assert stack.score(X[200:], X[200:, 0] ** 2) > 0.9


def test_calibration():
    calibrated = CalibratedClassifierCV(Classifier(10, random_state=0), cv=2)
    probabilities = calibrated.fit(X[:200], CLASSES[:200]).predict_proba(X[200:])
    assert np.mean((probabilities[:, 1] - CLASSES[200:]) ** 2) < 0.08


def test_partial_dependence_shows_the_slope():
    forest = Regressor(10, random_state=0).fit(X, NUMBERS)
    found = partial_dependence(forest, X, [1], grid_resolution=5)
    slope, _ = np.polyfit(found["grid_values"][0], found["average"][0], 1)
    assert slope == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_routed_weights_reach_fit_and_score(kind):
    is_wrong = np.arange(len(X)) % 3 == 0
    y = ((X[:, 0] > 0) ^ is_wrong).astype(int)
    with sklearn.config_context(enable_metadata_routing=True):
        forest = kind(10, random_state=0).set_fit_request(sample_weight=True)
        forest.set_score_request(sample_weight=True)
        weights = {"sample_weight": 1.0 - is_wrong}
        scores = cross_validate(forest, X, y, params=weights, cv=2)["test_score"]
    assert scores.min() > 0.85


def test_data_frames():
    pandas = pytest.importorskip("pandas")
    counts = pandas.array([None, *range(len(X) - 1)], dtype="Int64")
    frame = pandas.DataFrame({"a": X[:, 0], "b": counts, "c": X[:, 2] > 0})
    y = pandas.Series(np.where(X[:, 0] > 0, "up", "down"), dtype="category")
    forest = Classifier(5, random_state=0).fit(frame, y)
    assert list(forest.feature_names_in_) == ["a", "b", "c"]
    assert_array_equal(forest.predict(frame), y)
    with pytest.raises(ValueError, match="feature names"):
        forest.predict(frame[["b", "a", "c"]])

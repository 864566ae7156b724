import copy

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import sedge
from sedge import StructuredEdgeDetector
from sedge.plot import ImportanceDisplay


def small(**parameters):
    defaults = {"n_estimators": 2, "n_patches": 4000, "random_state": 0}
    defaults["augment"] = ("mirror",)  # Turns would confuse the checkerboard's labels.
    return StructuredEdgeDetector(**defaults | parameters)


@pytest.fixture(scope="module")
def fitted(scenes):
    return small(warm_start=True).fit(*scenes)


def checkerboard():
    """An image, and labels that count only its vertical or its horizontal edges."""
    rows, columns = np.indices((96, 96)) // 24
    noise = np.random.default_rng(0).normal(0, 0.02, rows.shape)
    return 0.3 + 0.4 * ((rows + columns) % 2) + noise, columns, rows


def strengths(model, image):
    """Return the mean strength on vertical and on horizontal edges."""
    edges = model.detect(image)
    return edges[12::24, 47].mean(), edges[47, 12::24].mean()


@pytest.mark.parametrize("n_patches", [600, 10**6], ids=["few", "more than there are"])
def test_the_heavier_image_wins(n_patches):
    image, *labels = checkerboard()
    model = small(n_patches=n_patches)
    vertical, horizontal = strengths(model.fit([image] * 2, labels, [9, 1]), image)
    assert vertical > 3 * horizontal
    vertical, horizontal = strengths(model.fit([image] * 2, labels, [1, 9]), image)
    assert horizontal > 3 * vertical


def test_equal_weights_change_nothing_and_weight_0_removes_an_image(fitted, scenes):
    X, y = scenes
    model = small().fit(["unread", *X], [None, *y], sample_weight=[0, *[2.5] * 8])
    assert_array_equal(model.nodes_, fitted.nodes_)
    with pytest.raises(ValueError, match=r"y\[2\] has shape"):
        small().fit(X[:3], [y[0], y[1], y[0]], sample_weight=[0, 1, 1])


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], ["a", "b"], 2])
def test_bad_weights_are_refused(scenes, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        small().fit(scenes[0][:2], scenes[1][:2], sample_weight=weights)


def test_a_warm_start_keeps_the_old_trees_and_adds_others(fitted, scenes):
    model = copy.deepcopy(fitted).set_params(n_estimators=4).fit(*scenes)
    old, new = np.split(model.nodes_, [len(fitted.nodes_)])
    assert_array_equal(old, fitted.nodes_)
    assert_array_equal(model.roots_[:3], [*fitted.roots_, len(old)])
    assert not np.array_equal(new[:9, :2], old[:9, :2])
    assert model.feature_gains_.sum() == pytest.approx(4)
    assert model.score(*scenes) > 0.9
    model.voting_order_ = None
    image, one_tree = scenes[0][0], {"n_trees_eval": 1, "n_tree_groups": 2}
    expected = copy.deepcopy(fitted).set_params(**one_tree).detect(image)
    assert_array_equal(model.set_params(**one_tree).detect(image), expected)


def test_added_trees_vote_even_if_the_old_ones_would_fill_every_place():
    image, columns, rows = checkerboard()
    model = small(n_estimators=4, warm_start=True, n_trees_eval=2)
    assert strengths(model.fit([image], [columns]), image)[1] < 0.05
    model.set_params(n_estimators=8).fit([image], [rows])
    assert min(strengths(model, image)) > 0.4


def test_a_warm_start_that_cannot_add_trees_leaves_the_model(fitted, scenes):
    X, y = scenes
    model = copy.deepcopy(fitted)
    with pytest.warns(UserWarning, match="Raise n_estimators"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="at least the 2 trees"):
        model.set_params(n_estimators=1).fit(X, y)
    with pytest.raises(ValueError, match=r"X\[0\]"):
        model.set_params(n_estimators=3).fit([np.dstack([X[0]] * 2)], y[:1])
    assert_array_equal(model.detect(X[0]), fitted.detect(X[0]))


def test_a_shipped_model_takes_more_trees(scenes, tmp_path):
    model = sedge.load_pretrained("se")
    model.set_params(warm_start=True, n_estimators=10, n_patches=2000)
    model.fit(scenes[0][:2], scenes[1][:2])
    assert len(model.roots_) == 10
    assert model.feature_gains_.sum() == pytest.approx(10)
    assert model.score(scenes[0][2:3], scenes[1][2:3]) > 0.8


@pytest.mark.parametrize("has_gains", [True, False])
def test_importances_find_the_band_and_the_place_that_matter(scenes, has_gains):
    random = np.random.default_rng(0)
    X = [np.dstack([random.random(y.shape), y / 5, 0.5 + 0 * y]) for y in scenes[1]]
    model = small(colour=False).fit(X, scenes[1])
    if not has_gains:
        model.feature_gains_ = None
    assert model.feature_importances_.shape == (model.n_features_,)
    maps = model.channel_importances()
    by_band = [
        sum(m for name, m in maps.items() if f"band {b}" in name) for b in range(3)
    ]
    assert_allclose(np.sum(by_band), 1)
    assert by_band[1].sum() > 0.9
    assert by_band[2].sum() == 0
    assert by_band[1][4:12, 4:12].sum() > 0.5  # twice the mask's share of the patch


def test_the_display_shows_each_channel(fitted):
    display = ImportanceDisplay.from_estimator(fitted, ax=Figure().subplots())
    maps = fitted.channel_importances()
    assert len(display.images_) == len(maps) == 13
    assert_array_equal(display.images_[0].get_array(), maps["L"])
    assert display.ax_.texts[0].get_text() == f"L: {maps['L'].sum():.0%}"
    with pytest.raises(ValueError, match="no importances"):
        ImportanceDisplay.from_estimator(sedge.CannyDetector())

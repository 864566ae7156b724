import pickle

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sedge
from sedge import Multiscale, NonMaxSuppression, Prefit, StructuredEdgeDetector


@pytest.fixture
def model():
    return StructuredEdgeDetector(2, n_patches=3000, random_state=0)


def invert(images):
    return [255 - image for image in images]


@pytest.mark.parametrize("routing", [False, True])
def test_pipeline(model, scenes, routing):
    X, y = scenes
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(
            FunctionTransformer(invert), model, NonMaxSuppression()
        )
        maps = pipeline.fit(X, y).transform(X)
        assert pipeline.score(X, y) == pipeline[:2].score(X, y) > 0.85
    assert_array_equal(maps[3], model.detect(255 - X[3], nms=True))


def test_grid_search_in_two_processes_over_nested_parameters(model, scenes):
    pipeline = make_pipeline(Multiscale(model, (1, 0.5)), NonMaxSuppression())
    grid = {"multiscale__detector__max_depth": [1, 64]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(
        *scenes
    )
    assert search.best_params_ == {"multiscale__detector__max_depth": 64}


def test_grid_search_over_a_pretrained_model_does_not_retrain(scenes, monkeypatch):
    monkeypatch.setattr(StructuredEdgeDetector, "fit", None)
    pretrained = sedge.load_pretrained()
    search = GridSearchCV(
        Prefit(pretrained), {"detector__sharpen": [0, 1]}, cv=2, error_score="raise"
    ).fit(*scenes)
    first, second = search.cv_results_["mean_test_score"]
    assert first != second
    assert pretrained.sharpen == 2
    assert_array_equal(search.best_estimator_.detector.nodes_, pretrained.nodes_)
    assert clone(Multiscale(Prefit(pretrained))).fit(*scenes).score(*scenes) > 0.8


def test_prefit_refuses_an_unfitted_detector(model, scenes):
    with pytest.raises(NotFittedError, match="Prefit needs a fitted"):
        Prefit(model).fit(*scenes)


def test_cross_validation(model, scenes):
    X, y = scenes
    assert cross_val_score(model, X, y, cv=2).min() > 0.8
    maps = cross_val_predict(model, X, y, cv=2)
    assert [edges.shape for edges in maps] == [labels.shape for labels in y]
    assert_array_equal(maps[0], clone(model).fit(X[4:], y[4:]).detect(X[0]))


def test_four_dimensional_arrays_are_batches(model, scenes):
    X, y = (np.array([each[:70, :80] for each in part]) for part in scenes)
    maps = model.fit(X, y).predict(X)
    assert (maps.shape, maps.dtype) == ((8,), object)


def test_pickle_and_joblib(model, scenes, tmp_path):
    image = scenes[0][0]
    expected = model.fit(*scenes).detect(image)
    joblib.dump(model, tmp_path / "model")
    for copy in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ):
        assert_array_equal(copy.detect(image), expected)
    assert not hasattr(clone(model), "nodes_")


def test_refitting_replaces_the_model(model, scenes):
    X, y = scenes
    model.fit(X[:4], y[:4]).detect(X[0])
    expected = clone(model).fit(X[4:], y[4:]).detect(X[0])
    assert_array_equal(model.fit(X[4:], y[4:]).detect(X[0]), expected)


def test_parameters_reach_the_detector_inside_a_fitted_wrapper(model, scenes):
    wrapper = Prefit(Multiscale(model, [1]).fit(*scenes))
    image = scenes[0][0]
    changed = clone(wrapper).set_params(detector__detector__stride=8).detect(image)
    assert_array_equal(changed, model.set_params(stride=8).fit(*scenes).detect(image))
    assert not np.array_equal(wrapper.detect(image), changed)


def test_refitting_the_original_leaves_a_prefit_clone_alone(model, scenes):
    X, y = scenes
    expected = model.fit(X[:4], y[:4]).detect(X[0])
    copy = clone(Prefit(model))
    assert not np.array_equal(model.fit(X[4:], y[4:]).detect(X[0]), expected)
    assert_array_equal(copy.detect(X[0]), expected)

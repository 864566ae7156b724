import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sedge
from sedge import Multiscale, Prefit
from sedge.detectors import BaseEdgeDetector
from sedge.segmentation import Segmenter


class Relay(BaseEdgeDetector):
    """A user's wrapper, which sedge cannot see into."""

    def __init__(self, inner, n_jobs=None):
        self.inner = inner
        self.n_jobs = n_jobs

    def fit(self, X=None, y=None):
        self._gain, self.is_fitted_ = 0.5, True
        return self

    def _detect(self, image, n_jobs):
        return self._gain * self.inner.detect(image)


@pytest.fixture
def shipped():
    return sedge.load_pretrained()


@pytest.fixture
def few(scenes):
    return tuple([each[:90, :90] for each in part[:2]] for part in scenes)


def test_nested_multiscales_borrow_different_memory(photo):
    forest = sedge.load_pretrained().set_params(level_exposure=False)
    relayed = Multiscale(Relay(Multiscale(forest, (0.5, 1))).fit(), (0.5, 1))
    direct = Multiscale(Multiscale(forest, (0.5, 1)), (0.5, 1))
    for _ in range(2):
        np.testing.assert_allclose(
            2 * relayed.detect(photo), direct.detect(photo), 1e-5
        )


def test_a_pickle_keeps_private_attributes(shipped, photo):
    restored = pickle.loads(pickle.dumps(Relay(shipped).fit()))
    assert_array_equal(restored.detect(photo), shipped.detect(photo) / 2)


def test_a_map_of_the_wrong_shape_reaches_no_kernel(photo, monkeypatch):
    monkeypatch.setattr(Relay, "_detect", lambda *_: np.ones((3, 3)))
    with pytest.raises(ValueError, match=r"Relay\._detect must return"):
        Relay(None).fit().detect(photo, nms=True)


def test_a_segmenter_levels_as_its_detector_does(photo):
    segmenter = Segmenter(sedge.load_pretrained("pb"))
    assert_array_equal(segmenter.segment(photo.astype("u2")), segmenter.segment(photo))


@pytest.mark.parametrize(
    "wrap",
    [
        Segmenter,
        Multiscale,
        lambda detector: sedge.RefinedEdgeDetector(
            detector, scales=(1,), n_iterations=2, n_passes=1
        ),
    ],
)
def test_a_shipped_model_outlives_clone_and_fit(wrap, shipped, few, photo, tmp_path):
    sedge.save(shipped, tmp_path / "copy.npz")
    wrapper = clone(wrap(sedge.load(tmp_path / "copy.npz"))).fit(*few)
    assert_array_equal(wrapper.detector_.detect(photo), shipped.detect(photo))


def test_a_refitted_model_no_longer_passes_as_shipped(shipped, few):
    refitted = shipped.set_params(n_estimators=1, n_patches=2000).fit(*few)
    with pytest.warns(UserWarning, match="trains a new.*Prefit"):
        Multiscale(refitted).fit(*few)


@pytest.mark.parametrize("wrap", [Prefit, Multiscale, Segmenter])
def test_a_search_over_what_cannot_change_is_refused(wrap, shipped, few):
    grid = {"detector__max_depth": [2, 3]}
    with pytest.raises(ValueError, match=r"max_depth is read only by fit.*sharpen"):
        GridSearchCV(wrap(shipped), grid, cv=2).fit(*few)


def test_a_frozen_detector_is_stored(shipped, photo, tmp_path):
    sedge.save(Multiscale(FrozenEstimator(shipped), (1,)), tmp_path / "model.npz")
    restored = sedge.load(tmp_path / "model.npz")
    assert isinstance(restored.detector, FrozenEstimator)
    assert_array_equal(restored.detect(photo), shipped.detect(photo))


def test_a_pipeline_takes_the_default_output(shipped):
    pipeline = make_pipeline(shipped, sedge.NonMaxSuppression())
    assert pipeline.set_output(transform="default") is pipeline
    with pytest.raises(ValueError, match="transform"):
        pipeline.set_output(transform="pandas")


@pytest.mark.parametrize("name", ["gpb", "refined-fast"])
def test_multiscale_refuses_by_the_users_size_before_any_work(name, monkeypatch):
    monkeypatch.setattr(Multiscale, "_detect", None)
    image = np.broadcast_to(np.uint8(0), (3500, 3600))
    at_full_size = sedge.Resized(Multiscale(sedge.load_pretrained(name)), None)
    with pytest.raises(ValueError, match=r"3500 x 3600.*at a scale of 2"):
        at_full_size.detect(image)

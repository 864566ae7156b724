import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.utils import estimator_checks

import sedge
from sedge.segmentation import Segmenter, cut, normalized_cut, ultrametric_contour_map


@pytest.fixture(scope="module")
def data():
    """Faint squares, with fainter stripes that the truth leaves out."""
    X, y = [], []
    for size in range(40, 48, 2):
        labels = np.zeros((size, 50), int)
        labels[10:30, 12:36] = 1
        X.append(0.4 + 0.06 * labels + 0.01 * (np.arange(50) // 8 % 2))
        y.append([labels, labels])
    return X, y


def test_fit_learns_the_threshold(data):
    segmenter = Segmenter(sedge.GradientDetector())
    assert segmenter.score(*data) < 0.7
    assert segmenter.fit(*data).score(*data) > 0.95
    assert [labels.max() for labels in segmenter.predict(data[0])] == [2] * 4


def test_given_level_overrides_the_learned_one(data):
    segmenter = Segmenter(sedge.GradientDetector()).fit(*data)
    image = data[0][0]
    assert segmenter.set_params(threshold=1).segment(image).max() == 1
    assert segmenter.set_params(threshold=None, n_regions=4).segment(image).max() == 4


def test_threads_change_nothing(data):
    one, two = (
        Segmenter(sedge.GradientDetector(), n_jobs=n).fit(*data) for n in (1, 2)
    )
    assert one.threshold_ == two.threshold_
    for first, second in zip(one.predict(data[0]), two.predict(data[0]), strict=True):
        assert_array_equal(first, second)


def test_oriented_detector_is_used_through_prefit(data):
    detector, image = sedge.load_pretrained("pb"), data[0][0]
    expected = ultrametric_contour_map(detector.detect_oriented(image))
    assert_array_equal(Segmenter(sedge.Prefit(detector)).hierarchy(image), expected)


def test_any_object_with_detect_will_do():
    class Network:
        def detect(self, image):
            return image

    edges = np.eye(30)
    expected = cut(ultrametric_contour_map(edges), n_regions=2)
    assert_array_equal(Segmenter(Network(), n_regions=2).segment(edges), expected)
    truth = np.tri(30, dtype=int)
    assert Segmenter(Network()).fit([edges], [truth]).score([edges], [truth]) > 0.9


def test_model_selection(data):
    segmenter = Segmenter(sedge.GradientDetector())
    scorer = sedge.metrics.region_scorer("vi")
    grid = {"n_regions": [1, 2, 9], "detector__sigma": [1.0]}
    search = GridSearchCV(segmenter, grid, scoring=scorer, cv=2).fit(*data)
    assert search.best_params_["n_regions"] == 2
    assert cross_val_predict(segmenter, *data, cv=2)[3].shape == (46, 50)


def test_storage(data, tmp_path):
    segmenter = Segmenter(sedge.GradientDetector()).fit(*data)
    sedge.save(segmenter, tmp_path / "a.npz")
    for again in sedge.load(tmp_path / "a.npz"), pickle.loads(pickle.dumps(segmenter)):
        assert_array_equal(again.segment(data[0][0]), segmenter.segment(data[0][0]))
    segmenter.threshold_ = 7.0
    with pytest.raises(ValueError, match="threshold_"):
        pickle.loads(pickle.dumps(segmenter))


@pytest.mark.parametrize(
    "check",
    [
        "estimator_repr",
        "no_attributes_set_in_init",
        "get_params_invariance",
        "set_params",
        "valid_tag_types",
        "mixin_order",
    ],
)
def test_scikit_learn_conventions(check):
    run = getattr(estimator_checks, f"check_{check}")
    run("Segmenter", Segmenter(sedge.GradientDetector()))


def test_mistakes_are_named(data):
    X, y = data
    segmenter = Segmenter(sedge.GradientDetector())
    with pytest.raises(ValueError, match=r"X\[1\]: .*infinity"):
        segmenter.predict([X[0], X[1] + np.inf])
    with pytest.raises(ValueError, match=r"segment\(image\)"):
        segmenter.predict(X[0])
    with pytest.raises(ValueError, match=r"y\[0\].* has shape"):
        segmenter.fit(X, y[::-1])
    with pytest.raises(ValueError, match="need regions"):
        segmenter.fit(X[:1], [sedge.Boundaries(np.eye(40, 50))])
    with pytest.raises(ValueError, match="not both"):
        Segmenter(sedge.GradientDetector(), threshold=0.1, n_regions=2).fit(X, y)
    with pytest.raises(ValueError, match="must be an edge detector"):
        Segmenter("se").segment(X[0])
    with pytest.raises(NotFittedError):
        Segmenter(sedge.StructuredEdgeDetector()).predict(X)


@pytest.mark.parametrize(
    ("side", "options"), [(16_000, {}), (5000, {"normalized": True, "n_regions": 3})]
)
def test_an_oversized_image_is_refused_before_detection(monkeypatch, side, options):
    monkeypatch.setattr(sedge.GradientDetector, "detect", None)
    segmenter = Segmenter(sedge.GradientDetector(), **options)
    with pytest.raises(ValueError, match="takes at most"):
        segmenter.segment(np.broadcast_to(np.uint8(0), (side, side)))


def test_normalized_cuts_on_request(photo):
    segmenter = Segmenter(sedge.GradientDetector(), n_regions=4, normalized=True)
    expected = normalized_cut(segmenter.hierarchy(photo), 4)
    assert_array_equal(segmenter.segment(photo), expected)
    with pytest.raises(ValueError, match="needs an n_regions"):
        segmenter.set_params(n_regions=None).segment(photo)


def test_the_default_cut_follows_the_detector(photo):
    tokens = sedge.Prefit(sedge.load_pretrained("sketch-tokens"))
    default, low = (Segmenter(tokens, threshold=t).segment(photo) for t in (None, 0.16))
    assert 1 < default.max() < low.max()

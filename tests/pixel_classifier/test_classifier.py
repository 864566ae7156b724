import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import jaccard_score
from sklearn.model_selection import GridSearchCV, cross_val_predict

import sedge
from sedge import PixelClassifier, Raster
from sedge._pixel_classifier import _forest, _sampling
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set

COLOURS = np.array([(60, 70, 160), (200, 180, 60), (60, 70, 160)])


def small(**parameters):
    defaults = {"n_estimators": 4, "n_patches": 3000, "random_state": 0}
    return PixelClassifier(**defaults | parameters)


def draw_scene(random, shape):
    """Blobs of the classes 10, 20 and 30. Only texture tells 30 from 10."""
    blobs = ndimage.gaussian_filter(random.normal(size=shape), 9)
    codes = np.digitize(blobs, np.quantile(blobs, [0.35, 0.65]))
    noise = random.normal(size=(*shape, 1)) * np.where(codes == 2, 30, 3)[..., None]
    return np.uint8((COLOURS[codes] + noise).clip(1, 255)), np.uint8(10 * (codes + 1))


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    drawn = [draw_scene(random, (80 + 3 * i, 101 - 4 * i)) for i in range(4)]
    return [image for image, _ in drawn], [labels for _, labels in drawn]


@pytest.fixture(scope="module")
def fitted(data):
    return small().fit(data[0][:3], data[1][:3])


def strokes_of(labels):
    """Model-labelled strokes: two rows and two columns, but not at the borders."""
    drawn = np.zeros(labels.shape, bool)
    drawn[20::40] = drawn[:, 25::50] = True
    inside = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
    return labels * (drawn & inside)


def test_dense_labels_teach_colour_and_texture(fitted, data):
    assert fitted.dense_labels_
    assert fitted.leaf_patches_.shape[1:] == (5, 5)
    assert_array_equal(fitted.classes_, [10, 20, 30])
    assert fitted.classify(data[0][3]).dtype == np.uint8
    assert fitted.score(data[0][3:], data[1][3:]) > 0.9


def test_a_few_strokes_teach_the_whole_image(data):
    image, labels = data[0][0], data[1][0]
    model = PixelClassifier(unlabelled=0, random_state=0).fit(
        [image], [strokes_of(labels)]
    )
    assert len(model.roots_) == 18
    assert not model.dense_labels_
    assert model.score([image], [labels]) > 0.8


def test_one_click_for_each_class_is_learned():
    labels = np.tile(1 + np.arange(90) // 30, (40, 1))
    clicks = np.zeros_like(labels)
    clicks[20, 15::30] = 1, 2, 3
    model = PixelClassifier(unlabelled=0, random_state=0).fit([labels / 4], [clicks])
    assert model.score([labels / 4], [labels]) > 0.8


def test_a_class_of_one_stroke_among_large_ones_is_learned(data):
    image, labels = data[0][0].copy(), data[1][0].copy()
    image[30:36, 40:46], labels[30:36, 40:46] = (250, 20, 20), 99
    model = small(n_estimators=8, class_balance=1).fit([image], [labels])
    assert (model.classify(image)[32:34, 41:45] == 99).all()


def test_class_balance_moves_the_probabilities_from_the_shares_to_even():
    labels = 1 + (np.random.default_rng(0).random((60, 60)) < 0.1)
    blank = np.full(labels.shape, 0.5)
    for balance, share in (0, 0.1), (1, 0.5):
        model = small(class_balance=balance, patch_size=1).fit([blank], [labels])
        assert_allclose(model.class_probabilities(blank)[..., 1], share, atol=0.02)


def test_batches_probabilities_and_classes_agree(fitted, data):
    pairs = zip(fitted.predict(data[0]), fitted.predict_proba(data[0]), strict=True)
    for labels, shares in pairs:
        assert shares.dtype == np.float32
        assert_allclose(shares.sum(axis=2), 1, atol=1e-6)
        assert_array_equal(fitted.classes_[shares.argmax(axis=2)], labels)


def test_score_is_the_pooled_mean_iou_of_the_labelled_pixels(fitted, data):
    X = data[0][:2]
    y = [np.roll(data[1][0], 5), np.where(data[1][1] == 30, 77, strokes_of(data[1][1]))]
    model = copy.copy(fitted).set_params(unlabelled=0)
    truth, found = (np.hstack([*map(np.ravel, maps)]) for maps in (y, model.predict(X)))
    weights = np.repeat([1, 3], [labels.size for labels in y]) * (truth > 0)
    expected = jaccard_score(
        truth, found, labels=[10, 20, 30, 77], average="macro", sample_weight=weights
    )
    assert model.score(X, y, sample_weight=[1, 3]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="no labelled pixel"):
        model.score(X[:1], [0 * y[0]])


@pytest.mark.parametrize("value", [0, -1])
def test_an_ambiguous_value_must_be_explained(data, value):
    X, y = data[0][:1], [np.where(data[1][0] == 10, value, data[1][0].astype(int))]
    with pytest.raises(ValueError, match=rf"y\[0\].*unlabelled={value}.*=None"):
        small().fit(X, y)
    assert_array_equal(small(unlabelled=value).fit(X, y).classes_, [20, 30])
    assert_array_equal(small(unlabelled=None).fit(X, y).classes_, [value, 20, 30])


def test_every_way_to_leave_pixels_unlabelled_gives_one_model(data):
    strokes = strokes_of(data[1][0])
    expected = small(unlabelled=0).fit(data[0][:1], [strokes])
    for unlabelled, labels in [
        (255, np.where(strokes, strokes, 255)),
        ("auto", np.ma.masked_equal(strokes, 0)),
        ("auto", np.where(strokes, strokes, np.nan)),
        (0, Image.fromarray(strokes)),
        (0, strokes.astype(">u2")),
    ]:
        model = small(unlabelled=unlabelled).fit(data[0][:1], [labels])
        assert_array_equal(model.nodes_, expected.nodes_)
        assert_array_equal(model.classes_, [10, 20, 30])


def test_a_boolean_mask_is_two_classes(data):
    model = small().fit(data[0][:1], [data[1][0] == 20])
    assert model.classify(data[0][1]).dtype == bool
    assert model.score(data[0][1:2], [data[1][1] == 20]) > 0.9


def test_missing_pixels_teach_nothing_and_get_no_class(data):
    image, labels = data[0][0].copy(), data[1][0].copy()
    image[10:30, 20:50], labels[10:30, 20:50] = 0, 99
    hole = labels == 99
    model = small(unlabelled=-1).fit([Raster(image, nodata=0)], [labels])
    assert_array_equal(model.classes_, [10, 20, 30])
    found = model.classify(image)  # the model remembers the no-data value
    assert_array_equal(found.mask, hole)
    assert (found.data[hole] == -1).all()
    assert_array_equal(model.class_probabilities(image).sum(axis=2) == 0, hole)
    assert model.score([image], [labels]) > 0.9


@pytest.mark.parametrize(
    "sensor",
    [
        lambda x: x[..., 0],
        lambda x: x[..., 0].astype(np.uint16) + 30_000,
        lambda x: np.dstack([x[..., 1] * 2.5 - 300] * 9 + [x[..., 0] / 7]),
    ],
    ids=["grey", "narrow range", "ten bands"],
)
def test_any_bands_train(data, sensor):
    X = [sensor(image) for image in data[0]]
    assert small().fit(X[:2], data[1][:2]).score(X[3:], data[1][3:]) > 0.8


@pytest.mark.parametrize("patch_size", [3, 5, 7])
def test_tiles_and_threads_change_nothing(data, monkeypatch, patch_size):
    model = small(patch_size=patch_size).fit(data[0][:1], data[1][:1])
    image = data[0][1]
    expected = model.class_probabilities(image)
    monkeypatch.setattr(_forest, "_MAX_TILE_SIDE", 37)
    assert_array_equal(model.set_params(n_jobs=2).class_probabilities(image), expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (2, 3), (300, 1)])
def test_any_size_is_classified(fitted, shape):
    image = np.full((*shape, 3), COLOURS[1], np.uint8)
    assert_array_equal(fitted.classify(image), np.full(shape, 20))


def test_memory_does_not_grow_with_the_image(fitted):
    image = np.zeros((1000, 1500, 3), np.uint8)
    tracemalloc.start()
    fitted.classify(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 130e6  # all its channels would take 144 MB, without their margins


def test_only_labelled_blocks_are_stored_and_rare_classes_survive_the_limit(
    data, monkeypatch
):
    image, labels = np.tile(data[0][0], (4, 4, 1)), np.tile(data[1][0], (4, 4))
    labels[300:303, 390:393] = 99
    monkeypatch.setattr(_sampling, "MAX_CHANNEL_BYTES", 6_000_000)
    model = small(class_balance=1).fit([image], [labels])
    assert 3 in model.leaf_classes_
    strokes = np.zeros_like(labels)
    strokes[:80, :101] = strokes_of(data[1][0])
    model = small(unlabelled=0).fit([image], [strokes])
    assert model.score(data[0][:1], data[1][:1]) > 0.8


def test_model_depends_on_the_seed_alone(fitted, data):
    def refitted(**parameters):
        model = clone(fitted).set_params(**parameters).fit(data[0][:3], data[1][:3])
        return pickle.dumps((model.nodes_, model.leaf_patches_))

    reference = refitted()
    assert refitted(n_jobs=2) == reference != refitted(random_state=1)
    with use_instruction_set(AVAILABLE[0]):
        assert refitted() == reference


def test_pickles_and_model_files_give_the_same_result(fitted, data, tmp_path):
    sedge.save(fitted, tmp_path / "model.npz")
    expected = fitted.class_probabilities(data[0][3])
    for model in sedge.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(model.class_probabilities(data[0][3]), expected)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("classes_", lambda a: a[:2]),
        ("classes_", lambda a: a.tolist()),
        ("leaf_sizes_", lambda a: a[1:]),
        ("leaf_classes_", lambda a: a + 1),
        ("leaf_patches_", lambda a: a[:, :4, :4]),
        ("leaf_patches_", lambda a: a[1:]),
        ("nodes_", lambda a: a * 9),
    ],
)
def test_a_damaged_model_reaches_no_kernel(fitted, data, name, spoil):
    model = copy.copy(fitted)
    setattr(model, name, spoil(getattr(model, name)))
    with pytest.raises(ValueError, match="cannot be restored"):
        pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match=r"range|array|shape"):
        model.classify(data[0][0])


def test_searches_and_cross_validation_take_images(data):
    search = GridSearchCV(small(n_patches=800), {"max_depth": [1, 12]}, cv=2)
    assert search.fit(*data).best_params_ == {"max_depth": 12}
    found = cross_val_predict(small(n_patches=300), *data, cv=2)
    assert [each.shape for each in found] == [each.shape for each in data[1]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[0], y[0]), r"classify\(image\)"),
        (lambda X, y: (y, X), r"y\[0\] has shape.*swapped"),
        (lambda X, y: (X, [y[0].T]), "transposed"),
        (lambda X, y: (X, y * 2), "2 items for 1 images"),
        (lambda X, y: (X, [y[0] / 7]), "whole numbers"),
        (lambda X, y: (X, ["a.png"]), r"y\[0\] is a path"),
        (lambda X, y: (X, [sedge.Regions(y[0])]), "whole number.*Regions"),
        (lambda X, y: (X, [y[0] * 0 + 1]), "two classes"),
        (lambda X, y: (X, [np.ma.masked_less(y[0], 99)]), "two classes"),
        (lambda X, y: (X, [1 + np.arange(8080).reshape(80, 101)]), "labels > 0"),
    ],
)
def test_bad_training_data_is_named(data, spoil, message):
    model = small()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*spoil(data[0][:1], data[1][:1]))
    with pytest.raises(NotFittedError):
        model.classify(data[0][0])


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 0},
        {"unlabelled": "none"},
        {"unlabelled": 0.5},
        {"n_patches": 10**9},
        {"class_balance": 2},
        {"patch_size": 4},
        {"max_features": 0},
        {"min_samples_leaf": 0},
    ],
    ids=str,
)
def test_bad_parameter_is_named(data, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        small(**parameters).fit(data[0][:1], data[1][:1])


def test_other_bands_than_in_training_are_refused(fitted, data):
    with pytest.raises(ValueError, match=r"X\[1\]"):
        fitted.predict([data[0][0], np.dstack([data[0][0]] * 2)])


def test_membranes_are_learned_from_real_slices(data_dir):
    def read(folder, *indices):
        paths = [data_dir / "isbi2012" / folder / f"{index}.png" for index in indices]
        return [sedge.io.read_image(path) for path in paths]

    model = PixelClassifier(8, unlabelled=None, n_patches=30_000, random_state=0)
    model.fit(read("image", 0, 5, 10), read("label", 0, 5, 10))
    assert model.score(read("image", 15, 18), read("label", 15, 18)) > 0.72

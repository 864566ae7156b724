import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import sedge
from sedge import SketchTokensDetector
from sedge._forest._growing import Samples, grow_tree
from sedge._forest._settings import GrowthSettings
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import relative, whole
from sedge.detectors._patch_forest._features import ChannelStrides
from sedge.detectors._sketch_tokens import _detector as _sketch_tokens
from sedge.detectors._sketch_tokens import _tokens
from sedge.detectors._sketch_tokens._channels import PATCH, compute_channels
from sedge.detectors._sketch_tokens._sampling import Pool
from sedge.detectors._sketch_tokens._training import draw_samples, summarise_leaves
from sedge.plot import TokenDisplay


def small(**parameters):
    defaults = {"n_estimators": 4, "n_tokens": 6, "n_patches": 1500, "random_state": 0}
    return SketchTokensDetector(**defaults | parameters)


@pytest.fixture(scope="module")
def fitted(scenes):
    return small(n_estimators=8, min_samples_split=16).fit(*scenes)


@pytest.fixture(scope="module")
def shipped():
    return sedge.load_pretrained("sketch-tokens")


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def disc(shape):
    inside = np.hypot(*np.indices(shape) - 20) < 15
    noise = np.random.default_rng(0).normal(0, 4, (*shape, 3))
    return np.uint8(np.where(inside[..., None], (210, 190, 60), (50, 70, 160)) + noise)


def plain_probabilities(model, image):
    """Each tree's distribution over the tokens, at every pixel."""
    with Buffers() as buffers:
        window = whole(image.shape)
        channels = compute_channels(image, model._bands(), window, buffers).copy()
    offsets = PATCH.offsets(14, ChannelStrides(*channels.strides))
    rows, columns = np.indices(image.shape[:2])
    addresses, data = rows * channels.strides[0] + columns, channels.ravel().astype(int)
    at = model.roots_[:, None, None] + 0 * rows
    while (model.nodes_[at, 0] >= 0).any():
        feature, threshold, child = np.moveaxis(model.nodes_[at], -1, 0)
        a, b = data[addresses + np.moveaxis(offsets[feature], -1, 0)]
        at = np.where(feature >= 0, child + (a - b > threshold), at)
    table = np.zeros((len(model.leaf_sizes_), len(model.tokens_)))
    leaves = np.arange(len(table)).repeat(model.leaf_sizes_)
    table[leaves, model.leaf_tokens_] = model.leaf_weights_ / 255
    return table[model.nodes_[at, 2]]


def test_the_whole_forest_equals_numpy(instruction_set, model):
    image = disc((40, 45))
    model.set_params(n_trees_eval=99, skip_below=0, stride=1, sigma=0)
    expected = plain_probabilities(model, image).mean(axis=0)
    assert expected.max() > 0.3
    assert_allclose(model.token_probabilities(image), expected, atol=1e-6)
    assert_allclose(model.detect(image), expected.sum(axis=2), atol=1e-6)


def test_interleaving_skipping_and_spreading_equal_numpy(model):
    image = disc((41, 45))
    model.set_params(n_trees_eval=3, skip_below=0.3, sigma=1)
    by_tree = plain_probabilities(model, image).sum(axis=3)[:, ::2, ::2]
    rows, columns = np.indices(by_tree.shape[1:])
    asked = (4 * (rows % 2) + 2 * (columns % 2) + np.arange(3)[:, None, None]) % 8
    votes = np.take_along_axis(by_tree, asked, 0)
    around = ndimage.correlate(
        votes[0], np.outer(*[[1, 2, 1]] * 2) / 16, mode="nearest"
    )
    assert 0.1 < np.mean(around >= 0.3) < 0.9
    grid = np.where(around >= 0.3, votes.mean(axis=0), votes[0])
    linear = ndimage.map_coordinates(grid, np.indices(image.shape[:2]) / 2, order=1)
    expected = ndimage.gaussian_filter(linear, 1, radius=2, mode="nearest")
    assert_allclose(model.detect(image), expected, atol=1e-6)


@settings(max_examples=15)
@given(
    stride=st.integers(1, 8),
    sigma=st.floats(0, 8),
    top=st.integers(0, 140),
    left=st.integers(0, 200),
)
def test_a_window_needs_only_its_footprint(fitted, photo, stride, sigma, top, left):
    model = copy.copy(fitted).set_params(stride=stride, sigma=sigma)
    window = slice(top, top + 11), slice(left, left + 3)
    context = tuple(map(model._footprint().context, window, photo.shape))
    found = np.empty((11, 3), np.float32)
    model._detect_window(photo[context], relative(window, context), found)
    assert_array_equal(found, model.detect(photo)[window])


def test_tiles_leave_no_seam(model, photo, monkeypatch):
    wide = np.tile(photo[:20], (1, 6, 1))
    edges, maps = model.detect(wide), model.token_probabilities(wide)
    at_once = np.empty_like(edges)
    model._detect_window(wide, whole(wide.shape), at_once)
    assert_array_equal(at_once, edges)
    assert_allclose(maps.sum(axis=2), edges, atol=1e-6)
    monkeypatch.setattr(_sketch_tokens, "_MAP_TILE_SIDE", 77)
    assert_array_equal(model.set_params(n_jobs=2).token_probabilities(wide), maps)


def test_chosen_tokens(model, photo):
    maps = model.token_probabilities(photo)
    assert (maps.shape, maps.dtype) == ((*photo.shape[:2], 6), np.float32)
    assert_array_equal(model.token_probabilities(photo, [4, 1]), maps[..., [4, 1]])
    for bad in 3, [6], [-1], [0.5], [], [[1]], [True]:
        with pytest.raises(ValueError, match="from 0 to 5"):
            model.token_probabilities(photo, bad)
    with pytest.raises(ValueError, match="fewer tokens"):
        model.token_probabilities(np.broadcast_to(photo[:1, :1], (20_000, 20_000, 3)))


def test_descriptors_equal_numpy(instruction_set):
    lines = np.random.default_rng(0).random((20, 50)) < 0.05
    centres = np.array([0, 333, 999])
    drawing = _tokens.Drawing(lines)
    padded = np.pad(lines, 16, mode="reflect").astype(float)
    for centre, found in zip(centres, drawing.describe(centres).T, strict=True):
        row, column = divmod(centre, 50)
        patch = padded[row : row + 33, column : column + 33]
        assert_array_equal(drawing.patches(np.array([centre]))[0], patch[1:-1, 1:-1])
        changes = [
            patch
            * sum(abs(patch - np.roll(patch, s * step, (0, 1))) for s in (1, -1))
            / np.hypot(*step)
            for step in np.array([(0, 1), (1, 1), (1, 0), (1, -1)])
        ]
        pools = _tokens._pooling()[..., :25]
        expected = np.tensordot(np.array(changes)[:, 1:-1, 1:-1], pools)
        assert_allclose(found, expected.ravel(), rtol=1e-5, atol=1e-6)


def test_tokens_are_the_drawn_shapes_and_fire_on_them():
    upright = np.tile(np.arange(80) // 40, (60, 1))
    images = [0.2 + 0.6 * upright, 0.2 + 0.6 * upright.T[:, :30]]
    model = small(n_tokens=20, min_samples_split=2, min_samples_leaf=1, augment=False)
    model.fit(images, [upright, upright.T[:, :30]])
    line = np.zeros((31, 31))
    line[:, 15] = 255
    assert_array_equal(model.tokens_, [line, line.T, *[0 * line] * 18])
    assert model.token_probabilities(images[0])[30, 39].argmax() == 0
    assert model.token_probabilities(images[1])[39, 15].argmax() == 1


def test_leaves_hold_their_patches_shares():
    random = np.random.default_rng(0)
    data = random.integers(256, size=3000, dtype=np.uint8)
    classes = np.where(random.random(2999) < data[1:] / 255, 3, np.arange(2999) % 3)
    samples = Samples(np.arange(2999), classes, np.arange(1))
    growth = GrowthSettings(1, 3, 2, 1, "gini", 4, blank=3)
    tree = grow_tree(data, np.int32([[1, 0]]), samples, growth, 0)
    nodes, stored, _ = summarise_leaves(tree, 3, 0)
    starts = np.append(0, stored.sizes.cumsum(dtype=int))
    assert len(nodes) == len(tree.feature) == 15
    for node in np.flatnonzero(tree.feature < 0):
        rows = tree.rows[tree.start[node] :][: tree.size[node]]
        entries = slice(*starts[nodes[node, 2] :][:2])
        found = np.bincount(stored.tokens[entries], stored.weights[entries], 3)
        assert_allclose(found, 255 * np.bincount(rows, None, 4)[:3] / len(rows), atol=1)
        assert found.sum() == np.rint(255 * np.count_nonzero(rows < 3) / len(rows))


@pytest.mark.parametrize(
    ("n_background", "n_patches", "counts"),
    [(900, 200, [50, 150]), (900, 9999, [100, 300]), (30, 9999, [10, 30])],
)
def test_a_tree_keeps_the_background_share(n_background, n_patches, counts):
    contour = np.arange(100)
    pool = Pool(contour, np.uint8(contour % 2), 100 + np.arange(n_background))
    addresses, classes = draw_samples(pool, n_patches, 0.75, 2, 0)
    assert_array_equal(np.bincount(classes // 2), counts)
    assert_array_equal(addresses, np.unique(addresses))
    assert_array_equal(classes, np.where(addresses < 100, addresses % 2, 2))


def test_outlines_train_like_regions(scenes):
    X, y = scenes[0][:2], scenes[1][:2]
    outlines = [sedge.Boundaries(sedge.Regions(each).boundaries()) for each in y]
    first, second = (small().fit(X, each).score(*scenes) for each in (outlines, y))
    assert first == pytest.approx(second, abs=0.05)
    assert first > 0.7


def test_ignored_pixels_are_not_background():
    labels = np.tile(np.arange(80) // 40, (120, 1))
    y = sedge.Regions(labels, ignore=np.indices(labels.shape)[0] >= 30)
    model = small(min_samples_split=8, min_samples_leaf=2).fit([0.5 * labels], [y])
    assert model.detect(0.5 * labels)[:, 39].min() > 0.7


def test_a_band_other_than_colour(scenes):
    X = [np.dstack([0 * x, 50 + 40 * y]) for x, y in zip(*scenes, strict=True)]
    model = small().fit(X[:5], scenes[1][:5])
    assert (model.n_channels_in_, model.n_features_) == (4, 26 * 1525)
    assert model.score(X[5:], scenes[1][5:]) > 0.6


def test_labels_without_background_are_refused():
    stripes = sedge.Boundaries(np.indices((70, 70))[1] % 3 == 0)
    with pytest.raises(ValueError, match="all of one kind"):
        small(augment=False).fit([np.zeros(stripes.shape)], [stripes])


def test_a_forest_that_learned_nothing_is_refused(scenes):
    with pytest.raises(ValueError, match="not blank"):
        small().fit([0 * scenes[0][0]], scenes[1][:1])


@pytest.mark.parametrize(
    "bad",
    [
        {"n_estimators": 0},
        {"n_tokens": 256},
        {"n_patches": 10**9},
        {"background_share": 1},
        {"background_share": 0.99},
        {"min_edge_share": -1},
        {"max_features": "all"},
        {"criterion": "mse"},
        {"n_trees_eval": 0},
        {"skip_below": np.nan},
        {"stride": 1.5},
        {"sigma": 100},
        {"random_state": "x"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(scenes, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        small(**bad).fit(*scenes)


@pytest.mark.parametrize(
    ("attribute", "damage"),
    [
        ("tokens_", lambda tokens: tokens[:2]),
        ("leaf_tokens_", lambda tokens: tokens + 6),
        ("leaf_tokens_", lambda tokens: tokens[1:]),
        ("leaf_weights_", lambda weights: weights | 128),
        ("leaf_sizes_", lambda sizes: sizes + 1),
        ("leaf_sizes_", lambda sizes: sizes[sizes > 0]),
        ("nodes_", lambda nodes: nodes * np.int32([2, 1, 1])),
        ("colour_", str),
    ],
)
def test_a_damaged_model_is_refused(model, attribute, damage):
    setattr(model, attribute, damage(getattr(model, attribute)))
    with pytest.raises(ValueError, match="cannot be restored"):
        pickle.loads(pickle.dumps(model))


def test_the_sheet_of_tokens(model):
    ax = Figure().subplots()
    sheet = TokenDisplay.from_estimator(model, ax=ax, n_columns=4).image_.get_array()
    assert sheet.shape == (2 * 33, 4 * 33)
    assert_allclose(sheet[34:65, 34:65], (model.tokens_[5] / 127.5).clip(max=1))
    with pytest.raises(ValueError, match="fitted SketchTokensDetector"):
        TokenDisplay.from_estimator(small())


@pytest.mark.parametrize("level", [0, 120, 255])
def test_the_shipped_model_is_silent_on_a_constant_image(shipped, level):
    assert not shipped.detect(np.full((30, 30), level, np.uint8)).any()


def test_the_shipped_model_on_photographs(shipped, data_dir):
    recipe = SketchTokensDetector(augment=False, level_exposure=True, random_state=0)
    assert shipped.get_params() == recipe.get_params()
    assert (shipped.tokens_.shape, shipped.n_features_) == ((150, 31, 31), 21_350)
    X, y = sedge.datasets.load_bsds500(data_dir, "test", n_images=6)
    assert shipped.score(X, y) > sedge.CannyDetector().score(X, y) + 0.05

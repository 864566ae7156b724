import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import measure

import sedge
from sedge.cli import main
from sedge.metrics import superpixel_scores
from sedge.segmentation import superpixels
from sedge.segmentation._superpixels import _region_kernels, _regions


def assert_connected(labels, count):
    assert labels.dtype == np.int32
    assert_array_equal(np.unique(labels[labels > 0]), np.arange(1, count + 1))
    assert measure.label(labels, connectivity=1).max() == count


@pytest.fixture
def blocks():
    """Twelve square regions, two random channels, and each pixel's features."""
    labels = np.arange(1, 13, dtype=np.int32).reshape(3, 4).repeat(4, 0).repeat(4, 1)
    channels = np.random.default_rng(0).integers(0, 40, (2, *labels.shape), np.uint8)
    return labels, channels, np.dstack([*np.indices(labels.shape), *channels])


def test_a_merge_costs_the_rise_in_squared_error(blocks):
    labels, channels, features = blocks

    def error(*regions):
        values = features[np.isin(labels, regions)]
        return ((values - values.mean(axis=0)) ** 2 @ [0.5, 0.5, 1, 4]).sum()

    pairs, costs = np.int32([[1, 2, 7], [2, 6, 8]]), np.empty(3)
    sums = _regions._sum_regions(labels, channels)
    _region_kernels.price_pairs(pairs, sums, _regions._by_column([0.5, 1, 4]), costs)
    assert_allclose(costs, [error(a, b) - error(a) - error(b) for a, b in pairs.T])


def test_borders_add_up_by_pair():
    random = np.random.default_rng(0)
    pairs, borders = random.integers(0, 9, (2, 60), np.int32), random.random((2, 60))
    expected, found = np.zeros((2, 9, 9, 2))
    np.add.at(expected, tuple(np.sort(pairs, axis=0)), borders.T)
    expected[0] = expected[np.diag_indices(9)] = 0
    pairs, borders = _regions._add_up(pairs, borders, 9)
    found[tuple(pairs)] = borders.T
    assert_allclose(found, expected)
    assert borders.all()


def test_merging_spares_a_strong_border(blocks):
    labels, channels, _ = blocks
    strengths = np.zeros(labels.shape, np.float32)
    strengths[:, 3] = 1
    merged = _regions.merge_regions(labels, 0 * channels, [1, 1, 1], strengths, 2)
    assert_array_equal(merged, np.broadcast_to(1 + (np.arange(16) > 3), labels.shape))


def test_borders_move_as_in_a_plain_sweep(blocks):
    labels, channels, features = blocks
    tensions = np.random.default_rng(1).normal(20, 90, (2, *labels.shape)).astype("f4")
    moved = _regions.move_borders(labels, channels, [0.5, 1, 4], tensions)

    framed = np.pad(labels, 1)
    down, right = np.pad(tensions, [(0, 0), (1, 1), (1, 1)])
    for sweep in range(_regions._N_SWEEPS):
        means = {k: features[framed[1:-1, 1:-1] == k].mean(0) for k in range(1, 13)}
        for y, x in list(np.ndindex(labels.shape))[:: -1 if sweep % 2 else 1]:
            block = framed[y : y + 3, x : x + 3]
            beside = block.ravel()[1::2]
            rest = block == block[1, 1]
            rest[1, 1] = False
            pieces = ndimage.label(rest)[0].ravel()[1::2]
            if len(set(pieces) - {0}) != 1:
                continue
            cracks = [down[y, x + 1], right[y + 1, x], right[y + 1, x + 1]]
            cracks = np.array([*cracks, down[y + 1, x + 1]])
            costs = {
                k: (features[y, x] - means[k]) ** 2 @ [0.5, 0.5, 1, 4]
                + cracks[beside != k].sum()
                for k in [block[1, 1], *beside[beside > 0]]
            }
            block[1, 1] = min(costs, key=costs.get)
    assert (moved != labels).mean() > 0.2
    assert_array_equal(moved, framed[1:-1, 1:-1])


@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(1, 60), st.integers(1, 60)),
    count=st.integers(1, 40) | st.integers(1, 5000),
    noise=st.sampled_from([0, 1]),
    compactness=st.sampled_from([0, 1, 1000]),
)
def test_the_number_is_exact_and_each_is_connected(shape, count, noise, compactness):
    image = noise * np.random.default_rng(count).random((*shape, 3))
    edges = image[..., 0] / 2
    labels = superpixels(image, count, edges=edges, compactness=compactness)
    assert labels.shape == shape
    assert labels.all()
    assert_connected(labels, min(count, labels.size))


def test_they_follow_the_shapes_of_a_scene(scenes):
    images, truths = (each[:3] for each in scenes)
    scores = superpixel_scores(truths, [superpixels(image, 60) for image in images])
    assert scores.recall > 0.99
    assert scores.undersegmentation_error < 0.005


@pytest.mark.parametrize("compactness", [1, 10])
def test_they_follow_an_edge_that_the_colours_lack(compactness):
    truth = np.broadcast_to(np.arange(90) > 37, (70, 90)).astype(int)
    edges = np.broadcast_to(np.exp(-((np.arange(90) - 37.4) ** 2) / 4), truth.shape)
    labels = superpixels(0.0 * truth, 12, edges=edges, compactness=compactness)
    assert superpixel_scores([truth], [labels]).undersegmentation_error == 0


def test_compactness_rounds_them(photo):
    edges = sedge.load_pretrained().detect(photo)
    maps = [superpixels(photo, 80, edges=edges, compactness=c) for c in (1, 10, 100)]
    assert_array_equal(superpixels(photo, 80, n_jobs=2), maps[0])
    scores = superpixel_scores([0 * maps[0]] * 3, maps)
    assert (np.diff(scores.per_image["compactness"]) > 0.1).all()


def test_a_blank_image_is_divided_evenly():
    areas = np.bincount(superpixels(np.zeros((150, 200), np.uint8), 100).ravel())[1:]
    assert 0.4 * 300 < areas.min() <= areas.max() < 2 * 300


def test_bit_depth_and_opaque_alpha_change_nothing(photo):
    expected = superpixels(photo, 50)
    opaque = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    for image in photo * np.uint16(257), opaque:
        assert_array_equal(superpixels(image, 50), expected)


def test_missing_pixels_get_0_and_the_rest_keep_the_number(photo):
    missing = np.zeros(photo.shape[:2], bool)
    missing[:, 60:130] = True
    edges = np.ma.masked_array(np.zeros(missing.shape), missing)
    for labels in [
        superpixels(sedge.Raster(photo, missing=missing), 40),
        superpixels(np.where(missing[..., None], np.nan, photo / 255), 40),
        superpixels(photo, 40, edges=edges),
    ]:
        assert_array_equal(labels == 0, missing)
        assert_connected(labels, 40)
    assert_connected(superpixels(photo, 1, edges=edges), 2)
    assert not superpixels(np.full((9, 9), np.nan), 4).any()


def test_other_bands_need_their_own_edges():
    truth = np.broadcast_to(np.arange(60) > 24, (40, 60)).astype(int)
    image = np.full((40, 60, 5), 3000, np.uint16)
    image[truth == 1, 4] = 5000
    with pytest.raises(ValueError, match=r"5 bands.*Pass edges"):
        superpixels(image)
    labels = superpixels(image, 10, edges=0.0 * truth)
    assert superpixel_scores([truth], [labels]).undersegmentation_error == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_segments": 0}, "n_segments must be an integer at least 1"),
        ({"compactness": -1}, "compactness"),
        ({"edges": np.zeros((5, 5))}, r"edges has shape \(5, 5\)"),
    ],
)
def test_bad_options(photo, options, message):
    with pytest.raises(ValueError, match=message):
        superpixels(photo, **options)


def test_the_command(photo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sedge.io.write_image("a.png", photo)
    words = ["segment", "a.png", "-o", "b.png", "--compactness", "10"]
    assert main([*words, "--superpixels", "30", "--measure"]) == 0
    expected = superpixels(photo, 30, compactness=10)
    assert_array_equal(sedge.io.read_image("b.png"), expected)
    assert len((tmp_path / "b.csv").read_text().splitlines()) == 31
    assert main(words) == main([*words, "--superpixels", "30", "--ucm"]) == 1
    errors = capsys.readouterr().err
    assert "Leave out --compactness" in errors
    assert "Leave out --ucm" in errors

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import label, regionprops

import sedge
from sedge._runtime import _dispatch
from sedge.segmentation import (
    cut,
    merge_small_regions,
    segment_from_scribbles,
    ultrametric_contour_map,
)

ROWS, COLUMNS = np.mgrid[:101, :121]
RADII = np.hypot(ROWS - 50, COLUMNS - 60)


def ring(radius=30, sigma=1.5):
    return np.exp(-((RADII - radius) ** 2) / (2 * sigma**2))


def terrain(shape=(50, 60), seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5)
    return ((noise - noise.min()) / np.ptp(noise) * 0.7).astype(np.float32)


def assert_is_disc(labels, radius=30, slack=1.5):
    assert labels.max() == 2
    assert (labels[radius - slack > RADII] == 2).all()
    assert (labels[radius + slack < RADII] == 1).all()


def assert_nested(fine, coarse):
    assert np.unique([fine.ravel(), coarse.ravel()], axis=1).shape[1] == fine.max()


def test_map_and_stack_both_work_with_no_detector():
    directions = np.arctan2(50 - ROWS, COLUMNS - 60) + np.pi / 2
    tuning = np.cos(directions[..., None] - np.arange(8) * np.pi / 8) ** 2
    for edges in 0.8 * ring(), 0.8 * ring()[..., None] * tuning:
        ucm = ultrametric_contour_map(edges)
        assert (ucm.shape, ucm.dtype) == ((203, 243), np.float32)
        assert ucm.max() == pytest.approx(0.8, abs=0.06)
        assert_is_disc(cut(ucm, threshold=0.5))


def test_cuts_are_labels_complete_and_nested():
    ucm = ultrametric_contour_map(terrain())
    cuts = [cut(ucm, threshold=level) for level in (0, 0.2, 0.35)]
    assert cuts[0].max() > cuts[1].max() > cuts[2].max() > 1
    for labels in cuts:
        assert labels.shape == (50, 60)
        assert sum(region.area for region in regionprops(labels)) == labels.size
        assert_array_equal(label(labels, connectivity=1), labels)
    assert_nested(cuts[0], cuts[1])
    assert_nested(cuts[1], cuts[2])


@settings(max_examples=40)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.sampled_from([0, 0.125, 0.25, 0.5]),
    )
)
def test_any_map_gives_berkeleys_layout(edges):
    ucm = ultrametric_contour_map(edges)
    assert not ucm[1::2, 1::2].any()
    assert not ucm[[0, -1], 1::2].any() and not ucm[1::2, [0, -1]].any()
    cracks = ucm.copy()
    cracks[::2, ::2] = 0
    assert_array_equal(ucm[::2, ::2], ndimage.maximum_filter(cracks, 3)[::2, ::2])
    for level in np.unique(ucm):
        labels = cut(ucm, threshold=level)
        berkeley = label(ucm <= level, connectivity=2)[1::2, 1::2]
        assert_array_equal(labels, label(berkeley, connectivity=1))
        # No boundary dangles inside a region.
        assert_array_equal(ucm[2:-1:2, 1::2] > level, np.diff(labels, axis=0) != 0)
        assert_array_equal(labels, cut(ucm, n_regions=labels.max()))


def test_number_of_regions_is_exact_despite_ties():
    ucm = np.ones((9, 9))
    ucm[1::2, 1::2] = 0
    cuts = [cut(ucm, n_regions=n) for n in range(1, 17)]
    assert [labels.max() for labels in cuts] == list(range(1, 17))
    for coarse, fine in pairwise(cuts):
        assert_nested(fine, coarse)
    assert cut(ucm, n_regions=10**12).max() == 16


@pytest.mark.parametrize("value", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (40, 50), (40, 50, 8)])
def test_flat_map_is_one_region(value, shape):
    assert not ultrametric_contour_map(np.full(shape, value, float), min_area=2).any()


@pytest.mark.parametrize("half_width", [0.6, 2, 12])
def test_saturated_ring_keeps_its_strength_and_its_middle(half_width):
    ucm = ultrametric_contour_map(np.abs(RADII - 30) < half_width)
    assert ucm.max() > 0.93
    assert_is_disc(cut(ucm, threshold=0), slack=1.5 + half_width / 3)


@pytest.mark.parametrize("width", [1, 4, 9])
def test_closed_drawing_gives_its_regions_and_no_others(width):
    edges = np.zeros((90, 100), bool)
    edges[3:43, 3:43] = True
    edges[3 + width : 43 - width, 3 + width : 43 - width] = False
    edges[50 : 50 + width] = edges[65 : 65 + width] = True
    assert cut(ultrametric_contour_map(edges), threshold=0).max() == 4


def test_saturated_map_with_two_basins_is_not_taken_for_inverted():
    edges = np.ones((60, 80))
    edges[25:35, 10:20] = edges[25:35, 60:70] = 0
    labels = cut(ultrametric_contour_map(edges), threshold=0.9)
    assert_array_equal(labels, np.repeat([[1, 2]], 40, axis=1).repeat(60, axis=0))


def test_gaps_are_bridged_up_to_max_gap():
    broken = (np.abs(RADII - 30) < 0.6) & (np.abs(ROWS - 50) > 4)
    assert_is_disc(cut(ultrametric_contour_map(broken), threshold=0.5), slack=3)
    assert not ultrametric_contour_map(broken, max_gap=2).any()


def test_boundary_lies_where_the_benchmark_expects_it():
    truth = np.zeros((70, 80), int)
    truth[:, 40:] = 1
    truth[30:] = 2
    ucm = ultrametric_contour_map(sedge.Regions(truth).boundaries())
    assert np.count_nonzero(cut(ucm, threshold=0.5) != truth + 1) <= 1


@pytest.mark.parametrize("k", range(8))
def test_bins_run_counter_clockwise_from_horizontal(k):
    angle = k * np.pi / 8
    across = (ROWS - 50) * np.cos(angle) + (COLUMNS - 60) * np.sin(angle)
    stack = np.zeros((101, 121, 8))
    stack[..., k] = np.exp(-(across**2) / 8)
    assert ultrametric_contour_map(stack).max() > 0.9
    assert ultrametric_contour_map(np.roll(stack, 2, axis=2)).max() < 0.1


def test_strong_contour_does_not_leak_into_a_crossing_one():
    edges = np.maximum(np.exp(-((ROWS - 50) ** 2) / 18), 0.05 * (COLUMNS == 60))
    ucm = ultrametric_contour_map(edges[40:61], globalize=False)
    assert ucm[21 + 1, 11] > 0.9
    assert ucm[1, 2 * 61] < 0.6 * edges[40:50, 60].mean()


def test_globalizing_weakens_a_leaky_contour_more_than_a_closed_one():
    def height(edges, globalize):
        return ultrametric_contour_map(edges, globalize=globalize)[101, 170:190].max()

    frame = 0.9 * (ROWS == 5)
    closed = np.maximum(0.3 * (np.abs(RADII - 30) < 0.8), frame)
    leaky = closed * ((COLUMNS > 40) | (np.abs(ROWS - 50) > 8))
    kept = [height(edges, True) / height(edges, False) for edges in (closed, leaky)]
    # Both are faint beside the frame, and lose about half.
    assert 0.4 < kept[1] < kept[0] < 0.6


def test_many_strong_cells_all_keep_their_height():
    grid = np.zeros((240, 240))
    grid[7:-1:8] = grid[:, 7:-1:8] = 0.8
    ucm = ultrametric_contour_map(grid)
    assert cut(ucm, threshold=0.7).max() == 900


@pytest.mark.parametrize("min_area", [2, 40, 300, 10**6])
def test_small_regions_join_a_neighbour(min_area):
    plain = ultrametric_contour_map(terrain())
    ucm = ultrametric_contour_map(terrain(), min_area=min_area)
    finest = cut(ucm, threshold=0)
    assert_array_equal(merge_small_regions(plain, min_area), ucm)
    assert np.bincount(finest.ravel())[1:].min() >= min(min_area, finest.size)
    for level in 0.1, 0.2, 0.3:
        before, after = cut(plain, threshold=level), cut(ucm, threshold=level)
        assert_nested(before, after)
        # Large regions are never united by the small ones between them.
        large = np.flatnonzero(np.bincount(before.ravel()) >= min_area)
        assert len(np.unique(after[np.isin(before, large)])) == len(large)


@pytest.mark.parametrize(("column", "expected"), [(4, 2), (6, 1)])
def test_a_small_region_joins_along_its_longest_arc(column, expected):
    """It lies along the top, over columns 3 to 6, and spans the two halves below."""
    ucm = np.zeros((13, 21))
    ucm[2:, 2 * column] = 0.2
    ucm[2, 6:15] = ucm[:2, [6, 14]] = 0.5
    labels = cut(merge_small_regions(ucm, 5), threshold=0)
    assert labels.max() == 2 and (labels[0, 3:7] == expected).all()


def test_layout_and_dtype_change_nothing():
    for shape in (50, 60), (50, 60, 8):
        edges = np.rint(terrain(shape) * 255).astype(np.uint8)
        expected = ultrametric_contour_map(edges)
        floats = edges / np.float32(255)
        floats.flags.writeable = False
        for variant in floats, np.asfortranarray(floats), floats.astype(">f8"):
            assert_array_equal(ultrametric_contour_map(variant), expected)


def test_instruction_sets_agree(instruction_set):
    ucm = ultrametric_contour_map(terrain())
    with _dispatch.use_instruction_set(_dispatch.AVAILABLE[0]):
        assert_array_equal(ultrametric_contour_map(terrain()), ucm)


def test_ucm2_file_gives_the_same_cuts(tmp_path):
    ucm = ultrametric_contour_map(terrain())
    sedge.io.write_ucm(tmp_path / "a.mat", ucm)
    again = sedge.io.read_ucm(tmp_path / "a.mat")
    assert_allclose(again, ucm, rtol=0)
    assert_array_equal(cut(again, n_regions=9), cut(ucm, n_regions=9))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (1 - ring(), "inverted"),
        (255 * ring(), "Divide by"),
        (np.full((9, 9, 8), np.nan), "NaN"),
        (np.zeros((8, 30, 40)), "moveaxis"),
        (terrain((20, 20, 3)), "picture"),
        (np.zeros((0, 5)), "shape"),
        (np.zeros((0, 5, 8)), "shape"),
        (np.zeros(5), "shape"),
        ("edges.png", "Read files"),
        (np.broadcast_to(0.0, (30_000, 30_000)), "at most"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(ValueError, match=message):
        ultrametric_contour_map(edges)


@pytest.mark.parametrize(
    ("ucm", "arguments", "message"),
    [
        (np.zeros((5, 5)), {}, "exactly one"),
        (np.zeros((5, 5)), {"threshold": 0.1, "n_regions": 2}, "exactly one"),
        (np.zeros((5, 5)), {"threshold": 10}, "threshold must"),
        (np.zeros((5, 5)), {"threshold": np.nan}, "threshold must"),
        (np.zeros((5, 5)), {"n_regions": 0}, "n_regions must"),
        (np.zeros((4, 5)), {"n_regions": 2}, "ultrametric_contour_map"),
        (ring(), {"n_regions": 2}, "ultrametric_contour_map"),
    ],
)
def test_bad_cuts_are_named(ucm, arguments, message):
    with pytest.raises(ValueError, match=message):
        cut(ucm, **arguments)


@pytest.mark.parametrize("seed", range(4))
def test_each_pixel_takes_a_nearest_scribble(seed):
    rng = np.random.default_rng(seed)
    ucm = ultrametric_contour_map(terrain(seed=seed))
    scribbles = np.zeros((50, 60), np.uint16)
    scribbles[rng.integers(50, size=9), rng.integers(60, size=9)] = [3, 7, 900] * 3
    labels = segment_from_scribbles(ucm, scribbles)
    assert labels.dtype == np.uint16
    assert_array_equal(labels[scribbles > 0], scribbles[scribbles > 0])
    for level in np.unique(ucm):
        regions = cut(ucm, threshold=level)
        for region in np.unique(regions[scribbles > 0]):
            inside = regions == region
            assert np.isin(labels[inside], scribbles[inside]).all()


def test_scribbles_in_one_region_split_it_midway():
    scribbles = np.zeros((5, 10), int)
    scribbles[:, 0], scribbles[:, 9] = 1, 2
    labels = segment_from_scribbles(np.zeros((11, 21)), scribbles)
    assert_array_equal(labels, np.repeat([[1, 2]], 5, axis=1).repeat(5, axis=0))


@pytest.mark.parametrize(("column", "expected"), [(2, 2), (8, 1)])
def test_tied_region_follows_its_longest_boundary(column, expected):
    ucm = np.zeros((9, 21))
    ucm[4], ucm[:4, 2 * column] = 0.9, 0.2
    scribbles = np.zeros((4, 10), int)
    scribbles[0, 0], scribbles[0, 9] = 1, 2
    assert (segment_from_scribbles(ucm, scribbles)[2:] == expected).all()


@pytest.mark.parametrize(
    ("scribbles", "message"),
    [
        (np.zeros((2, 2), int), "at least one pixel"),
        (np.array([[-1, 0], [0, 1]]), "from -1"),
        (np.eye(2, dtype=bool), "integer labels"),
        (np.ones((2, 2, 3), int), "shape"),
    ],
)
def test_bad_scribbles_are_named(scribbles, message):
    with pytest.raises(ValueError, match=message):
        segment_from_scribbles(np.zeros((5, 5)), scribbles)


def test_cuts_have_the_region_counts_of_berkeleys(data_dir):
    for path in (data_dir / "berkeley-bench/ucm2").glob("*.mat"):
        ucm = sedge.io.read_ucm(path)
        segs = sedge.io.read_segmentations(path.parents[1] / "segs" / path.name)
        counts = [cut(ucm, threshold=k / 6).max() for k in range(1, 6)]
        assert counts == [labels.max() + 1 for labels in segs]


def test_hierarchy_of_the_forest_covers_photographs(data_dir):
    X, y = sedge.datasets.load_bsds500(data_dir / "BSDS500", "val", n_images=8)
    maps = sedge.load_pretrained().predict(X)
    scores = sedge.metrics.region_scores(y, map(ultrametric_contour_map, maps))
    assert scores.covering_ods > 0.55

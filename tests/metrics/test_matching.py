import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage.morphology import thin

from sedge import Boundaries
from sedge.metrics import _matching, boundary_scores, match_boundaries
from sedge.metrics._levels import Levels, level_sizes


def gains(first, second, tolerance):
    distances = cdist(first, second)
    return np.where(distances <= tolerance, 1e8 - np.rint(100 * distances), 0)


def best_assignment(detected, truth, tolerance):
    """Return the gain of each pair in SciPy's optimal matching."""
    table = gains(np.argwhere(detected), np.argwhere(truth), tolerance)
    chosen = table[linear_sum_assignment(table, maximize=True)]
    return chosen[chosen > 0]


@pytest.fixture(params=[2**22, 20], ids=["cached", "overflowing"])
def link_cache(request, monkeypatch):
    monkeypatch.setattr(_matching, "_MAX_CACHED_LINKS", request.param)


@pytest.mark.parametrize("seed", range(40))
def test_matching_equals_scipy(seed, link_cache):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 30, 2))
    detected = rng.random(shape) < rng.uniform(0, 0.5)
    truth = Boundaries(rng.random(shape) < rng.uniform(0, 0.3))
    tolerance = rng.uniform(0, 6)
    ((points, mates),) = _matching.pair_pixels(
        detected, [truth.boundaries()], [None], tolerance
    )
    points, mates = points[mates[:, 0] >= 0], mates[mates[:, 0] >= 0]
    expected = best_assignment(detected, truth.boundaries(), tolerance)
    assert len(mates) == len(np.unique(mates, axis=0)) == len(expected)
    assert detected[tuple(mates.T)].all()
    assert gains(points, mates, tolerance).trace() == expected.sum()


def random_levels(seed):
    """Return masks in which pixels come and go, a truth, and a tolerance."""
    rng = np.random.default_rng(seed)
    shape, n_levels = (16, 20), rng.integers(2, 20)
    flips = rng.random((n_levels, *shape)) < rng.uniform(0.02, 0.2)
    truth = rng.random(shape) < rng.uniform(0.1, 0.5)
    return np.logical_xor.accumulate(flips), truth, rng.uniform(1, 6)


def as_levels(masks, plan):
    pixels = plan.sort(np.ones(masks.shape[1:], bool))
    words = sum(mask.astype(np.uint64) << np.uint64(k) for k, mask in enumerate(masks))
    return Levels.of(pixels, pixels.read(words)[None], len(masks))


@pytest.mark.parametrize("seed", range(30))
def test_matching_stays_optimal_as_pixels_come_and_go(seed, link_cache):
    masks, truth, tolerance = random_levels(seed)
    plan = _matching._plan([truth], tolerance)
    levels, pixels = as_levels(masks, plan), plan.sort(truth)
    assert_array_equal(levels.sizes, masks.sum(axis=(1, 2)))
    n_pairs, matched, mates = _matching._match(levels, pixels, None, plan)
    expected = [best_assignment(mask, truth, tolerance) for mask in masks]
    sizes = [len(each) for each in expected]
    assert_array_equal(n_pairs, sizes)
    assert_array_equal(level_sizes(matched)[: len(masks)], sizes)
    assert_array_equal(
        _matching._count_levels(levels, [pixels], [None], plan)[0], sizes
    )
    pairs = pixels.points[mates >= 0, :2], levels.pixels.points[mates[mates >= 0], :2]
    assert gains(*pairs, tolerance).trace() == expected[-1].sum()


@pytest.mark.parametrize("seed", range(30))
def test_a_long_job_still_gives_a_largest_matching(seed, monkeypatch):
    monkeypatch.setattr(_matching, "_MAX_EXACT_WORK", 0)
    monkeypatch.setattr(_matching, "_NEAR_SHARE", 0)
    masks, truth, tolerance = random_levels(seed)
    plan = _matching._plan([truth], tolerance)
    levels = as_levels(masks, plan)
    matched = _matching._match(levels, plan.sort(truth), None, plan).matched
    for level, mask in enumerate(masks):
        chosen = np.zeros_like(mask)
        is_matched = (matched[0] >> np.uint64(level)) & np.uint64(1) == 1
        chosen[tuple(levels.pixels.points[is_matched, :2].T)] = True
        assert (chosen <= mask).all()
        assert chosen.sum() == len(best_assignment(mask, truth, tolerance))
        assert chosen.sum() == len(best_assignment(chosen, truth, tolerance))


@pytest.mark.parametrize(("n_thresholds", "blur"), [(1, 0), (64, 0), (65, 2), (200, 1)])
def test_counts_equal_the_plain_benchmark(n_thresholds, blur):
    rng = np.random.default_rng(n_thresholds)
    field = ndimage.gaussian_filter(rng.random((20, 24)), blur)
    edges = ((field - field.min()) / np.ptp(field)).astype(np.float32)
    truths = [Boundaries(rng.random(edges.shape) < 0.1) for _ in range(2)]
    scores = boundary_scores(
        [truths], [edges], n_thresholds=n_thresholds, max_distance=0.07, nms=False
    )
    lines = [truth.boundaries() for truth in truths]
    for threshold, counts in zip(scores.thresholds, scores.counts[0], strict=True):
        detected = thin(edges >= threshold)
        sizes = [
            len(best_assignment(detected, each, 0.07 * np.hypot(20, 24)))
            for each in lines
        ]
        assert counts[[0, 1, 3]].tolist() == [sum(sizes), np.sum(lines), detected.sum()]
        assert max(sizes) <= counts[2] <= min(sum(sizes), counts[3])


def test_matches_give_the_share_of_annotators():
    rows = np.indices((100, 100))[0]
    truths = [
        Boundaries((rows == 10) | (rows == 50)),
        Boundaries((rows == 11) | (rows == 90)),
    ]
    edges = 0.9 * np.isin(rows, [10, 50, 70]) + 0.1 * (rows == 90)
    detected, matched, missed = match_boundaries(truths, edges, threshold=0.5)
    assert_array_equal(detected, edges > 0.5)
    assert_array_equal(matched, (rows == 10) + 0.5 * (rows == 50))
    assert_array_equal(missed, 0.5 * (rows == 90))


def test_an_annotator_has_no_say_where_they_ignore():
    rows, columns = np.indices((100, 100))
    truths = [Boundaries(rows == 10), Boundaries(rows == 10, ignore=columns >= 50)]
    assert_array_equal(match_boundaries(truths, rows == 10).matched, rows == 10)


def test_the_nearer_of_two_lines_is_matched():
    rows = np.indices((40, 40))[0]
    edges = np.isin(rows, [17, 21, 22])
    matches = match_boundaries(
        Boundaries(rows == 20), edges, max_distance=0.07, thin=False
    )
    assert_array_equal(matches.detected, edges)
    assert_array_equal(matches.matched, rows == 21)


def test_one_annotator_counts_as_the_same_one_twice():
    rng = np.random.default_rng(0)
    truth = Boundaries(rng.random((60, 70)) < 0.1, ignore=rng.random((60, 70)) < 0.1)
    edges = rng.random((60, 70)) ** 3
    settings = {"tolerance": 3.7, "n_thresholds": 150, "nms": False}
    once = boundary_scores([truth], [edges], **settings).counts
    twice = boundary_scores([[truth, truth]], [edges], **settings).counts
    assert_array_equal(once * [2, 2, 1, 1], twice)


def test_a_long_job_keeps_recall_and_nearly_precision(monkeypatch):
    rng = np.random.default_rng(0)
    truths = [Boundaries(rng.random((150, 150)) < 0.05) for _ in range(2)]
    edges = rng.random((150, 150)) * (rng.random((150, 150)) < 0.15)
    exact = boundary_scores([truths], [edges], tolerance=6, nms=False)
    monkeypatch.setattr(_matching, "_MAX_EXACT_WORK", 0)
    quick = boundary_scores([truths], [edges], tolerance=6, nms=False)
    assert_array_equal(quick.recall, exact.recall)
    assert np.abs(quick.precision - exact.precision).mean() < 0.002

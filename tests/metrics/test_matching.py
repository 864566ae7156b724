import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sedge.metrics._level_kernels import count_passed
from skimage.morphology import thin

from sedge import Boundaries
from sedge.metrics import _matching, boundary_scores, match_boundaries
from sedge.metrics._levels import Levels, Pixels, level_sizes
from sedge.metrics._thresholds import float32_cutoffs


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
    ((points, mates),), _ = _matching.pair_pixels(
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


def as_planes(masks, reach):
    pixels = Pixels.of(np.ones(masks.shape[1:], bool), reach)
    words = sum(mask.astype(np.uint64) << np.uint64(k) for k, mask in enumerate(masks))
    return pixels, pixels.read(words)[None], len(masks)


@pytest.fixture
def no_work(monkeypatch):
    """Make the search for the shortest matching give up at once."""
    monkeypatch.setattr(_matching, "_MAX_WORK", 0)
    monkeypatch.setattr(_matching, "_MAX_WORK_PER_TRUE_PIXEL", 0)


@pytest.mark.parametrize("seed", range(30))
def test_matching_stays_optimal_as_pixels_come_and_go(seed, link_cache):
    masks, truth, tolerance = random_levels(seed)
    reach = _matching.squared_reach(tolerance)
    planes, pixels = as_planes(masks, reach), Pixels.of(truth, reach)
    levels, annotator = Levels.of(*planes), _matching._Annotator(pixels, None)
    assert_array_equal(levels.sizes, masks.sum(axis=(1, 2)))
    n_pairs, matched, mates = _matching._match_shortest(levels, annotator, reach, False)
    expected = [best_assignment(mask, truth, tolerance) for mask in masks]
    sizes = [len(each) for each in expected]
    assert_array_equal(n_pairs, sizes)
    assert_array_equal(level_sizes(matched)[: len(masks)], sizes)
    assert_array_equal(_matching._count_one(*planes, annotator, tolerance), sizes)
    pairs = pixels.points[mates >= 0, :2], levels.pixels.points[mates[mates >= 0], :2]
    assert gains(*pairs, tolerance).trace() == expected[-1].sum()


@pytest.mark.parametrize("seed", range(30))
def test_the_approximation_is_a_largest_matching(seed):
    masks, truth, tolerance = random_levels(seed)
    levels = Levels.of(*as_planes(masks, 1))
    annotator = _matching._Annotator(Pixels.of(truth, 1), None)
    reach = _matching.squared_reach(tolerance)
    _, matched, mates = _matching._match_nearly(
        levels, annotator, reach, 1, with_mates=True
    )
    for level, mask in enumerate(masks):
        chosen = np.zeros_like(mask)
        is_matched = (matched[0] >> np.uint64(level)) & np.uint64(1) == 1
        chosen[tuple(levels.pixels.points[is_matched, :2].T)] = True
        assert (chosen <= mask).all()
        assert chosen.sum() == len(best_assignment(mask, truth, tolerance))
        assert chosen.sum() == len(best_assignment(chosen, truth, tolerance))
    assert_array_equal(np.sort(mates[mates >= 0]), np.flatnonzero(is_matched))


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


@pytest.mark.parametrize("tolerance", [3, 5, 8])
def test_the_last_few_pairs_are_found_far_away(tolerance):
    # Both sides are about equally many, which takes the longest paths.
    rng = np.random.default_rng(tolerance)
    truth = rng.random((200, 200)) < 0.1
    edges = rng.random(truth.shape, np.float32) * (rng.random(truth.shape) < 0.2)
    settings = {"tolerance": tolerance, "n_thresholds": 9, "nms": False, "thin": False}
    scores = boundary_scores([Boundaries(truth)], [edges], thin_truth=False, **settings)
    tree = KDTree(np.argwhere(truth))
    for cutoff, counts in zip(float32_cutoffs(9), scores.counts[0], strict=True):
        detected = KDTree(np.argwhere(edges >= cutoff))
        links = detected.sparse_distance_matrix(tree, tolerance, output_type="ndarray")
        # A flow from a source (0) through both sides to a sink (1).
        left, right = 2 + np.arange(detected.n), 2 + detected.n + np.arange(tree.n)
        tails = np.concatenate([0 * left, left[links["i"]], right]).astype(np.int32)
        heads = np.concatenate([left, right[links["j"]], right**0]).astype(np.int32)
        graph = csr_matrix((np.ones_like(tails), (tails, heads)), (right[-1] + 1,) * 2)
        assert counts[0] == maximum_flow(graph, 0, 1).flow_value


def scattered(share_detected):
    rng = np.random.default_rng(0)
    truths = [Boundaries(rng.random((150, 150)) < 0.05) for _ in range(2)]
    return truths, rng.random((150, 150)) * (rng.random((150, 150)) < share_detected)


def test_the_approximation_keeps_recall_and_nearly_precision(no_work):
    truths, edges = scattered(0.15)
    exact = boundary_scores([truths], [edges], tolerance=6, nms=False, exact=True)
    with pytest.warns(UserWarning, match="approximate"):
        quick = boundary_scores([truths], [edges], tolerance=6, nms=False)
    assert exact.approximate_images == ()
    assert exact.settings["exact"]
    assert_array_equal(quick.recall, exact.recall)
    assert np.abs(quick.precision - exact.precision).mean() < 0.002


def test_an_annotator_who_was_matched_in_time_stays_so(monkeypatch):
    (truth, _), edges = scattered(0.15)
    truths = [Boundaries(np.eye(150, dtype=bool)), truth]
    exact = boundary_scores([truths], [edges], tolerance=12, nms=False)
    monkeypatch.setattr(_matching, "_MAX_WORK", 1_000_000)
    monkeypatch.setattr(_matching, "_MAX_WORK_PER_TRUE_PIXEL", 0)
    with pytest.warns(UserWarning, match="approximate"):
        quick = boundary_scores([truths], [edges], tolerance=12, nms=False)
    assert_array_equal(quick.recall, exact.recall)
    assert np.abs(quick.precision - exact.precision).mean() < 0.005


def test_the_result_names_the_approximate_images(no_work):
    truths, edges = scattered(0.15)
    y = [truths[:1], truths, truths[1:]]
    with pytest.warns(UserWarning, match=r"approximate for maps\[1\], .*exact=True"):
        scores = boundary_scores(y, [edges] * 3, tolerance=6, nms=False)
    assert pickle.loads(pickle.dumps(scores)).approximate_images == (1,)
    assert scores.to_dict()["approximate_images"] == [1]
    assert "approximate for 1 of 3 images" in repr(scores)
    assert scores.select([1, 0, 1]).approximate_images == (0, 2)
    assert "approximate" not in repr(scores.select([True, False, True]))


def test_precision_is_exact_where_every_detection_has_a_mate(no_work):
    truths, edges = scattered(0.01)
    exact = boundary_scores([truths], [edges], tolerance=12, nms=False, exact=True)
    quick = boundary_scores([truths], [edges], tolerance=12, nms=False)
    assert quick.approximate_images == ()
    assert_array_equal(quick.counts, exact.counts)


def test_approximate_matches_come_with_a_warning(no_work):
    (truth, _), edges = scattered(0.05)
    exact = match_boundaries(truth, edges, tolerance=9, exact=True)
    with pytest.warns(UserWarning, match="not by the shortest"):
        quick = match_boundaries(truth, edges, tolerance=9)
    assert quick.matched.sum() == exact.matched.sum()
    assert (quick.matched <= quick.detected).all()


@pytest.mark.parametrize("n_thresholds", [1, 5, 99, 10_000])
def test_passed_thresholds_equal_numpy(n_thresholds):
    cutoffs = float32_cutoffs(n_thresholds)
    ends = np.float32([0, 1])
    edges = np.concatenate([ends, cutoffs, *np.nextafter(cutoffs, ends[:, None])])[None]
    pixels = Pixels.of(np.ones(edges.shape, bool), 4)
    assert_array_equal(
        count_passed(edges, pixels.points, cutoffs),
        np.searchsorted(cutoffs, pixels.read(edges), side="right"),
    )

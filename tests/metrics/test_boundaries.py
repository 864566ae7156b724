import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

import sedge
from sedge import Boundaries, Regions, io
from sedge.metrics import (
    BoundaryScoreAccumulator,
    boundary_scorer,
    boundary_scores,
    human_boundary_scores,
)
from sedge.metrics._boundary_result import summarise
from sedge.metrics._boundary_settings import check_settings

pytestmark = pytest.mark.filterwarnings("error")

ROWS, COLUMNS = np.indices((100, 120))


def lines(*rows):
    return np.isin(ROWS, rows)


TRUTH = Boundaries(lines(20, 60))
SOFT = 0.8 * lines(20) + 0.5 * lines(40) + 0.3 * lines(60) + 0.1 * lines(80)


def score(truth, edges, **settings):
    return boundary_scores([truth], [edges], **settings)


def random_case(seed):
    rng = np.random.default_rng(seed)
    edges = rng.random((40, 50)) * (rng.random((40, 50)) < 0.2)
    return [Boundaries(rng.random((40, 50)) < 0.05) for _ in range(3)], edges


def test_precision_and_recall_are_not_swapped():
    scores = score(TRUTH, lines(20))
    assert (scores.ods_precision, scores.ods_recall) == (1, 0.5)
    assert scores.ods == scores.ois == pytest.approx(2 / 3)


def test_the_curve_of_four_lines():
    scores = score(TRUTH, SOFT, n_thresholds=9)
    assert_allclose(scores.thresholds, np.arange(1, 10) / 10)
    assert_allclose(scores.recall, [1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0])
    assert_allclose(scores.precision, [0.5, 2 / 3, 2 / 3, 0.5, 0.5, 1, 1, 1, 0])
    assert_allclose(scores.per_image[0].tolist(), [0.2, 1, 2 / 3, 0.8])
    assert scores.r50 == 1


def test_ois_lets_each_image_choose():
    edges = lines(20, 60) + 0.5 * lines(40, 80)
    scores = boundary_scores([TRUTH] * 2, [edges, 0.4 * edges])
    assert scores.ois == 1
    assert scores.ods == pytest.approx(0.8)


def curve(*rows):
    return summarise(
        np.array([rows]), np.arange(1.0, len(rows) + 1), np.ones(1), check_settings()
    )


def test_ods_interpolates_and_ois_does_not():
    scores = curve([9, 10, 1, 10], [1, 10, 9, 10])
    assert scores.ods == pytest.approx(0.5, abs=1e-4)
    assert scores.ods_threshold == pytest.approx(1.5, abs=0.01)
    assert scores.ois == pytest.approx(0.18)
    assert scores.r50 == pytest.approx(0.5)


def test_ap_is_not_extrapolated():
    assert curve([6, 10, 9, 9], [2, 10, 9, 9]).ap == pytest.approx(0.41)
    assert curve([6, 10, 9, 9], [0, 10, 0, 0]).ap == pytest.approx(0.305)


def test_r50_when_precision_never_crosses_a_half():
    assert curve([6, 10, 4, 10], [2, 10, 3, 10]).r50 == 0
    assert curve([6, 10, 8, 10], [2, 10, 9, 10], [0, 10, 0, 0]).r50 == 0.6


@pytest.mark.parametrize(
    ("truth", "edges", "ods"),
    [
        (TRUTH, lines(20, 60), 1),
        (TRUTH, lines(), 0),
        (Boundaries(lines()), SOFT, 0),
        (Boundaries(lines()), lines(), 0),
        (np.zeros((1, 1), int), np.ones((1, 1)), 0),
        ([[0, 0, 1, 1]], [[0, 1, 0, 0]], 1),
    ],
)
def test_binary_empty_and_tiny_maps_have_defined_scores(truth, edges, ods):
    scores = score(truth, edges)
    assert scores.ods == scores.ois == ods
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["ods"] == ods


@pytest.mark.parametrize(("shift", "ods"), [(4, 1), (5, 0)])
def test_the_default_tolerance_on_bsds500_is_four_pixels(shift, ods):
    rows = np.indices((321, 481))[0]
    assert score(Boundaries(rows == 100), rows == 100 + shift).ods == ods


def test_a_tolerance_made_from_pixels_includes_them():
    for pixels in range(12):
        share = pixels / np.hypot(100, 120)
        assert (
            score(Boundaries(lines(20)), lines(20 + pixels), max_distance=share).ods
            == 1
        )


LEVELS = np.rint(255 * random_case(0)[1]).astype(np.uint8)


@pytest.mark.parametrize(
    "edges",
    [
        LEVELS / 255,
        LEVELS / np.float32(255),
        LEVELS * np.uint16(257),
        (LEVELS * np.uint16(257)).astype(">u2"),
        np.asfortranarray(LEVELS),
        np.broadcast_to(LEVELS[..., None], (40, 50, 3)),
        np.dstack([LEVELS] * 3 + [np.full_like(LEVELS, 255)]),
        LEVELS[None],
        LEVELS[None, None],
    ],
)
def test_storage_does_not_change_the_score(edges):
    truth = random_case(0)[0]
    expected = score(truth, LEVELS, max_distance=0.03).counts
    assert_array_equal(score(truth, edges, max_distance=0.03).counts, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64, np.float16])
def test_zeros_and_ones_are_a_binary_map(dtype):
    assert score(TRUTH, lines(20, 60).astype(dtype)).ods == 1


def test_the_form_and_order_of_the_truth_do_not_matter():
    truths, edges = random_case(1)
    drawing = truths[0].array
    expected = score(Boundaries(drawing), edges, max_distance=0.04)
    for truth in Boundaries(drawing * np.uint8(255)), [Boundaries(drawing)] * 5:
        scores = score(truth, edges, max_distance=0.04)
        assert_allclose(
            [scores.recall, scores.precision], [expected.recall, expected.precision]
        )
    forward, backward = (
        score(each, edges, max_distance=0.04) for each in (truths, truths[::-1])
    )
    assert_array_equal(forward.counts, backward.counts)


def test_thick_truth_does_not_cap_recall():
    assert score(Boundaries(lines(18, 19, 20, 21, 22)), lines(20)).ods > 0.98


def test_ignored_pixels_do_not_count():
    ignore = COLUMNS >= 70
    edges = np.where(ignore, np.random.default_rng(0).random(ROWS.shape), lines(19))
    assert score(Regions(ROWS >= 20, ignore), edges).precision.min() == 1
    assert score(np.ma.array(ROWS >= 20, mask=ignore), edges).recall.min() == 1


def test_hierarchies_and_segmentations_are_scored_by_their_outlines():
    fine, coarse = ROWS // 40, ROWS >= 40
    ucm = np.zeros((201, 241))
    ucm[80], ucm[160] = 0.8, 0.4
    assert_allclose(score(fine, ucm, n_thresholds=3).recall, [1, 0.5, 0.5])
    assert score(fine, Regions(coarse), nms=True).ods_recall == 0.5
    ranked = score(fine, [fine, coarse])
    assert_array_equal([ranked.thresholds, ranked.recall], [[1, 2], [1, 0.5]])
    with pytest.raises(ValueError, match="same length"):
        boundary_scores([fine] * 2, [[fine, coarse], [fine]])


def test_maps_that_need_thinning_draw_a_warning():
    blurred = 4 * ndimage.gaussian_filter(lines(20, 60) * 1.0, 2)
    with pytest.warns(UserWarning, match="nms=True"):
        score(TRUTH, blurred)
    assert not score(TRUTH, blurred, nms=False).nms
    assert score(TRUTH, blurred, nms=True).ods > 0.99


@pytest.mark.parametrize("labels", [ROWS >= 50, (ROWS // 20).astype(np.uint8)])
def test_filled_areas_draw_a_warning(labels):
    with pytest.warns(UserWarning, match="Regions"):
        score(TRUTH, labels)


def test_maps_below_every_threshold_draw_a_warning():
    with pytest.warns(UserWarning, match="No map reaches"):
        score(TRUTH, SOFT / 255)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (1 - SOFT, r"maps\[0\] looks inverted.*1 - edges"),
        (~lines(20), "inverted"),
        (255 * SOFT, "from 0 to 204.*Divide"),
        (10 * SOFT - 5, "sigmoid"),
        (np.where(lines(3), np.nan, SOFT), "NaN"),
        ((255 * SOFT).astype(int), "int64.*ambiguous"),
        ((255 * SOFT).astype(np.uint16), "uint16.*ambiguous"),
        (np.dstack([SOFT, SOFT, 0 * SOFT]), "channels that differ"),
        (np.dstack([SOFT] * 8), "reduce orientations"),
        (SOFT.T, "rotated"),
        (SOFT[1:], r"\(99, 120\), but y_true\[0\] has shape \(100, 120\)"),
        (np.full((201, 241), 0.1), "ultrametric"),
        ("map.png", "Read files"),
    ],
)
def test_bad_maps_are_named(edges, message):
    with pytest.raises(ValueError, match=message):
        score(TRUTH, edges)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_distance": 2}, "share of the image's diagonal, not a number of pixels"),
        ({"max_distance": -1}, "max_distance"),
        ({"max_distance": np.nan}, "max_distance"),
        ({"n_thresholds": 0}, "n_thresholds"),
        ({"n_thresholds": 10**9}, "n_thresholds"),
        ({"nms": "yes"}, "nms"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        score(TRUTH, SOFT, **settings)
    with pytest.raises(ValueError, match=message):
        boundary_scorer(**settings)


def test_a_huge_tolerance_is_refused():
    with pytest.raises(ValueError, match="limit is 200 px"):
        score(np.zeros((1, 5000), int), np.zeros((1, 5000)), max_distance=0.1)


def test_bad_sequences_are_named():
    with pytest.raises(ValueError, match=r"pass \[edges\]"):
        boundary_scores([TRUTH], SOFT)
    with pytest.raises(ValueError, match="empty"):
        boundary_scores([], [])
    with pytest.raises(ValueError, match="2 items for 1 image"):
        boundary_scores([TRUTH, TRUTH], [SOFT])


def test_threads_and_accumulators_give_the_same_counts():
    y, maps = zip(*map(random_case, range(4)), strict=True)
    expected = boundary_scores(y, maps, max_distance=0.04)
    threaded = boundary_scores(iter(y), iter(maps), max_distance=0.04, n_jobs=2)
    assert_array_equal(threaded.counts, expected.counts)
    first, second = (BoundaryScoreAccumulator(max_distance=0.04) for _ in range(2))
    for accumulator, truth, edges in zip(
        [first, first, second, second], y, maps, strict=True
    ):
        accumulator.update(truth, edges)
    first.merge(pickle.loads(pickle.dumps(second)))
    assert first.compute().to_dict() == expected.to_dict()
    with pytest.raises(ValueError, match="same n_thresholds"):
        first.merge(BoundaryScoreAccumulator())
    first.reset()
    with pytest.raises(ValueError, match="nothing to score"):
        first.compute()


def test_the_result_prints_its_settings_and_scores():
    text = str(score(TRUTH, SOFT, n_thresholds=9))
    assert "1 image within 1.41 px (n_thresholds=9, nms=False)" in text
    assert "ODS  0.8000  1.0000     0.6667     0.2000" in text


def test_annotators_are_scored_against_each_other():
    scores = human_boundary_scores([[TRUTH, Boundaries(lines(20))], TRUTH])
    assert (scores.ods_recall, scores.ods_precision) == pytest.approx((2 / 3, 2 / 3))
    with pytest.raises(ValueError, match="two annotators"):
        human_boundary_scores([TRUTH])


class Shifter(BaseEstimator):
    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, X, y):
        return self

    def predict(self, X):
        return [np.roll(image, self.shift, axis=0) for image in X]


def test_scorers_drive_a_grid_search():
    scoring = {name: boundary_scorer(name) for name in ("ods", "ois", "ap", "r50")}
    search = GridSearchCV(
        Shifter(), {"shift": [0, 7]}, scoring=scoring, refit="ods", cv=2
    )
    search.fit([np.roll(SOFT, -7, axis=0)] * 2, [[TRUTH], [TRUTH, TRUTH]])
    assert search.best_params_ == {"shift": 7}
    assert search.cv_results_["mean_test_ap"][1] == score(TRUTH, SOFT, nms=True).ap


@pytest.mark.parametrize(
    ("folder", "source", "read"),
    [
        ("test_1", "ucm2", io.read_ucm),
        ("test_2", "png", io.read_edge_map),
        ("test_3", "segs", io.read_segmentations),
        ("test_4", "segs", io.read_segmentations),
    ],
)
def test_scores_equal_berkeleys(data_dir, folder, source, read):
    root = data_dir / "berkeley-bench"
    pairs = io.pair_files(root / source, root / "groundTruth")
    y = [io.read_annotations(truth) for _, truth in pairs]
    scores = boundary_scores(y, [read(path) for path, _ in pairs], n_thresholds=5)
    for name, table in scores.berkeley_tables().items():
        # Berkeley's matcher is random, which shows most in the rows of single images.
        tolerance = 0.002 if name == "eval_bdry_img.txt" else 0.001
        assert_allclose(
            table, np.loadtxt(root / folder / name, ndmin=2), rtol=0, atol=tolerance
        )


def test_hed_scores_as_published(data_dir):
    accumulator = BoundaryScoreAccumulator()
    truths = data_dir / "BSDS500/data/groundTruth/test"
    for edges, truth in io.pair_files(data_dir / "hed-maps", truths):
        accumulator.update(io.read_annotations(truth), io.read_edge_map(edges))
    scores = accumulator.compute()
    assert_allclose(
        [scores.ods, scores.ois, scores.ap], [0.7888, 0.8058, 0.81], atol=0.001
    )


def test_the_published_thinning_gives_the_published_scores(data_dir):
    truths = data_dir / "BSDS500/data/groundTruth/test"
    pairs = io.pair_files(data_dir / "unthinned-maps", truths, allow_extra=True)
    y = [io.read_annotations(truth) for _, truth in pairs]
    maps = [io.read_edge_map(edges) for edges, _ in pairs]
    scores = boundary_scores(y, maps, nms=True)
    assert_allclose(
        [scores.ods, scores.ois, scores.ap], [0.8062, 0.8237, 0.8391], atol=0.0005
    )
    ours = boundary_scores(y, [sedge.non_max_suppression(each) for each in maps])
    assert ours.ods > scores.ods - 0.001


def test_zeros_and_ones_among_8_bit_maps_are_ambiguous():
    truth = np.repeat([0, 1], 30)[:, None] * np.ones(60, int)
    strong, faint = np.zeros((2, 60, 60), np.uint8)
    strong[29], faint[10] = 200, 1
    with pytest.raises(ValueError, match=r"maps\[1\] is uint8.*--max-value 255"):
        boundary_scores([truth] * 2, [strong, faint])
    found = boundary_scores([truth] * 2, [strong / 255, faint / 255])
    assert (found.ods_precision, found.ods_recall) == (1, 0.5)
    assert sedge.metrics.boundary_scores([truth], [strong // 200]).ods == 1

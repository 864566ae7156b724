"""Tolerances, protocols and the other settings of the boundary benchmark."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sedge
from sedge import Boundaries, Regions
from sedge.metrics import boundary_scorer, boundary_scores, choose_tolerance

pytestmark = pytest.mark.filterwarnings("error")

ROWS, COLUMNS = np.indices((300, 400))
LINE = Boundaries(ROWS == 100)


def score(truth, edges, **settings):
    return boundary_scores([truth], [edges], **settings)


def mosaic(seed, side=640, width=12):
    seeds = np.random.default_rng(seed).random((side, side)) < 1 / width**2
    nearest = ndimage.distance_transform_edt(
        ~seeds, return_distances=False, return_indices=True
    )
    return Regions(nearest[0] * side + nearest[1])


def test_a_tolerance_in_pixels_is_obeyed_and_stated():
    assert score(LINE, ROWS == 107, tolerance=6.9).ods == 0
    scores = score(LINE, ROWS == 107, tolerance=7)
    assert (scores.ods, scores.tolerance, scores.to_dict()["tolerance"]) == (1, 7, 7)
    assert "within 7 px" in str(scores)


def test_the_default_tolerance_is_at_least_a_diagonal_step():
    truth, edges = np.zeros((2, 30, 30), bool)
    truth[10, 10] = edges[11, 11] = True
    assert score(Boundaries(truth), edges).ods == 1
    assert score(Boundaries(truth), edges, max_distance=0.0075).ods == 0
    both = boundary_scores([Boundaries(truth), LINE], [edges, ROWS == 100])
    assert "within 1.41 to 3.75 px" in str(both)


def test_a_default_that_spans_whole_cells_asks_for_a_value():
    truth, unrelated = mosaic(0), mosaic(1)
    with pytest.raises(ValueError, match=r"6\.8 px for y_true\[0\].*tolerance="):
        score(truth, unrelated)
    assert score(truth, unrelated, protocol="bsds500").ods > 0.9
    chosen = score(truth, unrelated, tolerance="auto")
    assert chosen.tolerance == choose_tolerance(truth)
    assert chosen.ods < 0.5


def test_small_objects_far_apart_count_as_cells():
    rows, columns = np.indices((1200, 1600))
    discs = np.hypot(rows % 200 - 100, columns % 200 - 100) < 3
    assert choose_tolerance(Regions(discs)) < 2


def test_the_spacing_is_that_of_the_labelled_part():
    labels = mosaic(0).array
    ignore = np.indices(labels.shape)[0] > 100
    assert choose_tolerance(Regions(labels, ignore)) < 2


def test_a_chosen_tolerance_is_stricter_than_an_accepted_one():
    truth, unrelated = mosaic(0, width=32), mosaic(1, width=32)
    assert score(truth, unrelated).ods > 0.5
    assert score(truth, unrelated, tolerance="auto").ods < 0.45


@pytest.mark.parametrize(
    ("protocol", "pixels"),
    [("bsds500", 3.75), ("NYUD", 5.5), ("biped", 3.75), ("multicue", 3.75)],
)
def test_protocols_set_the_tolerance(protocol, pixels):
    scores = score(LINE, ROWS == 105, protocol=protocol)
    assert scores.tolerance == pytest.approx(pixels)
    assert scores.ods == (pixels > 5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": 2, "max_distance": 0.01}, "not both"),
        ({"tolerance": 0.0075}, "max_distance=0.0075"),
        ({"tolerance": "wide"}, "auto"),
        ({"tolerance": 201}, "at most 200"),
        ({"protocol": "coco"}, "bsds500"),
        ({"protocol": "nyud", "tolerance": 2}, "Leave out"),
        ({"nms_reach": 2}, "nms=True"),
        ({"nms": True, "nms_multiplier": 0.5}, "nms_multiplier"),
        ({"thin_truth": "no"}, "thin_truth"),
    ],
)
def test_conflicting_or_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        score(LINE, ROWS == 100, **settings)


def test_thick_truth_and_thick_detections_can_be_left_so():
    thick = np.abs(ROWS - 100) <= 1
    assert score(Boundaries(thick), ROWS == 100, thin_truth=False).ods_recall == 1 / 3
    assert score(LINE, thick, thin=False).ods_precision == 1 / 3


def test_the_recorded_settings_give_the_result_again():
    edges = np.random.default_rng(0).random(ROWS.shape)
    scores = score(LINE, edges, protocol="nyud", n_thresholds=5, nms=True, nms_reach=2)
    assert_array_equal(score(LINE, edges, **scores.settings).counts, scores.counts)
    thinned = sedge.published_thinning(edges, reach=2)
    by_hand = score(LINE, thinned, max_distance=0.011, n_thresholds=5, nms=False)
    assert_array_equal(by_hand.counts, scores.counts)


def test_selected_images_score_as_they_would_alone():
    maps = [0.5 * (ROWS == 100), 0.8 * (ROWS == 200), 0.3 * (ROWS % 100 == 1)]
    selected = boundary_scores([LINE] * 3, maps).select([2, 2, 0])
    alone = boundary_scores([LINE] * 3, [maps[2], maps[2], maps[0]])
    assert selected.to_dict() == alone.to_dict()


def test_a_binary_maps_ap_is_explained():
    assert "one point" in str(score(LINE, ROWS == 100))
    assert "one point" not in str(score(LINE, (ROWS == 100) * COLUMNS / 400))


def test_the_rim_of_a_hole_in_a_hierarchy_is_no_detection():
    ucm = np.zeros((601, 801))
    ucm[202] = 0.5
    ucm[400:411, 400:411] = 1
    ucm[402:410:2, 401:410] = ucm[401:410, 402:410:2] = 0
    assert score(LINE, ucm).ods_precision == 1


@pytest.mark.parametrize("name", ["se", "refined-fast", "canny"])
def test_score_and_scorer_agree(name):
    image = data.astronaut()[:96, 150:278]
    X, y = [image], [Regions(ndimage.gaussian_filter(image[..., 0], 3) > 128)]
    model = sedge.CannyDetector() if name == "canny" else sedge.load_pretrained(name)
    expected = boundary_scores(y, [model.detect(image, nms=True)], nms=False)
    assert model.score(X, y) == expected.ods > 0
    for wrapped in model, FrozenEstimator(model), make_pipeline("passthrough", model):
        scores = boundary_scorer(["ods", "ap"])(wrapped, X, y)
        assert scores == {"ods": expected.ods, "ap": expected.ap}
    pipeline = make_pipeline(model, sedge.NonMaxSuppression())
    assert boundary_scorer()(pipeline, X, y) == pipeline.score(X, y)

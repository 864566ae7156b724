import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.metrics import variation_of_information
from sklearn.base import BaseEstimator
from sklearn.metrics import rand_score

import sedge
from sedge.metrics import RegionScoreAccumulator, region_scorer, region_scores

HALVES = np.repeat([[1, 2]], 20, axis=1).repeat(40, axis=0)
CURVES = ("covering", "pri", "vi", "gce", "lce")


def blobs(rng, shape=(18, 23), n_labels=5):
    noise = ndimage.gaussian_filter(rng.random((n_labels, *shape)), (0, 2, 2))
    return sedge.Regions(noise.argmax(axis=0))


def random_ucm(rng, shape=(18, 23)):
    ucm = np.zeros((2 * shape[0] + 1, 2 * shape[1] + 1))
    for cracks in ucm[2:-1:2, 1::2], ucm[1::2, 2:-1:2]:
        cracks[:] = rng.random(cracks.shape) ** 0.7
    return ucm


def plain_cut(ucm, threshold):
    is_open = ucm <= threshold
    is_open[::2, ::2] = False
    return ndimage.label(is_open)[0][1::2, 1::2]


def ious(first, second):
    return np.array(
        [
            [
                ((first == a) & (second == b)).sum()
                / ((first == a) | (second == b)).sum()
                for b in np.unique(second)
            ]
            for a in np.unique(first)
        ]
    )


def areas(labels):
    return np.unique(labels, return_counts=True)[1]


def plain_scores(truth, labels):
    truth, labels = truth.ravel(), labels.ravel()
    in_truth, in_labels = truth[:, None] == truth, labels[:, None] == labels
    split = (in_truth & ~in_labels).sum(1) / in_truth.sum(1)
    merged = (in_labels & ~in_truth).sum(1) / in_labels.sum(1)
    return {
        "covering": ious(truth, labels).max(1) @ areas(truth) / truth.size,
        "pri": rand_score(truth, labels),
        "vi": variation_of_information(truth, labels).sum(),
        "gce": min(split.mean(), merged.mean()),
        "lce": np.minimum(split, merged).mean(),
    }


@pytest.mark.parametrize("seed", range(3))
def test_hierarchy_scores_follow_the_definitions(seed):
    rng = np.random.default_rng(seed)
    annotators, ucm = [blobs(rng) for _ in range(2)], random_ucm(rng)
    truths = [each.array for each in annotators]
    scores = region_scores([annotators], [ucm], n_thresholds=4)
    cuts = [plain_cut(ucm, threshold) for threshold in (0.2, 0.4, 0.6, 0.8)]
    expected = [[plain_scores(truth, labels) for truth in truths] for labels in cuts]
    for name in CURVES:
        curve = [np.mean([each[name] for each in level]) for level in expected]
        assert_allclose(getattr(scores, name), curve, atol=1e-12)
    best = [
        np.max([ious(truth, labels).max(1) for labels in cuts], 0) @ areas(truth)
        for truth in truths
    ]
    assert scores.covering_best == pytest.approx(np.mean(best) / truths[0].size)
    labels = cuts[scores.covering.argmax()]
    reverse = np.max([ious(labels, truth).max(1) for truth in truths], 0)
    assert scores.per_image["reverse_covering"][0] == pytest.approx(
        reverse @ areas(labels) / labels.size
    )


def test_list_of_cuts_scores_as_its_hierarchy():
    rng = np.random.default_rng(0)
    y, ucm = [[blobs(rng), blobs(rng)]], random_ucm(rng)
    whole = region_scores(y, [ucm], n_thresholds=9)
    cuts = [plain_cut(ucm, threshold) for threshold in whole.thresholds]
    for given in cuts, np.stack(cuts):
        listed = region_scores(y, [given])
        assert_array_equal(listed.thresholds, np.arange(1, 10))
        for name in (*CURVES, "covering_best", "covering_ois"):
            assert_allclose(getattr(listed, name), getattr(whole, name), atol=1e-12)


@pytest.mark.parametrize(
    "labels",
    [HALVES, HALVES == 1, -HALVES, HALVES * 2**40, HALVES * 1.0, HALVES.tolist()],
)
def test_any_numbering_of_the_truth_is_perfect(labels):
    scores = region_scores([HALVES], [labels])
    assert (scores.covering_ods, scores.pri_ods, scores.vi_ods) == (1, 1, 0)


def test_refinements_have_no_consistency_error():
    each_alone = np.arange(HALVES.size).reshape(HALVES.shape)
    scores = region_scores([HALVES], [[each_alone, np.ones_like(HALVES)]])
    assert_array_equal([scores.gce, scores.lce], 0)
    assert_allclose(scores.covering, [1 / 800, 0.5])


def test_single_pixel():
    scores = region_scores([np.ones((1, 1), int)], [np.zeros((3, 3))])
    assert (scores.covering_ods, scores.pri_ods, scores.vi_ods) == (1, 1, 0)


def test_covering_weighs_annotators_and_pri_weighs_images():
    scores = region_scores([[HALVES] * 3, HALVES], [HALVES, np.ones_like(HALVES)])
    assert scores.covering_ods == pytest.approx((3 * 1 + 0.5) / 4)
    assert scores.vi_ods == pytest.approx(0.5)


def test_ignored_pixels_count_for_nothing():
    rng = np.random.default_rng(1)
    truth, ucm = blobs(rng).array, random_ucm(rng)
    ignore = rng.random(truth.shape) < 0.3
    nothing = sedge.Regions(truth, ignore=np.ones_like(ignore))
    y = [[sedge.Regions(truth, ignore=ignore), nothing]]
    scores = region_scores(y, [ucm], n_thresholds=1)
    for name, value in plain_scores(
        truth[~ignore], plain_cut(ucm, 0.5)[~ignore]
    ).items():
        assert getattr(scores, name)[0] == pytest.approx(value)
    with pytest.raises(ValueError, match="Every pixel"):
        region_scores([nothing], [ucm])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_boundary_at_the_threshold_is_open(dtype):
    ucm = np.zeros((81, 81), dtype)
    ucm[:, 40] = 51 if dtype == np.uint8 else 0.2
    assert_array_equal(region_scores([HALVES], [ucm]).vi[18:20], [0, 1])


def test_threads_change_nothing_and_results_are_json():
    rng = np.random.default_rng(2)
    y, ucms = [blobs(rng) for _ in range(4)], [random_ucm(rng) for _ in range(4)]
    scores = region_scores(y, ucms)
    plain = json.loads(json.dumps(scores.to_dict()))
    assert plain == region_scores(y, iter(ucms), n_jobs=2).to_dict()
    assert plain["vi_ois"] == scores.vi_ois
    assert f"{scores.covering_ods:.4f}" in str(scores)


def soft_edges():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((40, 40)), 2)
    return (noise - noise.min()) / np.ptp(noise)


@pytest.mark.parametrize(
    ("ucms", "message"),
    [
        ([soft_edges()], "looks like an edge map"),
        ([(255 * soft_edges()).astype(np.uint8)], "looks like an edge map"),
        ([np.eye(40, dtype=bool)], "looks like an edge map"),
        ([~(np.eye(40, dtype=np.uint8) * 255)], "looks like an edge map"),
        ([np.full((81, 81), 0.5)], "edges on its pixels"),
        ([np.pad(np.zeros((79, 79)), 1, constant_values=255)], "Divide by"),
        ([np.full((81, 81), np.nan)], "NaN"),
        ([np.zeros((79, 81))], r"ucms\[0\] has shape \(79, 81\)"),
        ([[HALVES, HALVES[1:]]], r"ucms\[0\]\[1\] has shape"),
        ([np.ma.masked_equal(HALVES, 1)], "every pixel"),
        ([[]], "is empty"),
        ([], "is empty"),
        (HALVES, "For one image"),
        ([HALVES, HALVES], "1 items for 2 images"),
    ],
)
def test_bad_predictions_are_named(ucms, message):
    with pytest.raises(ValueError, match=message):
        region_scores([HALVES], ucms)


def test_narrow_regions_can_be_declared():
    lines = sedge.Regions(np.eye(40, dtype=bool))
    assert region_scores([lines], [lines]).covering_ods == 1


@pytest.mark.parametrize("other", [np.zeros((81, 81)), [HALVES, HALVES]])
def test_kinds_cannot_be_mixed(other):
    with pytest.raises(ValueError, match="same number"):
        region_scores([HALVES, HALVES], [HALVES, other])


def test_outlines_are_no_truth_for_regions():
    with pytest.raises(ValueError, match="need regions as truth"):
        region_scores([sedge.Boundaries(np.eye(40))], [HALVES])


def test_scorers_rank_higher_as_better():
    class Echo(BaseEstimator):
        def predict(self, X):
            return X

    one_region = [np.ones_like(HALVES)]
    assert region_scorer()(Echo(), one_region, [HALVES]) == 0.5
    assert region_scorer("vi")(Echo(), one_region, [HALVES]) == -1
    with pytest.raises(ValueError, match="n_thresholds"):
        region_scorer(n_thresholds=0)


@pytest.mark.parametrize(
    ("folder", "inputs"), [("test_1", "ucm2"), ("test_4", "segs"), ("test_5", "segs")]
)
def test_agrees_with_berkeley(data_dir, folder, inputs):
    bench = data_dir / "berkeley-bench"
    read = sedge.io.read_ucm if inputs == "ucm2" else sedge.io.read_segmentations
    paths = sorted((bench / "groundTruth").glob("*.mat"))
    scores = region_scores(
        [sedge.io.read_annotations(path) for path in paths],
        [read(bench / inputs / path.name) for path in paths],
        n_thresholds=5,
    )
    tables = scores.berkeley_tables()
    assert len(tables) == 5
    for name, table in tables.items():
        expected = np.loadtxt(bench / folder / name, ndmin=2)
        assert_allclose(table, expected, rtol=0, atol=1e-5, err_msg=name)


def test_one_image_at_a_time_gives_the_same_scores():
    rng = np.random.default_rng(3)
    y, ucms = [blobs(rng) for _ in range(3)], [random_ucm(rng) for _ in range(3)]
    first, second = (RegionScoreAccumulator(n_thresholds=9) for _ in range(2))
    for accumulator, truth, ucm in zip([first, second, second], y, ucms, strict=True):
        accumulator.update(truth, ucm)
    first.merge(second)
    assert first.compute().to_dict() == region_scores(y, ucms, n_thresholds=9).to_dict()
    with pytest.raises(ValueError, match="same number"):
        first.update(y[0], y[0])
    with pytest.raises(ValueError, match="same n_thresholds"):
        first.merge(RegionScoreAccumulator())
    assert len(first) == 3
    first.reset()
    with pytest.raises(ValueError, match="nothing to score"):
        first.compute()


def test_many_regions_of_one_pixel_are_no_edge_map():
    labels = np.arange(1600, dtype=np.uint16).reshape(40, 40)
    assert region_scores([HALVES], [labels]).covering_ods == pytest.approx(1 / 800)


def test_reverse_covering_weighs_a_segment_by_its_largest_labelled_area():
    labels = np.array([[0, 0, 0, 0, 1, 1]])
    whole = sedge.Regions([[0, 0, 1, 1, 2, 2]])
    part = sedge.Regions(labels, ignore=labels == 0)
    for annotators in [whole, part], [part, whole]:
        [row] = region_scores([annotators], [labels]).per_image
        assert row["reverse_covering"] == pytest.approx((4 * 0.5 + 2 * 1) / 6)


def test_every_covering_weighs_images_by_their_pixels():
    y, labels = [[[0, 1]], [[0] * 6]], [[[0, 0]], [[0] * 6]]
    scores = region_scores(y, labels)
    assert scores.covering_ods == scores.covering_ois == scores.covering_best == 7 / 8

"""Object scores, against scikit-image and a plain version."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from skimage.metrics import adapted_rand_error, variation_of_information
from sklearn.base import BaseEstimator

from sedge import Objects, Regions, Volume
from sedge.metrics import object_scorer, object_scores, region_scores


def cells(shape, seed, n_cells=12):
    """Return true cells, and found ones of which some are moved, lost or invented."""
    rng = np.random.default_rng(seed)
    centres = rng.integers(0, shape, (n_cells + 2, len(shape)))
    moved = np.clip(centres + rng.integers(-1, 2, centres.shape), 0, min(shape) - 1)
    maps = []
    for points in centres[2:], moved[:-2]:
        seeds = np.zeros(shape, int)
        seeds[tuple(points.T)] = rng.permutation(1000)[:n_cells] + 1
        distance, at = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
        maps.append(np.where(distance < 6, seeds[tuple(at)], 0))
    return maps


def plain_matches(truth, found, threshold):
    """Return the IoUs of the most matches, and the two counts of objects."""
    trues, founds = ([m == i for i in np.unique(m[m != 0])] for m in (truth, found))
    ious = np.array([[(t & f).sum() / (t | f).sum() for f in founds] for t in trues])
    chosen = ious[linear_sum_assignment(ious >= threshold, maximize=True)]
    return chosen[chosen >= threshold], len(trues), len(founds)


@pytest.mark.parametrize("shape", [(40, 40), (16, 16, 16)])
@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_a_plain_version_and_scikit_image(shape, seed):
    truth, found = cells(shape, seed)
    scores = object_scores(truth, found, thresholds=[0.05, 0.3, 0.5, 0.7])
    curves = zip(scores.thresholds, scores.f1_curve, scores.jaccard_curve, strict=True)
    for threshold, f1, jaccard in curves:
        ious, n_true, n_found = plain_matches(truth, found, threshold)
        assert f1 == pytest.approx(2 * len(ious) / (n_true + n_found))
        assert jaccard == pytest.approx(len(ious) / (n_true + n_found - len(ious)))
    ious, n_true, n_found = plain_matches(truth, found, 0.5)
    assert 0 < scores.f1 == scores.f1_curve[2] < 1
    assert_allclose(
        [scores.precision, scores.recall, scores.matched_iou],
        [len(ious) / n_found, len(ious) / n_true, ious.mean()],
    )
    assert_allclose(scores.panoptic_quality, 2 * ious.sum() / (n_true + n_found))
    assert_allclose(scores.rand_error, adapted_rand_error(truth, found)[0])
    parts = variation_of_information(truth, found, ignore_labels=[0])
    assert_allclose([scores.vi_split, scores.vi_merge, scores.vi], [*parts, sum(parts)])


def test_an_object_cut_in_half_is_one_match_and_one_bit_of_splitting():
    scores = object_scores([[1, 1, 1, 1]], [[1, 1, 2, 2]])
    assert (scores.n_true, scores.n_found, scores.n_matched) == (1, 2, 1)
    assert (scores.vi_split, scores.vi_merge, scores.matched_iou) == (1, 0, 0.5)


def test_counts_are_pooled_and_errors_averaged_over_images_with_objects():
    empty = np.zeros((5, 5), int)
    pairs = [cells((30, 30), 0), cells((12, 12, 12), 1, 4), (empty, empty + 1)]
    truths, founds = zip(*pairs, strict=True)
    scores = object_scores(iter(truths), founds, n_jobs=2)
    alone = [object_scores(*pair) for pair in pairs]
    assert scores.n_found == sum(each.n_found for each in alone)
    assert scores.f1 == 2 * scores.n_matched / (scores.n_true + scores.n_found)
    assert_allclose(scores.per_image["f1"], [each.f1 for each in alone])
    assert_allclose(scores.vi, (alone[0].vi + alone[1].vi) / 2)
    plain = json.loads(json.dumps(scores.to_dict(), allow_nan=False))
    assert plain["per_image"][2]["vi_split"] is None
    assert f"{scores.f1:.4f}" in repr(scores)


def test_nothing_found_scores_0_unless_there_is_nothing_to_find():
    truth, empty = cells((20, 20), 0)[0], np.zeros((20, 20), int)
    assert object_scores(truth, empty).f1 == object_scores(empty, truth).f1 == 0
    assert object_scores(empty, empty).panoptic_quality == 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: ids.astype(np.uint64) * 2**50,
        lambda ids: ids.astype(np.float32),
        lambda ids: -ids,
        np.asfortranarray,
        np.ndarray.tolist,
    ],
)
def test_ids_and_their_types_do_not_matter(convert):
    truth, found = cells((30, 30), 0)
    expected = object_scores(truth, found).per_image.tolist()
    got = object_scores(convert(truth), convert(found)).per_image.tolist()
    assert_allclose(got, expected)


def test_a_binary_mask_holds_one_object_per_piece():
    mask = np.array([[255, 0, 0], [0, 255, 255]], np.uint8)
    assert object_scores(mask, [[1, 0, 0], [0, 2, 2]]).n_matched == 2
    assert object_scores([[1, 0, 0], [0, 2, 2]], mask > 0).n_matched == 2


def test_annotations_are_scored_as_they_were_drawn():
    truth, found = cells((16, 16, 16), 0)
    truth[:, 8] = 0  # a wall, which Objects closes for detectors
    expected = object_scores(truth, found).to_dict()
    assert object_scores(Objects(truth), Volume(found)).to_dict() == expected
    assert object_scores([[Objects(truth)]], [found]).to_dict() == expected


def test_objects_on_unlabelled_pixels_are_not_false():
    truth = np.ma.masked_equal([[1, 1, 2, 0, 9, 9, 9, 9, 0, 0]], 9)
    scores = object_scores(truth, [[5, 5, 6, 7, 7, 7, 8, 4, 4, 4]])
    assert (scores.n_true, scores.n_found, scores.n_matched) == (2, 3, 2)
    assert object_scores(np.ma.masked_all((2, 2), int), np.eye(2)).n_found == 0


def test_ignoring_zero_is_clearing_the_result_there():
    truth, found = cells((40, 40), 1)
    cleared = object_scores(truth, np.where(truth == 0, 0, found))
    assert object_scores(truth, found, ignore_zero=True).to_dict() == cleared.to_dict()
    assert cleared.mean_f1 > object_scores(truth, found).mean_f1


@pytest.mark.parametrize(
    ("truth", "found", "options", "message"),
    [
        (np.ones((2, 3)), np.ones((3, 2)), {}, "transposed"),
        (np.ones((2, 3)), np.full((2, 3), 0.5), {}, "labels must hold a whole"),
        ([np.eye(3)] * 2, np.ones((2, 3, 3)), {}, r"list\(stack\)"),
        (np.ones(3), np.ones(3), {}, r"\(H, W\) or \(Z, H, W\)"),
        (Regions(np.eye(3)), np.eye(3), {}, "do not outline objects"),
        ("truth.png", np.eye(3), {}, "Read files"),
        (np.eye(3), np.eye(3), {"thresholds": [50]}, "at most 1"),
    ],
)
def test_bad_input_is_refused(truth, found, options, message):
    with pytest.raises(ValueError, match=message):
        object_scores(truth, found, **options)


def test_a_scorer_negates_errors():
    class Echo(BaseEstimator):
        def predict(self, X):
            return X

    truth, found = cells((30, 30), 0)
    scores = object_scores(truth, found)
    assert object_scorer()(Echo(), [found], [truth]) == scores.f1
    assert object_scorer("vi")(Echo(), [found], [truth]) == -scores.vi


def test_a_picture_in_colours_is_no_volume():
    ids = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 0, 2, 2, 2]])
    colours = np.uint8([[0, 0, 0], [1, 9, 5], [7, 3, 5]])[ids]
    assert object_scores(colours, colours).n_true == 2
    assert object_scores(colours, ids).panoptic_quality == 1


def test_the_scores_of_images_refuse_a_volume():
    ids = np.arange(5 * 6 * 7).reshape(5, 6, 7) // 50
    with pytest.raises(ValueError, match="objects of a volume"):
        region_scores([Objects(ids)], [ids[0]])


def test_the_nodata_value_of_a_volume_is_no_object():
    labels = np.zeros((4, 12, 12), np.uint8)
    labels[:, :3], labels[:, 5:8] = 1, 2
    with_gap = labels.copy()
    with_gap[:, 10:] = 255
    volume = Volume(with_gap, nodata=255)
    assert object_scores(volume, labels).f1 == object_scores(labels, volume).f1 == 1

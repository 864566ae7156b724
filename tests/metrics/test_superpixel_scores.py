import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import binary_dilation
from skimage.segmentation import find_boundaries

import sedge
from sedge.metrics import superpixel_scores


def cells(seed, count, shape=(150, 190)):
    """Label each pixel by the nearest of some random points."""
    points = np.random.default_rng(seed).uniform(0, shape, (count, 2))
    return (
        np.linalg.norm(np.indices(shape).T[..., None, :] - points, axis=3).argmin(2).T
    )


def plain_scores(truth, labels):
    is_near = binary_dilation(find_boundaries(labels), np.ones((3, 3)))
    leaked = 0
    for label in np.unique(labels):
        _, inside = np.unique(truth[labels == label], return_counts=True)
        leaked += np.minimum(inside, inside.sum() - inside).sum()
    return is_near[find_boundaries(truth)].mean(), leaked / labels.size


def test_each_image_takes_its_worst_annotator():
    truths, labels = [cells(0, 3), cells(1, 9), cells(2, 5)], cells(3, 30)
    recalls, errors = np.transpose([plain_scores(truth, labels) for truth in truths])
    scores = superpixel_scores([truths, truths[0]], [labels, 7 * labels], n_jobs=2)
    assert_allclose(scores.per_image["recall"], [recalls.min(), recalls[0]])
    assert_allclose(scores.undersegmentation_error, (errors.max() + errors[0]) / 2)
    assert scores.n_superpixels == 30
    assert "n_superpixels=30" in repr(scores)


def test_compactness_of_squares_and_stripes():
    squares = np.arange(6).reshape(2, 3).repeat(4, 0).repeat(4, 1)
    stripes = np.indices(squares.shape)[0] // 2
    scores = superpixel_scores([0 * squares] * 2, [squares, stripes])
    assert_allclose(
        scores.per_image["compactness"], [np.pi / 4, 4 * np.pi * 24 / 28**2]
    )
    assert scores.recall == 1


def test_ignored_pixels_count_for_nothing():
    labels = np.broadcast_to(np.arange(60) // 30, (40, 60))
    truth, ignore = labels + 1, np.zeros(labels.shape, bool)
    truth[:20, :20], ignore[:20, :20] = 9, True
    scores = superpixel_scores([sedge.Regions(truth, ignore)], [labels])
    assert (scores.recall, scores.undersegmentation_error) == (1, 0)
    assert superpixel_scores([truth], [labels]).recall < 1


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones((4, 5), int), r"pass \[labels\]"),
        ([np.ones((5, 4), int)], r"labels\[0\] has shape \(5, 4\)"),
        ([np.full((4, 5), 0.5)], "looks like an edge map"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        superpixel_scores([np.ones((4, 5), int)], labels)

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.linalg import orthogonal_procrustes
from skimage.measure import label

import sedge
from sedge.segmentation import cut, normalized_cut, ultrametric_contour_map
from sedge.segmentation._normalized_cut import _discretize


def terrain(seed, shape=(40, 50)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5)
    return (noise - noise.min()) / np.ptp(noise) * 0.3


@pytest.mark.parametrize("n_regions", [1, 2, 5, 12])
def test_regions_are_connected_and_as_many_as_asked(n_regions):
    ucm = ultrametric_contour_map(terrain(n_regions))
    labels = normalized_cut(ucm, n_regions)
    assert (labels.dtype, labels.max()) == (np.int32, n_regions)
    assert_array_equal(label(labels, connectivity=1), labels)
    finest = cut(ucm, threshold=0)
    assert np.unique([finest.ravel(), labels.ravel()], axis=1).shape[1] == finest.max()


def test_quadrants_are_found_among_clutter():
    quadrants = np.kron([[1, 2], [3, 4]], np.ones((20, 25), int))
    lines = sedge.Regions(quadrants).boundaries()
    edges = np.maximum(terrain(0) / 10, 0.5 * lines)
    labels = normalized_cut(ultrametric_contour_map(edges), 4)
    assert_array_equal(labels[~lines], quadrants[~lines])


def test_an_even_split_beats_a_stronger_speck():
    ucm = np.zeros((81, 121))
    ucm[:, 60] = 0.12
    ucm[20:29, [20, 28]] = ucm[[20, 28], 20:29] = 0.14
    assert np.bincount(cut(ucm, n_regions=2).ravel())[2] == 16
    assert_array_equal(np.bincount(normalized_cut(ucm, 2).ravel()), [0, 1200, 1200])


def test_no_further_rotation_changes_the_clusters():
    vectors = np.random.default_rng(0).random((80, 3))
    clusters = _discretize(vectors, np.ones(80))
    rows = np.column_stack([np.ones(80), (vectors - vectors.mean(0)) / vectors.std(0)])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rotation, _ = orthogonal_procrustes(rows, np.eye(4)[clusters])
    assert_array_equal((rows @ rotation).argmax(axis=1), clusters)


def test_a_coarse_hierarchy_gives_the_regions_that_it_has():
    assert_array_equal(normalized_cut(np.zeros((5, 7)), 3), np.ones((2, 3)))


@pytest.mark.parametrize("n_regions", [0, 66, 2.5])
def test_bad_numbers_are_named(n_regions):
    with pytest.raises(ValueError, match="n_regions must"):
        normalized_cut(np.zeros((5, 5)), n_regions)

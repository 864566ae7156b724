"""The public features read images as the detectors do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

from sedge import Raster, features

POINTS = np.array([(3, 4), (20, 25), (30, 41), (47, 10)])

each_function = pytest.mark.parametrize(
    "measure",
    [
        features.lab_levels,
        features.texton_map,
        lambda image: features.learn_textons([image], 4, random_state=0),
        lambda image: features.boundary_cues(image, textons=4),
        lambda image: features.boundary_cues_at(image, POINTS, [0, 1, 2, 3], textons=4),
    ],
    ids=["lab", "texton_map", "learn_textons", "cues", "cues_at"],
)


@pytest.fixture(scope="module")
def picture():
    return data.astronaut()[:288:6, :360:6]


@each_function
def test_eight_bits_in_any_container(measure, picture):
    for image in Image.fromarray(picture), Raster(picture), np.ma.masked_array(picture):
        assert_array_equal(measure(image), measure(picture))


@each_function
def test_one_scene_at_any_depth(measure, picture):
    deep = [picture.astype(np.uint16) << n_bits for n_bits in (2, 4, 6, 8)]
    first, *others = map(measure, [*deep, picture / 4096])
    for other in others:
        assert_array_equal(other, first)


def test_twelve_bits_with_a_hot_pixel_give_the_cues_of_eight(picture):
    deep = picture.astype(np.uint16) * 16
    deep[5, 5] = 65535
    found, expected = (
        features.boundary_cues(image, cues=["brightness", "colour"])
        for image in (deep, picture)
    )
    assert np.abs(found - expected).mean() < 0.1 * expected.mean()


def test_a_given_range_replaces_the_measured_one(picture):
    dim = picture // 4
    declared = Raster(dim.astype(np.uint16) * 16, value_range=(0, 255 * 16))
    assert_array_equal(features.lab_levels(declared), features.lab_levels(dim))


def test_missing_pixels_make_no_gradient():
    image = np.full((50, 60), 200, np.uint8)
    image[15:35, 20:45] = 0
    assert features.boundary_cues(image).max() > 0.5
    holed = Raster(image, nodata=0)
    assert_allclose(features.boundary_cues(holed), 0, atol=1e-6)
    assert not features.boundary_cues_at(holed, POINTS, np.zeros(4)).any()


def test_nothing_is_measured_or_learned_at_missing_pixels():
    noise = np.random.default_rng(0).integers(256, size=(50, 60), dtype=np.uint8)
    missing = np.indices(noise.shape)[1] > 20
    holed = np.ma.masked_array(noise, missing)
    assert not features.boundary_cues(holed)[missing].any()
    found = features.boundary_cues_at(holed, POINTS, np.zeros(4))
    assert_array_equal(found.any(axis=1), [True, False, False, True])
    # The smooth filling would get a texton of its own, near 0.
    centres = features.learn_textons([holed], 8, random_state=0)
    assert np.linalg.norm(centres, axis=1).min() > 0.05

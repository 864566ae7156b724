import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage import color, data

from sedge import features
from sedge._imaging import _filters


@pytest.fixture(scope="module")
def photo():
    return data.astronaut()[60:130, 150:241]


def test_lab_levels_match_scikit_image():
    rgb = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    rgb[0, :3] = [0, 0, 0], [255, 255, 255], [0, 0, 255]
    expected = (color.rgb2lab(rgb) + np.array([0, 73, 73])) / [100, 168, 168] * 255
    assert_allclose(features.lab_levels(rgb), expected.clip(0, 255), atol=0.9)


def test_grey_has_no_colour_gradient(photo):
    assert not features.boundary_cues(photo[..., 0], cues=["colour"]).any()


@pytest.mark.parametrize("width", [5, 64, 100])
def test_correlate(instruction_set, width):
    rng = np.random.default_rng(0)
    plane = rng.random((7, width + 4), np.float32)
    kernel = rng.random((3, 5), np.float32) * (rng.random((3, 5)) > 0.3)
    expected = ndimage.correlate(plane, kernel)[1:-1, 2:-2]
    assert_allclose(_filters.correlate(plane, kernel), expected, rtol=1e-5)


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_enlarging_is_bilinear(instruction_set, factor):
    plane = np.random.default_rng(0).random((4, 30), np.float32)
    expected = ndimage.zoom(plane, factor, order=1, mode="nearest", grid_mode=True)
    out = np.ones_like(expected)
    _filters.add_enlarged(plane, factor, out)
    assert_allclose(out, expected + 1, rtol=1e-6)


def test_textons_are_the_nearest_centres(instruction_set, photo):
    centres = features.learn_textons([photo], 9, random_state=0)
    grey = photo @ [0.299, 0.587, 0.114] / 255
    responses = np.dstack(
        [ndimage.correlate(grey, f) for f in features.texton_filters()]
    )
    distances = cdist(responses.reshape(-1, 13), centres)
    labels = features.texton_map(photo, centres).ravel()
    assert_allclose(
        distances[np.arange(len(labels)), labels], distances.min(1), atol=1e-5
    )
    assert len(np.unique(labels)) == 9


def test_texton_filters_are_normalised():
    filters = features.texton_filters()
    assert_allclose(filters.sum(axis=(1, 2)), 0, atol=1e-5)
    assert_allclose(np.abs(filters).sum(axis=(1, 2)), 1, atol=1e-5)


def test_only_texture_separates_stripes_of_equal_brightness():
    rows, columns = np.indices((60, 80))
    image = np.where(columns < 40, rows // 2 % 2, columns // 2 % 2) * 0.5 + 0.25
    brightness, _, _, texture = features.boundary_cues(image)[30, :, 4].T
    assert abs(texture.argmax() - 39.5) <= 2
    assert texture.max() > 0.6 > 0.2 > brightness.max()


def test_cues_follow_their_names_at_points_too(photo):
    options = {"cues": ("texture", "brightness", "colour"), "radii": (3, 6)}
    names = features.cue_names(**options)
    assert names == ["textons 3", "textons 6", "L 2", "L 3", "a 3", "a 6", "b 3", "b 6"]
    dense = features.boundary_cues(photo, smoothing=None, **options)
    assert dense.shape == (*photo.shape[:2], 8, len(names))
    points = np.argwhere(photo[..., 0] % 9 == 0)
    bins = np.arange(len(points)) % 8
    sparse = features.boundary_cues_at(photo, points, bins * np.pi / 8, **options)
    assert_allclose(sparse, dense[*points.T, bins], atol=1e-6)


def test_energy_and_other_distances_at_points_too(photo):
    options = {"cues": ("energy", "colour"), "radii": (5, 6)}
    assert features.cue_names(**options)[:3] == ["energy 3", "energy 3", "a 5"]
    options |= {"distance": "emd", "kernel_width": 2}
    dense = features.boundary_cues(photo, smoothing=None, **options)
    points = np.argwhere(photo[..., 0] % 9 == 0)
    bins = np.arange(len(points)) % 8
    sparse = features.boundary_cues_at(photo, points, (bins - 8) * np.pi / 8, **options)
    assert_allclose(sparse, dense[*points.T, bins], atol=1e-6)


def test_dtypes_and_layouts_agree(photo):
    expected = features.boundary_cues(photo)
    for same in photo / 255, photo * np.uint16(257), np.asfortranarray(photo):
        assert_array_equal(features.boundary_cues(same, n_jobs=2), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cues": "colour"}, "sequence"),
        ({"cues": ["colour", "colour"]}, "distinct"),
        ({"cues": ["depth"]}, "brightness"),
        ({"radii": [0]}, "at least 1"),
        ({"textons": 300}, "at most 256"),
        ({"textons": np.zeros((4, 3))}, "learn_textons"),
        ({"smoothing": "gaussian"}, "parabola"),
    ],
)
def test_bad_options(photo, options, message):
    with pytest.raises(ValueError, match=message):
        features.boundary_cues(photo, **options)

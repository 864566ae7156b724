"""Scenes that a sample can miss, gaps in noisy images, and values unlike training."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import sedge
from sedge import Raster
from sedge.cli import main
from sedge.segmentation import Segmenter

PHOTO = data.astronaut()[:192:3, 120:360:3]
GREY = PHOTO[..., 1].astype(np.uint16) * 4
HOLE = np.zeros(GREY.shape, bool)
HOLE[:, :30] = True
LABELS = np.kron(np.arange(20).reshape(4, 5), np.ones((16, 16), int))
TILES = (LABELS * 7 % 20 * 30 + 200).astype(np.uint16)


@pytest.fixture(scope="module")
def shipped():
    return sedge.load_pretrained()


def fit(image):
    model = sedge.StructuredEdgeDetector(1, n_patches=500, random_state=0)
    return model.fit([image], [LABELS])


def test_the_end_of_noise_is_no_edge(shipped):
    noise = np.random.default_rng(0).normal(90, 15, HOLE.shape).astype(np.uint8)
    image = Raster(noise, missing=HOLE, value_range=(0, 255))
    assert shipped.detect(image).max() < 0.1


@pytest.mark.parametrize("background", [0, np.nan])
def test_content_between_the_sampled_blocks_is_measured(background):
    image = np.full((900, 900), background, np.float32)
    image[20:35, 20:50], image[35:50, 20:50] = 0.001, 0.002
    assert sedge.level_exposure(image)[40, 30] > 0.9


def test_a_tiny_unit_is_not_taken_for_bytes():
    canny = sedge.CannyDetector()
    assert_allclose(canny.detect(GREY * 1e-11), canny.detect(GREY), atol=1e-3)


def test_a_saturated_patch_does_not_darken_a_narrow_image():
    image = GREY.copy()
    image[:5, :5] = 65535
    assert sedge.measure_exposure([image]).brightest <= GREY.max()


def test_a_dropped_frame_does_not_set_the_exposure():
    page = GREY + np.uint16(5000)
    assert sedge.measure_exposure([0 * page, page]) == sedge.measure_exposure([page])


def test_one_band_is_enough_only_for_a_reserved_value():
    pixels = np.array([[[-999, 5], [0, 5], [0, 0]]], np.int16)
    assert Raster(pixels, nodata=-999).find_missing().tolist() == [[1, 0, 0]]
    assert Raster(pixels, nodata=0).find_missing().tolist() == [[0, 0, 1]]


def test_the_least_float_need_not_be_spelled_in_full(shipped, tmp_path):
    image = np.where(HOLE, np.finfo(np.float32).min, GREY).astype(np.float32)
    np.save(tmp_path / "a.npy", image)
    words = ["detect", f"{tmp_path}/a.npy", "-o", f"{tmp_path}/e.npy"]
    assert main([*words, "--nodata", "-3.4e38"]) == 0
    expected = shipped.detect(Raster(image, missing=HOLE))
    assert_array_equal(np.load(tmp_path / "e.npy"), expected)


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_a_gap_in_an_unused_band_hides_nothing(shipped, tmp_path, dtype):
    bands = np.dstack([PHOTO, np.full(HOLE.shape, -1)]).astype(dtype)
    layout = {"photometric": "minisblack", "planarconfig": "contig"}
    tags = [(42113, "s", 0, "-1")]
    tifffile.imwrite(tmp_path / "a.tif", bands, extratags=tags, **layout)
    words = ["detect", f"{tmp_path}/a.tif", "-o", f"{tmp_path}/e.npy"]
    assert main([*words, "--channels", "0,1,2"]) == 0
    assert_array_equal(np.load(tmp_path / "e.npy"), shipped.detect(bands[..., :3]))


def test_a_remembered_range_does_not_clip_another_bit_depth():
    model = fit(Raster(TILES, value_range=(0, 1023)))
    with pytest.raises(ValueError, match="another bit depth"):
        model.detect(TILES * np.uint16(16))
    declared = Raster(TILES * np.uint16(16), value_range=(0, 1023 * 16))
    assert_allclose(model.detect(declared), model.detect(TILES))


def test_another_pedestal_is_refused():
    with pytest.raises(ValueError, match="knows only values"):
        fit(TILES).detect(TILES + np.uint16(1000))


def test_no_data_is_remembered_across_floats():
    image = np.where(HOLE, -999.0, TILES)
    model = fit(Raster(image.astype(np.float32), nodata=-999))
    assert_array_equal(model.find_missing(image), HOLE)


def test_truth_under_missing_pixels_is_not_scored(shipped):
    X, other = [Raster(TILES, missing=HOLE)], LABELS.copy()
    other[:, :16] = 0
    for model in shipped, Segmenter(shipped, threshold=0.1):
        assert model.score(X, [LABELS]) == pytest.approx(model.score(X, [other]))

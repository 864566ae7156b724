"""An image means the same to a detector, however it is stored."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import data

import sedge
from sedge import Raster

PHOTO = data.astronaut()[:200:2, 100:340:2]
HOLE = np.zeros(PHOTO.shape[:2], bool)
HOLE[:40, :50] = True

BIT_DEPTHS = {
    "8 in 16": lambda image: image.astype(np.uint16),
    "10": lambda image: image.astype(np.uint16) * 4,
    "12": lambda image: image.astype(np.uint16) * 16,
    "14": lambda image: image.astype(np.uint16) * 64,
    "16": lambda image: image.astype(np.uint16) * 257,
    "signed": lambda image: image.astype(np.int32) * 1000,
    "dim float": lambda image: image / np.float32(9000),
    "float to 255": lambda image: image * 1.0,
}


@pytest.fixture(scope="module")
def shipped():
    return sedge.load_pretrained()


def forest(**parameters):
    return sedge.StructuredEdgeDetector(2, n_patches=3000, random_state=0, **parameters)


@pytest.fixture(scope="module")
def grey(scenes):
    return [image[..., 1] for image in scenes[0][:4]], scenes[1][:4]


@pytest.fixture(scope="module")
def twelve_bit_model(grey):
    return forest().fit([image.astype(np.uint16) * 16 for image in grey[0]], grey[1])


@pytest.mark.parametrize("name", [*sedge.pretrained_names(), "gradient"])
def test_one_scene_gives_one_map_at_every_bit_depth(name):
    is_baseline = name == "gradient"
    detector = sedge.GradientDetector() if is_baseline else sedge.load_pretrained(name)
    expected = detector.detect(PHOTO)
    for store in (
        BIT_DEPTHS.values() if name in ("se", "gradient") else [BIT_DEPTHS["12"]]
    ):
        assert_allclose(
            detector.detect(store(PHOTO)), expected, atol=0.05 * is_baseline
        )


def test_hot_pixels_set_no_range():
    plain = PHOTO[..., 1].astype(np.uint16) * 16
    hot = plain.copy()
    hot[::19, ::21] = hot[50:53, 70:73] = hot[20:90, 30] = 65535
    levelled = sedge.level_exposure(hot).astype(int)
    assert np.abs(levelled - sedge.level_exposure(plain))[hot == plain].max() <= 5


def test_darkness_and_haze_are_undone(shipped):
    expected = shipped.detect(PHOTO)
    for spoilt in PHOTO // 4, PHOTO // 3 + 160:
        found = shipped.detect(spoilt)
        assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.9
        assert found.mean() == pytest.approx(expected.mean(), rel=0.15)


@pytest.mark.parametrize("blur", [0, 1.5])
@pytest.mark.parametrize(("level", "dtype"), [(30, "u1"), (30, "u2"), (0, "f4")])
def test_a_blank_noisy_image_stays_blank(shipped, level, dtype, blur):
    noise = np.random.default_rng(0).normal(level, 5, (128, 128))
    assert (
        shipped.detect(ndimage.gaussian_filter(noise, blur).astype(dtype)).max() < 0.1
    )


def test_pages_share_one_exposure(shipped):
    pages = [PHOTO.astype(np.uint16) * 16, PHOTO.astype(np.uint16)]
    exposure = sedge.measure_exposure(pages)
    bright, faint = (shipped.detect(Raster(page, exposure=exposure)) for page in pages)
    assert_array_equal(bright, shipped.detect(pages[0]))
    assert faint.mean() < 0.7 * bright.mean()


def test_a_given_range_replaces_the_measured_one(shipped):
    dark = PHOTO // 4
    plain = sedge.load_pretrained().set_params(level_exposure=False).detect(dark)
    given = Raster(dark.astype(np.int16) * 10 - 500, value_range=(-500, 2050))
    assert_array_equal(shipped.detect(given), plain)
    assert not np.array_equal(shipped.detect(dark), plain)


@pytest.mark.parametrize("name", ["se", "refined-fast", "pb"])
def test_missing_pixels_make_no_edges_however_they_are_marked(name):
    detector = sedge.load_pretrained(name)
    flat = np.where(HOLE, 0, 180).astype(np.uint8)
    for image in [
        np.ma.masked_equal(flat, 0),
        Raster(flat, nodata=0),
        Raster(np.where(HOLE, -9999, 180).astype(np.int16), nodata=-9999),
        np.where(HOLE, np.nan, 0.7),
    ]:
        assert detector.detect(image).max() < 0.1
        assert_array_equal(detector.find_missing(image), HOLE)
    edges = detector.detect(Raster(PHOTO, missing=HOLE))
    assert not edges[HOLE].any()
    assert edges.max() > 0.5


def test_a_likely_no_data_value_must_be_declared(shipped):
    with pytest.raises(ValueError, match="nodata=-9999"):
        shipped.detect(np.where(HOLE, -9999, PHOTO[..., 0].astype(np.int16)))


def test_a_cut_out_keeps_its_silhouette_and_nothing_beyond(shipped):
    alpha = np.zeros(HOLE.shape, np.uint8)
    alpha[30:70, 30:90] = 255
    edges = shipped.detect(Image.fromarray(np.dstack([PHOTO, alpha])))
    assert not edges[:27].any()
    assert np.median(edges[28:32, 35:85].max(axis=0)) > 0.3


def test_pillow_images_mean_what_they_show(shipped):
    picture = Image.fromarray(PHOTO)
    for form in picture.quantize(64), picture.convert("CMYK"), picture.convert("HSV"):
        assert_array_equal(shipped.detect(form), shipped.detect(form.convert("RGB")))
    picture.getexif()[0x0112] = 6  # to be turned clockwise
    assert_array_equal(shipped.detect(picture), shipped.detect(np.rot90(PHOTO, -1)))


def test_a_trained_model_refuses_another_bit_depth(twelve_bit_model, grey):
    image = grey[0][0]
    for name in "8 in 16", "16", "float to 255":
        with pytest.raises(ValueError, match="another bit depth or unit"):
            twelve_bit_model.detect(BIT_DEPTHS[name](image))
    with pytest.raises(ValueError, match="bit depth is unknown"):
        twelve_bit_model.detect(image)
    with pytest.raises(ValueError, match="bit_depth=12"):
        forest().fit(*grey).detect(image.astype(np.uint16) * 16)


def test_a_trained_model_converts_what_is_declared(twelve_bit_model, grey):
    X, y = grey
    as_trained = twelve_bit_model.detect(X[0].astype(np.uint16) * 16)
    for form in Raster(X[0], value_range=(0, 65535 / 16)), X[0] * (16 / 65535):
        assert_allclose(twelve_bit_model.detect(form), as_trained, atol=0.02)

    declared = [Raster(image.astype(np.uint16) * 16, bit_depth=12) for image in X]
    model = forest().fit(declared, y)
    assert_array_equal(model.detect(declared[0].pixels), model.detect(declared[0]))
    assert model.score(X, y) == pytest.approx(model.score(declared, y), abs=0.02)


def test_an_empty_field_or_a_brighter_sample_is_no_other_unit(twelve_bit_model, grey):
    image = grey[0][0].astype(np.uint16) * 16
    assert twelve_bit_model.detect(np.full_like(image, 30)).max() < 0.3
    image[20:60, 20:60] = 30_000
    assert twelve_bit_model.detect(image).max() > 0.3


def test_millimetres_are_not_taken_for_metres(scenes):
    X = [np.dstack([x / 255, 1.0 + y]) for x, y in zip(*scenes, strict=True)]
    model = forest(depth_channel=3).fit(X[:3], scenes[1][:3])
    with pytest.raises(ValueError, match=r"Band 3 .* unit"):
        model.detect(X[3] * [1, 1, 1, 1000])


def test_a_model_remembers_and_ignores_no_data(grey):
    X, y = grey
    holed = [image.clip(1) for image in X]
    for image in holed:
        image[:60, :70] = 0
    model = forest().fit([Raster(image, nodata=0) for image in holed], y)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.detect(holed[0]), model.detect(Raster(holed[0], nodata=0)))
    assert not model.detect(holed[0])[:60, :70].any()

    # What the labels say of the hole teaches nothing.
    scrawled = [labels.copy() for labels in y]
    for labels in scrawled:
        labels[10:40, 10:50] += 9
    other = forest().fit([Raster(image, nodata=0) for image in holed], scrawled)
    assert_array_equal(other.detect(X[0]), model.detect(X[0]))


@pytest.mark.parametrize(
    ("fourth", "message"),
    [
        (lambda x: np.where(x[..., 0] < 60, 0, 60 + x[..., 1] // 2), "depth_channel=3"),
        (lambda x: np.where(x[..., 0] < 60, 0, 255), "transparency or data"),
        (lambda x: np.where(x[..., 0] < 200, 0, x[..., 1]), None),
        (lambda x: x[..., 0].clip(60) - 60, None),
    ],
    ids=["depth", "alpha", "fluorescence", "infrared"],
)
def test_a_fourth_band_is_kept_or_asked_about(fourth, message):
    image = np.dstack([PHOTO, fourth(PHOTO).astype(np.uint8)])
    y = [ndimage.gaussian_filter(PHOTO[..., 0], 5) // 128]
    if message is not None:
        with pytest.raises(ValueError, match=message):
            forest().fit([image], y)
        image = Raster(image, bands=("red", "green", "blue", "data"))
    model = forest().fit([image], y)
    assert (model.n_channels_in_, model.depth_channel_) == (4, None)


def test_a_declared_depth_band_is_filled(scenes):
    X = [
        Raster(np.dstack([x, 50 + 40 * y]), bands=("red", "green", "blue", "depth"))
        for x, y in zip(*scenes, strict=True)
    ]
    assert forest().fit(X[:2], scenes[1][:2]).depth_channel_ == 3


def test_a_dense_noisy_texture_is_no_blank():
    random = np.random.default_rng(0)
    cells = ndimage.gaussian_filter(random.normal(size=(200, 200)), 6) > 0
    micrograph = (90 + 70 * cells + random.normal(0, 28, cells.shape)).clip(0, 255)
    levelled = sedge.level_exposure((16 * micrograph).astype(np.uint16))
    assert levelled.std() > 0.9 * micrograph.std()


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_zero_margin_around_a_pedestal_must_be_declared(shipped, dtype):
    scene = np.where(HOLE, 0, PHOTO[..., 1] * 4.0 + 20_000).astype(dtype)
    with pytest.raises(ValueError, match="--nodata 0"):
        shipped.detect(scene)
    assert shipped.detect(Raster(scene, nodata=0)).max() > 0.3
    # A shape on nothing has only its outline to show.
    noise = np.random.default_rng(0).normal(20_000, 50, HOLE.shape)
    assert shipped.detect((HOLE * noise).astype(dtype)).max() > 0.3


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.int64])
def test_a_model_of_uint16_takes_the_same_values_in_any_dtype(
    twelve_bit_model, grey, dtype
):
    image = grey[0][0].astype(np.uint16) * 16
    expected = twelve_bit_model.detect(image)
    assert_array_equal(twelve_bit_model.detect(image.astype(dtype)), expected)
    with pytest.raises(ValueError, match="another bit depth"):
        twelve_bit_model.detect((image // 16).astype(dtype))


def test_training_images_in_mixed_units_are_refused(grey):
    metres = [image / np.float32(50) for image in grey[0]]
    with pytest.raises(ValueError, match=r"X\[3\] reaches .* differ in their unit"):
        forest().fit([*metres[:3], metres[3] * 1000], grey[1])

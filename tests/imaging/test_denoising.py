"""Noise and the blocks of JPEG are smoothed away, and nothing else is touched."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import data

import sedge
from sedge._imaging import _denoising
from sedge._imaging._denoising import Denoising, choose_denoising
from sedge._imaging._preparation import InputRules


@pytest.fixture(scope="module")
def cat():
    return data.chelsea()[:160, 120:330]


def noisy(image, sigma=15):
    noise = np.random.default_rng(0).normal(0, sigma, image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)


def compressed(image, quality=10):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def plain_measure(lines, gaps):
    lightness = lines @ np.array([5, 9, 2]) / 16
    steps = np.abs(np.diff([lightness, lines[..., 0] - lightness]))
    runs = steps.reshape(2, len(lines), -1, 16)
    is_blank = ~runs[0].any(axis=-1) | gaps[:, 1:].reshape(runs[0].shape).any(axis=-1)
    is_kept = ~ndimage.binary_dilation(is_blank, [[1, 1, 1]])
    is_kept |= is_kept.sum() < 40
    medians = np.sort(np.sort(runs[:, is_kept])[..., 8])
    grey_noise, colour_noise = medians[:, int(0.1 * medians.shape[1])]
    lone = steps[0].ravel()
    is_lone = (lone > 6) & (lone < 40) & (lone > np.convolve(lone, [1, 0, 1], "same"))
    shares = is_lone.reshape(runs[0].shape)[is_kept].reshape(-1, 8).mean(axis=0)
    return [colour_noise, grey_noise, shares.max() - np.sort(shares)[4]]


@pytest.mark.parametrize("spoil", [noisy, compressed])
@pytest.mark.parametrize("gap_share", [0, 0.005, 0.5])
def test_measures_equal_numpy(instruction_set, cat, spoil, gap_share):
    lines = spoil(cat)[::7, :193].copy()
    lines[:5, 50:120] = 255
    gaps = np.random.default_rng(0).random(lines.shape[:2]) < gap_share
    assert_allclose(_denoising._measure(lines, gaps), plain_measure(lines, gaps))


def test_clean_pictures_are_left_alone(cat):
    board = np.uint8(np.indices((160, 160)) // 8).sum(axis=0, dtype=np.uint8) % 2 * 200
    for image in cat, compressed(cat, 90), data.astronaut(), data.camera(), board:
        assert choose_denoising(np.atleast_3d(image)) is None


def test_a_worse_fault_is_smoothed_more(cat):
    assert choose_denoising(noisy(cat, 6)).colour < choose_denoising(noisy(cat)).colour
    assert choose_denoising(noisy(cat[..., :1])).lightness > 0.5
    blocks = compressed(cat)
    for image in blocks, np.rot90(blocks[3:, 5:]):
        assert choose_denoising(image).rounding > 3


@pytest.mark.parametrize("spoil", [noisy, compressed])
def test_a_flat_border_hides_no_fault(cat, spoil):
    image = spoil(cat)
    framed = np.pad(image, [(40, 100), (152, 70), (0, 0)], constant_values=255)
    assert_allclose(choose_denoising(framed), choose_denoising(image), rtol=0.2)
    assert choose_denoising(np.pad(cat, [(40, 100), (152, 70), (0, 0)])) is None


def test_a_masked_area_hides_no_fault(cat):
    image, missing = noisy(cat), np.zeros(cat.shape[:2], bool)
    missing[:, 70:140] = True
    raster = sedge.Raster(image, missing=missing)
    known = InputRules(denoise=True).prepare(raster).pixels[:, :60]
    assert np.std(known - 1.0 * cat[:, :60]) < 0.6 * np.std(image - 1.0 * cat)
    model = sedge.load_pretrained()
    chunked = sedge.detect_chunked(model, raster, chunks=110)
    assert_array_equal(chunked, model.detect(raster))


@pytest.mark.parametrize("margins", [[(0, 0), (1800, 0)], [(400, 300), (90, 900)]])
def test_a_small_scene_in_a_large_mask_is_judged_as_it_is_alone(cat, margins):
    def in_mask(image):
        missing = np.pad(np.zeros(image.shape[:2], bool), margins, constant_values=True)
        return np.pad(image, [*margins, (0, 0)]), missing

    image = noisy(cat)
    assert choose_denoising(image) is not None
    assert choose_denoising(*in_mask(image)) == choose_denoising(image)
    assert choose_denoising(*in_mask(cat)) is None
    for too_little in image[:0], image[:60, :60], image[:12]:
        assert choose_denoising(*in_mask(too_little)) is None


def test_a_rounded_colour_is_evened_out_and_a_real_edge_is_kept():
    def steepest(step):
        image = np.full((8, 80, 3), 0.4, np.float32)
        image[:, 40:, 2] += step / 255
        smooth = Denoising(0, 2, rounding=6).apply(image)
        return np.diff(smooth[4, :, 2] - smooth[4, :, 1]).max() * 255 / step

    assert steepest(10) < 0.06
    assert steepest(100) > 0.15


def test_smoothing_equals_scipys_and_tiles_leave_no_seam():
    image = np.random.default_rng(0).random((30, 600, 3), np.float32)
    lightness = (image @ [5, 9, 2] / 16)[..., None]
    expected = ndimage.gaussian_filter(lightness, 0.8, truncate=2.5, axes=(0, 1))
    colours = ndimage.gaussian_filter(image - lightness, 2, truncate=2.5, axes=(0, 1))
    assert_allclose(Denoising(0.8, 2).apply(image), expected + colours, atol=1e-5)
    rounded = Denoising(0.8, 2, rounding=6)
    window = np.s_[0:30, 0:600]
    assert_array_equal(rounded.apply(image), rounded.in_window(image, window, window))


@pytest.mark.parametrize("spoil", [noisy, compressed])
def test_every_way_to_detect_smooths_alike(cat, spoil):
    model, image = sedge.load_pretrained().set_params(denoise=True), spoil(cat)
    edges = model.detect(image)
    assert_array_equal(sedge.Prefit(model).detect(image * np.uint16(257)), edges)
    assert_array_equal(sedge.detect_chunked(model, image, chunks=70), edges)
    grey = spoil(cat[..., 1])
    forms = (sedge.Raster(np.dstack([grey] * n), value_range=(0, 255)) for n in (1, 3))
    assert_array_equal(*map(model.detect, forms))

    clean, plain = map(model.set_params(denoise=False).detect, (cat, image))
    assert not np.array_equal(edges, plain)
    assert np.corrcoef(edges.ravel(), clean.ravel())[0, 1] > 0.6


def test_other_bands_are_refused(scenes):
    model = sedge.StructuredEdgeDetector(denoise=True)
    with pytest.raises(ValueError, match="denoise is for grey and RGB"):
        model.fit([image[..., :2] for image in scenes[0]], scenes[1])


def test_floats_beyond_white_are_refused_and_not_clipped(cat):
    heights = np.float32(noisy(cat)[..., 0])
    labels = cat[..., 0] > 140
    model = sedge.StructuredEdgeDetector(1, n_patches=500, scale=1, denoise=True)
    with pytest.raises(ValueError, match=r"denoise is for photographs.* to 2\d\d"):
        model.fit([heights], [labels])
    model.set_params(denoise=False).fit([heights], [labels]).set_params(denoise=True)
    with pytest.raises(ValueError, match="denoise is for photographs"):
        model.detect(heights)

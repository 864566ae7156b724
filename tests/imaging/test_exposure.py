import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sedge import Raster
from sedge._imaging._exposure import measure_exposure, measured_range, stretch


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i8", "f2", "f4", "f8"])
def test_stretch_agrees_with_numpy(instruction_set, dtype):
    pixels = (
        np.random.default_rng(0).uniform(0, 255, (13, 29, 3)).astype(dtype)[:, ::-1]
    )
    expected = np.clip((pixels.astype(float) - 20) / 170, 0, 1)
    assert_allclose(stretch(pixels, 20, 190), expected, atol=1e-6)
    assert_allclose(stretch(pixels, 20, 190, np.uint8), 255 * expected, atol=0.502)


@pytest.mark.parametrize("shape", [(12, 13), (50, 301, 3), (200, 40, 2)])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_any_layout_gives_the_same_exposure(instruction_set, shape, dtype):
    pixels = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)
    by_slices = measure_exposure(Raster(np.asfortranarray(pixels)))
    assert measure_exposure(Raster(pixels)) == by_slices


def test_noise_and_step_are_measured():
    noise = np.random.default_rng(0).normal(500, 10, (300, 300)).astype(np.uint16)
    exposure = measure_exposure(Raster(noise * np.uint16(16)))
    assert exposure.step == 16
    assert 0.8 * 160 < exposure.noise < 160


@given(
    st.integers(0, 99), st.integers(1, 40), st.integers(1, 40), st.sampled_from([2, 64])
)
def test_the_range_scales_with_the_values(seed, height, width, gain):
    random = np.random.default_rng(seed)
    ramp = random.uniform(2, 30) * np.arange(width)
    image = 2 + ramp + random.uniform(0, 50, (height, width))
    plain, scaled = (
        measured_range(raster, measure_exposure(raster))
        for raster in (Raster(image), Raster(image * gain))
    )
    assert plain[0] < plain[1]
    assert_allclose(scaled, np.multiply(plain, gain))


def plain_exposure(sample):
    """Measure an image of whole blocks, all of which are sampled."""
    sample = sample.astype(float)
    squares = np.lib.stride_tricks.sliding_window_view(sample, (4, 4), (0, 1))
    values = np.sort(sample.ravel()[::13])
    n_beyond = int(0.015 * len(values))
    darkest = min(squares.max(axis=(3, 4)).min(), values[n_beyond])
    brightest = max(squares.min(axis=(3, 4)).max(), values[-1 - n_beyond])
    n_down, n_across = sample.shape[0] // 12, sample.shape[1] // 12
    blocks = sample.clip(darkest, brightest).reshape(n_down, 12, n_across, -1)
    steps = np.abs(np.diff(blocks, axis=1))
    changes = np.abs(blocks[:, 4:] - blocks[:, :-4]).mean(axis=(1, 3))
    noise = np.sort(changes, None)[int(0.03 * changes.size)] * np.sqrt(np.pi) / 2
    structure = blocks.mean(axis=(1, 3)).std()
    return darkest, brightest, noise, steps[steps > 0].min(), structure


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(12, 12, 1), (96, 60, 3), (24, 192, 5)])
def test_measuring_equals_numpy(instruction_set, dtype, shape):
    random = np.random.default_rng(0)
    image = 3 * random.integers(20, 60, shape).astype(dtype)
    image[2:6, -4:, -1], image[-4:, 1:5, 0], image[0, 1] = 240, 9, 255
    assert measure_exposure(Raster(image)) == pytest.approx(plain_exposure(image))

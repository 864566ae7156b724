import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedge._imaging._bands import Bands
from sedge.detectors._refined._tint import tint_by_texture

RGB = Bands(np.float32([[0, 1]] * 3), colour=True)


@pytest.fixture
def grey():
    """Rough on the left and smooth on the right, at one mean."""
    image = np.full((40, 60, 1), 128, np.uint8)
    image[:, :30] = np.random.default_rng(0).integers(118, 139, size=(40, 30, 1))
    return image


def test_rough_turns_yellow_and_smooth_blue(grey):
    red, green, blue = np.moveaxis(tint_by_texture(grey, RGB).astype(int), -1, 0)
    assert_array_equal(green, grey[..., 0])
    assert (red - blue)[:, :25].min() > 0
    assert (red - blue)[:, 35:].max() < -20


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [(np.uint8, 0, 255), (np.uint16, 0, 65535), (np.float32, 100, 900)],
)
def test_the_tint_is_the_same_in_any_unit(grey, dtype, black, white):
    image = (black + grey.repeat(3, axis=2) * ((white - black) / 255)).astype(dtype)
    bands = Bands(np.float32([[black, white]] * 3), colour=True) if black else RGB
    tinted = tint_by_texture(image, bands)
    assert tinted.dtype == dtype
    levels = (tinted.astype(float) - black) * 255 / (white - black)
    assert_allclose(levels, tint_by_texture(grey, RGB), atol=0.51)


def test_the_tint_fades_as_colour_comes(grey):
    changes = []
    for redness in range(0, 30, 2):
        image = grey.repeat(3, axis=2)
        image[:20, :, 0] += redness
        changes.append(np.abs(tint_by_texture(image, RGB).astype(int) - image).mean())
    assert changes[0] > 5
    assert changes[-1] == 0
    assert -changes[0] / 6 < np.diff(changes).min() <= np.diff(changes).max() <= 0.01


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 3), (30, 2, 1)])
def test_a_flat_image_stays_grey(shape):
    assert (tint_by_texture(np.full(shape, 90, np.uint8), RGB) == 90).all()

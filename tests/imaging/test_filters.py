import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_max_ulp
from scipy import ndimage

from sedge._checks._images import as_float, as_rgb
from sedge._imaging._filters import LUMA_WEIGHTS, gaussian_filter, luminance, mirror


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (37, 70)])
@pytest.mark.parametrize("sigma", [0.5, 2, 7.3])
@pytest.mark.parametrize("orders", [(0, 0), (1, 0), (0, 1)])
def test_gaussian_equals_scipys(instruction_set, shape, sigma, orders):
    plane = np.random.default_rng(0).random(shape, np.float32)
    expected = ndimage.gaussian_filter(plane, sigma, orders)
    assert_array_max_ulp(gaussian_filter(plane, sigma, orders), expected, 1)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8"])
@pytest.mark.parametrize("part", [np.s_[..., :3], np.s_[..., :1], np.s_[::-1, ::2, 1:]])
def test_luminance_equals_numpy(instruction_set, dtype, part):
    shades = np.random.default_rng(0).uniform(-1e-4, 1 + 1e-4, (9, 71, 4))
    if dtype[0] == "u":
        shades = shades.clip(0, 1) * np.iinfo(dtype).max
    rgb = as_rgb(shades.astype(dtype)[part])
    red, green, blue = (w * as_float(rgb[..., k]) for k, w in enumerate(LUMA_WEIGHTS))
    assert_array_equal(luminance(rgb), red + green + blue)


@pytest.mark.parametrize("margin", [0, 1, 4, 5, 6, 20])
def test_mirror_equals_numpy(margin):
    plane = np.arange(35, dtype=np.uint8).reshape(7, 5).T
    padded = mirror(plane, margin)
    assert_array_equal(padded, np.pad(plane, margin, mode="symmetric"), strict=True)
    assert padded.flags.c_contiguous

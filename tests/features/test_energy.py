import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from skimage import data

import sedge
from sedge.features import boundary_cues, oriented_energy
from sedge.features._energy import quadrature_pairs


@pytest.fixture(scope="module")
def photo():
    return data.camera()[100:141, 200:271]


def test_energy_is_the_sum_of_two_squared_responses(instruction_set, photo):
    expected = [
        sum(ndimage.correlate(photo / 255, kernel) ** 2 for kernel in pair)
        for pair in quadrature_pairs(1.5)
    ]
    found = oriented_energy(photo, 1.5, n_jobs=2)
    assert_allclose(found, np.dstack(expected), atol=1e-6)


def test_the_odd_filter_is_the_hilbert_transform_of_the_even():
    even, odd = quadrature_pairs(2)[4, :, 12]
    transform = signal.hilbert(np.pad(even, 500)).imag[500:-500]
    inside = odd != 0
    assert abs(np.corrcoef(transform[inside], odd[inside])[0, 1]) > 0.999


@pytest.mark.parametrize("sigma", [1.5, 6])
@pytest.mark.parametrize("k", [0, 1, 4, 6])
def test_a_grating_has_even_energy_at_its_own_orientation(sigma, k):
    up, right = np.mgrid[50:-51:-1, -50:51]
    across = up * np.cos(k * np.pi / 8) - right * np.sin(k * np.pi / 8)
    grating = np.uint8(128 + 100 * np.sin(1.4 * across / sigma))
    energy = oriented_energy(grating, sigma)[40:60, 40:60]
    assert (energy.argmax(axis=2) == k).all()
    assert energy[..., k].min() > 0.7 * energy[..., k].max()


@pytest.mark.parametrize("sigma", [0.7, 2, 50])
@pytest.mark.parametrize("shape", [(1, 1), (3, 70)])
def test_a_flat_image_has_none(sigma, shape):
    assert not oriented_energy(np.full(shape, 255, np.uint8), sigma).any()


def test_missing_pixels_have_none(photo):
    missing = np.zeros(photo.shape, bool)
    missing[10:20, 10:30] = True
    energy = oriented_energy(sedge.Raster(photo, missing=missing))
    assert_array_equal(energy.any(axis=2)[5:25, 5:35], ~missing[5:25, 5:35])


def test_the_cue_is_its_root(photo):
    cue = boundary_cues(photo, cues=["energy"], radii=[12], smoothing=None)
    assert_allclose(cue[..., 0] ** 2, oriented_energy(photo, 1), rtol=1e-5)


@pytest.mark.parametrize("sigma", [0.5, 51, None])
def test_bad_sigma(photo, sigma):
    with pytest.raises(ValueError, match="sigma"):
        oriented_energy(photo, sigma)

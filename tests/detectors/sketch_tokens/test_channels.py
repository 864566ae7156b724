import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.color import xyz2luv
from skimage.color.colorconv import xyz_from_rgb

from sedge._imaging._bands import Bands
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import whole
from sedge.detectors._patch_forest._band_sources import band_gains
from sedge.detectors._sketch_tokens import _channels as _token_channels
from sedge.detectors._sketch_tokens._channels import (
    PATCH,
    channel_layout,
    compute_channels,
)


def unit_bands(n):
    return Bands(np.tile(np.float32([0, 1]), (n, 1)), n >= 3)


def triangle(planes, radius):
    weights = np.bartlett(2 * radius + 3)[1:-1] / (radius + 1)
    return ndimage.convolve1d(ndimage.convolve1d(planes, weights, -1), weights, -2)


def plain_channels(image):
    planes = np.pad(image, [(36, 36), (36, 36), (0, 0)], mode="symmetric")
    if image.shape[2] == 3:
        planes = (xyz2luv(planes @ xyz_from_rgb.T) + np.array([0, 88, 134])) / 270
    raw = [*planes.transpose(2, 0, 1)]
    for sigma, radius in (0, 0), (1.5, 4), (5, 12):
        blurred = ndimage.gaussian_filter(planes, sigma, radius=radius, axes=(0, 1))
        dy, dx = np.gradient(blurred, axis=(0, 1))
        slopes = dx + 1j * dy
        slope = np.take_along_axis(slopes, abs(slopes).argmax(2)[..., None], 2)[..., 0]
        raw.append(magnitude := abs(slope) / (triangle(abs(slope), 4) + 0.01))
        gaps = (np.angle(slope) / (np.pi / 4) - np.arange(4)[:, None, None] + 2) % 4 - 2
        raw.extend(magnitude * (1 - abs(gaps)).clip(0))
    gains = band_gains([0] * image.shape[2]) + _token_channels._GRADIENT_GAINS
    fine = triangle(raw[:-4], 2) * np.reshape(gains, (-1, 1, 1))
    return fine.clip(0, 255)[:, 19:-19, 19:-19]


def as_computed(image, window):
    with Buffers() as buffers:
        bands = unit_bands(image.shape[2])
        return compute_channels(image, bands, window, buffers).copy()


def channels_of(image, window):
    channels = as_computed(image, window)
    width = window[1].stop - window[1].start + PATCH.side - 1
    return channels[:, :, :-1, :width].transpose(1, 2, 0, 3).copy()


def test_counts_are_the_papers():
    assert channel_layout(unit_bands(3)).n_channels == 14
    assert PATCH.count_features(14) == 17_150 + 14 * 300 == 21_350


@pytest.mark.parametrize("shape", [(40, 94, 3), (41, 31, 1), (1, 3, 3)])
def test_channels_equal_numpy(instruction_set, photo, shape):
    noise = np.random.default_rng(0).uniform(0, 1e-3, shape)  # no ties
    image = photo[tuple(map(slice, shape))] / 256 + noise
    fine, coarse = channels_of(image, whole(shape))
    assert_allclose(fine, plain_channels(image), atol=2)
    boxes = ndimage.uniform_filter(fine.astype(float), 9, axes=(1, 2))
    assert_array_equal(coarse[:, 4:-4, 4:-4], np.rint(boxes[:, 4:-4, 4:-4]))


def test_channels_do_not_depend_on_the_window(photo):
    fine = channels_of(photo, whole(photo.shape))[0]
    part = channels_of(photo, (slice(51, 60), slice(150, 203)))[0]
    assert_array_equal(part, fine[:, 51:94, 150:])


def test_further_bands_get_channels_of_their_own(photo):
    image, window = np.dstack([photo, photo[::-1, :, 0]])[:30, :30], whole((30, 30))
    apart = [channels_of(image[..., bands], window)[0] for bands in ([0, 1, 2], [3])]
    assert_array_equal(channels_of(image, window)[0], np.vstack(apart))


def test_features_are_lookups_and_differences_of_cells(photo):
    channels = as_computed(photo, (slice(60, 61), slice(70, 71)))
    strides = channel_layout(unit_bands(3)).strides
    assert channels.strides == strides
    a, b = channels.ravel()[PATCH.offsets(14, strides)].astype(int).T
    fine, coarse = channels[:, :, :-1, :35].transpose(1, 2, 0, 3).astype(int)
    cells = coarse[:, 5:30:6, 5:30:6].reshape(14, 25)
    first, second = np.triu_indices(25, 1)
    assert_array_equal(a - b, np.append(fine, cells[:, first] - cells[:, second]))


def test_a_window_wider_than_the_pitch_is_refused():
    image = np.zeros((2, _token_channels.MAX_WIDTH + 1, 1), np.uint8)
    with pytest.raises(ValueError, match="too wide"):
        channels_of(image, whole(image.shape))

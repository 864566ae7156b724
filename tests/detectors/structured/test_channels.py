import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.color import xyz2luv
from skimage.color.colorconv import xyz_from_rgb

from sedge._imaging._bands import Bands
from sedge._imaging._holes import fill_holes
from sedge._runtime._buffers import Buffers
from sedge.detectors._patch_forest._band_sources import band_gains
from sedge.detectors._structured import _channels
from sedge.detectors._structured._channels import (
    channel_layout,
    compute_channels,
    count_features,
)

PAD = 40


def unit_bands(n, colour):
    return Bands(np.tile(np.float32([0, 1]), (n, 1)), colour)


def triangle(planes, radius):
    weights = np.bartlett(2 * radius + 3)[1:-1]
    for axis in (-2, -1):
        planes = ndimage.convolve1d(planes, weights / weights.sum(), axis)
    return planes


def halve(planes):
    n, height, width = planes.shape
    return planes.reshape(n, height // 2, 2, width // 2, 2).mean(axis=(2, 4))


def gradient_channels(planes):
    dy, dx = np.gradient(planes, axis=(1, 2))
    steepest = np.hypot(dx, dy).argmax(axis=0)[None]
    dy, dx = (np.take_along_axis(d, steepest, 0)[0] for d in (dy, dx))
    magnitude = np.hypot(dx, dy)
    magnitude /= triangle(magnitude, 4) + 0.01
    gaps = (np.arctan2(dy, dx) / (np.pi / 4) - np.arange(4)[:, None, None] + 2) % 4 - 2
    return np.concatenate([[magnitude], magnitude * (1 - np.abs(gaps)).clip(0)])


def plain_channels(image):
    planes = np.pad(image, [(PAD, PAD), (PAD, PAD), (0, 0)], mode="symmetric")
    gains = [255]
    if image.shape[2] == 3:
        planes = (xyz2luv(planes @ xyz_from_rgb.T) + np.array([0, 88, 134])) / 270
        gains = band_gains([0, 1, 2])
    planes = planes.transpose(2, 0, 1)
    raw = np.concatenate(
        [
            halve(planes),
            halve(gradient_channels(planes)),
            gradient_channels(halve(planes)),
        ]
    )
    raw *= np.array([*gains, *_channels._GRADIENT_GAINS])[:, None, None]
    return np.stack([triangle(raw, 1), triangle(raw, 4)]).clip(0, 255)


def channels_of(image, bands, margin=0):
    window = tuple(slice(-margin, size + margin) for size in image.shape[:2])
    with Buffers() as buffers:
        channels, guide = compute_channels(
            image, bands, window, buffers, with_guide=True
        )
        channels = channels[:, :, :-1, : image.shape[1] // 2 + margin]
        return channels.transpose(1, 2, 0, 3).copy(), guide.copy()


def test_counts_are_the_papers():
    assert channel_layout(unit_bands(3, True)).n_channels == 13
    assert count_features(unit_bands(3, True)) == 7228
    assert channel_layout(unit_bands(4, True)).n_channels == 24


@pytest.mark.parametrize("shape", [(60, 74, 3), (60, 74, 1), (2, 6, 3)])
def test_channels_equal_numpy(instruction_set, photo, shape):
    image = photo[tuple(map(slice, shape))] / 255
    image = image + np.random.default_rng(0).uniform(0, 1e-3, shape)  # no ties
    found, guide = channels_of(image, unit_bands(shape[2], shape[2] == 3), margin=16)
    cut = (PAD - 16) // 2
    assert_allclose(found, plain_channels(image)[..., cut:-cut, cut:-cut], atol=2)
    expected = 4080 * triangle(image.transpose(2, 0, 1), 1).clip(0, 1)
    assert_allclose(guide[:, 16:-16, 16:-16], expected, atol=0.51)


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((18, 19, 3), np.s_[-16:34, -16:34]),
        ((37, 40, 3), np.s_[-16:52, -16:56]),
        ((45, 33, 1), np.s_[-16:60, -16:48]),
        ((90, 91, 3), np.s_[20:50, 74:106]),
        ((90, 91, 3), np.s_[-16:16, 2:70]),
        ((5, 61, 3), np.s_[-16:20, -16:76]),
        ((19, 700, 1), np.s_[-16:34, -16:624]),
        ((19, 609, 1), np.s_[-16:34, -16:624]),
    ],
)
def test_copied_margins_equal_those_of_a_mirrored_image(instruction_set, shape, window):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    mirrored = np.pad(image, [(PAD, PAD), (PAD, PAD), (0, 0)], mode="symmetric")
    moved = tuple(slice(span.start + PAD, span.stop + PAD) for span in window)
    bands = unit_bands(shape[2], shape[2] == 3)
    with Buffers() as buffers:
        found, guide = compute_channels(image, bands, window, buffers, with_guide=True)
        expected, expected_guide = compute_channels(
            mirrored, bands, moved, buffers, with_guide=True
        )
        written = np.s_[..., :-1, : guide.shape[2] // 2]
        assert_array_equal(found[written], expected[written])
        assert_array_equal(guide, expected_guide)
        assert not found[:, 0, -1].any()


def test_each_extra_band_gets_its_own_channels(photo):
    image = np.dstack([photo, photo[::-1, :, 0]])[:40, :50]
    both, _ = channels_of(image, unit_bands(4, True))
    assert_array_equal(
        both[:, :13], channels_of(image[..., :3], unit_bands(3, True))[0]
    )
    assert_array_equal(
        both[:, 13:], channels_of(image[..., 3:], unit_bands(1, False))[0]
    )


@pytest.mark.parametrize(
    ("degrees", "expected"), [(0, 0), (1, 0), (45, 1), (89, 2), (90, 2), (179, 0)]
)
def test_steps_fall_in_the_right_orientation_bin(degrees, expected):
    rows, columns = np.mgrid[-31.5:32, -31.5:32]
    angle = np.radians(degrees)
    image = (0.5 + (columns * np.cos(angle) + rows * np.sin(angle)) / 4).clip(0, 1)
    channels, _ = channels_of(image[..., None], unit_bands(1, False))
    for bins in (channels[0, 2:6, 16, 16], channels[0, 7:11, 16, 16]):
        assert bins[expected] > 0.9 * bins.sum()


def test_holes_in_a_slope_leave_no_step():
    rows, columns = np.mgrid[:91, :120]
    depth = (1000 + 5 * columns + 2 * rows).astype(np.float32)
    holes = np.hypot(rows - 40, columns - 60) < 25
    holes |= np.random.default_rng(0).random(holes.shape) < 0.05
    filled = fill_holes(np.where(holes, np.float32(0), depth), holes)
    assert_array_equal(filled[~holes], depth[~holes])
    assert np.abs(np.diff(filled, axis=1)).max() < 2 * 5

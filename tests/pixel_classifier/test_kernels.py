"""The channels, features, leaves and votes, each against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sedge import PixelClassifier
from sedge._forest._growing import Samples, grow_tree
from sedge._forest._settings import GrowthSettings
from sedge._imaging._bands import Bands
from sedge._pixel_classifier import _channels, _features, _forest, _training
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import whole
from sedge.detectors._sketch_tokens import _channels as token_channels

REACH = _channels.FEATURE_REACH


def unit_bands(n):
    return Bands(np.tile(np.float32([0, 1]), (n, 1)), n == 3)


def channels_of(image, bands, window, has_gradients=True):
    """Return (blur, channel, row, column), with the features' reach on each side."""
    channel_set = _channels.ChannelSet(bands, has_gradients)
    with Buffers() as buffers:
        channels = _channels.trim(
            _channels.compute_channels(image, channel_set, window, buffers)
        )
        width = window[1].stop - window[1].start + 2 * REACH
        return channels[..., :width].transpose(1, 2, 0, 3).astype(int)


def plain_blurs(planes):
    blurs = [planes]
    for spacing in (3, 6, 12):
        taps = np.zeros(2 * spacing + 1, int)
        taps[::spacing] = 1, 2, 1
        sums = ndimage.convolve1d(ndimage.convolve1d(blurs[-1], taps, -1), taps, -2)
        blurs.append((sums + 8) // 16)
    return np.array(blurs)


def plain_shape(plane, spacing):
    def at(down, across):
        return np.roll(plane, (-spacing * down, -spacing * across), (0, 1))

    xy = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) / 4
    xx, yy = at(0, 1) + at(0, -1) - 2 * plane, at(1, 0) + at(-1, 0) - 2 * plane
    hessian = np.moveaxis([[xx, xy], [xy, yy]], (0, 1), (2, 3))
    least, greatest = np.moveaxis(np.linalg.eigvalsh(hessian), 2, 0)
    slope = np.hypot(at(0, 1) - at(0, -1), at(1, 0) - at(-1, 0))
    values = np.array([slope, greatest, least])
    roots = 22.5 * np.sign(values) * np.sqrt(np.abs(values))
    return np.rint(roots + np.array([0, 128, 128])[:, None, None]).clip(0, 255)


@pytest.mark.parametrize("shape", [(30, 45, 3), (1, 2, 1)])
def test_channels_equal_numpy(instruction_set, photo, shape):
    image, bands = photo[tuple(map(slice, shape))], unit_bands(shape[2])
    window = tuple(slice(-30, size + 30) for size in shape[:2])
    with Buffers() as buffers:
        tokens = token_channels.compute_channels(image, bands, window, buffers)
        base = tokens[:, 0, :-1, : shape[1] + 94].transpose(1, 0, 2).astype(int)
    shapes = map(plain_shape, plain_blurs(base[0]), (1, 3, 5))
    expected = plain_blurs(np.vstack([base, *shapes]).astype(int))

    found = channels_of(image, bands, whole(shape))
    expected = expected[..., 35:-35, 35:-35]
    assert_array_equal(found[:, : len(base)], expected[:, : len(base)])
    assert_allclose(found[:, :-1], expected, atol=1)
    assert not found[0, -1].any()
    lean = channels_of(image, bands, whole(shape), has_gradients=False)
    assert_array_equal(
        lean[:, :-1], np.delete(found, np.s_[shape[2] : len(base)], 1)[:, :-1]
    )


def test_many_bands_keep_their_values_and_four_their_shape(photo):
    image = np.dstack([photo[shift : shift + 20, :20, 0] for shift in range(10)])
    kinds = np.array(_channels.ChannelSet(unit_bands(10), True).kinds)
    assert (np.sum(kinds == "value"), np.sum(kinds == "shape")) == (10, 4 * 9)
    found = channels_of(image, unit_bands(10), whole((20, 20)))[:, :-1]
    for band, channel in enumerate(np.flatnonzero(kinds == "value")):
        alone = channels_of(image[..., [band]], unit_bands(1), whole((20, 20)))
        n_own = 21 if band % 3 == 0 else 1
        assert_array_equal(found[:, channel : channel + n_own], alone[:, :n_own])


def plain_probabilities(model, image):
    height, width = image.shape[:2]
    channels = channels_of(image, model._bands(), whole(image.shape))
    kinds = model._channel_set().kinds
    features = _features.list_features(kinds)
    side = model.leaf_patches_.shape[1]
    stride, weights = (1 if side < 5 else 2), _forest.vote_weights(side)
    starts = np.append(0, model.leaf_sizes_.cumsum(dtype=int))
    totals = np.zeros((height + side, width + side, len(model.classes_)))
    for row in range(0, height, stride):
        for column in range(0, width, stride):
            n = side // stride
            phase = n * (row // stride % n) + column // stride % n
            around = channels[:, :, row:, column:]
            for node in model.roots_[phase % len(model.roots_) :: n * n]:
                while model.nodes_[node, 0] >= 0:
                    feature, threshold, child = model.nodes_[node]
                    a, b = (
                        around[blur, channel, REACH + down, REACH + across]
                        for down, blur, channel, across in features[feature]
                    )
                    node = child + (a - b > threshold)
                for entry in range(*starts[model.nodes_[node, 2] :][:2]):
                    votes = totals[row:, column:, model.leaf_classes_[entry]]
                    votes[:side, :side] += weights * model.leaf_patches_[entry]
    totals = totals[side // 2 :, side // 2 :][:height, :width]
    return totals / totals.sum(axis=2, keepdims=True)


@pytest.mark.parametrize("patch_size", _forest.PATCH_SIZES)
def test_votes_equal_numpy(instruction_set, scenes, patch_size):
    model = PixelClassifier(
        5, unlabelled=None, n_patches=500, patch_size=patch_size, random_state=0
    ).fit(scenes[0][:1], scenes[1][:1])
    image = scenes[0][0][::9, ::10]
    expected = plain_probabilities(model, image)
    assert_allclose(model.class_probabilities(image), expected, atol=1e-6)
    assert_array_equal(model.classify(image), model.classes_[expected.argmax(axis=2)])
    assert len(np.unique(expected.argmax(axis=2))) > 1


@pytest.mark.parametrize("patch_size", [3, 5, 7])
def test_each_phase_has_an_equal_say_in_each_pixel(patch_size):
    weights, period = _forest.vote_weights(patch_size), {3: 3, 5: 4, 7: 6}[patch_size]
    places = np.ndindex(period, period)
    assert (
        len({weights[row::period, column::period].sum() for row, column in places}) == 1
    )


def test_leaves_hold_the_shares_of_their_patches():
    random = np.random.default_rng(0)
    data = random.integers(256, size=900, dtype=np.uint8)
    patches = np.uint8(data[:-1, None, None] / 100 + random.random((899, 3, 3)))
    samples = Samples(np.arange(899), patches[:, 1, 1], np.arange(1))
    settings = GrowthSettings(1, 3, 2, 1, "gini", 4)
    tree = grow_tree(data, np.int32([[0, 1]]), samples, settings, 0)
    nodes, leaves, _ = _training.summarise_leaves(tree, patches[tree.addresses], 4)
    starts = np.append(0, leaves.sizes.cumsum(dtype=int))
    assert len(leaves.sizes) == 8
    for node in np.flatnonzero(tree.feature < 0):
        own = patches[tree.addresses[tree.start[node] :][: tree.size[node]]]
        expected = np.array([(own == k).mean(axis=0) for k in range(4)])
        entries = slice(*starts[nodes[node, 2] :][:2])
        found = np.zeros_like(expected)
        found[leaves.classes[entries]] = leaves.patches[entries] / 255
        assert_allclose(found, expected, atol=1 / 32)
        kept = leaves.classes[entries]
        assert_allclose(found[kept], expected[kept], atol=0.51 / 255)

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from sedge._imaging._resample import linear_taps, resample
from sedge._runtime._buffers import Buffers
from sedge._runtime._windows import shape_of
from sedge.detectors._structured._votes import (
    FULL_WEIGHT,
    MAX_VOTING_TREES,
    Grid,
    average_votes,
    borrow_totals,
    leaf_codes,
    turn_masks,
    vote,
)


def random_segments(random, n_segments):
    seeds = random.choice(256, n_segments, replace=False)
    rows, columns = np.indices((16, 16))[..., None]
    return np.hypot(rows - seeds // 16, columns - seeds % 16).argmin(axis=2)


def pack(segments):
    planes = np.stack([segments & 1, segments >> 1], axis=1)
    return np.packbits(planes, axis=-1, bitorder="little").view(np.uint16)[..., 0]


def map_of_votes(leaves, grid, masks, guide, sharpen, window):
    covered, edges = grid.surroundings(8), np.empty(shape_of(window), np.float32)
    with Buffers() as buffers:
        totals = borrow_totals(covered, len(leaves), 1, buffers)
        totals.fill(0)
        vote(leaves, grid.rows.step, turn_masks(masks), guide, sharpen, totals[0])
        average_votes(totals, covered, len(leaves), grid, window, edges)
    return edges


def plain_edges(segments, colours, sharpen):
    ids = np.arange(segments.max() + 1)

    def reach():
        return np.array([ndimage.binary_dilation(segments == s) for s in ids])

    means = np.array([colours[:, segments == s].mean(axis=1) for s in ids])
    distances = ((colours - means[..., None, None]) ** 2).sum(axis=1)
    for _ in range(sharpen):
        segments = np.where(reach(), distances, np.inf).argmin(axis=0)
    return reach().sum(axis=0) > 1


@pytest.mark.parametrize(
    ("sharpen", "n_guides", "stride"),
    [(0, 0, 2), (1, 3, 4), (2, 3, 6), (3, 1, 8), (2, 8, 8)],
)
def test_votes_equal_numpy(instruction_set, sharpen, n_guides, stride):
    random = np.random.default_rng(stride)
    shape, window = (17, 22), (slice(0, 17), slice(0, 22))
    grid = Grid.covering(window, shape, stride)
    n_rows, n_columns = map(len, grid)
    segments = np.array([random_segments(random, 2 + i % 3) for i in range(12)])
    weights = random.integers(FULL_WEIGHT + 1, size=12, dtype=np.uint8) * (
        np.arange(12) > 1
    )
    drawn = random.integers(12, size=(2, 3, n_rows * n_columns))
    order = random.permutation(n_rows * n_columns).reshape(n_columns, n_rows)
    chosen = drawn[order % 2, :, order // 2].copy()  # three leaves for each patch
    area = grid.rows[-1] + 16, grid.columns[-1] + 16
    guide = random.integers(4081, size=(n_guides, *area), dtype=np.int16)

    totals, counts = np.zeros((2, *area))
    for column, row in np.ndindex(n_columns, n_rows):
        at = np.s_[row * stride :, column * stride :]
        for leaf in chosen[column, row]:
            edges = plain_edges(segments[leaf], guide[:, *at][:, :16, :16], sharpen)
            totals[at][:16, :16] += edges * (weights[leaf] / FULL_WEIGHT)
            counts[at][:16, :16] += 1
    blur = np.outer([1, 2, 1], [1, 2, 1]) / 16
    mean = ndimage.convolve(totals / counts, blur)[8:25, 8:30]
    expected = 4 * mean / (1 + 3 * mean)

    masks = pack(segments)
    leaves = leaf_codes(masks, np.arange(12), weights)[chosen].T.copy()
    found = map_of_votes(leaves, grid, masks, guide, sharpen, window)
    # The kernel compares colours in 16 bits, so a near tie may go the other way.
    assert np.mean(np.abs(found - expected) < 1e-6) >= (0.9 if sharpen else 1)
    assert_allclose(found, expected, atol=0.06)


@pytest.mark.parametrize("n_trees", [16, 17, MAX_VOTING_TREES])
def test_many_sure_votes_do_not_overflow(instruction_set, n_trees):
    window = slice(0, 40), slice(0, 40)
    grid = Grid.covering(window, (40, 40), 2)
    masks = pack(np.indices((1, 16, 16)).sum(axis=0) % 2)  # an edge at every pixel
    code = leaf_codes(masks, np.arange(1), np.uint8([FULL_WEIGHT]))
    leaves = np.tile(code, (n_trees, *map(len, grid)))
    found = map_of_votes(leaves, grid, masks, np.empty((0, 56, 56), "i2"), 0, window)
    assert_allclose(found, 1, atol=1e-6)


@pytest.mark.parametrize("scale", ["1/4", "1/2", "2/3", "3/2", "2"])
@pytest.mark.parametrize("n_channels", [1, 3, 4, 9])
def test_resampling_equals_pillow(instruction_set, scale, n_channels):
    scale = Fraction(scale)
    image = np.random.default_rng(0).integers(
        256, size=(24, 36, n_channels), dtype="u1"
    )
    height, width = int(24 * scale), int(36 * scale)
    taps = (
        linear_taps(slice(0, height), scale, 24),
        linear_taps(slice(0, width), scale, 36),
    )
    found = np.empty((height, width, n_channels), np.float32)
    resample(image, *taps, found)
    for band, resized in zip(
        image.transpose(2, 0, 1), found.transpose(2, 0, 1), strict=True
    ):
        expected = Image.fromarray(band / np.float32(255)).resize(
            (width, height), Image.Resampling.BILINEAR
        )
        # Pillow drops the taps beyond the border, where sedge repeats the last pixel.
        assert_allclose(resized[1:-1, 1:-1], np.array(expected)[1:-1, 1:-1], atol=1e-6)

"""The a contrario test of straight segments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from skimage import draw

from sedge.curves import _alignment_kernels, line_segments
from sedge.curves._crests import colour_gradient
from sedge.curves._levels import to_levels

# These let through thousands of candidates in noise.
LENIENT = {"threshold": 0, "min_length": 2, "min_straightness": 1, "tolerance": 2}


def plain_counts(planes, start, end, side):
    step = (end - start) / np.abs(end - start).max()
    n = int(np.abs(end - start).max() / side) + 1
    normal = np.array([step[1], -step[0]])
    centres = (start + end) / 2 + np.outer(np.arange(n) - (n - 1) / 2, side * step)
    counts = np.zeros((len(planes), 2), int)
    for top, left in np.floor(centres).astype(int) + 1 - side:
        squares = planes[:, top : top + 2 * side, left : left + 2 * side].astype(float)
        if min(top, left) < 0 or squares.shape[1:] != (2 * side, 2 * side):
            continue
        signs = np.repeat([-1, 1], side)
        gradients = squares.sum(axis=2) @ signs + 1j * (squares.sum(axis=1) @ signs)
        angles = np.abs(np.angle(gradients / complex(*normal), deg=True))
        counts += np.column_stack([angles < 22.5, angles > 157.5]) * (
            gradients[:, None] != 0
        )
    return n, counts.max()


@pytest.mark.parametrize("side", [1, 2, 4])
def test_counts_match_a_plain_version(photo, side):
    planes = np.ascontiguousarray(np.moveaxis(photo[:50, 20:80], 2, 0))
    ends = np.random.default_rng(0).uniform(-5, 62, (12, 2, 2))
    found = np.zeros((2, len(ends)), np.int64)
    _alignment_kernels.count_aligned(planes, ends, side, *found)
    assert_array_equal(found.T, [plain_counts(planes, *e, side) for e in ends])


def test_rarity_is_the_binomial_tail():
    n, k = np.int64([[1, 20, 20, 300, 300, 80, 10**6], [1, 3, 20, 45, 250, 10, 10**6]])
    rarity = np.zeros(len(n))
    _alignment_kernels.raise_rarity(n, k, 1 / 8, rarity)
    assert_allclose(rarity[:5], -np.log10(stats.binom.sf(k - 1, n, 1 / 8)[:5]))
    assert_allclose(rarity[5:], [0, 10**6 * np.log10(8)])


def test_a_clean_step_has_the_significance_of_its_length():
    image = np.zeros((30, 41), np.uint8)
    image[15:] = 200
    (segment,) = line_segments(image)
    # All squares of 2 x 2 pixels agree but the last, which leaves the image.
    expected = -np.log10(stats.binom.sf(39, 41, 1 / 8) * 2 * image.size**2)
    assert segment.significance == pytest.approx(expected)


@pytest.mark.parametrize("turns", range(4))
def test_a_line_in_a_map_is_judged_against_the_density_of_edges(turns):
    edges = np.zeros((40, 50))
    edges[draw.line(0, 5, 12, 44)] = edges[30::3, ::3] = 1
    (segment,) = line_segments(edges=np.rot90(edges, turns))
    n_samples = int(np.abs(segment[0] - segment[1]).max()) + 1
    expected = -np.log10((2 * edges.mean()) ** n_samples * edges.size**2)
    assert segment.significance == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["grey", "colour", "binary", "wide", "map", "dots"])
def test_white_noise_gives_at_most_epsilon_segments(kind):
    def significance(seed):
        noise = np.random.default_rng(seed).random((96, 128, 3))
        source = {
            "grey": {"image": noise[..., 0]},
            "colour": {"image": noise},
            "binary": {"image": noise[..., 0] < 0.5},
            "wide": {"image": noise[..., 0], "sigma": 3},
            "map": {"edges": noise[..., 0]},
            "dots": {"edges": noise[..., 0] < 0.3},
        }
        return line_segments(**source[kind], **LENIENT, epsilon=None).significance

    found = np.concatenate([significance(seed) for seed in range(10)])
    assert len(found) > 500
    for epsilon in (0.1, 1, 100):
        assert np.sum(found > -np.log10(epsilon)) / 10 <= epsilon


def test_the_default_drops_what_noise_gives():
    noise = np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8)
    assert len(line_segments(noise)) == 0 < len(line_segments(noise, epsilon=None))


def test_epsilon_only_moves_the_cut(photo):
    every = line_segments(photo, epsilon=None)
    for epsilon in (1e-3, 1, 100):
        kept = every[every.significance > -np.log10(epsilon)]
        assert 0 < len(kept) < len(every)
        found = line_segments(photo, epsilon=epsilon)
        assert_array_equal(found, kept)
        assert_array_equal(found.significance, kept.significance)
        assert_array_equal(found.strength, kept.strength)


@pytest.mark.parametrize("degrees", range(0, 90, 5))
def test_stair_steps_and_thin_strokes_are_meaningful(shapes, degrees):
    corners = shapes.polygon(4, degrees)
    assert len(line_segments(shapes.render(corners, samples=1))) == 4
    stroke = np.full(shapes.size, 255, np.uint8)
    stroke[draw.line(*np.rint(corners[[0, 2]]).astype(int).ravel())] = 0
    assert len(line_segments(stroke)) == 2


def test_an_edge_of_one_band_alone_is_meaningful():
    image = np.random.default_rng(0).integers(100, 110, (60, 60, 3), dtype=np.uint8)
    image[30:, :, 2] += 120
    assert len(line_segments(image)) == 1


def test_orientation_bins_are_the_rounded_angles(photo, instruction_set):
    gradient = colour_gradient(to_levels(photo), 1.0, 0.5, None)
    pixels = np.flatnonzero(gradient.crests()).astype(np.int64)
    _, cosine, sine = gradient.tensor.reshape(3, -1)[:, pixels].astype(float)
    expected = np.rint(np.arctan2(sine, cosine) * 4 / np.pi) % 8
    assert_array_equal(gradient.orientation_bins(pixels), expected)


@pytest.mark.parametrize("epsilon", [0, -1, np.nan, "1"])
def test_bad_epsilon(photo, epsilon):
    with pytest.raises(ValueError, match="epsilon"):
        line_segments(photo, epsilon=epsilon)

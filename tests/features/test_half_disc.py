import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sedge._runtime._dispatch import use_instruction_set
from sedge.features import half_disc_gradient, half_disc_gradient_at
from sedge.features._half_disc import _bin_shares


def memberships(levels, n_bins):
    bins, shares = _bin_shares(n_bins)
    table = np.zeros((256, 256))
    np.put_along_axis(table, bins.astype(int), shares / 255, axis=1)
    return table[:, table[np.unique(levels)].any(axis=0)][levels]


def chi_squared(planes, radius, angle):
    reach = int(radius)
    rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc = np.hypot(rows, columns) <= radius
    side = np.sign(np.round(rows * np.cos(angle) + columns * np.sin(angle), 9))
    padded = np.pad(planes, [(reach, reach), (reach, reach), (0, 0)], mode="symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, disc.shape, (0, 1))
    g, h = (
        np.einsum("yxbij,ij->yxb", windows, disc * (1 + sign * side) / disc.sum())
        for sign in (1, -1)
    )
    return ((g - h) ** 2 / np.maximum(g + h, 1e-12)).sum(axis=-1) / 2


def random_levels(shape, top=256):
    return np.random.default_rng(0).integers(top, size=shape, dtype=np.uint8)


@pytest.mark.parametrize(
    ("shape", "radius", "n_bins"),
    [((9, 70), 2.5, None), ((14, 13), 6, 12), ((1, 5), 3, 3), ((3, 1), 1, 256)],
)
def test_small_discs_are_exact(instruction_set, shape, radius, n_bins):
    levels = random_levels(shape, 256 if n_bins else 7)
    planes = memberships(levels, n_bins)
    expected = [chi_squared(planes, radius, k * np.pi / 8) for k in range(8)]
    found = half_disc_gradient(levels, radius, n_bins=n_bins, smoothing=None)
    assert_allclose(found, np.dstack(expected), atol=1e-6)


def test_a_rare_label_is_seen_from_the_next_block():
    levels = np.zeros((13, 200), np.uint8)
    levels[6, [57, 64, 127, 133]] = 1, 2, 3, 4
    expected = chi_squared(memberships(levels, None), 6, np.pi / 2)
    found = half_disc_gradient(levels, 6, smoothing=None)[..., 4]
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("radius", [10, 17])
def test_discs_of_cells_are_near_the_exact_ones(radius):
    noise = ndimage.gaussian_filter(random_levels((50, 61)) / 255, 5)
    levels = (noise > np.median(noise)).astype(np.uint8)
    expected = chi_squared(memberships(levels, None), radius, np.pi / 8)
    found = half_disc_gradient(levels, radius, smoothing=None)[..., 1]
    assert np.abs(found - expected).mean() < 0.015


@pytest.mark.parametrize(("top", "n_bins"), [(5, None), (70, None), (256, 40)])
def test_points_are_exact(instruction_set, top, n_bins):
    levels = random_levels((25, 8), top)
    rng = np.random.default_rng(1)
    points = rng.permutation(np.argwhere(levels >= 0))[:12]
    angles = np.pi / 32 * rng.choice([0, 8, 16, 21, -1], len(points))
    found = half_disc_gradient_at(levels, points, angles, [1.5, 7], n_bins=n_bins)
    planes = memberships(levels, n_bins)
    for column, radius in enumerate([1.5, 7]):
        for angle in np.unique(angles):
            expected = chi_squared(planes, radius, angle)[*points[angles == angle].T]
            assert_allclose(found[angles == angle, column], expected, atol=1e-6)


def test_the_largest_discs_do_not_overflow():
    levels = np.repeat(np.uint8([[0], [1]]), 150, axis=0).repeat(300, axis=1)
    at_point = half_disc_gradient_at(levels, [[150, 150], [20, 9]], [0, 1], [63])
    assert_allclose(at_point, [[0.98], [0]], atol=0.01)
    assert 0.6 < half_disc_gradient(levels, 132, smoothing=None).max() <= 1
    assert np.isfinite(half_disc_gradient(levels[:3, :2], 256)).all()


def test_no_points():
    points = np.empty((0, 2), int)
    assert half_disc_gradient_at(random_levels((4, 4)), points, [], [2]).shape == (0, 1)


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [(0, 0), (1, 0), (22, 1), (45, 2), (89, 4), (90, 4), (135, 6), (179, 0)],
)
def test_orientations_run_counter_clockwise(degrees, expected):
    up, right = np.mgrid[30:-31:-1, -30:31]
    angle = np.radians(degrees)
    levels = (up * np.cos(angle) > right * np.sin(angle)).astype(np.uint8)
    assert half_disc_gradient(levels, 10)[30, 30].argmax() == expected


def test_smoothing_lengthens_and_localising_narrows():
    levels = np.zeros((40, 40), np.uint8)
    levels[20:, :20] = 1
    raw, smooth, narrow = (
        half_disc_gradient(levels, 6, smoothing=smoothing)[..., 0]
        for smoothing in (None, "parabola", "localize")
    )
    assert raw[20, 27] == 0 < smooth[20, 27]
    assert narrow[:, 5].argmax() in (19, 20)
    assert (
        narrow[:, 5].sum() / narrow[:, 5].max()
        < smooth[:, 5].sum() / smooth[:, 5].max()
    )


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(1, 150), st.floats(1, 30), st.integers(3, 40))
def test_threads_and_instruction_sets_agree(height, width, radius, n_bins):
    levels = random_levels((height, width))
    points = np.argwhere(levels > 200)

    def measure(n_jobs):
        options = {"n_bins": n_bins, "n_jobs": n_jobs}
        dense = half_disc_gradient(levels, radius, **options)
        at = half_disc_gradient_at(levels, points, points[:, 0], [radius], **options)
        return np.append(dense, at)

    with use_instruction_set("portable"):
        expected = measure(1)
    assert expected.min() >= 0
    assert_array_equal(measure(3), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"levels": np.zeros((4, 4))}, "img_as_ubyte"),
        ({"points": [[0, 4]]}, "inside"),
        ({"points": [[-1, 0]]}, "inside"),
        ({"points": [[0.5, 1]]}, "integers"),
        ({"orientations": [np.nan]}, "finite"),
        ({"orientations": [0, 1]}, "one per"),
        ({"radii": [64]}, "at most 63"),
        ({"radii": 5}, "sequence"),
        ({"n_bins": 2}, "n_bins"),
    ],
)
def test_bad_input(change, message):
    good = dict(
        levels=random_levels((4, 4)), points=[[1, 1]], orientations=[0], radii=[2]
    )
    with pytest.raises(ValueError, match=message):
        half_disc_gradient_at(**good | change)

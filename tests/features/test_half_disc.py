import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from sedge._runtime._dispatch import use_instruction_set
from sedge.features import half_disc_gradient, half_disc_gradient_at
from sedge.features._histograms import bin_shares


def memberships(levels, n_bins, kernel_width=1, all_bins=False):
    bins, shares = bin_shares(n_bins, kernel_width)
    table = np.zeros((256, 256))
    np.put_along_axis(table, bins.astype(int), shares / 255, axis=1)
    if all_bins:
        return table[:, : n_bins or levels.max() + 1][levels]
    return table[:, table[np.unique(levels)].any(axis=0)][levels]


def halves(planes, radius, angle):
    reach = int(radius)
    rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc = np.hypot(rows, columns) <= radius
    side = np.sign(np.round(rows * np.cos(angle) + columns * np.sin(angle), 9))
    padded = np.pad(planes, [(reach, reach), (reach, reach), (0, 0)], mode="symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, disc.shape, (0, 1))
    return tuple(
        np.einsum("yxbij,ij->yxb", windows, disc * (1 + sign * side) / disc.sum())
        for sign in (1, -1)
    )


def chi_squared(planes, radius, angle):
    g, h = halves(planes, radius, angle)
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


def plain_distance(name, g, h, is_ordered):
    if name == "chi2":
        return np.sum((g - h) ** 2 / np.maximum(g + h, 1e-12)) / 2
    if name == "l2":
        return np.linalg.norm(g - h) / np.sqrt(2)
    if name == "emd" and is_ordered:
        places = np.linspace(0, 1, len(g))
        return stats.wasserstein_distance(places, places, g, h)
    return np.abs(g - h).sum() / 2


@pytest.mark.parametrize("distance", ["chi2", "l1", "l2", "emd"])
@pytest.mark.parametrize(("n_bins", "width"), [(None, 1), (12, 0), (40, 2.5)])
def test_distances_match_their_definitions(instruction_set, distance, n_bins, width):
    levels = random_levels((7, 70), 230 if n_bins else 7)
    levels[:, :66] //= 4  # so that the first block lacks the upper bins
    planes = memberships(levels, n_bins, width, all_bins=True)
    points = np.array([(0, 0), (3, 30), (4, 63), (6, 67)])
    g, h = (half[*points.T] for half in halves(planes, 4, np.pi / 8))
    expected = [plain_distance(distance, *p, n_bins) for p in zip(g, h, strict=True)]

    options = {"n_bins": n_bins, "distance": distance, "kernel_width": width}
    dense = half_disc_gradient(levels, 4, smoothing=None, **options)
    assert_allclose(dense[*points.T, 1], expected, atol=1e-6)
    sparse = half_disc_gradient_at(levels, points, [np.pi / 8] * 4, [4], **options)
    assert_allclose(sparse[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("distance", ["l1", "l2", "emd"])
def test_discs_of_cells_keep_each_distance_in_scale(distance):
    levels = np.repeat(np.uint8([[30], [200]]), 24, axis=0).repeat(48, axis=1)
    levels += random_levels(levels.shape, 40)
    options = {"n_bins": 12, "distance": distance}
    dense = half_disc_gradient(levels, 12, smoothing=None, **options)
    exact = half_disc_gradient_at(levels, [[24, 24]], [0], [12], **options)
    assert dense[24, 24, 0] == pytest.approx(exact.item(), rel=0.1)


@pytest.mark.parametrize("n_bins", [3, 12, 256])
@pytest.mark.parametrize("width", [0, 0.3, 1, 2.5, 64])
def test_shares_are_a_triangular_kernel_cut_into_bins(n_bins, width):
    found = memberships(np.arange(256), n_bins, width, all_bins=True)
    centres = 1 + (np.arange(256)[:, None] + 0.5) / 256 * (n_bins - 2)
    kernel = stats.triang(0.5, centres - width, 2 * width + 1e-9)
    expected = np.diff(kernel.cdf([-np.inf, *range(1, n_bins), np.inf]))
    assert_allclose(found, expected, atol=1.001 / 255)
    assert_allclose(found.sum(axis=1), 1)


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
        ({"distance": "cosine"}, "distance.*emd"),
        ({"kernel_width": -1}, "kernel_width"),
    ],
)
def test_bad_input(change, message):
    good = dict(
        levels=random_levels((4, 4)), points=[[1, 1]], orientations=[0], radii=[2]
    )
    with pytest.raises(ValueError, match=message):
        half_disc_gradient_at(**good | change)

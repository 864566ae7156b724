"""Lengths, widths and branches of drawn shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sedge import Raster
from sedge.curves import trace_lines
from sedge.curves._tracing._cover import cast_rays, cover_of_mask, sample
from sedge.curves._tracing._gaps import fill_pinholes

GRID = np.arange(300) + 1j * np.arange(300)[:, None]
CENTRE = 150.2 + 149.6j


def turn(degrees):
    return np.exp(1j * np.radians(degrees))


def bar(start, stop, width, tip="round"):
    length = abs(stop - start)
    local = (GRID - start) * np.conj(stop - start) / length
    along = local.real.clip(0, length)
    if tip == "square":
        return (along == local.real) & (abs(local.imag) <= width / 2)
    return abs(local - along) <= width / 2


def star(angles, width):
    arms = [bar(CENTRE, CENTRE + 130 * turn(angle), width) for angle in angles]
    return np.any(arms, axis=0)


@pytest.mark.parametrize("tip", ["round", "square"])
@pytest.mark.parametrize("width", [2, 3, 5, 12])
def test_length_within_a_percent_and_width_within_half_a_pixel(tip, width):
    half = 130 * turn(np.array([0, 7, 22.5, 45, 60, 90, 117, 161]))
    lines = trace_lines(
        np.hstack([bar(CENTRE - h, CENTRE + h, width, tip) for h in half])
    )
    assert_array_equal(lines.table["n_branches"], [1] * len(half))
    assert_allclose(lines.length, 260, rtol=0.01)
    assert_allclose(lines.width, width, atol=0.5)


def bars(length, width, tip, angles, fineness=1):
    """Draw bars side by side, with shades from so many samples along a pixel."""
    rng, side, drawn = np.random.default_rng(0), length + 20, []
    places = (np.arange(side * fineness) / fineness - side / 2).astype(np.float32)
    for angle in angles:
        down, across = rng.random(2).tolist()
        local = (places + across + 1j * (places[:, None] + down)) * complex(turn(angle))
        past = np.maximum(abs(local.real) - length / 2, 0)
        if tip == "square":
            past = np.where(past, np.inf, 0)
        inside = past**2 + local.imag**2 <= (width / 2) ** 2
        drawn.append(inside.reshape(side, fineness, side, fineness).mean(axis=(1, 3)))
    return np.hstack(drawn)


@pytest.mark.parametrize("tip", ["round", "square"])
@pytest.mark.parametrize(
    ("width", "length"), [(2, 200), (3, 220), (4, 260), (5, 230), (9, 200)]
)
def test_lengths_hold_at_any_angle_and_place(tip, width, length):
    """A thin bar must be longer, as its pixels may not show whether a tip is round."""
    angles = [0, 0, 45, 45, 135, *np.arange(1.5, 180, 15)]
    lines = trace_lines(bars(length, width, tip, angles))
    assert_allclose(lines.length, [length] * len(angles), rtol=0.01)


@pytest.mark.parametrize("width", [1.5, 2, 3, 4.1, 9, 15])
def test_shades_give_the_width_even_along_the_grid(width):
    angles = [0, 0, 45, 45, 45, 135, 90, 26.57, 70]
    lines = trace_lines(bars(40, width, "square", angles, fineness=5))
    assert_allclose(lines.width, [width] * len(angles), atol=0.35)


@pytest.mark.parametrize("tip", ["round", "square"])
@pytest.mark.parametrize("width", [3, 4, 5, 9])
def test_shades_give_the_length_of_a_short_thin_bar(tip, width):
    angles = [0, 45, 90, 26.57, 70, 161]
    lines = trace_lines(bars(40, width, tip, angles, fineness=5))
    assert_allclose(lines.length, [40] * len(angles), rtol=0.01)


@pytest.mark.parametrize("n_diagonals", [1, 2, 3, 12, 13, 22])
def test_a_staircase_is_as_wide_as_its_area_says(n_diagonals):
    aside = GRID.real - GRID.imag
    mask = (aside >= 0) & (aside < n_diagonals) & (abs(GRID - CENTRE) < 130)
    assert_allclose(trace_lines(mask).width, [n_diagonals / np.sqrt(2)], atol=0.02)


def test_sampling_equals_a_plain_version():
    rng = np.random.default_rng(0)
    cover = rng.choice(np.uint8([0, 0, 90, 255, 255]), (7, 9))
    x, y = rng.uniform(-3, 11, (2, 2000))
    framed, top, left = np.pad(cover * 1.0, 5), np.floor(y), np.floor(x)
    a, b, c, d = (
        framed[top.astype(int) + 5 + down, left.astype(int) + 5 + across]
        for down, across in np.ndindex(2, 2)
    )
    u, v = x - left, y - top
    # The weight of one diagonal's end fixes those of the other three corners.
    rises = (abs(b - c) < abs(a - d)) | ((abs(b - c) == abs(a - d)) & (b + c > a + d))
    share = np.where(rises, np.maximum(u + v - 1, 0), np.minimum(u, v))
    plain = a + u * (b - a) + v * (c - a) + share * (a - b - c + d)
    assert_allclose(sample(cover, x + 1j * y), plain, atol=1e-9)


def test_rays_end_where_small_steps_first_leave_the_cover():
    cover = cover_of_mask(abs(GRID - CENTRE) < 9)
    origins = CENTRE + np.array([0, 3j, -7, 20])[:, None]
    directions, steps = turn(np.arange(0, 360, 25)), np.arange(0, 20, 0.01)
    places = origins[..., None] + directions[:, None] * steps
    plain = steps[(sample(cover, places) < 127.5).argmax(axis=2)]
    plain = np.minimum(plain, plain.min(axis=1, keepdims=True) + 4)
    assert_allclose(cast_rays(cover, origins, directions, 4), plain, atol=0.04)


def test_rays_from_anywhere_and_to_nowhere_end():
    odd = np.array([np.nan, np.inf, -np.inf * 1j, 1e300, -1, 0, 1 + 1j])
    with np.errstate(invalid="ignore"):
        lengths = cast_rays(np.full((2, 2), 255, np.uint8), odd[:, None], odd, np.inf)
    assert (lengths <= 6).all()


@pytest.mark.parametrize("end", [(0, 200), (13, 200), (83, 200), (200, 200), (200, 31)])
def test_a_line_of_single_pixels_runs_from_its_first_to_its_last(end):
    from skimage.draw import line

    mask = np.zeros((201, 201), bool)
    mask[line(0, 0, *end)] = True
    lines = trace_lines(mask)
    assert_allclose(lines.length, [np.hypot(*end)], rtol=0.01)
    assert_allclose(lines.width, [1], atol=0.5)


@pytest.mark.parametrize("radius", [20, 120])
def test_a_ring_has_neither_ends_nor_junctions(radius):
    lines = trace_lines(abs(abs(GRID - CENTRE) - radius) <= 2.5)
    assert_allclose(lines.length, [2 * np.pi * radius], rtol=0.01)
    assert lines.table["n_ends"] == lines.table["n_junctions"] == 0
    assert lines.branches.closed.all()


def test_a_wave_keeps_its_bends():
    x = np.linspace(20, 280, 2000)
    wave = x + 1j * (150 + 25 * np.sin(x / 15))
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack([wave.real, wave.imag]))
    distance, _ = tree.query(np.dstack([GRID.real, GRID.imag]), distance_upper_bound=4)
    lines = trace_lines(distance <= 3)
    assert_allclose(lines.length, [abs(np.diff(wave)).sum()], rtol=0.01)
    assert_allclose(lines.width, [6], atol=0.5)


@pytest.mark.parametrize("width", [3, 9])
@pytest.mark.parametrize(
    "angles", [(0, 180, 90), (10, 130, 250), (25, 205, 55), (42, 132, 222, 312)]
)
def test_branches_meet_at_one_junction(angles, width):
    lines = trace_lines(star(angles, width))
    assert lines.table["n_junctions"] == 1
    assert lines.table["n_branches"] == lines.table["n_ends"] == len(angles)
    assert_allclose(lines.length, [130 * len(angles)], rtol=0.01)
    assert_allclose(lines.branch_table["width"], width, atol=0.5)
    assert_allclose(lines.branch_table["length"], lines.branches.length, rtol=0.003)


@pytest.mark.parametrize("width", [1.5, 7])
@pytest.mark.parametrize("angle", [0, 33])
def test_small_gaps_are_closed(width, angle):
    def piece(start, stop):
        ends = CENTRE + np.array([start, stop]) * turn(angle)
        return bar(*ends, width, "square")

    # Gaps of 7 and 20 along the line, and one of 5 to a side branch.
    mask = piece(-130, -40) | piece(-33, 60) | piece(80, 130)
    mask |= piece((5 + width / 2) * 1j, 100j)
    lines = trace_lines(mask)
    assert_allclose(lines.length, [290, 50], atol=2.9)
    assert_array_equal(lines.table["n_branches"], [3, 1])
    assert_allclose(lines.width, width, atol=0.55)
    assert len(trace_lines(mask, max_gap=0)) == 4
    assert len(trace_lines(mask, max_gap=25)) == 1


def test_lines_side_by_side_stay_apart():
    mask = np.zeros((30, 100), bool)
    mask[8:11, 10:90] = mask[14:17, 10:90] = True
    assert_allclose(trace_lines(mask).length, [80, 80], atol=1.6)


def test_bumps_pinholes_and_specks_add_nothing():
    mask = bar(20 + 150j, 280 + 150j, 9)
    mask[150, 60] = mask[149:151, 200:202] = False
    mask[143:146, 100:103] = mask[20:23, 20:23] = mask[40, 40] = True
    lines = trace_lines(mask)
    assert_array_equal(lines.table["n_branches"], [1])
    assert_allclose(lines.length, [260], rtol=0.01)


def test_measurements_follow_unequal_pixel_sizes():
    mask = bar(30 + 30j, 270 + 150j, 8, "square")
    lines = trace_lines(Raster(mask, pixel_size=(3, 1), unit="mm"))
    length = np.hypot(240, 360)
    assert_allclose(
        [*lines.length, *lines.width], [length, 3 * mask.sum() / length], 0.01
    )
    assert lines.table["unit"] == "mm"
    assert_allclose(trace_lines(mask, spacing=(3, 1)).length, lines.length)


@pytest.mark.parametrize("contrast", [-80, 80])
@pytest.mark.parametrize("width", [3, 14])
def test_widths_come_from_the_image_if_it_is_given(width, contrast):
    ends = CENTRE - 130 * turn(28), CENTRE + 130 * turn(28)
    image = 128 + contrast * ndimage.gaussian_filter(bar(*ends, width) * 1.0, 0.6)
    image += np.random.default_rng(0).normal(0, 6, image.shape)
    lines = trace_lines(0.4 * bar(*ends, 6), threshold=0.3, image=image)
    assert_allclose(lines.width, [width], atol=0.5)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda mask: mask + 1, {}),
        (lambda mask: np.dstack([mask * np.uint8(255)] * 3), {}),
        (lambda mask: np.asfortranarray(~mask), {"invert": True}),
        (lambda mask: np.where(mask, 0.7, GRID.real / 1000), {}),
        (lambda mask: np.ma.masked_equal(np.where(GRID.real < 5, 9, mask), 9), {}),
    ],
)
def test_masks_and_maps_of_any_form_give_the_same_lines(convert, options):
    mask = star((0, 100, 200), 5)
    assert trace_lines(convert(mask), **options).length == trace_lines(mask).length


@pytest.mark.parametrize("seed", range(6))
def test_any_mask_gives_consistent_tables(seed):
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=rng.integers(1, 90, 2)), seed / 2)
    mask = noise > np.quantile(noise, 0.6)
    lines = trace_lines(mask, max_gap=3 * (seed % 3), min_length=0)
    branches = lines.branch_table
    assert_allclose(np.bincount(branches["line"], branches["length"])[1:], lines.length)
    assert np.isfinite(lines.length).all()
    assert (np.diff(lines.length) <= 1e-9).all()
    for curve in lines.branches:
        assert (curve.points > -3).all()
        assert (curve.points < np.add(mask.shape, 2)).all()


@pytest.mark.parametrize("order", "CF")
def test_pinholes_equal_a_plain_version(order):
    mask = np.array(np.random.default_rng(0).random((40, 50)) < 0.5, order=order)
    regions, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    is_small = (np.bincount(regions.ravel()) <= 9)[regions[1:-1, 1:-1]]
    assert_array_equal(fill_pinholes(cover_of_mask(mask), 6), 255 * (mask | is_small))


def test_an_empty_mask_has_no_lines():
    lines = trace_lines(np.zeros((9, 9), np.uint8), image=np.ones((9, 9)))
    assert len(lines) == len(lines.branches) == len(lines.branch_table["width"]) == 0


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (~star([0], 5), {}, "Switch invert"),
        (np.diag(np.arange(9, dtype=np.uint8)), {}, "labels > 0"),
        (np.eye(9), {"image": np.ones((9, 8))}, "image has shape"),
        (np.linspace(0, 1, 48).reshape(4, 4, 3), {}, "with a model first"),
        (np.eye(9), {"unit": "mm"}, "Give both"),
        (np.eye(9), {"spacing": (1, 2, 3)}, "each of the 2 axes"),
        (np.eye(9), {"max_gap": 1000}, "at most 200"),
    ],
)
def test_unclear_input_is_refused(mask, options, message):
    with pytest.raises(ValueError, match=message):
        trace_lines(mask, **options)

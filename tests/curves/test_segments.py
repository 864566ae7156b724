from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from skimage import draw, feature

from sedge.curves import Curves, _segments, line_segments
from sedge.curves._crests import colour_gradient
from sedge.curves._levels import to_levels


def end_error(segments, start, end):
    """Return the larger error of the two ends, for the best segment."""
    ends = np.asarray(segments)
    both_ways = np.concatenate([ends, ends[:, ::-1]])
    return np.linalg.norm(both_ways - [start, end], axis=2).max(axis=1).min()


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("degrees", [0, 1, 11, 22.5, 34, 44, 45, 46, 79])
def test_sides_of_a_square_are_found_once_within_a_pixel(shapes, degrees, noise):
    corners = shapes.polygon(4, degrees)
    found = line_segments(shapes.render(corners, noise))
    assert len(found) == 4
    for start, end in pairwise(corners):
        assert end_error(found, start, end) <= 1


@pytest.mark.parametrize("n_sides", [3, 5, 6, 8])
def test_sides_of_other_polygons_lie_within_a_pixel(shapes, n_sides):
    corners = shapes.polygon(n_sides, 10, radius=50)
    found = line_segments(shapes.render(corners))
    assert len(found) == n_sides
    assert max(end_error(found, *side) for side in pairwise(corners)) <= 1


@pytest.mark.parametrize("blur", [0, 1.5])
def test_a_line_in_a_map_is_found_within_a_pixel_at_every_angle(blur):
    for degrees in [*range(0, 180, 7), 1, 45, 89, 90, 135, 179]:
        half = 25 * np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
        start, end = np.rint([35 - half, 35 + half]).astype(int)
        edges = np.zeros((70, 70))
        edges[draw.line(*start, *end)] = 1
        edges = ndimage.gaussian_filter(edges, blur)
        found = line_segments(edges=edges / edges.max(), threshold=0.8 if blur else 0.1)
        assert len(found) == 1, degrees
        assert end_error(found, start, end) <= (1.5 if blur else 1), degrees


def test_crossing_lines_in_a_map_are_both_covered(shapes):
    lines = [[(10, 10), (90, 70)], [(80, 5), (20, 95)]]
    found = line_segments(edges=Curves(lines, (100, 100)).draw())
    assert shapes.distance(found, lines) <= 1
    assert shapes.distance(lines, found) <= 1


def test_segments_from_another_canny(shapes):
    corners = shapes.polygon(4, 20)
    found = line_segments(edges=feature.canny(shapes.render(corners)))
    assert len(found) == 4
    assert shapes.distance(found, [corners]) <= 1


def test_straightness_and_tolerance_judge_a_circle(shapes):
    circle = shapes.polygon(60, radius=50)
    image = shapes.render(circle)
    assert shapes.distance(line_segments(image), [circle]) <= 1.2
    assert len(line_segments(image, min_straightness=1e4)) == 0
    assert len(line_segments(image, tolerance=0.1)) == 0


def test_strength_is_the_step_over_the_brightest_value():
    image = np.full((40, 60), 200, np.uint8)
    image[:, :20], image[:, 40:] = 100, 190
    assert line_segments(image).strength == pytest.approx([0.5])
    assert sorted(line_segments(image, threshold=0.01).strength) == pytest.approx(
        [0.05, 0.5], 1e-3
    )


def test_segments_are_long_enough_and_longest_first(photo):
    found = line_segments(photo, min_length=20)
    assert np.asarray(found).shape == (len(found), 2, 2)
    assert found.length.min() >= 20
    assert (np.diff(found.length) <= 0).all()


def test_cores_match_a_plain_version():
    passes = np.pad(np.random.default_rng(0).integers(256, size=(20, 41)), 1)
    passes = (passes & passes[::-1]).astype(np.uint8)
    bits = np.unpackbits(passes[None], axis=0)
    for _ in range(2):
        bits &= ndimage.correlate(bits, np.ones((1, 3, 3))) >= 3
    cores = _segments._find_cores(passes.ravel(), 43, min_pixels=5)
    np.testing.assert_array_equal(cores, np.packbits(bits, axis=0).ravel())


@pytest.mark.parametrize("n_pixels", [3, 4, 9, 10, 11])
def test_the_shortest_allowed_line_outlasts_the_peeling(n_pixels):
    edges = np.pad(np.eye(n_pixels), 8)
    least = (n_pixels - 1) * np.sqrt(2) - 0.01
    assert len(line_segments(edges=edges, min_length=least, epsilon=None)) == 1


def test_an_even_slope_has_no_segments():
    assert len(line_segments(np.tile(np.arange(0, 250, 10, np.uint8), (60, 1)))) == 0


def test_gradient_and_ridges_match_a_plain_version(photo, instruction_set):
    gradient = colour_gradient(to_levels(photo), 1.0, 0.5, None)

    red, green, blue = np.moveaxis(np.pad(photo, [(9,), (9,), (0,)], "symmetric"), 2, 0)
    red, blue = red - green.astype(float), blue - green.astype(float)
    planes = [green + 0.299 * red + 0.114 * blue, red / 2, blue / 2]
    blur = {"sigma": 1, "truncate": 3}
    slopes = np.array([np.gradient(ndimage.gaussian_filter(p, **blur)) for p in planes])
    step = np.gradient(ndimage.gaussian_filter(np.repeat([0.0, 1], 9), **blur)).max()
    tensor = np.einsum("ciyx,cjyx->yxij", slopes, slopes)[8:-8, 8:-8] / step**2
    magnitude = np.sqrt(np.linalg.eigvalsh(tensor)[..., 1])
    np.testing.assert_allclose(gradient.tensor[0], magnitude, atol=1e-3)

    cosine, sine = tensor[..., 1, 1] - tensor[..., 0, 0], 2 * tensor[..., 0, 1]
    peaks = np.zeros(magnitude.shape, bool)
    for axis, sign in [(0, -1), (1, 1)]:
        before, after = np.roll(magnitude, 1, axis), np.roll(magnitude, -1, axis)
        peaks |= (
            (magnitude > np.maximum(np.maximum(before, after), 10))
            & (1.99 * magnitude > before + after)
            & (sign * cosine > -np.abs(sine) / 4)
        )
    assert np.mean(gradient.crests(10)[1:-1, 1:-1] != peaks[1:-1, 1:-1]) < 1e-3

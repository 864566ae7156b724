from collections import defaultdict
from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import points_in_poly

from sedge.curves import meaningful_boundaries

EVERYTHING = 1e300


def reference_lines(image):
    """Return each level line's crossings and the squared gradients of its cells."""
    image = image.astype(int)
    for level in np.arange(image.min(), image.max()) + 0.5:
        joined, gradients = defaultdict(list), {}
        for row, column in np.ndindex(image.shape[0] - 1, image.shape[1] - 1):
            corners = np.add([(0, 0), (0, 1), (1, 1), (1, 0)], (row, column))
            a, b, c, d = values = image[tuple(corners.T)] - level
            points = [
                tuple(np.round((u * q - v * p) / (u - v), 6) + 0.0)
                for p, q, u, v in zip(
                    corners,
                    np.roll(corners, -1, 0),
                    values,
                    np.roll(values, -1),
                    strict=True,
                )
                if u * v < 0
            ]
            if len(points) == 4:
                saddle = (a * c - b * d) / (a + c - b - d)
                if saddle * a < 0:
                    points = points[1:] + points[:1]
            for one, other in zip(points[::2], points[1::2], strict=True):
                joined[one].append(other)
                joined[other].append(one)
                gradients[one, other] = (a - c) ** 2 + (b - d) ** 2
        while joined:
            line, frontier = set(), [next(iter(joined))]
            while frontier:
                line.add(frontier[-1])
                frontier += joined.pop(frontier.pop(), [])
            yield line, [g for (one, _), g in gradients.items() if one in line]


def as_set(curve):
    return frozenset(map(tuple, curve.points.round(6) + 0.0))


@pytest.mark.parametrize("seed", range(4))
def test_lines_and_false_alarms_match_a_plain_version(seed):
    image = np.random.default_rng(seed).integers(26, 38, (7, 9), dtype=np.uint8)
    values = image.astype(int)
    squared = (values[1:, 1:] - values[:-1, :-1]) ** 2
    squared += (values[1:, :-1] - values[:-1, 1:]) ** 2
    lines = list(reference_lines(image))
    expected = {}
    for line, gradients in lines:
        share = (
            np.mean(squared[squared > 0] >= min(gradients)) if min(gradients) > 2 else 1
        )
        expected[frozenset(line)] = -np.log10(
            len(lines) * share ** (len(gradients) / 3)
        )

    found = meaningful_boundaries(image, epsilon=EVERYTHING, maximal=False)
    assert len(found) == len(lines)
    assert {as_set(c): c.significance for c in found} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_maximality_matches_the_tree_of_nested_lines(seed):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(22, 22)), 2
    )
    image = np.pad(np.clip(128 + 120 * noise, 0, 255), 1, constant_values=128)
    image = image.astype(np.uint8)
    lines = meaningful_boundaries(image, epsilon=10, maximal=False)
    rows, columns = zip(*(line.points.T for line in lines), strict=True)
    area = [r[:-1] @ c[1:] - r[1:] @ c[:-1] for r, c in zip(rows, columns, strict=True)]
    parent = {}
    for inner, outer in permutations(np.argsort(np.abs(area)), 2):
        if inner not in parent and points_in_poly(lines[inner][:1], lines[outer][:])[0]:
            parent[inner] = outer
    bundle = {}
    for line in np.argsort(np.abs(area))[::-1]:
        outer = parent.get(line)
        is_only_child = list(parent.values()).count(outer) == 1
        continues = is_only_child and area[outer] * area[line] > 0
        bundle[line] = bundle[outer] if continues else line
    roots = [line for line in bundle if line not in parent]
    if len(roots) == 2 and area[roots[0]] * area[roots[1]] < 0:
        bundle = {k: roots[0] if v == roots[1] else v for k, v in bundle.items()}
    best = [
        max(lines.significance[k] for k in bundle if bundle[k] == name)
        for name in set(bundle.values())
    ]

    found = meaningful_boundaries(image, epsilon=10)
    assert 1 < len(found) < len(lines)
    assert sorted(found.significance) == pytest.approx(sorted(best))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("split", [20, 21])
def test_an_edge_across_the_image_is_one_open_line(turns, split):
    image = np.zeros((60, 50), np.uint8)
    image[split:] = 200
    image = np.rot90(image, turns)
    (line,) = meaningful_boundaries(image)
    assert not line.closed
    assert line.length == pytest.approx(49)
    down, right = (line[-1] - line[0]) / 49
    on_the_right = np.rint(line[25] + (right / 2, -down / 2)).astype(int)
    assert image[tuple(on_the_right)] == 200


def test_both_sides_of_a_ring_are_kept():
    radius = np.hypot(*np.mgrid[-40:40, -40:40])
    found = meaningful_boundaries((radius > 15) & (radius < 30))
    radii = [np.hypot(*(line.points - 40).T).mean() for line in found]
    assert radii == pytest.approx([30, 15], abs=0.2)
    assert found.closed.all()


def test_inverting_the_contrast_changes_nothing(photo):
    grey = photo[..., 1]
    found, inverted = meaningful_boundaries(grey), meaningful_boundaries(~grey)
    assert inverted.significance.tolist() == found.significance.tolist()


def test_the_bands_of_a_rounded_ramp_are_not_boundaries():
    sky = np.tile(np.linspace(100, 130, 200).astype(np.uint8), (300, 1))
    assert len(meaningful_boundaries(sky)) == 0


def test_saturation_does_not_make_noise_meaningful():
    image = np.random.default_rng(0).integers(256, size=(100, 400), dtype=np.uint8)
    image[:, 100:] = 255
    assert all(line[:, 1].max() > 98 for line in meaningful_boundaries(image))


def test_more_lines_than_first_allowed_for():
    image = np.zeros((31, 31), np.uint8)
    image[1::2, 1::2] = 255
    found = meaningful_boundaries(image, epsilon=EVERYTHING, maximal=False)
    assert len(found) == 15 * 15 * 255
    assert len(meaningful_boundaries(image, epsilon=EVERYTHING)) == 15 * 15

from collections import Counter

import numpy as np
import pytest
from skimage import draw, morphology

from sedge.curves import Curves, link_edges
from sedge.curves._linking import bridge_gaps


def picture(*rows):
    return np.array([[{".": 0, "#": 1, "+": 0.25}[c] for c in row] for row in rows])


def ends(curves):
    return sorted(sorted(map(tuple, curve[[0, -1]].tolist())) for curve in curves)


@pytest.mark.parametrize("junctions", ["split", "continue"])
@pytest.mark.parametrize("density", [0.1, 0.3, 0.55])
def test_every_link_of_the_skeleton_is_walked_once(density, junctions):
    mask = np.random.default_rng(0).random((30, 40)) < density
    skeleton = morphology.thin(mask)
    pixels = set(map(tuple, np.argwhere(skeleton).tolist()))
    links = Counter(
        ((r, c), (r + down, c + right))
        for r, c in pixels
        for down, right in [(0, 1), (1, -1), (1, 0), (1, 1)]
        if (r + down, c + right) in pixels
        and not (down and right and {(r + down, c), (r, c + right)} & pixels)
    )
    curves = link_edges(mask, junctions=junctions)
    walked = Counter(
        tuple(sorted(map(tuple, curve[k : k + 2].tolist())))
        for curve in curves
        for k in range(len(curve) - 1)
    )
    assert walked == links
    np.testing.assert_array_equal(curves.draw(), skeleton)


def test_a_ring_is_one_closed_curve():
    edges = np.zeros((41, 41), bool)
    edges[draw.circle_perimeter(20, 20, 15)] = True
    (ring,) = link_edges(edges)
    assert ring.closed
    assert ring.length == pytest.approx(2 * np.pi * 15, 0.015)


@pytest.mark.parametrize("degrees", [0, 5, 11, 22.5, 30, 45, 67.5, 100, 160])
def test_length_does_not_depend_on_the_slope(degrees):
    step = np.rint(150 * np.exp(1j * np.radians(degrees)))
    edges = np.zeros((320, 320), bool)
    edges[draw.line(160, 160, 160 + int(step.imag), 160 + int(step.real))] = True
    curves = link_edges(edges)
    for same in curves, curves[::-1], Curves(curves, edges.shape), curves.simplify():
        assert same.length[0] == same[0].length == pytest.approx(abs(step), rel=1e-3)
    assert len(link_edges(edges, min_length=abs(step) + 1)) == 0


@pytest.mark.parametrize("min_length", [1, 3, 7.5])
def test_min_length_is_a_test_of_length(min_length):
    mask = np.random.default_rng(0).random((60, 60)) < 0.3
    lengths = link_edges(mask, junctions="continue").length
    kept = link_edges(mask, junctions="continue", min_length=min_length)
    np.testing.assert_array_equal(kept.length, lengths[lengths >= min_length])


def test_only_digital_curves_are_straightened():
    (stairs,) = link_edges(picture("##..", "..##"))
    mixed = Curves([stairs, stairs.points], (2, 4))
    assert mixed.length == pytest.approx([10**0.5, 2 + 2**0.5])


def test_junctions():
    tee = picture("#########", "....#....", "....#....", "....#....")
    assert len(link_edges(tee)) == 3
    assert ends(link_edges(tee, junctions="continue")) == [
        [(0, 0), (0, 8)],
        [(0, 4), (3, 4)],
    ]


def test_strong_branches_continue_each_other_round_a_corner():
    tee = picture("#####++++", "....#....", "....#....", "....#....", "....#....")
    assert ends(link_edges(tee, junctions="continue")[:1]) == [[(0, 0), (4, 4)]]


def test_threshold_length_and_strength():
    edges = picture("++++++", "......", "##++..", "......", "#.....")
    assert link_edges(edges).strength.tolist() == [1, 0.625, 0.25]
    assert link_edges(edges, threshold=0.25, min_length=3).length.tolist() == [3, 5]
    assert link_edges(edges, threshold=0.5).length.tolist() == [1, 0]


def test_a_thick_stroke_gives_its_centre_line():
    edges = np.zeros((20, 60), np.uint8)
    edges[8:13, 5:55] = 255
    (line,) = link_edges(edges)
    assert (line[:, 0] == 10).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (9, 9)])
def test_empty_and_full_maps(shape):
    assert len(link_edges(np.zeros(shape))) == 0
    assert len(link_edges(np.ones(shape))) == 1


def test_only_gaps_of_one_pixel_are_bridged():
    mask = np.pad(picture("####.####..####") > 0, 3)
    bridged = bridge_gaps(mask, np.ones(mask.shape, np.float32))
    np.testing.assert_array_equal(bridged, np.pad(picture("#########..####") > 0, 3))

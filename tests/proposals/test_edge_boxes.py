import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage import draw

import sedge
from sedge.proposals import _contours, _scoring, edge_boxes
from sedge.proposals._windows import Windows


@pytest.fixture(scope="module")
def edges(photo):
    return sedge.load_pretrained().detect(photo)


@pytest.fixture(scope="module")
def pixels(edges):
    return _contours.find_edge_pixels(edges, 0.1, None)


def iou(first, second):
    first, second = np.asarray(first)[:, None], np.asarray(second)[None]
    sides = np.minimum(first, second)[..., 2:] - np.maximum(first, second)[..., :2]
    shared = sides.clip(0).prod(axis=2)
    areas = [(box[..., 2:] - box[..., :2]).prod(axis=2) for box in (first, second)]
    return shared / (sum(areas) - shared)


def is_inside(pixels, top, left, bottom, right):
    rows, columns = pixels[:2]
    return (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)


def plain_score(pixels, groups, pairs, affinities, box):
    """Search, as the paper does, for each group's best path out of the box."""
    escape = np.zeros(groups.max() + 1)
    escape[groups[~is_inside(pixels, *box)]] = 1
    while True:
        before = escape.copy()
        for start, end in pairs.T, pairs.T[::-1]:
            np.maximum.at(escape, end, np.minimum(escape[start], affinities))
        if np.array_equal(escape, before):
            break
    sides = box[2:] - box[:2]
    centre = is_inside(pixels, *(box[:2] + sides // 4), *(box[2:] - sides // 4))
    total = pixels.strengths @ (1 - escape[groups] - centre)
    return max(total, 0) / sides.sum() ** _scoring._PERIMETER_POWER


def test_scores_match_a_search_for_each_box(edges, pixels):
    groups = _contours.group_pixels(pixels)
    links = _contours.measure_affinities(pixels, groups)
    corners = np.random.default_rng(0).integers(0, edges.shape, (80, 2, 2))
    anywhere = np.hstack([corners.min(axis=1), corners.max(axis=1) + 1])
    boxes = np.vstack([anywhere, [[0, 0, *edges.shape]]]).astype(np.int32)
    scores = np.empty(len(boxes))
    scorer = _scoring.make_scorer(pixels, _contours.find_contours(pixels), edges.shape)
    scorer.score(boxes, scores)
    assert np.count_nonzero(scores) > 15

    found, found_scores = edge_boxes(edges, max_boxes=30)
    expected = [plain_score(pixels, groups, *links, box) for box in [*boxes, *found]]
    assert_allclose([*scores, *found_scores], expected, atol=1e-6)


def test_groups_match_a_plain_greedy_walk(pixels):
    neighbours = pixels.neighbours(_contours._TOUCHING)
    angles, expected = pixels.angles, np.full(len(pixels.rows), -1)
    for seed in range(len(expected)):
        if expected[seed] >= 0:
            continue
        members, turned = [seed], 0
        expected[seed] = expected.max() + 1
        while len(members) < 64:
            offers = [
                (min(turn, np.float32(np.pi) - turn), other)
                for pixel in members
                for other in neighbours[pixel]
                if other >= 0 and expected[other] < 0
                for turn in [abs(angles[other] - angles[pixel])]
            ]
            turn, other = min(offers, default=(np.pi, None))
            if (turned := turned + turn) >= np.pi / 2:
                break
            members.append(other)
            expected[other] = expected[seed]
    assert_array_equal(_contours.group_pixels(pixels), expected)


def test_a_gap_in_a_line_links_and_a_corner_does_not():
    edges = np.zeros((60, 90), np.float32)
    edges[20, 10:40] = edges[20, 41:70] = edges[22:50, 25] = 1
    rows, columns = np.nonzero(edges)
    angles = np.where(rows == 20, np.pi / 2, 0).astype(np.float32)
    pixels = _contours.EdgePixels(rows, columns, edges[rows, columns], angles)
    groups = _contours.group_pixels(pixels)
    pairs, affinities = _contours.measure_affinities(pixels, groups)
    assert pairs.tolist() == [[0, 1], [0, 2]]
    assert_allclose(affinities, [1, 0], atol=1e-4)


def test_closed_outlines_beat_a_line_that_passes_through():
    edges = np.zeros((200, 300))
    edges[draw.ellipse_perimeter(60, 80, 30, 45)] = 0.7
    edges[draw.circle_perimeter(140, 220, 25)] = 0.7
    edges[draw.line(199, 0, 0, 299)] = 1
    boxes, _ = edge_boxes(edges, max_boxes=2, max_overlap=0.3)
    assert iou([[30, 35, 91, 126], [115, 195, 166, 246]], boxes).max(axis=1).min() > 0.9


def test_suppression_is_greedy(edges):
    everything, _ = edge_boxes(edges, max_overlap=1)
    overlaps, kept = iou(everything, everything), []
    for index in range(len(everything)):
        if not (overlaps[index, kept] > 0.6).any():
            kept.append(index)
    boxes, _ = edge_boxes(edges, max_boxes=len(kept), max_overlap=0.6)
    assert_array_equal(boxes, everything[kept])


def test_threads_and_the_number_asked_for_change_no_box(edges):
    boxes, scores = edge_boxes(edges)
    for few, every in zip(
        edge_boxes(edges, max_boxes=20, n_jobs=3), (boxes, scores), strict=True
    ):
        assert_array_equal(few, every[:20])
    assert len(edge_boxes(edges, max_boxes=10**12)[0]) >= len(boxes) > 100


def test_some_window_is_close_to_every_box():
    windows = Windows((120, 200), 400, 3, 0.65)
    boxes = np.vstack([windows.of_size(size) for size in windows.sizes])
    wanted = [
        (top, left, top + height, left + width)
        for height, width in [(20, 20), (30, 75), (110, 50), (120, 200)]
        for top, left in itertools.product((0, 120 - height), (0, (200 - width) // 3))
    ]
    assert iou(wanted, boxes).max(axis=1).min() > 0.65


@settings(max_examples=25)
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 0.3, 0.02]))
def test_boxes_are_ranked_apart_and_within_any_map(height, width, density):
    random = np.random.default_rng(height)
    edges = random.random((height, width)) * (random.random((height, width)) < density)
    boxes, scores = edge_boxes(0.7 * edges, max_boxes=50, min_area=50)
    assert boxes.shape == (len(scores), 4)
    assert len(scores) <= 50
    assert (boxes[:, :2] >= 0).all()
    assert (boxes[:, :2] < boxes[:, 2:]).all()
    assert (boxes[:, 2:] <= edges.shape).all()
    assert ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) >= 50).all()
    assert (scores > 0).all()
    assert (np.diff(scores) <= 0).all()
    assert (np.triu(iou(boxes, boxes), 1) <= 0.75).all()


def test_a_blank_map_has_no_boxes():
    boxes, scores = edge_boxes(np.zeros((50, 60), np.uint8))
    assert (boxes.shape, scores.shape) == ((0, 4), (0,))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_boxes": 0}, "max_boxes must be an integer"),
        ({"window_overlap": 1}, "window_overlap"),
        ({"max_aspect": 0.5}, "max_aspect"),
        ({"min_area": 1, "window_overlap": 0.95}, "windows.*Raise min_area"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        edge_boxes(np.zeros((900, 900)), **options)


def test_a_photograph_is_no_edge_map(photo):
    with pytest.raises(ValueError, match="a picture and not an edge map"):
        edge_boxes(photo)

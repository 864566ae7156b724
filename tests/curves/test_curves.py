import base64
import io
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from skimage import draw

from sedge import Regions
from sedge.curves import Curve, Curves, meaningful_boundaries

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def curves():
    loop = np.array([(1, 1), (1, 5), (4, 5), (1, 1)])
    return Curves([Curve(loop, 0.5, 3.0), [(0, 2), (5, 2)], [(5, 7)]], (6, 8, 3))


def test_sequence(curves):
    assert curves.length.tolist() == [curve.length for curve in curves] == [12, 5, 0]
    assert curves.closed.tolist() == [c.closed for c in curves] == [True, False, False]
    assert np.asarray(curves[-1]).tolist() == [[5, 7]]
    assert curves[::-1].length.tolist() == [0, 5, 12]
    assert curves[curves.strength > 0.5].length.tolist() == [5, 0]
    assert curves[[0, 0]].significance.tolist() == [3, 3]
    assert repr(curves[0]) == "<closed Curve: 4 points, strength=0.5, significance=3>"
    assert pickle.loads(pickle.dumps(curves)).to_svg() == curves.to_svg()
    with pytest.raises(IndexError):
        curves[3]


def test_no_curves(curves):
    for empty in (curves[:0], curves[[]], Curves([], (6, 8))):
        assert empty.length.size == empty.closed.size == len(empty.simplify()) == 0
        assert not empty.draw().any()
        assert len(ElementTree.fromstring(empty.to_svg())[0]) == 0


def test_the_stronger_curve_wins_a_pixel(curves):
    edges = curves.draw()
    assert (edges.shape, edges.dtype) == ((6, 8), np.float32)
    assert edges[1].tolist() == [0, 0.5, 1, 0.5, 0.5, 0.5, 0, 0]
    assert edges[5, 7] == 1


def test_drawing_matches_bresenham():
    for start, step in np.random.default_rng(0).integers(-9, 10, (50, 2, 2)):
        start, end = start + 30, start + 30 + (2 * step + 1)  # odd, to avoid ties
        expected = np.zeros((60, 60))
        expected[draw.line(*start, *end)] = 1
        np.testing.assert_array_equal(Curves([[start, end]], (60, 60)).draw(), expected)


def test_drawing_clips_to_the_image():
    lines = [[(-1e9, -1e9), (1e9, 1e9)], [(-5, 0), (-5, 9)], [(2, 1e9), (3, 1e9)]]
    np.testing.assert_array_equal(Curves(lines, (4, 4)).draw(), np.eye(4))


@pytest.mark.parametrize("bright", [0, 1])
def test_a_crack_is_drawn_where_the_benchmark_has_it(bright):
    labels = np.zeros((40, 40), np.uint8)
    labels[10:30, 10:30] = 1
    drawn = meaningful_boundaries(labels == bright).draw() > 0
    assert np.sum(drawn != Regions(labels).boundaries()) <= 4


@pytest.mark.parametrize("tolerance", [0.5, 2])
def test_simplify_matches_a_plain_version(shapes, tolerance):
    def simplify(points):
        chord, offsets = points[-1] - points[0], points - points[0]
        shares = np.clip(offsets @ chord / (chord @ chord), 0, 1)
        distances = np.hypot(*(offsets - shares[:, None] * chord).T)
        if distances.max() <= tolerance:
            return [points[0], points[-1]]
        farthest = distances.argmax()
        return simplify(points[: farthest + 1])[:-1] + simplify(points[farthest:])

    walks = np.random.default_rng(0).normal(size=(5, 60, 2)).cumsum(axis=1)
    found = Curves(walks, (9, 9)).simplify(tolerance)
    for walk, curve in zip(walks, found, strict=True):
        np.testing.assert_array_equal(curve, simplify(walk))
        assert shapes.distance([walk], [curve]) <= tolerance + 0.05


def test_simplified_loops_stay_closed(curves):
    assert curves.simplify(100).closed.tolist() == [True, False, False]


def test_svg(curves, tmp_path):
    text = curves.to_svg(tmp_path / "a.svg", color="#f80", line_width=2, shade=True)
    assert (tmp_path / "a.svg").read_text() == text
    root = ElementTree.fromstring(text)
    assert root.get("viewBox") == "0 0 8 6"
    assert (root[0].get("stroke"), root[0].get("stroke-width")) == ("#f80", "2")
    loop, line, dot = root[0]
    assert (loop.tag, line.tag) == (SVG + "polygon", SVG + "polyline")
    assert loop.attrib == {
        "data-strength": "0.5",
        "data-significance": "3",
        "stroke-opacity": "0.500",
        "points": "1.5,1.5 5.5,1.5 5.5,4.5",
    }
    assert line.get("points") == "2.5,0.5 2.5,5.5"
    assert dot.get("points") == "7.5,5.5 7.5,5.5"


def test_svg_background(curves, photo):
    root = ElementTree.fromstring(curves.to_svg(background=photo[:6, :8]))
    link = root[0].get("{http://www.w3.org/1999/xlink}href")
    embedded = Image.open(io.BytesIO(base64.b64decode(link.split(",")[1])))
    np.testing.assert_array_equal(embedded, photo[:6, :8])
    with pytest.raises(ValueError, match="Pass that image"):
        curves.to_svg(background=photo)


def test_a_large_background_is_embedded_in_tiles_that_libxml2_takes():
    noise = np.random.default_rng(0).integers(256, size=(1030, 2600, 3), dtype=np.uint8)
    root = ElementTree.fromstring(Curves([], noise.shape).to_svg(background=noise))
    pasted = Image.new("RGB", (2600, 1030))
    for tile in root.iter(SVG + "image"):
        link = tile.get("{http://www.w3.org/1999/xlink}href")
        assert len(link) < 5_000_000
        pixels = Image.open(io.BytesIO(base64.b64decode(link.split(",")[1])))
        assert pixels.size == (int(tile.get("width")), int(tile.get("height")))
        pasted.paste(pixels, (int(tile.get("x")), int(tile.get("y"))))
    assert np.array_equal(pasted, noise)
    # Without a long run of text between the tiles, libxml2 2.9 keeps them all.
    assert all(len(tile.tail) > 4000 for tile in root.findall(SVG + "image")[:-1])


@pytest.mark.parametrize(
    "color", ['red"/><text>', "url(a.svg)", "red\n", "re\x01d", "", (1, 0, 0)]
)
def test_a_colour_cannot_become_markup(curves, color, tmp_path):
    with pytest.raises(ValueError, match="CSS colour"):
        curves.to_svg(tmp_path / "a.svg", color=color)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("items", "shape", "message"),
    [
        ([(0, 0), (1, 1)], (5, 5), r"pass \[points\]"),
        ([np.empty((0, 2))], (5, 5), "shape"),
        ([[(0, np.nan)]], (5, 5), "NaN"),
        ([Curve(np.zeros((1, 2)), 2.0)], (5, 5), "strength"),
        ([], 5, "image_shape"),
        ([], (5, 0), "width"),
    ],
)
def test_bad_curves(items, shape, message):
    with pytest.raises(ValueError, match=message):
        Curves(items, shape)


def test_strength_can_be_replaced(curves):
    curves.strength = [0.25, 0.25, 0.25]
    assert curves.draw().max() == curves[1].strength == 0.25
    for wrong in ([1], [0, 1, np.nan]):
        with pytest.raises(ValueError, match="each of the 3 curves"):
            curves.strength = wrong

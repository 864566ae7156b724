"""Every detector takes images as users have them, and names what is wrong."""

from functools import partial

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from sedge import Raster
from sedge._runtime._dispatch import use_instruction_set
from sedge.curves import (
    line_segments,
    link_edges,
    meaningful_boundaries,
    meaningful_edgelets,
)
from sedge.curves._polylines import cut_at

edgelets = partial(meaningful_edgelets, features=("prior", "gradient", "texture"))
each_detector = pytest.mark.parametrize(
    "detect",
    [meaningful_boundaries, edgelets, line_segments],
    ids=["boundaries", "edgelets", "segments"],
)


def contents(curves):
    assert len(curves) > 0
    return [(curve.points.tobytes(), curve.strength) for curve in curves]


@each_detector
def test_dtype_and_layout_do_not_matter(detect, photo):
    expected = contents(detect(photo))
    read_only = photo.copy()
    read_only.flags.writeable = False
    for image in (
        photo / 255,
        (photo / 255).astype(np.float16),
        (photo * np.uint16(257)).astype(">u2"),
        np.asfortranarray(photo),
        np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)]),
        read_only,
        Image.fromarray(photo),
        Raster(photo),
        np.ma.masked_array(photo),
        Raster(photo.astype(np.int32) * 3 - 99, value_range=(-99, 666)),
    ):
        assert contents(detect(image)) == expected


@each_detector
def test_grey_in_any_form(detect, photo):
    grey = photo[..., 0]
    expected = contents(detect(grey))
    assert contents(detect(grey[..., None])) == expected
    assert contents(detect(np.dstack([grey] * 3))) == expected


def agreement(curves, others):
    """Return the lesser share of either's pixels that lie beside the other's."""
    first, second = curves.draw() > 0, others.draw() > 0
    return min(
        ndimage.maximum_filter(one, 3)[other].mean()
        for one, other in [(first, second), (second, first)]
    )


@each_detector
@pytest.mark.parametrize("floor", [0, 70])
def test_one_scene_at_any_depth(detect, photo, floor):
    grey = np.rint(floor + photo[..., 1] * (1 - floor / 255)).astype(np.uint8)
    deep = [grey.astype(np.uint16) << n_bits for n_bits in (2, 4, 6, 8)]
    first, *others = map(detect, [*deep, grey / 4096, grey.astype(np.float32)])
    assert all(contents(other) == contents(first) for other in others)
    assert agreement(first, detect(grey)) > 0.85


@each_detector
@pytest.mark.parametrize(("dtype", "gain"), [(np.uint16, 16), (np.uint8, 0.25)])
def test_hot_pixels(detect, photo, dtype, gain):
    plain = (photo[..., 1] * float(gain)).astype(dtype)
    hot = plain.copy()
    hot[[5, 70, 120], [5, 150, 33]] = np.iinfo(dtype).max
    assert agreement(detect(hot), detect(plain)) > 0.9


def test_an_offset_does_not_hide_segments(shapes):
    kelvins = 300 + 4 * shapes.render(shapes.polygon(4, 10), noise=0.005)
    assert len(line_segments(kelvins)) == 4


def with_holes(image, missing):
    """Declare the same missing pixels in each way that there is."""
    zeroed = np.where(missing, 0, image).astype(np.uint8)
    yield Raster(zeroed, missing=missing)
    yield np.ma.masked_array(np.where(missing, 255, image).astype(np.uint8), missing)
    yield Raster(zeroed, nodata=0)
    yield np.where(missing, np.nan, image / 255)


@each_detector
def test_missing_pixels_make_no_curve(detect, shapes):
    outline = shapes.polygon(4, 10)
    image = np.rint(255 * shapes.render(outline, noise=0.01))
    rows, columns = np.indices(image.shape)
    # A margin, and a hole that hides one corner of the square.
    missing = (rows + columns < 40) | (np.hypot(rows - 65, columns - 110) < 14)
    for holed in with_holes(image, missing):
        curves = detect(holed)
        assert not curves.draw()[missing].any()
        assert shapes.distance(curves, [outline]) < 1.5
        assert curves.length.sum() > 0.75 * 4 * 40 * 2**0.5


def test_a_level_line_is_not_judged_by_its_way_through_a_gap():
    image = np.random.default_rng(0).normal(80, 3, (90, 200))
    image[45:] += 60
    image[:, 40:] = np.nan  # Its smooth filling has no contrast left on the right.
    image[:, 190:] = np.random.default_rng(1).normal(110, 3, (90, 10))
    curves = meaningful_boundaries(np.rint(image) / 255)
    assert curves.draw()[43:47, :38].any(axis=0).all()


@each_detector
def test_an_image_that_is_all_missing(detect, photo):
    assert len(detect(np.ma.masked_array(photo, True))) == 0
    assert len(detect(np.full((30, 30), np.nan))) == 0


@each_detector
def test_a_cut_out_gives_its_silhouette_alone(detect, shapes):
    outline = shapes.polygon(4, 10)
    pixels = np.random.default_rng(0).integers(256, size=(*shapes.size, 4), dtype="u1")
    inside = shapes.render(outline) > 0.5
    pixels[inside], pixels[..., 3] = 60, 255 * inside
    curves = detect(Image.fromarray(pixels))
    assert shapes.distance(curves, [outline]) < 2
    assert shapes.distance([outline], curves) < 4


def test_a_loop_that_is_cut_once_stays_in_one_piece():
    loop = [(0, 0), (0, 1), (0, 2), (1, 2), (1, 1), (1, 0), (0, 0)]
    line = [(0, 1), (0, 2), (1, 2), (2, 2)]
    excluded = np.zeros((3, 3), bool)
    excluded[1, 2] = True
    packed = np.array(loop + line, float), np.array([0, 7, 11])
    points, offsets, sources = cut_at(*packed, excluded)
    assert points.tolist() == [list(p) for p in loop[4:6] + loop[:3] + line[:2]]
    assert (offsets.tolist(), sources.tolist()) == ([0, 5, 7], [0, 1])


def test_random_state_none_is_the_global_state(photo):
    found = []
    state = np.random.get_state()  # noqa: NPY002
    for random_state in None, np.random.RandomState(3):
        np.random.seed(3)  # noqa: NPY002
        found.append(contents(meaningful_edgelets(photo, random_state=random_state)))
    np.random.set_state(state)  # noqa: NPY002
    assert found[0] == found[1]
    seeded = meaningful_edgelets(photo, random_state=np.random.default_rng(0))
    assert contents(seeded) == contents(meaningful_edgelets(photo)) != found[0]


@each_detector
def test_threads_and_instruction_sets_give_the_same_bytes(
    detect, photo, instruction_set
):
    found = contents(detect(photo, n_jobs=2))
    with use_instruction_set("portable"):
        assert found == contents(detect(photo))


@each_detector
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 40), (40, 1), (2, 2), (3, 50, 3), (5, 4)]
)
def test_tiny_images(detect, shape):
    image = np.random.default_rng(0).random(shape)
    assert detect(image).draw().shape == shape[:2]


@each_detector
@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_flat_images_have_no_curves(detect, value):
    rounding = np.random.default_rng(0).random((40, 40)) * 1e-7
    assert len(detect(np.abs(value - rounding))) == 0


@each_detector
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((9, 9), np.inf), "infinity"),
        (np.zeros((9, 9, 5), np.uint8), "5 (channels|bands)"),
        (np.zeros((0, 9)), "empty"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "tiles"),
        ("photo.png", "read_image"),
    ],
)
def test_bad_images(detect, image, message):
    with pytest.raises(ValueError, match=message):
        detect(image)


@pytest.mark.parametrize(
    ("detect", "name", "value"),
    [
        (meaningful_boundaries, "epsilon", 0),
        (meaningful_boundaries, "maximal", "no"),
        (meaningful_boundaries, "n_jobs", 0),
        (meaningful_edgelets, "epsilon", np.nan),
        (meaningful_edgelets, "length", 9),
        (meaningful_edgelets, "features", []),
        (meaningful_edgelets, "features", ["colour"]),
        (meaningful_edgelets, "fusion", "mean"),
        (meaningful_edgelets, "pooling", "sum"),
        (meaningful_edgelets, "n_samples", 0),
        (meaningful_edgelets, "random_state", "seed"),
        (line_segments, "sigma", 1e6),
        (line_segments, "threshold", 50),
        (line_segments, "min_length", -1),
        (line_segments, "min_straightness", 0.5),
        (line_segments, "tolerance", 0),
        (line_segments, "edges", np.zeros((9, 9))),
        (link_edges, "threshold", 128),
        (link_edges, "junctions", True),
    ],
)
def test_bad_parameters(detect, name, value):
    with pytest.raises(ValueError, match=name):
        detect(np.zeros((9, 9)), **{name: value})

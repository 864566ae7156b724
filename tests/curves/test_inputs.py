"""Every detector takes images as users have them, and names what is wrong."""

from functools import partial

import numpy as np
import pytest

from sedge._runtime._dispatch import use_instruction_set
from sedge.curves import (
    line_segments,
    link_edges,
    meaningful_boundaries,
    meaningful_edgelets,
)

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
    ):
        assert contents(detect(image)) == expected


@each_detector
def test_grey_in_any_form(detect, photo):
    grey = photo[..., 0]
    expected = contents(detect(grey))
    assert contents(detect(grey[..., None])) == expected
    assert contents(detect(np.dstack([grey] * 3))) == expected


@each_detector
def test_twelve_bits_in_sixteen(detect, photo):
    grey = photo[..., 0]
    assert (grey.min(), grey.max()) == (0, 255)
    found, expected = detect(grey.astype(np.uint16) * 16), detect(grey)
    np.testing.assert_allclose(found.draw(), expected.draw(), atol=1e-5)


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
        (np.full((9, 9), np.nan), "NaN"),
        (np.full((9, 9), 255.0), r"\[0, 1\]"),
        (np.zeros((9, 9, 5), np.uint8), "5 channels"),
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

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sedge import (
    Boundaries,
    NonMaxSuppression,
    edge_orientation,
    non_max_suppression,
    published_thinning,
)
from sedge._imaging import _thinning
from sedge._runtime._dispatch import use_instruction_set

ROWS, COLUMNS = np.indices((101, 101))
OFF_RING = np.abs(np.hypot(ROWS - 50.3, COLUMNS - 49.8) - 30)


def bell(distance, sigma):
    return np.exp(-((distance / sigma) ** 2) / 2)


def texture(shape):
    field = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), 1.5)
    return (((field - field.min()) / max(np.ptp(field), 1e-9)) ** 2).astype(np.float32)


def angle_between(first, second):
    return np.abs((first - second + np.pi / 2) % np.pi - np.pi / 2)


@pytest.mark.parametrize(
    "ring",
    [
        bell(OFF_RING, 1),
        bell(OFF_RING, 4),
        np.minimum(1, 2 * bell(OFF_RING, 3)),
        np.rint(255 * bell(OFF_RING, 4)).astype(np.uint8),
        0.1 + 0.8 * np.minimum(1, 2 * bell(OFF_RING, 2)),
        OFF_RING < 2,
        OFF_RING < 10,
    ],
    ids=["sharp", "blurred", "flat top", "8-bit", "on grey", "binary", "wide"],
)
def test_a_ring_becomes_one_closed_thin_ring(ring):
    kept = non_max_suppression(ring) > 0
    assert ndimage.label(kept, np.ones((3, 3)))[1] == 1
    assert ndimage.label(~kept)[1] == 2
    assert not ndimage.binary_erosion(kept, np.ones((2, 2))).any()
    assert OFF_RING[kept].max() < 1.5


@pytest.mark.parametrize("degrees", [0, 1, 30, 45, 89, 90, 91, 135, 179])
def test_orientation_is_the_normal(degrees):
    angle = np.radians(degrees)
    across = (ROWS - 50) * np.sin(angle) + (COLUMNS - 50) * np.cos(angle)
    angles = edge_orientation(bell(across, 1.5))
    assert angles.dtype == np.float32
    assert 0 <= angles.min() <= float(angles.max()) < np.pi
    near = (np.abs(across) < 4) & (np.hypot(ROWS - 50, COLUMNS - 50) < 30)
    assert angle_between(angles[near], angle).max() < np.radians(3)


@pytest.mark.parametrize("radius", [0, 4, 9])
def test_orientation_equals_numpy(radius, instruction_set):
    edges = texture((70, 53)).astype(float)
    taps = (radius + 1 - np.abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
    blurred = ndimage.convolve(edges, np.outer(taps, taps))

    def derive(image, taps, axis):
        return ndimage.correlate1d(image, taps, axis)

    first, second = [-0.5, 0, 0.5], [1, -2, 1]
    dy, dx = (derive(edges + blurred, first, axis) for axis in (0, 1))
    dyy, dxx = (derive(blurred, second, axis) for axis in (0, 1))
    dxy = derive(derive(blurred, first, 0), first, 1)
    hessians = np.moveaxis([[dyy, dxy], [dxy, dxx]], (0, 1), (2, 3))
    values, vectors = np.linalg.eigh(hessians)
    is_crest = -values[..., 0] > 0.25 / (radius + 1) * np.hypot(dy, dx)
    across = np.arctan2(vectors[..., 0, 0], vectors[..., 1, 0])
    expected = np.where(is_crest, across, np.arctan2(dy, dx))
    errors = angle_between(edge_orientation(edges, radius=radius), expected)
    assert np.quantile(errors, 0.999) < 0.01


def test_suppression_equals_numpy_away_from_ties(instruction_set):
    edges = texture((70, 53))
    angles = np.random.default_rng(1).uniform(-np.pi, np.pi, edges.shape)
    step = np.array([np.sin(angles), np.cos(angles)])
    ahead, behind = (
        ndimage.map_coordinates(
            edges, np.indices(edges.shape) + each, order=1, mode="nearest"
        )
        for each in (step, -step)
    )
    highest = np.maximum(ahead, behind)
    thinned = non_max_suppression(edges, angles, border=0)
    is_peak = edges > 1.011 * highest
    assert is_peak.sum() > 100
    assert_array_equal(thinned[is_peak], edges[is_peak])
    assert not thinned[1.011 * edges < highest].any()
    assert ((thinned == 0) | (thinned == edges)).all()


def plain_published_thinning(edges, blur, reach, multiplier):
    def triangle(image, radius):
        taps = (radius + 1 - np.abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
        return ndimage.convolve(image, np.outer(taps, taps))

    edges = triangle(edges.astype(float), blur)
    dy, dx = np.gradient(triangle(edges, 4))
    (dyy, dxy), dxx = np.gradient(dy), np.gradient(dx, axis=1)
    angles = np.arctan(dyy * np.sign(-dxy) / (dxx + 1e-5))
    step, thinned = np.array([np.sin(angles), np.cos(angles)]), edges.copy()
    for distance in range(-reach, reach + 1):
        at = np.indices(edges.shape) + distance * step
        other = ndimage.map_coordinates(edges, at, order=1, mode="nearest")
        thinned[multiplier * edges < other] = 0
    fades = [
        np.minimum(np.minimum(i, i[::-1]) / 5, 1) for i in map(np.arange, edges.shape)
    ]
    return np.rint(255 * thinned * np.outer(*fades)) / 255


@pytest.mark.parametrize("settings", [(1, 1, 1.01), (0, 2, 1.01), (2, 5, 1.03)])
def test_published_thinning_equals_numpy(settings, instruction_set):
    edges = texture((90, 77))
    blur, reach, multiplier = settings
    thinned = published_thinning(edges, blur=blur, reach=reach, multiplier=multiplier)
    differs = np.abs(thinned - plain_published_thinning(edges, *settings)) > 1e-6
    # The outer two pixels, which have all but faded, take other derivatives.
    assert differs[2:-2, 2:-2].sum() <= 2
    assert_array_equal(edges, texture((90, 77)))


def test_published_thinning_thins_an_exactly_horizontal_line():
    thinned = published_thinning(bell(ROWS - 50, 2))
    assert np.flatnonzero(thinned[:, 50] > 0.01).tolist() == [50]


def test_a_shoulder_is_kept_but_is_no_candidate():
    profile = [0, 0, 0, 0.2, 0.6, 0.6, 0.601, 0.7, 0.9, 0.4, 0, 0, 0]
    edges = np.tile(np.float32(profile), (20, 1))
    assert np.flatnonzero(non_max_suppression(edges, border=0)[9]).tolist() == [4, 8]
    assert np.flatnonzero(_thinning.find_candidates(edges, border=0)[9]).tolist() == [8]


def test_the_border_fades():
    thinned = non_max_suppression(bell(ROWS - 50, 2))
    assert_allclose(thinned[50, :7], [0, 0.2, 0.4, 0.6, 0.8, 1, 1])
    assert_array_equal(thinned, thinned[::-1, ::-1])


@pytest.mark.parametrize("level", [0, 0.3, 1])
def test_a_constant_map_has_no_edges(level):
    assert not non_max_suppression(np.full((20, 30), level)).any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (65, 5)])
def test_any_shape_is_kept(shape, instruction_set):
    edges = texture(shape)
    for function in non_max_suppression, edge_orientation, published_thinning:
        result = function(edges)
        assert result.shape == shape
        assert np.isfinite(result).all()


def test_strips_threads_and_instruction_sets_leave_no_trace(
    monkeypatch, instruction_set
):
    edges = texture((90, 77))
    edges.flags.writeable = False
    with use_instruction_set("portable"):
        expected = non_max_suppression(edges), edge_orientation(edges)
    monkeypatch.setattr(_thinning, "_STRIP_ROWS", 7)
    monkeypatch.setattr(_thinning, "_PIXELS_PER_THREAD", 1)
    assert_array_equal(non_max_suppression(edges, n_jobs=2), expected[0])
    assert_array_equal(
        edge_orientation(np.asfortranarray(edges), n_jobs=2), expected[1]
    )
    assert_array_equal(non_max_suppression(np.dstack([edges] * 3)), expected[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": 1 - bell(OFF_RING, 2)}, "inverted"),
        ({"edges": 255 * bell(OFF_RING, 2)}, "Divide"),
        ({"orientation": np.zeros((3, 3))}, "shape"),
        ({"orientation": np.full(ROWS.shape, 90.0)}, "radians"),
        ({"orientation": np.full(ROWS.shape, np.nan)}, "finite"),
        ({"radius": -1}, "radius"),
        ({"border": 1.5}, "border"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        non_max_suppression(**{"edges": OFF_RING < 2, **arguments})


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e38])
def test_unchecked_values_stay_within_the_map(value, instruction_set):
    edges = texture((30, 30))
    edges[::4, ::5] = value
    assert non_max_suppression(edges, check_input=False).shape == (30, 30)


def test_the_step_ends_a_pipeline():
    maps = [bell(OFF_RING, 2), bell(ROWS[:, :60] - 50, 2)]
    y = [Boundaries(OFF_RING < 1), Boundaries(ROWS[:, :60] == 50)]
    pipeline = clone(make_pipeline(FunctionTransformer(), NonMaxSuppression(border=0)))
    thinned = pipeline.fit(maps, y).predict(maps)
    assert thinned.shape == (2,)
    assert_array_equal(thinned[1], ROWS[:, :60] == 50)
    assert pipeline.score(maps, y) > 0.95
    with pytest.warns(UserWarning, match=r"X\[1\] looks inverted"):
        NonMaxSuppression().transform([maps[0], 1 - maps[0]])

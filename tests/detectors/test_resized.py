"""A working size: in `Resized`, and in the shipped models that have their own."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone

import sedge
from sedge import Resized
from sedge._checks._limits import SizeLimit
from sedge._imaging import _redrawing_kernels
from sedge.cli import main
from sedge.detectors._resized import _resize_raster
from sedge.detectors._working_size import working_shape


@pytest.fixture(scope="module")
def forest():
    return sedge.load_pretrained()


def disc(shape=(600, 800), radius=200):
    """Return an image of a disc, and each pixel's signed distance from its rim."""
    rows, columns = np.indices(shape)
    distances = np.hypot(rows - shape[0] / 2 - 0.3, columns - shape[1] / 2) - radius
    return np.uint8(60 + 120 * np.clip(0.5 - distances, 0, 1)), distances


@pytest.mark.parametrize("size", [100, 330, 1000])
def test_the_outline_is_sharp_closed_and_on_the_images_own_edge(forest, size):
    image, distances = disc()
    edges = Resized(forest, size).detect(image)
    assert np.count_nonzero(edges > edges.max() / 2) < 3.5 * (2 * np.pi * 200)
    outline = sedge.non_max_suppression(edges) > edges.max() / 3
    assert np.abs(distances[outline]).max() < 1.2
    assert ndimage.label(~outline)[1] == 2


def test_strengths_are_those_of_the_working_size(forest):
    small = forest.detect(disc((150, 200), 50)[0], nms=True)
    large = Resized(forest, 200).detect(disc()[0], nms=True)
    medians = [np.median(each[each > 0.3]) for each in (small, large)]
    assert medians[1] == pytest.approx(medians[0], rel=0.1)


def test_an_edge_reaches_the_border(forest):
    image = np.uint8(np.indices((640, 640))[1] > 300) * 200
    assert Resized(forest, 64).detect(image)[[0, -1], 299:303].max(axis=1).min() > 0.3


def test_an_image_of_the_working_size_is_left_alone(forest, photo):
    for size in max(photo.shape), None:
        for nms in False, True:
            found = Resized(forest, size).detect(photo, nms=nms)
            assert_array_equal(found, forest.detect(photo, nms=nms))


def test_fit_learns_at_the_working_size_and_lines_stay_on_their_middle():
    def crack(column):
        is_crack = np.abs(np.indices((480, 480))[1] - column) < 10
        noise = np.random.default_rng(column).normal(0, 0.03, is_crack.shape)
        return 0.7 - 0.4 * is_crack + noise, sedge.Boundaries(is_crack)

    forest = sedge.StructuredEdgeDetector(2, n_patches=4000, random_state=0)
    model = Resized(forest, 96).fit(
        *zip(*map(crack, (101, 203, 305, 377)), strict=True)
    )
    assert not model.traits.on_steps
    columns = model.detect(crack(250)[0])[40:-40].argmax(axis=1)
    assert np.abs(columns - 250).max() < 6


def test_resizing_for_fit_mixes_no_gap_or_hole_into_the_values():
    pixels = np.full((40, 40, 2), (500, 3000), np.int16)
    pixels[:11], pixels[25:36, :, 1] = -9999, 0
    resized = _resize_raster(sedge.Raster(pixels, nodata=-9999), (10, 10), depth=1)
    assert (resized.dtype, resized.nodata) == (np.int16, -9999)
    assert_array_equal(resized.missing[:, 0], np.arange(10) < 3)
    assert set(resized.pixels[3:, :, 0].flat) == {500}
    assert set(resized.pixels[3:, :, 1].flat) == {0, 3000}


@pytest.mark.parametrize("size", [0, 0.5, 10**6, "512", (512, 512)])
def test_a_bad_size_is_named(forest, size):
    with pytest.raises(ValueError, match="size"):
        Resized(forest, size).detect(np.zeros((9, 9)))


@pytest.mark.parametrize(
    ("shape", "working"),
    [
        ((321, 481), (321, 481)),
        ((480, 640), (480, 640)),
        ((4000, 3000), (512, 384)),
        ((1000, 8000), (256, 2048)),
        ((100, 8000), (100, 8000)),
    ],
)
def test_shipped_models_shrink_only_what_is_large(shape, working):
    assert working_shape(shape, 512) == working


def test_which_models_have_a_working_size():
    for name in sedge.pretrained_names():
        is_local = name.startswith(("se", "sketch", "pb"))
        size = sedge.load_pretrained(name).traits.working_size
        assert size == (None if is_local else 512)


@pytest.fixture(scope="module")
def shrinking():
    model = sedge.load_pretrained("refined-fast")
    model.working_size_ = 64
    return model


def test_a_working_size_is_kept_by_wrappers_and_files(shrinking, photo, tmp_path):
    expected = Resized(shrinking, 64).detect(photo)
    sedge.save(shrinking, tmp_path / "model.npz")
    for model in shrinking, sedge.Prefit(shrinking), sedge.load(tmp_path / "model.npz"):
        assert_array_equal(model.detect(photo), expected)
    full_size = sedge.load_pretrained("refined-fast").detect(photo)
    assert_array_equal(Resized(shrinking, None).detect(photo), full_size)


def test_a_refit_works_at_full_size(scenes):
    model = sedge.load_pretrained("gpb")
    model.set_params(radii=(4,), n_eigenvectors=2, n_anchors=100, n_samples=500)
    assert clone(model).working_size_ is None
    crops = ([each[0][:90, :90]] for each in scenes)
    assert model.fit(*crops).traits.working_size is None


def test_oriented_strengths_follow_the_working_size():
    model, (image, _) = sedge.load_pretrained("gpb"), disc((150, 200), 50)
    model.working_size_ = 80
    stack = model.detect_oriented(image)
    assert_allclose(stack.max(axis=2), model.detect(image), atol=1e-6)
    top, side = stack[25, 100], stack[75, 50]
    assert top[0] > top[4]
    assert side[4] > side[0]


def test_what_works_at_full_size_keeps_the_size_limit(monkeypatch):
    limit = SizeLimit("the spectral cue", max_pixels=100 * 100)
    monkeypatch.setattr("sedge.detectors._global_pb.SPECTRAL_LIMIT", limit)
    model, (image, _) = sedge.load_pretrained("gpb"), disc((150, 200), 50)
    model.working_size_ = 64
    assert model.detect(image).shape == image.shape
    with pytest.raises(ValueError, match="the spectral cue"):
        model.compute_cues(image)


def test_a_damaged_working_size_is_refused():
    model = sedge.load_pretrained("gpb")
    model.working_size_ = -1
    with pytest.raises(ValueError, match="working_size_"):
        pickle.loads(pickle.dumps(model))


def test_the_command_takes_a_size(forest, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sedge.io.write_image("in.png", photo)
    for option, size in ("48", 48), ("full", None):
        assert main(["detect", "in.png", "-o", f"{size}.npy", "--size", option]) == 0
        assert_array_equal(np.load(f"{size}.npy"), Resized(forest, size).detect(photo))


def test_slopes_equal_scipys():
    random = np.random.default_rng(0)
    image, gains = random.integers(256, size=(20, 30, 2), dtype=np.uint8), [1, 3]
    points, angles = random.uniform(-3, 33, (50, 2)), random.uniform(0, 7, 50)
    normals = np.column_stack([np.sin(angles), np.cos(angles)])
    found, scratch = np.empty((50, 5), np.float32), np.zeros((2, 2), np.float32)
    arrays = map(np.float32, (gains, points, normals))
    _redrawing_kernels.read_slopes(image, *arrays, 2, *scratch, found)

    across, along = np.ix_(np.arange(6) - 2.5, [-2, 0, 2])
    down, right = normals.T[..., None, None]
    rows = points[:, :1, None] + across * down - along * right
    columns = points[:, 1:, None] + across * right + along * down
    colours = [
        gain * ndimage.map_coordinates(band, [rows, columns], float, 1, "nearest")
        for gain, band in zip(gains, image.transpose(2, 0, 1), strict=True)
    ]
    expected = np.linalg.norm(np.diff(np.sum(colours, axis=3)), axis=0)
    assert_allclose(found, expected, atol=0.02)


def test_lines_equal_numpys():
    random = np.random.default_rng(0)
    points, links = random.uniform(-5, 35, (9, 2)), random.integers(9, size=(6, 2))
    strengths, radii = random.random(9), random.uniform(2, 5, 9)
    found = np.zeros((20, 30), np.float32)
    arrays = map(np.float32, (points, strengths, radii))
    _redrawing_kernels.draw_lines(*arrays, np.int32(links), 7, found)

    pixels, expected = np.dstack(np.mgrid[7:27, :30]), 0
    for a, b in links:
        step = points[b] - points[a]
        shares = ((pixels - points[a]) @ step / (step @ step + 1e-6)).clip(0, 1)
        squares = ((pixels - points[a] - shares[..., None] * step) ** 2).sum(axis=2)
        height, radius = (
            np.interp(shares, [0, 1], v[[a, b]]) for v in (strengths, radii)
        )
        expected = np.maximum(expected, height * (1 - squares / radius**2).clip(0) ** 2)
    assert_allclose(found, expected, atol=1e-5)

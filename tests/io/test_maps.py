import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import loadmat, savemat

import sedge
from sedge import Regions, io
from sedge.metrics import boundary_scores

EDGES = np.random.default_rng(0).random((30, 41), np.float32)


@pytest.mark.parametrize(
    ("name", "bits", "dtype", "white"),
    [
        ("a.png", None, "u1", 255),
        ("a.PNG", 16, "u2", 65535),
        ("a.tif", 16, "u2", 65535),
        ("a.tif", None, "f4", 1),
        ("a.NPY", None, "f4", 1),
        ("a.mat", None, "f4", 1),
    ],
)
def test_edge_maps_round_to_the_nearest_level(tmp_path, name, bits, dtype, white):
    io.write_edge_map(tmp_path / name, EDGES, bits=bits)
    stored = io.read_edge_map(tmp_path / name)
    assert stored.dtype == dtype
    assert_allclose(
        stored / white, EDGES, rtol=0, atol=0.51 / white if white > 1 else 0
    )
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_bit_depth_does_not_change_the_score(tmp_path):
    truth = Regions(np.indices((60, 60)).sum(axis=0) // 30)
    rng = np.random.default_rng(0)
    edges = np.where(
        truth.boundaries(), 1, 0.6 * (rng.random((60, 60)) < 0.03)
    ) * rng.random((60, 60))
    for name, bits in [("a.png", 8), ("b.tif", 16), ("c.npy", 32)]:
        io.write_edge_map(tmp_path / name, edges, bits=bits)
    scores = [
        boundary_scores([truth], [io.read_edge_map(p)]).ods
        for p in io.list_files(tmp_path)
    ]
    assert scores == pytest.approx(
        [boundary_scores([truth], [edges]).ods] * 3, abs=0.005
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_a_map_saved_with_channels_is_one_map(tmp_path, mode):
    grey = (EDGES * 255).astype(np.uint8)
    Image.fromarray(grey).convert(mode).save(tmp_path / "a.png")
    assert_array_equal(io.read_edge_map(tmp_path / "a.png"), grey)


def test_a_network_output_with_batch_and_channel_axes(tmp_path):
    for shape in [(1, 30, 41), (30, 41, 1), (1, 1, 30, 41), (1, 30, 41, 1)]:
        np.save(tmp_path / "a.npy", EDGES.reshape(shape))
        assert_array_equal(io.read_edge_map(tmp_path / "a.npy"), EDGES)


def test_a_colour_mapped_picture_is_refused(tmp_path):
    io.write_image(tmp_path / "a.png", np.dstack([EDGES, 1 - EDGES, EDGES]))
    with pytest.raises(ValueError, match="colour map"):
        io.read_edge_map(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.mat", "a.npy", "a.tif", "a.png"])
def test_hierarchies_round_trip(tmp_path, name):
    ucm = np.zeros((9, 13), np.float32)
    ucm[4], ucm[:4, 6] = 0.7, 0.3
    io.write_ucm(tmp_path / name, ucm)
    assert_allclose(io.read_ucm(tmp_path / name), ucm, atol=1e-5 * (name == "a.png"))
    if name == "a.mat":
        assert_array_equal(
            io.read_edge_map(tmp_path / name),
            loadmat(tmp_path / name)["ucm2"][2::2, 2::2],
        )
        assert io.read_header(tmp_path / name).shape == (4, 6)


def test_an_edge_map_is_no_hierarchy(tmp_path):
    io.write_edge_map(tmp_path / "a.png", EDGES[1:])
    with pytest.raises(ValueError, match="not a hierarchy"):
        io.read_ucm(tmp_path / "a.png")


def test_berkeley_segmentations(tmp_path):
    path = tmp_path / "a.mat"
    segs = np.empty((1, 2), object)
    segs[0, 0], segs[0, 1] = np.indices((4, 6)) // 2 + 1
    savemat(path, {"segs": segs})
    assert_array_equal(io.read_segmentations(path), np.indices((4, 6)) // 2)
    assert_array_equal(io.read_edge_map(path, page=1), Regions(segs[0, 1]).boundaries())
    assert io.read_header(path).content == "segmentations"
    with pytest.raises(ValueError, match="2 segmentations"):
        io.read_edge_map(path)


@pytest.mark.parametrize(
    ("name", "highest"),
    [
        ("a.png", 255),
        ("a.png", 256),
        ("a.png", 65535),
        ("a.tif", 65536),
        ("a.npy", 2**40),
        ("a.mat", 70000),
    ],
)
def test_labels_never_overflow(tmp_path, name, highest):
    labels = np.array([[0, 1], [highest - 1, highest]])
    io.write_labels(tmp_path / name, labels)
    assert_array_equal(io.read_image(tmp_path / name), labels)


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (3, 1), (1, 3), (3, 4), (5, 4, 2), (3, 4, 3), (5, 6, 4), (4, 3, 7)],
)
def test_tiff_holds_any_shape(tmp_path, shape):
    image = np.random.default_rng(0).normal(size=shape)
    io.write_image(tmp_path / "a.tif", image)
    assert_array_equal(io.read_image(tmp_path / "a.tif"), image)


def failing_pages():
    yield EDGES
    raise ValueError("the second page failed")


@pytest.mark.parametrize(
    ("write", "name", "values", "message"),
    [
        (io.write_labels, "a.png", [[0, 65536]], "up to 65,535"),
        (io.write_labels, "a.png", [[0, -1]], "from 0 up"),
        (io.write_labels, "a.jpg", [[0, 1]], "extension must be"),
        (io.write_edge_map, "a.png", EDGES * 255, r"\[0, 1\]"),
        (io.write_edge_map, "a.tif", EDGES * np.nan, "NaN"),
        (io.write_image, "a.png", np.zeros((5, 5, 4), np.uint8), "Use .tif"),
        (io.write_image, "a.jpg", np.zeros((5, 5), np.uint16), "Use .tif"),
        (io.write_ucm, "a.mat", EDGES, r"2H\+1"),
        (io.write_pages, "a.tif", [], "empty"),
        (io.write_pages, "a.tif", failing_pages(), "second page"),
    ],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, write, name, values, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        write(tmp_path / name, values)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_map_drawn_as_opacity_is_read(tmp_path):
    strengths = np.arange(60, dtype=np.uint8).reshape(6, 10) * 4
    ink = np.zeros((6, 10, 3), np.uint8)
    Image.fromarray(np.dstack([ink, strengths])).save(tmp_path / "map.png")
    assert_array_equal(sedge.io.read_edge_map(tmp_path / "map.png"), strengths)

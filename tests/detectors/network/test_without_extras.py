"""The parts that need no extra and no download."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sedge
from sedge.cli import main
from sedge.detectors._network import _calibrating, _tiles
from sedge.detectors._network._catalogue import ARCHITECTURES
from sedge.detectors._network._examples import Example, merge_annotations
from sedge.detectors._network._views import (
    CONVOLUTION_VIEWS,
    TOKEN_VIEWS,
    average_views,
)
from sedge.detectors._network._weights import apply_changes, find_changes


@pytest.fixture
def blank(tmp_path, monkeypatch):
    """A network whose head is all zeros, saved as blank.npz in the working folder."""
    architecture = ARCHITECTURES["net-mobilenetv3"]
    head = {
        name: np.zeros(shape, np.float32)
        for name, shape in architecture.weight_shapes().items()
        if not architecture.is_in_trunk(name)
    }
    model = sedge.NetworkEdgeDetector()
    model.trunk_, model.calibration_ = "mobilenetv3", _calibrating.IDENTITY.copy()
    model.multiscale_ = False
    model.weight_steps_, model.weight_scales_ = find_changes(head, {})
    monkeypatch.chdir(tmp_path)
    sedge.save(model, "blank.npz")
    return model


@given(st.integers(1, 900), st.integers(1, 900), st.integers(200, 400))
def test_tiles_are_bounded_and_their_blend_restores_an_image(height, width, max_side):
    image = np.random.default_rng(0).random((height, width, 1), np.float32)

    def run(tile):
        assert max(tile.shape) <= max_side
        return tile.transpose(2, 0, 1)

    blended = _tiles.blend_tiles(run, image, max_side)
    assert np.abs(blended[0] - image[..., 0]).max() < 1e-5


def test_tiles_that_disagree_leave_no_seam():
    levels = iter([0.2, 0.8, 0.8, 0.2])
    blended = _tiles.blend_tiles(
        lambda tile: np.full((1, *tile.shape[:2]), next(levels), np.float32),
        np.zeros((500, 500, 3)),
        300,
    )[0]
    assert_allclose(blended[0, [0, -1]], [0.2, 0.8], atol=1e-6)
    assert max(np.abs(np.diff(blended, axis=axis)).max() for axis in (0, 1)) < 0.02


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f8", 1)])
def test_a_graph_gets_whole_periods_in_the_unit_range(dtype, white):
    planes = _tiles.graph_input(np.full((1, 17, 3), white, dtype), 16)
    assert (planes.shape, planes.dtype) == ((1, 3, 16, 32), np.float32)
    assert_allclose(planes, 1)


def test_only_what_a_fit_changed_is_kept():
    normal = np.random.default_rng(0).standard_normal
    published = {name: normal((4, 50), np.float32) for name in ("frozen", "tuned")}
    change = normal((4, 50), np.float32) * np.float32([[0], [1e-3], [1e-2], [1]])
    fitted = published | {
        "tuned": published["tuned"] + change,
        "bias": normal(9, np.float32),
    }
    changes = find_changes(fitted, published)
    assert set(changes.steps) == {"tuned", "bias"}
    assert_allclose(apply_changes(changes, {})["tuned"], change, atol=0.02)
    restored = apply_changes(changes, published)
    errors = np.abs(restored["tuned"] - fitted["tuned"]).max(axis=1)
    assert np.all(errors <= np.abs(change).max(axis=1) / 250)
    assert_allclose(restored["bias"], fitted["bias"], rtol=1e-6)
    assert_array_equal(restored["frozen"], published["frozen"])


def test_the_target_is_the_share_of_those_who_labelled_a_pixel():
    halves = np.repeat([[0, 0, 0, 0, 1, 1, 1, 1]], 40, axis=0)
    lower = np.arange(40)[:, None] + np.zeros(8) >= 20
    partly_blank = sedge.Regions(0 * halves, ignore=lower)
    labels = merge_annotations([sedge.Regions(halves), partly_blank])
    assert_array_equal(labels[5, :, 0], [0, 0, 0, 128, 128, 0, 0, 0])
    assert_array_equal(labels[30, :, 0], [0, 0, 0, 255, 255, 0, 0, 0])
    assert labels[..., 1].all()
    assert_array_equal(merge_annotations([partly_blank])[..., 1] == 0, lower)


def test_a_boundary_that_annotators_draw_apart_is_as_certain_as_any():
    def line(column):
        return sedge.Boundaries(np.tile(np.arange(20) == column, (20, 1)))

    shares = merge_annotations([line(8), line(9), line(9), line(10), line(17)])
    assert_array_equal(shares[10, 7:12, 0], [0, 102, 204, 102, 0])
    assert shares[10, 17, 0] == 51


@pytest.mark.parametrize("views", [CONVOLUTION_VIEWS, TOKEN_VIEWS])
@given(st.integers(1, 70), st.integers(1, 70))
def test_views_of_an_image_fall_back_into_place(views, height, width):
    rows, columns = np.indices((height, width), np.float32)
    ramp = (rows + 2 * columns) / 256
    averaged = average_views(lambda view: view[..., 0], ramp[..., None], views)
    assert averaged.shape == ramp.shape
    assert_allclose(averaged[4:-4, 4:-4], ramp[4:-4, 4:-4], atol=5e-4)


def test_calibration_finds_the_share_of_annotators():
    # Four lines, of which the nth is marked by n of four annotators.
    scores, columns = np.float32([0.6, 0.7, 0.8, 0.9]), np.array([20, 50, 80, 110])
    edges = np.zeros((200, 130), np.float32)
    edges[:, columns] = scores
    drawn = [sedge.Boundaries(edges >= score) for score in scores]
    example = Example(np.zeros((200, 130, 3)), merge_annotations(drawn))
    knots = _calibrating.calibrate(lambda image: edges, [example], [drawn])
    found = _calibrating.look_up(_calibrating.tabulate(knots), edges)
    assert_allclose(found[100, columns], [0.25, 0.5, 0.75, 1], atol=0.03)
    assert np.diff(knots).min() > 0


@pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_a_graph_names_its_weights_and_holds_none(architecture):
    graph = architecture.graph.read_bytes()
    assert all(name.encode() in graph for name in architecture.weight_shapes())
    assert len(graph) < 200_000


def test_each_missing_extra_is_named(blank, monkeypatch, scenes):
    for module in "torch", "onnxruntime", "safetensors.numpy", "huggingface_hub":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install 'scikit-sedge\[networks\]'"):
        blank.detect(scenes[0][0])
    with pytest.raises(ImportError, match=r"pip install 'scikit-sedge\[train\]'"):
        sedge.NetworkEdgeDetector().fit(scenes[0][:1], scenes[1][:1])


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"trunk": "vgg16"}, "trunk must be one of"),
        ({"trunk": "dinov2-base", "init": "blank.npz"}, "has the trunk 'mobilenetv3'"),
        ({"init": "pb"}, "no fitted NetworkEdgeDetector"),
        ({"init": "net-slow"}, "no network or file"),
        ({"init": sedge.NetworkEdgeDetector()}, "sedge.save"),
        ({"n_steps": 0}, "n_steps"),
        ({"batch_size": 1.5}, "batch_size"),
        ({"crop_size": 8}, "crop_size"),
        ({"veil": "no"}, "veil"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"max_rotation": 360}, "max_rotation"),
        ({"degrade": "no"}, "degrade"),
        ({"multiscale": 3}, "multiscale"),
    ],
)
def test_bad_parameters_are_refused(parameters, cause, blank, scenes):
    with pytest.raises(ValueError, match=cause):
        sedge.NetworkEdgeDetector(**parameters).fit(*scenes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model.weight_steps_.pop("decoder.logits.bias"),
        lambda model: model.weight_steps_.update({"decoder.logits.bias": np.int8([1])}),
        lambda model: model.weight_scales_["decoder.logits.bias"].fill(np.nan),
        lambda model: setattr(model, "trunk_", "../mobilenetv3"),
        lambda model: setattr(model, "trunk_", "dinov2-base"),
        lambda model: model.calibration_.fill(2),
    ],
)
def test_a_damaged_file_is_refused(damage, blank, tmp_path):
    damage(blank)
    sedge.save(blank, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="cannot be restored"):
        sedge.load(tmp_path / "model.npz")


@pytest.mark.networks
def test_detection_imports_no_pytorch(blank):
    program = (
        "import sys, numpy, sedge;"
        "sedge.load('blank.npz').detect(numpy.eye(40));"
        "assert 'onnxruntime' in sys.modules and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--n-steps", "3"], "add --init"),
        (["--init", "blank.npz", "--n-patches", "9"], "--n-patches is for forests"),
        (["--init", "blank.npz", "--kind", "classes"], "not classes"),
    ],
)
def test_train_refuses_options_of_the_other_kind_of_model(
    options, cause, tmp_path, capsys
):
    assert main(["train", "a", "b", "-o", str(tmp_path / "model.npz"), *options]) == 1
    assert cause in capsys.readouterr().err


def test_a_command_names_the_missing_extra(blank, photo, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    sedge.io.write_image("in.png", photo)
    assert main(["detect", "in.png", "-o", "out.png", "-m", "blank.npz"]) == 1
    assert "scikit-sedge[networks]" in capsys.readouterr().err

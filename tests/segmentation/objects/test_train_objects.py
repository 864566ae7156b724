"""`sedge train --objects`, and the labels that `load_folder` reads for it."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy.ndimage import minimum_filter

import sedge
from sedge import io
from sedge.cli import main
from sedge.datasets import load_folder


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch, draw_cells):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        image, labels = draw_cells(seed, (48, 64))
        strokes = np.where(labels > 0, 2, 1) * (np.arange(48) % 10 == 0)[:, None]
        for name, array in ("images", image), ("ids", labels), ("strokes", strokes):
            Path(name).mkdir(exist_ok=True)
            io.write_image(f"{name}/{seed}.png", array.astype(np.uint8))


def train(words):
    return main(f"train {words} -o model.npz --n-patches 1e3 -j 1".split())


def test_ids_train_a_model_that_segment_applies(capsys):
    assert train("images ids --objects --hold-out 0.5") == 0
    assert "Object F1 on 1 held-out image" in capsys.readouterr().out
    assert main(["segment", "images/0.png", "-m", "model.npz", "-o", "out.tif"]) == 0
    truth = io.read_objects("ids/0.png")
    assert sedge.metrics.object_scores(truth, tifffile.imread("out.tif")).f1 > 0.8


def test_a_store_among_images_is_reported_as_skipped(capsys):
    Path("images/more.h5").touch()
    train("images strokes --objects")
    assert "more.h5" in capsys.readouterr().err


def test_strokes_must_be_called_so(capsys):
    assert train("images strokes --objects") != 0
    assert "--kind scribbles" in capsys.readouterr().err
    assert train("images strokes --objects --kind scribbles") == 0
    assert sedge.load("model.npz").has_background_


def test_a_mask_of_black_objects_on_white_is_refused(capsys):
    # Its ground would be learned as one object, whose overlay looks right.
    spots = np.ones(io.read_image("ids/0.png").shape, np.uint8)
    spots[4::12, 4::12] = 0
    io.write_image("ids/0.png", 255 * minimum_filter(spots, 5))
    assert train("images ids --objects") != 0
    assert "Invert" in capsys.readouterr().err
    # Among ids that touch, such a ground was drawn on purpose.
    ids = minimum_filter(spots, 5)
    ids[8:12, 8:20] = 2
    io.write_image("ids/0.png", ids)
    assert train("images ids --objects") == 0


def test_a_stack_is_a_volume(draw_cells, capsys):
    voxels, labels = draw_cells(0, (5, 16, 30), 7, (3, 1, 1))
    tifffile.imwrite("raw.tif", voxels)
    tifffile.imwrite("ids.tif", labels.astype(np.uint16))
    assert train("raw.tif ids.tif --objects --spacing 3 1 1") == 0
    assert "1 volume with 1 band of uint8" in capsys.readouterr().err
    assert sedge.load("model.npz").ndim_ == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--spacing 2 1 1", "only with --objects"),
        ("--objects --spacing 2 1 1", "for volumes"),
        ("--objects --tolerance 2", "does not go"),
        ("--objects --kind boundaries", "not from boundaries"),
    ],
)
def test_options_are_obeyed_or_refused(words, message, capsys):
    assert train(f"images ids {words}") != 0
    assert message in capsys.readouterr().err


def test_each_time_point_is_a_volume_with_the_files_spacing():
    film = np.arange(2 * 5 * 6 * 7, dtype=np.uint16).reshape(2, 5, 6, 7)
    notes = {"axes": "TZYX", "spacing": 2, "unit": "um"}
    for name, array in ("raw.tif", film), ("ids.tif", film // 100), ("3.tif", film[1]):
        metadata = notes | {"axes": "TZYX"[-array.ndim :]}
        tifffile.imwrite(name, array, imagej=True, resolution=(2, 2), metadata=metadata)
    X, y = load_folder("raw.tif", "ids.tif", kind="objects", volumes=True)
    assert (len(X), X[1].spacing, y[1][0].shape) == (2, (2, 0.5, 0.5), (5, 6, 7))
    assert_array_equal(X[1].array, film[1])
    with pytest.raises(ValueError, match=r"\(2, 5, 6, 7\) time points"):
        load_folder("raw.tif", "3.tif", kind="objects", volumes=True)


def test_a_volume_and_its_strokes_may_share_a_file():
    h5py = pytest.importorskip("h5py")
    strokes = np.arange(210, dtype=np.uint8).reshape(5, 6, 7) % 4
    with h5py.File("both.h5", "w") as file:
        file["raw"], file["drawn"] = 9 * strokes, strokes
    names = {"variable": "raw", "label_variable": "drawn"}
    X, y = load_folder("both.h5", "both.h5", kind="scribbles", volumes=True, **names)
    assert_array_equal(X[0].array, 9 * y[0][0].array)
    assert_array_equal(y[0][0].array, strokes)


@pytest.mark.parametrize("labels", ["ids", "stored --label-variable ids"])
def test_a_folder_of_hdf5_images_trains_in_two_dimensions(labels, capsys):
    h5py = pytest.importorskip("h5py")
    Path("stored").mkdir()
    for n in range(2):
        with h5py.File(f"stored/{n}.h5", "w") as file:
            for name in "images", "ids":
                file[name] = io.read_image(f"{name}/{n}.png")
    assert train(f"stored {labels} --objects --variable images") == 0
    assert "another type" not in capsys.readouterr().err
    model = sedge.load("model.npz")
    assert model.score(*load_folder("images", "ids", kind="objects")) > 0.8

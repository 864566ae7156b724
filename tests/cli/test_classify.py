import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import sedge
from sedge import io
from sedge.cli import main

TRAIN = "train --kind classes -o model.npz --n-estimators 4 --n-patches 2000"


def scene(seed):
    """Stripes of the classes 0, 1 and 2, each of its own grey."""
    random = np.random.default_rng(seed)
    labels = np.tile((np.arange(90, dtype=np.uint8) + 7 * seed) // 15 % 3, (40, 1))
    return np.uint8(random.normal(60 + 60.0 * labels, 5)), labels


def run(words):
    return main(words.split())


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        image, labels = scene(seed)
        strokes = np.zeros_like(labels)
        strokes[20] = labels[20] + 1
        for name, array in {"in": image, "labels": labels, "strokes": strokes}.items():
            Path(name).mkdir(exist_ok=True)
            io.write_image(f"{name}/{seed}.png", array)


def test_dense_labels_train_a_model_that_classifies_a_folder(capsys):
    assert run(f"{TRAIN} in labels --unlabelled none") == 0
    printed = capsys.readouterr().out
    assert "Classes: 0, 1, 2" in printed
    assert float(re.search(r"Mean IoU on 1 held-out image: (\S+)", printed)[1]) > 0.85

    assert run("classify in -m model.npz -o out") == 0
    assert run("classify in -m model.npz -o shares --probabilities") == 0
    model, image = sedge.load("model.npz"), scene(1)[0]
    assert_array_equal(io.read_labels("out/1.png"), model.classify(image))
    assert_array_equal(
        tifffile.imread("shares/1.tif"), model.class_probabilities(image)
    )


def test_strokes_need_their_0_explained_and_are_all_learned_from(capsys):
    assert run(f"{TRAIN} in strokes") == 1
    assert re.search(r"\.png holds 0.*--unlabelled=0", capsys.readouterr().err)
    assert run(f"{TRAIN} in strokes --unlabelled 0") == 0
    scored = sedge.load("model.npz")
    assert run(f"{TRAIN} in strokes --unlabelled 0 --hold-out 0") == 0
    assert_array_equal(scored.nodes_, sedge.load("model.npz").nodes_)
    assert_array_equal(scored.classes_, [1, 2, 3])


def test_no_class_is_lost_to_the_held_out_images(capsys):
    for seed in range(3):
        io.write_image(f"labels/{seed}.png", scene(seed)[1].clip(0, 1) * (seed + 1))
    assert run(f"{TRAIN} in labels --unlabelled none --hold-out 0.3") == 1
    assert "--hold-out 0" in capsys.readouterr().err
    assert run(f"{TRAIN} in labels --unlabelled none") == 0
    assert_array_equal(sedge.load("model.npz").classes_, [0, 1, 2, 3])


def test_missing_pixels_get_a_value_that_is_no_class_in_files_and_stacks():
    run(f"{TRAIN} in labels --unlabelled none")
    whole = scene(0)[0]
    holed = whole.copy()
    holed[:9, :9] = 0
    io.write_image("holed.png", holed)
    io.write_pages("stack.tif", [whole, holed])
    assert run("classify holed.png -m model.npz -o one.tif --nodata 0") == 0
    assert run("classify stack.tif -m model.npz -o two.tif --nodata 0") == 0
    assert_array_equal(io.read_raster("one.tif").find_missing(), holed == 0)
    pages = tifffile.imread("two.tif")
    assert_array_equal(pages == 255, [whole == 0, holed == 0])
    assert run("classify stack.tif -m model.npz -o three.tif --probabilities") == 0
    assert tifffile.imread("three.tif").size == 2 * whole.size * 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("classify in -m se -o out", "--kind classes"),
        ("classify in -m edges.npz -o out", "not a pixel classifier"),
        ("classify in -m model.npz -o out --probabilities --format png", ".tif"),
        ("detect in -m model.npz -o out", "not an edge detector"),
        ("detect in -m model.npz -o out", "`sedge classify` or `sedge trace`"),
        ("classify in -m objects.npz -o out", "an ObjectSegmenter"),
        ("trace in -m objects.npz -o out", "Run it with `sedge segment`"),
        ("segment in/0.png -o out.csv", "--measure"),
        (f"{TRAIN} in labels --tolerance 2", "pixel by pixel"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(capsys, words, message):
    image, labels = scene(0)
    sedge.save(sedge.PixelClassifier(1).fit([image], [labels > 0]), "model.npz")
    sedge.save(sedge.CannyDetector(), "edges.npz")
    sedge.save(sedge.segmentation.ObjectSegmenter(), "objects.npz")
    assert run(words) == 1
    assert message in capsys.readouterr().err
    assert not Path("out").exists()

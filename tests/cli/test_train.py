import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import sedge
from sedge import io
from sedge.cli import main
from sedge.cli._train_split import hold_out

SMALL = "--n-estimators 2 --n-patches 4e3"


def scene(seed):
    """Two discs that stand out in depth, and hardly in colour."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((72, 88))
    labels = np.zeros(rows.shape, np.uint8)
    for label, (row, column) in enumerate(rng.integers(20, 52, (2, 2)), 1):
        labels[np.hypot(rows - row, columns - column) < 15] = label
    colour = rng.integers(100, 140, (72, 88, 3), dtype=np.uint8)
    depth = rng.normal(3000 - 500.0 * labels, 10).astype(np.uint16)
    return colour, depth, labels


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(6):
        for name, array in zip(["colour", "depth", "labels"], scene(seed), strict=True):
            Path(name).mkdir(exist_ok=True)
            io.write_image(f"{name}/{seed}.png", array)


def train(words):
    return main(f"train {words} {SMALL} --max-distance 0.02".split())


def ods(printed):
    return [float(score) for score in re.findall(r"ODS (\S+)", printed)]


def test_a_narrow_16_bit_signal_trains_and_is_scored(capsys):
    assert train("depth labels -o models/m.npz") == 0
    printed = capsys.readouterr()
    assert "6 images with 1 band of uint16, labelled as regions" in printed.err
    assert "2 held-out images" in printed.out and "shipped" in printed.out
    assert ods(printed.out)[0] > 0.9
    assert not sedge.load("models/m.npz").verbose


def test_depth_folders_train_and_detect(capsys):
    assert train("colour labels --depth depth -o m.npz -q") == 0
    printed = capsys.readouterr()
    assert ods(printed.out)[0] > 0.9 and not printed.err
    detect = "detect colour/0.png -m m.npz -o e.npy"
    assert main(f"{detect} --depth depth".split()) == 0
    model = sedge.load("m.npz")
    assert model.depth_channel_ == 3
    assert_array_equal(np.load("e.npy"), model.detect(io.stack_bands(scene(0)[:2])))
    assert main(detect.split()) == 1
    assert re.search("3 .*4", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("words", "colour"),
    [
        ("colour labels --bands depth", True),
        ("colour labels --bands depth --bands depth", True),
        ("depth labels --bands colour", False),
        ("colour labels --no-colour", False),
    ],
)
def test_further_bands_are_neither_colour_nor_depth(words, colour):
    assert train(f"{words} -o m.npz --hold-out 0") == 0
    model = sedge.load("m.npz")
    assert (model.colour_, model.depth_channel_) == (colour, None)


def test_the_command_trains_what_python_trains(capsys):
    assert train("depth labels -o m.npz --hold-out 0 -j 2") == 0
    assert not capsys.readouterr().out
    X, y = sedge.datasets.load_folder("depth", "labels")
    model = sedge.StructuredEdgeDetector(n_estimators=2, n_patches=4000, random_state=0)
    assert_array_equal(sedge.load("m.npz").detect(X[0]), model.fit(X, y).detect(X[0]))


def test_a_signed_stack_with_drawn_outlines(capsys):
    scenes = [scene(seed) for seed in range(5)]
    io.write_pages("x.tif", [-depth.astype(np.int16) for _, depth, _ in scenes])
    io.write_pages("y.tif", [~sedge.Regions(s[2]).boundaries() for s in scenes])
    assert train("x.tif y.tif -o m.npz") == 0
    assert ods(capsys.readouterr().out)[0] > 0.9
    assert main(["detect", "x.tif", "-m", "m.npz", "-o", "e.tif"]) == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("depth/5.png").unlink(), r"no partner.*5\.png"),
        (lambda: io.write_labels("labels/5.png", [[0]]), r"5\.png is 1 x 1"),
        (
            lambda: Path("depth/5.png").write_bytes(
                Path("depth/5.png").read_bytes()[:99]
            ),
            r"Cannot read.*5\.png",
        ),
        (lambda: Path("m.npz").mkdir(), r"Cannot write m\.npz"),
    ],
)
def test_faults_are_named_before_training(capsys, monkeypatch, spoil, message):
    monkeypatch.delattr(sedge.StructuredEdgeDetector, "fit")
    spoil()
    assert train("depth labels -o m.npz -q") == 1
    assert re.search(message, capsys.readouterr().err)


def test_errors_of_fit_name_the_file(capsys):
    Path("depth/3.png").unlink()
    io.write_image("depth/3.tif", np.full((72, 88), np.inf, np.float32))
    assert train("depth labels -o m.npz -q --hold-out 0") == 1
    assert "3.tif" in capsys.readouterr().err
    assert not Path("m.npz").exists()


def test_images_without_labels_are_skipped_and_counted(capsys):
    Path("labels/5.png").unlink()
    io.write_labels("labels/4.png", np.full((72, 88), 255))
    Path("depth/film.mp4").touch()
    assert train("depth labels -o m.npz --unlabelled 255 -q") == 0
    assert capsys.readouterr().err.splitlines()[:2] == [
        "Skipped 1 image with no labels: 5.png.",
        "Skipped 1 file of another type: film.mp4.",
    ]


def test_an_unlabelled_value_that_no_label_has_is_refused(capsys):
    assert train("depth labels -o m.npz --unlabelled 254") == 1
    assert "No label has the value" in capsys.readouterr().err


def test_a_single_scene_is_scored_on_a_part_of_its_labels(capsys):
    scenes = [scene(seed) for seed in range(6)]
    labels = np.hstack([each[2] for each in scenes])
    labels[:, 4 * 88 :] = 255
    io.write_image("x.png", np.hstack([each[1] for each in scenes]))
    io.write_labels("y.png", labels)
    assert main(f"train x.png y.png -o m.npz --unlabelled 255 {SMALL}".split()) == 0
    printed = capsys.readouterr().out
    found = re.search(
        r"held-out columns (\d+) to 527, at a tolerance of \S+ px", printed
    )
    assert 230 < int(found[1]) < 330
    assert ods(printed)[0] > 0.8


def test_a_tolerance_in_pixels(capsys):
    assert main(f"train depth labels -o m.npz --tolerance 2.5 {SMALL}".split()) == 0
    assert "tolerance of 2.5 px" in capsys.readouterr().out


def test_only_the_command_s_own_model_is_replaced(capsys):
    Path("m.npz").write_text("someone's work")
    words = "depth labels -o m.npz --hold-out 0"
    assert train(words) == 1
    assert Path("m.npz").read_text() == "someone's work"
    assert train(f"{words} --overwrite") == train(words) == 0


def test_the_model_remembers_nodata():
    for seed in range(6):
        depth = scene(seed)[1]
        depth[:, 76:] = 9999
        io.write_image(f"depth/{seed}.png", depth)
    assert train("depth labels -o m.npz --nodata 9999 --hold-out 0") == 0
    model = sedge.load("m.npz")
    assert_array_equal(
        model.detect(depth), model.detect(np.ma.masked_equal(depth, 9999))
    )
    assert not model.detect(depth)[:, 76:].any()


def test_a_fourth_band_called_alpha_is_asked_about(capsys):
    Path("four").mkdir()
    for seed in range(6):
        colour, _, labels = scene(seed)
        tifffile.imwrite(f"four/{seed}.tif", np.dstack([colour, 100 * labels]))
    assert train("four labels -o m.npz") == 1
    assert "--alpha data" in capsys.readouterr().err
    assert train("four labels -o m.npz --alpha data") == 0
    assert ods(capsys.readouterr().out)[0] > 0.9


def test_a_scene_of_small_cells_gets_a_tight_tolerance(capsys):
    rows, columns = np.indices((720, 720)) // 24
    io.write_image("x.png", ((rows + columns) % 2 * 200).astype(np.uint8))
    io.write_labels("y.png", 30 * rows + columns)
    assert main(f"train x.png y.png -o m.npz {SMALL}".split()) == 0
    # A sixth of a cell, as for the whole scene, although only a strip is scored.
    assert float(re.search(r"of (\S+) px", capsys.readouterr().out)[1]) == 4


def test_labels_that_only_follow_strokes_are_refused(capsys):
    for seed in range(6):
        labels = scene(seed)[2]
        labels[:22] = labels[48:] = 255
        io.write_labels(f"labels/{seed}.png", labels)
    assert train("depth labels -o m.npz --unlabelled 255") == 1
    assert "too sparse" in capsys.readouterr().err


def test_what_is_scored_is_not_trained_on():
    X, y = sedge.datasets.load_folder("depth", "labels")
    training, held_out = hold_out(X, y, 0.5, seed=0)
    assert sorted(training.X.names + held_out.X.names) == X.names
    assert [Path(name).name for name in held_out.X.names] == [
        Path(name).name for name in held_out.y.names
    ]


def test_the_changes_to_the_images_can_be_chosen():
    assert train("colour labels -o own.npz --hold-out 0 --augment mirror,gain") == 0
    assert sedge.load("own.npz").augment == ("mirror", "gain")
    assert train("colour labels -o other.npz --augment flip") != 0
    assert train("colour labels -o other.npz --kind classes --augment none") != 0


def test_the_thresholds_of_canny_are_no_option_of_training(capsys):
    with pytest.raises(SystemExit):
        main(["train", "in", "labels", "-o", "a.npz", "--hysteresis", "0.1", "0.2"])
    assert "unrecognized arguments: --hysteresis" in capsys.readouterr().err


def test_a_misspelt_network_is_refused_before_any_file_is_read(capsys):
    assert main(["train", "images", "labels", "-o", "a.npz", "--init", "netfast"]) == 1
    assert "netfast is neither a file nor a shipped" in capsys.readouterr().err

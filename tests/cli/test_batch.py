import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge import io
from sedge.cli import main

DETECTOR = sedge.GradientDetector()


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sedge.save(DETECTOR, "model.npz")


def make(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        io.write_image(name, np.random.default_rng(seed).random((20, 30)))


def detect(*words):
    return main(["detect", "-m", "model.npz", *words])


def files_in(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in found)


@pytest.mark.parametrize("n_jobs", ["1", "3"])
def test_a_bad_file_is_named_and_the_rest_finish(capsys, n_jobs):
    make("in/a b.JPG", "in/cut.png", "in/v1.2.tif", "in/細胞.png")
    Path("in/cut.png").write_bytes(Path("in/cut.png").read_bytes()[:200])
    Path("in/Thumbs.db").touch()
    assert detect("in", "gone.png", "-o", "out", "--format", "npy", "-j", n_jobs) == 1
    assert files_in("out") == ["a b.npy", "v1.2.npy", "細胞.npy"]
    assert_array_equal(
        np.load("out/細胞.npy"), DETECTOR.detect(io.read_image("in/細胞.png"))
    )
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert last_line == f"sedge: 2 of 5 files failed: gone.png, {Path('in/cut.png')}"


@pytest.mark.parametrize(
    ("names", "words", "expected"),
    [
        ("in/a.jpg in/a.png in/b.png", "in", "a.jpg.png a.png.png b.png"),
        ("x/a.png y/a.png", "x y", "x/a.png y/a.png"),
        ("x/a.png y/a.png", "x/a.png y/a.png", "x/a.png y/a.png"),
        ("x/a.png y/b.png", "x y", "a.png b.png"),
        ("x/a.png", "x x/a.png ./x", "a.png"),
        ("in/a.png in/sub/a.png", "in", "a.png"),
        ("in/a.png in/sub/a.png", "in -r", "a.png sub/a.png"),
    ],
)
def test_two_inputs_never_share_an_output(names, words, expected):
    make(*names.split())
    assert detect(*words.split(), "-o", "out") == 0
    assert files_in("out") == expected.split()


def test_many_inputs_need_a_folder(capsys):
    make("a.png", "b.png")
    assert detect("a.png", "b.png", "-o", "edges.png") == 1
    assert "must be a folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        "in/a.png -o in/a.png",
        "in/a.png -o in",
        "in -o in/../in",
        "in/a.png -o link/a.png",
        "link -o in",
        "hard.png -o in/a.png",
    ],
)
def test_no_input_is_overwritten(capsys, words):
    make("in/a.png")
    os.symlink("in", "link")
    os.link("in/a.png", "hard.png")
    before = Path("in/a.png").read_bytes()
    assert detect(*words.split()) == 1
    assert "overwrite" in capsys.readouterr().err
    assert Path("in/a.png").read_bytes() == before


def test_a_namesake_beside_an_input_is_kept(capsys):
    make("in/a.jpg", "in/a.png")
    assert detect("in/a.jpg", "-o", "in") == 1
    assert "beside it" in capsys.readouterr().err


def test_results_inside_the_input_folder_are_not_read_again():
    make("in/a.png")
    for _ in range(2):
        assert detect("in", "-r", "-o", "in/edges") == 0
    assert files_in("in") == ["a.png", "edges/a.png"]


def test_an_interrupted_batch_resumes(monkeypatch):
    make("in/a.png", "in/b.png")
    io.write_pages("in/c.tif", np.zeros((5, 20, 30), np.uint8))
    calls, real = [], sedge.GradientDetector.detect

    def interrupted_once(self, image, nms):
        calls.append(image)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(self, image, nms=nms)

    monkeypatch.setattr(sedge.GradientDetector, "detect", interrupted_once)
    assert detect("in", "-o", "out", "-j", "1") == 130
    assert files_in("out") == ["a.png", "b.png"]
    os.utime("out/b.png", (0, 0))
    assert detect("in", "-o", "out", "--resume") == 0
    assert files_in("out") == ["a.png", "b.png", "c.tif"]
    assert len(calls) == 4 + 1 + 5


def test_names_cannot_control_the_terminal(capsys):
    assert detect("a\033[2J.png", "-o", "e.png") == 1
    assert "\033" not in capsys.readouterr().err

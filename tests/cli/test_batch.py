import contextlib
import errno
import itertools
import os
import shutil
import signal
import time
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge import io
from sedge.cli import main
from sedge.cli._record import RECORD_NAME
from sedge.cli._sources import without_shared_folders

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
    found = (path for path in found if path.name != RECORD_NAME)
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
    with contextlib.suppress(OSError):
        os.symlink("in", "link")
    if "link" in words and not os.path.exists("link"):
        pytest.skip("Windows makes links only with a privilege, and Wine makes none")
    os.link("in/a.png", "hard.png")
    before = Path("in/a.png").read_bytes()
    assert detect(*words.split(), "--overwrite") == 1
    assert "overwrite" in capsys.readouterr().err
    assert Path("in/a.png").read_bytes() == before


@pytest.mark.parametrize("command", ["detect", "segment"])
def test_labels_are_kept_and_nothing_is_done(capsys, command):
    make("in/a.jpg", "in/b.jpg", "labels/b.png")
    before = Path("labels/b.png").read_bytes()
    words = [command, "in", "-o", "labels", "--format", "png", "-m", "model.npz"]
    assert main(words) == main([*words, "--resume"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert os.listdir("labels") == ["b.png"]
    assert Path("labels/b.png").read_bytes() == before
    assert main([*words, "--overwrite"]) == main(words) == 0


def test_a_namesake_beside_an_input_is_kept():
    make("in/a.jpg", "in/a.png")
    assert detect("in/a.jpg", "-o", "in") == 1


def test_results_inside_the_input_folder_are_not_read_again():
    make("in/a.png")
    for _ in range(2):
        assert detect("in", "-r", "-o", "in/edges") == 0
    assert files_in("in") == ["a.png", "edges/a.png"]


def test_an_interrupted_batch_resumes(monkeypatch):
    make("in/a.png", "in/b.png")
    io.write_pages("in/c.tif", np.zeros((5, 20, 30), np.uint8))
    calls, real = [], sedge.GradientDetector.detect

    def interrupted_once(self, image, nms=False):
        calls.append(image)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(self, image, nms=nms)

    monkeypatch.setattr(sedge.GradientDetector, "detect", interrupted_once)
    assert detect("in", "-o", "out", "-j", "1") == 130
    assert files_in("out") == ["a.png", "b.png"]
    os.remove("out/b.png")
    assert detect("in", "-o", "out", "--resume") == 0
    assert files_in("out") == ["a.png", "b.png", "c.tif"]
    assert len(calls) == 4 + 1 + 5


def replace_keeping_size_and_date(path):
    status = os.stat(path)
    np.save(path, np.load(path)[::-1].copy())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "words", "n_written"),
    [
        (None, "in -j 2 --max-pixels 1e6", 0),
        (lambda: shutil.copytree("in", "moved"), "moved", 0),
        (lambda: shutil.copy("model.npz", "copy.npz"), "in -m copy.npz", 0),
        (None, "in --invert", 2),
        (None, "in --range 0 2", 2),
        (None, "in -m canny", 2),
        (lambda: sedge.save(sedge.GradientDetector(sigma=1), "model.npz"), "in", 2),
        (lambda: Path("in/a.wld").write_text("2 0 0 -2 500 900"), "in --format png", 1),
        (lambda: replace_keeping_size_and_date("in/a.npy"), "in", 1),
    ],
)
def test_resume_skips_only_what_would_come_out_alike(capsys, change, words, n_written):
    make("in/a.npy", "in/b.npy")
    assert detect("in", "-o", "out", "-q") == 0
    if change:
        change()
    assert detect(*words.split(), "-o", "out", "--resume") == 0
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"Wrote {n_written} ")


def test_resume_notices_another_file_of_bands(capsys):
    make("in/a.npy", "in/b.npy", "more/a.npy", "more/b.npy")
    words = ["in", "--bands", "more", "--channels", "1", "-o", "out", "--resume"]
    assert detect(*words, "-q") == 0
    replace_keeping_size_and_date("more/b.npy")
    assert detect(*words) == 0
    assert "1 done already" in capsys.readouterr().err


def test_all_that_is_skipped_is_counted(capsys):
    make("in/a.png", "in/sub/b.png")
    Path("in/c.czi").touch()
    assert detect("in", "-o", "out") == 0
    _, files, folders = capsys.readouterr().err.splitlines()
    assert "1 file of unknown type" in files and "c.czi" in files
    assert "1 subfolder" in folders and "-r" in folders


def test_an_unreadable_subfolder_stops_nothing_else(capsys, monkeypatch):
    make("in/a/a.png", "in/locked/b.png", "in/z/c.png")
    real = os.scandir

    def scandir(path):
        if Path(path).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert detect("in", "-r", "-o", "out") == 1
    assert files_in("out") == ["a/a.png", "z/c.png"]
    assert "locked" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", ["1", "2"])
def test_sigterm_leaves_no_unfinished_file(monkeypatch, n_jobs):
    os.mkdir("in")
    for name in "in/a.tif", "in/b.tif":
        io.write_pages(name, np.zeros((40, 20, 30), np.uint8))
    calls, real = itertools.count(), sedge.GradientDetector.detect

    def terminated(self, image, nms=False):
        if next(calls) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.02)
        return real(self, image, nms=nms)

    monkeypatch.setattr(sedge.GradientDetector, "detect", terminated)
    assert detect("in", "-o", "out", "-j", n_jobs) == 143
    assert os.listdir("out") == []
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("name", ["e.jpg", "e.png", "e.tif", "e.npy", "e.mat"])
def test_a_full_disk_names_the_output_and_keeps_the_earlier_one(capsys, name):
    resource = pytest.importorskip("resource")
    make("a.png")
    assert detect("a.png", "-o", name, "-q") == 0
    before, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 50, limits[1]))
    try:
        status = detect("a.png", "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    message = capsys.readouterr().err
    assert status == 1 and Path(name).read_bytes() == before
    assert name in message and "a.png" not in message and ".sedge-" not in message
    assert files_in(".") == sorted(["a.png", name, "model.npz"])


def test_wildcards_need_no_shell():
    make("in [1]/a.png", "in [1]/b.png", "in [1]/c.jpg")
    assert detect("in [1]/*.png", "-o", "out") == 0
    assert files_in("out") == ["a.png", "b.png"]
    assert detect("in [1]/*.gif", "-o", "out") == 1


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("C:/x/y/a.png C:/x/z/a.png", "y/a.png z/a.png"),
        ("C:/x/a.png D:/x/a.png //nas/pub/a.png", "C/x/a.png D/x/a.png naspub/a.png"),
    ],
)
def test_namesakes_on_windows_drives(paths, expected):
    names = without_shared_folders([PureWindowsPath(path) for path in paths.split()])
    assert [name.as_posix() for name in names] == expected.split()


def test_names_cannot_control_the_terminal(capsys):
    assert detect("a\033[2J.png", "-o", "e.png") == 1
    assert "\033" not in capsys.readouterr().err

"""What the commands must do for themselves on Windows."""

import io
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import sedge
from sedge.cli import main

SQUARE = np.pad(np.ones((16, 16), np.uint8), 8)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sedge.save(sedge.GradientDetector(), "model.npz")


def save(path, image=200 * SQUARE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sedge.io.write_image(path, image)


def detect(*words):
    return main(["detect", "-m", "model.npz", *words])


def save_maps_and_truth(*methods):
    save("truth/a.png", SQUARE + 1)
    for method in methods:
        save(f"{method}/a.png", np.uint8(255) * sedge.Regions(SQUARE).boundaries())


def test_wildcards_name_several_folders_of_maps(capsys):
    save_maps_and_truth("run-first", "run-second")
    assert main(["evaluate", "run-*", "truth"]) == 0
    table = capsys.readouterr().out
    assert "run-first" in table
    assert "run-second" in table


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    save("home/in/a.png")
    assert detect("~/in", "-o", f"~{os.sep}out") == 0
    assert Path("home/out/a.png").exists()


def test_a_name_need_not_fit_the_encoding_of_redirected_output(monkeypatch):
    save_maps_and_truth("細胞", "other")
    with io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) as redirected:
        monkeypatch.setattr(sys, "stdout", redirected)
        assert main(["evaluate", "細胞", "other", "truth"]) == 0
        assert rb"\u7d30\u80de" in redirected.buffer.getvalue()


@pytest.mark.skipif(
    "SEDGE_OTHER_DRIVE" not in os.environ, reason="SEDGE_OTHER_DRIVE is not set"
)
def test_inputs_and_outputs_on_two_drives(tmp_path):
    with tempfile.TemporaryDirectory(dir=os.environ["SEDGE_OTHER_DRIVE"]) as far:
        save("a.png")
        save(Path(far, "a.png"))
        assert detect("*.png", rf"{far}\*.PNG", "-o", rf"{far}\out") == 0
        drives = sorted(path.name for path in Path(far, "out").glob("?"))
        assert drives == sorted([tmp_path.drive[0], far[0]])
        assert len(list(Path(far, "out").rglob("a.png"))) == 2

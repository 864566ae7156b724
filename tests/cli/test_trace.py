import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import sedge
from sedge import io
from sedge.cli._main import main

# A T of 100 + 32.5 pixels, 5 wide.
MASK = np.zeros((64, 128), np.uint8)
MASK[20:25, 10:110] = MASK[20:55, 60:65] = 255
IMAGE = np.uint8(np.random.default_rng(0).normal(180 - MASK / 2, 4))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_image("mask.tif", sedge.Raster(MASK, pixel_size=(0.1, 0.1), unit="mm"))


def trace(line):
    return main(["trace", "-q", *line.split()])


def rows(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_a_mask_is_measured_in_its_own_unit():
    assert trace("mask.tif -o a.csv") == 0
    [line] = rows("a.csv")
    assert float(line["length"]) == pytest.approx(13.25, rel=0.01)
    assert float(line["width"]) == pytest.approx(0.5, abs=0.01)
    assert (line["n_branches"], line["unit"], line["image"]) == ("3", "mm", "mask.tif")
    assert tuple(io.read_image("a-overlay.png")[22, 30]) == (255, 220, 0)
    assert trace("mask.tif -o out --branches --spacing 2 --unit =A1") == 0
    assert [row["unit"] for row in rows("out/mask.csv")] == ["'=A1"] * 3
    assert float(rows("out/mask.csv")[0]["width"]) == pytest.approx(10, abs=0.1)


def test_svg_carries_the_measurements_and_no_markup_of_the_user():
    assert trace('mask.tif -o a.svg --spacing 1 --unit "><script/>') == 0
    [group] = ElementTree.parse("a.svg").getroot()
    assert float(group.get("data-length")) == pytest.approx(132.5, rel=0.01)
    assert group.get("data-unit") == '"><script/>'
    assert [each.tag.split("}")[1] for each in group] == ["title"] + ["polyline"] * 3


def test_geojson_has_a_feature_for_each_line():
    pytest.importorskip("pyogrio")
    assert trace("mask.tif -o a.geojson") == 0
    [feature] = json.loads(Path("a.geojson").read_text())["features"]
    assert (
        len(feature["geometry"]["coordinates"]) == feature["properties"]["n_branches"]
    )


def test_a_stack_gives_one_table():
    io.write_pages("stack.tif", [~MASK, ~MASK | 255, ~MASK])
    assert trace("stack.tif -o out --invert") == 0
    assert [row["page"] for row in rows("out/stack.csv")] == ["0", "2"]


def test_a_classifier_finds_the_lines_of_an_image():
    model = sedge.PixelClassifier(n_estimators=3, unlabelled=None, random_state=0)
    sedge.save(model.fit([IMAGE], [MASK]), "model.npz")
    io.write_image("image.png", IMAGE)
    assert trace("image.png -m model.npz -o a.csv") == 0
    [line] = rows("a.csv")
    [length] = sedge.curves.trace_lines(model.classify(IMAGE)).length
    assert float(line["length"]) == pytest.approx(length, rel=0.01)
    assert float(line["width"]) == pytest.approx(5, abs=0.5)


def test_with_a_detector_the_widths_are_those_of_the_image(monkeypatch):
    ridge = np.zeros(MASK.shape, np.float32)
    ridge[22:24, 10:110] = 0.3
    monkeypatch.setattr(sedge.CannyDetector, "detect", lambda *_: ridge)
    io.write_image("image.png", IMAGE)
    assert trace("image.png -m canny -o a.csv") == 0
    assert float(rows("a.csv")[0]["width"]) == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.png", "must be one of .csv"),
        ("-o a.csv --class 1", "for a pixel classifier"),
        ("-o a.csv -m canny --invert", "Leave out --invert"),
        ("-o a.csv --invert", "Switch invert"),
        ("-o a.csv --max-gap -1", "max_gap must be"),
    ],
)
def test_an_option_is_obeyed_or_refused(options, message, capsys):
    assert trace(f"mask.tif {options}") == 1
    assert message in capsys.readouterr().err


def test_the_input_may_follow_the_spacing():
    assert trace("mask.tif -o a.csv --spacing 2 3") == 0
    assert trace("--spacing 2 3 mask.tif -o b.csv") == 0
    assert trace("-o c.csv --spacing 2 3 -- mask.tif") == 0
    assert rows("a.csv") == rows("b.csv") == rows("c.csv")


@pytest.mark.parametrize("word", ["mm", "0,6"])
def test_a_slip_in_the_spacing_is_not_taken_for_an_input(word, capsys):
    with pytest.raises(SystemExit):
        trace(f"--spacing 0.5 {word} mask.tif -o out")
    assert f"{word} is neither a size" in capsys.readouterr().err

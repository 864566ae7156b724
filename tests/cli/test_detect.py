import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import sedge
from sedge import io
from sedge.cli import main

PHOTO = data.astronaut()[:192:3, 120:360:3]


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_image("photo.png", PHOTO)


@pytest.fixture(scope="module")
def detector():
    return sedge.load_pretrained()


def detect(words):
    return main(["detect", *words.split()])


def test_the_file_holds_what_python_returns(detector):
    assert detect("photo.png -o new/edges.png") == 0
    edges = detector.detect(PHOTO)
    assert_array_equal(io.read_image("new/edges.png"), np.rint(edges * 255))
    assert detect("photo.png -o edges.png --bits 16 --invert") == 0
    assert_allclose(io.read_image("edges.png") / 65535, 1 - edges, atol=1e-5)


def test_model_options():
    assert detect("photo.png -o e.npy --multiscale --sharpen 0 --nms -j 2") == 0
    expected = sedge.Multiscale(sedge.load_pretrained().set_params(sharpen=0))
    assert_array_equal(np.load("e.npy"), expected.detect(PHOTO, nms=True))


def test_a_model_file(capsys):
    model = sedge.GradientDetector(sigma=3)
    sedge.save(model, "model.npz")
    assert detect("photo.png -o e.tif -m model.npz") == 0
    assert_array_equal(io.read_image("e.tif"), model.detect(PHOTO))
    assert detect("photo.png -o e.tif -m model.npz --sharpen 1") == 1
    assert "--sharpen is for structured forests" in capsys.readouterr().err


def test_a_stack_is_detected_page_by_page(detector, capsys):
    pages = [np.roll(PHOTO[..., 0], 9 * shift, 1) for shift in range(5)]
    io.write_pages("stack.tif", pages)
    assert detect("stack.tif photo.png -o out") == 0
    assert sorted(os.listdir("out")) == ["photo.png", "stack.tif"]
    assert_array_equal(tifffile.imread("out/stack.tif"), [*map(detector.detect, pages)])
    assert detect("stack.tif -o edges.png") == 1
    assert "stack of 5 pages" in capsys.readouterr().err


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(
    ("dtype", "black", "white"), [("u2", 0, 4080), ("i2", -1000, 1040), ("f4", 0, 255)]
)
def test_measurements_do_not_come_out_blank(detector, capsys, dtype, black, white):
    grey = PHOTO[..., 1]
    io.write_image("a.tif", (black + grey * ((white - black) / 255)).astype(dtype))
    expected = detector.detect(grey)
    assert detect("a.tif -o e.npy") == 0
    assert "stretched" in capsys.readouterr().err
    assert np.corrcoef(np.load("e.npy").flat, expected.flat)[0, 1] > 0.95
    assert detect(f"a.tif -o e.npy --range {black} {white}") == 0
    assert "stretched" not in capsys.readouterr().err
    assert np.abs(np.load("e.npy") - expected).mean() < 0.003


def test_channels_of_a_multispectral_file(detector, capsys):
    io.write_image("a.tif", np.dstack([PHOTO[..., ::-1], PHOTO[..., :2]]))
    assert detect("a.tif -o e.npy") == 1
    assert "5 bands" in capsys.readouterr().err
    assert detect("a.tif -o e.npy --channels 2,1,0") == 0
    assert_array_equal(np.load("e.npy"), detector.detect(PHOTO))


@pytest.mark.parametrize("nodata", [0, np.nan])
def test_areas_without_data_give_no_edges(capsys, nodata):
    image = np.full((60, 80), 0.7, np.float32)
    image[20:40, 20:50] = nodata
    io.write_image("a.tif", image)
    if np.isnan(nodata):
        assert detect("a.tif -o e.npy") == 1
        assert "--nodata nan" in capsys.readouterr().err
    assert detect(f"a.tif -o e.npy --nodata {nodata}") == 0
    assert np.load("e.npy").max() < 0.01


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.png -o e.png", "missing.png: No such file"),
        ("photo.png -o e.xyz", "extension must be one of"),
        ("photo.png -o e.png --bits 32", "at most 16 bits"),
        ("photo.png -o e.png --format tif", "contradicts"),
        ("photo.png -o e.png -m typo", "neither a file nor a shipped model"),
        ("photo.png -o e.png -m photo.png", "Cannot load photo.png"),
        ("photo.png -o e.png --max-pixels 1e3", "--max-pixels"),
        ("photo.png -o e.png --channels 3", "the last band is 2"),
        ("photo.png -o e.png --range 9 1", "BLACK below WHITE"),
        ("photo.png -o e.png --sharpen 99", "sharpen must be"),
    ],
)
def test_errors_are_one_line_and_write_nothing(capsys, words, message):
    assert detect(words) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("sedge: error: ") and message in line
    assert os.listdir() == ["photo.png"]


@pytest.mark.parametrize("words", ["", "detect", "detect a -o b -j 0", "dtect"])
def test_wrong_usage_exits_with_2(words):
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    assert stop.value.code == 2


def test_demo(detector):
    assert main(["demo"]) == 0
    picture = io.read_image("sedge-demo.png")
    assert_array_equal(picture[:, :512], data.astronaut())
    assert_allclose(
        picture[:, -512:, 0] / 255, 1 - detector.detect(picture[:, :512]), atol=0.003
    )


def test_help_imports_nothing_heavy():
    code = (
        "import sys, sedge.cli\n"
        "try: sedge.cli.main(['detect', '--help'])\n"
        "finally: assert not {'sklearn', 'scipy', 'skimage'} & set(sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True
    )
    assert b"--multiscale" in result.stdout

import os
import shutil
import subprocess
import sys
from pathlib import Path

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
    assert sorted(os.listdir("out")) == [".sedge-outputs", "photo.png", "stack.tif"]
    maps = [detector.detect(page) for page in io.read_rasters("stack.tif")]
    assert_array_equal(tifffile.imread("out/stack.tif"), maps)
    assert detect("stack.tif -o edges.png") == 1
    assert "stack of 5 pages" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("dtype", "black", "white"), [("u2", 0, 4080), ("i2", -1000, 1040), ("f4", 0, 255)]
)
def test_a_model_acts_alike_by_name_path_and_call(detector, dtype, black, white):
    grey = PHOTO[..., 1]
    image = (black + grey * ((white - black) / 255)).astype(dtype)
    io.write_image("a.tif", image)
    shutil.copy(Path(sedge.__file__).parent / "models" / "se.npz", "copy.npz")
    for options, given in [
        ("", image),
        ("-m copy.npz", image),
        (
            f"--range {black} {2 * white}",
            sedge.Raster(image, value_range=(black, 2 * white)),
        ),
    ]:
        assert detect(f"a.tif -o e.npy {options}") == 0
        assert_array_equal(np.load("e.npy"), detector.detect(given))
    assert np.abs(detector.detect(image) - detector.detect(grey)).mean() < 0.01


@pytest.mark.parametrize(
    ("words", "model"),
    [
        ("canny", sedge.CannyDetector()),
        ("gradient --sigma 1", sedge.GradientDetector(sigma=1)),
        (
            "canny --hysteresis 0.05 0.2",
            sedge.CannyDetector(low_threshold=0.05, high_threshold=0.2),
        ),
        ("deriche --sigma 3", sedge.GradientDetector("deriche", sigma=3)),
        ("sobel5", sedge.GradientDetector("sobel5")),
        ("sobel", sedge.GradientDetector("sobel")),
    ],
)
def test_baselines_by_name(words, model):
    assert detect(f"photo.png -o e.npy -m {words}") == 0
    assert_array_equal(np.load("e.npy"), model.detect(PHOTO))


def test_faint_pages_of_a_stack_stay_faint():
    stack = np.full((5, 48, 48), 100, np.uint16)
    stack[1, 16:32, 16:32] += 40
    stack[2, 16:32, 16:32] += 2000
    stack[:, :, :6] = 60000
    io.write_pages("stack.tif", stack)
    assert detect("stack.tif -o e.tif -m gradient --nodata 60000") == 0
    peaks = tifffile.imread("e.tif").max(axis=(1, 2))
    assert peaks[2] > 0.8 and peaks[1] == pytest.approx(peaks[2] / 50, rel=0.1)
    assert peaks[0] < 0.001


def test_bands_first(detector):
    np.save("a.npy", np.moveaxis(PHOTO, 2, 0))
    assert detect("a.npy -o e.npy --axes CYX") == 0
    assert_array_equal(np.load("e.npy"), detector.detect(PHOTO))


@pytest.mark.parametrize("command", ["detect", "segment"])
def test_a_georeference_is_kept(capsys, command):
    tags = [
        (33550, "d", 3, (20, 20, 0)),
        (33922, "d", 6, (0, 0, 0, 412000, 5310000, 0)),
        (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 25832)),
    ]
    tifffile.imwrite("map.tif", PHOTO, extratags=tags)
    assert main([command, "map.tif", "-o", "out/", "-m", "gradient"]) == 0
    with (
        tifffile.TiffFile("map.tif") as source,
        tifffile.TiffFile("out/map.tif") as out,
    ):
        assert out.geotiff_metadata == source.geotiff_metadata
    assert main([command, "map.tif", "-o", "out.png", "-m", "gradient"]) == 0
    assert "georeference" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["detect", "segment"])
def test_a_hyperstack_keeps_its_axes_and_scale(command):
    stack = np.broadcast_to(PHOTO[..., 0], (2, 3, *PHOTO.shape[:2]))
    metadata = {"axes": "TZYX", "unit": "um"}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(5, 5), metadata=metadata)
    assert main([command, "a.tif", "-o", "out.tif", "-m", "gradient"]) == 0
    with tifffile.TiffFile("out.tif") as out:
        assert (out.series[0].axes, out.series[0].shape) == ("TZYX", stack.shape)
    assert io.read_header("out.tif").pixel_size == pytest.approx((0.2, 0.2))


def test_channels_of_a_multispectral_file(detector, capsys):
    io.write_image("a.tif", np.dstack([PHOTO[..., ::-1], PHOTO[..., :2]]))
    assert detect("a.tif -o e.npy") == 1
    assert "--channels" in capsys.readouterr().err
    assert detect("a.tif -o e.npy --channels 2,1,0") == 0
    assert_array_equal(np.load("e.npy"), detector.detect(PHOTO))


@pytest.mark.parametrize("nodata", [0, np.nan])
def test_areas_without_data_give_no_edges(nodata):
    image = np.full((60, 80), 0.7, np.float32)
    image[20:40, 20:50] = nodata
    io.write_image("a.tif", image)
    assert detect(f"a.tif -o e.npy {'--nodata 0' if nodata == 0 else ''}") == 0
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
        ("photo.png -o e.png --sigma 3", "--sigma is for"),
        ("photo.png -o e.png --hysteresis 0.1 0.2", "--hysteresis is for canny"),
        ("photo.png -o e.png -m canny --hysteresis 50 150", "such as 0.1 0.25"),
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


def test_demo_keeps_a_picture_that_is_not_its_own():
    assert main(["demo", "-o", "photo.png", "-m", "sobel"]) == 1
    assert_array_equal(io.read_image("photo.png"), PHOTO)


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

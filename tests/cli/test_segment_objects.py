"""`sedge segment` with a model of objects, and what it delivers."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import sedge
from sedge import Raster, Volume, io
from sedge._checks._raster import Georeference
from sedge.cli import _segment_objects
from sedge.cli._main import main
from sedge.metrics import object_scores
from sedge.segmentation import ObjectSegmenter

ROWS, COLUMNS = np.indices((60, 120)) % 30 - 15
DISCS = np.hypot(ROWS, COLUMNS) < 10
IMAGE = np.uint8(20 + 200 * DISCS)
# Two cylinders, which run through all slices.
STACK = np.stack([IMAGE[:30, :60]] * 20)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    sedge.save(ObjectSegmenter(random_state=0).fit([IMAGE], [DISCS]), path)
    return path


@pytest.fixture
def segment(model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: main(["segment", "-q", "-m", model_file, *line.split()])


def read_table(path):
    with Path(path).open() as file:
        rows = list(csv.DictReader(file))
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_an_image_gives_objects_measurements_and_an_overlay(segment, model_file):
    io.write_image("=a.tif", Raster(IMAGE, pixel_size=(0.5, 0.5), unit="um"))
    assert segment("=a.tif -o out --measure") == 0
    labels = io.read_image("out/=a.tif")
    assert_array_equal(labels, sedge.load(model_file).segment(IMAGE))
    table = read_table("out/measurements/=a.csv")
    assert_allclose(np.float64(table["area"]), np.bincount(labels.ravel())[1:] / 4)
    assert (set(table["unit"]), set(table["image"])) == ({"um"}, {"'=a.tif"})
    assert (io.read_image("out/overlays/=a.png")[0, 0] == 20).all()

    assert segment("=a.tif -o b.png --measure --spacing 2 --unit mm") == 0
    areas = read_table("b.csv")["area"]
    assert_allclose(np.float64(areas), 16 * np.float64(table["area"]))
    assert segment("=a.tif -o b.png --min-area 1000") == 0
    assert not io.read_image("b.png").any()


def test_slices_are_joined_on_request_and_time_points_never(segment):
    io.write_volumes("a.tif", [Volume(STACK, (2, 1, 1), unit="um")] * 2)
    assert segment("a.tif -o b.tif --volume --measure") == 0
    first, second = io.read_volumes("b.tif")
    assert (first.spacing, first.unit) == ((2, 1, 1), "um")
    assert np.unique([first.array, second.array]).tolist() == [0, 1, 2, 3, 4]
    table = read_table("b.csv")
    assert (table["time"], table["label"]) == (list("0011"), list("1234"))
    assert float(table["volume"][0]) == 2 * np.count_nonzero(first.array == 1)
    assert io.read_image("b-overlay.png").shape == (30, 60, 3)

    io.write_volume("a.tif", STACK[:5])
    assert segment("a.tif -o c.tif --measure") == 0
    assert read_table("c.csv")["page"] == list("0011223344")
    assert io.read_header("c-overlay.tif").n_pages == 5


@pytest.mark.parametrize(
    ("name", "array"), [("a.ome.zarr", STACK), ("a.h5", STACK), ("a.zarr", IMAGE[None])]
)
def test_a_large_store_is_segmented_in_chunks(name, array, segment, monkeypatch):
    for library in "dask", "zarr", "h5py":
        pytest.importorskip(library)
    Path("in").mkdir()
    io.write_volume(f"in/{name}", Volume(array, (1, 1, 1), unit="nm"))
    options = "--measure" + " --volume" * (len(array) > 1)
    assert segment(f"in -o whole {options}") == 0
    monkeypatch.setattr(_segment_objects, "_MAX_WHOLE_PIXELS", 100)
    monkeypatch.setattr(ObjectSegmenter, "segment", None)
    assert segment(f"in -o out {options}") == 0
    whole, chunked = (io.read_volume(f"{each}/{name}") for each in ("whole", "out"))
    assert object_scores(whole, chunked).matched_iou > 0.99
    assert chunked.unit == "nm"
    assert io.read_header(f"out/{name}").is_ome == (".ome" in name)
    tables = [
        read_table(*Path(each).glob("measurements/*.csv")) for each in ("whole", "out")
    ]
    assert tables[0]["label"] == tables[1]["label"]


def test_a_zarr_folder_is_protected_like_a_file(segment, capsys):
    pytest.importorskip("zarr")
    io.write_volume("a.ome.zarr", IMAGE[None])
    assert segment("a.ome.zarr -o b.zarr/ --chunks 70") == 0
    assert io.read_image("b.zarr").max() == 8
    assert segment("a.ome.zarr -o b.zarr") == 0
    Path("b.zarr/notes.txt").write_text("mine")
    assert segment("a.ome.zarr -o b.zarr") == 1
    assert segment("a.ome.zarr/0 -o a.ome.zarr --overwrite") == 1
    errors = capsys.readouterr().err
    assert "only its own unchanged" in errors
    assert "would overwrite the input" in errors
    assert_array_equal(io.read_image("a.ome.zarr"), IMAGE)


def test_polygons_lie_on_their_map_and_are_scored(segment, capsys):
    pytest.importorskip("pyogrio")
    keys = (34735, 3, 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32632))
    place = Georeference((10, 0, 500_000, 0, -10, 6_000_000), (keys,))
    io.write_image("a.tif", Raster(IMAGE, georeference=place))
    assert segment("a.tif -o b.tif") == segment("a.tif -o b.gpkg --simplify 0") == 0
    assert not capsys.readouterr().err
    objects = io.read_objects("b.gpkg", image="a.tif")
    assert object_scores(objects, io.read_image("b.tif")).panoptic_quality == 1
    assert main(["evaluate", "--objects", "b.tif", "b.gpkg"]) == 0
    assert "8 true, 8 found, 8 matched" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--regions 5", "Leave out --regions"),
        ("--volume", "has no slices"),
        ("--simplify 2", "No polygons"),
        ("--unit mm", "Give both"),
        ("--spacing 1 2 3", "give Y X"),
        ("-m se --chunks 64", "No model of objects"),
    ],
)
def test_an_option_is_obeyed_or_refused(options, message, segment, capsys):
    io.write_image("a.png", IMAGE)
    assert segment(f"a.png -o b.png {options}") == 1
    assert message in capsys.readouterr().err
    assert not Path("b.png").exists()


def test_the_slices_of_a_volume_obey_max_pixels(segment, capsys):
    io.write_volume("a.tif", STACK)
    assert segment("a.tif -o b.tif --volume --max-pixels 100") == 1
    assert "--max-pixels" in capsys.readouterr().err


def test_pages_with_different_bands_share_one_table(segment):
    tifffile.imwrite("a.tif", IMAGE, metadata=None)
    tifffile.imwrite("a.tif", np.dstack([IMAGE] * 3), metadata=None, append=True)
    assert segment("a.tif -o b.tif -m sobel -n 2 --measure") == 0
    table = read_table("b.csv")
    assert list(map(bool, table["intensity_mean"])) == [True, True, False, False]
    assert list(map(bool, table["intensity_mean-2"])) == [False, False, True, True]


def test_a_faint_page_stays_faint_in_chunks(segment):
    for library in "dask", "zarr":
        pytest.importorskip(library)
    io.write_volume("a.zarr", np.stack([IMAGE, IMAGE // 12 + 18]))
    assert segment("a.zarr -o b.tif") == segment("a.zarr -o c.tif --chunks 200") == 0
    whole, chunked = (io.read_volume(name).array for name in ("b.tif", "c.tif"))
    assert_array_equal(chunked > 0, whole > 0)


def test_every_result_is_named_and_none_counts_as_skipped(
    model_file, tmp_path, monkeypatch, capsys
):
    def run(line):
        assert main(line.replace("MODEL", model_file.as_posix()).split()) == 0
        return capsys.readouterr().err.replace("\\", "/")

    monkeypatch.chdir(tmp_path)
    for folder, array in ("in", IMAGE), ("truth", np.uint8(DISCS)):
        Path(folder).mkdir()
        for name in "ab":
            io.write_image(f"{folder}/{name}.png", array)
    said = run("segment in/a.png -m MODEL -o a.tif --measure")
    assert said.startswith("Wrote a.tif, a-overlay.png and a.csv in ")
    said = run("segment in -m MODEL -o out --measure")
    assert said.startswith("Wrote 2 files to out, with out/measurements and out/overl")
    for _ in range(2):
        assert "skipped" not in run("evaluate out truth --objects -o out/scores")
    Path("truth/overlays").mkdir()
    assert "skipped 1 subfolder in truth" in run("evaluate out truth --objects")

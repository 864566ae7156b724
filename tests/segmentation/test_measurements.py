"""Measurements of objects, and the CSV that holds them."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedge import Objects, Raster, Volume, io
from sedge._checks._raster import Georeference
from sedge.segmentation import _measurements, measure_objects


def test_a_disc_is_measured_in_the_unit_of_its_file():
    rows, columns = np.ogrid[:100, :120]
    labels = 7 * (np.hypot(rows - 40, columns - 60) < 30)
    labels[-1, :5] = 3_000_000_000
    image = Raster(np.dstack([labels * 2.0, labels]), pixel_size=(0.5, 0.5), unit="um")
    table = measure_objects(labels, image, properties=["solidity"])
    assert_array_equal(table["label"], [7, 3_000_000_000])
    assert_array_equal(table["touches_border"], [False, True])
    expected = {
        "area": np.pi * 15**2,
        "perimeter": np.pi * 30,
        "equivalent_diameter": 30,
        "axis_minor_length": 30,
        "centroid-0": 20,
        "centroid-1": 30,
        "intensity_mean-0": 14,
    }
    assert_allclose([table[name][0] for name in expected], [*expected.values()], 0.01)
    assert table["solidity"][1] == 1
    assert set(table["unit"]) == {"um"}
    assert measure_objects(labels)["unit"][0] == "px"


def test_an_ellipsoid_is_measured_with_unequal_voxels():
    z, y, x = np.ogrid[-20:20:2, -15:15:0.5, -15:15:0.5]
    labels = 1 * ((z / 16) ** 2 + (y / 12) ** 2 + (x / 8) ** 2 < 1)
    labels[0, :3, :7] = 2  # flat
    table = measure_objects(Objects(labels), Volume(labels, (2, 0.5, 0.5), unit="nm"))
    names = "volume", "axis_major_length", "axis_minor_length", "centroid-0"
    expected = [4 / 3 * np.pi * 16 * 12 * 8, 32, 16, 20]
    assert_allclose([table[name][0] for name in names], expected, 0.02)
    assert table["axis_minor_length"][1] == pytest.approx(0, abs=1e-6)


def test_a_map_in_degrees_is_measured_in_metres():
    place = Georeference((1e-4, 0, 10, 0, -1e-4, 60))
    ids = np.ones((10, 10), int)
    image = Raster(ids, pixel_size=(1e-4, 1e-4), unit="degree", georeference=place)
    table = measure_objects(ids, image)
    # At 60 degrees north, a degree is 111,412 m high and 55,800 m wide.
    assert_allclose(table["area"], 111.412 * 55.8, rtol=1e-4)
    assert_allclose([table["x"], table["y"]], [[10.0005], [59.9995]])
    assert table["unit"] == "m"


@pytest.mark.parametrize("shape", [(40, 50), (12, 20, 20)])
@pytest.mark.parametrize("is_empty", [False, True])
def test_blocks_give_the_same_table(shape, is_empty, monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr(_measurements, "_BLOCK_SIDES", {2: 16, 3: 11})
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 1 if is_empty else 30, np.add(shape, 6) // 7)
    labels = coarse[tuple(np.indices(shape) // 7)] * 100_000
    image = rng.random(shape)
    expected = measure_objects(labels, image, spacing=2, properties=["bbox"])
    lazy = (da.from_array(array, 15) for array in (labels, image))
    table = measure_objects(*lazy, spacing=2, properties=["bbox"], n_jobs=2)
    assert list(table) == list(expected)
    for name in set(table) - {"unit"}:
        assert_allclose(table[name], expected[name], atol=1e-6)


TWO = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 0, 2, 2, 2]])


@pytest.mark.parametrize(
    "labels",
    [
        np.uint8(255 * (TWO > 0)),
        np.float32(TWO > 0),
        TWO[..., None],
        np.uint8([[0, 0, 0], [0, 9, 5], [7, 0, 5]])[TWO],
        Raster(np.dstack([np.where(TWO, TWO, 9)] * 3), nodata=9),
    ],
)
def test_masks_and_colours_hold_the_objects_that_they_hold_elsewhere(labels):
    assert measure_objects(labels)["area"].tolist() == [2, 3]


def test_missing_pixels_are_not_averaged():
    image = np.int16([[4, 6, -99, 0, 0, 0], [0, 0, 0, 8, 8, -99]])
    for labels, declared in [
        (TWO, Raster(image, nodata=-99)),
        (TWO, Raster(image, missing=image < 0)),
        (TWO, np.ma.masked_less(image, 0)),
        (TWO[None], Volume(image[None], nodata=-99)),
    ]:
        means = measure_objects(labels, declared)["intensity_mean"]
        assert_array_equal(means, [5, np.nan])


def test_labels_keep_their_scale_beside_an_image_that_has_none():
    table = measure_objects(Raster(TWO, pixel_size=(2, 2), unit="um"), Raster(TWO))
    assert (table["area"][0], table["unit"][0]) == (8, "um")


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="swapped"):
        measure_objects(np.full((4, 4), 0.5), np.eye(4, dtype=int))
    with pytest.raises(ValueError, match="image has shape"):
        measure_objects(np.eye(4), np.eye(5))
    with pytest.raises(ValueError, match="roundness"):
        measure_objects(np.eye(4), properties=["roundness"])


def test_a_masked_value_is_an_empty_cell(tmp_path):
    table = {"label": [1, 2], "mean": np.ma.masked_equal([7, -9999], -9999)}
    io.write_table(tmp_path / "a.csv", table)
    with (tmp_path / "a.csv").open() as file:
        assert list(csv.reader(file))[1:] == [["1", "7.0"], ["2", ""]]


def test_a_date_in_nanoseconds_is_a_date(tmp_path):
    io.write_table(tmp_path / "a.csv", {"day": np.array(["2020-03-04"], "M8[ns]")})
    assert "2020-03-04" in (tmp_path / "a.csv").read_text()


def test_text_in_a_csv_stays_text(tmp_path):
    table = {
        "image": "=cmd|'/c calc'!A1",
        "@x": [-0.1 - 0.2, np.nan],
        "ok": [True, False],
    }
    io.write_table(tmp_path / "a.csv", table)
    with (tmp_path / "a.csv").open() as file:
        assert list(csv.reader(file)) == [
            ["image", "'@x", "ok"],
            ["'=cmd|'/c calc'!A1", "-0.3", "1"],
            ["'=cmd|'/c calc'!A1", "", "0"],
        ]
    with pytest.raises(ValueError, match="one value per row"):
        io.write_table(tmp_path / "a.csv", {"a": [1], "b": [1, 2]})


@pytest.mark.parametrize("side", [2, 100])
def test_a_mask_in_chunks_holds_an_object_for_each_piece(side, monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr(_measurements, "_BLOCK_SIDES", {2: side})
    mask = np.pad(np.uint8(255 * (TWO > 0)), 3)
    table = measure_objects(da.from_array(mask, 4))
    assert (table["area"].tolist(), table["centroid-1"].tolist()) == ([2, 3], [3.5, 7])


@pytest.mark.parametrize(
    ("system", "flavour", "error"),
    [(3857, "STANDARD", 1e-4), (3857, "ESRI_PE", 1e-4), (3395, "STANDARD", 0.01)],
)
def test_a_mercator_map_is_measured_on_the_ground(system, flavour, error, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    from rasterio.warp import transform

    path, ids = tmp_path / "map.tif", np.ones((10, 10), np.uint8)
    grid = rasterio.Affine(20, 0, 1e6, 0, -20, 7.5e6)  # in Denmark
    options = {"crs": f"EPSG:{system}", "transform": grid, "dtype": ids.dtype}
    with rasterio.open(
        path, "w", "GTiff", 10, 10, 1, geotiff_keys_flavor=flavour, **options
    ) as file:
        file.write(ids, 1)
    table = measure_objects(ids, io.read_raster(path))
    # EPSG:3035 keeps areas.
    corners = 1e6 + np.array([0, 200, 0]), 7.5e6 - np.array([0, 0, 200])
    x, y = np.array(transform(options["crs"], "EPSG:3035", *corners))
    area = abs(np.linalg.det([x[1:] - x[0], y[1:] - y[0]]))
    assert_allclose(table["area"], area, rtol=error)
    assert (table["unit"], table["x"]) == ("m", 1e6 + 100)
    assert np.isfinite(table["perimeter"])


def test_the_nodata_value_of_labels_is_no_object():
    da = pytest.importorskip("dask.array")
    ids = np.where(TWO, TWO, 9)
    lazy = da.from_array(ids, 2)
    assert measure_objects(Raster(lazy, nodata=9))["area"].tolist() == [2, 3]
    for array in ids[None], lazy[None]:
        assert measure_objects(Volume(array, nodata=9))["volume"].tolist() == [2, 3]

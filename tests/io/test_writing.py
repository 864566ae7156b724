"""Results keep their source's geometry, and appear whole or not at all."""

import os
import stat
from contextlib import contextmanager

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import sedge
from sedge import io

EDGES = np.random.default_rng(0).random((20, 30), np.float32)
LABELS = (EDGES * 9).astype(np.uint8)
posix = pytest.mark.skipif(os.name != "posix", reason="needs limits and permissions")


def geotiff(path, raster_type=1):
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)
    tags = [
        (33550, "d", 3, (10, 20, 0)),
        (33922, "d", 6, (0, 0, 0, 5000, 8000, 0)),
        (34735, "H", len(keys), keys),
        (34737, "s", 0, "WGS 84 / UTM zone 33N|"),
    ]
    tifffile.imwrite(path, LABELS, extratags=tags)
    return path


@pytest.mark.parametrize("read", [io.read_raster, io.read_header])
@pytest.mark.parametrize("write", [io.write_image, io.write_edge_map, io.write_labels])
def test_the_georeference_is_kept(tmp_path, read, write):
    source = geotiff(tmp_path / "a.tif")
    write(tmp_path / "b.tif", LABELS, like=read(source))
    with tifffile.TiffFile(source) as old, tifffile.TiffFile(tmp_path / "b.tif") as new:
        assert new.geotiff_metadata == old.geotiff_metadata
    with pytest.raises(ValueError, match="geometry does not apply"):
        write(tmp_path / "b.tif", LABELS[1:], like=read(source))


@pytest.mark.parametrize(("raster_type", "x", "y"), [(1, 5000, 8000), (2, 4995, 8010)])
def test_a_hierarchy_lies_over_its_image(tmp_path, raster_type, x, y):
    source = io.read_header(geotiff(tmp_path / "a.tif", raster_type))
    assert source.georeference.transform == (10, 0, x, 0, -20, y)
    assert (source.pixel_size, source.unit) == ((20, 10), "m")
    io.write_ucm(tmp_path / "b.tif", np.zeros((41, 61)), like=source)
    transform = io.read_header(tmp_path / "b.tif").georeference.transform
    assert transform == (5, 0, x - 2.5, 0, -10, y + 5)


IMAGEJ = {
    "imagej": True,
    "resolution": (4, 2),
    "metadata": {"axes": "TZYX", "unit": "micron", "spacing": 1.5, "finterval": 120},
}
OME = {
    "ome": True,
    "metadata": {
        "axes": "ZTYX",
        "PhysicalSizeX": 0.25,
        "PhysicalSizeY": 0.5,
        "PhysicalSizeZ": 0.0015,
        "PhysicalSizeZUnit": "mm",
        "TimeIncrement": 2,
        "TimeIncrementUnit": "min",
    },
}


@pytest.mark.parametrize("options", [IMAGEJ, OME])
@pytest.mark.parametrize("dtype", ["u1", "u4", "f4"])
def test_a_hyperstack_keeps_its_axes_and_spacing(tmp_path, options, dtype):
    stack = LABELS + np.arange(6, dtype=np.uint8).reshape(2, 3, 1, 1)
    source, result = tmp_path / "a.tif", tmp_path / "b.tif"
    tifffile.imwrite(source, stack, **options)
    pages = (page.astype(dtype) for page in io.read_pages(source))
    io.write_pages(result, pages, like=io.read_header(source))
    with tifffile.TiffFile(result) as file:
        assert file.series[0].axes == options["metadata"]["axes"]
        assert file.is_imagej == (options is IMAGEJ and dtype != "u4")
        assert_array_equal(file.asarray(), stack)
    header = io.read_header(result)
    assert (header.pixel_size, header.unit) == ((0.5, 0.25), "um")
    assert (header.z_spacing, header.frame_interval) == (pytest.approx(1.5), 120)


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ([LABELS] * 5, "There are 5 pages"),
        ([LABELS] * 7, "more pages"),
        ([LABELS] * 5 + [EDGES], "must be alike"),
    ],
)
def test_a_stack_must_match_its_source(tmp_path, pages, message):
    tifffile.imwrite(tmp_path / "a.tif", np.tile(LABELS, (2, 3, 1, 1)), **IMAGEJ)
    with pytest.raises(ValueError, match=message):
        io.write_pages(
            tmp_path / "b.tif", pages, like=io.read_header(tmp_path / "a.tif")
        )
    assert os.listdir(tmp_path) == ["a.tif"]


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.bmp"])
def test_the_resolution_of_a_scan_is_kept(tmp_path, name):
    scan = sedge.Raster(LABELS, pixel_size=(1 / 300, 1 / 600), unit="inch")
    io.write_edge_map(tmp_path / name, EDGES, like=scan)
    header = io.read_header(tmp_path / name)
    assert header.unit == "inch"
    assert header.pixel_size == pytest.approx(scan.pixel_size, rel=1e-4)


def test_pages_become_edge_maps_of_a_given_depth(tmp_path):
    io.write_pages(tmp_path / "a.tif", [EDGES, 1 - EDGES], bits=8)
    expected = np.rint(np.array([EDGES, 1 - EDGES]) * 255).astype(np.uint8)
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), expected, strict=True)


@contextmanager
def room_for(n_bytes):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@posix
@pytest.mark.parametrize("suffix", [*io.OUTPUT_SUFFIXES, ".npz"])
@pytest.mark.parametrize("n_lacking", [1, 100])
def test_a_short_write_is_an_error_and_leaves_the_earlier_file(
    tmp_path, suffix, n_lacking
):
    def write():
        if suffix == ".npz":
            sedge.save(model, path)
        else:
            io.write_edge_map(path, EDGES)

    path = tmp_path / f"a{suffix}"
    model = sedge.StructuredForestClassifier(1, random_state=0).fit(EDGES, LABELS[:, 0])
    write()
    whole = path.read_bytes()
    with pytest.raises(OSError) as raised, room_for(len(whole) - n_lacking):
        write()
    assert raised.value.filename == str(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [whole]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_permissions_are_kept_and_never_wider_meanwhile(tmp_path, mode):
    path = tmp_path / "a.txt"
    path.touch()
    path.chmod(mode)
    with io.atomic_write(path) as hidden:
        hidden.write_text("new")
        assert not hidden.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_an_interrupt_leaves_no_partial_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), io.atomic_write(tmp_path / "a") as hidden:
        hidden.write_text("half")
        raise KeyboardInterrupt
    assert not os.listdir(tmp_path)


def test_an_error_about_another_file_keeps_its_name(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match=r"input\.png"),
        io.atomic_write(tmp_path / "a.png"),
    ):
        io.read_image(tmp_path / "input.png")


@posix
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "a.png")
    with pytest.raises(OSError, match="a device or a pipe"):
        io.write_edge_map(tmp_path / "a.png", EDGES)


def test_a_raster_keeps_its_no_data_and_its_place(tmp_path):
    source = io.read_raster(geotiff(tmp_path / "a.tif")).replace(nodata=3)
    io.write_image(tmp_path / "b.tif", source)
    copy = io.read_raster(tmp_path / "b.tif")
    assert_array_equal(copy.missing, LABELS == 3)
    assert copy.georeference == source.georeference


@pytest.mark.parametrize("write", [io.write_image, io.write_labels])
@pytest.mark.parametrize("wrap", [np.ma.masked_array, sedge.Raster])
def test_missing_pixels_stay_missing_or_are_refused(tmp_path, write, wrap):
    values = np.arange(48, dtype=np.uint8).reshape(6, 8) % 3
    missing = np.eye(6, 8, dtype=bool)
    keyword = "missing" if wrap is sedge.Raster else "mask"
    image = wrap(values, **{keyword: missing})
    write(tmp_path / "a.tif", image)
    back = io.read_raster(tmp_path / "a.tif")
    assert_array_equal(back.missing, missing)
    assert_array_equal(back.pixels[~missing], values[~missing])
    with pytest.raises(ValueError, match="missing pixels could not be told"):
        write(tmp_path / "a.png", image)


def test_missing_pixels_of_a_stack_stay_missing_or_are_refused(tmp_path):
    page = np.ma.masked_array(np.ones((6, 8), np.float32), np.eye(6, 8))
    io.write_pages(tmp_path / "a.tif", [page, page])
    assert_array_equal(np.isnan(io.read_image(tmp_path / "a.tif", page=1)), page.mask)
    with pytest.raises(ValueError, match="no value for them"):
        io.write_pages(tmp_path / "a.tif", [page.astype(np.uint8)])

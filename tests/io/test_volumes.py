"""Volumes and their labels, as microscopes and their programs store them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sedge import Objects, Raster, Volume, io
from sedge.datasets import load_folder

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")
da = pytest.importorskip("dask.array")

FILM = np.random.default_rng(0).integers(0, 4000, (2, 12, 9, 7), np.uint16)
STACK = FILM[0]
SPACING = (2.0, 0.5, 0.25)
NAMES = ["a.tif", "a.ome.tif", "a.h5", "a.zarr", "a.ome.zarr"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def save_hdf5(array, **attributes):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("volumes/raw", data=array, chunks=True)
        dataset.attrs.update(attributes)
        file["offset"] = [0, 0, 0]
    return "a.h5"


def save_zarr(path, array):
    chunks = (5,) * array.ndim
    stored = zarr.open_array(
        path, mode="w", shape=array.shape, dtype=array.dtype, chunks=chunks
    )
    stored[...] = array
    return stored


def save_imagej(**notes):
    notes = {"axes": "ZYX", **notes}
    tifffile.imwrite("a.tif", STACK, imagej=True, resolution=(4, 2), metadata=notes)
    return "a.tif"


def save_ome_tiff():
    notes = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    notes |= {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}
    tifffile.imwrite("a.tif", STACK, ome=True, metadata=notes)
    return "a.tif"


def save_ome_zarr(is_nested=False):
    axes = [{"name": "t"}, {"name": "c"}]
    axes += [{"name": name, "unit": "micrometer"} for name in "zyx"]
    levels = [
        {"path": str(n), "coordinateTransformations": [{"scale": [1, 1, *scale]}]}
        for n, scale in enumerate([SPACING, (2, 1, 0.5)])
    ]
    notes = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group = zarr.open_group("a.zarr", mode="w")
    group.attrs.update({"ome": notes} if is_nested else notes)
    save_zarr("a.zarr/0", STACK[None, None])
    save_zarr("a.zarr/1", STACK[None, None, :, ::2, ::2])
    return "a.zarr"


def save_ilastik():
    tags = json.dumps({"axes": [{"key": key} for key in "zyxc"]})
    return save_hdf5(STACK[..., None], axistags=tags, element_size_um=SPACING)


@pytest.mark.parametrize(
    ("save", "spacing", "unit"),
    [
        (lambda: save_imagej(spacing=2, unit="micron"), SPACING, "um"),
        (lambda: save_imagej(unit="um"), (1, 0.5, 0.25), "um"),
        (lambda: save_imagej(spacing=2), SPACING, None),
        (save_ome_tiff, SPACING, "um"),
        (save_ome_zarr, SPACING, "um"),
        (lambda: save_ome_zarr(is_nested=True), SPACING, "um"),
        (lambda: save_ome_zarr() + "/0", SPACING, "um"),
        (save_ilastik, SPACING, "um"),
        (lambda: save_hdf5(STACK, resolution=(40, 4, 4)), (40, 4, 4), None),
        (lambda: save_hdf5(STACK.T, axis_names=list("xyz")), (1, 1, 1), None),
        (lambda: save_hdf5(STACK.astype(">u2")), (1, 1, 1), None),
        (lambda: tifffile.imwrite("a.tif", STACK) or "a.tif", (1, 1, 1), None),
        (lambda: np.save("a.npy", STACK) or "a.npy", (1, 1, 1), None),
    ],
)
def test_voxels_and_their_size_are_read_as_programs_save_them(save, spacing, unit):
    volume = io.read_volume(save())
    assert_array_equal(volume.array, STACK)
    assert_allclose(volume.spacing, spacing)
    assert volume.unit == unit


def test_a_size_without_a_depth_is_no_physical_size():
    notes = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    tifffile.imwrite("a.tif", STACK, ome=True, metadata=notes)
    volume = io.read_volume("a.tif")
    assert (volume.spacing, volume.unit) == ((1, 1, 1), None)
    volume = io.read_volume("a.tif", spacing=SPACING, unit="um")
    assert (volume.spacing, volume.unit) == (SPACING, "um")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "array",
    [STACK.astype(np.int32), np.dstack([STACK] * 2).reshape(12, 9, 7, 2), STACK[:1]],
)
@pytest.mark.parametrize("unit", ["um", "nm"])
def test_what_is_written_is_read_back(name, array, unit):
    io.write_volume(name, Volume(array, SPACING, unit=unit))
    volume = io.read_volume(name)
    assert_array_equal(volume.array, array)
    assert_allclose(volume.spacing[1:], SPACING[1:])
    assert volume.spacing[0] == SPACING[0] or len(array) == 1
    assert (volume.dtype, volume.unit) == (array.dtype, unit)
    assert io.read_header(name).is_ome or ".ome" not in name


@pytest.mark.parametrize("name", NAMES)
def test_time_points_stay_apart(name):
    lazy = [da.from_array(each, chunks=(5, 4, 4)) for each in FILM]
    io.write_volumes(name, lazy, like=Volume(STACK, SPACING))
    assert io.read_header(name).stack_axes == "TZ"
    assert_array_equal([each.array for each in io.read_volumes(name)], FILM)
    last = io.read_volume(name, time=-1)
    assert_array_equal(last.array, FILM[1])
    assert_allclose(np.divide(last.spacing, last.spacing[2]), (8, 2, 1))
    with pytest.raises(ValueError, match="2 time points"):
        io.read_volume(name)


@pytest.mark.parametrize("axes", ["TZYX", "ZTYX", "XYZT", "CZYX"])
@pytest.mark.parametrize("lazy", [False, True])
def test_any_order_of_axes_gives_the_same_volume(axes, lazy):
    stored = FILM.transpose(["TZYX".index(axis) for axis in axes.replace("C", "T")])
    save_zarr("a.zarr", stored)
    for path in "a.zarr", save_hdf5(stored):
        volume = io.read_volume(path, axes=axes, time=-1, lazy=lazy)
        assert isinstance(volume.array, np.ndarray) != lazy
        expected = np.moveaxis(FILM, 0, -1) if "C" in axes else FILM[1]
        assert_array_equal(pickle.loads(pickle.dumps(volume.array)), expected)


def test_a_store_is_a_stack_to_the_other_readers():
    save_zarr("a.zarr", STACK)
    assert_array_equal(list(io.read_pages("a.zarr", axes="ZYX")), STACK)
    assert_array_equal(io.read_image(save_hdf5(STACK[0])), STACK[0])


def test_one_of_several_arrays_must_be_chosen():
    with h5py.File(save_hdf5(STACK), "a") as file:
        file["volumes/labels"] = STACK > 2000
        file["volumes/back"], file["lost"] = file["/"], h5py.SoftLink("/nowhere")
    with pytest.raises(ValueError, match="holds volumes/labels, volumes/raw; choose"):
        io.read_volume("a.h5")
    with pytest.raises(ValueError, match="no 'raw', only volumes/labels"):
        io.read_volume("a.h5", variable="raw")
    assert_array_equal(io.read_volume("a.h5", variable="/volumes/raw").array, STACK)
    coarse = io.read_volume(save_ome_zarr(), variable="1")
    assert (coarse.shape, coarse.spacing) == ((12, 5, 4), (2, 1, 0.5))


def test_a_huge_volume_is_refused_unless_it_stays_on_disk():
    zarr.open_array("a.zarr", mode="w", shape=(4096,) * 3, dtype="u1", chunks=(64,) * 3)
    with pytest.raises(ValueError, match="past the limit"):
        io.read_volume("a.zarr")
    assert io.read_volume("a.zarr", lazy=True).shape == (4096,) * 3
    with pytest.raises(ValueError, match="neither HDF5 nor Zarr"):
        io.read_volume(save_imagej(), lazy=True)


def test_a_zarr_folder_is_replaced_whole_or_not_at_all(folder):
    io.write_volume("a.ome.zarr", STACK)
    with pytest.raises(ValueError, match="must be alike"):
        io.write_volumes("a.ome.zarr", [FILM[1], STACK[:3]])
    assert_array_equal(io.read_volume("a.ome.zarr").array, STACK)
    io.write_volume("a.ome.zarr", STACK[:3])
    assert_array_equal(zarr.open("a.ome.zarr", mode="r")["0"][...], STACK[:3])
    assert [path.name for path in folder.iterdir()] == ["a.ome.zarr"]
    (folder / "work.zarr/mine").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        io.write_volume("work.zarr", STACK)


def test_stores_count_as_images_only_on_request(folder):
    for name in "a.h5", "b.zarr", "c.tif":
        io.write_volume(name, STACK)
    found = io.scan_folder(folder, recursive=True)
    assert [path.name for path in found.other_files] == ["a.h5", "b.zarr"]
    assert len(io.list_files(folder, stores=True)) == 3
    assert io.pair_files("b.zarr", "a.h5") == [
        (io.list_files("b.zarr")[0], *io.list_files("a.h5"))
    ]


def test_an_id_is_one_object_through_all_slices():
    ids = np.zeros((5, 8, 8), np.uint8)
    ids[:2, :3], ids[3:, :3], ids[:, 6:] = 40, 40, 90
    colours = np.stack([ids, ids // 2, 0 * ids], axis=-1)
    for name, array in ("a.h5", ids), ("a.tif", colours):
        io.write_volume(name, array)
        assert_array_equal(io.read_objects(name).labels, ids // 40)
    objects = io.read_objects("a.h5", unlabelled=90)
    assert_array_equal(objects.unlabelled, ids == 90)


def test_pictures_are_read_as_objects():
    ids = np.zeros((40, 40), np.uint8)
    ids[:16, :16] = ids[24:, 24:] = 255
    Image.fromarray(ids).save("a.jpg")
    [objects] = io.read_annotations("a.jpg", kind="objects")
    assert isinstance(objects, Objects)
    assert_array_equal(objects.labels, Objects(ids).labels)
    tifffile.imwrite("a.tif", ids, extratags=[(42113, "s", 0, "0")])
    with pytest.raises(ValueError, match="may be its background"):
        io.read_objects("a.tif")
    assert io.read_objects("a.tif", unlabelled="none").unlabelled is None


def test_real_volumes(data_dir):
    volume = io.read_volume(data_dir / "gala/train-image.h5")
    objects = io.read_objects(data_dir / "gala/train-gt.lzf.h5")
    assert volume.shape == objects.shape == (50, 100, 200)


def test_an_unknown_depth_stays_unknown(tmp_path):
    stack = np.zeros((5, 8, 8), np.uint8)
    page = Raster(stack[0], pixel_size=(0.25, 0.25), unit="um")
    io.write_pages(tmp_path / "a.tif", list(stack), like=page)
    source = io.read_header(tmp_path / "a.tif")
    io.write_volumes(tmp_path / "a.ome.zarr", [stack], like=source)
    header = io.read_header(tmp_path / "a.ome.zarr")
    for each in source, header:
        assert (each.pixel_size, each.z_spacing) == ((0.25, 0.25), None)


@pytest.mark.parametrize(
    ("option", "message"), [({"nodata": -9999}, "-9999"), ({"max_pixels": 9}, "limit")]
)
def test_a_folder_of_volumes_obeys_its_options(option, message, tmp_path):
    files = tmp_path / "a.tif", tmp_path / "b.tif"
    for file in files:
        io.write_volume(file, np.zeros((5, 8, 8), np.uint8))
    with pytest.raises(ValueError, match=message):
        load_folder(*files, kind="objects", volumes=True, **option)[0][0]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("nodata", [-99, -np.inf])
def test_a_declared_nodata_value_is_kept(name, nodata):
    voxels = STACK.astype(np.int16 if nodata == -99 else np.float32)
    voxels[:, :2] = nodata
    io.write_volume("source.tif", Volume(voxels, nodata=nodata))
    io.write_volume(name, io.read_volume("source.tif"))
    assert io.read_volume(name, lazy="tif" not in name).nodata == nodata
    assert_array_equal(io.read_raster(name, page=0).find_missing(), voxels[0] == nodata)


@pytest.mark.parametrize("name", ["a.tif", "a.h5", "a.zarr"])
@pytest.mark.parametrize("wrap", [np.asanyarray, da.from_array])
def test_masked_voxels_are_written_as_missing_or_refused(name, wrap):
    masked = np.ma.masked_greater(STACK, 3000)
    io.write_volume(name, wrap(masked.astype(np.float32)))
    assert_array_equal(np.isnan(np.asarray(io.read_volume(name).array)), masked.mask)
    io.write_volume(name, Volume(wrap(masked), nodata=5000))
    assert_array_equal(np.asarray(io.read_volume(name).array), masked.filled(5000))
    with pytest.raises(ValueError, match=r"Volume\(array, nodata"):
        io.write_volume(name, wrap(masked))


def test_the_nodata_value_of_a_file_of_strokes_is_undrawn():
    strokes = np.zeros(STACK.shape, np.uint8)
    strokes[:, 0], strokes[:, 2], strokes[:, 5:] = 1, 2, 255
    for folder, volume in ("x", Volume(STACK)), ("y", Volume(strokes, nodata=255)):
        Path(folder).mkdir()
        io.write_volume(f"{folder}/a.h5", volume)
    _, y = load_folder("x", "y", kind="scribbles", volumes=True)
    assert_array_equal(y[0][0].array, np.where(strokes == 255, 0, strokes))


def test_imagej_may_give_each_axis_its_own_unit():
    path = save_imagej(unit="um", yunit="mm", spacing=30, zunit="\\u00C5")
    assert io.read_volume(path).spacing == pytest.approx((0.003, 500, 0.25))


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.h5", "b.ome.zarr"])
@pytest.mark.parametrize("unit", ["\\u00C5", "angstrom"])
def test_a_tomogram_keeps_its_angstroms(name, unit):
    io.write_volume(name, io.read_volume(save_imagej(unit=unit, spacing=2)))
    volume = io.read_volume(name)
    assert (volume.spacing, volume.unit) == (SPACING, "\u00c5")


@pytest.mark.parametrize(
    ("unit", "seconds"), [("\\u00B5s", 5e-6), ("ns", 5e-9), ("hr", 18e3), ("d", 432e3)]
)
def test_an_interval_is_in_seconds(unit, seconds):
    path = save_imagej(axes="TYX", finterval=5, tunit=unit)
    assert io.read_header(path).frame_interval == pytest.approx(seconds)


def test_the_positions_of_an_ome_file_are_not_one_volume():
    def save(images, axes):
        with tifffile.TiffWriter("a.ome.tif") as tiff:
            for image in images:
                tiff.write(image, photometric="minisblack", metadata={"axes": axes})
        return "a.ome.tif"

    with pytest.raises(ValueError, match="several stacks"):
        io.read_volume(save([STACK, STACK], "ZYX"))
    assert len(list(io.read_pages("a.ome.tif"))) == 2 * len(STACK)
    assert_array_equal(io.read_volume(save(STACK, "YX")).array, STACK)

"""Objects chunk by chunk: whole across seams, with ids that are unique throughout."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge.metrics import object_scores
from sedge.segmentation import segment_chunked

da = pytest.importorskip("dask.array")
zarr = pytest.importorskip("zarr")


def assert_same_objects(found, expected):
    assert_array_equal(np.unique(found), np.arange(expected.max() + 1))
    assert object_scores(expected, found, thresholds=[0.9]).mean_f1 == 1


@pytest.mark.parametrize("chunks", [50, (97, 31), None])
def test_chunks_give_the_objects_of_the_whole(model, draw_cells, chunks):
    image, _ = draw_cells(1, (110, 130))
    image[:, 70:] //= 2  # Chunks must not be levelled one by one.
    found = segment_chunked(model, image, chunks=chunks)
    assert found.dtype == np.int32
    assert_same_objects(found.compute(), model.segment(image))


def test_an_object_may_span_many_chunks(model):
    image = np.random.default_rng(0).normal(40, 8, (120, 120)).astype(np.uint8)
    image[10:110, 12:28] = image[10:110, 92:108] = image[94:110, 12:108] = 180
    merging = model._shallow_copy().set_params(threshold=1, min_area=100)
    merging.object_forest_ = None  # It has seen only round cells.
    found = segment_chunked(merging, da.from_array(image, 25), chunks=40, margin=12)
    assert found.max().compute() == 1
    assert found[20, 20].compute() == found[20, 100].compute() == 1


def test_missing_pixels_stay_background(model, draw_cells):
    image, _ = draw_cells(1)
    missing = np.indices(image.shape)[1] > 80
    masked = np.ma.MaskedArray(image, missing)
    for each in (
        masked,
        da.ma.masked_array(image, missing),
        sedge.Raster(da.from_array(masked.filled(0)), nodata=0),
        sedge.Raster(image, missing=missing),
    ):
        found = segment_chunked(model, each, chunks=(96, 43)).compute()
        assert_same_objects(found, model.segment(masked))


def test_a_zarr_volume_on_a_cluster(model, draw_cells, client, tmp_path):
    voxels, _ = draw_cells(1, (10, 24, 44), spacing=(2, 1, 1))
    da.from_array(voxels, (1, 24, 44)).to_zarr(str(tmp_path / "in.zarr"))
    volume = sedge.Volume(zarr.open_array(str(tmp_path / "in.zarr")), (2, 1, 1))
    with client.as_current():
        found = segment_chunked(model, volume, chunks=(6, 24, 30))
        assert client.who_has()  # the chunks' objects wait on the workers
        client.compute(found.to_zarr(tmp_path / "out.zarr", compute=False)).result()
    stored = zarr.open_array(str(tmp_path / "out.zarr"))[...]
    assert_same_objects(stored, model.segment(volume))


def test_a_bare_volume_is_refused(model):
    with pytest.raises(ValueError, match=r"sedge\.Volume"):
        segment_chunked(model, da.zeros((8, 64, 64), dtype=np.uint8))

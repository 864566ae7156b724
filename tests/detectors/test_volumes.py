"""A 2-D detector finds the surfaces of a volume, whichever way they face."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sedge
from sedge import Volume
from sedge._imaging._planes import fill_view, list_sheets, list_views
from sedge.detectors._volumes import prepare_volume


@pytest.fixture(scope="module")
def detector():
    return sedge.load_pretrained()


def box():
    voxels = np.full((40, 40, 40), 40, np.uint8)
    voxels[8:32, 8:32, 8:32] = 200
    return voxels


@pytest.mark.parametrize("step", [1, 2, 4])
def test_all_faces_are_found_alike(detector, step):
    edges = detector.detect(Volume(box()[::step], spacing=(step, 1, 1)))
    assert (edges.shape, edges.dtype) == ((40 // step, 40, 40), np.float32)
    middle = 20 // step
    top, side = edges[:middle, 20, 20], edges[middle, :20, 20]
    assert abs((top.argmax() + 0.5) * step - 8) <= step
    assert top.max() > 0.6 * side.max() > 0.2
    assert edges[middle, 20, 20] < 0.05


def test_thinning_leaves_surfaces_one_voxel_thick(detector):
    edges = detector.detect(Volume(box()), nms=True)
    for line in edges[:, 20, 20], edges[20, :, 20], edges[20, 20]:
        assert np.count_nonzero(line > 0.1) == 2


def test_one_slice_is_an_image(detector):
    image = box()[20]
    assert_allclose(detector.detect(Volume(image[None]))[0], detector.detect(image))


def test_threads_and_time_points_change_nothing():
    frames = [Volume(box()), Volume(box()[::-1] // 2)]
    maps = sedge.GradientDetector(n_jobs=2).predict(frames)
    for frame, edges in zip(frames, maps, strict=True):
        assert_array_equal(edges, sedge.GradientDetector().detect(frame))


def test_missing_voxels_make_no_edges(detector):
    voxels = np.ma.masked_equal(box(), 200)
    assert detector.detect(Volume(voxels)).max() < 0.05
    assert detector.detect(Volume(box(), nodata=200)).max() < 0.05


@pytest.mark.parametrize("gap", [np.s_[:, :3], np.s_[9], np.s_[9:12, 2:], np.s_[0, :9]])
def test_a_gap_is_filled_from_what_lies_beside_it(gap):
    """The bright foot of one slice is no neighbour of the next one's dark top."""
    voxels = np.ma.masked_array(np.full((20, 40, 40), 40, np.uint8), mask=False)
    voxels[:, 30:] = 200
    voxels[gap] = np.ma.masked
    edges = sedge.GradientDetector().detect(Volume(voxels))
    assert edges[:, :12].max() < 0.01 < edges[3, 30].min()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1)])
@pytest.mark.parametrize("shape", [(5, 3, 70), (30, 300, 2)])
def test_sheets_give_back_each_plane(shape, spacing):
    voxels = np.random.default_rng(0).random(shape)
    for planes in list_views(shape, spacing):
        sheets = list_sheets(planes, shape)
        assert [plane for sheet in sheets for plane in sheet.planes] == planes
        for sheet in sheets:
            joined = sheet.join(lambda plane: plane.pixels(voxels))
            assert len(joined) <= 512
            for plane, part in sheet.split(joined):
                assert_array_equal(part, plane.pixels(voxels))


@pytest.mark.parametrize(
    ("shape", "spacing", "counts"),
    [
        ((9, 20, 31), (1, 1, 1), [5, 10, 16]),
        ((9, 20, 31), (3, 1, 1), [9, 7, 11]),  # No thick slice is left out,
        ((3, 20, 31), (1, 1, 1), [3]),  # nor one that no side view shows.
    ],
)
def test_sparse_views_give_back_a_ramp(shape, spacing, counts):
    ramp = np.tensordot([7, 4, 3], np.indices(shape), 1).astype(np.uint8)
    views = list_views(shape, spacing, sparse=True)
    assert [len(planes) for planes in views] == counts
    for planes in views:
        filled = fill_view(planes, [ramp[plane.key] for plane in planes])
        places = np.arange(shape[axis := planes[0].axis])
        nearest = places.clip(planes[0].place, planes[-1].place)
        assert_array_equal(filled, ramp.take(nearest, axis))


def test_denoising_mixes_no_slice_into_the_next(detector):
    noise = np.random.default_rng(0).normal(0, 20, (3, 100, 100))
    ramps = (np.linspace(40, 215, 100)[:, None] + noise).clip(0, 255).astype(np.uint8)
    volume = Volume(ramps, value_range=(0, 255))
    voxels = prepare_volume(detector._input_rules(), volume, "volume").voxels
    assert voxels[:, 50].std() < 15
    assert_allclose(voxels[:, [0, -1]].mean(axis=(2, 3)), [[40, 215]] * 3, atol=8)


@pytest.mark.parametrize(
    ("one", "advice"),
    [
        (Volume(box()), r"Pass \[volume\], or call detect\(volume\)"),
        (sedge.Raster(box()[0]), r"Pass \[image\], or call detect\(image\)"),
        (Image.fromarray(box()[0]), r"Pass \[image\], or call detect\(image\)"),
    ],
)
def test_one_in_place_of_several_gets_advice_that_works(detector, one, advice):
    with pytest.raises(ValueError, match=advice):
        detector.predict(one)

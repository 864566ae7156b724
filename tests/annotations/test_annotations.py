import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.morphology import thin

import sedge
from sedge import Boundaries, Regions
from sedge._annotations import check_annotations, check_targets
from sedge._imaging._skeleton import skeleton, thin_planes

ROWS, COLUMNS = np.indices((60, 80))
RADII = np.hypot(ROWS - 30, COLUMNS - 40)
DISC = RADII < 20
QUARTERS = 2 * (ROWS >= 30) + (COLUMNS >= 40)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (31, 64), (40, 135)])
@pytest.mark.parametrize("density", [0, 0.3, 0.7, 0.95, 1])
def test_skeleton_equals_scikit_image(shape, density):
    mask = np.random.default_rng(0).random(shape) < density
    assert_array_equal(skeleton(mask), thin(mask))


def test_bit_planes_are_thinned_independently():
    field = ndimage.gaussian_filter(np.random.default_rng(0).random((25, 30)), 1)
    masks = [np.pad(field >= t, 1) for t in np.quantile(field, np.linspace(0, 1, 64))]
    bits = np.arange(64, dtype=np.uint64)
    planes = np.bitwise_or.reduce(np.array(masks, np.uint64) << bits[:, None, None])
    thin_planes(planes, np.flatnonzero(planes))
    for bit, mask in zip(bits, masks, strict=True):
        assert_array_equal(planes >> bit & np.uint64(1), thin(mask))


@pytest.mark.parametrize(
    "ids",
    [
        np.array([3, 5, 8, 255], np.uint8),
        np.array([-7, -1, 0, 2**40]),
        np.array([0, 1, 2**63, 2**64 - 1], np.uint64),
        np.array([1, 2, 3, 1e9]),
        np.array([1, 2, 3, 4], ">u2"),
        np.array([[0, 0, 0], [0, 0, 9], [0, 9, 0], [9, 0, 0]], np.uint8),
    ],
)
def test_any_ids_become_compact(ids):
    regions = Regions(ids[QUARTERS])
    assert regions.array.dtype == np.uint8
    assert_array_equal(regions.array, QUARTERS)


def test_many_regions_get_a_wider_dtype():
    assert Regions(np.arange(600).reshape(20, 30)).array.dtype == np.uint16


def test_region_boundaries_follow_berkeley():
    labels = np.random.default_rng(0).integers(3, size=(6, 7)).repeat(4, 0).repeat(3, 1)
    changes = np.zeros(labels.shape, bool)
    for row, column in np.ndindex(labels.shape):
        changes[row, column] = np.ptp(labels[row : row + 2, column : column + 2]) > 0
    assert_array_equal(Regions(labels).boundaries(), thin(changes))


@pytest.mark.parametrize("width", [2, 5])
def test_thick_outlines_give_one_line(width):
    crack = (ROWS >= 20) & (20 + width > ROWS)
    lines = Boundaries(crack * np.uint8(255)).boundaries()
    assert_array_equal(lines[:, 3:-3].sum(axis=0), 1)
    assert np.abs(ROWS[lines] - ROWS[crack].mean()).max() <= 0.5


def test_the_rim_of_an_ignored_area_is_no_boundary():
    halves = (COLUMNS >= 40) * 1.0
    with_nan = np.where(DISC, np.nan, halves)
    for regions in (
        Regions(with_nan, ignore=DISC),
        Regions(np.ma.masked_invalid(with_nan)),
    ):
        assert_array_equal(regions.ignore, DISC)
        assert_array_equal(np.unique(COLUMNS[regions.boundaries()]), [39])
        assert not regions.boundaries()[DISC].any()


def test_ignored_pixels_are_no_lines():
    drawing = np.where(DISC, 7, ROWS == 30)
    assert_array_equal(Boundaries(drawing, DISC).array, (ROWS == 30) & ~DISC)
    assert Boundaries(ROWS == 30, np.zeros_like(DISC)).ignore is None
    assert not Boundaries(drawing, np.ones_like(DISC)).boundaries().any()


@pytest.mark.parametrize("kind", [Regions, Boundaries])
def test_annotations_pickle_and_own_their_data(kind):
    array, ignore = ROWS == 9, DISC.copy()
    annotation = kind(array, ignore)
    array[:] = ignore[:] = False
    copy = pickle.loads(pickle.dumps(annotation))
    assert_array_equal(copy.array, ROWS == 9)
    assert_array_equal(copy.ignore, DISC)
    assert np.array([copy, copy]).shape == (2,)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (Regions, [RADII], "whole numbers"),
        (Regions, [np.full((4, 4), np.nan)], "NaN"),
        (Regions, [np.zeros((5, 8, 8))], "one Regions per image"),
        (Regions, [np.zeros((0, 3))], "non-empty"),
        (Regions, [QUARTERS, QUARTERS], "ignore must be a bool mask"),
        (Regions, [QUARTERS, DISC.T], "ignore must be a bool mask"),
        (Boundaries, [ROWS != 9], r"Boundaries\(array == 0\)"),
        (Boundaries, [QUARTERS], "one value for the lines"),
        (Boundaries, [np.dstack([ROWS == 9, ROWS == 8, ROWS == 9])], "differ"),
    ],
)
def test_bad_annotations_are_named(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(*arguments)


@pytest.mark.parametrize(
    "drawing",
    [
        ROWS == 9,
        np.abs(RADII - 20) < 2.5,
        (ROWS != 9) * np.uint8(255),
        (255 * np.exp(-((RADII - 20) ** 2))).astype(np.uint8),
    ],
)
def test_plain_line_drawings_are_refused(drawing):
    with pytest.raises(ValueError, match=r"y\[0\] looks like.*Boundaries.*Regions"):
        check_targets([drawing], [drawing.shape])
    assert check_annotations(Regions(drawing))[0].shape == drawing.shape


@pytest.mark.parametrize(
    "labels",
    [DISC, QUARTERS, 0 * ROWS, (ROWS % 10 < 4) & (COLUMNS % 10 < 4), [[0, 1], [1, 1]]],
)
def test_plain_masks_are_regions(labels):
    (regions,) = check_annotations(labels)
    assert_array_equal(regions.array, labels)


def test_annotators_come_as_lists_or_stacks():
    y = [
        DISC,
        (DISC, Boundaries(ROWS == 9)),
        np.stack([DISC] * 3),
        np.dstack([DISC] * 3),
    ]
    assert list(map(len, check_targets(y, [(60, 80, 3)] * 4))) == [1, 2, 3, 1]


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (DISC, ValueError, r"pass \[y\]"),
        (Regions(DISC), ValueError, r"pass \[y\]"),
        ([DISC, DISC], ValueError, "2 items for 1 image"),
        ([[]], ValueError, "no annotation"),
        ([[DISC, DISC.T]], ValueError, r"y\[0\]\[1\] has shape.*transposed"),
        (["truth.png"], TypeError, "read_annotations"),
        ([None], TypeError, "NoneType"),
        (None, TypeError, "sequence"),
    ],
)
def test_bad_targets_are_named(y, error, message):
    with pytest.raises(error, match=message):
        check_targets(y, [DISC.shape])


def test_boundaries_equal_those_stored_in_bsds500(data_dir):
    from scipy.io import loadmat

    for path in (data_dir / "berkeley-bench/groundTruth").glob("*.mat"):
        for stored in loadmat(path, simplify_cells=True)["groundTruth"]:
            (regions,) = check_annotations(stored["Segmentation"])
            assert_array_equal(regions.boundaries(), stored["Boundaries"])


@pytest.mark.parametrize("width", [1, 2, 5, 10])
def test_a_narrow_unlabelled_strip_holds_one_boundary(width):
    strip = (COLUMNS >= 30) & (30 + width > COLUMNS)
    regions = Regions(COLUMNS >= 30, strip)
    assert regions.ignore is None
    assert_array_equal(regions.unlabelled, strip)
    assert_array_equal(regions.boundaries().sum(axis=1), 1)
    assert np.abs(COLUMNS[regions.boundaries()] + 0.5 - COLUMNS[strip].mean()).max() < 1


def test_an_unlabelled_ring_holds_a_closed_outline():
    regions = Regions(DISC, np.abs(RADII - 20) < 3)
    assert regions.ignore is None
    assert np.abs(RADII[regions.boundaries()] - 20).max() < 1.6
    assert ndimage.label(~regions.boundaries())[1] == 2


@pytest.mark.parametrize(
    "hole",
    [
        np.abs(COLUMNS - 40) <= 5,  # too wide
        np.abs(COLUMNS - 20) <= 1,  # within one region
        np.abs(ROWS - 20) <= 1,  # across the boundary
        ROWS < 4,  # a margin
        (np.abs(ROWS - 20) <= 3) & (np.abs(COLUMNS - 40) <= 3),
    ],
)
def test_other_unlabelled_areas_stay_ignored(hole):
    regions = Regions(COLUMNS >= 40, hole)
    assert_array_equal(regions.ignore, hole)
    assert not regions.boundaries()[hole].any()


def test_each_object_of_a_binary_mask_is_a_segment():
    objects = (RADII < 9) + 2 * (np.hypot(ROWS - 50, COLUMNS - 9) < 6)
    assert_array_equal(Regions((objects > 0) * 255).segments(), objects)
    assert Regions(objects == 0).segments().max() == 2
    assert Regions(1 + (objects > 0)).segments().max() == 1
    assert Regions(objects > 0, ignore=COLUMNS == 70).segments().max() == 2


def test_lines_may_outnumber_the_rest_of_sparse_strokes():
    labelled = (ROWS >= 20) & (ROWS < 24)
    assert Boundaries(ROWS < 23, ~labelled).boundaries()[21, 40]
    with pytest.raises(ValueError, match="dark lines"):
        Boundaries(ROWS != 23, ignore=ROWS > 25)


@pytest.mark.parametrize("kind", [Regions, Boundaries])
def test_a_crop_keeps_labels_and_ignored_pixels(kind):
    whole = kind(ROWS % 20 == 9, DISC)
    part = whole.crop(slice(5, 30), slice(None, 50))
    assert_array_equal(part.array, whole.array[5:30, :50])
    assert_array_equal(part.ignore, DISC[5:30, :50])
    assert whole.crop(slice(5), slice(5)).ignore is None


def test_region_scores_count_the_objects_of_a_binary_mask():
    objects = (RADII < 9) + 2 * (np.hypot(ROWS - 45, COLUMNS - 15) < 9)
    for found in (objects, objects > 0):
        scores = sedge.metrics.region_scores([objects > 0], [found])
        assert scores.covering[0] == pytest.approx(1)


def test_a_plain_array_that_was_interpolated_is_refused():
    resized = ndimage.rotate(QUARTERS * 40, 20, order=1, reshape=False, mode="nearest")
    with pytest.raises(ValueError, match="nearest neighbour"):
        check_annotations(resized)


def test_the_missing_pixels_of_a_raster_are_unlabelled():
    labels = sedge.Raster(np.where(DISC, -1, QUARTERS), nodata=-1)
    assert_array_equal(check_annotations(labels)[0].ignore, DISC)

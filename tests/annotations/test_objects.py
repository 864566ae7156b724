"""Objects, Scribbles and Volume: what they accept, and what they make of it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge import Objects, Regions, Scribbles, Volume


def two_blocks(gap):
    labels = np.zeros((40, 40), int)
    labels[8:32, 6:18], labels[8:32, 18 + gap : 34] = 7, 3
    return labels


@pytest.mark.parametrize(("gap", "n_lines"), [(0, 1), (1, 1), (2, 1), (3, 2)])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_narrow_gap_is_one_wall(gap, n_lines, turn):
    objects = Objects(turn(two_blocks(gap)))
    assert turn(objects.boundaries())[20, 10:30].sum() == n_lines
    assert_array_equal(turn(objects.labels) > 0, two_blocks(gap) > 0)


def test_a_thin_wall_is_marked_where_it_was_drawn():
    assert Objects(two_blocks(1)).boundaries()[20, 18]


def test_a_diagonal_wall_closes_but_a_slit_and_a_margin_do_not():
    rows, columns = np.indices((30, 30))
    assert Objects(abs(rows - columns - 0.5) > 1).array[3:-3, 3:-3].all()
    labels = np.pad(np.ones((20, 20), int), 1)
    labels[:10, 10] = 0
    assert_array_equal(Objects(labels).array, labels)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_a_mask_is_split_into_pieces(dtype):
    assert Objects((two_blocks(3) > 0).astype(dtype)).labels.max() == 2


def test_ids_keep_their_order_and_only_zero_is_background():
    assert Objects([[9, 0, 0, 0, -4, 2**40]]).labels.tolist() == [[2, 0, 0, 0, 1, 3]]
    assert Objects([[5, 6]]).labels.tolist() == [[1, 2]]
    assert Objects(np.arange(1, 257)[None]).labels.max() == 256
    assert not Objects(np.zeros((5, 5))).labels.any()


def test_opaque_black_is_the_background_of_colours():
    palette = np.array([[0, 0, 0, 255], [9, 0, 0, 255], [0, 9, 0, 255]], np.uint8)
    labels = Objects(two_blocks(4)).labels
    assert_array_equal(Objects(palette[labels]).labels > 0, labels > 0)


def test_unlabelled_pixels_are_no_objects():
    labels = two_blocks(4)
    labels[:, 20:] = 255
    objects = Objects(np.ma.masked_equal(labels, 255))
    assert objects.labels.max() == 1
    assert_array_equal(objects.ignore, labels == 255)
    assert objects.crop(slice(0, 9), slice(0, 9)).ignore is None


def test_objects_in_a_volume():
    mask = np.zeros((9, 8, 8), bool)
    mask[1:4, 2:6, 2:6] = mask[5:8, 2:6, 2:6] = True
    objects = pickle.loads(pickle.dumps(Objects(mask)))
    assert objects.shape == mask.shape
    assert objects.array[:, 4, 4].tolist() == [0, 1, 1, 1, 1, 2, 2, 2, 0]
    assert objects.boundaries()[:, 4, 4].nonzero()[0].tolist() == [0, 4, 7]


def test_detectors_and_scores_take_objects():
    labels = two_blocks(2)
    image = np.where(labels > 0, 0.8, 0.1)
    model = sedge.StructuredEdgeDetector(2, random_state=0)
    model.fit([image], [Objects(labels)])
    assert model.score([image], [Objects(labels)]) > 0.7
    edges = Objects(labels).boundaries().astype(float)
    assert sedge.metrics.boundary_scores([Objects(labels)], [edges]).ods == 1
    assert sedge.metrics.boundary_scores([Regions(labels)], [edges]).ods < 0.95


def test_scribbles():
    strokes = np.ma.masked_equal([[2.0, 9], [3, 1]], 9)
    assert Scribbles(strokes).array.tolist() == [[2, 0], [3, 1]]
    assert Scribbles(np.zeros((3, 8, 8))).shape == (3, 8, 8)
    with pytest.raises(ValueError, match=r"got 255.*Objects"):
        Scribbles([[0, 255]])
    with pytest.raises(ValueError, match="got colours"):
        Scribbles([[0, 0x100FF00]])  # green, as it is read from a file
    with pytest.raises(ValueError, match="ObjectSegmenter"):
        sedge.StructuredEdgeDetector().fit([np.eye(40)], [Scribbles(np.eye(40))])


@pytest.mark.parametrize(
    ("shape", "spacing", "message"),
    [
        ((8, 8), (1, 1, 1), r"\(Z, H, W\)"),
        ((2, 8, 8, 8, 1), (1, 1, 1), "each time point"),
        ((2, 8, 32, 32), (1, 1, 1), "first axis is time"),
        ((8, 8, 8), (1, 1), "spacing"),
        ((8, 8, 8), (0, 1, 1), "spacing"),
        ((8, 8, 8), (np.nan, 1, 1), "spacing"),
    ],
)
def test_bad_volumes_are_refused(shape, spacing, message):
    with pytest.raises(ValueError, match=message):
        Volume(np.zeros(shape), spacing)


@pytest.mark.parametrize("kind", [Objects, Scribbles])
@pytest.mark.parametrize("width", [3, 12])
def test_the_nodata_value_of_a_volume_is_unlabelled(kind, width):
    labels = np.zeros((4, 12, width), np.uint8)
    labels[:, :3], labels[:, 5:8], labels[:, 10:] = 1, 2, 255
    annotation = kind(Volume(labels, nodata=255))
    assert annotation.array.max() == 2
    assert annotation.array.shape == labels.shape
    is_unlabelled = annotation.unlabelled if kind is Objects else annotation.array == 0
    assert is_unlabelled[:, 10:].all()
    assert not is_unlabelled[:, :3].any()

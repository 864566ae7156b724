"""Masks, tensors, alpha and sequences mean the same to every part of the package."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError

import sedge
from sedge import Raster, io
from sedge._checks._sequences import named_items, select_items
from sedge.cli import main
from sedge.datasets import FileSequence

HOLE = np.zeros((64, 64), bool)
HOLE[:12] = True
LABELS = np.ones(HOLE.shape, np.uint8)
LABELS[20:50, 15:45] = 2
NOISE = np.random.default_rng(0).integers(0, 9, (*HOLE.shape, 3), np.uint8)
IMAGE = LABELS[..., None] * np.uint8([70, 50, 30]) + NOISE
VOID = np.where(HOLE, np.uint8(255), LABELS)

with_holes = pytest.mark.parametrize(
    "holed",
    [
        np.ma.MaskedArray(VOID, HOLE),
        Raster(VOID, missing=HOLE),
        Raster(VOID, nodata=255),
        Raster(np.ma.MaskedArray(VOID, HOLE)),
    ],
    ids=["masked", "missing", "nodata", "masked in a raster"],
)


def forest(**parameters):
    return sedge.StructuredEdgeDetector(1, n_patches=500, random_state=0, **parameters)


def with_alpha(image, alpha=255):
    return np.dstack([image, np.full(image.shape[:2], alpha, np.uint8)])


@with_holes
def test_missing_labels_are_no_class(holed):
    model = sedge.PixelClassifier(n_estimators=1, n_patches=500).fit([IMAGE], [holed])
    assert_array_equal(model.classes_, [1, 2])
    assert_array_equal(sedge.metrics.ClassMap(holed).ignore, HOLE)


@with_holes
def test_missing_scribbles_are_undrawn(holed):
    ucm = sedge.segmentation.ultrametric_contour_map(np.zeros(HOLE.shape))
    labels = sedge.segmentation.segment_from_scribbles(ucm, holed)
    assert_array_equal(np.unique(labels), [1, 2])


@with_holes
def test_missing_strengths_are_no_edges(holed, tmp_path):
    io.write_edge_map(tmp_path / "edges.png", holed)
    assert_array_equal(io.read_image(tmp_path / "edges.png"), LABELS * ~HOLE)
    assert_array_equal(sedge.check_edge_map(holed) == 0, HOLE)


@with_holes
def test_joined_bands_keep_their_missing_pixels(holed):
    assert_array_equal(io.stack_bands([IMAGE, holed]).missing, HOLE)


def test_a_pillow_image_in_a_raster_stays_a_cut_out():
    picture = Image.fromarray(with_alpha(IMAGE, 255 * ~HOLE))
    detector = sedge.GradientDetector()
    assert_array_equal(detector.detect(Raster(picture)), detector.detect(picture))


@pytest.mark.parametrize("level_exposure", [False, True])
def test_an_opaque_alpha_changes_no_fit(level_exposure):
    plain = forest(level_exposure=level_exposure).fit([IMAGE], [LABELS])
    opaque = forest(level_exposure=level_exposure).fit([with_alpha(IMAGE)], [LABELS])
    assert_array_equal(opaque.nodes_, plain.nodes_)
    np.testing.assert_equal(opaque.input_, plain.input_)


def test_exposure_is_measured_without_alpha_and_not_row_by_row():
    assert sedge.measure_exposure([with_alpha(IMAGE)]) == sedge.measure_exposure(
        [IMAGE]
    )
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        sedge.measure_exposure(IMAGE)


def test_refining_ignores_the_no_data_that_its_first_stage_remembers():
    image = IMAGE * ~np.roll(HOLE, 30, axis=0)[..., None]
    declared = Raster(image, nodata=0)
    first = sedge.Prefit(forest().fit([Raster(IMAGE, nodata=0)], [LABELS]))
    model = sedge.RefinedEdgeDetector(
        first, scales=[1], cues=["profile"], n_iterations=3, cv=2, random_state=0
    )
    expected = model.fit([declared] * 2, [LABELS] * 2).calibration_
    assert_array_equal(model.fit([image] * 2, [LABELS] * 2).calibration_, expected)


def test_sharpen_is_refused_for_a_calibrated_model(tmp_path, capsys):
    io.write_image(tmp_path / "in.png", IMAGE)
    words = ["detect", tmp_path / "in.png", "-o", tmp_path / "out.png"]
    assert main([*words, "-m", "refined-fast", "--sharpen", "0"]) == 1
    assert "--sharpen cannot apply" in capsys.readouterr().err


def test_a_stack_declares_the_no_data_of_its_pages(tmp_path):
    io.write_pages(tmp_path / "stack.tif", iter([Raster(VOID, nodata=255)] * 2))
    assert_array_equal(io.read_raster(tmp_path / "stack.tif", page=1).missing, HOLE)


class ByIndexOnly(Sequence):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return IMAGE.copy() if range(2)[int(index)] else IMAGE[::-1]


@pytest.mark.parametrize("images", [ByIndexOnly(), deque([IMAGE[::-1], IMAGE])])
def test_a_sequence_need_not_take_slices(images):
    model = forest().fit(images, [LABELS[::-1], LABELS])
    assert_array_equal(model.predict(images)[1], model.detect(IMAGE))


def test_naming_files_takes_one_look_at_each():
    class Source:
        n_looks = 0

        @property
        def name(self):
            Source.n_looks += 1
            return "a file"

    files = FileSequence(Source() for _ in range(50))
    items = named_items(select_items(files, "X", range(50)), "X")
    assert (items[7].name, Source.n_looks) == ("a file", 50)


def test_masked_entries_of_a_table_are_missing():
    X = np.array([[0.0], [1.0], [np.nan]] * 5)
    model = sedge.StructuredForestClassifier(2, bootstrap=False).fit(X, [0, 1, 2] * 5)
    assert_array_equal(model.predict(np.ma.masked_equal([[0], [1]], 0)), [2, 1])


@with_holes
def test_missing_labels_are_unlabelled(holed):
    assert_array_equal(sedge.Regions(holed).unlabelled, HOLE)


@pytest.mark.parametrize("value_range", [[0, 200], np.array([0.0, 200.0])])
def test_a_range_may_be_a_list_or_an_array(value_range):
    model = forest().fit([Raster(IMAGE, value_range=value_range)], [LABELS])
    assert model.input_["value_range"] == (0, 200)


@pytest.mark.parametrize(
    "fact", [{"value_range": 255}, {"bit_depth": 0}, {"bit_depth": 12.5}]
)
def test_a_bad_fact_is_refused_by_name(fact):
    with pytest.raises(ValueError, match=f"{next(iter(fact))} must be"):
        Raster(IMAGE, **fact)


def test_transparency_is_not_taken_for_the_depth_of_an_rgb_model():
    with pytest.raises(ValueError, match="If the last is transparency"):
        forest().fit([IMAGE], [LABELS]).detect(with_alpha(IMAGE, 255 * ~HOLE))


def test_an_unfitted_model_cannot_say_what_is_missing():
    with pytest.raises(NotFittedError):
        forest().find_missing(IMAGE)


def test_a_detector_of_ones_own_remembers_what_its_images_declared():
    class Learner(sedge.detectors.BaseEdgeDetector):
        def fit(self, X, y):
            self.n_images_ = len(list(self._training_pairs(X, y)))
            return self

    model = Learner().fit([Raster(VOID, nodata=255)], [LABELS])
    assert_array_equal(model.find_missing(VOID), HOLE)


def test_a_negative_number_with_an_exponent_is_no_option(tmp_path):
    io.write_image(tmp_path / "in.tif", np.where(HOLE, -3.4e38, LABELS))
    words = ["detect", tmp_path / "in.tif", "-o", tmp_path / "out.tif", "-m", "sobel"]
    assert main([*words, "--nodata", "-3.4e38"]) == 0
    assert not io.read_image(tmp_path / "out.tif")[HOLE].any()

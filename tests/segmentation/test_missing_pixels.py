import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage.measure import label

import sedge
from sedge.segmentation import (
    Segmenter,
    cut,
    merge_small_regions,
    normalized_cut,
    segment_from_scribbles,
    ultrametric_contour_map,
)

# A road of missing pixels from top to bottom, and a pond on its left.
HOLES = np.zeros((40, 60), bool)
HOLES[:, 28:32] = HOLES[10:15, 8:14] = True
SIDES = np.where(np.arange(60) < 30, 1, 2) * ~HOLES


def hierarchy(edges, missing, **options):
    return ultrametric_contour_map(np.ma.masked_array(edges, missing), **options)


def assert_respects(labels, missing):
    assert_array_equal(labels == 0, missing)
    assert_array_equal(label(labels, connectivity=1), labels)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    share=st.sampled_from([0.05, 0.3, 0.6, 1]),
    globalize=st.booleans(),
    min_area=st.sampled_from([0, 6]),
)
def test_every_cut_leaves_holes_alone(seed, shape, share, globalize, min_area):
    random = np.random.default_rng(seed)
    edges, missing = random.integers(0, 4, shape) / 6, random.random(shape) < share
    ucm = hierarchy(edges, missing, globalize=globalize, min_area=min_area)
    parts, n_parts = ndimage.label(~missing)
    assert_array_equal(cut(ucm, threshold=1), parts)

    finest = cut(ucm, threshold=0)
    assert_respects(finest, missing)
    for n_regions in 1, 4:
        expected = min(max(n_regions, n_parts), finest.max())
        assert cut(ucm, n_regions=n_regions).max() == expected
        assert_respects(cut(ucm, n_regions=n_regions), missing)
    assert_respects(normalized_cut(ucm, 3), missing)

    berkeley = label(ucm <= 0.2, connectivity=2)[1::2, 1::2]
    assert_array_equal(cut(ucm, threshold=0.2), label(berkeley, connectivity=1))

    tidy = cut(merge_small_regions(ucm, 6), threshold=0)
    assert_respects(tidy, missing)
    areas, part_areas = np.bincount(tidy.ravel()), np.bincount(parts.ravel())
    assert (areas[tidy] >= np.minimum(part_areas[parts], 6))[~missing].all()


def test_a_contour_that_ends_at_a_hole_still_divides():
    edges = np.zeros((40, 60))
    edges[12, :28] = 0.6
    labels = cut(hierarchy(edges, HOLES), threshold=0.5)
    assert labels.max() == 3 and labels[5, 5] != labels[30, 5]


def test_a_missing_margin_leaves_the_heights_as_they_are():
    edges = ndimage.gaussian_filter(np.random.default_rng(0).random((50, 50)), 1.5)
    edges = np.pad((edges - edges.min())[5:-5, 5:-5], 6, constant_values=0.01)
    framed = hierarchy(np.pad(edges, 40), np.pad(edges < 0, 40, constant_values=True))
    plain = ultrametric_contour_map(edges)
    assert framed[81:-81, 81:-81] == pytest.approx(plain[1:-1, 1:-1], abs=0.005)


@pytest.mark.parametrize("name", ["se", "pb"])
def test_the_silhouette_of_a_cut_out_leaves_no_specks(name):
    rows, columns = np.mgrid[-32:32, -32:32]
    alpha = np.clip(24 - np.hypot(rows, columns), 0, 1)
    pixels = np.full((64, 64, 4), (200, 60, 40, 0), np.uint8)
    pixels[..., 3] = np.ceil(255 * alpha)
    labels = Segmenter(sedge.load_pretrained(name)).segment(Image.fromarray(pixels))
    assert_array_equal(labels, alpha > 0)


def test_boundaries_keep_their_height_up_to_a_hole():
    image = np.zeros((40, 60), np.uint8)
    image[25:] = 200
    missing = np.ones((40, 60), bool)
    missing[:, 30:38] = False
    segmenter = Segmenter(sedge.GradientDetector(), globalize=False)
    beside_hole = segmenter.hierarchy(sedge.Raster(image, missing=missing))[50, 61]
    assert beside_hole == pytest.approx(segmenter.hierarchy(image)[50, 61], rel=0.05)


def test_an_oriented_stack_has_holes_too():
    stack = np.zeros((40, 60, 8))
    ucm = ultrametric_contour_map(sedge.Raster(stack, missing=HOLES))
    assert_array_equal(cut(ucm, threshold=0.5), SIDES)


def test_scribbles_do_not_cross_a_hole():
    scribbles = np.zeros((40, 60), np.uint8)
    scribbles[30, 20:30], scribbles[12, 10] = 7, 9
    labels = segment_from_scribbles(hierarchy(np.zeros((40, 60)), HOLES), scribbles)
    assert_array_equal(labels, 7 * (SIDES == 1))


@pytest.mark.parametrize("name", ["a.mat", "a.png"])
def test_holes_survive_a_file(tmp_path, name):
    sedge.io.write_ucm(tmp_path / name, hierarchy(np.zeros((40, 60)), HOLES))
    assert_array_equal(cut(sedge.io.read_ucm(tmp_path / name), n_regions=1), SIDES)


def test_a_binary_edge_map_is_not_taken_for_holes():
    edges = np.zeros((21, 21))
    edges[8:13, 8:13] = 1
    with pytest.raises(ValueError, match="not a hierarchy"):
        cut(edges, threshold=0.5)


@pytest.mark.parametrize(
    "image",
    [
        np.ma.masked_array(np.where(HOLES, 0, 180).astype(np.uint8), HOLES),
        sedge.Raster(np.where(HOLES, -9999, 180).astype(np.int16), nodata=-9999),
        np.where(HOLES, np.nan, 0.7),
    ],
)
def test_the_segmenter_labels_missing_pixels_0(image):
    segmenter = Segmenter(sedge.GradientDetector())
    assert_array_equal(segmenter.segment(image), SIDES)
    assert_array_equal(cut(segmenter.hierarchy(image), n_regions=1), SIDES)


def test_the_segmenter_learns_nothing_from_labels_in_gaps():
    rows = np.arange(40)[:, None]
    truth = 1 + (rows >= 25) + 2 * (np.arange(60) >= 30)
    # A faint edge that the truth lacks, so that the threshold has to lie above it.
    image = np.where(HOLES, np.nan, 0.5 * (rows >= 25) + 0.08 * (rows >= 5))
    spoilt = np.where(HOLES, 1, truth)
    clean, other = (
        Segmenter(sedge.GradientDetector()).fit([image], [y]) for y in (truth, spoilt)
    )
    assert other.threshold_ == clean.threshold_
    assert_array_equal(other.segment(image) == 0, HOLES)
    assert other.score([image], [spoilt]) > 0.95

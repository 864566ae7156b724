"""ObjectSegmenter, from each kind of label to its objects."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import expand_labels, find_boundaries
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import sedge
from sedge import Objects, Scribbles, Volume
from sedge.metrics import object_scores
from sedge.segmentation import ObjectSegmenter, _objects


def f1(labels, found):
    return object_scores(labels, found).f1


def test_touching_cells_come_apart_and_are_numbered_without_gaps(model, draw_cells):
    image, labels = draw_cells(1)
    found = model.segment(image)
    assert f1(labels, label(labels > 0)) < 0.8
    assert f1(labels, found) == model.score([image], [labels]) > 0.95
    assert found.dtype == np.int32
    assert_array_equal(np.unique(found), np.arange(found.max() + 1))
    assert label(found, connectivity=1).max() == found.max()
    assert model.has_background_
    assert model.held_out_score_ > 0.8


def test_exposure_and_dtype_do_not_matter(model, draw_cells):
    image, labels = draw_cells(1)
    wide = image.astype(np.uint16) * 9
    for other in image // 3, wide, image / 255, np.dstack([image] * 3):
        assert f1(labels, model.segment(other)) > 0.95


@pytest.mark.parametrize("shape", [(1, 1), (2, 70), (50, 50)])
def test_an_empty_image_has_no_objects(model, shape):
    assert not model.segment(np.full(shape, 40, np.uint8)).any()


def test_missing_pixels_are_background(model, draw_cells):
    image, _ = draw_cells(1)
    missing = np.indices(image.shape)[1] > 60
    found = model.segment(np.ma.MaskedArray(image, missing))
    assert found[~missing].any()
    assert not found[missing].any()


def test_threshold_and_size_apply_at_once(model, draw_cells):
    image, labels = draw_cells(1)
    changed = pickle.loads(pickle.dumps(model))
    assert changed.set_params(threshold=0).segment(image).max() > labels.max()
    assert changed.set_params(min_area=10**5).segment(image).max() == 0


def test_it_is_stored_and_threads_change_nothing(model, draw_cells, tmp_path):
    X = [draw_cells(seed)[0] for seed in (1, 2)]
    sedge.save(model, tmp_path / "model.npz")
    loaded = sedge.load(tmp_path / "model.npz").set_params(n_jobs=2)
    for image, found in zip(X, loaded.predict(X), strict=True):
        assert_array_equal(found, model.segment(image))
    with pytest.raises(NotFittedError):
        clone(model).segment(X[0])


def test_a_search_keeps_a_shipped_detector(draw_cells):
    X, y = zip(*(draw_cells(seed, (48, 64)) for seed in range(2)), strict=True)
    shipped = sedge.load_pretrained()
    model = ObjectSegmenter(shipped, n_patches=500, random_state=0)
    search = GridSearchCV(model, {"min_area": [10, 9999]}, cv=[([0], [1])]).fit(X, y)
    assert search.best_params_ == {"min_area": 10}
    assert search.best_estimator_.detector_.nodes_ is shipped.nodes_


def test_it_learns_from_a_part_of_one_image(small_segmenter, draw_cells):
    image, labels = draw_cells(0, (96, 200))
    is_unlabelled = np.indices(labels.shape)[1] >= 90
    part = Objects(np.where(is_unlabelled, 0, labels), ignore=is_unlabelled)
    model = small_segmenter().fit([image], [part])
    assert f1(labels[:, 90:], model.segment(image)[:, 90:]) > 0.85


def test_one_object_is_enough(small_segmenter, draw_cells):
    image, labels = (each[:20, :20] for each in draw_cells(0))
    model = small_segmenter().fit([image], [labels == 1])
    assert f1(labels == 1, model.segment(image)) > 0.6


def draw_tissue(draw_cells, seed):
    """Cells that fill the image, with dark walls 3 px wide that are labelled 0."""
    cells = expand_labels(draw_cells(seed, (128, 160), 14)[1], 99)
    is_wall = ndimage.maximum_filter(find_boundaries(cells), 2)
    noise = np.random.default_rng(seed).normal(0, 15, cells.shape)
    return np.uint8(170 - 90 * is_wall + noise), cells * ~is_wall


def test_a_tissue_has_no_background(small_segmenter, draw_cells):
    image, labels = draw_tissue(draw_cells, 0)
    model = small_segmenter().fit([image], [labels > 0])
    image, labels = draw_tissue(draw_cells, 1)
    assert not model.has_background_
    assert model.segment(image).all()
    assert model.score([image], [labels]) > 0.9


def draw_strokes(labels):
    """Mark the sure parts of a few rows."""
    is_seam = find_boundaries(expand_labels(labels, 99), mode="inner") & (labels > 0)
    classes = np.where(labels > 0, 2, 1) * ~find_boundaries(labels)
    classes[is_seam] = 3
    return classes * (is_seam | (np.arange(len(labels)) % 20 == 9)[:, None])


def test_it_learns_from_strokes(small_segmenter, draw_cells):
    image, labels = draw_cells(0)
    strokes = draw_strokes(labels)
    model = small_segmenter().fit([image], [Scribbles(strokes)])
    assert model.held_out_score_ is None
    assert model.score(*zip(draw_cells(1))) > 0.9
    with pytest.raises(ValueError, match="needs whole objects"):
        model.score([image], [Scribbles(strokes)])
    with pytest.raises(ValueError, match=r"strokes or classes.*Scribbles"):
        model.fit([image], [strokes])


def test_a_costly_detector_is_fitted_once_on_plenty(draw_cells, monkeypatch):
    fits = []

    class Counting(sedge.GradientDetector):
        def fit(self, X, y=None):
            fits.append(len(X))
            return self

    monkeypatch.setattr(_objects._training, "_PLENTY", 30)
    X, y = zip(*(draw_cells(seed, (48, 48)) for seed in range(12)), strict=True)
    model = ObjectSegmenter(Counting(), n_patches=500, random_state=0).fit(X, y)
    assert fits == [8]
    assert model.score(X[:3], y[:3]) > 0.8


def test_good_outlines_find_objects_that_the_classifier_doubts(draw_cells, monkeypatch):
    def look_at(seed):
        image, labels = draw_cells(seed)
        is_clear, is_faint = labels % 2 == 1, labels > 0
        planes = np.zeros((stage.N_CUES, 1, *labels.shape), np.uint8)
        planes[stage.BACKGROUND_CUE] = np.select([is_clear, is_faint], [0, 220], 255)
        noise = np.random.default_rng(seed).integers(100, size=labels.shape)
        planes[stage.EDGE_CUE] = np.where(find_boundaries(labels), 255, noise)
        piece = _objects._examples.Example(image, Objects(labels), "image")
        return piece, stage.Cues(planes, None, (1, 1, 1))

    stage, learning = _objects._first_stage, _objects._learning
    monkeypatch.setattr(learning, "_EDGE_SHARE", learning.Setting((0.75,), 0.5))
    folds = [[look_at(seed) for seed in seeds] for seeds in ((0, 1), (2, 3))]
    learned = learning.learn_rules(folds, True, np.random.default_rng(0), 1)
    assert learned.score > 0.95
    assert learned.fragmenter.min_foreground < 0.1 < learned.plain_min_foreground


def test_labelled_islands_in_a_tissue_stay_objects(small_segmenter, draw_cells):
    X, y = [], []
    for image, labels in draw_cells(0, radius=7), draw_cells(1, radius=7):
        is_ground = labels % 3 > 0
        X.append(np.where(is_ground, 40, image))
        y.append(Objects(np.where(is_ground, 1, labels + 1)))
    model = small_segmenter().fit(X[:1], y[:1])
    assert not model.has_background_
    assert model.max_enclosure_ == 1
    assert model.score(X[1:], y[1:]) > 0.8


def test_objects_connect_in_a_volume(small_segmenter, draw_cells, monkeypatch):
    monkeypatch.undo()  # A dozen objects need their copies.
    shape, spacing = (10, 32, 48), (3, 1, 1)
    voxels, labels = draw_cells(0, shape, 7, spacing)
    model = small_segmenter().fit([Volume(voxels, spacing)], [labels])
    drawn = [draw_cells(seed, shape, 7, spacing) for seed in (1, 2, 3, 4, 1)]
    *found, again = model.predict([Volume(voxels, spacing) for voxels, _ in drawn])
    assert model.ndim_ == 3
    assert f1(drawn[0][1], found[0]) > 0.85
    # One volume has only a dozen objects, and could pass by luck.
    assert f1([labels for _, labels in drawn[:-1]], found) > 0.85
    assert_array_equal(found[0], again)


def test_a_model_of_long_voxels_asks_for_a_missing_spacing(small_segmenter, draw_cells):
    voxels, labels = draw_cells(0, (10, 32, 48), 7, (3, 1, 1))
    model = small_segmenter().fit([Volume(voxels, (3, 1, 1))], [labels])
    with pytest.raises(ValueError, match="Give its spacing"):
        model.segment(Volume(voxels))
    assert model.segment(Volume(voxels, unit="um")).shape == labels.shape
    assert model.segment(voxels[5]).shape == labels.shape[1:]
    of_cubes = small_segmenter().fit([Volume(voxels)], [labels])
    assert of_cubes.segment(Volume(voxels)).shape == labels.shape


def test_a_model_of_images_segments_a_volume(model, draw_cells):
    voxels, labels = draw_cells(1, (40, 24, 44))
    found = model.segment(Volume(voxels))
    assert f1(labels, found) > 0.85
    # A faint foreground needs the forests, which know only images.
    faint = pickle.loads(pickle.dumps(model))
    faint.min_foreground_ = 0.03
    assert_array_equal(faint.segment(Volume(voxels)), found)


def test_a_few_labelled_slices_teach_as_images(small_segmenter, draw_cells):
    voxels, labels = draw_cells(0, (14, 44, 44))
    is_unlabelled = np.ones(labels.shape, bool)
    is_unlabelled[[7, 11]] = False
    model = small_segmenter().fit([Volume(voxels)], [Objects(labels, is_unlabelled)])
    assert model.ndim_ == 2
    assert f1(labels, model.segment(Volume(voxels))) > 0.8


def test_bad_labels_are_named(draw_cells):
    image, labels = draw_cells(0)
    stack = np.stack([image] * 6)
    relabelled = np.stack([(labels + 50 * z) * (labels > 0) for z in range(6)])
    for X, y, message in [
        ([image], [0 * labels], "no object"),
        ([image], [sedge.Objects(1 + 0 * labels)], "no outline"),
        ([np.ma.masked_where(labels, image)], [labels], "objects of y lie on missing"),
        ([image * np.nan], [Scribbles(1 + (labels > 0))], "others lie on missing"),
        ([image], [labels.T], "transposed"),
        ([image], [image], "photograph"),
        ([image], [find_boundaries(draw_cells(0, radius=25)[1])], "outlines"),
        ([image], [sedge.Regions(labels)], "what is background"),
        ([image], [Scribbles(2 * (labels > 0))], r"has only \[2\]"),
        ([image] * 2, [labels, Scribbles(labels > 0)], "one kind"),
        ([image, np.dstack([image] * 5)], [labels] * 2, r"X\[0\] has 1"),
        ([stack], [relabelled], "sedge.Volume"),
        ([Volume(stack)], [relabelled], "do not continue"),
    ]:
        with pytest.raises(ValueError, match=message):
            ObjectSegmenter().fit(X, y)
    with pytest.raises(ValueError, match="no pixel as background"):
        ObjectSegmenter(background=True).fit([image], [labels + 1])


def test_strokes_that_divide_nothing_are_named(small_segmenter):
    strokes = np.zeros((64, 80), np.uint8)
    strokes[10, 5:12], strokes[20, 60:70] = 2, 1
    with pytest.raises(ValueError, match="strokes divide no image"):
        small_segmenter().fit([np.full((64, 80), 7, np.uint8)], [Scribbles(strokes)])


def test_a_fold_that_fails_is_reported_with_its_cause(small_segmenter, draw_cells):
    class NeedsRoom(sedge.GradientDetector):
        def fit(self, X, y=None):
            if X[0].shape[0] * X[0].shape[1] < image.size:
                raise ValueError("too small")
            return self

    image, labels = draw_cells(0, (48, 64))
    with pytest.warns(UserWarning, match="half of the labels.*too small"):
        model = small_segmenter(detector=NeedsRoom()).fit([image], [labels])
    assert model.held_out_score_ is None


def test_a_detector_may_work_at_another_scale_on_a_wide_image(draw_cells):
    image, labels = draw_cells(0, (48, 64))
    detector = sedge.StructuredEdgeDetector(1, n_patches=500, scale=2, random_state=0)
    model = ObjectSegmenter(
        sedge.Prefit(detector.fit([image], [labels])), n_patches=500
    )
    model.set_params(random_state=0).fit([image], [labels])
    assert model.segment(np.tile(image, 9)).max() > 7 * labels.max()

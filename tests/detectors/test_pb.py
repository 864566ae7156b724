import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from skimage import data
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import sedge
from sedge import GlobalPbDetector, PbDetector
from sedge._runtime._dispatch import use_instruction_set

SMALL_GPB = {"radii": (4, 8), "n_eigenvectors": 4, "n_anchors": 200}


def scene(seed):
    """Two colours that are annotated, under dark bars that are not."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((56, 64))
    labels = np.hypot(rows - rng.integers(20, 36), columns - rng.integers(20, 44)) < 16
    image = np.where(labels[..., None], [0.7, 0.45, 0.45], [0.4, 0.56, 0.45])
    image[(columns + seed) % 20 < 6] -= 0.25
    return (image + rng.normal(0, 0.02, image.shape)).clip(0, 1), labels


@pytest.fixture(scope="module")
def scenes():
    return tuple(zip(*map(scene, range(4)), strict=True))


@pytest.fixture(scope="module", params=["pb", "gpb"])
def shipped(request):
    return sedge.load_pretrained(request.param)


@pytest.fixture(scope="module")
def photo():
    return data.astronaut()[40:130, 150:261]


@pytest.mark.parametrize(
    "detector",
    [
        PbDetector(),
        PbDetector(cues=["colour"], radii=(4, 9), smoothing="localize"),
        PbDetector(cues=["colour", "energy"], distance="l2", kernel_width=2),
        PbDetector(distance="emd"),
        PbDetector(universal_textons=False, smoothing=None),
        PbDetector(classifier=DecisionTreeClassifier(min_samples_leaf=20)),
        PbDetector(classifier=LinearSVC()),
        GlobalPbDetector(**SMALL_GPB),
        GlobalPbDetector(**SMALL_GPB, classifier=LinearSVC()),
    ],
)
def test_fit_learns_which_edges_count(scenes, detector):
    image, labels = scene(9)
    # Levelling would clip these dim colours, and with them the cue to be learned.
    detector.set_params(random_state=0, level_exposure=False)
    edges = detector.fit(*scenes).detect(image)
    outline = sedge.Regions(labels).boundaries()
    assert edges[outline].mean() > 0.5
    assert edges[[0, -1]].mean() < 0.1
    assert not detector.detect(np.full((9, 9), 0.4)).any()


@pytest.mark.parametrize("detector", [PbDetector(), sedge.SecondMomentDetector()])
def test_clean_images_in_which_every_edge_counts(scenes, detector):
    labels = scenes[1]
    detector.set_params(random_state=0).fit([0.2 + 0.5 * m for m in labels], labels)
    edges = detector.detect(0.2 + 0.5 * labels[0])
    assert edges[sedge.Regions(labels[0]).boundaries()].min() > 0.5
    assert np.median(edges) < 0.1


def test_fit_does_not_depend_on_threads(scenes):
    one, two = (
        GlobalPbDetector(
            **SMALL_GPB, universal_textons=True, n_jobs=n, random_state=0
        ).fit(*scenes)
        for n in (1, 2)
    )
    assert_array_equal(one.coef_, two.coef_)
    assert_array_equal(one.textons_, two.textons_)


def test_grey_training_gives_colour_no_weight(scenes):
    grey = [image[..., 0] for image in scenes[0]]
    assert not PbDetector(random_state=0).fit(grey, scenes[1]).coef_[1:3].any()


def test_ignored_pixels_teach_nothing(scenes):
    X, y = scenes
    hidden = [sedge.Regions(labels, ignore=np.ones_like(labels)) for labels in y]
    with pytest.raises(ValueError, match="Of the 0 edge pixels"):
        PbDetector().fit(X, hidden)


def test_a_failed_fit_leaves_the_model_whole(photo):
    detector = sedge.load_pretrained("pb")
    before = detector.detect(photo)
    with pytest.raises(ValueError, match="some that do"):
        detector.set_params(radii=(3, 4)).fit([photo], [np.zeros(photo.shape[:2], int)])
    assert_array_equal(detector.detect(photo), before)


def test_maps_are_the_regression_of_the_cues(shipped, photo):
    oriented = shipped.detect_oriented(photo)
    probability = expit(
        shipped.compute_cues(photo) @ shipped.coef_ + shipped.intercept_
    )
    chance = expit(shipped.intercept_)
    assert_allclose(oriented, (probability - chance) / (1 - chance), atol=1e-5)
    assert_allclose(oriented.max(axis=-1), shipped.detect(photo), atol=1e-6)


def test_a_square_has_its_ridges_in_place(shipped):
    image = np.zeros((90, 101), np.uint8)
    image[25:62, 30:73] = 255
    stack, thin = shipped.detect_oriented(image), shipped.detect(image, nms=True)
    assert (stack[25, 50].argmax(), stack[44, 30].argmax()) == (0, 4)
    assert_allclose(np.flatnonzero(thin[44] > 0.05), [29.5, 72.5], atol=1)
    assert_allclose(np.flatnonzero(thin[:, 50] > 0.05), [24.5, 61.5], atol=1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (40, 50, 3)])
def test_constant_and_tiny_images(shipped, shape):
    assert not shipped.detect(np.full(shape, 0.3)).any()
    edges = shipped.detect(np.random.default_rng(0).random(shape))
    assert edges.shape == shape[:2]
    assert 0 <= edges.min() <= edges.max() <= 1


def test_builds_and_threads_give_the_same_bytes(shipped, photo, instruction_set):
    threaded = pickle.loads(pickle.dumps(shipped)).set_params(n_jobs=3)
    found = threaded.detect_oriented(photo)
    with use_instruction_set("portable"):
        assert_array_equal(found, shipped.detect_oriented(photo))


@pytest.mark.parametrize("radii", [(10,), (7, 15)])
def test_tiles_leave_no_seam(scenes, radii):
    detector = PbDetector(radii=radii, n_jobs=4, random_state=0).fit(*scenes)
    image = data.astronaut()[:263, :271]
    assert_array_equal(detector.detect(image), detector._detect_crop(image, 1))


@pytest.mark.parametrize("radii", [(2,), (14, 26)])
def test_energy_and_earth_movers_leave_no_seam(scenes, radii):
    options = {"cues": ["brightness", "energy"], "distance": "emd", "radii": radii}
    detector = PbDetector(**options, n_jobs=4, random_state=0).fit(*scenes)
    image = data.astronaut()[:263, :271].copy()
    image[:200, :200] //= 3  # so that a tile lacks the upper bins
    assert_array_equal(detector.detect(image), detector._detect_crop(image, 1))


def test_choices_wait_for_fit_and_are_stored(scenes, photo, tmp_path):
    choices = {"distance": "l1", "kernel_width": 0}
    detector = sedge.load_pretrained("pb")
    before = detector.detect(photo)
    assert_array_equal(detector.set_params(**choices).detect(photo), before)

    sedge.save(detector.fit(*scenes), tmp_path / "model.npz")
    loaded = sedge.load(tmp_path / "model.npz").set_params(level_exposure=False)
    expected = sedge.features.boundary_cues(photo, textons=loaded.textons_, **choices)
    assert_array_equal(loaded.compute_cues(photo), expected)


def test_a_users_classifier_pickles_but_is_not_saved(scenes, tmp_path):
    tree = DecisionTreeClassifier(max_depth=3)
    detector = PbDetector(classifier=tree, random_state=0).fit(*scenes)
    assert not hasattr(tree, "tree_")
    image = scenes[0][0]
    assert_array_equal(
        pickle.loads(pickle.dumps(detector)).detect(image), detector.detect(image)
    )
    with pytest.raises(TypeError, match=r"DecisionTreeClassifier.*pickle"):
        sedge.save(detector, tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        {"coef_": np.ones(3, np.float32)},
        {"local_coef_": np.full(12, 1e38, np.float32)},
        {"intercept_": float("nan")},
        {"textons_": np.zeros((32, 5), np.float32)},
        {"classifier_": "tree"},
        {"cue_settings_": {"radii": (1e9,)}},
        {"spectral_settings_": {"n_eigenvectors": 16, "rho": 0.1, "n_anchors": 10**9}},
    ],
)
def test_damaged_models_are_refused(damage, tmp_path):
    detector = sedge.load_pretrained("gpb")
    vars(detector).update(damage)
    sedge.save(detector, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="cannot be restored"):
        sedge.load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    "change",
    [
        {"classifier": LinearRegression()},
        {"classifier": LinearSVC},
        {"radii": 10},
        {"cues": ()},
        {"n_textons": 1},
        {"distance": "chi"},
        {"kernel_width": None},
        {"n_samples": 0},
        {"universal_textons": "image"},
        {"rho": -1},
    ],
)
def test_bad_parameters_are_named(scenes, change):
    with pytest.raises(ValueError, match=next(iter(change))):
        GlobalPbDetector(**change).fit(*scenes)


def test_gpb_refuses_a_huge_image_with_the_remedy():
    huge = np.broadcast_to(np.uint8(0), (5000, 5000))
    with pytest.raises(ValueError, match=r"4096 x 4096.*rescale"):
        sedge.Resized(sedge.load_pretrained("gpb"), None).detect(huge)


def test_photographs_rank_the_detectors(data_dir):
    X, y = sedge.datasets.load_bsds500(data_dir, "val", n_images=8)
    detectors = [sedge.GradientDetector(), *map(sedge.load_pretrained, ["pb", "gpb"])]
    gradient, pb, gpb = (detector.score(X, y) for detector in detectors)
    assert gradient + 0.04 < pb < gpb - 0.01

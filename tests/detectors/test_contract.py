"""What every detector promises. A new one joins by a line in DETECTORS."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, get_tags

import sedge
from sedge._runtime import _dispatch
from sedge._storage._model_file import pretrained_names
from sedge.cli import main
from sedge.detectors import BaseEdgeDetector
from sedge.segmentation import Segmenter


def small_forest():
    return sedge.StructuredEdgeDetector(2, n_patches=3000, random_state=0)


# The manual's own example of a detector, which must keep the whole contract too.
def manuals_detector():
    if "manual" not in sys.modules:
        page = Path(__file__).parents[2] / "docs" / "own-detector.md"
        source = (
            page.read_text(encoding="utf-8").split("```python\n")[1].split("```")[0]
        )
        sys.modules["manual"] = module = ModuleType("manual")
        exec(source, vars(module))
    return sys.modules["manual"].RangeDetector()


# Each entry makes a detector that fits quickly, and names two values to search.
DETECTORS = {
    "se": (small_forest, {"sharpen": [0, 2]}),
    "sketch-tokens": (
        lambda: sedge.SketchTokensDetector(
            4, n_tokens=6, n_patches=800, random_state=0
        ),
        {"sigma": [0.5, 3]},
    ),
    "pb": (
        lambda: sedge.PbDetector(
            radii=(5,), n_textons=8, n_samples=4000, random_state=0
        ),
        {"smoothing": [None, "parabola"]},
    ),
    "gpb": (
        lambda: sedge.GlobalPbDetector(
            radii=(5,),
            n_textons=8,
            n_eigenvectors=4,
            n_anchors=200,
            n_samples=4000,
            random_state=0,
        ),
        {"radii": [(5,), (20,)]},
    ),
    "second-moment": (
        lambda: sedge.SecondMomentDetector(n_samples=4000, random_state=0),
        {"sigma": [1, 4]},
    ),
    "canny": (lambda: sedge.CannyDetector(), {"sigma": [1, 4]}),
    "gradient": (lambda: sedge.GradientDetector(), {"operator": ["sobel", "gaussian"]}),
    "multiscale": (
        lambda: sedge.Multiscale(small_forest()),
        {"scales": [(1,), (0.5, 1)]},
    ),
    "resized": (lambda: sedge.Resized(small_forest(), 110), {"size": [60, 120]}),
    "refined": (
        lambda: sedge.RefinedEdgeDetector(
            small_forest(),
            scales=(1,),
            n_iterations=4,
            cv=2,
            n_samples=800,
            random_state=0,
        ),
        {"n_passes": [1, 2]},
    ),
    # So few steps are too few to learn to see through veils.
    "net": (
        lambda: sedge.NetworkEdgeDetector(
            init="net-fast", n_steps=25, batch_size=1, veil=False, random_state=0
        ),
        {"n_steps": [1, 2]},
    ),
    "hed": (
        lambda: sedge.HEDDetector(init="hed", n_steps=15, batch_size=1, random_state=0),
        {"n_steps": [1, 2]},
    ),
    "manual": (manuals_detector, {"radius": [1, 6]}),
    "prefit": (
        lambda: sedge.Prefit(sedge.load_pretrained()),
        {"detector__sharpen": [0, 2]},
    ),
}

SKLEARN_CHECKS = [
    "estimator_cloneable",
    "estimator_repr",
    "no_attributes_set_in_init",
    "parameters_default_constructible",
    "get_params_invariance",
    "set_params",
    "do_not_raise_errors_in_init_or_set_params",
    "valid_tag_types",
    "estimator_tags_renamed",
    "mixin_order",
]


@pytest.fixture(scope="module", params=DETECTORS)
def name(request):
    return request.param


@pytest.fixture
def fresh(name):
    return DETECTORS[name][0]()


@pytest.fixture(scope="module")
def training(scenes):
    return scenes[0][:4], scenes[1][:4]


@pytest.fixture(scope="module")
def fitted(name, training):
    return DETECTORS[name][0]().fit(*training)


@pytest.fixture(scope="module")
def image(photo):
    return photo[30:91, 40:115]


@pytest.fixture(scope="module")
def edges(fitted, image):
    return fitted.detect(image)


def assert_is_map(edges, shape):
    assert (edges.shape, edges.dtype) == (shape[:2], np.float32)
    assert 0 <= edges.min() <= edges.max() <= 1


def with_jobs(detector, n_jobs):
    keys = [key for key in detector.get_params() if key.endswith("n_jobs")]
    assert keys
    return copy.deepcopy(detector).set_params(**dict.fromkeys(keys, n_jobs))


def test_every_public_detector_is_listed():
    exported = [getattr(sedge, name) for name in sedge.__all__]
    public = {
        each
        for each in exported
        if isinstance(each, type) and issubclass(each, BaseEdgeDetector)
    }
    assert public == {type(make()) for make, _ in DETECTORS.values()} - {
        type(manuals_detector())
    }


def test_scikit_learns_checks(fresh):
    for check in SKLEARN_CHECKS:
        getattr(estimator_checks, f"check_{check}")(type(fresh).__name__, fresh)


def test_use_before_fit(name, fresh, image, edges):
    if name == "prefit" or not get_tags(fresh).requires_fit:
        assert_array_equal(fresh.detect(image), edges)
        return
    for call in (fresh.detect, lambda x: fresh.predict([x])):
        with pytest.raises(NotFittedError):
            call(image)


def test_the_methods_agree(fitted, image, edges):
    assert_is_map(edges, image.shape)
    assert edges.std() > 0.01
    for method in (fitted.predict, fitted.transform):
        maps = method([image, image[:40]])
        assert (maps.shape, maps.dtype, maps[1].shape) == ((2,), object, (40, 75))
        assert_array_equal(maps[0], edges)
    assert_array_equal(fitted.predict(image[None])[0], edges)
    lines = fitted.detect(image, nms=True)
    assert_is_map(lines, image.shape)
    assert 0 < np.count_nonzero(lines) < lines.size / 2


def test_a_result_belongs_to_the_caller(fitted, image, edges):
    first = fitted.detect(image)
    fitted.detect(image[::-1])
    assert_array_equal(first, edges)
    first[:] = 0
    assert_array_equal(fitted.detect(image), edges)


def test_it_finds_the_boundaries_of_new_scenes(fitted, scenes):
    X, y = scenes[0][4:], scenes[1][4:]
    wide = sedge.metrics.boundary_scores(
        y, [fitted.detect(x, nms=True) for x in X], max_distance=0.02, nms=False
    )
    assert wide.ods > 0.8
    assert 0.3 < fitted.score(X, y) <= wide.ods


def test_a_clone_refits_to_the_same_model_on_any_threads(
    name, fitted, training, image, edges
):
    # PyTorch adds in another order on more threads.
    twin = with_jobs(clone(fitted), 1 if name in ("net", "hed") else 2)
    parameters = repr(twin)
    assert twin.fit(*training) is twin
    assert repr(twin) == parameters
    assert_array_equal(twin.detect(image), edges)


def test_as_a_pipeline_step(fresh, training, image, edges):
    pipeline = make_pipeline(fresh, sedge.NonMaxSuppression()).fit(*training)
    assert_array_equal(
        pipeline.transform([image])[0],
        sedge.non_max_suppression(edges, check_input=False),
    )


def test_grid_search(name, fresh, training):
    search = GridSearchCV(
        fresh, DETECTORS[name][1], cv=[([0], [1])], refit=False, error_score="raise"
    )
    first, second = search.fit(*training).cv_results_["mean_test_score"]
    assert first != second
    assert 0 < search.best_score_ <= 1


def test_pickle_and_model_files(name, fitted, image, edges, tmp_path):
    copies = [pickle.loads(pickle.dumps(fitted))]
    if name == "manual":
        with pytest.raises(TypeError, match="pickle"):
            sedge.save(fitted, tmp_path / "model.npz")
    else:
        sedge.save(fitted, tmp_path / "model.npz")
        copies.append(sedge.load(tmp_path / "model.npz"))
    for restored in copies:
        assert repr(restored) == repr(fitted)
        assert_array_equal(restored.detect(image), edges)


def test_the_command_line(name, fitted, image, edges, tmp_path, monkeypatch):
    if name == "manual":
        pytest.skip("A model file holds only sedge's own estimators.")
    monkeypatch.chdir(tmp_path)
    sedge.save(fitted, "model.npz")
    sedge.io.write_image("in.png", image)
    assert main(["detect", "in.png", "-o", "out.npy", "--model", "model.npz"]) == 0
    assert_array_equal(np.load("out.npy"), edges)


def test_inside_multiscale(fitted, image, edges):
    assert_array_equal(sedge.Multiscale(fitted, (1,)).detect(image), edges)
    averaged = sedge.Multiscale(fitted, weights=(1, 1, 1)).detect(image)
    assert_is_map(averaged, image.shape)
    parts = [sedge.Multiscale(fitted, (s,)).detect(image) for s in (0.5, 2)]
    assert_allclose(averaged, (edges + sum(parts)) / 3, atol=1e-6)


@pytest.mark.parametrize("keep", [sedge.Prefit, FrozenEstimator])
def test_kept_inside_every_wrapper(keep, fitted, training, image, edges):
    kept = keep(fitted)
    X, y = (part[:2] for part in training)
    assert kept.traits == fitted.traits
    for wrapper in sedge.Prefit(kept), sedge.Multiscale(kept, (1,)):
        assert_array_equal(clone(wrapper).fit(X, y).detect(image), edges)
    hierarchy = Segmenter(fitted).hierarchy(image)
    assert_array_equal(
        clone(Segmenter(kept)).fit(X[:1], y[:1]).hierarchy(image), hierarchy
    )
    if fitted.traits.footprint is not None:
        assert_array_equal(sedge.detect_chunked(kept, image, chunks=40), edges)


def test_as_a_first_stage(name, fitted, training, image):
    if name not in ("manual", "gpb", "canny", "multiscale", "net"):
        pytest.skip("One of each kind is enough: local, global, thin and wrapped.")
    refined = sedge.RefinedEdgeDetector(
        FrozenEstimator(fitted), scales=(1,), cues=("contrast",), n_iterations=2, cv=2
    )
    X, y = ([each[:90, :90] for each in part[:2]] for part in training)
    assert_is_map(refined.fit(X, y).detect(image), image.shape)


def test_training_parameters_wait_for_the_next_fit(fitted, image, edges):
    changed = copy.deepcopy(fitted)
    for parameter in fitted.get_params():
        if not fitted._applies_at_once(parameter) and not parameter.endswith(
            "detector"
        ):
            owner, *path = changed, *parameter.split("__")
            setattr(reduce(getattr, path[:-1], owner), path[-1], "not to be read")
    assert_array_equal(changed.detect(image), edges)


def test_every_entry_point_reads_an_image_alike(fitted, image):
    hole = np.zeros(image.shape, bool)
    hole[:20, :30] = True
    for method in (
        "detect",
        "detect_oriented",
        "compute_cues",
        "token_probabilities",
        "detect_sides",
    ):
        if hasattr(fitted, method):
            call = getattr(fitted, method)
            found = call(np.ma.array(image, mask=hole))
            assert not found[:20, :30].any()
            assert_array_equal(call(np.ma.array(image * ~hole, mask=hole)), found)
            with pytest.raises(ValueError, match="infinity"):
                call(image + np.inf)


@pytest.mark.parametrize("level", [0, 120, 255])
def test_a_constant_image_gives_a_flat_weak_map(fitted, edges, level):
    flat = fitted.detect(np.full((40, 47, 3), level, np.uint8))
    assert_is_map(flat, (40, 47))
    assert flat.max() < edges.max() / 4
    assert np.ptp(flat) < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (1, 23), (24, 1), (2, 3), (7, 9)])
def test_tiny_images(fitted, image, shape):
    tiny = image[: shape[0], : shape[1]]
    for nms in (False, True):
        found = fitted.detect(tiny, nms=nms)
        assert_is_map(found, shape)
        assert_array_equal(fitted.detect(tiny, nms=nms), found)


def test_grey_in_any_form(fitted, image):
    grey = image[..., 1]
    opaque = np.full_like(grey, 255)
    expected = fitted.detect(np.dstack([grey] * 3))
    for form in grey, grey[..., None], np.dstack([grey, grey, grey, opaque]):
        assert_array_equal(fitted.detect(form), expected)


def test_any_layout_in_memory(fitted, image, edges):
    reversed_twice = image[::-1, :, ::-1].copy()[::-1, :, ::-1]
    for form in reversed_twice, np.asfortranarray(image), image.copy():
        assert_array_equal(fitted.detect(form), edges)
        assert_array_equal(form, image)


def test_any_bit_depth(fitted, image, edges):
    deep = image * np.uint16(257)
    for form in deep, deep.astype(">u2"), image / 255, image / np.float32(255):
        assert_allclose(fitted.detect(form), edges, atol=1e-4)


def test_threads_change_nothing(fitted, photo, image, edges):
    large = np.vstack([photo, photo[:20]])  # enough to be split in two
    threaded = with_jobs(fitted, 2)
    assert_array_equal(threaded.detect(large), fitted.detect(large))
    assert_array_equal(threaded.predict([image[::-1], image])[1], edges)
    with ThreadPoolExecutor(2) as pool:
        shared = list(pool.map(fitted.detect, [image, image[::-1], image]))
    assert_array_equal(shared[::2], [edges, edges])


def test_instruction_sets_change_nothing(fresh, training, image, edges):
    for instruction_set in set(_dispatch.AVAILABLE) - {_dispatch.instruction_set()}:
        with _dispatch.use_instruction_set(instruction_set):
            assert_array_equal(fresh.fit(*training).detect(image), edges)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.full((9, 9, 3), np.inf), "infinity"),
        (np.zeros((9, 9, 3), complex), "complex"),
        (np.zeros((9, 9, 5), np.uint8), "5 channels"),
        (np.zeros((3, 80, 80), np.uint8), "stack"),
        (np.zeros((0, 9, 3), np.uint8), "empty"),
        ("photo.png", "read_image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_are_refused_by_name(name, fitted, image, bad, cause):
    if (name, cause) == ("manual", "5 channels"):
        pytest.skip("It takes any bands.")
    with pytest.raises(ValueError, match=cause):
        fitted.detect(bad)
    with pytest.raises(ValueError, match=rf"X\[1\].*{cause}"):
        fitted.predict([image, bad])


def test_bad_batches_and_thread_counts_are_refused(fitted, image):
    with pytest.raises(ValueError, match=r"detect.*\[image\]"):
        fitted.predict(image)
    with pytest.raises(ValueError, match="empty"):
        fitted.predict([])
    with pytest.raises(ValueError, match="n_jobs"):
        with_jobs(fitted, 0).detect(image)


def test_bad_training_data_is_refused(name, fresh, training):
    if name == "prefit" or not get_tags(fresh).requires_fit:
        assert fresh.fit(training[0], None) is fresh
        return
    X, y = training
    with pytest.raises(TypeError, match="annotations"):
        fresh.fit(X, None)
    for bad_X, bad_y, cause in [
        (X, y[:3], "4.*3|3.*4"),
        (X, [*y[:3], y[3][1:]], r"y\[3\].*shape"),
        (X, [0 * labels for labels in y], "boundar"),
        (X[0], y[0], r"\[image\]"),
        ([X[0], X[1] + np.inf], y[:2], r"X\[1\].*infinity"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fresh.fit(bad_X, bad_y)
        with pytest.raises(NotFittedError):
            fresh.detect(X[0])


@pytest.mark.parametrize("shipped", pretrained_names())
def test_shipped_models_outline_a_square(shipped):
    square = np.full((90, 90, 3), (40, 60, 150), np.uint8)
    square[25:65, 25:65] = (230, 200, 60)
    lines = sedge.load_pretrained(shipped).detect(square, nms=True)
    assert_is_map(lines, square.shape)
    for profile in lines[45], lines[:, 45]:
        assert_allclose(
            [profile[:45].argmax(), profile[45:].argmax()], [24, 19], atol=1
        )


class Returns(sedge.detectors.BaseEdgeDetector):
    def __init__(self, function, n_jobs=None):
        self.function = function
        self.n_jobs = n_jobs

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y=None):
        return self

    def _detect(self, image, n_jobs):
        return self.function(image[..., 0])


@pytest.mark.parametrize("wrap", [sedge.Prefit, sedge.Multiscale])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda band: band + 2, r"in \[0, 1\]"),
        (lambda band: band * np.nan, "nan"),
        (lambda band: band[1:], "shape"),
    ],
)
def test_a_subclass_is_told_of_a_bad_map(wrap, function, cause):
    with pytest.raises(ValueError, match=cause):
        wrap(Returns(function)).detect(np.zeros((9, 9)))


def test_thinning_a_view_of_the_image_leaves_the_image():
    image = np.random.default_rng(0).random((20, 20), np.float32)
    before = image.copy()
    Returns(lambda band: band).detect(image, nms=True)
    assert_array_equal(image, before)

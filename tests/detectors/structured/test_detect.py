import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import sedge
from sedge import Multiscale, StructuredEdgeDetector
from sedge._runtime._dispatch import AVAILABLE, use_instruction_set
from sedge.detectors import _base
from sedge.detectors._structured._strips import divide

SHIPPED = sedge.load_pretrained()


def shipped(**parameters):
    return SHIPPED._shallow_copy().set_params(**parameters)


@pytest.fixture(params=["SE", "SE+SH", "SE+MS+SH"])
def detector(request):
    model = shipped(sharpen=2 * ("SH" in request.param))
    return Multiscale(model) if "MS" in request.param else model


def test_grey_in_any_form_gives_one_map(detector, photo):
    grey = photo[..., 1]
    expected = detector.detect(grey)
    assert expected.max() > 0.3
    opaque = np.full_like(grey, 255)
    for bands in ([grey], [grey] * 3, [grey, opaque], [grey, grey, grey, opaque]):
        assert_array_equal(detector.detect(np.dstack(bands)), expected)


def test_dtypes_agree(detector, photo):
    expected = detector.detect(photo)
    wide = photo.astype(np.uint16) * 257
    for same in (wide, wide.astype(">u2"), photo / 255, photo / np.float32(255)):
        assert_array_equal(detector.detect(same), expected)


def test_memory_layout_does_not_matter(detector, photo, tmp_path):
    expected = detector.detect(photo)
    np.save(tmp_path / "photo.npy", photo)
    mapped = np.load(tmp_path / "photo.npy", mmap_mode="r")
    reversed_view = photo[..., ::-1].copy()[..., ::-1]
    for same in (reversed_view, np.asfortranarray(photo), mapped):
        assert_array_equal(detector.detect(same), expected)


def test_same_bytes_on_any_threads_and_processor(detector, photo):
    image = np.tile(photo, (2, 1, 1))
    expected = detector.detect(image)
    for name in AVAILABLE:
        with use_instruction_set(name):
            assert_array_equal(detector.detect(image), expected)
    detector.set_params(n_jobs=2)
    with ThreadPoolExecutor(2) as pool:
        for edges in pool.map(detector.detect, [image] * 4):
            assert_array_equal(edges, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_a_fork(photo):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this platform cannot fork")
    image, model = np.tile(photo, (2, 1, 1)), shipped(n_jobs=2)
    expected = model.detect(image)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.detect, [image]).get(60), expected)


@settings(max_examples=40)
@given(
    height=st.integers(1, 70),
    width=st.integers(1, 70),
    tile_side=st.integers(9, 60),
    sharpen=st.integers(0, 8),
    stride=st.sampled_from([2, 4, 6, 8]),
    n_trees_eval=st.integers(4, 36).map(lambda quarters: quarters / 4),
    groups=st.sampled_from([2, 4, 8, 16]),
    scales=st.none() | st.lists(st.floats(1 / 16, 3), min_size=1, max_size=2),
)
def test_any_size_works_and_tiles_leave_no_seam(
    photo, height, width, tile_side, sharpen, stride, n_trees_eval, groups, scales
):
    model = shipped(
        sharpen=sharpen, stride=stride, n_trees_eval=n_trees_eval, n_tree_groups=groups
    )
    model = model if scales is None else Multiscale(model, scales)
    image = photo[60 : 60 + height, 40 : 40 + width]
    edges = model.detect(image)
    assert (edges.shape, edges.dtype) == ((height, width), np.float32)
    assert 0 <= edges.min() <= edges.max() <= 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_base, "TILE_SIDE", tile_side)
        assert_array_equal(model.detect(image), edges)


@pytest.mark.parametrize("shape", [(231, 226), (65, 512), (512, 67)])
@pytest.mark.parametrize(
    ("n_jobs", "settings"),
    [(2, {}), (3, {"stride": 6, "sharpen": 0}), (8, {"stride": 8, "n_trees_eval": 3})],
)
def test_threads_that_share_a_tile_give_the_same_map(photo, shape, n_jobs, settings):
    image = np.tile(photo, (9, 9, 1))[: shape[0], : shape[1]]
    model = shipped(**settings)
    expected = model.detect(image)
    assert_array_equal(model.set_params(n_jobs=n_jobs).detect(image), expected)


@pytest.mark.parametrize("scales", [(0.5, 1, 2), (3, 0.75), (1,)])
def test_threads_that_share_the_scales_give_the_same_map(photo, scales):
    image = np.tile(photo, (9, 9, 1))[:190, :261]
    model = Multiscale(shipped(), scales)
    expected = model.detect(image)
    assert_array_equal(model.set_params(n_jobs=2).detect(image), expected)


@given(st.integers(1, 300), st.sampled_from([2, 4, 6, 8]), st.integers(2, 20))
def test_strips_cover_a_tile_and_never_touch_in_one_layer(n_rows, stride, n_threads):
    parts, strips = divide(n_rows, stride, n_threads)
    n_votes = np.zeros(n_rows)
    n_writers = np.zeros((2, stride * (n_rows - 1) + 16))
    for rows, layer, needed in strips:
        n_votes[rows] += 1
        n_writers[layer, stride * rows.start : stride * (rows.stop - 1) + 16] += 1
        assert parts[needed[0]].start <= stride // 2 * rows.start
        assert parts[needed[-1]].stop >= stride // 2 * (rows.stop - 1) + 16
    assert (n_votes == 1).all()
    assert n_writers.max() == 1
    assert strips[0].rows.start == 0
    assert len(parts) == 1 or strips[len(parts) - 1].rows.stop == n_rows


@pytest.mark.parametrize("value", [True, 1.0, [1], np.ones(2)])
def test_a_bad_setting_is_refused_after_an_equal_good_one(photo, value):
    shipped(sharpen=1).detect(photo)
    with pytest.raises(ValueError, match="sharpen must be an integer"):
        shipped(sharpen=value).detect(photo)


@pytest.mark.parametrize(
    ("n_trees_eval", "n_groups"), [(1, 8), (1.5, 4), (2, 4), (3, 2), (9, 2)]
)
def test_auto_makes_as_many_groups_as_there_are_trees_for(
    photo, n_trees_eval, n_groups
):
    auto, given = (
        shipped(n_trees_eval=n_trees_eval, n_tree_groups=groups).detect(photo)
        for groups in ("auto", n_groups)
    )
    assert_array_equal(auto, given)


def test_more_groups_come_nearer_to_the_whole_forest(photo):
    whole = shipped(n_trees_eval=8).detect(photo)
    two, four, eight = (
        np.abs(shipped(n_trees_eval=1, n_tree_groups=n).detect(photo) - whole).mean()
        for n in (2, 4, 8)
    )
    assert two > four > eight


@pytest.mark.parametrize(
    ("stride", "groups"), [(2, 2), (2, 4), (4, 4), (2, 16), (8, 4)]
)
@pytest.mark.parametrize("n_trees", [1.25, 1.5, 1.75])
def test_part_of_a_tree_leaves_a_straight_edge_as_strong(n_trees, stride, groups):
    image = np.repeat(np.array([[40, 220]] * 96, np.uint8), 28, axis=1)
    model = shipped(stride=stride, n_tree_groups=groups)
    model.roots_ = np.zeros_like(model.roots_)  # so that only the counts differ
    part = model.set_params(n_trees_eval=n_trees).detect(image)
    whole = model.set_params(n_trees_eval=2).detect(image)
    assert whole[16:-16, 28].min() > 0.5
    assert part[16:-16, 28] == pytest.approx(whole[16:-16, 28], rel=0.02)


@pytest.mark.parametrize(("n_trees", "groups"), [(2, 4), (1.5, 4), (1, 8)])
@pytest.mark.parametrize("scales", [None, (0.5, 1, 2), (0.75, 1.5)])
def test_a_crop_with_its_footprint_gives_the_same_pixels(
    photo, scales, n_trees, groups
):
    forest = shipped(
        level_exposure=False,
        n_trees_eval=n_trees,
        n_tree_groups=groups,
        enlarged_stride=4,
    )
    model = forest if scales is None else Multiscale(forest, scales)
    image = np.tile(photo, (3, 2, 1))
    window = slice(201, 233), slice(150, 197)
    rows, columns = map(model._footprint().context, window, image.shape)
    assert rows.start > 0
    assert columns.stop < image.shape[1]
    part = model.detect(image[rows, columns])[201 - rows.start :, 150 - columns.start :]
    assert_array_equal(part[:32, :47], model.detect(image)[window])


def test_a_large_image_needs_bounded_memory(photo):
    image = np.tile(photo, (28, 31, 1))[:4083, :6146]
    tracemalloc.start()
    edges = shipped(sharpen=0, stride=8).detect(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - edges.nbytes < 50e6
    # The picture and the patch grid repeat together every 16 copies; the tiles don't.
    assert_array_equal(edges[100:1500, 100:2800], edges[2516:3916, 3348:6048])


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_ridges_lie_on_the_sides_of_a_square(scale):
    image = np.full((240, 240), 40, np.uint8)
    image[95:145, 90:141] = 220
    edges = Multiscale(shipped(), [scale]).detect(image)
    for profile, sides in [(edges[:, 115], (94.5, 144.5)), (edges[120], (89.5, 140.5))]:
        ridges = profile[:120].argmax(), 120 + profile[120:].argmax()
        assert ridges == pytest.approx(sides, abs=1)
    assert not edges[:2].any()
    assert not edges[:, -2:].any()


@pytest.mark.parametrize(
    "colour", [(0, 0, 0), (255, 255, 255), (200, 30, 90), (9, 9, 9)]
)
def test_a_constant_image_has_no_edges(detector, colour):
    assert not detector.detect(np.full((40, 50, 3), colour, np.uint8)).any()


def test_multiscale_weighs_its_scales(photo):
    small, full = (Multiscale(shipped(), [s]).detect(photo) for s in (0.5, 1))
    assert_array_equal(full, shipped().detect(photo))
    both = Multiscale(shipped(), (0.5, 1), weights=(1, 3)).detect(photo)
    assert both == pytest.approx(small / 4 + 3 * full / 4, abs=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [lambda model: model, sedge.Prefit, lambda model: sedge.Resized(model, None)],
)
@pytest.mark.parametrize(("scale", "stride"), [(1.5, 2), (2, 6)])
def test_an_image_of_double_size_takes_the_enlarged_stride(photo, wrap, scale, stride):
    model = shipped(stride=2, enlarged_stride=6)
    expected = Multiscale(shipped(stride=stride, enlarged_stride=2), [scale])
    found = Multiscale(wrap(model), [scale]).detect(photo[:64])
    assert_array_equal(found, expected.detect(photo[:64]))
    assert model.stride == 2


def test_multiscale_may_wrap_itself(photo):
    inner = Multiscale(shipped(), (0.5, 1))
    nested = Multiscale(inner, (1, 1)).detect(photo)
    assert_array_equal(nested, inner.detect(photo))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda image: image * 1.0, r"reaches 2.*another bit depth or unit"),
        (lambda image: np.where(image > 200, np.inf, 0.5), "image contains.*infinity"),
        (lambda image: image.astype(np.int64) // 200, "image has dtype int64"),
        (lambda image: image.astype(complex), "got dtype complex"),
        (lambda image: image.astype(np.uint16), "another bit depth"),
        (lambda image: image[:0], "no empty axis"),
        (lambda image: image[None], "predict"),
        (lambda image: image[..., [0, 1, 2, 0]], "4 channels.*takes 3"),
        (lambda image: image[..., :2], r"2 channels.*\(--channels 0\)"),
        (lambda image: np.zeros((20, 128, 128), np.uint16), r"list\(stack\)"),
        (lambda image: "photo.jpg", "read_image"),
    ],
)
def test_bad_image_is_refused_with_the_remedy(photo, spoil, message):
    with pytest.raises(ValueError, match=message):
        shipped(level_exposure=False).detect(spoil(photo))


def test_bad_image_in_a_batch_is_named(photo):
    with pytest.raises(ValueError, match=r"X\[1\]"):
        shipped(n_jobs=2).predict([photo, photo + np.inf])


@pytest.mark.parametrize(
    "parameters",
    [{"scales": ()}, {"scales": 2}, {"scales": [9]}, {"weights": [1]}],
    ids=str,
)
def test_bad_multiscale_parameter_is_named(photo, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Multiscale(shipped(), **parameters).detect(photo)


@pytest.mark.parametrize("wrap", [lambda model: model, Multiscale, sedge.Prefit])
def test_unfitted_model_is_refused(photo, wrap):
    with pytest.raises(NotFittedError):
        wrap(StructuredEdgeDetector()).detect(photo)


@pytest.mark.parametrize(("sharpen", "least"), [(0, 0.728), (2, 0.736)])
def test_accuracy_on_bsds500(data_dir, sharpen, least):
    X, y = sedge.datasets.load_bsds500(data_dir / "BSDS500", "test")
    assert shipped(sharpen=sharpen, n_jobs=2).score(X, y) >= least

"""Chunked arrays, and joblib's Dask backend on a real cluster of two processes."""

import copy
import os
import tracemalloc
from functools import partial

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import Bunch

import sedge
from sedge._runtime._parallel import count_threads, map_jobs
from sedge.detectors import _chunked_input

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dask_sizeof = pytest.importorskip("dask.sizeof")
zarr = pytest.importorskip("zarr")

pytestmark = pytest.mark.filterwarnings("ignore:Sending large graph")


def small_forest(n_estimators=2, **parameters):
    return sedge.StructuredEdgeDetector(
        n_estimators, n_patches=1500, random_state=0, **parameters
    )


def small_tokens(**parameters):
    return sedge.SketchTokensDetector(
        3, n_tokens=6, n_patches=800, random_state=0, **parameters
    )


def chunked(detector, image, **options):
    """Detect from an array that chunks read, and from one that Dask hands them."""
    edges, same = (
        sedge.detect_chunked(detector, each, **options).compute(scheduler="sync")
        for each in (image, da.from_array(image, name=False))
    )
    assert_array_equal(edges, same)
    return edges


@pytest.fixture(scope="module")
def shipped():
    return sedge.load_pretrained()


@pytest.fixture(scope="module")
def training(scenes):
    return scenes[0][:4], scenes[1][:4]


@pytest.fixture(scope="module")
def large():
    from skimage import data

    return data.astronaut()[:331, :467]


LOCAL = {
    "se": lambda se, data: se,
    "stride-6": lambda se, data: small_forest(stride=6, sharpen=8).fit(*data),
    "multiscale": lambda se, data: sedge.Multiscale(se),
    "odd-scales": lambda se, data: sedge.Prefit(sedge.Multiscale(se, (0.6, 1.5))),
    "tokens": lambda se, data: small_tokens(stride=3).fit(*data),
    "pb": lambda se, data: sedge.load_pretrained("pb"),
    "second-moment": lambda se, data: sedge.SecondMomentDetector(
        n_samples=2000, random_state=0
    ).fit(*data),
    "gradient": lambda se, data: sedge.GradientDetector(),
    "laplacian": lambda se, data: sedge.Prefit(sedge.GradientDetector("laplacian")),
}


@pytest.mark.parametrize("nms", [False, True])
@pytest.mark.parametrize("name", LOCAL)
def test_chunks_leave_no_seam(name, nms, shipped, training, large):
    detector = LOCAL[name](shipped, training)
    edges = chunked(detector, large, nms=nms, chunks=(167, 153), max_plateau=140)
    assert_array_equal(edges, detector.detect(large, nms=nms), strict=True)


@pytest.mark.parametrize(
    "chunks", [(7, 500), (500, 13), -1, ((1, 149, 1), (100, 0, 1, 102)), (80, 90, 1)]
)
def test_any_chunks_are_kept(shipped, photo, chunks):
    bands = (3,) if isinstance(chunks, tuple) and len(chunks) == 2 else ()
    image = da.from_array(photo, (*chunks, *bands) if bands else chunks)
    edges = sedge.detect_chunked(shipped, image, nms=True)
    assert edges.chunks == tuple(tuple(filter(None, c)) for c in image.chunks[:2])
    assert_array_equal(edges.compute(), shipped.detect(photo, nms=True))


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image[..., 0],
        lambda image: image[..., 0] > 100,
        lambda image: (image * np.uint16(257)).astype(">u2"),
        lambda image: np.dstack([image / 255, np.ones(image.shape[:2])]),
        lambda image: image[:1],
        lambda image: image[:3, :2],
    ],
)
def test_any_kind_of_image(shipped, photo, convert):
    image = convert(photo)
    for detector in shipped, sedge.GradientDetector():
        assert_array_equal(chunked(detector, image, chunks=70), detector.detect(image))


def test_thinning_takes_the_background_from_the_whole_map():
    columns = np.arange(400.0)
    ripple = 0.003 * np.sin(columns / 2) * (columns > 200)
    image = np.tile(0.05 + (columns + 100) ** 2 / 3e5 + ripple, (30, 1))
    detector = sedge.GradientDetector("sobel", level_exposure=False)
    assert detector.detect(image).min() > 1e-4
    edges = chunked(detector, image, nms=True, chunks=100)
    assert_array_equal(edges, detector.detect(image, nms=True))


def test_a_crest_too_wide_for_its_context_is_reported():
    image = np.tile(np.clip(np.arange(-60, 240) / 120, 0, 1), (300, 1))
    detector, options = sedge.GradientDetector("sobel"), {"nms": True, "chunks": 100}
    with pytest.raises(ValueError, match="Raise max_plateau"):
        chunked(detector, image, **options)
    edges = chunked(detector, image, **options, max_plateau=130)
    assert_array_equal(edges, detector.detect(image, nms=True))


@pytest.mark.parametrize("max_coarse", [2**22, 3000])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_depth_holes_are_filled_across_chunks(
    training, large, dtype, max_coarse, monkeypatch
):
    monkeypatch.setattr(_chunked_input, "_MAX_COARSE_PIXELS", max_coarse)
    white = 65535 if dtype == np.uint16 else 1

    def with_depth(image):
        return (np.dstack([image, image[..., 1] // 2 + 60]) / 255 * white).astype(dtype)

    detector = small_forest().set_params(depth_channel=3)
    detector.fit([*map(with_depth, training[0])], training[1])
    image = with_depth(large)
    image[40:300, 30:330, 3] = 0 if white > 1 else np.nan  # holds whole chunks
    image[::7, ::5, 3] = 0
    image[:120, 340:, 3] = white  # one chunk alone would pass for opaque alpha
    edges = chunked(detector, image, chunks=(111, 117))
    assert_array_equal(edges, detector.detect(image))
    image[..., 3] = white
    with pytest.raises(ValueError, match="opaque alpha"):
        sedge.detect_chunked(detector, image, chunks=100)


def test_the_range_is_judged_on_the_whole_image(training, large):
    dim = [image[..., 0].astype(np.uint16) for image in training[0]]
    detector = small_forest().fit(dim, training[1])
    image = np.tile(dim[0], (3, 3))
    image[:170, :170] *= 200
    with pytest.raises(ValueError, match="bit depth"):
        detector.detect(image[:170, :170])
    assert_array_equal(chunked(detector, image, chunks=85), detector.detect(image))
    with pytest.raises(ValueError, match="bit depth"):
        sedge.detect_chunked(detector, large[..., 0] * np.uint16(257), chunks=85)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_counts_in_another_dtype_are_read_as_in_training(training, photo, dtype):
    X, y = training
    model = small_forest(scale=1).fit([15 * x.astype(np.uint16) for x in X], y)
    counts = 15 * photo.astype(np.uint16)
    cast, missing = counts.astype(dtype), np.zeros(photo.shape[:2], bool)
    cast[30:40, 50:70], missing[30:40, 50:70] = -9999, True
    expected = model.detect(sedge.Raster(counts, missing=missing))
    assert expected.any()
    assert_array_equal(model.detect(sedge.Raster(cast, nodata=-9999)), expected)
    lazy = sedge.detect_chunked(model, sedge.Raster(cast, nodata=-9999), chunks=64)
    assert_array_equal(lazy.compute(scheduler="sync"), expected)
    assert_array_equal(
        chunked(model, counts.astype(dtype), chunks=64), model.detect(counts)
    )


def test_a_detector_that_is_not_resized_stays_local(shipped, photo):
    for inner in shipped, sedge.Multiscale(sedge.GradientDetector()):
        whole = sedge.Resized(inner, None)
        edges = chunked(whole, photo, chunks=100, nms=True)
        assert_array_equal(edges, whole.detect(photo, nms=True))


def test_bad_input_is_refused_with_the_remedy(shipped, photo):
    for detector, image, message in [
        (sedge.CannyDetector(), photo, "whole image.*local detector"),
        (sedge.Multiscale(sedge.load_pretrained("gpb")), photo, "whole image"),
        (sedge.Resized(shipped), photo, "whole image"),
        (sedge.Resized(sedge.CannyDetector(), None), photo, "whole image"),
        (sedge.load_pretrained().set_params(stride=0), photo, "stride"),
        (shipped, "scan.zarr", "zarr.open_array"),
        (shipped, photo[None], "one page at a time"),
        (shipped, da.from_array(photo)[da.arange(151) > 3], "compute_chunk_sizes"),
        (shipped, photo.astype(complex), "complex"),
        (shipped, np.moveaxis(photo, 2, 0), r"\(3, 151, .*channels come first"),
    ]:
        with pytest.raises(ValueError, match=message):
            sedge.detect_chunked(detector, image)
    with pytest.raises(NotFittedError):
        sedge.detect_chunked(small_forest(), photo)
    spoilt = photo / 255
    spoilt[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        chunked(shipped, spoilt, chunks=100)


def test_the_result_ignores_later_changes_of_the_detector(photo):
    detector = sedge.GradientDetector()
    lazy, expected = sedge.detect_chunked(detector, photo), detector.detect(photo)
    detector.set_params(sigma=5)
    assert_array_equal(lazy.compute(), expected)


def test_a_huge_array_is_never_read_whole(shipped, photo, tmp_path):
    shipped = copy.deepcopy(shipped).set_params(level_exposure=False)
    shape = (40_000, 40_000, 3)
    stored = zarr.open_array(
        tmp_path / "a.zarr", mode="w", shape=shape, chunks=(500, 500, 3), dtype="u1"
    )
    mapped = np.memmap(tmp_path / "a.raw", np.uint8, "w+", shape=(12_000, 12_000, 3))
    for image in stored, mapped:
        image[1900:2051, 1900:2103] = photo
        expected = shipped.detect(image[1600:2400, 1600:2400])[200:600, 200:600]
        tracemalloc.start()
        edges = sedge.detect_chunked(shipped, image, chunks=1000)
        part = edges[1800:2200, 1800:2200].compute(scheduler="sync")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_array_equal(part, expected)
        assert peak < 200e6
    for image in stored, da.zeros(shape):
        with pytest.raises(ValueError, match="detect_chunked"):
            shipped.detect(image)
    assert_array_equal(shipped.detect(da.from_array(photo, 50)), shipped.detect(photo))


@pytest.fixture
def on_cluster(client):
    client.wait_for_workers(2, timeout=60)
    return partial(joblib.parallel_config, "dask", client=client)


def state(model):
    return {key: value for key, value in vars(model).items() if key.endswith("_")}


def count_tasks(client):
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return sum(counts.values())


@pytest.mark.parametrize("make", [small_forest, small_tokens])
def test_detectors_grow_and_predict_on_the_cluster(
    make, training, client, on_cluster, capsys
):
    local, before = make().fit(*training), count_tasks(client)
    with on_cluster():
        remote = make(verbose=True).fit(*training)
        assert count_tasks(client) > before
        maps, score = remote.predict(training[0]), remote.score(*training)
    assert "Growing trees: 100%" in capsys.readouterr().err
    assert_equal(state(remote), state(local))
    assert_equal([*maps], [*local.predict(training[0])])
    assert score == local.score(*training)


def test_the_other_estimators_and_the_scores(training, on_cluster):
    quick = {"n_samples": 800, "random_state": 0, "verbose": True}
    X, y = ([each[:80, :90] for each in part] for part in training)

    def results():
        pb = sedge.PbDetector(radii=(3,), n_textons=4, **quick).fit(X, y)
        gpb = sedge.GlobalPbDetector(
            radii=(3,), n_textons=4, n_eigenvectors=2, n_anchors=100, **quick
        ).fit(X, y)
        moments = sedge.SecondMomentDetector(**quick).fit(X, y)
        refined = sedge.RefinedEdgeDetector(
            sedge.Prefit(pb), scales=(1,), n_iterations=3, cv=2, **quick
        ).fit(X, y)
        maps = sedge.NonMaxSuppression().transform(refined.predict(X))
        segmenter = sedge.segmentation.Segmenter(sedge.Prefit(pb)).fit(X, y)
        scores = sedge.metrics.boundary_scores(y, maps, verbose=True)
        return [*maps, *segmenter.predict(X)], scores.ods, gpb.coef_, moments.coef_

    with on_cluster():
        remote = results()
    assert_equal(remote, results())


def test_a_table_forest_grows_on_the_cluster(on_cluster):
    X = np.random.default_rng(0).random((500, 6))
    model = partial(sedge.StructuredForest, 5, random_state=0)
    with on_cluster():
        remote = model(verbose=True).fit(X, X > 0.5)
    assert_equal(state(remote), state(model().fit(X, X > 0.5)))


def test_a_grid_search_runs_on_the_cluster(training, on_cluster):
    search = partial(GridSearchCV, small_forest(), {"max_depth": [2, 9]}, cv=2)
    with on_cluster():
        remote = search(error_score="raise").fit(*training)
    local = search().fit(*training)
    assert_equal(*(each.cv_results_["mean_test_score"] for each in (remote, local)))


def test_shared_arrays_are_sent_once_and_errors_come_back(on_cluster):
    sent = []

    class Data:
        def __reduce__(self):
            sent.append(True)
            return int, (5,)

    with on_cluster():
        assert count_threads(None) == 1
        assert map_jobs(partial(pow, Data()), [0], None) == [1]
        n_for_one = len(sent)
        assert map_jobs(partial(pow, Data()), [2] * 40, None) == [25] * 40
        assert len(sent) == 2 * n_for_one
        with pytest.raises(ValueError, match=r"X\[1\]"):
            sedge.GradientDetector().predict([np.eye(9), np.inf + np.eye(9)])


def test_from_zarr_to_zarr_on_the_cluster(shipped, large, client, tmp_path):
    da.from_array(large, (128, 128, 3)).to_zarr(tmp_path / "image.zarr")
    image = zarr.open_array(tmp_path / "image.zarr", mode="r")
    with client.as_current():
        edges = sedge.detect_chunked(shipped, image, nms=True, chunks=128)
        client.compute(edges.to_zarr(tmp_path / "edges.zarr", compute=False)).result()
    written = zarr.open_array(tmp_path / "edges.zarr", mode="r")
    assert_array_equal(written, shipped.detect(large, nms=True))


@pytest.fixture
def stop_a_worker(client, tmp_path):
    """End the first worker that starts a second call of the named function."""
    marker = tmp_path / "stopped"

    def sabotage(module, name):
        import importlib

        module = importlib.import_module(module)
        function, calls = getattr(module, name), []

        def dying(*args, **kwargs):
            calls.append(True)
            if len(calls) > 1 and not marker.exists():
                marker.touch()
                os._exit(1)
            return function(*args, **kwargs)

        setattr(module, name, dying)

    client.wait_for_workers(2, timeout=60)
    yield partial(client.run, sabotage)
    assert marker.exists()


def test_a_worker_stops_while_trees_grow(training, on_cluster, stop_a_worker):
    stop_a_worker("sedge.detectors._structured._training", "grow_tree")
    with on_cluster():
        remote = small_forest(8).fit(*training)
    assert_equal(state(remote), state(small_forest(8).fit(*training)))


def test_a_worker_stops_during_a_batch(shipped, scenes, on_cluster, stop_a_worker):
    stop_a_worker("sedge.detectors._structured._forest", "vote")
    with on_cluster():
        maps = shipped.predict(scenes[0])
    assert_equal([*maps], [*shipped.predict(scenes[0])])


def test_a_worker_stops_among_chunks(shipped, large, client, stop_a_worker):
    stop_a_worker("sedge.detectors._structured._forest", "vote")
    edges = client.compute(sedge.detect_chunked(shipped, large, chunks=100))
    assert_array_equal(edges.result(timeout=60), shipped.detect(large))


def test_a_worker_stops_during_a_grid_search(training, on_cluster, stop_a_worker):
    search = partial(GridSearchCV, small_forest(), {"max_depth": [2, 9]}, cv=2)
    # As the manual advises: what joblib scatters cannot be computed again.
    dask_sizeof.sizeof.register(Bunch, lambda bunch: 0)
    stop_a_worker("sedge.detectors._structured._training", "grow_tree")
    with on_cluster():
        remote = search(error_score="raise").fit(*training)
    local = search().fit(*training)
    assert_equal(*(each.cv_results_["mean_test_score"] for each in (remote, local)))


@pytest.mark.parametrize("form", ["12 bits", "no-data", "NaN", "masked"])
def test_chunks_are_levelled_and_filled_as_the_whole(shipped, large, form):
    hole = np.zeros(large.shape, bool)
    hole[40:300, 30:330] = hole[::17, ::15] = True
    image = {
        "12 bits": large.astype(np.uint16) * 16,
        "no-data": sedge.Raster(
            np.where(hole, -9999, large.astype("i2")), nodata=-9999
        ),
        "NaN": np.where(hole, np.nan, large / 900),
        "masked": np.ma.array(large // 3, mask=hole),
    }[form]
    lazy = da.from_array(image, 100, asarray=False) if form == "masked" else image
    edges = sedge.detect_chunked(shipped, lazy, chunks=(111, 117), nms=True).compute()
    assert_array_equal(edges, shipped.detect(image, nms=True))
    assert edges.max() > 0.5


def test_a_masked_dask_array_keeps_its_mask_when_it_is_read_whole(photo):
    def lazily(array):
        return da.from_array(array, chunks=20)

    image = np.ma.masked_array(photo[:50, :50, 0].copy())
    image[10:30, 10:30] = np.ma.masked
    detector = sedge.CannyDetector()
    assert_array_equal(detector.detect(lazily(image)), detector.detect(image))

    ids = np.ma.masked_equal(np.tile([1, 1, 0, 2, 2, 0, 9, 9], (5, 6, 1)), 9)
    for labels in ids, ids[0]:
        assert sedge.Objects(lazily(labels)).labels.max() == 2
        assert sedge.metrics.object_scores(lazily(labels), labels).n_true == 2
        table = sedge.segmentation.measure_objects(lazily(labels))
        assert table["label"].tolist() == [1, 2]

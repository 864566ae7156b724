import copy
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import sedge
from sedge._imaging._bands import Bands
from sedge._imaging._degradation import Faults
from sedge._imaging._preparation import InputRules
from sedge.detectors._refined import _sklearn_trees, _training
from sedge.detectors._refined._calibration import fit_calibration
from sedge.detectors._refined._combiner import combine, make_combiner
from sedge.detectors._refined._perceptron import Perceptron, _gradients
from sedge.detectors._refined._training import _degrade, cut_in_two
from sedge.detectors._structured._trials import Choice


def refined(detector=None, **parameters):
    quick = {"scales": (1,), "n_iterations": 12, "cv": 2, "n_samples": 3000}
    detector = detector or sedge.GradientDetector()
    return sedge.RefinedEdgeDetector(detector, random_state=0, **quick | parameters)


@pytest.fixture(scope="module")
def scratched(scenes):
    """Scenes crossed by thin lines that are strong, but no boundary."""
    random = np.random.default_rng(0)
    images = [image[:96, :96].copy() for image in scenes[0]]
    for image in images:
        image[random.integers(96, size=2)] = image[:, random.integers(96, size=2)] = 255
    return images, [labels[:96, :96] for labels in scenes[1]]


@pytest.fixture(scope="module")
def model(scratched):
    X, y = scratched
    return refined(max_distance=0.015).fit(X[:6], y[:6])


class SpyDetector(sedge.GradientDetector):
    """Records its fits, and whether it was fitted on each image it is shown."""

    calls: ClassVar[list] = []

    def fit(self, X, y=None):
        self.seen_ = [int(np.sum(image)) for image in X]
        self.calls.append("fit")
        return self

    def _detect(self, image, n_jobs):
        self.calls.append(int(image.sum()) in self.seen_)
        return super()._detect(image, n_jobs)


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_leaf_nodes": 200}, {"loss": "absolute_error", "max_depth": 1}],
)
def test_stored_trees_predict_as_scikit_learn(instruction_set, settings):
    random = np.random.default_rng(0)
    table = random.random((2300, 4), np.float32)
    # Neighbouring floats, which a threshold rounded to nearest would not part.
    table[:, 3] = 1 + random.integers(4, size=2300) * np.finfo(np.float32).eps
    target = table[:, 0] * table[:, 1] / 2 + 0.4 * (table[:, 3] > 1 + 2e-7)
    regressors = [
        HistGradientBoostingRegressor(
            max_iter=4, max_bins=31, min_samples_leaf=2, **settings
        ).fit(table[half::2], target[half::2])
        for half in (0, 1)
    ]
    combiner = make_combiner(regressors, "abcd", table.T.copy())
    assert "regressors" not in combiner
    expected = np.mean([each.predict(table) for each in regressors], axis=0)
    found = combine(combiner, dict(zip("abcd", table.T, strict=True)), 2)
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("change", ["renamed", "reinterpreted"])
def test_trees_that_are_misread_are_not_used(monkeypatch, change):
    read = _sklearn_trees._read_private_state

    def misread(regressor):
        if change == "renamed":
            return regressor._no_such_attribute
        return read(regressor)[1:]

    monkeypatch.setattr(_sklearn_trees, "_read_private_state", misread)
    table = np.random.default_rng(0).random((2, 200), np.float32)
    regressor = HistGradientBoostingRegressor(max_iter=3).fit(table.T, table[0])
    with pytest.warns(UserWarning, match="cannot be read"):
        combiner = make_combiner([regressor], "ab", table)
    found = combine(combiner, dict(zip("ab", table, strict=True)), 1)
    assert_allclose(found, regressor.predict(table.T), atol=1e-6)


def test_the_perceptron_learns_and_its_kernel_computes_it(instruction_set):
    table = np.random.default_rng(0).random((4, 1000), np.float32)
    table[2] *= 1e5  # in other units
    table[3] = 7
    targets = np.float32((table[0] > 0.5) != (table[2] > 5e4))
    fitted = Perceptron.fit(table, targets, 150, seed=0)
    scores = fitted.predict(table)
    assert np.mean((scores > 0.5) == targets) > 0.9

    values = (table - fitted.scaling[0, :, None]) * fitted.scaling[1, :, None]
    values /= 1 + np.abs(values)
    for layer in fitted[1:]:
        odds = layer[:, :-1] @ values + layer[:, -1:]
        values = np.maximum(odds, 0)
    assert_allclose(scores, expit(odds[0]), atol=1e-5)
    table[3] = -1e6  # A cue that never varied is not read.
    assert_array_equal(fitted.predict(table), scores)


def test_the_perceptrons_gradients_against_differences():
    random = np.random.default_rng(0)
    layers = [random.normal(size=shape) for shape in [(4, 4), (3, 5), (1, 4)]]
    batch, targets = random.normal(size=(9, 3)), random.random(9)

    def loss():
        values = batch
        for layer in layers:
            odds = values @ layer[:, :-1].T + layer[:, -1]
            values = np.maximum(odds, 0)
        return np.mean(np.logaddexp(0, odds[:, 0]) - targets * odds[:, 0])

    for layer, found in zip(layers, _gradients(layers, batch, targets), strict=True):
        for index in np.ndindex(layer.shape):
            before = loss()
            layer[index] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(found[index], abs=1e-4)


def test_a_model_with_a_perceptron(scratched, tmp_path):
    X, y = scratched
    model = refined(combiner="perceptron", cues=["profile", "contours"], n_iterations=6)
    sedge.save(model.fit(X[:4], y[:4]), tmp_path / "model.npz")
    loaded = sedge.load(tmp_path / "model.npz")
    assert loaded.score(X[6:], y[6:]) > model.detector_.score(X[6:], y[6:]) + 0.1
    for name, part in ("first", np.s_[:, 1:]), ("second", np.s_[1:]), ("scaling", 0):
        damaged = copy.deepcopy(model)
        damaged.combiners_[1][name] = damaged.combiners_[1][name][part]
        with pytest.raises(ValueError, match="cannot be restored"):
            pickle.loads(pickle.dumps(damaged))


def test_degraded_copies_are_learned_with_their_own_labels(scratched, monkeypatch):
    X, y = (part[:2] for part in scratched)
    measured = []

    def measure(plan, example, original=_training._measure):
        measured.append(original(plan, example))
        return measured[-1]

    monkeypatch.setattr(_training, "_measure", measure)
    refined(degrade=True, cues=[], n_iterations=1, tolerance=2).fit(X, y)
    matched = [rows.drawn.shares @ rows.drawn.weights for rows in measured]
    for copies in np.reshape(matched, (2, 4)):
        assert_allclose(copies[1:], copies[0], rtol=0.25)
    assert measured[0].table.shape != measured[1].table.shape

    with_depth = [
        np.dstack([image, labels + 1]).astype(np.uint8)
        for image, labels in zip(X, y, strict=True)
    ]
    forest = sedge.StructuredEdgeDetector(1, n_patches=500, depth_channel=3, scale=1)
    with pytest.raises(ValueError, match="degrade=True is for"):
        refined(forest, degrade=True).fit(with_depth, y)


def test_only_colour_models_that_learn_faults_tint_grey_images(scratched):
    X, y = (part[:2] for part in scratched)
    greys = [image[..., 1] for image in X]
    settings = {"cues": [], "n_iterations": 2, "tolerance": 2}
    assert not refined(**settings).fit(X, y).tint_
    assert not refined(degrade=True, **settings).fit(greys, y).tint_
    model = refined(degrade=True, **settings).fit(X, y)
    plain = copy.deepcopy(model)
    plain.tint_ = False
    assert_array_equal(model.detect(X[0]), plain.detect(X[0]))
    assert not np.array_equal(model.detect(greys[0]), plain.detect(greys[0]))


def test_fit_reads_an_image_twice_and_once_for_each_pass(scratched):
    reads = []

    class Lazy(Sequence):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            image = scratched[0][:3][index]
            reads.append(index)
            return image

    first_stage = sedge.Prefit(sedge.GradientDetector())
    refined(first_stage, cues=["contours"], n_iterations=1).fit(
        Lazy(), scratched[1][:3]
    )
    assert reads.count(2) == 4


def test_calibration_recovers_a_known_curve():
    random = np.random.default_rng(0)
    scores = random.random(40_000, np.float32)
    shares = random.binomial(5, scores**2) / 5
    curve = fit_calibration(scores, shares, np.ones_like(scores))
    assert (np.diff(curve) > 0).all()
    assert_allclose(np.interp(scores, *curve), scores**2, atol=0.02)


def test_calibration_weighs_each_row_by_the_candidates_it_stands_for():
    scores, shares, weights = np.float32([[0.5, 0.5], [1, 0], [1, 9]])
    curve = fit_calibration(scores, shares, weights)
    assert np.interp(0.5, *curve) == pytest.approx(0.1)


def test_calibration_promises_no_more_than_it_saw():
    scores = np.linspace(0, 0.4, 2000, dtype=np.float32)
    shares = scores.copy()
    scores[-1], shares[-1] = 0.9, 1  # one lucky sample
    curve = fit_calibration(scores, shares, np.ones_like(scores))
    assert (np.diff(curve) > 0).all()
    assert 0.37 < curve[1, -1] < 0.42


@pytest.mark.parametrize("labelled", [np.s_[:, :60], np.s_[:40], np.s_[70:, 90:]])
def test_a_lone_image_is_cut_through_its_labels(scenes, labelled):
    image = scenes[0][0]
    rows, columns = np.indices(image.shape[:2])
    ignore = np.ones(image.shape[:2], bool)
    ignore[labelled] = False
    truth = sedge.Regions(rows // 9 * 99 + columns // 9, ignore=ignore)
    halves, y = cut_in_two(image, [truth])
    assert sum(half.size for half in halves) == image.size
    for (half,) in y:
        assert half.boundaries().sum() > 0.3 * truth.boundaries().sum()


def test_a_combiner_that_learns_by_heart_is_calibrated_on_other_rows(scratched):
    # Labels that have nothing to do with the images: no score deserves trust.
    X, y = scratched[0][:4], scratched[1][4:8]
    by_heart = ExtraTreesRegressor(3, random_state=0)
    model = refined(combiner=by_heart, cues=[], tolerance=2).fit(X, y)
    # On its own rows it is always right, and the curve would reach 1.
    assert 0 < model.calibration_[1].max() < 0.5


def test_it_beats_its_first_stage(model, scratched):
    X, y = (part[6:] for part in scratched)
    first, second = (
        sedge.metrics.boundary_scores(
            y, [each.detect(x, nms=True) for x in X], max_distance=0.015
        ).ods
        for each in (model.detector_, model)
    )
    assert second > first + 0.15


def test_combiners_learn_from_unseen_images_only(scratched, tmp_path):
    X, y = (part[:5] for part in scratched)
    SpyDetector.calls.clear()
    model = refined(SpyDetector(), cv=3, cues=["contours"], memory=str(tmp_path))
    model.fit(X, y)
    assert SpyDetector.calls == ["fit"] * 4 + [False] * 10
    assert len(model.detector_.seen_) == 5
    SpyDetector.calls.clear()
    model.set_params(cues=[]).fit(X, y)
    assert SpyDetector.calls == [False] * 5


def test_the_tolerance_in_pixels_or_as_a_share_of_the_diagonal(scratched):
    X, y = (part[:2] for part in scratched)

    def calibration(**matching):
        return refined(cues=[], n_iterations=2, **matching).fit(X, y).calibration_

    three_pixels = calibration(tolerance=3.1)
    assert_array_equal(three_pixels, calibration(max_distance=3.1 / np.hypot(96, 96)))
    assert not np.array_equal(three_pixels, calibration(tolerance=1))
    assert_array_equal(calibration(), calibration(tolerance="auto"))


def test_maps_outlast_the_borrowed_memory(model, scratched):
    first = model.detect(scratched[0][6])
    kept = first.copy()
    model.detect(scratched[0][7])
    assert_array_equal(first, kept)
    assert_array_equal(model.detect(scratched[0][6]), kept)


def test_another_regressor(scratched, tmp_path):
    X, y = scratched
    model = refined(combiner=Ridge(solver="svd"), cues=["profile"]).fit(X[:4], y[:4])
    assert len(model.combiners_[0]["regressors"]) == 2
    assert model.score(X[6:], y[6:]) > model.detector_.score(X[6:], y[6:])
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).detect(X[6]), model.detect(X[6])
    )
    with pytest.raises(TypeError, match="pickle"):
        sedge.save(model, tmp_path / "model.npz")


def test_a_band_in_its_own_units(scratched):
    # The boundaries show only in the heights, and the scratches only in the colours.
    y = scratched[1][:4]
    X = [
        np.dstack([(image == 255).all(axis=2) * 0.5] * 3 + [900.0 + 20 * labels])
        for image, labels in zip(scratched[0], y, strict=False)
    ]
    forest = sedge.StructuredEdgeDetector(
        1, n_patches=2000, depth_channel=3, random_state=0
    )
    model = refined(forest, n_iterations=5, max_distance=0.015).fit(X[:3], y[:3])
    assert model.depth_channel_ == 3
    assert model.score(X[3:], y[3:]) > 0.7
    with pytest.raises(ValueError, match=r"3 channels.*4"):
        model.detect(X[0][..., :3])


def test_ignored_pixels_teach_nothing(scratched):
    X, y = (part[:2] for part in scratched)
    everything = [sedge.Regions(labels, ignore=labels >= 0) for labels in y]
    with pytest.raises(ValueError, match="none of the 0 edge pixels"):
        refined().fit(X, everything)


def test_parameters_apply_at_the_next_fit(model, scratched):
    changed = copy.deepcopy(model).set_params(scales=(2,), cues=[], n_passes=1)
    assert_array_equal(changed.detect(scratched[0][6]), model.detect(scratched[0][6]))


def test_the_first_stages_parameters_wait_for_a_new_calibration(model, scratched):
    changed = copy.deepcopy(model).set_params(detector__sigma=3.5)
    assert (changed.detect(scratched[0][6]) == model.detect(scratched[0][6])).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"cues": "contrast"},
        {"cues": ["color"]},
        {"scales": ()},
        {"scales": [1] * 17},
        {"n_passes": 0},
        {"piece_size": 0},
        {"piece_size": 33},
        {"n_textures": 20},
        {"n_textures": 32.0},
        {"degrade": "noise"},
        {"n_iterations": 0},
        {"cv": 1},
        {"n_samples": 1},
        {"max_distance": 2},
        {"tolerance": -1},
        {"tolerance": 2, "max_distance": 0.01},
        {"combiner": LogisticRegression()},
        {"combiner": "boosting"},
        {"detector": "se"},
    ],
    ids=str,
)
def test_bad_parameters_are_refused_by_name(scratched, bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        refined(**bad).fit(*scratched)


@pytest.mark.parametrize("shape", [(9000, 9000), (1, 70_000)])
def test_a_huge_image_is_refused(model, shape):
    with pytest.raises(ValueError, match="rescale"):
        model.detect(np.broadcast_to(np.uint8(0), shape))


@pytest.mark.parametrize(
    "damage",
    [
        lambda m: m.combiners_[0]["splits"][0, 0].put(0, 999),
        lambda m: m.combiners_[1]["splits"][0, 0].put(2, 999),
        lambda m: m.combiners_[1]["splits"][0, 0].put(1, -1),
        lambda m: m.combiners_[0]["values"].put(0, np.nan),
        lambda m: m.combiners_[0].pop("thresholds"),
        lambda m: m.combiners_.clear(),
        lambda m: m.calibration_.put(-1, 2),
        lambda m: m.scales_.append(1e6),
        lambda m: setattr(m, "piece_size_", 200),
        lambda m: m.cues_.append("sound"),
        lambda m: setattr(m, "tint_", "blue"),
    ],
)
def test_damaged_models_are_refused_at_load(model, damage):
    damaged = copy.deepcopy(model)
    damage(damaged)
    stored = pickle.dumps(damaged)
    with pytest.raises(ValueError, match="cannot be restored"):
        pickle.loads(stored)


def test_a_combiner_of_other_cues_is_refused(model, scratched):
    damaged = copy.deepcopy(model)
    damaged.cues_.remove("profile")
    with pytest.raises(ValueError, match="other cues"):
        damaged.detect(scratched[0][0])


@pytest.mark.parametrize("name", ["refined", "refined-fast"])
def test_shipped_models_share_the_shipped_forest(name):
    forest = sedge.load_pretrained(name).detector_
    assert_array_equal(forest.nodes_, sedge.load_pretrained("se").nodes_)
    assert (Path(sedge.__file__).parent / "models" / f"{name}.npz").stat().st_size < 3e5


@pytest.mark.parametrize(("name", "gain"), [("refined", 0.02), ("refined-fast", 0.01)])
def test_shipped_models_gain_and_are_calibrated(data_dir, name, gain):
    X, y = sedge.datasets.load_bsds500(data_dir / "BSDS500", "test", n_images=10)
    model = sedge.load_pretrained(name)
    maps = [model.detect(image, nms=True) for image in X]
    assert (
        sedge.metrics.boundary_scores(y, maps).ods > model.detector_.score(X, y) + gain
    )
    values = np.concatenate([edges.ravel() for edges in maps])
    matches = map(sedge.metrics.match_boundaries, y, maps)
    shares = np.concatenate([each.matched.ravel() for each in matches])
    for low in (0.1, 0.4, 0.7):
        chosen = (low < values) & (values < low + 0.3)
        assert shares[chosen].mean() == pytest.approx(values[chosen].mean(), abs=0.1)


def test_a_degraded_copy_keeps_floats_in_their_own_unit():
    heights = np.tile(np.linspace(100, 900, 32, dtype=np.float32), (32, 1))[..., None]
    bands = Bands(np.float32([[100, 900]]))
    copy = _degrade(heights, Faults(), bands, InputRules(), np.random.default_rng(0))
    assert np.abs(copy[:, ::-1] - heights).mean() < 80


@pytest.mark.parametrize("wrap", [lambda forest: forest, sedge.Multiscale])
def test_folds_work_at_the_scale_chosen_on_all_images(scratched, monkeypatch, wrap):
    given = []

    def choose(training, fit_pilot, scale):
        given.append(scale)
        return Choice(scale or 0.5, sharpens=True)

    monkeypatch.setattr("sedge.detectors._structured._detector.choose_by_trial", choose)
    forest = sedge.StructuredEdgeDetector(1, n_patches=1000, random_state=0)
    X, y = (part[:2] for part in scratched)
    refined(wrap(forest), cues=[], n_iterations=2).fit(X, y)
    assert given == [None, 0.5, 0.5]
    assert forest.scale == "auto"

"""Random shapes, layouts, parameters and damaged models at every way into a kernel.

Each call is made twice: on plain arrays, and on awkward views of the same values,
with another instruction set and other rubbish in the scratch memory. Both must give
the same result or the same refusal. `.ci/sanitize` runs this against kernels that
check every access; SEDGE_TRIALS sets the number of trials per entry.
"""

import copy
import dataclasses
import os
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy.ndimage import gaussian_filter

import sedge
from sedge import curves, features, metrics, proposals, segmentation
from sedge._runtime import _buffers, _dispatch

N_TRIALS = int(os.environ.get("SEDGE_TRIALS", "4"))
# Around the widths of vectors, masks, patches and blocks.
SIDES = [1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65]
EXTREMES = [0, -1, 1, 2**31, 2**63, 1e-300, 1e300, np.nan, np.inf, None, "many"]

pytestmark = pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning"
)


class Draw:
    """Seeded random inputs, all of one random shape."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.shape = self(*SIDES), self(*SIDES)
        if self.random.random() < 0.15:  # beyond one tile, on one axis
            self.shape = (self(*SIDES[:8]), self(513, 640, 1025))[:: self(1, -1)]
        self.is_wild = self.random.random() < 0.25

    def __call__(self, *options):
        return options[self.random.integers(len(options))]

    def parameters(self, **options):
        """Choose a value for each, and at times an absurd value for one."""
        chosen = {name: self(*values) for name, values in options.items()}
        if self.is_wild:
            chosen[self(*options)] = self(*EXTREMES)
        return chosen

    def plane(self):
        noise = self.random.random(self.shape)
        rows, columns = np.indices(self.shape)
        smooth = gaussian_filter(noise, 2)
        smooth = (smooth - smooth.min()) / (np.ptp(smooth) + 1e-9)
        stripes = (rows * self(0, 1) + columns) // self(1, 2, 9) % 2
        planes = noise, smooth, smooth.round(1), smooth > 0.6, noise > 0.97, stripes
        return np.asarray(self(*planes, *planes, 0 * noise, 0 * noise + 1), float)

    def typed(self, values):
        dtype = np.dtype(self("u1", "u1", "u2", ">u2", "f2", "f4", ">f4", "f8", "g"))
        white = 1 if dtype.kind == "f" else np.iinfo(dtype).max
        return (values * white).astype(dtype)

    def edges(self):
        return self.typed(self.plane() * self(0.45, 0.45, 1, 1e-38))

    def image(self, n_bands=None):
        n_bands = n_bands or self(1, 3, 3)
        return self.typed(np.dstack([self.plane() for _ in range(n_bands)]))

    def holed_image(self):
        """Return an image in which, half the time, some pixels are missing."""
        image = self.image()
        if self(True, False):
            return image
        return np.where(self.plane()[..., None] > 0.8, np.nan, image.astype("f4"))

    def labels(self):
        levels = self.plane() * self(1, 3, 100) * self(1, 1, -1, 2**40)
        return levels.astype(np.int64).astype(self("u1", "i2", ">i4", "u8", "i8"))

    def annotations(self):
        def one():
            ignore = self(None, None, self.plane() > 0.8)
            if self(True, False):
                return sedge.Regions(self.labels(), ignore)
            return sedge.Boundaries(self.random.random(self.shape) > 0.9, ignore)

        return [one() for _ in range(self(1, 1, 3))]

    def points(self):
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * np.subtract(
            self.shape, 1
        )
        inner = self.random.integers(0, self.shape, (self(0, 1, 70), 2))
        points = np.concatenate([corners, inner])[: self(0, 1, 99, 99)]
        angles = self.random.uniform(-4, 4, len(points)) * self(1, 1, 0, 1e30)
        return points + self.is_wild * self(0, -1, 1, 2**32), angles

    def ucm(self):
        if self.is_wild:  # of the right size, but no hierarchy
            return self.random.random(np.multiply(self.shape, 2) + 1).round(self(0, 3))
        return segmentation.ultrametric_contour_map(self.plane() * 0.45)

    def awkward(self, value):
        """Return the same values, laid out as a careless kernel would not expect."""
        if isinstance(value, list | tuple):
            return type(value)(map(self.awkward, value))
        if not isinstance(value, np.ndarray):
            return value
        memory = np.empty(value.nbytes + 1, np.uint8)
        view = self(
            np.empty_like(value),
            np.empty_like(value, order="F"),
            np.flip(np.empty_like(value)),
            np.empty((*value.shape, 3), value.dtype)[..., 1],
            np.ndarray(value.shape, value.dtype, memory, offset=1),
        )
        view[...] = value
        view.flags.writeable = False
        return view


def plain(result):
    """Turn a result into arrays, lists and dicts, which can be compared."""
    if isinstance(result, curves.Curves | list | tuple):
        return [plain(item) for item in result]
    if dataclasses.is_dataclass(result):
        return plain([getattr(result, f.name) for f in dataclasses.fields(result)])
    if isinstance(result, np.ndarray) and result.dtype.names:
        return result.tolist()
    return result


@pytest.fixture
def outcome(monkeypatch):
    """Call with scratch arrays of the exact size, so that a sanitizer sees overruns."""

    def call(function, args, kwargs, instruction_set="portable", rubbish=0):
        def filled(shape, dtype):
            return np.full(shape, rubbish, dtype)

        monkeypatch.setattr(_buffers, "aligned_empty", filled)
        monkeypatch.setattr(_buffers, "_MAX_KEPT_BYTES", -1)
        monkeypatch.setattr(_buffers, "_stack", _buffers._Stack())
        with _dispatch.use_instruction_set(instruction_set), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                return plain(function(*args, **kwargs))
            except ValueError as error:
                return f"refused: {error}"

    return call


@pytest.fixture(scope="module")
def models(scenes):
    X, y = [x[:90, :90] for x in scenes[0][:3]], [y[:90, :90] for y in scenes[1][:3]]
    quick = {"n_patches": 600, "random_state": 0}
    forest = sedge.StructuredEdgeDetector(2, **quick).fit(X, y)
    table = np.random.default_rng(0).random((60, 3))
    return {
        "se": forest,
        "tokens": sedge.SketchTokensDetector(
            2, n_tokens=5, min_samples_split=16, **quick
        ).fit(X, y),
        "pixels": sedge.PixelClassifier(4, unlabelled=None, **quick).fit(X, y),
        "objects": segmentation.ObjectSegmenter(sedge.Prefit(forest), **quick).fit(
            X, y
        ),
        "pb": sedge.load_pretrained("pb"),
        "gpb": sedge.GlobalPbDetector(
            radii=(3,), n_textons=4, n_eigenvectors=2, n_anchors=100, n_samples=999
        )
        .set_params(random_state=0)
        .fit(X, y),
        "second-moment": sedge.SecondMomentDetector(n_samples=999, random_state=0).fit(
            X, y
        ),
        "refined": sedge.RefinedEdgeDetector(
            sedge.Prefit(forest), scales=(0.5, 1), n_iterations=3, cv=2, random_state=0
        ).fit(X, y),
        "forest": sedge.StructuredForest(3, random_state=0).fit(table, table > 0.5),
    }


def detecting(name, **options):
    def entry(draw, models):
        model = copy.copy(models[name])
        # Any other parameter would change nothing here. Vary it through `fitting`.
        assert all(map(model._applies_at_once, options))
        model.set_params(**draw.parameters(n_jobs=[1, 2], **options))
        return model.detect, [draw.image()], {"nms": draw(True, False)}

    return entry


def objects(draw, models):
    model = copy.copy(models["objects"])
    model.set_params(**draw.parameters(threshold=[None, 0, 1], min_area=[None, 0, 99]))
    spacing = draw((1, 1, 1), (3, 1, 1), (0.1, 1, 2), (99, 1, 1))

    def segment_volume(voxels):
        return model.segment(sedge.Volume(voxels, spacing))

    if draw(True, False):
        return model.segment, [draw.holed_image()], {}
    slices = [draw.plane()[:24, :24] for _ in range(draw(1, 2, 5))]
    return segment_volume, [draw.typed(np.stack(slices))], {}


def multiscale(draw, models):
    scales = [draw(1 / 16, 0.3, 0.5, 63 / 64, 1, 1.7, 4) for _ in range(2)]
    inner = draw(models["se"], models["tokens"], sedge.CannyDetector())
    return sedge.Multiscale(inner, scales).detect, [draw.image()], {}


def resized(draw, models):
    inner = draw(models["se"], sedge.CannyDetector())
    model = sedge.Resized(inner, **draw.parameters(size=[16, 17, 40, 130]))
    return model.detect, [draw.holed_image()], {"nms": draw(True, False)}


def token_maps(draw, models):
    model = copy.copy(models["tokens"]).set_params(stride=draw(1, 2, 3))
    tokens = draw(None, np.array([4]), np.arange(19) % 5, np.array([5]))
    return model.token_probabilities, [draw.image(), tokens], {}


def fitting(estimator, n_bands=None, **options):
    def entry(draw, models):
        model = estimator(random_state=0, **draw.parameters(**options))
        bands = n_bands or draw(1, 2, 3, 4, 9)
        X, y = [draw.image(bands)], [draw.annotations()]
        draw.shape = 40, draw(37, 70)
        X.append(draw.image(bands))
        y.append(draw.annotations())
        return lambda X, y: model.fit(X, y).detect(X[0]), [X, y], {}

    return entry


def fitting_pixels(draw, models):
    options = {"patch_size": [1, 3, 5, 7], "n_estimators": [1, 5], "n_jobs": [1, 2]}
    model = sedge.PixelClassifier(
        unlabelled=0, n_patches=300, random_state=0, **draw.parameters(**options)
    )
    image = draw.image(draw(1, 3, 5))
    labels = (draw.plane() * draw(3, 200)).astype(int)

    def fit(image, labels):
        model.fit([image], [labels])
        return model.classify(image), model.class_probabilities(image)

    return fit, [image, labels], {}


def forest(draw, models):
    options = {
        "max_features": [1, None, 500],
        "max_depth": [1, None],
        "min_samples_leaf": [1, 3, 5000],
        "bootstrap": ["auto", True],
    }
    averaging = {"prediction": ["mean", "medoid"], "splitter": ["random", "best"]}
    criteria = {"criterion": ["gini", "entropy"]}
    grouping = {"n_classes": [2, 4, 32], "discretize": ["signs", "kmeans"]}
    kind, own = draw(
        (sedge.StructuredForestClassifier, averaging | criteria),
        (sedge.StructuredForestRegressor, averaging),
        (
            sedge.StructuredForest,
            grouping | criteria | {"mapping": ["pairs", "values"]},
        ),
    )
    model = kind(2, random_state=0, **draw.parameters(**options, **own))
    X = draw.typed(draw.plane())
    shape = len(X), *draw((), (1,), (2,), (63,), (8, 8), (65,), (17, 17))
    y = draw.random.integers(0, draw(1, 2, 5, 300), shape) * draw(1, 1, 0.37)
    return lambda X, y: (model.fit(X, y).predict(X), model.apply(X)), [X, y], {}


def calling(function, arguments, **options):
    def entry(draw, models):
        return function, arguments(draw), draw.parameters(**options) if options else {}

    return entry


def drawing(draw, models):
    reach = draw(1, 1, 3, 1e4, 1e12, 1e300) * np.array(draw.shape)
    lines = [draw.random.uniform(-0.1, 1.1, (draw(1, 2, 40), 2)) * reach for _ in "ab"]
    lines.append(np.repeat(lines[0][:1], 3, axis=0))

    def call(lines, tolerance):
        drawn = curves.Curves(lines, draw.shape)
        return drawn.draw(), drawn.simplify(tolerance)

    return call, [lines], draw.parameters(tolerance=[0, 0.5, 1e9])


def levels(draw):
    return (draw.plane() * draw(1, 7, 31, 255)).astype(np.uint8)


GROWTH = {
    "n_estimators": [1, 2],
    "n_patches": [2, 50, 400],
    "max_features": [1, "sqrt"],
    "max_depth": [1, 64],
    "min_samples_split": [2, 16],
    "min_samples_leaf": [1, 8],
    "min_edge_share": [0, 0.1],
    "criterion": ["gini", "entropy"],
}
HISTOGRAMS = {
    "n_bins": [None, 3, 17, 32, 256],
    "distance": ["chi2", "l1", "l2", "emd"],
    "kernel_width": [0, 1, 64],
}
SPECTRAL = {"n_eigenvectors": [1, 2, 7], "rho": [0.02, 0.5], "n_anchors": [100, 300]}
RADII = [(1,), (2.5, 7), (40,)]
MATCHING = {"max_distance": [1e-6, 0.0075, 0.05]}

ENTRIES = {
    "se": detecting(
        "se",
        sharpen=[0, 1, 8],
        stride=[2, 4, 6, 8],
        n_trees_eval=[1, 1.5, 4],
        n_tree_groups=[2, 16],
    ),
    "tokens": detecting(
        "tokens",
        stride=[1, 2, 3, 4],
        sigma=[0, 0.7, 4],
        skip_below=[0, 0.15, 1],
        n_trees_eval=[1, 99],
    ),
    "token-maps": token_maps,
    "pb": detecting("pb"),
    "gpb": detecting("gpb"),
    "second-moment": detecting("second-moment"),
    "refined": detecting("refined"),
    "objects": objects,
    "multiscale": multiscale,
    "resized": resized,
    "gradient": calling(
        lambda image, **p: sedge.GradientDetector(**p).detect(image, nms=True),
        lambda d: [d.image()],
        operator=["sobel", "sobel5", "roberts", "gaussian", "deriche", "laplacian"],
        sigma=[0.5, 30],
    ),
    "canny": calling(
        lambda image, **p: sedge.CannyDetector(**p).detect(image),
        lambda d: [d.image()],
        high_threshold=[None, 0.01, 1],
    ),
    "fit-se": fitting(
        sedge.StructuredEdgeDetector,
        feature_fraction=[1e-9, 0.25, 1],
        n_classes=[2, 8, 32],
        discretize=["signs", "kmeans"],
        **GROWTH,
    ),
    "fit-tokens": fitting(sedge.SketchTokensDetector, n_tokens=[1, 3, 17], **GROWTH),
    "fit-pb": fitting(
        sedge.PbDetector,
        3,
        radii=RADII,
        smoothing=[None, "parabola", "localize"],
        universal_textons=[True, False],
        n_textons=[2, 9],
        n_samples=[99],
    ),
    "fit-gpb": fitting(
        sedge.GlobalPbDetector,
        3,
        radii=RADII[:2],
        n_textons=[2],
        n_samples=[99],
        **SPECTRAL,
    ),
    "forest": forest,
    "thinning": calling(
        sedge.non_max_suppression,
        lambda d: [d.edges(), d(None, d.random.uniform(-6.3, 6.3, d.shape))],
        radius=[0, 1, 4, 100],
        border=[0, 5, 999],
    ),
    "thinning-unchecked": calling(
        lambda edges: sedge.non_max_suppression(edges, check_input=False).shape,
        lambda d: [np.where(d.plane() > 0.9, d(np.nan, np.inf, -1, 3e38), d.plane())],
    ),
    "orientation": calling(
        sedge.edge_orientation, lambda d: [d.edges()], radius=[0, 4, 100]
    ),
    "boundary-scores": calling(
        metrics.boundary_scores,
        lambda d: [[d.annotations()], [d.edges()]],
        n_thresholds=[1, 5, 64, 65, 255],
        nms=[True, False],
        **MATCHING,
    ),
    "human-scores": calling(
        metrics.human_boundary_scores,
        lambda d: [[d.annotations() + d.annotations()]],
        **MATCHING,
    ),
    "matches": calling(
        metrics.match_boundaries,
        lambda d: [d.annotations(), d.edges()],
        threshold=[0, 0.2, 1],
        thin=[True, False],
        **MATCHING,
    ),
    "region-scores": calling(
        metrics.region_scores,
        lambda d: [[sedge.Regions(d.labels())], [d(d.ucm(), [d.labels()])]],
        n_thresholds=[1, 7, 99],
    ),
    "hierarchy": calling(
        segmentation.ultrametric_contour_map,
        lambda d: [d(d.edges(), np.dstack([d.plane() / 2 for _ in range(8)]))],
        globalize=[True, False],
        max_gap=[0, 1, 20, 99],
    ),
    "superpixels": calling(
        lambda image, edges, **p: segmentation.superpixels(image, edges=edges, **p),
        lambda d: [d(d.holed_image(), d.image(5)), d.edges()],
        n_segments=[1, 2, 30, 5000],
        compactness=[0, 1, 100],
    ),
    "boxes": calling(
        proposals.edge_boxes,
        lambda d: [d.edges()],
        max_boxes=[1, 50],
        min_area=[1, 30, 700],
        max_aspect=[1, 3, 100],
        min_strength=[0, 0.1],
        window_overlap=[0.1, 0.65],
        max_overlap=[0, 0.75, 1],
    ),
    "cut": calling(segmentation.cut, lambda d: [d.ucm()], threshold=[0, 0.1, 1]),
    "cut-to-count": calling(
        segmentation.cut, lambda d: [d.ucm()], n_regions=[1, 3, 99]
    ),
    "normalized-cut": calling(
        segmentation.normalized_cut, lambda d: [d.ucm()], n_regions=[2, 5]
    ),
    "small-regions": calling(
        segmentation.merge_small_regions, lambda d: [d.ucm()], min_area=[0, 4]
    ),
    "scribbles": calling(
        segmentation.segment_from_scribbles, lambda d: [d.ucm(), d.labels()]
    ),
    "level-lines": calling(
        curves.meaningful_boundaries,
        lambda d: [d.holed_image()],
        epsilon=[1, 1e30],
        maximal=[True, False],
    ),
    "edgelets": calling(
        curves.meaningful_edgelets,
        lambda d: [d.holed_image()],
        features=["gradient", ("prior", "texture")],
        epsilon=[1, 1e4],
        n_samples=[2000],
    ),
    "long-edgelets": calling(
        lambda image, **p: curves.meaningful_edgelets(image, length=15, **p),
        lambda d: [np.tile(d.holed_image(), (1, 2, 1))],
        features=[("prior", "gradient", "texture")],
        epsilon=[1, 1e4],
        n_samples=[2000],
    ),
    "segments": calling(
        curves.line_segments,
        lambda d: [d.holed_image()],
        sigma=[0.5, 1, 9],
        threshold=[1e-6, 0.08],
        min_length=[2, 15],
        min_straightness=[1, 100],
        tolerance=[0.1, 1, 9],
        epsilon=[None, 1],
    ),
    "segments-of-edges": calling(
        lambda edges, **p: curves.line_segments(edges=edges, **p),
        lambda d: [d.edges()],
        min_length=[2, 15],
        min_straightness=[1, 100],
    ),
    "linking": calling(
        curves.link_edges,
        lambda d: [d.edges()],
        threshold=[0, 0.2],
        min_length=[0, 5],
    ),
    "drawing": drawing,
    "cues": calling(
        features.boundary_cues, lambda d: [d.image()], radii=RADII, textons=[2, 33]
    ),
    "cues-at": calling(
        features.boundary_cues_at, lambda d: [d.image(), *d.points()], radii=RADII
    ),
    "half-disc": calling(
        features.half_disc_gradient,
        lambda d: [levels(d)],
        radius=[1, 2.5, 17, 63],
        **HISTOGRAMS,
    ),
    "half-disc-at": calling(
        features.half_disc_gradient_at,
        lambda d: [levels(d), *d.points()],
        radii=[*RADII, (63,)],
        **HISTOGRAMS,
    ),
    "energy": calling(
        features.oriented_energy, lambda d: [d.image()], sigma=[0.7, 2.1, 50]
    ),
    "fit pixels": fitting_pixels,
    "lab": calling(features.lab_levels, lambda d: [d.image()]),
    "textons": calling(features.texton_map, lambda d: [d.image()], textons=[2, 17, 64]),
    "spectral": calling(
        features.spectral_boundaries, lambda d: [d.edges()], **SPECTRAL
    ),
}


def is_refusal(result):
    return isinstance(result, str)


@pytest.mark.parametrize("name", ENTRIES)
def test_layout_and_scratch_memory_change_nothing(name, models, outcome):
    n_accepted = seed = 0
    while n_accepted < N_TRIALS:
        draw = Draw([seed, *name.encode()])
        function, args, kwargs = ENTRIES[name](draw, models)
        case = f"seed {seed}, shape {draw.shape}, {kwargs}"
        expected = outcome(function, args, kwargs)
        vectors = draw(*_dispatch.AVAILABLE)
        result = outcome(function, draw.awkward(args), kwargs, vectors, rubbish=255)
        assert_equal(result, expected, case)
        n_accepted += not is_refusal(result)
        seed += 1
        assert seed < 20 * N_TRIALS, f"Nearly everything is {result}"


def damaged(value, draw):
    """Change one part of a model's state, however deep it lies."""
    if isinstance(value, dict | list) and value:
        key = draw(*(value if isinstance(value, dict) else range(len(value))))
        value[key] = damaged(value[key], draw)
    elif hasattr(value, "get_params"):
        names = [name for name in vars(value) if name.endswith("_")]
        name = draw(*names * 8, *vars(value))
        setattr(value, name, damaged(getattr(value, name), draw))
    elif isinstance(value, np.ndarray) and value.size and value.ndim:
        if draw(True, False, False):
            wide = np.repeat(value, 2, axis=-1)
            return draw(value[1:], value[:0], value[..., 1:], wide, value.astype("i8"))
        if value.dtype.kind in "iu":
            limits, most = np.iinfo(value.dtype), int(value.max())
            wrong = [0, 1, limits.min, limits.max, most, min(most + 1, limits.max)]
        else:
            wrong = [0, -1, 1e-45, 3e38, -3e38, np.nan]
        value = value.copy()
        value.flat[draw(0, -1, *draw.random.integers(value.size, size=2))] = draw(
            *wrong
        )
    else:
        return draw(*EXTREMES, True, [], [1e9], {})
    return value


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name",
    [
        *("se", "tokens", "pixels", "objects", "pb", "gpb", "second-moment"),
        *("refined", "forest"),
    ],
)
def test_damaged_state_is_refused_or_harmless(name, models, outcome, photo):
    intact = pickle.dumps(models[name])
    image, table = photo[40:75, 60:97], np.linspace(-1, 2, 30).reshape(10, 3)

    def use(stored):
        model = pickle.loads(stored)
        return model.predict(table) if name == "forest" else model.predict([image])[0]

    n_refused = 0
    for seed in range(10 * N_TRIALS):
        draw = Draw([seed, *name.encode()])
        stored = pickle.dumps(damaged(pickle.loads(intact), draw))
        result = outcome(use, [stored], {}, draw(*_dispatch.AVAILABLE))
        n_refused += is_refusal(result)
        if not is_refusal(result):
            assert len(result) == len(table if name == "forest" else image), seed
    assert 0 < n_refused < 10 * N_TRIALS

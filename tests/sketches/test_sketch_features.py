"""SketchFeatures as its users meet it."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import sedge
from sedge import Raster, SketchFeatures
from sedge.curves import Curves

SHAPES = {
    "house": [(9, 1), (4, 1), (0, 5), (4, 9), (9, 9), (9, 1)],
    "zed": [(0, 0), (0, 9), (9, 0), (9, 9)],
    "cross": [(0, 5), (9, 5), (5, 5), (5, 0), (5, 9)],
}


def draw(points, side=150, width=2):
    image = Image.new("L", (4 * side, 4 * side), 255)
    corners = (np.array(points)[:, ::-1] + 2) * 4 * side / 13
    ImageDraw.Draw(image).line(corners.ravel().tolist(), 0, 4 * width, "curve")
    return np.array(image.reduce(4))


RANDOM = np.random.default_rng(0)
CLASSES = list(SHAPES) * 4
DRAWINGS = [
    draw(SHAPES[name] + RANDOM.normal(0, 0.3, np.shape(SHAPES[name])))
    for name in CLASSES
]
HOUSE = draw(SHAPES["house"])
INK = 255 - HOUSE


def small(encoding="fisher", **parameters):
    sizes = {"n_words": 8, "n_components": 12, "random_state": 0}
    return SketchFeatures(encoding, **sizes | parameters)


@pytest.fixture(scope="module")
def fisher():
    return small().fit(DRAWINGS[:6])


@pytest.fixture(scope="module", params=["fisher", "bag"])
def model(request):
    return small(request.param).fit(DRAWINGS[:3])


def similarity(model, drawing, other=HOUSE):
    first, second = model.transform([drawing, other])
    return first @ second


def on_transparency(colour):
    return np.dstack([*(np.full_like(INK, value) for value in colour), INK])


def with_corner(image, value):
    image = image.copy()
    image[:12, :12] = value
    return image


SAME = {
    "light on dark": INK,
    "edge map": INK / np.float32(255),
    "faint": 0.9 - INK * 1e-4,
    "float to 255": HOUSE.astype(float),
    "float16": HOUSE.astype(np.float16),
    "12 bits": HOUSE.astype(">u2") * 16,
    "signed": HOUSE.astype(np.int16) - 128,
    "int64 with an offset": HOUSE.astype(np.int64) + 10**12,
    "moved": np.pad(HOUSE, [(300, 7), (0, 90)], constant_values=255),
    "cropped tight": HOUSE[np.ix_(INK.any(axis=1), INK.any(axis=0))],
    "yellow": np.dstack([HOUSE | 255, HOUSE | 255, HOUSE]),
    "opaque": np.dstack([HOUSE, HOUSE, HOUSE, HOUSE | 255]),
    "black on transparency": on_transparency([0, 0, 0]),
    "white on transparency": on_transparency([255, 255, 255]),
    "red on transparency": on_transparency([255, 0, 0]),
    "grey and alpha": on_transparency([0]),
    "float on transparency": on_transparency([0, 0, 0]) / 255,
    "int64 on transparency": on_transparency([0, 0, 0]).astype(np.int64),
    "Pillow": Image.fromarray(HOUSE),
    "Pillow palette": Image.fromarray(HOUSE).convert("P"),
    "Pillow RGBA": Image.fromarray(on_transparency([0, 0, 255])),
    "NaN": with_corner(HOUSE / 255, np.nan),
    "masked": np.ma.masked_equal(with_corner(HOUSE.astype(int), -9999), -9999),
    "range": Raster(with_corner(HOUSE.astype(int), 9999), value_range=(0, 255)),
    "TIFF's alpha": Raster(on_transparency([0]), bands=("grey", "alpha-or-data")),
}


@pytest.mark.parametrize("kind", SAME)
def test_storage_does_not_matter(fisher, kind):
    assert similarity(fisher, SAME[kind]) > 0.999


def photographed(image):
    rows, columns = np.indices(image.shape) / len(image)
    light = 0.9 - 0.3 * rows - 0.4 * (columns - 0.4) ** 2
    noise = np.random.default_rng(0).normal(0, 4, image.shape)
    return (100 + 0.6 * image) * light + noise


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=40)
    return Image.open(file)


def with_dust(image):
    image = np.pad(image, 100, constant_values=255)
    image[3, 5] = image[-2, -9] = 0
    return image


ALIKE = {
    "large": lambda: draw(SHAPES["house"], 500),
    "thick pen": lambda: draw(SHAPES["house"], width=5),
    "binary": lambda: HOUSE > 127,
    "no-data paper": lambda: Raster(INK, nodata=0),
    "photographed": lambda: photographed(np.pad(HOUSE, 60, constant_values=255)),
    "JPEG": lambda: as_jpeg(HOUSE),
    "dust": lambda: with_dust(HOUSE),
    "curves": lambda: Curves([SHAPES["house"]], (10, 10)),
    "curves outside": lambda: Curves([np.multiply(SHAPES["house"], 1e5) - 7], (1, 1)),
}


@pytest.mark.parametrize("kind", ALIKE)
def test_medium_matters_less_than_the_hand(fisher, kind):
    redrawn = max(similarity(fisher, other) for other in DRAWINGS[::3])
    assert similarity(fisher, ALIKE[kind]()) > redrawn


def test_thumbnails_are_nearest_to_their_own_class(fisher):
    thumbnails = fisher.transform([draw(points, 28, 1) for points in SHAPES.values()])
    nearest = (thumbnails @ fisher.transform(DRAWINGS).T).argmax(axis=1)
    assert [CLASSES[index] for index in nearest] == list(SHAPES)


def test_filled_shape_is_ink_even_if_it_covers_most_of_the_image(fisher):
    disc = np.hypot(*np.ogrid[-50:51, -50:51]) < 45
    assert disc.mean() > 0.5
    assert similarity(fisher, disc, np.pad(disc, 100)) > 0.999


def test_stretch_removes_proportions():
    wide = Curves([np.multiply(SHAPES["house"], (1, 2))], (10, 20))
    kept, removed = (small(stretch=s).fit(DRAWINGS[:3]) for s in (0, 1))
    assert similarity(kept, wide) < 0.6 < 0.8 < similarity(removed, wide)


def test_power_damps_large_features(model):
    plain = clone(model).set_params(power=1).fit(DRAWINGS[:3]).transform([HOUSE])
    damped = model.transform([HOUSE])
    assert_allclose(damped * abs(damped), plain / abs(plain).sum(), atol=1e-4)


def test_weak_curves_count_less(fisher):
    curves = Curves([SHAPES["house"], [(4, 2), (8, 8)]], (10, 10))
    alone, equal = curves[:1], similarity(fisher, curves, curves[:1])
    curves.strength = [1, 0.01]
    assert similarity(fisher, curves, alone) > equal + 0.2


def test_blank_drawings_give_zeros(model):
    blanks = [
        np.full((20, 30), 255, np.uint8),
        np.zeros((1, 1)),
        np.full((5, 5), np.nan),
        np.zeros((9, 9, 4)),
        Image.new("RGBA", (9, 9)),
        Curves([], (9, 9)),
    ]
    table = model.transform([*blanks, HOUSE])
    assert not table[:-1].any()
    assert table[-1].any()


def test_dots_and_lines_give_rows_of_unit_length(model):
    line = np.zeros((1, 5000))
    line[0, 2000:4000] = 1
    dot = Curves([[(3, 3)]], (9, 9))
    table = model.transform([line, line.T, dot, np.eye(3), Curves([np.eye(2)], (2, 2))])
    assert table.dtype == np.float32
    assert_allclose(np.linalg.norm(table, axis=1), 1, rtol=1e-5)


def test_stacks_iterators_and_threads_give_the_same(model):
    expected = model.transform(DRAWINGS[:3])
    assert_array_equal(model.transform(np.stack(DRAWINGS[:3])), expected)
    assert_array_equal(model.transform(iter(DRAWINGS[:3])), expected)
    threaded = clone(model).set_params(n_jobs=2)
    assert_allclose(threaded.fit_transform(DRAWINGS[:3]), expected, atol=1e-3)
    reseeded = clone(model).set_params(random_state=1).fit(DRAWINGS[:3])
    assert not np.allclose(reseeded.means_, model.means_)


def test_search_over_a_pipeline():
    pipeline = make_pipeline(small(), LinearSVC())
    grid = {"sketchfeatures__encoding": ["fisher", "bag"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    assert search.fit(DRAWINGS, CLASSES).best_score_ == 1
    assert search.predict([Curves([SHAPES["zed"]], (10, 10))]) == ["zed"]


def test_columns_have_names(model):
    pytest.importorskip("pandas")
    framing = pickle.loads(pickle.dumps(model)).set_output(transform="pandas")
    names = framing.transform([HOUSE]).columns
    assert names.is_unique
    assert names[-1] == ("word7" if model.encoding == "bag" else "word7_width_column")


def test_stored_model_is_the_same_and_parameters_wait_for_fit(model, tmp_path):
    sedge.save(model, tmp_path / "model.npz")
    for copy in sedge.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert copy.get_params() == model.get_params()
        copy.set_params(n_orientations=8, power=1, stretch=0, encoding="bag")
        assert_array_equal(copy.transform([HOUSE]), model.transform([HOUSE]))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("means_", lambda value: value[:, 1:]),
        ("means_", lambda value: value * np.nan),
        ("variances_", lambda value: value * 0),
        ("weights_", lambda value: -value),
        ("components_", lambda value: None),
        ("descriptor_mean_", lambda value: value[1:]),
        ("settings_", lambda value: {}),
    ],
)
def test_damaged_state_is_refused(fisher, tmp_path, name, damage):
    damaged = pickle.loads(pickle.dumps(fisher))
    setattr(damaged, name, damage(getattr(fisher, name)))
    sedge.save(damaged, tmp_path / "model.npz")
    with pytest.raises(ValueError, match=f"cannot be restored: {name}"):
        sedge.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=name):
        damaged.transform([HOUSE])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (HOUSE, r"pass \[drawing\]"),
        (np.zeros((9, 9, 3)), r"pass \[drawing\]"),
        (Image.fromarray(HOUSE), r"pass \[drawing\]"),
        (Curves([SHAPES["zed"]], (10, 10)), r"pass \[drawing\]"),
        ([], "X is empty"),
        ([HOUSE, "house.png"], r"X\[1\] must be an array of pixels"),
        ([[SHAPES["zed"], SHAPES["house"]]], "Pass strokes as"),
        ([np.array(SHAPES["zed"])], "Pass strokes as"),
        ([np.zeros((1, 28, 28))], "np.moveaxis"),
        ([np.zeros((0, 5))], "no empty axis"),
        ([with_corner(HOUSE / 255, np.inf)], r"X\[0\] contains NaN, infinity"),
        ([np.broadcast_to(np.uint8(0), (20_000, 20_000))], "takes at most"),
    ],
)
def test_bad_input_is_refused(fisher, X, message):
    with pytest.raises(ValueError, match=message):
        fisher.transform(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("encoding", "vlad"),
        ("n_words", 0),
        ("n_components", 0.5),
        ("n_orientations", 1),
        ("patch_sizes", 0.3),
        ("patch_sizes", (32,)),
        ("stretch", 2),
        ("power", 0),
        ("n_jobs", 0),
        ("random_state", "seed"),
    ],
)
def test_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        small(**{name: value}).fit([HOUSE])


def test_fit_on_blank_drawings_is_refused_and_leaves_no_state():
    model = small()
    with pytest.raises(ValueError, match="0 patches with ink"):
        model.fit([np.zeros((9, 9))])
    with pytest.raises(NotFittedError):
        model.transform([HOUSE])


def test_real_sketches_are_recognised(data_dir):
    folders = sorted((data_dir / "tuberlin40" / "train").iterdir())[:8]
    paths = [path for folder in folders for path in sorted(folder.iterdir())[:24]]
    drawings = [sedge.io.read_raster(path) for path in paths]
    classes = [path.parent.name for path in paths]
    model = make_pipeline(SketchFeatures(random_state=0), LinearSVC())
    model.fit(drawings[::2], classes[::2])
    assert model.score(drawings[1::2], classes[1::2]) > 0.85

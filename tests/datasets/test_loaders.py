import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import joblib
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import loadmat, savemat
from sklearn.model_selection import GridSearchCV, train_test_split

import sedge
from sedge import io
from sedge.datasets import FileSequence, load_bsds500, load_folder


def mask(index=0, shape=(40, 56)):
    labels = np.zeros(shape, np.uint8)
    labels[4 : 22 + index, 6:26] = 200
    return labels


@pytest.fixture
def root(tmp_path):
    for name in ["images", "labels", "depth"]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "Thumbs.db").touch()
    for index in range(6):
        labels = mask(index, (40, 56 + index))
        io.write_image(tmp_path / f"images/{index}.png", np.dstack([labels] * 3))
        io.write_labels(tmp_path / f"labels/{index}.tif", labels)
        io.write_image(tmp_path / f"depth/{index}.png", labels.astype(np.uint16) * 10)
    return tmp_path


def test_images_bands_and_labels_belong_together(root):
    X, y = load_folder(
        root / "images", str(root / "labels"), bands=root / "depth", unlabelled=0
    )
    assert len(X) == len(y) == 6
    for image, [annotation] in zip(X, y, strict=True):
        assert_array_equal(
            image[10, 10], np.array([51400] * 3 + [2000], np.uint16), strict=True
        )
        assert_array_equal(image[..., 3] == 0, annotation.ignore)


def test_nodata_and_depth_are_declared(root):
    X, _ = load_folder(
        root / "images", root / "labels", depth=root / "depth", nodata=200
    )
    assert X[0].bands == ("red", "green", "blue", "depth")
    assert X[0].nodata == 51400
    assert_array_equal(X[0].find_missing(), mask() == 200)


def test_selections_read_nothing(root):
    X, y = load_folder(root / "images", root / "labels")
    (root / "images/0.png").unlink()
    parts = train_test_split(X, y, test_size=2, shuffle=False)
    assert all(isinstance(part, FileSequence) for part in parts)
    assert (parts[0] + parts[1]).names == X.names
    assert X[[5, 1]].names == X[::-4].names == X[np.arange(6) % 4 == 1].names[::-1]
    assert pickle.loads(pickle.dumps(X))[np.int64(-1)].shape == (40, 61, 3)
    with pytest.raises(IndexError):
        X[6]


def test_grid_search_over_files(root):
    X, y = load_folder(root / "images", root / "labels")
    search = GridSearchCV(
        sedge.GradientDetector(), {"sigma": [1, 2]}, cv=2, error_score="raise"
    )
    expected = search.fit(list(X), list(y)).best_score_
    assert search.fit(X, y).best_score_ == expected > 0


def test_faults_are_named_before_any_pixel_is_read(root):
    io.write_labels(root / "labels/4.tif", mask())
    with pytest.raises(
        ValueError, match=r"4\.tif is 56 x 40 pixels, but .*4\.png is 60 x 40"
    ):
        load_folder(root / "images", root / "labels")
    with pytest.raises(ValueError, match="past the limit"):
        load_folder(root / "images", root / "labels", max_pixels=100)
    (root / "labels/4.tif").unlink()
    with pytest.raises(ValueError, match=r"no partner.*4\.png"):
        load_folder(root / "images", root / "labels")


def test_labels_of_which_none_pairs_are_told_of_the_suffix(root):
    (root / "some").mkdir()
    io.write_labels(root / "some/3_cp_masks.tif", mask())
    with pytest.raises(ValueError, match=r"no partner.*--label-suffix"):
        load_folder(root / "images", root / "some", skip_unlabelled=True)


def test_each_label_folder_is_an_annotator(root):
    (root / "depth/0.png").unlink()
    _, y = load_folder(root / "images", [root / "labels", root / "depth"])
    assert [len(item) for item in y] == [1, 2, 2, 2, 2, 2]


def test_stacks_pair_page_by_page(tmp_path):
    pages = [mask(index) for index in range(5)]
    io.write_pages(tmp_path / "volume.tif", pages)
    io.write_pages(tmp_path / "truth.tif", pages)
    X, y = load_folder(tmp_path / "volume.tif", tmp_path / "truth.tif")
    assert_array_equal([item[0].array * 200 for item in y], list(X))
    assert X.names[4].endswith("volume.tif, page 4")
    io.write_pages(tmp_path / "truth.tif", pages[:4])
    with pytest.raises(ValueError, match="has 4 page"):
        load_folder(tmp_path / "volume.tif", tmp_path / "truth.tif")


def test_a_long_stack_can_be_shared_by_threads_and_pickled(tmp_path):
    pages = np.random.default_rng(0).integers(0, 256, (70, 9, 9), dtype=np.uint8)
    for name in ["x.tif", "y.tif"]:
        io.write_pages(tmp_path / name, pages)
    X, _ = load_folder(tmp_path / "x.tif", tmp_path / "y.tif")
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(X.__getitem__, range(70))), pages)
    assert_array_equal(list(pickle.loads(pickle.dumps(X))), pages)


def save_rotated(root, name, orientation, drawn_on):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image, label = root / f"x/{name}.png", root / f"y/{name}.png"
    for path in [image, label]:
        path.parent.mkdir(exist_ok=True)
    Image.fromarray(mask()).save(image, exif=exif)
    if drawn_on == "tagged":
        Image.fromarray(mask()).save(label, exif=exif)
    else:
        io.write_image(label, mask() if drawn_on == "stored" else io.read_image(image))


@pytest.mark.parametrize("drawn_on", ["upright", "stored", "tagged"])
def test_labels_and_bands_stay_aligned_under_exif_rotation(tmp_path, drawn_on):
    for orientation in range(1, 9):
        save_rotated(tmp_path, orientation, orientation, drawn_on)
    with warnings.catch_warnings(action="error"):
        X, y = load_folder(tmp_path / "x", tmp_path / "y", bands=tmp_path / "y")
    for image, [annotation] in zip(X, y, strict=True):
        assert_array_equal(image[..., 0], annotation.array * 200)
        assert_array_equal(image[..., 0], image[..., 1])


def test_a_half_turn_alone_is_ambiguous(tmp_path):
    save_rotated(tmp_path, "a", 3, "stored")
    with pytest.raises(ValueError, match="as_stored"):
        load_folder(tmp_path / "x", tmp_path / "y")
    X, y = load_folder(tmp_path / "x", tmp_path / "y", as_stored=True)
    assert_array_equal(X[0], y[0][0].array * 200)


@pytest.mark.parametrize("start", ["", "BSR", "BSR/BSDS500", "BSR/BSDS500/data"])
def test_bsds500_from_any_of_its_folders(tmp_path, start):
    data = tmp_path / "BSR/BSDS500/data"
    for split, names in [("train", ["2", "10"]), ("val", ["1"])]:
        for folder in ["images", "groundTruth"]:
            (data / folder / split).mkdir(parents=True)
        for name in names:
            labels = mask(shape=(40, 50 + int(name)))
            io.write_image(data / f"images/{split}/{name}.jpg", np.dstack([labels] * 3))
            savemat(
                data / f"groundTruth/{split}/{name}.mat",
                {"groundTruth": [{"Segmentation": labels}] * 2},
            )
    X, y = load_bsds500(tmp_path / start, "trainval")
    assert (
        [image.shape[1] for image in X]
        == [item[1].shape[1] for item in y]
        == [60, 52, 51]
    )


def test_bsds500_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match="data/groundTruth"):
        load_bsds500(tmp_path)
    with pytest.raises(ValueError, match="split must be"):
        load_bsds500(tmp_path, "validation")


def test_real_bsds500_regions_give_the_stored_boundaries(data_dir):
    X, y = load_bsds500(data_dir / "BSDS500", "val", n_images=1)
    stored = loadmat(
        data_dir / "BSDS500/data/groundTruth/val/101085.mat", simplify_cells=True
    )
    assert X[0].shape == (481, 321, 3)
    for ours, theirs in zip(y[0], stored["groundTruth"], strict=True):
        assert_array_equal(ours.boundaries(), theirs["Boundaries"])


def test_a_cache_key_changes_with_the_files(tmp_path):
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
        sedge.io.write_image(tmp_path / name / "a.png", np.zeros((9, 9), np.uint8))
    _, y = sedge.datasets.load_folder(tmp_path / "images", tmp_path / "labels")
    before = joblib.hash(y)
    assert joblib.hash(y) == before
    sedge.io.write_image(tmp_path / "labels" / "a.png", np.tri(9, dtype=np.uint8))
    assert joblib.hash(y) != before


@pytest.mark.parametrize(
    ("label", "suffix"), [("{}_masks.tif", "_masks"), ("{}.PNG", ".png")]
)
def test_images_beside_their_masks(tmp_path, label, suffix):
    for index, name in enumerate(["a", "a_b"]):
        io.write_image(tmp_path / f"{name}.tif", mask(index))
        io.write_labels(tmp_path / label.format(name), mask(index))
    X, y = load_folder(tmp_path, tmp_path, label_suffix=suffix)
    assert_array_equal(list(X), [mask(0), mask(1)])
    assert_array_equal([regions.array * 200 for [regions] in y], list(X))
    with pytest.raises(ValueError, match=r"both sides.*label_suffix"):
        load_folder(tmp_path, tmp_path)
    with pytest.raises(ValueError, match="ends in '_gt'"):
        load_folder(tmp_path, tmp_path, label_suffix="_gt")


def test_a_folder_with_one_image_labelled(root):
    (root / "some").mkdir()
    (root / "labels/3.tif").rename(root / "some/3_mask.tif")
    X, _ = load_folder(root / "images", root / "some", skip_unlabelled=True)
    assert X.paths == [(root / "images/3.png",)]
    assert len(X.skipped) == 5
    io.write_labels(root / "some/9_mask.tif", mask())
    with pytest.raises(ValueError, match=r"no partner.*9_mask"):
        load_folder(root / "images", root / "some", skip_unlabelled=True)
    options = {"skip_unlabelled": True, "allow_extra": True}
    assert len(load_folder(root / "images", root / "some", **options)[0]) == 1


@pytest.mark.parametrize(
    ("east", "pixel", "epsg", "message"),
    [
        (1, 10, 32633, None),
        (150, 10, 32633, "15.0 pixels off"),
        (0, 20, 32633, "56.0 pixels off"),
        (0, 10, 32632, "EPSG:32632"),
    ],
)
def test_geotiffs_must_cover_the_same_ground(tmp_path, east, pixel, epsg, message):
    def save(name, east, pixel, epsg):
        tags = [
            (33550, "d", 3, (pixel, pixel, 0)),
            (33922, "d", 6, (0, 0, 0, 3e5 + east, 6e6, 0)),
            (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, epsg)),
        ]
        tifffile.imwrite(tmp_path / name, mask(), extratags=tags)
        return tmp_path / name

    image, other = save("x.tif", 0, 10, 32633), save("y.tif", east, pixel, epsg)
    for read in (load_folder, lambda a, b: list(io.read_aligned(a, [b]))):
        with pytest.raises(ValueError, match=message) if message else nullcontext():
            assert read(image, other)


def test_an_image_with_declared_facts_still_serves_as_an_array(tmp_path):
    pixels = mask().astype(np.int16) - 200
    tifffile.imwrite(tmp_path / "x.tif", pixels, extratags=[(42113, "s", 0, "-200")])
    io.write_labels(tmp_path / "y.png", mask())
    image = pickle.loads(pickle.dumps(load_folder(*sorted(tmp_path.iterdir()))[0][0]))
    assert isinstance(image, sedge.Raster)
    assert_array_equal(image.find_missing(), mask() == 0)
    for use in (
        lambda a: a[3:9, ::2],
        lambda a: 1 - a / 2,
        lambda a: a == 0,
        lambda a: np.array(Image.fromarray(a)),
        lambda a: a.astype(float).T,
        lambda a: np.stack([a, np.abs(a)]),
        lambda a: np.percentile(a, 90) + a.max() + len(a),
    ):
        assert_array_equal(use(image), use(pixels), strict=True)


def test_a_tiff_s_alpha_needs_a_word_unless_it_is_opaque(tmp_path):
    image, labels = tmp_path / "x.tif", tmp_path / "y.png"
    io.write_labels(labels, mask())
    tifffile.imwrite(image, np.dstack([mask()] * 3 + [mask() | 255]))
    assert load_folder(image, labels)[0][0].shape[2] == 3
    tifffile.imwrite(image, np.dstack([mask(5)] * 3 + [mask()]))
    with pytest.raises(ValueError, match="alpha='data'"):
        load_folder(image, labels)[0][0]
    assert_array_equal(load_folder(image, labels, alpha="data")[0][0][..., 3], mask())
    cut_out = load_folder(image, labels, alpha="transparency")[0][0]
    assert_array_equal(cut_out.missing, mask() == 0)


def test_class_maps_keep_their_values(root):
    classes = np.where(mask(), 300, 7).astype(np.uint16)
    classes[-1] = 9
    io.write_labels(root / "y.png", classes)
    _, y = load_folder(
        root / "images/0.png", root / "y.png", kind="classes", unlabelled=9
    )
    assert_array_equal(y[0].filled(9), classes)
    assert_array_equal(y[0].mask, classes == 9)
    io.write_image(root / "y.png", np.dstack([0 * mask(), 0 * mask(), mask()]))
    _, y = load_folder(root / "images/0.png", root / "y.png", kind="classes")
    assert_array_equal(np.unique(y[0]), [0, 0x10000C8])


@pytest.mark.parametrize(
    ("name", "place", "remedy"),
    [("a.xml", "other/a.xml", "COCO"), ("0.txt", "other", "COCO")],
)
def test_labels_in_other_formats_get_a_remedy(root, name, place, remedy):
    (root / "other").mkdir()
    (root / "other" / name).touch()
    with pytest.raises(ValueError, match=remedy):
        load_folder(root / "images", root / place)

"""labelme's and COCO's JSON."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from PIL import Image
from skimage.draw import polygon2mask

from sedge import Boundaries, Regions, io
from sedge.datasets import load_folder
from sedge.io._labels._coco import _decode_runs, _fill_polygon
from sedge.metrics import boundary_scores

SIZE = 48, 64
ROWS, COLUMNS = np.indices(SIZE)


@pytest.fixture(autouse=True)
def in_a_folder_of_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for name in "abc":
        io.write_image(f"images/{name}.png", np.zeros(SIZE, np.uint8))


def box(left, top, right, bottom):
    return (left <= COLUMNS) & (right > COLUMNS) & (top <= ROWS) & (bottom > ROWS)


def shape(shape_type, points, label="cat", **more):
    return {"label": label, "shape_type": shape_type, "points": points, **more}


def labelme(*shapes, name="a", **fields):
    document = {"imagePath": f"..\\images\\{name}.png", "shapes": shapes}
    document |= {"imageHeight": SIZE[0], "imageWidth": SIZE[1]} | fields
    path = Path(f"images/{name}.json")
    path.write_text(json.dumps(document))
    return path


def square(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def coco(*annotations, names=("a.png",), path="coco.json"):
    images = [
        {"id": index, "file_name": name, "height": SIZE[0], "width": SIZE[1]}
        for index, name in enumerate(names)
    ]
    records = [{"image_id": 0, "category_id": 7} | each for each in annotations]
    categories = [{"id": 7, "name": "cat"}, {"id": 0, "name": "dog"}]
    document = {"images": images, "annotations": records, "categories": categories}
    Path(path).write_text(json.dumps(document))
    return path


def runs_of(mask):
    limits = np.flatnonzero(
        np.diff(mask.ravel("F"), prepend=False, append=~mask[-1, -1])
    )
    return {"size": list(mask.shape), "counts": np.diff(limits, prepend=0).tolist()}


def test_each_type_of_labelme_area():
    Image.fromarray(np.ones((11, 21), np.uint8)).save("mask.png")
    picture = base64.b64encode(Path("mask.png").read_bytes()).decode()
    corners = [[10, 5], [30, 5], [30, 15], [10, 15]]
    for drawn in [
        shape("polygon", corners),
        shape(None, corners),
        shape("oriented_rectangle", corners),
        shape("rectangle", [[30, 5], [10, 15]]),
        shape("rectangle", corners),
        shape("mask", [[10, 5], [30, 15]], mask=picture),
    ]:
        assert_array_equal(io.read_labels(labelme(drawn)), box(10, 5, 31, 16))
    disc = io.read_labels(labelme(shape("circle", [[5, 20], [5, 32]])))
    radii = np.hypot(ROWS - 20, COLUMNS - 5)
    assert disc[radii < 12].all() and not disc[radii > 13].any()


def test_labelme_groups_reserved_labels_and_key_points():
    def strip(left, label="cat", **more):
        return shape("rectangle", [[left, 0], [left + 11, 47]], label, **more)

    path = labelme(
        strip(0, group_id=0),
        strip(12, group_id=0),
        strip(24),
        strip(36),
        strip(40, "_background_"),
        strip(52, "__ignore__"),
        shape("point", [[3, 3]], "nose"),
    )
    [regions] = io.read_annotations(path)
    assert_array_equal(np.flatnonzero(regions.boundaries()[20]), [23, 35, 39])
    assert_array_equal(regions.ignore, COLUMNS >= 52)
    assert_array_equal(io.read_annotations(path, unlabelled=0)[0].ignore, COLUMNS >= 40)


def test_labelme_lines_are_boundaries():
    line = shape("linestrip", [[0, 40], [30, 40], [63, 40]])
    path = labelme(line, shape("rectangle", [[10, 5], [29, 24]]))
    [drawing] = io.read_annotations(path)
    assert isinstance(drawing, Boundaries)
    outline = Regions(box(10, 5, 30, 25)).boundaries()
    assert_array_equal(drawing.array, outline | (ROWS == 40))
    with pytest.raises(ValueError, match="open lines"):
        io.read_annotations(path, kind="regions")


def test_a_polygon_around_a_crack_gives_its_centre_line():
    path = labelme(shape("rectangle", [[0, 20], [63, 24]]))
    lines = io.read_annotations(path, kind="boundaries")[0].boundaries()
    assert_array_equal(np.flatnonzero(lines[:, 30]), [22])


def test_an_early_labelme_file_takes_the_size_of_its_image():
    path = labelme(imageHeight=None, imageWidth=None)
    assert io.read_annotations(path)[0].shape == SIZE


@pytest.mark.parametrize(
    ("drawn", "message"),
    [
        (shape("cuboid", [[1, 1], [9, 9]]), "'cuboid', is unknown"),
        (shape("point", [[1, 1]]), "marked by a point"),
        (shape("polygon", [[1, 1], [9, 9]]), "three points"),
        (shape("polygon", [[1, 1], [9, 9], [1e12, 0]]), "far outside"),
        (shape("polygon", [[1, 1], [9, 9], [None, 0]]), "not numbers"),
        (shape("mask", [[1, 1], [9, 9]], mask=None), "wrong form"),
        ({"label": "cat"}, "no field 'points'"),
        (3, "wrong form"),
    ],
)
def test_bad_shapes_are_named(drawn, message):
    with pytest.raises(ValueError, match=rf"a\.json: .*{message}"):
        io.read_annotations(labelme(drawn))


def test_labelme_files_beside_some_of_their_images():
    corners = [[10, 5], [30, 25]]
    labelme(shape("rectangle", corners, "dog"), name="a")
    labelme(shape("rectangle", corners, "cat"), name="c")
    Path("images/settings.json").write_text("{}")
    with pytest.raises(ValueError, match=r"b\.png.*skip_unlabelled"):
        load_folder("images", "images")
    X, y = load_folder("images", "images", skip_unlabelled=True, kind="classes")
    assert [path.name for path in X.skipped] == ["b.png"]
    assert [y.class_names[classes[10, 20]] for classes in y] == ["dog", "cat"]
    Path("images/b.json").write_text('{"shapes": [')
    with pytest.raises(ValueError, match=r"Cannot read.*b\.json"):
        load_folder("images", "images", skip_unlabelled=True)


@given(arrays(float, (7, 2), elements=st.integers(-9, 40)))
def test_polygons_are_filled_as_by_scikit_image(points):
    # The offsets keep every side off the centres of the pixels.
    points = points + np.array([np.pi, np.e]) / 10
    expected = polygon2mask((24, 32), points[:, ::-1])
    assert_array_equal(_fill_polygon(points, (24, 32)), expected)


@given(arrays(bool, (5, 4)))
def test_run_lengths_give_back_their_mask(mask):
    window, part = _decode_runs(runs_of(mask), mask.shape)
    assert_array_equal(part, mask[window])
    assert part.sum() == mask.sum()


def test_each_form_of_coco_segmentation():
    mask = box(10, 5, 30, 45) | box(40, 10, 44, 12)
    for segmentation in [
        [square(10, 5, 30, 45), square(40, 10, 44, 12)],
        runs_of(mask),
        {
            "size": SIZE,
            "counts": "U?X180000000000000000000000000000000000000U?jNQB00000fm0",
        },  # by pycocotools 2.0.11
    ]:
        path = coco({"segmentation": segmentation})
        assert_array_equal(io.read_labels(path), 7 * mask)
        assert_array_equal(io.read_annotations(path)[0].segments(), mask)


def test_small_objects_stay_in_front_and_crowds_are_left_out():
    path = coco(
        {"segmentation": [square(10, 10, 20, 20)], "category_id": 0},
        {"segmentation": [square(0, 0, 40, 48)]},
        {"segmentation": runs_of(COLUMNS >= 30), "iscrowd": 1},
    )
    classes = io.read_labels(path)
    assert_array_equal(classes.mask, COLUMNS >= 40)
    assert_array_equal(classes.filled(7) == 0, box(10, 10, 20, 20))


def test_a_box_without_an_outline_is_left_out():
    drawn = {"segmentation": [square(0, 0, 9, 9)]}
    boxed = {"segmentation": [], "bbox": [20, 20, 19, 19]}
    assert_array_equal(io.read_labels(coco(drawn, boxed)).mask, box(20, 20, 40, 40))
    with pytest.raises(ValueError, match="boxes have no outlines"):
        io.read_annotations(coco(boxed))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"segmentation": {"size": SIZE, "counts": [5, 5]}}, "do not add up"),
        ({"segmentation": {"size": SIZE, "counts": "ü"}}, "damaged"),
        ({"segmentation": runs_of(box(1, 1, 5, 5).T)}, "has the size"),
        ({"segmentation": [square(0.1, 0.1, 0.5, 0.5)]}, "shares of the image"),
        ({"segmentation": [[1, 2, 3, 4, 5]]}, "pairs"),
        ({"segmentation": [square(1, 1, 5, 5)], "image_id": 9}, "image_id"),
        ({"segments_info": []}, "panoptic"),
    ],
)
def test_bad_coco_records_are_named(record, message):
    with pytest.raises(ValueError, match=rf"coco\.json.*{message}"):
        io.read_annotations(coco(record))


@pytest.mark.parametrize("place", ["images", "images/all.json"])
def test_coco_finds_its_images_whatever_the_slashes(place):
    names = "D:\\work\\images\\A.PNG", "other/a.png", "images/c.jpg", "gone.png"
    path = coco(
        {"segmentation": [square(0, 0, 9, 9)]}, names=names, path="images/all.json"
    )
    X, y = load_folder("images", place, skip_unlabelled=True)
    assert [paths[0].name for paths in X.paths] == ["a.png", "c.png"]
    assert [regions.array.sum() for [regions] in y] == [81, 0]
    assert not io.read_labels(path, image="other\\a.png").any()
    with pytest.raises(ValueError, match=r"4 images\. Choose one"):
        io.read_annotations(path)


def test_shapes_of_a_rotated_photograph():
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.new("L", SIZE[::-1]).save("images/a.png", exif=exif)
    corner = box(0, 0, 9, 9)
    drawn = labelme(shape("rectangle", [[0, 0], [8, 8]]))
    assert_array_equal(load_folder("images/a.png", drawn)[1][0][0].array, corner)
    path = coco({"segmentation": [square(0, 0, 9, 9)]})
    with pytest.raises(ValueError, match="as_stored"):
        load_folder("images/a.png", path)
    _, y = load_folder("images/a.png", path, as_stored=True)
    assert_array_equal(y[0][0].array, corner[::-1, ::-1])


@pytest.mark.parametrize(
    "option", [{"unlabelled": 255}, {"page": 1}, {"image": "z.png"}, {"max_pixels": 99}]
)
def test_options_that_shapes_cannot_obey_are_refused(option):
    with pytest.raises(ValueError, match=r"a\.json"):
        io.read_annotations(labelme(), **option)


def test_three_exports_of_the_same_labels_agree(data_dir):
    root = data_dir / "label-tools"
    palettes = load_folder(root / "labelme", root / "voc")[1]
    lines = [regions.boundaries() for [regions] in palettes]
    for labels in ("labelme", "coco", "coco/annotations.json"):
        y = load_folder(root / "labelme", root / labels)[1]
        assert boundary_scores(y, lines, tolerance=2).ods > 0.95


def test_an_object_under_a_later_one_keeps_its_outline():
    nucleus = shape("rectangle", [[20, 20], [29, 29]], "nucleus")
    cell = shape("rectangle", [[10, 10], [39, 39]], "cell")
    outlines = []
    for shapes in (cell, nucleus), (nucleus, cell), (nucleus, cell, cell):
        labelme(*shapes)
        outlines.append(io.read_annotations("images/a.json")[0].boundaries())
    assert outlines[0][19, 25]
    assert_array_equal(outlines[1:], [outlines[0]] * 2)


@pytest.mark.parametrize("corners", [[[0.1, 0.2], [0.8, 0.9]], [[90, 90], [120, 120]]])
def test_shapes_that_all_miss_the_image_are_refused(corners):
    labelme(shape("rectangle", corners))
    with pytest.raises(ValueError, match="in pixels of this image"):
        io.read_annotations("images/a.json")

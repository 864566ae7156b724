import csv
import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

import sedge
from sedge.cli._main import main

ROWS = np.indices((60, 80))[0]
LABELS = (ROWS // 20).astype(np.uint8)
EDGES = (200 * (ROWS == 19) + 130 * (ROWS == 50) + 60 * (ROWS == 39)).astype(np.uint8)
TWO_BANDS = np.dstack([~EDGES, EDGES]) / 255


def save(path, array):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix == ".mat":
        savemat(path, array if isinstance(array, dict) else {"result": array})
    elif path.suffix == ".tif":
        tifffile.imwrite(path, array, photometric="minisblack")
    else:
        Image.fromarray(array).save(path)


@pytest.fixture
def evaluate(tmp_path, capsys):
    """Save maps and truth by file name, and return the exit status and the output."""

    def run(maps, *options, truth=None):
        for folder, files in ("maps", maps), ("truth", truth or {"a.png": LABELS}):
            for name, array in files.items():
                save(tmp_path / folder / name, array)
        status = main(
            [
                "evaluate",
                tmp_path / "maps",
                tmp_path / "truth",
                "-q",
                "--json",
                *options,
            ]
        )
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else None, err

    return run


@pytest.mark.parametrize(
    ("name", "edges", "options"),
    [
        ("a.png", EDGES, []),
        ("a.png", np.dstack([EDGES] * 3), []),
        ("a.tif", EDGES * np.uint16(257), []),
        ("a.npy", EDGES[None] / np.float32(255), []),
        ("a.mat", EDGES / 255, []),
        ("a.npy", TWO_BANDS, ["--channels", "1"]),
        ("a.npy", TWO_BANDS[..., ::-1], ["--channels", "0"]),
        ("a.npy", np.moveaxis(TWO_BANDS, 2, 0), ["--axes", "CYX", "--channels", "1"]),
        ("a.mat", {"side": 0 * EDGES, "fused": EDGES}, ["--variable", "fused"]),
        ("a.png", ~EDGES, ["--invert"]),
        ("a.npy", 1 - EDGES / 255, ["--invert"]),
        ("a.npy", EDGES * 1.0, ["--max-value", "255"]),
        ("a.npy", 255.0 - EDGES, ["--max-value", "255", "--invert"]),
    ],
)
def test_every_format_gives_the_same_scores(evaluate, name, edges, options):
    scores, err = evaluate({name: edges}, "--n-thresholds", "4", *options)
    assert_allclose(scores["curve"]["recall"], [1, 0.5, 0.5, 0])
    assert_allclose(scores["curve"]["precision"], [2 / 3, 0.5, 1, 0])
    assert scores["per_image"][0]["name"] == name
    assert err == ""


def test_drawn_outlines_serve_as_truth(evaluate):
    drawing = np.isin(ROWS, [19, 39]) * np.uint8(255)
    scores, _ = evaluate({"a.png": EDGES}, truth={"a.png": drawing})
    assert scores["ods"] == pytest.approx(0.8)


def test_stacks_are_paired_by_page(evaluate):
    scores, _ = evaluate(
        {"a.tif": np.stack([EDGES, 0 * EDGES])}, truth={"a.tif": np.stack([LABELS] * 2)}
    )
    rows = {row["name"]: row["recall"] for row in scores["per_image"]}
    assert rows == {"a.tif[0]": 1, "a.tif[1]": 0}


def test_thick_maps_are_thinned_on_request(evaluate):
    maps = {"a.npy": 4 * ndimage.gaussian_filter(np.isin(ROWS, [19, 39]) * 1.0, 2)}
    assert "--nms" in evaluate(maps)[1]
    scores, err = evaluate(maps, "--nms")
    assert (scores["ods"] > 0.98, scores["settings"]["nms"], err) == (True, True, "")


UCM = np.zeros((121, 161))
UCM[40], UCM[80] = 0.8, 0.4


@pytest.mark.parametrize(
    ("maps", "options"),
    [
        ({"a.npy": UCM}, []),
        ({"a.png": LABELS}, ["--labels"]),
        ({"a.tif": np.stack([LABELS // 2, LABELS])}, ["--labels"]),
    ],
)
def test_segmentations_get_region_scores_too(evaluate, maps, options):
    scores, _ = evaluate(maps, *options)
    assert scores["ods"] == scores["regions"]["covering_ods"] == 1


def test_the_files_are_written(evaluate, tmp_path):
    out = tmp_path / "new" / "out"
    (tmp_path / "Other_bdry_thr.txt").write_text("0.7 0.7 0.7\n")
    scores, _ = evaluate({"a.png": EDGES}, "-o", out, "--compare", tmp_path)
    assert json.loads((out / "scores.json").read_text()) == scores
    assert np.loadtxt(out / "eval_bdry.txt")[3] == pytest.approx(0.8)
    assert np.loadtxt(out / "eval_bdry_thr.txt").shape == (99, 4)
    assert_allclose(
        np.loadtxt(out / "eval_bdry_img.txt"), [1, 0.01, 1, 2 / 3, 0.8], 1e-5
    )
    with Image.open(out / "precision_recall.png") as picture:
        assert min(picture.size) > 500


@pytest.mark.parametrize(
    ("maps", "options", "words"),
    [
        ({"a.png": EDGES, "b.png": EDGES}, [], ["no partner", "b.png"]),
        ({"a.png": EDGES[1:]}, [], ["a.png has shape (59, 80)", "(60, 80)"]),
        ({"a.tif": np.stack([EDGES] * 2)}, [], ["a.tif has 2 pages"]),
        ({"a.png": ~EDGES}, [], ["a.png", "inverted", "--invert"]),
        ({"a.npy": 1.0 * EDGES}, [], ["a.npy", "--max-value"]),
        ({"a.npy": UCM}, ["--invert"], ["for edge maps"]),
        ({"a.png": EDGES}, ["--max-distance", "2"], ["diagonal"]),
        ({"a.png": EDGES}, ["--max-value", "0"], ["--max-value"]),
        ({"a.png": EDGES}, ["--compare", "curves"], ["needs -o"]),
        ({"a.png": EDGES}, ["--nms-reach", "2"], ["--nms-reach", "needs --nms"]),
        ({"a.png": EDGES}, ["--as-stored"], ["--images"]),
        ({"a.png": EDGES}, ["--variable", "edges"], [".mat"]),
        ({"a.png": EDGES}, ["--scale", "0.5"], ["--scale is for semantic"]),
        ({"a.png": EDGES}, ["--classes", "1", "--labels"], ["--labels does not"]),
        ({"a.png": EDGES}, ["--protocol", "nyud", "--tolerance", "2"], ["protocol"]),
        ({"a.png": EDGES}, ["--baseline", "other"], ["only maps"]),
        ({"a.png": EDGES}, ["--name", "a", "--name", "b"], ["once for each"]),
        ({"a.npy": TWO_BANDS}, [], ["a.npy", "--channels"]),
    ],
)
def test_problems_are_named(evaluate, maps, options, words):
    scores, err = evaluate(maps, *options)
    assert scores is None
    assert [word for word in words if word not in err] == []


def test_a_missing_map_is_an_error_unless_a_subset_is_meant(evaluate):
    truth = {"a.png": LABELS, "b.png": LABELS}
    assert "b.png" in evaluate({"a.png": EDGES}, truth=truth)[1]
    assert len(evaluate({"a.png": EDGES}, "--subset", truth=truth)[0]["per_image"]) == 1


def test_sizes_are_compared_before_any_scoring(evaluate):
    truth = {"a.png": LABELS, "b.png": LABELS}
    assert (
        "b.png has shape"
        in evaluate({"a.png": ~EDGES, "b.png": EDGES.T}, truth=truth)[1]
    )


def test_the_input_folders_are_not_written_to(evaluate, tmp_path):
    assert "holds the input" in evaluate({"a.png": EDGES}, "-o", tmp_path / "maps")[1]


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--protocol NYUD", {"protocol": "nyud"}),
        ("--exact", {"exact": True}),
        ("--tolerance 2.5 --thick-truth", {"tolerance": 2.5, "thin_truth": False}),
        ("--tolerance auto --raw", {"tolerance": "auto", "thin": False}),
        (
            "--nms --nms-blur 0 --nms-reach 2 --nms-multiplier 1.03",
            {"nms": True, "nms_blur": 0, "nms_reach": 2, "nms_multiplier": 1.03},
        ),
    ],
)
def test_settings_reach_the_benchmark(evaluate, options, settings):
    drawing = np.isin(ROWS, [19, 20, 39, 40])
    truth = {"a.png": drawing * np.uint8(255)}
    scores, _ = evaluate(
        {"a.png": EDGES}, "--kind", "boundaries", *options.split(), truth=truth
    )
    expected = sedge.metrics.boundary_scores(
        [sedge.Boundaries(drawing)], [EDGES], **settings
    )
    assert (scores["settings"], scores["ods"]) == (expected.settings, expected.ods)


def test_the_guard_against_inverted_maps_has_a_switch(evaluate):
    scores, _ = evaluate({"a.png": ~EDGES}, "--no-check-inverted", "--no-nms")
    assert scores["ods"] < 0.8


def test_a_stack_is_opened_no_more_often_than_one_page(evaluate, monkeypatch):
    opened = []
    initialise = tifffile.TiffFile.__init__

    def count_opening(*args, **kwargs):
        opened.append(1)
        initialise(*args, **kwargs)

    monkeypatch.setattr(tifffile.TiffFile, "__init__", count_opening)
    maps, truth = np.stack([EDGES] * 12), np.stack([LABELS] * 12)
    scores, _ = evaluate({"a.tif": maps}, truth={"a.tif": truth})
    assert (len(scores["per_image"]), len(opened)) == (12, 4)


def test_axes_and_variables_apply_to_truth_that_needs_them(evaluate):
    maps = {"a.mat": {"first": np.stack([EDGES] * 3), "second": EDGES}}
    truth = {"a.mat": {"first": np.stack([LABELS] * 3), "second": LABELS}}
    scores, _ = evaluate(maps, "--axes", "ZYX", "--variable", "first", truth=truth)
    assert [row["recall"] for row in scores["per_image"]] == [1, 1, 1]


def test_truth_on_a_photographs_stored_pixels_is_turned(evaluate, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    (tmp_path / "photos").mkdir()
    Image.fromarray(LABELS).save(tmp_path / "photos" / "a.jpg", exif=exif)
    truth = {"a.png": (ROWS[::-1] >= 20).astype(np.uint8)}
    options = {"a.png": EDGES}, "--images", tmp_path / "photos"
    assert evaluate(*options, "--as-stored", truth=truth)[0]["ods"] == 1
    assert evaluate(*options, "--no-as-stored", truth=truth)[0]["ods"] < 0.6


def test_shapes_in_json_serve_as_truth(evaluate, tmp_path):
    shape = {"label": "a", "shape_type": "rectangle", "points": [[-5, 20], [90, 70]]}
    content = {"imageHeight": 60, "imageWidth": 80, "imagePath": "a.jpg"}
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / "a.json").write_text(
        json.dumps(content | {"shapes": [shape]})
    )
    scores, _ = evaluate({"a.png": EDGES}, "--tolerance", "2", truth={"a.jpg": EDGES})
    assert scores["ods"] == 1


def test_an_error_midway_is_one_line(evaluate):
    maps = {f"{n:02}.png": EDGES for n in range(30)} | {"01.png": np.uint8(EDGES > 0)}
    _, err = evaluate(maps, "-j", "2", truth=dict.fromkeys(maps, LABELS))
    assert "01.png" in err
    assert len(err.splitlines()) == 1


def test_the_plot_shows_the_annotators_agreement(evaluate, tmp_path, monkeypatch):
    figures = []

    def keep_figure(figure, path, **_):
        figures.append(figure)
        path.touch()

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", keep_figure)
    annotators = np.array([{"Segmentation": each} for each in (LABELS, LABELS // 2)])
    truth = {"a.mat": {"groundTruth": annotators}}
    evaluate({"a.png": EDGES}, "-o", tmp_path / "out", "--name", "ours", truth=truth)
    labels = figures[0].axes[0].get_legend_handles_labels()[1]
    assert labels == ["[F = 0.800] ours", "[F = 0.667] Human"]


def test_skipped_files_are_counted(evaluate, tmp_path):
    (tmp_path / "maps" / "older").mkdir(parents=True)
    (tmp_path / "maps" / "b.exr").touch()
    _, err = evaluate({"a.png": EDGES})
    assert "skipped 1 file" in err
    assert "b.exr" in err
    assert "skipped 1 subfolder" in err


def test_a_binary_maps_ap_is_explained(tmp_path, capsys):
    save(tmp_path / "map.png", EDGES > 100)
    save(tmp_path / "truth.png", LABELS)
    assert main(["evaluate", tmp_path / "map.png", tmp_path / "truth.png"]) == 0
    assert "binary map" in capsys.readouterr().out


def test_output_that_cannot_be_written_is_found_before_scoring(evaluate, tmp_path):
    (tmp_path / "out" / "eval_bdry.txt").mkdir(parents=True)
    _, err = evaluate({"a.png": ~EDGES}, "-o", tmp_path / "out")
    assert "Cannot write" in err


def test_only_the_commands_own_files_are_replaced_or_removed(evaluate, tmp_path):
    out = tmp_path / "out"
    evaluate({"a.npy": UCM}, "-o", out)
    assert len(list(out.glob("eval_*"))) == 8
    (out / "eval_bdry.txt").write_text("edited")
    assert "--overwrite" in evaluate({"a.npy": EDGES}, "-o", out)[1]
    assert (out / "eval_bdry.txt").read_text() == "edited"
    evaluate({"a.npy": EDGES}, "-o", out, "--overwrite")
    assert np.loadtxt(out / "eval_bdry.txt")[3] == pytest.approx(0.8)
    assert len(list(out.glob("eval_*"))) == 3


def test_several_folders_give_one_table_and_one_plot(tmp_path, capsys):
    maps = {
        "old": [np.roll(EDGES, 2, axis=0), EDGES],
        "new": [ndimage.gaussian_filter(EDGES, 1), EDGES],
    }
    for index, name in enumerate(["a.png", "b.png"]):
        save(tmp_path / "truth" / name, LABELS)
        for method in maps:
            save(tmp_path / method / "maps" / name, maps[method][index])
    folders = [tmp_path / "old/maps", tmp_path / "new/maps", tmp_path / "truth"]
    options = (
        "--nms --already-thin old/maps --tolerances 3,1 --resamples 10 --format csv"
    )
    assert main(["evaluate", *folders, *options.split(), "-o", tmp_path / "out"]) == 0
    expected = sedge.metrics.compare(
        [LABELS] * 2,
        {f"{method}/maps": its_maps for method, its_maps in maps.items()},
        nms={"old/maps": False, "new/maps": True},
        tolerances=[1, 3],
        n_resamples=10,
    )
    assert capsys.readouterr().out == expected.to_csv()
    assert (tmp_path / "out/comparison.tex").read_text() == expected.to_latex()
    assert sorted(path.suffix for path in (tmp_path / "out").glob("[!.]*")) == [
        ".csv", ".json", ".md", ".pdf", ".png", ".tex", ".txt",
    ]  # fmt: skip

    (tmp_path / "new/maps/b.png").unlink()
    assert main(["evaluate", *folders, "--subset"]) == 1
    assert "same images" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["pages", "bands", "folders"])
def test_classes_are_scored_from_each_layout(evaluate, layout):
    planes = [EDGES, np.uint8(255) * (ROWS == 39)]
    maps, options = {
        "pages": ({"a.tif": np.stack(planes)}, ["--classes", "1-2"]),
        "bands": ({"a.npy": np.dstack(planes)}, ["--classes", "1,2"]),
        "folders": ({"class_001/a.png": planes[0], "class_002/a.png": planes[1]}, []),
    }[layout]
    scores, _ = evaluate(maps, "--tolerance", "1", *options)
    expected = sedge.metrics.semantic_boundary_scores(
        [LABELS], [planes], classes=[1, 2], tolerance=1
    )
    assert [each["ods"] for each in scores["per_class"]] == [
        each.ods for each in expected.per_class.values()
    ]
    assert scores["per_class"][1]["per_image"][0]["f_measure"] > 0.98


def test_cityscapes_is_read_as_it_is_distributed(evaluate, tmp_path):
    frame = "bad-honnef_000000_000294"
    classes = np.where(ROWS < 20, 7, 26).astype(np.uint8)
    objects = np.where(ROWS < 20, 7, 26000 + ROWS // 40).astype(np.uint16)
    truth = {
        f"bad-honnef/{frame}_gtFine_labelIds.png": classes,
        f"bad-honnef/{frame}_gtFine_instanceIds.png": objects,
        f"bad-honnef/{frame}_gtFine_color.png": np.dstack([classes] * 3),
    }
    maps = {f"class_014/{frame}_leftImg8bit.png": np.uint8(255) * (ROWS == 19)}
    options = maps, "--protocol", "cityscapes", "--tolerance", "1"
    scores, err = evaluate(*options, truth=truth)
    [car] = scores["per_class"]
    assert "1 of the 19 classes" in err
    assert (car["name"], car["ods_recall"]) == ("car", 1)
    scores, _ = evaluate(*options, "--instances", tmp_path / "truth", truth=truth)
    assert scores["per_class"][0]["ods_recall"] == 0.5


def test_sbd_is_read_as_it_is_distributed(data_dir, capsys):
    folders = [data_dir / "sbd/indir", data_dir / "sbd/datadir/cls"]
    options = ["--protocol", "sbd-original", "--format", "csv", "--resamples", "0"]
    assert main(["evaluate", *folders, *options]) == 0
    [row] = csv.DictReader(capsys.readouterr().out.splitlines())
    assert float(row["person"]) == pytest.approx(0.642639, abs=0.001)


def test_the_files_equal_berkeleys(data_dir, tmp_path, capsys):
    root = data_dir / "berkeley-bench"
    folders = [root / "segs", root / "groundTruth"]
    assert main(["evaluate", *folders, "--n-thresholds", "5", "-o", tmp_path]) == 0
    assert "ODS  0.704" in capsys.readouterr().out
    for expected in (root / "test_4").iterdir():
        tolerance = 0.002 if "bdry" in expected.name else 0.00001
        assert_allclose(
            np.loadtxt(tmp_path / expected.name),
            np.loadtxt(expected),
            rtol=0,
            atol=tolerance,
        )


def test_an_unlabelled_value_that_marks_nothing_is_refused(evaluate):
    for options in [], ["--objects"]:
        scores, error = evaluate(
            {"a.png": LABELS}, "--labels", "--unlabelled", "9", *options
        )
        assert scores is None
        assert "No label has the value" in error


def test_truth_under_the_gaps_of_an_image_is_not_missed(evaluate, tmp_path):
    is_gap = (ROWS > 30) & (ROWS < 50)
    save(tmp_path / "images/a.png", np.uint8(100 * ~is_gap))
    maps = {"a.png": np.uint8(255 * (ROWS == 19))}
    options = "--images", tmp_path / "images", "--nodata", "0"
    assert evaluate(maps)[0]["ods"] < 0.7
    assert evaluate(maps, *options)[0]["ods"] == pytest.approx(1)
    assert "--images" in evaluate(maps, "--nodata", "0")[1]
    maps = {"a.png": LABELS * ~is_gap}
    assert evaluate(maps, "--objects")[0]["panoptic_quality"] < 0.7
    assert evaluate(maps, "--objects", *options)[0]["panoptic_quality"] == 1


def test_objects_are_scored_as_in_python(evaluate, tmp_path):
    truth = np.stack([LABELS] * 6)
    found = np.where(np.arange(6)[:, None, None] < 2, 0, np.roll(truth, 3, axis=1))
    files = {"=a.tif": found}, {"=a.npy": truth}
    out = tmp_path / "out"
    scores, _ = evaluate(files[0], "--objects", "-o", out, truth=files[1])
    expected = sedge.metrics.object_scores(truth, found)
    assert (scores["vi"], scores["n_true"]) == (expected.vi, 2)
    assert json.loads((out / "scores.json").read_text()) == scores
    with (out / "objects.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=a.tif"]

    options = "--objects", "--axes", "TYX", "--ignore-zero"
    scores, _ = evaluate(files[0], *options, truth=files[1])
    expected = sedge.metrics.object_scores(list(truth), list(found), ignore_zero=True)
    assert (scores["mean_f1"], scores["n_true"]) == (expected.mean_f1, 12)
    assert "--nms does not" in evaluate({}, "--objects", "--nms", truth=files[1])[1]
    _, error = evaluate({"=a.tif": found[:5]}, "--objects", truth=files[1])
    assert "5 slice(s)" in error


@pytest.mark.parametrize(
    ("maps", "options", "images"),
    [
        (EDGES, [], []),
        (EDGES, [], ["--images", "truth"]),
        (LABELS, ["--objects"], []),
        (LABELS, ["--objects"], ["--images", "truth"]),
        (EDGES, ["--classes", "1"], []),
    ],
)
@pytest.mark.parametrize("name", ["a_walls.png", "a.png"])
def test_a_label_suffix_tells_the_truth_from_the_images_beside_it(
    evaluate, tmp_path, monkeypatch, maps, options, images, name
):
    monkeypatch.chdir(tmp_path)
    expected, _ = evaluate({"a.png": maps}, *options)
    options = [*options, *images]
    (tmp_path / "truth" / "a.png").rename(tmp_path / "truth" / name)
    truth = {"a.tif": EDGES}
    found, err = evaluate({}, *options, "--label-suffix", name[1:], truth=truth)
    assert found is not None, err
    assert json.dumps(found).replace(name, "a.png") == json.dumps(expected)
    _, err = evaluate({}, *options, "--label-suffix", "_gt", truth=truth)
    assert "ends in '_gt'" in err


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_fourth_class_is_not_taken_for_alpha(evaluate, tmp_path, suffix):
    def save_bands(last):
        file = tmp_path / "maps" / f"a{suffix}"
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(np.dstack([EDGES, EDGES, EDGES, last])).save(file)

    truth = {"a.png": LABELS + 2}
    save_bands(np.uint8(255) * (ROWS == 39))
    scores, err = evaluate({}, "--classes", "1-4", "--tolerance", "1", truth=truth)
    assert scores is not None, err
    assert scores["per_class"][-1]["ods"] > 0.98
    assert "4 planes for 3" in evaluate({}, "--classes", "2-4", truth=truth)[1]
    save_bands(np.full_like(EDGES, 255))
    assert evaluate({}, "--classes", "2-4", "--tolerance", "1", truth=truth)[0]

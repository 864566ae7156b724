import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

from sedge.cli._main import main

ROWS = np.indices((60, 80))[0]
LABELS = (ROWS // 20).astype(np.uint8)
EDGES = (200 * (ROWS == 19) + 130 * (ROWS == 50) + 60 * (ROWS == 39)).astype(np.uint8)


def save(path, array):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix == ".mat":
        savemat(path, {"result": array})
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

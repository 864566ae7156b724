import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge import io
from sedge.cli._main import main
from sedge.segmentation import Segmenter, cut, normalized_cut, ultrametric_contour_map

SQUARE = np.pad(np.ones((24, 24), np.uint8), 20)
PHOTO = np.uint8([[30, 60, 200], [240, 200, 20]])[SQUARE]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_image("a.png", PHOTO)
    return tmp_path


def segment(line):
    return main(["segment", "-q", *line.split()])


def names(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    files = (path for path in files if path.name != ".sedge-outputs")
    return sorted(path.relative_to(folder).as_posix() for path in files)


def assert_is_square(labels):
    assert np.count_nonzero(labels != SQUARE + 1) < 60


def cells(n_side):
    """Return a hierarchy in which every pixel is a region."""
    ucm = np.ones((2 * n_side + 1, 2 * n_side + 1), np.float32)
    ucm[1::2, 1::2] = 0
    return ucm


def test_one_image_gives_labels_overlay_and_hierarchy(folder):
    assert segment("a.png -o b.png --ucm -n 2") == 0
    assert names(folder) == ["a.png", "b-overlay.png", "b-ucm2.mat", "b.png"]
    labels = io.read_image("b.png")
    assert_is_square(labels)
    assert_array_equal(cut(io.read_ucm("b-ucm2.mat"), n_regions=2), labels)
    is_drawn = (io.read_image("b-overlay.png") != PHOTO).any(axis=2)
    below, right = np.roll(labels, -1, axis=0), np.roll(labels, -1, axis=1)
    assert_array_equal(is_drawn, (labels != below) | (labels != right))


def test_folder_keeps_extras_apart_and_goes_on_after_a_bad_file(folder, capsys):
    (folder / "bad.png").write_bytes(b"not a picture")
    assert segment("a.png bad.png -o out") == 1
    assert names(folder / "out") == ["a.tif", "overlays/a.png"]
    assert_is_square(io.read_image("out/a.tif"))
    assert "bad.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("n_side", "target"), [(17, "out.png"), (257, "out.tif"), (257, "out.npy")]
)
def test_labels_do_not_overflow(n_side, target):
    io.write_ucm("cells.mat", cells(n_side))
    assert segment(f"cells.mat --edges -o {target} --no-overlay") == 0
    assert_array_equal(io.read_image(target).ravel(), np.arange(n_side**2) + 1)


def test_min_area_applies_to_a_given_hierarchy():
    io.write_ucm("cells.mat", cells(12))
    assert segment("cells.mat --edges --min-area 5 -o out.png") == 0
    assert np.bincount(io.read_image("out.png").ravel())[1:].min() >= 5


def test_png_refuses_too_many_regions(folder, capsys):
    io.write_ucm("cells.mat", cells(257))
    assert segment("cells.mat --edges -o out.png") == 1
    assert "66,049 regions" in capsys.readouterr().err
    assert names(folder) == ["a.png", "cells.mat"]


def test_edge_maps_need_no_model():
    edges = sedge.Regions(SQUARE).boundaries()
    stack = np.repeat(edges[..., None], 8, axis=2).astype(np.float32)
    io.write_image("dark.png", ~edges)
    np.save("stack.npy", stack)
    assert segment("dark.png --edges -o out.tif") == 1
    assert segment("dark.png --edges --invert -o out.tif") == 0
    assert_is_square(io.read_image("out.tif"))
    assert segment("stack.npy --edges -t 0.5 -o out.tif") == 0
    expected = cut(ultrametric_contour_map(stack), threshold=0.5)
    assert_array_equal(io.read_image("out.tif"), expected)


def test_stack_gives_stacks_whose_pages_share_no_id():
    io.write_pages("stack.tif", [PHOTO, np.zeros_like(PHOTO)])
    assert segment("stack.tif -o out.tif") == 0
    assert [set(labels.flat) for labels in io.read_pages("out.tif")] == [{1, 2}, {3}]
    assert [page.shape for page in io.read_pages("out-overlay.tif")] == [
        PHOTO.shape
    ] * 2


@pytest.mark.parametrize(
    ("outside", "inside", "expected"),
    [(5, 9, [5, 9]), ([0, 0, 255], [255, 0, 0], [1, 2])],
)
def test_scribbles(outside, inside, expected):
    strokes = np.zeros((64, 64, *np.shape(inside)), np.uint8)
    strokes[2, 2:9], strokes[32, 30:34] = outside, inside
    io.write_image("strokes.png", strokes)
    assert segment("a.png --scribbles strokes.png -o out.png") == 0
    assert np.count_nonzero(io.read_image("out.png") != np.take(expected, SQUARE)) < 60


def test_missing_pixels_are_0_on_every_page():
    page = np.where(SQUARE, 900, 300).astype(np.int16)
    page[:, 8:11] = -1
    io.write_pages("stack.tif", [page] * 5)
    assert segment("stack.tif -o out.tif --nodata -1 -m gradient -t 0.5") == 0
    for index, labels in enumerate(io.read_pages("out.tif")):
        assert_array_equal(labels == 0, page == -1)
        assert list(labels[32, [0, 15, 32]] - 3 * index) == [1, 2, 3]


def test_a_map_may_have_holes_several_bands_and_any_range():
    edges = 200.0 * sedge.Regions(SQUARE).boundaries()
    edges[:5] = np.nan
    np.save("p.npy", np.dstack([200 - edges, edges]))
    assert segment("p.npy --edges --channels 1 --max-value 200 -o out.tif") == 0
    labels = io.read_image("out.tif")
    assert not labels[:5].any()
    assert np.count_nonzero(labels[5:] != SQUARE[5:] + 1) < 60


def test_hierarchy_options_reach_the_hierarchy(photo):
    io.write_image("b.png", photo)
    detector = sedge.GradientDetector()
    for flag, globalize in ("", True), ("--no-globalize", False):
        words = f"b.png -m gradient -o out.tif --ucm --min-area 9 {flag}"
        assert segment(f"{words} -n 4 --normalized") == 0
        ucm = Segmenter(detector, min_area=9, globalize=globalize).hierarchy(photo)
        assert_array_equal(io.read_ucm("out-ucm2.mat"), ucm)
        assert_array_equal(io.read_image("out.tif"), normalized_cut(ucm, 4))


@pytest.mark.parametrize("option", ["--no-globalize", "-m pb", "--edges --invert"])
def test_options_that_a_given_hierarchy_would_ignore_are_refused(capsys, option):
    io.write_ucm("cells.mat", cells(3))
    assert segment(f"cells.mat -o out.png {option}") == 1
    assert "finished hierarchy" in capsys.readouterr().err


def test_resume_writes_what_is_newly_asked_for(folder, capsys):
    words = ["segment", "a.png", "-o", "out/", "-m", "gradient", "--resume"]
    assert main([*words, "--no-overlay"]) == main([*words, "--ucm"]) == 0
    assert names(folder / "out") == ["a.tif", "overlays/a.png", "ucm2/a.mat"]
    assert "done already" not in capsys.readouterr().err
    assert main(words) == 0
    assert "1 done already" in capsys.readouterr().err
    # The hierarchy on disk is now that of other options.
    assert main([*words, "--min-area", "9"]) == 0
    assert main([*words, "--min-area", "9", "--ucm"]) == 0
    assert "done already" not in capsys.readouterr().err


def test_soft_scribbles_are_refused(capsys):
    strokes = np.zeros((64, 64), np.uint8)
    strokes[10:15, 5:30] = np.array([[60], [190], [255], [190], [60]])
    io.write_image("strokes.png", strokes)
    assert segment("a.png --scribbles strokes.png -o out.png") == 1
    assert "anti-aliasing" in capsys.readouterr().err


def test_saved_segmenter_brings_its_level():
    sedge.save(Segmenter(sedge.GradientDetector(), n_regions=1), "model.npz")
    assert segment("a.png -m model.npz -o out.png") == 0
    assert io.read_image("out.png").max() == 1
    assert segment("a.png -m model.npz -n 2 -o out.png") == 0
    assert io.read_image("out.png").max() == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.png -o a.png", "overwrite"),
        ("a-overlay.png -o a.tif", "overwrite"),
        ("a.png -o out.jpg", "extension"),
        ("a.png -o out.png -t 20", "--threshold"),
        ("a.png -o out.png --edges", "channels that differ"),
        ("a.png -o out.png --edges --multiscale", "no detector"),
        ("a.png -o a.tif", "--overwrite"),
        ("a.png -o out.png --normalized", "--regions"),
        ("a.png -o out.png --invert", "--edges"),
        ("a.png -o out.png --scribbles a-overlay.png", "drawn on everywhere"),
        ("a.png a-overlay.png -o out --scribbles a.png", "one image"),
    ],
)
def test_mistakes_write_nothing(folder, capsys, line, message):
    io.write_image("a-overlay.png", PHOTO)
    assert segment(line) == 1
    assert message in capsys.readouterr().err
    assert names(folder) == ["a-overlay.png", "a.png"]


def test_a_model_of_colour_and_depth_gets_its_depth(folder):
    grey, depth = np.full_like(PHOTO, 120), 200 - 100 * SQUARE
    model = sedge.StructuredEdgeDetector(4, random_state=0)
    sedge.save(model.fit([np.dstack([grey, depth])] * 4, [SQUARE] * 4), "model.npz")
    (folder / "depth").mkdir()
    io.write_image("b.png", grey)
    io.write_image("depth/b.png", depth)
    assert segment("b.png -m model.npz --depth depth -n 2 -o out.png") == 0
    assert np.mean(io.read_image("out.png") == SQUARE + 1) > 0.97

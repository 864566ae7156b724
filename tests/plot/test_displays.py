import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal

from sedge import Boundaries, GradientDetector
from sedge.plot import EdgeDisplay, MatchDisplay, PrecisionRecallDisplay

ROWS = np.indices((60, 80))[0]
TRUTH = Boundaries((ROWS == 10) | (ROWS == 30))
EDGES = 0.8 * (ROWS == 10) + 0.4 * (ROWS == 50)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_curves_share_a_frame_and_a_sorted_legend(tmp_path):
    first = PrecisionRecallDisplay.from_predictions(
        [TRUTH], [EDGES], n_thresholds=9, name="ours", human=(0.8, 0.8)
    )
    assert_allclose(first.line_.get_xydata(), [[0.5, 0.5]] * 4 + [[0.5, 1]] * 4)
    n_lines = len(first.ax_.lines)
    path = tmp_path / "Theirs_bdry_thr.txt"
    path.write_text("0.7 0.7 0.7\n0.2 0.8 0.32\n")
    second = PrecisionRecallDisplay.from_file(path, ax=first.ax_, human=(0.8, 0.8))
    assert legend(second) == [
        "[F = 0.800] Human",
        "[F = 0.700] Theirs",
        "[F = 0.667] ours",
    ]
    assert len(first.ax_.lines) == n_lines + 2


def test_a_name_stays_text():
    display = PrecisionRecallDisplay([0.5], [0.5], name=r"_a $\nonsense$").plot()
    display.figure_.canvas.draw()
    assert legend(display) == [r"[F = 0.500] _a \$\nonsense\$"]


def test_berkeleys_curve_is_named_after_its_folder(tmp_path):
    path = tmp_path / "eval_bdry_thr.txt"
    path.write_bytes(b"\xef\xbb\xbf0.5 0.2 0.8 0.32\r\n")
    display = PrecisionRecallDisplay.from_file(path)
    assert (display.name, display.ods_recall) == (tmp_path.name, 0.2)


@pytest.mark.parametrize(
    "text", ["", "0.1 0.2", "a b c", "70 70 70", "0.1 0.9 0.8", "nan 0 0"]
)
def test_other_tables_are_refused(tmp_path, text):
    (tmp_path / "curve.txt").write_text(text)
    with pytest.raises(ValueError, match=r"curve\.txt is not a curve"):
        PrecisionRecallDisplay.from_file(tmp_path / "curve.txt")


def test_each_outcome_has_the_colour_of_its_legend():
    display = MatchDisplay.from_predictions(TRUTH, EDGES, threshold=0.1)
    handles = display.ax_.get_legend().legend_handles
    shown = [to_hex(display.image_.get_array()[row, 40] / 255) for row in (10, 50, 30)]
    assert legend(display) == ["matched", "false alarm", "missed"]
    assert shown == [handle.get_color() for handle in handles]


def test_matches_default_to_the_best_threshold():
    assert_array_equal(
        MatchDisplay.from_predictions(TRUTH, EDGES).matches.detected, ROWS == 10
    )


@pytest.mark.parametrize("n_channels", [1, 3, 5])
def test_edges_are_as_opaque_as_they_are_strong(n_channels):
    image = np.zeros((60, 80, n_channels), np.uint16)
    picture = EdgeDisplay.from_predictions(image, EDGES, color="red").image_.get_array()
    assert_array_equal(picture[[10, 50, 0], 40], [[255, 0, 0], [128, 0, 0], [0, 0, 0]])
    picture = (
        EdgeDisplay(image, EDGES).plot(threshold=0.5, line_width=3).image_.get_array()
    )
    assert_array_equal(picture[..., 0] == 255, np.abs(ROWS - 10) <= 1)


@pytest.mark.parametrize(
    "image", [np.int16(50 * ROWS - 900), np.where(ROWS == 5, np.nan, 1e3 + 20.0 * ROWS)]
)
def test_any_image_that_a_detector_takes_is_shown(image):
    picture = EdgeDisplay(image, EDGES).plot().image_.get_array()
    assert picture[0, 0, 2] < picture[30, 0, 2] < picture[59, 0, 2] == 153


def test_an_image_of_another_size_is_refused():
    with pytest.raises(ValueError, match="shape"):
        EdgeDisplay(np.zeros((5, 5)), EDGES)


def test_displays_run_a_detector():
    labels = ROWS >= 30
    image = labels * 0.8
    detector = GradientDetector().fit([image], [labels])
    curve = PrecisionRecallDisplay.from_estimator(
        detector, [image], [labels], max_distance=0.02
    )
    assert curve.ods > 0.9
    matches = MatchDisplay.from_estimator(
        detector, image, labels, max_distance=0.02
    ).matches
    assert matches.matched.sum() > 70
    assert EdgeDisplay.from_estimator(detector, image).edges[29:31].any()

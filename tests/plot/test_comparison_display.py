import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedge.metrics import Comparison, compare, region_scores, semantic_boundary_scores
from sedge.plot import ComparisonDisplay
from sedge.plot._axes import literal

ROWS, COLUMNS = np.indices((30, 40))
Y = [(ROWS >= 15).astype(np.uint8)] * 3
NAMES = [r"_a $\nonsense$", "b\x01<&>"]
SHOWN = [r"_a $\nonsense$", r"b\x01<&>"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def lines(row):
    return [0.8 * (row == ROWS) * (length > COLUMNS) for length in (10, 25, 40)]


def test_the_panels_show_the_tables_numbers_and_the_names_as_they_are():
    maps = dict(zip(NAMES, [lines(14), lines(16)], strict=True))
    comparison = compare(Y, maps, n_thresholds=3, tolerances=[1, 3], n_resamples=20)
    display = ComparisonDisplay(comparison).plot()
    assert list(display.axes_) == ["curves", "differences", "tolerance"]

    _, interval, dot = display.axes_["differences"].lines
    assert_allclose(
        [*dot.get_xdata(), *interval.get_xdata()], comparison.difference(NAMES[1])
    )
    by_tolerance = display.axes_["tolerance"].lines[1]
    ods = comparison.estimate(NAMES[1], "ODS 3 px").value
    assert_allclose(by_tolerance.get_xydata(), [[1, 0], [3, ods]])
    assert by_tolerance.get_color() == dot.get_color()

    file = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(file, format="svg")
    texts = list(ElementTree.fromstring(file.getvalue()).itertext())
    assert set(SHOWN) <= set(texts)


def test_names_stay_text_under_other_settings_of_matplotlib():
    with plt.rc_context({"text.usetex": True}):
        assert literal("a_1 $5%") == r"a\_1 \$5\%"
    with plt.rc_context({"text.parse_math": False}):
        assert literal("$5") == "$5"


def test_classes_and_regions_have_their_own_panels():
    maps = [{1: each, 9: each} for each in lines(14)]
    scores = semantic_boundary_scores(Y, maps, classes={1: "cat", 9: "dog"})
    display = ComparisonDisplay(Comparison({"a": scores}, n_resamples=0)).plot()
    labels = display.axes_["classes"].get_yticklabels()
    assert [each.get_text() for each in labels] == ["cat", "mean"]

    display = ComparisonDisplay(Comparison({"a": region_scores(Y, Y)}))
    assert display.panels == ["scores"]
    assert display.plot(plt.gca(), score="VI").axes_["scores"].get_xlabel()[:2] == "VI"
    with pytest.raises(ValueError, match="panel must be"):
        display.plot(panels=["curves"])
    with pytest.raises(ValueError, match="2 axes"):
        display.plot(plt.subplots(2)[1])

import csv
import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import sedge
from sedge.metrics import (
    Comparison,
    boundary_scores,
    compare,
    crispness,
    region_scores,
    semantic_boundary_scores,
)

ROWS, COLUMNS = np.indices((30, 40))
TRUTH = (ROWS >= 15).astype(np.uint8)
LENGTHS = [8, 30, 14, 22, 36, 18]
Y = [TRUTH] * len(LENGTHS)
FAST = {"n_thresholds": 3, "tolerance": 1}


def lines(extra=0, row=14):
    """Maps that find more or less of the line, with one false alarm."""
    false_alarm = 0.3 * (ROWS == 3) * (COLUMNS < 5)
    return [0.8 * (row == ROWS) * (n + extra > COLUMNS) + false_alarm for n in LENGTHS]


def draws(n_resamples):
    return np.random.RandomState(0).randint(len(Y), size=(n_resamples, len(Y)))


def pick(items, indices):
    return [items[index] for index in indices]


@pytest.fixture(scope="module")
def comparison():
    return compare(Y, {"short": lines(), "long": lines(2)}, n_resamples=40, **FAST)


def test_an_interval_is_that_of_scoring_resampled_sets_anew(comparison):
    resampled = [boundary_scores(Y, pick(lines(), each), **FAST) for each in draws(40)]
    whole = boundary_scores(Y, lines(), **FAST)
    for score in "ODS", "OIS", "AP":
        values = [getattr(each, score.lower()) for each in resampled]
        expected = getattr(whole, score.lower()), *np.percentile(values, [2.5, 97.5])
        assert_allclose(comparison.estimate("short", score), expected)


def test_differences_are_paired(comparison):
    short, long = comparison.estimate("short"), comparison.estimate("long")
    difference = comparison.difference("long")
    assert long.low < short.value < long.value < short.high
    assert difference.value == long.value - short.value
    assert 0 < difference.low < difference.high < 0.1
    assert comparison.difference("short", "long").high == pytest.approx(-difference.low)


def test_region_intervals_weigh_the_images_as_the_scores_do():
    y = [TRUTH[:, :n] for n in LENGTHS]
    cuts = [[(n // 2 <= ROWS)[:, :n] * 1, ROWS[:, :n] // 10] for n in LENGTHS]
    scores = {"cuts": region_scores(y, cuts), "exact": region_scores(y, y)}
    comparison = Comparison(scores, n_resamples=10, confidence=0.5)
    resampled = [region_scores(pick(y, each), pick(cuts, each)) for each in draws(10)]
    for score in "Covering", "PRI", "VI":
        values = [getattr(each, f"{score.lower()}_ods") for each in resampled]
        _, *interval = comparison.estimate("cuts", score)
        assert_allclose(interval, np.percentile(values, [25, 75]))
    assert "| exact | **1.000** | **1.000** | **0.000** |" in comparison.to_markdown(
        intervals=False
    )


def test_a_resample_without_a_class_leaves_it_out_of_the_mean():
    y = [TRUTH * 2] + [TRUTH] * 5
    maps = [{1: each, 2: ROWS == 14} for each in lines()]
    settings = {"classes": {1: "ODS", 2: "cat"}, "skip_absent": True, **FAST}
    scores = semantic_boundary_scores(y, maps, **settings)
    comparison = Comparison({"ours": scores}, n_resamples=20)
    assert comparison.scores == [
        "ODS",
        "OIS",
        "AP",
        "Interpolated AP",
        "ODS (1)",
        "cat",
    ]
    values = [scores.select(each).ods for each in draws(20)]
    expected = scores.ods, *np.percentile(values, [2.5, 97.5])
    assert_allclose(comparison.estimate("ours"), expected)
    assert comparison.estimate("ours", "cat").low > 0.9


def test_tolerances_crispness_and_thinning_by_method():
    blurred = [ndimage.gaussian_filter(each, (1.5, 0)) * 3 for each in lines(40)]
    maps = {
        "off": lines(40, row=17),
        "blurred": blurred,
        "regions": [sedge.Regions(TRUTH)] * 6,
    }
    comparison = compare(
        Y,
        maps,
        nms={"off": False, "blurred": True, "regions": False},
        nms_reach=2,
        protocol="nyud",
        tolerances=[4, 1],
        n_resamples=0,
        n_thresholds=3,
    )
    assert comparison.scores[3:] == ["Crispness", "ODS 1 px", "ODS 4 px"]
    values = [comparison.estimate("off", score).value for score in comparison.scores]
    assert values == [0, 0, 0, pytest.approx(1, abs=0.03), 0, 1]
    assert comparison.estimate("blurred", "Crispness").value < 0.35
    assert comparison.results["blurred"][0].settings["nms_reach"] == 2
    plain = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert plain["scores"]["regions"]["Crispness"]["value"] is None
    assert plain["differences"]["regions"]["ODS"] == {
        "value": 1,
        "low": None,
        "high": None,
    }


@pytest.mark.parametrize("width", [1, 3, 5])
def test_crispness_is_the_inverse_of_a_lines_width(width):
    edges = np.abs(np.indices((60, 400))[0] - 30) <= width // 2
    assert crispness(edges) == pytest.approx(1 / width, abs=0.01)
    assert np.isnan(crispness(0.0 * edges))


def test_the_formats_hold_the_same_numbers(comparison):
    header, *rows = csv.reader(io.StringIO(comparison.to_csv()))
    assert header[:5] == ["Method", "Minus", "ODS", "ODS low", "ODS high"]
    assert [row[:2] for row in rows] == [["short", ""], ["long", ""], ["long", "short"]]
    assert tuple(map(float, rows[2][2:5])) == comparison.difference("long")
    value, low, high = (f"{each:.3f}" for each in comparison.estimate("long"))
    assert f"{value} [{low}, {high}]" in str(comparison)
    assert f"**{value}** [{low}, {high}]" in comparison.to_markdown()
    assert (
        rf"$\mathbf{{{value}}}$ {{\scriptsize $[{low}, {high}]$}}"
        in comparison.to_latex()
    )
    short = comparison.to_latex(
        scores=["ODS"], intervals=False, differences=False, digits=1
    )
    assert short.splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Method & ODS \\",
        r"\midrule",
        r"short & $\mathbf{0.7}$ \\",
        r"long & $\mathbf{0.7}$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("name", "in_csv", "in_markdown", "in_latex"),
    [
        ("=1+1", "'=1+1", "=1+1", "=1+1"),
        (" @A1", "' @A1", r" \@A1", " @A1"),
        ("-a--b", "'-a--b", "-a--b", "-a-{}-b"),
        ('a,"b"', 'a,"b"', 'a,"b"', 'a,"b"'),
        ("[a]*_b_", "[a]*_b_", r"\[a\]\*\_b\_", r"{[}a{]}{*}\_b\_"),
        ("5% & $#", "5% & $#", r"5% \& \$#", r"5\% \& \$\#"),
        ("<b>|", "<b>|", r"\<b\>\|", r"\textless{}b\textgreater{}\textbar{}"),
        ("a\nb", r"a\nb", r"a\\nb", r"a\textbackslash{}nb"),
    ],
)
def test_names_stay_text(comparison, name, in_csv, in_markdown, in_latex):
    results = dict(zip([name, "other"], comparison.results.values(), strict=True))
    named = Comparison(results, n_resamples=0)
    rows = list(csv.reader(io.StringIO(named.to_csv())))
    assert rows[1][0] == rows[3][1] == in_csv
    assert named.to_markdown().splitlines()[2].startswith(f"| {in_markdown} | ")
    assert named.to_latex().splitlines()[4].startswith(f"{in_latex} & ")
    assert len(named.to_text().splitlines()) == 4


def test_one_image_has_no_interval():
    comparison = compare(Y[:1], {"only": lines()[:1]}, **FAST)
    assert np.isnan(comparison.estimate("only").low)
    assert "[" not in str(comparison)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: boundary_scores(Y[1:], lines()[1:], **FAST), "number of images"),
        (lambda: boundary_scores(Y, lines(), tolerance=2), "their tolerance"),
        (lambda: boundary_scores(Y, lines(), thin=False, **FAST), "setting of thin"),
        (lambda: boundary_scores([ROWS // 10] * 6, lines(), **FAST), "their truth"),
        (lambda: region_scores(Y, Y), "different kinds"),
        (lines, "call compare"),
    ],
)
def test_results_that_differ_in_their_conditions_are_refused(
    comparison, other, message
):
    with pytest.raises(ValueError, match=message):
        Comparison({"ours": comparison.results["short"], "theirs": other()})


@pytest.mark.parametrize(
    ("maps", "settings", "message"),
    [
        (lines(), {}, "must be a dict"),
        ({1: lines()}, {}, "some text"),
        ({"a": lines(), "b": lines()[1:]}, {}, "b: y_true has 6 items for 5"),
        ({"a": lines()}, {"baseline": "b"}, "baseline must be"),
        ({"a": lines()}, {"confidence": 95}, "such as 0.95"),
        ({"a": lines()}, {"nms": {"b": True}}, "nms must have"),
    ],
)
def test_bad_arguments_are_named(maps, settings, message):
    with pytest.raises(ValueError, match=message):
        compare(Y, maps, **settings)

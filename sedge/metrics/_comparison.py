"""Several methods' scores side by side, with the uncertainty that the images leave."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._types import RandomStateLike
from sedge.metrics._bootstrap import (
    Column,
    Result,
    Samples,
    draw_samples,
    mean_of_defined,
    score_samples,
)
from sedge.metrics._boundary_result import BoundaryScores, resampled_scores
from sedge.metrics._comparison_input import check_bootstrap, check_results
from sedge.metrics._tables import Cell, Row, Table, to_csv


class Estimate(NamedTuple):
    """A score, or a difference of scores, with its confidence interval.

    Attributes
    ----------
    value : float
        As measured on the images.
    low, high : float
        The interval's ends. They are NaN for a single image, or without resamples.
    """

    value: float
    low: float
    high: float


class Comparison:
    """The scores of several methods on the same images. It prints as a table.

    The images are drawn with replacement many times, and every score is computed
    anew on each draw. An interval holds the middle share of those values. All methods
    get the same draws, so the interval of a difference is paired: it is much narrower
    than the methods' own, which mostly show that some images are harder than others.

    Parameters
    ----------
    results : dict
        For each method's name its `BoundaryScores`, `RegionScores` or
        `SemanticBoundaryScores`, or a list of its boundary and region scores. All
        must be of the same images, in the same order and at the same tolerance.
    crispness : dict, optional
        For each method the `crispness` of each of its maps.
    by_tolerance : dict, optional
        For each method a dict from tolerances in pixels to its `BoundaryScores`.
    baseline : str, optional
        The method from which the tables give differences; by default the first.
    confidence : float, default=0.95
        The level of the intervals.
    n_resamples : int, default=1000
        Number of draws; 0 for no intervals.
    random_state : int, RandomState or None, default=0
        Seeds the draws. By default the same results give the same table.

    Attributes
    ----------
    methods : list of str
        The methods' names.
    scores : list of str
        The titles of the columns: "ODS", "OIS" and "AP"; the ODS of "Covering", "PRI"
        and "VI"; "Crispness"; and the ODS at each tolerance, such as "ODS 2 px".
        Semantic scores add "Interpolated AP", and each class's ODS under its name.
    results : dict of str to list
        Each method's results.
    tolerances : dict of float to str
        The title of the column for each tolerance.
    n_images : int
        Number of images.

    See Also
    --------
    compare : Score several methods' edge maps, and return this.
    sedge.plot.ComparisonDisplay : Draw it.

    Examples
    --------
    >>> from sedge.metrics import Comparison, region_scores
    >>> y = [[[1, 1, 2, 2]]] * 2
    >>> whole = region_scores(y, [[[1, 1, 1, 1]]] * 2)
    >>> comparison = Comparison({"whole": whole, "exact": region_scores(y, y)})
    >>> comparison.difference("exact", score="Covering")
    Estimate(value=0.5, low=0.5, high=0.5)
    """

    def __init__(
        self,
        results: Mapping[str, Result | Sequence[Result]],
        *,
        crispness: Mapping[str, ArrayLike] | None = None,
        by_tolerance: Mapping[str, Mapping[float, BoundaryScores]] | None = None,
        baseline: str | None = None,
        confidence: float = 0.95,
        n_resamples: int = 1000,
        random_state: RandomStateLike = 0,
    ) -> None:
        self.results = check_results(results, crispness, by_tolerance)
        self.methods = list(self.results)
        self.baseline, self.confidence, self.n_resamples = check_bootstrap(
            self.methods, baseline, confidence, n_resamples
        )
        self.n_images = self.results[self.baseline][0].n_images
        if self.n_images == 1:
            self.n_resamples = 0
        pixels = sorted(by_tolerance[self.baseline]) if by_tolerance else []
        self.tolerances = {each: f"ODS {each:g} px" for each in pixels}

        generator = as_random_state(random_state)
        samples = draw_samples(self.n_images, self.n_resamples, generator)
        self._columns: dict[str, dict[str, Column]] = {}
        for method in self.methods:
            columns = []
            for result in self.results[method]:
                columns += score_samples(result, samples)
            if crispness:
                columns.append(_crispness_column(crispness[method], samples))
            if by_tolerance:
                for tolerance, title in self.tolerances.items():
                    values = resampled_scores(by_tolerance[method][tolerance], samples)
                    columns.append(Column(title, values["ods"], is_detail=True))
            self._columns[method] = {column.title: column for column in columns}
        self.scores = list(self._columns[self.baseline])

    def estimate(self, method: str, score: str | None = None) -> Estimate:
        """Return one score of one method.

        Parameters
        ----------
        method : str
            One of `methods`.
        score : str, optional
            One of `scores`; by default the first.

        Returns
        -------
        Estimate
        """
        return self._summarise(self._values(method, score))

    def difference(
        self, method: str, other: str | None = None, *, score: str | None = None
    ) -> Estimate:
        """Return one method's score less another's, with its paired interval.

        If the interval holds 0, these images do not settle which is better.

        Parameters
        ----------
        method : str
            One of `methods`.
        other : str, optional
            Another; by default the baseline.
        score : str, optional
            One of `scores`; by default the first.

        Returns
        -------
        Estimate
        """
        theirs = self._values(self.baseline if other is None else other, score)
        return self._summarise(self._values(method, score) - theirs)

    def to_text(self, **options: Any) -> str:
        """Return the table as aligned text.

        Parameters
        ----------
        **options : dict
            As in `to_latex`.

        Returns
        -------
        str
        """
        return self._table(**options).to_text()

    def to_markdown(self, **options: Any) -> str:
        """Return the table in Markdown, with the best of each column in bold.

        Parameters
        ----------
        **options : dict
            As in `to_latex`.

        Returns
        -------
        str
        """
        return self._table(**options).to_markdown()

    def to_latex(
        self,
        *,
        scores: Sequence[str] | None = None,
        intervals: bool = True,
        differences: bool = True,
        digits: int = 3,
    ) -> str:
        """Return the table as a ``tabular``, which needs the package ``booktabs``.

        The best of each column is in bold.

        Parameters
        ----------
        scores : sequence of str, optional
            The columns to show; by default all of `scores`.
        intervals : bool, default=True
            Whether to show intervals. Columns by class or tolerance never do.
        differences : bool, default=True
            Whether to add a row for each method less the baseline.
        digits : int, default=3
            Number of decimals.

        Returns
        -------
        str
        """
        return self._table(scores, intervals, differences, digits).to_latex()

    def to_csv(self) -> str:
        """Return the table as CSV, with each interval's ends in columns of their own.

        In a row of differences, the second column names the baseline. A name that a
        spreadsheet would take for a formula gets an apostrophe in front.

        Returns
        -------
        str
        """
        header = ["Method", "Minus"]
        for score in self.scores:
            header += [score, f"{score} low", f"{score} high"]
        lines: list[Sequence[str | float]] = [header]
        for method, other in self._row_names(differences=True):
            estimates = self._row(method, other, self.scores)
            lines.append([method, other or "", *np.ravel(estimates).tolist()])
        return to_csv(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the table as plain values, ready for JSON.

        Returns
        -------
        dict
            The settings, and under "scores" and "differences" the "value", "low" and
            "high" by method and score. What is not defined is None.
        """
        tables: dict[str, Any] = {"scores": {}, "differences": {}}
        for method, other in self._row_names(differences=True):
            estimates = map(_as_json, self._row(method, other, self.scores))
            table = tables["scores" if other is None else "differences"]
            table[method] = dict(zip(self.scores, estimates, strict=True))
        return {
            "n_images": self.n_images,
            "baseline": self.baseline,
            "confidence": self.confidence,
            "n_resamples": self.n_resamples,
            **tables,
        }

    def __repr__(self) -> str:
        title = "1 image" if self.n_images == 1 else f"{self.n_images} images"
        if self.n_resamples:
            title += (
                f", with {100 * self.confidence:g}% intervals from {self.n_resamples} "
                "resamples"
            )
        return f"Comparison on {title}\n{self.to_text().rstrip()}"

    def _values(self, method: str, score: str | None) -> NDArray[np.float64]:
        columns = self._columns[check_choice(method, "method", self.methods)]
        title = self.scores[0] if score is None else score
        return columns[check_choice(title, "score", self.scores)].values

    def _summarise(self, values: NDArray[np.float64]) -> Estimate:
        """Return the set's own value, and the percentiles of the resamples'."""
        measured, resampled = values[0], values[1:]
        resampled = resampled[~np.isnan(resampled)]
        if len(resampled) == 0:
            return Estimate(float(measured), np.nan, np.nan)
        tail = (1 - self.confidence) / 2
        low, high = np.quantile(resampled, [tail, 1 - tail])
        return Estimate(float(measured), float(low), float(high))

    def _row_names(self, differences: bool) -> list[tuple[str, str | None]]:
        """List each row's method, and the method that is subtracted from it if any."""
        names: list[tuple[str, str | None]] = [(each, None) for each in self.methods]
        if differences:
            others = [each for each in self.methods if each != self.baseline]
            names += [(each, self.baseline) for each in others]
        return names

    def _row(
        self, method: str, other: str | None, scores: Sequence[str]
    ) -> list[Estimate]:
        if other is None:
            return [self.estimate(method, score) for score in scores]
        return [self.difference(method, other, score=score) for score in scores]

    def _table(
        self,
        scores: Sequence[str] | None = None,
        intervals: bool = True,
        differences: bool = True,
        digits: int = 3,
    ) -> Table:
        check_number(digits, "digits", integer=True, at_least=0, at_most=15)
        if scores is None:
            scores = self.scores
        titles = [scores] if isinstance(scores, str) else list(scores)
        rows = []
        for method, other in self._row_names(differences):
            cells = []
            estimates = self._row(method, other, titles)
            for title, (value, low, high) in zip(titles, estimates, strict=True):
                has_interval = intervals and not self._columns[method][title].is_detail
                is_best = other is None and self._is_best(method, title, digits)
                cells.append(
                    Cell(value, (low, high) if has_interval else None, is_best)
                )
            rows.append(Row(method, cells, other))
        return Table(["Method", *titles], rows, digits)

    def _is_best(self, method: str, score: str, digits: int) -> bool:
        """Tell whether there are other methods, and none prints a better value."""
        sign = 1 if self._columns[method][score].higher_is_better else -1
        printed = {
            name: sign * round(float(columns[score].values[0]), digits)
            for name, columns in self._columns.items()
        }
        own = printed.pop(method)
        rivals = [each for each in printed.values() if not np.isnan(each)]
        return len(rivals) > 0 and own >= max(rivals)


def _crispness_column(per_image: ArrayLike, samples: Samples) -> Column:
    return Column("Crispness", mean_of_defined(np.asarray(per_image, float), samples))


def _as_json(estimate: Estimate) -> dict[str, float | None]:
    fields = estimate._asdict().items()
    return {name: None if np.isnan(value) else value for name, value in fields}

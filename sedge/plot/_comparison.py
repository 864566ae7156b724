"""Several methods side by side: their curves, differences, tolerances and classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sedge._checks._parameters import check_choice
from sedge._checks._types import Targets
from sedge.metrics._boundary_result import BoundaryScores
from sedge.metrics._compare import compare
from sedge.metrics._comparison import Comparison
from sedge.metrics._semantic_result import SemanticBoundaryScores
from sedge.plot._axes import literal
from sedge.plot._curves import PrecisionRecallDisplay

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In inches. Long lists of classes or methods make the figure taller.
_PANEL_SIZE = 4.5
_ROW_HEIGHT = 0.25

# Matplotlib's default cycle has this many colours. Line styles tell repeats apart.
_N_COLOURS = 10
_LINE_STYLES = ("-", "--", ":", "-.")
# For print in grey.
_MARKERS = "osD^vPX"


class ComparisonDisplay:
    """The figure of a `sedge.metrics.Comparison`, in which each method keeps a colour.

    Parameters
    ----------
    comparison : Comparison
        What to draw.

    Attributes
    ----------
    panels : list of str
        What this comparison can show, in order:

        - "curves": precision against recall, for boundary scores;
        - "classes": the ODS of each class, for semantic scores;
        - "differences": each method's paired difference from the baseline, with its
          interval, if there are several methods;
        - "tolerance": ODS against the tolerance, if it was scored at several;
        - "scores": each method's score with its interval, if there is nothing else.
    axes_ : dict of str to matplotlib.axes.Axes
        The axes of each panel that was drawn.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, comparison: Comparison) -> None:
        if not isinstance(comparison, Comparison):
            raise TypeError(
                "comparison must be the result of sedge.metrics.compare, or a "
                f"Comparison, got {type(comparison).__name__}."
            )
        self.comparison = comparison
        is_available = {
            "curves": bool(self._results(BoundaryScores)),
            "classes": bool(self._results(SemanticBoundaryScores)),
            "differences": len(comparison.methods) > 1,
            "tolerance": bool(comparison.tolerances),
        }
        self.panels = [name for name in is_available if is_available[name]] or [
            "scores"
        ]

    @property
    def figure_size(self) -> tuple[float, float]:
        """A width and height in inches that suit all `panels` in a row."""
        n_rows = len(self.comparison.methods)
        if "classes" in self.panels:
            n_rows = max(n_rows, len(self.comparison.scores))
        return _PANEL_SIZE * len(self.panels), max(_PANEL_SIZE, _ROW_HEIGHT * n_rows)

    def plot(
        self,
        ax: Axes | Sequence[Axes] | None = None,
        *,
        panels: Sequence[str] | None = None,
        score: str | None = None,
        human: BoundaryScores | tuple[float, float] | None = None,
    ) -> ComparisonDisplay:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or sequence of them, optional
            One for each panel; by default a new figure with the panels in a row.
        panels : sequence of str, optional
            Some of `panels`, or "scores"; by default all of `panels`.
        score : str, optional
            The column for "differences" and "scores"; by default the first.
        human : BoundaryScores or (recall, precision), optional
            The annotators' agreement, for "curves".

        Returns
        -------
        self
        """
        scores = self.comparison.scores
        score = scores[0] if score is None else check_choice(score, "score", scores)
        names = [panels] if isinstance(panels, str) else list(panels or self.panels)
        for name in names:
            check_choice(name, "A panel", dict.fromkeys([*self.panels, "scores"]))
        self.axes_ = dict(zip(names, self._axes_for(names, ax), strict=True))
        for name, panel in self.axes_.items():
            if name == "curves":
                self._draw_curves(panel, human)
            elif name == "classes":
                self._draw_classes(panel)
            elif name == "tolerance":
                self._draw_tolerance(panel)
            else:
                self._draw_intervals(panel, score, paired=name == "differences")
            self.figure_ = panel.figure
        return self

    @classmethod
    def from_predictions(
        cls, y_true: Targets, maps: Mapping[str, Iterable[Any]], **settings: Any
    ) -> ComparisonDisplay:
        """Score several methods' edge maps, and draw all panels in a new figure.

        Parameters
        ----------
        y_true, maps, **settings
            As in `sedge.metrics.compare`.

        Returns
        -------
        ComparisonDisplay
        """
        return cls(compare(y_true, maps, **settings)).plot()

    def _axes_for(
        self, names: list[str], ax: Axes | Sequence[Axes] | None
    ) -> list[Axes]:
        if ax is None:
            import matplotlib.pyplot as plt

            size = _PANEL_SIZE * len(names), self.figure_size[1]
            _, ax = plt.subplots(1, len(names), figsize=size, layout="constrained")
        axes = list(np.array(ax, object).flat)
        if len(axes) != len(names):
            raise ValueError(
                f"Got {len(axes)} axes for the panels {names}. Pass one for each, or "
                "choose fewer with panels=."
            )
        return axes

    def _results(self, kind: type) -> dict[str, Any]:
        """Return each method's result of one kind."""
        return {
            method: result
            for method, results in self.comparison.results.items()
            for result in results
            if isinstance(result, kind)
        }

    def _style(self, method: str) -> dict[str, Any]:
        index = self.comparison.methods.index(method)
        return {
            "color": f"C{index % _N_COLOURS}",
            "linestyle": _LINE_STYLES[index // _N_COLOURS % len(_LINE_STYLES)],
            "marker": _MARKERS[index % len(_MARKERS)],
        }

    def _draw_curves(
        self, ax: Axes, human: BoundaryScores | tuple[float, float] | None
    ) -> None:
        for method, scores in self._results(BoundaryScores).items():
            style = self._style(method) | {"marker": "none"}
            PrecisionRecallDisplay.from_scores(
                scores, name=method, ax=ax, human=human, **style
            )

    def _draw_classes(self, ax: Axes) -> None:
        handles = []
        for method, scores in self._results(SemanticBoundaryScores).items():
            class_ids = scores.present_classes
            values = [scores.per_class[each].ods for each in class_ids] + [scores.ods]
            style: dict[str, Any] = self._style(method) | {"linestyle": "none"}
            handles += ax.plot(values, range(len(values)), clip_on=False, **style)
        _label_rows(ax, [scores.class_names[each] for each in class_ids] + ["mean"])
        ax.set_xlabel("ODS")
        self._draw_legend(ax, handles)

    def _draw_intervals(self, ax: Axes, score: str, paired: bool) -> None:
        comparison = self.comparison
        methods = comparison.methods
        label = score
        if paired:
            methods = [each for each in methods if each != comparison.baseline]
            label += f" less that of {comparison.baseline}"
            ax.axvline(0, color=self._style(comparison.baseline)["color"], linewidth=1)
        for row, method in enumerate(methods):
            measure = comparison.difference if paired else comparison.estimate
            value, low, high = measure(method, score=score)
            style = self._style(method)
            ax.plot([low, high], [row, row], color=style["color"], marker="|")
            ax.plot(value, row, **style)
        _label_rows(ax, methods)
        ax.locator_params(axis="x", nbins=5)  # small differences make long labels
        if comparison.n_resamples:
            label += f", with {100 * comparison.confidence:g}% interval"
        ax.set_xlabel(literal(label), wrap=True)

    def _draw_tolerance(self, ax: Axes) -> None:
        comparison = self.comparison
        pixels = list(comparison.tolerances)
        handles = []
        for method in comparison.methods:
            titles = comparison.tolerances.values()
            estimates = [comparison.estimate(method, title) for title in titles]
            values, lows, highs = np.transpose(estimates)
            style = self._style(method)
            handles += ax.plot(pixels, values, **style)
            ax.fill_between(pixels, lows, highs, color=style["color"], alpha=0.15, lw=0)
        ax.set(xlabel="Tolerance (pixels)", ylabel="ODS")
        ax.grid(alpha=0.3)
        self._draw_legend(ax, handles)

    def _draw_legend(self, ax: Axes, handles: list[Any]) -> None:
        # The names are set afterwards, since one that starts with an underscore would
        # be left out.
        legend = ax.legend(handles, ["name"] * len(handles), fontsize="small")
        for text, method in zip(
            legend.get_texts(), self.comparison.methods, strict=True
        ):
            text.set_text(literal(method))


def _label_rows(ax: Axes, names: list[str]) -> None:
    """Name the rows of a dot plot, from the top down."""
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(alpha=0.3)

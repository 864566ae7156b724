"""Precision-recall curves, drawn as in the literature on boundaries."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sedge._checks._types import Images, Targets
from sedge._storage._atomic import PathLike
from sedge.metrics._boundaries import boundary_scores
from sedge.metrics._boundary_result import BoundaryScores, best_point, harmonic_mean
from sedge.metrics._boundary_settings import Tolerance
from sedge.plot._axes import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.pipeline import Pipeline

    from sedge.detectors._base import BaseEdgeDetector

FIGURE_SIZE = (5.5, 5.5)

# The id that marks the lines of equal F-measure, so that axes get them only once.
_ISO_F = "iso-f"
_GREEN = "#2e8b57"

# How far a file's F-measure may be from that of its rates: each may have been
# rounded to two decimals.
_ROUNDING = 0.011


class PrecisionRecallDisplay:
    """A detector's precision-recall curve, over lines of equal F-measure.

    Make one with `from_scores`, `from_predictions`, `from_estimator` or `from_file`.
    Curves that share axes share a legend, sorted by ODS.

    Parameters
    ----------
    recall, precision : array-like of shape (n_thresholds,)
        The curve, in the order of its thresholds.
    name : str, optional
        The detector's name in the legend.

    Attributes
    ----------
    ods, ods_recall, ods_precision : float
        The best F-measure, and the point at which it is reached.
    line_ : matplotlib.lines.Line2D
        The curve.
    ax_ : matplotlib.axes.Axes
        Its axes.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(
        self, recall: ArrayLike, precision: ArrayLike, *, name: str | None = None
    ) -> None:
        self.recall = np.asarray(recall, float)
        self.precision = np.asarray(precision, float)
        self.name = name
        is_curve = self.recall.shape == self.precision.shape == (self.recall.size,)
        rates = np.append(self.recall, self.precision)
        are_shares = rates.size > 0 and rates.min() >= 0 and rates.max() <= 1
        if not (is_curve and are_shares):
            raise ValueError(
                "recall and precision must be equally long lists of numbers in [0, 1]."
            )
        _, self.ods_recall, self.ods_precision, self.ods = best_point(
            np.zeros_like(self.recall), self.recall, self.precision
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        human: BoundaryScores | tuple[float, float] | None = None,
        **line_kwargs: Any,
    ) -> PrecisionRecallDisplay:
        """Draw the curve, with a dot at its best F-measure.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        human : BoundaryScores or (recall, precision), optional
            The annotators' agreement, from `sedge.metrics.human_boundary_scores`.
        **line_kwargs : dict
            Passed to `matplotlib.axes.Axes.plot`.

        Returns
        -------
        self
        """
        ax = axes_or_new(ax, FIGURE_SIZE)
        if not any(line.get_gid() == _ISO_F for line in ax.lines):
            _draw_frame(ax)
        # A threshold that leaves nothing has precision 0 only by convention.
        shown = (self.recall > 0) | (self.precision > 0)
        style = {"label": _label(self.ods, self.name), **line_kwargs}
        (self.line_,) = ax.plot(self.recall[shown], self.precision[shown], **style)
        colour = self.line_.get_color()
        ax.plot(
            self.ods_recall, self.ods_precision, "o", color=colour, ms=4, clip_on=False
        )
        if human is not None:
            _draw_human(ax, human)
        _draw_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_scores(
        cls, scores: BoundaryScores, *, name: str | None = None, **kwargs: Any
    ) -> PrecisionRecallDisplay:
        """Draw the result of `sedge.metrics.boundary_scores`.

        Parameters
        ----------
        scores : BoundaryScores
            The result.
        name : str, optional
            The detector's name in the legend.
        **kwargs : dict
            Passed to `plot`, such as `ax` and `human`.

        Returns
        -------
        PrecisionRecallDisplay
        """
        return cls(scores.recall, scores.precision, name=name).plot(**kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: Targets,
        maps: Iterable[Any],
        *,
        n_thresholds: int = 99,
        protocol: str | None = None,
        tolerance: Tolerance = None,
        max_distance: float | None = None,
        nms: bool | None = None,
        n_jobs: int | None = None,
        **kwargs: Any,
    ) -> PrecisionRecallDisplay:
        """Score edge maps and draw their curve.

        Parameters
        ----------
        y_true, maps, n_thresholds, protocol, tolerance, max_distance, nms, n_jobs
            As in `sedge.metrics.boundary_scores`.
        **kwargs : dict
            Passed to `from_scores`, such as `name`, `ax` and `human`.

        Returns
        -------
        PrecisionRecallDisplay
        """
        scores = boundary_scores(
            y_true,
            maps,
            n_thresholds=n_thresholds,
            protocol=protocol,
            tolerance=tolerance,
            max_distance=max_distance,
            nms=nms,
            n_jobs=n_jobs,
        )
        return cls.from_scores(scores, **kwargs)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEdgeDetector | Pipeline,
        X: Images,
        y: Targets,
        **kwargs: Any,
    ) -> PrecisionRecallDisplay:
        """Run a fitted detector, thin and score its maps, and draw their curve.

        Parameters
        ----------
        estimator : estimator
            A detector, or a pipeline that predicts edge maps.
        X : sequence of images
            The images.
        y : sequence
            The annotations of each image.
        **kwargs : dict
            Passed to `from_predictions`. Give ``nms=False`` if the maps are thin.

        Returns
        -------
        PrecisionRecallDisplay
        """
        defaults: dict[str, Any] = {"name": type(estimator).__name__, "nms": True}
        return cls.from_predictions(y, estimator.predict(X), **(defaults | kwargs))

    @classmethod
    def from_file(
        cls, path: PathLike, *, name: str | None = None, **kwargs: Any
    ) -> PrecisionRecallDisplay:
        """Draw a published curve.

        Parameters
        ----------
        path : str or path-like
            A ``*_bdry_thr.txt`` file. Each row has recall, precision and F-measure,
            after an optional threshold, separated by white space.
        name : str, optional
            The detector's name in the legend; by default taken from the file's.
        **kwargs : dict
            Passed to `plot`, such as `ax` and `human`.

        Returns
        -------
        PrecisionRecallDisplay
        """
        return read_curve(path, name).plot(**kwargs)


def read_curve(path: PathLike, name: str | None = None) -> PrecisionRecallDisplay:
    """Read a published curve, without drawing it.

    Parameters
    ----------
    path : str or path-like
        A file that `PrecisionRecallDisplay.from_file` takes.
    name : str, optional
        The detector's name in the legend; by default taken from the file's.

    Returns
    -------
    PrecisionRecallDisplay
        Call its `plot` to draw it.
    """
    path = Path(path)
    if name is None:
        name = path.stem.removesuffix("_bdry_thr")
        if name == "eval":  # Berkeley's own file has the same name for every method
            name = path.resolve().parent.name
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "loadtxt: input contained no data")
            table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
        if table.shape[1] not in (3, 4):
            raise ValueError(f"Its table has shape {table.shape}.")
        recall, precision, f_measure = table[:, -3:].T
        display = PrecisionRecallDisplay(recall, precision, name=name)
        if not np.allclose(harmonic_mean(recall, precision), f_measure, atol=_ROUNDING):
            raise ValueError("Its last column is not the F-measure of the two before.")
    except ValueError as error:
        raise ValueError(
            f"{path} is not a curve like eval_bdry_thr.txt, with rows of [threshold] "
            f"recall precision F separated by spaces. {error}"
        ) from None
    return display


def _label(f_measure: float, name: str | None) -> str:
    # A name at the start could hide its entry, by a leading underscore.
    return f"[F = {f_measure:.3f}] {literal(name or '')}".rstrip()


def _draw_legend(ax: Axes) -> None:
    """List the axes' curves from best to worst, since labels start with their F."""
    handles, labels = ax.get_legend_handles_labels()
    order = sorted(range(len(labels)), key=labels.__getitem__, reverse=True)
    if order:
        ax.legend(
            [handles[index] for index in order],
            [labels[index] for index in order],
            loc="lower left",
            fontsize="small",
        )


def _draw_frame(ax: Axes) -> None:
    """Draw the lines of equal F-measure, and label the axes."""
    for f_measure in np.arange(1, 10) / 10:
        # Each line enters at the recall for which precision is 1, and bends most there.
        recall = np.geomspace(f_measure / (2 - f_measure), 1, 200)
        precision = f_measure * recall / (2 * recall - f_measure)
        ax.plot(
            recall, precision, color=_GREEN, lw=0.6, alpha=0.4, zorder=1, gid=_ISO_F
        )
        ax.annotate(
            f"F = {f_measure:.1f}",
            (1, precision[-1]),
            (3, 0),
            textcoords="offset points",
            va="center",
            fontsize="x-small",
            color=_GREEN,
        )
    ax.set(
        xlim=(0, 1), ylim=(0, 1), xlabel="Recall", ylabel="Precision", aspect="equal"
    )


def _draw_human(ax: Axes, human: BoundaryScores | tuple[float, float]) -> None:
    if isinstance(human, BoundaryScores):
        human = human.ods_recall, human.ods_precision
    label = _label(float(harmonic_mean(*np.asarray(human))), "Human")
    if label not in ax.get_legend_handles_labels()[1]:
        ax.plot(*human, "o", color=_GREEN, ms=8, label=label, clip_on=False)

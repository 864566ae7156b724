"""What `sedge evaluate` prints and writes."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import sedge
from sedge import metrics
from sedge.cli._evaluate_options import wants_comparison
from sedge.cli._outputs import Outputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_JSON = "scores.json"
_TABLES = {
    "text": "comparison.txt",
    "csv": "comparison.csv",
    "markdown": "comparison.md",
    "latex": "comparison.tex",
}
_COMPARISON_FILES = (*_TABLES.values(), "comparison.png", "comparison.pdf")
# For a single method, by the kind of its scores.
_METHOD_FILES = {
    "boundaries": (
        "eval_bdry.txt", "eval_bdry_thr.txt", "eval_bdry_img.txt",
        "precision_recall.png",
    ),
    "regions": (
        "eval_cover.txt", "eval_cover_th.txt", "eval_cover_img.txt", "eval_RI_VOI.txt",
        "eval_RI_VOI_thr.txt",
    ),
    "classes": ("precision_recall.png",),
}  # fmt: skip

# In inches, and dots per inch.
_CURVE_FIGURE_SIZE = (5.5, 5.5)
_RESOLUTION = 150


class Report(NamedTuple):
    """The scores of one run."""

    #: For each method its boundary or semantic scores, and then any region scores.
    results: dict[str, list[Any]]
    image_names: dict[str, list[str]]
    comparison: metrics.Comparison | None
    human: metrics.BoundaryScores | None


def format_report(report: Report, args: argparse.Namespace) -> str:
    """Return what the command prints."""
    if args.json:
        return _as_json(report)
    if report.comparison is not None:
        return _as_table(report.comparison, args.format or "text")
    [results] = report.results.values()
    return "\n\n".join(map(str, results)) + "\n"


class ReportFiles:
    """The files of the output folder. Making this checks that all can be written."""

    def __init__(
        self, args: argparse.Namespace, kinds: set[str], inputs: Sequence[Path]
    ) -> None:
        self._folder: Path = args.output
        self._has_one_method = len(args.maps) == 1
        # The plot would be taken for an input the next time.
        folders = [*args.maps, args.truth, args.images, args.instances]
        if self._folder.is_dir() and any(
            map(self._folder.samefile, filter(None, folders))
        ):
            raise ValueError(
                f"{self._folder} holds the input. Choose another folder for -o."
            )
        curve_files = _list_curves(args.compare)
        self._curves = [sedge.plot.read_curve(file) for file in curve_files]
        names = [_JSON]
        if self._has_one_method:
            names += [name for kind in sorted(kinds) for name in _METHOD_FILES[kind]]
        if wants_comparison(args):
            names += _COMPARISON_FILES
        self._outputs = Outputs("evaluate", overwrite=args.overwrite)
        self._outputs.claim(
            [self._folder / name for name in names], inputs=[*inputs, *curve_files]
        )
        self._kept = {file.resolve() for file in curve_files}

    def write(self, report: Report) -> None:
        """Write the files, and delete any others that an earlier run has left."""
        self._write_text(_JSON, _as_json(report))
        if self._has_one_method:
            self._write_method(report)
        if report.comparison is not None:
            self._write_comparison(report.comparison, report.human)
        known = {*_COMPARISON_FILES}.union(*_METHOD_FILES.values())
        paths = [self._folder / name for name in known]
        self._outputs.discard(
            each for each in paths if each.resolve() not in self._kept
        )

    def _write_method(self, report: Report) -> None:
        [(method, results)] = report.results.items()
        figure = _new_figure(_CURVE_FIGURE_SIZE)
        ax = figure.add_subplot()
        draw = sedge.plot.PrecisionRecallDisplay.from_scores
        scores = results[0]
        if isinstance(scores, metrics.SemanticBoundaryScores):
            ax.set_prop_cycle(color=_class_colours())
            for class_id in scores.present_classes:
                draw(
                    scores.per_class[class_id], name=scores.class_names[class_id], ax=ax
                )
        else:
            for result in results:
                for name, table in result.berkeley_tables().items():
                    with self._writing(name) as path:
                        np.savetxt(path, table, "%10g")
            self._draw_published(ax)
            draw(scores, name=method, ax=ax, human=report.human, color="black", lw=2)
        self._save_figure(figure, "precision_recall.png")

    def _write_comparison(
        self, comparison: metrics.Comparison, human: metrics.BoundaryScores | None
    ) -> None:
        for table_format, name in _TABLES.items():
            self._write_text(name, _as_table(comparison, table_format))
        display = sedge.plot.ComparisonDisplay(comparison)
        figure = _new_figure(display.figure_size)
        display.plot(figure.subplots(1, len(display.panels)), human=human)
        if "curves" in display.axes_:
            self._draw_published(display.axes_["curves"], len(comparison.methods))
        self._save_figure(figure, "comparison.png")
        self._save_figure(figure, "comparison.pdf")

    def _draw_published(self, ax: Axes, first_colour: int = 0) -> None:
        for index, curve in enumerate(self._curves, first_colour):
            curve.plot(ax, color=f"C{index}", linewidth=1.2, linestyle="--")

    def _save_figure(self, figure: Figure, name: str) -> None:
        with self._writing(name) as path:
            figure.savefig(path, bbox_inches="tight")

    def _write_text(self, name: str, text: str) -> None:
        with self._writing(name) as path:
            path.write_text(text, "utf-8")

    def _writing(self, name: str) -> Any:
        self._kept.add((self._folder / name).resolve())
        return self._outputs.writing(self._folder / name)


def _as_table(comparison: metrics.Comparison, table_format: str) -> str:
    if table_format == "csv":
        return comparison.to_csv()
    if table_format == "markdown":
        return comparison.to_markdown()
    if table_format == "latex":
        return comparison.to_latex()
    return f"{comparison}\n"


def _as_json(report: Report) -> str:
    """Put a single method's scores at the top, and several under "methods"."""
    methods = {
        method: _method_as_dict(results, report.image_names[method])
        for method, results in report.results.items()
    }
    content: dict[str, Any] = {"version": sedge.__version__}
    if len(methods) == 1:
        content |= next(iter(methods.values()))
    else:
        content["methods"] = methods
    if report.comparison is not None:
        content["comparison"] = report.comparison.to_dict()
    return json.dumps(content, indent=2) + "\n"


def _method_as_dict(results: list[Any], image_names: list[str]) -> dict[str, Any]:
    scores: dict[str, Any] = results[0].to_dict()
    if len(results) > 1:
        scores["regions"] = results[1].to_dict()
    for part in scores, scores.get("regions", {}), *scores.get("per_class", []):
        if "per_image" in part:
            rows = zip(image_names, part["per_image"], strict=True)
            part["per_image"] = [{"name": name, **row} for name, row in rows]
    return scores


def _list_curves(paths: Sequence[Path]) -> list[Path]:
    """List the files of curves, given those and their folders."""
    curves = []
    for path in paths:
        files = sorted(path.glob("[!.]*_bdry_thr.txt")) if path.is_dir() else [path]
        if not files:
            raise ValueError(f"{path} holds no curve named *_bdry_thr.txt.")
        curves += files
    return curves


def _new_figure(size: tuple[float, float]) -> Figure:
    """Return a figure that pyplot does not know of, so that no window opens."""
    from matplotlib.figure import Figure

    return Figure(size, dpi=_RESOLUTION, layout="constrained")


def _class_colours() -> Any:
    """Return 20 colours, as many as SBD has classes."""
    from matplotlib import colormaps

    return colormaps["tab20"](np.arange(20))

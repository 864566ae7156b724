"""What `sedge evaluate` prints and writes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sedge import __version__
from sedge._storage._atomic import atomic_write
from sedge.metrics import BoundaryScores, RegionScores
from sedge.plot._curves import FIGURE_SIZE, PrecisionRecallDisplay, read_curve


@dataclass
class Report:
    """The scores of a folder."""

    names: list[str]
    boundaries: BoundaryScores
    regions: RegionScores | None
    human: BoundaryScores | None

    def __str__(self) -> str:
        return "\n\n".join(
            str(each) for each in (self.boundaries, self.regions) if each
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the boundary scores, with any region scores under "regions"."""
        report = {"version": __version__, **self._with_names(self.boundaries.to_dict())}
        if self.regions:
            report["regions"] = self._with_names(self.regions.to_dict())
        return report

    def write(
        self, folder: Path, name: str, curves: Sequence[PrecisionRecallDisplay]
    ) -> None:
        """Write the JSON, Berkeley's tables and the plot."""
        with atomic_write(folder / "scores.json") as path:
            path.write_text(json.dumps(self.to_dict(), indent=2) + "\n", "ascii")
        tables = self.boundaries.berkeley_tables()
        if self.regions:
            tables |= self.regions.berkeley_tables()
        for file_name, table in tables.items():
            with atomic_write(folder / file_name) as path:
                np.savetxt(path, table, "%10g")

        from matplotlib.figure import Figure

        figure = Figure(FIGURE_SIZE, dpi=150, layout="constrained")
        ax = figure.add_subplot()
        for curve in curves:
            curve.plot(ax, linewidth=1.2)
        PrecisionRecallDisplay.from_scores(
            self.boundaries,
            name=name,
            ax=ax,
            human=self.human,
            color="black",
            linewidth=2,
        )
        with atomic_write(folder / "precision_recall.png") as path:
            figure.savefig(path, bbox_inches="tight")

    def _with_names(self, scores: dict[str, Any]) -> dict[str, Any]:
        rows = zip(self.names, scores["per_image"], strict=True)
        return scores | {"per_image": [{"name": name, **row} for name, row in rows]}


def read_curves(paths: Sequence[Path]) -> list[PrecisionRecallDisplay]:
    """Read the curves in some files and folders."""
    curves = []
    for path in paths:
        files = sorted(path.glob("[!.]*_bdry_thr.txt")) if path.is_dir() else [path]
        if not files:
            raise ValueError(f"{path} holds no curve named *_bdry_thr.txt.")
        curves += [read_curve(file) for file in files]
    return curves


def prepare_folder(folder: Path, *inputs: Path) -> None:
    """Create the output folder, unless the plot would be taken for an input later."""
    if folder.is_dir() and any(map(folder.samefile, inputs)):
        raise ValueError(f"{folder} holds the input. Choose another folder for -o.")
    folder.mkdir(parents=True, exist_ok=True)

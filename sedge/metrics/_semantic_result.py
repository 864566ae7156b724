"""The result of a semantic boundary benchmark."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sedge.metrics._boundary_result import BoundaryScores
from sedge.metrics._matching import TRUE
from sedge.metrics._tables import Cell, Row, Table


@dataclass(frozen=True, eq=False, repr=False)
class SemanticBoundaryScores:
    """Boundary scores for each class, and their means. It prints as a table.

    A class with no true boundary in any image has no recall, and is left out of the
    means.

    Attributes
    ----------
    per_class : dict of int to BoundaryScores
        The scores and curve of each class, by its id.
    class_names : dict of int to str
        The name of each class.
    settings : dict
        The other arguments of `semantic_boundary_scores` that decide the result.
    """

    per_class: dict[int, BoundaryScores]
    class_names: dict[int, str]
    settings: dict[str, Any]

    @property
    def ods(self) -> float:
        """The mean of the classes' ODS, which papers call MF or mF."""
        return self._mean("ods")

    @property
    def ois(self) -> float:
        """The mean of the classes' OIS."""
        return self._mean("ois")

    @property
    def ap(self) -> float:
        """The mean of the classes' AP."""
        return self._mean("ap")

    @property
    def n_images(self) -> int:
        """Number of images."""
        return next(iter(self.per_class.values())).n_images

    @property
    def present_classes(self) -> list[int]:
        """The ids of the classes that have a true boundary in some image."""
        return [
            class_id
            for class_id, scores in self.per_class.items()
            if scores.counts[:, 0, TRUE].any()
        ]

    def select(self, images: ArrayLike) -> SemanticBoundaryScores:
        """Return the scores of some of the images, without matching them again.

        Parameters
        ----------
        images : array-like of int or bool
            Their indices, which may repeat as in a bootstrap sample, or a mask.

        Returns
        -------
        SemanticBoundaryScores
        """
        per_class = {key: each.select(images) for key, each in self.per_class.items()}
        return replace(self, per_class=per_class)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the counts as plain values, ready for JSON.

        Returns
        -------
        dict
            The means by name, "settings", and "per_class": a list with the "id",
            "name", "present" and `BoundaryScores.to_dict` of each class.
        """
        present = self.present_classes
        per_class = [
            {"id": key, "name": self.class_names[key], "present": key in present}
            | scores.to_dict()
            for key, scores in self.per_class.items()
        ]
        means = {"ods": self.ods, "ois": self.ois, "ap": self.ap}
        return {**means, "settings": self.settings, "per_class": per_class}

    def __repr__(self) -> str:
        present = self.present_classes
        rows = []
        for class_id, scores in self.per_class.items():
            values = [scores.ods, scores.ois, scores.ap]
            cells = [Cell(each if class_id in present else np.nan) for each in values]
            rows.append(Row(self.class_names[class_id], cells))
        rows.append(Row("mean", [Cell(self.ods), Cell(self.ois), Cell(self.ap)]))
        table = Table(["", "ODS", "OIS", "AP"], rows, digits=4).to_text().rstrip()
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        images = "1 image" if self.n_images == 1 else f"{self.n_images} images"
        return f"Semantic boundary scores of {images} ({settings})\n{table}"

    def _mean(self, score: str) -> float:
        values = [getattr(self.per_class[each], score) for each in self.present_classes]
        return float(np.mean(values)) if values else np.nan

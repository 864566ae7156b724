"""The result of a semantic boundary benchmark."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge.metrics._boundary_result import BoundaryScores
from sedge.metrics._matching import TRUE
from sedge.metrics._tables import Cell, Row, Table

#: The scores that are averaged over classes, with their titles in tables.
TITLES = {"ods": "ODS", "ois": "OIS", "ap": "AP", "interpolated_ap": "Interpolated AP"}

_RECALL_GRID = np.arange(101) / 100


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
        """The mean of the classes' AP: the area under the curve, as on BSDS500."""
        return self._mean("ap")

    @property
    def interpolated_ap(self) -> float:
        """The mean of the classes' interpolated AP, which is the AP of SBD's tools.

        For a class it is the best precision at or above a recall, averaged over the
        recalls 0, 0.01, ..., 1.
        """
        return self._mean("interpolated_ap")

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
            "name", "present", "interpolated_ap" and `BoundaryScores.to_dict` of each.
        """
        present = self.present_classes
        per_class = [
            {
                "id": class_id,
                "name": self.class_names[class_id],
                "present": class_id in present,
                **_headline_scores(scores),
                **scores.to_dict(),
            }
            for class_id, scores in self.per_class.items()
        ]
        means = {name: self._mean(name) for name in TITLES}
        return {**means, "settings": self.settings, "per_class": per_class}

    def __repr__(self) -> str:
        present = self.present_classes
        rows = []
        for class_id, scores in self.per_class.items():
            values = _headline_scores(scores).values()
            cells = [Cell(each if class_id in present else np.nan) for each in values]
            rows.append(Row(self.class_names[class_id], cells))
        rows.append(Row("mean", [Cell(self._mean(name)) for name in TITLES]))
        table = Table(["", *TITLES.values()], rows, digits=4).to_text().rstrip()
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        images = "1 image" if self.n_images == 1 else f"{self.n_images} images"
        return f"Semantic boundary scores of {images} ({settings})\n{table}"

    def _mean(self, score: str) -> float:
        present = [self.per_class[each] for each in self.present_classes]
        values = [_headline_scores(each)[score] for each in present]
        return float(np.mean(values)) if values else np.nan


def _headline_scores(scores: BoundaryScores) -> dict[str, float]:
    """Return a class's value of each score in `TITLES`."""
    return {
        "ods": scores.ods,
        "ois": scores.ois,
        "ap": scores.ap,
        "interpolated_ap": float(interpolated_ap(scores.recall, scores.precision)),
    }


def interpolated_ap(
    recall: NDArray[np.float64], precision: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Average the best precision at or above each recall, along the last axis."""
    best = [
        np.where(recall >= each, precision, 0).max(axis=-1) for each in _RECALL_GRID
    ]
    return np.asarray(np.mean(best, axis=0))

"""From counts of matched pixels to ODS, OIS, AP and R50."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge.metrics._boundary_settings import PROTOCOLS, Settings
from sedge.metrics._matching import DETECTED, MATCHED_DETECTED, MATCHED_TRUE, TRUE

_POINT = np.dtype(
    [(name, float) for name in ("threshold", "recall", "precision", "f_measure")]
)


@dataclass(frozen=True, eq=False, repr=False)
class BoundaryScores:
    """The result of the Berkeley boundary benchmark. It prints as a table.

    Attributes
    ----------
    ods : float
        The best F-measure with one threshold for all images.
    ods_threshold, ods_recall, ods_precision : float
        Where it is reached, interpolated between thresholds.
    ois : float
        The F-measure with each image at its own best threshold.
    ois_recall, ois_precision : float
        Its recall and precision.
    ap : float
        Berkeley's area under the curve. Recall that is not reached counts as
        precision 0, so a binary map, which has a single point, scores 0.
    r50 : float
        Recall at a precision of 0.5: at the lowest precision if all are higher, and
        0 if all are lower.
    thresholds, recall, precision, f_measure : ndarray of shape (n_thresholds,)
        The curve, by rising threshold.
    per_image : structured ndarray of shape (n_images,)
        Each image's best `threshold`, with its `recall`, `precision` and `f_measure`.
    counts : int ndarray of shape (n_images, n_thresholds, 4)
        Matched true pixels, true pixels, matched detected pixels, detected pixels.
    tolerances : ndarray of shape (n_images,)
        The tolerance of each image, in pixels.
    max_distance : float or None
        The tolerance as a share of the diagonal: the one given, or the default's.
        None if it was given in pixels.
    nms : bool
        Whether `sedge.published_thinning` was applied first.
    approximate_images : tuple of int
        The images whose precision is approximate: see `exact` in `boundary_scores`.
        Mostly there are none.
    """

    ods: float
    ods_threshold: float
    ods_recall: float
    ods_precision: float
    ois: float
    ois_recall: float
    ois_precision: float
    ap: float
    r50: float
    thresholds: NDArray[np.float64]
    recall: NDArray[np.float64]
    precision: NDArray[np.float64]
    f_measure: NDArray[np.float64]
    per_image: NDArray[np.void]
    counts: NDArray[np.int64]
    max_distance: float | None
    nms: bool
    # A result that was pickled without these reads the defaults.
    tolerances: NDArray[np.float64] | None = None
    _settings: Settings | None = None
    approximate_images: tuple[int, ...] = ()

    @property
    def n_thresholds(self) -> int:
        """Number of thresholds."""
        return len(self.thresholds)

    @property
    def n_images(self) -> int:
        """Number of images."""
        return len(self.per_image)

    @property
    def tolerance(self) -> float:
        """The tolerance in pixels; the median, if the images differ in it."""
        return np.nan if self.tolerances is None else float(np.median(self.tolerances))

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `boundary_scores` that decide the result."""
        if self._settings is not None:
            return self._settings.as_arguments()
        return {
            "n_thresholds": self.n_thresholds,
            "max_distance": self.max_distance,
            "nms": self.nms,
        }

    def select(self, images: ArrayLike) -> BoundaryScores:
        """Return the scores of some of the images, without matching them again.

        Parameters
        ----------
        images : array-like of int or bool
            Their indices, which may repeat as in a bootstrap sample, or a mask.

        Returns
        -------
        BoundaryScores
        """
        chosen = np.asarray(images)
        if chosen.ndim != 1 or chosen.size == 0 or not len(self.per_image[chosen]):
            raise ValueError("images must be a list that selects at least one image.")
        indices = np.arange(self.n_images)[chosen]
        return replace(
            self,
            **_pooled_scores(self.counts[chosen], self.thresholds),
            per_image=self.per_image[chosen],
            tolerances=None if self.tolerances is None else self.tolerances[chosen],
            approximate_images=_positions(np.isin(indices, self.approximate_images)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return all but the counts as plain values, ready for JSON.

        Returns
        -------
        dict
            The scores by name, and "tolerance" in pixels, "settings",
            "approximate_images", "curve" and "per_image".
        """
        scores = (
            "ods", "ods_threshold", "ods_recall", "ods_precision",
            "ois", "ois_recall", "ois_precision", "ap", "r50",
        )  # fmt: skip
        curve = ("thresholds", "recall", "precision", "f_measure")
        columns = _POINT.names or ()
        rows = [dict(zip(columns, row, strict=True)) for row in self.per_image.tolist()]
        if self.tolerances is not None:
            for row, pixels in zip(rows, self.tolerances.tolist(), strict=True):
                row["tolerance"] = pixels
        return {
            **{name: getattr(self, name) for name in scores},
            "tolerance": None if self.tolerances is None else self.tolerance,
            "settings": self.settings,
            "approximate_images": list(self.approximate_images),
            "curve": {name: getattr(self, name).tolist() for name in curve},
            "per_image": rows,
        }

    def berkeley_tables(self) -> dict[str, NDArray[np.float64]]:
        """Return the tables that the Berkeley benchmark writes.

        Returns
        -------
        dict
            A 2-D array for each file name, such as "eval_bdry.txt".
        """
        ods = [self.ods_threshold, self.ods_recall, self.ods_precision, self.ods]
        ois = [self.ois_recall, self.ois_precision, self.ois]
        curve = [self.thresholds, self.recall, self.precision, self.f_measure]
        numbers = np.arange(1, self.n_images + 1)
        return {
            "eval_bdry.txt": np.array([[*ods, *ois, self.ap]]),
            "eval_bdry_thr.txt": np.column_stack(curve),
            "eval_bdry_img.txt": np.column_stack([numbers, self.per_image.tolist()]),
        }

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        images = "1 image" if self.n_images == 1 else f"{self.n_images} images"
        ap = f"{self.ap:.4f}"
        if len(np.unique(self.recall[self.precision > 0])) == 1:
            ap += "  (not meaningful: the curve is one point, as for a binary map)"
        note = ""
        if n_approximate := len(self.approximate_images):
            note = f"\nPrecision is approximate for {n_approximate} of {images}."
        return (
            f"Boundary scores of {images}{self._within()} ({settings})\n"
            "      score  recall  precision  threshold\n"
            f"ODS  {self.ods:.4f}  {self.ods_recall:.4f}  {self.ods_precision:9.4f}"
            f"  {self.ods_threshold:9.4f}\n"
            f"OIS  {self.ois:.4f}  {self.ois_recall:.4f}  {self.ois_precision:9.4f}\n"
            f"AP   {ap}\n"
            f"R50  {self.r50:.4f}{note}"
        )

    def _within(self) -> str:
        """State the tolerance, or its range over the images."""
        if self.tolerances is None:
            return ""
        low, high = f"{self.tolerances.min():.3g}", f"{self.tolerances.max():.3g}"
        return f" within {low} px" if low == high else f" within {low} to {high} px"


def summarise(
    counts: NDArray[np.int64],
    thresholds: NDArray[np.float64],
    tolerances: NDArray[np.float64],
    settings: Settings,
    is_exact: NDArray[np.bool_] | None = None,
) -> BoundaryScores:
    """Compute every score from counts of shape (n_images, n_thresholds, 4)."""
    recalls, precisions, _ = _rates(counts)
    max_distance = settings.max_distance
    if max_distance is None and settings.tolerance is None:
        max_distance = PROTOCOLS["bsds500"]
    return BoundaryScores(
        **_pooled_scores(counts, thresholds),
        thresholds=thresholds,
        per_image=best_points(thresholds, recalls, precisions),
        max_distance=max_distance,
        nms=bool(settings.nms),
        tolerances=tolerances,
        _settings=settings,
        approximate_images=() if is_exact is None else _positions(~is_exact),
    )


def _positions(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(np.flatnonzero(mask).tolist())


def _pooled_scores(
    counts: NDArray[np.int64], thresholds: NDArray[np.float64]
) -> dict[str, Any]:
    """Return the attributes of `BoundaryScores` that depend on all the images."""
    pooled = counts.sum(axis=0)
    recall, precision, f_measure = _rates(pooled)
    ods_threshold, ods_recall, ods_precision, ods = best_point(
        thresholds, recall, precision
    )
    at_own_best = _counts_at_own_best(counts)
    ois_recall, ois_precision, ois = map(float, _rates(at_own_best.sum(axis=0)))
    has_output = pooled[:, DETECTED] > 0
    return {
        "ods": ods,
        "ods_threshold": ods_threshold,
        "ods_recall": ods_recall,
        "ods_precision": ods_precision,
        "ois": ois,
        "ois_recall": ois_recall,
        "ois_precision": ois_precision,
        "ap": _average_precision(recall, precision),
        "r50": _recall_at_half_precision(recall[has_output], precision[has_output]),
        "recall": recall,
        "precision": precision,
        "f_measure": f_measure,
        "counts": counts,
    }


def harmonic_mean(recall: NDArray[Any], precision: NDArray[Any]) -> NDArray[np.float64]:
    """Return the F-measure, which is 0 where both rates are."""
    return _ratio(2 * recall * precision, recall + precision)


def _ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(part / np.where(whole == 0, 1, whole))


def _rates(counts: NDArray[Any]) -> tuple[NDArray[np.float64], ...]:
    recall = _ratio(counts[..., MATCHED_TRUE], counts[..., TRUE])
    precision = _ratio(counts[..., MATCHED_DETECTED], counts[..., DETECTED])
    return recall, precision, harmonic_mean(recall, precision)


def best_point(
    thresholds: NDArray[np.float64],
    recall: NDArray[np.float64],
    precision: NDArray[np.float64],
) -> tuple[float, float, float, float]:
    """Return the threshold, recall, precision and F at which a curve's F peaks."""
    [point] = best_points(thresholds, recall[None], precision[None]).tolist()
    return point  # type: ignore[no-any-return]


def best_points(
    thresholds: NDArray[np.float64],
    recalls: NDArray[np.float64],
    precisions: NDArray[np.float64],
) -> NDArray[np.void]:
    """Maximise each row's F over 100 points on each straight piece of its curve."""
    rows = np.arange(len(recalls))
    starts = np.stack(np.broadcast_arrays(thresholds, recalls, precisions))
    steps = np.diff(starts, append=starts[..., -1:])

    # F is concave along a piece. So the peak lies on one that rises at its start and
    # falls at its end, or on one of the two that meet at the best threshold.
    is_searched = (_slope(starts, steps) > 0) & (_slope(starts + steps, steps) < 0)
    best_threshold = harmonic_mean(recalls, precisions).argmax(axis=1)
    is_searched[rows, best_threshold] = True
    is_searched[rows, np.maximum(best_threshold - 1, 0)] = True

    fractions = np.linspace(0, 1, 100)
    points = starts[:, is_searched, None] + steps[:, is_searched, None] * fractions
    f_measures = harmonic_mean(points[1], points[2])
    pieces, at = np.arange(len(f_measures)), f_measures.argmax(axis=1)
    peaks = np.full(recalls.shape, -1, _POINT)
    for name, values in zip(_POINT.names or (), [*points, f_measures], strict=True):
        peaks[name][is_searched] = values[pieces, at]
    return peaks[rows, peaks["f_measure"].argmax(axis=1)]


def _slope(points: NDArray[np.float64], steps: NDArray[np.float64]) -> NDArray[Any]:
    """Return a positive multiple of F's derivative, at points along their steps."""
    _, recall, precision = points
    _, recall_step, precision_step = steps
    return np.asarray(precision**2 * recall_step + recall**2 * precision_step)


def resampled_scores(
    scores: BoundaryScores, n_draws: NDArray[np.float64]
) -> dict[str, NDArray[np.float64]]:
    """Score many samples, given how often each (row) holds each image (column).

    It gives the ODS, OIS, AP and curves of `BoundaryScores.select`, a row per sample.
    """
    recalls, precisions, _ = _rates(np.tensordot(n_draws, scores.counts, axes=1))
    _, _, ois = _rates(n_draws @ _counts_at_own_best(scores.counts))
    return {
        "ods": best_points(scores.thresholds, recalls, precisions)["f_measure"],
        "ois": ois,
        "ap": np.array(list(map(_average_precision, recalls, precisions))),
        "recall": recalls,
        "precision": precisions,
    }


def _counts_at_own_best(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return each image's counts at the threshold of its highest F."""
    _, _, f_measures = _rates(counts)
    return counts[np.arange(len(counts)), f_measures.argmax(axis=1)]


def _average_precision(
    recall: NDArray[np.float64], precision: NDArray[np.float64]
) -> float:
    # Of thresholds with equal recall, the highest counts.
    distinct, indices = np.unique(recall[::-1], return_index=True)
    if len(distinct) < 2:
        return 0.0
    grid = np.arange(101) / 100
    return float(np.interp(grid, distinct, precision[::-1][indices], 0, 0).sum() / 100)


def _recall_at_half_precision(
    recall: NDArray[np.float64], precision: NDArray[np.float64]
) -> float:
    distinct, indices = np.unique(precision, return_index=True)
    if len(distinct) == 0:
        return 0.0
    return float(np.interp(0.5, distinct, recall[indices], right=0))

"""From the images' object counts to the scores of the data set."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge.metrics._objects_image import ImageObjectScores

_COUNTS = ("n_true", "n_found", "n_matched")
_SCORES = ("f1", "panoptic_quality", "rand_error", "vi_split", "vi_merge")
_ROW = np.dtype([(n, np.int64) for n in _COUNTS] + [(n, float) for n in _SCORES])


@dataclass(frozen=True, eq=False, repr=False)
class ObjectScores:
    """How well found objects agree with the true ones. It prints as a table.

    A found and a true object *match* if their intersection over union (IoU) reaches a
    threshold, which is 0.5 unless stated. Each object has at most one match. Counts
    are pooled over the images, and a share of nothing is 1.

    Attributes
    ----------
    f1, precision, recall : float
        The share of objects that are matched: of all, of the found, and of the true.
    n_true, n_found, n_matched : int
        The counts behind those.
    matched_iou : float
        The mean IoU of the matches, or 0 if objects exist and none is matched.
    panoptic_quality : float
        `f1` times `matched_iou`.
    mean_f1 : float
        The mean of `f1_curve`, which rewards exact outlines.
    rand_error : float
        Adapted Rand error: one minus the F-score of the pairs of pixels that are put
        in one object. Lower is better.
    vi, vi_split, vi_merge : float
        Variation of information in bits, and its two parts: from true objects that
        were split, and from those that were merged. Lower is better. These and
        `rand_error` count the pixels of true objects only, and are means over the
        images that have any; NaN if none has.
    thresholds, f1_curve, jaccard_curve : ndarray of shape (n_thresholds,)
        At each IoU threshold, F1 and TP / (TP + FP + FN). Papers on cells call the
        latter average precision.
    per_image : structured ndarray of shape (n_images,)
        Each image's own three counts, `f1`, `panoptic_quality`, `rand_error`,
        `vi_split` and `vi_merge`.
    """

    f1: float
    precision: float
    recall: float
    n_true: int
    n_found: int
    n_matched: int
    matched_iou: float
    panoptic_quality: float
    mean_f1: float
    rand_error: float
    vi: float
    vi_split: float
    vi_merge: float
    thresholds: NDArray[np.float64]
    f1_curve: NDArray[np.float64]
    jaccard_curve: NDArray[np.float64]
    per_image: NDArray[np.void]

    @property
    def n_images(self) -> int:
        """Number of images or volumes."""
        return len(self.per_image)

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain values, ready for JSON, with None for NaN.

        Returns
        -------
        dict
            The scores by name, and "curve" and "per_image".
        """
        names = [field.name for field in fields(self) if field.type in (int, float)]
        curve = {
            "thresholds": self.thresholds.tolist(),
            "f1": self.f1_curve.tolist(),
            "jaccard": self.jaccard_curve.tolist(),
        }
        rows = [_plain(_COUNTS + _SCORES, row) for row in self.per_image.tolist()]
        scores = _plain(names, [getattr(self, name) for name in names])
        return {**scores, "curve": curve, "per_image": rows}

    def __repr__(self) -> str:
        images = "1 image" if self.n_images == 1 else f"{self.n_images} images"
        return (
            f"Object scores of {images}: {self.n_true:,} true, {self.n_found:,} found, "
            f"{self.n_matched:,} matched at IoU 0.5\n"
            f"F1               {self.f1:.4f}  (precision {self.precision:.4f}, "
            f"recall {self.recall:.4f})\n"
            f"Mean F1          {self.mean_f1:.4f}  (IoU {self.thresholds.min():g} to "
            f"{self.thresholds.max():g})\n"
            f"Panoptic quality {self.panoptic_quality:.4f}  (matched IoU "
            f"{self.matched_iou:.4f})\n"
            f"Rand error       {self.rand_error:.4f}\n"
            f"VI               {self.vi:.4f}  (splits {self.vi_split:.4f}, "
            f"merges {self.vi_merge:.4f})"
        )


def summarise(
    images: Sequence[ImageObjectScores], thresholds: NDArray[np.float64]
) -> ObjectScores:
    """Pool images that were counted at an IoU of 0.5 and then at `thresholds`."""
    per_image = np.array([_row(image) for image in images], _ROW)
    n_true = sum(image.n_true for image in images)
    n_matched = np.sum([image.n_matched for image in images], axis=0)
    n_found = n_matched + np.sum([image.n_false for image in images], axis=0)
    f1 = _share(2 * n_matched, n_true + n_found)
    iou_sum = sum(image.iou_sum for image in images)
    quality = float(_share(2 * iou_sum, n_true + n_found[0]))
    with_objects = per_image[per_image["n_true"] > 0]
    rand_error, vi_split, vi_merge = (
        float(with_objects[name].mean()) if len(with_objects) else np.nan
        for name in ("rand_error", "vi_split", "vi_merge")
    )
    return ObjectScores(
        f1=float(f1[0]),
        precision=float(_share(n_matched[0], n_found[0])),
        recall=float(_share(n_matched[0], n_true)),
        n_true=n_true,
        n_found=int(n_found[0]),
        n_matched=int(n_matched[0]),
        matched_iou=float(quality / f1[0]) if f1[0] else 0.0,
        panoptic_quality=quality,
        mean_f1=float(f1[1:].mean()),
        rand_error=rand_error,
        vi=vi_split + vi_merge,
        vi_split=vi_split,
        vi_merge=vi_merge,
        thresholds=thresholds,
        f1_curve=f1[1:],
        jaccard_curve=_share(n_matched, n_true + n_found - n_matched)[1:],
        per_image=per_image,
    )


def _row(image: ImageObjectScores) -> tuple[Any, ...]:
    """Return an image's row of `ObjectScores.per_image`."""
    n_matched = image.n_matched[0]
    n_found = n_matched + image.n_false[0]
    f1, quality = _share([2 * n_matched, 2 * image.iou_sum], image.n_true + n_found)
    errors = image.rand_error, image.vi_split, image.vi_merge
    return image.n_true, n_found, n_matched, f1, quality, *errors


def _share(part: ArrayLike, whole: ArrayLike) -> NDArray[np.float64]:
    """Divide counts. Where there was nothing to get wrong, the share is 1."""
    return np.where(whole, np.divide(part, np.maximum(whole, 1)), 1.0)


def _plain(names: Sequence[str], values: Sequence[float]) -> dict[str, float | None]:
    pairs = zip(names, values, strict=True)
    return {name: None if np.isnan(value) else value for name, value in pairs}

"""From the images' region scores to those of the data set."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge.metrics._regions_image import ImageRegionScores

_CURVES = ("covering", "pri", "vi", "gce", "lce")
_COLUMNS = ("threshold", "covering", "reverse_covering", "pri", "vi")
_CURVE_POINT = np.dtype([(name, float) for name in _CURVES])
_ROW = np.dtype([(name, float) for name in _COLUMNS])


@dataclass(frozen=True, eq=False, repr=False)
class RegionScores:
    """The result of the Berkeley region benchmark. It prints as a table.

    ODS is a score at its best threshold for all images, and OIS with each image at
    its own best. For lists of segmentations, positions from 1 are the thresholds.

    Attributes
    ----------
    covering_ods, covering_ois : float
        The mean over true regions, weighted by area, of their best intersection over
        union with a segment. Higher is better.
    covering_best : float
        The same, with each true region choosing among all thresholds.
    pri_ods, pri_ois : float
        Probabilistic Rand index: the share of pixel pairs on which segmentation and
        annotator agree. Higher is better.
    vi_ods, vi_ois : float
        Variation of information, in bits. Lower is better.
    covering_threshold, pri_threshold, vi_threshold : float
        Where each ODS is reached.
    gce_ods, lce_ods : float
        Global and local consistency error at `covering_threshold`. They cannot
        choose a threshold themselves, as both are 0 for a single region.
    thresholds, covering, pri, vi, gce, lce : ndarray of shape (n_thresholds,)
        The curves, by rising threshold.
    per_image : structured ndarray of shape (n_images,)
        Each image's best `threshold` for `covering`, the `reverse_covering` there
        (of the segments by all annotators' regions), and its best `pri` and `vi`.
    image_curves : structured ndarray of shape (n_images, n_thresholds)
        Each image's own `covering`, `pri`, `vi`, `gce` and `lce`.
    image_weights : ndarray of shape (n_images,)
        Each image's weight in covering: its labelled pixels, summed over annotators.
    """

    covering_ods: float
    covering_ois: float
    covering_best: float
    covering_threshold: float
    pri_ods: float
    pri_ois: float
    pri_threshold: float
    vi_ods: float
    vi_ois: float
    vi_threshold: float
    gce_ods: float
    lce_ods: float
    thresholds: NDArray[np.float64]
    covering: NDArray[np.float64]
    pri: NDArray[np.float64]
    vi: NDArray[np.float64]
    gce: NDArray[np.float64]
    lce: NDArray[np.float64]
    per_image: NDArray[np.void]
    image_curves: NDArray[np.void]
    image_weights: NDArray[np.float64]

    @property
    def n_thresholds(self) -> int:
        """Number of thresholds."""
        return len(self.thresholds)

    @property
    def n_images(self) -> int:
        """Number of images."""
        return len(self.per_image)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `region_scores` that decide the result."""
        return {"n_thresholds": self.n_thresholds}

    def to_dict(self) -> dict[str, Any]:
        """Return all but the images' own curves as plain values, ready for JSON.

        Returns
        -------
        dict
            The scores by name, and "settings", "curve" and "per_image".
        """
        names = [field.name for field in fields(self) if field.type is float]
        return {
            **{name: getattr(self, name) for name in names},
            "settings": self.settings,
            "curve": {n: getattr(self, n).tolist() for n in ("thresholds", *_CURVES)},
            "per_image": [
                dict(zip(_COLUMNS, row, strict=True)) for row in self.per_image.tolist()
            ],
        }

    def berkeley_tables(self) -> dict[str, NDArray[np.float64]]:
        """Return the tables that the Berkeley benchmark writes.

        Returns
        -------
        dict
            A 2-D array for each file name, such as "eval_cover.txt".
        """
        cover = [self.covering_ods, self.covering_ois, self.covering_best]
        pri = [self.pri_threshold, self.pri_ods, self.pri_ois]
        vi = [self.vi_threshold, self.vi_ods, self.vi_ois]
        numbers = np.arange(1, self.n_images + 1)
        best = self.per_image
        columns = [
            numbers,
            best["threshold"],
            best["covering"],
            best["reverse_covering"],
        ]
        return {
            "eval_cover.txt": np.array([[self.covering_threshold, *cover]]),
            "eval_cover_th.txt": np.column_stack([self.thresholds, self.covering]),
            "eval_cover_img.txt": np.column_stack(columns),
            "eval_RI_VOI.txt": np.array([pri + vi]),
            "eval_RI_VOI_thr.txt": np.column_stack(
                [self.thresholds, self.pri, self.vi]
            ),
        }

    def __repr__(self) -> str:
        images = "1 image" if self.n_images == 1 else f"{self.n_images} images"
        return (
            f"Region scores of {images} (n_thresholds={self.n_thresholds})\n"
            "             ODS     OIS    best  threshold\n"
            f"Covering {self.covering_ods:7.4f} {self.covering_ois:7.4f} "
            f"{self.covering_best:7.4f} {self.covering_threshold:10.4f}\n"
            f"PRI      {self.pri_ods:7.4f} {self.pri_ois:7.4f} "
            f"{self.pri_threshold:18.4f}\n"
            f"VI       {self.vi_ods:7.4f} {self.vi_ois:7.4f} "
            f"{self.vi_threshold:18.4f}\n"
            f"GCE      {self.gce_ods:7.4f} {self.covering_threshold:26.4f}\n"
            f"LCE      {self.lce_ods:7.4f} {self.covering_threshold:26.4f}"
        )


def summarise(
    images: Sequence[ImageRegionScores], thresholds: NDArray[np.float64]
) -> RegionScores:
    """Pool the images. Covering weighs them by their pixels, the rest equally."""
    check_same_kind(images)
    if not images[0].is_hierarchy:
        thresholds = np.arange(1.0, len(images[0].covering) + 1)
    weights = np.array([image.weight for image in images])
    curves = np.empty((len(images), len(thresholds)), _CURVE_POINT)
    for name in _CURVES:
        curves[name] = [getattr(image, name) for image in images]
    covering = np.average(curves["covering"], axis=0, weights=weights)
    pri, vi = curves["pri"].mean(axis=0), curves["vi"].mean(axis=0)
    gce, lce = curves["gce"].mean(axis=0), curves["lce"].mean(axis=0)

    per_image = np.array([_best_of_image(each, thresholds) for each in images], _ROW)
    best_coverings = [image.best_covering for image in images]
    best_cut = covering.argmax()
    return RegionScores(
        covering_ods=float(covering[best_cut]),
        covering_ois=float(np.average(per_image["covering"], weights=weights)),
        covering_best=float(np.average(best_coverings, weights=weights)),
        covering_threshold=float(thresholds[best_cut]),
        pri_ods=float(pri.max()),
        pri_ois=float(per_image["pri"].mean()),
        pri_threshold=float(thresholds[pri.argmax()]),
        vi_ods=float(vi.min()),
        vi_ois=float(per_image["vi"].mean()),
        vi_threshold=float(thresholds[vi.argmin()]),
        gce_ods=float(gce[best_cut]),
        lce_ods=float(lce[best_cut]),
        thresholds=thresholds,
        covering=covering,
        pri=pri,
        vi=vi,
        gce=gce,
        lce=lce,
        per_image=per_image,
        image_curves=curves,
        image_weights=weights,
    )


def check_same_kind(images: Sequence[ImageRegionScores]) -> None:
    """Refuse images whose cuts do not correspond."""
    if len({(image.is_hierarchy, len(image.covering)) for image in images}) > 1:
        raise ValueError(
            "Either every image needs a contour map, or every image the same number "
            "of segmentations, since their positions stand in for thresholds."
        )


def _best_of_image(
    image: ImageRegionScores, thresholds: NDArray[np.float64]
) -> tuple[float, ...]:
    """Return an image's row of `RegionScores.per_image`."""
    best_cut = image.covering.argmax()
    return (
        thresholds[best_cut],
        image.covering[best_cut],
        image.reverse_covering[best_cut],
        image.pri.max(),
        image.vi.min(),
    )

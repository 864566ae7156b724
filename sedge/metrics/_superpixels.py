"""The superpixel benchmark of Stutz, Hermans and Leibe."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from sedge._annotations import Regions, list_targets
from sedge._checks._sequences import NamedItem, check_sequence, named_items
from sedge._runtime._parallel import map_batch
from sedge.metrics._regions_image import contingency_table
from sedge.metrics._regions_input import Labels, check_segmentation, check_truth

# The radius within which a boundary is recalled, as a share of the image's diagonal.
_TOLERANCE = 0.0025
_MEASURES = ("recall", "undersegmentation_error", "compactness", "n_superpixels")


@dataclass(frozen=True, eq=False, repr=False)
class SuperpixelScores:
    """The result of `superpixel_scores`, as means over the images.

    Attributes
    ----------
    recall : float
        The share of the true boundary pixels that have a superpixel's border nearby.
    undersegmentation_error : float
        The share of the pixels by which superpixels leak across true boundaries. Lower
        is better.
    compactness : float
        A superpixel's area over that of a circle with its perimeter, weighted by area.
        Perimeters run along the sides of pixels, so squares score highest, at 0.785.
    n_superpixels : float
        The number of distinct labels.
    per_image : structured ndarray of shape (n_images,)
        The same four fields for each image.
    """

    recall: float
    undersegmentation_error: float
    compactness: float
    n_superpixels: float
    per_image: NDArray[np.void]

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={getattr(self, name):.4g}" for name in _MEASURES)
        return f"SuperpixelScores({scores})"


def superpixel_scores(
    y_true: Iterable[Any], labels: Iterable[Any], *, n_jobs: int | None = None
) -> SuperpixelScores:
    """Score superpixels by boundary recall, undersegmentation error and compactness.

    The measures are those of [1]_. For each, an image takes its worst annotator.

    Parameters
    ----------
    y_true : sequence of length n_images
        For each image one label map or `sedge.Regions`, or a list with one per
        annotator. Ignored pixels count for nothing.
    labels : sequence of length n_images
        For each image an (H, W) label map. Every value, 0 too, is one superpixel.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.

    Returns
    -------
    SuperpixelScores

    See Also
    --------
    region_scores : For regions that are meant to be whole objects.

    Notes
    -----
    A boundary is the pixels on both sides of a change of label. One of them is recalled
    if a superpixel's lies within a square around it, whose radius is 0.0025 times the
    image's diagonal, rounded. Long, ragged borders raise recall, so read it together
    with the other two.

    For the error, each superpixel and each true region that it overlaps add the smaller
    of the superpixel's parts inside and outside the region.

    References
    ----------
    .. [1] D. Stutz, A. Hermans and B. Leibe, "Superpixels: An Evaluation of the
       State-of-the-Art", Computer Vision and Image Understanding 166, 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.metrics import superpixel_scores
    >>> truth = np.array([[1, 1, 1, 1, 2, 2, 2, 2]])
    >>> scores = superpixel_scores([truth], [np.array([[1, 1, 1, 2, 2, 2, 3, 3]])])
    >>> scores.recall, scores.undersegmentation_error
    (0.5, 0.25)
    """
    remedy = "For one image, pass [labels]."
    if getattr(labels, "ndim", None) == 2:
        raise ValueError(
            f"labels must be a sequence with one map per image, got one array. {remedy}"
        )
    labels = check_sequence(labels, "labels", "label map", remedy)
    truths = named_items(list_targets(y_true, len(labels), "y_true"), "y_true")
    pairs = list(zip(truths, named_items(labels, "labels"), strict=True))
    rows = map_batch(_score_image, pairs, n_jobs)
    per_image = np.array(rows, [(name, float) for name in _MEASURES])
    means = {name: float(per_image[name].mean()) for name in _MEASURES}
    return SuperpixelScores(**means, per_image=per_image)


def _score_image(pair: tuple[NamedItem, NamedItem]) -> tuple[float, ...]:
    truth, item = pair
    annotations = check_truth(truth.read(), truth.name)
    shape = annotations[0].shape
    if np.shape(values := item.read())[:2] != shape:
        raise ValueError(
            f"{item.name} has shape {np.shape(values)}, but its truth has {shape}."
        )
    labels = check_segmentation(values, shape, item.name)
    n_open_sides = _count_open_sides(labels)
    radius = math.floor(_TOLERANCE * math.hypot(*shape) + 0.5)
    is_near_border = maximum_filter(n_open_sides > 0, 2 * radius + 1)
    return (
        min(_recall(each, is_near_border) for each in annotations),
        max(_undersegmentation_error(each, labels) for each in annotations),
        _compactness(labels, n_open_sides),
        int(labels.max()) + 1,
    )


def _count_open_sides(
    labels: Labels, ignore: NDArray[np.bool_] | None = None
) -> NDArray[np.uint8]:
    """Count the sides on which each pixel meets another label that is not ignored."""
    counts = np.zeros(labels.shape, np.uint8)
    for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        differs = labels[before] != labels[after]
        if ignore is not None:
            differs &= ~(ignore[before] | ignore[after])
        counts[before] += differs
        counts[after] += differs
    return counts


def _recall(annotation: Regions, is_near_border: NDArray[np.bool_]) -> float:
    recalled = is_near_border[
        _count_open_sides(annotation.array, annotation.ignore) > 0
    ]
    return float(recalled.mean()) if recalled.size else 1.0


def _undersegmentation_error(annotation: Regions, labels: Labels) -> float:
    table = contingency_table(annotation, labels, int(labels.max()) + 1)
    outside = table.sum(axis=0)[table.indices] - table.data
    return float(np.minimum(table.data, outside).sum() / table.data.sum())


def _compactness(labels: Labels, n_open_sides: NDArray[np.uint8]) -> float:
    areas = np.bincount(labels.ravel())
    rim = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    perimeters = np.bincount(labels.ravel(), n_open_sides.ravel())
    perimeters += np.bincount(rim, minlength=len(areas))
    return float((4 * np.pi * (areas / perimeters) ** 2).sum() / labels.size)

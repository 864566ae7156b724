"""Checks of what the region benchmark is given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Regions, check_annotations, looks_like_drawing
from sedge._checks._sequences import naming_errors

Labels = NDArray[np.integer[Any]]

# A soft edge map read as labels has many grey levels, and many pixels that differ
# from all four neighbours. A segmentation seldom has both. Lower limits would catch
# more edge maps, and refuse more fine segmentations.
_MIN_GREY_LEVELS = 64
_MIN_ISOLATED_SHARE = 0.02


def check_truth(truth: object, name: str) -> list[Regions]:
    """Return the annotations of one image in which any pixel is labelled."""
    annotations = []
    for annotation in check_annotations(truth, name=name):
        if not isinstance(annotation, Regions):
            raise ValueError(
                f"{name} holds Boundaries, but region scores need regions as truth. If "
                "the outlines are closed, label what they enclose: sedge.Regions("
                "skimage.measure.label(~lines, connectivity=1), ignore=lines). "
                "Otherwise use boundary_scores."
            )
        if count_labelled(annotation):
            annotations.append(annotation)
    if not annotations:
        raise ValueError(f"Every pixel of {name} is ignored. Leave this image out.")
    return annotations


def count_labelled(annotation: Regions) -> int:
    """Count the pixels that are not ignored."""
    if annotation.unlabelled is None:
        return annotation.array.size
    return annotation.array.size - int(np.count_nonzero(annotation.unlabelled))


def check_segmentations(
    prediction: Any, shape: tuple[int, int], name: str
) -> list[Labels]:
    """Return one or several label maps as a list, each numbered from 0."""
    if not _holds_several(prediction, shape):
        return [check_segmentation(prediction, shape, name)]
    if len(prediction) == 0:
        raise ValueError(f"{name} is empty. Give each image at least one segmentation.")
    return [
        check_segmentation(labels, shape, f"{name}[{index}]")
        for index, labels in enumerate(prediction)
    ]


def _holds_several(prediction: object, shape: tuple[int, int]) -> bool:
    """Tell several label maps from one, which may be a list of rows."""
    if isinstance(prediction, list | tuple):
        is_list_of_rows = len(prediction) > 0 and len(np.shape(prediction[0])) == 1
        return not is_list_of_rows
    if isinstance(prediction, np.ndarray):
        return prediction.dtype == object or prediction.shape[1:] == shape
    return False


def check_segmentation(labels: Any, shape: tuple[int, int], name: str) -> Labels:
    """Return one label map, numbered from 0."""
    is_declared = isinstance(labels, Regions)
    array = labels.array if is_declared else np.asarray(labels)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be a contour map or label maps, got {type(labels).__name__}. "
            "Read files with sedge.io.read_ucm."
        )
    if array.shape[:2] != shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but its truth calls for labels of shape "
            f"{shape} or one contour map of shape {tuple(2 * n + 1 for n in shape)}."
        )
    if array.dtype.kind == "f" and (array > np.floor(array)).any():
        raise _edge_map_error(name)
    with naming_errors(name):
        regions: Regions = labels if is_declared else Regions(labels)
    if regions.unlabelled is not None:
        raise ValueError(f"{name} must label every pixel. Only truth can ignore some.")
    if not is_declared and _looks_like_edges(array, regions.array):
        raise _edge_map_error(name)
    return regions.segments()


def _edge_map_error(name: str) -> ValueError:
    return ValueError(
        f"{name} looks like an edge map, but an array of the image's size is read as "
        "labels. Make a hierarchy with sedge.segmentation.ultrametric_contour_map"
        "(edges), or pass sedge.Regions(array) if it does hold labels."
    )


def _looks_like_edges(array: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Tell whether whole numbers, renumbered as `labels`, are a picture of edges."""
    has_image_dtype = array.dtype.kind in "bf" or array.dtype.str[1:] in ("u1", "u2")
    if not has_image_dtype:
        return False
    reaches_black_or_white = array.min() == 0 or array.max() in (255, 65535)
    if not reaches_black_or_white:
        return False
    return _has_grey_levels(labels) or looks_like_drawing(labels)


def _has_grey_levels(labels: NDArray[Any]) -> bool:
    """Tell whether labels vary from pixel to pixel, as a soft edge map does."""
    n_labels = int(labels.max()) + 1
    if n_labels < _MIN_GREY_LEVELS:
        return False
    centre = labels[1:-1, 1:-1]
    is_isolated = centre != labels[:-2, 1:-1]
    is_isolated &= centre != labels[2:, 1:-1]
    is_isolated &= centre != labels[1:-1, :-2]
    is_isolated &= centre != labels[1:-1, 2:]
    n_isolated = int(np.count_nonzero(is_isolated))
    # Regions of one pixel each have a label of their own, whereas grey levels recur.
    return n_isolated > max(n_labels, _MIN_ISOLATED_SHARE * labels.size)

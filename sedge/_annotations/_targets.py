"""Check the ``y`` of a fit or a score."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from sedge._annotations._appearance import (
    looks_blended,
    looks_like_drawing,
    looks_like_photograph,
)
from sedge._annotations._base import MAX_BANDS, BaseAnnotation
from sedge._annotations._boundaries import Boundaries
from sedge._annotations._regions import Regions
from sedge._annotations._scribbles import Scribbles
from sedge._checks._sequences import item_name
from sedge._checks._types import Targets

Annotation = Regions | Boundaries


def check_annotations(
    item: object,
    shape: Sequence[int] | None = None,
    name: str = "y",
) -> list[Annotation]:
    """Return one image's ground truth as a list, one annotation per annotator.

    Parameters
    ----------
    item : annotation or sequence of annotations
        Each is a `Regions`, a `Boundaries` or a plain array, which means regions.
    shape : tuple of int, optional
        The image's shape, of which height and width must agree.
    name : str, default="y"
        What to call `item` in errors.

    Returns
    -------
    list of Regions or Boundaries
    """
    size = None if shape is None else tuple(shape[:2])
    named: list[tuple[Any, str]]
    if isinstance(item, Iterable) and _holds_several(item, size):
        named = [(each, f"{name}[{index}]") for index, each in enumerate(item)]
    else:
        named = [(item, name)]
    if not named:
        raise ValueError(f"{name} holds no annotation; each image needs at least one.")
    annotations = []
    for each, its_name in named:
        annotation = _as_annotation(each, its_name)
        size = size or annotation.shape
        if annotation.shape != size:
            other = f"{name}[0]" if shape is None else "its image"
            hint = " Is it transposed?" if annotation.shape == size[::-1] else ""
            raise ValueError(
                f"{its_name} has shape {annotation.shape}, but {other} has shape "
                f"{size}.{hint}"
            )
        annotations.append(annotation)
    return annotations


def check_targets(
    y: Targets, shapes: Sequence[Sequence[int] | None], name: str = "y"
) -> list[list[Annotation]]:
    """Return the ground truth of many images, as `check_annotations` does for one.

    Parameters
    ----------
    y : sequence
        One item per image.
    shapes : sequence of tuple of int
        The images' shapes.
    name : str, default="y"
        What to call `y` in errors.

    Returns
    -------
    list of list of Regions or Boundaries
    """
    items = list_targets(y, len(shapes), name)
    return [
        check_annotations(item, shape, item_name(items, name, index))
        for index, (item, shape) in enumerate(zip(items, shapes, strict=True))
    ]


def list_targets(y: Targets, n_images: int | None, name: str = "y") -> Sequence[Any]:
    """Return the items of `y`, themselves unchecked, if there is one per image."""
    is_one_array = isinstance(y, np.ndarray) and y.dtype != object and y.ndim < 3
    if is_one_array or isinstance(y, BaseAnnotation | Scribbles):
        raise ValueError(
            f"{name} must hold one item per image, but is a single annotation. For "
            f"one image, pass [{name}]."
        )
    if isinstance(y, str | bytes | Mapping) or not isinstance(y, Iterable):
        raise TypeError(
            f"{name} must be a sequence with the annotations of each image, got "
            f"{type(y).__name__}."
        )
    items = y if isinstance(y, Sequence) else list(y)  # a lazy sequence stays unread
    if n_images is not None and len(items) != n_images:
        raise ValueError(
            f"{name} has {len(items)} items for {n_images} images. Give one item per "
            "image, and put several annotators of an image in one list."
        )
    return items


def _holds_several(item: Any, size: tuple[int, ...] | None) -> bool:
    """Tell several annotators from the rows or the bands of one annotation."""
    if isinstance(item, list | tuple):
        first = item[0] if item else None
        is_row = isinstance(first, list | tuple | np.ndarray) and np.ndim(first) == 1
        return not is_row
    ndim = getattr(item, "ndim", None)
    if ndim == 1:
        return bool(item.dtype == object)
    if ndim != 3:
        return False
    shape = tuple(item.shape)
    return shape[1:] == size or (shape[:2] != size and shape[2] > MAX_BANDS)


def _as_annotation(item: Any, name: str) -> Annotation:
    """Take a plain array for regions, unless it looks like something else."""
    if isinstance(item, Regions | Boundaries):
        if item.array.ndim == 3:
            raise ValueError(
                f"{name} holds the objects of a volume, but this takes 2-D labels. "
                "Pass its slices one by one, or use sedge.metrics.object_scores."
            )
        return item
    if isinstance(item, Scribbles):
        raise ValueError(
            f"{name} holds Scribbles, which do not show whole outlines. Fit a "
            "sedge.segmentation.ObjectSegmenter on them, or label whole objects."
        )
    if isinstance(item, str | PathLike):
        raise TypeError(f"{name} is a path. Read it with sedge.io.read_annotations.")
    try:
        regions = Regions(item)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    if looks_like_photograph(regions.array):
        raise ValueError(
            f"{name} looks like a photograph, not a label map. Are the arguments "
            "swapped? If every shade is a region, pass sedge.Regions(array)."
        )
    if looks_like_drawing(regions.array):
        raise ValueError(
            f"{name} looks like a line drawing, but a plain array is read as a label "
            "map, in which each line would have two sides. Pass "
            "sedge.Boundaries(array) if it marks outlines, or sedge.Regions(array) if "
            "the lines are narrow regions."
        )
    if looks_blended(regions.array, regions.ignore):
        raise ValueError(
            f"{name} has false labels along its rims, as after JPEG or bilinear "
            "resizing. Resize labels by nearest neighbour, and threshold a soft mask. "
            "If every value is a region, pass sedge.Regions(array)."
        )
    return regions

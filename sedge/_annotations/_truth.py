"""Ground truth: label maps, drawn outlines, and the checks that tell them apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._imaging._skeleton import skeleton

_MAX_CHANNELS = 4
_MAX_LINE_WIDTH = 8
_MIN_PICTURE_SIDE = 32


class _Annotation:
    """What `Regions` and `Boundaries` share."""

    array: NDArray[Any]
    ignore: NDArray[np.bool_] | None

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.array.shape[0], self.array.shape[1]

    def __repr__(self) -> str:
        ignored = "" if self.ignore is None else f", {self.ignore.sum()} px ignored"
        return f"<{type(self).__name__} of shape {self.shape}{ignored}>"


class Regions(_Annotation):
    """An annotation that gives each pixel the label of its region.

    Parameters
    ----------
    array : array-like of shape (H, W) or (H, W, C)
        Whole numbers or booleans. With channels, each colour is one label. The
        masked pixels of a masked array are ignored.
    ignore : bool array-like of shape (H, W), optional
        Unlabelled pixels, which are left out of training and scoring.

    Attributes
    ----------
    array : ndarray of shape (H, W)
        The labels renumbered from 0 in their own order, in the smallest
        unsigned dtype. Ignored pixels hold 0.
    ignore : bool ndarray of shape (H, W) or None
        None if every pixel is labelled.

    See Also
    --------
    Boundaries : An annotation that marks the outlines themselves.

    Examples
    --------
    >>> Regions([[7, 7, 9], [7, 7, 9]]).boundaries().astype(int)
    array([[0, 1, 0],
           [0, 1, 0]])
    """

    def __init__(self, array: ArrayLike, ignore: ArrayLike | None = None) -> None:
        values, self.ignore = _check_pixels(array, ignore, "Regions")
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            raise ValueError(
                "Regions needs whole numbers as labels, but got fractions. Resize "
                "label maps with nearest-neighbour interpolation; for a soft edge "
                "map, pass Boundaries(array > threshold). Or are the arguments swapped?"
            )
        labels = _renumber(values[..., 0])
        for index in range(1, values.shape[2]):
            channel = _renumber(values[..., index])
            labels = _renumber(
                labels.astype(np.int64) * (int(channel.max()) + 1) + channel
            )
        if self.ignore is not None:
            labels[self.ignore] = 0
        self.array = labels

    def boundaries(self) -> NDArray[np.bool_]:
        """Return the thin outlines between the regions.

        As in BSDS500, a pixel is marked if the 2x2 block that extends right and
        down from it holds two labels, and the marks are then thinned. The rim of
        an ignored area is no boundary.

        Returns
        -------
        bool ndarray of shape (H, W)
        """
        if self.ignore is None:
            return skeleton(label_changes(self.array))
        changes = np.zeros(self.shape, bool)
        corners = zip(_corners(self.array), _corners(~self.ignore), strict=True)
        for (first, has_first), (second, has_second) in combinations(corners, 2):
            changes |= (first != second) & has_first & has_second
        return skeleton(changes & ~self.ignore)


class Boundaries(_Annotation):
    """An annotation that marks outlines, cracks or membranes, of any thickness.

    Parameters
    ----------
    array : array-like of shape (H, W)
        Zero for the background and one other value, such as True or 255, for
        the lines. Equal colour channels count as one. The masked pixels of a
        masked array are ignored.
    ignore : bool array-like of shape (H, W), optional
        Unlabelled pixels, which are left out of training and scoring.

    Attributes
    ----------
    array : bool ndarray of shape (H, W)
        The lines as drawn. Ignored pixels hold False.
    ignore : bool ndarray of shape (H, W) or None
        None if every pixel is labelled.

    See Also
    --------
    Regions : An annotation that labels the areas between the outlines.

    Examples
    --------
    >>> drawing = np.zeros((9, 20), bool)
    >>> drawing[3:6] = True
    >>> Boundaries(drawing).boundaries()[:, 10].nonzero()
    (array([4]),)
    """

    def __init__(self, array: ArrayLike, ignore: ArrayLike | None = None) -> None:
        values, self.ignore = _check_pixels(array, ignore, "Boundaries")
        if (values[..., 1:3] != values[..., :1]).any():
            raise ValueError(
                "Boundaries needs one channel, but got channels that differ. Pass a "
                "mask of the lines, such as (array == line_colour).all(axis=-1)."
            )
        lines = values[..., 0] != 0
        if self.ignore is not None:
            lines &= ~self.ignore
        marks = values[..., 0][lines]
        if marks.size and marks.min() != marks.max():
            raise ValueError(
                "Boundaries needs 0 for the background and one value for the lines, "
                f"but got lines from {marks.min()} to {marks.max()}. Choose what "
                "counts as a line, as in Boundaries(array > threshold), or pass "
                "Regions(array) if the values are labels."
            )
        n_labelled = lines.size - (0 if self.ignore is None else int(self.ignore.sum()))
        if min(lines.shape) >= 8 and marks.size > n_labelled / 2:
            raise ValueError(
                f"Boundaries takes non-zero pixels as lines, but they make up "
                f"{marks.size / n_labelled:.0%} of this array. For dark lines on "
                "white, pass Boundaries(array == 0); for filled objects, "
                "Regions(array)."
            )
        self.array = lines

    def boundaries(self) -> NDArray[np.bool_]:
        """Return the centre lines of the outlines.

        Returns
        -------
        bool ndarray of shape (H, W)
        """
        return skeleton(self.array)


Annotation = Regions | Boundaries


def label_changes(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the pixels whose 2x2 block, right and down, holds two labels."""
    own, right, below, diagonal = _corners(labels)
    changes: NDArray[np.bool_] = (own != right) | (own != below) | (own != diagonal)
    return changes


def looks_like_photograph(labels: NDArray[Any]) -> bool:
    """Tell whether most pixels differ from their neighbours."""
    return min(labels.shape) >= _MIN_PICTURE_SIDE and label_changes(labels).mean() > 0.6


def looks_like_drawing(labels: NDArray[np.unsignedinteger]) -> bool:
    """Tell whether renumbered labels are long, narrow strokes on a background."""
    for background in {0, int(labels.max())}:
        strokes = labels != background
        area = np.count_nonzero(strokes)
        if not 0 < area <= 0.4 * labels.size:
            continue
        # An object that the frame cuts to a sliver goes on beyond it, and is no line.
        strokes = np.pad(strokes, _MAX_LINE_WIDTH, mode="edge")
        lines = skeleton(strokes)
        length = np.count_nonzero(lines)
        width = np.count_nonzero(strokes) / length
        if width <= max(_MAX_LINE_WIDTH, 0.0125 * np.hypot(*labels.shape)):
            from scipy import ndimage

            _, n_strokes = ndimage.label(lines, np.ones((3, 3)))
            if length / n_strokes >= 4 * width:
                return True
    return False


def check_annotations(
    item: Any, shape: Sequence[int] | None = None, name: str = "y"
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
    if _holds_several(item, size):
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
    y: Any, shapes: Sequence[Sequence[int] | None], name: str = "y"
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
        check_annotations(item, shape, f"{name}[{index}]")
        for index, (item, shape) in enumerate(zip(items, shapes, strict=True))
    ]


def list_targets(y: Any, n_images: int | None, name: str = "y") -> Sequence[Any]:
    """Return the items of `y`, themselves unchecked, if there is one per image."""
    is_one_array = isinstance(y, np.ndarray) and y.dtype != object and y.ndim < 3
    if is_one_array or isinstance(y, _Annotation):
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
    return shape[1:] == size or (shape[:2] != size and shape[2] > _MAX_CHANNELS)


def _as_annotation(item: Any, name: str) -> Annotation:
    if isinstance(item, Regions | Boundaries):
        return item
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
    return regions


def _check_pixels(
    array: ArrayLike, ignore: ArrayLike | None, kind: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Return finite (H, W, C) values, and the mask of ignored pixels if any."""
    values = np.asarray(array)
    if values.dtype.kind not in "biuf":
        got = f"dtype {values.dtype}" if values.ndim else type(array).__name__
        raise TypeError(f"{kind} needs an array of numbers or booleans, got {got}.")
    has_channels = values.ndim == 3 and values.shape[2] <= _MAX_CHANNELS
    if values.size == 0 or not (values.ndim == 2 or has_channels):
        raise ValueError(
            f"{kind} needs a non-empty array of shape (H, W), got shape "
            f"{values.shape}. Make one {kind} per image and annotator."
        )
    values = np.atleast_3d(values)
    mask = None
    if ignore is not None:
        mask = np.array(ignore, order="C")
        if mask.dtype != bool or mask.shape != values.shape[:2]:
            raise ValueError(
                f"ignore must be a bool mask of shape {values.shape[:2]}, such as "
                f"array == 255, got {mask.dtype} of shape {mask.shape}."
            )
    if isinstance(array, np.ma.MaskedArray):
        masked = np.ma.getmaskarray(array).reshape(values.shape).any(axis=2)
        mask = np.ascontiguousarray(masked if mask is None else mask | masked)
    if mask is not None and not mask.any():
        mask = None
    if mask is not None:
        # Whatever marks the unlabelled pixels, NaN included, is not a label.
        filler = (
            0 if mask.all() else values[np.unravel_index(mask.argmin(), mask.shape)]
        )
        values = np.where(mask[..., None], filler, values)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(
            f"{kind} got NaN or infinity. If they mark unlabelled pixels, pass "
            "ignore=~np.isfinite(array)."
        )
    return np.require(values, None, ["C", "A", "E"]), mask


def _renumber(labels: NDArray[Any]) -> NDArray[np.unsignedinteger]:
    """Replace each label by its rank among the labels."""
    if labels.min() >= 0 and int(labels.max()) < max(labels.size, 256):
        index = labels.astype(np.intp)
        is_used = np.zeros(int(labels.max()) + 1, bool)
        is_used[index] = True
        ranks = np.cumsum(is_used) - 1
        return ranks.astype(np.min_scalar_type(ranks[-1])).take(index)
    used, ranks = np.unique(labels, return_inverse=True)
    return ranks.reshape(labels.shape).astype(np.min_scalar_type(len(used) - 1))


def _corners(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the four corners of each pixel's 2x2 block, cropped at the border."""
    padded = np.pad(array, (0, 1), mode="edge")
    return [padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]

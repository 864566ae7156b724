"""The truth of semantic boundaries: each pixel's class, and each class's outline."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations import Regions
from sedge._checks._declared import declared_missing
from sedge._imaging._skeleton import skeleton
from sedge.metrics._matching import squared_reach

Mask = NDArray[np.bool_]


class ClassMap:
    """The truth of one image for semantic boundaries: a class for each pixel.

    Unlike `sedge.Regions`, it keeps its numbers, which name the classes.

    Parameters
    ----------
    classes : array-like of shape (H, W)
        The id of each pixel's class. The masked pixels of a masked array are ignored.
    instances : array-like of shape (H, W), optional
        Numbers that tell the objects of a class apart, with 0 for no object. Objects
        of different classes may share a number.
    ignore : bool array-like of shape (H, W), optional
        Unlabelled pixels. Their rim is no boundary, and detections on them do not
        count.

    Attributes
    ----------
    classes : integer ndarray of shape (H, W)
    instances : integer ndarray of shape (H, W) or None
    ignore : bool ndarray of shape (H, W) or None

    See Also
    --------
    sedge.io.read_class_map : Read one from SBD's, Cityscapes' or your own files.

    Examples
    --------
    >>> from sedge.metrics import ClassMap
    >>> ClassMap([[0, 15, 15]], instances=[[0, 1, 2]])
    <ClassMap of shape (1, 3), with instances>
    """

    def __init__(
        self,
        classes: ArrayLike,
        instances: ArrayLike | None = None,
        *,
        ignore: ArrayLike | None = None,
    ) -> None:
        self.classes = _check_ids(classes, "classes")
        self.instances = None
        if instances is not None:
            self.instances = _check_ids(instances, "instances")
            if self.instances.shape != self.shape:
                raise ValueError(
                    f"instances has shape {self.instances.shape}, but classes has "
                    f"shape {self.shape}."
                )
        missing = declared_missing(classes)
        ignored = np.zeros(self.shape, bool) if missing is None else missing.copy()
        if ignore is not None:
            ignore = np.asarray(ignore)
            if ignore.dtype != bool or ignore.shape != self.shape:
                raise ValueError(
                    f"ignore must be a bool mask of shape {self.shape}, such as "
                    f"classes == 255, got {ignore.dtype} of shape {ignore.shape}."
                )
            ignored = ignored | ignore
        self.ignore: Mask | None = ignored if ignored.any() else None

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.classes.shape[0], self.classes.shape[1]

    def __repr__(self) -> str:
        instances = "" if self.instances is None else ", with instances"
        return f"<ClassMap of shape {self.shape}{instances}>"


def _check_ids(ids: ArrayLike, name: str) -> NDArray[np.integer[Any]]:
    array = np.asarray(ids)
    if (missing := declared_missing(ids)) is not None and missing.shape == array.shape:
        array = np.where(missing, array.dtype.type(0), array)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be an array of whole numbers, got {type(ids).__name__}. Read "
            "files with sedge.io.read_class_map."
        )
    if array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"{name} must have one id for each pixel, in shape (H, W), got shape "
            f"{array.shape}. Turn colours into ids, or one-hot planes with argmax."
        )
    if array.dtype.kind == "f" and not (np.mod(array, 1) == 0).all():
        raise ValueError(
            f"{name} must hold whole numbers, but has fractions or NaN. Resize label "
            "maps with nearest-neighbour interpolation. Or are the arguments swapped?"
        )
    return np.asarray(array if array.dtype.kind in "iu" else array.astype(np.int64))


def berkeley_outline(area: Mask, void: Mask) -> Mask:
    """Return a class's outline as SBD's files hold it, by the rule of BSDS500."""
    if not area.any():
        return area
    return Regions(area, ignore=void).boundaries()


def two_sided_outline(
    area: Mask, instances: NDArray[Any] | None, void: Mask, thin: bool
) -> Mask:
    """Return a class's outline as SEAL draws it, from the pixels on both its sides.

    Parameters
    ----------
    area : bool ndarray of shape (H, W)
        The pixels of the class.
    instances : ndarray of shape (H, W) or None
        Object numbers, if the boundaries between objects count too.
    void : bool ndarray of shape (H, W)
        Pixels against which there is no boundary.
    thin : bool
        Whether to thin a rim of 1 px on each side, or to keep one of 2 px.
    """
    radius = 1 if thin else 2
    outline = np.zeros(area.shape, bool)
    if not area.any():
        return outline
    window = _window_around(area, radius)
    area, void = area[window], void[window]
    rim = _rim(area & ~void, void, radius)
    if instances is not None:
        for one_object in _objects(area, instances[window]):
            part = _window_around(one_object, radius)
            rim[part] |= _rim(one_object[part], void[part], radius)
    outline[window] = skeleton(rim) if thin else rim
    return outline


def deep_inside(area: Mask, outline: Mask, tolerance: float) -> Mask:
    """Mark the pixels of a class that are beyond the tolerance of its outline."""
    inside = np.zeros(area.shape, bool)
    if outline.any():
        window = _window_around(area | outline, 0)
        inside[window] = area[window] & ~_discs_around(outline[window], tolerance)
    return inside


def _discs_around(mask: Mask, radius: float) -> Mask:
    """Mark the pixels within a radius of a sparse mask, a row of each disc at a time.

    For an outline this is several times as fast as a distance transform.
    """
    height, width = mask.shape
    reach = squared_reach(radius)
    margin = math.isqrt(reach)
    rows, columns = np.nonzero(mask)
    # 1 where a disc's row starts, and -1 just after it ends.
    changes = np.zeros((height + 2 * margin, width + 2 * margin + 1), np.int32)
    centres = np.ravel_multi_index((rows + margin, columns + margin), changes.shape)
    flat = changes.reshape(-1)
    for offset in range(-margin, margin + 1):
        half_width = math.isqrt(reach - offset**2)
        middles = centres + offset * changes.shape[1]
        flat[middles - half_width] += 1
        flat[middles + half_width + 1] -= 1
    n_discs = np.cumsum(changes[margin : margin + height], axis=1, dtype=np.int32)
    return n_discs[:, margin : margin + width] > 0


def scaled_shape(shape: tuple[int, int], scale: float) -> tuple[int, int]:
    """Return a shape times `scale`, rounding halves up."""
    height, width = (max(1, math.floor(size * scale + 0.5)) for size in shape)
    return height, width


def shrink(array: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    """Resize by nearest neighbour, keeping the very pixels that Pillow would."""
    if array.shape == shape:
        return array
    from PIL import Image

    for axis, size in enumerate(shape):
        ruler = Image.fromarray(np.arange(array.shape[axis], dtype=np.int32)[None])
        kept = np.asarray(ruler.resize((size, 1), Image.Resampling.NEAREST))[0]
        array = array.take(kept, axis)
    return array


def _objects(area: Mask, instances: NDArray[Any]) -> Iterator[Mask]:
    for number in np.unique(instances[area]):
        if number != 0:
            yield area & (instances == number)


def _window_around(mask: Mask, margin: int) -> tuple[slice, slice]:
    """Return the bounding box of a mask that is not empty, with a margin."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return (
        slice(max(rows[0] - margin, 0), rows[-1] + margin + 1),
        slice(max(columns[0] - margin, 0), columns[-1] + margin + 1),
    )


def _rim(inside: Mask, void: Mask, radius: int) -> Mask:
    """Mark the pixels whose distances to both sides add up to at most 1 or 2.

    On this grid the Euclidean discs of those radii are one and two steps between
    4-neighbours.
    """
    outside = ~inside & ~void
    near_inside, near_outside = _grow(inside), _grow(outside)
    if radius == 1:
        return (inside & near_outside) | (outside & near_inside)
    # A void pixel is on neither side, so it qualifies only if it touches both.
    touches_both = near_inside & near_outside
    return (
        (inside & _grow(near_outside)) | (outside & _grow(near_inside)) | touches_both
    )


def _grow(mask: Mask) -> Mask:
    """Add the 4-neighbours of a mask."""
    grown = mask.copy()
    grown[1:] |= mask[:-1]
    grown[:-1] |= mask[1:]
    grown[:, 1:] |= mask[:, :-1]
    grown[:, :-1] |= mask[:, 1:]
    return grown

"""What `Regions` and `Boundaries` share."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import declared_missing, from_tensor, masked_values
from sedge._checks._volume import Volume

#: A third axis up to this long holds a colour; a longer one holds annotators.
MAX_BANDS = 4
#: Sets the number of a colour apart from those of greys; pure blue is not white.
COLOUR_FLAG = 1 << 24


class BaseAnnotation:
    """One annotator's labels for one image."""

    array: NDArray[Any]
    ignore: NDArray[np.bool_] | None
    unlabelled: NDArray[np.bool_] | None

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.array.shape[0], self.array.shape[1]

    def crop(self, rows: slice, columns: slice) -> Self:
        """Return the annotation of ``image[rows, columns]``.

        Parameters
        ----------
        rows, columns : slice
            The part to keep.

        Returns
        -------
        Regions or Boundaries
            With the same labels, not numbered afresh.
        """
        part = self._moved(lambda array: array[rows, columns])
        if not part.array.size:
            raise ValueError(f"That leaves nothing of the shape {self.shape}.")
        return part

    def _moved(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        """Crop, turn or stretch every array alike, in copies."""
        # Not built anew, as a part may fail the checks that the whole has passed.
        moved = copy(self)
        moved.array = move(self.array).copy()
        for name in "ignore", "unlabelled":
            if (mask := getattr(self, name)) is not None:
                setattr(moved, name, none_if_empty(move(mask).copy()))
        return moved

    def without(self, hidden: NDArray[np.bool_]) -> Self:
        """Return the annotation with further pixels ignored.

        Parameters
        ----------
        hidden : bool ndarray of shape (H, W)
            Where the image shows nothing. No boundary is inferred across them.

        Returns
        -------
        Regions or Boundaries
        """
        part = copy(self)
        for name in "ignore", "unlabelled":
            own = getattr(self, name)
            setattr(part, name, none_if_empty(hidden if own is None else hidden | own))
        return part

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of version 0.1 have only `ignore`.
        vars(self).update({"unlabelled": state["ignore"], **state})

    def __repr__(self) -> str:
        ignored = "" if self.ignore is None else f", {self.ignore.sum()} px ignored"
        return f"<{type(self).__name__} of shape {self.shape}{ignored}>"


def none_if_empty(mask: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
    """Return a mask only if it marks some pixel."""
    return mask if mask is not None and mask.any() else None


def has_bands(labels: Any) -> bool:
    """Tell whether the third axis of labels holds a colour, and not columns."""
    shape: tuple[int, ...] = () if isinstance(labels, Volume) else np.shape(labels)
    return len(shape) == 3 and shape[2] <= MAX_BANDS


def check_pixels(
    array: ArrayLike, ignore: ArrayLike | None, kind: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Return finite (H, W, C) values, and the mask of ignored pixels if any."""
    values = np.asarray(from_tensor(array))
    if values.dtype.kind not in "biuf":
        got = f"dtype {values.dtype}" if values.ndim else type(array).__name__
        raise TypeError(f"{kind} needs an array of numbers or booleans, got {got}.")
    if values.size == 0 or not (values.ndim == 2 or has_bands(values)):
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
    if (missing := declared_missing(array)) is not None:
        mask = np.array(missing if mask is None else mask | missing, order="C")
    mask = none_if_empty(mask)
    if mask is not None:
        # Whatever marks the unlabelled pixels, NaN included, is not a label.
        first_labelled = np.unravel_index(mask.argmin(), mask.shape)
        filler = 0 if mask.all() else values[first_labelled]
        values = np.where(mask[..., None], filler, values)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(
            f"{kind} got NaN or infinity. If they mark unlabelled pixels, pass "
            "ignore=~np.isfinite(array)."
        )
    return np.require(values, None, ["C", "A", "E"]), mask


def check_pixels_or_voxels(
    array: Any, ignore: ArrayLike | None, kind: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Do as `check_pixels`, but return (Z, H, W, 1) values for a volume's labels."""
    values = masked_values(array)
    is_volume = isinstance(array, Volume)
    if values.ndim != 3 or (has_bands(values) and not is_volume):
        return check_pixels(values if is_volume else array, ignore, kind)
    if ignore is not None:
        if np.shape(ignore) != values.shape:
            raise ValueError(
                f"ignore must be a bool mask of shape {values.shape}, got shape "
                f"{np.shape(ignore)}."
            )
        ignore = np.reshape(ignore, (-1, values.shape[2]))
    # The checks treat each pixel alone, so the slices may lie below one another.
    rows, mask = check_pixels(values.reshape(-1, values.shape[2]), ignore, kind)
    voxels = rows.reshape(*values.shape, 1)
    return voxels, None if mask is None else mask.reshape(values.shape)

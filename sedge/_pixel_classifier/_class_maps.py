"""Check the maps of classes that a pixel classifier learns from and is scored on."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import declared_missing
from sedge._checks._parameters import check_number

#: The value that marks unlabelled pixels, None if none does, or "auto" if unsaid.
Unlabelled: TypeAlias = int | Literal["auto"] | None

#: With one more code for unlabelled pixels, the classes fit a byte.
MAX_CLASSES = 255
#: That code.
NO_CLASS = 255


class ClassMap(NamedTuple):
    """One image's labels, as they were given."""

    values: NDArray[Any]
    is_labelled: NDArray[np.bool_]

    def encode(self, classes: NDArray[Any]) -> NDArray[np.uint8]:
        """Give each pixel its index in the sorted ``classes``, or `NO_CLASS`."""
        codes = np.full(self.values.shape, NO_CLASS, np.uint8)
        codes[self.is_labelled] = classes.searchsorted(self.values[self.is_labelled])
        return codes


def check_unlabelled(unlabelled: Any) -> None:
    """Refuse a bad value of the parameter."""
    if unlabelled is not None and not (
        isinstance(unlabelled, str) and unlabelled == "auto"
    ):
        check_number(unlabelled, "unlabelled", integer=True)


def check_class_map(
    item: Any, shape: Sequence[int], name: str, unlabelled: Unlabelled
) -> ClassMap:
    """Return an item of ``y`` as whole numbers of its image's shape, or refuse it."""
    if isinstance(item, str | PathLike):
        raise TypeError(f"{name} is a path. Read it with sedge.io.read_labels.")
    values = np.asarray(item)
    if values.dtype.kind not in "biuf":
        got = f"dtype {values.dtype}" if values.ndim else type(item).__name__
        raise TypeError(
            f"{name} must be an array with a whole number for each pixel's class, got "
            f"{got}."
        )
    size = tuple(shape[:2])
    if values.shape != size:
        remedy = " Is it transposed?" if values.shape == size[::-1] else ""
        if values.shape[:2] == size:
            remedy = (
                " Give each class a number, not a colour or a band. Or are X and y "
                "swapped?"
            )
        raise ValueError(
            f"{name} has shape {values.shape}, but its image has shape {size}.{remedy}"
        )

    missing = declared_missing(item)
    is_labelled = np.ones(size, bool) if missing is None else ~missing
    if values.dtype.kind == "f":
        is_labelled &= ~np.isnan(values)
        values = _as_integers(np.where(is_labelled, values, 0), name)

    if unlabelled == "auto":
        _refuse_ambiguous_values(values[is_labelled], name)
    elif unlabelled is not None:
        is_labelled &= values != unlabelled
    return ClassMap(values, is_labelled)


def _as_integers(values: NDArray[np.floating[Any]], name: str) -> NDArray[np.int32]:
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int32)
    if not np.array_equal(integers, values):
        raise ValueError(
            f"{name} must hold whole numbers as classes, but has fractions or huge "
            "values. Resize label maps with nearest-neighbour interpolation. Or are X "
            "and y swapped?"
        )
    return integers


def _refuse_ambiguous_values(values: NDArray[Any], name: str) -> None:
    """Refuse 0 and -1, which are a class to some tools and no label to others."""
    if values.dtype == bool:  # True alone would be nothing to learn
        return
    for value in (-1, 0) if values.dtype.kind == "i" else (0,):
        if (values == value).any():
            raise ValueError(
                f"{name} holds {value}, which may be a class or mark pixels without a "
                f"label. Pass unlabelled={value} if those pixels have no label, as "
                f"around strokes, or unlabelled=None if {value} is a class, such as "
                f"the background. On the command line, that is --unlabelled={value} or "
                "--unlabelled=none."
            )

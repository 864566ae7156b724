"""The check of an edge map, wherever it comes from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import declared_missing, from_tensor
from sedge._checks._images import MAX_COLOURS, RANGE_SLACK, full_scale, has_opaque_alpha
from sedge._checks._parameters import check_number
from sedge._checks._raster import Raster
from sedge._checks._sequences import check_sequence

# Edges are the lesser part of a map, so one that is mostly bright is taken for
# inverted. Lower values would refuse the maps of dense texture, and higher ones
# would let thick dark lines pass. A tiny map may well be all edge.
_INVERTED_SHARE = 0.6
_BRIGHT = 0.7
_MIN_SIDE_TO_JUDGE = 8


def check_edge_map(
    edges: ArrayLike,
    name: str = "edges",
    *,
    invert: bool = False,
    max_value: float | None = None,
    check_inverted: bool = True,
) -> NDArray[np.float32]:
    """Return an edge map as floats in [0, 1], bright on dark, or say what is wrong.

    Every function that takes an edge map starts with this. Call it yourself to
    invert a map, or to declare its range.

    Parameters
    ----------
    edges : array-like of shape (H, W), (H, W, C) or (1, H, W)
        Bool, uint8, uint16, float in [0, 1], or integers that are all 0 or 1.
        Colour bands must be equal, and alpha opaque. A tensor may have gradients,
        be in half precision, or lie on a GPU. The masked pixels of a masked array,
        and the missing ones of a `Raster`, hold no edge.
    name : str, default="edges"
        What to call the map in errors.
    invert : bool, default=False
        Whether the map shows dark lines on white.
    max_value : float, optional
        The top of the map's range, such as 255 for 8-bit values stored as floats.
        By default it is 1 for floats and binary maps, and else the dtype's maximum.
    check_inverted : bool, default=True
        Whether to refuse a result that is mostly bright.

    Returns
    -------
    float32 ndarray of shape (H, W)
        It is C-contiguous, and may share memory with `edges`.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> sedge.check_edge_map(np.uint8([[255, 0, 204]]), invert=True)
    array([[0. , 1. , 0.2]], dtype=float32)
    """
    values, missing = _values_and_missing(edges, name)
    plane = _single_band(values, name)
    if max_value is None:
        top, strays = _implied_top(plane, name)
    else:
        top = check_number(max_value, "max_value", above=0)
        strays = _check_range(plane, top, name, is_declared=True)
    if strays:
        plane = np.clip(plane, 0, top)

    # Inverting comes before dividing, so that 8-bit levels stay exact.
    if invert:
        plane = np.subtract(top, plane, dtype=np.float64)
    if top != 1:
        plane = np.divide(plane, np.float32(top), dtype=np.float32, order="C")
    strengths: NDArray[np.float32] = np.require(plane, np.float32, ["C", "A", "E"])
    if invert and missing is not None:
        strengths[_single_band(missing, name)] = 0

    if check_inverted and looks_inverted(strengths):
        raise inverted_error(name)
    return strengths


def check_edge_maps(maps: Any, name: str = "maps") -> Sequence[Any]:
    """Return `maps` as a non-empty sequence, checking none of its items."""
    if getattr(maps, "ndim", None) == 2:
        raise ValueError(
            f"{name} must be a sequence of edge maps, got one array of shape "
            f"{tuple(maps.shape)}. For one map, pass [edges]."
        )
    return check_sequence(from_tensor(maps), name, "edge map")


def looks_inverted(strengths: NDArray[np.float32]) -> bool:
    """Tell whether a map is mostly bright, as dark lines on white are."""
    if min(strengths.shape) < _MIN_SIDE_TO_JUDGE:
        return False
    n_bright = np.count_nonzero(strengths > _BRIGHT)
    return bool(
        n_bright > _INVERTED_SHARE * strengths.size
        and strengths.min() < strengths.max()
    )


def inverted_error(name: str, other_remedy: str = "") -> ValueError:
    """Return the error for a map that shows dark lines on white."""
    return ValueError(
        f"{name} looks inverted: most of it is bright, as with dark lines on white. "
        "Edges must be bright on dark. Pass 1 - edges for floats or ~edges for "
        f"integers, or switch --invert on the command line. {other_remedy}".rstrip()
    )


def _values_and_missing(
    edges: Any, name: str
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Return an array of numbers with 0 at its missing pixels, and their mask."""
    values, missing = np.asarray(from_tensor(edges)), None
    if values.dtype.name == "bfloat16":  # as JAX and TensorFlow hand it over
        values = values.astype(np.float32)
    if values.dtype.kind not in "biuf":
        got = f"dtype {values.dtype}" if values.ndim else type(edges).__name__
        raise ValueError(
            f"{name} must be an array of edge strengths, got {got}. Read files with "
            "sedge.io.read_edge_map, and pass several maps one at a time."
        )
    if isinstance(edges, np.ma.MaskedArray):
        missing = np.ma.getmaskarray(edges)
    elif isinstance(edges, Raster):
        missing = declared_missing(edges)
    if missing is not None:
        values = values.copy()
        values[missing] = 0
    return values, missing


def _single_band(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Drop leading axes of length 1, equal colour bands and opaque alpha."""
    shape = array.shape
    has_bands = array.ndim >= 3 and shape[-1] <= MAX_COLOURS
    while array.ndim > 2 + has_bands and len(array) == 1:
        array = array[0]
    if array.size == 0 or array.ndim != 2 + has_bands:
        raise ValueError(
            f"{name} must be one edge map of shape (H, W), got shape {shape}. Pass "
            "maps one by one, or reduce orientations or classes with max(axis=...)."
        )
    if not has_bands:
        return array
    is_opaque = shape[-1] in (2, 4) and (
        array[..., -1].all() if array.dtype.kind == "b" else has_opaque_alpha(array)
    )
    colours = array[..., :-1] if is_opaque else array
    for index in range(1, colours.shape[2]):
        if not np.array_equal(colours[..., 0], colours[..., index], equal_nan=True):
            raise ValueError(
                f"{name} has {shape[-1]} channels that differ, so it is a picture and "
                "not an edge map. Save the strengths as one grey channel, without a "
                "colour map or transparency, or select the channel that holds them."
            )
    return array[..., 0]


def _implied_top(plane: NDArray[Any], name: str) -> tuple[float, bool]:
    """Return the top of the range that the dtype implies, and if values stray."""
    if plane.dtype.kind == "f":
        return 1, _check_range(plane, 1, name, is_declared=False)
    low, high = int(plane.min()), int(plane.max())
    if low >= 0 and high <= 1:
        return 1, False
    kind = plane.dtype.str[1:]
    # A uint16 that stays below 256 may hold 8-bit values, or labels.
    if kind == "u1" or (kind == "u2" and high > 255):
        return full_scale(plane.dtype), False
    raise ValueError(
        f"{name} is {plane.dtype.name} with values from {low:g} to {high:g}, whose "
        "full range is ambiguous. Divide by that range (--max-value) to get floats "
        "in [0, 1]. To score a label map, pass sedge.Regions(labels) (--labels)."
    )


def _check_range(
    plane: NDArray[Any], top: float, name: str, *, is_declared: bool
) -> bool:
    """Refuse values outside [0, top], and tell if rounding put any just outside."""
    low, high = float(plane.min()), float(plane.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(
            f"{name} contains NaN or infinity. Replace them, for example with "
            "np.nan_to_num(edges, posinf=1, neginf=0)."
        )
    if low < -RANGE_SLACK * top:
        remedy = "Apply a sigmoid to logits, or clip the overshoot of a resized map."
    elif high <= (1 + RANGE_SLACK) * top:
        return low < 0 or high > top
    elif is_declared:
        remedy = "Raise max_value (--max-value)."
    else:
        remedy = "Divide by the full range, 255 for 8-bit data (--max-value 255)."
    raise ValueError(
        f"{name} is {plane.dtype.name} with values from {low:g} to {high:g}, but they "
        f"must lie in [0, {top:g}]. {remedy}"
    )

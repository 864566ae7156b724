"""The check of an edge map, wherever it comes from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import full_scale, has_opaque_alpha

# Resampling leaves floats a rounding error outside [0, 1].
_RANGE_SLACK = 1e-4

# A map is taken for inverted if this share of its pixels is this bright.
_INVERTED_SHARE = 0.6
_INVERTED_LEVEL = 0.7


def check_edge_map(
    edges: ArrayLike, name: str = "edges", *, allow_inverted: bool = False
) -> NDArray[np.float32]:
    """Return an edge map as a C-contiguous float32 (H, W) array in [0, 1].

    Parameters
    ----------
    edges : array-like of shape (H, W), (H, W, C) or (1, H, W)
        Bright edges on a dark background, as bool, uint8, uint16, float in
        [0, 1], or integers that are all 0 or 1. Colour channels must be equal,
        and alpha opaque. Masked pixels of a masked array count as 0.
    name : str, default="edges"
        What to call the map in errors.
    allow_inverted : bool, default=False
        Whether to accept a map that is mostly bright.

    Returns
    -------
    float32 ndarray of shape (H, W)
        It may share memory with `edges`.
    """
    array = np.asarray(
        edges.filled(0) if isinstance(edges, np.ma.MaskedArray) else edges
    )
    if array.dtype.kind not in "biuf":
        got = f"dtype {array.dtype}" if array.ndim else type(edges).__name__
        raise ValueError(
            f"{name} must be an array of edge strengths, got {got}. Read files with "
            "sedge.io.read_image, and pass several maps one at a time."
        )
    strengths = _unit_range(_single_channel(array, name), name)
    if not allow_inverted and looks_inverted(strengths):
        raise ValueError(
            f"{name} looks inverted: most of it is bright, as with dark lines on "
            "white. Edges must be bright on dark. Pass 1 - edges for floats or ~edges "
            "for integers, or switch --invert on the command line."
        )
    return strengths


def check_edge_maps(maps: Any, name: str = "maps") -> Sequence[Any]:
    """Return `maps` as a non-empty sequence, checking none of its items."""
    if getattr(maps, "ndim", None) == 2:
        raise ValueError(
            f"{name} must be a sequence of edge maps, got one array of shape "
            f"{maps.shape}. For one map, pass [edges]."
        )
    if isinstance(maps, str | bytes | Mapping) or not isinstance(maps, Iterable):
        raise ValueError(
            f"{name} must be a sequence of edge maps, got {type(maps).__name__}."
        )
    items = maps if isinstance(maps, Sequence) else list(maps)
    if len(items) == 0:
        raise ValueError(f"{name} is empty. Pass at least one edge map.")
    return items


def _single_channel(array: NDArray[Any], name: str) -> NDArray[Any]:
    shape = array.shape
    while array.ndim > 2 and len(array) == 1 and (array.ndim > 3 or shape[-1] > 4):
        array = array[0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and shape[-1] <= 4)):
        raise ValueError(
            f"{name} must be one edge map of shape (H, W), got shape {shape}. Pass "
            "maps one by one, or reduce orientations or classes with max(axis=...)."
        )
    if array.ndim == 2:
        return array
    is_opaque = array.shape[2] in (2, 4) and (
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


def _unit_range(array: NDArray[Any], name: str) -> NDArray[np.float32]:
    low, high = float(array.min()), float(array.max())
    if low >= 0 and high <= 1:
        return np.require(array, np.float32, ["C", "A"])
    if array.dtype.kind == "f":
        if not np.isfinite([low, high]).all():
            raise ValueError(
                f"{name} contains NaN or infinity. Replace them, for example with "
                "np.nan_to_num(edges, posinf=1, neginf=0)."
            )
        if low < -_RANGE_SLACK or high > 1 + _RANGE_SLACK:
            remedy = (
                "Apply a sigmoid to logits, or clip the overshoot of a resized map."
                if low < -_RANGE_SLACK
                else "Divide by the full range, 255 for 8-bit data (--max-value 255)."
            )
            raise ValueError(
                f"{name} is float with values from {low:g} to {high:g}, but float edge "
                f"maps must lie in [0, 1]. {remedy}"
            )
        return np.ascontiguousarray(np.clip(array, 0, 1), np.float32)
    kind = array.dtype.str[1:]
    if not (kind == "u1" or (kind == "u2" and high > 255)):
        raise ValueError(
            f"{name} is {array.dtype.name} with values from {low:g} to {high:g}, whose "
            "full range is ambiguous. Divide by that range (--max-value) to get floats "
            "in [0, 1]. To score a label map, pass sedge.Regions(labels) (--labels)."
        )
    scale = np.float32(full_scale(array.dtype))
    strengths: NDArray[np.float32] = np.divide(
        array, scale, dtype=np.float32, order="C"
    )
    return strengths


def looks_inverted(strengths: NDArray[np.float32]) -> bool:
    """Tell whether a map is mostly bright, as dark lines on white are."""
    if min(strengths.shape) < 8:
        return False
    n_bright = np.count_nonzero(strengths > _INVERTED_LEVEL)
    return bool(
        n_bright > _INVERTED_SHARE * strengths.size
        and strengths.min() < strengths.max()
    )

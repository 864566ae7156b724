"""Checks of what the boundary benchmark is given."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Boundaries, Regions
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number


def check_max_distance(max_distance: float) -> float:
    """Return the tolerance, unless it seems to be in pixels."""
    share = float(check_number(max_distance, "max_distance", at_least=0))
    if share >= 0.5:
        raise ValueError(
            "max_distance is a share of the image's diagonal, not a number of pixels, "
            f"and must be below 0.5; got {share:g}. The default, 0.0075, is 4.3 px at "
            f"321x481. For {share:g} px, pass {share:g} / np.hypot(height, width)."
        )
    return share


def is_list_of_maps(item: Any) -> bool:
    """Tell a list of segmentations from one map, which may be nested lists."""
    is_list = isinstance(item, list | tuple) or (
        isinstance(item, np.ndarray) and item.dtype == object and item.ndim == 1
    )
    return is_list and len(item) > 0 and len(np.shape(item[0])) >= 2


def as_strengths(
    edges: Any, shape: tuple[int, int], name: str, truth_name: str
) -> tuple[NDArray[np.float32], bool]:
    """Return a map of the truth's shape, and whether it is thin by its nature."""
    if isinstance(edges, Regions | Boundaries):
        strengths, is_thin = edges.boundaries().astype(np.float32), True
    else:
        strengths = check_edge_map(edges, name)
        is_thin = strengths.shape == ucm_shape(shape)
        if is_thin:
            if strengths[1::2, 1::2].any():
                raise ValueError(
                    f"{name} has the shape of an ultrametric contour map, but is not 0 "
                    f"at the pixels [1::2, 1::2]. Resize it to {shape}."
                )
            strengths = strengths[2::2, 2::2]
    if strengths.shape != shape:
        raise ValueError(describe_mismatch(name, strengths.shape, truth_name, shape))
    return strengths, is_thin


def ucm_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Return the shape of an image's ultrametric contour map."""
    return 2 * shape[0] + 1, 2 * shape[1] + 1


def describe_mismatch(
    name: str, shape: tuple[int, ...], truth_name: str, truth_shape: tuple[int, ...]
) -> str:
    """Say that a map does not fit its ground truth, and what to do."""
    remedy = (
        "Was it rotated, or does it belong to another image?"
        if shape == truth_shape[::-1]
        else "If the two belong together, resize the map before thinning it."
    )
    return (
        f"{name} has shape {shape}, but {truth_name} has shape {truth_shape}. {remedy}"
    )

"""How far apart, in pixels, a detected and a true pixel may lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import check_annotations
from sedge.metrics._boundary_settings import MAX_TOLERANCE, PROTOCOLS, Settings

_DIAGONAL_STEP = math.sqrt(2)
_WIDEST_SHARE_OF_SPACING = 0.5
_CHOSEN_SHARE_OF_SPACING = 0.125


def choose_tolerance(y_true: Any) -> float:
    """Choose a matching tolerance that suits one image's ground truth.

    This is what ``tolerance="auto"`` means, and what `score`, `fit` and the scorers
    use. It is the benchmark's default, 0.0075 of the diagonal, unless that would
    span whole cells. Then it is an eighth of the spacing of the true lines. It is
    never below one diagonal step.

    Parameters
    ----------
    y_true : annotation or list of annotations
        The image's ground truth.

    Returns
    -------
    float
        The tolerance in pixels.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.metrics import choose_tolerance
    >>> rows, columns = np.indices((1200, 1600))
    >>> choose_tolerance(rows // 600)
    15.0
    >>> choose_tolerance(rows // 24 * 100 + columns // 24)
    3.0
    """
    lines = [each.boundaries() for each in check_annotations(y_true, name="y_true")]
    return _choose(lines)


def tolerance_in_pixels(
    settings: Settings, lines: Sequence[NDArray[np.bool_]], truth_name: str
) -> float:
    """Return the tolerance for an image, given each annotator's true pixels."""
    shape = lines[0].shape
    if settings.tolerance == "auto":
        return _choose(lines)
    if settings.tolerance is not None:
        return settings.tolerance
    if settings.max_distance is not None:
        pixels = settings.max_distance * math.hypot(*shape)
    else:
        pixels = _default(shape)
        if _choose(lines) < min(pixels, MAX_TOLERANCE):
            raise ValueError(
                f"The default tolerance grows with the image, and is {pixels:.1f} px "
                f"for {truth_name}, whose lines are about {_spacing(lines):.0f} px "
                "apart. Even an unrelated map would score well. Give one in pixels, "
                f"such as tolerance={_choose(lines):.2g} (--tolerance), or pass "
                'tolerance="auto" to take it from the labels. To compare with a '
                "paper, name its protocol."
            )
    if pixels > MAX_TOLERANCE:
        raise ValueError(
            f"The tolerance comes to {pixels:.0f} px for {truth_name}, of shape "
            f"{shape}, and the limit is {MAX_TOLERANCE} px. Give one in pixels, as "
            "tolerance (--tolerance)."
        )
    return pixels


def _default(shape: tuple[int, ...]) -> float:
    return max(PROTOCOLS["bsds500"] * math.hypot(*shape), _DIAGONAL_STEP)


def _choose(lines: Sequence[NDArray[np.bool_]]) -> float:
    pixels, spacing = _default(lines[0].shape), _spacing(lines)
    if pixels > max(_WIDEST_SHARE_OF_SPACING * spacing, 4.4):
        pixels = max(_CHOSEN_SHARE_OF_SPACING * spacing, _DIAGONAL_STEP)
    return min(pixels, MAX_TOLERANCE)


def _spacing(lines: Sequence[NDArray[np.bool_]]) -> float:
    """Return the median distance from one line to the next along rows and columns."""
    gaps = []
    for mask in lines:
        for oriented in mask[::4], mask.T[::4]:
            steps = np.diff(np.flatnonzero(oriented))
            gaps.append(steps[steps > 1])
    pooled = np.concatenate(gaps)
    return float(np.median(pooled)) if len(pooled) else math.inf

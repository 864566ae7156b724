"""How far apart, in pixels, a detected and a true pixel may lie."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sedge._checks._types import Target
from sedge.metrics._boundary_input import Truth, read_truth
from sedge.metrics._boundary_settings import MAX_TOLERANCE, PROTOCOLS, Settings
from sedge.metrics._levels import Mask

# A line between pixels may be drawn on either side, so less than this would count
# right answers as wrong.
_DIAGONAL_STEP = math.sqrt(2)

# A tolerance spans whole cells in two cases. One is that the strips within it of the
# true lines would together cover the labelled area: an unrelated map then scores
# about 0.8. Those of BSDS500 cover at most 0.35 of an image, and BRIND's 0.92.
_MAX_COVERAGE = 1
# A chosen tolerance must do better, so that a search can tell models apart: at this
# coverage an unrelated map scores about 0.5. That is not asked of one as small as
# BSDS500's, which is about the accuracy of a drawn outline.
_MAX_CHOSEN_COVERAGE = 0.6
_DRAWING_ACCURACY = 4.4
# The other case is small objects far apart, when it is this many times their width.
# The width is measured only for tolerances that could exceed that of a drawn object.
_MAX_WIDTHS = 2
_NARROWEST_OBJECT = 3

# At this share of the spacing of a mosaic's lines, an unrelated one scores about 0.3.
_SHARE_OF_SPACING = 1 / 6
# The spacing is measured along one row and one column in this many.
_STRIDE = 4
# Half the distances between separate objects' lines cross the background, so the
# median could miss the objects' width.
_SPACING_QUANTILE = 1 / 3


def choose_tolerance(y_true: Target) -> float:
    """Choose a matching tolerance that suits one image's ground truth.

    This is what ``tolerance="auto"`` means, and what `score`, `fit` and the scorers
    use. It is the benchmark's default, 0.0075 of the diagonal, unless the true lines
    lie so close that an unrelated map would score well. Then it is a sixth of the
    distance from one line to the next. It is never below one diagonal step.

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
    4.0
    """
    return min(_suitable(read_truth(y_true, "y_true")), MAX_TOLERANCE)


def tolerance_in_pixels(settings: Settings, truth: Truth) -> float:
    """Return the tolerance for an image, or ask for one."""
    if settings.tolerance == "auto":
        return min(_suitable(truth), MAX_TOLERANCE)
    if settings.tolerance is not None:
        return settings.tolerance
    if settings.max_distance is not None:
        pixels = settings.max_distance * math.hypot(*truth.shape)
    else:
        pixels, suitable = _default(truth.shape), _suitable(truth)
        if suitable < pixels and _spans_cells(pixels, truth, _MAX_COVERAGE):
            raise ValueError(
                f"The default tolerance grows with the image, and is {pixels:.1f} px "
                f"for {truth.name}, whose lines are about "
                f"{_spacing(truth.centre_lines):.0f} px apart, so it would span whole "
                f"cells. Give one in pixels, such as tolerance={suitable:.3g} "
                '(--tolerance), or pass tolerance="auto" to take it from the labels. '
                "To compare with a paper, name its protocol."
            )
    if pixels > MAX_TOLERANCE:
        raise ValueError(
            f"The tolerance comes to {pixels:.0f} px for {truth.name}, of shape "
            f"{truth.shape}, and the limit is {MAX_TOLERANCE} px. Give one in pixels, "
            "as tolerance (--tolerance)."
        )
    return pixels


def _default(shape: tuple[int, int]) -> float:
    return max(PROTOCOLS["bsds500"] * math.hypot(*shape), _DIAGONAL_STEP)


def _suitable(truth: Truth) -> float:
    """Return the default, or a smaller tolerance if that spans whole cells."""
    default = _default(truth.shape)
    coverage = _MAX_COVERAGE if default <= _DRAWING_ACCURACY else _MAX_CHOSEN_COVERAGE
    if not _spans_cells(default, truth, coverage):
        return default
    chosen = _SHARE_OF_SPACING * _spacing(truth.centre_lines)
    return min(max(chosen, _DIAGONAL_STEP), default)


def _spans_cells(tolerance: float, truth: Truth, max_coverage: float) -> bool:
    length = sum(np.count_nonzero(mask) for mask in truth.centre_lines)
    area = math.prod(truth.shape) * len(truth.ignored)
    area -= sum(
        int(np.count_nonzero(mask)) for mask in truth.ignored if mask is not None
    )
    if 2 * tolerance * length > max_coverage * area:
        return True
    if tolerance <= _MAX_WIDTHS * _NARROWEST_OBJECT:
        return False
    return tolerance > _MAX_WIDTHS * _spacing(truth.centre_lines)


def _spacing(lines: Sequence[Mask]) -> float:
    """Return a typical distance from one line to the next along rows and columns."""
    gaps = []
    for mask in lines:
        for scanned in mask[::_STRIDE], mask.T[::_STRIDE]:
            # The rows are read as one, so a lone line is a row's length from itself.
            steps = np.diff(np.flatnonzero(scanned))
            gaps.append(steps[steps > 1])
    pooled = np.concatenate(gaps)
    return float(np.quantile(pooled, _SPACING_QUANTILE)) if len(pooled) else math.inf

"""Thin the ridges of any edge map to lines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._imaging._skeleton import framed_shape, thin_planes
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import count_threads
from sedge._runtime._windows import map_strips

_kernels = VectorKernels("sedge._imaging._thinning_kernels")

# The blur from which normals are estimated and the width of the fading border, in
# pixels, as Dollár and Zitnick set them.
_RADIUS, _BORDER = 4, 5
#: Far above any use. A blur's time grows with its radius.
MAX_RADIUS = 100

# Taller strips repeat fewer blurred rows, and shorter ones stay in the cache.
_STRIP_ROWS = 64
# A smaller share of a map does not repay waking a thread.
_PIXELS_PER_THREAD = 2**18

# The curvature per unit of slope that makes a crest, times the blur's half-width. A
# lower value leaves ghost lines beside curves, and a higher one breaks weak ridges.
_MIN_BEND = 0.25

#: Strengths below this are rounding noise, whose direction means nothing.
NEGLIGIBLE = 1e-6


class Rule(NamedTuple):
    """How `suppress` tells a crest from a flank. The kernel explains each choice."""

    normals: int
    ties: int
    #: A pixel is dropped if a neighbour is this many times as strong.
    multiplier: float = 1.01
    #: How many pixels each way along the normal are compared.
    reach: int = 1


#: For maps that are scored or shown.
DEFAULT_RULE = Rule(_kernels.TRUE_NORMALS, _kernels.DROP_TERRACES)
#: For the crests and normals that a detector or a hierarchy goes on to measure. Stored
#: models were fitted on these very values, so this rule must not change.
CANDIDATE_RULE = Rule(_kernels.TRUE_NORMALS, _kernels.DROP_TERRACES_AND_SHOULDERS)
#: The rule of the papers, whose multiplier and reach vary.
PUBLISHED_RULE = Rule(_kernels.PUBLISHED_NORMALS, _kernels.KEEP_TIES)


def edge_orientation(
    edges: ArrayLike, *, radius: int = _RADIUS, n_jobs: int | None = None
) -> NDArray[np.float32]:
    """Estimate the direction across the ridges of an edge map.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        Bright edges on dark: bool, uint8, uint16, or float in [0, 1].
    radius : int, default=4
        Radius in pixels of the triangle that blurs the map first.
    n_jobs : int, optional
        Number of threads. The result does not depend on it.

    Returns
    -------
    float32 ndarray of shape (H, W)
        The angle of the normal in [0, pi): a step of (sin, cos) in (row, column)
        crosses the edge. It is 0 on a vertical edge and pi / 2 on a horizontal
        one, and arbitrary where the map is flat.

    See Also
    --------
    non_max_suppression : Thin a map across this direction.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> edges = np.zeros((20, 20))
    >>> edges[10] = 1
    >>> round(float(np.degrees(sedge.edge_orientation(edges)[10, 10])))
    90
    """
    strengths = check_edge_map(edges)
    radius = _check_radius(radius)
    angles = np.empty(strengths.shape, np.float32)

    def orient(rows: slice) -> None:
        strip = np.arctan2(*ridge_normals(strengths, rows, radius), out=angles[rows])
        strip[strip >= np.float32(np.pi)] = 0

    _map_strips(orient, strengths, n_jobs)
    return angles


def non_max_suppression(
    edges: ArrayLike,
    orientation: ArrayLike | None = None,
    *,
    radius: int = _RADIUS,
    border: int = _BORDER,
    n_jobs: int | None = None,
    check_input: bool = True,
) -> NDArray[np.float32]:
    """Thin an edge map to the crests of its ridges.

    A pixel keeps its strength unless a neighbour 1 px across the ridge is over 1%
    stronger [1]_. Flat crests, as in saturated or binary maps, shrink to their
    centre line, and a flat background is removed.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        Bright edges on dark: bool, uint8, uint16, or float in [0, 1].
    orientation : array-like of shape (H, W), optional
        Normals in radians, as `edge_orientation` returns them. That is the default.
    radius : int, default=4
        Radius in pixels of the blur from which the orientation is estimated.
    border : int, default=5
        Width in pixels over which strengths fade to 0 at the image's border.
    n_jobs : int, optional
        Number of threads. The result does not depend on it.
    check_input : bool, default=True
        If False, `edges` must be a float map in [0, 1], and is thinned even if it
        looks inverted.

    Returns
    -------
    float32 ndarray of shape (H, W)
        The strengths on the crests, and 0 elsewhere.

    See Also
    --------
    NonMaxSuppression : The same as a pipeline step.
    published_thinning : The rule behind the scores in papers.

    References
    ----------
    .. [1] P. Dollár and C. L. Zitnick, "Fast Edge Detection Using Structured
       Forests", IEEE TPAMI 37(8), 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> ridge = np.tile([0, 0.25, 0.5, 1, 0.5, 0.25, 0], (7, 1))
    >>> sedge.non_max_suppression(ridge, border=0)[3]
    array([0., 0., 0., 1., 0., 0., 0.], dtype=float32)
    """
    if check_input or np.ndim(edges) != 2:
        strengths = check_edge_map(edges)
    else:
        strengths = np.require(edges, np.float32, ["C", "A", "E"])
    radius = _check_radius(radius)
    border = check_number(border, "border", integer=True, at_least=0)
    angles = None
    if orientation is not None:
        angles = _check_angles(orientation, strengths.shape)
    background = float(strengths.min())
    return suppress(strengths, background, angles, radius, border, n_jobs)[0]


def find_candidates(
    strengths: NDArray[np.float32],
    *,
    border: int = _BORDER,
    n_jobs: int | None = None,
    normals: Sequence[NDArray[np.float32]] | None = None,
) -> NDArray[np.float32]:
    """Thin a detector's own map by `CANDIDATE_RULE`, along `normals` if given."""
    strengths = np.require(strengths, np.float32, ["C", "A", "E"])
    background = float(strengths.min())
    thinned, _ = suppress(
        strengths,
        background,
        border=border,
        n_jobs=n_jobs,
        rule=CANDIDATE_RULE,
        normals=normals,
    )
    return thinned


def suppress(
    strengths: NDArray[np.float32],
    background: float,
    angles: NDArray[np.floating] | None = None,
    radius: int = _RADIUS,
    border: int = _BORDER,
    n_jobs: int | None = 1,
    in_place: bool = False,
    rule: Rule = DEFAULT_RULE,
    normals: Sequence[NDArray[np.float32]] | None = None,
) -> tuple[NDArray[np.float32], int]:
    """Thin a checked map, and count the rounds that peeling its flat crests took."""
    # 1. Class each pixel as suppressed, a peak, or tied with a neighbour.
    kinds = np.zeros(framed_shape(strengths.shape), np.uint8)
    floor = max(background, NEGLIGIBLE)

    def classify(rows: slice) -> None:
        if normals is not None:
            downs, rights = (each[rows] for each in normals)
        elif angles is None:
            downs, rights = ridge_normals(strengths, rows, radius, rule.normals)
        else:
            strip = np.ascontiguousarray(angles[rows] % np.pi, np.float32)
            downs, rights = np.abs(np.sin(strip)), np.cos(strip)
        _kernels.classify(
            strengths,
            rows.start,
            downs,
            rights,
            rule.multiplier,
            rule.reach,
            rule.ties,
            floor,
            np.empty((4, strengths.shape[1] + 2), np.float32),
            kinds,
        )

    _map_strips(classify, strengths, n_jobs)

    # 2. Peel the tied pixels to centre lines. `kinds` becomes the mask of those kept.
    n_rounds = 0
    if rule.ties == _kernels.KEEP_TIES:
        _mark_kept(kinds)
    else:
        # Fresh memory costs more than these passes do, so the mask serves twice.
        mask = kinds == _kernels.TIED
        tied = np.flatnonzero(mask)
        peaks = np.equal(kinds, _kernels.PEAK, out=mask)
        _mark_kept(kinds)
        n_rounds = thin_planes(kinds, tied, peaks)

    # 3. Copy the strengths of the kept pixels, and fade the border.
    thinned = strengths if in_place else np.empty(strengths.shape, np.float32)
    row_fades, column_fades = (_fades(size, border) for size in strengths.shape)

    def keep(rows: slice) -> None:
        is_kept = kinds[1:][rows]
        _kernels.keep_and_fade(
            strengths[rows], is_kept, row_fades[rows], column_fades, thinned[rows]
        )

    _map_strips(keep, strengths, n_jobs)
    return thinned, n_rounds


def ridge_normals(
    edges: NDArray[np.float32],
    rows: slice,
    radius: int,
    method: int = _kernels.TRUE_NORMALS,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the row and column components of the unit normals in a strip."""
    downs, rights = np.empty((2, *edges[rows].shape), np.float32)
    scratch = np.empty((6, edges.shape[1] + 2 * (radius + 2)), np.float32)
    min_bend = _MIN_BEND / (radius + 1)
    _kernels.find_normals(
        edges, rows.start, radius, method, min_bend, scratch, downs, rights
    )
    return downs, rights


def triangle_blur(edges: NDArray[np.float32], radius: int) -> NDArray[np.float32]:
    """Return a new map, blurred along both axes and mirrored at its border."""
    blurred = np.empty(edges.shape, np.float32)
    scratch = np.empty(2 * (edges.shape[1] + 2 * (radius + 2)), np.float32)
    _kernels.blur(edges, radius, scratch, blurred)
    return blurred


def _mark_kept(kinds: NDArray[np.uint8]) -> None:
    np.not_equal(kinds, _kernels.SUPPRESSED, out=kinds.view(bool))


def _map_strips(
    function: Callable[[slice], None], edges: NDArray[np.float32], n_jobs: int | None
) -> None:
    n_threads = min(count_threads(n_jobs), 1 + edges.size // _PIXELS_PER_THREAD)
    map_strips(function, len(edges), n_threads, max_rows=_STRIP_ROWS)


def _fades(size: int, border: int) -> NDArray[np.float32]:
    """Return factors that rise from 0 at both ends to 1 over `border` pixels."""
    width = min(border, (size - 1) // 2)
    fades = np.ones(size, np.float32)
    fades[:width] = fades[::-1][:width] = np.arange(width) / max(width, 1)
    return fades


def _check_radius(radius: int) -> int:
    return int(
        check_number(radius, "radius", integer=True, at_least=0, at_most=MAX_RADIUS)
    )


def _check_angles(
    orientation: ArrayLike, shape: tuple[int, ...]
) -> NDArray[np.floating]:
    angles = np.asarray(orientation)
    if angles.shape != shape or angles.dtype.kind != "f":
        raise ValueError(
            f"orientation must be floats of the map's shape {shape}, got "
            f"{angles.dtype} of shape {angles.shape}."
        )
    # The slack is for a full turn that rounding has enlarged.
    if not -2.01 * np.pi <= angles.min() <= angles.max() <= 2.01 * np.pi:
        raise ValueError(
            f"orientation must be finite and in radians, got values from "
            f"{angles.min():g} to {angles.max():g}. Convert degrees with np.radians."
        )
    return angles

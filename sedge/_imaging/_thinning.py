"""Thin the ridges of any edge map to lines."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._imaging._skeleton import framed_shape, thin_planes
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import count_threads, map_threads

_kernels = VectorKernels("sedge._imaging._thinning_kernels")

_RADIUS, _BORDER = 4, 5
_MAX_RADIUS = 100
_BAND_ROWS = 64
_PIXELS_PER_THREAD = 2**18

# The curvature per unit of slope that makes a crest, times the blur's half-width.
_MIN_BEND = 0.25

# Strengths below this are rounding noise, whose direction means nothing.
NEGLIGIBLE = 1e-6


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
    >>> edges = np.zeros((20, 20))
    >>> edges[10] = 1
    >>> round(float(np.degrees(edge_orientation(edges)[10, 10])))
    90
    """
    strengths = check_edge_map(edges)
    radius = _check_radius(radius)
    angles = np.empty(strengths.shape, np.float32)

    def orient(rows: slice) -> None:
        band = np.arctan2(*ridge_normals(strengths, rows, radius), out=angles[rows])
        band[band >= np.float32(np.pi)] = 0

    map_threads(orient, _bands(strengths), _useful_jobs(strengths, n_jobs))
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
        Normals in radians, as `edge_orientation` returns them, which is the default.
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

    References
    ----------
    .. [1] P. Dollár and C. L. Zitnick, "Fast Edge Detection Using Structured
       Forests", IEEE TPAMI 37(8), 2015.

    Examples
    --------
    >>> ridge = np.tile([0, 0.25, 0.5, 1, 0.5, 0.25, 0], (7, 1))
    >>> non_max_suppression(ridge, border=0)[3]
    array([0., 0., 0., 1., 0., 0., 0.], dtype=float32)
    """
    if check_input or np.ndim(edges) != 2:
        strengths = check_edge_map(edges)
    else:
        strengths = np.require(edges, np.float32, ["C", "A", "E"])
    radius = _check_radius(radius)
    border = check_number(border, "border", integer=True, at_least=0)
    angles = (
        None if orientation is None else _check_angles(orientation, strengths.shape)
    )
    background = float(strengths.min())
    return suppress(strengths, background, angles, radius, border, n_jobs)[0]


def suppress(
    strengths: NDArray[np.float32],
    background: float,
    angles: NDArray[np.floating] | None = None,
    radius: int = _RADIUS,
    border: int = _BORDER,
    n_jobs: int | None = 1,
    in_place: bool = False,
) -> tuple[NDArray[np.float32], int]:
    """Thin a checked map, and count the rounds that peeling its flat crests took."""
    bands, n_jobs = _bands(strengths), _useful_jobs(strengths, n_jobs)
    kinds = np.zeros(framed_shape(strengths.shape), np.uint8)
    floor = max(background, NEGLIGIBLE)

    def classify(rows: slice) -> None:
        if angles is None:
            downs, rights = ridge_normals(strengths, rows, radius)
        else:
            band = np.ascontiguousarray(angles[rows] % np.pi, np.float32)
            downs, rights = np.abs(np.sin(band)), np.cos(band)
        scratch = np.empty((4, strengths.shape[1] + 2), np.float32)
        _kernels.classify(strengths, rows.start, downs, rights, floor, scratch, kinds)

    map_threads(classify, bands, n_jobs)
    # Fresh memory costs more than these passes do, so each array serves twice.
    mask = kinds == _kernels.TIED
    tied = np.flatnonzero(mask)
    fixed = np.equal(kinds, _kernels.PEAK, out=mask)
    is_kept = np.not_equal(kinds, _kernels.SUPPRESSED, out=kinds.view(bool)).view("u1")
    n_rounds = thin_planes(is_kept, tied, fixed)

    thinned = strengths if in_place else np.empty(strengths.shape, np.float32)
    row_fades, column_fades = (_fades(size, border) for size in strengths.shape)

    def keep(rows: slice) -> None:
        _kernels.keep_and_fade(
            strengths[rows],
            is_kept[1:][rows],
            row_fades[rows],
            column_fades,
            thinned[rows],
        )

    map_threads(keep, bands, n_jobs)
    return thinned, n_rounds


def ridge_normals(
    edges: NDArray[np.float32], rows: slice, radius: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the row and column components of the unit normals in a band."""
    downs, rights = np.empty((2, *edges[rows].shape), np.float32)
    scratch = np.empty((4, edges.shape[1] + 2 * radius + 2), np.float32)
    min_bend = _MIN_BEND / (radius + 1)
    _kernels.find_normals(edges, rows.start, radius, min_bend, scratch, downs, rights)
    return downs, rights


def _bands(edges: NDArray[np.float32]) -> list[slice]:
    return [slice(top, top + _BAND_ROWS) for top in range(0, len(edges), _BAND_ROWS)]


def _useful_jobs(edges: NDArray[np.float32], n_jobs: int | None) -> int:
    """Return fewer threads for a map too small to repay waking them."""
    return min(count_threads(n_jobs), 1 + edges.size // _PIXELS_PER_THREAD)


def _fades(size: int, border: int) -> NDArray[np.float32]:
    """Return factors that rise from 0 at both ends to 1 over `border` pixels."""
    width = min(border, (size - 1) // 2)
    fades = np.ones(size, np.float32)
    fades[:width] = fades[::-1][:width] = np.arange(width) / max(width, 1)
    return fades


def _check_radius(radius: int) -> int:
    return int(
        check_number(radius, "radius", integer=True, at_least=0, at_most=_MAX_RADIUS)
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
    if not -2.01 * np.pi <= angles.min() <= angles.max() <= 2.01 * np.pi:
        raise ValueError(
            f"orientation must be finite and in radians, got values from "
            f"{angles.min():g} to {angles.max():g}. Convert degrees with np.radians."
        )
    return angles

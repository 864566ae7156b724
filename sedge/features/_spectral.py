"""Spectral boundaries: the gradients of an edge map's normalised-cut eigenvectors.

Every pixel is tied to the 3x3 nearest points of a coarse grid of anchors, by
affinities B that fall with the strongest edge in between. With C the rows of B
scaled to sum 1, the graph among the anchors is C'B, and C lifts its eigenvectors
back to the pixels, so they keep the contours' full resolution.
"""

import math
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import as_raster
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import check_number
from sedge._imaging._filters import (
    N_ORIENTATIONS,
    Floats,
    blur,
    mirror,
    oriented_slopes,
)
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import map_strips

_kernels = VectorKernels("sedge.features._spectral_kernels")

#: gPb takes about 6 GB at this size. The limit on a side bounds the number of anchors
#: in the ring around a long, thin image.
SPECTRAL_LIMIT = SizeLimit(
    "the spectral step",
    max_pixels=4096 * 4096,
    max_side=16_384,
    remedy="Shrink it to the area of 4096 x 4096 with skimage.transform.rescale, or "
    'use a local detector such as load_pretrained("se").',
)

# A limit on BLAS's threads holds for the whole process, so one call sets it at a time.
_BLAS_LOCK = threading.Lock()
# D - W is singular. Adding this share of D lets it be factorised.
_SHIFT = 1e-6
# A region that is sealed off has an eigenvalue near 0. This bounds its weight.
_LEAST_EIGENVALUE = 1e-6
# Lanczos stops at this relative error. A smaller one takes more iterations.
_TOLERANCE = 1e-3
# A Gaussian of sigma 1, to the three decimals with which stored gPb models were fitted.
_BLUR = np.array([0.054, 0.244, 0.404, 0.244, 0.054], np.float32)


def spectral_eigenvectors(
    edges: ArrayLike,
    n_eigenvectors: int = 16,
    *,
    rho: float = 0.04,
    n_anchors: int = 4500,
    n_jobs: int | None = None,
) -> tuple[NDArray[np.float64], Floats]:
    """Solve ``(D - W) v = lambda D v`` for an edge map's intervening contours.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        Any edge map, best thinned; uint8, uint16, or float in [0, 1]. At most
        4096 x 4096 pixels in area and 16384 on a side.
    n_eigenvectors : int, default=16
        How many to find after the constant one, at most 64. An image of a few
        pixels has fewer.
    rho : float, default=0.04
        Two points with an edge of strength m between them have the affinity
        ``exp(-m / rho)``.
    n_anchors : int, default=4500
        Rough upper bound on the nodes of the reduced graph, from 100 to 50000.
        It fixes the cost of the eigenproblem whatever the image's size.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    eigenvalues : ndarray of shape (n_eigenvectors,)
        Ascending, and divided by the squared spacing of the anchors so that they
        do not depend on it.
    eigenvectors : ndarray of shape (H, W, n_eigenvectors), float32
        Each is scaled to span [0, 1] over the anchors.

    See Also
    --------
    spectral_boundaries : The gradients of these vectors.
    """
    strengths = _check_edges(edges)
    check_spectral_settings(n_eigenvectors, rho, n_anchors)
    return _solve(strengths, n_eigenvectors, rho, n_anchors, n_jobs)


def spectral_boundaries(
    edges: ArrayLike,
    n_eigenvectors: int = 16,
    *,
    rho: float = 0.04,
    n_anchors: int = 4500,
    n_jobs: int | None = None,
) -> Floats:
    """Find the contours that divide an edge map globally (sPb).

    This is the sum over `spectral_eigenvectors` of the absolute Gaussian
    derivative across each orientation, divided by the root of the eigenvalue.
    Long and closed contours gain, and clutter fades.

    Parameters
    ----------
    edges, n_eigenvectors, rho, n_anchors, n_jobs
        As in `spectral_eigenvectors`.

    Returns
    -------
    ndarray of shape (H, W, 8), float32
        Non-negative and unbounded; zero for an empty map. Entry k is for a
        boundary that runs at ``k * pi / 8``, counter-clockwise from horizontal as
        displayed.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour detection and
       hierarchical image segmentation", PAMI, 2011.
    .. [2] P. Arbeláez, J. Pont-Tuset, J. Barron, F. Marques and J. Malik,
       "Multiscale combinatorial grouping", CVPR, 2014.
    """
    strengths = _check_edges(edges)
    check_spectral_settings(n_eigenvectors, rho, n_anchors)
    height, width = strengths.shape
    if not strengths.any():
        return np.moveaxis(np.zeros((N_ORIENTATIONS, height, width), np.float32), 0, -1)
    values, vectors = _solve(strengths, n_eigenvectors, rho, n_anchors, n_jobs)
    # The blurred vectors keep a frame of one pixel, for the central differences.
    blurred = np.empty((len(values), height + 2, width + 2), np.float32)

    def blur_vector(index: int) -> None:
        padded = mirror(vectors[..., index], _BLUR.size // 2 + 1)
        blur(padded, _BLUR, out=blurred[index])

    map_threads(blur_vector, range(len(values)), n_jobs)
    weights = np.maximum(values, _LEAST_EIGENVALUE) ** -0.5
    slopes = oriented_slopes(blurred, weights.astype(np.float32), n_jobs)
    return np.moveaxis(slopes, 0, -1)


def check_spectral_settings(n_eigenvectors: Any, rho: Any, n_anchors: Any) -> None:
    """Refuse parameters that the spectral step cannot work with."""
    check_number(n_eigenvectors, "n_eigenvectors", integer=True, at_least=1, at_most=64)
    # Below this, affinities across a full edge come too close to underflow.
    check_number(rho, "rho", at_least=0.02)
    check_number(n_anchors, "n_anchors", integer=True, at_least=100, at_most=50_000)


def _check_edges(edges: ArrayLike) -> NDArray[np.uint8]:
    SPECTRAL_LIMIT.check(as_raster(edges, "edges").shape, "edges")
    strengths = check_edge_map(edges, check_inverted=False)
    return np.rint(strengths * 255).astype(np.uint8)


def _solve(
    strengths: NDArray[np.uint8],
    n_eigenvectors: int,
    rho: float,
    n_anchors: int,
    n_jobs: int | None,
) -> tuple[NDArray[np.float64], Floats]:
    """Compute `spectral_eigenvectors` of checked input."""
    # 1. Reduce the graph of the pixels to one of the anchors.
    stride = max(2, math.ceil(math.sqrt(strengths.size / n_anchors)))
    affinities = _affinities(strengths, stride, rho, n_jobs)
    shares = affinities / affinities.sum(axis=(0, 1))
    links = _link_anchors(shares, affinities, stride)

    # 2. Solve it. BLAS's threads slow so small a problem, and change its rounding.
    with _BLAS_LOCK, _thread_pools().limit(limits=1, user_api="blas"):
        values, vectors = _smallest_eigenpairs(links, n_eigenvectors)
    vectors -= vectors.min(axis=(1, 2), keepdims=True)
    vectors /= vectors.max(axis=(1, 2), keepdims=True)

    # 3. Lift the vectors back to the pixels.
    repeated = vectors.astype(np.float32).repeat(stride, axis=2)
    lifted = np.empty((len(values), *strengths.shape), np.float32)

    def lift(index: int) -> None:
        _kernels.interpolate(shares, repeated[index], stride, lifted[index])

    map_threads(lift, range(len(values)), n_jobs)
    return values / stride**2, np.moveaxis(lifted, 0, -1)


def _affinities(
    strengths: NDArray[np.uint8], stride: int, rho: float, n_jobs: int | None
) -> Floats:
    """Tie each pixel to its 3x3 anchors, giving (3, 3, H, W) padded to whole cells.

    An anchor sits amid each cell of ``stride`` pixels, and in a ring of cells
    around the image.
    """
    # 1. Cut a window of 3x3 cells around each anchor. With the anchors as the last
    # axis, the kernel draws each line in all the windows at once.
    size = 3 * stride
    padding = [(2 * stride, 2 * stride + -n % stride) for n in strengths.shape]
    padded = np.pad(strengths, padding, mode="edge")
    view = np.lib.stride_tricks.sliding_window_view(padded, (size, size))
    view = view[::stride, ::stride].transpose(2, 3, 0, 1)
    windows = np.ascontiguousarray(view).reshape(size, size, -1)

    # 2. Find the strongest edge between the anchor and each pixel of its window.
    crossings = np.empty_like(windows)

    def cross(rows: slice) -> None:
        _kernels.strongest_crossings(windows, crossings, rows.start, rows.stop)

    map_strips(cross, size, n_jobs)

    # 3. Turn the strengths into affinities, and lay them out by pixel.
    n_rows, n_columns = view.shape[2] - 2, view.shape[3] - 2
    by_cell = crossings.reshape(3, stride, 3, stride, n_rows + 2, n_columns + 2)
    decay = np.exp(-np.arange(256) / (255 * rho)).astype(np.float32)
    # Quadratic B-splines fade each anchor out, so the lifted vectors are smooth.
    phase = (np.arange(stride, dtype=np.float32) + 0.5) / stride
    fades = [(1 - phase) ** 2 / 2, 0.5 + phase * (1 - phase), phase**2 / 2]
    out = np.empty((3, 3, n_rows * stride, n_columns * stride), np.float32)

    def fill(neighbour: tuple[int, ...]) -> None:
        i, j = neighbour
        # Seen from a cell's anchor (i, j), that cell is at (2 - i, 2 - j).
        crossed = by_cell[2 - i, :, 2 - j, :, i : i + n_rows, j : j + n_columns]
        plane = out[i, j].reshape(n_rows, stride, -1)
        by_pixel = crossed.transpose(2, 0, 3, 1).reshape(plane.shape)
        decay.take(by_pixel, out=plane, mode="clip")  # "raise" would copy the plane
        plane *= np.outer(fades[i], np.tile(fades[j], n_columns))

    map_threads(fill, list(np.ndindex(3, 3)), n_jobs)
    return out


def _link_anchors(shares: Floats, affinities: Floats, stride: int) -> NDArray[Any]:
    """Compute C'B as (5, 5, rows, columns): each anchor's ties to its neighbours."""
    n_rows, n_columns = shares.shape[2] // stride, shares.shape[3] // stride
    by_row = (3, 3, n_rows, stride, -1)
    shares, affinities = shares.reshape(by_row), affinities.reshape(by_row)
    links = np.zeros((5, 5, n_rows + 2, n_columns + 2))
    for i, j in np.ndindex(3, 3):
        # Sum over each cell's pixels: first down its rows, then along them.
        columns = np.einsum("rpx,abrpx->abrx", shares[i, j], affinities)
        cells = sum(columns[..., phase::stride] for phase in range(stride))
        links[2 - i : 5 - i, 2 - j : 5 - j, i : i + n_rows, j : j + n_columns] += cells
    return links


@cache
def _thread_pools() -> Any:
    import scipy.sparse.linalg  # noqa: F401 (only loaded libraries are found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _smallest_eigenpairs(
    links: NDArray[Any], n_eigenvectors: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Run shift-invert Lanczos over a banded Cholesky factor of D - W."""
    from scipy.linalg import cho_solve_banded, cholesky_banded
    from scipy.sparse.linalg import LinearOperator, eigsh

    n_rows, n_columns = links.shape[2:]
    if n_columns > n_rows:  # the matrix's bandwidth is two rows of anchors
        values, vectors = _smallest_eigenpairs(
            links.transpose(1, 0, 3, 2), n_eigenvectors
        )
        return values, vectors.transpose(0, 2, 1)
    n_nodes = n_rows * n_columns
    ties = links.reshape(5, 5, n_nodes)

    # 1. Store D - W by its diagonals. Reading each tie once, from the anchor that
    # comes first, keeps it symmetric and definite despite rounding.
    diagonals = np.zeros((2 * n_columns + 3, n_nodes), order="F")
    outward = np.zeros(n_nodes)
    later_neighbours = [place for place in np.ndindex(5, 5) if place > (2, 2)]
    for i, j in later_neighbours:
        offset = (i - 2) * n_columns + j - 2
        diagonals[offset] -= ties[i, j]
        outward += ties[i, j] + np.roll(ties[i, j], offset)
    degrees = outward + ties[2, 2]
    diagonals[0] = outward + _SHIFT * degrees
    factor = cholesky_banded(
        diagonals, overwrite_ab=True, lower=True, check_finite=False
    )

    # 2. Find the largest eigenvalues of the inverse of D^-1/2 (D - W) D^-1/2, with the
    # eigenvector that stands for the constant projected out.
    root = np.sqrt(degrees)
    constant = root / math.sqrt(degrees.sum())

    def apply_inverse(vector: NDArray[Any]) -> NDArray[Any]:
        solved = root * cho_solve_banded(
            (factor, True), root * vector, check_finite=False
        )
        return solved - constant * (constant * solved).sum()

    inverses, vectors = eigsh(
        LinearOperator((n_nodes, n_nodes), apply_inverse, dtype=float),
        min(n_eigenvectors, n_nodes // 3),
        # Unscaled, what remains of the start would swamp the weakly tied anchors.
        v0=root * np.random.RandomState(0).standard_normal(n_nodes),
        tol=_TOLERANCE,
    )

    # 3. Undo the inverse, the shift and the scaling.
    order = np.argsort(-inverses)
    vectors = (vectors[:, order].T / root).reshape(-1, n_rows, n_columns)
    return np.maximum(1 / inverses[order] - _SHIFT, 0), vectors

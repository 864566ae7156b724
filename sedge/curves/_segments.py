"""Straight segments, from edge pixels that share an orientation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge.curves._segment_kernels as _kernels
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._imaging._thinning import edge_orientation, non_max_suppression
from sedge._runtime._parallel import count_threads
from sedge.curves._curves import Curves, pack
from sedge.curves._levels import SIZE_LIMIT, to_levels
from sedge.curves._ranges import Indices, framed_points
from sedge.curves._ridges import MAX_SIGMA, MIN_SIGMA, colour_gradient

_N_BINS = 8
_CHROMA = 0.5
# A pixel takes part in the passes centred on its own bin and on the two beside it.
_PASSES_OF_BIN = np.array(
    [sum(1 << (own + k) % _N_BINS for k in (-1, 0, 1)) for own in range(_N_BINS)],
    np.uint8,
)


@dataclass(frozen=True)
class _EdgePixels:
    """Edge pixels as flat indices into a framed image, and what each has."""

    image_shape: tuple[int, ...]
    pixels: Indices
    points: NDArray[np.float64]
    normals: NDArray[np.float32]
    strength: NDArray[np.float32]


def line_segments(
    image: ArrayLike | None = None,
    *,
    edges: ArrayLike | None = None,
    sigma: float = 1.0,
    threshold: float = 0.08,
    min_length: float = 15.0,
    min_straightness: float = 100.0,
    tolerance: float = 1.0,
    n_jobs: int | None = None,
) -> Curves:
    """Find straight segments in an image or in an edge map.

    Edge pixels are sorted into eight orientations. Each connected component of
    three neighbouring orientations is cut at its bends until the parts are
    straight. Longer parts then take their pixels first, so none is found twice.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), optional
        uint8, uint16, or float in [0, 1]. Its edge pixels are Canny's, in colour
        and located to a fraction of a pixel. A drawn stroke has two edges; for its
        centre line, pass the drawing as ``edges``.
    edges : array-like of shape (H, W), optional
        In place of ``image``, an edge map from any detector, thinned or not.
    sigma : float, default=1.0
        The blur applied to ``image``, in pixels, from 0.3 to 30.
    threshold : float, default=0.08
        The least mean strength of a segment. Each of its pixels needs half of this.
        In an image, strength is the height of the step as a share of the
        brightest value.
    min_length : float, default=15.0
        The least length in pixels.
    min_straightness : float, default=100.0
        The least ratio of the eigenvalues of the pixels' scatter matrix.
    tolerance : float, default=1.0
        The greatest distance of a pixel from its segment, in pixels.
    n_jobs : int, optional
        Number of threads, as in scikit-learn.

    Returns
    -------
    Curves
        Longest first, each with two points. ``np.asarray`` turns them into an
        array of shape (n_segments, 2, 2).

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.curves import line_segments
    >>> image = np.zeros((30, 40))
    >>> image[15:] = 1
    >>> np.sort(line_segments(image)[0].points, axis=0).round(1)
    array([[14.5,  0. ],
           [14.5, 39. ]])
    """
    sigma = check_number(sigma, "sigma", at_least=MIN_SIGMA, at_most=MAX_SIGMA)
    threshold = check_number(threshold, "threshold", at_least=0, at_most=1)
    min_length = check_number(min_length, "min_length", at_least=0, at_most=1e9)
    limits = {
        "tolerance": check_number(tolerance, "tolerance", above=0),
        "min_straightness": check_number(
            min_straightness, "min_straightness", at_least=1
        ),
        # A diagonal has fewer pixels than its length.
        "min_pixels": max(3, int(min_length / np.sqrt(2))),
    }
    count_threads(n_jobs)
    if image is not None and edges is None:
        found = _pixels_of_image(image, sigma, threshold / 2, n_jobs)
    elif edges is not None and image is None:
        found = _pixels_of_map(edges, threshold / 2, n_jobs)
    else:
        raise ValueError("Pass either an image or edges=edge_map, and not both.")

    rows = _fit_segments(found, limits)
    rows = rows[rows[:, 4] >= threshold]
    ends = _close_corners(rows[:, :4].reshape(-1, 2, 2), found.image_shape)
    length = np.hypot(*(ends[:, 1] - ends[:, 0]).T)
    kept = np.flatnonzero(length >= min_length)
    kept = kept[np.argsort(-length[kept], kind="stable")]
    offsets = 2 * np.arange(len(kept) + 1, dtype=np.int64)
    strength = np.minimum(rows[kept, 4], 1)
    return pack(ends[kept].reshape(-1, 2), offsets, found.image_shape, strength)


def _pixels_of_image(
    image: ArrayLike, sigma: float, floor: float, n_jobs: int | None
) -> _EdgePixels:
    levels, brightest = to_levels(image)
    brightest = max(brightest, 1)
    gradient = colour_gradient(levels, sigma, _CHROMA, n_jobs)
    pixels = np.flatnonzero(gradient.ridges(floor * brightest)).astype(np.int64)
    return _EdgePixels(
        levels.shape[1:],
        pixels,
        gradient.locate(pixels),
        gradient.normals(pixels),
        gradient.magnitude[pixels] / np.float32(brightest),
    )


def _pixels_of_map(edges: ArrayLike, floor: float, n_jobs: int | None) -> _EdgePixels:
    strength = check_edge_map(edges)
    SIZE_LIMIT.check(strength.shape, "edges")
    normals = edge_orientation(strength, radius=2, n_jobs=n_jobs)
    thinned = non_max_suppression(strength, normals, border=0, n_jobs=n_jobs)
    inner = np.flatnonzero((thinned > 0) & (thinned >= floor)).astype(np.int64)
    width = strength.shape[1]
    pixels = inner + 2 * (inner // width) + width + 3
    return _EdgePixels(
        strength.shape,
        pixels,
        framed_points(pixels, width + 2),
        normals.take(inner),
        thinned.take(inner),
    )


def _fit_segments(found: _EdgePixels, limits: dict[str, Any]) -> NDArray[np.float64]:
    """Return a row for each segment: two points and the mean strength."""
    count = len(found.pixels)
    if count == 0:
        return np.empty((0, 5))
    height, width = found.image_shape[0] + 2, found.image_shape[1] + 2
    bins = np.rint(found.normals * np.float32(_N_BINS / np.pi)).astype(np.intp)
    passes = np.zeros(height * width, np.uint8)
    passes[found.pixels] = _PASSES_OF_BIN[bins & (_N_BINS - 1)]
    numbers = np.full(height * width, -1, np.int32)
    numbers[found.pixels] = np.arange(count)

    members = np.empty(3 * count, np.int32)
    bounds = np.empty((count, 2), np.int64)
    work = np.empty(6 * count + 16, np.int32)
    n_pieces = _kernels.find_pieces(
        found.pixels,
        found.points,
        numbers,
        width,
        limits,
        passes,
        work,
        members,
        bounds,
    )
    bounds = bounds[:n_pieces]
    bounds = bounds[np.argsort(bounds[:, 0] - bounds[:, 1], kind="stable")]
    segments, claimed = np.empty((n_pieces, 5)), np.zeros(count, np.uint8)
    n_segments = _kernels.claim_pieces(
        found.points,
        found.strength,
        numbers,
        width,
        members,
        bounds,
        limits,
        claimed,
        segments,
    )
    return segments[:n_segments]


def _close_corners(
    ends: NDArray[np.float64], image_shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Slide the ends of (n, 2, 2) segments into the corners that blur has rounded."""
    if len(ends) == 0:
        return ends
    grid = np.full(np.add(image_shape, 2), -1, np.int32)
    moves = np.full((len(ends), 2, 1), np.inf)
    flat_ends = np.ascontiguousarray(ends).reshape(-1, 2)
    _kernels.close_corners(flat_ends, grid, moves.ravel())
    moves[np.isinf(moves)] = 0
    outward = ends - ends[:, ::-1]
    length = np.linalg.norm(outward, axis=2, keepdims=True)
    return ends + moves * outward / np.maximum(length, 1e-9)

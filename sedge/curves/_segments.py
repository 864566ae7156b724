"""Straight segments, from edge pixels that share an orientation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge.curves._segment_kernels as _kernels
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._checks._types import ImageLike
from sedge._imaging._filters import Floats
from sedge._imaging._thinning import non_max_suppression, ridge_normals
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import count_threads
from sedge.curves._alignment import significance_in_image, significance_in_map
from sedge.curves._crests import MAX_SIGMA, MIN_SIGMA, N_BINS, colour_gradient
from sedge.curves._curves import Curves, pack
from sedge.curves._levels import SIZE_LIMIT, Levels, to_levels
from sedge.curves._linking import mark_edges
from sedge.curves._polylines import Points
from sedge.curves._ranges import Indices, framed_indices, framed_points

# Half weight for colour, whose edges JPEG and demosaicing place less exactly.
_CHROMA = 0.5
# The radius of the blur that gives an edge map's normals. Corners survive a small one.
_NORMAL_RADIUS = 2
# Each peeling is a sweep over the image, and few components outlast so many.
_MAX_PEELINGS = 4


class _Limits(TypedDict):
    """What a straight piece must meet. The kernel reads it as a struct."""

    tolerance: float
    min_straightness: float
    min_pixels: int


@dataclass(frozen=True)
class _EdgePixels:
    """Edge pixels as flat indices into a framed image, and what each has."""

    image_shape: tuple[int, ...]
    pixels: Indices
    points: Points
    #: The normal's angle in steps of 22.5 degrees, from 0 to 7.
    bins: NDArray[np.uint8]
    strength: Floats
    #: Takes the ends of segments, and returns their significance.
    judge: Callable[[Points], NDArray[np.float64]]
    #: As in `Levels`.
    excluded: NDArray[np.bool_] | None = None


def line_segments(
    image: ImageLike | None = None,
    *,
    edges: ArrayLike | None = None,
    sigma: float = 1.0,
    threshold: float = 0.08,
    min_length: float = 15.0,
    min_straightness: float = 100.0,
    tolerance: float = 1.0,
    epsilon: float | None = 1.0,
    n_jobs: int | None = None,
) -> Curves:
    """Find straight segments in an image or in an edge map.

    Edge pixels are sorted into eight orientations. Each connected component of
    three neighbouring orientations is cut at its bends until the parts are
    straight. Longer parts then take their pixels first, so none is found twice.

    A segment is kept if it is meaningful. Of the n gradient directions along it, k lie
    within 22.5 degrees of its normal, as one in eight does in white noise. Its number
    of false alarms is the binomial chance of k or more, times the number of possible
    segments. In an edge map, k counts the edge pixels under it, against their density.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster, optional
        Grey or RGB. It is levelled unless it has 8 bits, and segments end at its
        missing pixels. Its edge pixels are Canny's, in colour and located to a
        fraction of a pixel. A drawn stroke has two edges; for its centre line, pass
        the drawing as ``edges``.
    edges : array-like of shape (H, W), optional
        In place of ``image``, an edge map from any detector, thinned or not.
    sigma : float, default=1.0
        The blur applied to ``image``, in pixels, from 0.3 to 30.
    threshold : float, default=0.08
        The least mean strength of a segment. Each of its pixels needs half of this.
        In an image, strength is the height of the step as a share of the
        brightest value, lone pixels apart.
    min_length : float, default=15.0
        The least length in pixels.
    min_straightness : float, default=100.0
        The least ratio of the eigenvalues of the pixels' scatter matrix.
    tolerance : float, default=1.0
        The greatest distance of a pixel from its segment, in pixels.
    epsilon : float or None, default=1.0
        Keep the segments with fewer false alarms than this. It bounds the mean number
        of detections in white noise. None keeps them all.
    n_jobs : int, optional
        Number of threads, as in scikit-learn.

    Returns
    -------
    Curves
        Longest first, each with two points and a ``significance``. ``np.asarray``
        turns them into an array of shape (n_segments, 2, 2).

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
    limits: _Limits = {
        "tolerance": check_number(tolerance, "tolerance", above=0),
        "min_straightness": check_number(
            min_straightness, "min_straightness", at_least=1
        ),
        # A diagonal has fewer pixels than its length.
        "min_pixels": max(3, int(min_length / np.sqrt(2))),
    }
    if epsilon is not None:
        epsilon = check_number(epsilon, "epsilon", above=0)
    count_threads(n_jobs)
    if image is not None and edges is None:
        found = _pixels_of_image(image, sigma, threshold / 2, n_jobs)
    elif edges is not None and image is None:
        found = _pixels_of_map(edges, threshold / 2, n_jobs)
    else:
        raise ValueError("Pass either an image or edges=edge_map, and not both.")

    with Buffers() as buffers:
        ends, strength = _fit_segments(found, limits, buffers)
    is_strong = strength >= threshold
    ends, strength = _close_corners(ends[is_strong], found), strength[is_strong]

    length = np.hypot(*(ends[:, 1] - ends[:, 0]).T)
    kept = np.flatnonzero(length >= min_length)
    kept = kept[np.argsort(-length[kept], kind="stable")]
    ends, strength = ends[kept], np.minimum(strength[kept], 1)

    significance = found.judge(ends)
    if epsilon is not None:
        kept = np.flatnonzero(significance > -np.log10(epsilon))
        ends, strength, significance = ends[kept], strength[kept], significance[kept]
    offsets = 2 * np.arange(len(ends) + 1, dtype=np.int64)
    return pack(ends.reshape(-1, 2), offsets, found.image_shape, strength, significance)


def _pixels_of_image(
    image: ImageLike, sigma: float, floor: float, n_jobs: int | None
) -> _EdgePixels:
    levels = to_levels(image)
    brightest = _find_brightest(levels)
    with Buffers() as buffers:
        gradient = colour_gradient(levels, sigma, _CHROMA, n_jobs, buffers)
        pixels = np.flatnonzero(gradient.crests(floor * brightest))
        pixels = pixels.astype(np.int64, copy=False)
        return _EdgePixels(
            image_shape=levels.shape,
            pixels=pixels,
            points=gradient.locate(pixels),
            bins=gradient.orientation_bins(pixels),
            strength=gradient.magnitude.take(pixels) / np.float32(brightest),
            judge=partial(significance_in_image, levels.planes, sigma=sigma),
            excluded=levels.excluded,
        )


def _find_brightest(levels: Levels) -> float:
    """Return the highest level that two neighbours reach, which no hot pixel does."""
    planes = levels.planes
    in_columns = np.minimum(planes[:, 1:], planes[:, :-1]).max(initial=1)
    in_rows = np.minimum(planes[..., 1:], planes[..., :-1]).max(initial=1)
    return float(max(in_columns, in_rows)) + levels.below_black


def _pixels_of_map(edges: ArrayLike, floor: float, n_jobs: int | None) -> _EdgePixels:
    strength = check_edge_map(edges)
    SIZE_LIMIT.check(strength.shape, "edges")
    thinned = non_max_suppression(
        strength, radius=_NORMAL_RADIUS, border=0, n_jobs=n_jobs, check_input=False
    )
    is_edge = mark_edges(thinned, floor)
    unframed = np.flatnonzero(is_edge).astype(np.int64, copy=False)
    width = strength.shape[1]
    pixels = framed_indices(unframed, width)
    # Arctangents are slow, so they are taken at the edge pixels alone.
    downs, rights = ridge_normals(strength, slice(0, len(strength)), _NORMAL_RADIUS)
    angles = np.arctan2(downs.take(unframed), rights.take(unframed))
    bins = np.rint(angles * np.float32(N_BINS / np.pi)).astype(np.int8) % N_BINS
    return _EdgePixels(
        image_shape=strength.shape,
        pixels=pixels,
        points=framed_points(pixels, width + 2),
        bins=bins.view(np.uint8),
        strength=thinned.take(unframed),
        judge=partial(significance_in_map, is_edge),
    )


def _fit_segments(
    found: _EdgePixels, limits: _Limits, buffers: Buffers
) -> tuple[Points, NDArray[np.float64]]:
    """Return the segments' ends as (n, 2, 2), and their mean strengths."""
    n_pixels = len(found.pixels)
    if n_pixels == 0:
        return np.empty((0, 2, 2)), np.empty(0)

    # 1. Draw each pixel's passes and its number into framed images.
    height, width = found.image_shape[0] + 2, found.image_shape[1] + 2
    passes = np.zeros(height * width, np.uint8)
    numbers = buffers.borrow((height * width,), np.int32)
    numbers.fill(-1)
    _kernels.draw_pixels(found.pixels, found.bins, passes, numbers)

    # 2. Cut the components of each pass into straight pieces: ranges of `members`.
    members = buffers.borrow((3 * n_pixels,), np.int32)  # a pixel is in three passes
    bounds = buffers.borrow((n_pixels, 2), np.int64)
    work = buffers.borrow((6 * n_pixels + 16,), np.int32)
    n_pieces = _kernels.find_pieces(
        found.pixels,
        found.points,
        numbers,
        width,
        limits,
        _find_cores(passes, width, limits["min_pixels"]),
        passes,
        work,
        members,
        bounds,
    )
    starts, stops = bounds[:n_pieces].T
    longest_first = bounds[np.argsort(starts - stops, kind="stable")]

    # 3. Give each pixel to the longest piece that has it.
    claimed = np.zeros(n_pixels, np.uint8)
    ends, strength = np.empty((n_pieces, 2, 2)), np.empty(n_pieces)
    n_segments = _kernels.claim_pieces(
        found.points,
        found.strength,
        numbers,
        width,
        members,
        longest_first,
        limits,
        claimed,
        ends,
        strength,
    )
    return ends[:n_segments], strength[:n_segments]


def _find_cores(
    passes: NDArray[np.uint8], width: int, min_pixels: int
) -> NDArray[np.uint8]:
    """Shorten every line from both ends, until those too short for a piece are gone.

    Most components are such scraps, and this is far quicker than to visit them.
    """
    cores, planes = passes, np.zeros((2, len(passes)), np.uint8)
    for step in range(min((min_pixels - 1) // 2, _MAX_PEELINGS)):
        _kernels.peel_ends(cores, width, planes[step % 2])
        cores = planes[step % 2]
    return cores


def _close_corners(ends: Points, found: _EdgePixels) -> Points:
    """Slide the ends of (n, 2, 2) segments into the corners that blur has rounded."""
    if len(ends) == 0:
        return ends
    height, width = found.image_shape
    moves = np.full((len(ends), 2, 1), np.inf)
    with Buffers() as buffers:
        grid = buffers.borrow((height + 2, width + 2), np.int32)
        grid.fill(-1)
        _kernels.close_corners(ends.reshape(-1, 2), grid, moves.ravel())
    moves[np.isinf(moves)] = 0
    outward = ends - ends[:, ::-1]
    length = np.linalg.norm(outward, axis=2, keepdims=True)
    moved = ends + moves * outward / np.maximum(length, 1e-9)

    if found.excluded is not None:  # A corner among missing pixels was not seen.
        last = np.subtract(found.image_shape, 1)
        pixels = np.rint(moved).astype(np.intp).clip(0, last)
        is_unseen = found.excluded[pixels[..., 0], pixels[..., 1]]
        moved[is_unseen] = ends[is_unseen]
    return moved

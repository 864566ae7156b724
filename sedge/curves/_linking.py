"""Link the pixels of a thin edge map into polylines."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge.curves._linking_kernels as _kernels
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_choice, check_number
from sedge._imaging._skeleton import thin_planes
from sedge.curves._curves import Curves, pack
from sedge.curves._levels import SIZE_LIMIT
from sedge.curves._polylines import reach_length
from sedge.curves._ranges import Indices, framed_points, indices_of, offsets_of

# A diagonal step, rounded up.
_LONGEST_STEP = 1.4143


def link_edges(
    edges: ArrayLike,
    *,
    threshold: float = 0.0,
    min_length: float = 0.0,
    junctions: str = "split",
) -> Curves:
    """Link the pixels of a thinned edge map into polylines.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        A binary map, or a thinned one such as ``detect(image, nms=True)``. Lines
        thicker than a pixel are reduced to their skeleton, so pass a soft map
        through `sedge.non_max_suppression` first.
    threshold : float, default=0.0
        Link the non-zero pixels that are at least this strong.
    min_length : float, default=0.0
        Drop curves shorter than this, in pixels.
    junctions : {"split", "continue"}, default="split"
        Whether all curves end at a junction, or the branches that best continue
        each other are joined. Curves that meet share the junction's pixel.

    Returns
    -------
    Curves
        Strongest first, with one point for each pixel; `Curves.simplify` gives
        fewer. A curve's strength is the mean of the map along it, and its length is
        that of the line that the pixels stand for, without their stair steps.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.curves import link_edges
    >>> cross = np.zeros((9, 9), bool)
    >>> cross[4] = cross[:, 4] = True
    >>> len(link_edges(cross)), len(link_edges(cross, junctions="continue"))
    (4, 2)
    """
    threshold = check_number(threshold, "threshold", at_least=0, at_most=1)
    min_length = check_number(min_length, "min_length", at_least=0)
    check_choice(junctions, "junctions", ("split", "continue"))
    strength = check_edge_map(edges, "edges")
    SIZE_LIMIT.check(strength.shape, "edges")

    framed = np.pad(strength, 1)
    mask = mark_edges(framed, threshold)
    path, offsets = link_pixels(mask, framed, through_junctions=junctions == "continue")
    counts = np.diff(offsets)
    means = np.add.reduceat(framed.take(path), offsets[:-1], dtype=np.float64) / counts

    # Curves are chosen and sorted while a point is still one number. No step is longer
    # than a diagonal, which rules out most short curves unmeasured.
    chosen = np.flatnonzero((counts - 1) * _LONGEST_STEP >= min_length)
    chosen = chosen[np.argsort(-means[chosen], kind="stable")]
    path = path.take(indices_of(offsets[chosen], offsets[chosen + 1]))
    points, offsets = framed_points(path, framed.shape[1]), offsets_of(counts[chosen])
    curves = pack(points, offsets, strength.shape, means[chosen], digital=True)
    if min_length == 0:
        return curves
    return curves[reach_length(points, offsets, min_length)]


def mark_edges(strength: NDArray[np.float32], threshold: float) -> NDArray[np.bool_]:
    """Mark the pixels that reach a threshold and are not 0, in one comparison."""
    least = np.float32(threshold)
    return strength >= least if least > 0 else strength > 0


def link_pixels(
    mask: NDArray[np.bool_], strength: NDArray[np.float32], *, through_junctions: bool
) -> tuple[Indices, Indices]:
    """Thin a mask in an empty frame; return its curves' flat indices and offsets."""
    pixels, links, n_link_ends = _thin_and_connect(mask)
    # Each link adds at most its two ends to the paths, and a lone pixel adds itself.
    capacity = n_link_ends + len(pixels) + 1
    path, offsets = np.empty((2, capacity), np.int64)
    unused_links = links.copy()
    n_curves = _kernels.walk(
        links,
        strength.ravel(),
        mask.shape[1],
        pixels,
        through_junctions,
        unused_links,
        path,
        offsets,
    )
    return path[: offsets[n_curves]], offsets[: n_curves + 1]


def bridge_gaps(
    mask: NDArray[np.bool_], strength: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """Return a thin copy of a framed mask, with its gaps of one pixel closed."""
    bridged = mask.copy()
    pixels, links, _ = _thin_and_connect(bridged)
    _kernels.bridge_gaps(
        links, strength.ravel(), mask.shape[1], pixels, bridged.view(np.uint8).ravel()
    )
    return bridged


def _thin_and_connect(
    mask: NDArray[np.bool_],
) -> tuple[Indices, NDArray[np.uint8], int]:
    """Thin in place; return the pixels left, their links, and how many link ends."""
    flags = mask.view(np.uint8)
    pixels = np.flatnonzero(mask).astype(np.int64, copy=False)
    thin_planes(flags, pixels)
    pixels = pixels[mask.take(pixels)]
    links = np.zeros(mask.size, np.uint8)
    n_ends = _kernels.find_links(flags.ravel(), mask.shape[1], pixels, links)
    return pixels, links, n_ends

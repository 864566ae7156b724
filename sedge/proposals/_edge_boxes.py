"""Edge Boxes: rank the boxes of an image by the contours that they wholly enclose."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sedge.proposals._box_kernels as _kernels
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import check_number
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import map_strips
from sedge.proposals._contours import find_contours, find_edge_pixels
from sedge.proposals._scoring import make_scorer
from sedge.proposals._windows import Windows

Boxes = NDArray[np.int32]
Scores = NDArray[np.float64]

# The kernels hold the areas of two boxes in 32 bits, with room to spare.
_SIZE_LIMIT = SizeLimit("edge_boxes", 100_000_000)
# The paper's finest search has 0.85. Near 1, the number of sizes has no bound.
_MAX_WINDOW_OVERLAP = 0.95

# Many windows climb to the same box, so more are refined than are asked for. Thanks to
# the lower bound, asking for under 1,000 gives the start of the same list. The upper
# one limits the time that suppression takes.
_REFINED_PER_BOX = 6
_MIN_REFINED, _MAX_REFINED = 6_000, 120_000
# Threads refine so many boxes at a time, since large ones take longer.
_BOXES_PER_TASK = 500


def edge_boxes(
    edges: ArrayLike,
    *,
    max_boxes: int = 1000,
    min_area: float = 700,
    max_aspect: float = 3,
    min_strength: float = 0.1,
    window_overlap: float = 0.65,
    max_overlap: float = 0.75,
    n_jobs: int | None = None,
) -> tuple[Boxes, Scores]:
    """Propose boxes that are likely to hold an object, from an edge map.

    A box scores by the contours that lie wholly inside it and not at its centre, over
    its perimeter [1]_. Windows slide over the map, the best of them are refined a side
    at a time, and those that overlap a better one are dropped.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        Bright edges on dark, from any detector, and best not thinned: bool, uint8,
        uint16, or float in [0, 1].
    max_boxes : int, default=1000
        The most boxes to return.
    min_area : float, default=700
        The fewest pixels in a box. A map that is smaller has none.
    max_aspect : float, default=3
        The most by which a window's longer side exceeds its shorter, as a factor.
        Refining may make a box longer.
    min_strength : float, default=0.1
        Edges up to this strength are ignored.
    window_overlap : float, default=0.65
        The intersection over union of neighbouring windows, up to 0.95. Higher values
        search more finely, and take longer. This is the paper's alpha.
    max_overlap : float, default=0.75
        The most intersection over union between two boxes of the result. Choose it a
        little above the overlap at which you count an object as found. This is the
        paper's beta.
    n_jobs : int, optional
        Number of threads. The result does not depend on it.

    Returns
    -------
    boxes : ndarray of shape (n_boxes, 4), int32
        Best first, as (min_row, min_col, max_row, max_col). As in
        `skimage.measure.regionprops`, a box's pixels are ``image[min_row:max_row,
        min_col:max_col]``. A map without edges has no box.
    scores : ndarray of shape (n_boxes,), float64
        Positive and falling. They rank boxes, and are no probabilities.

    References
    ----------
    .. [1] C. L. Zitnick and P. Dollár, "Edge Boxes: Locating Object Proposals from
       Edges", ECCV, 2014.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.proposals import edge_boxes
    >>> edges = np.zeros((100, 150))
    >>> edges[20:60, 30:90] = 1
    >>> edges[21:59, 31:89] = 0
    >>> boxes, scores = edge_boxes(edges, max_boxes=1)
    >>> boxes
    array([[20, 30, 60, 90]], dtype=int32)
    """
    max_boxes = check_number(max_boxes, "max_boxes", integer=True, at_least=1)
    check_number(min_area, "min_area", at_least=1)
    check_number(max_aspect, "max_aspect", at_least=1)
    check_number(min_strength, "min_strength", at_least=0, at_most=1)
    check_number(
        window_overlap, "window_overlap", at_least=0.1, at_most=_MAX_WINDOW_OVERLAP
    )
    check_number(max_overlap, "max_overlap", at_least=0, at_most=1)
    strengths = check_edge_map(edges)
    _SIZE_LIMIT.check(strengths.shape, "edges")
    windows = Windows(strengths.shape, min_area, max_aspect, window_overlap)

    pixels = find_edge_pixels(strengths, min_strength, n_jobs)
    if not (len(pixels.rows) and len(windows.sizes)):
        return np.empty((0, 4), np.int32), np.empty(0)
    scorer = make_scorer(pixels, find_contours(pixels), strengths.shape)
    n_refined = min(max(_REFINED_PER_BOX * max_boxes, _MIN_REFINED), _MAX_REFINED)
    boxes, scores = _search(scorer, windows, n_refined, n_jobs)

    kept = np.empty(min(max_boxes, len(boxes)), np.int64)
    kept = kept[: _kernels.suppress_overlaps(boxes, max_overlap, kept)]
    return boxes[kept], scores[kept]


def _search(
    scorer: Any, windows: Windows, n_refined: int, n_jobs: int | None
) -> tuple[Boxes, Scores]:
    """Return the best windows, refined and ranked."""

    def slide(size: NDArray[np.int64]) -> tuple[Boxes, Scores]:
        boxes = windows.of_size(size)
        scores = np.empty(len(boxes))
        scorer.score(boxes, scores)
        return _best(boxes, scores, n_refined)

    def refine(part: slice) -> None:
        scorer.refine(boxes[part], scores[part], windows.step, windows.min_area)

    by_size = zip(*map_threads(slide, list(windows.sizes), n_jobs), strict=True)
    boxes, scores = map(np.concatenate, by_size)
    boxes, scores = _best(boxes, scores, n_refined)
    map_strips(refine, len(boxes), n_jobs, max_rows=_BOXES_PER_TASK)
    order = np.argsort(-scores, kind="stable")
    return boxes[order], scores[order]


def _best(boxes: Boxes, scores: Scores, count: int) -> tuple[Boxes, Scores]:
    """Keep up to `count` of the highest boxes that score at all."""
    kept = np.flatnonzero(scores > 0)
    if len(kept) > count:
        least = np.partition(scores[kept], -count)[-count]
        above, tied = kept[scores[kept] > least], kept[scores[kept] == least]
        kept = np.concatenate([above, tied])[:count]
    return boxes.take(kept, axis=0), scores[kept]

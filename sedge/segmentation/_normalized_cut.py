"""Divide an image into k regions by the eigenvectors of its normalised cut."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._limits import SizeLimit
from sedge._checks._parameters import check_number
from sedge._imaging._holes import nearest_known
from sedge._merging._arcs import Arcs
from sedge._merging._layout import PIXELS, check_ucm
from sedge._merging._merge_tree import MergeTree
from sedge._merging._roots import group_nodes
from sedge.features._spectral import SPECTRAL_LIMIT, spectral_eigenvectors
from sedge.segmentation._cuts import cut, number_by_appearance
from sedge.segmentation._scribbles import segment_from_scribbles

#: One region for each of the most eigenvectors that can be had, and the constant one.
MAX_REGIONS = 65

NORMALIZED_CUT_LIMIT = SizeLimit(
    "a normalised cut", SPECTRAL_LIMIT.max_pixels, SPECTRAL_LIMIT.max_side
)

# The lowest that `spectral_eigenvectors` takes. On BSDS500 val it covers better than
# 0.04, with which the cuts run through uniform areas to make regions of equal size.
_RHO = 0.02

# The rotation usually settles sooner; this only bounds the time.
_MAX_ROUNDS = 30


def normalized_cut(ucm: ArrayLike, n_regions: int) -> NDArray[np.int32]:
    """Divide an image into regions that are weakly tied for their size.

    This is the multiclass normalised cut of [1]_ and [2]_, with the boundaries of a
    hierarchy as the intervening contours. `cut` keeps the strongest boundaries, even
    around specks. This prefers regions of some size, and so suits a small
    `n_regions`. Its results for different numbers are not nested.

    Parameters
    ----------
    ucm : array-like of shape (2H+1, 2W+1)
        An ultrametric contour map in [0, 1], of an image of at most 4096 x 4096
        pixels.
    n_regions : int
        The number of regions, from 1 to 65. They consist of the hierarchy's finest
        regions, so a very coarse hierarchy gives fewer.

    Returns
    -------
    ndarray of shape (H, W), int32
        Labels of 4-connected regions, from 1 in reading order. Missing pixels are
        treated as by `cut`.

    See Also
    --------
    cut : Take nested regions from the hierarchy, much sooner.
    sedge.features.spectral_eigenvectors : The eigenvectors themselves.

    References
    ----------
    .. [1] J. Shi and J. Malik, "Normalized Cuts and Image Segmentation", IEEE TPAMI
       22(8), 2000.
    .. [2] S. Yu and J. Shi, "Multiclass Spectral Clustering", ICCV, 2003.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import normalized_cut, ultrametric_contour_map
    >>> edges = np.zeros((30, 60))
    >>> edges[:, 19], edges[:, 39] = 0.1, 0.6
    >>> normalized_cut(ultrametric_contour_map(edges), 2)[0, [10, 30, 50]]
    array([1, 1, 2], dtype=int32)
    """
    check_number(n_regions, "n_regions", integer=True, at_least=1, at_most=MAX_REGIONS)
    ucm = check_ucm(ucm)
    NORMALIZED_CUT_LIMIT.check(ucm[PIXELS].shape, "The image of ucm")
    tree = MergeTree.from_ucm(ucm)
    is_region = ~tree.is_hole()
    if n_regions == 1 or np.count_nonzero(is_region) <= n_regions:
        return cut(ucm, n_regions=n_regions)

    # Describe each finest region by its mean in the eigenvectors, and cluster these.
    _, vectors = spectral_eigenvectors(_contours(tree), n_regions - 1, rho=_RHO)
    areas = tree.areas()[: tree.n_leaves] * is_region
    means = tree.means(vectors)[: tree.n_leaves]
    clusters = np.full(tree.n_leaves, -1)
    clusters[is_region] = _discretize(means[is_region], areas[is_region])

    # A cluster may fall into pieces. The largest stay, and take in the others.
    seeds = _largest_pieces(tree, clusters, areas, n_regions)
    labels = segment_from_scribbles(ucm, seeds[tree.leaves])
    is_known = labels > 0
    labels[is_known] = number_by_appearance(labels[is_known])
    return labels


def _contours(tree: MergeTree) -> NDArray[np.floating]:
    """Draw the boundaries at the image's size, continued through any holes.

    With its rim drawn, each hole would use up an eigenvector.
    """
    arcs = tree.arcs
    if tree.missing is not None:
        arcs = Arcs.trace(tree.leaves[tuple(nearest_known(tree.missing))])
    heights = tree.heights[tree.merges_between(arcs.regions)]
    return arcs.paint(np.minimum(heights, 1))[2::2, 2::2]


def _discretize(
    vectors: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Rotate k - 1 eigenvectors and the constant one towards k indicator vectors."""
    from scipy.linalg import qr

    # Undo the scaling to [0, 1], and put each row on the unit sphere.
    centred = vectors - np.average(vectors, axis=0, weights=weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    standard = centred / np.where(spreads > 0, spreads, 1)
    rows = np.column_stack([np.ones(len(vectors)), standard])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    n_clusters = rows.shape[1]

    # Start from the most nearly orthogonal rows, which needs no random numbers.
    _, pivots = qr(rows.T, mode="r", pivoting=True)
    clusters = _nearest_axes(rows, rows[pivots[:n_clusters]])
    weighted = rows * weights[:, np.newaxis]
    for _ in range(_MAX_ROUNDS):
        sums = np.zeros((n_clusters, n_clusters))
        np.add.at(sums, clusters, weighted)
        revised = _nearest_axes(rows, sums)
        loses_a_cluster = len(np.unique(revised)) < len(np.unique(clusters))
        if loses_a_cluster or np.array_equal(revised, clusters):
            break
        clusters = revised
    return clusters


def _nearest_axes(
    rows: NDArray[np.float64], directions: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Assign each row to one of the orthonormal axes that best fit `directions`."""
    left, _, right = np.linalg.svd(directions)
    return (rows @ (left @ right).T).argmax(axis=1)


def _largest_pieces(
    tree: MergeTree,
    clusters: NDArray[np.intp],
    areas: NDArray[np.float64],
    n_pieces: int,
) -> NDArray[np.int32]:
    """Label the leaves of the largest connected pieces of the clusters, and 0 the rest.

    Each part of the image that holes cut off keeps a piece, however small.
    """
    first, second = clusters[tree.arcs.regions.T]
    pieces = group_nodes(tree.arcs.regions[first == second], tree.n_leaves)
    parts = group_nodes(tree.arcs.regions[(first >= 0) & (second >= 0)], tree.n_leaves)

    # The leaves that stand for the pieces, largest piece first and without holes.
    piece_areas = np.bincount(pieces, areas)
    _, leaves = np.unique(pieces, return_index=True)
    leaves = leaves[np.argsort(-piece_areas, kind="stable")]
    leaves = leaves[clusters[leaves] >= 0]

    _, largest_of_parts = np.unique(parts[leaves], return_index=True)
    others = np.delete(leaves, largest_of_parts)
    n_others = max(n_pieces - len(largest_of_parts), 0)
    kept = pieces[np.concatenate([leaves[largest_of_parts], others[:n_others]])]
    return np.where(np.isin(pieces, kept), pieces + 1, 0).astype(np.int32)

"""Regions as sums over their pixels, and the two ways to improve them.

Both lower the squared error between the pixels and their regions' means, in position
and in each channel. ``weights`` gives the factor for position, then one per channel.
Label 0 marks missing pixels, and takes no part.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import sedge.segmentation._superpixels._region_kernels as _kernels

Labels = NDArray[np.int32]
#: Of shape (2, n): the strength summed along each border, and its length.
Borders = NDArray[np.float64]

# A border's strength s scales the distance between two regions by 1 + s times this.
_EDGE_PENALTY = 10
# Each round of merging tries this share of the pairs. Smaller ones are slower, and no
# better on BSDS500 val.
_ROUND_SHARE = 0.5
# Earlier merges of a round may make a pair this much dearer than the round's dearest.
# It lets one region take in many specks, but no cell of a flat grid merge twice.
_SLACK = 1.25
# More sweeps hardly change the scores.
_N_SWEEPS = 6


def merge_regions(
    labels: Labels,
    channels: NDArray[np.uint8],
    weights: Sequence[float],
    strengths: NDArray[np.float32],
    n_regions: int,
) -> Labels:
    """Merge neighbours, cheapest first, until `n_regions` are left or none touch."""
    sums, factors = _sum_regions(labels, channels), _by_column(weights)
    pairs, borders = _find_cracks(labels, strengths)
    numbers = np.arange(len(sums), dtype=np.int32)
    while (surplus := len(sums) - 1 - n_regions) > 0:
        pairs, borders = _add_up(pairs, borders, len(sums))
        if not borders.size:
            break
        penalties = (1 + _EDGE_PENALTY * borders[0] / borders[1]) ** 2
        costs = np.empty(len(penalties))
        _kernels.price_pairs(pairs, sums, factors, costs)
        costs *= penalties

        dearest = np.quantile(costs, _ROUND_SHARE, method="lower")
        tried = np.flatnonzero(costs <= dearest)
        tried = tried[np.argsort(costs[tried], kind="stable")]
        limits = _SLACK * dearest / penalties[tried]
        roots = np.arange(len(sums), dtype=np.int32)
        _kernels.merge_pairs(
            pairs.take(tried, 1), limits, surplus, factors, sums, roots
        )

        is_root = roots == np.arange(len(roots))
        renumbered = (np.cumsum(is_root, dtype=np.int32) - 1)[roots]
        sums = sums[is_root]
        pairs, numbers = renumbered.take(pairs), renumbered.take(numbers)
    return numbers.take(labels)


def move_borders(
    labels: Labels,
    channels: NDArray[np.uint8],
    weights: Sequence[float],
    tensions: NDArray[np.float32],
) -> Labels:
    """Pass pixels to the regions that they fit, as long as each stays in one piece.

    `tensions`, of shape (2, H, W), is the cost of a border below and right of a pixel.
    """
    sums, factors = _sum_regions(labels, channels), _by_column(weights)
    framed, tensions = np.pad(labels, 1), np.pad(tensions, [(0, 0), (1, 1), (1, 1)])
    for sweep in range(_N_SWEEPS):
        means = sums / sums[:, :1].clip(1)
        _kernels.move_borders(
            framed, channels, tensions, means, factors, sweep % 2, sums
        )
    return framed[1:-1, 1:-1].copy()


def mark_cracks(labels: Labels) -> NDArray[np.bool_]:
    """Mark, as (2, H, W), the pixels with another label below and to the right."""
    cracks = np.zeros((2, *labels.shape), bool)
    np.not_equal(labels[:-1], labels[1:], out=cracks[0, :-1])
    np.not_equal(labels[:, :-1], labels[:, 1:], out=cracks[1, :, :-1])
    return cracks


def _sum_regions(labels: Labels, channels: NDArray[np.uint8]) -> NDArray[np.float64]:
    sums = np.zeros((labels.max() + 1, 3 + len(channels)))
    _kernels.sum_regions(labels, channels, sums)
    return sums


def _by_column(weights: Sequence[float]) -> NDArray[np.float64]:
    """Return a weight for each column of the sums: area, row, column and channels."""
    return np.array([0, weights[0], *weights], float)


def _find_cracks(
    labels: Labels, strengths: NDArray[np.float32]
) -> tuple[Labels, Borders]:
    """Return the (2, n) labels on either side of each crack, and its border."""
    above, left = map(np.flatnonzero, mark_cracks(labels))
    # As in Berkeley's benchmark, a pixel's strength is that of the cracks after it.
    sides = np.block([[above, left], [above + labels.shape[1], left + 1]])
    borders = np.ones(sides.shape)
    borders[0] = strengths.take(sides[0])
    return labels.take(sides), borders


def _add_up(pairs: Labels, borders: Borders, n_labels: int) -> tuple[Labels, Borders]:
    """Keep one border for each two regions that touch."""
    scratch = np.full((2, n_labels), -1, np.int32), np.empty(pairs.shape[1], np.int32)
    out = np.empty_like(pairs), np.empty_like(borders)
    count = _kernels.add_up_borders(pairs, borders, *scratch, *out)
    return out[0][:, :count].copy(), out[1][:, :count].copy()

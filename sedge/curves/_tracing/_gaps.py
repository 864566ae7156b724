"""Close the small gaps in lines, and the pinholes in them."""

import math

import numpy as np

from sedge._merging._roots import group_nodes
from sedge.curves._curves import pack
from sedge.curves._ranges import indices_of
from sedge.curves._tracing._cover import RIM, Cover, mask_of, sample
from sedge.curves._tracing._network import Network
from sedge.curves._tracing._paths import Mask
from sedge.curves._tracing._tips import Axes, find_rims

# A line may turn by this much, in radians, to reach across a gap. More would join the
# ends of lines that run side by side.
_MAX_TURN = math.radians(30)


def fill_pinholes(cover: Cover, max_gap: float) -> Cover:
    """Fill the holes that are no larger than a square of half that side."""
    # The background is grouped by its runs along the rows, which are far fewer than its
    # pixels. Those that reach the frame run on through it, and so join run 0.
    framed = np.pad(mask_of(cover), 1)
    flat, width = framed.ravel(), framed.shape[1]
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    starts, stops = np.concatenate([[0], changes, [flat.size]]).reshape(-1, 2).T
    first_below = np.searchsorted(stops, starts + width, "right")
    past_below = np.searchsorted(starts, stops + width)
    above = np.repeat(np.arange(len(starts)), past_below - first_below)
    pairs = np.column_stack([above, indices_of(first_below, past_below)])
    groups = group_nodes(pairs, len(starts))
    is_small = np.bincount(groups, stops - starts) <= (max_gap / 2) ** 2
    is_hole = is_small[groups] & (groups != groups[0])
    rows, columns = np.divmod(indices_of(starts[is_hole], stops[is_hole]), width)
    filled = cover.copy()
    filled[rows - 1, columns - 1] = 255
    return filled


def find_bridges(
    network: Network, axes: Axes, cover: Cover, max_gap: float
) -> Mask | None:
    """Carry each free end on to what lies just ahead of it; None if nothing does."""
    tips, branches = axes.select(is_free := network.is_free), network.branches
    rims = find_rims(cover, tips)[:, 0]
    # A speck has no direction, so no end reaches farther than its branch is long.
    lengths = branches.sum(np.abs(branches.steps()))[is_free.nonzero()[0]]
    limits = np.minimum(lengths + 4 * tips.radius, max_gap)

    # 1. Send out a fan of rays, a pixel apart at their far end. Of those that meet a
    # line again, take the shortest, where the sharpest turn counts double.
    turns = np.linspace(-_MAX_TURN, _MAX_TURN, 2 * math.ceil(_MAX_TURN * max_gap) + 1)
    fans = tips.direction[:, None] * np.exp(1j * turns)
    has_left = np.zeros(fans.shape, bool)
    costs = np.full(fans.shape, np.inf)
    penalties = 1 + np.abs(turns) / _MAX_TURN
    for distance in np.arange(0.5, limits.max(initial=0) + 1):
        is_open = np.flatnonzero(distance <= np.minimum(limits + 1, costs.min(axis=1)))
        points = rims[is_open, None] + distance * fans[is_open]
        is_inside = sample(cover, points) >= RIM
        cost = distance * penalties
        is_hit = is_inside & has_left[is_open]
        costs[is_open] = np.minimum(costs[is_open], np.where(is_hit, cost, np.inf))
        has_left[is_open] |= ~is_inside
    bridged = np.flatnonzero(np.isfinite(costs).any(axis=1))
    if not len(bridged):
        return None
    best = costs[bridged].argmin(axis=1)
    distances = costs[bridged, best] / penalties[best]

    # 2. Draw each bridge as wide as its line, in strokes half a pixel apart.
    n_aside = np.maximum(2 * tips.radius[bridged] - 1, 0).astype(np.int64)
    aside = indices_of(-n_aside, n_aside + 1) / 2
    origin, direction, radius, distance = (
        np.repeat(values, 2 * n_aside + 1)
        for values in (
            rims[bridged], fans[bridged, best], tips.radius[bridged], distances
        )
    )  # fmt: skip
    along = np.column_stack([-radius - 0.5, distance + radius / 2])
    ends = (
        origin[:, None] + direction[:, None] * (along + 1j * aside[:, None])
    ).ravel()
    points, offsets = np.column_stack([ends.imag, ends.real]), np.arange(len(aside) + 1)
    return pack(points, 2 * offsets, cover.shape, np.ones(len(aside))).draw() > 0

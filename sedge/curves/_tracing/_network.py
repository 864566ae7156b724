"""The skeleton of a mask, as branches between free ends and junctions."""

from typing import NamedTuple

import numpy as np

from sedge._imaging._skeleton import skeleton
from sedge._merging._roots import group_nodes
from sedge.curves._linking import link_pixels
from sedge.curves._ranges import Indices, framed_points
from sedge.curves._tracing._cover import Cover, cast_rays, mask_of
from sedge.curves._tracing._paths import Floats, Mask, Paths

# With 16 rays, the shortest is within 2% of the distance to a straight rim.
_ALL_ROUND = np.exp(2j * np.pi * np.arange(16) / 16)
# Spurs fork, so that removing some leaves others. More rounds would eat short lines.
_N_PRUNINGS = 3
#: How far a junction bends the skeleton, in radii of the largest disc that fits there.
JUNCTION_REACH = 1.5


class Network(NamedTuple):
    """Branches, and the nodes at which they end."""

    branches: Paths
    #: The nodes at each branch's first and last point, of shape (n_branches, 2).
    nodes: Indices
    #: For each node, the radius of the junction there; 0 at any other.
    radii: Floats

    @property
    def degrees(self) -> Indices:
        """How many branches end at each node. A ring has one node, of degree 2."""
        return np.bincount(self.nodes.ravel(), minlength=len(self.radii))

    @property
    def is_free(self) -> Mask:
        """Mark, in the shape of `nodes`, the ends that meet no other."""
        return self.degrees[self.nodes] == 1

    @property
    def is_ring(self) -> Mask:
        """Mark, in the shape of `nodes`, the ends of rings."""
        return ((self.degrees == 2) & (self.radii == 0))[self.nodes]


def find_network(cover: Cover, min_branch: float) -> Network:
    """Thin the lines, without the spurs that stick out of them by less than that."""
    framed = np.pad(skeleton(mask_of(cover)), 1)
    no_strength = np.zeros(framed.shape, np.float32)
    for n_prunings in range(_N_PRUNINGS + 1):
        pixels, offsets = link_pixels(framed, no_strength, through_junctions=False)
        rows, columns = framed_points(pixels, framed.shape[1]).T
        network = _connect(Paths(columns + 1j * rows, offsets), pixels, cover)
        is_spur = _find_spurs(network, min_branch)
        if n_prunings == _N_PRUNINGS or not is_spur.any():
            break
        ends = network.branches.ends
        framed.flat[pixels[network.branches.spread(is_spur)]] = False
        framed.flat[pixels[ends[network.radii[network.nodes] > 0]]] = True
    return _merge_junctions(network)


def _connect(branches: Paths, pixels: Indices, cover: Cover) -> Network:
    ends = branches.ends.ravel()
    _, firsts, nodes, degrees = np.unique(
        pixels[ends], return_index=True, return_inverse=True, return_counts=True
    )
    junctions = branches.points[ends[firsts[degrees > 2]]]
    radii = np.zeros(len(degrees))
    radii[degrees > 2] = cast_rays(cover, junctions[:, None], _ALL_ROUND, 0)[:, 0]
    return Network(branches, nodes.reshape(-1, 2), radii)


def _find_spurs(network: Network, min_branch: float) -> Mask:
    """Mark the branches that a bump on the rim, or a corner of a blunt end, causes."""
    branches = network.branches
    radius = network.radii[network.nodes].max(axis=1, initial=0)
    has_free_end = network.is_free.any(axis=1)
    limit = np.maximum(radius + min_branch, JUNCTION_REACH * radius)
    is_short = branches.sum(np.abs(branches.steps())) < limit
    is_spur = has_free_end & (radius > 0) & is_short

    # Where a line itself ends soon after a bump, its longest spur is that end.
    candidates = np.flatnonzero(is_spur)
    is_first = network.radii[network.nodes[candidates, 0]] > 0
    junctions = network.nodes[candidates, np.where(is_first, 0, 1)]
    n_left = network.degrees - np.bincount(junctions, minlength=len(network.radii))
    longest_first = np.argsort(-branches.counts[candidates], kind="stable")
    at, firsts = np.unique(junctions[longest_first], return_index=True)
    longest = candidates[longest_first[firsts]]
    goes_on = branches.counts[longest] > JUNCTION_REACH * radius[longest] + 2
    is_spur[longest[(n_left[at] < 2) & goes_on]] = False
    return is_spur


def _merge_junctions(network: Network) -> Network:
    """Make one junction of those that thinning has made of one crossing."""
    branches, nodes, radii = network
    # 1. Group the junctions whose discs all but overlap.
    reach = JUNCTION_REACH * radii[nodes].sum(axis=1)
    is_link = (radii[nodes] > 0).all(axis=1)
    is_link &= branches.sum(np.abs(branches.steps())) < reach
    groups = group_nodes(nodes[is_link], len(radii))

    # 2. Find the disc that covers each group.
    places = np.zeros(len(radii), complex)
    places[nodes] = branches.points[branches.ends]
    n_groups = groups.max(initial=-1) + 1
    centres = np.zeros(n_groups, complex)
    np.add.at(centres, groups, places / np.bincount(groups)[groups])
    widest, spread = np.zeros((2, n_groups))
    np.maximum.at(widest, groups, radii)
    np.maximum.at(spread, groups, np.abs(places - centres[groups]))

    # 3. Merge the compact groups. A long one is a line with many side branches.
    is_merged = (spread <= JUNCTION_REACH * widest)[groups]
    new_nodes = np.where(is_merged, groups, n_groups + np.arange(len(radii)))
    is_kept = ~(is_link & is_merged[nodes[:, 0]]) & (branches.counts > 1)
    return Network(
        branches.select(is_kept)[0], new_nodes[nodes[is_kept]], np.append(widest, radii)
    )

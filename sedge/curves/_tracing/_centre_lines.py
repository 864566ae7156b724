"""From a skeleton to centre lines that can be measured.

A skeleton has stair steps, lies up to a pixel off the middle, and bends near junctions
and ends. So only the *core* of each branch is kept, centred between the rims and
smoothed. It is then carried straight on, to its junction or its tip.
"""

from typing import NamedTuple

import numpy as np

from sedge.curves._ranges import Indices, offsets_of
from sedge.curves._tracing._network import JUNCTION_REACH, Network
from sedge.curves._tracing._paths import Floats, Mask, Paths, Points, cast_rays, unit
from sedge.curves._tracing._tips import find_tips

_BOTH_SIDES = np.array([1j, -1j])
# The skeleton is within a pixel of the middle, so a ray that is longer than its
# opposite by more than this has found a bump or a side branch.
_MAX_IMBALANCE = 2.5
# An axis is fitted to the larger number of points if they lie this near to it, as a
# root mean square in pixels. Where a line bends, it is fitted to the smaller.
_LONG_AXIS, _SHORT_AXIS, _STRAIGHT = 20, 8, 0.35
# How much a junction is held at the skeleton's place, against each branch's pull of 1.
# It decides only along branches that are nearly parallel.
_JUNCTION_STIFFNESS = 0.01


class Tips(NamedTuple):
    """The free ends of the branches."""

    branch: Indices
    #: Where the axis leaves the mask.
    point: Points
    direction: Points
    radius: Floats


class CentreLines(NamedTuple):
    """The branches of a network as they are measured."""

    branches: Paths
    cores: Paths
    #: The width at each point of `cores`, in pixels.
    widths: Floats
    tips: Tips


def find_centre_lines(network: Network, mask: Mask) -> CentreLines:
    """Centre, smooth and complete each branch."""
    branches, nodes = network.branches, network.nodes
    degrees = network.degrees[nodes]
    is_ring = (degrees == 2) & (network.radii[nodes] == 0)

    # 1. Find both rims along the normal, and move to the middle between them.
    normals = branches.tangents()[:, None] * _BOTH_SIDES
    reach = cast_rays(mask, branches.points[:, None], normals, _MAX_IMBALANCE)
    widths = reach.sum(axis=1)
    centres = branches.points + normals[:, 0] * (reach[:, 0] - reach[:, 1]) / 2

    # 2. Cut the bent ends off, but keep at least the middle third.
    radius = branches.sum(widths) / branches.counts / 2
    bent = JUNCTION_REACH * np.maximum(network.radii[nodes], radius[:, None]) + 2
    n_cut = np.minimum(bent * ~is_ring, branches.counts[:, None] // 3).astype(np.int64)
    starts, stops = branches.offsets[:-1], branches.offsets[1:]
    cores, kept = Paths(centres, branches.offsets).cut(
        starts + n_cut[:, 0], stops - n_cut[:, 1]
    )
    widths = widths[kept]

    # 3. Fit an axis to each end of each core, and start the core on it.
    rough_ends = branches.points[branches.ends]
    *long, scatter = _fit_axes(cores, widths, rough_ends, _LONG_AXIS)
    *short, _ = _fit_axes(cores, widths, rough_ends, _SHORT_AXIS)
    anchors, directions, radii = (
        np.where(scatter < _STRAIGHT, *fits) for fits in zip(long, short, strict=True)
    )
    cores.points[cores.ends[~is_ring]] = anchors[~is_ring]
    cores, widths = cores.smooth(), cores.blur(widths)

    # 4. Carry the cores on along their axes.
    ends = _meet_at_junctions(nodes, anchors, directions, rough_ends)
    is_free = degrees == 1
    radii = radii[is_free]
    ends[is_free], tip_points = find_tips(
        mask, anchors[is_free], directions[is_free], rough_ends[is_free], radii
    )
    ends[is_ring] = cores.points[cores.ends[:, [0, 0]]][is_ring]
    tips = Tips(np.nonzero(is_free)[0], tip_points, directions[is_free], radii)
    return CentreLines(_with_ends(cores, ends), cores, widths, tips)


def _fit_axes(
    cores: Paths, widths: Floats, rough_ends: Points, n_points: int
) -> tuple[Points, Points, Floats, Floats]:
    """Return the place, outward direction, radius and scatter of each core's ends."""
    inwards = np.minimum(np.arange(n_points), cores.counts[:, None, None] - 1)
    window = cores.ends[..., None] + inwards * np.array([[1], [-1]])
    points = cores.points[window]
    centres = points.mean(axis=2)
    slopes = (points * (inwards.mean(axis=2, keepdims=True) - inwards)).sum(axis=2)
    # A core of a few points is too rough, and takes the direction of its whole branch.
    chords = rough_ends - rough_ends[:, ::-1]
    directions = unit(np.where(cores.counts[:, None] > 3, slopes, chords))
    local = (points - centres[..., None]) * directions.conj()[..., None]
    anchors = centres + local.real[..., 0] * directions
    return anchors, directions, widths[window].mean(axis=2) / 2, local.imag.std(axis=2)


def _meet_at_junctions(
    nodes: Indices, anchors: Points, directions: Points, rough_ends: Points
) -> Points:
    """Return, for each end, the point nearest to the axes of all that meet there."""
    _, nodes, counts = np.unique(nodes.ravel(), return_inverse=True, return_counts=True)

    def total(values: Points) -> Points:
        sums = np.zeros(len(counts), complex)
        np.add.at(sums, nodes, values.ravel())
        return sums

    # The part of a vector v across a direction d is (v - d * d * conj(v)) / 2.
    # So the least squares for the shift z read a * z - b * conj(z) = c.
    places = total(rough_ends) / counts
    offsets = anchors - places[nodes].reshape(-1, 2)
    a, b = counts + 2 * _JUNCTION_STIFFNESS, total(directions**2)
    c = total(offsets - directions**2 * offsets.conj())
    shifts = (a * c + b * c.conj()) / (a**2 - np.abs(b) ** 2)

    # Curved branches may point anywhere, but the junction lies between their cores.
    limits = np.full(len(counts), np.inf)
    np.minimum.at(limits, nodes, np.abs(offsets).ravel())
    shifts = unit(shifts) * np.minimum(np.abs(shifts), limits)
    return (places + shifts)[nodes].reshape(-1, 2)


def _with_ends(cores: Paths, ends: Points) -> Paths:
    """Add a point before and after each path."""
    whole = Paths(
        np.empty(len(cores.points) + ends.size, complex), offsets_of(cores.counts + 2)
    )
    is_core = np.ones(len(whole.points), bool)
    is_core[whole.ends] = False
    whole.points[is_core], whole.points[whole.ends] = cores.points, ends
    return whole

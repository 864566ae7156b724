"""From a skeleton to centre lines that can be measured.

A skeleton has stair steps, lies up to a pixel off the middle, and bends near junctions
and ends. So only the *core* of each branch is kept, centred between the rims and
smoothed. It is then carried straight on, to its junction or its tip.
"""

from typing import NamedTuple

import numpy as np

from sedge.curves._ranges import Indices, offsets_of
from sedge.curves._tracing._cover import Cover, cast_rays
from sedge.curves._tracing._network import JUNCTION_REACH, Network
from sedge.curves._tracing._paths import Floats, Paths, Points, unit
from sedge.curves._tracing._tips import Axes, find_tips

# The skeleton is within a pixel of the middle, so a ray that is longer than its
# opposite by more than this has found a bump or a side branch.
_MAX_IMBALANCE = 2.5
# An axis is fitted to the most of these numbers of points that lie this near to it, as
# a root mean square in pixels. Where a line bends, it is fitted to the fewest.
_AXIS_SIZES, _STRAIGHT = np.array([64, 20, 8]), 0.35
# How much a junction is held at the skeleton's place, against each branch's pull of 1.
# It decides only along branches that are nearly parallel.
_JUNCTION_STIFFNESS = 0.01


class Cores(NamedTuple):
    """The middle parts of a network's branches, before they are smoothed."""

    paths: Paths
    #: The width at each point, in pixels.
    widths: Floats
    #: At both ends of each, of shape (n_branches, 2).
    axes: Axes


class CentreLines(NamedTuple):
    """The branches of a network as they are measured."""

    branches: Paths
    cores: Paths
    #: The width at each point of `cores`, in pixels.
    widths: Floats


def find_cores(network: Network, cover: Cover) -> Cores:
    """Centre each branch, cut it short, and fit an axis to each end."""
    branches = network.branches

    # 1. Find both rims along the normal, and move to the middle between them.
    normals = 1j * branches.tangents()
    left, right = cast_rays(
        cover, branches.points[:, None], normals[:, None] * [1, -1], _MAX_IMBALANCE
    ).T
    widths = left + right
    centres = branches.points + normals * ((left - right) / 2)

    # 2. Cut the bent ends off, but keep at least the middle third.
    radius = branches.sum(widths) / branches.counts / 2
    bent = JUNCTION_REACH * np.maximum(network.radii[network.nodes], radius[:, None])
    n_cut = np.minimum((bent + 2) * ~network.is_ring, branches.counts[:, None] // 3)
    n_cut = n_cut.astype(np.int64)
    starts, stops = branches.offsets[:-1], branches.offsets[1:]
    paths, kept = Paths(centres, branches.offsets).cut(
        starts + n_cut[:, 0], stops - n_cut[:, 1]
    )
    widths = widths[kept]
    return Cores(
        paths, widths, _fit_axes(paths, widths, branches.points[branches.ends])
    )


def find_centre_lines(network: Network, cores: Cores, cover: Cover) -> CentreLines:
    """Smooth each core, and carry it on along its axes."""
    axes, is_ring, is_free = cores.axes, network.is_ring, network.is_free
    paths = Paths(cores.paths.points.copy(), cores.paths.offsets)
    paths.points[paths.ends[~is_ring]] = axes.anchor[~is_ring]
    paths = paths.smooth()

    ends = _meet_at_junctions(network.nodes, axes)
    ends[is_free] = find_tips(cover, axes.select(is_free))
    ends[is_ring] = paths.points[paths.ends[:, [0, 0]]][is_ring]
    return CentreLines(_with_ends(paths, ends), paths, paths.blur(cores.widths))


def _fit_axes(paths: Paths, widths: Floats, rough_ends: Points) -> Axes:
    """Fit a straight line to the last points at both ends of each path."""
    # 1. Take means over each number of points. The axes are path, end and number.
    inwards, counts = np.arange(_AXIS_SIZES[0]), paths.counts[:, None, None]
    window = paths.ends[..., None] + np.minimum(inwards, counts - 1) * [[1], [-1]]
    points = paths.points[window] - rough_ends[..., None]
    sizes = np.minimum(_AXIS_SIZES, counts)
    terms = [points, points * inwards, points**2, np.abs(points) ** 2, widths[window]]
    sums = np.take_along_axis(np.cumsum(terms, axis=3), sizes[None] - 1, axis=3)
    centres, moments, squares, norms, mean_widths = sums / sizes

    # 2. Regress the points on their order. A few points are too rough for that, and
    # take the direction of their whole branch.
    chords = (rough_ends - rough_ends[:, ::-1])[..., None]
    directions = unit(np.where(counts > 3, centres * (sizes - 1) / 2 - moments, chords))
    back = directions.conj()
    anchors = centres + ((points[..., :1] - centres) * back).real * directions

    # 3. Choose the first fit that is straight, by the variance across it.
    twice_variances = norms - np.abs(centres) ** 2 - (squares - centres**2) * back**2
    is_straight = twice_variances.real < 2 * _STRAIGHT**2
    is_straight[..., -1] = True
    chosen = (*np.indices(rough_ends.shape, sparse=True), is_straight.argmax(axis=2))
    radii = mean_widths[chosen].real / 2
    return Axes(rough_ends + anchors[chosen], directions[chosen], radii, rough_ends)


def _meet_at_junctions(nodes: Indices, axes: Axes) -> Points:
    """Return, for each end, the point nearest to the axes of all that meet there."""
    anchors, directions, _, rough_ends = axes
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

"""Describe regions and contacts by rows of a table, for the forests that judge them."""

import numpy as np
from numpy.typing import NDArray

from sedge.segmentation._objects._graph import (
    BETWEEN_SLICES,
    COUNT,
    HEIGHT,
    LEVELS,
    ON_FRAME,
    PLACES,
    PRODUCTS,
    SQUARES,
    SUMS,
    RegionGraph,
    add_rows,
)

Table = NDArray[np.float64]

# Keeps the empty row of the background from dividing by 0.
_TINY = 1e-9


def mean_strengths(graph: RegionGraph) -> NDArray[np.float64]:
    """Return the mean height of the relief along each inner contact."""
    contacts = graph.contacts[graph.is_inner]
    return np.asarray(contacts[:, HEIGHT] / contacts[:, COUNT])


def describe_regions(graph: RegionGraph) -> Table:
    """Return a row for each region but the background."""
    outlines, open_faces = _outlines(graph)
    rows = [
        *_shape(graph.regions[1:], outlines[1:]),
        *_moments(graph.regions[1:]),
        *_means(outlines[1:]),
        *_levels(outlines[1:]),
        open_faces[1:] / np.maximum(outlines[1:, COUNT], 1),
        *(_means(outlines[1:]) - _means(graph.regions[1:])),
    ]
    return np.array(rows).T


def describe_contacts(graph: RegionGraph) -> Table:
    """Return a row for each inner contact. Of its two regions, the smaller is first."""
    is_inner = graph.is_inner
    contacts, pairs = graph.contacts[is_inner], graph.pairs[is_inner]
    is_swapped = graph.sizes[pairs[:, 0]] > graph.sizes[pairs[:, 1]]
    small, large = np.where(is_swapped[:, None], pairs[:, ::-1], pairs).T
    regions = graph.regions
    outlines, open_faces = _outlines(graph)
    n_faces = contacts[:, COUNT]
    moments, shapes = _moments(regions), _shape(regions, outlines)
    means = moments[:5]
    contact = _moments(contacts)
    union = regions[small] + regions[large]
    union_outline = outlines[small] + outlines[large] - 2 * contacts
    union_shape = _shape(union, union_outline)
    mean_shape = (
        shapes[:, small] * graph.sizes[small] + shapes[:, large] * graph.sizes[large]
    ) / union[:, COUNT]
    rows = [
        n_faces,
        contacts[:, BETWEEN_SLICES] / n_faces,
        *contact,
        *_levels(contacts),
        *np.abs(means[:, small] - means[:, large]),
        *(contact[:5] - np.maximum(means[:, small], means[:, large])),
        *(contact[:5] - np.minimum(means[:, small], means[:, large])),
        contact[4] / (np.minimum(means[4, small], means[4, large]) + 1),
        *union_shape,
        *(union_shape - mean_shape)[1:4],
        *_means(union_outline)[:4],
        graph.sizes[small] / graph.sizes[large],
    ]
    for side in small, large:
        rows += [
            *shapes[:, side],
            *means[:, side],
            n_faces / outlines[side, COUNT],
            open_faces[side] / outlines[side, COUNT],
        ]
    return np.array(rows).T


def _outlines(graph: RegionGraph) -> tuple[Table, NDArray[np.float64]]:
    """Add up each region's contacts, and count its faces with the background."""
    n_regions = len(graph.regions)
    low, high = np.ascontiguousarray(graph.pairs.T)
    sums = add_rows(graph.contacts, low, n_regions)
    sums += add_rows(graph.contacts, high, n_regions)
    return sums, np.bincount(high, graph.contacts[:, COUNT] * (low == 0), n_regions)


def _means(sums: Table) -> Table:
    return sums[:, SUMS].T / np.maximum(sums[:, COUNT], 1)


def _moments(sums: Table) -> Table:
    means = _means(sums)
    return np.vstack(
        [means, sums[:, SQUARES].T / np.maximum(sums[:, COUNT], 1) - means**2]
    )


def _levels(contacts: Table) -> Table:
    return contacts[:, HEIGHT : LEVELS.stop].T / np.maximum(contacts[:, COUNT], 1)


def _shape(regions: Table, outlines: Table) -> Table:
    size = np.maximum(regions[:, COUNT], _TINY)
    z, y, x = regions[:, PLACES].T / size
    zz, zy, zx, yy, yx, xx = regions[:, PRODUCTS].T / size
    zz, yy, xx = zz - z * z, yy - y * y, xx - x * x
    zy, zx, yx = zy - z * y, zx - z * x, yx - y * x
    in_plane = yy * xx - yx * yx
    determinant = zz * in_plane - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    faces = outlines[:, COUNT] + regions[:, ON_FRAME]
    return np.array(
        [
            size,
            size / np.sqrt(np.maximum(determinant, _TINY)),
            (yy + xx) / np.sqrt(np.maximum(in_plane, _TINY)),
            faces / np.sqrt(size),
            regions[:, ON_FRAME] / np.maximum(faces, 1),
        ]
    )

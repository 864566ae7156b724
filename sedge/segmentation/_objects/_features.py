"""Describe regions and contacts by rows of a table, for the forests that judge them.

Stored forests name features by their column, so the order here must stay as it is.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sedge.segmentation._objects._first_stage import LIGHTNESS_CUE, N_CUES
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

#: Sums or features, with a row for each region or contact.
Table = NDArray[np.float64]
#: Features, with a column for each.
Columns = NDArray[np.float64]

# A volume has millions of contacts. The table of so many takes 15 MB.
_CONTACTS_AT_ONCE = 20_000
# Keeps the empty row of the background from dividing by 0.
_TINY = 1e-9
# The features of `_shapes` that are about form, and not about size or place.
_FORM = slice(1, 4)


def mean_strengths(graph: RegionGraph) -> NDArray[np.float64]:
    """Return the mean height of the relief along each inner contact."""
    return np.asarray(graph.contacts[:, HEIGHT] / graph.contacts[:, COUNT])[
        graph.is_inner
    ]


def describe_regions(graph: RegionGraph) -> Table:
    """Return a row for each region but the background."""
    outlines, open_shares = _outlines(graph)
    columns = [
        *_shapes(graph.regions, outlines),
        *_moments(graph.regions),
        *_means(outlines),
        *_heights(outlines),
        open_shares,
        *(_means(outlines) - _means(graph.regions)),
    ]
    return np.array(columns).T[1:]


def describe_contacts(graph: RegionGraph) -> Iterator[Table]:
    """Yield a row for each inner contact, in one batch or several."""
    regions, sizes = graph.regions, graph.sizes
    outlines, open_shares = _outlines(graph)
    means, shapes = _means(regions), _shapes(regions, outlines)
    inner = np.flatnonzero(graph.is_inner)
    for batch in np.array_split(inner, len(inner) // _CONTACTS_AT_ONCE + 1):
        contacts, pairs = graph.contacts[batch], graph.pairs[batch]
        is_swapped = sizes[pairs[:, 0]] > sizes[pairs[:, 1]]
        small, large = np.where(is_swapped[:, None], pairs[:, ::-1], pairs).T

        # 1. The contact, and how it stands out from its two sides.
        areas, along = contacts[:, COUNT], _moments(contacts)
        lower = np.minimum(means[:, small], means[:, large])
        higher = np.maximum(means[:, small], means[:, large])
        columns = [
            areas,
            contacts[:, BETWEEN_SLICES] / areas,
            *along,
            *_heights(contacts),
            *(higher - lower),
            *(along[:N_CUES] - higher),
            *(along[:N_CUES] - lower),
            along[LIGHTNESS_CUE] / (lower[LIGHTNESS_CUE] + 1),
        ]

        # 2. Their union, and whether it has a better form than they have.
        union = regions[small] + regions[large]
        union_outlines = outlines[small] + outlines[large] - 2 * contacts
        union_shapes = _shapes(union, union_outlines)
        forms = (
            shapes[_FORM, small] * sizes[small] + shapes[_FORM, large] * sizes[large]
        )
        columns += [
            *union_shapes,
            *(union_shapes[_FORM] - forms / union[:, COUNT]),
            *_means(union_outlines)[:LIGHTNESS_CUE],
            sizes[small] / sizes[large],
        ]

        # 3. Each side, the smaller first.
        for side in small, large:
            share = areas / outlines[side, COUNT]
            columns += [*shapes[:, side], *means[:, side], share, open_shares[side]]
        yield np.array(columns).T


def _outlines(graph: RegionGraph) -> tuple[Table, NDArray[np.float64]]:
    """Add up each region's contacts, and give the background's share of their area."""
    n_regions, (low, high) = len(graph.regions), graph.pairs.T
    sums = add_rows(graph.contacts, low, n_regions)
    sums += add_rows(graph.contacts, high, n_regions)
    open_areas = np.bincount(high, graph.contacts[:, COUNT] * (low == 0), n_regions)
    return sums, open_areas / _counts(sums)


def _counts(sums: Table) -> NDArray[np.float64]:
    return np.asarray(np.maximum(sums[:, COUNT], _TINY))


def _means(sums: Table) -> Columns:
    return sums[:, SUMS].T / _counts(sums)


def _moments(sums: Table) -> Columns:
    """Return the mean of each cue, and then its variance."""
    means = _means(sums)
    return np.vstack([means, sums[:, SQUARES].T / _counts(sums) - means**2])


def _heights(contacts: Table) -> Columns:
    """Return the mean of the relief, and the share of it above each level."""
    return contacts[:, HEIGHT : LEVELS.stop].T / _counts(contacts)


def _shapes(regions: Table, outlines: Table) -> Columns:
    """Return size, fullness, elongation, roughness, and the share on the frame.

    Fullness compares a region with the ellipsoid of the same spread. It is highest for
    one of those, and falls for two that touch.
    """
    size = _counts(regions)
    z, y, x = regions[:, PLACES].T / size
    zz, zy, zx, yy, yx, xx = regions[:, PRODUCTS].T / size
    zz, yy, xx = zz - z * z, yy - y * y, xx - x * x
    zy, zx, yx = zy - z * y, zx - z * x, yx - y * x
    in_plane = yy * xx - yx * yx
    determinant = zz * in_plane - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    surface = np.maximum(outlines[:, COUNT] + regions[:, ON_FRAME], _TINY)
    fullness = size / np.sqrt(np.maximum(determinant, _TINY))
    elongation = (yy + xx) / np.sqrt(np.maximum(in_plane, _TINY))
    roughness = surface / np.sqrt(size)
    return np.array(
        [size, fullness, elongation, roughness, regions[:, ON_FRAME] / surface]
    )

"""Keep the labels of chunks small, and join the objects that cross their seams."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sedge._merging._roots import group_nodes

Box = tuple[slice, ...]

# Two chunks are compared in a band this far to each side of their seam. A wider one
# outvotes more of the specks on which they differ.
_BAND_REACH = 8


def within(inner: Box, outer: Box) -> Box:
    """Express a box in the coordinates of one that holds it."""
    return tuple(
        slice(a.start - b.start, a.stop - b.start)
        for a, b in zip(inner, outer, strict=True)
    )


class ChunkLabels(NamedTuple):
    """The objects of a chunk and of a band around it, with ids of its own."""

    #: Labels are long runs, which compress well.
    compressed: bytes
    #: The places of the chunk, and of the chunk with its band, in the image.
    core: Box
    box: Box
    #: For each id, whether it occurs in the chunk itself.
    is_used: NDArray[np.bool_]

    @classmethod
    def cut(cls, labels: NDArray[np.int32], core: Box, context: Box) -> Self:
        """Keep what is needed of the labels of ``image[context]``."""
        box = tuple(
            slice(
                max(a.start - _BAND_REACH, b.start), min(a.stop + _BAND_REACH, b.stop)
            )
            for a, b in zip(core, context, strict=True)
        )
        is_used = np.zeros(int(labels.max()) + 1, bool)
        is_used[labels[within(core, context)]] = True
        is_used[0] = False
        kept = np.ascontiguousarray(labels[within(box, context)], "<i4")
        return cls(zlib.compress(kept.data, level=1), core, box, is_used)

    def read(self, box: Box) -> NDArray[np.int32]:
        """Return the labels at a place in the image."""
        shape = [span.stop - span.start for span in self.box]
        labels = np.frombuffer(zlib.decompress(self.compressed), "<i4").reshape(shape)
        return labels[within(box, self.box)]

    def renumbered(self, ids: NDArray[np.integer]) -> NDArray[np.integer]:
        """Return the chunk with each of its own ids replaced."""
        return ids[self.read(self.core)]


def find_links(first: ChunkLabels, second: ChunkLabels, axis: int) -> NDArray[np.int64]:
    """Pair the ids that are one object, in a chunk and the next along an axis.

    Both have labelled the band around their seam. Two objects are one if they touch
    across the seam, and most of either's pixels in the band lie in the other.
    """
    band = list(first.core)
    band[axis] = slice(second.box[axis].start, first.box[axis].stop)
    own, other = (
        np.moveaxis(each.read(tuple(band)), axis, 0) for each in (first, second)
    )
    seam = first.core[axis].stop - band[axis].start
    touching = np.unique([own[seam - 1].ravel(), other[seam].ravel()], axis=1)
    a, b = touching[:, touching.all(axis=0)]
    if not len(a):
        return np.empty((2, 0), np.int64)
    shared = sparse.csr_array((np.ones(own.size), (own.ravel(), other.ravel())))
    smaller = np.minimum(shared.sum(axis=1)[a], shared.sum(axis=0)[b])
    return np.array([a, b], np.int64)[:, 2 * shared[a, b] > smaller]


def number_objects(
    used: Sequence[NDArray[np.bool_]],
    neighbours: Sequence[tuple[int, int]],
    links: Sequence[NDArray[np.int64]],
) -> list[NDArray[np.integer]]:
    """Return for each chunk the final id of each of its own, from 1 without gaps.

    ``used`` holds the chunks' ``is_used``, and ``links`` what `find_links` said of each
    pair of ``neighbours``.
    """
    starts = np.cumsum([0, *map(len, used)])
    ends = [np.empty((2, 0), np.int64)]
    for chunks, pairs in zip(neighbours, links, strict=True):
        ends.append(pairs + starts[list(chunks), None])
    objects = group_nodes(np.hstack(ends).T, starts[-1])
    is_used = np.concatenate(used)
    ids = np.zeros(len(objects), np.int32)
    ids[is_used] = np.unique(objects[is_used], return_inverse=True)[1] + 1
    return np.split(ids, starts[1:-1])

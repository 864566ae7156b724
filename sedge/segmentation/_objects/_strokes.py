"""Guess whole objects from strokes, for the other steps to learn from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Objects
from sedge._annotations._scribbles import BOUNDARY, INSIDE
from sedge.segmentation._objects._examples import Example
from sedge.segmentation._objects._features import mean_strengths
from sedge.segmentation._objects._first_stage import Cues
from sedge.segmentation._objects._fragments import Fragmenter
from sedge.segmentation._objects._graph import Linkage
from sedge.segmentation._objects._learning import Setting, choose
from sedge.segmentation._objects._merger import Partition

# There is no detector yet, and the likelier of background and object wins.
_FRAGMENTER = Fragmenter(edge_share=0, min_foreground=0.5)
# A stroke is too short to cross most false boundaries, so a tie goes to merging more.
_STRENGTH = Setting(np.linspace(0.2, 0.9, 15), 0.65)
_SLACK = 0.02
# Strokes do not say how small an object may be. A speck is taken to be less than this
# share of the median object that has a stroke in it.
_SPECK_SHARE = 0.08
# How far from a stroke on a boundary that boundary may lie, in pixels.
_BOUNDARY_REACH = 2


class _Stroked:
    """The fragments of a piece, and where its strokes lie among them."""

    def __init__(self, piece: Example, cues: Cues) -> None:
        self.fragments, graph = _FRAGMENTER.cut(cues)
        self._start = Partition.of_fragments(graph)
        self._linkage = Linkage(graph, mean_strengths(graph))
        strokes = piece.labels.array.reshape(self.fragments.shape)

        # The fragment under each pixel of an inner stroke, and that stroke's number.
        numbers, _ = ndimage.label(strokes == INSIDE, np.ones((3, 3, 3)))
        is_inside = (numbers > 0) & (self.fragments > 0)
        self._numbers, self.inside = numbers[is_inside], self.fragments[is_inside]

        # The fragments around each pixel of a stroke on a boundary, in its slice.
        reach, (z, y, x) = _BOUNDARY_REACH, np.nonzero(strokes == BOUNDARY)
        square = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        down, across = square.reshape(2, -1, 1)
        _, height, width = self.fragments.shape
        rows, columns = (y + down).clip(0, height - 1), (x + across).clip(0, width - 1)
        self._around = self.fragments[z, rows, columns]

    def merged(self, threshold: float) -> Partition:
        return self._start.merged(self._linkage.cut(threshold))

    def check(self, threshold: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Tell which inner strokes stay whole, and which boundary pixels part two."""
        groups = self._linkage.cut(threshold)
        numbers, _ = np.unique([self._numbers, groups[self.inside]], axis=1)
        _, n_regions = np.unique(numbers, return_counts=True)
        around = groups[self._around]
        return n_regions == 1, (around != around[0]).any(axis=0)


def choose_strength(held_out: Sequence[tuple[Example, Cues]]) -> float:
    """Return the threshold that agrees best with strokes that were held out."""
    pieces = [_Stroked(*each) for each in held_out]

    def agreement(threshold: float) -> float:
        checks = [piece.check(threshold) for piece in pieces]
        kinds = [np.concatenate(kind) for kind in zip(*checks, strict=True)]
        return sum(float(kind.mean()) for kind in kinds if len(kind))

    return choose(_STRENGTH, agreement, _SLACK).value


def guess_objects(
    seen: Sequence[tuple[Example, Cues]], threshold: float
) -> list[Example]:
    """Merge each piece's fragments, and take the result for its labels."""
    pieces = [_Stroked(*each) for each in seen]
    partitions = [piece.merged(threshold) for piece in pieces]
    sizes = np.concatenate(
        [
            partition.graph.sizes[np.unique(partition.groups[piece.inside])]
            for piece, partition in zip(pieces, partitions, strict=True)
        ]
    )
    if not len(sizes):
        raise ValueError(
            "The strokes inside objects look like those on the background, so no "
            "object was found. Check that they are 2 and 1, and lie on their image."
        )
    guessed = []
    for (example, _), piece, partition in zip(seen, pieces, partitions, strict=True):
        groups = partition.without_small(_SPECK_SHARE * np.median(sizes)).groups
        labels = groups[piece.fragments].reshape(example.labels.shape)
        guessed.append(example._replace(labels=Objects(labels)))
    return guessed

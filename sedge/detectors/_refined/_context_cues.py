"""Cues from the scores of other candidates: along contours, and around regions.

As in `_side_cues`, a constant in a denominator keeps a ratio of faint terms small.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._merging._building import build_merge_tree
from sedge._merging._merge_tree import MergeTree, sum_leaves
from sedge._runtime._buffers import Buffers
from sedge.detectors._refined._appearance import Appearance
from sedge.detectors._refined._candidates import Candidates, Cues
from sedge.detectors._refined._grids import compare_rows
from sedge.detectors._refined._palette import Palette

# Scores are ranked by counting them in so many steps, which spares a sort.
_N_RANK_STEPS = 1024
# Contours are followed for so many links each way: about 6, 25 and 100 px.
_CONTOUR_LENGTHS = (2, 8, 32)
# Regions are looked up so many pixels from an edge. The farther ones pass over slivers.
_REGION_REACHES = (2, 6, 14)
# The hierarchy is also cut at these heights, into small and into larger regions.
_CUT_HEIGHTS = (0.1, 0.25)


def contour_cues(candidates: Candidates, scores: Floats) -> Cues:
    """Set each score against the whole image, its contour and its neighbourhood."""
    return (
        _rank_in_image(scores, candidates.edges.size)
        | _follow_contours(candidates, scores)
        | _compare_with_neighbours(candidates, scores)
    )


def region_cues(
    candidates: Candidates,
    scores: Floats,
    appearance: Appearance,
    palettes: dict[str, Palette],
) -> Cues:
    """Build a hierarchy from the scores, and describe the regions that edges part."""
    edges = candidates.spread(scores)
    regions = _Regions(build_merge_tree(edges, globalize=False), palettes)
    tree = regions.tree

    # 1. Find the leaves on the two sides of each candidate, and the merge that joins
    # them. It is -1 if they are one leaf, and then reads a 0 put after the last merge.
    leaves, merges = {}, {}
    for reach in _REGION_REACHES:
        leaves[reach] = candidates.labels_beside(tree.leaves, reach)
        merges[reach] = tree.merges_between(leaves[reach].T.copy())
    nearest = _REGION_REACHES[0]

    # 2. Describe the two regions of that merge.
    by_merge = regions.describe_merges(edges, appearance, merges[nearest])
    cues = {
        name: np.pad(values, (0, 1))[merges[nearest]]
        for name, values in by_merge.items()
    }

    # 3. Say how late it comes.
    heights = np.pad(tree.heights, (0, 1))
    for reach in _REGION_REACHES:
        cues[f"height at {reach}"] = heights[merges[reach]]
    cues["relative height"] = heights[merges[nearest]] / (scores + 0.01)

    # 4. Compare the regions on the two sides in cuts of the hierarchy.
    merge_counts = tree.count_merges(np.array(_CUT_HEIGHTS))
    for height, n_merges in zip(_CUT_HEIGHTS, merge_counts, strict=True):
        first, second = tree.nodes_after(n_merges)[leaves[nearest]]
        for name, values in regions.compare(first, second).items():
            cues[f"{name} under {height}"] = values
    return cues


def _rank_in_image(scores: Floats, n_pixels: int) -> Cues:
    steps = (scores * _N_RANK_STEPS).astype(np.intp)
    n_as_high = np.bincount(steps)[::-1].cumsum()[::-1]
    return {
        "score": scores,
        "rank": n_as_high[steps] / n_pixels,
        "total": np.full_like(scores, (scores * scores).sum() / n_pixels),
    }


def _follow_contours(candidates: Candidates, scores: Floats) -> Cues:
    axes = candidates.axes
    sums = candidates.sum_along([scores, np.ones_like(scores), *axes], _CONTOUR_LENGTHS)
    cues = {}
    for n_links, (ahead, behind) in sums.items():
        score_ahead, score_behind = ahead[0], behind[0]
        total, n_others, *summed_axes = ahead + behind
        length = n_others + 1
        # Unit axes add up to the contour's length only if they are all parallel.
        resultant = np.sqrt(((summed_axes + axes) ** 2).sum(axis=0))
        cues[f"weaker way over {n_links}"] = np.minimum(score_ahead, score_behind)
        cues[f"stronger way over {n_links}"] = np.maximum(score_ahead, score_behind)
        cues[f"mean over {n_links}"] = (total + scores) / length
        cues[f"straightness over {n_links}"] = resultant / length
    cues["length"] = length  # over the most links
    return cues


def _compare_with_neighbours(candidates: Candidates, scores: Floats) -> Cues:
    axes = candidates.axes
    cues = {}
    with Buffers() as buffers:
        channels = [scores, scores * scores, *(scores * axes)]
        grids = candidates.paint_grid(channels, buffers).pyramid(32, buffers)
        for cell in (2, 8, 32):
            # Two cells out, the candidate's own contour has no weight.
            light, dark = candidates.sides(grids[cell], n_cells=2)
            on_light_side, on_dark_side = light[0], dark[0]
            total, _, *summed_axes = light + dark
            cues[f"emptier side at {cell}"] = np.minimum(on_light_side, on_dark_side)
            cues[f"busier side at {cell}"] = np.maximum(on_light_side, on_dark_side)
            alignment = (summed_axes * axes).sum(axis=0)
            cues[f"parallel at {cell}"] = alignment / (total + 1e-3)
        for cell in (8, 16, 32):
            total, squares, *_ = candidates.read(grids[cell])
            typical_score = squares / (total + 1e-6)  # the mean, weighted by score
            cues[f"prominence at {cell}"] = scores / (typical_score + 0.01)
    return cues


class _Regions:
    """The nodes of a hierarchy, with their areas and their histograms of labels."""

    def __init__(self, tree: MergeTree, palettes: dict[str, Palette]) -> None:
        self.tree = tree
        self.areas = tree.areas()
        self.histograms = {
            name: _count_labels(tree, palette) for name, palette in palettes.items()
        }

    def compare(self, first: NDArray[Any], second: NDArray[Any]) -> Cues:
        """Compare pairs of nodes. A node paired with itself has no smaller area."""
        areas = self.areas[first], self.areas[second]
        cues = {
            "smaller area": np.minimum(*areas) * (first != second),
            "larger area": np.maximum(*areas),
        }
        for name, histograms in self.histograms.items():
            cues[f"{name} chi2"] = compare_rows(histograms, first, second)
        return cues

    def describe_merges(
        self, edges: Floats, appearance: Appearance, candidate_merges: NDArray[Any]
    ) -> Cues:
        """Describe the two nodes that each merge joins, and the border between them."""
        tree, areas = self.tree, self.areas
        by_size = np.argsort(areas[tree.children], axis=1, kind="stable")
        small, large = np.take_along_axis(tree.children, by_size, axis=1).T

        leaves = tree.leaves.astype(np.intp)
        frame = np.ones(leaves.shape, bool)  # the image's outermost pixels
        frame[1:-1, 1:-1] = False
        sums = [np.bincount(leaves[frame], minlength=tree.n_leaves)]
        for plane in edges, *appearance.channels:
            sums.append(np.bincount(leaves.ravel(), plane.ravel()))
        in_frame, clutter, *colours = (
            sum_leaves(tree.children, np.transpose(sums)).T / areas
        )
        # Lengths are set against the root of an area, so they do not grow with size.
        framing = in_frame * np.sqrt(areas)
        steps = np.square([colour[small] - colour[large] for colour in colours])
        length = np.bincount(candidate_merges + 1, minlength=tree.n_leaves)[1:]
        return self.compare(small, large) | {
            "rank": np.arange(len(small), 0, -1) / edges.size,
            "lightness step": steps[0],
            "colour step": steps[1:].sum(axis=0),
            "smaller clutter": clutter[small],
            "larger clutter": clutter[large],
            "smaller framing": framing[small],
            "larger framing": framing[large],
            "length": length,
            "closure": length / np.sqrt(areas[small]),
        }


def _count_labels(tree: MergeTree, palette: Palette) -> Floats:
    """Return the share of each node that each label takes."""
    leaves = tree.leaves[:: palette.cell, :: palette.cell].astype(np.intp)
    leaves *= palette.n_labels
    leaves += palette.labels
    counts = np.bincount(leaves.ravel(), minlength=tree.n_leaves * palette.n_labels)
    sums = sum_leaves(tree.children, counts.reshape(tree.n_leaves, -1))
    totals = np.maximum(sums.sum(axis=1, keepdims=True), 1)
    return np.divide(sums, totals, out=np.empty(sums.shape, np.float32))

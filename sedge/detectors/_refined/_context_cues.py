"""Cues from the scores of other candidates: along contours, and around regions."""

from itertools import islice

import numpy as np

from sedge._imaging._filters import Floats
from sedge._merging._building import build_merge_tree
from sedge._merging._merge_tree import MergeTree, sum_leaves
from sedge.detectors._refined._candidates import Candidates, Cues, Level, compare_rows
from sedge.detectors._refined._palette import Palette
from sedge.detectors._refined._side_cues import Appearance

_CUT_HEIGHTS = (0.1, 0.25)
_N_RANK_STEPS = 1024


def contour_cues(candidates: Candidates, scores: Floats) -> Cues:
    """Set each score against its contour, its neighbourhood and the whole image."""
    area = candidates.edges.size
    steps = (scores * _N_RANK_STEPS).astype(np.intp)
    cues = {
        "score": scores,
        "rank": np.bincount(steps)[::-1].cumsum()[::-1][steps] / area,
        "total": np.full_like(scores, (scores * scores).sum() / area),
    }
    axes = candidates.axes
    followed = candidates.follow([scores, np.ones_like(scores), *axes])
    for n_links, ahead, behind in islice(followed, 0, 5, 2):
        total, length, *direction = ahead + behind
        length = length + 1
        cues[f"weaker way over {n_links}"] = np.minimum(ahead[0], behind[0])
        cues[f"stronger way over {n_links}"] = np.maximum(ahead[0], behind[0])
        cues[f"mean over {n_links}"] = (total + scores) / length
        cues[f"straightness over {n_links}"] = (
            np.sqrt(((direction + axes) ** 2).sum(axis=0)) / length
        )
    cues["length"] = length

    planes = [scores, scores * scores, *(scores * axes)]
    levels = Level.of(*map(candidates.paint, planes)).pyramid(32)
    for cell in (2, 8, 32):
        light, dark = candidates.sides(levels[cell], 2)
        both = light + dark
        cues[f"emptier side at {cell}"] = np.minimum(light[0], dark[0])
        cues[f"busier side at {cell}"] = np.maximum(light[0], dark[0])
        cues[f"parallel at {cell}"] = (both[2:] * axes).sum(axis=0) / (both[0] + 1e-3)
    for cell in (8, 16, 32):
        total, squares = candidates.read(levels[cell])[:2]
        cues[f"prominence at {cell}"] = scores / (squares / (total + 1e-6) + 0.01)
    return cues


def region_cues(
    candidates: Candidates,
    scores: Floats,
    look: Appearance,
    palettes: dict[str, Palette],
) -> Cues:
    """Build a hierarchy from the scores, and describe the regions that edges part."""
    edges = candidates.spread(scores)
    tree = build_merge_tree(edges, globalize=False)
    areas = tree.areas()
    histograms = {name: _histograms(tree, each) for name, each in palettes.items()}

    def describe(first: np.ndarray, second: np.ndarray) -> Cues:
        return {
            "smaller area": np.minimum(areas[first], areas[second]) * (first != second),
            "larger area": np.maximum(areas[first], areas[second]),
        } | {f"{k} chi2": compare_rows(h, first, second) for k, h in histograms.items()}

    leaves = {
        reach: candidates.labels_beside(tree.leaves, reach) for reach in (2, 6, 14)
    }
    merges = {k: tree.merges_between(pair.T.copy()) for k, pair in leaves.items()}
    merge = merges[2]
    by_size = np.argsort(areas[tree.children], axis=1, kind="stable")
    small, large = np.take_along_axis(tree.children, by_size, axis=1).T
    frame = np.ones_like(edges)
    frame[1:-1, 1:-1] = 0
    clutter, framing, *colours = tree.means(
        np.moveaxis(np.array([edges, frame, *look.planes]), 0, -1)
    ).T
    framing = framing * np.sqrt(areas)
    steps = np.square([colour[small] - colour[large] for colour in colours])
    length = np.bincount(merge + 1, minlength=tree.n_leaves)[1:]
    per_merge = describe(small, large) | {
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

    # Merge -1, of a candidate inside a leaf, reads the appended zero.
    cues = {name: np.pad(each, (0, 1))[merge] for name, each in per_merge.items()}
    heights = np.pad(tree.heights, (0, 1))
    cues |= {f"height at {k}": heights[m] for k, m in merges.items()}
    cues["relative height"] = cues["height at 2"] / (scores + 0.01)
    for height, n_merges in zip(
        _CUT_HEIGHTS, tree.count_merges(np.array(_CUT_HEIGHTS)), strict=True
    ):
        found = describe(*tree.nodes_after(n_merges)[leaves[2]])
        cues |= {f"{name} under {height}": each for name, each in found.items()}
    return cues


def _histograms(tree: MergeTree, palette: Palette) -> Floats:
    leaves = tree.leaves[:: palette.cell, :: palette.cell].astype(np.intp)
    bins = (leaves * palette.n_labels + palette.labels).ravel()
    counts = np.bincount(bins, minlength=tree.n_leaves * palette.n_labels)
    sums = sum_leaves(tree.children, counts.reshape(tree.n_leaves, -1))
    return (sums / np.maximum(sums.sum(axis=1, keepdims=True), 1)).astype(np.float32)

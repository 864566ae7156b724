"""Each stage of the hierarchy against a slow, obvious version."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from skimage.morphology import local_minima
from skimage.segmentation import watershed

from sedge._merging._arcs import Arcs
from sedge._merging._building import _sum_strengths, build_merge_tree
from sedge._merging._globalization import separate_walks
from sedge._merging._linkage import merge_by_mean
from sedge._merging._merge_tree import MergeTree
from sedge._merging._roots import group_nodes
from sedge._merging._watershed import bridge_gaps, catchment_basins

SHAPES = [(1, 1), (1, 9), (9, 1), (2, 2), (17, 23)]


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def same_partition(first, second):
    n_pairs = np.unique([first.ravel(), second.ravel()], axis=1).shape[1]
    return n_pairs == len(np.unique(first)) == len(np.unique(second))


def members(tree):
    nodes = [{leaf} for leaf in range(tree.n_leaves)]
    for a, b in tree.children:
        nodes.append(nodes[a] | nodes[b])
    return nodes


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_basins_are_those_of_flooding(shape):
    relief = noise(shape)
    labels, n_basins = catchment_basins(relief)
    assert same_partition(labels, watershed(relief, connectivity=1))
    assert_array_equal(np.unique(labels), np.arange(n_basins))


@pytest.mark.parametrize("seed", range(5))
def test_each_basin_is_connected_and_holds_one_minimum_despite_plateaus(seed):
    relief = np.round(ndimage.uniform_filter(noise((30, 40), seed), 3) * 6)
    labels, n_basins = catchment_basins(relief)
    minima, n_minima = ndimage.label(local_minima(relief, connectivity=1))
    assert n_basins == n_minima
    assert same_partition(minima[minima > 0], labels[minima > 0])
    assert all(ndimage.label(labels == k)[1] == 1 for k in range(n_basins))


@pytest.mark.parametrize("width", [1, 2, 5, 6])
def test_flat_ridge_is_split_in_the_middle(width):
    relief = np.pad(np.ones((4, width), np.float32), ((0, 0), (3, 3)))
    n_left = 3 + (width + 1) // 2
    assert (catchment_basins(relief)[0] == 0).sum() == 4 * n_left
    assert (catchment_basins(relief.T)[0] == 0).sum() == 4 * n_left


def test_voids_slope_away_from_loose_ends_alone():
    edges = np.zeros((31, 31), np.float32)
    edges[15, :16] = 0.5
    distances = np.minimum(np.hypot(*np.mgrid[-15:16, -15:16]), 8)
    assert_allclose(
        bridge_gaps(edges, 8), np.where(edges, edges, -distances), atol=1.01
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_arcs_cover_each_crack_once_with_its_two_labels(shape, share):
    labels = (noise(shape) < share) + 2 * (noise(shape, 1) < share).astype(np.int32)
    arcs = Arcs.trace(labels)
    keys = 4 * arcs.regions.min(axis=1) + arcs.regions.max(axis=1)
    painted = arcs.paint(keys.astype(float))
    n_cracks = 0
    for cracks, a, b in [
        (painted[2:-1:2, 1::2], labels[:-1], labels[1:]),
        (painted[1::2, 2:-1:2], labels[:, :-1], labels[:, 1:]),
    ]:
        assert_array_equal(cracks, (4 * np.minimum(a, b) + np.maximum(a, b)) * (a != b))
        n_cracks += np.count_nonzero(a != b)
    assert arcs.lengths.sum() == n_cracks
    assert_array_equal(arcs.read(painted), keys)


def test_tangents_follow_a_circle():
    rows, columns = np.mgrid[-40:40, -40:40] + 0.5
    arcs = Arcs.trace((np.hypot(rows, columns) < 30).astype(np.int32))
    radii = (arcs.points[:-1] - 40) / 30
    assert np.abs((arcs.tangents()[:-1] * radii).sum(axis=1)).max() < 0.45


def test_stack_is_read_in_the_bin_of_each_piece():
    stack = noise((17, 23, 8))
    arcs = Arcs.trace(catchment_basins(ndimage.gaussian_filter(stack[..., 0], 1))[0])
    down, right = arcs.tangents().T
    bins = np.rint(np.arctan2(-down, right) / (np.pi / 8)).astype(int) % 8
    expected = np.zeros(len(arcs.regions))
    for arc, start in enumerate(arcs.starts[:-1]):
        for point in range(start, arcs.starts[arc + 1] - 1):
            cell = arcs.points[point] + arcs.points[point + 1]
            sides = stack[tuple((cell - 1) // 2)], stack[tuple(cell // 2)]
            expected[arc] += np.maximum(*sides)[bins[point]]
    assert_allclose(_sum_strengths(arcs, stack), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_linkage_merges_the_lowest_mean_first(seed):
    labels, n = catchment_basins(noise((14, 15), seed))
    arcs = Arcs.trace(labels)
    totals = np.random.default_rng(seed).random(len(arcs.regions)) * arcs.lengths
    children, heights = merge_by_mean(arcs.regions, totals, arcs.lengths, n)
    sides = np.sort(arcs.regions, axis=1)
    for merge in range(n - 1):
        means = {}
        for a, b in {(a, b) for a, b in sides.tolist() if a != b}:
            shared = (sides == (a, b)).all(axis=1)
            means[a, b] = totals[shared].sum() / arcs.lengths[shared].sum()
        pair = min(means, key=means.get)
        assert tuple(sorted(children[merge])) == pair
        assert heights[merge] == pytest.approx(means[pair])
        sides = np.sort(np.where(np.isin(sides, pair), n + merge, sides), axis=1)


def test_separation_is_that_of_simulated_walks():
    rng = np.random.default_rng(0)
    pairs = np.array(list(combinations(range(5), 2)), np.int32)[:7]
    rates, stops = rng.random(7), rng.random(5)
    steps = np.zeros((5, 5))
    steps[tuple(pairs.T)] = steps[tuple(pairs.T[::-1])] = rates
    exits = steps.sum(axis=1) + stops
    walking, ends = np.eye(5), np.zeros((5, 5))
    for _ in range(500):
        ends += walking * stops / exits
        walking = walking @ (steps / exits[:, None])
    expected = np.abs(ends[pairs[:, 0]] - ends[pairs[:, 1]]).sum(axis=1) / 2
    assert_allclose(separate_walks(pairs, rates, stops), expected)


def test_tree_answers_for_its_nodes():
    tree, image = build_merge_tree(noise((12, 13))), noise((12, 13, 3), 1)
    nodes = members(tree)
    masks = [np.isin(tree.leaves, list(node)) for node in nodes]
    assert_array_equal(tree.areas(), [mask.sum() for mask in masks])
    assert_allclose(tree.means(image), [image[m].mean(0) for m in masks], rtol=1e-5)
    pairs = np.array(list(combinations(range(tree.n_leaves), 2)), np.int32)
    lowest = [next(i for i, n in enumerate(nodes) if {a, b} <= n) for a, b in pairs]
    assert_array_equal(tree.merges_between(pairs) + tree.n_leaves, lowest)


@pytest.mark.parametrize("shape", [*SHAPES, (60, 70)])
def test_tree_survives_its_contour_map(shape):
    tree = build_merge_tree(noise(shape))
    assert members(tree)[-1] == set(range(tree.n_leaves))
    again = MergeTree.from_ucm(tree.to_ucm())
    assert_array_equal(again.heights, tree.heights[tree.heights > 0])
    assert_array_equal(again.to_ucm(), tree.to_ucm())


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 5, 1), (7, 8, 9)])
def test_basins_of_a_volume_are_those_of_flooding(shape):
    relief = noise(shape, 0)
    missing = noise(shape, 1) > 0.9
    assert same_partition(catchment_basins(relief)[0], watershed(relief, None, 1))
    labels, n_basins = catchment_basins(relief, missing)
    minima = ndimage.minimum_filter(
        np.where(missing, 9, relief), footprint=ndimage.generate_binary_structure(3, 1)
    )
    assert n_basins == np.count_nonzero((minima == relief) & ~missing) + 1
    assert_array_equal(labels == n_basins - 1, missing)


@pytest.mark.parametrize("n_links", [0, 30, 200])
def test_groups_equal_scipys_components(n_links):
    pairs = np.random.default_rng(0).integers(60, size=(n_links, 2))
    graph = sparse.coo_array((np.ones(n_links), pairs.T), shape=(60, 60))
    expected = sparse.csgraph.connected_components(graph, directed=False)[1]
    assert group_nodes(pairs, 60).tolist() == expected.tolist()
    with pytest.raises(ValueError, match="do not match"):
        group_nodes(np.array([[0, 60]]), 60)

"""The graph's sums against plain NumPy, and the merging that works on them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedge.segmentation._objects._graph import Linkage, RegionGraph
from sedge.segmentation._objects._learning import Setting, choose
from sedge.segmentation._objects._merger import Partition


def random_input(shape, n_labels, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(n_labels, size=shape, dtype=np.int32).repeat(2, axis=2)
    cues = random.integers(256, size=(5, *labels.shape), dtype=np.uint8)
    return labels, cues, random.random(labels.shape, np.float32)


def plain_regions(labels, cues, depth):
    z, y, x = np.indices(labels.shape) * np.reshape([depth, 1, 1], (3, 1, 1, 1))
    on_frame = np.zeros(labels.shape)
    for axis, area in enumerate([len(labels) > 1, depth, depth]):
        for side in 0, -1:
            np.moveaxis(on_frame, axis, 0)[side] += area / depth
    products = [z * z + depth**2 / 12, z * y, z * x, y * y + 1 / 12, y * x]
    columns = [1 + 0 * z, *cues, *cues**2.0, on_frame, z, y, x, *products]
    columns.append(x * x + 1 / 12)
    return depth * np.array([np.bincount(labels.ravel(), c.ravel()) for c in columns]).T


def plain_contacts(labels, cues, relief, depth):
    sums = {}
    for axis, step in enumerate(np.eye(3, dtype=int)):
        for here in np.ndindex(*(labels.shape - step)):
            there = tuple(here + step)
            if labels[here] != labels[there]:
                means = (1.0 * cues[:, *here] + cues[:, *there]) / 2
                height = max(relief[here], relief[there])
                levels = height > np.array([0.2, 0.4, 0.6, 0.8])
                row = np.array([1, *means, *means**2, axis == 0, height, *levels])
                pair = tuple(sorted([labels[here], labels[there]]))
                sums[pair] = sums.get(pair, 0) + row * (depth if axis else 1)
    return sums


def by_pair(graph):
    return dict(zip(map(tuple, graph.pairs), graph.contacts, strict=True))


# With 30 labels at random, the contacts outgrow the room that is made for them.
@pytest.mark.parametrize("n_labels", [1, 4, 30])
@pytest.mark.parametrize(("shape", "depth"), [((1, 19, 11), 1), ((5, 9, 7), 2.5)])
def test_sums_are_those_of_numpy(shape, depth, n_labels):
    labels, cues, relief = random_input(shape, n_labels)
    graph = RegionGraph.measure(labels, cues, relief, depth)
    assert_allclose(graph.regions[1:], plain_regions(labels, cues, depth)[1:])
    expected = plain_contacts(labels, cues, relief, depth)
    assert len(graph.pairs) == len(expected)
    for pair, row in by_pair(graph).items():
        assert_allclose(row, expected[pair])


def test_merging_gives_what_measuring_again_would():
    labels, cues, relief = random_input((3, 8, 6), 12)
    groups = np.array([0, 1, 2, 0, 3, 1, 1, 4, 2, 5, 3, 4], np.int32)
    merged = RegionGraph.measure(labels, cues, relief, 2).merged(groups)
    again = RegionGraph.measure(groups[labels], cues, relief, 2)
    assert_allclose(merged.regions[1:], again.regions[1:])
    assert len(merged.pairs) == len(again.pairs)
    for pair, row in by_pair(merged).items():
        assert_allclose(row, by_pair(again)[pair])


def row_graph(labels, relief):
    labels, relief = np.int32([[labels]]), np.float32([[relief]])
    return RegionGraph.measure(labels, np.zeros((5, *labels.shape), "u1"), relief, 1)


def test_weak_contacts_merge_and_none_across_the_background():
    graph = row_graph([1, 2, 3, 0, 4], [0] * 5)
    linkage = Linkage(graph, np.array([0.7, 0.2]))
    for threshold, expected in (0.1, 4), (0.5, 3), (9, 2):
        groups = linkage.cut(threshold)
        assert (groups[0], groups[1:].min(), groups.max()) == (0, 1, expected)
    assert linkage.cut(0.5)[2] == linkage.cut(0.5)[3]


def test_a_small_region_joins_across_its_weakest_contact_or_vanishes():
    graph = row_graph([1, 1, 2, 3, 3, 0, 4], [0, 0.9, 0, 0.3, 0, 0, 0])
    groups = Partition.of_fragments(graph).without_small(2).groups
    assert_array_equal(groups, [0, 1, 2, 2, 0])


def test_a_setting_leaves_its_usual_value_only_for_a_clear_gain():
    setting = Setting(range(7), usual=1)
    assert choose(setting, lambda value: value / 1000, slack=0.01).value == 1
    assert choose(setting, lambda value: -abs(value - 4), slack=0.01).value == 4


def test_an_enclosed_region_joins_the_one_around_it():
    labels, cues, relief = random_input((1, 20, 15), 1)
    labels[0, :, :15], labels[0, :, 15:] = 1, 2
    labels[0, 3:7, 3:7] = 3  # inside 1
    labels[0, 12:16, 13:17] = 4  # half in each
    labels[0, :3, 27:] = 5  # in a corner, with one neighbour
    labels[0, 17:19, 3:5] = 0  # missing
    regions = Partition.of_fragments(RegionGraph.measure(labels, cues, relief, 1))
    assert_array_equal(regions.without_enclosed(0.7).groups, [0, 1, 2, 1, 3, 4])
    assert_array_equal(regions.without_enclosed(1).groups, range(6))

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from sedge import Regions
from sedge.curves import _edgelet_chains as chaining
from sedge.curves import _edgelet_kernels, meaningful_edgelets
from sedge.curves import _edgelet_prior as priors
from sedge.curves._edgelets import _tail
from sedge.curves._levels import to_levels


def random_paths(count, length, seed=0):
    codes = np.random.default_rng(seed).integers(4 ** (length - 1), size=count)
    return priors.decode_shapes(codes, length)


def frechet(one, other):
    @cache
    def leash(i, j):
        if i < 0 or j < 0:
            return 0 if i == j else np.inf
        before = min(leash(i - 1, j), leash(i, j - 1), leash(i - 1, j - 1))
        return max(before, float(np.hypot(*(one[i] - other[j]).astype(float))))

    return leash(len(one) - 1, len(other) - 1)


@pytest.mark.parametrize("length", priors.LENGTHS)
def test_frechet_matches_its_recursion(length, instruction_set):
    paths, others = random_paths(2, length), random_paths(70, length, seed=1)
    squared = priors.squared_frechet(paths, priors.to_blocks(others))[:, :70]
    expected = [[frechet(path, other) ** 2 for other in others] for path in paths]
    np.testing.assert_allclose(squared, expected)


@pytest.mark.parametrize("length", priors.LENGTHS)
def test_codes_ignore_symmetries_and_keep_the_shape(length):
    paths = random_paths(50, length)
    codes = priors.encode_shapes(paths)
    variants = priors.symmetries(paths)
    assert (priors.encode_shapes(variants).reshape(50, -1) == codes[:, None]).all()
    decoded = priors.decode_shapes(codes, length)[:, None]
    assert (variants.reshape(50, -1, length, 2) == decoded).all((2, 3)).any(1).all()


def test_prior_is_the_mean_similarity_to_training_edgelets():
    prior = priors.load_prior(7)
    training = priors.symmetries(priors.decode_shapes(prior.shapes, 7))
    paths = random_paths(1, 7)
    similarity = [1 / (1 + frechet(paths[0], other)) for other in training]
    expected = np.average(similarity, weights=prior.counts.repeat(16))
    assert prior.score(priors.encode_shapes(paths)) == pytest.approx(expected, 1e-5)


def test_tails_count_ties_and_empty_draws():
    scores, draws = np.array([2.0, 1, 2, 3]), np.array([1, 4, 2, 0, 2])
    np.testing.assert_allclose(_tail(scores, draws), np.array([4, 8, 4, 1]) / 10)


def test_a_shape_that_fills_the_image_is_not_rare():
    # As the straight edges of JPEG's blocks do. In white noise they would be rare.
    image = np.tile(np.repeat(np.uint8([[120], [130]]), 4, axis=0), (20, 64))
    assert len(meaningful_edgelets(image, features="prior")) == 0


def test_training_learns_the_shapes_it_is_shown():
    tool = runpy.run_path(Path(__file__).parents[2] / "tools/train_edgelet_prior.py")
    stripes = Regions(np.tile(np.arange(60) // 20, (40, 1)))
    shapes, counts = tool["count_shapes"]([stripes], 7, np.random.default_rng(0))
    assert (shapes.tolist(), counts.tolist()) == ([0], [2 * 34])
    prior = priors.ShapePrior(7, *tool["choose_prototypes"](shapes, counts, 7))
    straight, staircase = prior.score(np.array([0, 0b010001000100]))
    assert straight > staircase


@pytest.mark.parametrize("length", priors.LENGTHS)
def test_edgelets_are_connected_and_spans_tile_their_paths(photo, length):
    chains = chaining.find_chains(to_levels(photo), length, None)
    assert (np.abs(np.diff(chains.points(), axis=1)).sum(axis=2) == 1).all()
    assert chaining.crosses_itself(chains.edgelets).mean() < 0.01
    used = np.diff(chains.offsets) > 0
    assert np.diff(chains.spans).sum() == np.diff(chains.path_offsets)[used].sum()


def test_sides_match_a_plain_version():
    labels = np.random.default_rng(0).integers(8, size=(30, 30, 2), dtype=np.uint8)
    edgelets = np.array([[(row, 9 + k) for k in range(7)] for row in (15, 2)], np.int32)
    distances = np.empty(2, np.float32)
    _edgelet_kernels.compare_sides(labels, edgelets, 1, 4, distances)
    for distance, row, depth in zip(distances, (15, 2), (4, 2), strict=True):
        above, below = (
            np.bincount(side[:, 9:16].ravel(), minlength=8) / side[:, 9:16].size
            for side in (labels[row - depth : row], labels[row + 1 : row + 1 + depth])
        )
        expected = (1 - np.sqrt(above * below).sum()) * depth / 4
        assert distance == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_runs_match_an_exhaustive_search(seed):
    rarity = np.random.default_rng(seed).exponential(size=(2, 40))

    def search(start, stop):
        runs = [
            ((j - i) * rarity[:, i:j].min(axis=1).max(), i, j)
            for i in range(start, stop)
            for j in range(i + 1, stop + 1)
        ]
        total, i, j = max(runs, default=(0, 0, 0))
        return [*search(start, i), (total, i, j), *search(j, stop)] if total > 2 else []

    work, stops = np.zeros((2, 41), np.int64)
    totals = np.zeros(41)
    _edgelet_kernels.find_runs(rarity, np.int64([0, 25, 40]), 2, work, stops, totals)
    found = [(totals[i], i, stops[i]) for i in np.flatnonzero(stops)]
    np.testing.assert_allclose(found, search(0, 25) + search(25, 40))


def test_ends_move_to_half_the_gradient():
    magnitude = np.float32([0, 0, 0, *[8] * 14, 1, 1, 1])
    for start, stop in [(0, 20), (6, 13)]:
        runs = np.int64([[start, stop]])
        _edgelet_kernels.adjust_ends(magnitude, np.int64([[0, 20]]), 7, runs)
        assert runs.tolist() == [[3, 17]]


def test_max_fusion_is_no_surer_than_either_feature(photo):
    def best(**options):
        return meaningful_edgelets(photo, **options).significance[0]

    alone = best(features="gradient"), best(features="texture")
    assert best(fusion="max") <= min(alone)
    assert best(fusion="min") == pytest.approx(max(alone) - np.log10(2))


def test_poolings_differ(photo):
    sums = {
        meaningful_edgelets(photo, pooling=pooling).significance.sum()
        for pooling in ("min", "mean", "max")
    }
    assert len(sums) == 3


def test_the_prior_finds_a_faint_line_beside_strong_texture():
    image = np.random.default_rng(0).integers(256, size=(200, 200), dtype=np.uint8)
    image[:, 150:] = 128
    image[:, 175:] = 132

    def finds_it(feature):
        found = meaningful_edgelets(image, features=feature)
        return any(np.abs(curve[:, 1] - 174.5).max() < 1 for curve in found)

    assert finds_it("prior")
    assert not finds_it("gradient")


def test_colour_alone_makes_an_edge():
    image = np.full((80, 80, 3), (180, 100, 100), np.uint8)
    image[20:60, 20:60] = (78, 152, 100)
    (outline,) = meaningful_edgelets(image)
    assert outline.closed


def test_random_state(photo):
    def significance(random_state):
        return meaningful_edgelets(photo, random_state=random_state).significance[0]

    assert significance(1) == significance(np.random.default_rng(1)) != significance(2)
    assert significance(np.random.RandomState(0)) == pytest.approx(significance(1), 0.1)
    assert significance(None) > 0

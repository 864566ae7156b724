"""The descriptors and encodings, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from sedge._sketches._descriptors import describe, orientation_channels
from sedge._sketches._vocabulary import Vocabulary, fit_mixture, fit_words


@pytest.mark.parametrize(
    ("degrees", "shares"),
    [(0, [1, 0, 0, 0]), (60, [0, 2 / 3, 1 / 3, 0]), (-15, [2 / 3, 0, 0, 1 / 3])],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_gradient_is_shared_between_orientations(degrees, shares, sign):
    rows, columns = np.indices((16, 16))
    ramp = rows * np.sin(np.radians(degrees)) + columns * np.cos(np.radians(degrees))
    channels = orientation_channels(sign * ramp.astype(np.float32), 4)
    assert_allclose(channels[:, 8, 8] / 2, shares, atol=1e-4)


def test_descriptor_sums_its_cells_under_tents():
    canvas = np.zeros((128, 128), np.float32)
    canvas[25:55, 60:100] = np.random.default_rng(0).random((30, 40))
    channels = orientation_channels(canvas, 3)
    descriptors, positions = describe(canvas, 3, [0.25])
    assert_allclose(positions.mean(axis=0), [40 / 128 - 0.5, 80 / 128 - 0.5], atol=0.02)

    centre = (positions[40] + 0.5) * 128 - 0.5
    rows, columns = np.indices(canvas.shape)
    sums = np.empty((3, 4, 4))
    for i, j in np.ndindex(4, 4):
        row, column = centre + 8 * (np.array([i, j]) - 1.5)
        tent = (8 - abs(rows - row)).clip(0) * (8 - abs(columns - column)).clip(0)
        sums[:, i, j] = (channels * tent).sum(axis=(1, 2))
    assert_allclose(descriptors[40] ** 2, sums.ravel() / sums.sum(), atol=1e-6)


def test_histogram_is_the_mean_of_gaussian_votes():
    points = np.random.default_rng(0).random((50, 3), np.float32) / 2
    words = fit_words(points, 4, seed=0)
    distances = np.linalg.norm(points[:, None] - words.means, axis=2)
    votes = softmax(-(distances**2) / (2 * 0.1**2), axis=1)
    assert_allclose(words.histogram(points), votes.mean(axis=0), rtol=1e-4)


def test_fisher_vector_is_the_scaled_gradient_of_the_likelihood():
    random = np.random.default_rng(0)
    points, weights = random.normal(size=(30, 2)), np.array([0.2, 0.3, 0.5])
    means, widths = random.normal(size=(3, 2)), random.uniform(0.5, 2, (3, 2))

    def likelihood(parameters):
        densities = norm.logpdf(points[:, None], *parameters).sum(axis=2)
        return logsumexp(densities, axis=1, b=weights).mean()

    parameters = np.stack([means, widths])
    steps = 1e-6 * np.eye(12).reshape(12, 2, 3, 2)
    slopes = [likelihood(parameters + s) - likelihood(parameters - s) for s in steps]
    scales = np.stack([widths / np.sqrt(k * weights)[:, None] for k in (1, 2)])
    found = Vocabulary(means, widths**2, weights).fisher_vector(points)
    assert_allclose(found, np.divide(slopes, 2e-6) * scales.ravel(), atol=1e-6)


def test_mixture_recovers_two_gaussians():
    random = np.random.default_rng(0)
    parts = [random.normal(0, 0.1, (3000, 1)), random.normal(2, 0.3, (1000, 1))]
    means, variances, weights = fit_mixture(np.vstack(parts, dtype=np.float32), 2, 0)
    order = means[:, 0].argsort()
    assert_allclose(means[order, 0], [0, 2], atol=0.02)
    assert_allclose(np.sqrt(variances[order, 0]), [0.1, 0.3], rtol=0.05)
    assert_allclose(weights[order], [0.75, 0.25], atol=0.01)

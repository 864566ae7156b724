"""A vocabulary of patches as a mixture of Gaussians, and its two encodings."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from sedge._imaging._filters import Floats

# The width of Eitz's soft votes, among descriptors of unit length.
_VOTE_SIGMA = 0.1
# Rounds of k-means, and then of expectation-maximisation. The words need only cover the
# patches, so neither runs to convergence.
_N_ROUNDS = 10
#: Added to each variance, so that a word of identical patches keeps some width.
MIN_VARIANCE = 1e-4
# Smaller shares are raised to this, or their products would be slow denormal numbers.
_MIN_LOG_SHARE = -30


class Vocabulary(NamedTuple):
    """Gaussians with diagonal covariances, one for each word."""

    #: Both of shape (n_words, n_dimensions).
    means: Floats
    variances: Floats
    #: Of shape (n_words,), summing to 1.
    weights: Floats

    def assign(self, points: Floats) -> Floats:
        """Share each point among the words, as an array of (n_words, n_points)."""
        means, variances, weights = self
        constants = (means**2 / variances + np.log(variances)).sum(axis=1)
        factors = np.hstack([means / variances, -0.5 / variances])
        shares = factors @ np.hstack([points, points**2]).T
        shares += (np.log(weights) - 0.5 * constants)[:, None]
        shares -= shares.max(axis=0)
        np.exp(np.maximum(shares, _MIN_LOG_SHARE, out=shares), out=shares)
        shares /= shares.sum(axis=0)
        return shares

    def moments(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each word's sum of shares, of points, and of their squares."""
        shares = self.assign(points)
        return shares.sum(axis=1, keepdims=True), shares @ points, shares @ points**2

    def histogram(self, points: Floats) -> Floats:
        """Return the mean vote for each word."""
        return self.assign(points).mean(axis=1)

    def fisher_vector(self, points: Floats) -> Floats:
        """Return how the points pull on the words' means, and then on their widths."""
        means, variances, weights = self
        counts, sums, squares = self.moments(points)
        deviations = sums - counts * means
        squared_deviations = squares - 2 * means * sums + counts * means**2
        by_mean = deviations / np.sqrt(variances)
        by_width = (squared_deviations / variances - counts) / np.float32(np.sqrt(2))
        scale = len(points) * np.sqrt(weights)[:, None]
        return (np.stack([by_mean, by_width]) / scale).ravel()


def fit_words(points: Floats, n_words: int, seed: int) -> Vocabulary:
    """Find words by k-means, and give them all the same width and weight."""
    k_means = KMeans(
        n_words, init="random", n_init=1, max_iter=_N_ROUNDS, random_state=seed
    )
    # Several threads would add up their parts in an order that varies between runs.
    with threadpool_limits(1, user_api="openmp"):
        means = k_means.fit(points).cluster_centers_
    weights = np.full(n_words, 1 / n_words, np.float32)
    return Vocabulary(means, np.full_like(means, _VOTE_SIGMA**2), weights)


def fit_mixture(points: Floats, n_words: int, seed: int) -> Vocabulary:
    """Refine the words of k-means by expectation-maximisation."""
    vocabulary = fit_words(points, n_words, seed)
    for _ in range(_N_ROUNDS):
        counts, sums, squares = vocabulary.moments(points)
        means = sums / counts
        variances = np.maximum(squares / counts - means**2, 0) + MIN_VARIANCE
        # One more point for each, since a Fisher vector divides by the weights' roots.
        weights = (counts[:, 0] + 1) / np.float32(len(points) + n_words)
        vocabulary = Vocabulary(means, variances, weights)
    return vocabulary

"""
Combining Pb's cues with other classifiers
==========================================

Any scikit-learn classifier can replace the logistic regression of
:class:`~sedge.PbDetector`. This example compares the families that Martin, Fowlkes and
Malik tried, on mosaics of tinted textures. Two of them are not in scikit-learn, and
take a few lines each.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import NuSVC
from sklearn.tree import DecisionTreeClassifier

import sedge


class KMeansDensity(ClassifierMixin, BaseEstimator):
    """The share of positive samples in each cell of a k-means partition."""

    def fit(self, X, y):
        self.cells_ = KMeans(24, n_init=1, random_state=0).fit(X)
        labels = self.cells_.labels_
        self.shares_ = np.bincount(labels, y) / np.bincount(labels)
        return self

    def predict_proba(self, X):
        share = self.shares_[self.cells_.predict(X)]
        return np.column_stack([1 - share, share])


class MixtureOfExperts(ClassifierMixin, BaseEstimator):
    """Logistic experts under a softmax gate, fitted by expectation maximisation."""

    def fit(self, X, y, n_experts=3):
        cells = KMeans(n_experts, n_init=1, random_state=0).fit_predict(X)
        duties = 0.9 * np.eye(n_experts)[:, cells] + 0.1 / n_experts
        copies, names = np.tile(X, (n_experts, 1)), np.arange(n_experts).repeat(len(X))
        for _ in range(5):
            self.experts_ = [LogisticRegression().fit(X, y, duty) for duty in duties]
            self.gate_ = LogisticRegression().fit(copies, names, duties.ravel())
            duties = self._votes(X)[:, np.arange(len(X)), y.astype(int)]
            duties /= duties.sum(axis=0)
        return self

    def _votes(self, X):
        opinions = np.array([expert.predict_proba(X) for expert in self.experts_])
        return self.gate_.predict_proba(X).T[..., None] * opinions

    def predict_proba(self, X):
        return self._votes(X).sum(axis=0)


families = {
    "Linear logistic": LogisticRegression(),
    "Quadratic logistic": make_pipeline(PolynomialFeatures(), LogisticRegression()),
    "Boosted logistic": AdaBoostClassifier(LogisticRegression(C=1e4), n_estimators=8),
    "Tree": DecisionTreeClassifier(min_samples_leaf=40),
    "k-means density": KMeansDensity(),
    "Mixture of experts": MixtureOfExperts(),
    "SVM": NuSVC(nu=0.1, gamma=0.02),
}

# %%
# Each mosaic has five regions, which differ a little in texture, brightness and tint.

textures = [data.brick(), data.grass(), data.gravel()]


def make_mosaic(rng, size=96):
    centres = rng.uniform(0, size, (5, 2, 1, 1))
    labels = ((np.indices((size, size)) - centres) ** 2).sum(axis=1).argmin(axis=0)
    image = np.empty((size, size, 3))
    for label in range(5):
        top, left = rng.integers(0, 400, 2)
        patch = textures[label % 3][top : top + size, left : left + size, None] / 255
        image[labels == label] = (patch * rng.uniform(0.8, 1, 3))[labels == label]
    return image, labels


rng = np.random.default_rng(0)
X, y = zip(*(make_mosaic(rng) for _ in range(10)), strict=True)

# %%
# Fit on eight mosaics and score on the other two. The images are small, so the
# tolerance is widened to 2.7 px.

figure, axes = plt.subplots(2, 4, figsize=(9, 5), layout="constrained")
axes[0, 0].imshow(X[-1])
axes[0, 0].set(title="Mosaic", xticks=[], yticks=[])
for axis, (name, classifier) in zip(axes.flat[1:], families.items(), strict=True):
    detector = sedge.PbDetector(
        classifier=make_pipeline(StandardScaler(), classifier),
        n_samples=1600,
        random_state=0,
    )
    maps = detector.fit(X[:8], y[:8]).predict(X[8:])
    scores = sedge.metrics.boundary_scores(y[8:], maps, nms=True, max_distance=0.02)
    axis.imshow(maps[-1], cmap="gray_r", vmin=0, vmax=1)
    axis.set(title=f"{name}: {scores.ods:.2f}", xticks=[], yticks=[])
figure.suptitle("Edge maps and their ODS")
plt.show()

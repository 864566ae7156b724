"""Thinning as a step of a scikit-learn pipeline."""

from __future__ import annotations

import warnings
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sedge._checks._edge_maps import check_edge_map, check_edge_maps, looks_inverted
from sedge._checks._sequences import NamedItem, named_items, object_array
from sedge._checks._types import EdgeMap, Images, Targets
from sedge._imaging._thinning import non_max_suppression
from sedge._runtime._parallel import map_jobs
from sedge._storage._state import StorableMixin
from sedge.detectors._base import MapTransformerMixin
from sedge.metrics._boundary_scorer import boundary_scorer


class NonMaxSuppression(StorableMixin, MapTransformerMixin, BaseEstimator):
    """Thin edge maps to the crests of their ridges.

    This is `non_max_suppression` for many maps. It learns nothing, and can end a
    pipeline, since it also has `predict` and `score`.

    Parameters
    ----------
    radius : int, default=4
        Radius in pixels of the blur from which the orientation is estimated.
    border : int, default=5
        Width in pixels over which strengths fade to 0 at the image's border.
    n_jobs : int, optional
        Number of maps thinned at once.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import NonMaxSuppression
    >>> ridge = np.tile([0, 0.25, 0.5, 1, 0.5, 0.25, 0], (7, 1))
    >>> NonMaxSuppression(border=0).transform([ridge])[0][3]
    array([0., 0., 0., 1., 0., 0., 0.], dtype=float32)
    """

    def __init__(
        self, *, radius: int = 4, border: int = 5, n_jobs: int | None = None
    ) -> None:
        self.radius = radius
        self.border = border
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Targets | None = None) -> NonMaxSuppression:
        """Do nothing.

        Parameters
        ----------
        X : sequence of edge maps
            Ignored.
        y : sequence, optional
            Ignored.

        Returns
        -------
        self
        """
        return self

    def transform(self, X: Images) -> NDArray[np.object_]:
        """Thin each map.

        Parameters
        ----------
        X : sequence of array-like of shape (H, W)
            Edge maps of any sizes.

        Returns
        -------
        object ndarray of shape (n_maps,)
            The thinned float32 maps.
        """
        maps = check_edge_maps(X, "X")
        thin = partial(_thin_one, radius=self.radius, border=self.border)
        return object_array(map_jobs(thin, named_items(maps, "X"), self.n_jobs))

    def predict(self, X: Images) -> NDArray[np.object_]:
        """Thin each map, as `transform` does.

        Parameters
        ----------
        X : sequence of array-like of shape (H, W)
            Edge maps of any sizes.

        Returns
        -------
        object ndarray of shape (n_maps,)
            The thinned float32 maps.
        """
        return self.transform(X)

    def score(self, X: Images, y: Targets, sample_weight: None = None) -> float:
        """Return the ODS F-measure of the thinned maps.

        Parameters
        ----------
        X : sequence of array-like of shape (H, W)
            Edge maps of any sizes.
        y : sequence
            The annotations of each image.
        sample_weight : None
            Not supported; a pipeline that routes metadata needs the name.

        Returns
        -------
        float
        """
        if sample_weight is not None:
            raise ValueError("The benchmark weighs pixels equally: omit sample_weight.")
        return float(boundary_scorer(n_jobs=self.n_jobs)(self, X, y))

    def _predict_thinned(self, X: Images) -> NDArray[np.object_]:
        """Return the maps that `boundary_scorer` judges, which it must not thin."""
        return self.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _thin_one(item: NamedItem, radius: int, border: int) -> EdgeMap:
    # A detector's own map of strong texture is mostly bright, and must get through.
    edges = check_edge_map(item.read(), item.name, check_inverted=False)
    if looks_inverted(edges):
        message = f"{item.name} looks inverted. If its edges are dark, pass 1 - map."
        warnings.warn(message, stacklevel=2)
    return non_max_suppression(edges, radius=radius, border=border, check_input=False)

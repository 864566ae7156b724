"""The methods that every edge detector shares."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sedge._checks._images import check_image, refuse_8_bits_in_16
from sedge._checks._sequences import check_images, numbered, object_array
from sedge._imaging._thinning import suppress
from sedge._runtime._parallel import count_threads, map_batch, map_threads
from sedge._runtime._windows import Footprint, Window, split, whole
from sedge._storage._state import StorableMixin
from sedge.metrics._boundary_scorer import boundary_scorer

EdgeMap = NDArray[np.float32]

TILE_SIDE = 512


class BaseEdgeDetector(
    StorableMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Base class of the edge detectors.

    A subclass has an ``n_jobs`` parameter and writes ``fit``. If its map depends on
    the whole image it writes ``_detect``. If it is local it writes ``_detect_window``
    and ``_footprint`` instead, and gets tiles and threads from here.
    """

    n_jobs: int | None

    def _check_image(self, image: ArrayLike, name: str) -> NDArray[Any]:
        """Return the image as `_detect` takes it, or refuse it by name."""
        return check_image(image, name)

    def _check_bit_depth(self, image: NDArray[Any], name: str) -> None:
        """Judge a whole image, which `_check_image` cannot: it also sees chunks."""
        refuse_8_bits_in_16(image, name)

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        """Compute the unthinned map of a checked (H, W, C) image."""
        edges = np.empty(image.shape[:2], np.float32)
        tiles = split(whole(image.shape), TILE_SIDE, count_threads(n_jobs))
        map_threads(lambda at: self._detect_window(image, at, edges[at]), tiles, n_jobs)
        return edges

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        """Compute one window of the unthinned map, on this thread."""
        raise NotImplementedError

    def _footprint(self) -> Footprint | None:
        """Return what a crop needs, or None if the map depends on the whole image."""
        return None

    def _effective_jobs(self) -> int | None:
        return self.n_jobs

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        """Compute the thinned map of a checked image."""
        edges = np.ascontiguousarray(self._detect(image, n_jobs))
        return suppress(edges, float(edges.min()), n_jobs=n_jobs, in_place=True)[0]

    def _detect_named(
        self, image: ArrayLike, name: str, nms: bool, n_jobs: int | None
    ) -> EdgeMap:
        count_threads(n_jobs)
        detect = self._detect_thin if nms else self._detect
        pixels = self._check_image(image, name)
        self._check_bit_depth(pixels, name)
        return detect(pixels, n_jobs)

    def _detect_batch(self, X: Any, *, nms: bool) -> NDArray[np.object_]:
        check_is_fitted(self)
        images = check_images(X)
        n_jobs = self._effective_jobs()
        n_inner, n_outer = (n_jobs, 1) if len(images) == 1 else (1, n_jobs)
        detect = partial(self._detect_only, nms=nms, n_jobs=n_inner)
        return object_array(map_batch(detect, numbered(images), n_outer))

    def _detect_only(
        self, item: tuple[int, Any], nms: bool, n_jobs: int | None
    ) -> EdgeMap:
        index, (image,) = item
        return self._detect_named(image, f"X[{index}]", nms, n_jobs)

    def detect(self, image: ArrayLike, *, nms: bool = False) -> EdgeMap:
        """Find the edges of one image.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C)
            Grey or RGB (not BGR), or the bands that the model was fitted on;
            uint8, uint16, or float in [0, 1].
        nms : bool, default=False
            Thin the edges by non-maximum suppression.

        Returns
        -------
        ndarray of shape (H, W), float32
            Edge strength in [0, 1].
        """
        check_is_fitted(self)
        return self._detect_named(image, "image", nms, self._effective_jobs())

    def predict(self, X: Any) -> NDArray[np.object_]:
        """Find the edges of several images.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, each as `detect` takes it.

        Returns
        -------
        ndarray of shape (n_images,), object
            One unthinned float32 map per image.
        """
        return self._detect_batch(X, nms=False)

    def transform(self, X: Any) -> NDArray[np.object_]:
        """Do the same as `predict`, as a step of a pipeline."""
        return self.predict(X)

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """Return the ODS F-measure of the thinned maps.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, each as `detect` takes it.
        y : sequence of annotations
            Per image, one annotation or a list of them.
        sample_weight : None
            Not supported. Pipelines pass it when metadata routing is on.

        Returns
        -------
        float
            The best F-measure at one threshold for all images.
        """
        if sample_weight is not None:
            raise ValueError("ODS weighs no images. Leave sample_weight as None.")
        scorer = boundary_scorer(n_jobs=self._effective_jobs())
        return float(scorer(self, X, y))

    def _predict_thinned(self, X: Any) -> NDArray[np.object_]:
        """Return the maps that `score` and `boundary_scorer` judge."""
        return self._detect_batch(X, nms=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags

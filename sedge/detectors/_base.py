"""The contract that every edge detector keeps."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sedge._checks._declared import as_raster
from sedge._checks._images import RANGE_SLACK
from sedge._checks._parameters import check_choice
from sedge._checks._raster import Raster
from sedge._checks._sequences import check_images
from sedge._checks._types import EdgeMap, ImageLike, Images, Targets
from sedge._checks._volume import Volume
from sedge._imaging._deferred import tint_lazily
from sedge._imaging._preparation import hidden_pixels, known_weights
from sedge._imaging._thinning import suppress
from sedge._imaging._tint import needs_tint
from sedge._runtime._parallel import count_threads, map_images, map_threads
from sedge._runtime._windows import (
    Footprint,
    Window,
    count_useful_threads,
    split,
    whole,
)
from sedge.detectors._input import ImageInputMixin
from sedge.detectors._traits import Traits
from sedge.detectors._volumes import detect_volume
from sedge.detectors._working_size import check_size, detect_at, working_shape
from sedge.metrics._boundary_scorer import boundary_scorer

# Larger tiles spend less on their margins, and smaller ones stay in the cache.
TILE_SIDE = 512

_ALWAYS_IMMEDIATE = ("n_jobs", "verbose", "level_exposure", "denoise")


class MapTransformerMixin(TransformerMixin, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """For pipeline steps whose output is a sequence of maps, never a table."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept scikit-learn's default output, since maps make no data frame.

        Parameters
        ----------
        transform : "default" or None
            Anything else is refused.

        Returns
        -------
        self
        """
        check_choice(transform, "transform", ("default", None))
        return self


class BaseEdgeDetector(ImageInputMixin, MapTransformerMixin, BaseEstimator):
    """Base class of the edge detectors, yours included.

    It checks, levels and fills every image, and supplies `detect`, `predict`,
    `transform`, `score` and `traits`. A subclass has an ``n_jobs`` parameter, and
    writes ``fit`` and one of these:

    ``_detect(image, n_jobs)``
        Returns the map of a whole image, which is an (H, W, C) array of uint8, uint16
        or floats in [0, 1], with no missing pixels.
    ``_detect_window(image, window, out)`` and ``_footprint()``
        For a local detector, which then gets tiles, threads and Dask. The first writes
        the map of ``image[window]`` into ``out``, and the second returns the
        `Footprint` that this needs.

    Notes
    -----
    A subclass may also define:

    ``_immediate_parameters``
        The names of the parameters that detection reads, which therefore apply at
        once. All others must wait for the next ``fit``, so ``fit`` copies what it needs
        of them into attributes that end in an underscore.
    ``_traits()``
        Returns its `Traits`, if they differ from the defaults.
    ``_check_state()``
        Raises ``ValueError`` if the fitted attributes of a restored model are unsafe.
    ``_added_parameters``
        Maps each parameter that older pickles lack to the value that they should get.
    ``level_exposure``
        A parameter, as in `sedge.StructuredEdgeDetector`.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.detectors import BaseEdgeDetector
    >>> class RowSteps(BaseEdgeDetector):
    ...     def __init__(self, n_jobs=None):
    ...         self.n_jobs = n_jobs
    ...
    ...     def fit(self, X, y=None):
    ...         self.white_ = max(image.max() for image in X)
    ...         return self
    ...
    ...     def _detect(self, image, n_jobs):
    ...         grey = image.mean(axis=2) / self.white_
    ...         return np.abs(np.diff(grey, axis=1, append=grey[:, -1:]))
    >>> image = np.array([[0, 0, 80, 80]], np.uint8)
    >>> RowSteps().fit([image]).detect(image)
    array([[0., 1., 0., 0.]], dtype=float32)
    """

    n_jobs: int | None
    #: None, in a subclass that does not say, lets wrappers pass on every parameter.
    _immediate_parameters: ClassVar[tuple[str, ...] | None] = None
    #: The working size that `load_pretrained` gives to models of this class.
    _shipped_working_size: ClassVar[int | None] = None
    working_size_: int | None = None

    # What a subclass writes.

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        """Compute the unthinned map of a prepared (H, W, C) image."""
        edges = np.empty(image.shape[:2], np.float32)
        n_jobs = count_useful_threads(whole(image.shape), n_jobs)
        tiles = split(whole(image.shape), TILE_SIDE, n_jobs)
        map_threads(lambda at: self._detect_window(image, at, edges[at]), tiles, n_jobs)
        return edges

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        """Compute one window of the unthinned map, on this thread."""
        raise NotImplementedError(
            f"{type(self).__name__} must define _detect, or _detect_window and "
            "_footprint. See sedge.detectors.BaseEdgeDetector."
        )

    def _footprint(self) -> Footprint | None:
        """Return what a crop needs, or None if the map depends on the whole image."""
        return None

    def _for_scale(self, scale: float) -> "BaseEdgeDetector":
        """Return the detector to run on an image that was resized by this factor."""
        return self

    def _tints(self) -> bool:
        """Tell whether a grey photograph is tinted, at the size of detection."""
        return False

    def _traits(self) -> Traits:
        return Traits(
            footprint=self._footprint(),
            oriented=hasattr(self, "detect_oriented"),
            n_bands=getattr(self, "n_channels_in_", None),
            working_size=self.working_size_,
        )

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        """Compute the thinned map of a prepared image."""
        edges = self._detect_checked(image, n_jobs)
        return edges if self._traits().thin else _thinned(edges, n_jobs)

    # The steps that every entry point takes.

    def _prepare(self, image: ImageLike, name: str) -> Raster:
        return super()._prepare(_within_limit(image, name, self.traits, None), name)

    def _prepare_to_shrink(
        self, image: ImageLike, name: str
    ) -> tuple[Raster, tuple[int, int]]:
        """Prepare an image, and return it with its shape at the working size."""
        traits = self.traits
        size = traits.working_size
        prepared = super()._prepare(_within_limit(image, name, traits, size), name)
        return prepared, working_shape(prepared.shape, size)

    def _effective_jobs(self) -> int | None:
        return self.n_jobs

    def _applies_at_once(self, parameter: str) -> bool:
        """Tell whether a parameter, perhaps a nested one, acts without a new fit."""
        immediate = self._immediate_parameters
        return immediate is None or parameter in (*immediate, *_ALWAYS_IMMEDIATE)

    def _detect_checked(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        """Call ``_detect``, and make its map safe for kernels that work in place."""
        edges = np.asarray(self._detect(image, n_jobs), np.float32)
        method = f"{type(self).__name__}._detect"
        if edges.shape != image.shape[:2]:
            raise ValueError(
                f"{method} must return a map of the image's shape, {image.shape[:2]}, "
                f"but returned {edges.shape}."
            )
        if not edges.flags.carray:  # contiguous, aligned and writeable
            edges = edges.copy()
        # sedge's own are held to the range by tests, which spares two serial passes.
        if not type(self).__module__.startswith("sedge."):
            low, high = edges.min(), edges.max()
            if not -RANGE_SLACK <= low <= high <= 1 + RANGE_SLACK:
                raise ValueError(
                    f"{method} must return strengths in [0, 1], but returned values "
                    f"from {low:g} to {high:g}."
                )
        is_view = isinstance(image, np.ndarray) and np.may_share_memory(edges, image)
        return edges.copy() if is_view else edges

    def _detect_at(
        self,
        shape: tuple[int, int],
        image: NDArray[Any],
        n_jobs: int | None,
        *,
        nms: bool,
    ) -> EdgeMap:
        """Detect in a prepared image at any shape, and give a map of its own."""
        if shape == image.shape[:2]:
            if self._tints() and needs_tint(image):
                image = tint_lazily(image)
            return (self._detect_thin if nms else self._detect_checked)(image, n_jobs)

        def detect(resized: NDArray[Any]) -> EdgeMap:
            pixels = self._check_image(resized, "image")
            return self._detect_at(shape, pixels, n_jobs, nms=False)

        bands, on_steps = self._fitted_bands(), self._traits().on_steps
        edges = detect_at(shape, detect, image, bands, on_steps, n_jobs)
        return _thinned(edges, n_jobs) if nms else edges

    def _run(
        self, image: ImageLike | Volume, name: str, n_jobs: int | None, *, nms: bool
    ) -> EdgeMap:
        if n_jobs is not None:
            count_threads(n_jobs)  # refuses a bad value before the work starts
        if isinstance(image, Volume):
            return detect_volume(self, image, name, n_jobs, nms=nms)
        # Only here, so a wrapper that resizes gets the sizes that it asks for.
        prepared, shape = self._prepare_to_shrink(image, name)
        edges = self._detect_at(shape, prepared.pixels, n_jobs, nms=nms)
        return clear_missing(edges, prepared)

    def _mark_shipped(self, name: str) -> None:
        """Give a model what `load_pretrained` adds, and a new fit takes away."""
        self.pretrained_ = name  # Wrappers keep such a model through their own fit.
        if self._shipped_working_size is not None:
            self.working_size_ = self._shipped_working_size

    def _run_batch(self, X: Images, *, nms: bool) -> NDArray[np.object_]:
        check_is_fitted(self)
        run = partial(self._run, nms=nms)
        return map_images(run, check_images(X), self._effective_jobs())

    # The public methods.

    @property
    def traits(self) -> Traits:
        """What this fitted detector says about its maps, as `Traits`."""
        if not self.__sklearn_is_fitted__():  # spares building the tags
            check_is_fitted(self)
        return self._traits()

    def detect(self, image: ImageLike | Volume, *, nms: bool = False) -> EdgeMap:
        """Find the edges of one image.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C), Raster or Volume
            Grey or RGB (not BGR), or the bands that the model was fitted on. A masked
            array, a Pillow image and a `sedge.Raster` mean what they declare. A
            `sedge.Volume` is looked at along its three axes.
        nms : bool, default=False
            Thin the edges by non-maximum suppression.

        Returns
        -------
        ndarray of shape (H, W) or (Z, H, W), float32
            Edge strength in [0, 1], and 0 at missing pixels.
        """
        return self._run(image, "image", self._effective_jobs(), nms=nms)

    def predict(self, X: Images) -> NDArray[np.object_]:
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
        return self._run_batch(X, nms=False)

    def transform(self, X: Images) -> NDArray[np.object_]:
        """Do the same as `predict`, as a step of a pipeline."""
        return self.predict(X)

    def score(self, X: Images, y: Targets, sample_weight: None = None) -> float:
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

    def _predict_thinned(self, X: Images) -> NDArray[np.object_]:
        """Return the maps that `score` and `boundary_scorer` judge."""
        return self._run_batch(X, nms=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.working_size_ is not None:
            with self._naming_damage():
                check_size(self.working_size_, "working_size_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def fits_one_tile(shape: tuple[int, ...]) -> bool:
    """Tell whether an image is cut only to give more threads a part of it."""
    return max(shape[:2]) <= TILE_SIDE


def _within_limit(
    image: ImageLike, name: str, traits: Traits, working_size: int | None
) -> ImageLike:
    """Refuse an image that is too large for a detector, even at a working size."""
    if traits.size_limit is not None:
        image = as_raster(image, name)
        traits.size_limit.check(working_shape(image.shape, working_size), name)
    return image


def _thinned(edges: EdgeMap, n_jobs: int | None) -> EdgeMap:
    return suppress(edges, float(edges.min()), n_jobs=n_jobs, in_place=True)[0]


def clear_missing(maps: NDArray[np.float32], prepared: Raster) -> NDArray[np.float32]:
    """Zero, in place, what an (H, W, ...) result says of pixels that are missing."""
    if prepared.is_cut_out and prepared.missing is not None:
        maps[hidden_pixels(prepared)] = 0
    elif prepared.missing is not None:
        weights = known_weights(prepared.missing)
        maps *= np.expand_dims(weights, tuple(range(2, maps.ndim)))
    return maps

"""The transformer from drawings to a table."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from sedge._checks._images import MAX_COLOURS
from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._sequences import NamedItem, check_sequence, named_items
from sedge._checks._types import RandomStateLike
from sedge._imaging._filters import Floats
from sedge._runtime._parallel import count_threads, map_batch
from sedge._sketches._canvas import Drawing, to_canvas
from sedge._sketches._descriptors import N_CELLS, Patches, describe, join_patches
from sedge._sketches._vocabulary import MIN_VARIANCE, Vocabulary, fit_mixture, fit_words
from sedge._storage._state import StorableMixin, check_stored_array
from sedge.curves._curves import Curves

Item = TypeVar("Item")
Result = TypeVar("Result")

# Eitz's 500 for the bag. A word of a Fisher vector makes over a hundred columns.
_DEFAULT_N_WORDS = {"fisher": 64, "bag": 500}
_MAX_WORDS = 4096
# The vocabulary is learned from a sample, so `fit` takes no longer on a larger set.
_MAX_FIT_DRAWINGS = 1000
_N_FIT_PATCHES = 60_000
# Below this, a cell is narrower than a pixel or two of the canvas.
_MIN_PATCH_SIZE = 0.05


class _Settings(NamedTuple):
    """The parameters that `transform` needs, as they were at `fit`."""

    encoding: str
    n_orientations: int
    patch_sizes: tuple[float, ...]
    stretch: float
    power: float


class SketchFeatures(StorableMixin, TransformerMixin, BaseEstimator):
    """Turn drawings into rows of a table, for a linear classifier or for retrieval.

    Each drawing is scaled to a square and described by histograms of stroke orientation
    in patches. `fit` learns a vocabulary of such patches, and `transform` says how a
    drawing uses it: as a bag of features [1]_, or as a Fisher vector [2]_.

    A drawing is an image of any size and dtype, dark on light, light on dark or on
    transparency; an edge map; or `~sedge.curves.Curves`. They may be mixed.

    Parameters
    ----------
    encoding : {"fisher", "bag"}, default="fisher"
        "bag" counts how often each word occurs. "fisher" records how the patches differ
        from their words, and where they lie, which is more accurate and much wider.
    n_words : int or "auto", default="auto"
        Size of the vocabulary. "auto" is 64 for "fisher", and 500 for "bag".
    n_components : int, default=48
        The most principal components of a descriptor that "fisher" keeps. There are
        ``16 * n_orientations`` in all.
    n_orientations : int, default=4
        Number of stroke orientations, from 2 to 16.
    patch_sizes : sequence of float, default=(0.25, 0.45)
        The sides of the patches, as shares of the square's, from 0.05 to 1.
    stretch : float, default=0.5
        At 0 a drawing keeps its proportions, and at 1 it fills the square.
    power : float, default=0.5
        Each feature's magnitude is raised to this power, in (0, 1], which damps
        repeated patterns such as hatching.
    n_jobs : int, optional
        Number of threads, -1 for all.
    random_state : int or RandomState, optional
        Decides the patches that the vocabulary is learned from, and its first words.

    Attributes
    ----------
    means_, variances_ : ndarray of shape (n_words, n_dimensions)
        Each word's Gaussian. For "bag" the dimensions are a descriptor's. For "fisher"
        they are its principal components, and then the patch's row and column.
    weights_ : ndarray of shape (n_words,)
        Each word's prior probability.
    components_ : ndarray of shape (n_components, 16 * n_orientations) or None
        The principal axes of the descriptors; None for "bag".
    descriptor_mean_ : ndarray of shape (16 * n_orientations,) or None
        The origin of those axes.
    settings_ : dict
        The parameters that `transform` uses. A change to any but ``n_jobs`` waits for
        the next `fit`.

    References
    ----------
    .. [1] M. Eitz, J. Hays and M. Alexa, "How Do Humans Sketch Objects?",
       SIGGRAPH, 2012.
    .. [2] R. Schneider and T. Tuytelaars, "Sketch Classification and
       Classification-driven Analysis Using Fisher Vectors", SIGGRAPH Asia, 2014.

    Examples
    --------
    >>> from sedge import SketchFeatures
    >>> from sedge.curves import Curves
    >>> vee = Curves([[(9, 9), (90, 50), (9, 90)]], (99, 99))
    >>> zed = Curves([[(9, 9), (9, 90), (90, 9), (90, 90)]], (99, 99))
    >>> features = SketchFeatures(n_words=8, random_state=0).fit([vee, zed])
    >>> table = features.transform([vee, zed])
    >>> table.shape
    (2, 800)
    >>> query = features.transform([1 - zed.draw()])[0]  # black on white
    >>> int((table @ query).argmax())
    1
    """

    def __init__(
        self,
        encoding: Literal["fisher", "bag"] = "fisher",
        *,
        n_words: int | Literal["auto"] = "auto",
        n_components: int = 48,
        n_orientations: int = 4,
        patch_sizes: Sequence[float] = (0.25, 0.45),
        stretch: float = 0.5,
        power: float = 0.5,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.encoding = encoding
        self.n_words = n_words
        self.n_components = n_components
        self.n_orientations = n_orientations
        self.patch_sizes = patch_sizes
        self.stretch = stretch
        self.power = power
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Iterable[Drawing], y: object = None) -> Self:
        """Learn the vocabulary, from at most 1,000 of the drawings.

        Parameters
        ----------
        X : sequence of images or Curves
            The drawings. An array of shape (n_drawings, H, W) is a stack of grey ones.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        settings = _check_settings(vars(self))
        n_words, n_components = self._check_sizes(settings)
        random = as_random_state(self.random_state)
        patches = _sample_patches(_check_drawings(X), settings, random, self.n_jobs)
        if len(patches.descriptors) < max(n_words, 2):
            raise ValueError(
                f"X has {len(patches.descriptors)} patches with ink, too few for "
                f"{n_words} words. Pass more drawings that are not blank, or lower "
                "n_words."
            )

        seed = random.randint(2**31 - 1)
        if settings.encoding == "bag":
            mean = components = None
            vocabulary = fit_words(patches.descriptors, n_words, seed)
        else:
            mean = patches.descriptors.mean(axis=0)
            components = _principal_axes(patches.descriptors, n_components)
            vocabulary = fit_mixture(_project(patches, mean, components), n_words, seed)
        self.means_, self.variances_, self.weights_ = vocabulary
        self.descriptor_mean_, self.components_ = mean, components
        self.settings_ = settings._asdict()
        return self

    def transform(self, X: Iterable[Drawing]) -> Floats:
        """Describe each drawing by one row.

        Parameters
        ----------
        X : sequence of images or Curves
            The drawings, as in `fit`.

        Returns
        -------
        float32 ndarray of shape (n_drawings, n_features)
            Rows of unit length, so that the product of two is their similarity. A blank
            drawing gives zeros. There are ``n_words`` features for "bag", and
            ``2 * n_words * (n_components + 2)`` for "fisher".
        """
        check_is_fitted(self)
        self._check_state()
        return np.stack(_map_drawings(self._encode, _check_drawings(X), self.n_jobs))

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> NDArray[np.object_]:
        """Name the columns of the table.

        Parameters
        ----------
        input_features : None
            Ignored, since drawings have no columns.

        Returns
        -------
        ndarray of str
            Such as "word3" for "bag". For "fisher", such as "word3_mean_pc0" for a
            principal component, or "word3_width_row" for the position.
        """
        check_is_fitted(self)
        names = [f"word{index}" for index in range(len(self.means_))]
        if self.components_ is not None:
            axes = [f"pc{index}" for index in range(len(self.components_))]
            names = [
                f"{word}_{moment}_{axis}"
                for moment in ("mean", "width")
                for word in names
                for axis in (*axes, "row", "column")
            ]
        return np.array(names, dtype=object)

    def _encode(self, drawing: NamedItem) -> Floats:
        settings = _Settings(**self.settings_)
        vocabulary = Vocabulary(self.means_, self.variances_, self.weights_)
        patches = _find_patches(drawing, settings)
        is_blank = len(patches.descriptors) == 0
        if self.components_ is None or self.descriptor_mean_ is None:
            if is_blank:
                return np.zeros(len(self.means_), np.float32)
            row = vocabulary.histogram(patches.descriptors)
        else:
            if is_blank:
                return np.zeros(2 * self.means_.size, np.float32)
            points = _project(patches, self.descriptor_mean_, self.components_)
            row = vocabulary.fisher_vector(points)
        row = np.copysign(np.abs(row) ** settings.power, row)
        return row / np.linalg.norm(row)

    def _check_sizes(self, settings: _Settings) -> tuple[int, int]:
        """Return the numbers of words and of principal components."""
        is_auto = isinstance(self.n_words, str) and self.n_words == "auto"
        n_words = _DEFAULT_N_WORDS[settings.encoding] if is_auto else self.n_words
        length = N_CELLS**2 * settings.n_orientations
        n_words = check_number(
            n_words, "n_words", integer=True, at_least=1, at_most=_MAX_WORDS
        )
        n_components = check_number(
            self.n_components, "n_components", integer=True, at_least=1
        )
        return n_words, min(n_components, length)

    def _check_state(self) -> None:
        if set(self.settings_) != set(_Settings._fields):
            raise ValueError(f"settings_ must hold {', '.join(_Settings._fields)}")
        settings = _check_settings(self.settings_)
        length = n_dimensions = N_CELLS**2 * settings.n_orientations
        if settings.encoding == "fisher":
            mean, axes = self.descriptor_mean_, self.components_
            check_stored_array(mean, "descriptor_mean_", np.float32, (length,))
            axes = check_stored_array(axes, "components_", np.float32, (None, length))
            n_dimensions = len(axes) + 2
        elif self.components_ is not None or self.descriptor_mean_ is not None:
            raise ValueError("a bag of features has no components_ or descriptor_mean_")
        check_stored_array(self.weights_, "weights_", np.float32, (None,))
        shape = (len(self.weights_), n_dimensions)
        check_stored_array(self.means_, "means_", np.float32, shape)
        check_stored_array(self.variances_, "variances_", np.float32, shape)
        if (self.weights_ <= 0).any() or not np.isclose(self.weights_.sum(), 1, 1e-3):
            raise ValueError("weights_ are not positive with a sum of 1")
        if self.variances_.min() < np.float32(MIN_VARIANCE):
            raise ValueError(f"variances_ are below {MIN_VARIANCE}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _check_settings(values: Mapping[str, Any]) -> _Settings:
    sizes = values["patch_sizes"]
    if not isinstance(sizes, Collection) or len(sizes) == 0:
        raise ValueError(
            f"patch_sizes must be a sequence, such as (0.35,), got {sizes!r}."
        )
    check_size = partial(check_number, at_least=_MIN_PATCH_SIZE, at_most=1)
    n_orientations = values["n_orientations"]
    return _Settings(
        str(check_choice(values["encoding"], "encoding", _DEFAULT_N_WORDS)),
        check_number(
            n_orientations, "n_orientations", integer=True, at_least=2, at_most=16
        ),
        tuple(check_size(size, "Each of patch_sizes") for size in sizes),
        check_number(values["stretch"], "stretch", at_least=0, at_most=1),
        check_number(values["power"], "power", above=0, at_most=1),
    )


def _check_drawings(X: Any) -> list[NamedItem]:
    """Split ``X`` into its drawings, leaving files unread."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    is_one_image = len(shape) == 2 or (len(shape) == 3 and shape[2] <= MAX_COLOURS)
    if is_one_image or isinstance(X, Curves):
        got = f"one array of shape {shape}" if is_one_image else "one Curves"
        raise ValueError(
            f"X must be a sequence of drawings, got {got}. For one drawing pass "
            "[drawing]; for flattened images, X.reshape(-1, height, width)."
        )
    remedy = "For one drawing pass [drawing]. Read files with sedge.io.read_raster."
    return named_items(check_sequence(X, "X", "drawing", remedy), "X")


def _map_drawings(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Share drawings among threads, each of which keeps BLAS from starting more."""
    is_parallel = min(count_threads(n_jobs), len(items)) > 1
    with threadpool_limits(1, user_api="blas") if is_parallel else nullcontext():
        return map_batch(function, items, n_jobs)


def _find_patches(drawing: NamedItem, settings: _Settings) -> Patches:
    canvas = to_canvas(drawing.read(), drawing.name, settings.stretch)
    return describe(canvas, settings.n_orientations, settings.patch_sizes)


def _sample_patches(
    drawings: Sequence[NamedItem],
    settings: _Settings,
    random: np.random.RandomState,
    n_jobs: int | None,
) -> Patches:
    """Take equally many patches from each of a sample of the drawings."""
    chosen = np.sort(random.permutation(len(drawings))[:_MAX_FIT_DRAWINGS])
    seeds = random.randint(2**31 - 1, size=len(chosen))
    tasks = [(drawings[index], seed) for index, seed in zip(chosen, seeds, strict=True)]
    n_patches = math.ceil(_N_FIT_PATCHES / len(chosen))
    sample = partial(_sample_drawing, settings, n_patches)
    return join_patches(_map_drawings(sample, tasks, n_jobs))


def _sample_drawing(
    settings: _Settings, n_patches: int, task: tuple[NamedItem, int]
) -> Patches:
    drawing, seed = task
    descriptors, positions = _find_patches(drawing, settings)
    kept = np.random.RandomState(seed).permutation(len(descriptors))[:n_patches]
    return Patches(descriptors[kept], positions[kept])


def _principal_axes(descriptors: Floats, n_components: int) -> Floats:
    """Return the directions of greatest variance as rows, the greatest first."""
    _, axes = np.linalg.eigh(np.cov(descriptors, rowvar=False))
    return np.ascontiguousarray(axes.T[::-1][:n_components], np.float32)


def _project(patches: Patches, mean: Floats, components: Floats) -> Floats:
    """Return the patches' principal components, followed by their positions.

    With positions among the dimensions, the words divide the canvas between them. That
    does the job of a spatial pyramid without multiplying the columns by five.
    """
    return np.hstack([(patches.descriptors - mean) @ components.T, patches.positions])

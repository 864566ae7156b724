"""Sketch Tokens: a forest that tells which shape of contour runs through a patch."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_number
from sedge._checks._types import EdgeMap, ImageLike, Images, RandomStateLike, Targets
from sedge._forest._nodes import check_trees
from sedge._forest._settings import GrowthSettings, count_features_tried
from sedge._imaging._deferred import check_for_windows
from sedge._imaging._preparation import LevelExposure
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import Footprint, Window, relative, split, whole
from sedge._storage._state import check_stored_array
from sedge.detectors._base import BaseEdgeDetector, clear_missing
from sedge.detectors._patch_forest._augmentation import (
    Augment,
    Augmentation,
    check_augment,
)
from sedge.detectors._patch_forest._fitting import PatchForestMixin
from sedge.detectors._sketch_tokens._channels import (
    PATCH,
    channel_layout,
    count_features,
    weighted_features,
)
from sedge.detectors._sketch_tokens._sampling import TokenSampler, learn_tokens
from sedge.detectors._sketch_tokens._tokens import MAX_TOKENS, TOKEN_SIDE
from sedge.detectors._sketch_tokens._training import (
    FULL_WEIGHT,
    TokenLeaves,
    grow_token_tree,
)
from sedge.detectors._sketch_tokens._votes import (
    MAX_LEAVES,
    TokenForest,
    Voting,
    leaf_strengths,
)
from sedge.detectors._traits import Traits

# Limits well above real use, which keep a mistyped number from exhausting memory.
_MAX_PATCHES = 10_000_000
_MAX_POOLED_PATCHES = 20_000_000
_MAX_MAP_BYTES = 2**32
# The trees draw from a pool that would serve this many without overlap.
_TREES_PER_POOL = 10
# Larger nodes choose their split on a sample, which is faster and varies the trees.
_MAX_SPLIT_SAMPLES = 1024
# The margins of a tile grow with both, and must leave room for it in the pitch.
_MAX_STRIDE = _MAX_SIGMA = 8
# A tile of this side with 150 maps takes 22 MB, which a thread's buffers can keep.
_MAP_TILE_SIDE = 192


class SketchTokensDetector(PatchForestMixin, BaseEdgeDetector):
    """Detect edges and their shapes, after Lim, Zitnick and Dollár [1]_.

    Patches of the annotators' contours are clustered into tokens: lines, bends,
    junctions and parallels. A forest tells from 35 x 35 pixels which token, if any,
    lies at their centre. ``load_pretrained("sketch-tokens")`` gives a fitted one.

    Parameters
    ----------
    n_estimators : int, default=16
        Number of trees.
    n_tokens : int, default=150
        Number of tokens, at most 255.
    n_patches : int, default=1_200_000
        Patches per tree, or fewer if the data offer fewer.
    background_share : float, default=0.65
        Share of the patches that lie more than 2 px from a boundary. Higher
        values lower all strengths.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features are tried at a node, as in scikit-learn.
    max_depth : int, default=64
        Greatest depth of a leaf.
    min_samples_split : int, default=96
        Nodes with fewer patches become leaves.
    min_samples_leaf : int, default=8
        Fewest patches in a leaf.
    min_edge_share : float, default=0.025
        A node in which a smaller share of patches lie on a contour becomes a leaf
        that gives 0. Lower values find fainter edges, more slowly.
    criterion : {"gini", "entropy"}, default="gini"
        Impurity that chooses the splits.
    augment : bool or tuple of str, default=True
        How the training images are varied, as in `StructuredEdgeDetector`.
    colour : bool or "auto", default="auto"
        Whether the first three bands are RGB, as in `StructuredEdgeDetector`.
    depth_channel : int, "auto" or None, default="auto"
        The band that holds depth, as in `StructuredEdgeDetector`.
    n_trees_eval : int, default=8
        Trees that vote for each patch, or all if there are fewer. Neighbouring
        patches ask different ones, so a quarter of the forest uses all of it.
    skip_below : float, default=0.15
        Where the first trees of a patch and its neighbours give less than this
        strength, no more are asked. 0 asks them everywhere.
    stride : int, default=2
        Pixels between patches, at most 8. The maps are linear in between.
    sigma : float, default=0.7
        Standard deviation in pixels of the Gaussian that smooths the maps.
    level_exposure : bool or "auto", default=False
        Stretch the values that each grey or RGB image uses over the whole range, so
        that bit depth, darkness and haze do not matter. The shipped models do. Leave
        it off for calibrated measurements. "auto" spares 8-bit images.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides the tokens, the patches and the splits.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    tokens_ : ndarray of shape (n_tokens, 31, 31), uint8
        Each token's mean patch, the commonest first; `sedge.plot.TokenDisplay` draws
        them. If the contours have too few shapes, the last ones are blank.
    nodes_ : ndarray of shape (n_nodes, 3)
        Feature, threshold and left child; in a leaf, -1, 0 and its index.
    roots_ : ndarray of shape (n_estimators,)
        Index of each tree's first node.
    leaf_sizes_ : ndarray of shape (n_leaves,)
        How many entries each leaf has.
    leaf_tokens_, leaf_weights_ : ndarray of shape (n_entries,)
        The tokens in the leaves, and their probabilities in 255ths.
    band_ranges_ : ndarray of shape (n_channels, 2)
        The range of each band in training.
    colour_ : bool
        Whether the first three bands are RGB.
    depth_channel_ : int or None
        The band whose holes are filled.

    Notes
    -----
    ``n_trees_eval``, ``skip_below``, ``stride``, ``sigma`` and ``n_jobs`` apply at
    prediction time, so they can be changed after ``fit``.

    References
    ----------
    .. [1] J. J. Lim, C. L. Zitnick and P. Dollár, "Sketch Tokens: A Learned Mid-level
       Representation for Contour and Object Detection", CVPR, 2013.

    Examples
    --------
    >>> import sedge
    >>> from skimage import data
    >>> model = sedge.load_pretrained("sketch-tokens")
    >>> model.token_probabilities(data.chelsea()).shape
    (300, 451, 150)
    """

    _immediate_parameters = ("n_trees_eval", "skip_below", "stride", "sigma")
    _added_parameters: ClassVar = {"level_exposure": False, "augment": False}

    def __init__(
        self,
        n_estimators: int = 16,
        *,
        n_tokens: int = 150,
        n_patches: int = 1_200_000,
        background_share: float = 0.65,
        max_features: int | float | str | None = "sqrt",
        max_depth: int = 64,
        min_samples_split: int = 96,
        min_samples_leaf: int = 8,
        min_edge_share: float = 0.025,
        criterion: str = "gini",
        augment: Augment = True,
        colour: bool | str = "auto",
        depth_channel: int | str | None = "auto",
        n_trees_eval: int = 8,
        skip_below: float = 0.15,
        stride: int = 2,
        sigma: float = 0.7,
        level_exposure: LevelExposure = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_tokens = n_tokens
        self.n_patches = n_patches
        self.background_share = background_share
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_edge_share = min_edge_share
        self.criterion = criterion
        self.augment = augment
        self.colour = colour
        self.depth_channel = depth_channel
        self.n_trees_eval = n_trees_eval
        self.skip_below = skip_below
        self.stride = stride
        self.sigma = sigma
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Images, y: Targets) -> Self:
        """Learn the tokens, and grow the forest.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, with the same bands. They are read as needed, not kept.
        y : sequence of annotations
            Per image, a label map, `Regions` or `Boundaries`, or a list of them
            with one per annotator.

        Returns
        -------
        self
        """
        seed, tree_seeds = self._draw_seeds(self.n_estimators)
        n_tokens = check_number(
            self.n_tokens, "n_tokens", integer=True, above=0, at_most=MAX_TOKENS
        )
        n_patches = check_number(
            self.n_patches, "n_patches", integer=True, above=0, at_most=_MAX_PATCHES
        )
        share = check_number(
            self.background_share, "background_share", at_least=0.01, at_most=0.99
        )
        check_number(self.min_edge_share, "min_edge_share", at_least=0, at_most=0.5)
        if self.min_edge_share > (1 - share) / 2:
            raise ValueError(
                f"With background_share={share:g}, min_edge_share="
                f"{self.min_edge_share:g} would stop the trees near their roots. Lower "
                f"it to {(1 - share) / 2:g} or less."
            )
        changes = check_augment(self.augment)
        self._voting()

        training = self._training_set(self._training_data(X, y), seed)
        n_features = count_features(training.bands)
        settings = GrowthSettings(
            max_features=count_features_tried(self.max_features, n_features),
            max_depth=self.max_depth,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
            criterion=self.criterion,
            n_classes=n_tokens + 1,
            blank=n_tokens,
            min_share=self.min_edge_share,
            max_split_samples=_MAX_SPLIT_SAMPLES,
        )

        augmentation = Augmentation(changes, training.bands)
        means, pictures = learn_tokens(training, augmentation, n_tokens)
        sampler = TokenSampler(training, augmentation, means, share, n_patches)
        pool = sampler.draw(min(_TREES_PER_POOL * n_patches, _MAX_POOLED_PATCHES))
        n_channels = channel_layout(training.bands).n_channels
        grow = partial(
            grow_token_tree,
            data=sampler.store.data,
            offsets=PATCH.offsets(n_channels, sampler.store.strides),
            features=weighted_features(n_channels),
            pool=pool,
            n_patches=n_patches,
            background_share=share,
            settings=settings,
        )
        trees = self._grow_trees(grow, tree_seeds)
        if all(len(tree.nodes) == 1 for tree in trees):
            raise ValueError(
                f"No tree found a split among {len(pool.contour)} patches on contours. "
                "Label more, or lower min_samples_split and min_samples_leaf. Check "
                "that the images are not blank, and that n_patches is not tiny."
            )
        leaves = self._keep_trees(trees, training, MAX_LEAVES)
        self.leaf_sizes_, self.leaf_tokens_, self.leaf_weights_ = leaves
        self.tokens_ = pictures
        return self

    def token_probabilities(
        self, image: ImageLike, tokens: ArrayLike | None = None
    ) -> NDArray[np.float32]:
        """Map the probability of each token, as features for other tasks.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C)
            As `detect` takes it.
        tokens : sequence of int, optional
            Indices into ``tokens_``. By default all, if their maps fit in 4 GiB.

        Returns
        -------
        ndarray of shape (H, W, n_tokens), float32
            The maps of all tokens add up to that of `detect`. The rest is the
            probability of the background.
        """
        prepared = self._prepare(image, "image")
        pixels = prepared.pixels
        forest, voting = self._forest(), self._voting()
        chosen = _check_tokens(tokens, forest.n_tokens)
        shape = (*pixels.shape[:2], len(chosen))
        if 4 * np.prod(shape, dtype=float) > _MAX_MAP_BYTES:
            raise ValueError(
                f"Maps of shape {shape} would take more than {_MAX_MAP_BYTES >> 30} "
                "GiB. Pass fewer tokens, such as tokens=range(10), or crop the image."
            )
        maps = np.empty(shape, np.float32)
        map_threads(
            lambda tile: forest.detect(pixels, tile, voting, maps[tile], chosen),
            split(whole(shape), _MAP_TILE_SIDE),
            self.n_jobs,
        )
        return clear_missing(maps, prepared)

    @property
    def n_features_(self) -> int:
        """Number of features of a patch, which is 21,350 for RGB."""
        return count_features(self._bands())

    def _voting(self) -> Voting:
        return Voting(
            check_number(self.n_trees_eval, "n_trees_eval", integer=True, at_least=1),
            check_number(self.skip_below, "skip_below", at_least=0, at_most=1),
            check_number(
                self.stride, "stride", integer=True, at_least=1, at_most=_MAX_STRIDE
            ),
            check_number(self.sigma, "sigma", at_least=0, at_most=_MAX_SIGMA),
        )

    def _check_state(self) -> None:
        sizes, tokens, weights = self.leaf_sizes_, self.leaf_tokens_, self.leaf_weights_
        side = TOKEN_SIDE
        check_stored_array(self.tokens_, "tokens_", np.uint8, (None, side, side))
        check_stored_array(sizes, "leaf_sizes_", np.uint8, (None,))
        check_stored_array(tokens, "leaf_tokens_", np.uint8, (int(sizes.sum()),))
        check_stored_array(weights, "leaf_weights_", np.uint8, tokens.shape)
        if (
            not 0 < len(sizes) <= MAX_LEAVES
            or not tokens.max(initial=0) < len(self.tokens_) <= MAX_TOKENS
            or leaf_strengths(sizes, weights).max() > FULL_WEIGHT
        ):
            raise ValueError("its leaves are out of range")
        check_trees(self.nodes_, self.roots_, self.n_features_, len(sizes))

    def _forest(self) -> TokenForest:
        return self._derived(self._compile)

    def _compile(self) -> TokenForest:
        leaves = TokenLeaves(self.leaf_sizes_, self.leaf_tokens_, self.leaf_weights_)
        return TokenForest(
            self.nodes_, self.roots_, leaves, len(self.tokens_), self._bands()
        )

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        return check_for_windows(self._forest().bands, image, name)

    def _traits(self) -> Traits:
        # Its maps are brighter than the other detectors', so regions need a higher cut.
        return super()._traits()._replace(cut_height=0.45)

    def _footprint(self) -> Footprint:
        return self._voting().footprint

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        forest, voting = self._forest(), self._voting()
        for tile in split(window, voting.max_tile_side):
            forest.detect(image, tile, voting, out[*relative(tile, window), None])


def _check_tokens(tokens: ArrayLike | None, n_tokens: int) -> NDArray[np.intp]:
    chosen = np.arange(n_tokens) if tokens is None else np.asarray(tokens)
    if (
        chosen.ndim != 1
        or chosen.dtype.kind not in "iu"
        or not len(chosen)
        or not 0 <= chosen.min() <= chosen.max() < n_tokens
    ):
        raise ValueError(
            f"tokens must be a sequence of indices from 0 to {n_tokens - 1}, such as "
            f"[0, 1], got {tokens!r}."
        )
    return chosen.astype(np.intp)

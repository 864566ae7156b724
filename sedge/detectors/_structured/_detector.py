"""Structured Edges: a forest that maps image patches to segmentation masks."""

import math
from functools import lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_choice, check_number
from sedge._checks._types import Images, Targets
from sedge._forest._growing import (
    MAX_TREES,
    CompiledTrees,
    check_trees,
    count_features_tried,
    draw_seeds,
    grow_forest,
    join_trees,
    structured_settings,
)
from sedge._imaging._band_learning import learn_bands
from sedge._imaging._bands import Bands
from sedge._imaging._deferred import check_for_windows
from sedge._imaging._preparation import LevelExposure
from sedge._runtime._parallel import count_threads
from sedge._runtime._windows import (
    Footprint,
    Window,
    aligned_empty,
    relative,
    scratch,
    split,
)
from sedge._storage._state import check_stored_array
from sedge.detectors._base import BaseEdgeDetector, EdgeMap
from sedge.detectors._input import FittedBandsMixin
from sedge.detectors._structured._channels import (
    CHANNEL_REACH,
    PATCH_CELLS,
    PITCH,
    channel_strides,
    compute_channels,
    count_channels,
    count_features,
    feature_offsets,
)
from sedge.detectors._structured._sampling import PatchSampler
from sedge.detectors._structured._training import (
    BLANK,
    TreeTask,
    grow_edge_tree,
    share_masks,
)
from sedge.detectors._structured._votes import (
    FULL_WEIGHT,
    MASK_SIDE,
    MAX_MASKS,
    MAX_VOTING_TREES,
    Grid,
    leaf_codes,
    vote,
)

_MAX_SHARPEN = 8
_MAX_TOTAL_PATCHES = 200_000_000
_MAX_TILE_SIDE = 2 * (PITCH - PATCH_CELLS) - MASK_SIDE


class StructuredEdgeDetector(FittedBandsMixin, BaseEdgeDetector):
    """Detect edges with a structured forest, after Dollár and Zitnick [1]_.

    Each tree maps a 32 x 32 patch to the 16 x 16 segmentation at its centre, and the
    borders of overlapping masks are averaged. `load_pretrained` gives a fitted one.

    Parameters
    ----------
    n_estimators : int, default=8
        Number of trees.
    n_patches : int, default=1_000_000
        Patches per tree, half of them within 8 px of a boundary, drawn evenly over
        images and annotators. A tree takes at most half of what an annotation
        offers, so small data sets give fewer.
    feature_fraction : float, default=0.25
        Share of the features that each tree may use.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many of a tree's features are tried at a node, as in scikit-learn.
    max_depth : int, default=64
        Greatest depth of a leaf.
    min_samples_split : int, default=16
        Nodes with fewer patches become leaves.
    min_samples_leaf : int, default=8
        Fewest patches in a leaf.
    min_edge_share : float, default=0.2
        A node in which a smaller share of patches hold an edge becomes a leaf, and a
        leaf with less than twice this share casts no vote. Lower values find fainter
        edges, more slowly.
    criterion : {"gini", "entropy"}, default="gini"
        Impurity that chooses the splits.
    n_classes : int, default=2
        Classes into which each node's masks are grouped, at most 32.
    discretize : {"signs", "kmeans"}, default="signs"
        Group by the signs of the top principal components, or by k-means on five.
    colour : bool or "auto", default="auto"
        Whether the first three bands are RGB. "auto" says so of 3 or 4 bands. Other
        bands get channels of their own.
    depth_channel : int, "auto" or None, default="auto"
        The band that holds depth. Its zeros and NaNs are holes, which are filled.
        "auto" takes the band that the images declare as depth, if any.
    sharpen : int, default=2
        How many pixels a mask's borders may move to fit the image's colours. It has
        no effect unless ``step_edges_`` is true.
    n_trees_eval : int, default=4
        Trees that vote for each patch, or all if there are fewer.
    stride : {2, 4, 6, 8}, default=2
        Pixels between patches.
    level_exposure : bool or "auto", default=False
        Stretch the values that each grey or RGB image uses over the whole range, so
        that bit depth, darkness and haze do not matter. The shipped models do. Leave
        it off for calibrated measurements. "auto" spares 8-bit images.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides the patches, the features and the splits.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    nodes_ : ndarray of shape (n_nodes, 3)
        Feature, threshold and left child; in a leaf, -1, 0 and the leaf's index.
    roots_ : ndarray of shape (n_estimators,)
        Index of each tree's first node.
    leaf_masks_ : ndarray of shape (n_leaves,)
        Index of each leaf's mask.
    leaf_weights_ : ndarray of shape (n_leaves,)
        Weight of each leaf's vote, from 0 to 63.
    masks_ : ndarray of shape (n_masks, 2, 16)
        Two bit planes that number up to four segments, a row to a word.
    step_edges_ : bool
        False if the boundaries in training were thin lines, such as cracks or
        membranes. Sharpening would split each into its two sides, so it is skipped.
    band_ranges_ : ndarray of shape (n_channels, 2)
        The range of each band in training.
    colour_ : bool
        Whether the first three bands are RGB.
    depth_channel_ : int or None
        The band whose holes are filled.
    input_ : dict
        The dtype, range and no-data value of the training images, and the levels that
        they reached. An image at another bit depth or unit is converted or refused.

    Notes
    -----
    ``sharpen``, ``n_trees_eval``, ``stride``, ``level_exposure`` and ``n_jobs`` apply
    at once, so they can be changed after ``fit``.

    References
    ----------
    .. [1] P. Dollár and C. L. Zitnick, "Fast Edge Detection Using Structured
       Forests", IEEE TPAMI, 2015.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import StructuredEdgeDetector
    >>> labels = np.zeros((64, 64), int)
    >>> labels[:, 32:] = 1
    >>> image = 0.2 + 0.6 * labels
    >>> model = StructuredEdgeDetector(random_state=0).fit([image], [labels])
    >>> int(model.detect(image)[20].argmax())
    31
    """

    _immediate_parameters = ("sharpen", "n_trees_eval", "stride")
    _added_parameters: ClassVar = {"level_exposure": False}

    def __init__(
        self,
        n_estimators: int = 8,
        *,
        n_patches: int = 1_000_000,
        feature_fraction: float = 0.25,
        max_features: int | float | str | None = "sqrt",
        max_depth: int = 64,
        min_samples_split: int = 16,
        min_samples_leaf: int = 8,
        min_edge_share: float = 0.2,
        criterion: str = "gini",
        n_classes: int = 2,
        discretize: str = "signs",
        colour: bool | str = "auto",
        depth_channel: int | str | None = "auto",
        sharpen: int = 2,
        n_trees_eval: int = 4,
        stride: int = 2,
        level_exposure: LevelExposure = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_patches = n_patches
        self.feature_fraction = feature_fraction
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_edge_share = min_edge_share
        self.criterion = criterion
        self.n_classes = n_classes
        self.discretize = discretize
        self.colour = colour
        self.depth_channel = depth_channel
        self.sharpen = sharpen
        self.n_trees_eval = n_trees_eval
        self.stride = stride
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Images, y: Targets) -> Self:
        """Grow the forest.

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
        n_trees = check_number(
            self.n_estimators, "n_estimators", integer=True, above=0, at_most=MAX_TREES
        )
        most = _MAX_TOTAL_PATCHES // n_trees
        check_number(self.n_patches, "n_patches", integer=True, above=1, at_most=most)
        check_number(self.feature_fraction, "feature_fraction", above=0, at_most=1)
        check_number(self.min_edge_share, "min_edge_share", at_least=0, at_most=0.5)
        self._check_detection_parameters()
        count_threads(self.n_jobs)
        seed, *tree_seeds = draw_seeds(self.random_state, n_trees + 1)
        images, y, rules = self._training_data(X, y)
        bands, shapes = learn_bands(images, self.colour, rules.depth)
        n_features = count_features(bands)
        n_seen = math.ceil(self.feature_fraction * n_features)
        settings = structured_settings(
            self,
            max_features=count_features_tried(self.max_features, n_seen),
            max_depth=self.max_depth,
            blank=BLANK,
            min_share=self.min_edge_share,
        )

        sampler = PatchSampler(shapes, bands, n_trees, self.n_patches, seed)
        drawn = sampler.draw(images, y, self.n_jobs, self.verbose)
        if not all(any(len(piece.edged) for piece in pieces) for pieces in drawn):
            raise ValueError(
                "y has no boundary to learn from: no patch drawn holds two regions of "
                "more than 5 pixels. Check that the labels are not empty or all "
                "ignored, and that n_patches is not tiny."
            )
        random = np.random.default_rng(seed)
        tasks = [
            TreeTask(pieces, random.permutation(n_features)[:n_seen], tree_seed)
            for pieces, tree_seed in zip(drawn, tree_seeds, strict=True)
        ]
        grow = partial(
            grow_edge_tree,
            data=sampler.data,
            offsets=feature_offsets(count_channels(bands), sampler.channels.strides),
            settings=settings,
            min_leaf_share=2 * self.min_edge_share,
        )
        nodes, masks, weights = zip(
            *grow_forest(grow, tasks, self.n_jobs, self.verbose), strict=True
        )
        if not any(map(np.any, weights)):
            raise ValueError(
                "No leaf is sure enough of an edge to vote. Lower min_edge_share, or "
                "check that the labels follow something visible in the images."
            )
        if sum(map(len, masks)) > MAX_MASKS:
            raise ValueError(
                f"The forest has more than {MAX_MASKS:,} leaves. Lower n_estimators or "
                "raise min_samples_split."
            )
        self.nodes_, self.roots_ = join_trees(nodes, [len(each) for each in masks])
        self.masks_, self.leaf_masks_ = share_masks(np.concatenate(masks))
        self.leaf_weights_ = np.concatenate(weights)
        self.step_edges_ = sampler.boundaries_are_steps()
        self._set_bands(bands)
        self._remember(rules)
        return self

    @property
    def n_features_(self) -> int:
        """Number of features of a patch."""
        return count_features(self._bands())

    def _check_detection_parameters(self) -> None:
        for name, least, most in [
            ("sharpen", 0, _MAX_SHARPEN),
            ("n_trees_eval", 1, MAX_VOTING_TREES),
            ("stride", 1, MASK_SIDE // 2),
        ]:
            value = getattr(self, name)
            check_number(value, name, integer=True, at_least=least, at_most=most)
        check_choice(self.stride, "stride", (2, 4, 6, 8))

    def _check_state(self) -> None:
        masks, indices, weights = self.masks_, self.leaf_masks_, self.leaf_weights_
        check_stored_array(masks, "masks_", np.uint16, (None, 2, MASK_SIDE))
        check_stored_array(indices, "leaf_masks_", np.int32, (None,))
        check_stored_array(weights, "leaf_weights_", np.uint8, indices.shape)
        if not 0 <= indices.min() <= indices.max() < len(masks) <= MAX_MASKS:
            raise ValueError("a mask index is out of range")
        if weights.max() > FULL_WEIGHT:
            raise ValueError("a leaf's weight is out of range")
        check_choice(self.step_edges_, "step_edges_", (True, False))
        check_trees(self.nodes_, self.roots_, self.n_features_, len(indices))

    def _compiled(self) -> tuple[CompiledTrees, NDArray[np.uint16], Bands]:
        return self._derived(self._compile)

    def _compile(self) -> tuple[CompiledTrees, NDArray[np.uint16], Bands]:
        bands = self._bands()
        n_channels = count_channels(bands)
        offsets = feature_offsets(n_channels, channel_strides(n_channels))
        codes = leaf_codes(self.masks_, self.leaf_masks_, self.leaf_weights_)
        trees = CompiledTrees(self.nodes_, self.roots_, offsets, codes)
        masks = aligned_empty(self.masks_.shape, np.uint16)
        masks[...] = self.masks_
        return trees, masks, bands

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        self._check_detection_parameters()
        return check_for_windows(self._compiled()[2], image, name)

    def _footprint(self) -> Footprint:
        self._check_detection_parameters()
        return Footprint(MASK_SIDE // 2 + PATCH_CELLS + CHANNEL_REACH, 2 * self.stride)

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        for tile in split(window, _MAX_TILE_SIDE):
            self._detect_tile(image, tile, out[relative(tile, window)])

    def _detect_tile(self, image: NDArray[Any], tile: Window, out: EdgeMap) -> None:
        trees, masks, bands = self._compiled()
        stride, sharpen = int(self.stride), int(self.sharpen * self.step_edges_)
        grid = Grid.covering(tile, image.shape, stride)
        seen = grid.surroundings(PATCH_CELLS)
        channels, guide = compute_channels(image, bands, seen, with_guide=sharpen > 0)

        addresses, slots = _chessboard(
            len(grid.rows),
            len(grid.columns),
            (grid.rows[0] + grid.columns[0]) // stride % 2,
            stride // 2 * channels.strides[0],
            stride // 2,
        )
        n_voting = min(int(self.n_trees_eval), len(trees.roots))
        leaves = scratch("leaves", (2, n_voting, addresses.shape[1]), np.int32)
        for colour in range(2):
            voters = np.arange(colour * n_voting, (colour + 1) * n_voting)
            voters %= len(trees.roots)
            trees.descend(channels, addresses[colour], voters, leaves[colour])

        guide = guide[:, *relative(grid.surroundings(MASK_SIDE // 2), seen)]
        vote(leaves, slots, grid, masks, guide, sharpen, tile, out)


@lru_cache(maxsize=32)
def _chessboard(
    n_rows: int, n_columns: int, first_colour: int, down: int, across: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """List the addresses of a grid's patches by colour, and each patch's slot."""
    rows, columns = np.ogrid[:n_rows, :n_columns]
    # With an odd pitch, colours alternate along the flattened grid.
    slots = first_colour + rows * (n_columns | 1) + columns
    addresses = np.zeros((slots[-1, -1] + 2) // 2 * 2, np.int64)
    addresses[slots] = rows * down + columns * across
    return addresses.reshape(-1, 2).T.copy(), slots.T.astype(np.int32, order="C")

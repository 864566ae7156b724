"""Structured Edges: a forest that maps image patches to segmentation masks."""

import warnings
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sedge._checks._parameters import check_choice
from sedge._checks._types import EdgeMap, Images, RandomStateLike, Targets
from sedge._forest._growing import draw_seeds
from sedge._forest._nodes import check_trees
from sedge._imaging._deferred import check_for_windows
from sedge._imaging._preparation import LevelExposure
from sedge._runtime._windows import Footprint, Window, count_useful_threads, whole
from sedge._storage._state import check_stored_array
from sedge.detectors._base import BaseEdgeDetector, fits_one_tile
from sedge.detectors._multiscale import detect_resized, scaled_footprint
from sedge.detectors._patch_forest._augmentation import Augment
from sedge.detectors._patch_forest._training_set import TrainingSet
from sedge.detectors._structured._channels import PATCH, name_channels
from sedge.detectors._structured._fitting import EdgeTreesMixin
from sedge.detectors._structured._forest import EdgeForest
from sedge.detectors._structured._trials import (
    PILOT_PATCHES,
    PILOT_TREES,
    SCALES,
    Choice,
    Detect,
    choose_by_trial,
)
from sedge.detectors._structured._votes import FULL_WEIGHT, MASK_SIDE, MAX_MASKS
from sedge.detectors._structured._voting import Voting, check_voting
from sedge.detectors._traits import Traits

# What a trial sharpens by if ``sharpen`` is 0, since that may be changed after ``fit``.
_USUAL_SHARPEN = 2


class StructuredEdgeDetector(EdgeTreesMixin, BaseEdgeDetector):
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
    augment : bool or tuple of str, default=True
        How the training images are varied, so that the model carries over to others.
        True means ``("turn", "mirror", "scale", "gain", "noise")``, which suit any
        sensor. Leave out the first two if the direction of an edge matters. "degrade"
        adds the faults of photographs: heavy noise, JPEG and grey.
    scale : {"auto", 0.125, 0.25, 0.5, 1, 2}, default="auto"
        The factor by which images are resized before the forest sees them. Maps have
        the image's own size. "auto" tries small forests on held-out labels, and leaves
        1 only for a clear gain, as with edges that are much wider than a pixel.
    colour : bool or "auto", default="auto"
        Whether the first three bands are RGB. "auto" says so of 3 or 4 bands. Other
        bands get channels of their own.
    depth_channel : int, "auto" or None, default="auto"
        The band that holds depth. Its zeros and NaNs are holes, which are filled.
        "auto" takes the band that the images declare as depth, if any.
    sharpen : int, default=2
        How many pixels a mask's borders may move to fit the image's colours. It has
        no effect unless ``step_edges_`` is true.
    n_trees_eval : float, default=4
        Trees that vote for each patch, or all if there are fewer. A multiple of 1/4:
        at 1.25, one patch in four asks a second tree. A ``stride`` over 4 rounds it up.
    n_tree_groups : {"auto", 2, 4, 8, 16}, default="auto"
        Groups of ``n_trees_eval`` trees that take turns from patch to patch. More
        groups are more accurate at the same cost. "auto" takes as many as there are
        trees for.
    stride : {2, 4, 6, 8}, default=2
        Pixels between patches.
    enlarged_stride : {2, 4, 6, 8}, default=4
        The least ``stride`` in an image that `Multiscale` has enlarged twice or more.
    level_exposure : bool or "auto", default=False
        Stretch the values that each grey or RGB image uses over the whole range, so
        that bit depth, darkness and haze do not matter. The shipped models do. Leave
        it off for calibrated measurements. "auto" spares 8-bit images.
    denoise : bool, default=False
        Smooth a grey or RGB photograph as much as its measured noise, or the blocks of
        heavy JPEG, call for. A clean one stays as it is. The shipped models do.
    tint : bool, default=False
        For a model fitted on RGB: paint the texture of a grey photograph as colour, as
        "se" does. Colour images, and drawings with a few shades, stay as they are.
        So does every image for a model that was fitted on grey ones.
    warm_start : bool, default=False
        Keep the fitted trees, and let ``fit`` add to them until there are
        ``n_estimators``. The new trees may learn from other images with the same bands.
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
    voting_order_ : ndarray of shape (n_estimators,) or None
        The order in which trees join the groups that vote. After a warm start, old and
        new trees alternate in it in proportion to their numbers.
    leaf_masks_ : ndarray of shape (n_leaves,)
        Index of each leaf's mask.
    leaf_weights_ : ndarray of shape (n_leaves,)
        Weight of each leaf's vote, from 0 to 63.
    masks_ : ndarray of shape (n_masks, 2, 16)
        Two bit planes that number up to four segments, a row to a word.
    feature_gains_ : ndarray of shape (n_features,) or None
        The share of its tree's impurity that each feature removed, summed over the
        trees. None in a model that was stored without it.
    scale_ : float
        The scale that the forest works at.
    step_edges_ : bool
        False if sharpening lowered the score on held-out labels, and so is skipped. It
        splits thin lines, such as cracks or membranes, into their two sides.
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
    The parameters from ``sharpen`` to ``tint``, and ``n_jobs``, apply at once, so
    they can be changed after ``fit``.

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

    _immediate_parameters = (
        "sharpen",
        "n_trees_eval",
        "n_tree_groups",
        "stride",
        "enlarged_stride",
        "tint",
    )
    _added_parameters: ClassVar = {
        "n_tree_groups": 2,
        "enlarged_stride": 2,
        "level_exposure": False,
        "denoise": False,
        "tint": False,
        "warm_start": False,
        "augment": False,
        "scale": 1,
    }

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
        augment: Augment = True,
        scale: float | Literal["auto"] = "auto",
        colour: bool | str = "auto",
        depth_channel: int | str | None = "auto",
        sharpen: int = 2,
        n_trees_eval: float = 4,
        n_tree_groups: int | Literal["auto"] = "auto",
        stride: int = 2,
        enlarged_stride: int = 4,
        level_exposure: LevelExposure = False,
        denoise: bool = False,
        tint: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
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
        self.augment = augment
        self.scale = scale
        self.colour = colour
        self.depth_channel = depth_channel
        self.sharpen = sharpen
        self.n_trees_eval = n_trees_eval
        self.n_tree_groups = n_tree_groups
        self.stride = stride
        self.enlarged_stride = enlarged_stride
        self.level_exposure = level_exposure
        self.denoise = denoise
        self.tint = tint
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Images, y: Targets, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, with the same bands. They are read as needed, not kept.
        y : sequence of annotations
            Per image, a label map, `Regions` or `Boundaries`, or a list of them
            with one per annotator.
        sample_weight : array-like of shape (n_images,), optional
            Images give patches in proportion to their weights. One of weight 0 is left
            out, as if it were not in ``X``.

        Returns
        -------
        self
        """
        seed, tree_seeds = self._draw_seeds(self.n_estimators)
        n_kept = self._count_kept_trees(len(tree_seeds))
        self._check_sampling(n_new_trees=len(tree_seeds) - n_kept)
        scale = self._given_scale(is_warm=n_kept > 0)
        self._voting()
        if n_kept == len(tree_seeds):
            warnings.warn(
                f"With warm_start=True and {n_kept} trees fitted, this fit adds none. "
                "Raise n_estimators.",
                stacklevel=2,
            )
            return self
        if n_kept:  # the first seed would draw the same patches again
            seed = tree_seeds[n_kept - 1]

        training = self._weighted_training_set(X, y, sample_weight, seed, n_kept > 0)
        self._tints_for(len(training.bands), training.bands.colour)
        choice = choose_by_trial(training, self._fit_pilot, scale)
        self._fit_forest(training, tree_seeds[n_kept:], choice, is_warm=n_kept > 0)
        return self

    def _fit_pilot(self, training: TrainingSet, scale: float) -> Detect:
        """Fit a small forest with these settings, for a trial."""
        pilot = clone(self).set_params(
            n_patches=min(self.n_patches, PILOT_PATCHES),
            n_trees_eval=PILOT_TREES // 2,
            stride=2,
            augment=False,
            verbose=False,
        )
        seeds = draw_seeds(training.seed % 2**32, min(self.n_estimators, PILOT_TREES))
        pilot._fit_forest(training, seeds, Choice(scale, sharpens=True), is_warm=False)

        def detect(image: NDArray[Any], sharpens: bool) -> EdgeMap:
            pilot.sharpen = (self.sharpen or _USUAL_SHARPEN) if sharpens else 0
            return pilot._detect_thin(image, self.n_jobs)

        return detect

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the impurity that the splits removed.

        For a model without ``feature_gains_``, such as a shipped one, it is estimated
        from the number of leaves below each split.
        """
        check_is_fitted(self)
        self._check_state()
        gains = self._gains()
        return gains / gains.sum() if gains.any() else gains

    def channel_importances(self) -> dict[str, NDArray[np.float64]]:
        """Say where in a patch, and in which channel, the important features lie.

        Returns
        -------
        dict
            For each channel's name, a 16 x 16 map of the patch in cells of 2 x 2
            pixels. A feature that compares two cells gives half to each. All maps
            together add up to 1. `sedge.plot.ImportanceDisplay` draws them.
        """
        maps = PATCH.sum_by_position(self.feature_importances_)
        return dict(zip(name_channels(self._bands()), maps, strict=True))

    def _voting(self) -> Voting:
        """Check the parameters that apply at prediction time."""
        return check_voting(
            self.sharpen,
            self.n_trees_eval,
            self.stride,
            self.enlarged_stride,
            self.n_tree_groups,
            len(getattr(self, "roots_", ())),  # `fit` calls this before there are trees
        )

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
        check_choice(self.scale_, "scale_", SCALES)
        check_trees(self.nodes_, self.roots_, self.n_features_, len(indices))
        order = check_stored_array(
            self._voting_order(), "voting_order_", np.int32, (None,)
        )
        if not np.array_equal(np.sort(order), np.arange(len(self.roots_))):
            raise ValueError("voting_order_ does not name each tree once")
        if self.feature_gains_ is not None:
            shape = (self.n_features_,)
            check_stored_array(self.feature_gains_, "feature_gains_", np.float32, shape)

    def _forest(self) -> EdgeForest:
        return self._derived(self._compile)

    def _compile(self) -> EdgeForest:
        return EdgeForest(
            self.nodes_,
            self.roots_[self._voting_order()],
            self.masks_,
            self.leaf_masks_,
            self.leaf_weights_,
            self._bands(),
        )

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        return check_for_windows(self._forest().bands, image, name)

    def _tints(self) -> bool:
        return self._tints_for(self.n_channels_in_, self.colour_)

    def _tints_for(self, n_bands: int, colour: bool) -> bool:
        # A model that learned from grey images misses no colour in them.
        if not check_choice(self.tint, "tint", (True, False)) or n_bands == 1:
            return False
        if not colour or n_bands != 3:
            raise ValueError(
                "tint is for a model that is fitted on RGB alone, but this one has "
                "other bands. Set it to False."
            )
        return True

    def _traits(self) -> Traits:
        traits = super()._traits()
        return traits if self.step_edges_ else traits._replace(on_steps=False)

    def _for_scale(self, scale: float) -> Self:
        if scale < 2 or self._voting().stride >= self.enlarged_stride:
            return self
        return self._with(stride=int(self.enlarged_stride))

    def _footprint(self) -> Footprint:
        footprint = self._voting().footprint
        if self.scale_ == 1:
            return footprint
        return scaled_footprint(footprint, Fraction(self.scale_))

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        if self.scale_ != 1 or not fits_one_tile(image.shape):
            return super()._detect(image, n_jobs)
        window, edges = whole(image.shape), np.empty(image.shape[:2], np.float32)
        self._detect_unscaled(
            image, window, edges, count_useful_threads(window, n_jobs)
        )
        return edges

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        if self.scale_ == 1:
            self._detect_unscaled(image, window, out)
        else:
            footprint, scale = self._voting().footprint, Fraction(self.scale_)
            detect_resized(self._detect_unscaled, footprint, image, scale, window, out)

    def _detect_unscaled(
        self, image: NDArray[Any], window: Window, out: EdgeMap, n_threads: int = 1
    ) -> None:
        voting = self._voting()
        if not self.step_edges_:
            voting = voting._replace(sharpen=0)
        self._forest().detect(image, window, voting, out, n_threads)

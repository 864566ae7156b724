"""Grow the trees of Structured Edges, or add to them, and keep them as arrays."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations import list_targets
from sedge._checks._parameters import check_choice, check_number
from sedge._checks._sequences import MappedSequence, check_images, select_items
from sedge._checks._types import ImageLike, Images, Targets
from sedge._forest._settings import count_features_tried, structured_settings
from sedge.detectors._input import prepare_training_data
from sedge.detectors._patch_forest._augmentation import (
    Augment,
    Augmentation,
    check_augment,
)
from sedge.detectors._patch_forest._fitting import (
    GrownTree,
    PatchForestMixin,
    check_image_weights,
)
from sedge.detectors._patch_forest._training_set import TrainingSet
from sedge.detectors._structured._channels import PATCH, channel_layout, count_features
from sedge.detectors._structured._importances import estimate_gains
from sedge.detectors._structured._sampling import MaskSampler
from sedge.detectors._structured._training import (
    BLANK,
    MaskLeaves,
    TreeTask,
    distinct_masks,
    grow_edge_tree,
)
from sedge.detectors._structured._trials import SCALES, Choice
from sedge.detectors._structured._votes import MAX_MASKS
from sedge.detectors._structured._voting import interleave_trees

# The patches of all trees are held at once, at up to 72 bytes each.
_MAX_TOTAL_PATCHES = 200_000_000


class EdgeTreesMixin(PatchForestMixin):
    """The steps of `StructuredEdgeDetector.fit`, which documents these attributes."""

    n_patches: int
    feature_fraction: float
    max_features: int | float | str | None
    max_depth: int
    min_edge_share: float
    augment: Augment
    scale: float | Literal["auto"]
    warm_start: bool

    # What a model has that was stored without these attributes.
    scale_: float = 1
    voting_order_: NDArray[np.int32] | None = None
    feature_gains_: NDArray[np.float32] | None = None

    def _check_sampling(self, n_new_trees: int) -> None:
        most = _MAX_TOTAL_PATCHES // max(n_new_trees, 1)
        check_number(self.n_patches, "n_patches", integer=True, above=1, at_most=most)
        check_number(self.feature_fraction, "feature_fraction", above=0, at_most=1)
        check_number(self.min_edge_share, "min_edge_share", at_least=0, at_most=0.5)
        check_augment(self.augment)

    def _given_scale(self, is_warm: bool) -> float | None:
        """Return the scale to fit at, or None if a trial is to choose it."""
        check_choice(self.scale, "scale", ("auto", *SCALES))
        if is_warm and self.scale not in ("auto", self.scale_):
            raise ValueError(
                f"With warm_start=True, scale must be the fitted {self.scale_:g} or "
                f'"auto", got {self.scale}.'
            )
        if is_warm:
            return self.scale_
        return None if self.scale == "auto" else float(self.scale)

    def _fit_forest(
        self, training: TrainingSet, seeds: list[int], choice: Choice, is_warm: bool
    ) -> None:
        trees = self._grow_edge_trees(training.at_scale(choice.scale), seeds)
        step_edges = choice.sharpens
        gains = np.zeros(count_features(training.bands))
        for tree in trees:
            gains += tree.gains / (tree.gains.sum() or 1)
        if is_warm:
            step_edges = step_edges and self.step_edges_
            gains += self._gains()
            leaves = self._add_trees(trees, training)
        else:
            leaves = self._keep_trees(trees, training, MAX_MASKS)
            self.voting_order_ = None
        self.masks_, self.leaf_masks_ = distinct_masks(leaves.masks)
        self.leaf_weights_ = leaves.weights
        self.feature_gains_ = gains.astype(np.float32)
        self.step_edges_: bool = step_edges
        self.scale_ = choice.scale

    def _add_trees(
        self, trees: list[GrownTree[MaskLeaves]], training: TrainingSet
    ) -> MaskLeaves:
        """Store new trees after the old ones, and return the leaves of both."""
        old_roots, old_order = self.roots_, self._voting_order()
        # The old forest is joined to the new trees as though it were one tree.
        old_leaves = MaskLeaves(self.masks_[self.leaf_masks_], self.leaf_weights_)
        old_forest = GrownTree(self.nodes_, old_leaves)
        leaves = self._keep_trees([old_forest, *trees], training, MAX_MASKS)
        self.roots_ = np.concatenate([old_roots, self.roots_[1:]])
        new_order = np.arange(len(old_roots), len(self.roots_), dtype=np.int32)
        self.voting_order_ = interleave_trees(old_order, new_order)
        return leaves

    def _voting_order(self) -> NDArray[np.int32]:
        if self.voting_order_ is None:
            return np.arange(len(self.roots_), dtype=np.int32)
        return self.voting_order_

    def _count_kept_trees(self, n_trees: int) -> int:
        check_choice(self.warm_start, "warm_start", (True, False))
        if not (self.warm_start and hasattr(self, "roots_")):
            return 0
        self._check_state()
        if n_trees < len(self.roots_):
            raise ValueError(
                f"With warm_start=True, n_estimators must be at least the "
                f"{len(self.roots_)} trees that are fitted, got {n_trees}."
            )
        return len(self.roots_)

    def _weighted_training_set(
        self,
        X: Images,
        y: Targets,
        sample_weight: ArrayLike | None,
        seed: int,
        is_warm: bool,
    ) -> TrainingSet:
        images = check_images(X)
        targets = list_targets(y, len(images))
        weights = check_image_weights(sample_weight, len(images))
        if not weights.all():
            used = np.flatnonzero(weights)
            images = select_items(images, "X", used)
            targets, weights = select_items(targets, "y", used), weights[used]
        if is_warm:
            # Old and new trees read the same channels, so the bands stay as they are.
            rules = self._input_rules()
            data = prepare_training_data(images, targets, rules, has_missing=True)
            data = data._replace(
                images=MappedSequence(self._prepare_whole, images, "X")
            )
        else:
            data = self._training_data(images, targets)
        return self._training_set(data, seed, weights, keep_bands=is_warm)

    def _prepare_whole(self, image: ImageLike, name: str) -> NDArray[Any]:
        """Hold an image against the fitted unit and range, as detection does."""
        return self._input_rules().prepare(image, name).pixels

    def _grow_edge_trees(
        self, training: TrainingSet, seeds: list[int]
    ) -> list[GrownTree[MaskLeaves]]:
        """Return a tree for each seed."""
        n_features = count_features(training.bands)
        n_usable = math.ceil(self.feature_fraction * n_features)
        settings = structured_settings(
            self,
            max_features=count_features_tried(self.max_features, n_usable),
            max_depth=self.max_depth,
            blank=BLANK,
            min_share=self.min_edge_share,
        )

        augmentation = Augmentation(check_augment(self.augment), training.bands)
        sampler = MaskSampler(training, augmentation, len(seeds), self.n_patches)
        random = np.random.default_rng(training.seed)
        tasks = []
        for patches, seed in zip(sampler.draw(), seeds, strict=True):
            if not any(len(from_view.edged) for from_view in patches):
                raise ValueError(
                    "y has no boundary to learn from: no patch drawn holds two regions "
                    "of more than 5 pixels. Check that the labels are not empty or all "
                    "ignored, and that n_patches is not tiny."
                )
            features = random.permutation(n_features)[:n_usable]
            tasks.append(TreeTask(patches, features, seed))

        n_channels = channel_layout(training.bands).n_channels
        grow = partial(
            grow_edge_tree,
            data=sampler.store.data,
            offsets=PATCH.offsets(n_channels, sampler.store.strides),
            settings=settings,
            min_leaf_share=2 * self.min_edge_share,
        )
        trees = self._grow_trees(grow, tasks)
        if not any(tree.leaves.weights.any() for tree in trees):
            raise ValueError(
                "No leaf is sure enough of an edge to vote. Lower min_edge_share, or "
                "check that the labels follow something visible in the images."
            )
        return trees

    @property
    def n_features_(self) -> int:
        """Number of features of a patch."""
        return count_features(self._bands())

    def _gains(self) -> NDArray[np.float64]:
        if self.feature_gains_ is None:
            return estimate_gains(self.nodes_, self.roots_, self.n_features_)
        return self.feature_gains_.astype(np.float64)

"""The steps of ``fit`` that every patch forest takes."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._parameters import check_number
from sedge._checks._types import RandomStateLike
from sedge._forest._growing import draw_seeds, grow_forest
from sedge._forest._nodes import join_trees
from sedge._forest._settings import MAX_TREES
from sedge._imaging._band_learning import learn_bands
from sedge._runtime._parallel import count_threads
from sedge.detectors._input import FittedBandsMixin, TrainingData
from sedge.detectors._patch_forest._training_set import TrainingSet

#: A named tuple of arrays. The first has one item for each leaf value.
Leaves = TypeVar("Leaves", bound=tuple[NDArray[Any], ...])


class GrownTree(NamedTuple, Generic[Leaves]):
    """A tree as it is stored, and what its leaves hold."""

    nodes: NDArray[np.int32]
    leaves: Leaves
    #: The impurity that each feature removed, or nothing if it is not wanted.
    gains: NDArray[np.float64] = np.empty(0)


class PatchForestMixin(FittedBandsMixin):
    """For estimators whose trees read patches of channels."""

    colour: bool | str
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: bool
    nodes_: NDArray[np.int32]
    roots_: NDArray[np.int32]

    def _draw_seeds(self, n_estimators: object) -> tuple[int, list[int]]:
        """Return a seed for drawing patches, and one for each tree."""
        n_trees = check_number(
            n_estimators, "n_estimators", integer=True, above=0, at_most=MAX_TREES
        )
        count_threads(self.n_jobs)  # refuses a bad value before the work starts
        seed, *tree_seeds = draw_seeds(self.random_state, n_trees + 1)
        return seed, tree_seeds

    def _training_set(
        self,
        data: TrainingData,
        seed: int,
        weights: NDArray[np.float64] | None = None,
        *,
        keep_bands: bool = False,
    ) -> TrainingSet:
        """Learn the images' bands, unless those of the last fit are to be kept."""
        if keep_bands:
            bands = self._bands()
            shapes = [image.shape[:2] for image in data.images]
        else:
            bands, shapes = learn_bands(data.images, self.colour, data.rules.depth)
        return TrainingSet(
            images=data.images,
            y=data.y,
            shapes=shapes,
            weights=np.ones(len(shapes)) if weights is None else weights / max(weights),
            rules=data.rules,
            bands=bands,
            seed=seed,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _grow_trees(
        self, grow: Callable[..., GrownTree[Leaves]], tasks: Sequence[Any]
    ) -> list[GrownTree[Leaves]]:
        """Call ``grow(task, stop=...)`` for each tree."""
        return grow_forest(grow, tasks, self.n_jobs, self.verbose)

    def _keep_trees(
        self, trees: list[GrownTree[Leaves]], training: TrainingSet, max_leaves: int
    ) -> Leaves:
        """End a fit: store the trees and the facts of the images, and join the leaves.

        Nothing may fail after this, or the estimator would be left half fitted.
        """
        n_leaves = [len(tree.leaves[0]) for tree in trees]
        if sum(n_leaves) > max_leaves:
            raise ValueError(
                f"The forest has more than {max_leaves:,} leaves. Lower n_estimators "
                "or raise min_samples_leaf."
            )
        self.nodes_, self.roots_ = join_trees([tree.nodes for tree in trees], n_leaves)
        self._set_bands(training.bands)
        self._remember(training.rules)
        fields = zip(*(tree.leaves for tree in trees), strict=True)
        return type(trees[0].leaves)(*map(np.concatenate, fields))


def check_image_weights(
    sample_weight: ArrayLike | None, n_images: int
) -> NDArray[np.float64]:
    """Return one finite weight per image, none negative and not all 0."""
    if sample_weight is None:
        return np.ones(n_images)
    weights = np.asarray(sample_weight)
    if weights.shape != (n_images,) or weights.dtype.kind not in "biuf":
        raise ValueError(
            f"sample_weight must hold one number for each of the {n_images} images, "
            f"got {weights.dtype} of shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(
            "sample_weight must be finite and not negative, with at least one weight "
            "above 0."
        )
    return weights.astype(np.float64)

"""A forest that gives each pixel a class, from dense labels or a few strokes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sedge._annotations import list_targets
from sedge._checks._parameters import check_choice, check_number
from sedge._checks._sequences import (
    check_images,
    item_name,
    named_items,
)
from sedge._checks._types import ImageLike, Images, RandomStateLike
from sedge._forest._descent import MAX_LEAF_VALUE
from sedge._forest._nodes import check_trees
from sedge._forest._settings import GrowthSettings, count_features_tried
from sedge._imaging._deferred import check_for_windows
from sedge._imaging._preparation import LevelExposure
from sedge._imaging._training_input import survey_images
from sedge._pixel_classifier._channels import ChannelSet
from sedge._pixel_classifier._class_maps import (
    MAX_CLASSES,
    ClassMap,
    Unlabelled,
    check_class_map,
    check_unlabelled,
)
from sedge._pixel_classifier._features import (
    feature_offsets,
    list_features,
    weighted_features,
)
from sedge._pixel_classifier._forest import PATCH_SIZES, ClassForest
from sedge._pixel_classifier._sampling import PixelSampler, take_census
from sedge._pixel_classifier._scoring import ClassOverlaps
from sedge._pixel_classifier._training import ClassLeaves, grow_class_tree
from sedge._runtime._parallel import map_images
from sedge._storage._state import check_stored_array
from sedge.detectors._input import prepare_training_data
from sedge.detectors._patch_forest._fitting import PatchForestMixin, check_image_weights
from sedge.detectors._patch_forest._training_set import TrainingSet

_MAX_PATCHES = 5_000_000
# The trees draw from a pool that would serve this many without overlap.
_TREES_PER_POOL = 4
# Larger nodes choose their split on a sample, which is faster and varies the trees.
_MAX_SPLIT_SAMPLES = 1024
_MAX_MAP_BYTES = 2**32
# A few random thresholds leave margins of all widths around the strokes, which
# generalises better than the best threshold does, and needs no sorting.
_N_THRESHOLDS = 4


class _Sizes(NamedTuple):
    n_trees: int
    patch_size: int


# Either way each patch goes down two trees: there are 4 phases, or 9. Strokes say
# nothing of where a class ends, so a larger patch would only blur their result.
_FOR_DENSE_LABELS = _Sizes(n_trees=8, patch_size=5)
_FOR_STROKES = _Sizes(n_trees=18, patch_size=3)


class PixelClassifier(PatchForestMixin, BaseEstimator):
    """Give each pixel a class, after Kontschieder et al. [1]_.

    The trees read colour, gradient and shape channels at four scales around a pixel.
    Each leaf holds a patch of classes, and overlapping patches vote. It learns from
    dense label maps, or from a few strokes.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        Number of trees. "auto" is 8 for dense labels, and 18 for strokes.
    unlabelled : int, None or "auto", default="auto"
        The value in ``y`` that marks pixels without a label, or None if every value is
        a class. "auto" is like None, but refuses integer maps that hold 0 or -1, since
        those mean either. Masked and NaN pixels never have a label.
    n_patches : int, default=100_000
        Labelled pixels per tree, or fewer if the labels offer fewer.
    class_balance : float, default=0.25
        How far to favour rare classes. At 0 every labelled pixel counts the same, and
        probabilities follow the shares of the classes in ``y``. At 1 every class does.
    patch_size : {1, 3, 5, 7} or "auto", default="auto"
        Side of the patch of classes in a leaf. "auto" is 5 for dense labels, and 3 for
        strokes. From 5 on, patches lie 2 pixels apart, which is faster.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features are tried at a node, as in scikit-learn.
    max_depth : int, default=64
        Greatest depth of a leaf.
    min_samples_leaf : int, default=4
        Fewest pixels in a leaf.
    colour : bool or "auto", default="auto"
        Whether the first three bands are RGB, as in `StructuredEdgeDetector`.
    depth_channel : int, "auto" or None, default="auto"
        The band that holds depth, as in `StructuredEdgeDetector`.
    level_exposure : bool or "auto", default=False
        Stretch the values that each grey or RGB image uses over the whole range. Leave
        it off where an image's brightness says something about its classes.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides the pixels, the features and the splits.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The values that were labelled, in order. There are at most 255.
    dense_labels_ : bool
        False if the labels were strokes: they covered under half of the pixels, and
        ended mostly at unlabelled ones. The trees then keep to the features that a few
        pixels can teach.
    nodes_ : ndarray of shape (n_nodes, 3)
        Feature, threshold and left child; in a leaf, -1, 0 and its index.
    roots_ : ndarray of shape (n_estimators,)
        Index of each tree's first node.
    leaf_sizes_ : ndarray of shape (n_leaves,)
        How many entries each leaf has.
    leaf_classes_ : ndarray of shape (n_entries,)
        Each entry's index in ``classes_``.
    leaf_patches_ : ndarray of shape (n_entries, patch_size, patch_size)
        The probability of that class around the pixel, in 255ths.
    band_ranges_ : ndarray of shape (n_bands, 2)
        The range of each band in training.
    colour_ : bool
        Whether the first three bands are RGB.
    depth_channel_ : int or None
        The band whose holes are filled.
    input_ : dict
        The dtype, range and no-data value of the training images, and the levels that
        they reached. An image at another bit depth or unit is converted or refused.

    References
    ----------
    .. [1] P. Kontschieder, S. Rota Bulò, H. Bischof and M. Pelillo, "Structured
       Class-Labels in Random Forests for Semantic Image Labelling", ICCV, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge import PixelClassifier
    >>> image = np.full((40, 60), 0.2)
    >>> image[:, 30:] = 0.8
    >>> strokes = np.zeros((40, 60), int)
    >>> strokes[5:35, 10], strokes[5:35, 50] = 1, 2
    >>> model = PixelClassifier(unlabelled=0, random_state=0).fit([image], [strokes])
    >>> model.classify(image)[0, ::12].tolist()
    [1, 1, 1, 2, 2]
    """

    def __init__(
        self,
        n_estimators: int | Literal["auto"] = "auto",
        *,
        unlabelled: Unlabelled = "auto",
        n_patches: int = 100_000,
        class_balance: float = 0.25,
        patch_size: int | Literal["auto"] = "auto",
        max_features: int | float | str | None = "sqrt",
        max_depth: int = 64,
        min_samples_leaf: int = 4,
        colour: bool | str = "auto",
        depth_channel: int | str | None = "auto",
        level_exposure: LevelExposure = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.unlabelled = unlabelled
        self.n_patches = n_patches
        self.class_balance = class_balance
        self.patch_size = patch_size
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.colour = colour
        self.depth_channel = depth_channel
        self.level_exposure = level_exposure
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Images, y: Sequence[ArrayLike]) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : sequence of images
            Of any sizes, with the same bands. They are read as needed, not kept.
        y : sequence of array-like of shape (H, W)
            Per image, a whole number or a boolean for each pixel's class. See
            ``unlabelled``. Labels on missing pixels are left out.

        Returns
        -------
        self
        """
        has_auto_trees = self.n_estimators == "auto"
        # Which kind the labels are is not known yet, so draw seeds for either.
        seed, tree_seeds = self._draw_seeds(
            _FOR_STROKES.n_trees if has_auto_trees else self.n_estimators
        )
        n_patches = check_number(
            self.n_patches, "n_patches", integer=True, above=1, at_most=_MAX_PATCHES
        )
        check_number(self.class_balance, "class_balance", at_least=0, at_most=1)
        check_choice(self.patch_size, "patch_size", ("auto", *PATCH_SIZES))
        check_unlabelled(self.unlabelled)

        images = check_images(X, "classify")
        targets = list_targets(y, len(images))
        rules, has_missing = survey_images(
            images, self.level_exposure, **self._band_settings()
        )
        # The labels stay as they are here: `_read_labels` leaves out missing pixels.
        data = prepare_training_data(images, targets, rules, has_missing=False)
        training = self._training_set(data, seed)
        read_labels = partial(
            self._read_labels, training, images if has_missing else None
        )
        census = take_census(training, read_labels)

        auto = _FOR_DENSE_LABELS if census.is_dense else _FOR_STROKES
        if has_auto_trees:
            tree_seeds = tree_seeds[: auto.n_trees]
        patch_size = (
            auto.patch_size if self.patch_size == "auto" else int(self.patch_size)
        )
        sampler = PixelSampler(
            training, read_labels, census, patch_size, self.class_balance
        )

        kinds = sampler.channel_set.kinds
        features = weighted_features(kinds, census.is_dense)
        settings = GrowthSettings(
            max_features=count_features_tried(self.max_features, len(set(features))),
            max_depth=self.max_depth,
            min_samples_split=2,
            min_samples_leaf=self.min_samples_leaf,
            criterion="gini",
            n_classes=len(census.classes),
            max_split_samples=_MAX_SPLIT_SAMPLES,
            n_thresholds=_N_THRESHOLDS,
        )
        grow = partial(
            grow_class_tree,
            data=sampler.store.data,
            offsets=feature_offsets(kinds, sampler.store.strides),
            features=features,
            pool=sampler.draw(_TREES_PER_POOL * n_patches),
            n_patches=n_patches,
            settings=settings,
        )
        trees = self._grow_trees(grow, tree_seeds)
        leaves = self._keep_trees(trees, training, MAX_LEAF_VALUE)
        self.leaf_sizes_, self.leaf_classes_, self.leaf_patches_ = leaves
        self.classes_, self.dense_labels_ = census.classes, census.is_dense
        return self

    def _read_labels(
        self, training: TrainingSet, images: Sequence[Any] | None, index: int
    ) -> ClassMap:
        """Check an item of ``y``, and unlabel what is missing in one of ``images``."""
        name = item_name(training.y, "y", index)
        labels = check_class_map(
            training.y[index], training.shapes[index], name, self.unlabelled
        )
        if images is not None:
            missing = training.rules.with_missing(images[index]).missing
            if missing is not None:
                labels.is_labelled[missing] = False
        return labels

    def classify(self, image: ImageLike) -> NDArray[Any]:
        """Give each pixel of one image its likeliest class.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C), or Raster
            With the bands that the model was fitted on.

        Returns
        -------
        ndarray of shape (H, W)
            Values of ``classes_``. If pixels are missing it is a masked array, in which
            they are masked, and hold ``unlabelled`` or else 0.
        """
        check_is_fitted(self)
        return self._classify(image, "image", self.n_jobs)

    def class_probabilities(self, image: ImageLike) -> NDArray[np.float32]:
        """Map the probability of each class in one image.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C), or Raster
            With the bands that the model was fitted on.

        Returns
        -------
        ndarray of shape (H, W, n_classes), float32
            In the order of ``classes_``, and at most 4 GiB. A pixel's add up to 1, or
            are all 0 if it is missing.
        """
        check_is_fitted(self)
        return self._probabilities(image, "image", self.n_jobs)

    def predict(self, X: Images) -> NDArray[np.object_]:
        """Classify the pixels of several images.

        Parameters
        ----------
        X : sequence of images
            Of any sizes.

        Returns
        -------
        ndarray of shape (n_images,), object
            For each image, what `classify` returns.
        """
        return self._map_images(self._classify, check_images(X, "classify"))

    def predict_proba(self, X: Images) -> NDArray[np.object_]:
        """Map the probability of each class in several images.

        Parameters
        ----------
        X : sequence of images
            Of any sizes.

        Returns
        -------
        ndarray of shape (n_images,), object
            For each image, what `class_probabilities` returns.
        """
        images = check_images(X, "class_probabilities")
        return self._map_images(self._probabilities, images)

    def score(
        self, X: Images, y: Sequence[ArrayLike], sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean intersection over union (IoU) of the classes in ``y``.

        A class's IoU is its pixels that were found, over those that have it or were
        given it. All images are pooled. Unlabelled and missing pixels do not count.

        Parameters
        ----------
        X : sequence of images
            Of any sizes.
        y : sequence of array-like of shape (H, W)
            As `fit` takes it. A class that the model lacks scores 0.
        sample_weight : array-like of shape (n_images,), optional
            The weight of each image's pixels.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        check_unlabelled(self.unlabelled)
        images = check_images(X, "classify")
        targets = list_targets(y, len(images))
        weights = check_image_weights(sample_weight, len(images))
        overlaps = ClassOverlaps()
        items = named_items(images, "X"), named_items(targets, "y")
        for image, target, weight in zip(*items, weights, strict=True):
            predicted = self._classify(image.read(), image.name, self.n_jobs)
            truth = check_class_map(
                target.read(), predicted.shape, target.name, self.unlabelled
            )
            counted = truth.is_labelled & ~np.ma.getmaskarray(predicted)
            overlaps.add(truth.values[counted], np.asarray(predicted)[counted], weight)
        return overlaps.mean_iou()

    def _classify(
        self, image: ImageLike, name: str, n_jobs: int | None
    ) -> NDArray[Any]:
        prepared = self._prepare(image, name)
        labels = self._forest().classify(prepared.pixels, self.classes_, n_jobs)
        if prepared.missing is None:
            return labels
        check_unlabelled(self.unlabelled)
        filler = 0 if self.unlabelled in ("auto", None) else int(self.unlabelled)
        if filler != 0:
            labels = labels.astype(np.result_type(labels, np.min_scalar_type(filler)))
        labels[prepared.missing] = filler
        return np.ma.MaskedArray(labels, prepared.missing.copy(), fill_value=filler)

    def _probabilities(
        self, image: ImageLike, name: str, n_jobs: int | None
    ) -> NDArray[np.float32]:
        prepared = self._prepare(image, name)
        shape = (*prepared.shape[:2], len(self.classes_))
        if 4 * np.prod(shape, dtype=float) > _MAX_MAP_BYTES:
            raise ValueError(
                f"The probabilities of {name}, of shape {shape}, would take more than "
                f"{_MAX_MAP_BYTES >> 30} GiB. Crop the image, or ask for its classes."
            )
        probabilities = self._forest().probabilities(prepared.pixels, n_jobs)
        if prepared.missing is not None:
            probabilities[prepared.missing] = 0
        return probabilities

    def _map_images(
        self, method: Callable[..., NDArray[Any]], images: Sequence[Any]
    ) -> NDArray[np.object_]:
        check_is_fitted(self)
        return map_images(method, images, self.n_jobs)

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        return check_for_windows(self._forest().channel_set.bands, image, name)

    def _channel_set(self) -> ChannelSet:
        return ChannelSet(self._bands(), has_gradients=bool(self.dense_labels_))

    def _forest(self) -> ClassForest:
        return self._derived(self._compile)

    def _compile(self) -> ClassForest:
        leaves = ClassLeaves(self.leaf_sizes_, self.leaf_classes_, self.leaf_patches_)
        return ClassForest(
            self.nodes_, self.roots_, leaves, len(self.classes_), self._channel_set()
        )

    def _check_state(self) -> None:
        values, sizes, classes = self.classes_, self.leaf_sizes_, self.leaf_classes_
        if (
            not isinstance(values, np.ndarray)
            or values.dtype.kind not in "biu"
            or values.ndim != 1
            or not 2 <= len(values) <= MAX_CLASSES
        ):
            raise ValueError(f"classes_ is not an array of 2 to {MAX_CLASSES} integers")
        check_stored_array(sizes, "leaf_sizes_", np.uint8, (None,))
        n_entries = int(sizes.sum(dtype=np.int64))
        check_stored_array(classes, "leaf_classes_", np.uint8, (n_entries,))
        if not len(sizes) or sizes.min() == 0 or classes.max() >= len(values):
            raise ValueError("its leaves are out of range")
        patches = self.leaf_patches_
        check_stored_array(patches, "leaf_patches_", np.uint8, (n_entries, None, None))
        if patches.shape[1:] not in [(side, side) for side in PATCH_SIZES]:
            raise ValueError(f"its patches have the shape {patches.shape[1:]}")
        check_choice(self.dense_labels_, "dense_labels_", (True, False))
        n_features = len(list_features(self._channel_set().kinds))
        check_trees(self.nodes_, self.roots_, n_features, len(sizes))

    def __sklearn_tags__(self) -> Tags:
        # Not tagged as a classifier, or cross-validation would try to stratify images.
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags

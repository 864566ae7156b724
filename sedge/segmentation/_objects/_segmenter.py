"""An estimator that learns to find and number objects."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sedge._annotations import Scribbles, list_targets
from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._sequences import check_images, named_items
from sedge._checks._types import ImageLike, RandomStateLike
from sedge._checks._volume import Volume
from sedge._forest import StructuredForestClassifier
from sedge._pixel_classifier import PixelClassifier
from sedge._runtime._parallel import count_threads, map_images
from sedge._storage._state import StorableMixin
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._structured import StructuredEdgeDetector
from sedge.detectors._wrappers import HoldsDetectorMixin, check_detector, is_shipped
from sedge.metrics._objects import object_scores
from sedge.segmentation._objects._examples import (
    Example,
    are_pictures,
    check_labels,
    read_pieces,
)
from sedge.segmentation._objects._first_stage import (
    CLASSES,
    FirstStage,
)
from sedge.segmentation._objects._fragments import Fragmenter, voxel_depth
from sedge.segmentation._objects._lessons import find_fault, has_background
from sedge.segmentation._objects._merger import Merger
from sedge.segmentation._objects._training import Trainer

# Walls are rare, and need a little favour. More of it speckles the objects with them.
_CLASS_BALANCE = 0.3
# Half of either model's usual trees. The later steps average over many pixels.
_N_TREES = 4
# A volume's thin processes need a cleaner map of walls. More trees give that at little
# cost, since each patch goes down only a quarter of them.
_N_TREES_IN_VOLUMES = 16
# The longest side of a voxel over its shortest.
_NEARLY_A_CUBE = 1.25


class ObjectSegmenter(HoldsDetectorMixin, StorableMixin, BaseEstimator):
    """Find and number the cells, nuclei, grains or fields of images and volumes.

    A boundary detector and a pixel classifier look at the image. Their maps are cut
    into small fragments, which merge into objects. `fit` trains both, and learns every
    later step from labels that they have not seen, for the best F1 of the objects.

    Parameters
    ----------
    detector : edge detector, optional
        A clone of it is trained. A shipped model is kept as it is, and so is one in
        `sedge.Prefit`. By default a small `sedge.StructuredEdgeDetector`. It is
        trained on all labels and on each half; or, from 2,000 objects on, only on two
        thirds, which spares a network most of its time.
    classifier : PixelClassifier, optional
        A clone of it learns the background, the inside of objects, and their outlines.
        Both defaults level the exposure of grey and RGB images.
    background : bool or "auto", default="auto"
        Whether anything lies between the objects. If not, every pixel gets an object.
        "auto" says no if the labels' zeros are only thin walls, such as membranes, or
        if no stroke marks the background.
    n_patches : int, default=80_000
        The pixels or patches for each tree of both defaults. More take longer.
    colour, depth_channel : default="auto"
        What the bands mean to both defaults, as in `sedge.StructuredEdgeDetector`.
    threshold : float, optional
        In [0, 1], to replace ``threshold_``. Higher values merge more.
    min_area : int, optional
        In pixels or voxels, to replace ``min_area_``.
    n_jobs : int, optional
        Number of threads, -1 for all. Results do not depend on it.
    random_state : int or RandomState, optional
        Decides every random choice, except those of a given `detector` or `classifier`.
    verbose : bool, default=False
        Show progress during ``fit``.

    Attributes
    ----------
    detector_, classifier_ : estimator
        The fitted first stage.
    ndim_ : {2, 3}
        Whether the labels were images or volumes. A model takes both, but on the other
        kind it goes without its forests, by ``plain_threshold_``.
    has_background_ : bool
        What `background` came to.
    edge_share_ : float
        The detector's say in where fragments end. The classifier has the rest.
    min_foreground_ : float
        A pixel less likely than this to lie in an object is background.
    contact_forest_ : StructuredForestClassifier or None
        Gives the probability that two regions which touch are two objects. None if
        their boundary's mean strength told that better.
    threshold_ : float
        Regions merge while that probability, or else that strength, is below this.
    min_area_ : float
        Smaller regions join a neighbour, or else the background. In a volume it counts
        cubes as wide as a pixel.
    max_enclosure_ : float
        In a tissue, a region joins a neighbour that covers more than this share of its
        surface, as a cell does its organelles. At 1 none does.
    object_forest_ : StructuredForestClassifier or None
        Gives the probability that a region is a true object.
    min_confidence_ : float
        Regions with a lower probability become background.
    plain_threshold_, plain_min_area_, plain_min_foreground_ : float
        The best of these settings without either forest.
    object_width_ : float
        The width in pixels that few of the labelled objects exceed.
    needs_spacing_ : bool
        Whether it learned only from voxels that are not cubes. It then refuses a volume
        that states no spacing.
    held_out_score_ : float or None
        The F1 of the held-out objects, from a first stage that learned from the other
        half. The settings were tuned to them. None after strokes, or if half of the
        labels were too few to fit on.

    See Also
    --------
    segment_chunked : For an image or a volume that is larger than memory.
    Segmenter : Divides a photograph into regions.

    Notes
    -----
    ``threshold``, ``min_area`` and ``n_jobs`` apply at once, so they can be changed
    after ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.segmentation import ObjectSegmenter
    >>> rows, columns = np.indices((60, 120)) % 30 - 15
    >>> discs = np.hypot(rows, columns) < 10
    >>> model = ObjectSegmenter(random_state=0).fit([0.8 * discs], [discs])
    >>> int(model.segment(0.8 * discs[:, :60]).max())
    4
    """

    _renamed: ClassVar = {
        "min_size": "min_area",
        "min_size_": "min_area_",
        "plain_min_size_": "plain_min_area_",
    }
    # What a model has that was stored without these attributes.
    max_enclosure_: float = 1
    plain_min_foreground_: float = 0
    needs_spacing_: bool = False

    def __init__(
        self,
        detector: BaseEdgeDetector | None = None,
        *,
        classifier: PixelClassifier | None = None,
        background: bool | Literal["auto"] = "auto",
        n_patches: int = 80_000,
        colour: bool | str = "auto",
        depth_channel: int | str | None = "auto",
        threshold: float | None = None,
        min_area: int | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.detector = detector
        self.classifier = classifier
        self.background = background
        self.n_patches = n_patches
        self.colour = colour
        self.depth_channel = depth_channel
        self.threshold = threshold
        self.min_area = min_area
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Iterable[ImageLike | Volume], y: Iterable[Any]) -> Self:
        """Train the first stage, and learn all that follows it from held-out labels.

        Parameters
        ----------
        X : sequence of images, or of Volume
            Of any sizes, with the same bands. Each is read once. Of more than 32
            million labelled pixels, a random part is used.
        y : sequence of Objects, or of Scribbles
            One per image. A plain array means `sedge.Objects`. To learn from a part of
            an image, ignore or mask the rest.

        Returns
        -------
        self
        """
        self._check_parameters()
        seed = int(as_random_state(self.random_state).randint(2**31 - 1))
        random = np.random.default_rng(seed)
        images = check_images(X, "segment")
        pieces = read_pieces(images, list_targets(y, len(images)), random)
        if fault := find_fault(pieces):
            raise ValueError(fault)
        classifier, detector = self._first_stage_to_fit(pieces, seed)
        background = has_background(pieces, self.background)
        trainer = Trainer(
            classifier,
            detector,
            self.detector is not None,
            background,
            random,
            self.n_jobs,
            self.verbose,
        )
        stage, learned = trainer.train(pieces)

        self.classifier_ = stage.classifier
        fitted: Any = stage.detector
        self.detector_ = fitted.detector if is_shipped(self.detector) else fitted
        self.ndim_ = len(pieces[0].labels.shape)
        self.needs_spacing_ = all(_has_long_voxels(piece.image) for piece in pieces)
        self.has_background_ = background
        self.edge_share_, self.min_foreground_ = learned.fragmenter
        self.contact_forest_ = learned.merger.contact_forest
        self.threshold_ = learned.merger.threshold
        self.min_area_ = learned.merger.min_area
        self.max_enclosure_ = learned.merger.max_enclosure
        self.object_forest_ = learned.merger.object_forest
        self.min_confidence_ = learned.merger.min_confidence
        self.plain_threshold_ = learned.plain.threshold
        self.plain_min_area_ = learned.plain.min_area
        self.plain_min_foreground_ = learned.plain_min_foreground
        self.object_width_ = learned.object_width
        is_strokes = isinstance(pieces[0].labels, Scribbles)
        self.held_out_score_ = None if is_strokes else learned.score
        return self

    def _first_stage_to_fit(
        self, pieces: list[Example], seed: int
    ) -> tuple[PixelClassifier, BaseEdgeDetector]:
        """Return the models that were given, or else the defaults for these images."""
        is_picture = self.depth_channel in ("auto", None) and are_pictures(pieces)
        shared: dict[str, Any] = {
            "n_patches": self.n_patches,
            "colour": self.colour,
            "depth_channel": self.depth_channel,
            "level_exposure": is_picture,
            "n_jobs": self.n_jobs,
            "random_state": seed,
        }
        classifier = self.classifier
        if classifier is None:
            is_volume = isinstance(pieces[0].image, Volume)
            n_trees = _N_TREES_IN_VOLUMES if is_volume else _N_TREES
            classifier = PixelClassifier(
                n_trees, class_balance=_CLASS_BALANCE, **shared
            )
        if self.detector is not None:
            return classifier, self._detector_to_fit()
        return classifier, StructuredEdgeDetector(
            _N_TREES, n_trees_eval=_N_TREES // 2, **shared
        )

    def segment(self, image: ImageLike | Volume) -> NDArray[np.int32]:
        """Find the objects of one image or volume.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C), Raster or Volume
            With the bands that the model was fitted on, and at most 500 million pixels.

        Returns
        -------
        ndarray of shape (H, W) or (Z, H, W), int32
            An id for each object, from 1 without gaps. The background and missing
            pixels are 0. Each object is one piece.
        """
        check_is_fitted(self)
        self._check_parameters()
        return self._segment(image, "image", self.n_jobs)

    def predict(self, X: Iterable[ImageLike | Volume]) -> NDArray[np.object_]:
        """Find the objects of several images or volumes, such as time points.

        Parameters
        ----------
        X : sequence of images, or of Volume
            Of any sizes, each as `segment` takes it.

        Returns
        -------
        ndarray of shape (n_images,), object
            For each, what `segment` returns.
        """
        check_is_fitted(self)
        self._check_parameters()
        return map_images(self._segment, check_images(X, "segment"), self.n_jobs)

    def score(
        self,
        X: Iterable[ImageLike | Volume],
        y: Iterable[Any],
        sample_weight: None = None,
    ) -> float:
        """Return the F1 of the objects, at an intersection over union of 0.5.

        Parameters
        ----------
        X : sequence of images, or of Volume
            Of any sizes, each as `segment` takes it.
        y : sequence of Objects
            One per image. For a model without a background, their zeros do not count.
        sample_weight : None
            Not supported. Pipelines pass it when metadata routing is on.

        Returns
        -------
        float
            From 0 to 1; see `sedge.metrics.object_scores`.
        """
        if sample_weight is not None:
            raise ValueError("F1 weighs no images. Leave sample_weight as None.")
        check_is_fitted(self)
        images = check_images(X, "segment")
        targets = named_items(list_targets(y, len(images)), "y")
        found, truths = list(self.predict(images)), []
        for index, target in enumerate(targets):
            truth = check_labels(target.read(), found[index].shape, target.name)
            if isinstance(truth, Scribbles):
                raise ValueError(
                    f"{target.name} holds Scribbles, but a score needs whole objects. "
                    "Label all those in a part of an image, and ignore the rest."
                )
            truths.append(truth)
        return object_scores(truths, found, ignore_zero=not self.has_background_).f1

    def _segment(
        self, image: ImageLike | Volume, name: str, n_jobs: int | None
    ) -> NDArray[np.int32]:
        self._check_spacing(image, name)
        stage = FirstStage(self.classifier_, check_detector(self.detector_))
        cues = stage.look_at(image, name, n_jobs)
        is_volume, foreground = cues.planes.shape[1] > 1, self.min_foreground_
        if is_volume != (self.ndim_ == 3):  # No forest will cut a faint one back.
            foreground = max(foreground, self.plain_min_foreground_)
        fragments, graph = Fragmenter(self.edge_share_, foreground).cut(cues)
        merger = self._merger(is_volume, voxel_depth(cues))
        del cues  # The merging of a large volume needs the room.
        labels = merger.group(graph)[fragments]
        return labels if isinstance(image, Volume) else labels[0]

    def _check_spacing(self, image: object, name: str) -> None:
        """Refuse a spacing that was probably left out, since objects would be lost."""
        if not (self.needs_spacing_ and isinstance(image, Volume)):
            return
        if image.spacing == (1, 1, 1) and image.unit is None:
            raise ValueError(
                f"{name} states no size for its voxels, and the model learned from "
                "voxels that are not cubes. Give its spacing (--spacing). If they are "
                "cubes of size 1, give a unit (--unit) too."
            )

    def _merger(self, is_volume: bool, depth: float) -> Merger:
        """Return the rules for an image or a volume, with the user's settings."""
        if is_volume == (self.ndim_ == 3):
            merger = Merger(
                self.contact_forest_,
                self.threshold_,
                self.min_area_,
                self.object_forest_,
                self.min_confidence_,
                self.max_enclosure_,
            )
        else:  # The forests know sizes and shapes in the other number of axes.
            power = 3 / 2 if is_volume else 2 / 3
            merger = Merger(None, self.plain_threshold_, self.plain_min_area_**power)
        if self.threshold is not None:
            merger = merger._replace(threshold=self.threshold)
        if self.min_area is not None:
            merger = merger._replace(min_area=self.min_area * depth)
        return merger

    def _check_parameters(self) -> None:
        if self.detector is not None:
            check_detector(self.detector)
        if not isinstance(self.classifier, PixelClassifier | None):
            raise TypeError(
                "classifier must be a sedge.PixelClassifier or None, got "
                f"{type(self.classifier).__name__}."
            )
        check_choice(self.background, "background", ("auto", True, False))
        if self.threshold is not None:
            check_number(self.threshold, "threshold", at_least=0, at_most=1)
        if self.min_area is not None:
            check_number(self.min_area, "min_area", integer=True, at_least=0)
        count_threads(self.n_jobs)

    def _check_state(self) -> None:
        check_is_fitted(check_detector(self.detector_))
        classifier = self.classifier_
        if not (
            isinstance(classifier, PixelClassifier)
            and set(classifier.classes_.tolist()) <= set(CLASSES)
        ):
            raise ValueError("classifier_ is not a classifier of objects' pixels")
        for forest in self.contact_forest_, self.object_forest_:
            if not isinstance(forest, StructuredForestClassifier | None):
                raise ValueError("one of its forests is none")
        check_choice(self.ndim_, "ndim_", (2, 3))
        for name in "has_background_", "needs_spacing_":
            check_choice(getattr(self, name), name, (True, False))
        for name in (
            "edge_share_",
            "min_foreground_",
            "threshold_",
            "plain_threshold_",
            "plain_min_foreground_",
            "min_confidence_",
            "max_enclosure_",
        ):
            check_number(getattr(self, name), name, at_least=0, at_most=1)
        for name in "min_area_", "plain_min_area_", "object_width_":
            check_number(getattr(self, name), name, at_least=0, at_most=2**40)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags


def _has_long_voxels(image: object) -> bool:
    if not isinstance(image, Volume):
        return False
    return max(image.spacing) > _NEARLY_A_CUBE * min(image.spacing)

"""How estimators over images read them, in training and afterwards."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sedge._annotations import Annotation, check_annotations, list_targets
from sedge._checks._images import check_image
from sedge._checks._raster import Raster
from sedge._checks._sequences import (
    MappedSequence,
    NamedItem,
    NamedSequence,
    check_images,
    item_name,
    named_items,
)
from sedge._checks._types import ImageLike, Images, Target, Targets
from sedge._imaging._bands import Bands
from sedge._imaging._fitted_input import (
    FittedInput,
    check_fitted_input,
    input_from_ranges,
)
from sedge._imaging._preparation import InputRules, LevelExposure, hidden_pixels
from sedge._imaging._training_input import survey_images
from sedge._storage._state import StorableMixin


class TrainingData(NamedTuple):
    """``X`` and ``y`` as ``fit`` works on them. Both are read only when indexed."""

    #: Plain (H, W, C) arrays, levelled and filled.
    images: Sequence[NDArray[Any]]
    #: Annotations that ignore the images' missing pixels.
    y: Sequence[Any]
    rules: InputRules


class ImageInputMixin(StorableMixin):
    """The one way by which an image enters an estimator."""

    #: Parameters of the estimators that offer them. See `InputRules`.
    level_exposure: LevelExposure = False
    denoise: bool = False
    input_: FittedInput

    def _prepare(self, image: ImageLike, name: str) -> Raster:
        """Return an image whose pixels the estimator may read, or refuse it by name."""
        rules = self._input_rules()
        # The forests read windows, and check each as they do, so they need no copy.
        prepared = rules.prepare(image, name, lazily=rules.n_bands is not None)
        pixels = self._check_image(prepared.pixels, name)
        if pixels is prepared.pixels:
            return prepared
        return prepared.replace(pixels=pixels)

    def find_missing(self, image: ImageLike) -> NDArray[np.bool_] | None:
        """Mark the pixels of an image that this model takes for missing.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C), or Raster
            Any image that the model takes.

        Returns
        -------
        bool ndarray of shape (H, W), or None if no pixel is missing
            Masked, transparent and NaN pixels, and those with the no-data value of the
            image or of the training images.
        """
        check_is_fitted(self)
        return self._input_rules().with_missing(image).missing

    def _visible_truth(self, X: Images, y: Targets) -> Sequence[Any]:
        """Return ``y``, read when indexed, with what the images lack ignored."""
        images = check_images(X)
        pairs = Pairs.of(images, list_targets(y, len(images), "y_true"), "y_true")
        hide = partial(_without_missing, self._input_rules(), close_gaps=False)
        return MappedSequence(hide, pairs, "y_true")

    def _input_rules(self) -> InputRules:
        fitted = getattr(self, "input_", None)
        return InputRules(self.level_exposure, fitted=fitted, denoise=self.denoise)

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        """Check the bands and values of an image or a chunk, each pixel alone."""
        return check_image(image, name)

    def _fitted_bands(self) -> Bands | None:
        """Return the bands that were learned, or None for grey and RGB."""
        return None

    def _training_data(self, X: Images, y: Targets) -> TrainingData:
        """Survey the training images. Pass the rules to `_remember` after the fit."""
        images = check_images(X)
        targets = list_targets(y, len(images))
        survey = survey_images(images, self.level_exposure, **self._band_settings())
        rules = replace(survey.rules, denoise=self.denoise)
        return prepare_training_data(images, targets, rules, survey.has_missing)

    def _training_pairs(
        self, X: Images, y: Targets
    ) -> Iterator[tuple[NDArray[Any], list[Annotation]]]:
        """Yield each image as detection will see it, with its checked annotations.

        After the last, the model remembers what the images declared.
        """
        images, targets, rules = self._training_data(X, y)
        for index, image in enumerate(images):
            pixels = self._check_image(image, item_name(images, "X", index))
            name = item_name(targets, "y", index)
            yield pixels, check_annotations(targets[index], pixels.shape, name)
        self._remember(rules)

    def _band_settings(self) -> dict[str, Any]:
        return {}

    def _remember(self, rules: InputRules) -> None:
        """End a fit: keep the facts of its images, and no longer pass as shipped."""
        assert rules.fitted is not None
        self.input_ = rules.fitted
        self._forget_shipped()

    def _forget_shipped(self) -> None:
        for name in "pretrained_", "working_size_":
            vars(self).pop(name, None)

    def __sklearn_is_fitted__(self) -> bool:
        # `_training_pairs` sets input_ before the rest of a fit, which may still fail.
        return self._list_fitted() not in ([], ["input_"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "input_"):
            with self._naming_damage():
                check_fitted_input(self.input_)


class FittedBandsMixin(ImageInputMixin):
    """For estimators that take any bands, and learn their ranges as `Bands`."""

    depth_channel: int | str | None
    band_ranges_: NDArray[np.float32]
    colour_: bool
    depth_channel_: int | None

    @property
    def n_channels_in_(self) -> int:
        """Number of bands of the training images."""
        return len(self.band_ranges_)

    def _band_settings(self) -> dict[str, Any]:
        return {"learns_bands": True, "depth_channel": self.depth_channel}

    def _input_rules(self) -> InputRules:
        depth = self.depth_channel_
        has_fourth_band = self.n_channels_in_ == 4
        return InputRules(
            self.level_exposure,
            self.n_channels_in_,
            depth,
            self.input_,
            is_depth_open=self.depth_channel == "auto"
            and depth is None
            and has_fourth_band,
            denoise=self.denoise,
        )

    def _set_bands(self, bands: Bands) -> None:
        self.band_ranges_ = bands.ranges
        self.colour_ = bands.colour
        self.depth_channel_ = bands.depth

    def _bands(self) -> Bands:
        if not isinstance(self.colour_, bool):
            raise ValueError("colour_ is not a bool")
        return Bands(self.band_ranges_, self.colour_, self.depth_channel_)

    def _fitted_bands(self) -> Bands:
        return self._bands()

    def _migrate(self, version: int) -> None:
        if version < 2:
            self.input_ = input_from_ranges(self._bands().ranges)


def prepare_training_data(
    images: Sequence[Any], y: Sequence[Any], rules: InputRules, has_missing: bool
) -> TrainingData:
    """Apply a model's rules to its training images, and ignore what they lack."""
    # The training images define the unit, so none of them is held against it.
    lenient = rules
    if rules.fitted is not None:
        lenient = replace(rules, fitted={**rules.fitted, "levels": None})
    prepared = MappedSequence(partial(_prepare_pixels, lenient), images, "X")
    if has_missing:
        pairs = Pairs.of(images, y, "y")
        hide = partial(_without_missing, lenient, close_gaps=True)
        y = MappedSequence(hide, pairs, "y")
    return TrainingData(prepared, y, rules)


def _prepare_pixels(rules: InputRules, image: ImageLike, name: str) -> NDArray[Any]:
    return rules.prepare(image, name).pixels


def _without_missing(
    rules: InputRules, pair: tuple[ImageLike, Target], name: str, *, close_gaps: bool
) -> Target:
    """Ignore an image's missing pixels in its annotations.

    Training may ``close_gaps`` that are narrow, as though nobody had labelled them, or
    a few dead pixels would spoil every patch. In scoring, no boundary crosses a gap.
    """
    image, item = pair
    raster = rules.with_missing(image, f"The image of {name}")
    hidden = hidden_pixels(raster)
    if hidden is None:
        return item
    shown = [
        each.without(hidden) for each in check_annotations(item, raster.shape, name)
    ]
    if close_gaps:
        return [type(each)(each.array, each.ignore) for each in shown]
    return shown


class Pairs(NamedSequence):
    """Images with their annotations, both left unread until a pair is indexed."""

    def __init__(self, pairs: list[tuple[NamedItem, NamedItem]]) -> None:
        self._pairs = pairs

    @classmethod
    def of(cls, images: Sequence[Any], y: Sequence[Any], name: str) -> Self:
        return cls(
            list(zip(named_items(images, "X"), named_items(y, name), strict=True))
        )

    def _name_of(self, index: int) -> str:
        _, target = self._pairs[index]
        return target.name

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Pairs(self._pairs[index])
        image, target = self._pairs[index]
        return image.read(), target.read()

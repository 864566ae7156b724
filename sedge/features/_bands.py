"""What the bands of a sensor's images mean, and the range that each one uses."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._storable import check_stored_array
from sedge._validation import (
    MAX_CHANNELS,
    as_rgb,
    check_choice,
    check_layout,
    check_number,
    check_values,
    full_scale,
    has_opaque_alpha,
)
from sedge.features._holes import find_holes, without_holes

# Ranges leave out this share of each image's values, so hot pixels set none.
_TAIL = 0.001
_SAMPLE_SIDE = 64
# The kernel clips a value this many ranges from the lower end.
_HEADROOM = 8


@dataclass(frozen=True, eq=False)
class Bands:
    """The bands that a model was fitted on.

    Attributes
    ----------
    ranges : ndarray of shape (n_bands, 2), float32
        The values that become 0 and 1, with integers read as shares of white.
    colour : bool
        Whether the first three bands are RGB.
    depth : int or None
        The band in which 0 and NaN are holes.
    """

    ranges: NDArray[np.float32]
    colour: bool = False
    depth: int | None = None

    def __post_init__(self) -> None:
        check_stored_array(self.ranges, "band_ranges_", np.float32, (None, 2))
        if not (3 if self.colour else 1) <= len(self) <= MAX_CHANNELS:
            raise ValueError(f"it has {len(self)} bands")
        if not (self.ranges[:, 1] > self.ranges[:, 0]).all():
            raise ValueError("a band's range is empty")
        if self.depth is not None:
            most = len(self) - 1
            check_number(self.depth, "depth", integer=True, at_least=0, at_most=most)

    def __len__(self) -> int:
        return len(self.ranges)

    @property
    def groups(self) -> list[list[int]]:
        """The bands that share one gradient: RGB together, the others alone."""
        first = [[0, 1, 2]] if self.colour else []
        return first + [[band] for band in range(3 * self.colour, len(self))]

    def check_image(
        self,
        image: ArrayLike,
        name: str,
        *,
        apply: Callable[..., Any] = operator.call,
        fill: Callable[[Any, int], Any] = without_holes,
    ) -> NDArray[Any]:
        """Return an image with these bands and no holes, or refuse it by name.

        A grey image stays one band, which stands for all three of RGB. An image in
        chunks brings its own ways to ``fill`` it and to ``apply`` the steps that treat
        each pixel alone.
        """
        # A band that went beyond [0, 1] in training is in the sensor's own units.
        own_units = (self.ranges[:, 0] < -0.01) | (self.ranges[:, 1] > 1.01)
        is_raw = bool(own_units.any())
        array = apply(check_layout, image, name, any_integers=is_raw)
        self._refuse_alpha_as_depth(array, name)
        array = apply(self._match_channels, array, name)
        if is_raw and array.dtype.kind != "f":
            array = apply(np.asarray, array, np.float32)
        if self.depth is not None:
            array = fill(array, self.depth)
        array = apply(_check_bands, array, name, own_units)
        self._refuse_washed_out(array, name)
        return array

    def _refuse_alpha_as_depth(self, image: NDArray[Any], name: str) -> None:
        if self.depth == len(self) - 1 == image.shape[2] - 1 and has_opaque_alpha(
            image
        ):
            raise ValueError(
                f"The last channel of {name} is an opaque alpha, so it has "
                f"{len(self) - 1} channels of data, but this model was fitted on "
                f"{len(self)}. Put the depth in the last channel."
            )

    def _match_channels(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        if image.shape[2] == len(self):
            return image
        if has_opaque_alpha(image):
            image = image[..., :-1]
        if self.colour and len(self) == 3:
            as_rgb(image, name)
        elif len(self) == 1 and image.shape[2] == 3 and _is_grey(image):
            image = image[..., :1]
        elif image.shape[2] != len(self):
            raise ValueError(
                f"{name} has {image.shape[2]} channels, but this model was fitted on "
                f"{len(self)}. Pass the same bands in the same order, or fit a model "
                "on images like this one."
            )
        return image

    def _refuse_washed_out(self, image: NDArray[Any], name: str) -> None:
        low, high = self.ranges.T
        if (high - low).min() * _HEADROOM >= 1 and high.max() <= 1.01:
            return
        sample = _sample(image)
        typical = np.median(sample, axis=0)
        if (np.abs(typical - low) > _HEADROOM * (high - low)).all() and (
            sample.std(axis=0) > high - low
        ).all():
            raise ValueError(
                f"{name} has values around {typical.mean():.3g}, but this model was "
                f"fitted on values from {low.min():.3g} to {high.max():.3g} (integers "
                "count as shares of their dtype's range). Use the units and bit depth "
                "of the training images."
            )


def learn_bands(
    images: Sequence[Any], colour: bool | str, depth_channel: int | str | None
) -> tuple[Bands, list[tuple[int, int]]]:
    """Read each image once, and return the bands and the images' sizes."""
    check_choice(colour, "colour", ("auto", True, False))
    if not (depth_channel is None or depth_channel == "auto"):
        check_number(depth_channel, "depth_channel", integer=True)
    shapes, samples, alphas = [], [], []
    for index in range(len(images)):
        image = check_layout(images[index], f"X[{index}]", any_integers=True)
        shapes.append((image.shape[0], image.shape[1]))
        samples.append(_sample(image))
        alphas.append(has_opaque_alpha(image))
    widths = {s.shape[1] for s, alpha in zip(samples, alphas, strict=True) if not alpha}
    if not widths & {2, 4}:
        samples = [s[:, :-1] if a else s for s, a in zip(samples, alphas, strict=True)]

    n_bands = max(sample.shape[1] for sample in samples)
    is_colour = n_bands in (3, 4) if colour == "auto" else bool(colour)
    if is_colour and n_bands < 3:
        raise ValueError(f"colour=True needs 3 channels, but X has {n_bands}.")
    depth = _depth_band(depth_channel, n_bands, is_colour)
    ranges = np.empty((len(samples), n_bands, 2))
    for index, sample in enumerate(samples):
        if sample.shape[1] not in ((1, 3) if is_colour and n_bands == 3 else [n_bands]):
            raise ValueError(
                f"X[{index}] has {sample.shape[1]} channels, but other images have "
                f"{n_bands}. Give every image the same bands."
            )
        for band in range(n_bands):
            values = sample[:, min(band, sample.shape[1] - 1)]
            if band == depth:
                values = values[~find_holes(values)]
            check_values(values, f"X[{index}]", unit_range=is_colour and band < 3)
            ranges[index, band] = (
                np.quantile(values, [_TAIL, 1 - _TAIL])
                if len(values)
                else [1e30, -1e30]
            )
    return Bands(_pool_ranges(ranges, is_colour), is_colour, depth), shapes


def _depth_band(depth_channel: Any, n_bands: int, is_colour: bool) -> int | None:
    if depth_channel == "auto":
        return 3 if is_colour and n_bands == 4 else None
    if depth_channel is None:
        return None
    if not -n_bands <= depth_channel < n_bands or (
        is_colour and depth_channel % n_bands < 3
    ):
        raise ValueError(
            f"depth_channel={depth_channel} must index one of the {n_bands} channels "
            "of X, and not one of RGB. Pass colour=False if X holds no RGB."
        )
    return int(depth_channel % n_bands)


def _pool_ranges(ranges: NDArray[Any], is_colour: bool) -> NDArray[np.float32]:
    low, high = ranges[..., 0].min(axis=0), ranges[..., 1].max(axis=0)
    if is_colour:  # one gain and no offset, or hues would shift
        low[:3], high[:3] = 0, high[:3].max()
    pooled = np.stack([low, high], axis=1).astype(np.float32)
    is_empty = ~(pooled[:, 1] - pooled[:, 0] > 1e-30)
    level = np.where(high >= low, low, 0)[is_empty]
    pooled[is_empty] = np.stack(
        [np.minimum(2 * level, 0), np.maximum(level, 1)], axis=1
    )
    return pooled


def _sample(image: NDArray[Any]) -> NDArray[np.float32]:
    down, across = (max(1, size // _SAMPLE_SIDE) for size in image.shape[:2])
    pixels = np.asarray(image[::down, ::across]).reshape(-1, image.shape[2])
    return np.divide(pixels, full_scale(image.dtype), dtype=np.float32)


def _is_grey(image: NDArray[Any]) -> bool:
    return all(np.array_equal(image[..., 0], image[..., band]) for band in (1, 2))


def _check_bands(
    image: NDArray[Any], name: str, own_units: NDArray[np.bool_]
) -> NDArray[Any]:
    if not own_units.any():
        check_values(image, name)
        return image
    for band in range(image.shape[2]):
        band_name = f"Channel {band} of {name}"
        check_values(image[..., band], band_name, unit_range=not own_units[band])
    return image

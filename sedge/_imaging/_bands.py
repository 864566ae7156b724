"""What the bands of a sensor's images mean, and the range that each one uses."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import (
    MAX_CHANNELS,
    as_rgb,
    check_layout,
    check_values,
    full_scale,
    has_opaque_alpha,
)
from sedge._checks._parameters import check_number
from sedge._imaging._holes import without_holes
from sedge._storage._state import check_stored_array

_SAMPLE_SIDE = 64
# The kernel clips a value this many ranges from the lower end.
_HEADROOM = 8
#: Resampling leaves shares of white a little above 1.
LARGEST_SHARE = 1.01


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
        array = apply(check_layout, image, name, any_integers=self._is_raw)
        self._refuse_alpha_as_depth(array, name)
        return self._convert(array, name, apply, fill)

    def convert(
        self,
        crop: NDArray[Any],
        name: str,
        fill: Callable[[Any, int], Any] = without_holes,
    ) -> NDArray[Any]:
        """Do as `check_image` to a crop, without judging the image as a whole."""
        array = check_layout(crop, name, any_integers=self._is_raw)
        return self._convert(array, name, operator.call, fill)

    def copies(self, dtype: np.dtype[Any]) -> bool:
        """Tell whether `check_image` may have to copy an image of this dtype."""
        is_ready = dtype.kind == "f" or (dtype.kind == "u" and not self._is_raw)
        return self.depth is not None or not (is_ready and dtype.isnative)

    @cached_property
    def _own_units(self) -> NDArray[np.bool_]:
        """Which bands went beyond [0, 1] in training, so are in a sensor's units."""
        return (self.ranges[:, 0] < -0.01) | (self.ranges[:, 1] > LARGEST_SHARE)

    @cached_property
    def _is_raw(self) -> bool:
        return bool(self._own_units.any())

    def _convert(self, array: Any, name: str, apply: Any, fill: Any) -> NDArray[Any]:
        array = apply(self._match_channels, array, name)
        if array.dtype.kind != "f" and self._is_raw:
            array = apply(np.asarray, array, np.float32)
        if self.depth is not None:
            array = fill(array, self.depth)
        return apply(_check_bands, array, name, self._own_units, self.colour)

    def _refuse_alpha_as_depth(self, image: NDArray[Any], name: str) -> None:
        is_depth_last = image.shape[2] == len(self) and self.depth == len(self) - 1
        if is_depth_last and has_opaque_alpha(image):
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
                f"{len(self)}. Pass the same bands in the same order (on the command "
                "line, by --channels, --bands and --depth), or fit a model on images "
                "like this one. For a volume, pass sedge.Volume(array)."
            )
        return image


def sample_pixels(image: NDArray[Any]) -> NDArray[np.float32]:
    """Return a grid of pixels as (n, n_bands), with integers as shares of white."""
    down, across = (max(1, size // _SAMPLE_SIDE) for size in image.shape[:2])
    pixels = np.asarray(image[::down, ::across]).reshape(-1, image.shape[2])
    return np.divide(pixels, full_scale(image.dtype), dtype=np.float32)


def _is_grey(image: NDArray[Any]) -> bool:
    return all(np.array_equal(image[..., 0], image[..., band]) for band in (1, 2))


def _check_bands(
    image: NDArray[Any], name: str, own_units: NDArray[np.bool_], colour: bool
) -> NDArray[Any]:
    if image.dtype.kind != "f" or (colour and len(own_units) == 3):
        check_values(image, name)
        return image
    for band in range(image.shape[2]):
        values = image[..., band]
        # A measurement may pass its training range by a little, but not by a dtype's.
        is_free = own_units[band] or (
            not (colour and band < 3) and max(-values.min(), values.max()) < _HEADROOM
        )
        check_values(values, f"Channel {band} of {name}", unit_range=not is_free)
    return image

"""The channels of an image that all the groups of cues share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats, mirror
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge.detectors._refined._grids import empty, halve
from sedge.features._lab import lab_planes

_kernels = VectorKernels("sedge.detectors._refined._candidate_kernels")


class Slopes(NamedTuple):
    """How a plane changes between neighbouring pixels, averaged to half size."""

    #: The roots of the slope and of the absolute Laplacian. A root keeps one strong
    #: edge from outweighing a faint texture.
    roughness: Floats
    detail: Floats
    #: The gradient with its angle doubled, so that the two edges of a line agree.
    grain_cos: Floats
    grain_sin: Floats
    slope: Floats

    @classmethod
    def of(cls, plane: Floats, buffers: Buffers | None = None) -> "Slopes":
        """Describe a C-contiguous plane."""
        full_size = empty((len(cls._fields), *plane.shape), buffers)
        padded_row = np.empty(plane.shape[1] + 2, np.float32)
        _kernels.describe_slopes(plane, padded_row, full_size)
        return cls._make(halve(each, buffers) for each in full_size)


class Appearance(NamedTuple):
    """An image as planes from 0 to 255, whatever its bands and dtype."""

    #: One for each band, with CIELAB in place of RGB. The first stands for lightness.
    channels: list[Floats]
    #: The same, and the bands themselves, at half size.
    half_channels: list[Floats]
    half_bands: list[Floats]
    #: Of the first channel.
    slopes: Slopes
    #: Whether the first three bands are RGB.
    colour: bool

    @classmethod
    def of(
        cls, image: NDArray[Any], bands: Bands, buffers: Buffers | None = None
    ) -> "Appearance":
        """Describe an image as `Bands.check_image` returns it."""
        levels = _as_bytes(image, bands)
        planes = list(np.moveaxis(levels, -1, 0))
        half_bands = [halve(plane, buffers) for plane in planes]
        if bands.colour:
            planes[:3] = lab_planes(levels[..., :3])
        channels = empty((len(planes), *levels.shape[:2]), buffers)
        np.stack(planes, out=channels)
        return cls(
            channels=list(channels),
            half_channels=[halve(channel, buffers) for channel in channels],
            half_bands=half_bands,
            slopes=Slopes.of(channels[0], buffers),
            colour=bands.colour,
        )


def central_differences(plane: Floats) -> tuple[Floats, Floats]:
    """Return a plane's change per pixel, downward and rightward."""
    padded = mirror(plane, 1)
    down = padded[2:, 1:-1] - padded[:-2, 1:-1]
    right = padded[1:-1, 2:] - padded[1:-1, :-2]
    return down * 0.5, right * 0.5


def norm(first: Floats, *others: Floats) -> Floats:
    """Return the length of vectors, given their components."""
    squares = first * first
    for other in others:
        squares += other * other
    return np.sqrt(squares, out=squares)


def _as_bytes(image: NDArray[Any], bands: Bands) -> NDArray[np.uint8]:
    """Map the range of each band to 0 to 255."""
    image = np.broadcast_to(image, (*image.shape[:2], len(bands)))
    if image.dtype == np.uint8 and (bands.ranges == (0, 1)).all():
        return image
    low, high = bands.ranges.T
    values = np.divide(image, full_scale(image.dtype), dtype=np.float32)
    values = (values.clip(low, high) - low) / (high - low)
    return np.rint(255 * values).astype(np.uint8)

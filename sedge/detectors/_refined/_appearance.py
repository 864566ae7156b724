"""The channels of an image that all the groups of cues share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge.detectors._refined._grids import empty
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


class Appearance(NamedTuple):
    """An image as stacks of planes from 0 to 255, whatever its bands and dtype."""

    #: One for each band, with CIELAB in place of RGB. The first stands for lightness.
    channels: NDArray[np.uint8]
    #: The same, and the bands themselves, at half size.
    half_channels: Floats
    half_bands: Floats
    #: The fields of `Slopes`, for the first channel.
    slopes: Floats
    #: Whether the first three bands are RGB.
    colour: bool

    @classmethod
    def of(
        cls, image: NDArray[Any], bands: Bands, buffers: Buffers | None = None
    ) -> "Appearance":
        """Describe an image as `Bands.check_image` returns it."""
        levels = np.ascontiguousarray(as_bytes(image, bands))
        channels = np.moveaxis(levels, -1, 0)
        if not bands.colour:
            channels = np.ascontiguousarray(channels)
        elif len(bands) == 3:
            channels = lab_planes(levels)
        else:
            channels = np.concatenate([lab_planes(levels[..., :3]), channels[3:]])

        shape = len(bands), *_half_shape(channels[0])
        half_bands, half_channels = empty(shape, buffers), empty(shape, buffers)
        _halve_bytes(levels, half_bands)
        for channel, half in zip(channels, half_channels, strict=True):
            _halve_bytes(channel[..., None], half[None])
        slopes = describe_slopes(channels[0], buffers)
        return cls(channels, half_channels, half_bands, slopes, bands.colour)


def describe_slopes(plane: NDArray[np.uint8], buffers: Buffers | None = None) -> Floats:
    """Stack the fields of `Slopes` for a C-contiguous plane."""
    n_fields, width = len(Slopes._fields), plane.shape[1]
    lines = np.empty((4, width + 3), np.float32)
    recent = np.empty((n_fields, 4, width), np.float32)
    out = empty((n_fields, *_half_shape(plane)), buffers)
    _kernels.describe_slopes(plane, lines, recent, out)
    return out


def _half_shape(plane: NDArray[Any]) -> tuple[int, int]:
    return (plane.shape[0] + 1) // 2, (plane.shape[1] + 1) // 2


def _halve_bytes(image: NDArray[np.uint8], out: Floats) -> None:
    _, width, n_bands = image.shape
    _kernels.halve_bytes(image, np.empty((width + 3) * n_bands, np.uint16), out)


def norm(first: Floats, *others: Floats) -> Floats:
    """Return the length of vectors, given their components."""
    squares = first * first
    for other in others:
        squares += other * other
    return np.sqrt(squares, out=squares)


def as_bytes(image: NDArray[Any], bands: Bands) -> NDArray[np.uint8]:
    """Map the range of each band to 0 to 255."""
    image = np.broadcast_to(image, (*image.shape[:2], len(bands)))
    if image.dtype == np.uint8 and (bands.ranges == (0, 1)).all():
        return image
    low, high = bands.ranges.T
    values = np.divide(image, full_scale(image.dtype), dtype=np.float32)
    values = (values.clip(low, high) - low) / (high - low)
    return np.rint(255 * values).astype(np.uint8)

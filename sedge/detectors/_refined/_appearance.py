"""The channels of an image that all the groups of cues share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats, mirror
from sedge._runtime._buffers import Buffers
from sedge.detectors._refined._grids import empty, halve
from sedge.features._lab import lab_planes


class Derivatives(NamedTuple):
    """The differences of a plane between neighbouring pixels."""

    down: Floats
    right: Floats
    #: The length of (down, right).
    slope: Floats
    #: The absolute Laplacian.
    curvature: Floats


class Appearance(NamedTuple):
    """An image as planes from 0 to 255, whatever its bands and dtype."""

    #: One for each band, with CIELAB in place of RGB. The first stands for lightness.
    channels: list[Floats]
    #: The same, and the bands themselves, at half size.
    half_channels: list[Floats]
    half_bands: list[Floats]
    #: Of the first channel.
    derivatives: Derivatives
    #: The root of its slope, at half size. The root keeps one strong edge from
    #: outweighing a faint texture.
    roughness: Floats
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

        derivatives = _differentiate(channels[0], buffers)
        return cls(
            channels=list(channels),
            half_channels=[halve(channel, buffers) for channel in channels],
            half_bands=half_bands,
            derivatives=derivatives,
            roughness=halve(np.sqrt(derivatives.slope), buffers),
            colour=bands.colour,
        )


def central_differences(plane: Floats) -> tuple[Floats, Floats]:
    """Return a plane's change per pixel, downward and rightward."""
    above, below, left, right = _neighbours(plane)
    return (below - above) * 0.5, (right - left) * 0.5


def norm(first: Floats, *others: Floats, out: Floats | None = None) -> Floats:
    """Return the length of vectors, given their components."""
    squares = np.multiply(first, first, out=out)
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


def _neighbours(plane: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the pixels above, below, left and right of each."""
    padded = mirror(plane, 1)
    return padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]


def _differentiate(plane: Floats, buffers: Buffers | None) -> Derivatives:
    found = Derivatives(*empty((4, *plane.shape), buffers))
    found.down[:], found.right[:] = central_differences(plane)
    norm(found.down, found.right, out=found.slope)
    above, below, left, right = _neighbours(plane)
    np.abs(above + below + left + right - 4 * plane, out=found.curvature)
    return found

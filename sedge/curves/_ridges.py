"""Canny's edge pixels in grey or colour, located to a fraction of a pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import correlate
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads
from sedge.curves._levels import to_opponents
from sedge.curves._ranges import Indices

_kernels = VectorKernels("sedge.curves._ridge_kernels")

MIN_SIGMA, MAX_SIGMA = 0.3, 30.0

# A step of one level may be rounding alone, as in the bands of a clear sky.
_LEAST_STEP = 1.5


@dataclass(frozen=True)
class Gradient:
    """The colour gradient of an image, with a frame of one pixel.

    Methods take flat indices into the framed image.

    Attributes
    ----------
    tensor : ndarray of shape (3, H + 2, W + 2)
        The magnitude, scaled so that a step of one level peaks at 1, then a
        vector at twice the gradient's angle.
    """

    tensor: NDArray[np.float32]

    @property
    def magnitude(self) -> NDArray[np.float32]:
        """The flat magnitudes."""
        return self.tensor[0].ravel()

    @property
    def width(self) -> int:
        """The width, frame included."""
        return int(self.tensor.shape[2])

    def ridges(self, floor: float = 0) -> NDArray[np.bool_]:
        """Mark the maxima across the edge that reach ``floor``, in an empty frame."""
        ridges = np.zeros(self.tensor.shape[1:], bool)
        _kernels.mark_ridges(
            self.tensor, max(floor, _LEAST_STEP), ridges.view(np.uint8)
        )
        return ridges

    def normals(self, pixels: Indices) -> NDArray[np.float32]:
        """Return the gradient's angle from the right towards down, modulo pi."""
        cosine, sine = self.tensor[1].take(pixels), self.tensor[2].take(pixels)
        return np.arctan2(sine, cosine) / 2

    def locate(self, pixels: Indices) -> NDArray[np.float64]:
        """Return the (row, column) of a parabola's peak across each ridge pixel."""
        points = np.empty((len(pixels), 2))
        _kernels.locate_peaks(self.tensor, pixels, points)
        return points


def colour_gradient(
    levels: NDArray[np.uint8], sigma: float, chroma: float, n_jobs: int | None
) -> Gradient:
    """Blur (C, H, W) levels and differentiate, weighing colour by ``chroma``."""
    reach = max(1, int(3 * sigma + 0.5))
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    bell = (bell / bell.sum()).astype(np.float32)
    step_response = bell[reach] + bell[reach + 1]
    margins = [(0, 0), (reach + 2, reach + 2), (reach + 2, reach + 2)]
    planes = to_opponents(np.pad(levels, margins, mode="symmetric"))

    def blur(channel: int) -> NDArray[np.float32]:
        gain = np.float32((chroma if channel else 1) / step_response)
        return correlate(correlate(planes[channel], bell[None]), gain * bell[:, None])

    tensor = np.zeros((3, levels.shape[1] + 2, levels.shape[2] + 2), np.float32)
    for plane in map_threads(blur, range(len(planes)), n_jobs):
        _kernels.add_gradient(plane, tensor)
    _kernels.trace_to_magnitude(tensor.reshape(3, -1))
    return Gradient(tensor)

"""Canny's edge pixels in grey or colour, located to a fraction of a pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats, correlate, gaussian_taps
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads
from sedge.curves._levels import Levels, to_opponents
from sedge.curves._ranges import Indices

_kernels = VectorKernels("sedge.curves._crest_kernels")

#: A narrower Gaussian is a single tap, and a wider one takes long for no use.
MIN_SIGMA, MAX_SIGMA = 0.3, 30.0

#: Orientations are sorted into bins of 22.5 degrees. A set of them is one byte.
N_BINS = 8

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
    excluded : ndarray of shape (H, W), bool, or None
        Pixels that are never crests.
    """

    tensor: Floats
    excluded: NDArray[np.bool_] | None

    @property
    def magnitude(self) -> NDArray[np.float32]:
        """The flat magnitudes."""
        return self.tensor[0].ravel()

    @property
    def width(self) -> int:
        """The width, frame included."""
        return int(self.tensor.shape[2])

    def crests(self, floor: float = 0) -> NDArray[np.bool_]:
        """Mark the maxima across the edge that reach ``floor``, in an empty frame."""
        crests = np.zeros(self.tensor.shape[1:], bool)
        _kernels.mark_crests(
            self.tensor, max(floor, _LEAST_STEP), crests.view(np.uint8)
        )
        if self.excluded is not None:
            crests[1:-1, 1:-1] &= ~self.excluded
        return crests

    def orientation_bins(self, pixels: Indices) -> NDArray[np.uint8]:
        """Round the gradient's angle, from the right towards down, to one of 8 bins."""
        bins = np.empty(len(pixels), np.uint8)
        _kernels.bin_orientations(self.tensor, pixels, bins)
        return bins

    def locate(self, pixels: Indices) -> NDArray[np.float64]:
        """Return the (row, column) of a parabola's peak across each crest pixel."""
        points = np.empty((len(pixels), 2))
        _kernels.locate_peaks(self.tensor, pixels, points)
        return points


def colour_gradient(
    levels: Levels,
    sigma: float,
    chroma: float,
    n_jobs: int | None,
    lender: Buffers | None = None,
) -> Gradient:
    """Blur an image and differentiate it, weighing colour by ``chroma``.

    With a ``lender``, the result is borrowed from it.
    """
    radius = max(1, int(3 * sigma + 0.5))
    taps = gaussian_taps(sigma, radius)
    # What the central difference gives beside a blurred step of one level.
    step_response = taps[radius] + taps[radius + 1]
    margin = radius + 2  # one pixel for the differences, and one for the frame
    padding = [(0, 0), (margin, margin), (margin, margin)]
    padded = np.pad(levels.planes, padding, mode="symmetric")
    height, width = levels.shape
    allocate = np.empty if lender is None else lender.borrow
    tensor = allocate((3, height + 2, width + 2), np.float32)

    def blur_channel(index: int) -> Floats:
        gain = np.float32((chroma if index > 0 else 1) / step_response)
        channel = channels[index]
        # The result, which is smaller, takes the place of the channel.
        out = np.ndarray((height + 4, width + 4), np.float32, channel)
        with Buffers() as buffers:
            along_rows = buffers.borrow((len(channel), width + 4), np.float32)
            correlate(channel, taps[None], out=along_rows)
            return correlate(along_rows, gain * taps[:, None], out=out)

    with Buffers() as buffers:
        channels = to_opponents(padded, buffers.borrow(padded.shape, np.float32))
        blurred = map_threads(blur_channel, range(len(channels)), n_jobs)
        tensor.fill(0)
        for channel in blurred:
            _kernels.add_gradient(channel, tensor)
    _kernels.trace_to_magnitude(tensor.reshape(3, -1))
    return Gradient(tensor, levels.excluded)

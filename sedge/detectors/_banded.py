"""What the detectors share that learn the bands of their training images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge.detectors._base import BaseEdgeDetector


class BandedDetector(BaseEdgeDetector):
    """Base class of the detectors whose fitted state includes `Bands`."""

    band_ranges_: NDArray[np.float32]
    colour_: bool
    depth_channel_: int | None

    @property
    def n_channels_in_(self) -> int:
        """Number of bands of the training images."""
        return len(self.band_ranges_)

    def _set_bands(self, bands: Bands) -> None:
        self.band_ranges_ = bands.ranges
        self.colour_ = bands.colour
        self.depth_channel_ = bands.depth

    def _bands(self) -> Bands:
        if not isinstance(self.colour_, bool):
            raise ValueError("colour_ is not a bool")
        return Bands(self.band_ranges_, self.colour_, self.depth_channel_)

    def _check_bit_depth(self, image: NDArray[Any], name: str) -> None:
        """Leave this to `Bands`, which knows the range of the training images."""

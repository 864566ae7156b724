"""How levels fill the bins of a histogram, and how two histograms are compared."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_choice, check_number

DISTANCES = ("chi2", "l1", "l2", "emd")
#: A pixel divides this weight among its bins, so that a share fits one byte.
WHOLE_SHARE = 255

# Several times the bins that a cue has, so that any useful width is allowed.
_MAX_KERNEL_WIDTH = 64


class Histograms(NamedTuple):
    """A kind of histogram, and its distance. See `half_disc_gradient`."""

    #: None if the levels are labels, each with its own bin.
    n_bins: int | None = None
    distance: str = "chi2"
    kernel_width: float = 1.0

    @property
    def is_cumulative(self) -> bool:
        """Whether the distance is found from running sums over the bins.

        Along a line, the earth mover's distance is the L1 distance of those sums.
        Labels are all equally far apart, and there it is the L1 distance itself.
        """
        return self.distance == "emd" and self.n_bins is not None


def check_histograms(n_bins: Any, distance: Any, kernel_width: Any) -> Histograms:
    """Check the settings as the user gave them."""
    if n_bins is not None:
        n_bins = check_number(n_bins, "n_bins", integer=True, at_least=3, at_most=256)
    return Histograms(
        n_bins,
        str(check_choice(distance, "distance", DISTANCES)),
        check_number(
            kernel_width, "kernel_width", at_least=0, at_most=_MAX_KERNEL_WIDTH
        ),
    )


@lru_cache
def bin_shares(
    n_bins: int | None, kernel_width: float
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Tabulate the bins to which each level belongs, and its share in each.

    A share is the part of a triangular kernel around the level that lies in the bin.
    """
    levels = np.arange(256)[:, None]
    if n_bins is None:
        return levels.astype(np.uint8), np.full((256, 1), WHOLE_SHARE, np.uint8)

    # 1. Find the bins under each kernel. The levels leave a bin free at each end.
    centres = 1 + (levels + 0.5) * (n_bins - 2) / 256
    n_reached = min(math.ceil(2 * kernel_width) + 1, n_bins)
    first_bin = np.floor(centres - kernel_width).clip(0, n_bins - n_reached)
    bins = first_bin + np.arange(n_reached)

    # 2. Find the kernel's weight below each border between them. The outer bins take
    # all that lies beyond, and rounding these sums keeps every level's total whole.
    borders = ((bins[:, 1:] - centres) / max(kernel_width, 1e-9)).clip(-1, 1)
    beyond = np.rint(WHOLE_SHARE / 2 * (1 - np.abs(borders)) ** 2)
    below = np.where(borders < 0, beyond, WHOLE_SHARE - beyond)
    shares = np.diff(below, prepend=0, append=WHOLE_SHARE)
    return bins.astype(np.uint8), shares.astype(np.uint8)


def normalize_distances(
    sums: NDArray[np.float32], histograms: Histograms, n_pixels: Any
) -> None:
    """Bring the kernels' sums, which are per pixel of the disc, to [0, 1] in place."""
    if histograms.distance == "l2":
        sums *= np.float32(2 / WHOLE_SHARE) / n_pixels
        np.sqrt(sums, out=sums)
    elif histograms.distance == "emd" and histograms.n_bins is not None:
        sums *= np.float32(2 / (histograms.n_bins - 1))

"""The candidates for meaningful edgelets, and what is measured on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import sedge.curves._edgelet_kernels as _kernels
from sedge.curves._levels import to_opponents
from sedge.curves._linking import bridge_gaps, link_pixels
from sedge.curves._ranges import Indices, indices_of, offsets_of
from sedge.curves._ridges import Gradient, colour_gradient

_SIGMA = 1.0
_CHROMA = 2.0
# Pixels left out between edgelets, so that the blur does not tie one to the next.
_GAP = 4

# How far from an edgelet its sides begin and end, in pixels.
_SIDE = (1, 6)


@dataclass(frozen=True)
class Chains:
    """Every crest of an image's gradient, as a 4-connected path cut into edgelets.

    Attributes
    ----------
    gradient : Gradient
        The gradient, whose framed image the flat indices refer to.
    ridges : ndarray of bool
        The crests, without the pixels added to close gaps and corners.
    path, path_offsets : ndarray
        The flat indices of all paths, and where each path starts.
    edgelets : ndarray of shape (n_edgelets, length)
        The flat indices of each edgelet.
    offsets : ndarray
        The first edgelet of each path.
    spans : ndarray of shape (n_edgelets, 2)
        The range of ``path`` that each edgelet stands for, gaps included.
    """

    gradient: Gradient
    ridges: NDArray[np.bool_]
    path: Indices
    path_offsets: Indices
    edgelets: Indices
    offsets: Indices
    spans: Indices

    def points(self) -> NDArray[np.int32]:
        """Return the edgelets as (n_edgelets, length, 2) rows and columns."""
        pixels = self.edgelets.astype(np.int32)
        rows = pixels // np.int32(self.gradient.width)
        return np.stack([rows - 1, pixels - rows * self.gradient.width - 1], axis=2)


def find_chains(levels: NDArray[np.uint8], length: int, n_jobs: int | None) -> Chains:
    """Follow the crests of (C, H, W) levels, however faint, and cut them up."""
    gradient = colour_gradient(levels, _SIGMA, _CHROMA, n_jobs)
    ridges, magnitude = gradient.ridges(), gradient.magnitude
    bridged = bridge_gaps(ridges, magnitude)
    crests = link_pixels(bridged, magnitude, through_junctions=True)
    path, path_offsets = connect_corners(*crests, magnitude, gradient.width)

    sizes = np.diff(path_offsets)
    counts = (sizes + _GAP) // (length + _GAP)
    chain = np.repeat(np.arange(len(counts)), counts)
    rank = indices_of(np.zeros_like(counts), counts)[:, None] + [0, 1]
    # The edgelets of a path share its spare pixels evenly.
    spans = path_offsets[chain, None] + rank * sizes[chain, None] // counts[chain, None]
    starts = (spans[:, 0] + spans[:, 1] - length) // 2
    edgelets = path[starts[:, None] + np.arange(length)]
    offsets = offsets_of(counts)
    return Chains(gradient, ridges, path, path_offsets, edgelets, offsets, spans)


def connect_corners(
    path: Indices, offsets: Indices, magnitude: NDArray[np.float32], width: int
) -> tuple[Indices, Indices]:
    """Make paths of flat indices 4-connected, through the stronger corner pixels."""
    new_path, new_offsets = np.empty(2 * len(path), np.int64), np.empty_like(offsets)
    _kernels.connect_corners(path, offsets, magnitude, width, new_path, new_offsets)
    return new_path[: new_offsets[-1]], new_offsets


def crosses_itself(edgelets: Indices) -> NDArray[np.bool_]:
    """Tell which rows of flat indices visit a pixel twice."""
    return (np.diff(np.sort(edgelets, axis=1), axis=1) == 0).any(axis=1)


def texture_contrast(
    levels: NDArray[np.uint8], points: NDArray[np.int32]
) -> NDArray[np.float32]:
    """Compare histograms of colour and texture on the two sides of each edgelet."""
    distances = np.empty(len(points), np.float32)
    _kernels.compare_sides(_label_pixels(levels), points, *_SIDE, distances)
    return distances


def _label_pixels(levels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Give each pixel 4 labels, or 2 in grey, each from its own range of 16."""
    luma, *chromas = to_opponents(levels)
    labels = np.empty((*luma.shape, 2 + len(chromas)), np.uint8)
    labels[..., 0] = luma * np.float32(1 / 16)

    # Texture is the size of the slope down and of the slope right, in four steps.
    framed = np.pad(luma, 1, mode="edge")
    grades = [
        sum((np.abs(slope) > bound).view(np.uint8) for bound in (4, 12, 32))
        for slope in (
            framed[2:, 1:-1] - framed[:-2, 1:-1],
            framed[1:-1, 2:] - framed[1:-1, :-2],
        )
    ]
    labels[..., 1] = 16 + 4 * grades[0] + grades[1]
    for index, chroma in enumerate(chromas, start=2):
        labels[..., index] = (
            np.clip(chroma * np.float32(1 / 12) + 8.5, 0, 15) + 16 * index
        )
    return labels

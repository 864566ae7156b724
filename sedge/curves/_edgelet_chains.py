"""The candidates for meaningful edgelets, and what is measured on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import sedge.curves._edgelet_kernels as _kernels
from sedge.curves._crests import Gradient, colour_gradient
from sedge.curves._levels import Levels, to_opponents
from sedge.curves._linking import bridge_gaps, link_pixels
from sedge.curves._ranges import Indices, indices_of, offsets_of

# The blur of the gradient, in pixels. `_GAP` depends on it.
_SIGMA = 1.0
# Colour counts double: it changes at outlines, and less in shading and texture.
_CHROMA = 2.0
# Pixels left out between edgelets, so that the blur does not tie one to the next.
_GAP = 4

# How far from an edgelet its sides begin and end, in pixels.
_SIDE = (1, 6)

# Each of a pixel's labels has this many values, so that four fill the kernel's 64 bins.
_N_VALUES = 16
# Differences in luma, across two pixels, that part the four grades of texture.
_TEXTURE_GRADES = (4, 12, 32)
# The width of a bin of red or blue minus green. Grey lies amid bin 8.
_CHROMA_STEP = 12


@dataclass(frozen=True)
class Chains:
    """Every crest of an image's gradient, as a 4-connected path cut into edgelets.

    Attributes
    ----------
    gradient : Gradient
        The gradient, whose framed image the flat indices refer to.
    crests : ndarray of bool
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
    crests: NDArray[np.bool_]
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


def find_chains(levels: Levels, length: int, n_jobs: int | None) -> Chains:
    """Follow the crests of an image's gradient, however faint, and cut them up."""
    # 1. Link the crests into 4-connected paths.
    gradient = colour_gradient(levels, _SIGMA, _CHROMA, n_jobs)
    crests, magnitude = gradient.crests(), gradient.magnitude
    bridged = bridge_gaps(crests, magnitude)
    linked = link_pixels(bridged, magnitude, through_junctions=True)
    path, path_offsets = connect_corners(*linked, magnitude, gradient.width)

    # 2. Cut each path evenly, into as many spans as it has room for edgelets.
    sizes = np.diff(path_offsets)
    counts = (sizes + _GAP) // (length + _GAP)
    owner = np.repeat(np.arange(len(counts)), counts)[:, None]
    rank = indices_of(np.zeros_like(counts), counts)[:, None]
    cuts = np.hstack([rank, rank + 1])
    spans = path_offsets[owner] + cuts * sizes[owner] // counts[owner]

    # 3. Take the edgelet from the middle of each span.
    starts = (spans[:, 0] + spans[:, 1] - length) // 2
    edgelets = path[starts[:, None] + np.arange(length)]
    offsets = offsets_of(counts)
    return Chains(gradient, crests, path, path_offsets, edgelets, offsets, spans)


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
    labels[..., 0] = luma * np.float32(_N_VALUES / 256)

    # Texture is the grade of the slope down, together with that of the slope right.
    framed = np.pad(luma, 1, mode="edge")
    down = _grade(framed[2:, 1:-1] - framed[:-2, 1:-1])
    right = _grade(framed[1:-1, 2:] - framed[1:-1, :-2])
    labels[..., 1] = _N_VALUES + 4 * down + right

    for index, chroma in enumerate(chromas, start=2):
        bins = chroma * np.float32(1 / _CHROMA_STEP) + (_N_VALUES / 2 + 0.5)
        labels[..., index] = bins.clip(0, _N_VALUES - 1) + _N_VALUES * index
    return labels


def _grade(slope: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Count the bounds that each slope's size passes, from 0 to 3."""
    size = np.abs(slope)
    grade = np.zeros(slope.shape, np.uint8)
    for bound in _TEXTURE_GRADES:
        grade += size > bound
    return grade

"""Cues from an image's own clusters of colour or texture.

Clusters that often occur side by side, like a zebra's black and white, belong to
one material. An edge between them is texture, however strong it is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats, nearest_centres
from sedge._runtime._buffers import Buffers
from sedge.detectors._refined._appearance import Appearance, Slopes
from sedge.detectors._refined._candidates import SIDE_CELLS, Candidates, Cues
from sedge.detectors._refined._grids import Grid, compare_rows, empty, halve, multiply
from sedge.features._textons import fixed_draw, k_means

# Pixels that k-means sees: at least 32 for each cluster, at any size of image.
_N_SAMPLES = 2048
# These weigh a, b and roughness against lightness, whose values spread more widely.
_CHROMA_GAIN = np.float32(2.25)
_ROUGHNESS_GAIN = 25
# The sides in pixels of the finest and the coarsest cells of the histograms.
_FINEST_CELL, _COARSEST_CELL = 4, 16
# The image's frame is so many of the finest cells wide.
_FRAME_CELLS = 2
# How many cells out the far side of an edge is read.
_FAR_CELLS = 4
# Pairs of colours are read so many pixels from the edge: inside a line, and past it.
_PAIR_REACHES = (2, 5)
# A pair's mean score counts so many more edges of score 0, so a rare pair gets little.
_PAIR_PRIOR_COUNT = 3


class Clustering(NamedTuple):
    """What a `Palette` clusters."""

    #: Gives the planes whose values are clustered.
    features: Callable[[Appearance, Buffers], Floats]
    #: A multiple of 16, and at most 64, for the kernels.
    n_labels: int
    #: The side in pixels of an entry of the planes, 1 or 2.
    cell: int

    def allocate(self, appearance: Appearance, buffers: Buffers | None = None) -> Grid:
        """Make room for the finest histograms of a palette."""
        shape = appearance.channels[0].shape
        return Grid.allocate(shape, self.n_labels, _FINEST_CELL, buffers)


def _weigh_chroma(channels: NDArray[Any], colour: bool, out: Floats) -> Floats:
    out[...] = channels
    if colour:
        out[1:3] *= _CHROMA_GAIN
    return out


def _colour_features(appearance: Appearance, buffers: Buffers) -> Floats:
    channels = appearance.channels
    return _weigh_chroma(channels, appearance.colour, empty(channels.shape, buffers))


def _texture_features(appearance: Appearance, buffers: Buffers) -> Floats:
    channels = appearance.half_channels
    out = empty((len(channels) + 1, *channels.shape[1:]), buffers)
    _weigh_chroma(channels, appearance.colour, out[:-1])
    np.multiply(Slopes(*appearance.slopes).roughness, _ROUGHNESS_GAIN, out=out[-1])
    return out


#: Single pixels, by their colour.
COLOURS = Clustering(_colour_features, n_labels=32, cell=1)
#: Squares of 2 x 2 pixels, by their colour and roughness together.
TEXTURES = Clustering(_texture_features, n_labels=64, cell=2)


class Palette:
    """An image's pixels, clustered by k-means.

    Parameters
    ----------
    clustering : Clustering
        What to cluster.
    appearance : Appearance
        The image.
    finest : Grid
        From ``clustering.allocate``. A palette may be made on another thread than the
        one that lends this memory.

    Attributes
    ----------
    labels : ndarray of uint8
        The cluster of each pixel, or of each square of ``cell`` pixels.
    histograms : dict of Grid
        The labels' shares of cells of 4, 8 and 16 px.
    mixing : ndarray of shape (n_labels, n_labels)
        Row i is the histogram of what surrounds label i.
    """

    def __init__(
        self, clustering: Clustering, appearance: Appearance, finest: Grid
    ) -> None:
        self.n_labels, self.cell = clustering.n_labels, clustering.cell
        with Buffers() as buffers:
            features = clustering.features(appearance, buffers)
            self.labels = _cluster(features, self.n_labels)
        finest.count_labels(self.labels, self.cell)
        self.histograms = finest.pyramid(_COARSEST_CELL)
        self.mixing = self.average(self.histograms[8])

    def average(self, grid: Grid) -> Floats:
        """Average a grid over where each label lies, giving (n_labels, n_channels)."""
        shares = self.histograms[grid.cell].values.reshape(-1, self.n_labels)
        sums = multiply(shares.T, grid.values.reshape(len(shares), -1))
        return sums / (shares.sum(axis=0)[:, None] + np.float32(1e-6))

    def pairs(self, candidates: Candidates, reach: float) -> NDArray[np.intp]:
        """Index the unordered pair of labels at a distance across each edge."""
        labels = candidates.labels_beside(self.labels, reach, self.cell).astype(np.intp)
        return np.minimum(*labels) * self.n_labels + np.maximum(*labels)

    def without_texture(self, half_bands: Floats) -> Floats:
        """Paint a half-size image in the mean colours of each label's surroundings."""
        label_colours = self.average(Grid.stack(list(half_bands), 2).halved())
        surrounding_colours = multiply(self.mixing, label_colours)
        with Buffers() as buffers:
            shape = *self.labels.shape, len(half_bands)
            painted = empty(shape, buffers if self.cell == 1 else None)
            surrounding_colours.take(self.labels, axis=0, out=painted, mode="clip")
            return Grid(painted, 1).halved().values if self.cell == 1 else painted


def colour_cues(candidates: Candidates, palette: Palette) -> Cues:
    """Compare colour histograms, and say how the colours are laid out in the image."""
    cues: Cues = {}
    for cell, histograms in palette.histograms.items():
        cues[f"chi2 at {cell}"] = candidates.compare(histograms)
    for cell in (4, 8):
        histograms = palette.histograms[cell]
        with Buffers() as buffers:
            mixed = histograms.mapped(palette.mixing, buffers)
            cues[f"mixed chi2 at {cell}"] = candidates.compare(mixed)
        # Beside a thin line, the far side looks like the near one.
        cues[f"far chi2 at {cell}"] = np.minimum(
            candidates.compare(histograms, SIDE_CELLS, -_FAR_CELLS),
            candidates.compare(histograms, -SIDE_CELLS, _FAR_CELLS),
        )

    layout = _describe_layout(candidates, palette)
    by_label = np.column_stack(list(layout.values()))
    grids = palette.histograms[4].mapped(by_label).pyramid(16)
    for cell in (4, 16):
        light, dark = candidates.sides(grids[cell])
        for index, name in enumerate(layout):
            cues[f"least {name} at {cell}"] = np.minimum(light[index], dark[index])
            cues[f"most {name} at {cell}"] = np.maximum(light[index], dark[index])

    for reach in _PAIR_REACHES:
        pairs = palette.pairs(candidates, reach)
        counts = np.bincount(pairs)
        cues[f"pair count at {reach}"] = counts[pairs] / candidates.edges.size
    return cues | pair_cues(candidates, palette, candidates.strengths)


def pair_cues(candidates: Candidates, palette: Palette, scores: Floats) -> Cues:
    """Average the scores of all the edges between the same two labels."""
    cues = {}
    for reach in _PAIR_REACHES:
        pairs = palette.pairs(candidates, reach)
        means = np.bincount(pairs, scores) / (np.bincount(pairs) + _PAIR_PRIOR_COUNT)
        cues[f"pair score at {reach}"] = means[pairs]
    return cues


def texture_cues(candidates: Candidates, palette: Palette) -> Cues:
    """Compare textures after one and three steps of a random walk among their labels.

    A step goes from a label to one that surrounds it, so the labels of one material
    soon look alike.
    """
    cues: Cues = {}
    for cell in (8, 16):
        cues[f"chi2 at {cell}"] = candidates.compare(palette.histograms[cell])

    step = palette.mixing
    walks = {1: step, 3: multiply(multiply(step, step), step)}
    pairs = {reach: palette.pairs(candidates, reach) for reach in (2, 4)}
    firsts, seconds = np.divmod(np.arange(palette.n_labels**2), palette.n_labels)
    for n_steps, walk in walks.items():
        with Buffers() as buffers:
            walked = palette.histograms[4].mapped(walk, buffers)
            for cell, grid in walked.pyramid(16, buffers).items():
                cues[f"chi2 at {cell} after {n_steps}"] = candidates.compare(grid)
        distances = compare_rows(walk, firsts, seconds)
        for reach, pair in pairs.items():
            cues[f"pair chi2 at {reach} after {n_steps}"] = distances[pair]
    return cues


def _cluster(planes: Floats, n_labels: int) -> NDArray[np.uint8]:
    """Label each entry of some planes. The seeds are fixed, so detection repeats."""
    samples = planes.reshape(len(planes), -1)
    some = fixed_draw(0, samples.shape[1], _N_SAMPLES)
    centres = k_means(samples.take(some, axis=1), n_labels, 0)
    return nearest_centres(samples, centres).reshape(planes[0].shape)


def _describe_layout(candidates: Candidates, palette: Palette) -> dict[str, Floats]:
    """Describe each label: a background is widespread, and touches the frame."""
    shares = palette.histograms[4].values
    n_rows, n_columns = shares.shape[:2]
    rows, columns = np.meshgrid(
        np.arange(n_rows, dtype=np.float32) / n_rows,
        np.arange(n_columns, dtype=np.float32) / n_columns,
        indexing="ij",
    )
    frame = np.ones_like(rows)
    frame[_FRAME_CELLS:-_FRAME_CELLS, _FRAME_CELLS:-_FRAME_CELLS] = 0
    edges = halve(halve(candidates.edges))

    grid = Grid.stack([rows, columns, rows**2 + columns**2, frame, edges], 4)
    mean_row, mean_column, mean_square, in_frame, mean_edges = palette.average(grid).T
    return {
        "spread": np.sqrt(np.maximum(mean_square - mean_row**2 - mean_column**2, 0)),
        # One half for a label that is as common in the frame as anywhere.
        "framing": in_frame / (in_frame + frame.mean()),
        "clutter": mean_edges,
        "frequency": np.sqrt(shares.mean(axis=(0, 1))),
    }

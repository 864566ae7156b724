"""Cues from an image's own clusters of colour or texture.

Clusters that often occur side by side, like a zebra's black and white, belong to
one material. An edge between them is texture, however strong it is.
"""

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats, nearest_centres
from sedge.detectors._refined._candidates import (
    Candidates,
    Cues,
    Level,
    compare_rows,
    multiply,
)
from sedge.detectors._refined._side_cues import Appearance
from sedge.features._textons import k_means

_N_SAMPLES = 2048
_CHROMA_GAIN = 2.25
_ROUGHNESS_GAIN = 25
_FRAME_CELLS = 2


class Palette:
    """An image's pixels, clustered by k-means.

    Parameters
    ----------
    planes : list of ndarray
        What to cluster.
    n_labels : int
        Number of clusters, a multiple of 16.
    cell : {1, 2}
        Side in pixels of each entry of the planes.

    Attributes
    ----------
    labels : ndarray of uint8
        The cluster of each entry.
    levels : dict of Level
        Histograms of the labels, in cells of 4 to 16 px.
    mixing : ndarray of shape (n_labels, n_labels)
        Row i is the histogram of what surrounds label i.
    """

    def __init__(self, planes: list[Floats], n_labels: int, cell: int) -> None:
        samples = np.array(planes).reshape(len(planes), -1)
        some = np.random.RandomState(0).randint(samples.shape[1], size=_N_SAMPLES)
        centres = k_means(samples.take(some, axis=1), n_labels, 0)
        self.n_labels, self.cell = n_labels, cell
        self.labels = nearest_centres(samples, centres).reshape(planes[0].shape)
        self.levels = Level.of_labels(self.labels, n_labels, cell).pyramid(16)
        self.mixing = self.average(self.levels[8].planes, 8)

    @classmethod
    def of_colours(cls, look: Appearance) -> "Palette":
        """Cluster single pixels."""
        return cls(_weigh(look.planes, look.colour), 32, 1)

    @classmethod
    def of_textures(cls, look: Appearance) -> "Palette":
        """Cluster colour and roughness together."""
        planes = [*_weigh(look.halves, look.colour), _ROUGHNESS_GAIN * look.roughness]
        return cls(planes, 64, 2)

    def average(self, planes: Floats, cell: int) -> Floats:
        """Average planes of (rows, columns, n) cells over where each label lies."""
        shares = self.levels[cell].planes.reshape(-1, self.n_labels)
        sums = multiply(shares.T, planes.reshape(len(shares), -1))
        return sums / (shares.sum(axis=0)[:, None] + np.float32(1e-6))

    def pairs(self, candidates: Candidates, reach: float) -> NDArray[np.intp]:
        """Index the unordered pair of labels at a distance across each edge."""
        labels = candidates.labels_beside(self.labels, reach, self.cell).astype(np.intp)
        return np.minimum(*labels) * self.n_labels + np.maximum(*labels)

    def flatten(self, bands: list[Floats]) -> Floats:
        """Paint a half-size image in the mean colours of each pixel's surroundings."""
        colours = self.average(Level.of(*bands).halved().planes, 4)
        painted = multiply(self.mixing, colours).T.take(self.labels, axis=1)
        level = Level.of(*painted)
        return (level.halved() if self.cell == 1 else level).planes


def colour_cues(candidates: Candidates, palette: Palette) -> Cues:
    """Compare colour histograms, and say how the colours are laid out in the image."""
    cues: Cues = {
        f"chi2 at {c}": candidates.compare(v) for c, v in palette.levels.items()
    }
    for cell in (4, 8):
        level = palette.levels[cell]
        cues[f"mixed chi2 at {cell}"] = candidates.compare(level.mapped(palette.mixing))
        # Beside a thin line, the far side looks like the near one.
        cues[f"far chi2 at {cell}"] = np.minimum(
            candidates.compare(level, 1.5, -4), candidates.compare(level, -1.5, 4)
        )
    traits = palette.levels[4].mapped(_traits(candidates, palette)).pyramid(16)
    for cell in (4, 16):
        light, dark = candidates.sides(traits[cell])
        for index, name in enumerate(["spread", "framing", "clutter", "frequency"]):
            cues[f"least {name} at {cell}"] = np.minimum(light[index], dark[index])
            cues[f"most {name} at {cell}"] = np.maximum(light[index], dark[index])
    for reach in (2, 5):
        pairs = palette.pairs(candidates, reach)
        cues[f"pair count at {reach}"] = (
            np.bincount(pairs)[pairs] / candidates.edges.size
        )
    return cues | pair_cues(candidates, palette, candidates.strengths)


def pair_cues(candidates: Candidates, palette: Palette, scores: Floats) -> Cues:
    """Average the scores of all the edges between the same two labels."""
    cues = {}
    for reach in (2, 5):
        pairs = palette.pairs(candidates, reach)
        means = np.bincount(pairs, scores) / (np.bincount(pairs) + 3)
        cues[f"pair score at {reach}"] = means[pairs]
    return cues


def texture_cues(candidates: Candidates, palette: Palette) -> Cues:
    """Compare textures after one and three steps of a walk among their labels."""
    walks = {1: palette.mixing}
    walks[3] = multiply(multiply(palette.mixing, palette.mixing), palette.mixing)
    cues = {f"chi2 at {c}": candidates.compare(palette.levels[c]) for c in (8, 16)}
    pairs = {reach: palette.pairs(candidates, reach) for reach in (2, 4)}
    every_pair = np.divmod(np.arange(palette.n_labels**2), palette.n_labels)
    for n_steps, walk in walks.items():
        for cell, level in palette.levels[4].mapped(walk).pyramid(16).items():
            cues[f"chi2 at {cell} after {n_steps}"] = candidates.compare(level)
        distances = compare_rows(walk, *every_pair)
        for reach, pair in pairs.items():
            cues[f"pair chi2 at {reach} after {n_steps}"] = distances[pair]
    return cues


def _weigh(planes: list[Floats], colour: bool) -> list[Floats]:
    return [
        plane * np.float32(_CHROMA_GAIN) if colour and index in (1, 2) else plane
        for index, plane in enumerate(planes)
    ]


def _traits(candidates: Candidates, palette: Palette) -> Floats:
    """Describe each label: a background is widespread, and touches the frame."""
    shares = palette.levels[4].planes
    rows, columns = np.meshgrid(
        *(np.arange(n, dtype=np.float32) / n for n in shares.shape[:2]), indexing="ij"
    )
    frame = np.ones_like(rows)
    frame[_FRAME_CELLS:-_FRAME_CELLS, _FRAME_CELLS:-_FRAME_CELLS] = 0
    clutter = Level.of(candidates.edges).pyramid(4)[4].planes[..., 0]
    planes = Level.of(rows, columns, rows**2 + columns**2, frame, clutter).planes
    row, column, square, framing, clutter = palette.average(planes, 4).T
    spread = np.sqrt(np.maximum(square - row**2 - column**2, 0))
    framing = framing / (framing + frame.mean())
    return np.column_stack(
        [spread, framing, clutter, np.sqrt(shares.mean(axis=(0, 1)))]
    )

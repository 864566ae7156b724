"""One image as the cues see it: its channels, its candidates and its palettes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats, add_weighted
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import map_threads
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._multiscale import Multiscale
from sedge.detectors._refined._appearance import Appearance
from sedge.detectors._refined._candidates import Candidates, Cues
from sedge.detectors._refined._grids import Grid
from sedge.detectors._refined._palette import Clustering, Palette
from sedge.detectors._refined._tint import tint_by_texture

# A smaller scale's map is too blurred to say where an edge lies, and weighs less.
_LEAST_SHARP_SCALE = 0.5
# The distance to the frame is capped, so a combiner cannot learn places in the image.
_FAR_FROM_FRAME = 24
# An image without shading has a middling grey, and its hues this much exaggerated.
_NEUTRAL_GREY = 0.45
_HUE_GAIN = 2.5
# A band that is 0 may mean "no measurement", so altered images stay just above it.
_ABOVE_HOLES = 1e-3
# An altered image's edges may lie this many pixels to either side of a candidate.
_VIEW_SLACK = 1.5


class Design(NamedTuple):
    """The parameters of `RefinedEdgeDetector` that decide what is measured."""

    scales: Sequence[float]
    #: The parameter ``cues``.
    group_names: Sequence[str]
    piece_size: int
    n_textures: int
    #: Whether an image without colour is tinted by its texture.
    tint: bool


class Scene:
    """What the groups of cues measure.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it.
    bands : Bands
        The meaning of its bands.
    detector : edge detector
        The fitted first stage.
    design : Design
        The scales at which it runs, the size of a candidate, and any tint.
    clusterings : dict of Clustering
        The palettes to make, by name.
    buffers : Buffers
        Cues can be measured until their block ends. The candidates outlast it.
    n_jobs : int or None
        Number of threads.

    Attributes
    ----------
    appearance : Appearance
    candidates : Candidates
        The crests of the first stage's maps, averaged over the scales.
    palettes : dict of Palette
    """

    def __init__(
        self,
        image: NDArray[Any],
        bands: Bands,
        detector: BaseEdgeDetector,
        design: Design,
        clusterings: dict[str, Clustering],
        buffers: Buffers,
        n_jobs: int | None,
    ) -> None:
        if design.tint:
            image = tint_by_texture(image, bands)
        self._image, self._bands, self._detector = image, bands, detector
        self._piece_size = design.piece_size
        self.appearance = appearance = Appearance.of(image, bands, buffers)

        maps = [self._detect(image, scale, n_jobs) for scale in design.scales]
        edges = _average_scales(maps, design.scales)
        self.candidates = Candidates(
            edges, appearance.half_channels[0], design.piece_size, n_jobs
        )
        self._strengths = [self.candidates.sample(each) for each in maps]
        del maps

        def make_palette(job: tuple[Clustering, Grid]) -> Palette:
            return Palette(job[0], appearance, job[1])

        jobs = [(c, c.allocate(appearance, buffers)) for c in clusterings.values()]
        palettes = map_threads(make_palette, jobs, n_jobs)
        self.palettes = dict(zip(clusterings, palettes, strict=True))

    def first_stage_cues(self) -> Cues:
        """Give the strength at each scale, and the edge's angle and place."""
        candidates = self.candidates
        height, width = candidates.edges.shape
        rows, columns = candidates.rows, candidates.columns
        margins = [rows, columns, height - 1 - rows, width - 1 - columns]
        cues = {f"strength {i}": each for i, each in enumerate(self._strengths)}
        if self._piece_size > 1:
            cues["size"] = candidates.sizes.astype(np.float32)
        return cues | {
            "mean strength": candidates.strengths,
            # Of the default scales, this leaves out the coarsest.
            "least strength": np.min(self._strengths[-3:], axis=0),
            "margin": np.minimum(np.min(margins, axis=0), _FAR_FROM_FRAME),
            "uprightness": np.abs(candidates.rights),
            "lit from below": candidates.downs,
        }

    def view_cues(self) -> Cues:
        """Run the first stage again, on altered copies of the image."""
        candidates, half_bands = self.candidates, self.appearance.half_bands
        mirrored = self._detect(self._image[:, ::-1])[:, ::-1]
        cues = {"mirrored": candidates.sample(mirrored)}

        # These have half the size, and values from 0 to 1.
        views: dict[str, NDArray[Any]] = {
            name: palette.without_texture(half_bands) / 255
            for name, palette in self.palettes.items()
        }
        if self.appearance.colour:
            views["chroma"] = _without_shading(list(half_bands))

        low, high = self._bands.ranges.T
        for name, view in views.items():
            image = low + view.clip(_ABOVE_HOLES, 1) * (high - low)
            edges = Grid.of_plane(self._detect(image), cell=2)
            offsets = -_VIEW_SLACK, 0, _VIEW_SLACK
            nearby = np.vstack([candidates.read(edges, across) for across in offsets])
            cues[name] = nearby.max(axis=0)
        return cues

    def _detect(
        self, image: NDArray[Any], scale: float = 1, n_jobs: int | None = 1
    ) -> Floats:
        detector = self._detector if scale == 1 else Multiscale(self._detector, [scale])
        pixels = detector._check_image(image, "image")
        return detector._detect_checked(pixels, n_jobs)


def _average_scales(maps: list[Floats], scales: Sequence[float]) -> Floats:
    weights = [min(float(scale) / _LEAST_SHARP_SCALE, 1) for scale in scales]
    edges = np.zeros(maps[0].shape, np.float32)
    for weight, each in zip(weights, maps, strict=True):
        add_weighted(each, weight / sum(weights), edges)
    return np.minimum(edges, 1, out=edges)  # rounding may pass 1


def _without_shading(bands: list[Floats]) -> Floats:
    """Keep the hues of RGB, and drop shading and shadows. Other bands stay."""
    rgb, others = bands[:3], bands[3:]
    # Ten levels added to each band keep the noise of black from having a hue.
    total = sum(rgb) + np.float32(30)
    shares = [(band + 10) / total for band in rgb]
    hues = [_NEUTRAL_GREY + _HUE_GAIN * (share - share.mean()) for share in shares]
    return Grid.stack(hues + [band / 255 for band in others]).values

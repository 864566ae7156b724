"""Gather the cues of one image for the refined detector."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats
from sedge._runtime._parallel import map_threads
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._multiscale import Multiscale
from sedge.detectors._refined._candidates import Candidates, Cues, Level
from sedge.detectors._refined._combiner import Combiner, combine
from sedge.detectors._refined._context_cues import contour_cues, region_cues
from sedge.detectors._refined._palette import (
    Palette,
    colour_cues,
    pair_cues,
    texture_cues,
)
from sedge.detectors._refined._side_cues import (
    Appearance,
    average_along,
    contrast_cues,
    profile_cues,
)

LOCAL_GROUPS = ("contrast", "profile", "colours", "textures", "views")
CONTEXT_GROUPS = ("contours", "regions")
GROUPS = LOCAL_GROUPS + CONTEXT_GROUPS

# These are noisy at one pixel, but hold along a contour.
_AVERAGED = (
    "contrast: focus at 2",
    "contrast: detail at 2",
    "contrast: least parallel at 8",
    "profile: sharpness",
    "profile: monotony",
    "colours: mixed chi2 at 4",
    "colours: pair count at 2",
)
_FAR_FROM_FRAME = 24
_CHROMA_GAIN = 2.5


class Scene:
    """One image's candidates and their cues.

    Parameters
    ----------
    image : ndarray of shape (H, W, C)
        As `Bands.check_image` returns it.
    bands : Bands
        The meaning of its channels.
    detector : edge detector
        The fitted first stage.
    scales, groups
        The parameters ``scales`` and ``cues`` of `RefinedEdgeDetector`.
    n_jobs : int or None
        Number of threads.

    Attributes
    ----------
    candidates : Candidates
        The crests of the first stage's maps, averaged over the scales.
    local_cues : dict
        The cues that do not depend on an earlier pass.
    """

    def __init__(
        self,
        image: NDArray[Any],
        bands: Bands,
        detector: BaseEdgeDetector,
        scales: Sequence[float],
        groups: Sequence[str],
        n_jobs: int | None,
    ) -> None:
        _keep_freed_memory()
        self._image, self._bands, self._detector = image, bands, detector
        self._groups, self._n_jobs = groups, n_jobs
        self._look = look = Appearance.of(image, bands)
        self.candidates, cues = self._propose(scales)
        candidates = self.candidates

        makers = {"colours": Palette.of_colours, "textures": Palette.of_textures}
        names = [name for name in makers if name in groups]
        made = map_threads(lambda name: makers[name](look), names, n_jobs)
        self._palettes = palettes = dict(zip(names, made, strict=True))
        cues |= self._measure(
            views=self._view_cues,
            contrast=partial(contrast_cues, candidates, look),
            textures=lambda: texture_cues(candidates, palettes["textures"]),
            colours=lambda: colour_cues(candidates, palettes["colours"]),
            profile=partial(profile_cues, candidates, look),
        )
        noisy = {name: cues[name] for name in _AVERAGED if name in cues}
        self.local_cues = cues | average_along(candidates, noisy)

    def cues(self, scores: Floats | None) -> Cues:
        """Return the cues of a pass, given the scores of the one before, if any."""
        if scores is None:
            return self.local_cues
        candidates, palettes = self.candidates, self._palettes
        return self.local_cues | self._measure(
            "second ",
            regions=partial(region_cues, candidates, scores, self._look, palettes),
            contours=partial(contour_cues, candidates, scores),
            colours=lambda: pair_cues(candidates, palettes["colours"], scores),
        )

    def score(self, combiners: Sequence[Combiner]) -> Floats | None:
        """Run some passes, and return the last one's score for each candidate."""
        scores = None
        for combiner in combiners:
            scores = combine(combiner, self.cues(scores), self._n_jobs)
        return scores

    def _measure(self, prefix: str = "", **measures: Callable[[], Cues]) -> Cues:
        """Compute the chosen groups side by side, and prefix their names."""

        def measure(group: str) -> Cues:
            return {
                f"{prefix}{group}: {name}": values.astype(np.float32, copy=False)
                for name, values in measures[group]().items()
            }

        groups = [group for group in measures if group in self._groups]
        parts = map_threads(measure, groups, self._n_jobs)
        return {name: values for part in parts for name, values in part.items()}

    def _detect(self, image: NDArray[Any], scale: float, n_jobs: int | None) -> Floats:
        detector = self._detector if scale == 1 else Multiscale(self._detector, [scale])
        return detector._detect(detector._check_image(image, "image"), n_jobs)

    def _propose(self, scales: Sequence[float]) -> tuple[Candidates, Cues]:
        maps = [self._detect(self._image, scale, self._n_jobs) for scale in scales]
        # The coarsest maps are too blurred to say where an edge lies.
        weights = [min(2 * float(scale), 1) for scale in scales]
        edges = np.zeros_like(maps[0])
        for weight, each in zip(weights, maps, strict=True):
            edges += each * (weight / sum(weights))
        np.minimum(edges, 1, out=edges)
        candidates = Candidates(edges, self._look.planes[0], self._n_jobs)

        strengths = [each.take(candidates.flat) for each in maps]
        rows, columns = candidates.rows, candidates.columns
        margins = [rows, columns, len(edges) - 1 - rows, edges.shape[1] - 1 - columns]
        cues = {f"strength {index}": each for index, each in enumerate(strengths)}
        return candidates, cues | {
            "mean strength": candidates.strengths,
            "least strength": np.min(strengths[-3:], axis=0),
            "margin": np.minimum(np.min(margins, axis=0), _FAR_FROM_FRAME),
            "uprightness": np.abs(candidates.rights),
            "lit from below": candidates.downs,
        }

    def _view_cues(self) -> Cues:
        """Ask the first stage again, about altered copies of the image."""
        candidates, bands = self.candidates, self._look.bands
        mirrored = self._detect(self._image[:, ::-1], 1, 1)[:, ::-1]
        cues = {"mirrored": mirrored.take(candidates.flat)}
        views: Cues = {
            k: palette.flatten(bands) / 255 for k, palette in self._palettes.items()
        }
        if self._look.colour:
            views["chroma"] = _without_lightness(bands)
        low, high = self._bands.ranges.T
        for name, view in views.items():
            edges = self._detect(low + view.clip(1e-3, 1) * (high - low), 1, 1)
            level = Level(edges[..., None], 2)
            nearby = [candidates.read(level, across)[0] for across in (-1.5, 0, 1.5)]
            cues[name] = np.max(nearby, axis=0)
        return cues


@cache
def _keep_freed_memory() -> None:
    """Free one large, untouched block, after which glibc keeps twice as much.

    Otherwise every image touches fresh pages, which takes a sixth of the time.
    """
    np.empty(30 * 2**20, np.uint8)


def _without_lightness(bands: list[Floats]) -> Floats:
    """Keep the hues of RGB, exaggerated, and drop shading and shadows."""
    total = sum(bands[:3]) + np.float32(30)
    shares = [(band + 10) / total for band in bands[:3]]
    hues = [0.45 + _CHROMA_GAIN * (share - share.mean()) for share in shares]
    return Level.of(*hues, *(band / 255 for band in bands[3:])).planes

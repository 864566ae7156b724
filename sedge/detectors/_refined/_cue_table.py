"""Gather the cues of one image, pass by pass."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats
from sedge._runtime._buffers import Buffers
from sedge._runtime._parallel import map_threads
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._refined._candidates import Cues
from sedge.detectors._refined._combiner import Combiner, combine
from sedge.detectors._refined._cue_groups import CUE_GROUPS
from sedge.detectors._refined._scene import Design, Scene
from sedge.detectors._refined._side_cues import average_along


class CueTable:
    """The chosen cues of one image's candidates, by names like "profile: skew".

    Parameters
    ----------
    image, bands, detector, design, buffers, n_jobs
        As in `Scene`.

    Attributes
    ----------
    candidates : Candidates
    """

    def __init__(
        self,
        image: NDArray[Any],
        bands: Bands,
        detector: BaseEdgeDetector,
        design: Design,
        buffers: Buffers,
        n_jobs: int | None,
    ) -> None:
        groups = [group for group in CUE_GROUPS if group.name in design.group_names]
        clusterings = {g.name: g.clustering for g in groups if g.clustering}
        if textures := clusterings.get("textures"):
            clusterings["textures"] = textures._replace(n_labels=design.n_textures)
        scene = Scene(image, bands, detector, design, clusterings, buffers, n_jobs)
        self._scene, self._n_jobs = scene, n_jobs
        self._groups = sorted(groups, key=lambda group: group.position)
        self.candidates = scene.candidates

        tasks: dict[str, Callable[[], Cues]] = {
            group.name: partial(group.from_image, scene)
            for group in self._groups
            if group.from_image is not None
        }
        cues = scene.first_stage_cues() | self._run(tasks)
        noisy = [f"{group.name}: {cue}" for group in groups for cue in group.averaged]
        averages = average_along(self.candidates, {name: cues[name] for name in noisy})
        self._shared_cues = cues | averages

    def cues(self, scores: Floats | None) -> Cues:
        """Return the cues of a pass, given the scores of the one before, if any."""
        if scores is None:
            return self._shared_cues
        tasks: dict[str, Callable[[], Cues]] = {
            f"second {group.name}": partial(group.from_scores, self._scene, scores)
            for group in self._groups
            if group.from_scores is not None
        }
        return self._shared_cues | self._run(tasks)

    def score(self, combiners: Sequence[Combiner]) -> Floats:
        """Run one or more passes, and return each candidate's last score."""
        scores = combine(combiners[0], self.cues(None), self._n_jobs)
        for combiner in combiners[1:]:
            scores = combine(combiner, self.cues(scores), self._n_jobs)
        return scores

    def _run(self, tasks: dict[str, Callable[[], Cues]]) -> Cues:
        """Measure groups side by side, and put each one's key before its names."""

        def run(key: str) -> Cues:
            return {
                f"{key}: {name}": values.astype(np.float32, copy=False)
                for name, values in tasks[key]().items()
            }

        cues: Cues = {}
        for found in map_threads(run, list(tasks), self._n_jobs):
            cues |= found
        return cues

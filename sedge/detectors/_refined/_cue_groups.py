"""The groups of cues that the parameter ``cues`` chooses from.

To add a group, write its function and give it an entry here. A stored combiner lists
the names of its cues in order, so what an existing group gives must not change.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sedge._imaging._filters import Floats
from sedge.detectors._refined._candidates import Cues
from sedge.detectors._refined._context_cues import contour_cues, region_cues
from sedge.detectors._refined._palette import (
    COLOURS,
    TEXTURES,
    Clustering,
    colour_cues,
    pair_cues,
    texture_cues,
)
from sedge.detectors._refined._scene import Scene
from sedge.detectors._refined._side_cues import contrast_cues, profile_cues


@dataclass(frozen=True, kw_only=True)
class CueGroup:
    """Some cues that are measured together, on one thread."""

    name: str
    #: The group's place among the columns. Groups also start in this order, which has
    #: the slow ones first so that threads finish together.
    position: int
    #: Measures the cues that all passes share.
    from_image: Callable[[Scene], Cues] | None = None
    #: Measures those of a later pass, given the scores of the one before.
    from_scores: Callable[[Scene, Floats], Cues] | None = None
    #: The palette that the scene must hold, under this group's name.
    clustering: Clustering | None = None
    #: Cues that are noisy at one pixel, and are also averaged along the contour.
    averaged: tuple[str, ...] = ()

    @property
    def needs_second_pass(self) -> bool:
        """Whether the group says nothing in the first pass."""
        return self.from_image is None


CUE_GROUPS = (
    CueGroup(
        name="contrast",
        position=1,
        from_image=lambda scene: contrast_cues(scene.candidates, scene.appearance),
        averaged=("focus at 2", "detail at 2", "least parallel at 8"),
    ),
    CueGroup(
        name="profile",
        position=6,
        from_image=lambda scene: profile_cues(scene.candidates, scene.appearance),
        averaged=("sharpness", "monotony"),
    ),
    CueGroup(
        name="colours",
        position=5,
        clustering=COLOURS,
        from_image=lambda scene: colour_cues(
            scene.candidates, scene.palettes["colours"]
        ),
        from_scores=lambda scene, scores: pair_cues(
            scene.candidates, scene.palettes["colours"], scores
        ),
        averaged=("mixed chi2 at 4", "pair count at 2"),
    ),
    CueGroup(
        name="textures",
        position=2,
        clustering=TEXTURES,
        from_image=lambda scene: texture_cues(
            scene.candidates, scene.palettes["textures"]
        ),
    ),
    CueGroup(name="views", position=0, from_image=Scene.view_cues),
    CueGroup(
        name="contours",
        position=4,
        from_scores=lambda scene, scores: contour_cues(scene.candidates, scores),
    ),
    CueGroup(
        name="regions",
        position=3,
        from_scores=lambda scene, scores: region_cues(
            scene.candidates, scores, scene.appearance, scene.palettes
        ),
    ),
)

GROUP_NAMES = tuple(group.name for group in CUE_GROUPS)

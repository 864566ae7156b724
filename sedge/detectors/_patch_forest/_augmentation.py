"""Vary the training images, so that a forest learns what stays the same.

A *view* is one block of an image, moved and retouched in a way of its own. The labels
move with it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Boundaries
from sedge._checks._images import full_scale
from sedge._checks._parameters import check_choice
from sedge._checks._raster import Raster
from sedge._imaging._bands import Bands
from sedge._imaging._degradation import Faults, add_faults
from sedge._imaging._exposure import measure_exposure
from sedge._imaging._resizing import Motion, Warp
from sedge._runtime._windows import Window

Augment: TypeAlias = bool | Sequence[str]

#: What ``augment=True`` means. None of these can hide an edge or make one.
SAFE_CHANGES = ("turn", "mirror", "scale", "gain", "noise")
CHANGES = (*SAFE_CHANGES, "degrade")

# Views are enlarged or shrunk by up to this, which skips at most every fifth pixel.
_MAX_ZOOM = 1.25
_MAX_GAIN = 1.25
# Added noise is up to this many times the band's own, so it suits any sensor.
_MAX_NOISE = 1.5
# Every so many views lie on the image's own grid. More would favour the directions that
# the images happen to have. It is odd, so that they are mirrored in turn.
_EXACT_EVERY = 9
# Lines run one way, as cracks do, if their mean axis is this long. Parallel ones
# give 1, and a circle 0.
_MIN_COHERENCE = 0.8
# How often those are shown at each angle to the grid, in bins of 10 degrees. A forest
# finds a diagonal line most easily, and one that is split between two orientation
# channels least. More views of the hard angles even out its recall.
_ANGLE_COUNTS = (6, 18, 22, 8, 3, 8, 22, 18, 6)
# Such a view lies on the grid if it is this near to a whole quarter turn (3 degrees).
_SNAP = 1 / 30
# Steps of this share of a circle spread any run of angles evenly.
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2
# A forest is hardly troubled by few levels or by mild JPEG, so it sees few of those.
_FAULTS = Faults(noise=0.14, jpeg=0.12, levels=0.02, grey=0.12, best_quality=18)

# A block has at least this many views, and at most that many if blocks are too few to
# give the views that cover the angles.
_MIN_REPEATS, _MAX_REPEATS = 4, 32
_ENOUGH_VIEWS = 768
# A view that gives each tree fewer patches does not repay its channels.
_MIN_PATCHES_PER_VIEW = 500


def check_augment(augment: Augment) -> frozenset[str]:
    """Return the changes that an ``augment`` parameter names."""
    if isinstance(augment, bool | np.bool_):
        return frozenset(SAFE_CHANGES if augment else ())
    if not isinstance(augment, list | tuple):
        raise ValueError(
            f"augment must be True, False, or a tuple out of {CHANGES}, got "
            f"{augment!r}."
        )
    return frozenset(check_choice(each, "Each of augment", CHANGES) for each in augment)


@dataclass(frozen=True)
class Augmentation:
    """The changes that one fit makes to images with these bands."""

    changes: frozenset[str]
    bands: Bands

    def __post_init__(self) -> None:
        is_photograph = len(self.bands.groups) == 1 and self.bands.depth is None
        if "degrade" in self.changes and not is_photograph:
            raise ValueError(
                'augment holds "degrade", which is for grey and RGB photographs, but X '
                "has depth or other bands. Pass augment=True."
            )

    @property
    def growth(self) -> int:
        """How many times the patches of its images a small set's views may offer.

        More would make its fit as slow as a large set's. Turns leave more to learn.
        """
        return 4 if "turn" in self.changes else 2

    def count_repeats(self, n_blocks: int, n_patches: int) -> int:
        """Say how many views of each block are worth making, if memory allows."""
        if not self.changes:
            return 1
        wanted = np.clip(_ENOUGH_VIEWS // n_blocks, _MIN_REPEATS, _MAX_REPEATS)
        affordable = math.ceil(n_patches / (_MIN_PATCHES_PER_VIEW * n_blocks))
        return min(int(wanted), affordable)

    def motion(
        self,
        number: int,
        labels: Annotation,
        block: Window,
        random: np.random.Generator,
    ) -> Motion:
        """Move the view with this number, which shows a block of these labels.

        Consecutive views complement each other.
        """
        is_mirrored = "mirror" in self.changes and number % 2 == 1
        turns = 4 * (number * _GOLDEN_STEP % 1) if "turn" in self.changes else 0
        is_exact = number % _EXACT_EVERY == 0
        # The outlines of regions close, and so run in every direction.
        has_lines = "turn" in self.changes and isinstance(labels, Boundaries)
        direction = _main_direction(labels.array[block] != 0) if has_lines else None
        if direction is not None:
            quarters, share = divmod(turns, 1)
            to_axis = -direction if is_mirrored else direction
            turns = (to_axis + quarters + _angle_at(share)) % 4
            is_exact = abs(turns - round(turns)) < _SNAP
        if is_exact:
            return Motion(round(turns), is_mirrored)
        zoom = _MAX_ZOOM ** random.uniform(-1, 1) if "scale" in self.changes else 1
        return Motion(turns, is_mirrored, zoom)

    def measure_noise(self, image: NDArray[Any]) -> NDArray[np.float32]:
        """Return each band's noise with white at 1, or 0 where none is to be added."""
        noise = np.zeros(image.shape[2], np.float32)
        if "noise" in self.changes:
            for band in self._shades(image):
                noise[band] = measure_exposure(Raster(image), [band]).noise
        return noise / np.float32(full_scale(image.dtype))

    def view(
        self,
        image: NDArray[Any],
        warp: Warp,
        noise: NDArray[np.float32],
        random: np.random.Generator,
    ) -> NDArray[Any]:
        """Read a checked image through a warp, and retouch it."""
        # Interpolation would smooth the noise, and a forest would come to expect that.
        view = warp.pick(image)
        if not self.changes & {"gain", "noise", "degrade"}:
            return view
        view = np.divide(view, full_scale(view.dtype), dtype=np.float32)
        low, high = self.bands.ranges[: view.shape[2]].T

        # Half of the views keep their values, which for a calibrated sensor matter.
        if "gain" in self.changes and random.random() < 1 / 2:
            # One gain for all bands keeps hues and spectra. Depth is a distance.
            gain, shades = _MAX_GAIN ** random.uniform(-1, 1), self._shades(view)
            view[..., shades] = low[shades] + gain * (view[..., shades] - low[shades])
        if noise.any() and random.random() < 1 / 2:
            sigmas = noise * np.float32(random.uniform(0, _MAX_NOISE))
            view += sigmas * random.standard_normal(view.shape, np.float32)
        if "degrade" in self.changes:
            shares = ((view - low[0]) / (high[0] - low[0])).clip(0, 1)
            rgb = np.broadcast_to(shares, (*shares.shape[:2], 3))
            degraded = add_faults(rgb, random, _FAULTS)[..., : view.shape[2]]
            view = low[0] + (high[0] - low[0]) * degraded
        if self.bands.colour:
            view[..., :3].clip(0, 1, out=view[..., :3])
        return view

    def _shades(self, image: NDArray[Any]) -> list[int]:
        return [band for band in range(image.shape[2]) if band != self.bands.depth]


def _angle_at(share: float) -> float:
    """Return the part of a quarter turn below which this share of the views lie."""
    counts = np.cumsum([0, *_ANGLE_COUNTS])
    return float(np.interp(share * counts[-1], counts, np.linspace(0, 1, counts.size)))


def _main_direction(lines: NDArray[np.bool_]) -> float | None:
    """Return the angle of the lines' normals in quarter turns, if they share one."""
    from scipy.ndimage import gaussian_filter

    down, across = (
        gaussian_filter(lines, 1.5, order, np.float32) for order in ((1, 0), (0, 1))
    )
    # Doubling the angles makes the two flanks of a line agree.
    axes = np.square(across + 1j * down)
    if abs(axes.sum()) <= _MIN_COHERENCE * np.abs(axes).sum():
        return None
    # Rounding hides the last bits of the sums, in which platforms differ.
    return round(float(np.angle(axes.sum())) / math.pi, 2)

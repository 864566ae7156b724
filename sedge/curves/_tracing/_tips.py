"""Where a line ends: at the edge of a square tip, or at the centre of a round one.

The two differ by half the width, which matters for short lines. The centre is where
the pen stopped that drew a round tip, and where the skeleton of a tapering one ends.
"""

from typing import NamedTuple

import numpy as np

from sedge.curves._ranges import Indices
from sedge.curves._tracing._cover import FULL, Cover, cast_rays, mask_of
from sedge.curves._tracing._paths import Floats, Mask, Points

# The rays that look for the rim of a tip, in radii from its axis, which is the first.
_LANES = np.array([0, -0.4, 0.4, -0.8, 0.8])
_NEIGHBOURS = (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).ravel()
# Each side of a line is known to about this, in pixels. So both are tried at these
# shifts, in every combination.
_SIDE_ERROR = 0.1
_SIDE_SHIFTS = np.array([-0.15, 0, 0.15], np.float32)
_LEFT, _RIGHT = (each.reshape(-1, 1) for each in np.meshgrid(*[_SIDE_SHIFTS] * 2))
# A shape that misses a pixel by this much is e times less likely. A miss of more than
# the second counts as no worse, since a rough tip fits neither shape.
_DOUBT, _MAX_MISS = 0.04, 3
# The shades of a map move an end by one of these, in pixels.
_END_SHIFTS = np.linspace(-2.5, 2.5, 51, dtype=np.float32)
# So many tips are fitted at a time, which keeps the arrays in the cache.
_N_TIPS = 128
# A thinner line is a chain of single pixels, and ends on the last of them.
_MIN_RADIUS = 0.7


class Axes(NamedTuple):
    """The straight lines along which branches end. All arrays have one shape."""

    #: The end of the core, moved onto the axis.
    anchor: Points
    #: Outwards, and of length 1.
    direction: Points
    #: Half of the width.
    radius: Floats
    #: The end of the skeleton.
    rough_end: Points

    def select(self, chosen: Mask) -> "Axes":
        """Return the marked ones, in one row."""
        return Axes._make(each[chosen] for each in self)

    def along(self, points: Points) -> Floats:
        """Return how far a point for each axis lies ahead of its anchor."""
        return ((points - self.anchor) * self.direction.conj()).real


def find_rims(cover: Cover, axes: Axes) -> Points:
    """Return where parallel rays leave each tip. The first runs along its axis."""
    # They start just short of the skeleton's end.
    start = np.maximum(axes.along(axes.rough_end) - axes.radius - 0.5, 0)
    direction, radius = axes.direction[:, None], axes.radius[:, None]
    lanes = axes.anchor[:, None] + direction * (start[:, None] + 1j * radius * _LANES)
    return lanes + direction * cast_rays(cover, lanes, direction, axes.radius + 2)


def find_tips(cover: Cover, axes: Axes) -> Points:
    """Return where free ends stop, by fitting both shapes to the pixels at the rim."""
    rims = np.round(find_rims(cover, axes))
    pixels = (rims[..., None] + _NEIGHBOURS).reshape(-1, _LANES.size * _NEIGHBOURS.size)
    rows, columns = pixels.imag.astype(np.intp), pixels.real.astype(np.intp)
    shades = cover.take(rows * cover.shape[1] + columns, mode="clip")
    shades *= (np.minimum(rows, columns) >= 0) & (rows < cover.shape[0])
    shades *= columns < cover.shape[1]
    is_set = mask_of(shades)
    local = (pixels - axes.anchor[:, None]) * axes.direction.conj()[:, None]
    lengths = np.maximum(axes.along(axes.rough_end), 0)
    is_thick = axes.radius >= _MIN_RADIUS
    for part in _in_parts(is_thick):
        lengths[part] = _fit_tips(local[part], is_set[part], axes.radius[part])
    is_shaded = ((shades > 0) & (shades < FULL)).any(axis=1)
    for part in _in_parts(is_thick & is_shaded):
        ahead = local[part] - lengths[part, None]
        lengths[part] += _fit_shades(ahead, shades[part], axes.radius[part])
    return axes.anchor + axes.direction * lengths.clip(0)


def _in_parts(is_chosen: Mask) -> list[Indices]:
    chosen = np.flatnonzero(is_chosen)
    return [chosen[at : at + _N_TIPS] for at in range(0, len(chosen), _N_TIPS)]


def _fit_tips(pixels: Points, is_set: Mask, radii: Floats) -> Floats:
    """Return the mean end of all the tips that would give these pixels.

    The pixels, of shape (n_tips, n_pixels), are given along and across the axis.
    """
    # The arrays' axes are the pixel, the shifts of the sides, and the tip.
    along, across = (
        part.T[:, None].astype(np.float32) for part in (pixels.real, pixels.imag)
    )
    is_set = is_set.T[:, None]
    radius = radii.astype(np.float32) + (_LEFT + _RIGHT) / 2
    across = np.abs(across - (_LEFT - _RIGHT) / 2)
    overhang = (across * is_set).max(axis=0) - radius
    misfit = overhang.clip(0, _MAX_MISS).astype(float) / _DOUBT
    odds = np.exp(-misfit - (_LEFT**2 + _RIGHT**2) / (2 * _SIDE_ERROR**2))
    is_empty = ~is_set & (across < radius)
    ends, weights = [], []
    for bulge in 0, np.sqrt(np.maximum(radius**2 - across**2, 0)):
        # The end lies past all that set pixels need, and short of any that would cover
        # an empty one. The more room that leaves, the likelier is this tip.
        needs = along - bulge
        least = np.where(is_set, needs, 0).max(axis=0)
        most = np.where(is_empty, needs, np.inf).min(axis=0)
        room = (most - least).clip(-_MAX_MISS, 1).astype(float)
        ends.append(least + np.maximum(room, 0) / 2)
        weights.append(np.logaddexp(0, room / _DOUBT) * odds)
    # Where the pixels allow both shapes, the less likely one gets more than its due.
    # That bounds the error, and the root does little to odds that are clear.
    likelihoods = np.sum(weights, axis=1)
    means = np.average(ends, axis=1, weights=weights)
    return np.average(means, axis=0, weights=np.sqrt(likelihoods))


def _fit_shades(pixels: Points, shades: Cover, radii: Floats) -> Floats:
    """Return how far each end must move, for a tip that gives these shades best.

    The pixels are given from the end that their mask suggests. Shades show the corners
    of a thin line, which its mask does not.
    """
    # The arrays' axes are the shift, the tip and the pixel.
    along = pixels.real.astype(np.float32) - _END_SHIFTS[:, None, None]
    across = np.abs(pixels.imag).astype(np.float32)
    # A pixel whose centre lies on the rim is half covered.
    reach = radii.astype(np.float32)[:, None] + 0.5
    square = (reach - across).clip(0, 1) * (0.5 - along).clip(0, 1)
    rounded = (reach - np.sqrt(along.clip(0) ** 2 + across**2)).clip(0, 1)
    seen = shades / np.float32(FULL)
    errors = np.minimum(*(((tip - seen) ** 2).sum(axis=2) for tip in (square, rounded)))
    return np.asarray(_END_SHIFTS[errors.argmin(axis=0)], float)

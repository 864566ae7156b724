"""Where a line ends: at the edge of a square tip, or at the centre of a round one.

The two differ by half the width, which matters for short lines. The centre is where
the pen stopped that drew a round tip, and where the skeleton of a tapering one ends.
"""

import numpy as np

from sedge.curves._tracing._paths import Floats, Mask, Points, cast_rays

# The rays that look for the rim of a tip, in radii from its axis, which is the first.
_LANES = np.array([0, -0.4, 0.4, -0.8, 0.8])
_NEIGHBOURS = (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).ravel()
# Pixels leave the place of an axis open by half a pixel, so these shifts are tried.
_SHIFTS = np.linspace(-0.5, 0.5, 5, dtype=np.float32)[:, None]
# A shape that misses a pixel by this much is e times less likely.
_DOUBT = 0.15
# So many tips are fitted at a time, which keeps the arrays in the cache.
_N_TIPS = 128
# A thinner line is a chain of single pixels, and ends on the last of them.
_MIN_RADIUS = 0.7


def find_tips(
    mask: Mask, anchors: Points, directions: Points, rough_ends: Points, radii: Floats
) -> tuple[Points, Points]:
    """Return where free ends stop, and where their axes leave the mask."""
    # 1. Send parallel rays into the tip, from just short of the skeleton's end.
    ahead = ((rough_ends - anchors) * directions.conj()).real
    start = np.maximum(ahead - radii - 0.5, 0)
    axis, radius = directions[:, None], radii[:, None]
    lanes = anchors[:, None] + axis * (start[:, None] + 1j * radius * _LANES)
    rim = lanes + axis * cast_rays(mask, lanes, axis, radii + 2)

    # 2. Take the pixels around the rim, and fit both shapes to them.
    pixels = (np.round(rim)[..., None] + _NEIGHBOURS).reshape(-1, _LANES.size * 9)
    rows, columns = pixels.imag.astype(np.intp), pixels.real.astype(np.intp)
    is_set = mask.take(rows * mask.shape[1] + columns, mode="clip")
    is_set &= (np.minimum(rows, columns) >= 0) & (rows < mask.shape[0])
    is_set &= columns < mask.shape[1]
    local = (pixels - anchors[:, None]) * axis.conj()
    lengths = np.maximum(ahead, 0)
    thick = np.flatnonzero(radii >= _MIN_RADIUS)
    for part in np.array_split(thick, len(thick) // _N_TIPS + 1):
        lengths[part] = _fit_tips(local[part], is_set[part], radii[part])
    return anchors + directions * lengths, rim[:, 0]


def _fit_tips(pixels: Points, is_set: Mask, radii: Floats) -> Floats:
    """Return the mean end of all the tips that would give these pixels.

    The pixels, of shape (n_tips, n_pixels), are given along and across the axis.
    """
    # The arrays' axes are the pixel, the shift and the tip.
    along, across = (
        part.T[:, None].astype(np.float32) for part in (pixels.real, pixels.imag)
    )
    is_set = is_set.T[:, None]
    radius = radii.astype(np.float32)
    across = np.abs(across - _SHIFTS)
    overhang = (across * is_set).max(axis=0) - radius
    misfit = np.clip(overhang / _DOUBT, 0, 20)
    is_empty = ~is_set & (across < radius)
    ends, weights = [], []
    for bulge in 0, np.sqrt(np.maximum(radius**2 - across**2, 0)):
        # The end lies past all that set pixels need, and short of any that would cover
        # an empty one. The more room that leaves, the likelier is this tip.
        needs = along - bulge
        least = np.where(is_set, needs, 0).max(axis=0)
        most = np.where(is_empty, needs, np.inf).min(axis=0)
        room = np.clip(most - least, -20 * _DOUBT, 1)
        ends.append(least + np.maximum(room, 0) / 2)
        weights.append(np.logaddexp(0, room / _DOUBT) * np.exp(-misfit))
    return np.average(ends, axis=(0, 1), weights=weights).clip(0)

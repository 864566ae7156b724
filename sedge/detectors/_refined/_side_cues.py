"""What an image looks like on the two sides of its candidate edges.

The channels run from 0 to 255. A constant added to a denominator is on the scale of
its noise, and keeps a ratio near 0 where both its terms are faint. Stored combiners
were fitted with these constants, and know the cues by these names and in this order.
"""

from typing import NamedTuple

import numpy as np

from sedge._imaging._filters import Floats
from sedge._runtime._buffers import Buffers
from sedge._runtime._dispatch import VectorKernels
from sedge.detectors._refined._appearance import Appearance, Slopes, norm
from sedge.detectors._refined._candidates import Candidates, Cues
from sedge.detectors._refined._grids import Grid

_kernels = VectorKernels("sedge.detectors._refined._candidate_kernels")

# The profile reaches so many pixels to each side. Each of its samples is the sum of
# two, this far ahead and behind on the contour, against noise.
_PROFILE_REACH = 4
_PROFILE_SPREAD = 1.5
# `average_along` follows so many links each way, about 25 px.
_N_AVERAGED_LINKS = 8


class _Statistics(NamedTuple):
    """What `contrast_cues` averages over cells, as read at the candidates."""

    #: The fields of `Slopes`, for the lightness.
    roughness: Floats
    detail: Floats
    grain_cos: Floats
    grain_sin: Floats
    slope: Floats
    #: The root of the slope of the other channels.
    mottle: Floats
    squared_lightness: Floats
    #: The channels, and then two chromaticities if they are a colour image's.
    means: Floats

    @classmethod
    def unpack(cls, rows: Floats) -> "_Statistics":
        """Name the rows that were read from the grid of `_measure_statistics`."""
        n_single = len(cls._fields) - 1
        return cls._make([*rows[:n_single], rows[n_single:]])

    def grain(self) -> Floats:
        """Return the dominant direction: length 1 for stripes, and 0 for none."""
        return np.array([self.grain_cos, self.grain_sin]) / (self.slope + 0.5)

    def deviation(self) -> Floats:
        """Return the standard deviation of the lightness."""
        return np.sqrt(np.maximum(self.squared_lightness - self.means[0] ** 2, 0))


def contrast_cues(candidates: Candidates, appearance: Appearance) -> Cues:
    """Compare means, roughness and grain across each edge, from 3 to 24 px out."""
    n_channels = len(appearance.channels)
    cues: Cues = {}
    with Buffers() as buffers:
        grids = _measure_statistics(appearance, buffers).pyramid(32, buffers)
        image_means = [plane.mean() for plane in appearance.half_channels]

        for cell in (2, 4, 8, 16):
            light, dark = map(_Statistics.unpack, candidates.sides(grids[cell]))
            found = _compare_textures(light, dark, candidates.axes)
            steps = np.subtract(light.means, dark.means)
            found["step 0"] = steps[0]
            found["change"] = norm(*steps[:n_channels])
            # Neighbouring sizes say much the same, so they share out the other cues.
            if cell in (2, 8):
                found |= _compare_means(light, dark, steps, image_means)
            if cell == 4:
                found |= _order_means(light, dark, n_channels)
            cues |= {f"{name} at {cell}": values for name, values in found.items()}

        # An edge in focus has more fine detail for its contrast than one behind it.
        for cell in (2, 32):
            here = _Statistics.unpack(candidates.read(grids[cell]))
            cues[f"detail at {cell}"] = here.detail
            cues[f"focus at {cell}"] = here.detail / (here.roughness + 0.1)
    mean_detail = Slopes(*appearance.slopes).detail.mean()
    cues["relative detail"] = cues["detail at 32"] / (mean_detail + 0.01)
    return cues


def profile_cues(candidates: Candidates, appearance: Appearance) -> Cues:
    """Tell sharp steps from ramps and lines, by the lightness across each edge."""
    lightness = Grid.of_plane(appearance.channels[0])
    samples = []
    for across in range(-_PROFILE_REACH, _PROFILE_REACH + 1):
        behind = candidates.read(lightness, across, -_PROFILE_SPREAD)
        ahead = candidates.read(lightness, across, _PROFILE_SPREAD)
        samples.append(behind + ahead)
    profile = np.vstack(samples)  # from the darker side to the lighter

    steps = np.abs(np.diff(profile, axis=0))
    steepest = steps.max(axis=0)
    variation = steps.sum(axis=0) + 4
    on_dark_side, on_light_side = steps[:3].sum(axis=0), steps[-3:].sum(axis=0)
    return {
        "steepest": steepest,
        "sharpness": steepest / variation,
        "monotony": (profile[-1] - profile[0]) / variation,
        "undershoot": (profile[0] - profile.min(axis=0)) / variation,
        "skew": (on_dark_side - on_light_side) / variation,
    }


def average_along(candidates: Candidates, cues: Cues) -> Cues:
    """Average cues over about 50 px of contour, weighted by strength."""
    weights = candidates.strengths
    own = [weights] + [weights * values for values in cues.values()]
    ahead, behind = candidates.sum_along(own, [_N_AVERAGED_LINKS])[_N_AVERAGED_LINKS]
    total_weight, *totals = ahead + behind + np.array(own, np.float32)
    return {
        f"{name} along": total / total_weight
        for name, total in zip(cues, totals, strict=True)
    }


def _measure_statistics(appearance: Appearance, buffers: Buffers | None) -> Grid:
    """Compute the fields of `_Statistics` in cells of 2 x 2 pixels."""
    channels, bands = appearance.half_channels, appearance.half_bands
    depth = len(_Statistics._fields) - 1 + len(channels) + 2 * appearance.colour
    grid = Grid.allocate(appearance.channels[0].shape, depth, 2, buffers)
    width = channels.shape[2]
    line, rows = np.empty(width + 2, np.float32), np.empty((depth, width), np.float32)
    _kernels.gather_statistics(
        appearance.slopes, channels, bands, line, rows, grid.values
    )
    return grid


def _compare_textures(light: _Statistics, dark: _Statistics, axes: Floats) -> Cues:
    light_grain, dark_grain = light.grain(), dark.grain()
    # Near 1 where a side has stripes that run along the edge.
    light_parallel = (light_grain * axes).sum(axis=0)
    dark_parallel = (dark_grain * axes).sum(axis=0)
    total_roughness = light.roughness + dark.roughness + 0.1
    total_deviation = light.deviation() + dark.deviation() + 1
    return {
        "rough step": (light.roughness - dark.roughness) / total_roughness,
        "least detail": np.minimum(light.detail, dark.detail),
        "least mottle": np.minimum(light.mottle, dark.mottle),
        "grain change": norm(*(light_grain - dark_grain)),
        "least parallel": np.minimum(light_parallel, dark_parallel),
        "most parallel": np.maximum(light_parallel, dark_parallel),
        "separation": np.abs(light.means[0] - dark.means[0]) / total_deviation,
    }


def _compare_means(
    light: _Statistics, dark: _Statistics, steps: Floats, image_means: list[np.floating]
) -> Cues:
    """Give the step in each channel, and set the edge's colour against the image's."""
    middles = np.add(light.means, dark.means) / 2
    cues = {"ratio": steps[0] / (middles[0] + 20)}
    for index, step in enumerate(steps):
        cues[f"step {index}"] = step
    for index, image_mean in enumerate(image_means):
        cues[f"mean {index}"] = middles[index] - image_mean
    return cues


def _order_means(light: _Statistics, dark: _Statistics, n_channels: int) -> Cues:
    """Give each channel's lower and higher value, whichever side has it."""
    cues = {}
    for index in range(n_channels):
        cues[f"low {index}"] = np.minimum(light.means[index], dark.means[index])
        cues[f"high {index}"] = np.maximum(light.means[index], dark.means[index])
    return cues

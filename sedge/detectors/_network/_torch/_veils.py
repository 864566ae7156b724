"""Unlabelled clutter for training crops.

In a few clean images every visible edge may be a labelled one. A network then learns no
more than that, and outlines every shadow, stain and fold of the next image.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_VEILED_SHARE, _MAX_VEILS = 0.5, 3
# More opaque veils would hide the edges that are labelled beneath them.
_OPACITY = 0.05, 0.45
# The sizes in pixels of a veil's lobes, of the roughness of its rim, and of its grain.
_LOBES, _ROUGHNESS, _GRAIN = (20, 45), 8, (2, 16)
# Things that glow on black, as under fluorescence, are dark on white in a bright field.
# Only crops this dark are negated: elsewhere, light and dark may mean different things.
_DARK_FIELD, _NEGATED_SHARE = 0.25, 0.4


def _smooth_noise(side: int, size: float, rng: np.random.Generator) -> Tensor:
    """Return a (side, side) random field whose features are about ``size`` across."""
    n_knots = max(round(side / size), 2)
    knots = torch.from_numpy(rng.standard_normal((1, 1, n_knots, n_knots), np.float32))
    return functional.interpolate(knots, (side, side), mode="bicubic")[0, 0]


def _opacity(side: int, rng: np.random.Generator) -> Tensor:
    """Return one veil: a mottled island with a rough rim, which is sharp or soft."""
    lobes = rng.uniform(*_LOBES)
    height = _smooth_noise(side, lobes, rng) - rng.uniform(0, 0.7)
    height += rng.uniform(0, 0.15) * _smooth_noise(side, _ROUGHNESS, rng)
    rim_width = rng.uniform(1, 4)
    island = (0.5 + height * lobes / rim_width).clamp(0, 1)
    grain = rng.uniform(0, 0.3) * _smooth_noise(side, rng.uniform(*_GRAIN), rng)
    return (rng.uniform(*_OPACITY) * island * (1 + grain)).clamp(0, 1)


def veil(crop: Tensor, rng: np.random.Generator) -> Tensor:
    """Return a square (3, H, W) crop in [0, 1], perhaps veiled, perhaps negated."""
    is_dark_field = crop.median() < _DARK_FIELD
    if rng.random() < _VEILED_SHARE:
        contrasting = float(crop.mean() < 0.5)
        for _ in range(rng.integers(1, _MAX_VEILS + 1)):
            tone = contrasting if rng.random() < 0.7 else rng.random()
            crop = crop + _opacity(crop.shape[1], rng) * (tone - crop)
    if is_dark_field and rng.random() < _NEGATED_SHARE:
        crop = 1 - crop
    # Rounding may leave the range, and the root of a negative tone is NaN.
    return crop.clamp(0, 1)

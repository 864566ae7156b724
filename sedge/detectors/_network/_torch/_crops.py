"""Random crops of the training images, moved and degraded."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sedge._checks._images import as_float
from sedge._imaging._degradation import Faults, degrade
from sedge._runtime._windows import mirrored
from sedge.detectors._network._examples import Example
from sedge.detectors._network._torch._networks import Batch
from sedge.detectors._network._torch._veils import veil

# Crops are enlarged or shrunk by up to this factor.
_MAX_ZOOM = 1.5
# So many crops are blank. A network that has never seen plain black or white takes the
# convolutions' padding for an edge there.
_BLANK_SHARE = 0.03
# JPEG costs a network more than any other fault, so it is shown more often.
_FAULTS = Faults(jpeg=0.18)


class Augmentation(NamedTuple):
    """How the crops differ from the images."""

    max_rotation: float
    degrade: bool
    veil: bool


def _cut(array: NDArray[Any], top: int, left: int, side: int) -> NDArray[Any]:
    """Cut a square out of an (H, W, C) array, which is mirrored where it ends."""
    rows = mirrored(top, top + side, array.shape[0])
    columns = mirrored(left, left + side, array.shape[1])
    if np.all(np.diff(columns) == 1):
        return array[rows, columns[0] : columns[-1] + 1]
    first = columns.min()
    return array[rows, first : columns.max() + 1].take(columns - first, axis=1)


def _planes(example: Example, top: int, left: int, side: int) -> Tensor:
    """Return a square of red, green, blue, shares and known pixels, as (5, H, W)."""
    parts = [
        as_float(_cut(a, top, left, side)) for a in (example.image, example.labels)
    ]
    return torch.from_numpy(np.concatenate(parts, axis=2)).permute(2, 0, 1)


def _centre(size: int, extent: float, rng: np.random.Generator) -> float:
    """Place a crop along one axis. It may overhang, or the rim would be seen rarely."""
    margin = min(extent, size) / 2
    return float(
        np.clip(rng.uniform(margin / 2, size - margin / 2), margin, size - margin)
    )


def _moved_crop(
    example: Example, side: int, max_rotation: float, rng: np.random.Generator
) -> Tensor:
    """Cut a crop at a random place, size and angle, mirrored half of the time."""
    extent = side * _MAX_ZOOM ** rng.uniform(-1, 1)
    angle = math.radians(rng.uniform(-max_rotation, max_rotation))
    cos, sin, mirror = math.cos(angle), math.sin(angle), rng.choice([-1, 1])
    bound = math.ceil(extent * (abs(cos) + abs(sin)))
    top, left = (
        round(_centre(size, extent, rng) - bound / 2)
        for size in example.image.shape[:2]
    )
    square = _planes(example, top, left, bound)[None]
    motion = torch.tensor([[[mirror * cos, -sin, 0], [mirror * sin, cos, 0]]])
    grid = functional.affine_grid(
        motion.float() * extent / bound, [1, 1, side, side], align_corners=False
    )
    return functional.grid_sample(square, grid, "bilinear", "border", False)[0]


def _token_crop(
    example: Example, side: int, period: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Cut a crop along the lines between tokens, and return it with its tokens."""
    assert example.tokens is not None
    n_tokens = side // period
    row, column = (
        round(_centre(size, n_tokens, rng) - n_tokens / 2)
        for size in example.tokens.shape[:2]
    )
    tokens = torch.from_numpy(_cut(example.tokens, row, column, n_tokens))
    planes = _planes(example, row * period, column * period, side)
    return planes, tokens.float().permute(2, 0, 1)


def draw_batch(
    examples: Sequence[Example],
    side: int,
    period: int,
    augmentation: Augmentation,
    rng: np.random.Generator,
) -> Batch:
    """Cut one crop out of each example."""
    crops, tokens = [], []
    for example in examples:
        if example.tokens is None:
            crop = _moved_crop(example, side, augmentation.max_rotation, rng)
            tokens.append(torch.empty(0, 0, 0))
        else:
            crop, its_tokens = _token_crop(example, side, period, rng)
            tokens.append(its_tokens)
        # A frozen trunk's tokens are of the plain image, and would give a veil away.
        if augmentation.veil and example.tokens is None:
            crop[:3] = veil(crop[:3], rng)
            if rng.random() < _BLANK_SHARE:
                tone = rng.choice([0, rng.random(), 1])
                crop[:3], crop[3], crop[4] = tone, 0, 1
        if augmentation.degrade:
            degraded = degrade(crop[:3].permute(1, 2, 0).numpy(), rng, _FAULTS)
            crop[:3] = torch.from_numpy(degraded).permute(2, 0, 1)
        crops.append(crop)
    images, shares, known = torch.stack(crops).split([3, 1, 1], dim=1)
    return Batch(images, shares.clamp(0, 1), known, torch.stack(tokens))

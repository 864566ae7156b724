"""Learn from training images what their bands mean, and the range of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import (
    BEYOND_MEASUREMENT,
    check_layout,
    check_values,
    full_scale,
    has_opaque_alpha,
)
from sedge._checks._parameters import check_choice
from sedge._checks._sequences import item_name
from sedge._imaging._bands import Bands, sample_pixels
from sedge._imaging._holes import find_holes

# Ranges leave out this share of each image's values, so hot pixels set none.
_TAIL = 0.001
# Stands for the range of a band that is all holes; any real range covers it.
_NO_RANGE = (BEYOND_MEASUREMENT, -BEYOND_MEASUREMENT)


def learn_bands(
    images: Sequence[Any], colour: bool | str, depth: int | None
) -> tuple[Bands, list[tuple[int, int]]]:
    """Read each prepared image once, and return the bands and the images' sizes."""
    check_choice(colour, "colour", ("auto", True, False))
    names = [item_name(images, "X", index) for index in range(len(images))]
    shapes, samples, extremes, is_integer = [], [], [], []
    is_alpha_opaque = depth is None
    for name, image in zip(names, images, strict=True):
        # RGB needs a white level; other bands may be in any unit.
        is_rgb = colour is not False and np.shape(image)[2:] == (3,)
        image = check_layout(image, name, any_integers=not is_rgb)
        shapes.append((image.shape[0], image.shape[1]))
        samples.append(sample_pixels(image))
        extremes.append(_extremes(image))
        is_integer.append(image.dtype.kind != "f")
        if image.shape[2] in (2, 4):
            is_alpha_opaque = is_alpha_opaque and has_opaque_alpha(image)
    if is_alpha_opaque:  # It says nothing in any image.
        samples = [s[:, :-1] if s.shape[1] in (2, 4) else s for s in samples]

    n_bands = max(sample.shape[1] for sample in samples)
    is_colour = _has_colour(colour, n_bands, depth)
    allowed = (1, 3) if is_colour and n_bands == 3 else (n_bands,)
    for name, sample in zip(names, samples, strict=True):
        if sample.shape[1] not in allowed:
            raise ValueError(
                f"{name} has {sample.shape[1]} channels, but other images have "
                f"{n_bands}. Give every image the same bands."
            )

    # For each image and band: the range of the bulk of its values, and of them all.
    bulk, ends = np.empty((2, len(samples), n_bands, 2))
    for index, band in np.ndindex(len(samples), n_bands):
        source = min(band, samples[index].shape[1] - 1)  # Grey stands for RGB.
        values = samples[index][:, source]
        if band == depth:
            values = values[~find_holes(values)]
        check_values(values, names[index], unit_range=is_colour and band < 3)
        tails = np.quantile(values, [_TAIL, 1 - _TAIL]) if len(values) else _NO_RANGE
        farthest = np.abs(extremes[index][source]).max()
        is_usable = band != depth and farthest < BEYOND_MEASUREMENT
        bulk[index, band] = tails
        ends[index, band] = extremes[index][source] if is_usable else tails

    distances = np.where(bulk == _NO_RANGE, 0, np.abs(bulk - 0.5))
    has_own_unit = distances.max(axis=(1, 2)) > 2
    if has_own_unit.any() and any(is_integer):
        raise ValueError(
            f"{names[has_own_unit.argmax()]} holds plain numbers far outside [0, 1], "
            f"but {names[is_integer.index(True)]} is of a dtype that is read as shares "
            "of white. Convert all images to one dtype and one unit."
        )
    return Bands(_pool_ranges(bulk, ends, is_colour), is_colour, depth), shapes


def _has_colour(colour: bool | str, n_bands: int, depth: int | None) -> bool:
    is_colour = n_bands in (3, 4) if colour == "auto" else bool(colour)
    if is_colour and n_bands < 3:
        raise ValueError(f"colour=True needs 3 channels, but X has {n_bands}.")
    if is_colour and depth is not None and depth < 3:
        raise ValueError(
            f"depth_channel={depth} is one of the RGB channels. Pass colour=False if X "
            "holds no RGB."
        )
    return is_colour


def _extremes(image: NDArray[Any]) -> NDArray[np.float64]:
    """Return the lowest and highest value that a 2 x 2 block of each band reaches."""
    found = np.empty((image.shape[2], 2))
    for band in range(image.shape[2]):
        plane = np.pad(image[..., band], (0, 1), mode="edge")
        for end, (pick, opposite) in enumerate(
            [(np.min, np.maximum), (np.max, np.minimum)]
        ):
            pairs = opposite(plane[1:], plane[:-1])
            found[band, end] = pick(opposite(pairs[:, 1:], pairs[:, :-1]))
    return found / full_scale(image.dtype)


def _pool_ranges(
    bulk: NDArray[Any], ends: NDArray[Any], is_colour: bool
) -> NDArray[np.float32]:
    """Cover the bulk of every image, and the sparse objects of most of them."""
    low = np.minimum(bulk[..., 0].min(axis=0), np.median(ends[..., 0], axis=0))
    high = np.maximum(bulk[..., 1].max(axis=0), np.median(ends[..., 1], axis=0))
    if is_colour:  # one gain and no offset, or hues would shift
        low[:3], high[:3] = 0, high[:3].max()
    pooled = np.stack([low, high], axis=1).astype(np.float32)
    is_empty = ~(pooled[:, 1] - pooled[:, 0] > 1e-30)
    level = np.where(high >= low, low, 0)[is_empty]
    pooled[is_empty] = np.stack(
        [np.minimum(2 * level, 0), np.maximum(level, 1)], axis=1
    )
    return pooled

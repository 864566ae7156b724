"""Learn from training images what their bands mean, and the range of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import check_layout, check_values, full_scale
from sedge._checks._parameters import check_choice, check_number
from sedge._imaging._bands import Bands, sample_pixels
from sedge._imaging._holes import find_holes

# Ranges leave out this share of each image's values, so hot pixels set none.
_TAIL = 0.001
_NO_RANGE = (1e30, -1e30)


def learn_bands(
    images: Sequence[Any], colour: bool | str, depth_channel: int | str | None
) -> tuple[Bands, list[tuple[int, int]]]:
    """Read each image once, and return the bands and the images' sizes."""
    check_choice(colour, "colour", ("auto", True, False))
    if not (depth_channel is None or depth_channel == "auto"):
        check_number(depth_channel, "depth_channel", integer=True)
    shapes, samples, extremes, is_integer = [], [], [], []
    for index in range(len(images)):
        image = images[index]
        # RGB needs a white level; other bands may be in any unit.
        is_rgb = colour is not False and np.shape(image)[2:] == (3,)
        image = check_layout(image, f"X[{index}]", any_integers=not is_rgb)
        shapes.append((image.shape[0], image.shape[1]))
        samples.append(sample_pixels(image))
        extremes.append(_extremes(image))
        is_integer.append(image.dtype.kind != "f")
    if depth_channel in ("auto", None) and _last_band_is_alpha(samples):
        samples = [s[:, :-1] if s.shape[1] in (2, 4) else s for s in samples]

    n_bands = max(sample.shape[1] for sample in samples)
    is_colour = n_bands in (3, 4) if colour == "auto" else bool(colour)
    if is_colour and n_bands < 3:
        raise ValueError(f"colour=True needs 3 channels, but X has {n_bands}.")
    for index, sample in enumerate(samples):
        if sample.shape[1] not in ((1, 3) if is_colour and n_bands == 3 else [n_bands]):
            raise ValueError(
                f"X[{index}] has {sample.shape[1]} channels, but other images have "
                f"{n_bands}. Give every image the same bands."
            )
    if depth_channel == "auto":
        is_rgbd = is_colour and n_bands == 4 and _fourth_band_is_depth(samples)
        depth_channel = 3 if is_rgbd else None
    depth = _depth_band(depth_channel, n_bands, is_colour)

    bulk, ends = np.empty((2, len(samples), n_bands, 2))
    for index, band in np.ndindex(len(samples), n_bands):
        source = min(band, samples[index].shape[1] - 1)
        values = samples[index][:, source]
        if band == depth:
            values = values[~find_holes(values)]
        check_values(values, f"X[{index}]", unit_range=is_colour and band < 3)
        tails = np.quantile(values, [_TAIL, 1 - _TAIL]) if len(values) else _NO_RANGE
        is_usable = band != depth and np.abs(extremes[index][source]).max() < 1e30
        bulk[index, band] = tails
        ends[index, band] = extremes[index][source] if is_usable else tails
    is_raw = np.abs(bulk - 0.5).max(axis=(1, 2), where=bulk != _NO_RANGE, initial=0) > 2
    if is_raw.any() and any(is_integer):
        raise ValueError(
            f"X[{is_raw.argmax()}] holds plain numbers far outside [0, 1], but "
            f"X[{is_integer.index(True)}] is of a dtype that is read as shares of "
            "white. Convert all images to one dtype and one unit."
        )
    return Bands(_pool_ranges(bulk, ends, is_colour), is_colour, depth), shapes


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


def _last_band_is_alpha(samples: list[NDArray[np.float32]]) -> bool:
    """Tell whether the images that might have an alpha are mostly opaque in it."""
    lasts = [sample[:, -1] for sample in samples if sample.shape[1] in (2, 4)]
    if not lasts:
        return False
    values = np.concatenate(lasts)
    return bool(np.mean(values == 1) > 0.5 and values.max() == 1)


def _fourth_band_is_depth(samples: list[NDArray[np.float32]]) -> bool:
    """Tell depth, whose zeros are holes, from a signal that can fall to zero."""
    values = np.concatenate([sample[:, 3] for sample in samples])
    measured = values[~find_holes(values)]
    if len(measured) < len(values) * 2 / 3:
        return False
    nearest, farthest = np.quantile(measured, [0.01, 0.99])
    return bool(nearest > 0.02 * farthest)


def _depth_band(depth_channel: Any, n_bands: int, is_colour: bool) -> int | None:
    if depth_channel is None:
        return None
    if not -n_bands <= depth_channel < n_bands or (
        is_colour and depth_channel % n_bands < 3
    ):
        raise ValueError(
            f"depth_channel={depth_channel} must index one of the {n_bands} channels "
            "of X, and not one of RGB. Pass colour=False if X holds no RGB."
        )
    return int(depth_channel % n_bands)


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

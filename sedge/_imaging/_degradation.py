"""Spoil photographs as cameras and files do, for training."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_float
from sedge._imaging._filters import luminance


class Faults(NamedTuple):
    """The odds of each fault. They are low, since it costs a clean example."""

    #: At most one of these three befalls an image.
    noise: float = 0.14
    jpeg: float = 0.12
    levels: float = 0.06
    #: This may join any of them.
    grey: float = 0.1
    #: The mildest JPEG, on its scale to 100.
    best_quality: int = 34


def degrade(
    image: NDArray[np.float32], rng: np.random.Generator, faults: Faults
) -> NDArray[np.float32]:
    """Give an (H, W, 3) image in [0, 1] another tone, and sometimes a fault."""
    return add_faults(_retone(image, rng), rng, faults)


def _retone(
    image: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.float32]:
    is_grey = np.array_equal(image[..., 0], image[..., 1])
    image = image ** np.float32(1.3 ** rng.uniform(-1, 1))
    gains = rng.uniform(0.7, 1.2) * rng.uniform(0.92, 1.08, 1 if is_grey else 3)
    return image * gains.astype(np.float32) + np.float32(rng.uniform(-0.05, 0.1))


def add_faults(
    image: NDArray[np.float32], rng: np.random.Generator, faults: Faults
) -> NDArray[np.float32]:
    """Return an (H, W, 3) image in [0, 1], which sometimes has a fault."""
    is_grey = np.array_equal(image[..., 0], image[..., 1])
    if rng.random() < faults.grey:
        image = np.repeat(luminance(image)[..., None], 3, axis=2)
        is_grey = True

    odds = faults.noise, faults.jpeg, faults.levels
    fault = rng.choice(["noise", "jpeg", "levels", "none"], p=[*odds, 1 - sum(odds)])
    if fault == "noise":
        noise = rng.standard_normal((*image.shape[:2], 1 if is_grey else 3), np.float32)
        image = image + noise * np.float32(rng.uniform(3, 22) / 255)
    elif fault == "jpeg":
        image = _compress(image, quality=int(rng.integers(6, faults.best_quality + 1)))
    elif fault == "levels":
        # What is left of a dark or hazy image once its exposure has been levelled.
        n_levels = np.float32(rng.integers(16, 48))
        image = (np.rint(image * n_levels) / n_levels).astype(np.float32)
    return image.clip(0, 1)


def _compress(image: NDArray[np.float32], quality: int) -> NDArray[np.float32]:
    from PIL import Image

    file = io.BytesIO()
    pixels = np.rint(image.clip(0, 1) * 255).astype(np.uint8)
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return as_float(np.asarray(Image.open(file)))

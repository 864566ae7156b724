"""Spoil photographs as cameras and files do, for training."""

import io

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_float
from sedge._imaging._filters import luminance

# Most images get no fault, since each that does is lost to learning clean ones.
_FAULT_ODDS = {"noise": 0.14, "jpeg": 0.12, "levels": 0.06, "none": 0.68}
_GREY_ODDS = 0.1


def degrade(
    image: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Give an (H, W, 3) image in [0, 1] another tone, and sometimes a fault."""
    is_grey = np.array_equal(image[..., 0], image[..., 1])
    image = image ** np.float32(1.3 ** rng.uniform(-1, 1))
    gains = rng.uniform(0.7, 1.2) * rng.uniform(0.92, 1.08, 1 if is_grey else 3)
    image = image * gains.astype(np.float32) + np.float32(rng.uniform(-0.05, 0.1))
    if rng.random() < _GREY_ODDS:
        image = np.repeat(luminance(image)[..., None], 3, axis=2)
        is_grey = True

    fault = rng.choice(list(_FAULT_ODDS), p=list(_FAULT_ODDS.values()))
    if fault == "noise":
        noise = rng.standard_normal((*image.shape[:2], 1 if is_grey else 3), np.float32)
        image += noise * np.float32(rng.uniform(3, 22) / 255)
    elif fault == "jpeg":
        image = _compress(image, quality=int(rng.integers(6, 35)))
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

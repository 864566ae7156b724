"""Make more examples of a few, as the same scene might have been taken.

A forest knows only the directions, sizes and contrasts that it has seen.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._raster import Raster
from sedge._imaging._planes import interpolate_axis
from sedge.segmentation._objects._examples import Example

# The orientations of the copies of one image, the most unlike first.
_WAYS = (0, 3, 5, 6, 1, 2, 4, 7)
_MAX_ZOOM = 1.5
# How many stops darker a copy may be. Objects are more often dimmer than an image's
# brightest than they are clipped.
_STOPS = -0.5, 1
# The greatest standard deviation of added noise, as a share of the image's range.
_MAX_NOISE = 0.06


def multiply(
    images: list[Example], n_pixels: int, is_levelled: bool, random: np.random.Generator
) -> list[Example]:
    """Return copies of 2-D examples, with about so many pixels, or one copy of each.

    All are turned or mirrored. If their exposure is levelled, and so is no measurement,
    all but the first of each are zoomed and retouched too.
    """
    n_copies = max(round(n_pixels / sum(image.size for image in images)), 1)
    copies = []
    for index, image in enumerate(images):
        for number, way in enumerate(_WAYS[:n_copies]):
            copy = image.turned((index + way) % len(_WAYS))
            if number and is_levelled:
                copy = _retouched(
                    _zoomed(copy, _MAX_ZOOM ** random.uniform(-1, 1)), random
                )
            copies.append(copy)
    return copies


def _zoomed(example: Example, zoom: float) -> Example:
    image = example.image
    assert isinstance(image, Raster)
    shape = [max(round(size * zoom), 1) for size in image.shape[:2]]
    nearest = np.ix_(
        *(
            ((np.arange(new) + 0.5) * old / new).astype(np.intp)
            for new, old in zip(shape, image.shape, strict=False)
        )
    )

    def resize(values: NDArray[Any]) -> NDArray[Any]:
        return interpolate_axis(interpolate_axis(values, 0, shape[0]), 1, shape[1])

    if (missing := image.find_missing()) is not None:
        missing = resize(missing.astype(np.float32)) > 0
    return example._replace(
        image=image.replace(pixels=resize(image.pixels), missing=missing),
        labels=example.labels._moved(lambda array: array[nearest]),
    )


def _retouched(example: Example, random: np.random.Generator) -> Example:
    """Add noise to every other copy, and misjudge the brightest value of each."""
    image = example.image
    assert isinstance(image, Raster)
    assert image.exposure is not None
    pixels, exposure = image.pixels, image.exposure
    span = exposure.brightest - exposure.darkest
    if random.random() < 1 / 2 and pixels.dtype.kind != "b":
        noise = random.standard_normal((*pixels.shape[:2], 1), np.float32)
        noisy = pixels + noise * np.float32(span * random.uniform(0, _MAX_NOISE))
        # A second or fourth band is alpha.
        n_shades = 1 if pixels.shape[2] < 3 else 3
        shades = noisy[..., :n_shades].clip(np.nanmin(pixels), np.nanmax(pixels))
        pixels = pixels.copy()
        pixels[..., :n_shades] = shades if pixels.dtype.kind == "f" else np.rint(shades)
    brightest = exposure.darkest + span * 2 ** random.uniform(*_STOPS)
    exposure = exposure._replace(brightest=brightest)
    return example._replace(image=image.replace(pixels=pixels, exposure=exposure))

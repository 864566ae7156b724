"""Make more examples of a few, as the same scene might have been taken.

A forest knows only the directions, sizes and contrasts that it has seen.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Objects
from sedge._checks._raster import Raster
from sedge._imaging._planes import interpolate_axis
from sedge._imaging._resizing import resize_nearest, scales_between
from sedge.segmentation._objects._examples import Example

_N_WAYS = 8
# The copies of one image, at most, and their longest side before the zoom.
_MAX_COPIES, _MAX_SIDE = 10, 320
# The axes along which the copies of a volume are mirrored.
_FLIPS = (0, 1, 2), (1,), (0, 2)
# Copies are more often shrunk, as small objects are the hard ones and cost less.
_ZOOMS = 0.5, 1.4
# How many stops darker a copy may be. Objects are more often dimmer than an image's
# brightest than they are clipped.
_STOPS = -0.5, 1
# The greatest standard deviation of added noise, as a share of the image's range.
_MAX_NOISE = 0.06
# A twin lies so many of an object's widths from it, and so much of it must show.
_TWIN_DISTANCES, _MIN_VISIBLE = (0.7, 1.05), 0.7
# The pixels around a twin that come with it, so that its rim fades as the original's.
_HALO = 2


class Variation(NamedTuple):
    """The ways in which one fit varies its examples. Volumes are only mirrored."""

    #: Whether exposure is levelled, and so no measurement. If not, copies only turn.
    is_levelled: bool
    #: Whether there is room between the objects for more of them.
    has_background: bool
    random: np.random.Generator

    def copies(self, images: list[Example], n_pixels: float) -> list[Example]:
        """Return varied copies of the images, with about so many pixels."""
        examples = []
        sources = [image for image in images if image.labels.array.any()]
        is_flat = isinstance(images[0].image, Raster)
        for index, source in enumerate(
            sources * (_MAX_COPIES if is_flat else len(_FLIPS))
        ):
            if n_pixels <= 0:
                break
            if is_flat:
                copy = self._copy(source)
            else:
                copy = source._moved(
                    partial(np.flip, axis=_FLIPS[index // len(sources)])
                )
            examples.append(copy._replace(is_copy=True))
            n_pixels -= examples[-1].size
        return examples

    def _copy(self, example: Example) -> Example:
        random = self.random
        centre = random.choice(np.argwhere(example.labels.array))
        starts = (centre - _MAX_SIDE // 2).clip(0)
        starts = np.minimum(
            starts, np.subtract(example.labels.shape, _MAX_SIDE).clip(0)
        )
        copy = example.crop([slice(start, start + _MAX_SIDE) for start in starts])
        copy = copy.turned(int(random.integers(_N_WAYS)))
        if self.has_background:
            for _ in range(random.integers(3)):
                copy = _with_twins(copy, random)
        if not self.is_levelled:
            return copy
        zoom = np.exp(random.uniform(*np.log(_ZOOMS)))
        return _retouched(_zoomed(copy, zoom), random)


def _with_twins(example: Example, random: np.random.Generator) -> Example:
    """Paste a copy of about every other object against it.

    Objects that touch are what a model gets wrong, and a few images hold few of them.
    """
    image, objects = example.image, example.labels
    assert isinstance(image, Raster)
    assert isinstance(objects, Objects)
    ids = objects.array.astype(np.int32)
    areas = np.bincount(ids.ravel())
    width = 2 * np.sqrt(np.median(areas[1:][areas[1:] > 0]) / np.pi)
    distance, angle = (
        width * random.uniform(*_TWIN_DISTANCES),
        random.uniform(0, math.tau),
    )
    shift = round(distance * np.sin(angle)), round(distance * np.cos(angle))

    # Twins lie behind what is there, and only on known background.
    is_known = example.labelled()
    if (missing := image.find_missing()) is not None:
        is_known &= ~missing
    twins = ndimage.shift(ids * is_known, shift, order=0)
    is_free = is_known & (ids == 0)
    visible = np.bincount(twins[is_free], minlength=len(areas))
    is_pasted = (visible >= _MIN_VISIBLE * areas) & (random.random(len(areas)) < 1 / 2)
    is_twin = is_pasted[twins] & (twins > 0) & is_free
    is_ground = ndimage.shift(is_free, shift, order=0) & is_free
    is_halo = ndimage.maximum_filter(is_twin, 2 * _HALO + 1) & is_ground
    is_halo &= ~ndimage.maximum_filter(ids > 0, 2 * _HALO + 1)

    shifted = np.roll(image.pixels, shift, axis=(0, 1))
    pixels = np.where((is_twin | is_halo)[..., None], shifted, image.pixels)
    labels = Objects(np.where(is_twin, twins + len(areas), ids), objects.ignore)
    return example._replace(image=image.replace(pixels=pixels), labels=labels)


def _zoomed(example: Example, zoom: float) -> Example:
    image = example.image
    assert isinstance(image, Raster)
    shape = tuple(max(round(size * zoom), 1) for size in image.shape[:2])
    scales = scales_between(image.shape, shape)

    def resize(values: NDArray[Any]) -> NDArray[Any]:
        return interpolate_axis(interpolate_axis(values, 0, shape[0]), 1, shape[1])

    if (missing := image.find_missing()) is not None:
        missing = resize(missing.astype(np.float32)) > 0
    return example._replace(
        image=image.replace(pixels=resize(image.pixels), missing=missing),
        labels=example.labels._moved(partial(resize_nearest, scales=scales)),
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
    # Whether zeros are a margin was judged on the original. A black of exactly 0 would
    # raise that question again, of rims that were blurred here.
    darkest = exposure.darkest or span * np.finfo(np.float32).eps.item()
    exposure = exposure._replace(darkest=darkest, brightest=brightest)
    return example._replace(image=image.replace(pixels=pixels, exposure=exposure))

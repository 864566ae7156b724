"""Lay companion files, such as labels or depth, over their images."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._validation import full_scale

from ._folders import some_of
from ._images import Header
from ._picture import turned_shape


class Companion(NamedTuple):
    """An image file and a file that must lie over it."""

    image: Path
    image_header: Header
    path: Path
    header: Header

    def fits(self, orientation: int) -> bool:
        """Tell whether all pages agree in size after turning this file."""
        shapes = tuple(turned_shape(shape, orientation) for shape in self.header.shapes)
        return shapes == self.image_header.shapes


def find_turns(companions: Sequence[Companion], as_stored: bool | None) -> list[int]:
    """Return the EXIF orientation that aligns each companion with its upright image.

    Some tools draw labels on a rotated photograph as viewers show it, and others on
    its stored pixels. Sizes tell the two apart except for half turns, mirrors and
    squares, which follow the clear cases among `companions`.
    """
    rotated = [
        each
        for each in companions
        if each.image_header.orientation != 1 and each.header.orientation == 1
    ]
    fits = {c.path: (c.fits(1), c.fits(c.image_header.orientation)) for c in rotated}
    clear = {stored for upright, stored in fits.values() if upright != stored}
    unclear = [path for path, both in fits.items() if all(both)]
    if as_stored is None and unclear and len(clear) != 1:
        warnings.warn(
            f"The images of {some_of(unclear)} are rotated by EXIF, and these files "
            "are taken to match them as viewers show them. Pass as_stored=True "
            "(--as-stored) if they match the stored pixels, or as_stored=False "
            "(--no-as-stored) to confirm.",
            stacklevel=3,
        )
    turns = []
    for each in companions:
        upright, stored = fits.get(each.path, (True, False))
        guess = clear == {True} if upright and stored else stored
        is_turned = each.path in fits and (guess if as_stored is None else as_stored)
        turns.append(each.image_header.orientation if is_turned else 1)
    misfits = [c for c, turn in zip(companions, turns, strict=True) if not c.fits(turn)]
    if misfits:
        raise ValueError(_describe_misfits(misfits))
    return turns


def stack_bands(images: Sequence[ArrayLike]) -> NDArray[Any]:
    """Join images of one size as the bands of one image, such as colour and depth.

    Parameters
    ----------
    images : sequence of array-like of shape (H, W) or (H, W, C)
        Of any dtypes.

    Returns
    -------
    ndarray of shape (H, W, n_bands)
        uint8 if all are uint8. Otherwise uint16 if all are uint8 or uint16, with 255
        becoming 65,535. Otherwise float32, with uint8 and uint16 scaled to [0, 1]
        and other values as they are.
    """
    arrays = [np.asarray(image) for image in images]
    if len({a.shape[:2] for a in arrays}) != 1 or {a.ndim for a in arrays} - {2, 3}:
        raise ValueError(
            "images must have one height and width, got shapes "
            f"{some_of(array.shape for array in arrays) or 'none'}."
        )
    is_shade = [array.dtype in (np.uint8, np.uint16) for array in arrays]
    dtype = np.result_type(*arrays) if all(is_shade) else np.dtype(np.float32)
    bands = [
        array * dtype.type(full_scale(dtype) / full_scale(array.dtype))
        if scaled and array.dtype != dtype
        else array.astype(dtype, copy=False)
        for array, scaled in zip(arrays, is_shade, strict=True)
    ]
    return np.dstack(bands)


def as_detector_dtype(image: NDArray[Any]) -> NDArray[Any]:
    """Turn integers that have no agreed white into floats of the same values."""
    is_taken = image.dtype.kind == "f" or image.dtype in (np.uint8, np.uint16)
    return image if is_taken else image.astype(np.float32)


def _describe_misfits(misfits: Sequence[Companion]) -> str:
    first, *others = misfits
    ours, theirs = first.header.shapes, first.image_header.shapes
    if len(ours) != len(theirs):
        sizes = [f"has {len(shapes)} page(s)" for shapes in (ours, theirs)]
    else:
        pair = next((p for p in zip(ours, theirs, strict=True) if p[0] != p[1]), None)
        sizes = [f"is {w} x {h} pixels" for h, w in pair or (ours[0][::-1], theirs[0])]
    rest = f" {some_of(each.path for each in others)} too." if others else ""
    return (
        f"Sizes differ: {first.path} {sizes[0]}, but {first.image} {sizes[1]}.{rest} "
        "Export both at one size; resize labels by nearest neighbour only."
    )

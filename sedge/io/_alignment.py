"""Lay companion files, such as labels or depth, over their images."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sedge.io._folders import some_of
from sedge.io._images import Header
from sedge.io._picture import turned_shape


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

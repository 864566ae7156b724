"""Read the images that a model runs on, with what the options declare about them.

No value is changed here. The detector levels and fills each `sedge.Raster`, exactly as
it does in Python.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import sedge
from sedge import io
from sedge.cli._options import (
    add_band_arguments,
    add_layout_arguments,
    add_nodata_argument,
    whole_number,
)

_BACKGROUNDS = {"black": 0.0, "white": 1.0}
# The roles of the bands that --channels picks, by their number.
_PICKED_ROLES = {1: ("grey",), 3: ("red", "green", "blue")}


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `read_rasters` and `Pages` read."""
    add_band_arguments(parser)
    add_nodata_argument(parser)
    parser.add_argument(
        "--channels",
        type=_band_indices,
        metavar="I,J,K",
        help="the bands to use, counted from 0: one for grey, or red, green and blue",
    )
    parser.add_argument(
        "--range",
        nargs=2,
        type=float,
        metavar=("BLACK", "WHITE"),
        help="the values that mean black and white (default: a trained model's own, "
        "or else measured in each file)",
    )
    parser.add_argument(
        "--background",
        choices=tuple(_BACKGROUNDS),
        help="lay transparent images on this (default: transparent pixels are missing)",
    )
    add_layout_arguments(parser)


def check_input_arguments(args: argparse.Namespace) -> None:
    """Refuse once what would otherwise fail for every file."""
    if args.range is not None:
        black, white = args.range
        if not -math.inf < black < white < math.inf:
            raise ValueError(
                f"--range needs BLACK below WHITE, got {black:g} {white:g}."
            )


def read_rasters(
    source: Path, companions: Sequence[Path], args: argparse.Namespace
) -> Iterator[sedge.Raster]:
    """Yield the pages of a file, joined to those of its further bands."""
    bands, depth = companions, None
    if args.depth:
        *bands, depth = companions
    rasters = io.read_aligned(
        source,
        bands,
        depth=depth,
        nodata=args.nodata,
        as_stored=args.as_stored,
        background=_BACKGROUNDS.get(args.background),
        alpha=args.alpha,
        axes=args.axes,
        variable=args.variable,
        max_pixels=args.max_pixels,
    )
    for raster in rasters:
        yield apply_options(raster, args)


def apply_options(raster: sedge.Raster, args: argparse.Namespace) -> sedge.Raster:
    """Pick the bands of --channels, and declare the range of --range."""
    if args.channels is not None:
        raster = _pick_bands(raster, args.channels)
    if args.range is not None:
        raster = raster.replace(value_range=tuple(args.range))
    return raster


class Pages:
    """The pages of one file as a detector takes them, read anew by each iteration.

    All pages of a stack are levelled alike, by the exposure of the whole file.
    """

    def __init__(
        self,
        source: Path,
        companions: Sequence[Path],
        n_pages: int,
        args: argparse.Namespace,
    ) -> None:
        self._read = partial(read_rasters, source, companions, args)
        # The reader's own measurement counts the bands and pixels that are left out.
        is_altered = companions or args.channels or args.nodata is not None
        self._exposure = None
        if n_pages > 1 and is_altered and args.range is None:
            self._exposure = sedge.measure_exposure(self._read())

    def __iter__(self) -> Iterator[sedge.Raster]:
        for page in self._read():
            yield page.replace(exposure=self._exposure or page.exposure)


def _band_indices(text: str) -> list[int]:
    return [whole_number(0)(word) for word in text.split(",")]


def _pick_bands(raster: sedge.Raster, indices: list[int]) -> sedge.Raster:
    pixels = np.atleast_3d(raster.pixels)
    if max(indices) >= pixels.shape[2]:
        raise ValueError(
            f"--channels counts from 0, and the last band is {pixels.shape[2] - 1}."
        )
    # Whatever the file calls a band, one that is asked for is no alpha.
    declared = [raster.bands[index] if raster.bands else "data" for index in indices]
    roles: tuple[str, ...]
    roles = tuple("data" if role == "alpha-or-data" else role for role in declared)
    if "depth" not in roles:
        roles = _PICKED_ROLES.get(len(indices), roles)
    missing = raster.missing
    if missing is not None and raster.nodata is not None:
        # A gap in a band that is left out is no gap in the others.
        lacking = (pixels == raster.nodata) | np.isnan(pixels)
        missing = missing & (lacking[..., indices].any(axis=2) | ~lacking.any(axis=2))
    return raster.replace(pixels=pixels[..., indices], bands=roles, missing=missing)

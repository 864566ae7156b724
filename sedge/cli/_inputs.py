"""Read the images that a model runs on, with their further bands."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sedge.cli._contrast import add_contrast_arguments, fit_contrast
from sedge.cli._options import add_band_arguments, band_folders
from sedge.io import list_files, read_header, read_pages, stack_bands
from sedge.io._alignment import Companion, find_turns
from sedge.io._folders import partners_of_all
from sedge.io._picture import turn_upright
from sedge.io._stacking import fill_nodata

_BACKGROUNDS = {None: None, "black": 0.0, "white": 1.0}


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `ImageReader` reads."""
    add_band_arguments(parser)
    add_contrast_arguments(parser)
    parser.add_argument(
        "--background",
        choices=("black", "white"),
        help="what shows through transparent pixels (default: their stored colour)",
    )


def band_files(args: argparse.Namespace) -> list[Path]:
    """List the files of further bands, which no output may replace."""
    return [file for folder in band_folders(args) for file in list_files(folder)]


class ImageReader:
    """Find every source's further bands at once, and read them when asked."""

    def __init__(self, sources: Sequence[Path], args: argparse.Namespace) -> None:
        self._args = args
        self._partners = [partners_of_all(sources, f) for f in band_folders(args)]

    def read(self, source: Path) -> Iterator[NDArray[Any]]:
        """Yield the pages of a file as the model takes them."""
        return (fit_contrast(image, self._args) for image in self._join(source))

    def _join(self, source: Path) -> Iterator[NDArray[Any]]:
        args, bands = self._args, [each[source] for each in self._partners]
        read = partial(read_pages, max_pixels=args.max_pixels)
        pages = read(source, background=_BACKGROUNDS[args.background])
        if not bands:
            yield from pages
            return
        header = read_header(source)
        companions = [
            Companion(source, header, path, read_header(path)) for path in bands
        ]
        turns = find_turns(companions, args.as_stored)
        for page, *others in zip(pages, *map(read, bands), strict=True):
            parts = [page, *map(turn_upright, others, turns)]
            yield stack_bands([fill_nodata(part, args.nodata) for part in parts])

"""`sedge detect`: edge maps of images, folders and stacks."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge.io import (
    list_files,
    read_header,
    read_pages,
    stack_bands,
    write_edge_map,
    write_pages,
)
from sedge.io._alignment import Companion, find_turns
from sedge.io._bands import fill_nodata
from sedge.io._folders import partners_of_all
from sedge.io._picture import turn_upright
from sedge.io._write import IMAGE_SUFFIXES, choose_bits, quantise

from ._batch import Process, Task, add_batch_arguments, plan_batch, run_batch
from ._console import progress_bar
from ._contrast import add_contrast_arguments, fit_contrast
from ._options import (
    add_band_arguments,
    add_model_arguments,
    band_folders,
    load_detector,
    set_everywhere,
)

_BACKGROUNDS = {None: None, "black": 0.0, "white": 1.0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge detect`."""
    add_batch_arguments(parser, IMAGE_SUFFIXES)
    add_model_arguments(parser)
    add_band_arguments(parser)
    add_contrast_arguments(parser)
    parser.add_argument("--nms", action="store_true", help="thin edges to one pixel")
    parser.add_argument(
        "--bits",
        type=int,
        choices=(8, 16, 32),
        help="bit depth of the maps, where 32 is float (default: 32 for tif, npy and "
        "mat, otherwise 8)",
    )
    parser.add_argument(
        "--invert", action="store_true", help="draw dark edges on white, for display"
    )
    parser.add_argument(
        "--background",
        choices=("black", "white"),
        help="what shows through transparent pixels (default: their stored colour)",
    )


def run(args: argparse.Namespace) -> int:
    """Write the edge map of every input."""
    folders = band_folders(args)
    keep = [Path(args.model), *(file for each in folders for file in list_files(each))]
    tasks = plan_batch(args, ".tif" if args.bits == 32 else ".png", keep)
    sources = [task.source for task in tasks]
    partners = [partners_of_all(sources, folder) for folder in folders]
    suffixes = {task.target.suffix for task in tasks}
    bits = {suffix: choose_bits(suffix.lower(), args.bits) for suffix in suffixes}
    detector = load_detector(args)

    def process(task: Task) -> None:
        images = _read(task.source, [each[task.source] for each in partners], args)
        maps = (
            detector.detect(fit_contrast(image, args), nms=args.nms) for image in images
        )
        depth = bits[task.target.suffix]
        pages = (
            quantise(np.subtract(1, m, out=m) if args.invert else m, depth, "edges")
            for m in maps
        )
        if task.n_pages > 1:
            with progress_bar(pages, task.n_pages, "page", args.quiet) as shown:
                write_pages(task.target, iter(shown), n_pages=task.n_pages)
        else:
            write_edge_map(task.target, next(pages), bits=depth)

    def prepare(n_jobs: int) -> Process:
        set_everywhere(detector, "n_jobs", n_jobs)
        return process

    return run_batch(tasks, prepare, args)


def _read(
    source: Path, bands: list[Path], args: argparse.Namespace
) -> Iterator[NDArray[Any]]:
    """Read the pages of a file, each with its further bands."""
    read = partial(read_pages, max_pixels=args.max_pixels)
    pages = read(source, background=_BACKGROUNDS[args.background])
    if not bands:
        yield from pages
        return
    header = read_header(source)
    companions = [Companion(source, header, path, read_header(path)) for path in bands]
    turns = find_turns(companions, args.as_stored)
    for page, *others in zip(pages, *map(read, bands), strict=True):
        parts = [page, *map(turn_upright, others, turns)]
        yield stack_bands([fill_nodata(part, args.nodata) for part in parts])

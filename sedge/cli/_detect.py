"""`sedge detect`: edge maps of images, folders and stacks."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from sedge.cli._batch import Process, Task, add_batch_arguments, plan_batch, run_batch
from sedge.cli._console import progress_bar
from sedge.cli._inputs import ImageReader, add_input_arguments, band_files
from sedge.cli._options import (
    add_model_arguments,
    load_detector,
    set_everywhere,
)
from sedge.io import (
    write_edge_map,
    write_pages,
)
from sedge.io._write import IMAGE_SUFFIXES, choose_bits, quantise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge detect`."""
    add_batch_arguments(parser, IMAGE_SUFFIXES)
    add_model_arguments(parser)
    add_input_arguments(parser)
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


def run(args: argparse.Namespace) -> int:
    """Write the edge map of every input."""
    keep = [Path(args.model), *band_files(args)]
    tasks = plan_batch(args, ".tif" if args.bits == 32 else ".png", keep)
    reader = ImageReader([task.source for task in tasks], args)
    suffixes = {task.target.suffix for task in tasks}
    bits = {suffix: choose_bits(suffix.lower(), args.bits) for suffix in suffixes}
    detector = load_detector(args)

    def process(task: Task) -> None:
        images = reader.read(task.source)
        maps = (detector.detect(image, nms=args.nms) for image in images)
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

    return run_batch(tasks, prepare, args, is_tiled=detector._footprint() is not None)

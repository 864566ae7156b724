"""`sedge detect`: edge maps of images, folders and stacks."""

from __future__ import annotations

import argparse
from pathlib import Path

from sedge.io import read_pages, write_edge_map, write_pages
from sedge.io._write import IMAGE_SUFFIXES, choose_bits, quantise

from ._batch import Process, Task, add_batch_arguments, plan_batch, run_batch
from ._contrast import add_contrast_arguments, fit_contrast
from ._options import add_model_arguments, load_detector, set_everywhere

_BACKGROUNDS = {None: None, "black": 0.0, "white": 1.0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge detect`."""
    add_batch_arguments(parser, IMAGE_SUFFIXES)
    add_model_arguments(parser)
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
    tasks = plan_batch(args, ".tif" if args.bits == 32 else ".png", [Path(args.model)])
    suffixes = {task.target.suffix for task in tasks}
    bits = {suffix: choose_bits(suffix.lower(), args.bits) for suffix in suffixes}
    detector = load_detector(args)

    def process(task: Task) -> None:
        images = read_pages(
            task.source,
            background=_BACKGROUNDS[args.background],
            max_pixels=args.max_pixels,
        )
        maps = (
            detector.detect(fit_contrast(image, args), nms=args.nms) for image in images
        )
        depth = bits[task.target.suffix]
        pages = (quantise(1 - m if args.invert else m, depth, "edges") for m in maps)
        if task.n_pages > 1:
            write_pages(task.target, pages, n_pages=task.n_pages)
        else:
            write_edge_map(task.target, next(pages), bits=depth)

    def prepare(n_jobs: int) -> Process:
        set_everywhere(detector, "n_jobs", n_jobs)
        return process

    return run_batch(tasks, prepare, args)

"""`sedge detect`: edge maps of images, folders and stacks."""

from __future__ import annotations

import argparse

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge import io
from sedge.cli._batch import Batch, Process, Task, Writing, add_batch_arguments
from sedge.cli._inputs import Pages, add_input_arguments, check_input_arguments
from sedge.cli._models import add_model_arguments, load_detector, set_everywhere


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge detect`."""
    add_batch_arguments(parser, io.OUTPUT_SUFFIXES)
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
    check_input_arguments(args)
    batch = Batch(args, ".tif" if args.bits == 32 else ".png")
    for task in batch.tasks:
        io.check_output(task.target, bits=args.bits)
    batch.claim()
    detector = load_detector(args)

    def detect(image: sedge.Raster) -> NDArray[np.float32]:
        edges = detector.detect(image, nms=args.nms)
        return np.subtract(1, edges, out=edges) if args.invert else edges

    def process(task: Task, writing: Writing) -> None:
        pages = Pages(task.source, task.companions, task.n_pages, args)
        if task.n_pages > 1:
            maps = map(detect, batch.track(pages, task))
            with writing(task.target) as path:
                io.write_pages(path, maps, like=task.header, bits=args.bits or 32)
        else:
            [image] = pages
            edges = detect(image)
            with writing(task.target) as path:
                io.write_edge_map(path, edges, like=task.header, bits=args.bits)

    def prepare(n_jobs: int) -> Process:
        set_everywhere(detector, "n_jobs", n_jobs)
        return process

    return batch.run(prepare, is_tiled=detector.traits.footprint is not None)

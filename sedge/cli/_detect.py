"""`sedge detect`: edge maps of images, folders, stacks and videos."""

from __future__ import annotations

import argparse

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge import io
from sedge.cli._batch import (
    Batch,
    Process,
    Task,
    Writing,
    add_batch_arguments,
)
from sedge.cli._inputs import Pages, add_input_arguments, check_input_arguments
from sedge.cli._models import add_model_arguments, load_detector, set_everywhere
from sedge.cli._video import check_video_task, detect_video


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge detect`."""
    add_batch_arguments(parser, [*io.OUTPUT_SUFFIXES, *io.VIDEO_OUTPUT_SUFFIXES])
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
    parser.set_defaults(default_of=parser.get_default)


def run(args: argparse.Namespace) -> int:
    """Write the edge map of every input."""
    check_input_arguments(args)
    batch = Batch(args, ".tif" if args.bits == 32 else ".png")
    _check_tasks(batch.tasks, args)
    batch.claim()
    detector = load_detector(args)

    def detect(image: sedge.Raster) -> NDArray[np.float32]:
        edges = detector.detect(image, nms=args.nms)
        return np.subtract(1, edges, out=edges) if args.invert else edges

    def process_images(task: Task, writing: Writing) -> None:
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
        def process(task: Task, writing: Writing) -> None:
            if task.is_video:
                detect_video(task, writing, args, detector, detect, n_jobs)
            else:
                process_images(task, writing)

        set_everywhere(detector, "n_jobs", n_jobs)
        return process

    return batch.run(prepare, is_tiled=detector.traits.footprint is not None)


def _check_tasks(tasks: list[Task], args: argparse.Namespace) -> None:
    for task in tasks:
        if task.is_video:
            check_video_task(task, args)
        else:
            io.check_output(task.target, bits=args.bits)
    # Among images and videos, --format goes to those that it can hold.
    suffix = f".{args.format}"
    is_obeyed = any(task.target.suffix.lower() == suffix for task in tasks)
    is_about_video = suffix in io.VIDEO_OUTPUT_SUFFIXES or any(
        t.is_video for t in tasks
    )
    if args.format and is_about_video and not is_obeyed:
        raise ValueError(
            f"--format {args.format} suits none of the inputs. A video becomes a video "
            "or a tif stack, and an image an image."
        )

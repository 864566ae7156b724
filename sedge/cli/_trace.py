"""`sedge trace`: the length, width and branches of cracks, vessels and roots."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import sedge
from sedge import curves, io
from sedge.cli._batch import Batch, Process, Task, Writing, add_batch_arguments
from sedge.cli._inputs import Pages, add_input_arguments, check_input_arguments
from sedge.cli._models import describe_wrong_model, load_model, set_everywhere
from sedge.cli._options import refuse_given
from sedge.cli._overlay import draw_lines
from sedge.cli._scale import (
    add_scale_arguments,
    check_scale_arguments,
    join_tables,
    scaled_header,
)

# A detector's ridges are weaker than a class's probabilities, which peak near 1.
_RIDGE_THRESHOLD = 0.2
_LENGTH_OPTIONS = "max_gap", "min_length", "min_branch"

Tracer = Callable[..., "curves.Lines"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge trace`."""
    add_batch_arguments(parser, (".csv", ".svg", *io.VECTOR_SUFFIXES))
    parser.add_argument(
        "-m",
        "--model",
        help="find the lines in images, by a pixel classifier or a detector from "
        "`sedge train` (default: the inputs are masks or maps of the lines)",
    )
    parser.add_argument(
        "--class",
        dest="line_class",
        type=int,
        metavar="VALUE",
        help="a pixel classifier's class of the lines (default: the higher of two)",
    )
    parser.add_argument(
        "-t",
        "--threshold",
        type=float,
        metavar="T",
        help="the strength, from 0 to 1, at which a map shows a line (default: 0.5, "
        f"and {_RIDGE_THRESHOLD} for a detector)",
    )
    parser.add_argument(
        "--invert", action="store_true", help="the masks show dark lines on white"
    )
    for name, about in [
        ("--max-gap", "close gaps up to this long (default: 10)"),
        ("--min-length", "drop shorter lines (default: 10)"),
        ("--min-branch", "drop side branches that stick out less (default: 5)"),
    ]:
        parser.add_argument(name, type=float, metavar="PIXELS", help=about)
    parser.add_argument(
        "--branches",
        action="store_true",
        help="give a row for each branch, and not for each connected line",
    )
    parser.add_argument(
        "--no-overlay",
        dest="overlay",
        action="store_false",
        help="write no overlay, which goes to OUT/overlays or NAME-overlay.png",
    )
    add_scale_arguments(parser)
    add_input_arguments(parser)
    parser.set_defaults(default_of=parser.get_default, trunk_folder=None)


def run(args: argparse.Namespace) -> int:
    """Write the lines of every input."""
    check_input_arguments(args)
    check_scale_arguments(args)
    model = None if args.model is None else load_model(args)
    find_lines = _make_tracer(model, args)
    settings = {name: getattr(args, name) for name in _LENGTH_OPTIONS}
    settings = {name: value for name, value in settings.items() if value is not None}
    curves.trace_lines([[0]], threshold=args.threshold, **settings)  # checks them once
    batch = Batch(args, ".csv")
    for task in batch.tasks:
        if task.n_pages > 1 and args.format not in (None, "csv"):
            raise ValueError(f"{task.source} is a stack, whose lines only CSV holds.")
    overlays = {task: _name_overlay(task, args) for task in batch.tasks}
    batch.claim(lambda task: list(filter(None, [task.target, overlays[task]])))

    def process(task: Task, writing: Writing) -> None:
        header = scaled_header(task, args)
        pages = Pages(task.source, task.companions, task.n_pages, args)
        tables = []
        for page in batch.track(pages, task):
            image = page.replace(pixel_size=header.pixel_size, unit=header.unit)
            lines = find_lines(image, **settings)
            tables.append(lines.branch_table if args.branches else lines.table)
        with writing(task.target) as path:
            if task.target.suffix.lower() == ".csv":
                io.write_table(path, join_tables(tables, task, "page"))
            else:
                io.write_lines(path, lines, like=header, branches=args.branches)
        if overlay := overlays[task]:
            picture = draw_lines(image, lines.branches.draw() > 0, image.find_missing())
            with writing(overlay) as path:
                io.write_image(path, picture, like=header)

    def prepare(n_jobs: int) -> Process:
        if model is not None:
            set_everywhere(model, "n_jobs", n_jobs)
        return process

    return batch.run(prepare, is_tiled=True)


def _make_tracer(model: Any, args: argparse.Namespace) -> Tracer:
    """Return the function from a page to its lines."""
    if args.line_class is not None and not hasattr(model, "classes_"):
        raise ValueError("--class is for a pixel classifier as --model. Leave it out.")
    if model is None:
        refuse_given(args, ["bands", "depth", "range"], "Without --model no model runs")
        return lambda page, **settings: curves.trace_lines(
            page, threshold=args.threshold, invert=args.invert, **settings
        )
    refuse_given(args, ["invert"], "With --model the inputs are no masks")
    if hasattr(model, "detect"):
        threshold = args.threshold or _RIDGE_THRESHOLD
        return lambda page, **settings: curves.trace_lines(
            model.detect(page), threshold=threshold, image=page, **settings
        )
    index = _class_index(model, args)

    def trace_class(page: sedge.Raster, **settings: Any) -> curves.Lines:
        shares = np.ma.filled(model.class_probabilities(page)[..., index], 0)
        chances = sedge.Raster(
            np.nan_to_num(shares),
            pixel_size=page.pixel_size,
            unit=page.unit,
            georeference=page.georeference,
        )
        return curves.trace_lines(chances, threshold=args.threshold or 0.5, **settings)

    return trace_class


def _class_index(model: Any, args: argparse.Namespace) -> int:
    if not isinstance(model, sedge.PixelClassifier):
        wanted = "a pixel classifier or an edge detector"
        raise ValueError(describe_wrong_model(args.model, model, wanted))
    if not hasattr(model, "classes_"):
        raise ValueError(f"{args.model} holds a classifier that was never fitted.")
    classes = [int(value) for value in model.classes_]
    if args.line_class in classes:
        return classes.index(args.line_class)
    if args.line_class is None and len(classes) == 2:
        return 1
    listed = ", ".join(map(str, classes))
    raise ValueError(f"Name the lines' class with --class: one of {listed}.")


def _name_overlay(task: Task, args: argparse.Namespace) -> Path | None:
    """Name a single image's overlay; in a folder it stays apart from the results."""
    if not args.overlay or task.n_pages > 1:
        return None
    return task.extra_file(Path(args.output), "overlays", "-overlay", ".png")

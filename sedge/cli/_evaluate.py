"""`sedge evaluate`: score a folder of maps against a folder of ground truth."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sedge import io
from sedge._annotations import Regions
from sedge._checks._parameters import check_number
from sedge._merging._layout import ucm_shape
from sedge._runtime._parallel import map_jobs
from sedge.cli._console import count, say
from sedge.cli._evaluate_report import Report, prepare_folder, read_curves
from sedge.cli._options import add_common_arguments, add_label_arguments, whole_number
from sedge.metrics import (
    BoundaryScoreAccumulator,
    _regions_result,
    check_map_shape,
    leave_one_out,
)
from sedge.metrics._regions_image import ImageRegionScores, score_regions
from sedge.metrics._thresholds import even_thresholds


class _Task(NamedTuple):
    """One image to score: a pair of files, or one page of two stacks."""

    map_file: Path
    truth_file: Path
    page: int | None
    content: str  # "edges", "ucm", "labels" or "segmentations"

    @property
    def name(self) -> str:
        return self.map_file.name + ("" if self.page is None else f"[{self.page}]")


class _Outcome(NamedTuple):
    boundaries: BoundaryScoreAccumulator
    human: BoundaryScoreAccumulator
    regions: ImageRegionScores | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "maps",
        type=Path,
        metavar="MAPS",
        help="a folder or file of edge maps, ultrametric contour maps or segmentations",
    )
    parser.add_argument(
        "truth",
        type=Path,
        metavar="TRUTH",
        help="the ground truth, in files of the same names",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="write scores.json, Berkeley's eval_*.txt and precision_recall.png here",
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON instead of the table"
    )
    parser.add_argument(
        "--nms",
        action=argparse.BooleanOptionalAction,
        help="whether to thin the maps first, as papers do with raw output "
        "(default: no, and warn if they seem to need it)",
    )
    parser.add_argument(
        "--invert", action="store_true", help="the maps show dark lines on white"
    )
    parser.add_argument(
        "--max-value",
        type=float,
        metavar="V",
        help="the value of a certain edge, such as 255 in a float file (default: 1 for "
        "floats, the dtype's maximum for integers)",
    )
    parser.add_argument(
        "--labels",
        action="store_true",
        help="MAPS holds label maps or masks, not edge strengths",
    )
    parser.add_argument(
        "--subset",
        action="store_true",
        help="allow ground truth for which there is no map",
    )
    parser.add_argument(
        "--n-thresholds",
        type=whole_number(1),
        default=99,
        metavar="N",
        help="number of thresholds (default: 99)",
    )
    parser.add_argument(
        "--max-distance",
        type=float,
        default=0.0075,
        metavar="SHARE",
        help="matching tolerance as a share of the diagonal (default: 0.0075)",
    )
    parser.add_argument(
        "--compare",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a *_bdry_thr.txt curve, or a folder of them, to add to the plot; may be "
        "repeated",
    )
    add_label_arguments(parser)
    add_common_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Score the maps, print the result and write the files."""
    boundaries, human = _accumulators(args)
    if args.max_value is not None:
        check_number(args.max_value, "--max-value", above=0)
    if args.compare and not args.output:
        raise ValueError("--compare adds curves to the plot, which needs -o FOLDER.")
    curves = read_curves(args.compare)
    tasks = _plan(args)
    if args.output:
        prepare_folder(args.output, args.maps, args.truth)

    outcomes = map_jobs(
        partial(_score, args),
        tasks,
        args.n_jobs,
        progress=None if args.quiet else "Scoring",
    )
    for task, outcome in zip(tasks, outcomes, strict=True):
        with _naming(task):
            boundaries.merge(outcome.boundaries)
        human.merge(outcome.human)
    images = [outcome.regions for outcome in outcomes if outcome.regions is not None]
    regions = None
    if len(images) == len(tasks):
        regions = _regions_result.summarise(images, even_thresholds(args.n_thresholds))
    elif tasks[0].content != "edges":
        say("sedge: no region scores, since the ground truth holds outlines.")
    report = Report(
        [task.name for task in tasks],
        boundaries.compute(),
        regions,
        human.compute() if len(human) else None,
    )
    print(json.dumps(report.to_dict(), indent=2) if args.json else report)
    if args.output:
        report.write(args.output, args.maps.resolve().stem, curves)
    return 0


def _accumulators(
    args: argparse.Namespace,
) -> tuple[BoundaryScoreAccumulator, BoundaryScoreAccumulator]:
    """Return empty accumulators for the maps and for the annotators' agreement."""
    make = partial(BoundaryScoreAccumulator, max_distance=args.max_distance)
    return make(n_thresholds=args.n_thresholds, nms=args.nms), make(n_thresholds=1)


def _plan(args: argparse.Namespace) -> list[_Task]:
    """Pair the files and compare their sizes, decoding none."""
    tasks, problems = [], []
    for pair in io.pair_files(args.maps, args.truth, allow_extra=args.subset):
        try:
            tasks += _plan_pair(pair[0], pair[1], args)
        except ValueError as error:
            problems.append(str(error))
    if problems:
        others = f" {count(len(problems) - 1, 'more pair')} cannot be scored either."
        raise ValueError(problems[0] + (others if problems[1:] else ""))
    first = tasks[0]
    for task in tasks:
        if task.content != first.content:
            raise ValueError(
                f"{first.map_file} holds {first.content}, but {task.map_file} holds "
                f"{task.content}. Score one kind at a time."
            )
    if first.content != "edges" and (args.invert or args.max_value is not None):
        raise ValueError(
            f"--invert and --max-value are for edge maps, but {first.map_file} holds "
            f"{first.content}."
        )
    return tasks


def _plan_pair(
    map_file: Path, truth_file: Path, args: argparse.Namespace
) -> list[_Task]:
    maps, truth = (
        io.read_header(file, max_pixels=args.max_pixels)
        for file in (map_file, truth_file)
    )
    if maps.content == "annotations":
        raise ValueError(f"{map_file} holds ground truth. Give MAPS first, then TRUTH.")
    content: str = maps.content
    truth_shapes = truth.shapes
    if content == "pixels" and not args.labels:
        content = "ucm" if maps.shapes == (ucm_shape(truth.shape),) else "edges"
        truth_shapes = maps.shapes * truth.n_pages if content == "ucm" else truth.shapes
    elif content == "pixels":
        content = "segmentations" if maps.n_pages > truth.n_pages == 1 else "labels"
        truth_shapes *= maps.n_pages if content == "segmentations" else 1
    if maps.n_pages != len(truth_shapes):
        raise ValueError(
            f"{map_file} has {count(maps.n_pages, 'page')}, but {truth_file} has "
            f"{truth.n_pages}. Each map needs its own ground truth."
        )
    for shape, truth_shape in zip(maps.shapes, truth_shapes, strict=True):
        check_map_shape(shape, truth_shape, str(map_file), str(truth_file))
    pages = range(truth.n_pages) if truth.n_pages > 1 else [None]
    return [_Task(map_file, truth_file, page, content) for page in pages]


def _score(args: argparse.Namespace, task: _Task) -> _Outcome:
    truth = io.read_annotations(
        task.truth_file,
        kind=args.kind,
        unlabelled=args.unlabelled,
        page=task.page,
        max_pixels=args.max_pixels,
    )
    prediction = _read_prediction(task, args)
    boundaries, human = _accumulators(args)
    regions = None
    with _naming(task):
        boundaries.update(truth, prediction)
        if task.content != "edges" and all(isinstance(each, Regions) for each in truth):
            regions = score_regions(
                truth, prediction, even_thresholds(args.n_thresholds)
            )
        if args.output:
            for others, annotation in leave_one_out(truth):
                human.update(others, annotation)
    return _Outcome(boundaries, human, regions)


def _read_prediction(task: _Task, args: argparse.Namespace) -> Any:
    file, limit = task.map_file, args.max_pixels
    if task.content == "ucm":
        return io.read_ucm(file, max_pixels=limit)
    if task.content == "segmentations":
        return [Regions(each) for each in io.read_segmentations(file, max_pixels=limit)]
    if task.content == "labels":
        return io.read_annotations(
            file, kind="regions", page=task.page, max_pixels=limit
        )[0]
    edges = io.read_edge_map(file, page=task.page, max_pixels=limit)
    if args.max_value is not None:
        return (args.max_value - edges if args.invert else edges) / args.max_value
    if not args.invert:
        return edges
    if edges.dtype.kind == "u" and edges.max() > 1:
        return ~edges
    return np.subtract(1, edges, dtype=float)


@contextmanager
def _naming(task: _Task) -> Iterator[None]:
    """Add the file's name to an error."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{task.map_file.parent / task.name}: {error}") from error

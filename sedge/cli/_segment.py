"""`sedge segment`: label maps, with overlays to look at."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge import io
from sedge.cli._batch import Batch, Process, Task, Writing, add_batch_arguments
from sedge.cli._inputs import add_input_arguments, check_input_arguments
from sedge.cli._models import add_model_arguments
from sedge.cli._options import whole_number
from sedge.cli._overlay import draw_overlay
from sedge.cli._paths import fold_name
from sedge.cli._segment_steps import FromImages, FromMaps, Steps

Labels = NDArray[np.integer[Any]]

# The options that apply only to images, and those that apply only to edge maps.
_DETECTOR_OPTIONS = (
    *("model", "multiscale", "size", "sharpen", "sigma", "hysteresis"),
    *("bands", "depth", "range", "background"),
)
_MAP_OPTIONS = "invert", "max_value"


class _Files(NamedTuple):
    """What is written for one input."""

    labels: Path
    overlay: Path | None
    ucm: Path | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge segment`."""
    add_batch_arguments(parser, io.LOSSLESS_SUFFIXES)
    level = parser.add_mutually_exclusive_group()
    level.add_argument(
        "-t",
        "--threshold",
        type=float,
        metavar="T",
        help="keep boundaries stronger than this, from 0 to 1 (default: "
        "what suits the model, or what a Segmenter has learned)",
    )
    level.add_argument(
        "-n",
        "--regions",
        dest="n_regions",
        type=whole_number(1),
        metavar="N",
        help="keep this many regions",
    )
    level.add_argument(
        "--scribbles",
        type=Path,
        metavar="FILE",
        help="spread the strokes in this file over one image: each value or colour is "
        "a label, and 0, black or transparent is undrawn",
    )
    parser.add_argument(
        "--normalized",
        action="store_true",
        help="with -n: choose the regions by normalised cut, which avoids small ones",
    )
    parser.add_argument(
        "--globalize",
        action=argparse.BooleanOptionalAction,
        help="whether to weaken faint boundaries that separate little (default: yes); "
        "try without for images of many small objects",
    )
    parser.add_argument(
        "--min-area",
        type=whole_number(0),
        metavar="PIXELS",
        help="join smaller regions to a neighbour; 30 tidies photographs",
    )
    parser.add_argument(
        "--edges",
        action="store_true",
        help="the inputs are edge maps or Berkeley's ucm2 files, so use no model",
    )
    parser.add_argument(
        "--invert", action="store_true", help="with --edges: they are dark on white"
    )
    parser.add_argument(
        "--max-value",
        type=float,
        metavar="V",
        help="with --edges: the value of a certain edge, such as 255 in a float file",
    )
    parser.add_argument(
        "--no-overlay",
        dest="overlay",
        action="store_false",
        help="write no overlay, which goes to OUT/overlays or NAME-overlay.png",
    )
    parser.add_argument(
        "--ucm",
        action="store_true",
        help="also write the hierarchy, in OUT/ucm2 or NAME-ucm2.mat",
    )
    add_model_arguments(parser)
    add_input_arguments(parser)
    parser.set_defaults(default_of=parser.get_default)


def run(args: argparse.Namespace) -> int:
    """Write the labels of every input, and what else is asked for."""
    _check_options(args)
    # TIFF is the default because it holds any number of regions.
    batch = Batch(args, ".tif")
    _check_tasks(batch.tasks, args)
    files = {task: _name_files(task, args) for task in batch.tasks}
    _refuse_shared_names(files.values())
    batch.claim(
        outputs_of=lambda task: list(filter(None, files[task])),
        also_read=[args.scribbles] if args.scribbles else [],
    )
    is_of_maps = args.edges or all(map(_holds_hierarchy, batch.tasks))
    steps = FromMaps(args) if is_of_maps else FromImages(args)

    def process(task: Task, writing: Writing) -> None:
        if task.n_pages > 1:
            _segment_stack(task, steps, files[task], writing, batch)
        else:
            _segment_image(task, steps, files[task], writing)

    def prepare(n_jobs: int) -> Process:
        steps.use_threads(n_jobs)
        return process

    return batch.run(prepare, is_tiled=False)


def _segment_image(task: Task, steps: Steps, files: _Files, writing: Writing) -> None:
    if _holds_hierarchy(task):
        image, ucm = steps.read_hierarchy(task)
    else:
        [image] = steps.read(task)
        ucm = steps.build_hierarchy(image)
    labels = steps.choose_regions(ucm)
    if files.labels.suffix.lower() == ".png" and labels.max() > np.iinfo("u2").max:
        raise ValueError(
            f"there are {labels.max():,} regions, and PNG holds labels up to 65,535. "
            "Write .tif, or ask for fewer regions."
        )
    with writing(files.labels) as path:
        io.write_labels(path, labels, like=task.header)
    if files.ucm:
        with writing(files.ucm) as path:
            io.write_ucm(path, ucm)
    if files.overlay:
        picture = draw_overlay(steps.backdrop(image), labels)
        with writing(files.overlay) as path:
            io.write_image(path, picture, like=task.header)


def _segment_stack(
    task: Task, steps: Steps, files: _Files, writing: Writing, batch: Batch
) -> None:
    """Write the labels, and then the overlays, holding one page at a time."""
    pages = steps.read(task)
    hierarchies = map(steps.build_hierarchy, batch.track(pages, task))
    label_maps = _number_through(map(steps.choose_regions, hierarchies))
    with writing(files.labels) as path:
        io.write_pages(path, label_maps, like=task.header)
    if files.overlay:
        backdrops = map(steps.backdrop, batch.track(pages, task))
        written = io.read_pages(files.labels, max_pixels=None)
        with writing(files.overlay) as path:
            pictures = map(draw_overlay, backdrops, written)
            io.write_pages(path, pictures, like=task.header)


def _number_through(label_maps: Iterable[Labels]) -> Iterator[Labels]:
    """Continue each page's labels from the last, so that no id is on two pages."""
    n_used = 0
    for labels in label_maps:
        n_new = int(labels.max())
        if n_used + n_new > np.iinfo(np.uint32).max:
            raise ValueError(
                "the stack has more regions than 32 bits can number. Split it, or ask "
                "for fewer regions."
            )
        ids = labels.astype(np.uint32)
        ids[labels > 0] += np.uint32(n_used)
        n_used += n_new
        yield ids


def _holds_hierarchy(task: Task) -> bool:
    return task.header is not None and task.header.content == "ucm"


def _check_options(args: argparse.Namespace) -> None:
    check_input_arguments(args)
    if args.threshold is not None and not 0 <= args.threshold <= 1:
        raise ValueError(
            f"--threshold must lie in [0, 1], got {args.threshold:g}. For a number of "
            "regions, use --regions."
        )
    if args.normalized and args.n_regions is None:
        raise ValueError("--normalized needs a number of regions. Add --regions N.")
    if args.edges:
        _refuse_given(args, _DETECTOR_OPTIONS, "With --edges no detector runs")
        if args.channels and len(args.channels) > 1:
            raise ValueError("An edge map has one band. Give --channels one number.")
    else:
        _refuse_given(args, _MAP_OPTIONS, "Without --edges the inputs are no edge maps")


def _check_tasks(tasks: list[Task], args: argparse.Namespace) -> None:
    if args.scribbles and sum(task.n_pages for task in tasks) > 1:
        raise ValueError("--scribbles belong to one image. Give a single input.")
    for task in tasks:
        if args.ucm and task.n_pages > 1:
            raise ValueError(
                f"{task.source} is a stack, and a ucm2 file holds one hierarchy. Leave "
                "out --ucm, or split the stack."
            )
        if _holds_hierarchy(task):
            unused = (
                *_DETECTOR_OPTIONS,
                *_MAP_OPTIONS,
                "globalize",
                "channels",
                "nodata",
            )
            _refuse_given(args, unused, f"{task.source} holds a finished hierarchy")


def _refuse_given(args: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """Refuse those of the options that were given, since they would be ignored."""
    given = [name for name in names if getattr(args, name) != args.default_of(name)]
    if given:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise ValueError(f"{reason}. Leave out {flags}.")


def _name_files(task: Task, args: argparse.Namespace) -> _Files:
    """Name the extra files; in a folder they stay apart from the labels."""
    output, labels = Path(args.output), task.target
    suffix = ".tif" if task.n_pages > 1 else ".png"
    if labels == output:
        overlay = labels.with_name(f"{labels.stem}-overlay{suffix}")
        ucm = labels.with_name(f"{labels.stem}-ucm2.mat")
    else:
        name = labels.relative_to(output)
        overlay = output / "overlays" / name.with_suffix(suffix)
        ucm = output / "ucm2" / name.with_suffix(".mat")
    return _Files(labels, overlay if args.overlay else None, ucm if args.ucm else None)


def _refuse_shared_names(all_files: Iterable[_Files]) -> None:
    names = set()
    for files in all_files:
        for path in filter(None, files):
            if fold_name(path) in names:
                raise ValueError(
                    f"{path} would hold both labels and an extra file. Rename the "
                    "input folder that is called overlays or ucm2."
                )
            names.add(fold_name(path))

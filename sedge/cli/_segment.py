"""`sedge segment`: regions or objects, with measurements and overlays."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable
from pathlib import Path

from sedge import io, segmentation
from sedge.cli._batch import Batch, Process, Task, Writing, add_batch_arguments
from sedge.cli._inputs import add_input_arguments, check_input_arguments
from sedge.cli._models import add_model_arguments, load_model, model_file
from sedge.cli._options import refuse_given, whole_number
from sedge.cli._paths import fold_name
from sedge.cli._scale import add_scale_arguments, check_scale_arguments
from sedge.cli._segment_objects import FromObjectModel
from sedge.cli._segment_results import Delivery, Files, overlays_every_page
from sedge.cli._segment_steps import (
    FromImages,
    FromMaps,
    Steps,
    Superpixels,
    holds_hierarchy,
)

_SUFFIXES = (*io.LOSSLESS_SUFFIXES, *io.STORE_SUFFIXES, *io.VECTOR_SUFFIXES)
# The options that apply only to images, and those that apply only to edge maps.
_DETECTOR_OPTIONS = (
    *("model", "multiscale", "size", "sharpen", "sigma", "hysteresis"),
    *("bands", "depth", "range", "background"),
)
_MAP_OPTIONS = "invert", "max_value"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge segment`."""
    add_batch_arguments(parser, _SUFFIXES)
    level = parser.add_mutually_exclusive_group()
    level.add_argument(
        "-t",
        "--threshold",
        type=float,
        metavar="T",
        help="keep boundaries stronger than this, from 0 to 1 (default: "
        "what suits the model, or what it has learned)",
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
    level.add_argument(
        "--superpixels",
        type=whole_number(1),
        metavar="N",
        help="divide each image into this many small regions of similar size",
    )
    parser.add_argument(
        "--compactness",
        type=float,
        metavar="C",
        help="with --superpixels: 1 (default) hugs every boundary, 10 gives smooth "
        "borders, and 100 round cells",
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
    _add_object_arguments(parser)
    add_scale_arguments(parser)
    add_model_arguments(parser)
    add_input_arguments(parser)
    parser.set_defaults(default_of=parser.get_default)


def _add_object_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure",
        action="store_true",
        help="also write each object's size, shape, place and intensity, in the file's "
        "units, to OUT/measurements or NAME.csv",
    )
    parser.add_argument(
        "--simplify",
        type=float,
        metavar="PIXELS",
        help="for gpkg and geojson: how far a border may move as its stair steps are "
        "removed (default: 1)",
    )
    parser.add_argument(
        "--volume",
        action=argparse.BooleanOptionalAction,
        help="with a model of objects: whether they are joined across the slices of a "
        "stack (default: if the model was trained on volumes)",
    )
    parser.add_argument(
        "--chunks",
        type=whole_number(16),
        metavar="PIXELS",
        help="with a model of objects: work in chunks of this side (default: only for "
        "large Zarr and HDF5 arrays)",
    )


def run(args: argparse.Namespace) -> int:
    """Write the labels of every input, and what else is asked for."""
    _check_options(args)
    # A file may hold a model of objects, which decides how the inputs are read.
    model = load_model(args) if model_file(args) else None
    objects = None
    if isinstance(model, segmentation.ObjectSegmenter) and not args.superpixels:
        objects = FromObjectModel(args, model)
    else:
        refuse_given(args, ["volume", "chunks"], "No model of objects is given")
    as_volume = objects is not None and objects.joins_slices
    # TIFF is the default because it holds any number of regions.
    batch = Batch(args, ".tif", stores=objects is not None, as_volume=as_volume)
    _check_tasks(batch.tasks, args)
    steps: Steps
    if args.superpixels:
        steps = Superpixels(args, load_model(args) if model is None else model)
    elif args.edges or (objects is None and all(map(holds_hierarchy, batch.tasks))):
        steps = FromMaps(args)
    else:
        steps = objects or FromImages(
            args, load_model(args) if model is None else model
        )
    steps.check(batch.tasks)
    files = {task: _name_files(task, steps, args) for task in batch.tasks}
    _refuse_shared_names(files.values())
    batch.claim(
        outputs_of=lambda task: list(filter(None, files[task])),
        also_read=[args.scribbles] if args.scribbles else [],
    )

    def process(task: Task, writing: Writing) -> None:
        Delivery(task, steps, files[task], writing, args).run(batch)

    def prepare(n_jobs: int) -> Process:
        steps.use_threads(n_jobs)
        return process

    with steps.scheduling(batch.tasks):
        return batch.run(prepare, is_tiled=False)


def _check_options(args: argparse.Namespace) -> None:
    check_input_arguments(args)
    check_scale_arguments(args)
    if Path(args.output).suffix.lower() == ".csv":
        raise ValueError(
            f"-o names the labels. For {args.output}, give it the extension .tif and "
            "add --measure, which writes the table beside them."
        )
    if args.simplify is not None and not 0 <= args.simplify < math.inf:
        raise ValueError(f"--simplify must be 0 or more, got {args.simplify:g}.")
    if args.threshold is not None and not 0 <= args.threshold <= 1:
        raise ValueError(
            f"--threshold must lie in [0, 1], got {args.threshold:g}. For a number of "
            "regions, use --regions."
        )
    if args.normalized and args.n_regions is None:
        raise ValueError("--normalized needs a number of regions. Add --regions N.")
    if args.superpixels:
        unused = "edges", "globalize", "min_area", "ucm"
        refuse_given(args, unused, "Superpixels come from images, with no hierarchy")
    else:
        refuse_given(args, ["compactness"], "No --superpixels are asked for")
    if args.compactness is not None and not 0 <= args.compactness < math.inf:
        raise ValueError(f"--compactness must be 0 or more, got {args.compactness:g}.")
    if args.edges:
        refuse_given(args, _DETECTOR_OPTIONS, "With --edges no detector runs")
        if args.channels and len(args.channels) > 1:
            raise ValueError("An edge map has one band. Give --channels one number.")
    else:
        refuse_given(args, _MAP_OPTIONS, "Without --edges the inputs are no edge maps")


def _check_tasks(tasks: list[Task], args: argparse.Namespace) -> None:
    if args.scribbles and sum(task.n_pages for task in tasks) > 1:
        raise ValueError("--scribbles belong to one image. Give a single input.")
    if not any(task.target.suffix.lower() in io.VECTOR_SUFFIXES for task in tasks):
        refuse_given(args, ["simplify"], "No polygons are written")
    for task in tasks:
        if f".{args.format}" in io.VECTOR_SUFFIXES and task.n_pages > 1:
            raise ValueError(
                f"{task.source} is a stack, and polygons are of one image."
            )
        if args.ucm and task.n_pages > 1:
            raise ValueError(
                f"{task.source} is a stack, and a ucm2 file holds one hierarchy. Leave "
                "out --ucm, or split the stack."
            )
        if holds_hierarchy(task):
            unused = (
                *_DETECTOR_OPTIONS,
                *_MAP_OPTIONS,
                "superpixels",
                "globalize",
                "channels",
                "nodata",
            )
            refuse_given(args, unused, f"{task.source} holds a finished hierarchy")


def _name_files(task: Task, steps: Steps, args: argparse.Namespace) -> Files:
    """Name the extra files; in a folder they stay apart from the labels."""
    output = Path(args.output)
    suffix = ".tif" if overlays_every_page(task, steps) else ".png"
    return Files(
        task.target,
        task.extra_file(output, "overlays", "-overlay", suffix)
        if args.overlay
        else None,
        task.extra_file(output, "ucm2", "-ucm2", ".mat") if args.ucm else None,
        task.extra_file(output, "measurements", "", ".csv") if args.measure else None,
    )


def _refuse_shared_names(all_files: Iterable[Files]) -> None:
    names = set()
    for files in all_files:
        for path in filter(None, files):
            if fold_name(path) in names:
                raise ValueError(
                    f"{path} would hold both labels and an extra file. Rename the "
                    "input folder that is called overlays, measurements or ucm2."
                )
            names.add(fold_name(path))

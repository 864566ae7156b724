"""`sedge segment`: label maps, with overlays to look at."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge import io
from sedge._annotations import label_changes
from sedge._checks._parameters import check_number
from sedge._merging._layout import check_ucm
from sedge._merging._merge_tree import MergeTree
from sedge._storage._atomic import atomic_write
from sedge.cli._batch import (
    Process,
    Task,
    add_batch_arguments,
    plan_batch,
    refuse_overwriting,
    run_batch,
)
from sedge.cli._console import progress_bar
from sedge.cli._inputs import ImageReader, add_input_arguments, band_files
from sedge.cli._options import (
    add_model_arguments,
    load_detector,
    set_everywhere,
    whole_number,
)
from sedge.io._folders import fold_name
from sedge.io._write import EXACT_SUFFIXES
from sedge.segmentation import cut, segment_from_scribbles, ultrametric_contour_map
from sedge.segmentation._hierarchy import (
    DEFAULT_THRESHOLD,
    N_ORIENTATIONS,
    default_threshold,
    detect_hierarchy,
)

_OUTLINE_COLOUR = (255, 220, 0)
_PIXELS_PER_LINE_WIDTH = 1000

# Strokes of different labels rarely touch, but the shades of one soft stroke do.
_MAX_TOUCHING_SHARE = 0.1

Array = NDArray[Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge segment`."""
    add_batch_arguments(parser, EXACT_SUFFIXES)
    level = parser.add_mutually_exclusive_group()
    level.add_argument(
        "-t",
        "--threshold",
        type=float,
        metavar="T",
        help="keep boundaries stronger than this, from 0 to 1 (default: "
        f"{DEFAULT_THRESHOLD} for most models, or what a Segmenter has learned)",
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


def run(args: argparse.Namespace) -> int:
    """Write the labels of every input, and what else is asked for."""
    read_too = [Path(args.model), *filter(None, [args.scribbles]), *band_files(args)]
    # TIFF is the default because it holds any number of regions.
    tasks = plan_batch(args, ".tif", read_too)
    _check_options(args, tasks)
    extras = {task: _name_extras(task, args) for task in tasks}
    _refuse_clashes(extras, read_too)
    reader = ImageReader([task.source for task in tasks], args)
    model = _load_model(args)
    choose = _choose_regions(args, model.level)

    def process(task: Task) -> None:
        overlay_path, ucm_path = extras[task].overlay, extras[task].ucm
        for path in filter(None, [overlay_path, ucm_path]):
            path.parent.mkdir(parents=True, exist_ok=True)
        pages = _read_pages(task, reader, args)
        # The labels appear last, so that --resume can go by them.
        with atomic_write(task.target) as partial:
            if task.n_pages > 1:
                maps = (choose(model.hierarchy(page)) for page in pages)
                wide = (labels.astype(np.uint32) for labels in maps)
                with progress_bar(wide, task.n_pages, "page", args.quiet) as shown:
                    io.write_pages(partial, iter(shown), n_pages=task.n_pages)
                if overlay_path:
                    written = io.read_pages(partial, max_pixels=None)
                    pictures = map(_overlay, _read_pages(task, reader, args), written)
                    io.write_pages(overlay_path, pictures, n_pages=task.n_pages)
                return
            page = next(pages)
            ucm = model.hierarchy(page)
            labels = choose(ucm)
            _refuse_overflow(labels, task.target)
            io.write_labels(partial, labels)
            if ucm_path:
                io.write_ucm(ucm_path, ucm)
            if overlay_path:
                io.write_image(overlay_path, _overlay(page, labels))

    def prepare(n_jobs: int) -> Process:
        if model.detector is not None:
            set_everywhere(model.detector, "n_jobs", n_jobs)
        return process

    return run_batch(tasks, prepare, args, is_tiled=False)


@dataclass(frozen=True)
class _Extras:
    """The files that go with one file of labels."""

    overlay: Path | None
    ucm: Path | None


@dataclass(frozen=True)
class _Page:
    """An image or an edge map, and its hierarchy if the file held that."""

    pixels: Array
    ucm: Array | None = None


@dataclass(frozen=True)
class _Model:
    """A detector or None, with the arguments of its hierarchy and of `cut`."""

    detector: Any
    options: dict[str, Any]
    level: dict[str, Any]

    def hierarchy(self, page: _Page) -> Array:
        if page.ucm is not None:
            tree = MergeTree.from_ucm(check_ucm(page.ucm))
            return tree.without_small_regions(self.options.get("min_area", 0)).to_ucm()
        if self.detector is None:
            return ultrametric_contour_map(page.pixels, **self.options)
        return detect_hierarchy(self.detector, page.pixels, **self.options)


def _check_options(args: argparse.Namespace, tasks: list[Task]) -> None:
    if args.threshold is not None:
        check_number(args.threshold, "--threshold", at_least=0, at_most=1)
    for_model = args.sharpen, args.range, args.channels, args.nodata, args.depth
    has_model = args.model != "se" or args.multiscale or args.bands
    if args.edges and (has_model or any(each is not None for each in for_model)):
        raise ValueError(
            "With --edges no detector runs. Leave out --model, --multiscale, "
            "--sharpen, --bands, --depth, --channels, --nodata and --range."
        )
    if args.invert and not args.edges:
        raise ValueError("--invert is for edge maps. Add --edges, or leave it out.")
    if args.scribbles and sum(task.n_pages for task in tasks) > 1:
        raise ValueError("--scribbles belong to one image. Give a single input.")
    stacks = [task.source for task in tasks if task.n_pages > 1]
    if args.ucm and stacks:
        raise ValueError(
            f"{stacks[0]} is a stack, and a ucm2 file holds one hierarchy. Leave out "
            "--ucm, or split the stack."
        )


def _name_extras(task: Task, args: argparse.Namespace) -> _Extras:
    """Name the extra files; in a folder they stay apart from the labels."""
    output, target = Path(args.output), task.target
    suffix = ".tif" if task.n_pages > 1 else ".png"
    if target == output:
        overlay = target.with_name(f"{target.stem}-overlay{suffix}")
        ucm = target.with_name(f"{target.stem}-ucm2.mat")
    else:
        name = target.relative_to(output)
        overlay = output / "overlays" / name.with_suffix(suffix)
        ucm = output / "ucm2" / name.with_suffix(".mat")
    return _Extras(overlay if args.overlay else None, ucm if args.ucm else None)


def _refuse_clashes(extras: dict[Task, _Extras], read_too: list[Path]) -> None:
    paths = [path for e in extras.values() for path in (e.overlay, e.ucm) if path]
    refuse_overwriting(paths, [*(task.source for task in extras), *read_too])
    targets = {fold_name(str(task.target)) for task in extras}
    for path in paths:
        if fold_name(str(path)) in targets:
            raise ValueError(
                f"{path} would hold both labels and an extra file. Rename the input "
                "folder that is called overlays or ucm2."
            )


def _load_model(args: argparse.Namespace) -> _Model:
    options = {} if args.min_area is None else {"min_area": args.min_area}
    saved = sedge.load(args.model) if Path(args.model).is_file() else None
    if saved is None or not isinstance(saved, sedge.segmentation.Segmenter):
        detector = None if args.edges else load_detector(args)
        return _Model(detector, options, {"threshold": default_threshold(detector)})
    if args.multiscale or args.sharpen is not None:
        raise ValueError(
            f"{args.model} holds a Segmenter, whose threshold belongs to its detector "
            "as it is. Leave out --multiscale and --sharpen."
        )
    options = {"min_area": saved.min_area, "globalize": saved.globalize} | options
    return _Model(saved._fitted_detector(), options, saved._level())


def _choose_regions(
    args: argparse.Namespace, level: dict[str, Any]
) -> Callable[[Array], Array]:
    if args.scribbles:
        scribbles = _read_scribbles(args.scribbles, args.max_pixels)
        return lambda ucm: segment_from_scribbles(ucm, scribbles)
    if args.threshold is not None or args.n_regions is not None:
        level = {"threshold": args.threshold, "n_regions": args.n_regions}
    return lambda ucm: cut(ucm, **level)


def _read_scribbles(path: Path, max_pixels: int) -> Array:
    """Keep grey values as labels, and number colours from 1."""
    strokes = io.read_image(path, background=0.0, max_pixels=max_pixels)
    strokes = np.atleast_3d(strokes)
    is_drawn = strokes.any(axis=2)
    if is_drawn.all():
        raise ValueError(
            f"{path} is drawn on everywhere. Save the strokes alone, on a black or "
            "transparent background."
        )
    is_numbered = strokes.shape[2] == 1 and strokes.dtype.kind in "iu"
    labels = strokes[..., 0] if is_numbered else sedge.Regions(strokes).array
    n_touching = sum(
        np.count_nonzero((each[1:] != each[:-1]) & (each[1:] != 0) & (each[:-1] != 0))
        for each in (labels, labels.T)
    )
    if n_touching > _MAX_TOUCHING_SHARE * np.count_nonzero(is_drawn):
        raise ValueError(
            f"The strokes in {path} have soft rims, whose every shade would be a "
            "label. Draw with a hard pencil, without anti-aliasing, and save as PNG."
        )
    return labels


def _read_pages(
    task: Task, reader: ImageReader, args: argparse.Namespace
) -> Iterator[_Page]:
    path, limit = task.source, args.max_pixels
    header = io.read_header(path)
    if header.content == "ucm":
        ucm = io.read_ucm(path, max_pixels=limit)
        yield _Page(ucm[2::2, 2::2], ucm)
    elif not args.edges:
        yield from map(_Page, reader.read(path))
    else:
        for edges in io.read_pages(path, max_pixels=limit):
            if args.invert:
                edges = 1 - edges if edges.dtype.kind == "f" else ~edges
            yield _Page(edges)


def _refuse_overflow(labels: Array, target: Path) -> None:
    if target.suffix.lower() == ".png" and labels.max() > np.iinfo(np.uint16).max:
        raise ValueError(
            f"there are {labels.max():,} regions, and PNG holds labels up to 65,535. "
            "Write .tif, or ask for fewer regions."
        )


def _overlay(page: _Page, labels: Array) -> NDArray[np.uint8]:
    """Outline the regions on the page, stretched to 8 bits so that dim data show."""
    bands = np.atleast_3d(page.pixels)
    if bands.shape[2] == N_ORIENTATIONS:
        bands = bands.max(axis=2, keepdims=True)
    shades = bands[..., : 3 if bands.shape[2] >= 3 else 1].astype(np.float32)
    if bands.dtype != np.uint8:
        np.nan_to_num(shades, copy=False, posinf=0, neginf=0)
        shades -= min(shades.min(), 0)
        shades *= 255 / max(shades.max(), np.float32(1e-6))
    picture = np.empty((*labels.shape, 3), np.uint8)
    picture[...] = np.rint(shades, out=shades)
    outlines = label_changes(labels)
    for _ in range(1, round(max(labels.shape) / _PIXELS_PER_LINE_WIDTH)):
        outlines[1:] |= outlines[:-1]
        outlines[:, 1:] |= outlines[:, :-1]
    picture[outlines] = _OUTLINE_COLOUR
    return picture

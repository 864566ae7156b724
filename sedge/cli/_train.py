"""`sedge train`: a structured forest from your own labelled images."""

from __future__ import annotations

import argparse
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import sedge
from sedge._runtime._parallel import with_progress
from sedge.cli._batch import refuse_overwriting
from sedge.cli._console import count, say
from sedge.cli._contrast import like_a_photograph
from sedge.cli._options import (
    add_band_arguments,
    add_common_arguments,
    add_label_arguments,
    add_nodata_argument,
    band_folders,
    whole_number,
)
from sedge.io import list_files, read_image
from sedge.io._write import check_suffix

_HELD_OUT_SHARE = 0.2
_MAX_HELD_OUT = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge train`."""
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", help="a folder of images, or one stack"
    )
    parser.add_argument(
        "labels",
        type=Path,
        nargs="+",
        metavar="LABELS",
        help="labels named like the images, or one stack; one folder per annotator",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="MODEL.npz",
        help="the model file to write",
    )
    add_label_arguments(parser)
    add_band_arguments(parser)
    add_nodata_argument(parser)
    parser.add_argument(
        "--depth-channel",
        type=whole_number(0),
        metavar="N",
        help="which of the images' own bands is depth, counted from 0",
    )
    parser.add_argument(
        "--colour",
        action=argparse.BooleanOptionalAction,
        help="whether the first three bands are RGB (default: if images have 3 or 4)",
    )
    parser.add_argument(
        "--hold-out",
        type=_share,
        metavar="SHARE",
        help="share of the images to score on and not train on; 0 trains on all "
        f"(default: {_HELD_OUT_SHARE}, at most {_MAX_HELD_OUT} images)",
    )
    parser.add_argument(
        "--max-distance",
        type=float,
        default=0.0075,
        metavar="D",
        help="the score's tolerance, as a share of the diagonal (default: %(default)s)",
    )
    parser.add_argument(
        "--n-estimators", type=whole_number(1), metavar="N", help="number of trees"
    )
    parser.add_argument(
        "--n-patches", type=whole_number(2), metavar="N", help="patches for each tree"
    )
    parser.add_argument(
        "--random-state",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="seed of the split and the trees (default: %(default)s)",
    )
    add_common_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Train, save, and print the score on the held-out images."""
    from sedge.metrics._boundary_settings import check_max_distance

    X, y = sedge.datasets.load_folder(
        args.images,
        args.labels,
        bands=band_folders(args),
        kind=args.kind,
        unlabelled=args.unlabelled,
        nodata=args.nodata,
        as_stored=args.as_stored,
        max_pixels=args.max_pixels,
    )
    _check_output(args)
    check_max_distance(args.max_distance)
    detector = _make_detector(args)
    train, held_out = _split(len(X), args)
    summary = _survey(X, y, args)
    if not args.quiet:
        say(f"{summary}. Training on {len(train)}, scoring on {len(held_out)}.")

    start = time.perf_counter()
    with _naming_files(X[train], y[train]):
        detector.fit(X[train], y[train])
    sedge.save(detector.set_params(n_jobs=None, verbose=False), args.output)
    if not args.quiet:
        say(f"Wrote {args.output} in {time.perf_counter() - start:.1f} s.")
    if len(held_out):
        _report(detector, X[held_out], y[held_out], args)
    return 0


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.2, got {text}")
    return float(text)


def _check_output(args: argparse.Namespace) -> None:
    """Find out before training, not after, that the model cannot be written."""
    check_suffix(args.output, (".npz",))
    inputs = [args.images, *args.labels, *band_folders(args)]
    refuse_overwriting([args.output], [f for each in inputs for f in list_files(each)])
    args.output.parent.mkdir(parents=True, exist_ok=True)
    if args.output.is_dir() or not os.access(args.output.parent, os.W_OK):
        raise ValueError(f"Cannot write {args.output}. Choose another -o.")


def _split(n_images: int, args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Hold out random files, or the end of a stack, whose neighbours look alike."""
    share = _HELD_OUT_SHARE if args.hold_out is None else args.hold_out
    n_held_out = min(int(np.ceil(round(share * n_images, 6))), n_images - 1)
    if args.hold_out is None:
        n_held_out = min(n_held_out, _MAX_HELD_OUT)
    order = np.arange(n_images)
    if len(list_files(args.images)) == n_images:
        np.random.default_rng(args.random_state).shuffle(order)
    n_train = n_images - n_held_out
    return np.sort(order[:n_train]), np.sort(order[n_train:])


def _survey(X: Any, y: Any, args: argparse.Namespace) -> str:
    """Read every file, so that none fails late, and say how they were understood."""
    layouts: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    n_ignored = 0
    for index in with_progress(range(len(X)), None if args.quiet else "Checking"):
        image, truth = np.atleast_3d(X[index]), y[index]
        layouts[f"{count(image.shape[2], 'band')} of {image.dtype}"] += 1
        kinds.update(type(each).__name__.lower() for each in truth)
        n_ignored += any(each.ignore is not None for each in truth)
    if args.unlabelled is not None and not n_ignored:
        say("sedge: warning: no label has the value given to --unlabelled.")
    return (
        f"{count(len(X), 'image')} with {' or '.join(layouts)}, labelled as "
        f"{' and '.join(kinds)}"
    )


def _make_detector(args: argparse.Namespace) -> Any:
    """Tell the detector what the bands mean, which their number alone does not."""
    if args.depth and args.depth_channel is not None:
        raise ValueError("Give --depth or --depth-channel, not both.")
    if args.depth and _count_bands(args.depth) > 1:
        raise ValueError(
            f"The files in {args.depth} have colours, but depth has one band. Export "
            "the distances as 16-bit PNG or as TIFF."
        )
    colour = "auto" if args.colour is None else args.colour
    if colour == "auto" and band_folders(args):
        colour = _count_bands(args.images) in (3, 4)
    sizes = {"n_estimators": args.n_estimators, "n_patches": args.n_patches}
    return sedge.StructuredEdgeDetector(
        colour=colour,
        depth_channel=-1 if args.depth else args.depth_channel,
        n_jobs=args.n_jobs,
        random_state=args.random_state,
        verbose=not args.quiet,
        **{name: value for name, value in sizes.items() if value is not None},
    )


def _count_bands(folder: Path) -> int:
    first = read_image(list_files(folder)[0], page=0, max_pixels=None)
    return np.atleast_3d(first).shape[2]


def _report(detector: Any, X: Any, y: Any, args: argparse.Namespace) -> None:
    """Print the model's scores, beside the shipped model's if it takes such images."""
    models = {args.output.name: detector}
    if detector.depth_channel is None and X[0].shape[2:] in ((), (3,)):
        models["shipped (se)"] = sedge.load_pretrained()
    print(f"Scores on {count(len(X), 'held-out image')}:")
    width = max(map(len, models))
    for name, model in models.items():
        scores = sedge.metrics.BoundaryScoreAccumulator(
            max_distance=args.max_distance, nms=False
        )
        model.set_params(n_jobs=args.n_jobs)
        for image, truth in zip(X, y, strict=True):
            shown = image if model is detector else like_a_photograph(image)
            scores.update(truth, model.detect(shown, nms=True))
        result = scores.compute()
        print(
            f"  {name:{width}}  ODS {result.ods:.3f} (at threshold "
            f"{result.ods_threshold:.2f})  OIS {result.ois:.3f}  AP {result.ap:.3f}"
        )


@contextmanager
def _naming_files(X: Any, y: Any) -> Iterator[None]:
    """Replace "X[3]" and "y[3]" in an error by the names of the files."""
    names = {"X": X.names, "y": y.names}
    try:
        yield
    except ValueError as error:
        message = re.sub(
            r"\b([Xy])\[(\d+)\]", lambda item: names[item[1]][int(item[2])], str(error)
        )
        raise ValueError(message) from error

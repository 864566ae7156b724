"""The steps of `sedge train` that are particular to --objects."""

import argparse
from typing import Any

import sedge
from sedge.cli._console import count, say
from sedge.cli._train_split import Part, hold_out
from sedge.datasets import FileSequence

#: The values of --kind that train an `ObjectSegmenter`.
OBJECT_KINDS = ("objects", "scribbles")

# The options that only other models obey, and those that only this one does.
_FOR_OTHERS = ("tolerance", "max_distance", "n_estimators")
_FOR_OBJECTS = ("background", "spacing", "label_variable")


def add_object_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --objects and the options that go with it."""
    parser.add_argument(
        "--objects",
        action="store_true",
        help="learn to find and number objects, for `sedge segment`. Labels give each "
        "an id, on a background of 0; for strokes, add --kind scribbles. A stack is a "
        "volume, unless its pages are time points (--axes TYX)",
    )
    parser.add_argument(
        "--background",
        action=argparse.BooleanOptionalAction,
        help="whether anything but walls lies between objects (default: as labelled)",
    )
    parser.add_argument(
        "--spacing",
        type=float,
        nargs=3,
        metavar=("Z", "Y", "X"),
        help="the depth, height and width of a voxel, in place of the files'",
    )
    parser.add_argument(
        "--label-variable",
        metavar="NAME",
        help="which array holds the labels, where a file has several",
    )


def check_object_options(args: argparse.Namespace) -> None:
    """Let --objects settle --kind, and refuse the options that would not be obeyed."""
    if args.objects and args.kind == "auto":
        args.kind = "objects"
    is_for_objects = args.kind in OBJECT_KINDS
    if args.objects and not is_for_objects:
        raise ValueError(
            f"--objects learns from ids or from --kind scribbles, not from {args.kind}."
        )
    for name in _FOR_OTHERS if is_for_objects else _FOR_OBJECTS:
        if getattr(args, name) is not None:
            relation = "does not go" if is_for_objects else "goes only"
            raise ValueError(f"--{name.replace('_', '-')} {relation} with --objects.")
    if args.kind == "scribbles" and args.hold_out:
        raise ValueError("Strokes cannot score objects. Leave out --hold-out.")


def holds_volumes(args: argparse.Namespace) -> bool:
    """Tell whether the first of the images to learn objects from has slices."""
    if args.kind not in OBJECT_KINDS:
        return False
    first = sedge.io.list_files(args.images, stores=True)[0]
    header = sedge.io.read_header(
        first, axes=args.axes, variable=args.variable, as_volume=True
    )
    return header.n_pages > 1 and bool(set(header.stack_axes) & {"Z", "Q"})


def fit_segmenter(
    model: "sedge.segmentation.ObjectSegmenter",
    X: FileSequence,
    y: FileSequence,
    args: argparse.Namespace,
) -> list[str]:
    """Fit, and return lines about the model and its score."""
    noun = "volume" if isinstance(X[0], sedge.Volume) else "image"
    if args.hold_out and noun == "volume" and len(X) == 1:
        raise ValueError("--hold-out needs a second volume. Leave it out.")
    # The fit holds labels out by itself, so by default it gets them all.
    training: Part = Part(X, y, count(len(X), noun))
    held_out = None
    if args.hold_out:
        training, held_out = hold_out(X, y, args.hold_out, args.random_state)
    if not args.quiet:
        scored = f", scoring on {held_out.description}" if held_out else ""
        say(f"Training on {training.description}{scored}.")
    model.fit(training.X, training.y)

    lines = [_describe(model)]
    if held_out is not None:
        score = model.score(held_out.X, held_out.y)
        lines.append(f"Object F1 on {held_out.description}: {score:.3f}")
    elif model.held_out_score_ is not None:
        lines.append(
            f"Object F1 on labels held out to tune: {model.held_out_score_:.3f}"
        )
    return lines


def _describe(model: Any) -> str:
    ground = "on a background" if model.has_background_ else "with no background"
    return (
        f"Objects in {model.ndim_}-D {ground}: threshold {model.threshold_:.2f}, least "
        f"size {model.min_area_:.0f}"
    )

"""The steps of `sedge train` that are particular to --kind classes."""

import argparse
from typing import Any

import numpy as np

import sedge
from sedge.cli._console import say, some_of
from sedge.cli._train_split import Part, hold_out
from sedge.datasets import FileSequence


def check_class_options(args: argparse.Namespace) -> None:
    """Refuse the options that only an edge detector would obey."""
    if args.tolerance is not None or args.max_distance is not None:
        raise ValueError(
            "Classes are scored pixel by pixel. Leave out --tolerance and "
            "--max-distance."
        )


def unlabelled_parameter(args: argparse.Namespace) -> Any:
    """Tell the classifier what --unlabelled settled. The reader has masked it."""
    if args.unlabelled is None:
        return "auto"
    is_class_value = isinstance(args.unlabelled, float) and args.unlabelled.is_integer()
    return int(args.unlabelled) if is_class_value else None


def fit_classifier(
    model: "sedge.PixelClassifier",
    X: FileSequence,
    y: FileSequence,
    args: argparse.Namespace,
) -> str | None:
    """Fit, and return a line with the score if some labels could be held out."""
    everything, _ = hold_out(X, y, 0, args.random_state)
    training, held_out = hold_out(X, y, args.hold_out, args.random_state)
    if held_out is None and args.hold_out != 0:
        say("No score: one image of this size has no part to spare. Label a second.")
    if held_out is not None and (lost := _classes(held_out) - _classes(training)):
        problem = (
            f"Some classes occur only in {held_out.description}: "
            f"{some_of(map(str, sorted(lost)))}."
        )
        if args.hold_out is not None:
            raise ValueError(f"{problem} Label them elsewhere, or pass --hold-out 0.")
        say(f"{problem} Nothing is held out, so there will be no score.")
        training, held_out = everything, None

    if not args.quiet:
        scored = f", scoring on {held_out.description}" if held_out else ""
        say(f"Training on {training.description}{scored}.")
    model.fit(training.X, training.y)
    if held_out is None:
        return None
    score = model.score(held_out.X, held_out.y)

    # Every stroke was drawn for a reason, and strokes are fitted in a moment.
    if args.hold_out is None and not model.dense_labels_:
        if not args.quiet:
            say("The labels are strokes, so the saved model learns from all of them.")
        model.fit(everything.X, everything.y)
    return f"Mean IoU on {held_out.description}: {score:.3f}"


def describe_classes(model: "sedge.PixelClassifier", y: FileSequence) -> str:
    """List the values that the model will write, with their names if files gave any."""
    names = y.class_names
    described = [
        f"{value} ({names[value]})" if value in names else str(value)
        for value in model.classes_.tolist()
    ]
    return f"Classes: {', '.join(described)}"


def _classes(part: Part) -> set[int]:
    values = set()
    for labels in part.y:
        values.update(np.unique(np.ma.compressed(labels)).tolist())
    return values

"""`sedge classify`: a class for each pixel of images, folders and stacks."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import sedge
from sedge import io
from sedge.cli._batch import Batch, Process, Task, Writing, add_batch_arguments
from sedge.cli._inputs import Pages, add_input_arguments, check_input_arguments
from sedge.cli._models import describe_wrong_model

# The formats that hold floats in any number of bands.
_PROBABILITY_SUFFIXES = (*io.TIFF_SUFFIXES, ".npy", ".mat")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge classify`."""
    add_batch_arguments(parser, io.LOSSLESS_SUFFIXES)
    parser.add_argument(
        "-m",
        "--model",
        required=True,
        metavar="MODEL.npz",
        help="a file from `sedge train --kind classes`",
    )
    add_input_arguments(parser)
    parser.add_argument(
        "--probabilities",
        action="store_true",
        help="write a band of floats for each class, in the order of their values, "
        "instead of the likeliest class",
    )


def run(args: argparse.Namespace) -> int:
    """Write the classes, or their probabilities, of every input."""
    check_input_arguments(args)
    model = _load_classifier(args.model)
    batch = Batch(args, ".tif" if args.probabilities else ".png")
    if args.probabilities:
        for task in batch.tasks:
            io.check_output(task.target, suffixes=_PROBABILITY_SUFFIXES)
    batch.claim()
    label = _labeller(model)

    def process(task: Task, writing: Writing) -> None:
        pages = Pages(task.source, task.companions, task.n_pages, args)
        compute: Callable[[sedge.Raster], ArrayLike] = model.class_probabilities
        if not args.probabilities:
            compute = partial(label, is_page=task.n_pages > 1)
        if task.n_pages > 1:
            results = map(compute, batch.track(pages, task))
            with writing(task.target) as path:
                io.write_pages(path, results, like=task.header)
        else:
            [image] = pages
            result = compute(image)
            with writing(task.target) as path:
                io.write_image(path, result, like=task.header)

    def prepare(n_jobs: int) -> Process:
        model.set_params(n_jobs=n_jobs)
        return process

    return batch.run(prepare, is_tiled=True)


def _load_classifier(path: str) -> sedge.PixelClassifier:
    remedy = "Make a classifier with `sedge train --kind classes`."
    if not Path(path).is_file():
        raise ValueError(f"--model {path} is not a file. {remedy}")
    model = sedge.load(path)
    if not isinstance(model, sedge.PixelClassifier):
        problem = describe_wrong_model(path, model, "a pixel classifier")
        raise ValueError(f"{problem} {remedy}")
    if not hasattr(model, "classes_"):
        raise ValueError(f"{path} holds a classifier that was never fitted. {remedy}")
    return model


def _labeller(model: sedge.PixelClassifier) -> Callable[..., sedge.Raster]:
    """Return a function that gives every image's classes in one and the same dtype."""
    classes = [int(value) for value in model.classes_]
    # A file has no mask, so missing pixels need a value that is no class.
    choices = (model.unlabelled, 0, 255, classes[-1] + 1)
    no_class = next(v for v in choices if isinstance(v, int) and v not in classes)
    dtype = np.result_type(*map(np.min_scalar_type, [*classes, no_class]))

    def label(image: sedge.Raster, is_page: bool) -> sedge.Raster:
        labels = model.classify(image).astype(dtype, copy=False)
        # A stack declares the value once, before its later pages are known.
        nodata = no_class if is_page or np.ma.is_masked(labels) else None
        return sedge.Raster(np.ma.filled(labels, no_class), nodata=nodata)

    return label

"""Set part of the labelled data aside, for `sedge train` to score its model on."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge.cli._console import count
from sedge.datasets import FileSequence

DEFAULT_SHARE = 0.2
#: More images than this hardly sharpen the score, and are better trained on.
MAX_DEFAULT_IMAGES = 100
# Two patches of a structured forest. In a narrower part all is near the frame.
_MIN_PART_SIDE = 64


class Part(NamedTuple):
    """Images, their labels, and what to call them."""

    X: Sequence[Any]
    y: Sequence[Any]
    description: str
    #: For a part of one image, the labels of all of it.
    whole_truth: Any = None


def hold_out(
    X: FileSequence, y: FileSequence, share: float | None, seed: int
) -> tuple[Part, Part | None]:
    """Split what `load_folder` returns into a part to train on and one to score."""
    everything = Part(X, y, count(len(X), "image"))
    if share == 0:
        return everything, None
    if len(X) > 1:
        return _split_images(X, y, share, seed)
    parts = _split_scene(X[0], y[0], share or DEFAULT_SHARE)
    if parts is None and share is not None:
        raise ValueError(
            f"There is one image, and --hold-out {share:g} leaves a part of its labels "
            f"under {_MIN_PART_SIDE} pixels wide. Label more, or pass --hold-out 0."
        )
    return parts or (everything, None)


def _split_images(
    X: FileSequence, y: FileSequence, share: float | None, seed: int
) -> tuple[Part, Part]:
    """Hold out random files, or the end of a stack, whose neighbours look alike."""
    # Without rounding, 0.2 of 15 images would be a little over 3, and so 4.
    n_held_out = math.ceil(round((share or DEFAULT_SHARE) * len(X), 6))
    most = len(X) - 1 if share else min(len(X) - 1, MAX_DEFAULT_IMAGES)
    n_train = len(X) - min(max(n_held_out, 1), most)
    order = np.arange(len(X))
    if len(set(X.paths)) == len(X):
        np.random.default_rng(seed).shuffle(order)
    train, test = np.sort(order[:n_train]), np.sort(order[n_train:])
    return (
        Part(X[train], y[train], count(len(train), "image")),
        Part(X[test], y[test], count(len(test), "held-out image")),
    )


def _split_scene(image: Any, truth: Any, share: float) -> tuple[Part, Part] | None:
    """Cut one image in two, with that share of its labels beyond the cut."""
    evidence = _evidence(truth)
    counts = [evidence.sum(axis=1), evidence.sum(axis=0)]  # by row, and by column
    if not evidence.any():
        return None
    # Labels may cover a corner only, so the cut follows them and not the frame.
    spans = [np.flatnonzero(each)[[0, -1]] for each in counts]
    axis = int(np.ptp(spans[1]) >= np.ptp(spans[0]))
    running = np.cumsum(counts[axis])
    cut = int(np.searchsorted(running, (1 - share) * running[-1]))
    if min(cut, len(running) - cut) < _MIN_PART_SIDE or cut >= spans[axis][1]:
        return None

    def part(start: int, stop: int, name: str) -> Part:
        span, whole = slice(start, stop), slice(None)
        window = (whole, span) if axis else (span, whole)
        description = f"{name}{'columns' if axis else 'rows'} {start} to {stop - 1}"
        return Part([_crop(image, window)], [_crop(truth, window)], description, truth)

    return part(0, cut, ""), part(cut, len(running), "held-out ")


def _evidence(truth: Any) -> NDArray[np.bool_]:
    """Mark what a model is scored on: boundaries, or a class map's labelled pixels."""
    if isinstance(truth, np.ndarray):
        return ~np.ma.getmaskarray(truth)
    return np.logical_or.reduce([annotation.boundaries() for annotation in truth])


def _crop(item: Any, window: tuple[slice, slice]) -> Any:
    if isinstance(item, list):
        return [annotation.crop(*window) for annotation in item]
    if isinstance(item, sedge.Raster):
        missing = None if item.missing is None else item.missing[window]
        return item.replace(pixels=item.pixels[window], missing=missing)
    return item[window]

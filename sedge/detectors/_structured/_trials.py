"""Choose the scale and the sharpening, by scoring small forests on held-out labels."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._checks._types import EdgeMap
from sedge._runtime._windows import split, whole
from sedge.detectors._patch_forest._training_set import TrainingSet

#: The scales that a model may work at. Powers of two keep its crops' period short.
SCALES = (0.125, 0.25, 0.5, 1, 2)

#: The size of a trial's forest, which then takes about a second.
PILOT_TREES, PILOT_PATCHES = 4, 30_000

# Half of the pieces train and half are scored.
_MAX_PIECES = 24
_MAX_PIECE_SIDE = 512
# Fewer images than this are cut up, so that both halves get several pieces.
_MIN_WHOLE_IMAGES = 4
# A piece that is shrunk below two patches across says nothing.
_MIN_SCALED_SIDE = 64
# Enlarging costs four times the time and memory, which larger images cannot afford.
_MAX_ENLARGED_PIXELS = 2048 * 2048
# Another scale must win by this much ODS. A trial is small, and its score sees neither
# the precision that shrinking loses nor the time that enlarging takes.
_SCALE_MARGIN = 0.03
# Sharpening gains about this on photographs, and so may lose as much by chance.
_SHARPENING_MARGIN = 0.01
_N_THRESHOLDS = 30

#: Returns an image's thinned map, with or without sharpening.
Detect = Callable[[NDArray[Any], bool], EdgeMap]
#: Fits a small forest at a scale. It raises ValueError if there is too little to learn.
FitPilot = Callable[[TrainingSet, float], Detect]


class Choice(NamedTuple):
    """How a forest is best used."""

    scale: float
    sharpens: bool


class _Piece(NamedTuple):
    """A part of a training image that holds a boundary."""

    image: NDArray[Any]
    annotations: list[Annotation]


def choose_by_trial(
    training: TrainingSet, fit_pilot: FitPilot, scale: float | None
) -> Choice:
    """Decide whether to sharpen and, if ``scale`` is None, the scale."""
    pieces, tolerance = _cut_pieces(training)
    if not pieces:  # The fit itself will say what is wrong.
        return Choice(scale or 1, True)
    # Neighbouring pieces look alike, so they stay together. A lone one serves twice.
    taught = pieces[: math.ceil(len(pieces) / 2)]
    held_out = pieces[len(taught) :] or taught
    lesson = replace(
        training,
        images=[piece.image for piece in taught],
        y=[piece.annotations for piece in taught],
        shapes=[piece.annotations[0].shape for piece in taught],
        weights=np.ones(len(taught)),
        verbose=False,
    )

    @cache
    def scores(scale: float) -> tuple[float, float]:
        """Return the ODS without sharpening, and with it."""
        try:
            detect = fit_pilot(lesson, scale)
        except ValueError:
            return 0, 0
        plain, sharpened = (
            _score(held_out, detect, sharpens, tolerance, training.n_jobs)
            for sharpens in (False, True)
        )
        return plain, sharpened

    if scale is None:
        side = float(np.median([min(piece.image.shape[:2]) for piece in pieces]))
        may_enlarge = max(map(math.prod, training.shapes)) <= _MAX_ENLARGED_PIXELS
        scale = _climb(lambda s: max(scores(s)), _MIN_SCALED_SIDE / side, may_enlarge)
    plain, sharpened = scores(scale)
    return Choice(scale, sharpened >= plain - _SHARPENING_MARGIN)


def _climb(score: Callable[[float], float], least: float, may_enlarge: bool) -> float:
    """Halve the scale while that pays, or else double it if finer is clearly better."""
    scale = 1.0
    least = max(least, min(SCALES))
    while scale / 2 >= least and score(scale / 2) > score(scale) + _SCALE_MARGIN:
        scale /= 2
    if scale < 1 or least > 1 / 2 or not may_enlarge:
        return scale
    gains = (score(finer) - score(finer / 2) for finer in (1.0, 2.0))
    return 2.0 if all(gain > _SCALE_MARGIN for gain in gains) else 1.0


def _cut_pieces(training: TrainingSet) -> tuple[list[_Piece], float]:
    """Return random pieces with boundaries, and the tolerance that `score` takes."""
    from sedge.metrics import choose_tolerance

    random = np.random.default_rng(training.seed)
    n_images = len(training.shapes)
    odds = training.weights / training.weights.sum()
    per_image = math.ceil(_MAX_PIECES / n_images)
    pieces: list[_Piece] = []
    tolerances = []
    order = random.choice(n_images, n_images, replace=False, p=odds).tolist()
    # In their own order, so that similar frames fall in the same half.
    for index in sorted(order[:_MAX_PIECES]) + order[_MAX_PIECES:]:
        annotations, shape = training.read_annotations(index), training.shapes[index]
        side = _MAX_PIECE_SIDE
        if n_images < _MIN_WHOLE_IMAGES:
            side = min(side, math.ceil(max(shape) / 2))
        boundaries = annotations[0].boundaries()
        tiles = [tile for tile in split(whole(shape), side) if boundaries[tile].any()]
        if not tiles:
            continue
        image = training.read_image(index)
        tolerances.append(choose_tolerance(annotations))
        for chosen in sorted(random.permutation(len(tiles))[:per_image]):
            tile = tiles[chosen]
            crops = [each.crop(*tile) for each in annotations]
            pieces.append(_Piece(image[tile].copy(), crops))
        if len(pieces) >= _MAX_PIECES:
            break
    return pieces, float(np.median(tolerances or 0))


def _score(
    pieces: list[_Piece],
    detect: Detect,
    sharpens: bool,
    tolerance: float,
    n_jobs: int | None,
) -> float:
    from sedge.metrics import boundary_scores

    return boundary_scores(
        [piece.annotations for piece in pieces],
        [detect(piece.image, sharpens) for piece in pieces],
        n_thresholds=_N_THRESHOLDS,
        tolerance=tolerance,
        nms=False,
        check_inverted=False,
        n_jobs=n_jobs,
    ).ods

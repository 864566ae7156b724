"""Bring measurements into the range of the photographs that shipped models know."""

from __future__ import annotations

import argparse
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge.io._alignment import as_detector_dtype

_CLIPPED_SHARE = 0.001
_MAX_SAMPLES = 2**20
# 14-bit and narrower sensors stay below this in a 16-bit file.
_DIM_UINT16 = 2**14


def add_contrast_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the option that `fit_contrast` reads."""
    parser.add_argument(
        "--range",
        nargs=2,
        type=float,
        metavar=("BLACK", "WHITE"),
        help="the values that mean black and white (default: the dtype's; for a "
        "shipped model, 12-bit, signed and unscaled float data are stretched to fit)",
    )


def fit_contrast(image: NDArray[Any], args: argparse.Namespace) -> NDArray[Any]:
    """Return the image as the model in `args` should see it."""
    from sedge._persistence import pretrained_names

    if args.range is not None:
        return _stretch(image, *args.range)
    # A model of the user's own has learned the range of their data.
    if args.model not in pretrained_names() or _spans_its_range(image):
        return as_detector_dtype(image)
    warnings.warn(
        f"{image.dtype} images that do not fit their type's range are stretched, each "
        "by its own darkest and brightest values. For one scale, pass --range BLACK "
        "WHITE.",
        stacklevel=1,
    )
    return like_a_photograph(image)


def like_a_photograph(image: NDArray[Any]) -> NDArray[Any]:
    """Stretch an image from its darkest to its brightest values, if it needs that."""
    if _spans_its_range(image):
        return image
    step = max(1, int(np.sqrt(image.size / _MAX_SAMPLES)))
    sample = image[::step, ::step]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if not sample.size:
        return image
    black, white = np.quantile(sample, (_CLIPPED_SHARE, 1 - _CLIPPED_SHARE))
    if black == white:
        black, white = sample.min(), sample.max()
    return _stretch(image, black, white if white > black else black + 1 + abs(black))


def _spans_its_range(image: NDArray[Any]) -> bool:
    if image.dtype == np.uint16:
        return bool(image.max() >= _DIM_UINT16)
    if image.dtype.kind == "f":
        return not (np.fmin.reduce(image, None) < 0 or np.fmax.reduce(image, None) > 1)
    return bool(image.dtype == np.uint8)


def _stretch(image: NDArray[Any], black: float, white: float) -> NDArray[np.float32]:
    if not -np.inf < black < white < np.inf:
        raise ValueError(f"--range needs BLACK below WHITE, got {black:g} {white:g}.")
    shades = np.subtract(image, black, dtype=np.float32)
    shades /= white - black
    return shades.clip(0, 1, out=shades)

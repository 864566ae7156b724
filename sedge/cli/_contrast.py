"""Bring measurements into the form of the photographs that shipped models know."""

from __future__ import annotations

import argparse
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import has_opaque_alpha
from sedge.cli._options import add_nodata_argument, whole_number
from sedge.io._stacking import as_detector_dtype, fill_nodata

_CLIPPED_SHARE = 0.001
_MAX_SAMPLES = 2**20
# 14-bit and narrower sensors stay below this in a 16-bit file.
_DIM_UINT16 = 2**14


def add_contrast_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `fit_contrast` reads."""
    parser.add_argument(
        "--channels",
        type=_channels,
        metavar="I,J,K",
        help="the bands to use, counted from 0: one for grey, or red, green and blue",
    )
    add_nodata_argument(parser)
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
    from sedge._storage._model_file import pretrained_names

    image = fill_nodata(_select(image, args.channels), args.nodata)
    is_shipped = args.model in pretrained_names()
    if is_shipped:
        _refuse_what_no_photograph_has(image)
    if args.range is not None:
        return _stretch(image, *args.range)
    # A model of the user's own has learned the range of their data.
    if not is_shipped or _spans_its_range(image):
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


def _channels(text: str) -> list[int]:
    return [whole_number(0)(word) for word in text.split(",")]


def _select(image: NDArray[Any], channels: list[int] | None) -> NDArray[Any]:
    if channels is None:
        return image
    bands = np.atleast_3d(image)
    if max(channels) >= bands.shape[2]:
        raise ValueError(
            f"--channels counts from 0, and the last band is {bands.shape[2] - 1}."
        )
    return bands[..., channels]


def _refuse_what_no_photograph_has(image: NDArray[Any]) -> None:
    n_bands = np.atleast_3d(image).shape[2]
    if n_bands not in (1, 3) and not has_opaque_alpha(image):
        raise ValueError(
            f"it has {n_bands} bands, but shipped models take 1 or 3. Choose some, as "
            "in --channels 0,1,2, or make a model for all with `sedge train`."
        )
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise ValueError("it holds NaN or infinity. To fill them, pass --nodata nan.")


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

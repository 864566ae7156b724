"""Measure one exposure for all the pages of a stack."""

from __future__ import annotations

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from sedge._checks._raster import Exposure, Raster
from sedge._checks._transparency import last_band_as_alpha
from sedge.io._formats import ImageFile

# Every page is measured up to this many values, a few seconds of decoding. A larger
# stack is sampled evenly, though by no fewer pages than the second number.
_MAX_VALUES = 2**30
_MIN_PAGES = 16
# Reading page after page by number opens a file each time, so the last results stay.
_N_REMEMBERED = 1024
_remembered: dict[Hashable, dict[np.dtype[Any], Exposure]] = {}
_lock = threading.Lock()


def stack_exposure(
    file: ImageFile, read: Callable[[int], Raster], options: Hashable
) -> dict[np.dtype[Any], Exposure]:
    """Return the exposure of a file's pages, for each dtype among them.

    ``read`` returns a page, and ``options`` stands for all that it depends on.
    """
    key = file.identity, options
    exposures = _remembered.get(key)
    if exposures is None:
        exposures = _measure(file, read)
        with _lock:
            _remembered[key] = exposures
            if len(_remembered) > _N_REMEMBERED:
                del _remembered[next(iter(_remembered))]
    return exposures


def _measure(
    file: ImageFile, read: Callable[[int], Raster]
) -> dict[np.dtype[Any], Exposure]:
    from sedge._imaging._exposure import join_exposures, measure_exposure

    n_values = sum(math.prod(shape) for shape in file.decoder.shapes)
    n_affordable = max(file.n_pages * _MAX_VALUES // n_values, _MIN_PAGES)
    pages = np.linspace(0, file.n_pages - 1, min(file.n_pages, n_affordable))
    measured = defaultdict(list)
    for page in np.rint(pages).astype(int):
        raster = last_band_as_alpha(read(page))
        missing = raster.find_missing()
        if missing is None or not missing.all():
            measured[raster.dtype].append(measure_exposure(raster))
    return {dtype: join_exposures(each) for dtype, each in measured.items()}

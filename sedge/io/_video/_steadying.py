"""An exposure for each frame of a video, such that its edges do not flicker.

Levelling each frame alone makes the whole map jump when a lamp comes into view.
Levelling all alike passes on every jump of the camera's own exposure. So a change of
gain that the whole picture shares is followed at once, and any other only slowly.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._checks._raster import Exposure, Raster
from sedge._imaging._exposure import measure_exposure

# A frame's range covers those of the frames within this many seconds, and changes over
# twice as many.
_SECONDS = 4
# Gain is compared in so many cells along each side, which average away the noise of so
# many samples along each of theirs.
_N_CELLS, _SAMPLES_PER_CELL = 24, 4
# Cells outside these shares of white do not follow the gain. Black bars are among them.
_USABLE = (0.02, 0.95)
_MIN_USABLE_CELLS = 30
# Stands for black in logarithms. In 8 bits, it rounds to 0.
_NEARLY_BLACK = 1e-3


class ExposureMeter:
    """Measures the frames of a video in turn, and keeps six numbers of each."""

    def __init__(self) -> None:
        self._exposures: list[Exposure] = []
        self._log_gains: list[float] = []
        self._cells = np.full(_N_CELLS**2, np.nan)
        self._white = 1.0

    def add(self, pixels: NDArray[Any]) -> None:
        """Measure the next frame."""
        self._white = full_scale(pixels.dtype)
        self._exposures.append(measure_exposure(Raster(pixels)))
        cells = _log_cells(pixels, self._white)
        self._log_gains.append(_shared_change(cells - self._cells))
        self._cells = cells

    def steady_exposures(self, frame_rate: float) -> NDArray[np.float64]:
        """Return the fields of an `Exposure` for each frame, as rows."""
        from scipy.ndimage import maximum_filter1d, uniform_filter1d

        darkest, brightest, noise, step, structure = np.transpose(self._exposures)
        gains = np.cumsum(self._log_gains)
        window = 2 * min(round(_SECONDS * frame_rate), len(gains)) + 1

        def smooth(values: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.asarray(uniform_filter1d(values, window))

        def envelope(end: NDArray[np.float64], sign: int) -> NDArray[np.float64]:
            # Each mean is of maxima that count this frame, so no frame is ever clipped.
            at_unit_gain = np.log(end.clip(_NEARLY_BLACK * self._white)) - gains
            widest = sign * smooth(maximum_filter1d(sign * at_unit_gain, window))
            return np.rint(np.exp(np.minimum(widest + gains, np.log(self._white))))

        return np.column_stack(
            [
                envelope(darkest, -1),
                envelope(brightest, 1),
                smooth(noise).clip(0),
                np.full(len(step), np.median(step[step > 0]) if step.any() else 0),
                smooth(maximum_filter1d(structure, window)).clip(0),
            ]
        )


def _log_cells(pixels: NDArray[Any], white: float) -> NDArray[np.float64]:
    """Return the logarithm of the brightness in each cell, or NaN if it is unusable."""
    n_samples = _N_CELLS * _SAMPLES_PER_CELL
    rows, columns = (np.arange(n_samples) * n // n_samples for n in pixels.shape[:2])
    samples = pixels[rows][:, columns].reshape(
        _N_CELLS, _SAMPLES_PER_CELL, _N_CELLS, -1
    )
    cells = samples.sum(axis=1, dtype=float).mean(axis=2).ravel() / _SAMPLES_PER_CELL
    low, high = np.multiply(_USABLE, white)
    return np.log(np.where((low < cells) & (cells < high), cells, np.nan))


def _shared_change(changes: NDArray[np.float64]) -> float:
    """Return the median change if the cells agree on it, and else 0."""
    changes = np.sort(changes[~np.isnan(changes)])
    if len(changes) < _MIN_USABLE_CELLS:
        return 0
    lower, median, upper = changes[np.arange(1, 4) * len(changes) // 4]
    return float(median) if upper - lower < abs(median) else 0

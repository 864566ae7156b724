"""Read a video as upright frames, with the facts that a result should keep."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._raster import Exposure, Raster
from sedge._runtime._parallel import count_threads, with_progress
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS
from sedge.io._picture import turn_upright
from sedge.io._video._decoding import display_matrix, open_decoder, orientation_of
from sedge.io._video._steadying import ExposureMeter

Result = TypeVar("Result")

#: The extensions, in lower case, by which a video is recognised.
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".dv", ".y4m", ".h264", ".hevc"}
)
# What FFmpeg assumes of a stream that states no rate.
_DEFAULT_RATE = Fraction(25)
# Matroska and FLV round times to this many seconds.
_ROUNDING = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Video:
    """A video file, as `read_video` returns it. Each iteration decodes it anew.

    It has a length, and yields each frame as a `sedge.Raster`: upright, RGB or grey,
    over the full range of uint8 or, from deeper files, uint16. Each has an `exposure`
    by which detectors level it without flicker.

    Attributes
    ----------
    path : Path
        The file.
    shape : (int, int)
        The height and width of an upright frame.
    frame_rate : Fraction
        Frames a second, as the file states it. If the rate varies, see `times`.
    pixel_aspect : Fraction
        The width over the height of an upright frame's pixels.
    orientation : int
        How the stored frames are turned upright, from 1 to 8 as in `turn_upright`.
    """

    path: Path
    shape: tuple[int, int]
    frame_rate: Fraction
    pixel_aspect: Fraction
    orientation: int
    _display_matrix: tuple[int, ...] | None = field(kw_only=True)
    #: The seconds in a tick, and the ticks at which frames begin and the last ends.
    _tick: Fraction = field(kw_only=True)
    _ticks: NDArray[np.int64] = field(kw_only=True)
    _exposures: NDArray[np.float64] = field(kw_only=True)

    @property
    def times(self) -> NDArray[np.float64]:
        """The seconds from the first frame to each."""
        return self._ticks[:-1].astype(np.float64) * float(self._tick)

    def __len__(self) -> int:
        return len(self._exposures)

    def __iter__(self) -> Iterator[Raster]:
        n_read = 0
        with open_decoder(self.path, None) as decoder:
            for row, (_, pixels) in zip(
                self._exposures, decoder.frames(), strict=False
            ):
                upright = turn_upright(pixels, self.orientation)
                yield Raster(upright, exposure=Exposure(*row.tolist()))
                n_read += 1
        if n_read < len(self):
            raise ValueError(f"{self.path} has changed since it was opened.")

    def map(
        self, function: Callable[[Raster], Result], *, n_jobs: int | None = None
    ) -> Iterator[Result]:
        """Apply a function to several frames at once, and yield its results in order.

        Parameters
        ----------
        function : callable
            Takes a frame, as a detector's ``detect`` does. It runs on threads.
        n_jobs : int, optional
            Number of threads. No more frames are held than these need.

        Yields
        ------
        object
            What the function returns for each frame.
        """
        n_threads = count_threads(n_jobs)
        if n_threads == 1:
            yield from map(function, self)
            return
        waiting: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(n_threads) as pool:
            for frame in self:
                waiting.append(pool.submit(function, frame))
                # One spare frame keeps the threads busy while a result is written.
                if len(waiting) > n_threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def __repr__(self) -> str:
        return f"<Video of {len(self):,} frames of shape {self.shape}: {self.path}>"


def read_video(
    path: PathLike, *, max_pixels: float | None = MAX_PIXELS, verbose: bool = False
) -> Video:
    """Open a video, to go through its frames in bounded memory.

    The file is decoded once here, to check it and to measure its frames' times and
    exposure. It needs the ``video`` extra.

    Parameters
    ----------
    path : str or path-like
        A local file, such as MP4, QuickTime, Matroska, WebM, AVI or MPEG.
    max_pixels : int or None, default=250_000_000
        Refuse frames of more pixels.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Video
        An iterable of frames. Interlaced ones are deinterlaced, and all have the size
        of the first. Sound and transparency are left out.

    See Also
    --------
    write_video : Write a result for each frame.
    """
    path, meter = Path(path), ExposureMeter()
    stamps: list[int | None] = []
    with open_decoder(path, max_pixels) as decoder:
        stream = decoder.stream
        rate = _as_fraction(stream.guessed_rate or stream.average_rate or _DEFAULT_RATE)
        aspect = _as_fraction(stream.sample_aspect_ratio or 1)
        tick = _as_fraction(stream.time_base)
        title = "Measuring" if verbose else None
        for frame, pixels in with_progress(
            decoder.frames(), title, stream.frames or None
        ):
            if not stamps:
                matrix = display_matrix(frame)
            stamps.append(frame.best_effort_timestamp)
            meter.add(pixels)
    # Deinterlacing halves a frame's own tick. Its duration follows, but not its stamp.
    last_duration = (frame.duration or 0) * _as_fraction(frame.time_base or tick) / tick
    tick, ticks = _choose_clock(stamps, float(last_duration), tick, rate)

    orientation = orientation_of(matrix)
    height, width = turn_upright(pixels, orientation).shape[:2]
    mean_rate = len(stamps) / float(int(ticks[-1]) * tick)
    return Video(
        path,
        (height, width),
        rate,
        1 / aspect if orientation >= 5 else aspect,
        orientation,
        _display_matrix=matrix,
        _tick=tick,
        _ticks=ticks,
        _exposures=meter.steady_exposures(mean_rate),
    )


def _as_fraction(ratio: Any) -> Fraction:
    """Convert PyAV's own kind of ratio, which lacks some of a Fraction's arithmetic."""
    return Fraction(ratio.numerator, ratio.denominator)


def _choose_clock(
    stamps: list[int | None], last_duration: float, tick: Fraction, rate: Fraction
) -> tuple[Fraction, NDArray[np.int64]]:
    """Return a tick, and rising times from 0 for the frames and the end of the last."""
    durations = np.append(np.diff(np.array(stamps, float)), last_duration)
    # A bare stream has no times, and those of a spliced one may jump back.
    durations[~(durations > 0)] = max(float(1 / (rate * tick)), 1)
    ticks = np.append(0, durations.cumsum())

    # If all frames begin on the beat of the stated rate, that is the clock.
    beats = ticks * float(tick * rate)
    whole = np.rint(beats).astype(np.int64)
    whole[-1] = max(whole[-1], whole[-2] + 1)
    is_on_beat = np.abs(beats - whole)[:-1].max() <= _ROUNDING * rate
    if is_on_beat and np.diff(whole).all():
        return 1 / rate, whole
    return tick, np.floor(ticks).astype(np.int64)

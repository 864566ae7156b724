"""From a video file to arrays, one frame at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._extras import import_extra

# FFmpeg goes by a file's content, and some of its formats are lists of other files or
# of addresses. These hold their own frames.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,mxf,dv,yuv4mpegpipe"
_BARE_STREAMS = "h264,hevc,m4v"
# The containers whose header states their duration. The others' is an estimate.
_WITH_DURATION = ("mov", "matroska", "avi")
# The seconds by which a whole file may fall short of it, as its last frame may have no
# duration of its own.
_DURATION_SLACK = 0.25
_SALVAGE = "To keep what can be read, run `ffmpeg -i FILE whole.mp4`."

# The EXIF orientations, by whether the display matrix swaps the axes, and then
# reverses the rows and the columns.
_ORIENTATIONS = [[[1, 2], [4, 3]], [[5, 6], [8, 7]]]


class VideoDecoder:
    """The main video stream of an open file."""

    def __init__(self, path: Path, container: Any, max_pixels: float | None) -> None:
        self._path, self._container, self._max_pixels = path, container, max_pixels
        self._av = import_extra("av", "video")
        self.stream = container.streams.best("video")
        if self.stream is None:
            raise ValueError(f"Cannot read {path}: it holds no video.")
        if self.stream.codec_context is None:
            raise ValueError(
                f"Cannot read {path}: PyAV has no decoder for its codec. Export it as "
                "H.264."
            )
        self._check_size(self.stream.codec_context)
        self.stream.codec_context.thread_type = "AUTO"
        self._converter = self._av.video.reformatter.VideoReformatter()

    def frames(self) -> Iterator[tuple[Any, NDArray[Any]]]:
        """Yield PyAV's frames with their pixels, in the first one's size and type."""
        frames = self._decode()
        first = next(frames, None)
        if first is None:
            raise ValueError(
                f"Cannot read {self._path}: no frame of it can be decoded."
            )
        layout = {
            "width": first.width,
            "height": first.height,
            "format": _choose_format(first.format),
            "dst_color_range": "JPEG",  # PyAV's name for the full range
            "threads": 1,
        }
        frames = chain([first], frames)
        if first.interlaced_frame:
            frames = self._deinterlace(frames, first)
        for frame in frames:
            yield frame, self._converter.reformat(frame, **layout).to_ndarray()

    def _decode(self) -> Iterator[Any]:
        has_begun, end = False, 0.0
        # The duration is that of the longest stream, so all are followed.
        for packet in self._container.demux():
            if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, (start + (packet.duration or 0)) * packet.time_base)
            if packet.stream is not self.stream:
                continue
            try:
                frames = packet.decode()
            except self._av.InvalidDataError:
                # A capture of a broadcast may begin between two key frames.
                if not has_begun:
                    continue
                raise ValueError(
                    f"Cannot read {self._path}: it is damaged near {float(end):.1f} s. "
                    f"{_SALVAGE}"
                ) from None
            for frame in frames:
                has_begun = True
                self._check_size(frame)
                yield frame
        self._check_whole(float(end))

    def _deinterlace(self, frames: Iterator[Any], first: Any) -> Iterator[Any]:
        """Rebuild each frame from one field, or every moving edge would be a comb."""
        graph = self._av.filter.Graph()
        time_base = self.stream.time_base
        source = graph.add_buffer(
            None, first.width, first.height, first.format, time_base=time_base
        )
        yadif = graph.add("yadif", "deint=interlaced")
        graph.link_nodes(source, yadif, graph.add("buffersink")).configure()
        for frame in chain(frames, [None]):
            graph.push(frame)
            # The filter answers a frame late, and at the end with all that it holds.
            with suppress(self._av.BlockingIOError, self._av.EOFError):
                while True:
                    yield graph.pull()

    def _check_size(self, picture: Any) -> None:
        limit = self._max_pixels
        if limit is not None and picture.width * picture.height > limit:
            raise ValueError(
                f"Cannot read {self._path}: its frames have {picture.height} x "
                f"{picture.width} pixels, and the limit is {limit:,.0f}. To read it, "
                "raise max_pixels (--max-pixels)."
            )

    def _check_whole(self, end: float) -> None:
        name = self._container.format.name
        stated = (self._container.duration or 0) / self._av.time_base
        if name == "avi":  # FFmpeg shrinks its duration to the bytes that are there
            stated = float(self.stream.frames * self.stream.time_base)
        if name.startswith(_WITH_DURATION) and end < stated - _DURATION_SLACK:
            raise ValueError(
                f"Cannot read {self._path}: it is cut short, at {end:.1f} of "
                f"{stated:.1f} s. {_SALVAGE}"
            )


@contextmanager
def open_decoder(path: Path, max_pixels: float | None) -> Iterator[VideoDecoder]:
    """Open a local file, and make FFmpeg's errors in the block name it."""
    av = import_extra("av", "video")
    options = {
        "format_whitelist": f"{_CONTAINERS},{_BARE_STREAMS}",
        "fflags": "-genpts",  # PyAV's guesses of missing times are out of order in AVI
    }
    # Before version 19, PyAV refuses a file whose title is not in UTF-8 unless told.
    lenient = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    path.open("rb").close()  # for Python's own errors about the file
    try:
        # The prefix keeps FFmpeg from taking "rtp:1.mp4" for an address.
        with av.open(f"file:{path}", container_options=options, **lenient) as container:
            yield VideoDecoder(path, container, max_pixels)
    except av.FFmpegError as error:
        raise ValueError(
            f"Cannot read {path}: it is damaged, or is no video ({error.strerror})."
        ) from error


def display_matrix(frame: Any) -> tuple[int, ...] | None:
    """Return the nine numbers by which a player turns a frame, if it has them."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else tuple(np.frombuffer(data, np.int32).tolist())


def orientation_of(matrix: tuple[int, ...] | None) -> int:
    """Return the EXIF orientation that is nearest to a display matrix."""
    if matrix is None:
        return 1
    # A stored (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = matrix[:5]
    is_swapped = abs(b) > abs(a)
    of_rows, of_columns = (b, c) if is_swapped else (d, a)
    return _ORIENTATIONS[is_swapped][of_rows < 0][of_columns < 0]


def _choose_format(stored: Any) -> str:
    """Name the format of the arrays: grey stays grey, and over 8 bits become 16."""
    is_deep = stored.components[0].bits > 8
    if stored.name.startswith(("gray", "ya", "mono")):
        return "gray16le" if is_deep else "gray"
    return "rgb48le" if is_deep else "rgb24"

"""Write a result for each frame of a video, with its times and geometry."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import from_tensor
from sedge._runtime._extras import import_extra
from sedge._storage._atomic import PathLike, atomic_write
from sedge.io._picture import turn_upright
from sedge.io._video._reading import Video
from sedge.io._write import check_suffix, quantise


class _Format(NamedTuple):
    codec: str
    options: dict[str, str]
    #: Whether players turn its frames as a tag says. Otherwise they are stored upright.
    has_rotation: bool = False


# The next preset doubles the time of encoding to save an eighth of the bytes, and a
# varying quantiser adds a quarter. With this fixed one, the mean error is under 0.01.
_H264 = "libx264", {"preset": "ultrafast", "qp": "24"}
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "18"}
_LOSSLESS = ".mkv"
_FORMATS = {
    ".mp4": _Format(*_H264, has_rotation=True),
    ".mov": _Format(*_H264, has_rotation=True),
    ".avi": _Format(*_H264),
    ".webm": _Format(*_VP9),
    _LOSSLESS: _Format("ffv1", {"level": "3"}),
}
#: The extensions of the videos that can be written.
VIDEO_OUTPUT_SUFFIXES = tuple(_FORMATS)

# FFmpeg's names, by the number of axes and the bits: for an array, and for FFV1.
_OF_ARRAY = {(2, 8): "gray", (2, 16): "gray16le", (3, 8): "rgb24", (3, 16): "rgb48le"}
_OF_FFV1 = {**_OF_ARRAY, (3, 8): "bgr0", (3, 16): "gbrp16le"}
# FFmpeg's numbers for the two ranges of values, and for HD's colour matrix.
_LIMITED_RANGE, _FULL_RANGE, _BT709 = 1, 2, 1
# The orientations that undo each other. Every other undoes itself.
_INVERSES = {6: 8, 8: 6}


def check_video_output(path: PathLike, *, bits: int | None = None) -> None:
    """Raise unless `write_video` can make such a file, before any work is spent.

    Parameters
    ----------
    path : str or path-like
        The file, of which only the extension counts.
    bits : {8, 16}, optional
        As for `write_video`.
    """
    suffix = check_suffix(path, VIDEO_OUTPUT_SUFFIXES)
    if bits not in (None, 8) and (bits, suffix) != (16, _LOSSLESS):
        raise ValueError(
            f"Cannot write {path} with {bits} bits. Videos hold 8, or as {_LOSSLESS} "
            "16. For floats, write a stack as .tif."
        )
    import_extra("av", "video")


def write_video(
    path: PathLike, frames: Iterable[ArrayLike], *, like: Video, bits: int | None = None
) -> None:
    """Write an edge map or a picture for each frame of a video, one at a time.

    The file is written whole or not at all. It needs the ``video`` extra.

    Parameters
    ----------
    path : str or path-like
        A .mp4, .mov or .avi file (H.264), a .webm file (VP9), or a .mkv file (FFV1),
        which alone is lossless.
    frames : iterable of array-like of shape (H, W) or (H, W, 3)
        Upright, and as many as `like` has: floats in [0, 1], booleans, uint8 or uint16.
        All have one shape, which need not be that of `like`.
    like : Video
        The source, whose times, rotation and pixel aspect are kept. .mp4 and .mov keep
        the rotation as a tag, and the others store upright frames. .webm stretches
        pixels to squares, and .mkv warns that it cannot state their shape.
    bits : {8, 16}, optional
        The bit depth, 8 by default. Only .mkv holds 16.

    Examples
    --------
    >>> import sedge
    >>> detector = sedge.load_pretrained()
    >>> video = sedge.io.read_video("clip.mp4")  # doctest: +SKIP
    >>> maps = video.map(detector.detect, n_jobs=-1)  # doctest: +SKIP
    >>> sedge.io.write_video("edges.mp4", maps, like=video)  # doctest: +SKIP
    """
    check_video_output(path, bits=bits)
    suffix = Path(path).suffix.lower()
    _check_source(like, suffix)
    av = import_extra("av", "video")
    with atomic_write(path) as partial:
        try:
            # The prefix keeps FFmpeg from taking "rtp:edges.mp4" for an address.
            with av.open(f"file:{partial}", "w") as container:
                encoder = None
                for index, pixels in enumerate(_checked(frames, len(like), bits or 8)):
                    encoder = encoder or _Encoder(container, suffix, pixels, like)
                    encoder.write(index, pixels)
                container.mux(container.streams[0].encode())
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise OSError(error.errno, error.strerror) from error
            raise ValueError(f"Cannot write {path}: {error.strerror}.") from error


def _check_source(like: Video, suffix: str) -> None:
    if not isinstance(like, Video):
        raise TypeError(
            f"like must be a Video from read_video, got {type(like).__name__}."
        )
    if suffix == ".avi" and like._tick != 1 / like.frame_rate:
        raise ValueError(
            f"The frame rate of {like.path} varies, which AVI cannot hold. Write .mp4."
        )


def _checked(
    frames: Iterable[ArrayLike], n_frames: int, bits: int
) -> Iterator[NDArray[Any]]:
    """Yield exactly `n_frames` arrays of one shape, as unsigned integers."""
    shape, count = None, 0
    for count, frame in enumerate(frames, 1):
        if count > n_frames:
            break
        name, values = f"frames[{count - 1}]", np.asarray(from_tensor(frame))
        if values.ndim < 2 or values.shape[2:] not in ((), (3,)) or not values.size:
            raise ValueError(
                f"{name} must have shape (H, W) or (H, W, 3), got {values.shape}."
            )
        if values.shape != (shape := shape or values.shape):
            raise ValueError(f"{name} has shape {values.shape}, but the first {shape}.")
        yield quantise(values, bits, name)
    if count != n_frames:
        raise ValueError(
            f"like has {n_frames} frames, but frames has "
            f"{'more' if count > n_frames else count}. Give one for each."
        )


class _Encoder:
    """Adds a stream to a container, for frames such as the first."""

    def __init__(
        self, container: Any, suffix: str, first: NDArray[Any], like: Video
    ) -> None:
        self._av = import_extra("av", "video")
        self._container, self._like = container, like
        self._converter = self._av.video.reformatter.VideoReformatter()
        codec, options, has_rotation = _FORMATS[suffix]
        self._stream = container.add_stream(
            codec, like.frame_rate, options, time_base=like._tick
        )
        self._codec = self._stream.codec_context
        self._codec.thread_type = "AUTO"
        self._turn = 1
        if has_rotation:
            self._stream.set_display_matrix(like._display_matrix)
            self._turn = _INVERSES.get(like.orientation, like.orientation)
        self._set_size(suffix, *turn_upright(first, self._turn).shape[:2])
        self._set_colours(suffix, (first.ndim, 8 * first.itemsize))

    def _set_size(self, suffix: str, height: int, width: int) -> None:
        aspect = self._like.pixel_aspect ** (-1 if self._turn >= 5 else 1)
        # H.264 states the shape of its pixels. PyAV has no way to in Matroska's header.
        if aspect != 1 and suffix == ".webm":
            width = max(round(width * aspect), 1)
        elif aspect != 1 and suffix == _LOSSLESS:
            warnings.warn(
                f"The pixels of {self._like.path} have an aspect of {aspect}, and "
                f"players will show those of {_LOSSLESS} square. To view, write .mp4.",
                stacklevel=4,
            )
        elif aspect != 1:
            self._codec.sample_aspect_ratio = aspect
        self._codec.height, self._codec.width = height, width

    def _set_colours(self, suffix: str, kind: tuple[int, int]) -> None:
        codec = self._codec
        self._array_format = _OF_ARRAY[kind]
        self._conversion: dict[str, Any] = {"width": codec.width, "threads": 1}
        if suffix == _LOSSLESS:
            codec.pix_fmt, codec.color_range = _OF_FFV1[kind], _FULL_RANGE
        else:
            # All players take 4:2:0 in the limited range, where H.264 has no odd sizes.
            is_odd = suffix != ".webm" and (codec.height % 2 or codec.width % 2)
            codec.pix_fmt = "yuv444p" if is_odd else "yuv420p"
            codec.color_range, codec.colorspace = _LIMITED_RANGE, _BT709
            self._conversion["dst_color_range"] = _LIMITED_RANGE
            self._conversion["dst_colorspace"] = "ITU709"
        self._conversion["format"] = codec.pix_fmt

    def write(self, index: int, pixels: NDArray[Any]) -> None:
        """Encode the frame at an index."""
        stored = np.ascontiguousarray(turn_upright(pixels, self._turn))
        if stored.ndim == 2 and self._codec.color_range == _LIMITED_RANGE:
            frame = self._grey_frame(stored)
        else:
            frame = self._av.VideoFrame.from_ndarray(stored, self._array_format)
        frame = self._converter.reformat(frame, **self._conversion)
        start, end = self._like._ticks[index : index + 2].tolist()
        frame.pts, frame.duration = start, end - start
        frame.time_base = self._like._tick
        self._container.mux(self._stream.encode(frame))

    def _grey_frame(self, shades: NDArray[np.uint8]) -> Any:
        """Fill the planes, since FFmpeg's own conversion is slower and tints grey."""
        height, width = shades.shape
        frame = self._av.VideoFrame(width, height, self._codec.pix_fmt)
        frame.color_range, frame.colorspace = _LIMITED_RANGE, _BT709
        luma, *chromas = (
            np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
            for plane in frame.planes
        )
        # The limited range has black at 16 and white at 235.
        luma[:height, :width] = (shades.astype(np.uint16) * 219 + 127) // 255 + 16
        for chroma in chromas:
            chroma.fill(128)
        return frame

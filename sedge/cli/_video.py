"""The part of `sedge detect` that turns a video into a video or a stack."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

import sedge
from sedge import io
from sedge.cli._batch import Task, Writing
from sedge.cli._console import progress_bar
from sedge.cli._inputs import apply_options

# The options that describe image files, and have no meaning for a video.
_IMAGE_OPTIONS = (
    *("bands", "depth", "as_stored", "nodata"),
    *("background", "alpha", "axes", "variable"),
)


def check_video_task(task: Task, args: argparse.Namespace) -> None:
    """Refuse options that would be ignored, and an output that cannot be written."""
    given = [name for name in _IMAGE_OPTIONS if getattr(args, name) not in (None, [])]
    if given:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise ValueError(f"{task.source} is a video. Leave out {flags}.")
    if not _is_stack(task):
        io.check_video_output(task.target, bits=args.bits)


def detect_video(
    task: Task,
    writing: Writing,
    args: argparse.Namespace,
    detect: Callable[[sedge.Raster], NDArray[Any]],
    share_threads: Callable[[int], int],
) -> None:
    """Write the map of each frame.

    `share_threads` takes the pixels of a frame, and returns how many to detect at once.
    """
    is_shown = not args.quiet and sys.stderr.isatty()
    video = io.read_video(task.source, max_pixels=args.max_pixels, verbose=is_shown)
    height, width = video.shape
    maps = video.map(
        lambda frame: detect(apply_options(frame, args)),
        n_jobs=share_threads(height * width),
    )
    bar = progress_bar(maps, len(video), "frame", args.quiet)
    with writing(task.target) as path, bar as maps:
        if _is_stack(task):
            io.write_pages(path, maps, n_pages=len(video), bits=args.bits or 32)
        else:
            io.write_video(path, maps, like=video, bits=args.bits)


def _is_stack(task: Task) -> bool:
    return task.target.suffix.lower() in io.TIFF_SUFFIXES

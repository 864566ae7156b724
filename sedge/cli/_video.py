"""The part of `sedge detect` that turns a video into a video or a stack."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

import sedge
from sedge import io
from sedge.cli._batch import Task, Writing, max_pixels_side_by_side
from sedge.cli._console import progress_bar
from sedge.cli._inputs import apply_options
from sedge.cli._models import set_everywhere
from sedge.cli._options import refuse_given

if TYPE_CHECKING:
    from sedge.detectors import BaseEdgeDetector

# The options that describe image files, and have no meaning for a video.
_IMAGE_OPTIONS = (
    *("bands", "depth", "as_stored", "nodata"),
    *("background", "alpha", "axes", "variable"),
)


def check_video_task(task: Task, args: argparse.Namespace) -> None:
    """Refuse options that would be ignored, and an output that cannot be written."""
    refuse_given(args, _IMAGE_OPTIONS, f"{task.source} is a video")
    if not _is_stack(task):
        io.check_video_output(task.target, bits=args.bits)


def detect_video(
    task: Task,
    writing: Writing,
    args: argparse.Namespace,
    detector: BaseEdgeDetector,
    detect: Callable[[sedge.Raster], NDArray[Any]],
    n_jobs: int,
) -> None:
    """Write the map of each frame. `detect` calls `detector`, which has all threads."""
    is_shown = not args.quiet and sys.stderr.isatty()
    video = io.read_video(task.source, max_pixels=args.max_pixels, verbose=is_shown)

    # Whole frames keep the threads busier than the tiles of one do.
    limit = max_pixels_side_by_side(is_tiled=detector.traits.footprint is not None)
    n_frames = n_jobs if math.prod(video.shape) <= limit else 1
    results = video.map(
        lambda frame: detect(apply_options(frame, args)), n_jobs=n_frames
    )
    bar = progress_bar(results, len(video), "frame", args.quiet)
    set_everywhere(detector, "n_jobs", n_jobs // n_frames)
    try:
        with writing(task.target) as path, bar as maps:
            if _is_stack(task):
                io.write_pages(path, maps, n_pages=len(video), bits=args.bits or 32)
            else:
                io.write_video(path, maps, like=video, bits=args.bits)
    finally:
        set_everywhere(detector, "n_jobs", n_jobs)


def _is_stack(task: Task) -> bool:
    return task.target.suffix.lower() in io.TIFF_SUFFIXES

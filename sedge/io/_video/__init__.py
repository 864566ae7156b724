"""Video, through PyAV."""

from sedge.io._video._reading import VIDEO_SUFFIXES, Video, read_video
from sedge.io._video._writing import (
    VIDEO_OUTPUT_SUFFIXES,
    check_video_output,
    write_video,
)

__all__ = [
    "VIDEO_OUTPUT_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Video",
    "check_video_output",
    "read_video",
    "write_video",
]

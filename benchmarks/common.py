"""Timing, memory and peers, shared by the benchmarks."""

import argparse
import statistics
import time
import tracemalloc
from pathlib import Path

import numpy as np


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="folder that holds BSDS500 and others"
    )
    parser.add_argument(
        "--opencv-model", type=Path, help="a structured forest in OpenCV's format"
    )
    return parser


def seconds(function, *args, repeats=3):
    """Return the median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seconds_per_image(function, images, repeats=3):
    """Return the mean time per image, after one call to warm up."""
    function(images[0])
    return statistics.mean(seconds(function, im, repeats=repeats) for im in images)


def peak_megabytes(function, *args):
    """Return the most that a call allocates through Python and NumPy at one time."""
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def opencv_detector(model_path):
    """Load OpenCV's structured forest, on one thread."""
    import cv2

    cv2.setNumThreads(1)
    return cv2.ximgproc.createStructuredEdgeDetection(str(model_path))


def opencv_seconds(model_path, images, repeats=3):
    """Return OpenCV's time: that of detectEdges per uint8 image, on one thread."""
    floats = [image / np.float32(255) for image in images]
    return seconds_per_image(opencv_detector(model_path).detectEdges, floats, repeats)


def print_table(header, rows):
    """Print a Markdown table."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)

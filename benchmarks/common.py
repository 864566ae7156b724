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


def timing_photographs(data, count=20):
    """Return photographs of COCO, to which nothing is tuned, at BSDS500's size."""
    from PIL import Image

    paths = sorted((data / "coco" / "images").glob("*.jpg"))
    if not paths:
        raise SystemExit(f"Timing needs COCO's photographs in {data}/coco/images.")
    photographs = []
    for path in paths[:: max(len(paths) // count, 1)][:count]:
        with Image.open(path) as image:
            size = (481, 321) if image.width >= image.height else (321, 481)
            photographs.append(np.array(image.convert("RGB").resize(size)))
    return photographs


def seconds(function, *args, repeats=3):
    """Return the median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seconds_per_image(function, images, repeats=3):
    """Return the mean time per image, after one call to warm up.

    Each repeat is a pass over all images, so that none finds its own data in the cache.
    """
    function(images[0])
    passes = [
        [seconds(function, im, repeats=1) for im in images] for _ in range(repeats)
    ]
    return float(np.median(passes, axis=0).mean())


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

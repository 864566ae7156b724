"""`sedge demo`: a photograph beside its edges."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np

from sedge.cli._batch import refuse_overwriting
from sedge.cli._console import say
from sedge.cli._options import add_model_arguments, load_detector
from sedge.io import write_image
from sedge.io._write import IMAGE_SUFFIXES, check_suffix, quantise

_GAP = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge demo`."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("sedge-demo.png"),
        metavar="OUT",
        help="the picture to write (default: %(default)s)",
    )
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Write NASA's portrait of Eileen Collins, from scikit-image, and its edges."""
    check_suffix(args.output, IMAGE_SUFFIXES)
    refuse_overwriting([args.output], [Path(args.model)])
    from skimage.data import astronaut

    detector = load_detector(args)
    photograph = astronaut()
    start = time.perf_counter()
    edges = detector.detect(photograph)
    seconds = time.perf_counter() - start
    height, width = edges.shape
    picture = np.full((height, 2 * width + _GAP, 3), 255, np.uint8)
    picture[:, :width] = photograph
    picture[:, -width:] = quantise(1 - edges, 8, "edges")[..., None]
    args.output.parent.mkdir(parents=True, exist_ok=True)
    write_image(args.output, picture)
    say(f"Found the edges of {width} x {height} pixels in {seconds * 1000:.0f} ms.")
    say(f"Wrote {args.output}. For your own: sedge detect photo.jpg -o edges.png")
    return 0

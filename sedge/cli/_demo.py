"""`sedge demo`: a photograph beside its edges."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np

from sedge import io
from sedge.cli._console import say
from sedge.cli._models import add_model_arguments, load_detector, model_file
from sedge.cli._outputs import Outputs, add_overwrite_argument

# The white columns between the two halves.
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
    add_overwrite_argument(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Write NASA's portrait of Eileen Collins, from scikit-image, and its edges."""
    io.check_output(args.output)
    outputs = Outputs("demo", overwrite=args.overwrite)
    outputs.claim([args.output], inputs=filter(None, [model_file(args)]))
    from skimage.data import astronaut

    detector = load_detector(args)
    photograph = astronaut()
    start = time.perf_counter()
    edges = detector.detect(photograph)
    seconds = time.perf_counter() - start
    height, width = edges.shape
    picture = np.full((height, 2 * width + _GAP, 3), 255, np.uint8)
    picture[:, :width] = photograph
    picture[:, -width:] = np.rint(255 * (1 - edges))[..., np.newaxis]
    with outputs.writing(args.output) as path:
        io.write_image(path, picture)
    say(f"Found the edges of {width} x {height} pixels in {seconds * 1000:.0f} ms.")
    say(f"Wrote {args.output}. For your own: sedge detect photo.jpg -o edges.png")
    return 0

"""Choose a subcommand, and turn its errors into one line and an exit status."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from sedge import __version__
from sedge.cli._console import describe_error, say, show_warning

# Each is the module `_<name>`, with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "demo": "write a picture of a photograph beside its edges",
    "detect": "find the edges of images, folders and stacks",
    "train": "train a detector on your own labelled images",
    "evaluate": "score edge maps or segmentations against ground truth",
    "segment": "divide images into regions",
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after ``sedge``; by default those of the process.

    Returns
    -------
    int
        0 on success, 1 if any file or step failed, 130 after Ctrl-C. Wrong usage
        exits with 2.
    """
    words = [os.fspath(word) for word in (sys.argv[1:] if argv is None else argv)]
    # tifffile logs every oddity of a file that it goes on to read correctly.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            return _run(_make_parser(words).parse_args(words))
    except KeyboardInterrupt:
        say("sedge: interrupted")
        return _INTERRUPTED


def _make_parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sedge",
        description="Find edges and regions in images, train detectors and score them.",
        epilog="Run `sedge COMMAND --help` for a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"sedge {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}."
        )
        if name in words[:1]:  # import only the command that runs
            module = importlib.import_module(f"._{name}", __package__)
            module.add_arguments(command)
            command.add_argument(
                "--traceback", action="store_true", help="show where an error arose"
            )
            command.set_defaults(run=module.run)
    return parser


def _run(args: argparse.Namespace) -> int:
    try:
        return int(args.run(args))
    except (ValueError, TypeError, OSError, MemoryError) as error:
        if args.traceback:
            raise
        say(f"sedge: error: {describe_error(error)}")
        return 1

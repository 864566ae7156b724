"""Choose a subcommand, and turn its errors into one line and an exit status."""

from __future__ import annotations

import argparse
import importlib
import io
import logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

from sedge import __version__
from sedge.cli._console import describe_error, say, show_warning
from sedge.cli._paths import expand_home, expand_wildcards, move_spacing_last

# Each is the module `_<name>`, with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "demo": "write a picture of a photograph beside its edges",
    "detect": "find the edges of images, folders, stacks and videos",
    "train": "train a detector or a pixel classifier on your own labelled images",
    "evaluate": "score edge maps or segmentations against ground truth",
    "segment": "divide images into regions, or find and measure objects",
    "trace": "measure the length, width and branches of cracks, vessels or roots",
    "classify": "give each pixel a class, by a model of your own",
}
# Shells report a program that a signal stopped as this plus the signal's number.
_SIGNAL_STATUS = 128


class _Terminated(BaseException):
    """The process was asked to end. Like Ctrl-C, this passes every other handler."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after ``sedge``; by default those of the process.

    Returns
    -------
    int
        0 on success, 1 if any file or step failed, 130 after Ctrl-C and 143 after
        SIGTERM. Wrong usage exits with 2.
    """
    words = [os.fspath(word) for word in (sys.argv[1:] if argv is None else argv)]
    # tifffile logs every oddity of a file that it goes on to read correctly.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    # Redirected output may have an encoding, such as Windows' 1252, that lacks a name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _raising_on_termination():
            warnings.showwarning = show_warning
            return _run(_parse(words))
    except KeyboardInterrupt:
        say("sedge: interrupted")
        return _SIGNAL_STATUS + signal.SIGINT
    except _Terminated as stop:
        say("sedge: terminated")
        return _SIGNAL_STATUS + int(stop.args[0])


@contextmanager
def _raising_on_termination() -> Iterator[None]:
    """Turn `kill` and a closed terminal into an exception, so that files are tidied."""

    def terminate(number: int, frame: FrameType | None) -> None:
        raise _Terminated(number)

    # Only the main thread may set handlers. What nohup or a caller has set stays.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in signal.Signals
        if is_main
        and number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in numbers:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    values = [_as_value(expand_home(word)) for word in words]
    args = _make_parser(words).parse_args(move_spacing_last(values))
    expand_wildcards(args)
    return args


def _as_value(word: str) -> str:
    """Put a space before a number such as -3.4e38, or argparse sees an option in it."""
    return f" {word}" if re.fullmatch(r"-([\d.]+[eE][-+]?\d+|inf)", word) else word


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
            command.set_defaults(command=name, run=module.run)
    return parser


def _run(args: argparse.Namespace) -> int:
    try:
        return int(args.run(args))
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        if args.traceback:
            raise
        say(f"sedge: error: {describe_error(error)}")
        return 1

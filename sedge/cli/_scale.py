"""The size of a pixel, and the tables of measurements that depend on it."""

from __future__ import annotations

import argparse
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge import io
from sedge.cli._batch import Task

Table = dict[str, NDArray[Any]]


def add_scale_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `scaled_header` reads."""
    parser.add_argument(
        "--spacing",
        type=_size,
        nargs="+",
        metavar="SIZE",
        help="the size of a pixel, in place of the file's: one number, or Y X, or "
        "for a volume Z Y X",
    )
    parser.add_argument("--unit", help="the unit of --spacing, such as um or mm")


def _size(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text} is neither a size, such as 0.5, nor a file. A unit goes in --unit"
        ) from None


def check_scale_arguments(args: argparse.Namespace) -> None:
    """Refuse once what would otherwise fail for every file."""
    if args.spacing is None and args.unit is not None:
        raise ValueError("--unit is that of --spacing. Give both.")
    if not all(0 < size < math.inf for size in args.spacing or ()):
        raise ValueError("--spacing takes sizes above 0.")


def scaled_header(
    task: Task, args: argparse.Namespace, *, is_volume: bool = False
) -> io.Header:
    """Return the header of a task's source, with the sizes that the options give."""
    # A file without one could not be read, and this says why.
    header = task.header or io.read_header(
        task.source, axes=args.axes, variable=args.variable
    )
    if args.spacing is None:
        return header
    if len(args.spacing) not in (1, 3 if is_volume else 2):
        wanted = "a volume, so give Z Y X" if is_volume else "an image, so give Y X"
        raise ValueError(f"it is read as {wanted} or one size to --spacing.")
    *_, height, width = sizes = np.resize(args.spacing, 3 if is_volume else 2).tolist()
    depth = sizes[0] if is_volume else None
    return replace(header, pixel_size=(height, width), z_spacing=depth, unit=args.unit)


def join_tables(tables: list[Table], task: Task, part_name: str) -> dict[str, Any]:
    """Put the tables of a file's pages below one another, saying whose each row is."""
    joined: dict[str, Any] = {"image": task.source.name}
    counts = [len(table["unit"]) for table in tables]
    if len(tables) > 1:
        joined[part_name] = np.repeat(np.arange(len(tables)), counts)
    # Pages with different bands have different columns.
    for name in dict.fromkeys(name for table in tables for name in table):
        pairs = zip(tables, counts, strict=True)
        parts = [table.get(name, np.full(n, np.nan)) for table, n in pairs]
        joined[name] = np.concatenate(parts)
    return joined

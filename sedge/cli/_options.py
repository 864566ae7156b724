"""Options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sedge.io import MAX_PIXELS


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `n_jobs`, `max_pixels` and `quiet`."""
    parser.add_argument(
        "-j",
        "--jobs",
        dest="n_jobs",
        type=_n_jobs,
        default=-1,
        metavar="N",
        help="number of threads (default: one per core)",
    )
    parser.add_argument(
        "--max-pixels",
        type=whole_number(1),
        default=MAX_PIXELS,
        metavar="N",
        help=f"refuse larger images before decoding them (default: {MAX_PIXELS:,})",
    )
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="show no progress, only problems"
    )


def add_label_arguments(
    parser: argparse.ArgumentParser, *, classes: bool = False
) -> None:
    """Add `kind`, `unlabelled` and `label_suffix`, as `load_folder` takes them."""
    kinds = ["auto", "regions", "boundaries"]
    about_classes = ""
    if classes:
        kinds += ["classes", "objects", "scribbles"]
        about_classes = (
            "; classes trains a model for `sedge classify`, and the last two go with "
            "--objects"
        )
    parser.add_argument(
        "--kind",
        choices=kinds,
        default="auto",
        help="whether the labels fill regions or draw outlines (default: tell from "
        f"each file, and stop if it is unclear){about_classes}",
    )
    parser.add_argument(
        "--unlabelled",
        type=_unlabelled,
        metavar="VALUE",
        help="what marks areas to leave out: a number, R,G,B or 'transparent'; 'none' "
        "overrules what a file itself leaves out",
    )
    parser.add_argument(
        "--label-suffix",
        metavar="TEXT",
        help="how the names of label files end, such as _mask; with it, they may "
        "share the folder of the images",
    )


def add_band_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `as_stored` and the options that `band_folders` reads."""
    parser.add_argument(
        "--bands",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="further bands, in files named like the images; may be repeated",
    )
    parser.add_argument(
        "--depth",
        type=Path,
        metavar="FOLDER",
        help="a last band of depth, in which 0 and NaN are holes",
    )
    parser.add_argument(
        "--as-stored",
        action=argparse.BooleanOptionalAction,
        help="whether other files match a photograph's stored pixels, before its EXIF "
        "rotation (default: tell from their sizes)",
    )


def add_nodata_argument(parser: Any) -> None:
    """Add `nodata`, as `sedge.datasets.load_folder` takes it, to a parser or group."""
    parser.add_argument(
        "--nodata",
        type=float,
        metavar="VALUE",
        help="pixels of this value are missing, so that their rim is no edge",
    )


def add_layout_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `alpha`, `axes` and `variable`, as the readers of `sedge.io` take them."""
    parser.add_argument(
        "--alpha",
        choices=("transparency", "data"),
        help="what a band that the file calls alpha holds",
    )
    parser.add_argument(
        "--axes",
        metavar="LETTERS",
        help="the order of a file's axes where it is unclear, such as CYX for bands "
        "first or ZYX for a stack",
    )
    parser.add_argument(
        "--variable",
        metavar="NAME",
        help="which array of a .mat, HDF5 or Zarr file to read",
    )


def band_folders(args: argparse.Namespace) -> list[Path]:
    """Return the folders of further bands, in the order in which they are joined."""
    return [*args.bands, *([args.depth] if args.depth else [])]


def refuse_given(args: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """Refuse those of the options that were given, since they would be ignored."""
    given = [name for name in names if getattr(args, name) != args.default_of(name)]
    if given:
        flags = (f"--{name.removeprefix('n_').replace('_', '-')}" for name in given)
        raise ValueError(f"{reason}. Leave out {', '.join(flags)}.")


def whole_number(at_least: int) -> Callable[[str], int]:
    """Return an argparse type for integers, which may be written as 1e6."""

    def number(text: str) -> int:
        value = float(text)
        if not value.is_integer() or value < at_least:
            raise argparse.ArgumentTypeError(
                f"expected a whole number of at least {at_least}, got {text}"
            )
        return int(value)

    return number


def _n_jobs(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(
            f"expected a number of threads, or -1 for all cores, got {text}"
        )
    return int(text)


def _unlabelled(text: str) -> str | float | tuple[int, int, int]:
    if text in ("transparent", "none"):
        return text
    try:
        if "," not in text:
            return float(text)
        red, green, blue = map(int, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number, R,G,B, 'transparent' or 'none', got {text}"
        ) from None
    return red, green, blue

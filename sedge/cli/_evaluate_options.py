"""The options of `sedge evaluate`, and the checks that none would be ignored."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import Any, Literal

from sedge.cli._options import (
    add_common_arguments,
    add_label_arguments,
    add_nodata_argument,
    whole_number,
)
from sedge.cli._outputs import add_overwrite_argument

EDGE_PROTOCOLS = ("bsds500", "nyud", "biped", "multicue")
CLASS_PROTOCOLS = ("sbd", "sbd-original", "cityscapes")
FORMATS = ("text", "csv", "markdown", "latex")

# Options for one kind of scoring alone. Each is None, False or empty unless given.
_NMS_OPTIONS = ("nms_blur", "nms_reach", "nms_multiplier")
_EDGE_OPTIONS = (
    "already_thin", "channels", "compare", "exact", "images", "labels", "nodata",
    "thick_truth", "tolerances", *_NMS_OPTIONS,
)  # fmt: skip
_CLASS_OPTIONS = ("ignore_inside", "instances", "scale", "skip_absent")
# All that --objects obeys.
_OBJECT_OPTIONS = (
    "maps", "truth", "objects", "ignore_zero", "output", "overwrite", "json", "names",
    "axes", "variable", "subset", "images", "nodata", "as_stored", "unlabelled",
    "labels", "label_suffix", "n_jobs", "max_pixels", "quiet", "traceback",
)  # fmt: skip

# Ids of 16 bits. A longer range is a slip of the finger.
_MAX_CLASSES = 65_536
# The limit of `Comparison`, which would apply only after the scoring.
_MAX_RESAMPLES = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "maps",
        type=Path,
        nargs="+",
        metavar="MAPS",
        help="a folder or file of edge maps, ultrametric contour maps or "
        "segmentations; several to compare methods",
    )
    parser.add_argument(
        "truth",
        type=Path,
        metavar="TRUTH",
        help="the ground truth, in files of the same names",
    )
    _add_output_arguments(parser)
    _add_benchmark_arguments(parser)
    _add_reading_arguments(parser)
    _add_comparison_arguments(parser)
    _add_class_arguments(parser)
    _add_object_arguments(parser)
    add_label_arguments(parser)
    add_common_arguments(parser)
    parser.set_defaults(default_of=parser.get_default)


def _add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="write scores.json, the tables and the plot here",
    )
    add_overwrite_argument(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--format",
        choices=FORMATS,
        help="print a row for each method, with confidence intervals, in this format "
        "(default for several methods: text)",
    )
    formats.add_argument(
        "--json", action="store_true", help="print every score and curve as JSON"
    )


def _add_benchmark_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the benchmark")
    group.add_argument(
        "--protocol",
        type=str.lower,
        choices=EDGE_PROTOCOLS + CLASS_PROTOCOLS,
        help="use the settings of a data set's papers",
    )
    distance = group.add_mutually_exclusive_group()
    distance.add_argument(
        "--tolerance",
        type=_tolerance,
        metavar="PIXELS",
        help="how far apart matched pixels may lie, or 'auto' to tell from the truth",
    )
    distance.add_argument(
        "--max-distance",
        type=float,
        metavar="SHARE",
        help="the same as a share of the diagonal (default: 0.0075)",
    )
    group.add_argument(
        "--n-thresholds",
        type=whole_number(1),
        default=99,
        metavar="N",
        help="number of thresholds (default: 99)",
    )
    group.add_argument(
        "--nms",
        action=argparse.BooleanOptionalAction,
        help="whether to thin the maps first, as papers do with raw output "
        "(default: no, and warn if they seem to need it)",
    )
    group.add_argument(
        "--nms-blur",
        type=whole_number(0),
        metavar="PIXELS",
        help="radius of the blur before --nms (default: 1)",
    )
    group.add_argument(
        "--nms-reach",
        type=whole_number(1),
        metavar="PIXELS",
        help="how far across an edge --nms looks (default: 1; RCF uses 2)",
    )
    group.add_argument(
        "--nms-multiplier",
        type=float,
        metavar="M",
        help="--nms drops a pixel whose neighbour is this many times as strong "
        "(default: 1.01; DexiNed uses 1.03)",
    )
    group.add_argument(
        "--raw",
        action="store_true",
        help="match each thresholded map as it is, and not thinned to lines",
    )
    group.add_argument(
        "--thick-truth",
        action="store_true",
        help="match drawn outlines as they are, and not thinned to lines",
    )
    group.add_argument(
        "--exact",
        action="store_true",
        help="never approximate precision, even where dense truth takes minutes",
    )


def _add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the files")
    group.add_argument(
        "--labels",
        action="store_true",
        help="MAPS holds label maps or masks, not edge strengths",
    )
    group.add_argument(
        "--invert", action="store_true", help="the maps show dark lines on white"
    )
    group.add_argument(
        "--no-check-inverted",
        dest="check_inverted",
        action="store_false",
        help="score even maps that seem to show dark lines on white",
    )
    group.add_argument(
        "--max-value",
        type=float,
        metavar="V",
        help="the value of a certain edge, such as 255 in a float file (default: 1 for "
        "floats, the dtype's maximum for integers)",
    )
    group.add_argument(
        "--channels",
        type=whole_number(0),
        metavar="K",
        help="the band of each map that holds the edge strengths, counted from 0",
    )
    group.add_argument(
        "--axes",
        metavar="LETTERS",
        help="the order of the maps' axes where it is unclear, such as CYX for bands "
        "first or ZYX for a stack",
    )
    group.add_argument(
        "--variable",
        metavar="NAME",
        help="which array of a .mat, HDF5 or Zarr file to read",
    )
    group.add_argument(
        "--subset",
        action="store_true",
        help="allow ground truth for which there is no map",
    )
    group.add_argument(
        "--images",
        type=Path,
        metavar="FOLDER",
        help="the images: truth under their missing pixels is left out, and it follows "
        "their EXIF rotation",
    )
    add_nodata_argument(group)
    group.add_argument(
        "--as-stored",
        action=argparse.BooleanOptionalAction,
        help="whether the truth matches the stored pixels of --images, before their "
        "EXIF rotation (default: tell from their sizes)",
    )


def _add_comparison_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("comparing methods")
    group.add_argument(
        "--name",
        dest="names",
        action="append",
        default=[],
        metavar="NAME",
        help="a method's name, once for each of MAPS (default: its folder's)",
    )
    group.add_argument(
        "--baseline",
        metavar="NAME",
        help="the method from which to give differences (default: the first)",
    )
    group.add_argument(
        "--already-thin",
        action="append",
        default=[],
        metavar="NAME",
        help="a method to which --nms does not apply; may be repeated",
    )
    group.add_argument(
        "--tolerances",
        type=_tolerances,
        default=[],
        metavar="A,B,C",
        help="further tolerances in pixels at which to give the ODS",
    )
    group.add_argument(
        "--resamples",
        type=_n_resamples,
        default=1000,
        metavar="N",
        help="bootstrap draws for the 95%% intervals, or 0 for none (default: 1000)",
    )
    group.add_argument(
        "--compare",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a *_bdry_thr.txt curve, or a folder of them, to add to the plot; may be "
        "repeated",
    )


def _add_class_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("semantic boundaries")
    group.add_argument(
        "--classes",
        type=_class_ids,
        metavar="IDS",
        help="score these classes of the truth, such as 1-20 or 7,8,11, each against "
        "its own plane of the maps",
    )
    group.add_argument(
        "--instances",
        type=Path,
        metavar="FOLDER",
        help="instance maps, so that boundaries between objects of one class count",
    )
    group.add_argument(
        "--ignore-inside",
        action=argparse.BooleanOptionalAction,
        help="whether to leave out detections deep inside their class (default: with "
        "a protocol and no instances)",
    )
    group.add_argument(
        "--skip-absent",
        action=argparse.BooleanOptionalAction,
        help="whether to leave out a class's map if the image lacks the class "
        "(default: with a protocol and no instances)",
    )
    group.add_argument(
        "--scale",
        type=float,
        metavar="S",
        help="shrink truth and maps by this factor (default: 0.5 for cityscapes)",
    )


def _add_object_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("objects")
    group.add_argument(
        "--objects",
        action="store_true",
        help="both sides number objects on a background of 0: give F1, panoptic "
        "quality, Rand error and VI. A stack is a volume, unless --axes TYX",
    )
    group.add_argument(
        "--ignore-zero",
        action="store_true",
        help="0 in the truth marks membranes, on which the result does not count",
    )


def name_methods(args: argparse.Namespace) -> dict[str, Path]:
    """Return each of MAPS by its name, which by default is the end of its path."""
    if args.names:
        distinct = {name for name in args.names if name}
        if not len(distinct) == len(args.names) == len(args.maps):
            raise ValueError(
                f"Give --name once for each of the {len(args.maps)} MAPS, with "
                f"different names; got {', '.join(args.names)}."
            )
        return dict(zip(args.names, args.maps, strict=True))
    paths = [path.resolve() for path in args.maps]
    if len(set(paths)) < len(paths):
        raise ValueError("A folder is given twice as MAPS.")
    names = [path.stem if path.is_file() else path.name for path in paths]
    length = 1
    while len(set(names)) < len(names):  # as for first/maps and second/maps
        names = ["/".join(path.parts[-length:]) for path in paths]
        length += 1
    return dict(zip(names, args.maps, strict=True))


def check_arguments(
    args: argparse.Namespace, methods: list[str], is_semantic: bool
) -> None:
    """Refuse options that conflict, or that would have no effect."""
    if args.ignore_zero:
        raise ValueError("--ignore-zero is for --objects.")
    if is_semantic:
        unused = given(args, *_EDGE_OPTIONS)
        if args.kind != "auto":
            unused.append("--kind")
        if args.protocol in EDGE_PROTOCOLS:
            unused.append(f"--protocol {args.protocol}")
        if unused:
            raise ValueError(f"{unused[0]} does not apply to semantic boundaries.")
    elif unused := given(args, *_CLASS_OPTIONS):
        raise ValueError(
            f"{unused[0]} is for semantic boundaries, which need --classes or one of "
            f"the protocols {', '.join(CLASS_PROTOCOLS)}."
        )
    for name in [args.baseline, *args.already_thin]:
        if name is not None and name not in methods:
            raise ValueError(
                f"There is no method named {name}, only {', '.join(methods)}."
            )
    if not args.nms and (unused := given(args, "already_thin", *_NMS_OPTIONS)):
        raise ValueError(
            f"{unused[0]} is a setting of the thinning, which needs --nms."
        )
    if args.max_value is not None and not 0 < args.max_value < math.inf:
        raise ValueError(f"--max-value must be above 0, got {args.max_value:g}.")
    if args.compare and not args.output:
        raise ValueError("--compare adds curves to the plot, which needs -o FOLDER.")
    _check_image_arguments(args)


def check_object_arguments(args: argparse.Namespace) -> None:
    """Refuse the options of the benchmarks of boundaries, and set `kind`."""
    for name, value in vars(args).items():
        if name not in _OBJECT_OPTIONS and value != args.default_of(name):
            flag = "no-check-inverted" if name == "check_inverted" else name
            raise ValueError(f"--{flag.replace('_', '-')} does not apply to --objects.")
    _check_image_arguments(args)
    args.kind = "objects"


def _check_image_arguments(args: argparse.Namespace) -> None:
    if args.nodata is not None and args.images is None:
        raise ValueError("--nodata marks gaps in the images. Name them with --images.")
    if args.as_stored is not None and args.images is None:
        raise ValueError(
            "--as-stored refers to the EXIF rotation of the photographs, which maps do "
            "not record. Name their folder with --images."
        )


def given(args: argparse.Namespace, *names: str) -> list[str]:
    """Return the flags of those options that were given."""
    values = {name: getattr(args, name) for name in names}
    return [
        "--" + name.replace("_", "-")
        for name, value in values.items()
        if value is not None and value is not False and value != []
    ]


def nms_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the settings of the thinning that were given, as arguments."""
    return {name: getattr(args, name) for name in _NMS_OPTIONS if given(args, name)}


def wants_comparison(args: argparse.Namespace) -> bool:
    """Tell whether the result is a row for each method, and not one's full scores."""
    return len(args.maps) > 1 or bool(args.format or args.tolerances or args.baseline)


def _tolerance(text: str) -> float | Literal["auto"]:
    return "auto" if text == "auto" else _pixels(text)


def _tolerances(text: str) -> list[float]:
    return sorted({_pixels(word) for word in text.split(",")})


def _pixels(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number of pixels, got {text!r}"
        ) from None


def _n_resamples(text: str) -> int:
    number = whole_number(0)(text)
    if number > _MAX_RESAMPLES:
        raise argparse.ArgumentTypeError(f"the limit is {_MAX_RESAMPLES:,}")
    return number


def _class_ids(text: str) -> list[int]:
    ids: list[int] = []
    for part in text.split(","):
        first, dash, last = part.strip().partition("-")
        last = last if dash else first
        is_range = first.isdecimal() and last.isdecimal()
        if not (is_range and 0 <= int(last) - int(first) < _MAX_CLASSES):
            raise argparse.ArgumentTypeError(
                f"expected ids and ranges, such as 1-20 or 7,8,11, got {text}"
            )
        ids += range(int(first), int(last) + 1)
    return ids

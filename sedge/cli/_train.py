"""`sedge train`: a model of edges, classes or objects from your own labels."""

import argparse
import math
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import sedge
from sedge.cli._console import count, progress_bar, say, some_of
from sedge.cli._models import add_trunk_argument
from sedge.cli._options import (
    add_band_arguments,
    add_common_arguments,
    add_label_arguments,
    add_layout_arguments,
    add_nodata_argument,
    whole_number,
)
from sedge.cli._outputs import Outputs, add_overwrite_argument
from sedge.cli._record import holds_side_results
from sedge.cli._train_classes import (
    check_class_options,
    describe_classes,
    fit_classifier,
    unlabelled_parameter,
)
from sedge.cli._train_network import check_network_options, make_network
from sedge.cli._train_objects import (
    OBJECT_KINDS,
    add_object_arguments,
    check_object_options,
    fit_segmenter,
    holds_volumes,
)
from sedge.cli._train_split import DEFAULT_SHARE, MAX_DEFAULT_IMAGES, Part, hold_out

_RGB = ("red", "green", "blue")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `sedge train`."""
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", help="a folder of images, or one stack"
    )
    parser.add_argument(
        "labels",
        type=Path,
        nargs="+",
        metavar="LABELS",
        help="a folder of labels named like the images, a COCO file, or one stack; "
        "one for each annotator",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="MODEL.npz",
        help="the model file to write",
    )
    add_overwrite_argument(parser)
    add_label_arguments(parser, classes=True)
    add_object_arguments(parser)
    add_band_arguments(parser)
    add_nodata_argument(parser)
    add_layout_arguments(parser)
    parser.add_argument(
        "--depth-channel",
        type=whole_number(0),
        metavar="N",
        help="which of the images' own bands is depth, counted from 0",
    )
    parser.add_argument(
        "--colour",
        action=argparse.BooleanOptionalAction,
        help="whether the first three bands are RGB (default: if images have 3 or 4)",
    )
    parser.add_argument(
        "--hold-out",
        type=_share,
        metavar="SHARE",
        help="share of the images, or of a lone one, to score on and not train on; "
        f"0 trains on all (default: {DEFAULT_SHARE}, at most "
        f"{MAX_DEFAULT_IMAGES} images; 0 with --objects)",
    )
    tolerance = parser.add_mutually_exclusive_group()
    tolerance.add_argument(
        "--tolerance",
        type=float,
        metavar="PX",
        help="how far an edge may lie from the truth and score, in pixels (default: "
        "from the size of each image and the spacing of its labels)",
    )
    tolerance.add_argument(
        "--max-distance",
        type=float,
        metavar="D",
        help="the same, as a share of the diagonal",
    )
    parser.add_argument(
        "--n-estimators", type=whole_number(1), metavar="N", help="number of trees"
    )
    parser.add_argument(
        "--n-patches", type=whole_number(2), metavar="N", help="patches for each tree"
    )
    parser.add_argument(
        "--augment",
        type=_changes,
        metavar="CHANGES",
        help="how a forest of edges varies its images: none, or names joined by commas "
        "(default: turn,mirror,scale,gain,noise; photographs may add degrade)",
    )
    parser.add_argument(
        "--init",
        metavar="NETWORK",
        help="refit this network, shipped (such as net-fast) or a file, and no forest",
    )
    parser.add_argument(
        "--n-steps", type=whole_number(1), metavar="N", help="steps of a network's fit"
    )
    add_trunk_argument(parser)
    parser.add_argument(
        "--random-state",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="seed of the split and the trees (default: %(default)s)",
    )
    add_common_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Train, save, and print the score on what was held out."""
    sedge.io.check_output(args.output, suffixes=(".npz",))
    check_object_options(args)
    check_network_options(args)
    is_for_edges = args.kind != "classes" and args.kind not in OBJECT_KINDS
    if args.augment is not None and not is_for_edges:
        raise ValueError(f"--augment is for edges, not {args.kind}. Leave it out.")
    if args.kind == "classes":
        check_class_options(args)
    else:
        _make_scorer(args)  # so that a wrong tolerance is refused before any work
    X, y = _load(args, args.kind)
    outputs = Outputs("train", overwrite=args.overwrite)
    outputs.claim([args.output], inputs=[p for item in X.paths + y.paths for p in item])
    _report_skipped(X, y, args)

    X, y = _check_files(X, y, args)
    trainers = {"classes": _train_classifier}
    trainers |= dict.fromkeys(OBJECT_KINDS, _train_segmenter)
    trainers.get(args.kind, _train_detector)(X, y, outputs, args)
    return 0


def _train_detector(X: Any, y: Any, outputs: Outputs, args: argparse.Namespace) -> None:
    if args.init is None:
        model: Any = sedge.StructuredEdgeDetector(**_model_parameters(X[0], args))
        if args.augment is not None:
            model.set_params(augment=args.augment)
    else:
        model = make_network(args)
    training, held_out = hold_out(X, y, args.hold_out, args.random_state)
    if not args.quiet:
        scored = f", scoring on {held_out.description}" if held_out else ""
        say(f"Training on {training.description}{scored}.")

    start = time.perf_counter()
    model.fit(training.X, training.y)
    _save(model, outputs, args, start)
    if held_out is not None:
        _report_edges(model, held_out, args)
    elif args.hold_out != 0:
        say("No score: one image of this size has no part to spare. Label a second.")


def _train_classifier(
    X: Any, y: Any, outputs: Outputs, args: argparse.Namespace
) -> None:
    model = sedge.PixelClassifier(
        unlabelled=unlabelled_parameter(args), **_model_parameters(X[0], args)
    )
    start = time.perf_counter()
    score = fit_classifier(model, X, y, args)
    _save(model, outputs, args, start)
    print(describe_classes(model, y))
    if score is not None:
        print(score)


def _train_segmenter(
    X: Any, y: Any, outputs: Outputs, args: argparse.Namespace
) -> None:
    model = sedge.segmentation.ObjectSegmenter(
        None if args.init is None else make_network(args).set_params(verbose=False),
        background="auto" if args.background is None else args.background,
        **_model_parameters(X[0], args),
    )
    start = time.perf_counter()
    lines = fit_segmenter(model, X, y, args)
    _save(model, outputs, args, start)
    print(*lines, sep="\n")


def _save(model: Any, outputs: Outputs, args: argparse.Namespace, start: float) -> None:
    # Threads and progress bars are this run's choice, not the next user's.
    with outputs.writing(args.output) as partial:
        sedge.save(model.set_params(n_jobs=None, verbose=False), partial)
    if not args.quiet:
        say(f"Wrote {args.output} in {time.perf_counter() - start:.1f} s.")


def _changes(text: str) -> tuple[str, ...] | bool:
    return text != "none" and tuple(text.split(","))


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a share such as 0.2, got {text}")
    return float(text)


def _load(args: argparse.Namespace, kind: Any) -> tuple[Any, Any]:
    if args.depth and args.depth_channel is not None:
        raise ValueError("Give --depth or --depth-channel, not both.")
    return sedge.datasets.load_folder(
        args.images,
        args.labels,
        label_suffix=args.label_suffix,
        skip_unlabelled=True,
        bands=args.bands,
        depth=args.depth,
        kind=kind,
        volumes=holds_volumes(args),
        spacing=args.spacing,
        label_variable=args.label_variable,
        unlabelled=args.unlabelled,
        nodata=args.nodata,
        alpha=args.alpha,
        as_stored=args.as_stored,
        axes=args.axes,
        variable=args.variable,
        max_pixels=args.max_pixels,
    )


def _report_skipped(X: Any, y: Any, args: argparse.Namespace) -> None:
    """Count what the folder of images holds beside what is trained on."""
    stores = X.paths[0][0].suffix.lower() in sedge.io.STORE_SUFFIXES
    contents = sedge.io.scan_folder(args.images, stores=stores or holds_volumes(args))
    label_files = {path for item in y.paths for path in item}
    others = [
        path for path in contents.other_files if path.absolute() not in label_files
    ]
    inputs = {
        path.absolute() for path in [*args.labels, *args.bands, args.depth] if path
    }
    folders = [
        path
        for path in contents.subfolders
        if path.absolute() not in inputs and not holds_side_results(path)
    ]
    for paths, noun, reason in [
        (X.skipped, "image", " with no labels"),
        (
            [path for path in others if path.suffix != ".npz"],
            "file",
            " of another type",
        ),
        (folders, "subfolder", ""),
        (contents.unreadable, "broken link", ""),
    ]:
        if paths:
            names = some_of(path.name for path in paths)
            say(f"Skipped {count(len(paths), noun)}{reason}: {names}.")


def _check_files(X: Any, y: Any, args: argparse.Namespace) -> tuple[Any, Any]:
    """Read every file, so that none fails late, and say how they were understood.

    Return the items in which some pixel is labelled.
    """
    layouts: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    shares, blank = np.empty(len(X)), []
    for index in progress_bar(range(len(X)), len(X), "image", args.quiet):
        image, truth = X[index], y[index]
        layouts[f"{count(_count_bands(image), 'band')} of {image.dtype}"] += 1
        if isinstance(truth, np.ndarray):
            kinds["classes"] += 1
            masks = [np.ma.getmask(truth)]
        elif isinstance(truth[0], sedge.Scribbles):
            kinds["strokes"] += 1
            masks = [truth[0].array == 0]
        else:
            kinds.update(type(each).__name__.lower() for each in truth)
            masks = [each.unlabelled for each in truth]
            if not any(each.array.any() or each.ignore is not None for each in truth):
                blank.append(Path(X[index : index + 1].names[0]).name)
        shares[index] = max(1.0 if m is None else 1 - np.mean(m) for m in masks)

    is_labelled = shares > 0
    if not is_labelled.any():
        raise ValueError("Every pixel is unlabelled. Check --unlabelled.")
    if not is_labelled.all():
        names = some_of(y[~is_labelled].names)
        say(f"Skipped {count(sum(~is_labelled), 'image')} left unlabelled: {names}.")
    if blank:
        say(
            f"The labels of {count(len(blank), 'image')} are blank, which teaches that "
            f"there is nothing to find: {some_of(blank)}."
        )
    if args.unlabelled not in (None, "none") and (shares == 1).all():
        raise ValueError(
            "No label has the value given to --unlabelled. Correct it, or leave it out."
        )
    if not args.quiet:
        noun = "volume" if isinstance(image, sedge.Volume) else "image"
        share = shares[is_labelled].mean()
        extent = "" if share == 1 else f" in {100 * share:.3g}% of their area"
        say(
            f"{count(sum(is_labelled), noun)} with {' or '.join(layouts)}, "
            f"labelled as {' and '.join(kinds)}{extent}."
        )
    return X[is_labelled], y[is_labelled]


def _count_bands(image: Any) -> int:
    n_axes = 3 if isinstance(image, sedge.Volume) else 2
    return math.prod(image.shape[n_axes:])


def _band_options(image: Any, args: argparse.Namespace) -> dict[str, Any]:
    """Tell a model what the bands mean, which their number alone does not."""
    colour = "auto" if args.colour is None else args.colour
    roles = image.bands if isinstance(image, sedge.Raster | sedge.Volume) else None
    if colour == "auto" and roles is not None and len(roles) > 1:
        colour = roles[:3] == _RGB
    return {"colour": colour, "depth_channel": -1 if args.depth else args.depth_channel}


def _model_parameters(image: Any, args: argparse.Namespace) -> dict[str, Any]:
    """Return the parameters that every kind of model takes."""
    sizes = {"n_estimators": args.n_estimators, "n_patches": args.n_patches}
    return {
        "n_jobs": args.n_jobs,
        "random_state": args.random_state,
        "verbose": not args.quiet,
        **_band_options(image, args),
        **{name: value for name, value in sizes.items() if value is not None},
    }


def _make_scorer(args: argparse.Namespace, default_tolerance: Any = "auto") -> Any:
    is_given = args.tolerance is not None or args.max_distance is not None
    return sedge.metrics.BoundaryScoreAccumulator(
        tolerance=args.tolerance if is_given else default_tolerance,
        max_distance=args.max_distance,
        nms=False,
    )


def _report_edges(detector: Any, held_out: Part, args: argparse.Namespace) -> None:
    """Print the model's scores, beside the shipped model's if it takes such images."""
    models = {args.output.name: detector}
    is_picture = _count_bands(held_out.X[0]) in (1, 3) and not args.bands
    if is_picture and getattr(detector, "depth_channel", None) is None:
        models["shipped (se)"] = sedge.load_pretrained()
    tolerance: Any = "auto"
    if held_out.whole_truth is not None:
        # Cutting a scene must not loosen the tolerance that its labels call for.
        truths = held_out.whole_truth, held_out.y[0]
        tolerance = min(map(sedge.metrics.choose_tolerance, truths))
    scorers = {name: _make_scorer(args, tolerance) for name in models}
    for image, truth in zip(held_out.X, held_out.y, strict=True):
        missing = detector.find_missing(image)
        # A cut-out's silhouette lies on the rim of its missing pixels.
        if missing is not None and not getattr(image, "is_cut_out", False):
            truth = [each.without(missing) for each in truth]
        for name, model in models.items():
            edges = model.set_params(n_jobs=args.n_jobs).detect(image, nms=True)
            scorers[name].update(truth, edges)
    results = {name: scorer.compute() for name, scorer in scorers.items()}

    tolerances = results[args.output.name].tolerances
    low, high = f"{tolerances.min():.3g}", f"{tolerances.max():.3g}"
    pixels = low if low == high else f"{low} to {high}"
    print(f"Scores on {held_out.description}, at a tolerance of {pixels} px:")
    width = max(map(len, results))
    for name, result in results.items():
        print(
            f"  {name:{width}}  ODS {result.ods:.3f} (at threshold "
            f"{result.ods_threshold:.2f})  OIS {result.ois:.3f}  AP {result.ap:.3f}"
        )

"""Choose the model that a command runs."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sedge
from sedge.cli._options import whole_number

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from sedge.detectors import BaseEdgeDetector

DEFAULT_MODEL = "se"

# The detectors that need no training: their classes and parameters.
_BASELINES: dict[str, tuple[str, dict[str, str]]] = {
    "canny": ("CannyDetector", {}),
    "gradient": ("GradientDetector", {}),
    "deriche": ("GradientDetector", {"operator": "deriche"}),
    "laplacian": ("GradientDetector", {"operator": "laplacian"}),
    "sobel": ("GradientDetector", {"operator": "sobel"}),
    "sobel5": ("GradientDetector", {"operator": "sobel5"}),
    "roberts": ("GradientDetector", {"operator": "roberts"}),
}
_BLURRED_BASELINES = ("canny", "gradient", "deriche", "laplacian")
# The commands that run the models which are no detectors.
_COMMANDS = {
    "PixelClassifier": "`sedge classify` or `sedge trace`",
    "Segmenter": "`sedge segment`",
    "ObjectSegmenter": "`sedge segment`",
}


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `load_model` and `load_detector` read."""
    parser.add_argument(
        "-m",
        "--model",
        default=DEFAULT_MODEL,
        help="a file from `sedge train`; a shipped model, such as se (default), "
        "se-fine, refined-fast, refined, net-fast, net, net-large, hed, sketch-tokens, "
        f"pb or gpb; or a baseline: {', '.join(_BASELINES)}",
    )
    parser.add_argument(
        "--multiscale",
        action="store_true",
        help="average over half, full and double size: slower, and a little better",
    )
    parser.add_argument(
        "--size",
        type=_size,
        metavar="PIXELS",
        help="detect with the longer side at this size, such as 512 for the objects in "
        "a photograph, and give a sharp full-size map; `full` turns off the working "
        "size of refined, gpb and the networks",
    )
    parser.add_argument(
        "--sharpen",
        type=whole_number(0),
        metavar="N",
        help="pixels by which a structured forest may move edges to fit the image",
    )
    parser.add_argument(
        "--sigma",
        type=float,
        metavar="PIXELS",
        help=f"the blur of {', '.join(_BLURRED_BASELINES)} (default: 2)",
    )
    parser.add_argument(
        "--hysteresis",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="make canny's map binary, from two thresholds; a step from black to white "
        "is 1",
    )
    add_trunk_argument(parser)


def _size(text: str) -> int | str:
    return text if text == "full" else whole_number(16)(text)


def add_trunk_argument(parser: argparse.ArgumentParser) -> None:
    """Add the option that says where a network's trunk is."""
    parser.add_argument(
        "--trunk-folder",
        metavar="FOLDER",
        help="read a network's pretrained trunk from here, and not from Hugging Face",
    )


def model_file(args: argparse.Namespace) -> Path | None:
    """Return the file that --model names, or None if it names a built-in model."""
    names = [*sedge.pretrained_names(), *_BASELINES]
    if args.model in names:
        return None
    if not Path(args.model).is_file():
        raise ValueError(
            f"--model {args.model} is neither a file nor a shipped model "
            f"({', '.join(names)})."
        )
    return Path(args.model)


def load_model(args: argparse.Namespace) -> BaseEstimator:
    """Return the estimator that --model names, as it is."""
    model = _named_model(args)
    folder = args.trunk_folder
    if folder is not None and not set_everywhere(model, "trunk_folder", folder):
        raise ValueError(
            f"--trunk-folder is for networks, and {args.model} has none. Leave it out."
        )
    return model


def _named_model(args: argparse.Namespace) -> BaseEstimator:
    if path := model_file(args):
        return sedge.load(path)
    if args.model in _BASELINES:
        class_name, parameters = _BASELINES[args.model]
        return getattr(sedge, class_name)(**parameters)
    return sedge.load_pretrained(args.model)


def describe_wrong_model(source: str, model: object, wanted: str) -> str:
    """Say that a model is not the `wanted` kind, and which command takes it."""
    name = type(model).__name__
    article = "an" if name[0] in "AEIOU" else "a"
    command = "`sedge detect`" if hasattr(model, "detect") else _COMMANDS.get(name)
    remedy = f" Run it with {command}." if command else ""
    return f"{source} holds {article} {name}, not {wanted}.{remedy}"


def adjust_detector(model: Any, args: argparse.Namespace) -> BaseEdgeDetector:
    """Apply the options of `add_model_arguments` to what `load_model` returned."""
    if not hasattr(model, "detect"):
        raise ValueError(describe_wrong_model(args.model, model, "an edge detector"))
    if args.sharpen is not None and _holds_refined(model):
        raise ValueError(
            f"{args.model} is calibrated for its forest as that was fitted, so "
            "--sharpen cannot apply. Leave it out."
        )
    if args.sharpen is not None and not set_everywhere(model, "sharpen", args.sharpen):
        raise ValueError(
            f"--sharpen is for structured forests, and {args.model} has none. Leave it "
            "out."
        )
    if args.sigma is not None:
        if args.model not in _BLURRED_BASELINES:
            raise ValueError(
                f"--sigma is for {', '.join(_BLURRED_BASELINES)}, not {args.model}. "
                "Leave it out."
            )
        model.set_params(sigma=args.sigma)
    if args.hysteresis is not None:
        model.set_params(**_canny_thresholds(args))
    if args.multiscale:
        model = sedge.Multiscale(model)
    return model if args.size is None else _at_size(model, args.size)


def _at_size(model: BaseEdgeDetector, size: int | str) -> BaseEdgeDetector:
    pixels = None if size == "full" else int(size)
    if isinstance(model, sedge.Resized):
        return model.set_params(size=pixels)
    if pixels is None and model.traits.working_size is None:
        return model
    return sedge.Resized(model, pixels)


def _holds_refined(model: BaseEstimator) -> bool:
    parts = [model, *model.get_params().values()]
    return any(isinstance(part, sedge.RefinedEdgeDetector) for part in parts)


def _canny_thresholds(args: argparse.Namespace) -> dict[str, float]:
    if args.model != "canny":
        raise ValueError(f"--hysteresis is for canny, not {args.model}. Leave it out.")
    low, high = args.hysteresis
    if not (0 <= low <= high <= 1 and high > 0):
        raise ValueError(
            "--hysteresis takes a lower and an upper share of the step from black to "
            f"white, such as 0.1 0.25, got {low:g} {high:g}."
        )
    return {"low_threshold": low, "high_threshold": high}


def load_detector(args: argparse.Namespace) -> BaseEdgeDetector:
    """Return the fitted detector that the options of `add_model_arguments` ask for."""
    return adjust_detector(load_model(args), args)


def set_everywhere(model: BaseEstimator, name: str, value: Any) -> bool:
    """Set a parameter on an estimator and those inside it; tell whether any has it."""
    keys = [key for key in model.get_params() if key.split("__")[-1] == name]
    model.set_params(**dict.fromkeys(keys, value))
    return bool(keys)

"""`sedge train --init`: refitting a network."""

import argparse
from pathlib import Path
from typing import Any

import sedge

_FOR_NETWORKS = ("n_steps", "trunk_folder")
_FOR_FORESTS = (
    "n_estimators",
    "n_patches",
    "augment",
    "bands",
    "depth",
    "depth_channel",
    "colour",
)


def check_network_options(args: argparse.Namespace) -> None:
    """Refuse the options that the chosen kind of model would not obey."""
    is_network = args.init is not None
    if is_network and args.kind == "classes":
        raise ValueError("A network finds edges, not classes. Leave out --init.")
    for name in _FOR_FORESTS if is_network else _FOR_NETWORKS:
        if getattr(args, name) not in (None, [], ()):
            kind, remedy = ("forests", "drop") if is_network else ("networks", "add")
            option = "--" + name.replace("_", "-")
            raise ValueError(
                f"{option} is for {kind}. Leave it out, or {remedy} --init."
            )
    names = sedge.pretrained_names()
    if is_network and args.init not in names and not Path(args.init).is_file():
        raise ValueError(
            f"--init {args.init} is neither a file nor a shipped network, such as "
            "net-fast or net."
        )


def make_network(args: argparse.Namespace) -> Any:
    """Return an unfitted network of the kind that --init names."""
    is_shipped = args.init in sedge.pretrained_names()
    start = sedge.load_pretrained(args.init) if is_shipped else sedge.load(args.init)
    if not isinstance(start, sedge.NetworkEdgeDetector | sedge.HEDDetector):
        raise ValueError(
            f"--init {args.init} holds a {type(start).__name__}, not a network. Leave "
            "it out to train a forest."
        )
    return type(start)(
        init=args.init,
        trunk_folder=args.trunk_folder,
        n_jobs=args.n_jobs,
        random_state=args.random_state,
        verbose=not args.quiet,
        **({} if args.n_steps is None else {"n_steps": args.n_steps}),
    )

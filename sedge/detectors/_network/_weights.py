"""A network's weights: the trunks' published ones, and what a fit adds to them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._extras import import_extra
from sedge._storage._atomic import PathLike
from sedge._storage._state import check_stored_array
from sedge.detectors._network._catalogue import Architecture, Trunk

Weights = dict[str, NDArray[np.float32]]

_FILE = "model.safetensors"
_INT8_LIMIT = 127


class Changes(NamedTuple):
    """What a fit added to the trunks' weights, or to zero for those of a head.

    The change to an array is ``steps[name]`` times ``scales[name]``, with a scale for
    each index of its first axis. That takes a quarter of the room of floats, and is
    exact for arrays of one axis.
    """

    steps: dict[str, NDArray[np.int8]]
    scales: Weights


def _find_trunk(trunk: Trunk, folder: PathLike | None) -> Path:
    """Return the file of a trunk, and download it if it is in no folder or cache."""
    if folder is not None:
        path = Path(folder).expanduser() / trunk.repository / _FILE
        if not path.is_file():
            raise FileNotFoundError(
                f"There is no {path}. Fill trunk_folder with: hf download "
                f"{trunk.repository} {_FILE} --local-dir {path.parent}"
            )
        return path

    hub = import_extra("huggingface_hub", "networks")
    # The hash settles which weights these are, so a cached file needs no network.
    cached = hub.try_to_load_from_cache(trunk.repository, _FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hub.hf_hub_download(trunk.repository, _FILE))
    except Exception as error:  # Its HTTP client's errors share no narrower base.
        raise OSError(
            f"Cannot download the trunk {trunk.repository} from Hugging Face, as its "
            f"first use must ({error}). Go online, or copy its {_FILE} into "
            f"FOLDER/{trunk.repository}/ and set trunk_folder=FOLDER."
        ) from error


def read_trunks(trunks: Iterable[Trunk], folder: PathLike | None) -> Weights:
    """Return the published weights of trunks, named as a network names them."""
    safetensors = import_extra("safetensors.numpy", "networks")
    weights = {}
    for trunk in trunks:
        path = _find_trunk(trunk, folder)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != trunk.sha256:
            raise ValueError(
                f"{path} is not the {trunk.repository} that sedge's networks are built "
                f"on: its SHA-256 is {digest}, not {trunk.sha256}. Delete it, and "
                "download it again."
            )
        for name, array in safetensors.load_file(path).items():
            weights[f"{trunk.prefix}.{name}"] = array
    return weights


def find_changes(fitted: Weights, published: Weights) -> Changes:
    """Keep what a fit changed, and nothing that was published."""
    changes = Changes({}, {})
    for name, array in fitted.items():
        if name in published and np.array_equal(array, published[name]):
            continue
        rows = (array - published.get(name, 0)).reshape(len(array), -1)
        scales = np.abs(rows).max(axis=1) / np.float32(_INT8_LIMIT)
        steps = np.rint(rows / np.where(scales > 0, scales, 1)[:, None])
        changes.steps[name] = steps.astype(np.int8).reshape(array.shape)
        changes.scales[name] = scales
    return changes


def apply_changes(changes: Changes, published: Weights) -> Weights:
    """Undo `find_changes`, but for its rounding."""
    weights = dict(published)
    for name, steps in changes.steps.items():
        change = steps * changes.scales[name].reshape(-1, *[1] * (steps.ndim - 1))
        weights[name] = published[name] + change if name in published else change
    return weights


def check_changes(changes: Changes, architecture: Architecture) -> None:
    """Refuse stored changes that do not fit an architecture's graph."""
    steps, scales = changes
    if not (isinstance(steps, dict) and isinstance(scales, dict)):
        raise ValueError("its weights are not dictionaries of arrays")
    shapes = architecture.weight_shapes()
    head = {name for name in shapes if not architecture.is_in_trunk(name)}
    if steps.keys() != scales.keys() or not head <= steps.keys() <= shapes.keys():
        raise ValueError("its weights are not those of its architecture")
    for name in steps:
        shape = tuple(shapes[name])
        check_stored_array(steps[name], name, np.int8, shape)
        check_stored_array(scales[name], f"the scale of {name}", np.float32, shape[:1])

"""Read the truth of semantic boundaries, whose numbers name classes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._sequences import naming_errors
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS, open_image
from sedge.io._picture import turn_upright
from sedge.metrics._semantic_truth import ClassMap

# The variable of the files in SBD's folder inst/.
_SBD_INSTANCES = "GTinst"


def read_class_map(
    path: PathLike,
    instances: PathLike | None = None,
    *,
    unlabelled: float | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> ClassMap:
    """Read one image's truth for `sedge.metrics.semantic_boundary_scores`.

    Parameters
    ----------
    path : str or path-like
        A file with a class id for each pixel: a grey or palette image such as
        Cityscapes' ``*_labelIds.png``, an array, or a file of SBD's ``cls`` folder.
    instances : str or path-like, optional
        A file with an object number for each pixel, such as Cityscapes'
        ``*_instanceIds.png``, or a file of SBD's ``inst`` folder.
    unlabelled : number, optional
        The class id of pixels to leave out.
    max_pixels : int or None, default=250_000_000
        A larger file is refused before it is decoded.

    Returns
    -------
    sedge.metrics.ClassMap
    """
    classes = _read_ids(path, max_pixels)
    if _holds_sbd_instances(Path(path)):
        raise ValueError(
            f"{path} numbers objects, not classes. Give its namesake in SBD's folder "
            "cls, and this one as instances (--instances)."
        )
    objects = None if instances is None else _read_ids(instances, max_pixels)
    ignore = None if unlabelled is None else classes == unlabelled
    with naming_errors(str(path)):
        return ClassMap(classes, objects, ignore=ignore)


def _read_ids(path: PathLike, max_pixels: float | None) -> NDArray[Any]:
    """Return a file's stored numbers, which in a palette image are its indices."""
    with open_image(path, max_pixels) as file:
        picture = file.read(None)
        orientation = file.orientation
    pixels = picture.pixels
    if picture.is_lossy:
        raise ValueError(
            f"{path} is compressed with loss, which changes ids. Export it as PNG."
        )
    if (pixels != pixels[..., :1]).any():
        raise ValueError(
            f"{path} has colours, but semantic scores need ids. Save a grey or palette "
            "image with the id of each pixel."
        )
    return np.ascontiguousarray(turn_upright(pixels[..., 0], orientation))


def _holds_sbd_instances(path: Path) -> bool:
    if path.suffix.lower() != ".mat":
        return False
    from scipy.io import whosmat

    return any(name == _SBD_INSTANCES for name, _, _ in whosmat(path))

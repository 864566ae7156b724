"""Read the truth of semantic boundaries, whose numbers name classes."""

from __future__ import annotations

from pathlib import Path

from sedge._checks._sequences import naming_errors
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS
from sedge.io._labels._options import Unlabelled
from sedge.io._labels._reading import read_labels
from sedge.metrics._semantic_truth import ClassMap

# The variable of the files in SBD's folder inst/.
_SBD_INSTANCES = "GTinst"


def read_class_map(
    path: PathLike,
    instances: PathLike | None = None,
    *,
    unlabelled: Unlabelled = None,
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
    unlabelled : number or "transparent", optional
        What marks the pixels to leave out. By default an id such as 255 is one more
        class, against which the others have boundaries.
    max_pixels : int or None, default=250_000_000
        A larger file is refused before it is decoded.

    Returns
    -------
    sedge.metrics.ClassMap
    """
    classes = read_labels(
        path,
        unlabelled="none" if unlabelled is None else unlabelled,
        max_pixels=max_pixels,
    )
    if _holds_sbd_instances(Path(path)):
        raise ValueError(
            f"{path} numbers objects, not classes. Give its namesake in SBD's folder "
            "cls, and this one as instances (--instances)."
        )
    objects = None
    if instances is not None:
        objects = read_labels(instances, unlabelled="none", max_pixels=max_pixels)
    with naming_errors(str(path)):
        return ClassMap(classes, objects)


def _holds_sbd_instances(path: Path) -> bool:
    if path.suffix.lower() != ".mat":
        return False
    from scipy.io import whosmat

    return any(name == _SBD_INSTANCES for name, _, _ in whosmat(path))

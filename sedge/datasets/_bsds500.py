"""The Berkeley Segmentation Data Set."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation
from sedge._checks._parameters import check_choice, check_number
from sedge._storage._atomic import PathLike
from sedge.io import pair_files, read_annotations, read_image

_SPLITS = {
    "train": ["train"],
    "val": ["val"],
    "test": ["test"],
    "trainval": ["train", "val"],
}
_DATA_FOLDERS = (".", "data", "BSDS500/data", "BSR/BSDS500/data")


def load_bsds500(
    root: PathLike, split: str = "train", *, n_images: int | None = None
) -> tuple[list[NDArray[np.uint8]], list[list[Annotation]]]:
    """Load a split of BSDS500 [1]_ from a copy on disk, in file-name order.

    Parameters
    ----------
    root : str or path-like
        The ``BSDS500`` folder, its ``data`` folder, or the ``BSR`` folder around it.
    split : {"train", "val", "test", "trainval"}, default="train"
        These hold 200, 100, 200 and 300 images. "trainval" is "train" followed by
        "val".
    n_images : int, optional
        Load only this many, from the start.

    Returns
    -------
    X : list of uint8 ndarray of shape (321, 481, 3) or (481, 321, 3)
        The photographs.
    y : list of list of Regions
        For each photograph, one segmentation per annotator.

    References
    ----------
    .. [1] P. Arbeláez, M. Maire, C. Fowlkes and J. Malik, "Contour Detection and
       Hierarchical Image Segmentation", IEEE TPAMI 33(5), 2011.
    """
    check_choice(split, "split", _SPLITS)
    if n_images is not None:
        check_number(n_images, "n_images", integer=True, at_least=1)
    data = _find_data(Path(root).expanduser())
    pairs = [
        pair
        for part in _SPLITS[split]
        for pair in pair_files(data / "images" / part, data / "groundTruth" / part)
    ][:n_images]
    X = [read_image(image) for image, _ in pairs]
    y = [read_annotations(truth) for _, truth in pairs]
    return X, y


def _find_data(root: Path) -> Path:
    for name in _DATA_FOLDERS:
        if (root / name / "images").is_dir() and (root / name / "groundTruth").is_dir():
            return root / name
    raise FileNotFoundError(
        f"BSDS500 is not in {root}. Unpack BSR_bsds500.tgz from Berkeley's computer "
        "vision group, and give the folder that holds data/images and "
        "data/groundTruth."
    )

"""Read the objects of an image or a volume."""

from typing import Any

from numpy.typing import NDArray

from sedge._annotations import Objects
from sedge._checks._sequences import naming_errors
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS, Source
from sedge.io._labels._options import Unlabelled, check_unlabelled
from sedge.io._labels._pictures import picture_to_ids
from sedge.io._labels._reading import open_shapes, upright_picture
from sedge.io._volumes import (
    MAX_VOXELS,
    check_voxels,
    choose_time,
    open_volumes,
    stack_slices,
)


def read_objects(
    path: Source,
    *,
    unlabelled: Unlabelled = None,
    time: int | None = None,
    image: PathLike | None = None,
    axes: str | None = None,
    variable: str | None = None,
    max_voxels: float | None = MAX_VOXELS,
) -> Objects:
    """Read the objects of an image or a volume, with 0 as the background.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        Any file that `read_annotations` or `read_volume` takes. A stack is one volume,
        in which an id is one object throughout.
    unlabelled, image
        As for `read_annotations`.
    time, axes, variable, max_voxels
        As for `read_volume`.

    Returns
    -------
    Objects
        Of shape (H, W), or (Z, H, W) if there are several slices.

    See Also
    --------
    read_annotation_pages : With ``kind="objects"``, read each page by itself.
    """
    check_unlabelled(unlabelled)
    shapes = open_shapes(path, image, time, axes, variable, MAX_PIXELS)
    if shapes is not None:
        return shapes.to_objects(unlabelled)
    with open_volumes(path, axes, variable) as file:
        _, pages = choose_time(file, time)
        check_voxels(file, len(pages), max_voxels)

        def read(page: int) -> NDArray[Any]:
            picture = upright_picture(file.read(page), file.orientation)
            with naming_errors(str(file.path)):
                # A slice that grazes a rim is full of specks, as blended labels are.
                return picture_to_ids(picture, unlabelled, is_slice=len(pages) > 1)

        ids = stack_slices(read, pages)
    with naming_errors(str(file.path)):
        return Objects(ids[0] if len(pages) == 1 else ids)

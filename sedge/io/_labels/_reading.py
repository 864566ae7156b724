"""Read a file of labels, in whatever format, as annotations or as plain values."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Regions, looks_like_drawing
from sedge._checks._parameters import check_choice
from sedge._checks._sequences import naming_errors
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS, ImageFile, Source, open_image
from sedge.io._header import read_header
from sedge.io._labels._json import find_shapes, is_json, read_shape_sets
from sedge.io._labels._options import KINDS, Kind, Unlabelled, check_unlabelled
from sedge.io._labels._pictures import (
    picture_to_annotation,
    picture_to_classes,
    picture_to_values,
)
from sedge.io._labels._shapes import ShapeSet
from sedge.io._picture import Picture, turn_upright
from sedge.io._vectors._reading import Layer, is_vector


def read_annotations(
    path: Source,
    *,
    kind: Kind = "auto",
    unlabelled: Unlabelled = None,
    page: int | None = None,
    image: PathLike | None = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> list[Annotation]:
    """Read the ground truth of one image, as an item of `y`.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        An instance map, a binary mask, a palette or colour picture, a drawing of
        outlines, a .mat file with one array or Berkeley's ``groundTruth``, or the
        path of labelme's or COCO's .json. With the extra ``geo``, also the path of a
        .gpkg, .shp, .geojson, .fgb or .kml file in any coordinate system.
    kind : {"auto", "regions", "boundaries", "objects"}, default="auto"
        Whether values label regions or draw outlines. Outlines may be open or thick,
        and light on dark, dark on light or on a transparent layer. "auto" takes lines
        one pixel wide as outlines and filled areas as regions. It refuses thick lines,
        which could be either. "objects" gives `Objects`, in which 0 is the background.
    unlabelled : number, (R, G, B), "transparent" or "none", optional
        What marks the areas to leave out of training and scoring. In a palette file a
        number is the index, and for shapes 0 is all that none covers. NaN is always
        left out, and so is what the file declares: its no-data value, PASCAL VOC's
        void, COCO's crowds. "none" makes labels of the first two.
    page : int, optional
        Which page of a stack to read, counted from 0. Without it a stack is refused.
    image : str or path-like, optional
        The name of the image, for a COCO file with several; or its path, for shapes
        that are to be laid over it.
    axes, variable : str, optional
        As for `read_image`. `variable` also chooses the layer of a GeoPackage.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded.

    Returns
    -------
    list of Regions or Boundaries
        One per annotator.

    See Also
    --------
    read_labels : Keep the values of the labels.
    """
    check_choice(kind, "kind", KINDS)
    check_unlabelled(unlabelled)
    shapes = open_shapes(path, image, page, axes, variable, max_pixels)
    if shapes is not None:
        return [shapes.to_annotation(kind, unlabelled)]
    with open_image(path, max_pixels, axes=axes, variable=variable) as file:
        return read_annotators(file, page, kind, unlabelled)


def read_annotation_pages(
    path: Source,
    *,
    kind: Kind = "auto",
    unlabelled: Unlabelled = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Iterator[list[Annotation]]:
    """Read the ground truth of a stack one page at a time.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file that `read_annotations` takes. That of a plain image has one page.
    kind, unlabelled, axes, variable, max_pixels
        As for `read_annotations`.

    Yields
    ------
    list of Regions or Boundaries
        One per annotator.
    """
    check_choice(kind, "kind", KINDS)
    check_unlabelled(unlabelled)
    shapes = open_shapes(path, None, None, axes, variable, max_pixels)
    if shapes is not None:
        yield [shapes.to_annotation(kind, unlabelled)]
        return
    with open_image(path, max_pixels, axes=axes, variable=variable) as file:
        for page in range(file.n_pages if file.decoder.content == "pixels" else 1):
            yield read_annotators(file, page, kind, unlabelled)


def read_labels(
    path: Source,
    *,
    unlabelled: Unlabelled = None,
    page: int | None = None,
    image: PathLike | None = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> NDArray[Any]:
    """Read the values of a label file as they are stored, upright.

    Unlike `read_image`, this applies no palette and scales no value. Unlike
    `read_annotations`, it renumbers nothing. A file with lossy compression is refused.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file that `read_annotations` takes.
    unlabelled, page, image, axes, variable, max_pixels
        As for `read_annotations`.

    Returns
    -------
    ndarray of shape (H, W), or (H, W, C) for colours
        A masked array if some pixels are unlabelled. Transparent pixels are 0. JSON
        gives classes: COCO's category ids, or labelme's labels counted from 1 in the
        order of the alphabet.
    """
    check_unlabelled(unlabelled)
    shapes = open_shapes(path, image, page, axes, variable, max_pixels)
    if shapes is not None:
        return shapes.to_classes(unlabelled)
    with open_image(path, max_pixels, axes=axes, variable=variable) as file:
        picture = upright_picture(file.read(page), file.orientation)
        with naming_errors(_page_name(file, page)):
            return picture_to_values(picture, unlabelled)


def read_annotators(
    file: ImageFile, page: int | None, kind: Kind, unlabelled: Unlabelled, turn: int = 1
) -> list[Annotation]:
    """Read one image's annotations; `turn` orients a file that has no orientation."""
    _refuse_hierarchy(file)
    if file.decoder.content == "pixels":
        return [read_label_page(file, page, kind, unlabelled, turn)]
    if page not in (None, 0):
        raise ValueError(
            f"{file.path} holds the annotators of one image, so it has no page {page}. "
            "Leave out page, and choose from the list."
        )
    return [
        read_label_page(file, annotator, kind, unlabelled, turn)
        for annotator in range(file.n_pages)
    ]


def read_label_page(
    file: ImageFile,
    page: int | None,
    kind: Kind,
    unlabelled: Unlabelled = None,
    turn: int = 1,
) -> Annotation:
    """Read one page as one annotation."""
    picture = file.read(page)
    with naming_errors(_page_name(file, page)):
        if fields := file.decoder.fields(page or 0):
            picture, kind = _choose_field(fields, kind)
        picture = upright_picture(picture, file.orientation if turn == 1 else turn)
        return picture_to_annotation(picture, kind, unlabelled)


def read_class_page(
    file: ImageFile, page: int | None, unlabelled: Unlabelled, turn: int = 1
) -> NDArray[Any]:
    """Read one page as a class map."""
    _refuse_hierarchy(file)
    picture = upright_picture(file.read(page), file.orientation if turn == 1 else turn)
    with naming_errors(_page_name(file, page)):
        return picture_to_classes(picture, unlabelled)


def _choose_field(fields: dict[str, Picture], kind: Kind) -> tuple[Picture, Kind]:
    """Choose between the two fields of a MATLAB struct, and say what it holds."""
    # Converters fill the field that they have no data for with a constant.
    filled = [
        name
        for name, each in fields.items()
        if (each.pixels != each.pixels.flat[0]).any()
    ]
    if not filled:
        filled = [max(fields, key=lambda name: fields[name].pixels.size)]
    if "Segmentation" not in filled:
        return fields["Boundaries"], "boundaries" if kind == "auto" else kind
    segmentation = fields["Segmentation"]
    if kind != "boundaries":
        return segmentation, "regions" if kind == "auto" else kind
    # Where the regions are cracks, "Boundaries" runs along both of their sides.
    if "Boundaries" in filled and not looks_like_drawing(
        Regions(np.nan_to_num(segmentation.pixels)).array
    ):
        return fields["Boundaries"], kind
    return segmentation, kind


def open_shapes(
    path: Any,
    image: PathLike | None,
    page: int | None,
    axes: str | None,
    variable: str | None,
    max_pixels: float | None,
) -> ShapeSet | None:
    """Return an image's shapes from a file of them, or None for a file of pixels."""
    if is_vector(path):
        if image is None or page not in (None, 0):
            raise ValueError(
                f"{path} holds shapes on the earth. Name the image that they are to be "
                "laid over, as in image='scene.tif', and no page."
            )
        layer = Layer(path, variable)
        header = read_header(image, axes=axes, max_pixels=max_pixels)
        if (shapes := layer.lay_over(image, header)) is None:
            raise layer.miss_error(image)
        return shapes
    if not is_json(path):
        if image is not None:
            raise ValueError(
                "image is for files of shapes, such as JSON. Leave it out."
            )
        return None
    if page not in (None, 0) or axes is not None or variable is not None:
        raise ValueError(f"{path} holds shapes, so it has no pages, axes or variables.")
    shape_sets = read_shape_sets(path)
    if image is not None:
        wanted = Path(PureWindowsPath(image).as_posix())
        shape_sets = list(find_shapes([wanted], shape_sets).values())
        if not shape_sets:
            raise ValueError(f"{path} has no image named {image}.")
    if len(shape_sets) > 1:
        raise ValueError(
            f"{path} holds the labels of {len(shape_sets)} images. Choose one, as in "
            f"image={shape_sets[0].image_name!r}, or load them all with "
            "sedge.datasets.load_folder."
        )
    height, width = shape_sets[0].size
    if max_pixels is not None and height * width > max_pixels:
        raise ValueError(
            f"{path} is for {width} x {height} pixels, past the limit of "
            f"{max_pixels:,.0f}. To read it, raise max_pixels (--max-pixels)."
        )
    return shape_sets[0]


def _refuse_hierarchy(file: ImageFile) -> None:
    if file.decoder.content == "ucm":
        raise ValueError(
            f"{file.path} holds a hierarchy, not ground truth. Are maps and truth "
            "swapped?"
        )


def upright_picture(picture: Picture, orientation: int) -> Picture:
    """Apply an EXIF orientation to all the arrays of a picture."""
    arrays = {
        "pixels": picture.pixels,
        "alpha": picture.alpha,
        "missing": picture.missing,
    }
    turned: dict[str, Any] = {
        name: turn_upright(array, orientation)
        for name, array in arrays.items()
        if array is not None
    }
    return replace(picture, **turned)


def _page_name(file: ImageFile, page: int | None) -> str:
    return str(file.path) if file.n_pages == 1 else f"{file.path}, page {page}"

"""Write objects as polygons, and traced lines, where their image lies."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._annotations import Objects
from sedge._annotations._label_maps import renumber, split_if_mask
from sedge._checks._declared import declared_missing
from sedge._checks._parameters import check_number
from sedge._runtime._extras import import_extra
from sedge._storage._atomic import PathLike, atomic_write
from sedge.curves._tracing import Lines
from sedge.io._tables import check_table
from sedge.io._vectors._outlines import outline_objects
from sedge.io._vectors._place import Place, find_place
from sedge.io._vectors._svg import format_lines
from sedge.io._write import Like, as_one_page, check_array, check_suffix

#: The extensions of the formats in which polygons and lines can be written.
VECTOR_SUFFIXES = (".gpkg", ".geojson")

# What a GeoPackage calls plain x and y.
_NO_SYSTEM = 'LOCAL_CS["Undefined Cartesian SRS",UNIT["unknown",1]]'


def write_polygons(
    path: PathLike,
    labels: ArrayLike | Objects,
    *,
    like: Like = None,
    tolerance: float = 1.0,
    table: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Write the objects of a label map as polygons, without gaps or overlaps.

    Neighbours share each point of their common border, however it is simplified. This
    needs the extra ``geo``.

    Parameters
    ----------
    path : str or path-like
        A .gpkg file gets the image's coordinate system, and a .geojson file longitude
        and latitude, as its standard demands.
    labels : int array-like of shape (H, W), or Objects
        Each id, or each piece of a binary mask, becomes one feature, with an attribute
        "label". 0 is the background.
    like : Raster or Header, optional
        The image. Without a georeference, x and y are pixels from its top left corner.
    tolerance : float, default=1.0
        How far, in pixels, a border may move as its stair steps are removed. 0 keeps
        the outlines of the pixels.
    table : mapping of str to array-like, optional
        Further attributes, with a row for each id in rising order, as from
        `sedge.segmentation.measure_objects`.
    """
    check_suffix(path, VECTOR_SUFFIXES)
    tolerance = check_number(tolerance, "tolerance", at_least=0)
    labels = labels.labels if isinstance(labels, Objects) else labels
    array = check_array(labels, "labels", (2,))
    if (missing := declared_missing(labels)) is not None:
        array = np.where(missing, False, array)
    if array.dtype.kind == "f" or array.min() < 0:
        raise ValueError(
            f"labels must be integers from 0 up, got {array.dtype} from {array.min()}."
        )
    array, place = split_if_mask(array), _place_of(like, array.shape)
    ranks = renumber(array[..., None]).astype(np.int32) + (array.min() > 0)
    ids = np.zeros(ranks.max() + 1, np.int64)
    ids[ranks] = array
    columns = check_table({"label": ids[1:], **({} if table is None else table)})
    if not np.array_equal(columns["label"], ids[1:]):
        raise ValueError("table must have one row for each id of labels, in order.")
    polygons = outline_objects(ranks, tolerance)
    _write_layer(path, "objects", polygons, "MultiPolygon", columns, place)


def write_lines(
    path: PathLike, lines: Lines, *, like: Like = None, branches: bool = False
) -> None:
    """Write traced lines with their measurements.

    Parameters
    ----------
    path : str or path-like
        A .gpkg or .geojson file, as for `write_polygons`, with the extra ``geo``.
        Or an .svg file in pixels, with a group for each line and a polyline for each
        branch, whose measurements are attributes such as ``data-length``.
    lines : Lines
        From `sedge.curves.trace_lines`.
    like : Raster or Header, optional
        As for `write_polygons`.
    branches : bool, default=False
        Whether each branch is a feature, and not each line.
    """
    suffix = check_suffix(path, (*VECTOR_SUFFIXES, ".svg"))
    if not isinstance(lines, Lines):
        raise TypeError(
            f"lines must come from trace_lines, got {type(lines).__name__}."
        )
    if suffix == ".svg":
        with atomic_write(path) as partial:
            partial.write_bytes(format_lines(lines))
        return
    shapely = import_extra("shapely", "geo")
    place = _place_of(like, lines.branches.image_shape)
    # A curve has the centres of pixels at whole numbers, and a map their corners.
    shapes = [
        shapely.linestrings(each.points[:, ::-1] + 0.5) for each in lines.branches
    ]
    if branches:
        _write_layer(path, "branches", shapes, "LineString", lines.branch_table, place)
        return
    if shapes:
        shapes = shapely.multilinestrings(
            shapes, indices=lines.branch_table["line"] - 1
        )
    _write_layer(path, "lines", shapes, "MultiLineString", lines.table, place)


def _place_of(like: Like, shape: tuple[int, ...]) -> Place:
    header = as_one_page(like, shape)
    return find_place(None if header is None else header.georeference)


def _write_layer(
    path: PathLike,
    name: str,
    shapes: Any,
    kind: str,
    columns: Mapping[str, NDArray[Any]],
    place: Place,
) -> None:
    """Write shapes that are given in (column, row)."""
    shapely, pyogrio = import_extra("shapely", "geo"), import_extra("pyogrio", "geo")
    placed = shapely.transform(np.asarray(shapes, object), place.to_map)
    options: dict[str, Any]
    if Path(path).suffix.lower() == ".gpkg":
        # Programs of some years' age warn of any later version.
        options = {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}}
    else:
        # Nine decimals of a degree are a tenth of a millimetre.
        settings = {"RFC7946": bool(place.system), "COORDINATE_PRECISION": 9}
        options = {"driver": "GeoJSON", "layer_options": settings}
    # Not to a path, in which pyogrio would take "!" for the end of an archive's name.
    content, errors = BytesIO(), pyogrio.errors
    with atomic_write(path) as partial:
        try:
            pyogrio.raw.write(
                content,
                shapely.to_wkb(shapely.orient_polygons(placed)),
                [
                    np.array(each, object if each.dtype.kind == "U" else None)
                    for each in columns.values()
                ],
                list(columns),
                layer=name,
                geometry_type=kind,
                crs=place.system.to_wkt() if place.system else _NO_SYSTEM,
                **options,
            )
        except (errors.DataSourceError, errors.DataLayerError) as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        partial.write_bytes(content.getbuffer())

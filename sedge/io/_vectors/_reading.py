"""Read polygons and lines as the labels of the images that they lie on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._sequences import naming_errors
from sedge._runtime._extras import import_extra
from sedge._storage._atomic import PathLike
from sedge.io._folders import some_of
from sedge.io._header import Header
from sedge.io._labels._options import Unlabelled
from sedge.io._labels._shapes import BACKGROUND, Shape, ShapeSet
from sedge.io._vectors._place import Coordinates, Place, find_place

_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".kml")
#: The extensions of the files of labels that hold shapes, and not pixels.
SHAPE_SUFFIXES = (".json", *_SUFFIXES)
# What shapely calls the dimension of a shape.
_POINT, _LINE, _AREA = 0, 1, 2


def is_vector(path: object) -> bool:
    """Tell whether a file is a geographic program's shapes."""
    return isinstance(path, str | PurePath) and Path(path).suffix.lower() in _SUFFIXES


@dataclass(frozen=True)
class MapShapes(ShapeSet):
    """The shapes of a layer that lie on one image."""

    #: Shapely's geometries, in (column, row) from the image's outer corner.
    geometries: NDArray[np.object_]
    #: Whether the image has a georeference, which gave the shapes their place.
    is_placed: bool

    @property
    def may_be_misscaled(self) -> bool:
        """Not on a map, where a tile may hold just the corner of a polygon."""
        return not self.is_placed

    @property
    def class_names(self) -> dict[int, str]:
        """Nothing, since the attributes of the shapes are not read."""
        return {}

    def to_classes(self, unlabelled: Unlabelled, turn: int = 1) -> NDArray[Any]:
        """Refuse, since nothing says which attribute holds the class."""
        raise ValueError(
            f"{self.path} holds shapes without classes. Burn the attribute that has "
            "them into the image's grid, as with gdal_rasterize -a NAME."
        )

    def draw(self) -> Iterator[Shape]:
        """Give each pixel to the smallest polygon that holds its centre."""
        from scipy import ndimage

        shapely = import_extra("shapely", "geo")
        dimensions = shapely.get_dimensions(self.geometries)
        if (dimensions == _POINT).any():
            raise ValueError("it has points, which have no outline. Draw polygons.")
        areas = self.geometries[dimensions == _AREA]
        owners = self._burn(areas[np.argsort(-shapely.area(areas), kind="stable")])
        if (dimensions == _LINE).any():
            lines = self._burn(self.geometries[dimensions == _LINE]) > 0
            yield Shape((slice(None), slice(None)), lines, BACKGROUND, form="line")
        elif not owners.any():
            raise ValueError(
                f"none of its shapes covers a pixel of {self.image_name}. Has that "
                "image lost its georeference?"
            )
        for owner, window in enumerate(ndimage.find_objects(owners), 1):
            if window is not None:
                yield Shape(window, owners[window] == owner, owner)

    def covers_a_pixel(self) -> bool:
        """Tell whether any shape does more than graze the image."""
        return bool(self._burn(self.geometries).any())

    def _burn(self, geometries: NDArray[np.object_]) -> NDArray[np.int32]:
        """Draw shapes with their numbers from 1, later ones in front."""
        numbers = np.zeros(self.size, np.int32)
        shapely = import_extra("shapely", "geo")
        # rasterio would skip a whole shape whose first part is empty.
        parts, owners = shapely.get_parts(geometries, return_index=True)
        if (is_drawn := ~shapely.is_empty(parts)).any():
            numbered = zip(parts[is_drawn], owners[is_drawn] + 1, strict=True)
            import_extra("rasterio.features", "geo").rasterize(numbered, out=numbers)
        return numbers


class Layer:
    """The shapes of a file, which is read once for any number of images."""

    def __init__(self, path: PathLike, name: str | None = None) -> None:
        pyogrio, shapely = (
            import_extra("pyogrio", "geo"),
            import_extra("shapely", "geo"),
        )
        self.path = Path(path)
        self.path.stat()  # a missing file gets the usual error
        source, errors = str(self.path.absolute()), pyogrio.errors
        # pyogrio takes "!" for the end of an archive's name, except in GDAL's own kinds
        # of path. This kind means a file from its first byte on.
        if "!" in source:
            source = f"/vsisubfile/0,{source}"
        try:
            name = _choose_layer(pyogrio.list_layers(source), name)
            about, _, packed, _ = pyogrio.raw.read(
                source, name, columns=[], force_2d=True
            )
        except errors.DataSourceError as error:
            raise ValueError(
                f"Cannot read {path}: it is damaged, or lacks a file that belongs "
                "beside it, as a shapefile needs its .shx."
            ) from error
        except (ValueError, errors.DataLayerError) as error:
            raise ValueError(
                f"Cannot read {path}: {str(error).rstrip('.')}."
            ) from error
        shapes = shapely.from_wkb(packed, on_invalid="fix")
        shapes = shapes[~(shapely.is_missing(shapes) | shapely.is_empty(shapes))]
        if not len(shapes):
            raise ValueError(f"{path} holds no shape.")
        self._index = shapely.STRtree(shapes)
        self._bounds = shapely.total_bounds(shapes)
        self._system = _find_system(about["crs"], self._bounds)

    def lay_over(self, image: PathLike, header: Header) -> MapShapes | None:
        """Return the shapes that lie on an image, or None if there are none."""
        shapely, warp = (
            import_extra("shapely", "geo"),
            import_extra("rasterio.warp", "geo"),
        )
        with naming_errors(str(image)):
            place = self._check_image(header)
        # If either names no coordinate system, the two can only be taken to share one.
        systems = self._system, place.system
        differs = all(systems) and self._system != place.system

        def to_pixels(points: Coordinates) -> Coordinates:
            if differs:
                points = np.column_stack(warp.transform(*systems, *points.T))
            return place.to_pixels(points)

        height, width = header.shape
        frame = shapely.box(0, 0, width, height)
        bounds = shapely.transform(frame, place.to_map).bounds
        if differs:
            bounds = warp.transform_bounds(*systems[::-1], *bounds)
        near = self._index.geometries[np.sort(self._index.query(shapely.box(*bounds)))]
        shapes = shapely.transform(near, to_pixels)
        shapes = shapes[shapely.intersects(shapely.envelope(shapes), frame)]
        if not len(shapes):
            return None
        is_placed = header.georeference is not None
        found = MapShapes(
            self.path, str(image), header.shape, {None: 0}, shapes, is_placed
        )
        # Without a georeference, `draw` says why no pixel is covered.
        return None if is_placed and not found.covers_a_pixel() else found

    def miss_error(self, images: object) -> ValueError:
        """Return the error for shapes that lie on none of the images."""
        corners = "({:.7g}, {:.7g}) to ({:.7g}, {:.7g})".format(*self._bounds)
        system = self._system or "an unnamed system"
        return ValueError(
            f"No shape of {self.path} lies on {images}: they run from {corners} in "
            f"{system}. Check that both files have the right coordinate system."
        )

    def _check_image(self, header: Header) -> Place:
        if header.n_pages > 1:
            raise ValueError(f"it is a stack, but {self.path} labels a single image.")
        # GeoJSON is also used for pixels, and then cannot say so.
        is_on_earth = self._system and self.path.suffix.lower() != ".geojson"
        if header.georeference is None and is_on_earth:
            raise ValueError(
                f"it has no georeference, so the shapes of {self.path} cannot be laid "
                "over it. Use the GeoTIFF that they were drawn on."
            )
        return find_place(header.georeference)


def _choose_layer(layers: NDArray[np.object_], wanted: str | None) -> str:
    # A table without shapes, such as QGIS's styles, is a layer too.
    names = [str(name) for name, kind in layers if kind is not None]
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise ValueError("it holds no shape")
    raise ValueError(
        f"its layers are {some_of(names)}; choose one as in variable={names[0]!r} "
        f"(--variable {names[0]})"
    )


def _find_system(text: str | None, bounds: Coordinates) -> Any:
    """Return a layer's coordinate system, if its coordinates can be in it."""
    if text is None:
        return None
    system = import_extra("rasterio.crs", "geo").CRS.from_user_input(text)
    if system.is_geographic:
        # GeoJSON that names no system is taken to be in degrees, whatever it holds.
        return system if (np.abs(bounds) <= [360, 90, 360, 90]).all() else None
    return system if system.is_projected else None

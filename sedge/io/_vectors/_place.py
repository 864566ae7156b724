"""Between an image's pixels and the coordinates of its map."""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._raster import Georeference
from sedge._runtime._extras import import_extra
from sedge.io._calibration import geotiff_tags

Coordinates = NDArray[np.float64]


class Place(NamedTuple):
    """Where an image lies. Its pixels' corners are at whole (column, row)."""

    #: The affine map from pixels, of shape (2, 3).
    matrix: NDArray[np.float64]
    #: The coordinate system, as rasterio's CRS; None if it is unknown.
    system: Any

    def to_map(self, pixels: Coordinates) -> Coordinates:
        """Turn rows of (column, row) into (x, y)."""
        # Not a matrix product, whose rounding may differ between two equal rows.
        across, down, origin = self.matrix.T
        return pixels[:, :1] * across + pixels[:, 1:] * down + origin

    def to_pixels(self, points: Coordinates) -> Coordinates:
        """Turn rows of (x, y) into (column, row)."""
        return (points - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T


def find_place(georeference: Georeference | None) -> Place:
    """Read a georeference. Without one, the map's coordinates are the pixels'."""
    if georeference is None:
        return Place(np.eye(2, 3), None)
    if georeference.transform is None:
        raise ValueError(
            "The image is placed by control points, which give shapes no exact place. "
            "Rectify it first, for example with gdalwarp."
        )
    import tifffile

    # GDAL knows every coordinate system that GeoTIFF's keys can spell, so it is shown
    # a file of one pixel that has them.
    file = BytesIO()
    tags = [(*tag, False) for tag in geotiff_tags(georeference)]
    tifffile.imwrite(file, np.zeros((1, 1), np.uint8), extratags=tags)
    file.seek(0)
    with import_extra("rasterio", "geo").open(file) as dataset:
        system = dataset.crs
    is_on_earth = system is not None and (system.is_projected or system.is_geographic)
    return Place(
        np.reshape(georeference.transform, (2, 3)), system if is_on_earth else None
    )

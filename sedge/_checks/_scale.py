"""The size of a pixel or voxel, in which measurements are given."""

import math
from typing import Any, NamedTuple

import numpy as np

from sedge._checks._raster import Raster
from sedge._checks._volume import Volume

# WGS 84: the radius at the equator in metres, and the square of the eccentricity.
_EARTH_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014
#: The unit of a Mercator map, which is a metre on the ground only at the equator.
MERCATOR_METRE = "mercator-m"


class Scale(NamedTuple):
    """The step along each axis, and what to call its unit in a table."""

    spacing: tuple[float, ...]
    unit: str


def find_scale(source: object, spacing: Any, unit: str | None, ndim: int) -> Scale:
    """Return the scale that the caller gives, or else what a source declares."""
    if spacing is not None:
        steps = np.asarray(spacing)
        is_numbers = steps.shape in ((), (1,), (ndim,)) and steps.dtype.kind in "iuf"
        if not (is_numbers and (np.isfinite(steps) & (steps > 0)).all()):
            raise ValueError(
                f"spacing (--spacing) must be one size above 0, or one for each of the "
                f"{ndim} axes, got {spacing!r}."
            )
        return _named(np.broadcast_to(steps, ndim).tolist(), unit)
    if unit is not None:
        raise ValueError("unit (--unit) is that of spacing (--spacing). Give both.")
    if isinstance(source, Volume):
        return _named(source.spacing, source.unit)
    if not isinstance(source, Raster) or source.pixel_size is None:
        return _named((1,) * ndim, None)
    place = source.georeference
    if place is not None and place.transform is not None:
        if source.unit == "degree":
            return _named(_in_metres(place.transform, source.shape), "m")
        if source.unit == MERCATOR_METRE:
            metres = _mercator_metre(place.transform, source.shape)
            return _named(np.multiply(source.pixel_size, metres), "m")
    return _named(source.pixel_size, source.unit)


def _named(spacing: Any, unit: str | None) -> Scale:
    steps = tuple(map(float, spacing))
    return Scale(steps, unit or ("px" if set(steps) == {1} else "unknown"))


def _in_metres(transform: Any, shape: tuple[int, ...]) -> tuple[float, float]:
    """Return the size on the ground of the central pixel of a grid in degrees."""
    a, b, _, d, e, f = map(math.radians, transform)
    east, north = _metres_per_radian((d * shape[1] + e * shape[0]) / 2 + f)
    return math.hypot(b * east, e * north), math.hypot(a * east, d * north)


def _mercator_metre(transform: Any, shape: tuple[int, ...]) -> float:
    """Return the length on the ground of a Mercator map's unit, at its centre."""
    *_, d, e, f = transform
    northing = (d * shape[1] + e * shape[0]) / 2 + f
    latitude = math.atan(math.sinh(northing / _EARTH_RADIUS))
    east, north = _metres_per_radian(latitude)
    # The two directions differ by at most 0.7%. Their geometric mean gives the true
    # area, and keeps pixels square, as perimeters need.
    return math.sqrt(east * north * math.cos(latitude)) / _EARTH_RADIUS


def _metres_per_radian(latitude: float) -> tuple[float, float]:
    """Return the length of a radian of longitude, and that of one of latitude."""
    flatness = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    east = _EARTH_RADIUS * math.cos(latitude) / math.sqrt(flatness)
    north = _EARTH_RADIUS * (1 - _ECCENTRICITY_SQUARED) / flatness**1.5
    return east, north

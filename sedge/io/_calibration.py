"""The size of a file's pixels, and their place on the earth."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple
from xml.etree import ElementTree

from sedge._checks._raster import Georeference
from sedge._checks._scale import MERCATOR_METRE

Transform = tuple[float, float, float, float, float, float]

METRES = {
    "pm": 1e-12,
    "Å": 1e-10,
    "nm": 1e-9,
    "um": 1e-6,
    "mm": 1e-3,
    "cm": 1e-2,
    "inch": 0.0254,
    "m": 1.0,
}
_SECONDS = {
    **dict.fromkeys(["ns", "nsec", "nanosecond"], 1e-9),
    **dict.fromkeys(["us", "µs", "μs", "usec", "µsec", "microsecond"], 1e-6),
    **dict.fromkeys(["ms", "msec", "millisecond"], 1e-3),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hr", "hour"], 3600.0),
    **dict.fromkeys(["d", "day"], 86400.0),
}
_UNIT_SPELLINGS = {
    **dict.fromkeys(["micron", "microns", "µm", "μm"], "um"),
    **dict.fromkeys(["in", "inches"], "inch"),
    **dict.fromkeys(["angstrom", "Angstrom", "\N{ANGSTROM SIGN}"], "Å"),
    "picometer": "pm",
    "nanometer": "nm",
    "micrometer": "um",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
}
# ImageJ writes a letter outside ASCII as its number.
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# The values of TIFF's ResolutionUnit tag; those past 3 are common extensions.
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# What programs write when they know no resolution, and screens of double density.
_PLACEHOLDER_DPI = (1, 72, 96, 144)

# GeoTIFF's tags: three that place the image, three that name its coordinate system,
# and the coefficients of a satellite's camera model.
_PIXEL_SCALE, _TIE_POINTS, _MATRIX = 33550, 33922, 34264
_GEO_KEYS, _GEO_DOUBLES, _GEO_TEXT, _RPC = 34735, 34736, 34737, 50844
_PLACING_TAGS = (_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _RPC)
_SHORT, _DOUBLE = 3, 12  # TIFF's codes for the types
# Keys of the _GEO_KEYS tag, and the values of theirs that matter here.
_MODEL_TYPE, _PROJECTED, _GEOGRAPHIC = 1024, 1, 2
_GEOGRAPHIC_SYSTEM = 2048
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2
_PROJECTION, _UTM_ZONES = 3072, range(32601, 32761)
_LINEAR_UNIT, _LINEAR_UNITS = 3076, {9001: "m", 9002: "ft", 9003: "ft"}
# Web Mercator, its former code, and World Mercator. Esri's programs and older GDALs
# give the first no code, but one of these names.
_MERCATOR_SYSTEMS = (3857, 3785, 3395)
_MERCATOR_NAMES = re.compile("(web|pseudo).mercator", re.IGNORECASE)


class Calibration(NamedTuple):
    """What a file declares of its geometry. `Header` describes the fields."""

    pixel_size: tuple[float, float] | None = None
    unit: str | None = None
    z_spacing: float | None = None
    frame_interval: float | None = None
    georeference: Georeference | None = None


def from_resolution(across: float, down: float, unit: str | None) -> Calibration:
    """Read a resolution in pixels per unit."""
    if unit is None or not (0 < across < math.inf and 0 < down < math.inf):
        return Calibration()
    if unit in ("inch", "cm") and across == down:
        dpi = across * METRES["inch"] / METRES[unit]
        if round(dpi) in _PLACEHOLDER_DPI:
            return Calibration()
    return Calibration((1 / down, 1 / across), unit)


def read_calibration(tiff: Any) -> Calibration:
    """Read the geometry of an open `tifffile.TiffFile`."""
    first = tiff.pages.first
    georeference = _read_georeference(first.tags)
    if georeference is not None:
        return from_georeference(georeference)
    if tiff.is_ome and (calibration := _read_ome(tiff.ome_metadata)) != Calibration():
        return calibration
    across, down = (_ratio(first.tags.valueof(f"{axis}Resolution")) for axis in "XY")
    unit = RESOLUTION_UNITS.get(first.tags.valueof("ResolutionUnit", 2))
    if not tiff.is_imagej:
        settings = first.tags.valueof("ExifTag")
        # A camera's resolution is that of a print, and says nothing of the scene.
        if isinstance(settings, dict) and "FocalLength" in settings:
            return Calibration()
        return from_resolution(across, down, unit)
    notes = tiff.imagej_metadata
    unit = spell_unit(notes.get("unit", unit))
    down /= convert_length(1, spell_unit(notes.get("yunit")), unit) or 1
    calibration = from_resolution(across, down, unit)
    # ImageJ leaves out a spacing of 1.
    is_calibrated = "unit" in notes and calibration.unit and notes.get("slices", 1) > 1
    spacing = notes.get("spacing", 1 if is_calibrated else None)
    depth = convert_length(spacing, spell_unit(notes.get("zunit")), unit)
    if depth and unit is None and across > 0 and down > 0 and (across, down) != (1, 1):
        # Even without a unit, the three sizes give the proportions of a voxel.
        calibration = Calibration((1 / down, 1 / across))
    return calibration._replace(
        z_spacing=depth,
        frame_interval=in_seconds(notes.get("finterval"), notes.get("tunit")),
    )


def from_georeference(georeference: Georeference) -> Calibration:
    """Add the size of a pixel on the ground to a georeference."""
    if georeference.transform is None:
        return Calibration(georeference=georeference)
    a, b, _, d, e, _ = georeference.transform
    keys = geo_keys(georeference)
    unit: str | None
    if keys.get(_MODEL_TYPE) == _GEOGRAPHIC:
        unit = "degree"
    elif keys.get(_PROJECTION) in _UTM_ZONES:
        unit = "m"
    elif _is_mercator(georeference):
        unit = MERCATOR_METRE
    else:
        unit = _LINEAR_UNITS.get(keys.get(_LINEAR_UNIT, 0))
    pixel_size = math.hypot(b, e), math.hypot(a, d)
    return Calibration(pixel_size, unit, georeference=georeference)


def _is_mercator(georeference: Georeference) -> bool:
    names = [str(value) for code, _, _, value in georeference.tags if code == _GEO_TEXT]
    has_code = geo_keys(georeference).get(_PROJECTION) in _MERCATOR_SYSTEMS
    return has_code or any(map(_MERCATOR_NAMES.search, names))


def georeference_of(
    transform: Transform, epsg: int | None, is_geographic: bool
) -> Georeference:
    """Make a georeference from an affine transform and a coordinate system's code."""
    # GeoTIFF keeps the codes from 32767 up for its own uses.
    if epsg is None or epsg >= 32767:
        return Georeference(transform)
    model = _GEOGRAPHIC if is_geographic else _PROJECTED
    system = _GEOGRAPHIC_SYSTEM if is_geographic else _PROJECTION
    directory = (1, 1, 0, 2, _MODEL_TYPE, 0, 1, model, system, 0, 1, epsg)
    return Georeference(transform, ((_GEO_KEYS, _SHORT, len(directory), directory),))


def geotiff_tags(georeference: Georeference) -> list[tuple[int, int, int, Any]]:
    """Return the tags to write: the source's, unless `transform` has been changed."""
    transform = georeference.transform
    if transform is None or transform == _find_transform(georeference):
        return list(georeference.tags)
    a, b, c, d, e, f = transform
    shift = _origin_shift(georeference)
    c, f = c + shift * (a + b), f + shift * (d + e)
    matrix = (a, b, 0, c, d, e, 0, f, 0, 0, 0, 0, 0, 0, 0, 1)
    kept = [tag for tag in georeference.tags if tag[0] not in _PLACING_TAGS]
    return [*kept, (_MATRIX, _DOUBLE, len(matrix), matrix)]


def _read_georeference(tags: Any) -> Georeference | None:
    if not any(code in tags for code in _PLACING_TAGS):
        return None
    found = []
    for code in (*_PLACING_TAGS, _GEO_KEYS, _GEO_DOUBLES, _GEO_TEXT):
        if code in tags:
            tag = tags[code]
            # tifffile strips text, whose length the keys count on, and gives long
            # lists as arrays, which cannot be compared.
            value = tag.astuple()[3] if code == _GEO_TEXT else _as_tuple(tag.value)
            found.append((code, int(tag.dtype), tag.count, value))
    unplaced = Georeference(None, tuple(found))
    return unplaced._replace(transform=_find_transform(unplaced))


def _find_transform(georeference: Georeference) -> Transform | None:
    values = {code: value for code, _, _, value in georeference.tags}
    if _PIXEL_SCALE in values and _TIE_POINTS in values:
        width, height = values[_PIXEL_SCALE][:2]
        column, row, _, x, y = values[_TIE_POINTS][:5]
        a, b, c = width, 0.0, x - column * width
        d, e, f = 0.0, -height, y + row * height
    elif _MATRIX in values:
        a, b, _, c, d, e, _, f = values[_MATRIX][:8]
    else:
        return None
    shift = _origin_shift(georeference)
    return a, b, c - shift * (a + b), d, e, f - shift * (d + e)


def _origin_shift(georeference: Georeference) -> float:
    """Return how far into the first pixel the tags put their origin, in pixels."""
    return 0.5 if geo_keys(georeference).get(_RASTER_TYPE) == _PIXEL_IS_POINT else 0.0


def geo_keys(georeference: Georeference) -> dict[int, int]:
    """Read the key directory: a header, then (key, location, count, value) rows."""
    for code, _, _, directory in georeference.tags:
        if code == _GEO_KEYS:
            return dict(zip(directory[4::4], directory[7::4], strict=False))
    return {}


def _read_ome(xml: str) -> Calibration:
    """Read the sizes on which all images of an OME file agree."""
    try:
        images = ElementTree.fromstring(xml).findall(".//{*}Pixels")
    except ElementTree.ParseError:
        return Calibration()
    found = set()
    for image in images:
        units = [
            spell_unit(image.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"
        ]
        width, height, depth = (
            convert_length(image.get(f"PhysicalSize{axis}"), unit, units[0])
            for axis, unit in zip("XYZ", units, strict=True)
        )
        found.add(
            Calibration(
                (height or width, width) if width else None,
                units[0] if width or depth else None,
                depth,
                in_seconds(image.get("TimeIncrement"), image.get("TimeIncrementUnit")),
            )
        )
    return found.pop() if len(found) == 1 else Calibration()


def spell_unit(unit: Any) -> str | None:
    """Return a unit's short name, such as "um"; None for pixels."""
    unit = unit.decode() if isinstance(unit, bytes) else unit
    if unit in (None, "", "pixel", "pixels"):
        return None
    name = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(unit))
    return _UNIT_SPELLINGS.get(name, name)


def convert_length(length: Any, unit: str | None, wanted: str | None) -> float | None:
    """Express a length in the wanted unit; None if it is no positive number."""
    try:
        number = abs(float(length))
    except (TypeError, ValueError):
        return None
    if unit != wanted and unit in METRES and wanted in METRES:
        number *= METRES[unit] / METRES[wanted]
    return number if 0 < number < math.inf else None


def in_seconds(interval: Any, unit: Any) -> float | None:
    """Express a time in seconds; None if it is no positive number."""
    number = convert_length(interval, None, None)
    return number and number * _SECONDS.get(spell_unit(unit) or "s", 1.0)


def _ratio(rational: Any) -> float:
    numerator, denominator = (*_as_tuple(rational or 0), 1)[:2]
    return numerator / denominator if denominator else 0.0


def _as_tuple(value: Any) -> tuple[Any, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, tuple | list) else (value,)

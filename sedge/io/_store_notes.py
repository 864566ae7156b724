"""What programs note beside an HDF5 or Zarr array: axes, spacing and no-data value."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sedge.io._calibration import Calibration, convert_length, in_seconds, spell_unit

if TYPE_CHECKING:
    from sedge.io._header import Header

# Where HDF5 itself, Zarr 3, xarray and funlib name the axes.
_AXIS_KEYS = ("DIMENSION_LABELS", "dimension_names", "_ARRAY_DIMENSIONS", "axis_names")
# Where ilastik and Fiji, funlib, and the CREMI data give the size of a voxel.
_SPACING_KEYS = ("element_size_um", "voxel_size", "resolution")
_LETTERS = {letter.lower(): letter for letter in "TZYXC"} | {
    "time": "T",
    **dict.fromkeys(["c^", "band", "channel", "channels"], "C"),
}
_OME_UNITS = {
    "pm": "picometer",
    "Å": "angstrom",
    "nm": "nanometer",
    "um": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "inch": "inch",
}
_OME_TYPES = {"T": "time", "C": "channel"}


class Notes(NamedTuple):
    """What is noted about an array."""

    #: A letter for each axis, as in `Layout`.
    axes: str | None = None
    #: The step along each axis, or along each spatial one, and its unit.
    steps: Sequence[tuple[float, Any]] = ()
    is_ome: bool = False

    def calibration(self, axes: str) -> Calibration:
        """Return the geometry of the array, given the axes that it is read with."""
        if len(self.steps) != len(axes):
            axes = "".join(axis for axis in axes if axis not in "TCS")
        # Writers of three sizes give a single plane a depth too.
        steps = dict(zip(axes[::-1].replace("Q", "Z"), self.steps[::-1], strict=False))
        interval = in_seconds(*steps["T"]) if steps.get("T", (0, None))[1] else None
        if not {"Y", "X"} <= steps.keys():
            return Calibration(frame_interval=interval)
        unit = spell_unit(steps["X"][1])
        if unit and not spell_unit(steps.get("Z", (None, None))[1]):
            steps.pop("Z", None)  # OME-Zarr needs a scale even for an unknown depth
        depth, height, width = (
            convert_length(size, spell_unit(own), unit)
            for size, own in (steps.get(axis, (None, None)) for axis in "ZYX")
        )
        pixel_size = (height, width) if height and width else None
        return Calibration(pixel_size, unit, depth, interval)


def plain_notes(attributes: Mapping[str, Any], ndim: int) -> Notes:
    """Read the attributes of an array."""
    names = next((attributes[key] for key in _AXIS_KEYS if _has(attributes, key)), None)
    if "axistags" in attributes:  # ilastik's
        names = [axis["key"] for axis in json.loads(attributes["axistags"])["axes"]]
    axes = _letters(names) if names is not None and len(names) == ndim else None
    key = next((key for key in _SPACING_KEYS if _has(attributes, key)), None)
    if key is None:
        return Notes(axes)
    sizes = np.ravel(attributes[key]).tolist()
    units = ["um"] if key == "element_size_um" else attributes.get("units", [None])
    return Notes(axes, list(zip(sizes, np.resize(units, len(sizes)), strict=True)))


def pyramid_notes(pyramid: Mapping[str, Any], level: Mapping[str, Any]) -> Notes:
    """Read one level of OME-Zarr's ``multiscales``."""
    # The first two versions had five fixed axes, and the third bare names.
    axes = [
        {"name": axis} if isinstance(axis, str) else axis
        for axis in pyramid.get("axes", "tczyx")
    ]
    scale = np.ones(len(axes))
    for part in level, pyramid:
        for step in part.get("coordinateTransformations", ()):
            scale = scale * step.get("scale", 1)
    steps = zip(scale.tolist(), (axis.get("unit") for axis in axes), strict=True)
    return Notes(_letters([axis["name"] for axis in axes]), list(steps), is_ome=True)


def noted_nodata(attributes: Mapping[str, Any]) -> float | None:
    """Read the no-data value from an array's attributes, if they hold a number."""
    try:
        return float(np.asarray(attributes["nodata"]).item())
    except (KeyError, TypeError, ValueError):
        return None


def describe_nodata(nodata: float | None) -> dict[str, Any]:
    """Return the attributes that `noted_nodata` reads."""
    if nodata is None:
        return {}
    # Zarr's JSON has no number for NaN or infinity.
    return {"nodata": float(nodata) if math.isfinite(nodata) else str(nodata)}


def describe_plain(axes: str, like: Header) -> dict[str, Any]:
    """Return the attributes from which `plain_notes` and others read the geometry."""
    steps = _steps(like)
    sizes = [steps[axis] for axis in axes if axis in "ZYX"]
    attributes: dict[str, Any] = {"axis_names": list(axes.lower())}
    if like.pixel_size is not None and None not in sizes:
        attributes["voxel_size"] = sizes
        if like.unit is not None:
            attributes["units"] = [like.unit] * len(sizes)
        if like.unit == "um":
            attributes["element_size_um"] = sizes
    return attributes


def describe_pyramid(axes: str, like: Header) -> dict[str, Any]:
    """Return the attributes of an OME-Zarr 0.4 image whose only level is "0"."""
    steps, described = _steps(like), []
    for axis in axes:
        entry = {"name": axis.lower(), "type": _OME_TYPES.get(axis, "space")}
        unit = "second" if axis == "T" else _OME_UNITS.get(like.unit or "", like.unit)
        described.append(entry | ({"unit": unit} if unit and steps[axis] else {}))
    scale = {"type": "scale", "scale": [steps[axis] or 1.0 for axis in axes]}
    level = {"path": "0", "coordinateTransformations": [scale]}
    return {"multiscales": [{"version": "0.4", "axes": described, "datasets": [level]}]}


def _steps(like: Header) -> dict[str, float | None]:
    steps = like.frame_interval, None, like.z_spacing, *(like.pixel_size or [None] * 2)
    return dict(zip("TCZYX", steps, strict=True))


def _has(attributes: Mapping[str, Any], key: str) -> bool:
    return attributes.get(key) is not None


def _letters(names: Sequence[Any]) -> str | None:
    """Turn the names of axes into letters, if they include rows and columns."""
    words = [name.decode() if isinstance(name, bytes) else str(name) for name in names]
    letters = "".join(_LETTERS.get(word.lower(), "Q") for word in words)
    return letters if letters.count("Y") == letters.count("X") == 1 else None

"""The JSON that labelme saves beside each image.

Shapes are drawn with Pillow, in the file's order, as labelme's own export draws them.
"""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._windows import Window, shape_of
from sedge.io._header import read_header
from sedge.io._images import read_image
from sedge.io._labels._shapes import (
    BACKGROUND,
    UNLABELLED,
    Shape,
    ShapeSet,
    Size,
    check_points,
    check_size,
    reading_fields,
    window_around,
)

# The two labels to which labelme's examples give a meaning.
_RESERVED_LABELS = {"_background_": BACKGROUND, "__ignore__": UNLABELLED}
# "rotation" is X-AnyLabeling's name for a turned rectangle.
_POLYGONS = ("polygon", "oriented_rectangle", "rotation")
_LINES = ("line", "linestrip")
_POINTS = ("point", "points")


@dataclass(frozen=True)
class LabelmeShapes(ShapeSet):
    """One file of labelme."""

    records: list[dict[str, Any]]

    @property
    def class_names(self) -> dict[int, str]:
        """The label of each value of a class map."""
        return {value: key or "background" for key, value in self.class_values.items()}

    def draw(self) -> Iterator[Shape]:
        """Draw each shape. Those of one label and group are one object."""
        groups: dict[tuple[str, str], int] = {}
        for number, record in enumerate(self.records, 1):
            label, group = str(record["label"]), record.get("group_id")
            shape_type = record.get("shape_type") or "polygon"
            with reading_fields(f"shape {number} ({label})"):
                window, mask = _draw(record, shape_type, self.size)
            if label in _RESERVED_LABELS:
                yield Shape(window, mask, _RESERVED_LABELS[label])
            elif shape_type in _LINES:
                yield Shape(window, mask, number, label, "line")
            elif shape_type in _POINTS:
                yield Shape(window, mask, number, label, "point")
            elif group is None:
                yield Shape(window, mask, number, label)
            else:
                owner = groups.setdefault((label, str(group)), number)
                yield Shape(window, mask, owner, label)


def parse_labelme(path: Path, document: dict[str, Any]) -> LabelmeShapes:
    """Check the outline of a file. Its shapes are checked when they are drawn."""
    records, image_name = document["shapes"], str(document.get("imagePath") or "")
    if not isinstance(records, list):
        raise ValueError("its shapes are not a list.")
    labels = {str(record["label"]) for record in records}
    size = _find_size(path, document, image_name)
    return LabelmeShapes(path, image_name, size, _number_classes(labels), records)


def number_classes_alike(files: Iterable[LabelmeShapes]) -> list[LabelmeShapes]:
    """Give each label one value in all the files, each of which knows only its own."""
    files = list(files)
    labels = {
        label for file in files for label in file.class_values if label is not None
    }
    values = _number_classes(labels)
    return [replace(file, class_values=values) for file in files]


def _number_classes(labels: set[str]) -> dict[str | None, int]:
    """Count from 1 in the order of the alphabet, unless the labels are numbers."""
    names = sorted(labels - _RESERVED_LABELS.keys())
    if all(name.isdecimal() and 0 < int(name) < 2**31 for name in names):
        return {None: 0} | {name: int(name) for name in names}
    return {None: 0} | {name: value for value, name in enumerate(names, 1)}


def _find_size(path: Path, document: dict[str, Any], image_name: str) -> Size:
    if document.get("imageHeight") and document.get("imageWidth"):
        return check_size(document["imageHeight"], document["imageWidth"])
    # Early versions wrote no size.
    if document.get("imageData"):
        return read_header(base64.b64decode(document["imageData"])).shape
    image = path.parent / PureWindowsPath(image_name).as_posix()
    if not image.is_file():
        raise ValueError(
            "it states no imageHeight and imageWidth, and its image is not at "
            f"{image}. Open it in labelme, and save it again."
        )
    return read_header(image).shape


def _draw(
    record: dict[str, Any], shape_type: str, size: Size
) -> tuple[Window, NDArray[np.bool_]]:
    from PIL import Image, ImageDraw

    points = check_points(record["points"], size)
    if shape_type == "circle":
        centre, on_rim = points
        radius = np.hypot(*(on_rim - centre))
        points = np.array([centre - radius, centre + radius])
    window = window_around(points, size)
    points = points - (window[1].start, window[0].start)
    corners = [tuple(point) for point in points.tolist()]
    box = [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]

    canvas = Image.new("L", shape_of(window)[::-1])
    pen = ImageDraw.Draw(canvas)
    if shape_type in _POLYGONS:
        if len(corners) < 3:
            raise ValueError("a polygon needs three points.")
        pen.polygon(corners, fill=1, outline=1)
    elif shape_type == "rectangle":
        pen.rectangle(box, fill=1)
    elif shape_type == "circle":
        pen.ellipse(box, fill=1)
    elif shape_type in _LINES:
        pen.line(corners, fill=1)
    elif shape_type in _POINTS:
        pen.point(corners, fill=1)
    elif shape_type == "mask":
        # The mask is a PNG of the box that the two points span.
        picture = read_image(base64.b64decode(record["mask"]))
        mask = Image.fromarray(np.atleast_3d(picture).any(axis=2))
        canvas.paste(1, (int(box[0]), int(box[1])), mask)
    else:
        raise ValueError(f"its type, {shape_type!r}, is unknown. Draw it as a polygon.")
    return window, np.asarray(canvas) != 0

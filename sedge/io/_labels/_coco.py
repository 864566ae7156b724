"""COCO's JSON, which holds the objects of a whole set of images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._windows import Window, shape_of
from sedge.io._labels._shapes import (
    UNLABELLED,
    Shape,
    ShapeSet,
    Size,
    check_points,
    check_size,
    reading_fields,
    window_around,
)


@dataclass(frozen=True)
class CocoShapes(ShapeSet):
    """The annotations that a COCO file has for one image."""

    records: list[dict[str, Any]]
    category_names: dict[int, str]

    @property
    def name(self) -> str:
        """The file, and the image within it."""
        return f"{self.path}, image {self.image_name}"

    @property
    def class_names(self) -> dict[int, str]:
        """The name of each category, by its id."""
        return {self.class_values[None]: "background"} | self.category_names

    def draw(self) -> list[Shape]:
        """Draw crowds, then objects from large to small.

        COCO does not say which of two objects is in front. This way a cup is not
        hidden by its table.
        """
        shapes = []
        for number, record in enumerate(self.records, 1):
            with reading_fields(f"annotation {record.get('id', number)}"):
                shapes.append(_draw(record, number, self.size))
        return sorted(shapes, key=lambda s: (s.owner != UNLABELLED, -s.mask.sum()))


def parse_coco(path: Path, document: dict[str, Any]) -> list[CocoShapes]:
    """Sort a file's annotations by image. Each is checked when it is drawn."""
    records = document["annotations"]
    if any("segments_info" in record for record in records):
        raise ValueError(
            "it only describes panoptic labels. Give the folder of their PNG files, "
            "with unlabelled=0 (--unlabelled 0)."
        )
    if not any(record.get("segmentation") for record in records):
        raise ValueError(
            "it has no polygon or mask, and boxes have no outlines. Export the "
            "segmentations too."
        )
    images = {_key(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise ValueError("two of its images have the same id.")
    by_image = defaultdict(list)
    for record in records:
        by_image[_key(record["image_id"])].append(record)
    if not by_image.keys() & images.keys():
        raise ValueError("no annotation has the image_id of one of its images.")

    in_use = {_category(record) for record in records}
    values: dict[str | None, int] = {key: int(key) for key in in_use}
    # Some tools count categories from 0, which the background then cannot be.
    values[None] = max(values.values()) + 1 if "0" in in_use else 0
    names = {
        int(category["id"]): str(category.get("name"))
        for category in document.get("categories") or ()
        if _key(category["id"]) in in_use
    }
    return [
        CocoShapes(
            path,
            str(image["file_name"]),
            check_size(image["height"], image["width"]),
            values,
            by_image[key],
            names,
        )
        for key, image in images.items()
    ]


def _key(identifier: Any) -> str:
    """Make 7, 7.0 and "7" one id, as scripts that merge files mix them."""
    if identifier is None:
        raise ValueError("an id is null.")
    return str(identifier).removesuffix(".0")


def _category(record: dict[str, Any]) -> str:
    return _key(record.get("category_id", 1))


def _draw(record: dict[str, Any], number: int, size: Size) -> Shape:
    segmentation = record.get("segmentation")
    is_crowd = bool(int(record.get("iscrowd") or 0))
    if not segmentation or segmentation == [[]]:
        # Somewhere in the box is an outline that nobody drew.
        left, top, width, height = map(float, record["bbox"])
        corners = check_points([left, top, left + width, top + height], size)
        window = window_around(corners, size)
        return Shape(window, np.ones(shape_of(window), bool), UNLABELLED)
    if isinstance(segmentation, dict):
        window, mask = _decode_runs(segmentation, size)
    else:
        is_flat = not isinstance(segmentation[0], list)
        window, mask = _fill_polygons([segmentation] if is_flat else segmentation, size)
    return Shape(window, mask, UNLABELLED if is_crowd else number, _category(record))


def _fill_polygons(
    polygons: Sequence[Any], size: Size
) -> tuple[Window, NDArray[np.bool_]]:
    """Mark the pixels whose centre is inside any of an object's polygons."""
    parts = [check_points(polygon, size) for polygon in polygons if len(polygon)]
    points = np.concatenate(parts)
    if max(map(len, parts)) < 3:
        raise ValueError("a polygon needs three points, as [x1, y1, x2, y2, ...].")
    if points.max() <= 1 and (points % 1).any():
        raise ValueError("its points are shares of the image, but COCO's are pixels.")
    window = window_around(points, size)
    mask = np.zeros(shape_of(window), bool)
    # In COCO's coordinates, the centre of the first pixel is (0.5, 0.5).
    origin = (window[1].start + 0.5, window[0].start + 0.5)
    for part in parts:
        mask |= _fill_polygon(part - origin, shape_of(window))
    return window, mask


def _fill_polygon(points: NDArray[np.float64], size: Size) -> NDArray[np.bool_]:
    """Fill by the even-odd rule, in a time that grows with area plus perimeter."""
    height, width = size
    (x0, y0), (x1, y1) = points.T, np.roll(points, -1, axis=0).T

    # Step 1: list every crossing of a side with a row of pixel centres.
    first_row = np.ceil(np.minimum(y0, y1)).clip(0, height).astype(np.intp)
    n_rows = np.ceil(np.maximum(y0, y1)).clip(0, height).astype(np.intp) - first_row
    side = np.repeat(np.arange(len(points)), n_rows)
    first_crossing = np.cumsum(n_rows) - n_rows
    rows = first_row[side] + np.arange(len(side)) - first_crossing[side]
    along = (rows - y0[side]) / (y1 - y0)[side]
    columns = np.ceil(x0[side] + along * (x1 - x0)[side]).clip(0, width)

    # Step 2: each crossing flips the pixels to its right.
    flips = np.zeros((height, width + 1), bool)
    np.logical_xor.at(flips, (rows, columns.astype(np.intp)), True)
    return np.logical_xor.accumulate(flips[:, :-1], axis=1)


def _decode_runs(
    encoded: dict[str, Any], size: Size
) -> tuple[Window, NDArray[np.bool_]]:
    """Expand run lengths, which go down the columns and start with background."""
    height, width = size
    if check_size(*encoded["size"]) != size:
        raise ValueError(
            f"its mask has the size {encoded['size']}, but its image {list(size)}."
        )
    counts = encoded["counts"]
    runs = np.array(
        _unpack_runs(counts) if isinstance(counts, str) else counts, np.int64
    )
    n_pixels = height * width
    if runs.sum() != n_pixels or runs.min() < 0 or runs.max() > n_pixels:
        raise ValueError("its run lengths do not add up to the image's size.")
    mask = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return np.s_[:0, :0], mask[:0, :0]
    window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return window, mask[window].copy()


def _unpack_runs(text: str) -> list[int]:
    """Decode the compressed form of run lengths.

    A character, less 48, holds five bits of a signed number, lowest first, and a
    sixth that says whether more follow. From the fourth on, a number is the
    difference from the run two before.
    """
    runs: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or shift > 60:
            raise ValueError("its compressed run lengths are damaged.")
        value |= (code & 0b011111) << shift
        shift += 5
        if not code & 0b100000:
            if code & 0b010000:
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs

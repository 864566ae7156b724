"""Open the JSON of labelme or COCO, and find an image's shapes in it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath, PureWindowsPath

from sedge._storage._atomic import PathLike
from sedge.io._folders import fold_name
from sedge.io._labels._coco import parse_coco
from sedge.io._labels._labelme import parse_labelme
from sedge.io._labels._shapes import ShapeSet, reading_fields


def is_json(path: object) -> bool:
    """Tell whether a file is to be read as shapes, rather than as pixels."""
    return isinstance(path, str | PurePath) and Path(path).suffix.lower() == ".json"


def read_shape_sets(path: PathLike) -> Sequence[ShapeSet]:
    """Return the shapes of each image in a file."""
    path = Path(path)
    try:
        document = json.loads(path.read_bytes())
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot read {path}: save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot read {path}: it is not JSON ({error}).") from error
    fields = document.keys() if isinstance(document, dict) else set()
    with reading_fields(str(path)):
        if "shapes" in fields:
            return [parse_labelme(path, document)]
        if {"images", "annotations"} <= fields:
            return parse_coco(path, document)
    if "features" in fields:
        raise ValueError(f"{path} is GeoJSON. Give it the extension .geojson.")
    raise ValueError(
        f"{path} is neither labelme's JSON, which has \"shapes\", nor COCO's, which "
        'has "images" and "annotations". Export the labels as one of those, or as '
        "PNG masks."
    )


def find_shapes(
    images: Iterable[Path], shape_sets: Iterable[ShapeSet]
) -> dict[Path, ShapeSet]:
    """Map those images that a COCO file names to their shapes.

    The file's name decides. Among namesakes, the folders above it do, and then its
    extension.
    """
    by_name = defaultdict(list)
    for shapes in shape_sets:
        by_name[_steps_up(shapes.image_name)[0]].append(shapes)
    found = {}
    for image in images:
        namesakes = by_name.get(fold_name(image.stem), [])
        likeness = [_likeness(image, each.image_name) for each in namesakes]
        if not namesakes:
            continue
        if likeness.count(max(likeness)) > 1:
            raise ValueError(
                f"Both {namesakes[0].name} and {namesakes[1].name} could be the labels "
                f"of {image}. Give one JSON file, with each image in it once."
            )
        found[image] = namesakes[likeness.index(max(likeness))]
    return found


def _steps_up(name: str) -> list[str]:
    """Return a file's stem and then its folders, with either kind of slash."""
    path = PureWindowsPath(name)
    return [fold_name(step) for step in (path.stem, *reversed(path.parent.parts))]


def _likeness(image: Path, name: str) -> tuple[int, bool]:
    n_shared = 0
    ours, theirs = _steps_up(str(image.absolute())), _steps_up(name)
    for our_step, their_step in zip(ours, theirs, strict=False):
        if our_step != their_step:
            break
        n_shared += 1
    return n_shared, name.lower().endswith(image.suffix.lower())

"""Turn the shapes of a labelling tool into annotations and class maps."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, Boundaries, Objects, Regions
from sedge._checks._sequences import naming_errors
from sedge._runtime._windows import Window
from sedge.io._labels._lines import as_boundaries
from sedge.io._labels._options import Kind, Unlabelled
from sedge.io._picture import turn_upright

Size = tuple[int, int]

#: The `Shape.owner` of pixels that no shape covers, and of those to be left out.
BACKGROUND, UNLABELLED = 0, -1
# Shapes may stick out of their image, but by more than this many times its size they
# are in other units, and drawing them could take long.
_MAX_OVERHANG = 10
# A shape whose coordinates run from 0 to 1 covers no more than 2 x 2 pixels.
_MOST_PIXELS_OF_A_SHARE = 4


class Shape(NamedTuple):
    """One drawn shape, as a mask over a window of the image."""

    window: Window
    mask: NDArray[np.bool_]
    #: The object that it is part of, counted from 1, or BACKGROUND or UNLABELLED.
    owner: int
    #: The name (labelme) or id (COCO) of its class.
    class_key: str | None = None
    form: Literal["area", "line", "point"] = "area"


@dataclass(frozen=True)
class ShapeSet(ABC):
    """The shapes that a JSON file holds for one image."""

    path: Path
    #: The image's path, as the tool wrote it.
    image_name: str
    size: Size
    #: The value that each class has in a class map; None stands for the background.
    class_values: Mapping[str | None, int]

    @property
    def name(self) -> str:
        """What to call these labels in an error."""
        return str(self.path)

    @property
    def may_be_misscaled(self) -> bool:
        """Whether shapes that are all tiny must be in other units than pixels."""
        return True

    @property
    @abstractmethod
    def class_names(self) -> dict[int, str]:
        """The name of each value of a class map."""

    @abstractmethod
    def draw(self) -> Iterable[Shape]:
        """Draw the shapes, of which later ones cover earlier ones."""

    def to_annotation(
        self, kind: Kind, unlabelled: Unlabelled, turn: int = 1
    ) -> Annotation:
        """Make each object a region, or draw all outlines if there are open lines."""
        if kind == "objects":
            return self.to_objects(unlabelled, turn)
        with naming_errors(self.name):
            owners, _, lines = self._paint(turn)
            if lines is None:
                ignore = _find_unlabelled(owners, unlabelled)
                if kind == "boundaries":
                    return as_boundaries(owners > 0, ignore)
                # Without a zero, the parts of a lone object are not a binary mask.
                return Regions(owners + 2, ignore)
            if kind == "regions":
                raise ValueError(
                    "it has open lines, which enclose no region. Leave out kind "
                    "(--kind), or draw polygons."
                )
            ignore = _find_unlabelled(owners, unlabelled)
            regions = Regions(owners, ignore & ~lines)
            return Boundaries(lines | regions.boundaries(), regions.ignore)

    def to_objects(self, unlabelled: Unlabelled, turn: int = 1) -> Objects:
        """Make each shape an object, on a background of all that none covers."""
        with naming_errors(self.name):
            owners, _, lines = self._paint(turn)
            if lines is not None:
                raise ValueError("it has open lines, which enclose no object.")
            return Objects(
                owners.clip(BACKGROUND), _find_unlabelled(owners, unlabelled)
            )

    def to_classes(self, unlabelled: Unlabelled, turn: int = 1) -> NDArray[Any]:
        """Give each pixel the value of its class, masked if it is unlabelled."""
        with naming_errors(self.name):
            owners, classes, lines = self._paint(turn)
            if lines is not None:
                raise ValueError("it has open lines, which give no area a class.")
            ignore = _find_unlabelled(owners, unlabelled)
        return np.ma.MaskedArray(classes, ignore) if ignore.any() else classes

    def _paint(
        self, turn: int
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.bool_] | None]:
        """Return each pixel's owner and class, and the open lines if there are any."""
        owners = np.full(self.size, BACKGROUND, np.int32)
        classes = np.full(self.size, self.class_values[None], np.int32)
        lines, points, areas = None, [], []

        def paint(shape: Shape) -> None:
            owners[shape.window][shape.mask] = shape.owner
            classes[shape.window][shape.mask] = self.class_values[shape.class_key]

        for shape in self.draw():
            if shape.form == "point":
                points.append(shape)
            elif shape.form == "line":
                lines = np.zeros(self.size, bool) if lines is None else lines
                lines[shape.window] |= shape.mask
            else:
                paint(shape)
                areas.append(shape)
        if (
            areas
            and self.may_be_misscaled
            and max(shape.mask.sum() for shape in areas) <= _MOST_PIXELS_OF_A_SHARE
        ):
            raise ValueError(
                "none of its shapes covers an area of the image. Their points must be "
                "in pixels of this image, not in shares of its size."
            )
        for shape in _buried(areas, owners):
            paint(shape)
        # A key point on an object adds no outline, but one alone stands for an object.
        for point in points:
            if (owners[point.window] == BACKGROUND).all():
                raise ValueError(
                    f"{point.class_key!r} is marked by a point, which has no outline. "
                    "Draw around it, or delete the point."
                )
        if lines is not None:
            lines = turn_upright(lines, turn)
        return turn_upright(owners, turn), turn_upright(classes, turn), lines


def _buried(areas: list[Shape], owners: NDArray[np.int32]) -> list[Shape]:
    """List the objects that later ones hide wholly, as a cell hides its nucleus."""
    sizes = np.bincount(owners[owners > BACKGROUND], minlength=1)
    buried = []
    for shape in areas:
        above = owners[shape.window][shape.mask]
        is_shown = shape.owner < len(sizes) and sizes[shape.owner] > 0
        # Background or an unlabelled area drawn over an object erases it on purpose.
        if shape.owner <= BACKGROUND or is_shown or not (above > BACKGROUND).all():
            continue
        # A shape that was merely drawn twice adds nothing.
        if above.size and sizes[np.unique(above)].sum() > above.size:
            buried.append(shape)
    return sorted(buried, key=lambda shape: -shape.mask.sum())


def _find_unlabelled(
    owners: NDArray[np.int32], unlabelled: Unlabelled
) -> NDArray[np.bool_]:
    if unlabelled is None or (isinstance(unlabelled, str) and unlabelled == "none"):
        return owners == UNLABELLED
    if np.ndim(unlabelled) == 0 and unlabelled == 0:
        return owners <= BACKGROUND
    raise ValueError(
        f"it holds shapes, so unlabelled={unlabelled!r} marks nothing. Leave that out, "
        "or pass unlabelled=0 (--unlabelled 0) for all that no shape covers."
    )


def check_size(height: Any, width: Any) -> Size:
    """Return the size that a file states, which some tools write as text."""
    size = int(float(height)), int(float(width))
    if min(size) < 1:
        raise ValueError(f"it gives the image's size as {width} x {height}.")
    return size


def check_points(points: Any, size: Size) -> NDArray[np.float64]:
    """Return a flat or nested list of coordinates as rows of (x, y)."""
    values = np.asarray(points, np.float64)
    if not values.size or values.size % 2 or values.shape[1:] not in ((), (2,)):
        raise ValueError("its points are not pairs of x and y.")
    if not (np.abs(values) <= _MAX_OVERHANG * max(size)).all():
        raise ValueError("its points are not numbers, or lie far outside the image.")
    return values.reshape(-1, 2)


def window_around(points: NDArray[np.float64], size: Size) -> Window:
    """Return the part of the image that a shape through these points can touch."""
    left, top = np.clip(np.floor(points.min(axis=0)), 0, size[::-1]).astype(int)
    right, bottom = np.clip(np.ceil(points.max(axis=0)) + 1, 0, size[::-1]).astype(int)
    return slice(int(top), int(bottom)), slice(int(left), int(right))


@contextmanager
def reading_fields(name: str) -> Iterator[None]:
    """Turn a missing or mistyped field of a JSON object into an error with a name."""
    try:
        with naming_errors(name):
            yield
    except KeyError as error:
        raise ValueError(f"{name}: it has no field {error}.") from error
    except (TypeError, IndexError, AttributeError, OverflowError, OSError) as error:
        raise ValueError(f"{name}: a field has the wrong form ({error}).") from error

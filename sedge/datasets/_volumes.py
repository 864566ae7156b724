"""The items of `load_folder` when each file holds a volume, or several in time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sedge._annotations import Objects, Scribbles
from sedge._checks._sequences import naming_errors
from sedge._checks._volume import Volume
from sedge.io import read_objects, read_volume
from sedge.io._alignment import companion_axes
from sedge.io._formats import open_image
from sedge.io._images import Alpha
from sedge.io._labels._options import Unlabelled
from sedge.io._volumes import pages_by_time


class TimePoint(NamedTuple):
    """Where in which file a volume is."""

    path: Path
    axes: str | None
    variable: str | None
    #: None if the file has only one.
    time: int | None = None

    def shape(self, max_pixels: float | None) -> tuple[int, ...]:
        """Return the file's numbers of time points, slices, rows and columns."""
        with open_image(
            self.path,
            max_pixels,
            axes=self.axes,
            variable=self.variable,
            as_volume=True,
        ) as file:
            return (*pages_by_time(file).shape, *file.decoder.shapes[0][:2])


@dataclass(frozen=True)
class _TimePointItem:
    place: TimePoint

    @property
    def name(self) -> str:
        """The file and the time point."""
        path, time = self.place.path, self.place.time
        return str(path) if time is None else f"{path}, time {time}"

    @property
    def paths(self) -> tuple[Path, ...]:
        """The file."""
        return (self.place.path,)


@dataclass(frozen=True)
class VolumeItem(_TimePointItem):
    """One volume."""

    spacing: Sequence[float] | None
    nodata: float | None
    alpha: Alpha

    def read(self) -> Volume:
        """Return the volume, with the facts that the user gave."""
        return read_volume(
            **self.place._asdict(),
            spacing=self.spacing,
            nodata=self.nodata,
            alpha=self.alpha,
        )


@dataclass(frozen=True)
class VolumeLabelItem(_TimePointItem):
    """The labels of one volume."""

    kind: str
    unlabelled: Unlabelled

    def read(self) -> list[Objects] | list[Scribbles]:
        """Return the one annotation."""
        if self.kind == "objects":
            return [read_objects(**self.place._asdict(), unlabelled=self.unlabelled)]
        strokes = read_volume(**self.place._asdict())
        if isinstance(self.unlabelled, int | float):
            masked = np.ma.masked_equal(strokes.array, self.unlabelled)
            strokes = strokes.replace(array=masked)
        with naming_errors(self.name):
            return [Scribbles(strokes)]


def pair_time_points(
    partners: Mapping[Path, Any],
    axes: str | None,
    variable: str | None,
    label_variable: str | None,
    max_pixels: float | None,
) -> list[tuple[TimePoint, TimePoint]]:
    """Pair each time point of each image's file with that of its labels' file."""
    pairs = []
    for image, labels in partners.items():
        if not isinstance(labels, Path):
            raise ValueError(
                f"{labels.name} holds 2-D shapes, but {image} is a volume."
            )
        own = TimePoint(image.absolute(), axes, variable)
        other = TimePoint(labels.absolute(), companion_axes(axes), label_variable)
        shape, label_shape = own.shape(max_pixels), other.shape(max_pixels)
        if shape != label_shape:
            raise ValueError(
                f"{image} has {shape} time points, slices, rows and columns, but "
                f"{labels} has {label_shape}."
            )
        for time in range(shape[0]) if shape[0] > 1 else [None]:
            pairs.append((own._replace(time=time), other._replace(time=time)))
    return pairs

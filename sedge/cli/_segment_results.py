"""Write what `sedge segment` delivers: labels or polygons, measurements, overlays."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sedge
from sedge import io, segmentation
from sedge.cli._batch import Batch, Task, Writing
from sedge.cli._overlay import draw_overlay
from sedge.cli._scale import Table, join_tables, scaled_header
from sedge.cli._segment_steps import Steps

# Of what is too large for one picture, the overlay shows a central square of this side.
_PREVIEW_SIDE = 2048


class Files(NamedTuple):
    """What is written for one input."""

    labels: Path
    overlay: Path | None
    ucm: Path | None
    measurements: Path | None


def overlays_every_page(task: Task, steps: Steps) -> bool:
    """Tell whether a task's overlay is a stack, and not one picture."""
    return task.n_pages > 1 and not (steps.is_volume(task) or steps.is_chunked(task))


class Delivery:
    """Segment one input, holding one image or volume at a time, and write its files."""

    def __init__(
        self,
        task: Task,
        steps: Steps,
        files: Files,
        writing: Writing,
        args: argparse.Namespace,
    ) -> None:
        self._task, self._steps, self._args = task, steps, args
        self._files, self._writing = files, writing
        self._is_volume = steps.is_volume(task)
        self._header = scaled_header(task, args, is_volume=self._is_volume)
        self._suffix = files.labels.suffix.lower()
        self._n_parts = self._header.n_time_points if self._is_volume else task.n_pages
        self._tables: list[Table] = []
        self._preview: Any = None
        self._ucm: Any = None

    def run(self, batch: Batch) -> None:
        """Write the labels, and then whatever else is asked for."""
        files, writing = self._files, self._writing
        parts = self._steps.read(self._task)
        tracked = batch.track(parts, self._task, self._n_parts)
        with writing(files.labels) as path:
            self._write_labels(path, self._label(tracked))
        if files.ucm:
            with writing(files.ucm) as path:
                io.write_ucm(path, self._ucm)
        if files.measurements:
            column = "time" if self._is_volume else "page"
            with writing(files.measurements) as path:
                io.write_table(path, join_tables(self._tables, self._task, column))
        if files.overlay:
            with writing(files.overlay) as path:
                self._write_overlay(path, batch.track(parts, self._task))

    def _label(self, parts: Iterable[Any]) -> Iterator[Any]:
        """Yield each part's labels, and keep what the other files need of them."""
        files, n_used = self._files, 0
        for index, part in enumerate(parts):
            labels, self._ucm = self._steps.label(part)
            if self._n_parts > 1:
                labels, n_used = _number_through(labels, n_used)
            if files.measurements or self._suffix in io.VECTOR_SUFFIXES:
                self._tables.append(self._measure(labels, part))
            if files.overlay and not index and not self._overlays_every_page():
                self._preview = self._draw_preview(part, labels)
            yield labels

    def _write_labels(self, path: Path, results: Iterator[Any]) -> None:
        header = self._header
        if self._files.labels.stem.lower().endswith(".ome"):
            header = replace(header, is_ome=True)
        if self._is_volume:
            io.write_volumes(path, map(self._narrow, results), like=header)
        elif self._suffix in io.STORE_SUFFIXES:
            io.write_volumes(path, _as_volumes(results, header), like=header)
        elif self._n_parts > 1:
            io.write_pages(path, results, like=header)
        elif self._suffix in io.VECTOR_SUFFIXES:
            [labels] = results
            tolerance = 1.0 if self._args.simplify is None else self._args.simplify
            io.write_polygons(
                path, labels, like=header, tolerance=tolerance, table=self._tables[0]
            )
        else:
            [labels] = results
            if self._suffix == ".png" and labels.max() > np.iinfo("u2").max:
                raise ValueError(
                    f"there are {int(labels.max()):,} regions, and PNG holds labels up "
                    "to 65,535. Write .tif, or ask for fewer regions."
                )
            io.write_labels(path, labels, like=header)

    def _narrow(self, labels: Any) -> Any:
        """Give a lone volume the smallest dtype, which ImageJ opens as it is."""
        if self._n_parts > 1:
            return labels
        return labels.astype(np.min_scalar_type(int(labels.max())))

    def _measure(self, labels: Any, part: Any) -> Table:
        if self._is_volume:
            return segmentation.measure_objects(labels, part)
        header = self._header
        placed = sedge.Raster(
            labels,
            pixel_size=header.pixel_size,
            unit=header.unit,
            georeference=header.georeference,
        )
        return segmentation.measure_objects(placed, self._steps.intensities(part))

    def _overlays_every_page(self) -> bool:
        return overlays_every_page(self._task, self._steps)

    def _draw(self, page: sedge.Raster, labels: Any) -> Any:
        backdrop = self._steps.backdrop(page)
        missing = page.find_missing() if self._steps.has_background else labels == 0
        return draw_overlay(backdrop, labels, missing)

    def _draw_preview(self, part: Any, labels: Any) -> Any:
        """Draw an image, the middle slice of a volume, or the centre of a huge one."""
        if not (self._is_volume or self._steps.is_chunked(self._task)):
            return self._draw(part, labels)
        starts = [max(size - _PREVIEW_SIDE, 0) // 2 for size in labels.shape[-2:]]
        where: tuple[Any, ...] = tuple(slice(n, n + _PREVIEW_SIDE) for n in starts)
        if self._is_volume:
            where = (labels.shape[0] // 2, *where)
        pixels = (part.array if self._is_volume else part.pixels)[where]
        page = sedge.Raster(
            np.asarray(pixels), nodata=part.nodata, value_range=part.value_range
        )
        return self._draw(page, np.asarray(labels[where]))

    def _write_overlay(self, path: Path, pages: Iterable[sedge.Raster]) -> None:
        header = self._header
        if self._overlays_every_page():
            # Stores name their axes, and TIFF holds pages in the source's order.
            written = io.read_pages(self._files.labels, max_pixels=None)
            io.write_pages(path, map(self._draw, pages, written), like=header)
        else:
            is_whole = self._preview.shape[:2] == header.shape
            io.write_image(path, self._preview, like=header if is_whole else None)


def _number_through(labels: Any, n_used: int) -> tuple[Any, int]:
    """Continue the ids from those used so far, so that none is on two pages."""
    n_total = n_used + int(labels.max())
    if n_total > np.iinfo(np.uint32).max:
        raise ValueError(
            "the stack has more regions than 32 bits can number. Split it, or ask for "
            "fewer regions."
        )
    return labels.astype(np.uint32) + (labels > 0) * np.uint32(n_used), n_total


def _as_volumes(pages: Iterator[Any], header: io.Header) -> Iterator[Any]:
    """Join the pages of each time point."""
    if header.stack_axes == "ZT":
        raise ValueError("its slices come before its time points. Write a TIFF.")
    depth = header.n_pages // header.n_time_points
    for group in zip(*[pages] * depth, strict=True):
        yield np.stack(group)

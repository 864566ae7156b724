"""The steps of `sedge segment` for a model of objects, volumes and chunks included."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import numpy as np

import sedge
from sedge import io, segmentation
from sedge.cli._batch import Task
from sedge.cli._inputs import Pages, apply_options
from sedge.cli._options import refuse_given
from sedge.cli._segment_steps import Steps

# A larger image or volume in a store is segmented in chunks, so as to stay near 2 GB.
_MAX_WHOLE_PIXELS = 2**25
# The model has learned all that these would set.
_LEARNED_OPTIONS = (
    *("n_regions", "scribbles", "normalized", "globalize", "ucm"),
    *("multiscale", "size", "sharpen", "sigma", "hysteresis"),
)
_IMAGE_OPTIONS = "bands", "depth", "as_stored", "background"


class FromObjectModel(Steps):
    """The steps for an `ObjectSegmenter`."""

    has_background = True

    def __init__(
        self, args: argparse.Namespace, model: segmentation.ObjectSegmenter
    ) -> None:
        refuse_given(args, _LEARNED_OPTIONS, f"{args.model} has learned its objects")
        if not hasattr(model, "ndim_"):
            raise ValueError(f"{args.model} holds a model that was never fitted.")
        self._args = args
        options = {"threshold": args.threshold, "min_area": args.min_area}
        self._model = model.set_params(
            **{name: value for name, value in options.items() if value is not None}
        )
        #: Whether the slices of a stack are one volume.
        self.joins_slices = model.ndim_ == 3 if args.volume is None else args.volume

    def read(self, task: Task) -> Iterable[Any]:
        """Return a task's images, or its volumes. Those in chunks stay on disk."""
        is_stored = task.is_store and self.is_chunked(task)
        if not (self.is_volume(task) or is_stored):
            return Pages(task.source, task.companions, task.n_pages, self._args)
        volumes = self._read_volumes(task, lazy=is_stored)
        if self.is_volume(task):
            return volumes
        # All pages are levelled alike, as they are without chunks.
        pages = list(_each_slice(volumes))
        if len(pages) == 1 or self._args.range is not None:
            return pages
        exposure = sedge.measure_exposure(pages)
        return [page.replace(exposure=exposure) for page in pages]

    def label(self, page: Any) -> tuple[Any, None]:
        pixels = page.array if isinstance(page, sedge.Volume) else page.pixels
        if self._args.chunks is None and isinstance(pixels, np.ndarray):
            return self._model.segment(page), None
        chunks = self._args.chunks
        return segmentation.segment_chunked(self._model, page, chunks=chunks), None

    def use_threads(self, n_jobs: int) -> None:
        self._model.set_params(n_jobs=n_jobs)

    def is_volume(self, task: Task) -> bool:
        header = task.header
        n_times = header.n_time_points if header else 1
        return self.joins_slices and task.n_pages > n_times

    def is_chunked(self, task: Task) -> bool:
        if self._args.chunks is not None:
            return True
        if task.header is None or not task.is_store:
            return False
        n_parts = task.header.n_time_points if self.is_volume(task) else task.n_pages
        return task.n_pixels > n_parts * _MAX_WHOLE_PIXELS

    def check(self, tasks: list[Task]) -> None:
        for task in tasks:
            if self.is_volume(task) or (task.is_store and self.is_chunked(task)):
                reason = f"{task.source} is read as a volume or in chunks"
                refuse_given(self._args, _IMAGE_OPTIONS, reason)
                if (
                    not self.is_volume(task)
                    and task.header
                    and task.header.stack_axes == "ZT"
                ):
                    raise ValueError(
                        f"{task.source} has depth before time. Pass --volume."
                    )
            elif self._args.volume and task.header:
                raise ValueError(
                    f"{task.source} has no slices. Leave out --volume, or name the "
                    "axes, as in --axes ZYX."
                )

    def scheduling(self, tasks: list[Task]) -> AbstractContextManager[Any]:
        if not any(map(self.is_chunked, tasks)):
            return nullcontext()
        from joblib import effective_n_jobs

        try:
            config = import_module("dask.config")
        except ImportError:
            return nullcontext()  # the first chunk says how to install it
        return config.set(num_workers=effective_n_jobs(self._args.n_jobs))

    def _read_volumes(self, task: Task, lazy: bool) -> Iterator[sedge.Volume]:
        args = self._args
        # The default limit is for what is held in memory, and chunks are not.
        if not lazy or args.max_pixels != args.default_of("max_pixels"):
            io.read_header(
                task.source,
                axes=args.axes,
                variable=args.variable,
                as_volume=self.joins_slices,
                max_pixels=args.max_pixels,
            )
        has_depth = args.spacing is not None and self.is_volume(task)
        for volume in io.read_volumes(
            task.source,
            spacing=np.resize(args.spacing, 3).tolist() if has_depth else None,
            unit=args.unit if has_depth else None,
            nodata=args.nodata,
            lazy=lazy,
            alpha=args.alpha,
            axes=args.axes,
            variable=args.variable,
        ):
            # The options make of a volume what they make of one of its pixels.
            sample = sedge.Raster(
                np.zeros((1, 1, *volume.shape[3:])), bands=volume.bands
            )
            facts, array = apply_options(sample, args), volume.array
            if args.channels is not None and array.ndim == 4:
                array = array[..., args.channels]
            yield volume.replace(
                array=array, bands=facts.bands, value_range=facts.value_range
            )


def _each_slice(volumes: Iterable[sedge.Volume]) -> Iterator[sedge.Raster]:
    """Yield the slices of volumes that are on disk, as images that stay there."""
    for volume in volumes:
        array = import_module("dask.array").asarray(volume.array)
        for pixels in array:
            yield sedge.Raster(
                pixels,
                nodata=volume.nodata,
                value_range=volume.value_range,
                bands=volume.bands,
            )

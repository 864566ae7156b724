"""The steps from a file to its regions, for `sedge segment`."""

from __future__ import annotations

import argparse
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge import io, segmentation
from sedge.cli._batch import Task
from sedge.cli._inputs import Pages, read_rasters
from sedge.cli._models import adjust_detector, set_everywhere
from sedge.cli._strokes import read_strokes

ContourMap = NDArray[np.floating[Any]]

# An edge map with this many bands has one for each orientation.
_N_ORIENTATIONS = 8


def holds_hierarchy(task: Task) -> bool:
    """Tell whether a task's source is one of Berkeley's ucm2 files."""
    return task.header is not None and task.header.content == "ucm"


@dataclass(frozen=True, eq=False, kw_only=True)
class _Hierarchy(sedge.Raster):
    """A ucm2 file, as an edge map of the image's size and as it is."""

    ucm: ContourMap


class Steps(ABC):
    """How the parts of a file are read and labelled. A part is a page or a volume."""

    #: Whether label 0 is a background, and not just the missing pixels.
    has_background = False

    @abstractmethod
    def read(self, task: Task) -> Iterable[Any]:
        """Return the parts of a file. Pages can be iterated as often as needed."""

    @abstractmethod
    def label(self, page: Any) -> tuple[Any, ContourMap | None]:
        """Return the labels of a part, and their hierarchy if there is one."""

    def check(self, tasks: list[Task]) -> None:  # noqa: B027 (most steps take any)
        """Refuse the options that some task cannot obey."""

    def use_threads(self, n_jobs: int) -> None:  # noqa: B027 (maps need no threads)
        """Set the number of threads for each part."""

    def scheduling(self, tasks: list[Task]) -> AbstractContextManager[Any]:
        """Return the context in which the tasks are to run."""
        return nullcontext()

    def is_volume(self, task: Task) -> bool:
        """Tell whether a task's parts are volumes."""
        return False

    def is_chunked(self, task: Task) -> bool:
        """Tell whether a task's parts are labelled in chunks."""
        return False

    def backdrop(self, page: sedge.Raster) -> sedge.Raster:
        """Return the picture on which a page's regions are outlined."""
        return page

    def intensities(self, page: sedge.Raster) -> Any:
        """Return the values to be averaged over each region, if they mean anything."""
        return page.pixels


class Superpixels(Steps):
    """The steps for superpixels, which follow a detector's edges and the colours."""

    def __init__(self, args: argparse.Namespace, model: Any) -> None:
        self._args = args
        self._detector = adjust_detector(model, args)

    def read(self, task: Task) -> Pages:
        return Pages(task.source, task.companions, task.n_pages, self._args)

    def label(self, page: sedge.Raster) -> tuple[NDArray[np.int32], None]:
        # The model may remember a no-data value that the file does not state.
        edges = sedge.Raster(
            self._detector.detect(page), missing=self._detector.find_missing(page)
        )
        count, compactness = self._args.superpixels, self._args.compactness
        options = {} if compactness is None else {"compactness": compactness}
        return segmentation.superpixels(page, count, edges=edges, **options), None

    def use_threads(self, n_jobs: int) -> None:
        set_everywhere(self._detector, "n_jobs", n_jobs)


class HierarchySteps(Steps):
    """Read pages, build their hierarchies, and choose regions, as the options say."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        options = {"min_area": args.min_area, "globalize": args.globalize}
        self._hierarchy_options = {
            name: value for name, value in options.items() if value is not None
        }
        self._strokes = args.scribbles and read_strokes(args.scribbles, args.max_pixels)

    @abstractmethod
    def _read_pages(self, task: Task) -> Iterable[sedge.Raster]:
        """Return the pages of a file of pixels."""

    @abstractmethod
    def build_hierarchy(self, page: sedge.Raster) -> ContourMap:
        """Return the contour map of a page."""

    @abstractmethod
    def _cut_by_default(self, ucm: ContourMap) -> NDArray[np.int32]:
        """Choose the regions where no option says how."""

    def read(self, task: Task) -> Iterable[sedge.Raster]:
        if holds_hierarchy(task):
            return [self._read_hierarchy(task)]
        return self._read_pages(task)

    def label(self, page: sedge.Raster) -> tuple[Any, ContourMap]:
        ucm = page.ucm if isinstance(page, _Hierarchy) else self.build_hierarchy(page)
        return self.choose_regions(ucm), ucm

    def _read_hierarchy(self, task: Task) -> _Hierarchy:
        args = self._args
        ucm = io.read_ucm(
            task.source, variable=args.variable, max_pixels=args.max_pixels
        )
        edges = ucm[2::2, 2::2]
        if args.min_area:
            ucm = segmentation.merge_small_regions(ucm, args.min_area)
        return _Hierarchy(edges, ucm=ucm)

    def choose_regions(self, ucm: ContourMap) -> NDArray[np.integer[Any]]:
        """Return the label map of a hierarchy."""
        args = self._args
        if args.scribbles:
            return segmentation.segment_from_scribbles(ucm, self._strokes)
        if args.normalized:
            return segmentation.normalized_cut(ucm, args.n_regions)
        if args.threshold is None and args.n_regions is None:
            return self._cut_by_default(ucm)
        return segmentation.cut(ucm, args.threshold, args.n_regions)


class FromImages(HierarchySteps):
    """The steps for images, in which a detector or a saved `Segmenter` finds edges."""

    def __init__(self, args: argparse.Namespace, model: Any) -> None:
        super().__init__(args)
        if not isinstance(model, segmentation.Segmenter):
            model = segmentation.Segmenter(adjust_detector(model, args))
        elif args.multiscale or any(
            option is not None
            for option in (args.size, args.sharpen, args.sigma, args.hysteresis)
        ):
            raise ValueError(
                f"{args.model} holds a Segmenter, whose threshold belongs to its "
                "detector as it is. Leave out --multiscale, --size, --sharpen, "
                "--sigma and --hysteresis."
            )
        self._segmenter = model.set_params(**self._hierarchy_options)
        if args.normalized:  # so that it knows the lower size limit
            model.set_params(normalized=True, n_regions=args.n_regions, threshold=None)
        self._detector = getattr(model, "detector_", model.detector)

    def _read_pages(self, task: Task) -> Pages:
        return Pages(task.source, task.companions, task.n_pages, self._args)

    def build_hierarchy(self, page: sedge.Raster) -> ContourMap:
        return self._segmenter.hierarchy(page)

    def use_threads(self, n_jobs: int) -> None:
        set_everywhere(self._detector, "n_jobs", n_jobs)

    def _cut_by_default(self, ucm: ContourMap) -> NDArray[np.int32]:
        return self._segmenter.cut(ucm)


class FromMaps(HierarchySteps):
    """The steps for edge maps and oriented stacks, which need no detector."""

    def _read_pages(self, task: Task) -> _Maps:
        return _Maps(task, self._args)

    def build_hierarchy(self, page: sedge.Raster) -> ContourMap:
        return segmentation.ultrametric_contour_map(page, **self._hierarchy_options)

    def backdrop(self, page: sedge.Raster) -> sedge.Raster:
        return page.replace(pixels=np.atleast_3d(page.pixels).max(axis=2))

    def intensities(self, page: sedge.Raster) -> None:
        return None

    def _cut_by_default(self, ucm: ContourMap) -> NDArray[np.int32]:
        return segmentation.cut(ucm, sedge.detectors.Traits().cut_height)


class _Maps:
    """The pages of a file as strengths in [0, 1], read anew by each iteration."""

    def __init__(self, task: Task, args: argparse.Namespace) -> None:
        self._task, self._args = task, args

    def __iter__(self) -> Iterator[sedge.Raster]:
        source, args = self._task.source, self._args
        maps = io.read_edge_maps(
            source,
            channel=args.channels[0] if args.channels else None,
            axes=args.axes,
            variable=args.variable,
            max_pixels=args.max_pixels,
        )
        # The rasters say which pixels are missing, and hold any oriented stack.
        for page in read_rasters(source, (), args):
            # Where lines are drawn on a transparent sheet, the sheet is no hole.
            missing = None if page.is_cut_out else page.find_missing()
            if page.shape[2:] == (_N_ORIENTATIONS,):
                planes = np.moveaxis(page.pixels, 2, 0)
                strengths = np.dstack([self._check(each, missing) for each in planes])
            else:
                strengths = self._check(next(maps), missing)
            yield sedge.Raster(strengths, missing=missing)

    def _check(
        self, edges: NDArray[Any], missing: NDArray[np.bool_] | None
    ) -> NDArray[np.float32]:
        # The hierarchy has its own test for an inverted map.
        return sedge.check_edge_map(
            sedge.Raster(edges, missing=missing),
            invert=self._args.invert,
            max_value=self._args.max_value,
            check_inverted=False,
        )

"""The images and labels of one fit, read one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, check_annotations
from sedge._annotations._resampling import resize_annotation
from sedge._checks._sequences import item_name
from sedge._imaging._bands import Bands
from sedge._imaging._preparation import InputRules
from sedge._imaging._resizing import resize, scaled_shape
from sedge._runtime._parallel import map_jobs

Result = TypeVar("Result")


@dataclass(frozen=True)
class TrainingSet:
    """What a patch forest learns from, and how to work through it."""

    #: Prepared images and their labels. Either may still be on disk.
    images: Sequence[NDArray[Any]]
    y: Sequence[Any]
    shapes: Sequence[tuple[int, int]]
    #: The weight of each image, all above 0, the largest 1.
    weights: NDArray[np.float64]
    rules: InputRules
    bands: Bands
    #: Decides which patches are drawn.
    seed: int
    n_jobs: int | None
    verbose: bool
    #: The factor by which the images and labels are resized as they are read.
    scale: Fraction = Fraction(1)

    def at_scale(self, scale: float) -> Self:
        """Return the same set, read at another scale."""
        return replace(self, scale=Fraction(scale))

    def read_shape(self, index: int) -> tuple[int, int]:
        """Return the height and width of what `read_image` returns."""
        return scaled_shape(self.shapes[index], (self.scale, self.scale))

    def read_image(self, index: int) -> NDArray[Any]:
        """Return an image as the kernels take it."""
        name = item_name(self.images, "X", index)
        image = self.bands.check_image(self.images[index], name)
        return image if self.scale == 1 else resize(image, (self.scale, self.scale))

    def read_annotations(self, index: int) -> list[Annotation]:
        """Return what each annotator drew on an image."""
        name = item_name(self.y, "y", index)
        annotations = check_annotations(self.y[index], self.shapes[index], name)
        if self.scale == 1:
            return annotations
        scales = self.scale, self.scale
        return [resize_annotation(each, scales) for each in annotations]

    def collect(
        self, function: Callable[[int, np.random.Generator], list[Result]], title: str
    ) -> list[Result]:
        """Call a function with each image's index, on threads, and join its lists.

        Each image has a random generator of its own, so threads change no result.
        """

        def call(index: int) -> list[Result]:
            return function(index, np.random.default_rng([self.seed, index]))

        lists = map_jobs(
            call,
            range(len(self.images)),
            self.n_jobs,
            progress=title if self.verbose else None,
            shared_memory=True,
        )
        return [result for results in lists for result in results]

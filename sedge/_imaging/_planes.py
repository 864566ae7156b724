"""See a volume as 2-D images: its slices, and its two side views.

Where voxels are longer along one axis, the planes are stretched to about square pixels,
so that a 2-D method sees the same shapes in each view.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._parallel import map_threads

# Stretching further adds time and no detail: the plane is then stripes.
_MAX_STRETCH = 4
#: A side view of fewer slices shows no shapes.
MIN_SLICES = 4
# A sheet has at most so many rows, or one plane. That is a tile of most methods.
_SHEET_ROWS = 512
# Each plane of a sheet is mirrored this far, to keep its neighbour's detail away.
_SEAM = 8
# For each axis, the order that brings it to the front.
_AXES = (0, 1, 2), (1, 0, 2), (2, 0, 1)

Part = TypeVar("Part")


class Plane(NamedTuple):
    """One plane of a volume, at right angles to ``axis``."""

    axis: int
    #: The planes that it stands for. It is the middle one.
    slab: slice
    #: How many times its rows and its columns are enlarged.
    stretch: tuple[int, int]

    @property
    def place(self) -> int:
        """Its index along its axis."""
        return int(self.slab.start + self.slab.stop - 1) // 2

    @property
    def key(self) -> tuple[Any, ...]:
        """Index the plane in a (Z, H, W, ...) array."""
        return (*[slice(None)] * self.axis, self.place)

    def pixels(self, voxels: NDArray[Any]) -> NDArray[Any]:
        """Cut the plane from a volume's values, and stretch it."""
        return self.interpolate(voxels[self.key])

    def interpolate(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Stretch a plane of values, which was cut by `key`."""
        for axis, factor in enumerate(self.stretch):
            if factor > 1:
                plane = interpolate_axis(plane, axis, plane.shape[axis] * factor)
        return np.ascontiguousarray(plane)

    def repeat(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Stretch a plane of labels, which was cut by `key`."""
        down, across = self.stretch
        return plane.repeat(down, axis=0).repeat(across, axis=1)

    def shrink(self, result: NDArray[Any], reduce: Callable[..., Any]) -> NDArray[Any]:
        """Undo the stretch of a 2-D result by ``np.mean`` or the like."""
        if self.stretch != (1, 1):
            (down, across), (height, width) = self.stretch, result.shape
            blocks = result.reshape(height // down, down, width // across, across)
            return np.asarray(reduce(blocks, axis=(1, 3)))
        return result

    def slab_of(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a view of the planes that it stands for, along the first axis."""
        return array.transpose(_AXES[self.axis])[self.slab]


class Sheet(NamedTuple):
    """Successive planes of one view, unfolded like a concertina into one image.

    A local method reads a wide mirrored margin around an image, which for a small plane
    is most of the work. Here the next plane, upside down, stands in for that margin.
    """

    planes: list[Plane]

    def join(self, cut: Callable[[Plane], NDArray[Any]]) -> NDArray[Any]:
        """Return the sheet's pixels, given a function for those of a plane."""
        images = [cut(plane) for plane in self.planes]
        if len(images) == 1:
            return images[0]
        rows = np.pad(np.arange(len(images[0])), _SEAM, mode="symmetric")
        parts = [image[rows[:: (-1) ** index]] for index, image in enumerate(images)]
        return np.concatenate(parts)[_SEAM:-_SEAM]

    def split(self, result: NDArray[Any]) -> Iterator[tuple[Plane, NDArray[Any]]]:
        """Yield each plane with its part of a result, the right way up."""
        pitch = (len(result) + 2 * _SEAM) // len(self.planes)
        for index, plane in enumerate(self.planes):
            part = result[index * pitch : (index + 1) * pitch - 2 * _SEAM]
            yield plane, part[:: (-1) ** index]


def stretch_factors(spacing: Sequence[float]) -> list[int]:
    """Return how many times a voxel's sides are as long as a pixel of the slices."""
    ratios = np.divide(spacing, min(spacing[1:]))
    return [int(factor) for factor in np.rint(ratios).clip(1, _MAX_STRETCH)]


def list_views(
    shape: Sequence[int], spacing: Sequence[float], *, sparse: bool = False
) -> list[list[Plane]]:
    """List the planes of each view. The planes of one view share no voxel.

    Where voxels are about cubes, ``sparse`` takes every second plane. What one view
    then misses along its axis, the other two see in full.
    """
    factors, n_views = stretch_factors(spacing), 3 if shape[0] >= MIN_SLICES else 1
    least_step = 2 if sparse and n_views > 1 and max(factors) == 1 else 1
    views = []
    for axis in range(n_views):
        down, across = (factors[other] for other in range(3) if other != axis)
        # Side views that are stretched n times are taken n times as far apart. That is
        # as close as the slices are, and keeps the work in proportion to the voxels.
        step = max(factors[0] // factors[axis], least_step)
        size = shape[axis]
        slabs = [slice(at, min(at + step, size)) for at in range(0, size, step)]
        views.append([Plane(axis, slab, (down, across)) for slab in slabs])
    return views


def list_sheets(planes: list[Plane], shape: Sequence[int]) -> list[Sheet]:
    """Join the planes of one view of a volume into as few sheets as hold them."""
    height = shape[1 if planes[0].axis == 0 else 0] * planes[0].stretch[0]
    count = max((_SHEET_ROWS + 2 * _SEAM) // (height + 2 * _SEAM), 1)
    return [Sheet(planes[at : at + count]) for at in range(0, len(planes), count)]


def visit_planes(
    function: Callable[[Part], object], views: list[list[Part]], n_jobs: int | None
) -> None:
    """Call a function with each plane or sheet. It may write to their slabs."""
    for parts in views:
        map_threads(function, parts, n_jobs)


def fill_view(
    planes: list[Plane], results: Sequence[NDArray[np.uint8]]
) -> NDArray[np.uint8]:
    """Make a volume of a result for each plane of a view, and blend between them."""
    size, last = planes[-1].slab.stop, len(planes) - 1
    places = np.interp(range(size), [plane.place for plane in planes], range(last + 1))
    volume = np.empty((size, *results[0].shape), np.uint8)
    for out, place in zip(volume, places.tolist(), strict=True):
        before, share = results[int(place)], np.float32(place % 1)
        if share:
            out[...] = before * (1 - share) + results[int(place) + 1] * share + 0.5
        else:
            out[...] = before
    return np.moveaxis(volume, 0, planes[0].axis)


def interpolate_axis(plane: NDArray[Any], axis: int, length: int) -> NDArray[Any]:
    """Bring one axis to a length linearly, and keep the dtype, whichever it is."""
    size = plane.shape[axis]
    places = ((np.arange(length) + 0.5) * size / length - 0.5).clip(0, size - 1)
    before = places.astype(np.intp)
    shape = [-1 if each == axis else 1 for each in range(plane.ndim)]
    shares = (places - before).astype(np.float32).reshape(shape)
    after = np.minimum(before + 1, size - 1)
    mixed = plane.take(before, axis) * (1 - shares) + plane.take(after, axis) * shares
    return (mixed if plane.dtype.kind == "f" else np.rint(mixed)).astype(plane.dtype)

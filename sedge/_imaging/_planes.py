"""See a volume as 2-D images: its slices, and its two side views.

Where voxels are longer along one axis, the planes are stretched to about square pixels,
so that a 2-D method sees the same shapes in each view.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._parallel import map_threads

# Stretching further adds time and no detail: the plane is then stripes.
_MAX_STRETCH = 4
#: A side view of fewer slices shows no shapes.
MIN_SLICES = 4


class Plane(NamedTuple):
    """One plane of a volume, at right angles to ``axis``."""

    axis: int
    #: The planes that it stands for. It is the middle one.
    slab: slice
    #: How many times its rows and its columns are enlarged.
    stretch: tuple[int, int]

    @property
    def key(self) -> tuple[Any, ...]:
        """Index the plane in a (Z, H, W, ...) array."""
        middle = (self.slab.start + self.slab.stop - 1) // 2
        return (*[slice(None)] * self.axis, middle)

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
        return np.moveaxis(array, self.axis, 0)[self.slab]


def stretch_factors(spacing: Sequence[float]) -> list[int]:
    """Return how many times a voxel's sides are as long as a pixel of the slices."""
    ratios = np.divide(spacing, min(spacing[1:]))
    return [int(factor) for factor in np.rint(ratios).clip(1, _MAX_STRETCH)]


def list_views(shape: Sequence[int], spacing: Sequence[float]) -> list[list[Plane]]:
    """List the planes of each view. The planes of one view share no voxel."""
    factors = stretch_factors(spacing)
    views = []
    for axis in range(3 if shape[0] >= MIN_SLICES else 1):
        down, across = (factors[other] for other in range(3) if other != axis)
        # Side views that are stretched n times are taken n times as far apart. That is
        # as close as the slices are, and keeps the work in proportion to the voxels.
        step = max(factors[0] // factors[axis], 1)
        size = shape[axis]
        slabs = [slice(at, min(at + step, size)) for at in range(0, size, step)]
        views.append([Plane(axis, slab, (down, across)) for slab in slabs])
    return views


def visit_planes(
    function: Callable[[Plane], object], views: list[list[Plane]], n_jobs: int | None
) -> None:
    """Call a function with each plane. It may write to that plane's slab."""
    for planes in views:
        map_threads(function, planes, n_jobs)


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

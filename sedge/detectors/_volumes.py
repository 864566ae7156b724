"""Find the boundaries of a volume with a 2-D detector, along its three axes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import as_raster, read_array
from sedge._checks._raster import Exposure, Raster
from sedge._checks._volume import Volume
from sedge._imaging._exposure import join_exposures, measure_exposure
from sedge._imaging._holes import fill_missing
from sedge._imaging._planes import Plane, Sheet, list_sheets, list_views, visit_planes
from sedge._imaging._preparation import InputRules
from sedge._imaging._thinning import suppress

if TYPE_CHECKING:
    from sedge.detectors._base import BaseEdgeDetector

# Enough to meet the brightest objects, at a millisecond each.
_MAX_MEASURED_SLICES = 32


def in_memory(volume: Volume) -> Volume:
    """Read a lazy volume. A masked one stays masked."""
    return volume.replace(array=read_array(volume.array))


def as_one_image(volume: Volume) -> Raster:
    """Return the slices of a volume in memory below one another."""
    return as_raster(volume._with_facts(volume.array.reshape(-1, *volume.shape[2:])))


def measure_as_read(raster: Raster, rules: InputRules) -> Exposure:
    """Measure the exposure of (H, W, C) pixels, which may be lazy, as a model would."""
    raster = rules.declare(raster)
    n_bands = raster.shape[2]
    has_alpha = n_bands in (2, 4) and n_bands != rules.n_bands
    return measure_exposure(raster, range(n_bands - has_alpha))


def measure_volume(volume: Volume, measure: Callable[[Raster], Exposure]) -> Exposure:
    """Join the exposures of evenly spread slices, as is done for a stack's pages."""
    if volume.exposure is not None:
        return volume.exposure
    depth = volume.shape[0]
    chosen = np.linspace(0, depth - 1, min(depth, _MAX_MEASURED_SLICES))
    slices = (volume._with_facts(volume.array[round(z)]) for z in chosen)
    return join_exposures([measure(each) for each in slices])


class PreparedVolume(NamedTuple):
    """A volume in a model's values, whose planes are filled each as an image is."""

    #: (Z, H, W, C), with each slice filled.
    voxels: NDArray[Any]
    missing: NDArray[np.bool_] | None
    #: None if nothing is to be filled, as around a cut-out.
    gaps: NDArray[np.bool_] | None
    depth_band: int | None

    def pixels(self, plane: Plane) -> NDArray[Any]:
        """Cut a plane and stretch it."""
        pixels = self.voxels[plane.key]
        # The fillings of two slices do not match, which a side view would see as edges.
        if plane.axis and self.gaps is not None and self.gaps[plane.key].any():
            pixels = fill_missing(pixels, self.gaps[plane.key], self.depth_band)
        return plane.interpolate(pixels)


def prepare_volume(rules: InputRules, volume: Volume, name: str) -> PreparedVolume:
    """Judge and convert a volume as a whole, and fill and denoise each slice alone."""
    volume = in_memory(volume)
    exposure = measure_volume(volume, lambda at: measure_as_read(as_raster(at), rules))
    stacked, convert = rules.judge(
        as_one_image(volume).replace(exposure=exposure), name
    )
    shape = volume.shape[:3]
    voxels = convert(stacked.pixels).reshape(*shape, -1)
    missing = None if stacked.missing is None else stacked.missing.reshape(shape)
    gaps = None if stacked.is_cut_out else missing
    if gaps is not None:
        voxels = voxels.copy()
        for z in np.flatnonzero(gaps.any(axis=(1, 2))):
            voxels[z] = fill_missing(voxels[z], gaps[z], rules.depth)
    filled = voxels.reshape(-1, *voxels.shape[2:])
    if denoising := rules.choose_denoising(filled, stacked.missing):
        voxels = np.stack([denoising.apply(each) for each in voxels])
    return PreparedVolume(voxels, missing, gaps, rules.depth)


def detect_volume(
    detector: "BaseEdgeDetector",
    volume: Volume,
    name: str,
    n_jobs: int | None,
    *,
    nms: bool,
    quick: bool = False,
) -> NDArray[np.float32]:
    """Return the (Z, H, W) strengths of a volume's boundaries.

    A surface is invisible in the view that lies along it, and crosses the other two. So
    a voxel's strength is the mean of its two strongest views. ``quick`` looks at sparse
    views, and shows them to a local detector in sheets. That gives a coarser map.
    """
    shape = volume.shape[:3]
    views = list_views(shape, volume.spacing, sparse=quick)
    if (size_limit := detector.traits.size_limit) is not None:
        for plane, *_ in views:
            sides = np.delete(shape, plane.axis) * plane.stretch
            size_limit.check(tuple(sides.tolist()), f"A plane of {name}")
    prepared = prepare_volume(detector._input_rules(), volume, name)
    total, weakest = np.zeros(shape, np.float32), np.ones(shape, np.float32)

    def add(sheet: Sheet) -> None:
        pixels = detector._check_image(sheet.join(prepared.pixels), name)
        found = detector._detect_at(pixels.shape[:2], pixels, 1, nms=False)
        for plane, part in sheet.split(found):
            edges = plane.shrink(part, np.max)
            plane.slab_of(total)[...] += edges
            np.minimum(plane.slab_of(weakest), edges, out=plane.slab_of(weakest))

    if quick and detector.traits.footprint is not None:
        sheets = [list_sheets(planes, shape) for planes in views]
    else:
        sheets = [[Sheet([plane]) for plane in planes] for planes in views]
    visit_planes(add, sheets, n_jobs)
    if len(views) > 1:
        total -= weakest
        total *= 0.5
        total.clip(0, 1, out=total)  # against rounding
    if nms:
        total *= _find_crests(total, len(views), n_jobs)
    if prepared.missing is not None:
        total[prepared.missing] = 0
    return total


def _find_crests(
    edges: NDArray[np.float32], n_views: int, n_jobs: int | None
) -> NDArray[np.bool_]:
    """Mark the voxels that survive thinning in most views."""
    votes, floor = np.zeros(edges.shape, np.uint8), float(edges.min())

    def vote(plane: Plane) -> None:
        plane.slab_of(votes)[...] += suppress(plane.pixels(edges), floor)[0] > 0

    visit_planes(vote, list_views(edges.shape, (1, 1, 1))[:n_views], n_jobs)
    return votes > n_views // 2

"""Brightness, colour and texture gradients: the cues of Pb."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import as_rgb
from sedge._checks._parameters import check_choice
from sedge._checks._types import ImageLike
from sedge._imaging._filters import N_ORIENTATIONS, Floats, add_enlarged, add_weighted
from sedge._runtime._parallel import count_threads, map_threads
from sedge._runtime._windows import Footprint
from sedge.features._half_disc import (
    MAX_POINT_RADIUS,
    SMOOTHINGS,
    add_cells,
    cell_gradient,
    cell_size,
    check_radii,
    half_disc_gradient_at,
)
from sedge.features._input import prepare_rgb
from sedge.features._lab import lab_planes
from sedge.features._textons import FILTER_REACH, label_textons

CUES = ("brightness", "colour", "texture")

_CHANNELS = {"brightness": ("L",), "colour": ("a", "b"), "texture": ("textons",)}
# Soft bins over the 256 levels; each texton is a bin. The time grows with the number of
# bins that occur, and the colours of one image fill only a few of those of a and b.
_N_BINS = {"L": 12, "a": 24, "b": 24, "textons": None}


class Disc(NamedTuple):
    """One cue: a channel, and the radius at which it is compared."""

    channel: str
    radius: float


class CellCue(NamedTuple):
    """A cue's values as (8, rows, columns) of square cells, and the cells' side."""

    values: Floats
    cell: int

    def read(self, orientations: NDArray[np.intp], points: NDArray[np.intp]) -> Floats:
        """Interpolate at some pixels, each at the orientation of its own index."""
        from scipy.ndimage import map_coordinates

        position = [orientations, *((points.T + 0.5) / self.cell - 0.5)]
        return map_coordinates(self.values, position, order=1, mode="nearest")


def cue_names(cues: Sequence[str] = CUES, radii: Sequence[float] = (10,)) -> list[str]:
    """Name the cues of `boundary_cues`, in order.

    Parameters
    ----------
    cues, radii : sequence
        As in `boundary_cues`.

    Returns
    -------
    list of str
        The channel and the radius of each.

    Examples
    --------
    >>> from sedge.features import cue_names
    >>> cue_names()
    ['L 5', 'a 10', 'b 10', 'textons 10']
    """
    return [f"{channel} {radius:g}" for channel, radius in list_discs(cues, radii)]


def boundary_cues(
    image: ImageLike,
    *,
    cues: Sequence[str] = CUES,
    radii: Sequence[float] = (10,),
    textons: int | ArrayLike = 32,
    smoothing: str | None = "parabola",
    n_jobs: int | None = None,
) -> Floats:
    """Measure brightness, colour and texture gradients at eight orientations.

    Each is the `half_disc_gradient` of a CIELAB channel or of the textons.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Grey or RGB. It is levelled unless it has 8 bits. The cues are 0 at its
        missing pixels.
    cues : sequence of {"brightness", "colour", "texture"}, default=all
        What to compare. Colour gives two cues per radius, a and b.
    radii : sequence of float, default=(10,)
        Radii of the discs in pixels. Brightness takes half of each, rounded up.
    textons : int or array-like, default=32
        As in `texton_map`.
    smoothing : {"parabola", "localize", None}, default="parabola"
        As in `half_disc_gradient`.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (H, W, 8, n_cues), float32
        The cues in the order of `cue_names`. Orientation k is a boundary that runs
        at ``k * pi / 8``, counter-clockwise from horizontal as displayed.

    References
    ----------
    .. [1] D. Martin, C. Fowlkes and J. Malik, "Learning to detect natural image
       boundaries using local brightness, color, and texture cues", PAMI, 2004.
    """
    prepared = prepare_rgb(image)
    discs = list_discs(cues, radii)
    check_choice(smoothing, "smoothing", SMOOTHINGS)
    gradients = cell_cues(
        prepared.pixels, discs, textons, smoothing, n_jobs, prepared.missing
    )
    stack = stack_cues(gradients, prepared.shape[:2], n_jobs)
    if prepared.missing is not None:
        stack[..., prepared.missing] = 0
    return stack.transpose(2, 3, 1, 0)


def boundary_cues_at(
    image: ImageLike,
    points: ArrayLike,
    orientations: ArrayLike,
    *,
    cues: Sequence[str] = CUES,
    radii: Sequence[float] = (10,),
    textons: int | ArrayLike = 32,
    n_jobs: int | None = None,
) -> Floats:
    """Measure the cues of `boundary_cues` at some pixels, each at its own angle.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        As in `boundary_cues`.
    points, orientations : array-like
        As in `half_disc_gradient_at`.
    cues, radii, textons
        As in `boundary_cues`, with radii of at most 63.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (n_points, n_cues), float32
        The unsmoothed cues, in the order of `cue_names`.
    """
    discs = list_discs(cues, check_radii(radii, MAX_POINT_RADIUS))
    prepared = prepare_rgb(image)
    channels = _channels(prepared.pixels, prepared.missing, discs, textons, n_jobs)
    columns = [
        half_disc_gradient_at(
            levels,
            points,
            orientations,
            [disc.radius for disc in discs if disc.channel == channel],
            n_bins=_N_BINS[channel],
            n_jobs=n_jobs,
        )
        for channel, levels in channels.items()
    ]
    table = np.hstack(columns)
    if prepared.missing is not None:
        table[prepared.missing[tuple(np.transpose(points))]] = 0
    return table


def list_discs(cues: Any, radii: Any) -> list[Disc]:
    """Check the choice of cues and radii, and list their combinations."""
    if np.ndim(cues) != 1 or len(cues) == 0 or len(set(cues)) != len(cues):
        raise ValueError(
            f"cues must be a sequence of distinct names out of {CUES}, got {cues!r}."
        )
    radii = check_radii(radii)
    discs = []
    for cue in cues:
        for channel in _CHANNELS[check_choice(cue, "Each of cues", CUES)]:
            # As in the paper, brightness is compared over a disc half as wide.
            halved = channel == "L"
            discs += [Disc(channel, math.ceil(r / 2) if halved else r) for r in radii]
    return discs


def cell_cues(
    image: NDArray[Any],
    discs: Sequence[Disc],
    textons: int | ArrayLike,
    smoothing: str | None,
    n_jobs: int | None,
    missing: NDArray[np.bool_] | None = None,
) -> list[CellCue]:
    """Measure each cue of a checked image, at the resolution of its own cells."""
    channels = _channels(image, missing, discs, textons, n_jobs)
    # Whole cues keep threads busier than their rows do.
    n_inner = max(1, count_threads(n_jobs) // len(discs))

    def measure(disc: Disc) -> CellCue:
        levels, n_bins = channels[disc.channel], _N_BINS[disc.channel]
        values = cell_gradient(levels, disc.radius, n_bins, smoothing, n_inner)
        return CellCue(values, cell_size(disc.radius))

    return map_threads(measure, discs, n_jobs)


def cue_footprint(discs: Sequence[Disc]) -> Footprint:
    """Return what a crop needs to give the whole image's cues, textons being fixed."""
    cells = [cell_size(disc.radius) for disc in discs]
    # The disc and the smoothing each reach one radius, and enlarging two cells.
    reach = 2 * (math.ceil(max(disc.radius for disc in discs)) + max(cells))
    return Footprint(reach + FILTER_REACH, math.lcm(*cells))


def stack_cues(
    cues: Sequence[CellCue], shape: tuple[int, ...], n_jobs: int | None
) -> Floats:
    """Enlarge cues to (n_cues, 8, H, W)."""
    out = np.zeros((len(cues), N_ORIENTATIONS, *shape), np.float32)

    def enlarge(index: int) -> None:
        add_cells(cues[index].values, cues[index].cell, out[index], n_jobs=1)

    map_threads(enlarge, range(len(cues)), n_jobs)
    return out


def weigh_cues(
    cues: Sequence[CellCue], weights: Floats, shape: tuple[int, ...], n_jobs: int | None
) -> Floats:
    """Sum weighted cues to (8, H, W), enlarging once for each size of cell."""
    out = np.zeros((N_ORIENTATIONS, *shape), np.float32)

    def weigh(k: int) -> None:
        sums = {1: out[k]}  # by the side of the cells
        for (values, cell), weight in zip(cues, weights, strict=True):
            if cell not in sums:
                sums[cell] = np.zeros_like(values[k])
            add_weighted(values[k], weight, sums[cell])
        for cell, total in sums.items():
            if cell > 1:
                add_enlarged(total, cell, out[k])

    map_threads(weigh, range(N_ORIENTATIONS), n_jobs)
    return out


def _channels(
    image: NDArray[Any],
    missing: NDArray[np.bool_] | None,
    discs: Sequence[Disc],
    textons: int | ArrayLike,
    n_jobs: int | None,
) -> dict[str, NDArray[np.uint8]]:
    """Compute the channels that the discs need, in their order."""
    rgb = as_rgb(image)
    channels = dict(zip("Lab", lab_planes(rgb), strict=True))
    if any(disc.channel == "textons" for disc in discs):
        channels["textons"] = label_textons(rgb, textons, n_jobs, missing)
    return {disc.channel: channels[disc.channel] for disc in discs}

"""Brightness, colour and texture gradients, and oriented energy: the cues of Pb."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import as_rgb
from sedge._checks._parameters import check_choice
from sedge._checks._types import ImageLike
from sedge._imaging._filters import (
    N_ORIENTATIONS,
    Floats,
    add_enlarged,
    add_weighted,
    luminance,
)
from sedge._runtime._parallel import count_threads, map_threads
from sedge._runtime._windows import Footprint
from sedge.features._energy import cell_energy
from sedge.features._half_disc import (
    MAX_POINT_RADIUS,
    SMOOTHINGS,
    add_cells,
    cell_gradient,
    cell_size,
    check_points,
    check_radii,
    half_disc_gradient_at,
    smooth_cells,
)
from sedge.features._histograms import Histograms, check_histograms
from sedge.features._input import prepare_rgb
from sedge.features._lab import lab_planes
from sedge.features._textons import FILTER_REACH, label_textons

#: The default cues.
CUES = ("brightness", "colour", "texture")

_CHANNELS = {
    "brightness": ("L",),
    "colour": ("a", "b"),
    "texture": ("textons",),
    "energy": ("energy",),
}
# As in the paper, brightness is compared over a disc half as wide. So is its energy.
_HALVED = ("L", "energy")
# The energy's filters are six of their sigmas long on each side, and so span the disc.
_SIGMAS_PER_RADIUS = 6
# Soft bins over the 256 levels; each texton is a bin. The time grows with the number of
# bins that occur, and the colours of one image fill only a few of those of a and b.
_N_BINS = {"L": 12, "a": 24, "b": 24, "textons": None}


class Disc(NamedTuple):
    """One cue: a channel, and the radius at which it is compared."""

    channel: str
    radius: float


class CueOptions(NamedTuple):
    """How cues are measured, as in `boundary_cues`."""

    smoothing: str | None = "parabola"
    distance: str = "chi2"
    kernel_width: float = 1.0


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
    distance: str = "chi2",
    kernel_width: float = 1.0,
    smoothing: str | None = "parabola",
    n_jobs: int | None = None,
) -> Floats:
    """Measure brightness, colour and texture gradients at eight orientations.

    Each is the `half_disc_gradient` of a CIELAB channel or of the textons. The
    "energy" cue is the square root of `oriented_energy`, with filters as long as the
    disc is wide.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Grey or RGB. It is levelled unless it has 8 bits. The cues are 0 at its
        missing pixels.
    cues : sequence of {"brightness", "colour", "texture", "energy"}
        What to measure; by default the first three. Colour gives two cues per radius,
        a and b.
    radii : sequence of float, default=(10,)
        Radii of the discs in pixels. Brightness and energy take half of each, rounded
        up.
    textons : int or array-like, default=32
        As in `texton_map`.
    distance, kernel_width, smoothing
        As in `half_disc_gradient`. Brightness has 12 bins, and a and b have 24.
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
    options = check_cue_options(smoothing, distance, kernel_width)
    gradients = cell_cues(
        prepared.pixels, discs, textons, options, n_jobs, prepared.missing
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
    distance: str = "chi2",
    kernel_width: float = 1.0,
    n_jobs: int | None = None,
) -> Floats:
    """Measure the cues of `boundary_cues` at some pixels, each at its own angle.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        As in `boundary_cues`.
    points, orientations : array-like
        As in `half_disc_gradient_at`.
    cues, radii, textons, distance, kernel_width
        As in `boundary_cues`, with radii of at most 63. Energy is read at the nearest
        of its eight orientations.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (n_points, n_cues), float32
        The unsmoothed cues, in the order of `cue_names`.
    """
    discs = list_discs(cues, check_radii(radii, MAX_POINT_RADIUS))
    options = check_cue_options(None, distance, kernel_width)
    prepared = prepare_rgb(image)
    pixels, _ = check_points(points, orientations, prepared.shape[:2])
    channels = _channels(prepared.pixels, prepared.missing, discs, textons, n_jobs)

    def measure(channel: str) -> Floats:
        own_radii = [disc.radius for disc in discs if disc.channel == channel]
        if channel == "energy":
            steps = np.rint(np.multiply(orientations, N_ORIENTATIONS / np.pi))
            nearest = steps.astype(np.intp) % N_ORIENTATIONS
            dense = (_energy_cue(channels[channel], r, None, n_jobs) for r in own_radii)
            return np.column_stack([cue.read(nearest, pixels) for cue in dense])
        return half_disc_gradient_at(
            channels[channel],
            pixels,
            orientations,
            own_radii,
            n_bins=_N_BINS[channel],
            distance=options.distance,
            kernel_width=options.kernel_width,
            n_jobs=n_jobs,
        )

    table = np.hstack([measure(channel) for channel in channels])
    if prepared.missing is not None:
        table[prepared.missing[tuple(pixels.T)]] = 0
    return table


def check_cue_options(smoothing: Any, distance: Any, kernel_width: Any) -> CueOptions:
    """Check the options as the user gave them."""
    histograms = check_histograms(None, distance, kernel_width)
    check_choice(smoothing, "smoothing", SMOOTHINGS)
    return CueOptions(smoothing, histograms.distance, histograms.kernel_width)


def list_discs(cues: Any, radii: Any) -> list[Disc]:
    """Check the choice of cues and radii, and list their combinations."""
    if np.ndim(cues) != 1 or len(cues) == 0 or len(set(cues)) != len(cues):
        raise ValueError(
            f"cues must be a sequence of distinct names out of {tuple(_CHANNELS)}, got "
            f"{cues!r}."
        )
    radii = check_radii(radii)
    discs = []
    for cue in cues:
        for channel in _CHANNELS[check_choice(cue, "Each of cues", _CHANNELS)]:
            halved = channel in _HALVED
            discs += [Disc(channel, math.ceil(r / 2) if halved else r) for r in radii]
    return discs


def cell_cues(
    image: NDArray[Any],
    discs: Sequence[Disc],
    textons: int | ArrayLike,
    options: CueOptions,
    n_jobs: int | None,
    missing: NDArray[np.bool_] | None = None,
) -> list[CellCue]:
    """Measure each cue of a checked image, at the resolution of its own cells."""
    channels = _channels(image, missing, discs, textons, n_jobs)
    # Whole cues keep threads busier than their rows do.
    n_inner = max(1, count_threads(n_jobs) // len(discs))

    def measure(disc: Disc) -> CellCue:
        plane = channels[disc.channel]
        if disc.channel == "energy":
            return _energy_cue(plane, disc.radius, options.smoothing, n_inner)
        histograms = Histograms(
            _N_BINS[disc.channel], options.distance, options.kernel_width
        )
        values = cell_gradient(
            plane, disc.radius, histograms, options.smoothing, n_inner
        )
        return CellCue(values, cell_size(disc.radius))

    return map_threads(measure, discs, n_jobs)


def cue_footprint(discs: Sequence[Disc]) -> Footprint:
    """Return what a crop needs to give the whole image's cues, textons being fixed."""
    cells = [cell_size(disc.radius) for disc in discs]
    # The disc and the smoothing each reach one radius, and enlarging two cells. The
    # energy's filters pass a small disc, but by less than the textons' reach.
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


def _energy_cue(
    grey: Floats, radius: float, smoothing: str | None, n_jobs: int | None
) -> CellCue:
    cell = cell_size(radius)
    values = cell_energy(grey, radius / _SIGMAS_PER_RADIUS, cell, n_jobs)
    # The root grows in step with contrast, which suits a linear regression.
    np.sqrt(values, out=values)
    smooth_cells(values, radius / cell, smoothing, n_jobs)
    return CellCue(values, cell)


def _channels(
    image: NDArray[Any],
    missing: NDArray[np.bool_] | None,
    discs: Sequence[Disc],
    textons: int | ArrayLike,
    n_jobs: int | None,
) -> dict[str, NDArray[Any]]:
    """Compute the channels that the discs need, in their order."""
    rgb = as_rgb(image)
    channels: dict[str, NDArray[Any]] = dict(zip("Lab", lab_planes(rgb), strict=True))
    if any(disc.channel == "textons" for disc in discs):
        channels["textons"] = label_textons(rgb, textons, n_jobs, missing)
    if any(disc.channel == "energy" for disc in discs):
        channels["energy"] = luminance(rgb)
    return {disc.channel: channels[disc.channel] for disc in discs}

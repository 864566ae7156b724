"""Oriented energy: the response of a quadrature pair of filters, at any phase."""

from functools import lru_cache

import numpy as np

from sedge._checks._parameters import check_number
from sedge._checks._types import ImageLike
from sedge._imaging._filters import (
    N_ORIENTATIONS,
    ORIENTATIONS,
    Floats,
    add_enlarged,
    correlate,
    luminance,
    mirror,
    rotated_grid,
)
from sedge._runtime._parallel import map_threads
from sedge.features._input import prepare_rgb
from sedge.features._textons import ELONGATION, zero_mean_filter

#: A narrower even filter has no side lobes left on the grid of pixels.
MIN_SIGMA = 0.7
# It bounds the padding, and is far above the scale of any edge.
_MAX_SIGMA = 50
# Wider filters run on square cells of pixels, which bounds their number of taps.
_MAX_CELL_SIGMA = 2
# Rounding leaves less in a flat image. Roughly what a step of one 16-bit level gives.
_ROUNDING_ENERGY = 1e-10


def oriented_energy(
    image: ImageLike, sigma: float = 1.0, *, n_jobs: int | None = None
) -> Floats:
    """Sum the squared responses to an even and an odd filter, at eight orientations.

    The even filter is the second derivative across a Gaussian that is twice as long
    as it is wide. The odd one is its Hilbert transform, so the sum peaks on a step
    and on a line alike. Each has zero mean and unit L1 norm.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Its grey values count from 0 to 1. It is levelled unless it has 8 bits, and
        the energy is 0 at its missing pixels.
    sigma : float, default=1.0
        The Gaussian's scale across the boundary, from 0.7 to 50 pixels. Above 2, the
        image is reduced to cells of ``ceil(sigma / 2)`` pixels and the result is
        interpolated.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (H, W, 8), float32
        Entry k is for a boundary that runs at ``k * pi / 8``, counter-clockwise
        from horizontal as displayed.

    See Also
    --------
    boundary_cues : Its "energy" cue is the square root of this.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.features import oriented_energy
    >>> line = np.zeros((21, 21), np.uint8)
    >>> line[:, 10] = 255
    >>> energy = oriented_energy(line)[10]
    >>> int(energy[:, 4].argmax()), int(energy[10].argmax())
    (10, 4)
    """
    sigma = check_number(sigma, "sigma", at_least=MIN_SIGMA, at_most=_MAX_SIGMA)
    prepared = prepare_rgb(image)
    cell = int(np.ceil(sigma / _MAX_CELL_SIGMA))
    cells = cell_energy(luminance(prepared.pixels), sigma, cell, n_jobs)
    out = cells
    if cell > 1:
        out = np.zeros((N_ORIENTATIONS, *prepared.shape[:2]), np.float32)
        for plane, enlarged in zip(cells, out, strict=True):
            add_enlarged(plane, cell, enlarged)
    if prepared.missing is not None:
        out[:, prepared.missing] = 0
    return np.moveaxis(out, 0, -1)


def cell_energy(grey: Floats, sigma: float, cell: int, n_jobs: int | None) -> Floats:
    """Compute the energy as (8, rows, columns) of cells. ``sigma`` is in pixels."""
    pairs = quadrature_pairs(max(sigma / cell, MIN_SIGMA))
    means = _cell_means(grey, cell)
    padded = mirror(means, pairs.shape[-1] // 2)
    out = np.empty((N_ORIENTATIONS, *means.shape), np.float32)

    def measure(k: int) -> None:
        energy = correlate(padded, pairs[k, 0], out=out[k])
        odd = correlate(padded, pairs[k, 1])
        energy *= energy
        energy += np.square(odd, out=odd)
        energy *= energy > _ROUNDING_ENERGY

    map_threads(measure, range(N_ORIENTATIONS), n_jobs)
    return out


@lru_cache
def quadrature_pairs(sigma: float) -> Floats:
    """Build the filters, as (n_orientations, 2, side, side): even, then odd."""
    from scipy.special import dawsn

    pairs = []
    for orientation in ORIENTATIONS:
        grid = rotated_grid(int(3 * sigma * ELONGATION), orientation)
        along, across = np.divide(grid, sigma)
        squared_sigmas = (along / ELONGATION) ** 2 + across**2
        even = (across**2 - 1) * np.exp(-squared_sigmas / 2)
        # A Gaussian's Hilbert transform is Dawson's function. This is its second
        # derivative, but for a factor.
        z = across / np.sqrt(2)
        odd = ((2 * z**2 - 1) * dawsn(z) - z) * np.exp(-((along / ELONGATION) ** 2) / 2)
        pairs.append([zero_mean_filter(f, squared_sigmas) for f in (even, odd)])
    return np.array(pairs)


def _cell_means(grey: Floats, cell: int) -> Floats:
    """Average squares of pixels, mirroring the image into those at its far sides."""
    if cell == 1:
        return grey
    padded = np.pad(grey, [(0, -n % cell) for n in grey.shape], mode="symmetric")
    # Added in a fixed order, so that a tile gets the same bytes as the whole image.
    rows = sum(padded[start::cell] for start in range(cell))
    sums = sum(np.asarray(rows)[:, start::cell] for start in range(cell))
    return np.asarray(sums / np.float32(cell * cell), np.float32)

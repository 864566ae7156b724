"""Textons: clusters of the responses to a bank of oriented filters."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import as_rgb
from sedge._checks._parameters import as_random_state, check_number
from sedge._checks._raster import Raster
from sedge._checks._sequences import check_images, item_name
from sedge._checks._types import ImageLike, Images, RandomStateLike
from sedge._imaging._filters import (
    Floats,
    correlate,
    luminance,
    mirror,
    move_centres,
    nearest_centres,
    rotated_grid,
)
from sedge._runtime._parallel import map_threads
from sedge._runtime._windows import map_strips
from sedge.features._input import prepare_rgb

#: A label is one byte.
MAX_TEXTONS = 256

# The bank of Martin, Fowlkes and Malik (2004): an even and an odd filter at each
# orientation, and one centre-surround filter.
_N_FILTER_ORIENTATIONS = 6
N_FILTERS = 2 * _N_FILTER_ORIENTATIONS + 1
# A filter's width across its orientation, in pixels.
_SIGMA = 0.7
#: Its length over that width.
ELONGATION = 2.0
# A filter ends at three sigmas. The slack keeps rounding from deciding a pixel there.
_MAX_SQUARED_SIGMAS = 9.001
#: Three sigmas along a filter, in whole pixels.
FILTER_REACH = int(3 * _SIGMA * ELONGATION)

# The responses of so many pixels take under 1 MB, and stay in the cache.
_PIXELS_PER_STRIP = 2**14
# These bound the time of k-means. More would give slightly steadier centres.
_SAMPLES_PER_IMAGE = 4096
_MAX_SAMPLES = 2**18
_N_ITERATIONS = 10


def texton_filters() -> Floats:
    """Return the filter bank behind the textons.

    Returns
    -------
    ndarray of shape (13, 9, 9), float32
        Elongated even and odd Gaussian derivatives at six orientations, then one
        centre-surround filter. Each has zero mean and unit L1 norm.
    """
    return _filter_bank().copy()


def learn_textons(
    X: Images,
    n_textons: int = 32,
    *,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
) -> Floats:
    """Cluster the filter responses of some images by k-means.

    Parameters
    ----------
    X : sequence of images
        Of any sizes, as `texton_map` takes them. Missing pixels are not sampled.
    n_textons : int, default=32
        Number of clusters, at most 256.
    random_state : int, RandomState or None, default=None
        Chooses the pixels and the first centres.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (n_textons, 13), float32
        The centres, for `texton_map`.
    """
    return fit_textons(check_images(X), prepare_rgb, n_textons, random_state, n_jobs)


def fit_textons(
    images: Sequence[Any],
    prepare: Callable[[Any, str], Raster],
    n_textons: int,
    random_state: RandomStateLike,
    n_jobs: int | None,
) -> Floats:
    """Do as `learn_textons`, with ``prepare(image, name)`` to read each image."""
    check_n_textons(n_textons, "n_textons")
    seeds = as_random_state(random_state).randint(2**31 - 1, size=len(images) + 1)
    n_samples = min(_SAMPLES_PER_IMAGE, math.ceil(_MAX_SAMPLES / len(images)))

    def sample(index: int) -> Floats:
        name = item_name(images, "X", index)
        image = prepare(images[index], name)
        grey = mirror(luminance(as_rgb(image.pixels, name)), FILTER_REACH)
        return _sample_responses(grey, image.missing, n_samples, seeds[index])

    samples = np.hstack(map_threads(sample, range(len(images)), n_jobs))
    return k_means(samples, n_textons, seeds[-1])


def texton_map(
    image: ImageLike, textons: int | ArrayLike = 32, *, n_jobs: int | None = None
) -> NDArray[np.uint8]:
    """Label each pixel with the texton nearest to its filter responses.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Grey or RGB. It is levelled unless it has 8 bits. Missing pixels get the
        labels of a smooth filling.
    textons : int or array-like of shape (n_textons, 13), default=32
        Centres from `learn_textons`, or the number of them to learn from this
        image alone, repeatably.
    n_jobs : int, optional
        Number of threads.

    Returns
    -------
    ndarray of shape (H, W), uint8
        The labels.
    """
    prepared = prepare_rgb(image)
    return label_textons(prepared.pixels, textons, n_jobs, prepared.missing)


def label_textons(
    rgb: NDArray[Any],
    textons: int | ArrayLike,
    n_jobs: int | None,
    missing: NDArray[np.bool_] | None = None,
) -> NDArray[np.uint8]:
    """Compute `texton_map` of a checked (H, W, 3) image."""
    grey = mirror(luminance(rgb), FILTER_REACH)
    if np.ndim(textons) == 0:
        n_textons = check_n_textons(textons, "textons")
        samples = _sample_responses(grey, missing, _SAMPLES_PER_IMAGE, seed=0)
        centres = k_means(samples, n_textons, seed=0)
    else:
        centres = _check_centres(textons)
    height, width = rgb.shape[:2]
    labels = np.empty((height, width), np.uint8)

    def label_strip(rows: slice) -> None:
        responses = _responses(grey[rows.start : rows.stop + 2 * FILTER_REACH])
        labels[rows] = nearest_centres(responses, centres).reshape(-1, width)

    map_strips(label_strip, height, n_jobs, max_rows=max(1, _PIXELS_PER_STRIP // width))
    return labels


def check_n_textons(n_textons: Any, name: str) -> int:
    """Return a number of textons whose labels fit a byte."""
    return check_number(n_textons, name, integer=True, at_least=2, at_most=MAX_TEXTONS)


def _check_centres(textons: ArrayLike) -> Floats:
    centres = np.ascontiguousarray(textons, dtype=np.float32)
    if (
        centres.shape[1:] != (N_FILTERS,)
        or not 1 <= len(centres) <= MAX_TEXTONS
        or not np.isfinite(centres).all()
    ):
        raise ValueError(
            f"textons must be a number, or up to {MAX_TEXTONS} finite rows of "
            f"{N_FILTERS} values from learn_textons, got shape {centres.shape}."
        )
    return centres


@cache
def _filter_bank() -> Floats:
    filters = []
    for step in range(_N_FILTER_ORIENTATIONS):
        orientation = step * np.pi / _N_FILTER_ORIENTATIONS
        along, across = np.divide(rotated_grid(FILTER_REACH, orientation), _SIGMA)
        squared_sigmas = (along / ELONGATION) ** 2 + across**2
        filters.append(_windowed(across**2 - 1, squared_sigmas))  # second derivative
        filters.append(_windowed(across, squared_sigmas))  # first derivative
    # The Laplacian of a round Gaussian that has the area of the elongated ones.
    squared_sigmas = (along**2 + across**2) / ELONGATION
    filters.append(_windowed(squared_sigmas - 2, squared_sigmas))
    return np.array(filters)


def _windowed(polynomial: NDArray[Any], squared_sigmas: NDArray[Any]) -> Floats:
    """Multiply by a Gaussian, and make a filter of the result."""
    return zero_mean_filter(polynomial * np.exp(-squared_sigmas / 2), squared_sigmas)


def zero_mean_filter(weights: NDArray[Any], squared_sigmas: NDArray[Any]) -> Floats:
    """Cut weights off at three sigmas, and give them zero mean and unit L1 norm."""
    support = squared_sigmas <= _MAX_SQUARED_SIGMAS
    values = weights[support]
    values -= values.mean()
    kernel = np.zeros(support.shape, np.float32)
    # Rounding hides the last bits, in which libraries' exponentials differ.
    kernel[support] = np.round(values / np.abs(values).sum(), 7)
    return kernel


def _responses(padded: Floats) -> Floats:
    """Filter a padded strip, giving (filters, pixels)."""
    height, width = np.subtract(padded.shape, 2 * FILTER_REACH)
    responses = np.empty((N_FILTERS, height, width), np.float32)
    for kernel, response in zip(_filter_bank(), responses, strict=True):
        correlate(padded, kernel, out=response)
    return responses.reshape(N_FILTERS, -1)


def _sample_responses(
    padded: Floats, missing: NDArray[np.bool_] | None, n_samples: int, seed: int
) -> Floats:
    """Filter at random pixels, leaving out missing ones unless all are."""
    size = 2 * FILTER_REACH + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size))
    rng = np.random.RandomState(seed)
    if missing is None or missing.all():
        rows, columns = (rng.randint(n, size=n_samples) for n in windows.shape[:2])
    else:
        known = rng.choice(np.flatnonzero(~missing), n_samples)
        rows, columns = np.divmod(known, missing.shape[1])
    # With one window per column, a filter is a column of weights.
    patches = np.ascontiguousarray(windows[rows, columns].reshape(n_samples, -1).T)
    return np.vstack([correlate(patches, k.reshape(-1, 1)) for k in _filter_bank()])


@lru_cache(maxsize=16)
def fixed_draw(seed: int, stop: int, size: int) -> NDArray[np.intp]:
    """Draw indices below ``stop``. They are kept, since seeding takes 0.2 ms."""
    indices = np.random.RandomState(seed).randint(stop, size=size).astype(np.intp)
    indices.flags.writeable = False
    return indices


def k_means(samples: Floats, n_clusters: int, seed: int) -> Floats:
    """Run Lloyd's iterations on columns, with the same result on every processor."""
    chosen = fixed_draw(seed, samples.shape[1], n_clusters)
    centres = np.ascontiguousarray(samples[:, chosen].T)
    for _ in range(_N_ITERATIONS):
        move_centres(samples, nearest_centres(samples, centres), centres)
    return centres

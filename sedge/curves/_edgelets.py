"""Meaningful edgelets: chains of short paths too edge-like to arise by chance."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge.curves._edgelet_kernels as _kernels
from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._types import ImageLike, RandomStateLike
from sedge.curves._curves import Curves, pack_meaningful
from sedge.curves._edgelet_chains import (
    Chains,
    crosses_itself,
    find_chains,
    texture_contrast,
)
from sedge.curves._edgelet_prior import LENGTHS, encode_shapes, load_prior
from sedge.curves._levels import to_levels
from sedge.curves._ranges import Indices, indices_of, offsets_of

_FEATURES = ("prior", "gradient", "texture")
_POOLINGS: dict[str, Any] = {"min": np.min, "mean": np.mean, "max": np.max}

# White noise has one edgelet in this many pixels, rounded up.
_PIXELS_PER_EDGELET = {7: 20, 15: 52}

# Blur moves a curve inwards by this share of its offset from a chord of four steps.
_SHRINKAGE = 0.7

# Neighbours on a crest of white noise are slightly alike, so an edgelet counts as
# less than one independent sample. At 1, noise gives several times epsilon.
_INDEPENDENCE = 0.8


def meaningful_edgelets(
    image: ImageLike,
    *,
    length: int = 7,
    features: str | Sequence[str] = ("gradient", "texture"),
    fusion: str = "min",
    pooling: str = "mean",
    epsilon: float = 1.0,
    n_samples: int = 100_000,
    random_state: RandomStateLike | np.random.Generator = 0,
    n_jobs: int | None = None,
) -> Curves:
    """Find the chains of edgelets that are too edge-like to be due to chance.

    This follows Widynski and Mignotte [1]_. An edgelet is a path of ``length``
    4-connected pixels. For each feature, a chain of ``k`` edgelets has the
    false-alarm probability ``T ** (0.8 * k)``, where ``T`` is the chance that a
    random edgelet scores at least as high as the chain's weakest. The factor
    allows for the dependence between neighbours.

    The candidates are all runs of edgelets along the crests of the gradient.
    Random edgelets are drawn from those crests too, so lying on a crest earns
    nothing.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, 3), or Raster
        Grey or RGB. It is levelled unless it has 8 bits, and curves end at its missing
        pixels.
    length : {7, 15}, default=7
        The number of pixels in an edgelet.
    features : str or sequence of str, default=("gradient", "texture")
        "prior" is the likeness to outlines in BSDS500 by Fréchet distance.
        "gradient" is the colour gradient's magnitude. "texture" is a distance
        between histograms of colour and texture on the two sides. The prior
        finds smooth curves of any contrast, but few outlines that the others miss.
    fusion : {"min", "max"}, default="min"
        How the features' probabilities combine. With "min" one feature suffices,
        and each counts as a test. With "max" all must agree.
    pooling : {"min", "mean", "max"}, default="mean"
        How the gradient is pooled along an edgelet.
    epsilon : float, default=1.0
        Keep the chains with fewer false alarms than this. It bounds the mean
        number of detections in white noise.
    n_samples : int, default=100_000
        The number of random edgelets that estimate ``T`` in this image.
    random_state : int, RandomState, Generator or None, default=0
        Seeds their choice. As in scikit-learn, None is NumPy's global state.
    n_jobs : int, optional
        Number of threads, as in scikit-learn.

    Returns
    -------
    Curves
        Most significant first, with points located to a fraction of a pixel.

    See Also
    --------
    meaningful_boundaries : Finds whole, closed outlines.

    References
    ----------
    .. [1] N. Widynski and M. Mignotte, "A Contrario Edge Detection with
       Edgelets", IEEE ICSIPA, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.curves import meaningful_edgelets
    >>> image = np.zeros((80, 80))
    >>> image[20:60, 20:60] = 1
    >>> (outline,) = meaningful_edgelets(image)
    >>> outline.closed
    True
    """
    check_choice(check_number(length, "length", integer=True), "length", LENGTHS)
    features = _check_features(features)
    check_choice(fusion, "fusion", ("min", "max"))
    check_choice(pooling, "pooling", _POOLINGS)
    epsilon = check_number(epsilon, "epsilon", above=0)
    n_samples = check_number(
        n_samples, "n_samples", integer=True, at_least=1, at_most=1e8
    )
    generator = _as_generator(random_state)
    levels = to_levels(image)

    # 1. Cut the crests into edgelets, and draw random ones.
    chains = find_chains(levels, length, n_jobs)
    n_edgelets = len(chains.edgelets)
    # Flat areas have no crests. They enter the draw as edgelets that score nothing,
    # or the outlines of a noiseless drawing would be compared with themselves alone.
    n_pixels = levels.planes[0].size
    if levels.excluded is not None:
        n_pixels -= np.count_nonzero(levels.excluded)
    n_places = max(n_edgelets, n_pixels // _PIXELS_PER_EDGELET[length], 1)
    draws = np.bincount(
        generator.integers(n_places, size=n_samples), minlength=n_places
    )

    # 2. Find how rare each edgelet is, as -log10 of its chance, by each feature.
    # All are judged against the same draw, or their chances could not be compared.
    def tail(feature: str) -> NDArray[np.float64]:
        if feature == "prior":
            scores = load_prior(length).score(encode_shapes(chains.points()), n_jobs)
        elif feature == "texture":
            scores = texture_contrast(levels.planes, chains.points())
        else:
            scores = _POOLINGS[pooling](chains.gradient.magnitude[chains.edgelets], 1)
        return _tail(scores, draws)

    rarity = -_INDEPENDENCE * np.log10([tail(feature) for feature in features])
    rarity[:, crosses_itself(chains.edgelets)] = 0
    if fusion == "max":
        rarity = rarity.min(axis=0, keepdims=True)

    # 3. Every run of a chain is a test. Keep the runs that are too rare for so many.
    counts = np.diff(chains.offsets)
    n_runs = np.sum(counts * (counts + 1) // 2) + n_places - n_edgelets
    log_tests = np.log10(len(rarity) * n_runs)
    starts, stops, totals = _find_runs(rarity, chains, log_tests - np.log10(epsilon))
    points, offsets = _trace_runs(chains, starts, stops)
    return pack_meaningful(points, offsets, levels.shape, totals - log_tests, epsilon)


def _check_features(features: Any) -> list[str]:
    names = features if isinstance(features, list | tuple | set) else [features]
    if len(names) == 0:
        raise ValueError(f"features is empty. Choose one or more of {_FEATURES}.")
    for name in names:
        check_choice(name, "Each of features", _FEATURES)
    return [name for name in _FEATURES if name in names]


def _as_generator(
    random_state: RandomStateLike | np.random.Generator,
) -> np.random.Generator:
    """Read ``random_state`` as the estimators do, and take NumPy's own seeds too."""
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    if is_seed or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(as_random_state(random_state).randint(2**31 - 1))


def _tail(scores: NDArray[Any], counts: NDArray[np.integer]) -> NDArray[np.float64]:
    """Estimate the chance of reaching each score, each being drawn ``counts`` times.

    Counts past the last score are of draws that reach nothing.
    """
    order = np.argsort(scores)
    below = offsets_of(counts[order])
    reaching = below[-1] - below[np.searchsorted(scores[order], scores)]
    # The edgelet itself counts as one draw, so no chance is understated as zero.
    return (reaching + 1) / (counts.sum() + 1)


def _find_runs(
    rarity: NDArray[np.float64], chains: Chains, least: float
) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """Return the ranges of edgelets rarer than ``least``, and how rare each is."""
    count = len(chains.edgelets) + 1
    work, stops = np.zeros((2, count), np.int64)
    totals = np.zeros(count)
    if count > 1:
        _kernels.find_runs(rarity, chains.offsets, least, work, stops, totals)
    starts = np.flatnonzero(stops).astype(np.int64)
    return starts, stops[starts], totals[starts]


def _trace_runs(
    chains: Chains, starts: Indices, stops: Indices
) -> tuple[NDArray[np.float64], Indices]:
    """Return the points of runs of edgelets, and the offset of each run."""
    # 1. Go from edgelets to ranges of the path, and move the ends to the edge's own.
    chain = np.searchsorted(chains.offsets, starts, side="right") - 1
    runs = np.column_stack([chains.spans[starts, 0], chains.spans[stops - 1, 1]])
    paths = np.column_stack(
        [chains.path_offsets[chain], chains.path_offsets[chain + 1]]
    )
    _kernels.adjust_ends(
        chains.gradient.magnitude[chains.path],
        paths,
        2 * chains.edgelets.shape[1],
        runs,
    )

    # 2. Leave out the pixels that were added to close gaps and corners.
    on_crest = chains.crests.take(chains.path)
    # Ends count even in a gap, so that loops stay closed and no run is empty.
    on_crest[runs[:, 0]] = on_crest[runs[:, 1] - 1] = True
    crest_rank = offsets_of(on_crest)[runs]
    pixels = chains.path[on_crest][indices_of(crest_rank[:, 0], crest_rank[:, 1])]
    offsets = offsets_of(crest_rank[:, 1] - crest_rank[:, 0])
    return _restore_bends(chains.gradient.locate(pixels), offsets), offsets


def _restore_bends(
    points: NDArray[np.float64], offsets: Indices
) -> NDArray[np.float64]:
    """Push curves back out where they bend, since blur cuts corners."""
    starts, lasts = offsets[:-1], offsets[1:] - 1
    is_loop = (points[starts] == points[lasts]).all(axis=1)
    # For each point, the same of its curve.
    counts = np.diff(offsets)
    start = np.repeat(starts, counts)
    n_steps = np.repeat(lasts - starts, counts)
    closed = np.repeat(is_loop, counts)

    # The chord reaches two points each way: round a loop, and less near an end.
    rank = np.arange(len(points)) - start
    to_nearer_end = np.minimum(rank, n_steps - rank)
    reach = np.where(closed, 2, np.minimum(to_nearer_end, 2))

    def point_at(ranks: Indices) -> NDArray[np.float64]:
        return points[start + np.where(closed, ranks % np.maximum(n_steps, 1), ranks)]

    middle = (point_at(rank - reach) + point_at(rank + reach)) / 2
    return points + _SHRINKAGE * (points - middle)

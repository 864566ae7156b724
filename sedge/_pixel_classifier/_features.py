"""The features of a pixel, and how often a split should try each.

A feature is the difference between two *probes*. A probe is a channel in one blur, at
the pixel or near it. Stored trees name features by their place in `list_features`.
"""

from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._pixel_classifier._channels import FEATURE_REACH, N_BLURS, ChannelKind
from sedge.detectors._patch_forest._features import ChannelStrides

# The distances at which each blur is read around a pixel, in eight directions.
_DISTANCES = ((1, 3), (3, 6), (6, FEATURE_REACH), (6, FEATURE_REACH))
_DIRECTIONS = [step for step in product((-1, 0, 1), repeat=2) if step != (0, 0)]

# The odds of a feature at the pixel itself, by its channel's kind and its blur. One
# that reads a neighbour has odds of 1 with dense labels, and of 0 with strokes.
_DENSE_ODDS = {
    "value": (24, 24, 24, 24),
    "gradient": (5, 5, 5, 5),
    "shape": (8, 8, 8, 8),
}
# The pixels of a stroke are few and alike, so a neighbour would tell one stroke from
# another, rather than one class from another. These odds were chosen on training images
# of the three data sets in benchmarks/bench_pixel_classifier.py.
_STROKE_ODDS = {
    "value": (24, 12, 8, 8),
    "shape": (4, 4, 2, 2),
}


class Probe(NamedTuple):
    """One byte of the channels. The fields follow those of `ChannelStrides`."""

    down: int
    blur: int
    channel: int
    across: int


@lru_cache(maxsize=8)
def list_features(kinds: tuple[ChannelKind, ...]) -> NDArray[np.int16]:
    """Return each feature's two probes, as an array of shape (n_features, 2, 4)."""
    zero = Probe(0, 0, len(kinds), 0)
    features = []
    for blur, channel in product(range(N_BLURS), range(len(kinds))):
        centre = Probe(0, blur, channel, 0)
        features.append((centre, zero))
        if blur > 0:  # a difference of Gaussians
            features.append((centre, centre._replace(blur=blur - 1)))
        for distance, (down, across) in product(_DISTANCES[blur], _DIRECTIONS):
            neighbour = Probe(distance * down, blur, channel, distance * across)
            features += [(neighbour, zero), (neighbour, centre)]

    # Differences between bands tell materials apart whatever their brightness.
    values = [channel for channel, kind in enumerate(kinds) if kind == "value"]
    for blur, (first, second) in product(range(N_BLURS), combinations(values, 2)):
        features.append((Probe(0, blur, first, 0), Probe(0, blur, second, 0)))
    return np.array(features, np.int16)


def feature_offsets(
    kinds: tuple[ChannelKind, ...], strides: ChannelStrides
) -> NDArray[np.int32]:
    """Give each feature as two offsets from the corner of the square it may read."""
    probes = list_features(kinds) + np.array([FEATURE_REACH, 0, 0, FEATURE_REACH])
    return (probes @ strides).astype(np.int32)


def weighted_features(
    kinds: tuple[ChannelKind, ...], is_dense: bool
) -> NDArray[np.int32]:
    """List each feature as many times as its odds of being tried for a split."""
    features = list_features(kinds)
    down, blur, channel, across = features[:, 0].T
    by_kind = _DENSE_ODDS if is_dense else _STROKE_ODDS
    odds = np.array([by_kind[kind] for kind in kinds])[channel, blur]
    odds[(down != 0) | (across != 0)] = is_dense

    # The pairs of many bands would crowd out all else, so they share their odds.
    other_channel = features[:, 1, Probe._fields.index("channel")]
    compares_bands = (other_channel != channel) & (other_channel < len(kinds))
    odds[compares_bands] = np.ceil(odds[compares_bands] / kinds.count("value"))
    return np.arange(len(odds), dtype=np.int32).repeat(odds)

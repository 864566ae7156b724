"""The thinning that published scores of edge detectors were computed with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number

_MAX_RADIUS = 100


class PublishedRule(NamedTuple):
    """The settings in which papers differ. The defaults are the most common."""

    blur: int = 1
    reach: int = 1
    multiplier: float = 1.01


def check_rule(
    blur: int, reach: int, multiplier: float, prefix: str = ""
) -> PublishedRule:
    """Check the settings, whose names in errors start with `prefix`."""
    return PublishedRule(
        check_number(
            blur, f"{prefix}blur", integer=True, at_least=0, at_most=_MAX_RADIUS
        ),
        check_number(
            reach, f"{prefix}reach", integer=True, at_least=1, at_most=_MAX_RADIUS
        ),
        check_number(multiplier, f"{prefix}multiplier", at_least=1, at_most=2),
    )


def published_thinning(
    edges: ArrayLike, *, blur: int = 1, reach: int = 1, multiplier: float = 1.01
) -> NDArray[np.float32]:
    """Thin an edge map as papers do before they score it.

    This is what ``boundary_scores(nms=True)`` applies: the rule of Dollár and
    Zitnick [1]_, with the blur before it and the rounding after it that the
    evaluation scripts of edge networks add.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        Bright edges on dark: bool, uint8, uint16, or float in [0, 1].
    blur : int, default=1
        Radius in pixels of the triangle that blurs the map first; 0 for none. The
        result holds the blurred strengths.
    reach : int, default=1
        How many pixels each way across the edge are compared. RCF uses 2.
    multiplier : float, default=1.01
        A pixel is dropped if one of those is this many times as strong. DexiNed
        uses 1.03.

    Returns
    -------
    float32 ndarray of shape (H, W)
        The thinned map, in steps of 1 / 255, fading over the outer 5 px.

    See Also
    --------
    non_max_suppression : Thinning for use, and not for comparison.

    References
    ----------
    .. [1] P. Dollár and C. L. Zitnick, "Fast Edge Detection Using Structured
       Forests", IEEE TPAMI 37(8), 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> edges = np.zeros((20, 20))
    >>> edges[10] = 0.8
    >>> sedge.published_thinning(edges)[9:12, 10]
    array([0. , 0.4, 0. ], dtype=float32)
    """
    rule = check_rule(blur, reach, multiplier)
    return thin_as_published(check_edge_map(edges, check_inverted=False), rule)


def thin_as_published(
    strengths: NDArray[np.float32], rule: PublishedRule
) -> NDArray[np.float32]:
    """Do `published_thinning` on a checked map."""
    from scipy import ndimage

    def blur(image: NDArray[np.float32], radius: int) -> NDArray[np.float32]:
        taps = (radius + 1 - np.abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
        return ndimage.correlate1d(ndimage.correlate1d(image, taps, 0), taps, 1)

    def slope(image: NDArray[np.float32], axis: int) -> NDArray[np.float32]:
        return np.gradient(image, axis=axis) if image.shape[axis] > 1 else 0 * image

    edges = blur(strengths, rule.blur)
    smooth = blur(edges, 4)
    dy, dx = slope(smooth, 0), slope(smooth, 1)
    signs = np.where(slope(dy, 1) > 0, -1, 1)
    angles = np.arctan2(slope(dy, 0) * signs, slope(dx, 1) + 1e-5)
    step, pixels = np.array([np.sin(angles), np.cos(angles)]), np.indices(edges.shape)
    thinned = edges.copy()
    for distance in *range(-rule.reach, 0), *range(1, rule.reach + 1):
        at = pixels + distance * step
        other = ndimage.map_coordinates(edges, at, order=1, mode="nearest")
        thinned[rule.multiplier * edges < other] = 0
    border = min(5, min(edges.shape) // 2)
    for view in thinned, thinned.T, thinned[::-1], thinned.T[::-1]:
        view[:border] *= (np.arange(border) / max(border, 1))[:, None]
    return np.floor(255 * thinned + np.float32(0.5)) / np.float32(255)

"""The thinning that published scores of edge detectors were computed with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._imaging._thinning import MAX_RADIUS, PUBLISHED_RULE, suppress, triangle_blur

_BORDER = 5


class PublishedSettings(NamedTuple):
    """The settings in which papers differ. The defaults are the most common."""

    blur: int = 1
    reach: int = 1
    multiplier: float = 1.01


def check_thinning(
    blur: int, reach: int, multiplier: float, prefix: str = ""
) -> PublishedSettings:
    """Check the settings, whose names in errors start with `prefix`."""
    return PublishedSettings(
        check_number(
            blur, f"{prefix}blur", integer=True, at_least=0, at_most=MAX_RADIUS
        ),
        check_number(
            reach, f"{prefix}reach", integer=True, at_least=1, at_most=MAX_RADIUS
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
    settings = check_thinning(blur, reach, multiplier)
    return thin_as_published(check_edge_map(edges, check_inverted=False), settings)


def thin_as_published(
    strengths: NDArray[np.float32], settings: PublishedSettings
) -> NDArray[np.float32]:
    """Do `published_thinning` on a checked map."""
    blurred = triangle_blur(np.ascontiguousarray(strengths), settings.blur)
    rule = PUBLISHED_RULE._replace(multiplier=settings.multiplier, reach=settings.reach)
    thinned, _ = suppress(blurred, 0, border=0, in_place=True, rule=rule)

    # Each side fades on its own, so the corners fade twice.
    border = min(_BORDER, min(thinned.shape) // 2)
    fades = np.arange(border, dtype=np.float32)[:, None] / max(border, 1)
    for side_first in thinned, thinned[::-1], thinned.T, thinned.T[::-1]:
        side_first[:border] *= fades

    # Papers score the map after saving it as an 8-bit image, with halves rounded up.
    thinned *= 255
    thinned += 0.5
    np.floor(thinned, out=thinned)
    thinned /= 255
    return thinned

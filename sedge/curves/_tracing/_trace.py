"""Trace the lines of a mask or a map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._checks._declared import as_raster
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._checks._raster import Raster
from sedge._checks._scale import find_scale
from sedge._checks._transparency import without_opaque_alpha
from sedge._checks._types import ImageLike
from sedge.curves._levels import SIZE_LIMIT
from sedge.curves._tracing._centre_lines import find_centre_lines, find_cores
from sedge.curves._tracing._cover import (
    Cover,
    cover_of_map,
    cover_of_mask,
    mask_of,
    sample,
)
from sedge.curves._tracing._gaps import fill_pinholes, find_bridges
from sedge.curves._tracing._lines import Lines, measure_lines
from sedge.curves._tracing._network import find_network
from sedge.curves._tracing._profiles import measure_widths

# The search ahead of each end grows with the square of the gap.
_LONGEST_GAP = 200
_USUAL_THRESHOLD = 0.5
# A mask that is set on more than this share of its pixels shows the ground, not lines.
_MAX_LINE_SHARE = 0.6


def trace_lines(
    mask: ImageLike,
    *,
    threshold: float | None = None,
    invert: bool = False,
    image: ImageLike | None = None,
    max_gap: float = 10,
    min_length: float = 10,
    min_branch: float = 5,
    spacing: float | Sequence[float] | None = None,
    unit: str | None = None,
) -> Lines:
    """Find the centre lines of cracks, vessels or roots, and measure them.

    Parameters
    ----------
    mask : array-like of shape (H, W), or Raster
        A binary mask, in which the higher of two values marks the lines. Or a map of
        strengths in [0, 1], such as a class's probability or an unthinned edge map.
        Its shades place the rims of the lines between the pixels.
    threshold : float, optional
        The strength from which a pixel of a map is on a line; by default 0.5.
    invert : bool, default=False
        Whether `mask` shows dark lines on white.
    image : array-like of shape (H, W) or (H, W, C), or Raster, optional
        Measure the widths in this, at half of each line's contrast, and not in `mask`.
        Pass it with an edge map, whose ridges do not have the width of the lines.
        They may be dark or bright, and up to 24 pixels wide.
    max_gap : float, default=10
        Join a free end to what lies up to so many pixels ahead of it, and fill holes
        no larger than a square of half that side. A gap counts towards the length.
    min_length : float, default=10
        Drop shorter lines, in pixels.
    min_branch : float, default=5
        Drop side branches that stick out of their line by fewer pixels.
    spacing : float or (float, float), optional
        The height and width of a pixel. By default those that a `Raster` declares.
    unit : str, optional
        The unit of `spacing`, such as "mm".

    Returns
    -------
    Lines
        The centre lines, and tables of the lines and of their branches.

    See Also
    --------
    link_edges : Link the pixels of thin edges, which have no width.

    Notes
    -----
    A line ends at the edge of a square tip, and at the centre of a round one. Its width
    is measured at right angles to it, but not at junctions, tips or closed gaps.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.curves import trace_lines
    >>> mask = np.zeros((20, 120), bool)
    >>> mask[8:13, 10:58] = mask[8:13, 62:110] = True
    >>> lines = trace_lines(mask, spacing=0.1, unit="mm")
    >>> lines.length.round(1), lines.width.round(1)
    (array([10.]), array([0.5]))
    """
    max_gap = check_number(max_gap, "max_gap", at_least=0, at_most=_LONGEST_GAP)
    min_length = check_number(min_length, "min_length", at_least=0)
    min_branch = check_number(min_branch, "min_branch", at_least=0)
    raster = as_raster(mask, "mask")
    SIZE_LIMIT.check(raster.shape, "mask")
    source = raster if image is None else as_raster(image)
    if source.shape[:2] != raster.shape[:2]:
        raise ValueError(
            f"image has shape {source.shape[:2]}, but mask has {raster.shape[:2]}."
        )
    scale = find_scale(source if source.pixel_size else raster, spacing, unit, 2)
    seen = fill_pinholes(_mark_lines(raster, threshold, invert), max_gap)

    cover, network = seen, find_network(seen, min_branch)
    cores = find_cores(network, cover)
    bridges = find_bridges(network, cores.axes, cover, max_gap) if max_gap else None
    if bridges is not None:
        cover = fill_pinholes(seen | cover_of_mask(bridges), max_gap)
        network = find_network(cover, min_branch)
        cores = find_cores(network, cover)
    centre_lines = find_centre_lines(network, cores, cover)

    if image is not None:
        widths = measure_widths(centre_lines.cores, _shades(source))
        centre_lines = centre_lines._replace(widths=widths)
    is_seen = sample(cover_of_mask(mask_of(seen)), centre_lines.cores.points) > 0
    return measure_lines(network, centre_lines, is_seen, scale, min_length, seen.shape)


def _mark_lines(raster: Raster, threshold: float | None, invert: bool) -> Cover:
    """Return the cover of the lines. Missing pixels are on none."""
    raster = without_opaque_alpha(raster)
    missing = raster.find_missing()
    known = raster.pixels if missing is None else raster.pixels[~missing]
    if not known.size:
        return np.zeros(raster.shape[:2], np.uint8)
    low, high = known.min(), known.max()
    is_mask = not ((known > low) & (known < high)).any()
    if threshold is None and is_mask and low < high:
        cover = cover_of_mask((raster.pixels == (low if invert else high)).any(axis=2))
    else:
        cover = _threshold(raster, threshold, invert, high)
    if missing is not None:
        cover[missing] = 0
    if np.count_nonzero(mask_of(cover)) > _MAX_LINE_SHARE * cover.size:
        raise ValueError(
            "Most of the mask is marked, so it seems to show the ground and not the "
            "lines. Switch invert (--invert). To trace a photograph, find its lines "
            "with a model first (--model)."
        )
    return cover


def _threshold(
    raster: Raster, threshold: float | None, invert: bool, high: Any
) -> Cover:
    if threshold is not None:
        check_number(threshold, "threshold", above=0, at_most=1)
    if (
        raster.shape[2] > 1
        and (raster.pixels.max(axis=2) > raster.pixels.min(axis=2)).any()
    ):
        raise ValueError(
            "mask has many colours, as a photograph does. Find its lines with a model "
            "first (--model), or choose the band that holds their map (--channels)."
        )
    strength = check_edge_map(raster, "mask", invert=invert, check_inverted=False)
    cover = cover_of_map(strength, np.float32(threshold or _USUAL_THRESHOLD))
    if threshold is None and strength.any() and not mask_of(cover).any():
        raise ValueError(
            f"mask reaches only {high:g}, less than half of its range. For a faint "
            "map, pass a threshold (--threshold); for numbered lines, pass labels > 0."
        )
    return cover


def _shades(image: Raster) -> NDArray[np.float32]:
    """Return the mean of the colours, with missing pixels like the nearest known."""
    shades = image.pixels[..., :3].mean(axis=2, dtype=np.float32)
    if (missing := image.find_missing()) is not None:
        nearest = ndimage.distance_transform_edt(missing, None, False, True)
        shades = np.nan_to_num(shades[tuple(nearest)])
    return np.asarray(shades)

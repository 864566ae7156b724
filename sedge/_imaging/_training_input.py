"""Survey training images once, to learn the rules by which a model reads images."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import as_raster
from sedge._checks._images import BEYOND_MEASUREMENT, full_scale
from sedge._checks._parameters import check_number
from sedge._checks._raster import Raster
from sedge._checks._sequences import item_name
from sedge._checks._transparency import without_opaque_alpha
from sedge._imaging._bands import sample_pixels
from sedge._imaging._exposure import declared_range, is_8_bit, measure_exposure
from sedge._imaging._fitted_input import (
    FittedInput,
    is_narrow,
    measure_bands,
    shows_scene,
)
from sedge._imaging._preparation import (
    InputRules,
    LevelExposure,
    refuse_undeclared_depth,
)

Fact = TypeVar("Fact")

# Units in use differ by 100, 255 or 1000 times, and the scenes may take back half.
_MIN_GAP_BETWEEN_UNITS = 50


class _Summary(NamedTuple):
    """What is kept of one training image."""

    name: str
    #: Its facts, over a single pixel.
    facts: Raster
    has_missing: bool
    knows_white: bool
    is_narrow: bool
    #: The darkest and the brightest value of each band, as the model will see them.
    ends: NDArray[np.float64]
    #: The largest magnitude among them, or NaN for a band that tells nothing of a unit.
    reach: NDArray[np.float64]


class Survey(NamedTuple):
    """The outcome of `survey_images`."""

    rules: InputRules
    has_missing: bool


def survey_images(
    images: Sequence[Any],
    level_exposure: LevelExposure,
    *,
    learns_bands: bool = False,
    depth_channel: int | str | None = None,
) -> Survey:
    """Read each training image once, and refuse a set whose meaning is ambiguous.

    Parameters
    ----------
    images : sequence of images
        The ``X`` of ``fit``.
    level_exposure : bool or "auto"
        The model's parameter.
    learns_bands : bool, default=False
        Whether the model takes any bands and learns their ranges. If not, it takes
        grey and RGB.
    depth_channel : int, "auto" or None
        The band that holds depth. "auto" is the one that the images declare.

    Returns
    -------
    Survey
    """
    if depth_channel is not None and depth_channel != "auto":
        check_number(depth_channel, "depth_channel", integer=True)
    rules = InputRules(level_exposure)
    summaries: list[_Summary] = []
    for index in range(len(images)):
        name = item_name(images, "X", index)
        raster = as_raster(images[index], name)
        if learns_bands:
            _refuse_ambiguous_band(raster, name, depth_channel)
            depth = _depth_band(raster, depth_channel)
            if index > 0 and depth_channel == "auto" and depth != rules.depth:
                raise ValueError(
                    f"{name} and {summaries[0].name} differ in which band they declare "
                    "as depth. Declare the same bands in all, or set depth_channel."
                )
            if depth is None:  # as `learn_bands` will
                raster = without_opaque_alpha(raster)
            rules = replace(rules, n_bands=raster.shape[2], depth=depth)
        summaries.append(_summarise(rules.declare(raster), name, rules))

    if learns_bands:  # Some images may be grey, or have a band that is all white.
        n_bands = max(summary.facts.shape[2] for summary in summaries)
        rules = replace(rules, n_bands=n_bands)
    needs_levels = learns_bands and not level_exposure
    if needs_levels:
        _refuse_mixed_bit_depths(summaries)
        _refuse_mixed_units(summaries)
    facts = [summary.facts for summary in summaries]
    fitted = FittedInput(
        dtype=_shared([each.dtype.name for each in facts]),
        nodata=_shared([float(f.nodata) for f in facts if f.nodata is not None]),
        value_range=_shared([each.value_range for each in facts]),
        bit_depth=_shared([each.bit_depth for each in facts]),
        knows_white=not needs_levels or any(each.knows_white for each in summaries),
        levels=_pool_levels(summaries) if needs_levels else None,
    )
    has_missing = any(summary.has_missing for summary in summaries)
    return Survey(replace(rules, fitted=fitted), has_missing)


def _summarise(raster: Raster, name: str, rules: InputRules) -> _Summary:
    missing = rules.find_missing(raster)
    facts = raster.replace(pixels=raster.pixels[:1, :1].copy(), missing=None)
    if rules.n_bands is None or rules.level_exposure:
        ends = np.empty((0, 2))
        return _Summary(name, facts, missing is not None, True, False, ends, ends[:, 0])

    raster = raster.replace(missing=missing)
    bands = [
        measure_bands(raster, [band], rules.depth) for band in range(rules.n_bands)
    ]
    ends = np.array([band[:2] for band in bands])
    if not np.abs(ends).max() < BEYOND_MEASUREMENT:
        raise ValueError(
            f"{name} contains infinity or values beyond 1e30. If they mark pixels "
            "without a measurement, replace them by NaN."
        )
    # As `InputRules` will: a given range or bit depth applies to all but the depth.
    stored_white = (
        full_scale(raster.dtype) if raster.dtype.str[1:] in ("u1", "u2") else 1
    )
    black, white = raster.value_range or declared_range(raster) or (0, 1)
    is_shade = np.arange(rules.n_bands) != (rules.depth if rules.n_bands > 1 else None)
    ends[~is_shade] /= stored_white
    ends[is_shade] = (ends[is_shade] - black) / (white - black)
    if raster.value_range is not None:
        ends[is_shade] = ends[is_shade].clip(0, 1)

    exposure = measure_exposure(raster, np.flatnonzero(is_shade).tolist())
    is_declared = raster.value_range is not None or raster.bit_depth is not None
    is_scene = exposure.brightest > exposure.darkest
    fills_range = 1 / 2 < exposure.brightest / stored_white <= 1
    knows_white = (
        is_declared or fills_range or (is_scene and is_8_bit(raster, exposure))
    )
    narrow = not is_declared and is_narrow(raster, exposure)
    shows_unit = np.array([shows_scene(band) for band in bands])
    shows_unit &= ~is_shade | (raster.value_range is None)
    reach = np.where(shows_unit, np.abs(ends).max(axis=1), np.nan)
    return _Summary(name, facts, missing is not None, knows_white, narrow, ends, reach)


def _pool_levels(summaries: list[_Summary]) -> NDArray[np.float32]:
    """Return `BandLevels` for each band. Grey images count for each of RGB."""
    n_bands = max(len(summary.ends) for summary in summaries)
    ends = np.array([np.resize(summary.ends, (n_bands, 2)) for summary in summaries])
    # An empty tile says nothing of the unit.
    is_shown = ends.any(axis=(1, 2))
    ends = ends[is_shown] if is_shown.any() else ends
    floors, peaks = ends[..., 0], ends[..., 1]
    columns = floors.min(0), floors.max(0), peaks.min(0), peaks.max(0)
    return np.stack(columns, axis=1).astype(np.float32)


def _shared(values: list[Fact]) -> Fact | None:
    """Return the value that all images have, if they agree."""
    return values[0] if len(set(values)) == 1 else None


def _depth_band(raster: Raster, depth_channel: Any) -> int | None:
    n_bands = raster.shape[2]
    if depth_channel == "auto":
        roles = raster.bands or ()
        return roles.index("depth") if "depth" in roles else None
    if depth_channel is None:
        return None
    if not -n_bands <= depth_channel < n_bands:
        raise ValueError(
            f"depth_channel={depth_channel} must index one of the {n_bands} channels "
            "of X."
        )
    return int(depth_channel % n_bands)


def _refuse_ambiguous_band(raster: Raster, name: str, depth_channel: Any) -> None:
    """Refuse a last band that may be transparency or depth, unless it is declared."""
    if raster.shape[2] not in (2, 4) or depth_channel not in ("auto", None):
        return
    role = None if raster.bands is None else raster.bands[-1]
    if role not in (None, "alpha-or-data"):
        return
    last = sample_pixels(raster.pixels)[:, -1]
    opaque_share = np.mean(last == 1)
    if opaque_share == 1:
        return
    if role == "alpha-or-data" or (opaque_share > 1 / 2 and last.max() == 1):
        raise ValueError(
            f"The last band of {name} may be transparency or data. For data, name the "
            'bands: sedge.Raster(pixels, bands=("red", "green", "blue", "data")). '
            "For transparency, pass the other bands, with missing=(alpha == 0)."
        )
    if depth_channel == "auto":
        refuse_undeclared_depth(raster, name)


def _refuse_mixed_bit_depths(summaries: list[_Summary]) -> None:
    narrow = [each.name for each in summaries if each.is_narrow]
    in_bytes = [each.name for each in summaries if each.facts.dtype == np.uint8]
    if narrow and in_bytes:
        raise ValueError(
            f"{in_bytes[0]} is uint8, but {narrow[0]} is a uint16 of fewer than 16 "
            "bits, which beside it is nearly black. Declare that bit depth, as in "
            "sedge.Raster(image, bit_depth=12), or convert all images to one dtype."
        )


def _refuse_mixed_units(summaries: list[_Summary]) -> None:
    """Refuse plain numbers that fall into two groups of very different size."""
    if all(each.facts.dtype.kind == "u" for each in summaries):
        return
    for band in range(max(len(each.reach) for each in summaries)):
        shown = sorted(
            (each.reach[band], each.name)
            for each in summaries
            if band < len(each.reach) and each.reach[band] > 0
        )
        for (low, dim), (high, bright) in pairwise(shown):
            if high > _MIN_GAP_BETWEEN_UNITS * low:
                raise ValueError(
                    f"Band {band} of {bright} reaches {high / low:.0f} times as far as "
                    f"that of {dim}, and no image lies between them, so they seem to "
                    "differ in their unit. Convert all to one. If they share it, give "
                    "each the same sedge.Raster(image, value_range=(black, white)). If "
                    "only contrast matters, fit with level_exposure=True."
                )

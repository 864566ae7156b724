"""Read ground truth, as labelling tools and paint programs save it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import (
    Annotation,
    Boundaries,
    Regions,
    looks_like_drawing,
    looks_like_photograph,
)
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS, ImageFile, open_image
from sedge.io._picture import Picture, turn_upright

Kind = Literal["auto", "regions", "boundaries"]
Unlabelled = float | Sequence[int] | Literal["transparent"] | None

KINDS = ("auto", "regions", "boundaries")
# A soft brush or a resize leaves at least this many shades between the real labels.
_MIN_BLENDED_SHADES = 16
_MAX_PEN_WIDTH = 12


def read_annotations(
    path: PathLike,
    *,
    kind: Kind = "auto",
    unlabelled: Unlabelled = None,
    page: int | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> list[Annotation]:
    """Read the ground truth of one image, as an item of `y`.

    Parameters
    ----------
    path : str or path-like
        An instance map, a binary mask, a palette or colour picture, a drawing of
        outlines, or a .mat file with one array or Berkeley's ``groundTruth``.
    kind : {"auto", "regions", "boundaries"}, default="auto"
        Whether values label regions or draw outlines. Outlines may be open or thick,
        and light on dark, dark on light or on a transparent layer. "auto" takes lines
        one pixel wide as outlines and filled areas as regions. It refuses thick lines,
        which could be either.
    unlabelled : number, (R, G, B) or "transparent", optional
        What marks the areas to leave out of training and scoring. In a palette file a
        number is the index. NaN is always left out.
    page : int, optional
        Which page of a stack to read, counted from 0. Without it a stack is refused.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded.

    Returns
    -------
    list of Regions or Boundaries
        One per annotator.
    """
    with open_image(path, max_pixels) as file:
        return read_annotators(file, page, kind, unlabelled)


def read_annotators(
    file: ImageFile, page: int | None, kind: Kind, unlabelled: Unlabelled
) -> list[Annotation]:
    """Read the annotations of one image from an open file."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {KINDS}, got {kind!r}.")
    if file.decoder.content == "ucm":
        raise ValueError(
            f"{file.path} holds a hierarchy, not ground truth. Are maps and truth "
            "swapped?"
        )
    if file.decoder.content == "pixels":
        return [read_label_page(file, page, kind, unlabelled)]
    return [
        read_label_page(
            file, annotator, file.decoder.kind(annotator) or kind, unlabelled
        )
        for annotator in range(file.n_pages)
    ]


def read_label_page(
    file: ImageFile, page: int | None, kind: str, unlabelled: Unlabelled = None
) -> Annotation:
    """Read one page as one annotation."""
    picture = file.read(page)
    try:
        return _interpret(picture, file.orientation, kind, unlabelled)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file.path}: {error}") from None


def _interpret(
    picture: Picture, orientation: int, kind: str, unlabelled: Unlabelled
) -> Annotation:
    ignore = _find_unlabelled(picture, unlabelled)
    ignore = None if ignore is None else turn_upright(ignore, orientation)
    values = turn_upright(_visible_values(picture), orientation)
    if kind == "boundaries":
        if picture.palette is not None and picture.alpha is None:
            values = turn_upright(picture.colours(), orientation)
        drawing = Boundaries(_find_lines(values, ignore, picture.is_lossy), ignore)
        _refuse_filled_areas(drawing)
        return drawing
    if picture.is_lossy:
        values = _two_levels(values)
    regions = Regions(values, ignore)
    if picture.pixels.dtype == np.uint8 and picture.palette is None:
        regions = _without_blends(regions)
    if kind == "regions":
        return regions
    _refuse_shades(regions)
    if not looks_like_drawing(regions.array):
        return regions
    lines = _find_lines(values, ignore, picture.is_lossy)
    is_solid = lines[1:, 1:] & lines[1:, :-1] & lines[:-1, 1:] & lines[:-1, :-1]
    if is_solid.sum() > 0.05 * lines.sum():
        raise ValueError(
            "it shows thick lines, which may be outlines or narrow regions. Pass "
            "kind='boundaries' (--kind boundaries) for one edge along the middle of "
            "each line, or kind='regions' for an edge on either side."
        )
    return Boundaries(lines, ignore)


def _find_unlabelled(
    picture: Picture, unlabelled: Unlabelled
) -> NDArray[np.bool_] | None:
    pixels = picture.pixels
    mask: Any = np.isnan(pixels).any(axis=2) if pixels.dtype.kind == "f" else None
    if unlabelled is None:
        return mask  # type: ignore[no-any-return]
    if isinstance(unlabelled, str) and unlabelled == "transparent":
        marked = None if picture.alpha is None else picture.alpha == 0
    else:
        value = np.asarray(unlabelled)
        if value.dtype.kind not in "iuf" or value.shape not in ((), (3,)):
            raise ValueError(
                "unlabelled must be a number, an (R, G, B) colour or 'transparent', "
                f"got {unlabelled!r}."
            )
        marked = ((picture.colours() if value.ndim else pixels) == value).all(axis=2)
    return mask if marked is None else marked if mask is None else marked | mask


def _visible_values(picture: Picture) -> NDArray[Any]:
    """Return (H, W, C) values in which all transparent pixels are zero."""
    values, alpha = picture.pixels, picture.alpha
    if values.shape[2] > 1 and (values == values[..., :1]).all():
        values = values[..., :1]
    if alpha is None or alpha.min() == alpha.max():
        return values
    # Layers are often painted half transparent, so opacity counts against the
    # strongest.
    is_painted = (
        (alpha > alpha.max() / 2)[..., None]
        if _is_soft(alpha)
        else (alpha > 0)[..., None]
    )
    marker = is_painted * np.array(max(values.max(), 1), values.dtype)
    return np.concatenate([marker, values * is_painted], axis=2)


def _is_soft(alpha: NDArray[Any]) -> bool:
    return len(np.unique(alpha)) > _MIN_BLENDED_SHADES


def _find_lines(
    values: NDArray[Any], ignore: NDArray[np.bool_] | None, is_lossy: bool
) -> NDArray[np.bool_]:
    """Mark what differs from the background, which is the value of most pixels."""
    labelled = (
        values.reshape(-1, values.shape[2]) if ignore is None else values[~ignore]
    )
    if not labelled.size:
        return np.zeros(values.shape[:2], bool)
    background = np.quantile(labelled.astype(np.float32), 0.5, axis=0, method="lower")
    contrast = np.abs(values - background).max(axis=2)
    if ignore is not None:
        contrast[ignore] = 0
    lines: NDArray[np.bool_] = contrast > 0
    shades = np.unique(contrast[lines])
    is_numbered = len(shades) and shades[-1] == len(shades) < 128
    if is_lossy or (len(shades) > _MIN_BLENDED_SHADES and not is_numbered):
        # Half of the nearby peak keeps an antialiased line unbroken, whatever its
        # colour.
        from scipy import ndimage

        peak = ndimage.maximum_filter(contrast, 7)
        lines = (contrast > 0.4 * peak) & (peak > 0.25 * contrast.max())
    return lines


def _refuse_shades(regions: Regions) -> None:
    """Raise if most pixels differ from their neighbours, as in a photograph."""
    if looks_like_photograph(regions.array):
        raise ValueError(
            "most of its pixels differ from their neighbours, as in a photograph or a "
            "soft edge map. Are the arguments swapped? If these are labels, pass "
            "kind='regions' (--kind regions)."
        )


def _refuse_filled_areas(drawing: Boundaries) -> None:
    """Raise if the strokes are wider than they are long."""
    centres = drawing.boundaries()
    length = int(np.count_nonzero(centres))
    width = np.count_nonzero(drawing.array) / max(length, 1)
    if width > _MAX_PEN_WIDTH:
        from scipy import ndimage

        if width > length / ndimage.label(centres, np.ones((3, 3)))[1]:
            raise ValueError(
                "it shows filled areas, not outlines. Pass kind='regions' (--kind "
                "regions)."
            )


def _two_levels(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Recover a binary mask from JPEG's noise, which more labels do not survive."""
    from scipy import ndimage

    grey = values.mean(axis=2, dtype=np.float32)
    low, high = grey.min(), grey.max()
    is_high: NDArray[np.bool_] = grey > (low + high) / 2
    is_between = np.abs(grey - (low + high) / 2) < 0.3 * (high - low)
    is_blurred = is_between.any() and (
        high - low < 64 or ndimage.binary_erosion(is_between, np.ones((5, 5))).any()
    )
    # Away from its rim, where JPEG rings, each side must be of one colour.
    insides = [values[ndimage.minimum_filter(s, 17)] for s in (is_high, ~is_high)]
    tails = [np.quantile(each, [0.01, 0.99], axis=0) for each in insides if len(each)]
    if is_blurred or any((most - least > 20).any() for least, most in tails):
        raise ValueError(
            "JPEG compression has blurred its labels, and only a black and white "
            "mask survives that. Export the labels again as PNG or TIFF."
        )
    return is_high


def _without_blends(regions: Regions) -> Regions:
    """Give the antialiased rim between painted areas to the nearest area."""
    labels = regions.array
    n_labels = int(labels.max()) + 1
    if n_labels <= _MIN_BLENDED_SHADES or min(labels.shape) < 3:
        return regions
    from scipy import ndimage

    is_flat = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
    is_solid = np.zeros(n_labels, bool)
    is_solid[labels[is_flat]] = True
    n_solid = int(np.count_nonzero(is_solid))
    if n_solid < 2 or n_labels - n_solid < max(_MIN_BLENDED_SHADES, 3 * n_solid):
        return regions
    is_blend = ~is_solid[labels]
    nearest = ndimage.distance_transform_edt(
        is_blend, return_distances=False, return_indices=True
    )
    filled = labels[tuple(nearest)]
    is_rim = ndimage.minimum_filter(filled, 7) != ndimage.maximum_filter(filled, 7)
    # Away from any rim, small labels are tiny objects and not blends.
    return Regions(filled, regions.ignore) if is_rim[is_blend].mean() > 0.9 else regions

"""Tell what a decoded picture of labels says, or refuse it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import (
    Annotation,
    Objects,
    Regions,
    label_changes,
    looks_like_drawing,
    looks_like_photograph,
)
from sedge._annotations._appearance import looks_blended
from sedge._annotations._base import COLOUR_FLAG
from sedge._annotations._label_maps import renumber
from sedge.io._labels._blends import (
    MIN_CONTRAST,
    count_votes,
    looks_summed,
    recover_mask,
)
from sedge.io._labels._lines import (
    MAX_CRISP_SHADES,
    as_boundaries,
    find_lines,
    refuse_unequal_lines,
)
from sedge.io._labels._options import Kind, Unlabelled
from sedge.io._picture import Picture

# PASCAL VOC's palette is known by its first colours and by that of its void index.
_VOC_COLOURS = {1: (128, 0, 0), 2: (0, 128, 0), 255: (224, 224, 192)}
_VOC_VOID = 255
# Thin lines have a full 2 x 2 block only where they cross.
_MAX_SOLID_SHARE = 0.05


def picture_to_annotation(
    picture: Picture, kind: Kind, unlabelled: Unlabelled
) -> Annotation:
    """Read a picture as regions or as outlines, on its stored pixels."""
    if kind == "objects":
        return Objects(picture_to_ids(picture, unlabelled))
    ignore = find_unlabelled(picture, unlabelled)
    if picture.is_lossy and 0 < np.ptp(picture.pixels * 1.0) < MIN_CONTRAST:
        raise _blended_error(picture)
    if kind == "boundaries":
        return _read_outlines(picture, ignore)

    values = _visible_values(picture)
    regions = Regions(values, ignore)
    if kind == "auto" and looks_like_photograph(regions.array):
        raise _photograph_error()
    is_blended = _is_blended(picture, regions.array, ignore)
    if kind == "auto":
        labels = regions.array
        if is_blended:
            labels = find_lines(values, ignore, is_blended).view(np.uint8)
        if looks_like_drawing(labels):
            return _read_thin_outlines(picture, ignore, is_blended)
    if is_blended:
        return Regions(_recover_mask(picture, ignore), ignore)
    _refuse_averaged_masks(count_votes(values, ignore), picture, kind)
    if kind == "auto":
        _refuse_summed_masks(
            regions.array, values, picture, "kind='regions' (--kind regions)"
        )
    if unlabelled is None and picture.nodata == 0 and ignore is not None:
        _refuse_background_as_nodata(regions, ignore)
    return regions


def picture_to_values(picture: Picture, unlabelled: Unlabelled) -> NDArray[Any]:
    """Return the stored values, as a masked array if any pixel is unlabelled."""
    ignore = find_unlabelled(picture, unlabelled)
    if picture.is_lossy:
        raise _blended_error(picture)
    values = _merge_equal_bands(picture.pixels)
    if picture.alpha is not None and picture.palette is None:
        values = np.where(_is_painted(picture.alpha)[..., None], values, False)
    values = values[..., 0] if values.shape[2] == 1 else values
    if ignore is None:
        return values
    mask = ignore if values.ndim == 2 else np.dstack([ignore] * values.shape[2])
    return np.ma.MaskedArray(values, mask)


def picture_to_ids(
    picture: Picture, unlabelled: Unlabelled, *, is_slice: bool = False
) -> NDArray[Any]:
    """Return (H, W) ids of objects, masked if any pixel is unlabelled."""
    if unlabelled is None and picture.nodata == 0:
        raise _zero_as_nodata_error("that may be its background")
    ignore = find_unlabelled(picture, unlabelled)
    # A colour must get one id in all slices, even in those that show only greys.
    is_opaque = picture.alpha is None or picture.alpha.all()
    ids = picture.pixels if is_slice and is_opaque else _visible_values(picture)
    if ignore is not None:
        ids = np.where(ignore[..., None], False, ids)
    if ids.shape[2] > 1:
        if ids.dtype != np.uint8 or ids.shape[2] > 4:
            raise ValueError(
                f"it has {ids.shape[2]} bands, but objects have one, or 8-bit colours."
            )
        ids = (ids @ 256 ** np.arange(ids.shape[2], dtype=np.uint32))[..., None]
    if picture.is_lossy:
        ids = _recover_mask(picture, ignore)[..., None]
    elif not is_slice:
        labels = renumber(np.nan_to_num(ids))
        if looks_like_photograph(labels):
            raise _photograph_error()
        if _is_blended(picture, labels, ignore):
            ids = _recover_mask(picture, ignore)[..., None]
        else:
            _refuse_summed_masks(labels, ids, picture, "sedge.Objects(array)")
    return ids[..., 0] if ignore is None else np.ma.MaskedArray(ids[..., 0], ignore)


def picture_to_classes(picture: Picture, unlabelled: Unlabelled) -> NDArray[Any]:
    """Return one whole number for each pixel: its value, or 0x1RRGGBB for a colour."""
    stored = picture_to_values(picture, unlabelled)
    values = np.atleast_3d(np.ma.filled(stored, 0))
    ignore = np.atleast_3d(np.ma.getmaskarray(stored))[..., 0]
    if values.dtype.kind == "f" and not (values % 1 == 0).all():
        raise ValueError("it holds fractions, but classes are whole numbers.")
    if _is_blended(picture, renumber(values), ignore):
        raise _blended_error(picture)
    if values.shape[2] == 1:
        classes = values[..., 0]
    elif values.shape[2] == 3 and values.dtype == np.uint8:
        # Greys keep their value, as they do in a file that shows no other colour.
        red, green, blue = np.moveaxis(values.astype(np.int32), 2, 0)
        is_grey = (red == green) & (green == blue)
        classes = np.where(is_grey, red, COLOUR_FLAG | red << 16 | green << 8 | blue)
    else:
        raise ValueError(
            f"it has {values.shape[2]} bands, but a class map has one, or is RGB."
        )
    if classes.dtype.kind not in "iu":
        classes = classes.astype(np.uint8 if classes.dtype == bool else np.int64)
    return np.ma.MaskedArray(classes, ignore) if ignore.any() else classes


def find_unlabelled(
    picture: Picture, unlabelled: Unlabelled
) -> NDArray[np.bool_] | None:
    """Mark what the file or the user says has no label; None if that is nothing."""
    pixels = picture.pixels
    marked = np.zeros(pixels.shape[:2], bool)
    if pixels.dtype.kind == "f":
        marked |= np.isnan(pixels).any(axis=2)
    if isinstance(unlabelled, str) and unlabelled == "none":
        return marked if marked.any() else None

    if picture.missing is not None:
        marked |= picture.missing
    if _has_voc_palette(picture):
        marked |= pixels[..., 0] == _VOC_VOID

    if isinstance(unlabelled, str):
        if picture.alpha is not None:
            marked |= picture.alpha == 0
    elif unlabelled is not None:
        if picture.is_lossy:
            raise _blended_error(picture)
        value = np.asarray(unlabelled)
        shown = picture.colours() if value.ndim else pixels
        if value.ndim and shown.shape[2] not in (1, 3):
            raise ValueError(f"it has {shown.shape[2]} bands, so no (R, G, B) colour.")
        # Any program shows the 1 of a one-bit picture as 255.
        if shown.dtype == bool:
            value = np.where(value == 255, 1, value)
        marked |= (shown == value).all(axis=2)
    return marked if marked.any() else None


def _has_voc_palette(picture: Picture) -> bool:
    palette = picture.palette
    if palette is None or len(palette) <= _VOC_VOID:
        return False
    return all(tuple(palette[index]) == rgb for index, rgb in _VOC_COLOURS.items())


def _refuse_averaged_masks(n_votes: int, picture: Picture, kind: Kind) -> None:
    if picture.palette is not None:
        return
    if n_votes > 2:
        raise _blended_error(picture)
    if n_votes == 2 and kind == "auto":
        raise ValueError(
            "a narrow grey band lies between its black and its white. Pass the grey's "
            "value as unlabelled (--unlabelled) for one edge along the band, or "
            "kind='regions' (--kind regions) for an edge on either side."
        )


def _refuse_summed_masks(
    labels: NDArray[Any], values: NDArray[Any], picture: Picture, remedy: str
) -> None:
    if picture.palette is None and looks_summed(labels, values):
        raise ValueError(
            "its lower values only fringe its highest, as in the sum of several "
            "annotators' masks. Give each annotator a file, or threshold the sum. If "
            f"each value is a label, pass {remedy}."
        )


def _refuse_background_as_nodata(regions: Regions, nodata: NDArray[np.bool_]) -> None:
    """Raise if most outlines are lost to a no-data value of 0, a habit of GIS tools."""
    is_rim = label_changes(nodata)
    if regions.ignore is not None and regions.boundaries().sum() < is_rim.sum() / 4:
        raise _zero_as_nodata_error("most of its outlines border on 0")


def _zero_as_nodata_error(doubt: str) -> ValueError:
    return ValueError(
        f"it declares 0 as no-data, but {doubt}. Pass unlabelled='none' (--unlabelled "
        "none) if 0 is the background, or unlabelled=0 if nobody labelled it."
    )


def _photograph_error() -> ValueError:
    return ValueError(
        "most of its pixels differ from their neighbours, as in a photograph or a soft "
        "edge map. Are the arguments swapped? Labels must be saved without loss, as "
        "PNG or TIFF and never as JPEG."
    )


def _read_outlines(picture: Picture, ignore: NDArray[np.bool_] | None) -> Annotation:
    has_colours = picture.palette is not None and picture.alpha is None
    values = picture.colours() if has_colours else _visible_values(picture)
    is_blended = _is_blended(picture, renumber(np.nan_to_num(values)), ignore)
    drawing = as_boundaries(find_lines(values, ignore, is_blended), ignore)
    refuse_unequal_lines(values, ignore, is_blended, picture.is_lossy)
    return drawing


def _read_thin_outlines(
    picture: Picture, ignore: NDArray[np.bool_] | None, is_blended: bool
) -> Annotation:
    values = _visible_values(picture)
    lines = find_lines(values, ignore, is_blended)
    is_solid = lines[1:, 1:] & lines[1:, :-1] & lines[:-1, 1:] & lines[:-1, :-1]
    if is_solid.sum() > _MAX_SOLID_SHARE * lines.sum():
        raise ValueError(
            "it shows thick lines, which may be outlines or narrow regions. Pass "
            "kind='boundaries' (--kind boundaries) for one edge along the middle of "
            "each line, or kind='regions' for an edge on either side."
        )
    if picture.palette is None:
        refuse_unequal_lines(values, ignore, is_blended, picture.is_lossy)
    return as_boundaries(lines, ignore)


def _is_blended(
    picture: Picture, labels: NDArray[Any], ignore: NDArray[np.bool_] | None
) -> bool:
    # Indices and 32-bit ids do not pass through paint programs or JPEG.
    is_painted = picture.palette is None and picture.pixels.dtype.itemsize <= 2
    return picture.is_lossy or (is_painted and looks_blended(labels, ignore))


def _recover_mask(
    picture: Picture, ignore: NDArray[np.bool_] | None
) -> NDArray[np.bool_]:
    mask = None
    if picture.pixels.dtype == np.uint8 and ignore is None:
        mask = recover_mask(_visible_values(picture))
    if mask is None:
        raise _blended_error(picture)
    return mask


def _blended_error(picture: Picture) -> ValueError:
    if picture.is_lossy:
        return ValueError(
            "JPEG or other lossy compression has blurred its labels, and only a black "
            "and white mask survives that. Export the labels again as PNG or TIFF."
        )
    return ValueError(
        "its labels are blended along their rims, as by JPEG, a soft brush, averaging "
        "or resizing. Export them again as PNG or TIFF, and resize only by nearest "
        "neighbour. If every value is a label, save them as 32-bit integers."
    )


def _visible_values(picture: Picture) -> NDArray[Any]:
    """Return (H, W, C) values in which all transparent pixels are zero."""
    values, alpha = _merge_equal_bands(picture.pixels), picture.alpha
    if alpha is None or alpha.min() == alpha.max():
        return values
    # A further band tells black paint from none.
    is_painted = _is_painted(alpha)[..., None]
    marker = is_painted * np.array(max(values.max(), 1), values.dtype)
    return np.concatenate([marker, values * is_painted], axis=2)


def _merge_equal_bands(values: NDArray[Any]) -> NDArray[Any]:
    is_grey = values.shape[2] > 1 and (values == values[..., :1]).all()
    return values[..., :1] if is_grey else values


def _is_painted(alpha: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the pixels that paint covers by more than half."""
    if alpha.min() == alpha.max():
        return np.ones(alpha.shape, bool)
    if len(np.unique(alpha)) <= MAX_CRISP_SHADES:
        return alpha > 0
    from scipy import ndimage

    # Layers are often half transparent, so full cover is the most that is near.
    fullest = np.maximum(ndimage.maximum_filter(alpha, 15), alpha.max() // 4)
    is_painted: NDArray[np.bool_] = alpha > fullest / 2
    return is_painted

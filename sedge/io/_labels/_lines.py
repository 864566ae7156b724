"""Find the lines in a picture of outlines, however it was drawn and saved."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Boundaries
from sedge._annotations._appearance import is_wider_than_a_pen, looks_filled

#: A soft brush or compression leaves more shades than this, and a few pens fewer.
MAX_CRISP_SHADES = 16
# A line is judged against the strongest ink in a square of this side, which reaches
# from the fringe of a soft stroke to its middle.
_PEAK_WINDOW = 7
# An antialiased line one pixel wide falls to half of its peak where it lies between
# two rows, so anything higher would break it.
_MIN_SHARE_OF_PEAK = 0.4
# Fainter than this, against the strongest line, is the ringing of JPEG.
_MIN_PEAK = 0.25
# Lines count as unequal if this share of their pixels is faint.
_MAX_FAINT_SHARE = 0.05
# Values that are too dark to be meant as shades are the ids of lines.
_MAX_SPARSE_ID = 31
# Annotators agree in runs of a few pixels, so a count comes in at least this many
# pieces, which are mostly no larger than the second number. An id runs along its line.
_MIN_PIECES_OF_A_COUNT, _MAX_RUN_OF_AGREEMENT = 6, 8
# One annotator of two leaves half the strength, to which ringing adds a little.
_FAINT = 0.7


def find_lines(
    values: NDArray[Any], ignore: NDArray[np.bool_] | None, is_blended: bool
) -> NDArray[np.bool_]:
    """Mark the pixels of an (H, W, C) picture that differ from its background."""
    contrast = _contrast(values, ignore)
    shades = np.unique(contrast[contrast > 0])
    if _is_crisp(shades, is_blended):
        return contrast > 0
    from scipy import ndimage

    peak = ndimage.maximum_filter(contrast, _PEAK_WINDOW)
    is_near_a_line = peak > _MIN_PEAK * contrast.max()
    lines: NDArray[np.bool_] = is_near_a_line & (contrast > _MIN_SHARE_OF_PEAK * peak)
    return lines


def refuse_unequal_lines(
    values: NDArray[Any],
    ignore: NDArray[np.bool_] | None,
    is_blended: bool,
    is_lossy: bool,
) -> None:
    """Raise if grey lines differ in strength, as in the mean of several annotators."""
    if values.shape[2] > 1:
        return  # pens of different colours
    contrast = _contrast(values, ignore)
    shades = np.unique(contrast[contrast > 0])
    if len(shades) < 2:
        return
    if _are_ids(shades):
        is_unequal = _are_counts(contrast)
    else:
        is_soft = not _is_crisp(shades, is_blended)
        is_unequal = _share_of_faint_ink(contrast, is_soft, is_lossy) > _MAX_FAINT_SHARE
    if is_unequal:
        raise ValueError(
            "its lines differ in strength, as in the mean or sum of several annotators "
            "or a detector's map. Give each annotator a file, or choose what counts: "
            "sedge.Boundaries(sedge.io.read_labels(path) > threshold)."
        )


def _are_counts(contrast: NDArray[np.float32]) -> bool:
    """Tell whether small whole numbers count annotators, rather than name lines."""
    from scipy import ndimage

    pieces, n_pieces = ndimage.label(contrast == 2, np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel())[1:]
    # Marked junctions come in small pieces too, but make up little of the ink.
    is_common = sizes.sum() > _MAX_FAINT_SHARE * np.count_nonzero(contrast)
    # Annotators miss one another's pixel far more often than they hit it.
    is_second = 1.5 * sizes.sum() < np.count_nonzero(contrast == 1)
    if n_pieces < _MIN_PIECES_OF_A_COUNT or not (is_common and is_second):
        return False
    return bool(np.median(sizes) <= _MAX_RUN_OF_AGREEMENT)


def _share_of_faint_ink(
    contrast: NDArray[np.float32], is_soft: bool, is_lossy: bool
) -> float:
    """Return how much of the lines is far weaker than the strongest."""
    from scipy import ndimage

    strongest = contrast.max()
    peak = ndimage.maximum_filter(contrast, _PEAK_WINDOW)
    # Ringing is no line. A lossless file may still hold some from an earlier JPEG.
    floor = _MIN_PEAK if is_lossy else _MIN_PEAK / 2 if is_soft else 0
    is_ink = (peak > floor * strongest) & (contrast > _MIN_SHARE_OF_PEAK * peak)
    is_faint = peak < _FAINT * strongest
    if is_soft:
        # Antialiasing halves a line too, but leaves the other half in the next pixel.
        down, across = (ndimage.correlate1d(contrast, [1, 1], axis) for axis in (0, 1))
        ink = ndimage.maximum_filter(np.minimum(down, across), _PEAK_WINDOW)
        is_faint &= (ink < _FAINT * strongest) | (peak < _MIN_SHARE_OF_PEAK * strongest)
    return float(is_faint[is_ink].mean())


def as_boundaries(
    lines: NDArray[np.bool_], ignore: NDArray[np.bool_] | None
) -> Boundaries:
    """Return the annotation, unless the lines are really filled areas."""
    if looks_filled(lines):
        raise ValueError(
            "it shows filled areas, not outlines. Pass kind='regions' (--kind regions)."
        )
    return Boundaries(lines, ignore)


def _is_crisp(shades: NDArray[np.float32], is_blended: bool) -> bool:
    """Tell whether every pixel that is not background was drawn."""
    return _are_ids(shades) or (not is_blended and len(shades) <= MAX_CRISP_SHADES)


def _are_ids(shades: NDArray[np.float32]) -> bool:
    """Tell whether sorted shades number the lines, rather than grade them."""
    if not len(shades) or (shades % 1).any():
        return False
    is_consecutive = shades[-1] == len(shades) != 255
    return bool(is_consecutive or shades[-1] <= _MAX_SPARSE_ID)


def _contrast(
    values: NDArray[Any], ignore: NDArray[np.bool_] | None
) -> NDArray[np.float32]:
    """Return how far each labelled pixel is from the value of most."""
    shades = values.astype(np.float32)
    labelled = (
        shades.reshape(-1, shades.shape[2]) if ignore is None else shades[~ignore]
    )
    if not labelled.size:
        return np.zeros(values.shape[:2], np.float32)
    background = np.quantile(labelled, 0.5, axis=0, method="lower")
    contrast: NDArray[np.float32] = np.abs(shades - background).max(axis=2)
    if ignore is not None:
        contrast[ignore] = 0
        is_background = (contrast == 0) & ~ignore
        is_sparse = ignore.mean() > 0.5 and not is_wider_than_a_pen(is_background)
        if background.any() and is_sparse:
            raise ValueError(
                "only strokes are labelled, so it is unclear which value is the "
                "background. Pass sedge.Boundaries(lines, ignore), or label more of "
                "the background."
            )
    return contrast

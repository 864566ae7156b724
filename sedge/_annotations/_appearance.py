"""Signs that an array is not the label map that it was given as."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._annotations._label_maps import label_changes
from sedge._imaging._skeleton import skeleton

# Smaller arrays are toy examples, in which every pixel may well be a region.
_MIN_PICTURE_SIDE = 32
# Even regions of 3 x 3 pixels change label at only five pixels in nine.
_MAX_SHARE_OF_CHANGES = 0.6
# Strokes up to this wide, in pixels or as a share of the diagonal, could be lines.
# Larger values would ask about more masks of long objects.
_MAX_LINE_WIDTH = 8
_MAX_LINE_WIDTH_SHARE = 0.0125
_MAX_SHARE_OF_INK = 0.4
_MIN_LINE_ELONGATION = 4
# A stroke that is wider than this, and less elongated, is an area whatever the user
# calls it.
_MAX_PEN_WIDTH = 12
_MIN_WIDE_STROKE_ELONGATION = 6
# Stray pixels, per change of label. The truth of BSDS500, NYU Depth, COCO and the
# nuclei has under 0.02, and 0.08 at a quarter of its size. After JPEG or bilinear
# resizing it has 0.13 to 0.8.
_MAX_SHARE_OF_STRAYS = 0.12
# Fewer are no evidence, however simple the map.
_MIN_STRAYS = 30

_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def looks_like_photograph(labels: NDArray[Any]) -> bool:
    """Tell whether most pixels differ from their neighbours."""
    if min(labels.shape) < _MIN_PICTURE_SIDE:
        return False
    return bool(label_changes(labels).mean() > _MAX_SHARE_OF_CHANGES)


def looks_like_drawing(labels: NDArray[np.unsignedinteger]) -> bool:
    """Tell whether renumbered labels are long, narrow strokes on a background."""
    max_width = max(_MAX_LINE_WIDTH, _MAX_LINE_WIDTH_SHARE * np.hypot(*labels.shape))
    # The background is the darkest value or the lightest.
    for background in {0, int(labels.max())}:
        strokes = labels != background
        if not 0 < np.count_nonzero(strokes) <= _MAX_SHARE_OF_INK * labels.size:
            continue
        # An object that the frame cuts to a sliver goes on beyond it, and is no line.
        strokes = np.pad(strokes, _MAX_LINE_WIDTH, mode="edge")
        lines = skeleton(strokes)
        length = np.count_nonzero(lines)
        width = np.count_nonzero(strokes) / length
        if width <= max_width:
            from scipy import ndimage

            _, n_strokes = ndimage.label(lines, _EIGHT_NEIGHBOURS)
            if length / n_strokes >= _MIN_LINE_ELONGATION * width:
                return True
    return False


def is_wider_than_a_pen(mask: NDArray[np.bool_]) -> bool:
    """Tell whether a mask is, on average, too wide for drawn strokes."""
    length = np.count_nonzero(skeleton(mask))
    return bool(np.count_nonzero(mask) > _MAX_PEN_WIDTH * length)


def looks_filled(strokes: NDArray[np.bool_]) -> bool:
    """Tell whether much of a mask is blobs, which have no centre line to speak of."""
    from scipy import ndimage

    pieces, n_pieces = ndimage.label(strokes, _EIGHT_NEIGHBOURS)
    areas = np.bincount(pieces[strokes], minlength=n_pieces + 1)
    lengths = np.bincount(pieces[skeleton(strokes)], minlength=n_pieces + 1)
    widths = areas / np.maximum(lengths, 1)
    is_short = lengths < _MIN_WIDE_STROKE_ELONGATION * widths
    is_blob = (widths > _MAX_PEN_WIDTH) & is_short
    # A few blots do not spoil a drawing.
    return bool(areas[is_blob].sum() > areas.sum() / 2)


def looks_blended(
    labels: NDArray[np.unsignedinteger], ignore: NDArray[np.bool_] | None
) -> bool:
    """Tell whether interpolation or compression has made up some of the labels."""
    if min(labels.shape) < _MIN_PICTURE_SIDE:
        return False
    # Each speck makes four changes of label, where a sliver is counted for one.
    n_changes, strays = 0, [np.repeat(_speck_labels(labels), 4)]
    for turn in (np.asarray, np.transpose):
        rows = turn(labels)
        changes = rows[:, 1:] != rows[:, :-1]
        if ignore is not None:
            changes &= ~(turn(ignore)[:, 1:] | turn(ignore)[:, :-1])
        n_changes += int(np.count_nonzero(changes))
        # A sliver is one pixel between two other labels.
        is_sliver = changes[:, 1:] & changes[:, :-1] & (rows[:, 2:] != rows[:, :-2])
        strays.append(rows[:, 1:-1][is_sliver])
    counts = np.bincount(np.concatenate(strays).astype(np.intp), minlength=1)
    # Walls between cells, and marked points, are real. They share one label.
    n_strays = counts.sum() - counts.max()
    return bool(n_strays > max(_MIN_STRAYS, _MAX_SHARE_OF_STRAYS * n_changes))


def _speck_labels(labels: NDArray[np.unsignedinteger]) -> NDArray[np.unsignedinteger]:
    """Return the labels of lone pixels that are one shade off their surroundings."""
    inner, left = labels[1:-1, 1:-1], labels[1:-1, :-2]
    rows, columns = np.nonzero((inner != left) & (left == labels[1:-1, 2:]))
    own, around = inner[rows, columns], left[rows, columns]
    is_speck = np.abs(own.astype(np.int64) - around) == 1
    for down, across in product((0, 2), range(3)):
        is_speck &= labels[rows + down, columns + across] == around
    return own[is_speck]

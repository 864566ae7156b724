"""Read the strokes of `sedge segment --scribbles`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sedge
from sedge import io

# Strokes of different labels rarely touch, but the shades of one soft stroke do.
_MAX_TOUCHING_SHARE = 0.1


def read_strokes(path: Path, max_pixels: int) -> NDArray[Any]:
    """Keep grey values as labels, and number colours from 1."""
    strokes = np.atleast_3d(io.read_image(path, background=0.0, max_pixels=max_pixels))
    is_drawn = strokes.any(axis=2)
    if is_drawn.all():
        raise ValueError(
            f"{path} is drawn on everywhere. Save the strokes alone, on a black or "
            "transparent background."
        )
    is_numbered = strokes.shape[2] == 1 and strokes.dtype.kind in "iu"
    labels = strokes[..., 0] if is_numbered else sedge.Regions(strokes).array
    n_touching = _count_touching(labels) + _count_touching(labels.T)
    if n_touching > _MAX_TOUCHING_SHARE * np.count_nonzero(is_drawn):
        raise ValueError(
            f"The strokes in {path} have soft rims, whose every shade would be a "
            "label. Draw with a hard pencil, without anti-aliasing, and save as PNG."
        )
    return labels


def _count_touching(labels: NDArray[Any]) -> int:
    """Count the drawn pixels that have another label drawn right below them."""
    above, below = labels[:-1], labels[1:]
    return int(np.count_nonzero((above != below) & (above != 0) & (below != 0)))

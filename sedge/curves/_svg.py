"""Write curves as SVG."""

import base64
import io
import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import as_rgb
from sedge._checks._parameters import check_number
from sedge._checks._sequences import naming_errors
from sedge._checks._types import ImageLike
from sedge._imaging._levelling import level_exposure
from sedge.curves._curve import Curve

# Names, hex codes and colour functions: nothing that is markup or loads a URL.
_COLOR = re.compile(r"#?[A-Za-z0-9]+|(rgb|hsl)a?\([0-9., %/]+\)")

# libxml2, which librsvg and many other readers use, refuses an attribute of over
# 10 MB. A square of this side takes at most 4.3 MB in base64, even as pure noise.
_TILE_SIDE = 1024
# When the picture is scaled, tiles that only touch leave a hairline between them.
_TILE_OVERLAP = 8
# libxml2 2.9 also refuses to hold over 10 MB of input. A run of text between the tiles,
# longer than the 4000 bytes that it reads at once, lets it discard what it has parsed.
_PAUSE = " " * 8000


def format_svg(
    curves: Iterable[Curve],
    image_shape: tuple[int, int],
    *,
    color: str,
    line_width: float,
    shade: bool,
    background: ImageLike | None,
) -> str:
    """Return the document that `Curves.to_svg` describes."""
    if not isinstance(color, str) or not _COLOR.fullmatch(color):
        raise ValueError(
            "color must be a CSS colour such as 'red', '#ff8800' or "
            f"'rgb(255, 136, 0)', got {color!r}."
        )
    line_width = check_number(line_width, "line_width", above=0)
    height, width = image_shape
    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" '
        'xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width:d}" height="{height:d}" viewBox="0 0 {width} {height}">'
    ]
    if background is not None:
        lines.append(_format_background(background, image_shape))
    lines.append(
        f'<g fill="none" stroke="{color}" stroke-width="{line_width:g}" '
        'stroke-linecap="round" stroke-linejoin="round">'
    )
    lines += [_format_curve(curve, shade) for curve in curves]
    return "\n".join([*lines, "</g>", "</svg>", ""])


def _format_curve(curve: Curve, shade: bool) -> str:
    tag, points = "polyline", curve.points
    if curve.closed:
        tag, points = "polygon", points[:-1]
    elif len(points) == 1:
        points = points[[0, 0]]  # SVG shows a dot only as a line of no length
    # In SVG, integers are the corners of pixels.
    numbers = (points[:, ::-1] + 0.5).round(2).ravel().tolist()
    pairs = " ".join(["%r,%r"] * len(points)) % tuple(numbers)
    attributes = f'data-strength="{curve.strength:.4g}"'
    if not math.isnan(curve.significance):
        attributes += f' data-significance="{curve.significance:.4g}"'
    if shade:
        attributes += f' stroke-opacity="{curve.strength:.3f}"'
    return f'<{tag} {attributes} points="{pairs}"/>'


def _format_background(background: ImageLike, shape: tuple[int, int]) -> str:
    """Embed an image without loss, as tiles that are small enough for any parser."""
    with naming_errors("background"):
        image = level_exposure(background, keep_8_bit=True)
    image = as_rgb(np.atleast_3d(image), "background")
    if image.shape[:2] != shape:
        raise ValueError(
            f"background has shape {image.shape[:2]}, but the curves come from an "
            f"image of shape {shape}. Pass that image."
        )
    side = _TILE_SIDE + _TILE_OVERLAP
    elements = []
    for top in range(0, shape[0], _TILE_SIDE):
        for left in range(0, shape[1], _TILE_SIDE):
            tile = image[top : top + side, left : left + side]
            elements.append(
                f'<image x="{left}" y="{top}" width="{tile.shape[1]}" '
                f'height="{tile.shape[0]}" '
                f'xlink:href="data:image/png;base64,{_encode_png(tile)}"/>'
            )
    return f"{_PAUSE}\n".join(elements)


def _encode_png(pixels: NDArray[np.uint8]) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()

"""Write curves as SVG."""

from __future__ import annotations

import base64
import io
import math
import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sedge._checks._images import as_float, as_rgb, check_image
from sedge._checks._parameters import check_number

if TYPE_CHECKING:
    from sedge.curves._curves import Curve, Curves

# Names, hex codes and colour functions: nothing that is markup or loads a URL.
_COLOR = re.compile(r"#?[A-Za-z0-9]+|(rgb|hsl)a?\([0-9., %/]+\)")


def format_svg(
    curves: Curves,
    color: str,
    line_width: float,
    shade: bool,
    background: ArrayLike | None,
) -> str:
    """Return the document that `Curves.to_svg` describes."""
    if not isinstance(color, str) or not _COLOR.fullmatch(color):
        raise ValueError(
            "color must be a CSS colour such as 'red', '#ff8800' or "
            f"'rgb(255, 136, 0)', got {color!r}."
        )
    line_width = check_number(line_width, "line_width", above=0)
    height, width = curves.image_shape
    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" '
        'xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width:d}" height="{height:d}" viewBox="0 0 {width} {height}">'
    ]
    if background is not None:
        lines.append(
            f'<image width="{width}" height="{height}" xlink:href="data:image/png;'
            f'base64,{_encode_png(background, (height, width))}"/>'
        )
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


def _encode_png(background: ArrayLike, shape: tuple[int, int]) -> str:
    from PIL import Image

    image = as_rgb(check_image(background, "background"), "background")
    if image.shape[:2] != shape:
        raise ValueError(
            f"background has shape {image.shape[:2]}, but the curves come from an "
            f"image of shape {shape}. Pass that image."
        )
    file = io.BytesIO()
    Image.fromarray(np.rint(as_float(image) * 255).astype(np.uint8)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()

"""Draw traced lines as SVG that carries their measurements."""

from typing import Any
from xml.etree import ElementTree

from sedge.curves._tracing import Lines
from sedge.metrics._tables import printable


def format_lines(lines: Lines) -> bytes:
    """Return a picture, one unit to a pixel, with a group for each line."""
    height, width = lines.branches.image_shape
    picture = ElementTree.Element(
        "svg",
        {"stroke-linecap": "round", "stroke-linejoin": "round"},
        xmlns="http://www.w3.org/2000/svg",
        width=str(width),
        height=str(height),
        viewBox=f"0 0 {width} {height}",
        fill="none",
        stroke="black",
    )
    groups = []
    for index in range(len(lines)):
        row = _format_row(lines.table, index)
        groups.append(ElementTree.SubElement(picture, "g", row))
        # Viewers show the title when the pointer rests on the line.
        title = "Line {data-line}: {data-length} by {data-width} {data-unit}"
        ElementTree.SubElement(groups[-1], "title").text = title.format_map(row)
    for index, curve in enumerate(lines.branches):
        # In SVG, integers are the corners of pixels.
        points = " ".join(f"{x:.2f},{y:.2f}" for y, x in (curve.points + 0.5).tolist())
        group = groups[lines.branch_table["line"][index] - 1]
        row = _format_row(lines.branch_table, index)
        ElementTree.SubElement(group, "polyline", row, points=points)
    ElementTree.indent(picture)
    return ElementTree.tostring(picture, "utf-8") + b"\n"


def _format_row(table: dict[str, Any], index: int) -> dict[str, str]:
    values = {name: column[index].item() for name, column in table.items()}
    return {
        f"data-{name.replace('_', '-')}": (
            f"{value:.6g}" if isinstance(value, float) else printable(str(value))
        )
        for name, value in values.items()
    }

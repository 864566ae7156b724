"""What all displays share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sedge.metrics._tables import escape_latex, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def literal(name: str) -> str:
    """Return a label that Matplotlib shows as the user's name, whatever it holds."""
    from matplotlib import rcParams

    if rcParams["text.usetex"]:
        return escape_latex(name)
    # A control character would make an SVG file invalid.
    text = printable(name)
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text

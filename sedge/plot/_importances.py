"""Which channels, and which places in a patch, a structured forest relies on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sedge._checks._parameters import check_number
from sedge.plot._axes import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In sides of a map: the space between columns, and that for a title of two lines.
_GAP = 0.15
_TITLE = 0.35


class ImportanceDisplay:
    """A map of the patch for each channel, all on one scale of importance.

    Parameters
    ----------
    importances : mapping of str to array-like of shape (side, side)
        What `StructuredEdgeDetector.channel_importances` returns, or a part of it.

    Attributes
    ----------
    images_ : list of matplotlib.image.AxesImage
        The map of each channel. Its title gives the channel's total.
    ax_ : matplotlib.axes.Axes
        The axes that hold them all.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, importances: Mapping[str, ArrayLike]) -> None:
        if not isinstance(importances, Mapping) or not importances:
            raise ValueError(
                "importances must give a map for each channel's name, as a detector's "
                "channel_importances() does."
            )
        self.importances = {
            name: np.asarray(values, float) for name, values in importances.items()
        }
        for name, values in self.importances.items():
            if values.ndim != 2 or values.size == 0:
                raise ValueError(
                    f"The map of {name!r} must have shape (side, side), got "
                    f"{values.shape}."
                )

    def plot(self, ax: Axes | None = None, *, n_columns: int = 5) -> ImportanceDisplay:
        """Draw the maps, row by row.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        n_columns : int, default=5
            The most maps in a row.

        Returns
        -------
        self
        """
        from matplotlib.colors import PowerNorm
        from matplotlib.ticker import PercentFormatter

        check_number(n_columns, "n_columns", integer=True, at_least=1)
        n_columns = min(n_columns, len(self.importances))
        n_rows = math.ceil(len(self.importances) / n_columns)
        width, height = n_columns * (1 + _GAP), n_rows * (1 + _TITLE)
        self.ax_ = axes_or_new(ax, (1.3 * width + 1.2, 1.3 * height))

        # A few central cells hold much of the total. A square root shows the rest too.
        highest = max(values.max() for values in self.importances.values())
        norm = PowerNorm(0.5, vmin=0, vmax=highest or 1)
        self.images_ = []
        for index, (name, values) in enumerate(self.importances.items()):
            row, column = divmod(index, n_columns)
            left, top = column * (1 + _GAP), row * (1 + _TITLE) + _TITLE
            extent = (left, left + 1, top + 1, top)
            self.images_.append(self.ax_.imshow(values, norm=norm, extent=extent))
            title = name.replace(", ", ",\n") + f": {values.sum():.0%}"
            self.ax_.text(
                left + 0.5,
                top - 0.03,
                title,
                ha="center",
                va="bottom",
                size="small",
                parse_math=False,
            )
        self.ax_.set(xlim=(-_GAP, width), ylim=(height, 0))
        self.ax_.set_axis_off()
        self.figure_ = self.ax_.figure
        self.figure_.colorbar(
            self.images_[0],
            ax=self.ax_,
            label="Importance of a cell",
            format=PercentFormatter(1),
            shrink=0.7,
        )
        return self

    @classmethod
    def from_estimator(cls, estimator: Any, **kwargs: Any) -> ImportanceDisplay:
        """Draw a fitted detector's importances.

        Parameters
        ----------
        estimator : StructuredEdgeDetector
            A fitted detector.
        **kwargs : dict
            Passed to `plot`.

        Returns
        -------
        ImportanceDisplay
        """
        if not hasattr(estimator, "channel_importances"):
            raise ValueError(
                f"A {type(estimator).__name__} has no importances by channel. Pass a "
                'fitted StructuredEdgeDetector, such as sedge.load_pretrained("se").'
            )
        return cls(estimator.channel_importances()).plot(**kwargs)

"""The tokens that a Sketch Tokens detector learned."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sedge._checks._parameters import check_number
from sedge.plot._axes import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sedge import SketchTokensDetector

# Each token has a light grey frame of this many pixels, to set it off from the next.
_FRAME_WIDTH = 1
_FRAME_SHADE = 0.25


class TokenDisplay:
    """A sheet of tokens, row by row, each as the mean of its drawn patches.

    Parameters
    ----------
    tokens : array-like of shape (n_tokens, height, width)
        A fitted `SketchTokensDetector`'s ``tokens_``, or some of them.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The picture.
    ax_ : matplotlib.axes.Axes
        Its axes. A token's index is the sum of its row's and its column's labels.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, tokens: ArrayLike) -> None:
        self.tokens = np.asarray(tokens)
        if self.tokens.ndim != 3 or self.tokens.size == 0:
            raise ValueError(
                "tokens must have shape (n_tokens, height, width), as a detector's "
                f"tokens_ has, got {self.tokens.shape}."
            )

    def plot(self, ax: Axes | None = None, *, n_columns: int = 15) -> TokenDisplay:
        """Draw the sheet.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        n_columns : int, default=15
            The most tokens in a row.

        Returns
        -------
        self
        """
        n_tokens = len(self.tokens)
        check_number(n_columns, "n_columns", integer=True, at_least=1)
        n_columns = min(n_columns, n_tokens)
        n_rows = math.ceil(n_tokens / n_columns)
        # Every patch has a line through its centre, so only that pixel reaches the
        # maximum. Black starts at half of it, so that the rest of a line shows.
        shades = np.minimum(self.tokens / max(self.tokens.max() / 2, 1e-9), 1)
        n_blank = n_rows * n_columns - n_tokens
        frame = (_FRAME_WIDTH, _FRAME_WIDTH)
        cells = np.pad(
            shades, [(0, n_blank), frame, frame], constant_values=_FRAME_SHADE
        )
        sheet = np.block([list(row) for row in np.split(cells, n_rows)])

        self.ax_ = axes_or_new(ax, (0.5 * n_columns + 0.5, 0.5 * n_rows + 0.4))
        extent = (-0.5, n_columns - 0.5, n_rows - 0.5, -0.5)
        self.image_ = self.ax_.imshow(sheet, "gray_r", vmin=0, vmax=1, extent=extent)
        self.ax_.set_xticks(range(n_columns))
        self.ax_.set_yticks(range(n_rows), map(str, range(0, n_tokens, n_columns)))
        self.figure_ = self.ax_.figure
        return self

    @classmethod
    def from_estimator(
        cls, estimator: SketchTokensDetector, **kwargs: Any
    ) -> TokenDisplay:
        """Draw a fitted detector's tokens.

        Parameters
        ----------
        estimator : SketchTokensDetector
            A fitted detector.
        **kwargs : dict
            Passed to `plot`.

        Returns
        -------
        TokenDisplay
        """
        if not hasattr(estimator, "tokens_"):
            raise ValueError(
                f"This {type(estimator).__name__} has no tokens. Pass a fitted "
                'SketchTokensDetector, such as sedge.load_pretrained("sketch-tokens").'
            )
        return cls(estimator.tokens_).plot(**kwargs)

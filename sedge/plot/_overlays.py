"""Edges, and their errors, drawn over the image."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import as_raster
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._parameters import check_number
from sedge._checks._types import AnnotationLike, ImageLike
from sedge._imaging._levelling import level_exposure
from sedge.metrics._boundaries import boundary_scores
from sedge.metrics._boundary_settings import Tolerance
from sedge.metrics._pixel_outcomes import BoundaryMatches, match_boundaries
from sedge.plot._axes import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

    from sedge.detectors._base import BaseEdgeDetector

# From Okabe and Ito's palette, which suits colour-blind readers.
_MATCHED, _FALSE_ALARM, _MISSED = "#009e73", "#d55e00", "#0072b2"

# A default figure is about this many screen pixels wide. A larger image is shrunk to
# fit, so its lines are widened in proportion.
_PIXELS_PER_WIDTH = 500

# The image is dimmed behind bright edges, and washed out behind dark matches.
_BRIGHTNESS_BEHIND_EDGES = 0.6
_CONTRAST_BEHIND_MATCHES = 0.35

# Blank arrays are divided by this in place of their maximum.
_TINY = np.float32(1e-6)


class EdgeDisplay:
    """An edge map over its image, as opaque as the edges are strong.

    Parameters
    ----------
    image : array-like of shape (H, W) or (H, W, C)
        The image. Of four or more bands, the first three are shown.
    edges : array-like of shape (H, W)
        Its edge map.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The picture.
    ax_ : matplotlib.axes.Axes
        Its axes.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(self, image: ImageLike, edges: ArrayLike) -> None:
        self.edges = check_edge_map(edges)
        self.image = _check_backdrop(image, self.edges.shape)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        color: ColorType = "yellow",
        threshold: float | None = None,
        line_width: int | None = None,
    ) -> EdgeDisplay:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        color : Matplotlib colour, default="yellow"
            The colour of the edges.
        threshold : float, optional
            Draw the edges that are at least this strong in full, and no others.
        line_width : int, optional
            Width of a thin line in pixels; by default enough to see it on a screen.

        Returns
        -------
        self
        """
        if threshold is None:
            opacity = self.edges / max(self.edges.max(), _TINY)
        else:
            threshold = check_number(threshold, "threshold", at_least=0, at_most=1)
            opacity = (self.edges >= np.float32(threshold)) & (self.edges > 0)
        backdrop = _BRIGHTNESS_BEHIND_EDGES * _colours(self.image)
        picture = _paint(backdrop, [(opacity, color)], line_width)
        self.ax_ = axes_or_new(ax)
        self.image_, self.figure_ = self.ax_.imshow(picture), self.ax_.figure
        self.ax_.set_axis_off()
        return self

    @classmethod
    def from_predictions(
        cls, image: ImageLike, edges: ArrayLike, **kwargs: Any
    ) -> EdgeDisplay:
        """Draw an edge map over its image.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C)
            The image.
        edges : array-like of shape (H, W)
            Its edge map.
        **kwargs : dict
            Passed to `plot`.

        Returns
        -------
        EdgeDisplay
        """
        return cls(image, edges).plot(**kwargs)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEdgeDetector,
        image: ImageLike,
        *,
        nms: bool = True,
        **kwargs: Any,
    ) -> EdgeDisplay:
        """Run a fitted detector, and draw its edges over the image.

        Parameters
        ----------
        estimator : estimator
            A detector.
        image : array-like of shape (H, W) or (H, W, C)
            The image.
        nms : bool, default=True
            Whether to thin the edges.
        **kwargs : dict
            Passed to `plot`.

        Returns
        -------
        EdgeDisplay
        """
        return cls(image, estimator.detect(image, nms=nms)).plot(**kwargs)


class MatchDisplay:
    """The matches, false alarms and misses of one edge map, in colour.

    A miss is darker the more annotators drew that very pixel.

    Parameters
    ----------
    matches : BoundaryMatches
        The result of `sedge.metrics.match_boundaries`.
    image : array-like of shape (H, W) or (H, W, C), optional
        An image to show faintly behind them.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The picture.
    ax_ : matplotlib.axes.Axes
        Its axes.
    figure_ : matplotlib.figure.Figure
        Their figure.
    """

    def __init__(
        self, matches: BoundaryMatches, image: ImageLike | None = None
    ) -> None:
        self.matches = matches
        shape = matches.detected.shape
        self.image = None if image is None else _check_backdrop(image, shape)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        legend: bool = True,
        line_width: int | None = None,
    ) -> MatchDisplay:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.
        legend : bool, default=True
            Whether to explain the colours below the picture.
        line_width : int, optional
            Width of a line in pixels; by default enough to see it on a screen.

        Returns
        -------
        self
        """
        from matplotlib.lines import Line2D

        detected, matched, missed = self.matches
        backdrop = np.ones((*detected.shape, 3), np.float32)
        if self.image is not None:
            grey = _colours(self.image).mean(axis=2, keepdims=True)
            backdrop *= 1 - _CONTRAST_BEHIND_MATCHES + _CONTRAST_BEHIND_MATCHES * grey
        # The root keeps a line that only one of several annotators drew visible.
        layers: dict[str, tuple[NDArray[Any], ColorType]] = {
            "missed": (np.sqrt(missed), _MISSED),
            "false alarm": (detected & (matched == 0), _FALSE_ALARM),
            "matched": (matched > 0, _MATCHED),
        }
        picture = _paint(backdrop, list(layers.values()), line_width)
        self.ax_ = axes_or_new(ax)
        self.image_, self.figure_ = self.ax_.imshow(picture), self.ax_.figure
        self.ax_.set(xticks=[], yticks=[])
        if legend:
            self.ax_.legend(
                handles=[
                    Line2D([], [], color=colour, label=name)
                    for name, (_, colour) in reversed(layers.items())
                ],
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                ncols=3,
                frameon=False,
                fontsize="small",
            )
        return self

    @classmethod
    def from_predictions(
        cls,
        y_true: AnnotationLike | Iterable[AnnotationLike],
        edges: ArrayLike,
        *,
        image: ImageLike | None = None,
        threshold: float | None = None,
        protocol: str | None = None,
        tolerance: Tolerance = None,
        max_distance: float | None = None,
        **kwargs: Any,
    ) -> MatchDisplay:
        """Match a thinned edge map with its ground truth, and draw the outcome.

        Parameters
        ----------
        y_true : annotation or list of annotations
            The image's ground truth.
        edges : array-like of shape (H, W) or (2H + 1, 2W + 1)
            An edge map after non-maximum suppression, or an ultrametric contour map.
        image : array-like of shape (H, W) or (H, W, C), optional
            The image.
        threshold : float, optional
            The weakest edge to count; by default the best choice for this map.
        protocol, tolerance, max_distance
            How far apart matched pixels may lie, as in `sedge.metrics.boundary_scores`.
        **kwargs : dict
            Passed to `plot`.

        Returns
        -------
        MatchDisplay
        """
        settings: dict[str, Any] = {
            "protocol": protocol,
            "tolerance": tolerance,
            "max_distance": max_distance,
        }
        if threshold is None:
            scores = boundary_scores([y_true], [edges], **settings)
            threshold = scores.thresholds[scores.f_measure.argmax()]
        matches = match_boundaries(y_true, edges, threshold=threshold, **settings)
        return cls(matches, image).plot(**kwargs)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEdgeDetector,
        image: ImageLike,
        y_true: AnnotationLike | Iterable[AnnotationLike],
        **kwargs: Any,
    ) -> MatchDisplay:
        """Run a fitted detector, and draw how its thinned edges match.

        Parameters
        ----------
        estimator : estimator
            A detector.
        image : array-like of shape (H, W) or (H, W, C)
            The image.
        y_true : annotation or list of annotations
            Its ground truth.
        **kwargs : dict
            Passed to `from_predictions`.

        Returns
        -------
        MatchDisplay
        """
        edges = estimator.detect(image, nms=True)
        return cls.from_predictions(y_true, edges, image=image, **kwargs)


def _check_backdrop(image: ImageLike, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Return any image that a detector takes as (H, W, C) grey or RGB of 8 bits."""
    raster = as_raster(image)
    if raster.pixels.shape[:2] != shape:
        raise ValueError(
            f"image has shape {raster.pixels.shape[:2]}, but its edges have shape "
            f"{shape}."
        )
    n_shown = 3 if raster.pixels.shape[2] >= 3 else 1
    shown = raster.replace(pixels=raster.pixels[..., :n_shown], bands=None)
    return np.atleast_3d(level_exposure(shown, keep_8_bit=True))


def _colours(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return RGB that fills [0, 1], so that dim images show."""
    colours = np.broadcast_to(image, (*image.shape[:2], 3)).astype(np.float32)
    stretched: NDArray[np.float32] = colours / max(colours.max(), _TINY)
    return stretched


def _paint(
    picture: NDArray[Any],
    layers: list[tuple[NDArray[Any], ColorType]],
    line_width: int | None,
) -> NDArray[np.uint8]:
    """Blend each (opacity, colour) into an RGB picture, which is used up."""
    from matplotlib.colors import to_rgb
    from scipy import ndimage

    if line_width is None:
        line_width = max(1, round(max(picture.shape) / _PIXELS_PER_WIDTH))
    check_number(line_width, "line_width", integer=True, at_least=1, at_most=10_000)
    for opacity, colour in layers:
        opacity = ndimage.maximum_filter(opacity, line_width)
        drawn = np.nonzero(opacity)
        picture[drawn] += opacity[drawn][:, None] * (to_rgb(colour) - picture[drawn])
    return np.asarray(255 * picture + 0.5).astype(np.uint8)

"""What wrappers, segmenters and commands need to know about a detector."""

from typing import NamedTuple

from sedge._checks._limits import SizeLimit
from sedge._runtime._windows import Footprint


class Traits(NamedTuple):
    """What a fitted detector says about its maps. Wrappers pass it on.

    Attributes
    ----------
    footprint : Footprint or None
        The context that a crop needs to give the whole image's result. A detector that
        has one is local: it runs in tiles, and in `sedge.detect_chunked`.
    thin : bool
        Whether the map is one pixel wide already, so that ``nms`` changes nothing.
    oriented : bool
        Whether the detector has ``detect_oriented``.
    cut_height : float
        Where to cut a hierarchy of its maps, for photographs. The default has the best
        covering for Structured Edges on BSDS500's validation images.
    n_bands : int or None
        The bands that it was fitted on, or None if it takes grey and RGB.
    size_limit : SizeLimit or None
        The largest image that it takes, after any shrinking to its working size.
    working_size : int or None
        The longer side to which it shrinks a large image, as `sedge.Resized` would.
    on_steps : bool
        Whether its edges lie on steps of colour, not along the middle of thin lines.
    """

    footprint: Footprint | None = None
    thin: bool = False
    oriented: bool = False
    cut_height: float = 0.2
    n_bands: int | None = None
    size_limit: SizeLimit | None = None
    working_size: int | None = None
    on_steps: bool = True

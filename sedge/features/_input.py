"""How the public functions read an image. Detectors hand theirs over ready."""

from sedge._checks._images import as_rgb
from sedge._checks._raster import Raster
from sedge._checks._types import ImageLike
from sedge._imaging._preparation import InputRules, hidden_pixels

_RULES = InputRules(level_exposure="auto")


def prepare_rgb(image: ImageLike, name: str = "image") -> Raster:
    """Return (H, W, 3) pixels, levelled unless they have 8 bits, with gaps filled.

    The result's ``missing`` marks where no feature may show an edge.
    """
    prepared = _RULES.prepare(image, name)
    return Raster(as_rgb(prepared.pixels, name), missing=hidden_pixels(prepared))

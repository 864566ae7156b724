"""Features for recognising and retrieving drawings."""

from sedge._sketches._transformer import SketchFeatures

__all__ = ["SketchFeatures"]

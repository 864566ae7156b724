"""Sketch Tokens: a forest that tells which shape of contour crosses a patch."""

from sedge.detectors._sketch_tokens._detector import SketchTokensDetector

__all__ = ["SketchTokensDetector"]

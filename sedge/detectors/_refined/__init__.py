"""Refined: a learned combination of cues on top of any detector."""

from sedge.detectors._refined._detector import RefinedEdgeDetector

__all__ = ["RefinedEdgeDetector"]

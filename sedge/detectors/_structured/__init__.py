"""Structured Edges: a forest that maps image patches to segmentation masks."""

from sedge.detectors._structured._detector import StructuredEdgeDetector

__all__ = ["StructuredEdgeDetector"]

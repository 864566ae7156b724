"""A forest that gives each pixel a class, from dense labels or a few strokes."""

from sedge._pixel_classifier._classifier import PixelClassifier

__all__ = ["PixelClassifier"]

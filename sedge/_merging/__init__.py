"""Merge trees and contour maps, which segmentation builds and metrics score."""

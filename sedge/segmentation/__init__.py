"""Regions from edges: hierarchies, their cuts, and segmentation from scribbles."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

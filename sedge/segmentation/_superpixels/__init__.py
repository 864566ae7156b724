"""Superpixels that follow an edge map."""

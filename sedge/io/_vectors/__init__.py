"""Polygons and lines on the earth, as geographic programs read and write them."""

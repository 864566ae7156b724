"""Merge trees and contour maps, which segmentation builds and metrics score.

The words used throughout:

crack
    The side that two pixels share.
arc
    A path of cracks between two regions, from one junction to the next.
border
    All the arcs between two regions.
leaf
    One of the finest regions.
height
    The boundary strength at which two regions merge.
contour map
    Berkeley's ultrametric contour map: every crack at its height. See `_layout`.
hole
    A connected set of missing pixels. It merges with nothing below infinite height.

`_building` runs the steps in order: `_watershed` finds the leaves, `_arcs` traces
their boundaries, `_linkage` merges them, and `_globalization` revises the top of the
resulting `_merge_tree`.
"""

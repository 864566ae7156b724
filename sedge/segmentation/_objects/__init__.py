"""From images to numbered objects, and learning that from a few labels.

The words used throughout:

first stage
    The pixel classifier and the boundary detector.
cue
    A map that the first stage makes, such as the probability of background.
relief
    A landscape of the cues that is low inside objects.
fragment
    A basin of the relief. An object is one fragment or several.
region
    Fragments that have been merged so far.
contact
    All the faces of pixels between two regions.
wall, rim
    An object's boundary with another object, and with the background.

Segmenting runs `_first_stage`, `_fragments`, `_graph` and `_merger`. Fitting reads its
input in `_examples`, turns strokes into objects in `_strokes`, and in `_learning` fits
the merger to cues of pieces that the first stage has not seen.
"""

from sedge.segmentation._objects._segmenter import ObjectSegmenter

__all__ = ["ObjectSegmenter"]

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
input in `_examples`, judges it in `_lessons`, multiplies it in `_variation`, and turns
strokes into objects in `_strokes`. `_training` holds pieces out from the first stage,
and on their cues `_learning` tries rules, which `_truth` scores. `_chunked` and
`_seams` segment what is larger than memory.
"""

"""Ground truth: label maps, drawn outlines, and their checks."""

from sedge._annotations._appearance import looks_like_drawing, looks_like_photograph
from sedge._annotations._boundaries import Boundaries
from sedge._annotations._coverage import LabelCoverage
from sedge._annotations._label_maps import label_changes
from sedge._annotations._objects import Objects
from sedge._annotations._regions import Regions
from sedge._annotations._scribbles import Scribbles
from sedge._annotations._targets import (
    Annotation,
    check_annotations,
    check_targets,
    list_targets,
)

__all__ = [
    "Annotation",
    "Boundaries",
    "LabelCoverage",
    "Objects",
    "Regions",
    "Scribbles",
    "check_annotations",
    "check_targets",
    "label_changes",
    "list_targets",
    "looks_like_drawing",
    "looks_like_photograph",
]

"""Ground truth: label maps, drawn outlines, and their checks."""

from sedge._annotations._truth import (
    Annotation,
    Boundaries,
    Regions,
    check_annotations,
    check_targets,
    label_changes,
    list_targets,
    looks_like_drawing,
    looks_like_photograph,
)

__all__ = [
    "Annotation",
    "Boundaries",
    "Regions",
    "check_annotations",
    "check_targets",
    "label_changes",
    "list_targets",
    "looks_like_drawing",
    "looks_like_photograph",
]

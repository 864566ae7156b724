"""Read ground truth, as labelling tools and paint programs save it."""

from sedge.io._labels._objects import read_objects
from sedge.io._labels._options import KINDS, Kind, Unlabelled
from sedge.io._labels._reading import (
    read_annotation_pages,
    read_annotations,
    read_label_page,
    read_labels,
)

__all__ = [
    "KINDS",
    "Kind",
    "Unlabelled",
    "read_annotation_pages",
    "read_annotations",
    "read_label_page",
    "read_labels",
    "read_objects",
]

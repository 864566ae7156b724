"""Count, class by class, the matches of one image's semantic boundaries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._declared import from_tensor
from sedge._checks._edge_maps import check_edge_map
from sedge._checks._sequences import naming_errors
from sedge._imaging._published_thinning import thin_as_published
from sedge.metrics._boundary_input import Truth, as_strengths
from sedge.metrics._matching import count_matches
from sedge.metrics._semantic_settings import SemanticSettings
from sedge.metrics._semantic_truth import (
    ClassMap,
    Mask,
    berkeley_outline,
    deep_inside,
    scaled_shape,
    shrink,
    two_sided_outline,
)
from sedge.metrics._thresholds import float32_cutoffs
from sedge.metrics._tolerance import tolerance_in_pixels


class ClassCounts(NamedTuple):
    """What the semantic scores need to know of one image."""

    #: The counts of `BoundaryScores`, of shape (n_classes, n_thresholds, 4).
    counts: NDArray[np.int64]
    #: In pixels of the scaled image.
    tolerance: float
    #: The highest strength in any of the maps.
    peak: float
    has_instances: bool


class _ScaledTruth:
    """One image's truth, from which each class's outline is drawn at the final size."""

    def __init__(self, truth: ClassMap, settings: SemanticSettings) -> None:
        protocol = self._protocol = settings.protocol
        self._thin = settings.matching.thin
        self.shape = scaled_shape(truth.shape, protocol.scale)
        # Shrinking would break thin lines, so they are drawn afterwards.
        drawn_shape = self.shape if self._thin else truth.shape
        self._classes = shrink(truth.classes, drawn_shape)
        self._instances = None
        if settings.instances and truth.instances is not None:
            self._instances = shrink(truth.instances, drawn_shape)
        self._void = np.isin(self._classes, protocol.void_ids)
        self._void |= _frame(drawn_shape, protocol.border)
        self.ignore = None
        if truth.ignore is not None:
            self._void |= shrink(truth.ignore, drawn_shape)
            self.ignore = shrink(truth.ignore, self.shape)

    def area(self, class_id: int) -> Mask:
        """Return the pixels of a class."""
        return shrink(self._classes == class_id, self.shape)

    def outline(self, class_id: int) -> Mask:
        """Return the true boundary pixels of a class."""
        area = self._classes == class_id
        if self._protocol.has_berkeley_outlines:
            outline = berkeley_outline(area, self._void)
        else:
            outline = two_sided_outline(area, self._instances, self._void, self._thin)
        outline = shrink(outline, self.shape)
        return outline if self.ignore is None else outline & ~self.ignore


def count_classes(
    truth: Any,
    maps: Any,
    settings: SemanticSettings,
    *,
    check_inverted: bool,
    truth_name: str,
    name: str,
) -> ClassCounts:
    """Check one image's input, and count its matches by class and threshold."""
    class_map = _check_truth(truth, settings, truth_name)
    settings = settings.resolve(class_map.instances is not None)
    scaled = _ScaledTruth(class_map, settings)
    planes = _planes_by_class(maps, class_map.shape, scaled.shape, settings, name)
    matching = settings.matching
    cutoffs = float32_cutoffs(matching.n_thresholds)
    without_lines = Truth(truth_name, scaled.shape, [], [], [scaled.ignore])
    tolerance = tolerance_in_pixels(matching, without_lines)
    frame = _frame(scaled.shape, settings.protocol.border)

    counts = np.zeros((len(settings.classes), len(cutoffs), 4), np.int64)
    peak = 0.0
    for index, class_id in enumerate(settings.classes):
        outline = scaled.outline(class_id)
        if settings.skip_absent and not outline.any():
            continue
        plane_name = f"{name}, class {class_id},"
        plane = _check_plane(planes[class_id], class_map, scaled.shape, plane_name)
        strengths, _ = as_strengths(
            plane,
            without_lines._replace(lines=[outline]),
            plane_name,
            check_inverted=check_inverted,
        )
        peak = max(peak, float(strengths.max()))
        if settings.protocol.border:
            strengths = np.where(frame, np.float32(0), strengths)
        if matching.nms:
            strengths = thin_as_published(strengths, matching.rule)
        inside = None
        if settings.ignore_inside:
            inside = deep_inside(scaled.area(class_id), outline, tolerance)
        counts[index] = count_matches(
            strengths,
            cutoffs,
            [outline],
            [scaled.ignore],
            tolerance,
            thin=matching.thin,
            excluded=inside,
        ).counts
    return ClassCounts(counts, tolerance, peak, bool(settings.instances))


def _check_truth(truth: Any, settings: SemanticSettings, name: str) -> ClassMap:
    if not isinstance(truth, ClassMap):
        with naming_errors(name):
            truth = ClassMap(from_tensor(truth))
    if settings.instances and truth.instances is None:
        raise ValueError(
            f"{name} has no instances. Pass ClassMap(classes, instances) "
            "(--instances FOLDER), or score the outlines of classes alone."
        )
    highest = truth.classes.max()
    if highest > settings.protocol.highest_id:
        raise ValueError(
            f"{name} holds the id {highest}, but protocol={settings.protocol_name!r} "
            f"takes ids up to {settings.protocol.highest_id}, as in *_labelIds.png. "
            "Training ids have lost the areas that the protocol leaves out."
        )
    checked: ClassMap = truth
    return checked


def _planes_by_class(
    maps: Any,
    shape: tuple[int, int],
    scaled: tuple[int, int],
    settings: SemanticSettings,
    name: str,
) -> Mapping[int, Any]:
    """Return the unchecked map of each class, by its id."""
    ids = list(settings.classes)
    if isinstance(maps, Mapping):
        if missing := [each for each in ids if each not in maps]:
            raise ValueError(
                f"{name} has no map for the classes {missing}, only for {list(maps)}."
            )
        return maps
    planes = (
        maps if isinstance(maps, list | tuple) else np.asanyarray(from_tensor(maps))
    )
    if isinstance(planes, np.ndarray):
        planes = _planes_first(planes, (shape, scaled), name)
    # A network's full output also serves when only some of its classes are scored.
    for layout in ids, list(settings.protocol.classes):
        if len(planes) == len(layout):
            return dict(zip(layout, planes, strict=True))
    raise ValueError(
        f"{name} has {len(planes)} planes for {len(ids)} classes. Give one for each "
        "class, in their order, and none for a background that is not among them."
    )


def _planes_first(
    array: NDArray[Any], shapes: tuple[tuple[int, int], ...], name: str
) -> NDArray[Any]:
    """Return an array of maps with its classes on the first axis."""
    if array.ndim == 2:
        return array[None]
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.shape[1:] in shapes:
        return array
    if array.ndim == 3 and array.shape[:2] in shapes:
        return np.moveaxis(array, -1, 0)
    height, width = shapes[0]
    raise ValueError(
        f"{name} must hold one image's map for each class, in shape (n_classes, "
        f"{height}, {width}) or ({height}, {width}, n_classes), got {array.shape}."
    )


def _check_plane(
    plane: Any, truth: ClassMap, shape: tuple[int, int], name: str
) -> NDArray[np.float32]:
    """Return a class's strengths at the scaled size."""
    plane = from_tensor(plane)
    # The map of an absent class is often faint, so low integers do not mean binary.
    dtype = getattr(plane, "dtype", None)
    max_value = np.iinfo(plane.dtype).max if dtype in (np.uint8, np.uint16) else None
    strengths = check_edge_map(plane, name, max_value=max_value, check_inverted=False)
    if strengths.shape not in (truth.shape, shape):
        raise ValueError(
            f"{name} has shape {strengths.shape}, but its truth has shape "
            f"{truth.shape}. If the two belong together, resize the map."
        )
    return shrink(strengths, shape)


def _frame(shape: tuple[int, int], width: int) -> Mask:
    frame = np.ones(shape, bool)
    frame[width : shape[0] - width, width : shape[1] - width] = False
    return frame

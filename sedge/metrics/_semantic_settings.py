"""The settings of the semantic boundary benchmarks, and the protocols that fix them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sedge._checks._parameters import check_choice, check_number
from sedge.metrics._boundary_settings import PROTOCOLS, Settings, check_settings

#: Class ids, or a name for each.
Classes = Iterable[int] | Mapping[int, str]

_VOC_NAMES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "dining table", "dog", "horse", "motorbike", "person", "potted plant",
    "sheep", "sofa", "train", "tv/monitor",
)  # fmt: skip
_VOC_CLASSES = dict(enumerate(_VOC_NAMES, 1))

# By the ids of the *_labelIds.png files, in the order of the training ids.
_CITYSCAPES_CLASSES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole",
    19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain",
    23: "sky", 24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus",
    31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip


class Protocol(NamedTuple):
    """What a data set's benchmark fixes. The defaults are those of no data set."""

    classes: Mapping[int, str] = {}
    max_distance: float = PROTOCOLS["bsds500"]
    #: Truth and maps are shrunk by this factor.
    scale: float = 1.0
    #: The width in pixels of a frame that holds neither truth nor detections.
    border: int = 0
    #: Ids against which there is no boundary, though detections on them count.
    void_ids: tuple[int, ...] = ()
    #: A higher id shows that the truth is numbered in another way.
    highest_id: float = float("inf")
    #: Whether outlines follow the rule of BSDS500, and not SEAL's.
    has_berkeley_outlines: bool = False


SEMANTIC_PROTOCOLS = {
    "sbd": Protocol(_VOC_CLASSES, 0.02, border=5),
    "sbd-original": Protocol(_VOC_CLASSES, 0.02, has_berkeley_outlines=True),
    # Ids 2 and 3 are "rectification border" and "out of roi".
    "cityscapes": Protocol(
        _CITYSCAPES_CLASSES, 0.0035, scale=0.5, void_ids=(2, 3), highest_id=33
    ),
}


class SemanticSettings(NamedTuple):
    """Everything but the input that decides the result of a semantic benchmark."""

    protocol_name: str | None
    protocol: Protocol
    classes: dict[int, str]
    matching: Settings
    #: These three are None until it is known whether the truth has instances.
    instances: bool | None
    ignore_inside: bool | None
    skip_absent: bool | None

    def resolve(self, has_instances: bool) -> SemanticSettings:
        """Fill in what was left to the truth and to the protocol."""
        instances = has_instances if self.instances is None else self.instances
        # Without instances a detector is not blamed for the boundaries between them.
        is_lenient = self.protocol_name is not None and not instances
        return self._replace(
            instances=instances,
            ignore_inside=_or_default(self.ignore_inside, is_lenient),
            skip_absent=_or_default(self.skip_absent, is_lenient),
        )

    def as_arguments(self) -> dict[str, Any]:
        """Return the arguments of `semantic_boundary_scores`, but for the classes."""
        named = {} if self.protocol_name is None else {"protocol": self.protocol_name}
        return {
            **named,
            **self.matching.as_arguments(),
            "thin": self.matching.thin,
            "instances": self.instances,
            "ignore_inside": self.ignore_inside,
            "skip_absent": self.skip_absent,
            "scale": self.protocol.scale,
        }


def check_semantic_settings(
    *,
    protocol: str | None,
    classes: Classes | None,
    thin: bool,
    instances: bool | None,
    ignore_inside: bool | None,
    skip_absent: bool | None,
    scale: float | None,
    tolerance: float | None,
    max_distance: float | None,
    **matching: Any,
) -> SemanticSettings:
    """Check the arguments of `semantic_boundary_scores`."""
    name = protocol.lower() if isinstance(protocol, str) else protocol
    check_choice(name, "protocol", (None, *SEMANTIC_PROTOCOLS))
    rules = Protocol() if name is None else SEMANTIC_PROTOCOLS[name]
    if scale is not None:
        rules = rules._replace(scale=check_number(scale, "scale", above=0, at_most=1))
    if tolerance is not None:
        check_number(tolerance, "tolerance", at_least=0)
    elif max_distance is None:
        max_distance = rules.max_distance
    instances = _check_switch(instances, "instances")
    if rules.has_berkeley_outlines:
        if instances or not thin:
            raise ValueError(
                f"protocol={name!r} has thin outlines of classes only. For instances "
                'or raw outlines, pass protocol="sbd".'
            )
        instances = False
    return SemanticSettings(
        protocol_name=name,
        protocol=rules,
        classes=_check_classes(classes, rules, name),
        matching=check_settings(
            tolerance=tolerance, max_distance=max_distance, thin=thin, **matching
        ),
        instances=instances,
        ignore_inside=_check_switch(ignore_inside, "ignore_inside"),
        skip_absent=_check_switch(skip_absent, "skip_absent"),
    )


def _check_classes(
    classes: Classes | None, protocol: Protocol, protocol_name: str | None
) -> dict[int, str]:
    """Return the name of each class by its id."""
    if classes is None:
        if protocol.classes:
            return dict(protocol.classes)
        raise ValueError(
            "Say which class each map is for: pass classes=[...] (--classes) with the "
            "truth's id for each plane, such as range(1, 21), or name a protocol."
        )
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise ValueError(
            f"classes must list the truth's ids, such as [1, 2, 3], got {classes!r}."
        )
    ids = [check_number(each, "A class id", integer=True) for each in classes]
    if not ids or len(set(ids)) < len(ids):
        raise ValueError(f"classes must list one or more ids, each once, got {ids}.")
    if protocol.classes and not set(ids) <= set(protocol.classes):
        raise ValueError(
            f"The classes of protocol={protocol_name!r} have the ids "
            f"{list(protocol.classes)}, got {ids}. For other ids, leave out the "
            f"protocol and pass max_distance={protocol.max_distance}."
        )
    names = classes if isinstance(classes, Mapping) else protocol.classes
    return {each: str(names.get(each, f"class {each}")) for each in ids}


def _check_switch(value: bool | None, name: str) -> bool | None:
    return None if value is None else bool(check_choice(value, name, (True, False)))


def _or_default(value: bool | None, default: bool) -> bool:
    return default if value is None else value

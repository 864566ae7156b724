"""The settings of the boundary benchmark, checked once and then passed around."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from sedge._checks._parameters import check_choice, check_number
from sedge._imaging._published_thinning import PublishedSettings, check_thinning
from sedge.metrics._thresholds import even_thresholds

#: A distance in pixels, or "auto" for that of `choose_tolerance`.
Tolerance = float | Literal["auto"] | None

#: The share of the diagonal within which each data set's papers match pixels. All of
#: them use 99 thresholds and the same thinning.
PROTOCOLS = {"bsds500": 0.0075, "nyud": 0.011, "biped": 0.0075, "multicue": 0.0075}

#: In pixels. The cost of a pair must fit the matcher's table and its 32-bit sums.
MAX_TOLERANCE = 200


class Settings(NamedTuple):
    """Everything but the input that decides the result of `boundary_scores`."""

    protocol: str | None
    n_thresholds: int
    #: At most one of these two is set. With neither, the default applies.
    tolerance: Tolerance
    max_distance: float | None
    #: None leaves the maps as they are, but warns if they look thick.
    nms: bool | None
    rule: PublishedSettings
    thin: bool
    thin_truth: bool
    exact: bool = False

    def as_arguments(self) -> dict[str, Any]:
        """Return the arguments of `boundary_scores` that give these settings."""
        arguments: dict[str, Any] = {"n_thresholds": self.n_thresholds}
        if self.protocol is not None:
            arguments["protocol"] = self.protocol
        if self.tolerance is not None:
            arguments["tolerance"] = self.tolerance
        if self.max_distance is not None:
            arguments["max_distance"] = self.max_distance
        arguments["nms"] = bool(self.nms)
        if self.nms:
            for name, value in self.rule._asdict().items():
                arguments[f"nms_{name}"] = value
        if not self.thin:
            arguments["thin"] = False
        if not self.thin_truth:
            arguments["thin_truth"] = False
        if self.exact:
            arguments["exact"] = True
        return arguments


def check_settings(
    *,
    protocol: str | None = None,
    n_thresholds: int = 99,
    tolerance: Tolerance = None,
    max_distance: float | None = None,
    nms: bool | None = None,
    nms_blur: int = 1,
    nms_reach: int = 1,
    nms_multiplier: float = 1.01,
    thin: bool = True,
    thin_truth: bool = True,
    exact: bool = False,
) -> Settings:
    """Check the arguments of `boundary_scores`, and refuse those that conflict."""
    if tolerance is not None and max_distance is not None:
        raise ValueError(
            "Give either tolerance, in pixels, or max_distance, as a share of the "
            f"diagonal, but not both; got {tolerance!r} and {max_distance!r}."
        )
    if tolerance is not None:
        tolerance = _check_tolerance(tolerance)
    if max_distance is not None:
        max_distance = check_max_distance(max_distance)
    if protocol is not None:
        name = protocol.lower() if isinstance(protocol, str) else protocol
        protocol = check_choice(name, "protocol", PROTOCOLS)
        share = PROTOCOLS[name]
        if tolerance is not None or max_distance not in (None, share):
            raise ValueError(
                f"protocol={protocol!r} sets max_distance={share}. Leave out either "
                "the protocol, or tolerance and max_distance."
            )
        max_distance = share

    nms = check_choice(nms, "nms", (None, True, False))
    rule = check_thinning(nms_blur, nms_reach, nms_multiplier, prefix="nms_")
    if not nms and rule != PublishedSettings():
        raise ValueError(
            "nms_blur, nms_reach and nms_multiplier are settings of the thinning, "
            "which is off. Pass nms=True (--nms), or leave them out."
        )
    return Settings(
        protocol=protocol,
        n_thresholds=len(even_thresholds(n_thresholds)),
        tolerance=tolerance,
        max_distance=max_distance,
        nms=None if nms is None else bool(nms),
        rule=rule,
        thin=bool(check_choice(thin, "thin", (True, False))),
        thin_truth=bool(check_choice(thin_truth, "thin_truth", (True, False))),
        exact=bool(check_choice(exact, "exact", (True, False))),
    )


def check_max_distance(max_distance: float) -> float:
    """Return a share of the diagonal, unless it seems to be a number of pixels."""
    share = float(check_number(max_distance, "max_distance", at_least=0))
    if share >= 0.5:
        raise ValueError(
            "max_distance is a share of the image's diagonal, not a number of pixels, "
            f"and must be below 0.5; got {share:g}. For {share:g} px, pass "
            f"tolerance={share:g} (--tolerance)."
        )
    return share


def _check_tolerance(tolerance: Tolerance) -> Tolerance:
    if isinstance(tolerance, str):
        if tolerance != "auto":
            raise ValueError(
                f'tolerance must be a number of pixels or "auto", got {tolerance!r}.'
            )
        return "auto"
    pixels = check_number(tolerance, "tolerance", at_least=0, at_most=MAX_TOLERANCE)
    # Any value below 1 px acts as 0, so one this small was meant as a share.
    if 0 < pixels < 0.1:
        raise ValueError(
            f"tolerance is a number of pixels, got {pixels:g}. For a share of the "
            f"diagonal, pass max_distance={pixels:g} (--max-distance)."
        )
    return float(pixels)

"""Checks that several methods' results can stand in one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sedge._checks._parameters import check_choice, check_number
from sedge.metrics._bootstrap import Result, true_lengths
from sedge.metrics._boundary_result import BoundaryScores
from sedge.metrics._regions_result import RegionScores

# Far more than an interval needs. The draws of all resamples are held at once.
_MAX_RESAMPLES = 20_000


def check_names(methods: object, name: str, item: str) -> list[str]:
    """Return the keys of a dict with an item for each method."""
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError(
            f"{name} must be a dict with each method's name and its {item}, such as "
            f'{{"Ours": {item}}}, got {type(methods).__name__}.'
        )
    for method in methods:
        if not isinstance(method, str) or not method:
            raise ValueError(f"A method's name must be some text, got {method!r}.")
    return list(methods)


def check_bootstrap(
    methods: list[str], baseline: str | None, confidence: float, n_resamples: int
) -> tuple[str, float, int]:
    """Return the baseline, the confidence and the number of resamples."""
    if not 0 < check_number(confidence, "confidence") < 1:
        raise ValueError(
            f"confidence must lie between 0 and 1, such as 0.95, got {confidence}."
        )
    return (
        methods[0] if baseline is None else check_choice(baseline, "baseline", methods),
        float(confidence),
        check_number(
            n_resamples, "n_resamples", integer=True, at_least=0, at_most=_MAX_RESAMPLES
        ),
    )


def check_results(
    results: Mapping[str, Result | Sequence[Result]],
    crispness: Mapping[str, ArrayLike] | None,
    by_tolerance: Mapping[str, Mapping[float, BoundaryScores]] | None,
) -> dict[str, list[Result]]:
    """Return each method's results as a list, if all were scored alike."""
    methods = check_names(results, "results", "scores")
    listed = {method: _list_results(results[method], method) for method in methods}
    first, *others = methods
    for method in others:
        if list(map(type, listed[method])) != list(map(type, listed[first])):
            raise ValueError(
                f"{method!r} and {first!r} have different kinds of scores. Give every "
                "method the same kinds, in the same order."
            )
        for ours, theirs in zip(listed[method], listed[first], strict=True):
            _check_alike(ours, theirs, method, first)

    n_images = listed[first][0].n_images
    for name, extra in ("crispness", crispness), ("by_tolerance", by_tolerance):
        if extra and set(extra) != set(methods):
            raise ValueError(f"{name} must have the keys {methods}, got {list(extra)}.")
    for method, values in (crispness or {}).items():
        if np.shape(values) != (n_images,):
            raise ValueError(
                f"crispness[{method!r}] must have a value for each of the {n_images} "
                f"images, got shape {np.shape(values)}."
            )
    if by_tolerance:
        _check_tolerances(by_tolerance, first, n_images)
    return listed


def _list_results(item: Result | Sequence[Result], method: str) -> list[Result]:
    results = list(item) if isinstance(item, Sequence) else [item]
    if not results or not all(isinstance(each, Result) for each in results):
        raise ValueError(
            f"results[{method!r}] must be what boundary_scores, region_scores or "
            "semantic_boundary_scores return. To start from maps, call compare."
        )
    n_regions = sum(isinstance(each, RegionScores) for each in results)
    is_one_set = len({each.n_images for each in results}) == 1
    if n_regions > 1 or len(results) - n_regions > 1 or not is_one_set:
        raise ValueError(
            f"results[{method!r}] may hold one result for boundaries and one for "
            "regions, of the same images. Compare other sets of images separately."
        )
    return results


def _check_tolerances(
    by_tolerance: Mapping[str, Mapping[float, BoundaryScores]],
    first: str,
    n_images: int,
) -> None:
    for method, series in by_tolerance.items():
        has_all_images = all(each.n_images == n_images for each in series.values())
        if set(series) != set(by_tolerance[first]) or not has_all_images:
            raise ValueError(
                f"by_tolerance[{method!r}] must hold scores of all {n_images} images "
                f"at the tolerances {list(by_tolerance[first])}."
            )
        for tolerance, scores in series.items():
            _check_alike(scores, by_tolerance[first][tolerance], method, first)


def _check_alike(ours: Result, theirs: Result, our_name: str, their_name: str) -> None:
    their_conditions = _conditions(theirs)
    for name, value in _conditions(ours).items():
        if value != their_conditions[name]:
            raise ValueError(
                f"{our_name!r} and {their_name!r} differ in their {name}, so their "
                "scores cannot be compared. Score both on the same images, in the "
                "same order and with the same settings."
            )


def _conditions(result: Result) -> dict[str, Any]:
    """Return what must agree between methods. How each thins its maps need not."""
    conditions: dict[str, Any] = {"number of images": result.n_images}
    if isinstance(result, RegionScores):
        return conditions | {"truth": result.image_weights.tolist()}
    if isinstance(result, BoundaryScores):
        curves = [result]
    else:
        curves = list(result.per_class.values())
        conditions["classes"] = list(result.class_names.items())
    for name in "thin", "instances", "ignore_inside", "skip_absent":
        conditions[f"setting of {name}"] = result.settings.get(name)
    conditions["truth"] = [true_lengths(each).tolist() for each in curves]
    conditions["tolerance"] = np.asarray(curves[0].tolerances).tolist()
    return conditions

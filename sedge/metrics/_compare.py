"""Score several methods' edge maps, for one table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sedge._annotations import Annotation, list_targets
from sedge._checks._declared import from_tensor
from sedge._checks._edge_maps import check_edge_maps
from sedge._checks._parameters import as_random_state, check_number
from sedge._checks._sequences import NamedItem, named_items, naming_errors
from sedge._checks._types import RandomStateLike, Targets
from sedge._runtime._parallel import map_jobs
from sedge.metrics._accumulator import BoundaryScoreAccumulator
from sedge.metrics._boundary_input import as_strengths, is_list_of_maps, read_truth
from sedge.metrics._comparison import Comparison
from sedge.metrics._comparison_input import check_bootstrap, check_names
from sedge.metrics._crispness import crispness

_TOLERANCE_SETTINGS = ("protocol", "tolerance", "max_distance")


def compare(
    y_true: Targets,
    maps: Mapping[str, Iterable[Any]],
    *,
    nms: bool | Mapping[str, bool] | None = None,
    tolerances: Iterable[float] = (),
    baseline: str | None = None,
    confidence: float = 0.95,
    n_resamples: int = 1000,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Comparison:
    """Score several methods' edge maps, with intervals and paired differences.

    Parameters
    ----------
    y_true : sequence of length n_images
        The truth, as in `boundary_scores`.
    maps : dict
        For each method's name its maps, as in `boundary_scores`.
    nms : bool or dict of str to bool, optional
        As in `boundary_scores`, or for each method, if only some maps are thin.
    tolerances : sequence of float, optional
        Further tolerances in pixels at which to find the ODS, such as (1, 2, 4).
    baseline, confidence, n_resamples, random_state
        As in `Comparison`.
    n_jobs : int, optional
        Number of images scored at once. The result does not depend on it.
    verbose : bool, default=False
        Whether to show progress bars.
    **settings : dict
        Other arguments of `boundary_scores`, such as `protocol`.

    Returns
    -------
    Comparison
        ODS, OIS, AP and mean `crispness`. It prints as a table, and writes CSV,
        Markdown and LaTeX.

    See Also
    --------
    Comparison : The same from finished boundary, region or semantic scores.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.metrics import compare
    >>> truth = np.zeros((40, 40), int)
    >>> truth[20:] = 1
    >>> whole, half = np.zeros((2, 40, 40))
    >>> whole[19], half[19, :20] = 0.8, 0.8
    >>> comparison = compare([truth], {"whole": [whole], "half": [half]})
    >>> print(comparison.to_text(scores=["ODS", "Crispness"]))
    Method           ODS  Crispness
    whole          1.000      1.000
    half           0.667      1.000
    half - whole  -0.333     +0.000
    <BLANKLINE>
    """
    # Everything is checked before the first method is scored.
    methods = check_names(maps, "maps", "maps")
    check_bootstrap(methods, baseline, confidence, n_resamples)
    generator = as_random_state(random_state)
    tolerances = [check_number(each, "A tolerance") for each in tolerances]
    accumulators = {
        method: _accumulators(its_settings, tolerances)
        for method, its_settings in _settings_by_method(methods, nms, settings).items()
    }
    truths = list_targets(from_tensor(y_true), None, "y_true")
    sequences = {}
    for method in methods:
        with naming_errors(method):
            sequences[method] = check_edge_maps(maps[method])
            list_targets(truths, len(sequences[method]), "y_true")

    results, by_tolerance, crispness_values = {}, {}, {}
    for method, (main, further) in accumulators.items():
        with naming_errors(method):
            for accumulator in main, *further.values():
                accumulator.update_batch(
                    truths, sequences[method], n_jobs=n_jobs, verbose=verbose
                )
            results[method] = main.compute()
            by_tolerance[method] = {
                pixels: accumulator.compute() for pixels, accumulator in further.items()
            }
            crispness_values[method] = _crispness_of_all(
                truths, sequences[method], n_jobs
            )
    has_crispness = not np.isnan(list(crispness_values.values())).all()
    return Comparison(
        results,
        crispness=crispness_values if has_crispness else None,
        by_tolerance=by_tolerance,
        baseline=baseline,
        confidence=confidence,
        n_resamples=n_resamples,
        random_state=generator,
    )


def _settings_by_method(
    methods: list[str], nms: bool | Mapping[str, bool] | None, settings: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    if not isinstance(nms, Mapping):
        return {method: {**settings, "nms": nms} for method in methods}
    if set(nms) != set(methods):
        raise ValueError(f"nms must have the keys {methods}, got {list(nms)}.")
    # The thinning's own settings are only for the methods that are thinned.
    others = {key: settings[key] for key in settings if not key.startswith("nms_")}
    return {
        method: {**(settings if nms[method] else others), "nms": nms[method]}
        for method in methods
    }


def _accumulators(
    settings: dict[str, Any], tolerances: list[float]
) -> tuple[BoundaryScoreAccumulator, dict[float, BoundaryScoreAccumulator]]:
    """Return one accumulator with these settings, and one for each other tolerance."""
    others = {key: settings[key] for key in settings if key not in _TOLERANCE_SETTINGS}
    # The first accumulator has warned if the maps seem to need thinning.
    others["nms"] = bool(others["nms"])
    further = {
        pixels: BoundaryScoreAccumulator(tolerance=pixels, **others)
        for pixels in tolerances
    }
    return BoundaryScoreAccumulator(**settings), further


def _crispness_of_all(
    truths: Sequence[Any], maps: Sequence[Any], n_jobs: int | None
) -> list[float]:
    pairs = zip(named_items(truths, "y_true"), named_items(maps, "maps"), strict=True)
    return map_jobs(_crispness_of_one, list(pairs), n_jobs)


def _crispness_of_one(pair: tuple[NamedItem, NamedItem]) -> float:
    """Return NaN for contour maps and segmentations, which are thin by nature."""
    truth, edges = pair
    item = from_tensor(edges.read())
    if isinstance(item, Annotation) or is_list_of_maps(item):
        return np.nan
    strengths, is_contour_map = as_strengths(
        item, read_truth(truth.read(), truth.name), edges.name, check_inverted=False
    )
    return np.nan if is_contour_map else crispness(strengths, check_inverted=False)

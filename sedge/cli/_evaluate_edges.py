"""`sedge evaluate` for edge maps, contour maps and segmentations."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import sedge
from sedge import metrics
from sedge.cli._console import say
from sedge.cli._evaluate_files import Content, Pairing, Source, naming
from sedge.cli._evaluate_options import nms_settings, wants_comparison
from sedge.cli._evaluate_report import Report


class _MethodTally:
    """All that is added up for one method, over one image or many."""

    def __init__(self, args: argparse.Namespace, method: str) -> None:
        nms = False if method in args.already_thin else args.nms
        settings = {
            "n_thresholds": args.n_thresholds,
            "thin": not args.raw,
            "thin_truth": not args.thick_truth,
            "exact": args.exact,
            "check_inverted": args.check_inverted,
            **(nms_settings(args) if nms else {}),
        }
        make = partial(metrics.BoundaryScoreAccumulator, **settings)
        self.boundaries = make(nms=nms, **_distance_settings(args))
        # The first accumulator warns if the maps seem to need thinning.
        self.by_tolerance = {
            pixels: make(nms=bool(nms), tolerance=pixels) for pixels in args.tolerances
        }
        self.regions = metrics.RegionScoreAccumulator(n_thresholds=args.n_thresholds)
        self.crispness: list[float] = []
        self._wants_crispness = wants_comparison(args)

    def update(self, truth: Any, prediction: Any, content: Content, name: str) -> None:
        """Score one image."""
        for accumulator in self.boundaries, *self.by_tolerance.values():
            accumulator.update(truth, prediction, name=name)
        crispness = math.nan
        if content == "edges":
            if self._wants_crispness:
                crispness = metrics.crispness(prediction, check_inverted=False)
        elif all(isinstance(each, sedge.Regions) for each in truth):
            self.regions.update(truth, prediction)
        self.crispness.append(crispness)

    def merge(self, other: _MethodTally) -> None:
        """Add another tally's images."""
        self.boundaries.merge(other.boundaries)
        for pixels, accumulator in self.by_tolerance.items():
            accumulator.merge(other.by_tolerance[pixels])
        self.regions.merge(other.regions)
        self.crispness += other.crispness


class _Outcome(NamedTuple):
    """The scores of one image."""

    #: Each method's file, with the page if it is a stack.
    names: list[str]
    tallies: list[_MethodTally]
    human: metrics.BoundaryScoreAccumulator


class EdgeEvaluation:
    """Score each method's maps, an image at a time.

    Attributes
    ----------
    n_images : int
        The number of `tasks`.
    inputs : list of Path
        The files that are read.
    kinds : set of str
        What may be scored: "boundaries", and perhaps "regions".
    """

    def __init__(self, args: argparse.Namespace, folders: dict[str, Path]) -> None:
        self._args = args
        self._tallies = {method: _MethodTally(args, method) for method in folders}
        self._human = self._make_human_accumulator()
        self._image_names: dict[str, list[str]] = {method: [] for method in folders}
        self._pairing = Pairing(args)
        self.n_images = sum(source.n_pages for source in self._pairing.sources)
        self.inputs = self._pairing.files
        has_regions = "edges" not in self._pairing.contents
        self.kinds = {"boundaries", "regions"} if has_regions else {"boundaries"}

    @property
    def has_unlabelled(self) -> bool:
        """Whether any truth that was read so far has unlabelled pixels."""
        return self._pairing.has_unlabelled

    def tasks(self) -> Iterator[Callable[[], _Outcome]]:
        """Yield a task for each image."""
        for source in self._pairing.sources:
            if source.n_pages == 1:
                yield partial(self._read_and_score, source)
                continue
            # Opening a stack walks through all its pages, so it is read in one pass.
            for page, items in enumerate(self._pairing.read(source)):
                yield partial(self._score, [f"{f}[{page}]" for f in source.maps], items)

    def add(self, outcome: _Outcome) -> None:
        """Add the outcome of the next task."""
        parts = zip(self._tallies, outcome.names, outcome.tallies, strict=True)
        for method, name, tally in parts:
            with naming(name):
                self._tallies[method].merge(tally)
            self._image_names[method].append(Path(name).name)
        self._human.merge(outcome.human)

    def report(self) -> Report:
        """Return the scores of all images."""
        tallies = self._tallies
        has_regions = all(
            len(each.regions) == self.n_images for each in tallies.values()
        )
        if "regions" in self.kinds and not has_regions:
            say("sedge: no region scores, since the ground truth holds outlines.")
        results: dict[str, list[Any]] = {}
        crispness, by_tolerance = {}, {}
        for method, tally in tallies.items():
            results[method] = [tally.boundaries.compute()]
            if has_regions:
                results[method].append(tally.regions.compute())
            crispness[method] = tally.crispness
            by_tolerance[method] = {
                pixels: each.compute() for pixels, each in tally.by_tolerance.items()
            }
        comparison = None
        if wants_comparison(self._args):
            comparison = metrics.Comparison(
                results,
                crispness=crispness if "edges" in self._pairing.contents else None,
                by_tolerance=by_tolerance,
                baseline=self._args.baseline,
                n_resamples=self._args.resamples,
            )
        human = self._human.compute() if len(self._human) else None
        return Report(results, self._image_names, comparison, human)

    def _read_and_score(self, source: Source) -> _Outcome:
        [items] = self._pairing.read(source)
        return self._score([str(file) for file in source.maps], items)

    def _score(self, names: list[str], items: tuple[Any, ...]) -> _Outcome:
        truth, *predictions = items
        tallies = [_MethodTally(self._args, method) for method in self._tallies]
        parts = zip(tallies, predictions, self._pairing.contents, names, strict=True)
        for tally, prediction, content, name in parts:
            with naming(name):
                tally.update(truth, prediction, content, name)
        human = self._make_human_accumulator()
        if self._args.output:  # only the plot shows the annotators' agreement
            with naming(names[0]):
                for others, annotation in metrics.leave_one_out(truth):
                    human.update(others, annotation)
        return _Outcome(names, tallies, human)

    def _make_human_accumulator(self) -> metrics.BoundaryScoreAccumulator:
        return metrics.BoundaryScoreAccumulator(
            n_thresholds=1, exact=self._args.exact, **_distance_settings(self._args)
        )


def _distance_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "protocol": args.protocol,
        "tolerance": args.tolerance,
        "max_distance": args.max_distance,
    }

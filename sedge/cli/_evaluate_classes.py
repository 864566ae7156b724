"""`sedge evaluate` for semantic boundaries, which have a map for each class."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sedge import io, metrics
from sedge.cli._console import count, say, some_of
from sedge.cli._evaluate_files import (
    apply_map_options,
    check_variable,
    map_reading,
    naming,
    pair_with_truth,
    report_skipped,
    require_same_images,
)
from sedge.cli._evaluate_options import CLASS_PROTOCOLS, wants_comparison
from sedge.cli._evaluate_report import Report

# SBD's benchmark keeps each class's maps in a folder such as class_015.
_CLASS_FOLDER = re.compile(r"class_(\d+)")

# Cityscapes keeps several files per frame, in a folder per city. The name of each
# starts with the city, the sequence and the frame.
_CITYSCAPES_FRAME = re.compile(r"[a-z-]+_\d{6}_\d{6}")

#: One method's maps for one image: a file with all classes, or a file by class id.
_MapFiles = Path | dict[int, Path]
_Outcome = list[metrics.SemanticScoreAccumulator]


def wants_classes(args: argparse.Namespace) -> bool:
    """Tell whether the options, or the folders of classes in MAPS, ask for this."""
    if args.classes is not None or args.protocol in CLASS_PROTOCOLS:
        return True
    return bool(_class_folders(args.maps[0]))


class ClassEvaluation:
    """Score each method's maps, an image at a time. It mirrors `EdgeEvaluation`."""

    def __init__(self, args: argparse.Namespace, folders: dict[str, Path]) -> None:
        self._args = args
        by_class = [_folders_by_class(folder, args.protocol) for folder in args.maps]
        self._classes = args.classes or list(by_class[0]) or None
        self._accumulators = {method: self._make_accumulator() for method in folders}
        if args.protocol is not None and args.classes is None:
            _report_missing_classes(args.maps[0], by_class[0], args.protocol)
        self._columns = [
            self._find_maps(folder, class_folders)
            for folder, class_folders in zip(args.maps, by_class, strict=True)
        ]
        require_same_images(args.maps, self._columns)
        self._truth_files = list(self._columns[0])
        self._instance_files = self._find_instances()
        self.n_images = len(self._truth_files)
        self.kinds = {"classes"}
        self.has_unlabelled = False
        map_files = []
        for column in self._columns:
            for truth_file, files in column.items():
                self._check_sizes(truth_file, _listed(files))
                map_files += _listed(files)
        check_variable(map_files, args)
        self.inputs = [*self._truth_files, *self._instance_files.values(), *map_files]

    def tasks(self) -> Iterator[Callable[[], _Outcome]]:
        """Yield a task for each image."""
        return (partial(self._score, file) for file in self._truth_files)

    def add(self, outcome: _Outcome) -> None:
        """Add the outcome of the next task."""
        for total, part in zip(self._accumulators.values(), outcome, strict=True):
            total.merge(part)

    def report(self) -> Report:
        """Return the scores of all images."""
        results: dict[str, list[Any]] = {
            method: [each.compute()] for method, each in self._accumulators.items()
        }
        comparison = None
        if wants_comparison(self._args):
            comparison = metrics.Comparison(
                results, baseline=self._args.baseline, n_resamples=self._args.resamples
            )
        names = [file.name for file in self._truth_files]
        return Report(results, dict.fromkeys(results, names), comparison, human=None)

    def _make_accumulator(self) -> metrics.SemanticScoreAccumulator:
        args = self._args
        return metrics.SemanticScoreAccumulator(
            protocol=args.protocol,
            classes=self._classes,
            thin=not args.raw,
            instances=args.instances is not None,
            ignore_inside=args.ignore_inside,
            skip_absent=args.skip_absent,
            scale=args.scale,
            n_thresholds=args.n_thresholds,
            tolerance=args.tolerance,
            max_distance=args.max_distance,
            nms=bool(args.nms),
            check_inverted=args.check_inverted,
        )

    def _find_maps(
        self, folder: Path, class_folders: dict[int, Path]
    ) -> dict[Path, _MapFiles]:
        """Return one method's files, by the file of their truth."""
        if not class_folders:
            return dict(self._pair(folder))
        class_ids = list(self._make_accumulator().class_names)
        if missing := [each for each in class_ids if each not in class_folders]:
            raise ValueError(f"{folder} has no folder for the classes {missing}.")
        columns = {each: self._pair(class_folders[each]) for each in class_ids}
        require_same_images(
            [class_folders[each] for each in class_ids], list(columns.values())
        )
        return {
            truth_file: {each: columns[each][truth_file] for each in class_ids}
            for truth_file in columns[class_ids[0]]
        }

    def _pair(self, folder: Path) -> dict[Path, Path]:
        """Return a folder's files by the file of their truth."""
        args = self._args
        truths = _cityscapes_files(args.truth, args.label_suffix or "_labelIds")
        if not truths:
            report_skipped(folder)
            pairs = pair_with_truth(folder, args)
            return {truth_file: file for file, truth_file in pairs}
        files = _by_frame(io.list_files(folder, recursive=True))
        _require_frames(files, truths, args.truth)
        if not args.subset:
            _require_frames(truths, files, folder)
        return {truths[frame]: file for frame, file in files.items()}

    def _find_instances(self) -> dict[Path, Path]:
        """Return the file of instances for each file of classes, if there are any."""
        args = self._args
        if args.instances is None:
            return {}
        if instances := _cityscapes_files(args.instances, "_instanceIds"):
            truths = _by_frame(self._truth_files)
            _require_frames(truths, instances, args.instances)
            return {file: instances[frame] for frame, file in truths.items()}
        return io.find_partners(self._truth_files, args.instances)

    def _check_sizes(self, truth_file: Path, files: list[Path]) -> None:
        """Refuse, before any scoring, a map that cannot be of its truth's image."""
        args = self._args
        truth = io.read_header(truth_file, max_pixels=args.max_pixels)
        if truth.n_pages > 1:
            raise ValueError(
                f"{truth_file} has {truth.n_pages} pages, but the truth of classes is "
                "one map of ids. Give MAPS first, then TRUTH, with a file per image."
            )
        for file in files:
            maps = io.read_header(file, **map_reading(file, args))
            if maps.content == "annotations":
                raise ValueError(
                    f"{file} holds ground truth. Give MAPS first, then TRUTH."
                )
            is_scaled = args.scale is not None or args.protocol == "cityscapes"
            if maps.shape != truth.shape and not is_scaled:
                raise ValueError(
                    f"{file} has shape {maps.shape}, but {truth_file} has shape "
                    f"{truth.shape}. If the two belong together, resize the map."
                )

    def _score(self, truth_file: Path) -> _Outcome:
        args = self._args
        truth = io.read_class_map(
            truth_file,
            self._instance_files.get(truth_file),
            unlabelled=args.unlabelled,
            max_pixels=args.max_pixels,
        )
        self.has_unlabelled |= truth.ignore is not None
        outcome = []
        for column in self._columns:
            files = column[truth_file]
            name = str(files) if isinstance(files, Path) else truth_file.stem
            accumulator = self._make_accumulator()
            maps = self._read_maps(files)
            with naming(name):
                accumulator.update(truth, maps, name=name)
            outcome.append(accumulator)
        return outcome

    def _read_maps(self, files: _MapFiles) -> list[Any] | dict[int, Any]:
        """Read a file for each class, or one with a page or a band for each."""
        if isinstance(files, dict):
            return {class_id: self._read_map(file) for class_id, file in files.items()}
        reading = map_reading(files, self._args)
        if io.read_header(files, **reading).n_pages > 1:
            planes = list(io.read_edge_maps(files, **reading))
        else:
            planes = list(np.moveaxis(_read_bands(files, reading), -1, 0))
        return [apply_map_options(plane, str(files), self._args) for plane in planes]

    def _read_map(self, file: Path) -> Any:
        edges = io.read_edge_map(file, **map_reading(file, self._args))
        return apply_map_options(edges, str(file), self._args)


def _read_bands(file: Path, reading: dict[str, Any]) -> Any:
    """Read (H, W, C), with a second or fourth class that the format calls alpha."""
    with suppress(ValueError):  # a file without alpha is refused
        pixels = np.atleast_3d(io.read_image(file, alpha="data", **reading))
        is_opaque = 0 < pixels[..., -1].min() == pixels[..., -1].max()
        if not is_opaque:
            return pixels
    return np.atleast_3d(io.read_image(file, **reading))


def _listed(files: _MapFiles) -> list[Path]:
    return [files] if isinstance(files, Path) else list(files.values())


def _class_folders(folder: Path) -> dict[int, Path]:
    """Return the subfolders such as class_015 by number, if there are no images."""
    found = io.scan_folder(folder)
    matches = {path: _CLASS_FOLDER.fullmatch(path.name) for path in found.subfolders}
    numbered = {int(match[1]): path for path, match in matches.items() if match}
    return {} if found.images else dict(sorted(numbered.items()))


def _folders_by_class(folder: Path, protocol: str | None) -> dict[int, Path]:
    """Return the class folders by id. A protocol numbers its classes' from 1."""
    numbered = _class_folders(folder)
    if protocol is None:
        return numbered
    ids = _protocol_ids(protocol)
    for number, path in numbered.items():
        if not 1 <= number <= len(ids):
            raise ValueError(
                f"{path} is no class of --protocol {protocol}, whose folders run from "
                f"class_001 to class_{len(ids):03}."
            )
    return {ids[number - 1]: path for number, path in numbered.items()}


def _protocol_ids(protocol: str) -> list[int]:
    return list(metrics.SemanticScoreAccumulator(protocol=protocol).class_names)


def _report_missing_classes(
    folder: Path, class_folders: dict[int, Path], protocol: str
) -> None:
    n_classes = len(_protocol_ids(protocol))
    if 0 < len(class_folders) < n_classes:
        say(
            f"sedge: warning: {folder} has folders for {len(class_folders)} of the "
            f"{n_classes} classes, so the means do not compare with published ones."
        )


def _cityscapes_files(folder: Path, ending: str) -> dict[str, Path]:
    """Return Cityscapes' files of one kind by frame; none for any other folder."""
    return _by_frame(
        [
            file
            for file in io.scan_folder(folder, recursive=True).images
            if file.stem.endswith(ending) and _CITYSCAPES_FRAME.match(file.name)
        ]
    )


def _by_frame(files: Sequence[Path]) -> dict[str, Path]:
    by_frame: dict[str, Path] = {}
    for file in files:
        match = _CITYSCAPES_FRAME.match(file.name)
        namesake = by_frame.setdefault(match[0] if match else file.name, file)
        if namesake != file:
            raise ValueError(f"{namesake} and {file} are of the same frame. Move one.")
    return by_frame


def _require_frames(
    ours: dict[str, Path], theirs: dict[str, Path], where: Path
) -> None:
    if lonely := [file for frame, file in ours.items() if frame not in theirs]:
        raise ValueError(
            f"{where} has no partner for {count(len(lonely), 'file')}: "
            f"{some_of(lonely)}. --subset allows truth without maps."
        )

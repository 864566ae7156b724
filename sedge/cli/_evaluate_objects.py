"""`sedge evaluate --objects`: score numbered objects in images and volumes."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import sedge
from sedge import io, metrics
from sedge.cli._evaluate_files import (
    align_truth,
    check_variable,
    holds_shapes,
    naming,
    pair_with_images,
    pair_with_truth,
    report_skipped,
    require_same_images,
    unused_unlabelled_error,
    without_gaps,
)
from sedge.cli._outputs import Outputs

_JSON, _TABLE = "scores.json", "objects.csv"


class _Item(NamedTuple):
    """One image, volume or time point of one method."""

    name: str
    read_truth: Callable[[], Any]
    read_labels: Callable[[], Any]


class _Unread(Sequence[Any]):
    """Label maps that are read only when they are scored."""

    def __init__(self, readers: list[Callable[[], Any]]) -> None:
        self._readers = readers

    def __len__(self) -> int:
        return len(self._readers)

    def __getitem__(self, index: Any) -> Any:
        return self._readers[index]()


def run_objects(args: argparse.Namespace, folders: dict[str, Path]) -> int:
    """Score each method, and print and write the result."""
    pairing = _Pairing(args)
    columns = [pairing.pair(folder) for folder in folders.values()]
    require_same_images(args.maps, columns)
    check_variable(pairing.files, args)
    outputs = Outputs("evaluate", overwrite=args.overwrite)
    if args.output:
        outputs.claim([args.output / _JSON, args.output / _TABLE], inputs=pairing.files)

    scores, documents = {}, {}
    for method, column in zip(folders, columns, strict=True):
        items = [item for key in columns[0] for item in column[key]]
        scores[method] = metrics.object_scores(
            _Unread([item.read_truth for item in items]),
            _Unread([item.read_labels for item in items]),
            ignore_zero=args.ignore_zero,
            n_jobs=1 if pairing.has_volumes else args.n_jobs,
            verbose=not args.quiet and sys.stderr.isatty(),
        )
        document = documents[method] = scores[method].to_dict()
        rows = zip(items, document["per_image"], strict=True)
        document["per_image"] = [{"name": item.name, **row} for item, row in rows]
    if not pairing.has_unlabelled and (error := unused_unlabelled_error(args)):
        raise error

    is_single = len(documents) == 1
    content = document if is_single else {"methods": documents}
    text = json.dumps({"version": sedge.__version__, **content}, indent=2) + "\n"
    tables = [
        f"{each}\n" if is_single else f"{m}\n{each}\n" for m, each in scores.items()
    ]
    sys.stdout.write(text if args.json else "\n".join(tables))
    if args.output:
        with outputs.writing(args.output / _JSON) as path:
            path.write_text(text, "utf-8")
        with outputs.writing(args.output / _TABLE) as path:
            io.write_table(path, _as_columns(documents))
    return 0


def _as_columns(documents: dict[str, Any]) -> dict[str, list[Any]]:
    rows = [
        {"method": method, **row}
        for method, document in documents.items()
        for row in document["per_image"]
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}


class _Pairing:
    """Pair the files of labels with their truth, and check their sizes."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.files: list[Path] = []
        self.has_volumes = False
        #: Whether any truth that was read so far has unlabelled pixels.
        self.has_unlabelled = False
        self._has_shapes = holds_shapes(args)
        if not self._has_shapes:
            report_skipped(args.truth, stores=True)

    def pair(self, folder: Path) -> dict[Any, list[_Item]]:
        """Return a method's items, by what they are compared with."""
        args = self._args
        report_skipped(folder, stores=True)
        if self._has_shapes or args.images:
            return self._pair_images(folder)
        pairs = pair_with_truth(folder, args, stores=True)
        self.files += [file for pair in pairs for file in pair]
        if any(
            io.read_header(truth, **self._reading(truth)).georeference
            for _, truth in pairs
        ):
            align_truth(folder, args)  # refuses truth that lies somewhere else
        return {truth: self._pair_times(file, truth) for file, truth in pairs}

    def _pair_times(self, file: Path, truth: Path) -> list[_Item]:
        """Return an item for each time point of a file."""
        shape, truth_shape = self._shape(file), self._shape(truth)
        if shape != truth_shape:
            raise ValueError(
                f"{file} has {_describe(shape)}, but {truth} has "
                f"{_describe(truth_shape)}. If their pages are separate images, pass "
                "--axes TYX."
            )
        self.has_volumes |= shape[1] > 1
        return [
            _Item(
                f"{file.name}[{time}]" if shape[0] > 1 else file.name,
                partial(self._read_truth, truth, time),
                partial(self._read_labels, file, time),
            )
            for time in range(shape[0])
        ]

    def _pair_images(self, folder: Path) -> dict[Any, list[_Item]]:
        """Lay the truth over the images, or over the labels that stand in for them."""
        args = self._args
        X, y, indices = aligned = align_truth(args.images or folder, args)
        pairs = pair_with_images(folder, aligned, args, stand_in=folder)
        self.files += [file for pair in pairs for file in pair]

        def read_truth(index: int) -> Any:
            truth = y[index]
            self.has_unlabelled |= truth[0].unlabelled is not None
            return without_gaps(truth, X[index]) if args.images else truth

        column = {}
        for file, image in pairs:
            pages = indices[image.absolute()]
            if self._shape(file)[:2] != (len(pages), 1):
                raise ValueError(
                    f"{file} has {_describe(self._shape(file))}, but the truth is laid "
                    f"over the {len(pages)} separate page(s) of {image}."
                )
            column[image.stem] = [
                _Item(
                    f"{file.name}[{time}]" if len(pages) > 1 else file.name,
                    partial(read_truth, index),
                    partial(self._read_labels, file, time),
                )
                for time, index in enumerate(pages)
            ]
        return column

    def _read_truth(self, file: Path, time: int) -> sedge.Objects:
        truth = io.read_objects(
            file, unlabelled=self._args.unlabelled, time=time, **self._reading(file)
        )
        self.has_unlabelled |= truth.unlabelled is not None
        return truth

    def _read_labels(self, file: Path, time: int) -> sedge.Objects:
        return io.read_objects(
            file, unlabelled="none", time=time, **self._reading(file)
        )

    def _shape(self, file: Path) -> tuple[int, ...]:
        """Return the numbers of time points, slices, rows and columns."""
        with naming(str(file)):
            header = io.read_header(
                file,
                as_volume=True,
                max_pixels=self._args.max_pixels,
                **self._reading(file),
            )
        n_times = header.n_time_points
        return n_times, header.n_pages // n_times, *header.shape

    def _reading(self, file: Path) -> dict[str, Any]:
        """Return the options for a file. It takes --variable only if it must."""
        args = self._args
        if args.variable is not None:
            try:
                io.read_header(file, axes=args.axes, as_volume=True)
            except ValueError:
                return {"axes": args.axes, "variable": args.variable}
        return {"axes": args.axes}


def _describe(shape: tuple[int, ...]) -> str:
    n_times, depth, height, width = shape
    return f"{n_times} time point(s) of {depth} slice(s) of {width} x {height} pixels"

"""`sedge evaluate`: score folders of maps against a folder of ground truth."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

from sedge.cli._console import progress_bar
from sedge.cli._evaluate_classes import ClassEvaluation, wants_classes
from sedge.cli._evaluate_edges import EdgeEvaluation
from sedge.cli._evaluate_files import unused_unlabelled_error
from sedge.cli._evaluate_objects import run_objects
from sedge.cli._evaluate_options import (
    add_arguments,
    check_arguments,
    check_object_arguments,
    name_methods,
)
from sedge.cli._evaluate_report import ReportFiles, format_report

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    """Check all that can be checked, score the maps, and print and write the result."""
    folders = name_methods(args)
    if args.objects:
        check_object_arguments(args)
        return run_objects(args, folders)
    is_semantic = wants_classes(args)
    check_arguments(args, list(folders), is_semantic)
    evaluation = (ClassEvaluation if is_semantic else EdgeEvaluation)(args, folders)
    files = None
    if args.output:
        files = ReportFiles(args, evaluation.kinds, evaluation.inputs)

    with closing(_run_in_order(evaluation.tasks(), args.n_jobs)) as outcomes:
        for outcome in progress_bar(outcomes, evaluation.n_images, "image", args.quiet):
            evaluation.add(outcome)
    if not evaluation.has_unlabelled and (error := unused_unlabelled_error(args)):
        raise error
    report = evaluation.report()
    sys.stdout.write(format_report(report, args))
    if files is not None:
        files.write(report)
    return 0


def _run_in_order(
    tasks: Iterator[Callable[[], Any]], n_jobs: int
) -> Generator[Any, None, None]:
    """Run tasks on threads, taking only a few ahead, since a task may hold pixels."""
    from joblib import Parallel, delayed

    # After an error, joblib would also warn of the tasks that it has dropped.
    warnings.filterwarnings("ignore", r"\d+ tasks ", module="joblib")
    parallel = Parallel(n_jobs, prefer="threads", batch_size=1, return_as="generator")
    yield from parallel(delayed(task)() for task in tasks)

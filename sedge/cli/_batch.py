"""Turn many input files into as many output files.

A command calls `add_batch_arguments`, then `run_batch(plan_batch(...), ...)`.
"""

from __future__ import annotations

import argparse
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sedge._runtime._parallel import count_threads, map_threads
from sedge.cli._console import count, describe_error, progress_bar, say
from sedge.cli._options import add_common_arguments
from sedge.io import list_files, read_header
from sedge.io._folders import SUFFIXES, fold_name, some_of
from sedge.io._write import TIFF_SUFFIXES, check_suffix

# A larger file gets all threads to itself, so memory does not grow with their number.
_MAX_PIXELS_SIDE_BY_SIDE = 16_000_000
# Work that holds the whole image takes hundreds of bytes a pixel.
_MAX_UNTILED_PIXELS_SIDE_BY_SIDE = 1_000_000
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", ".ds_store")


@dataclass(frozen=True)
class Task:
    """One input file and where its result goes."""

    source: Path
    target: Path
    n_pages: int
    n_pixels: int


Process = Callable[[Task], None]


def add_batch_arguments(
    parser: argparse.ArgumentParser, suffixes: Sequence[str]
) -> None:
    """Add inputs, output and the options of a batch, for these output extensions."""
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="IN", help="image files or folders"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a file for one input; otherwise a folder, which is made if need be",
    )
    parser.add_argument(
        "--format",
        choices=[suffix[1:] for suffix in suffixes],
        help="format of the files in an output folder (stacks are always tif)",
    )
    parser.add_argument(
        "-r", "--recursive", action="store_true", help="include subfolders"
    )
    parser.add_argument(
        "--resume",
        action="store_true",
        help="skip inputs whose output exists and is newer than they are",
    )
    add_common_arguments(parser)
    parser.set_defaults(suffixes=tuple(suffixes))


def plan_batch(
    args: argparse.Namespace, default_suffix: str = ".png", keep: Iterable[Path] = ()
) -> list[Task]:
    """Give each input its own output, which is none of the inputs nor in `keep`."""
    output = Path(args.output)
    names = _find_inputs(args.inputs, output, args.recursive)
    names_a_file = output.suffix.lower() in SUFFIXES or output.is_file()
    is_folder = output.is_dir() or args.output.endswith(("/", os.sep))
    has_one_input = len(names) == 1 and not args.inputs[0].is_dir()
    if not is_folder and (names_a_file or (has_one_input and output.suffix)):
        if len(names) > 1:
            raise ValueError(
                f"There are {len(names)} inputs, so -o must be a folder, not {output}."
            )
        suffix = check_suffix(output, args.suffixes)
        if args.format not in (None, suffix[1:]):
            raise ValueError(f"--format {args.format} contradicts -o {output}.")
        [source] = names
        tasks = [Task(source, output, *_measure(source))]
        if tasks[0].n_pages > 1 and suffix not in TIFF_SUFFIXES:
            raise ValueError(
                f"{source} is a stack of {tasks[0].n_pages} pages, which {suffix} "
                "cannot hold. Name a .tif file as the output."
            )
    else:
        suffix = f".{args.format}" if args.format else default_suffix
        tasks = []
        for source, stem in _distinct_stems(names).items():
            n_pages, n_pixels = _measure(source)
            target = output / f"{stem}{'.tif' if n_pages > 1 else suffix}"
            tasks.append(Task(source, target, n_pages, n_pixels))
            if not (args.resume and _is_done(tasks[-1])):
                _refuse_replacing_a_neighbour(tasks[-1])
    refuse_overwriting([task.target for task in tasks], [*names, *keep])
    return tasks


def refuse_overwriting(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if an output would replace an input, under whatever name or link."""
    protected = {_identity(path): path for path in inputs if path.exists()}
    for target in targets:
        if target.exists() and _identity(target) in protected:
            raise ValueError(
                f"Writing {target} would overwrite the input "
                f"{protected[_identity(target)]}. Choose another -o."
            )


def run_batch(
    tasks: Sequence[Task],
    prepare: Callable[[int], Process],
    args: argparse.Namespace,
    *,
    is_tiled: bool,
) -> int:
    """Process every task, name those that fail, and return the exit status.

    `prepare(n_jobs)` returns a function that reads, computes and writes one task
    on that many threads. Small files run side by side, so that one is decoded or
    written while another is computed.
    """
    start = time.perf_counter()
    pending = [task for task in tasks if not (args.resume and _is_done(task))]
    limit = _MAX_PIXELS_SIDE_BY_SIDE if is_tiled else _MAX_UNTILED_PIXELS_SIDE_BY_SIDE
    failed = _run_tasks(pending, prepare, args, limit if len(pending) > 1 else -1)
    n_written, n_skipped = len(pending) - len(failed), len(tasks) - len(pending)
    if not args.quiet and (n_written or n_skipped):
        what = f"{count(n_written, 'file')} to {args.output}"
        what = str(tasks[0].target) if n_written == len(tasks) == 1 else what
        skipped = f"; {n_skipped:,} done already" if n_skipped else ""
        say(f"Wrote {what} in {time.perf_counter() - start:.1f} s{skipped}.")
    if failed and len(tasks) > 1:
        say(f"sedge: {len(failed)} of {len(tasks)} files failed: {some_of(failed)}")
    return 1 if failed else 0


def _run_tasks(
    tasks: Sequence[Task],
    prepare: Callable[[int], Process],
    args: argparse.Namespace,
    limit: int,
) -> list[Path]:
    """Run tasks of up to ``limit`` pixels side by side; return the failed inputs."""
    failed: list[Path] = []
    n_threads = count_threads(args.n_jobs)
    small = [task for task in tasks if task.n_pixels <= limit]
    large = [task for task in tasks if task.n_pixels > limit]

    def attempt(task: Task) -> None:
        try:
            task.source.stat()  # a mistyped input makes no folder
            task.target.parent.mkdir(parents=True, exist_ok=True)
            process(task)
        except (ValueError, OSError, MemoryError) as error:
            if args.traceback:
                raise
            message = describe_error(error)
            name = "" if str(task.source) in message else f"{task.source}: "
            say(f"sedge: error: {name}{message}")
            failed.append(task.source)
        bar.update()

    with progress_bar(None, len(tasks), "file", args.quiet) as bar:
        for group, n_at_a_time, n_each in [
            (small, n_threads, 1),
            (large, 1, n_threads),
        ]:
            if group:
                process = prepare(n_each)
                map_threads(attempt, group, n_at_a_time)
    return sorted(failed)


def _find_inputs(
    inputs: Sequence[Path], output: Path, recursive: bool
) -> dict[Path, Path]:
    """Map each input file to its name within the output folder."""
    names: dict[Path, Path] = {}
    for given in inputs:
        if not given.is_dir():
            # A shell's `photos/*` brings junk along.
            if len(inputs) == 1 or given.name.lower() not in _SYSTEM_FILES:
                names.setdefault(given, Path(given.name))
            continue
        if output.is_dir() and given.samefile(output):
            raise ValueError(
                f"{output} is both input and output, so results could overwrite images "
                "or be taken for them. Choose another -o."
            )
        inner_output = Path(os.path.relpath(output.resolve(), given.resolve()))
        for file in list_files(given, recursive=recursive):
            if not file.relative_to(given).is_relative_to(inner_output):
                names.setdefault(file, file.relative_to(given))
    once = {os.path.abspath(file): file for file in reversed(names)}
    if not once:
        raise ValueError(f"There is no image to read in {some_of(inputs)}.")
    return {
        file: name
        for file, name in names.items()
        if once[os.path.abspath(file)] is file
    }


def _distinct_stems(names: dict[Path, Path]) -> dict[Path, Path]:
    """Name outputs without extension; namesakes keep their folders, then extensions."""
    if _repeated({file: name.with_suffix("") for file, name in names.items()}):
        paths = {file: Path(os.path.abspath(file)) for file in names}
        if (
            len({str(paths[file])[: -len(str(name))] for file, name in names.items()})
            > 1
        ):
            root = os.path.commonpath([path.parent for path in paths.values()])
            names = {file: path.relative_to(root) for file, path in paths.items()}
    stems = {file: name.with_suffix("") for file, name in names.items()}
    stems.update({file: names[file] for file in _repeated(stems)})
    if clashing := _repeated(stems):
        raise ValueError(
            f"{some_of(clashing)} would share an output file. Rename one of them."
        )
    return stems


def _repeated(stems: dict[Path, Path]) -> list[Path]:
    uses = Counter(fold_name(str(stem)) for stem in stems.values())
    return [file for file, stem in stems.items() if uses[fold_name(str(stem))] > 1]


def _refuse_replacing_a_neighbour(task: Task) -> None:
    """Protect ``a.png`` beside ``a.jpg``, which may be its label and not a result."""
    if (
        task.target.exists()
        and task.target.parent.resolve() == task.source.parent.resolve()
    ):
        raise ValueError(
            f"The result for {task.source} would overwrite {task.target} beside it. "
            "Choose another -o."
        )


def _measure(source: Path) -> tuple[int, int]:
    """Return the numbers of pages and pixels; a bad file is reported when it runs."""
    try:
        header = read_header(source)
    except (ValueError, OSError):
        return 1, 0
    return header.n_pages, sum(height * width for height, width in header.shapes)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_done(task: Task) -> bool:
    # Outputs appear whole or not at all, so one that exists is complete.
    return (
        task.source.exists()
        and task.target.is_file()
        and task.target.stat().st_mtime >= task.source.stat().st_mtime
    )

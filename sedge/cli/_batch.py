"""Turn many input files into as many output files.

A command calls `add_batch_arguments`, makes a `Batch`, and calls its `claim` and `run`.
"""

from __future__ import annotations

import argparse
import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import sedge
from sedge import io
from sedge.cli._console import count, describe_error, progress_bar, say, some_of
from sedge.cli._models import model_file
from sedge.cli._options import add_common_arguments, band_folders
from sedge.cli._outputs import Outputs, add_overwrite_argument
from sedge.cli._record import file_checksum, text_checksum
from sedge.cli._sources import distinct_stems, find_sources, is_video

# A larger file gets all threads to itself, so memory does not grow with their number.
_MAX_PIXELS_SIDE_BY_SIDE = 16_000_000
# Work that holds the whole image takes hundreds of bytes a pixel.
_MAX_UNTILED_PIXELS_SIDE_BY_SIDE = 1_000_000

# The formats that hold the results of all the pages of a stack.
_STACK_SUFFIXES = (*io.TIFF_SUFFIXES, *io.STORE_SUFFIXES, ".csv")

# The options that leave the content of every output as it is. --resume compares all
# the others, so one that is forgotten here costs time and never a stale result.
_NEUTRAL_OPTIONS = frozenset(
    {"inputs", "output", "format", "recursive", "resume", "overwrite", "overlay", "ucm"}
    | {"measure"}
    | {"n_jobs", "max_pixels", "quiet", "traceback", "run", "suffixes", "default_of"}
)


@dataclass(frozen=True, eq=False)
class Task:
    """One input file and where its result goes."""

    source: Path
    #: The files of its further bands.
    companions: tuple[Path, ...]
    #: The files that declare something about these, such as world files.
    sidecars: tuple[Path, ...]
    #: None if the file cannot be read, which is reported when its turn comes.
    header: io.Header | None
    target: Path
    #: Whether the source is a video, for a command that takes them. It has no header.
    is_video: bool = False

    @property
    def n_pages(self) -> int:
        """The number of images in the source."""
        return self.header.n_pages if self.header else 1

    @property
    def n_pixels(self) -> int:
        """The number of pixels in all pages."""
        shapes = self.header.shapes if self.header else ()
        return sum(height * width for height, width in shapes)

    @property
    def is_store(self) -> bool:
        """Whether the source is HDF5 or Zarr, of which a part can be read."""
        return _is_store(self.source)

    def extra_file(self, output: Path, folder: str, ending: str, suffix: str) -> Path:
        """Name a further result: beside a single target, or else in its own folder."""
        if self.target == output:
            stem = output.stem.removesuffix(".ome")
            return output.with_name(f"{stem}{ending}{suffix}")
        return output / folder / self.target.relative_to(output).with_suffix(suffix)


Page = TypeVar("Page")
#: `Outputs.writing`, for the files of one task.
Writing = Callable[[Path], AbstractContextManager[Path]]
Process = Callable[[Task, Writing], None]
_Outcome = Literal["written", "current", "failed"]


class _Stopped(BaseException):
    """Ends the work of the other threads once the main one is interrupted."""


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
        help="format of the files in an output folder, if it can hold their pages",
    )
    parser.add_argument(
        "-r", "--recursive", action="store_true", help="include subfolders"
    )
    parser.add_argument(
        "--resume",
        action="store_true",
        help="skip inputs whose outputs were made from the same bytes, model and "
        "options",
    )
    add_overwrite_argument(parser)
    add_common_arguments(parser)
    parser.set_defaults(suffixes=tuple(suffixes))


class Batch:
    """The tasks that the options of `add_batch_arguments` ask for.

    Parameters
    ----------
    args : argparse.Namespace
        The command's options.
    default_suffix : str
        The format in an output folder, for single images without a georeference.
    stores : bool, default=False
        Whether the HDF5 files and Zarr folders in a folder are inputs.
    as_volume : bool, default=False
        Whether to take axes without names as `sedge.io.read_volume` does.
    """

    def __init__(
        self,
        args: argparse.Namespace,
        default_suffix: str,
        *,
        stores: bool = False,
        as_volume: bool = False,
    ) -> None:
        self._args = args
        self._start = time.perf_counter()
        self._outputs = Outputs(args.command, overwrite=args.overwrite)
        self._is_stopping = threading.Event()
        self._sources = find_sources(
            args.inputs, Path(args.output), recursive=args.recursive, stores=stores
        )
        self.tasks = _plan_tasks(self._sources.names, args, default_suffix, as_volume)
        # Sidecars are read with their images, and so are not skipped.
        sidecars = {file for task in self.tasks for file in task.sidecars}
        others = self._sources.other_files
        others[:] = [file for file in others if file not in sidecars]

    def claim(
        self,
        outputs_of: Callable[[Task], list[Path]] = lambda task: [task.target],
        also_read: Sequence[Path] = (),
    ) -> None:
        """Raise unless all outputs may be written.

        `also_read` are the files beside the model on which every output depends.
        """
        self._outputs_of = outputs_of
        model = self._args.model and model_file(self._args)
        shared = [*also_read, model] if model else list(also_read)
        inputs = [file for task in self.tasks for file in _inputs_of(task)]
        outputs = [path for task in self.tasks for path in outputs_of(task)]
        self._outputs.claim(outputs, inputs=[*inputs, *shared])
        self._settings = _describe_settings(self._args, shared)
        _warn_of_lost_georeference(self.tasks)

    def run(self, prepare: Callable[[int], Process], *, is_tiled: bool) -> int:
        """Process every task, name those that fail, and return the exit status.

        `prepare(n_jobs)` returns a function that reads, computes and writes one task
        on that many threads. Small files run side by side, so that one is decoded or
        written while another is computed.
        """
        from joblib import effective_n_jobs

        n_threads = effective_n_jobs(self._args.n_jobs)
        limit = max_pixels_side_by_side(is_tiled=is_tiled)
        small = [t for t in self.tasks if t.n_pixels <= limit and not t.is_video]
        outcomes: dict[Task, _Outcome] = {}

        def attempt(process: Process, task: Task) -> None:
            outcomes[task] = self._attempt(process, task)
            bar.update()

        with progress_bar(None, len(self.tasks), "file", self._args.quiet) as bar:
            if len(small) > 1 and n_threads > 1:
                self._run_side_by_side(partial(attempt, prepare(1)), small, n_threads)
            process = prepare(n_threads)
            for task in self.tasks:
                if task not in outcomes:
                    attempt(process, task)
        return self._summarise(outcomes)

    def track(
        self, pages: Iterable[Page], task: Task, total: int | None = None
    ) -> Iterator[Page]:
        """Show the progress through a stack, and let an interruption end it."""
        with progress_bar(
            pages, total or task.n_pages, "page", self._args.quiet
        ) as shown:
            for page in shown:
                if self._is_stopping.is_set():
                    raise _Stopped
                yield page

    def _run_side_by_side(
        self, attempt: Callable[[Task], None], tasks: list[Task], n_threads: int
    ) -> None:
        # A pool that is interrupted while it starts a thread never waits for that one,
        # so no file is begun until all have started.
        pool, gate = ThreadPoolExecutor(n_threads), threading.Event()

        def attempt_after_gate(task: Task) -> None:
            gate.wait()
            if not self._is_stopping.is_set():
                attempt(task)

        try:
            futures = [pool.submit(attempt_after_gate, task) for task in tasks]
            gate.set()
            for future in futures:
                # Without the GIL, a wait with no limit can sleep through a signal.
                while wait([future], timeout=0.1).not_done:
                    pass
                future.result()
        except BaseException:
            self._is_stopping.set()
            gate.set()
            raise
        finally:
            # Waiting lets each thread remove its unfinished file.
            pool.shutdown(cancel_futures=True)

    def _attempt(self, process: Process, task: Task) -> _Outcome:
        outputs = self._outputs_of(task)
        try:
            checksums = [file_checksum(file) for file in _inputs_of(task)]
            recipe = text_checksum(" ".join([self._settings, *checksums]))
            is_current = (self._outputs.is_current(path, recipe) for path in outputs)
            if self._args.resume and all(is_current):
                return "current"
            process(task, partial(self._outputs.writing, recipe=recipe))
        except (ValueError, OSError, MemoryError) as error:
            if self._args.traceback:
                raise
            message = describe_error(error)
            is_named = any(str(path) in message for path in [task.source, *outputs])
            say(f"sedge: error: {message if is_named else f'{task.source}: {message}'}")
            return "failed"
        return "written"

    def _summarise(self, outcomes: dict[Task, _Outcome]) -> int:
        """Account for every file that was found, and return the exit status."""
        quiet, n_tasks = self._args.quiet, len(self.tasks)
        written = [task for task in self.tasks if outcomes[task] == "written"]
        n_current = list(outcomes.values()).count("current")
        failed = sorted(t.source for t in self.tasks if outcomes[t] == "failed")
        if not quiet and (written or n_current):
            seconds = time.perf_counter() - self._start
            current = f"; {n_current:,} done already" if n_current else ""
            say(f"Wrote {self._describe(written)} in {seconds:.1f} s{current}.")
        for sentence in self._sources.describe_skipped(quiet=quiet):
            say(sentence)
        if unreadable := self._sources.unreadable:
            number = count(len(unreadable), "folder or link", "folders or links")
            say(f"sedge: could not open {number}: {some_of(unreadable)}")
        if failed and n_tasks > 1:
            say(f"sedge: {len(failed)} of {n_tasks} files failed: {some_of(failed)}")
        return 1 if failed or unreadable else 0

    def _describe(self, written: list[Task]) -> str:
        """Name all the files of a lone task, or else the folders of many."""
        if len(written) == len(self.tasks) == 1:
            return _and(self._outputs_of(written[0]))
        output = Path(self._args.output)
        what = f"{count(len(written), 'file')} to {self._args.output}"
        folders = {
            output / path.relative_to(output).parts[0]
            for task in written
            for path in self._outputs_of(task)
            if path != task.target
        }
        return f"{what}, with {_and(sorted(folders))}," if folders else what


def _and(paths: Sequence[Path]) -> str:
    *others, last = map(str, paths)
    return f"{', '.join(others)} and {last}" if others else last


def max_pixels_side_by_side(*, is_tiled: bool) -> int:
    """Return the size up to which each thread may have an image of its own."""
    return _MAX_PIXELS_SIDE_BY_SIDE if is_tiled else _MAX_UNTILED_PIXELS_SIDE_BY_SIDE


def _inputs_of(task: Task) -> list[Path]:
    return [task.source, *task.companions, *task.sidecars]


def _describe_settings(args: argparse.Namespace, files: Sequence[Path]) -> str:
    """Spell out all that an output depends on, apart from its own input files."""
    options = {
        name: value
        for name, value in vars(args).items()
        if name not in _NEUTRAL_OPTIONS
    }
    # A file counts by its bytes, wherever it lies.
    options["model"] = args.model and (model_file(args) or args.model)
    settings = [sedge.__version__, options, [file_checksum(file) for file in files]]
    return json.dumps(settings, sort_keys=True, default=_hide_path)


def _hide_path(value: object) -> str:
    return "a path" if isinstance(value, Path) else repr(value)


def _plan_tasks(
    names: dict[Path, Path],
    args: argparse.Namespace,
    default_suffix: str,
    as_volume: bool,
) -> list[Task]:
    """Give each input its further bands, and an output of its own."""
    output = Path(args.output)
    partners = [io.find_partners(list(names), folder) for folder in band_folders(args)]
    is_file = _names_a_file(args, len(names))
    tasks = []
    takes_videos = io.VIDEO_OUTPUT_SUFFIXES[0] in args.suffixes
    for source, stem in distinct_stems(names).items():
        if takes_videos and is_video(source):
            suffix = _choose_video_suffix(args)
            target = output if is_file else output / f"{stem}{suffix}"
            tasks.append(Task(source, (), (), None, target, is_video=True))
            continue
        companions = tuple(each[source] for each in partners)
        header = _try_header(
            source, axes=args.axes, variable=args.variable, as_volume=as_volume
        )
        headers = filter(None, [header, *map(_try_header, companions)])
        sidecars = tuple(file for each in headers for file in each.sidecars)
        if is_file:
            target = output
        else:
            target = (
                output / f"{stem}{_choose_suffix(source, header, args, default_suffix)}"
            )
        tasks.append(Task(source, companions, sidecars, header, target))
    if is_file:
        _check_single_output(tasks, args)
    return tasks


def _try_header(path: Path, **options: Any) -> io.Header | None:
    try:
        return io.read_header(path, **options)
    except (ValueError, OSError):
        return None


def _names_a_file(args: argparse.Namespace, n_inputs: int) -> bool:
    """Tell whether -o is a file, and not a folder."""
    output = Path(args.output)
    if output.suffix.lower() in io.STORE_SUFFIXES:
        return True
    if output.is_dir() or args.output.endswith(("/", os.sep)):
        return False
    if (
        output.is_file()
        or output.suffix.lower() in io.IMAGE_SUFFIXES
        or is_video(output)
    ):
        return True
    # "edges.xyz" for one image is a format that we lack, and "run.2" for many a folder.
    is_single = n_inputs == 1 and (
        _is_store(args.inputs[0]) or not args.inputs[0].is_dir()
    )
    return output.suffix.lower() in args.suffixes or (bool(output.suffix) and is_single)


def _choose_suffix(
    source: Path, header: io.Header | None, args: argparse.Namespace, default: str
) -> str:
    """Follow --format if it can hold the result. Else take one that keeps the most."""
    is_stack = header is not None and header.n_pages > 1
    wanted = f".{args.format}"
    if (
        wanted in (_STACK_SUFFIXES if is_stack else args.suffixes)
        and wanted not in io.VIDEO_OUTPUT_SUFFIXES
    ):
        return wanted
    own = ".zarr" if io.is_zarr(source) else source.suffix.lower()
    if own in io.STORE_SUFFIXES and own in args.suffixes:
        return own
    needs_tiff = is_stack or _has_georeference(header)
    return ".tif" if needs_tiff and ".tif" in args.suffixes else default


def _is_store(path: Path) -> bool:
    return path.suffix.lower() in io.STORE_SUFFIXES or io.is_zarr(path)


def _choose_video_suffix(args: argparse.Namespace) -> str:
    """Follow --format if it can hold a video. Else take the first that holds --bits."""
    if f".{args.format}" in (*io.VIDEO_OUTPUT_SUFFIXES, *io.TIFF_SUFFIXES):
        return f".{args.format}"
    return {16: ".mkv", 32: ".tif"}.get(args.bits, ".mp4")


def _has_georeference(header: io.Header | None) -> bool:
    return header is not None and header.georeference is not None


def _warn_of_lost_georeference(tasks: list[Task]) -> None:
    """Say so if the format that was asked for cannot hold a source's place."""
    sources = [
        task.source
        for task in tasks
        if _has_georeference(task.header)
        and task.target.suffix.lower()
        not in (*io.TIFF_SUFFIXES, *io.VECTOR_SUFFIXES, ".csv", ".svg")
    ]
    if sources:
        say(f"sedge: warning: only TIFF keeps the georeference of {some_of(sources)}.")


def _check_single_output(tasks: list[Task], args: argparse.Namespace) -> None:
    task = tasks[0]
    if len(tasks) > 1:
        raise ValueError(
            f"There are {len(tasks)} inputs, so -o must be a folder, not {task.target}."
        )
    suffixes = [each for each in args.suffixes if each not in io.VIDEO_OUTPUT_SUFFIXES]
    if task.is_video:
        suffixes = [*io.VIDEO_OUTPUT_SUFFIXES, ".tif", ".tiff"]
    io.check_output(task.target, suffixes=suffixes)
    suffix = task.target.suffix.lower()
    if args.format not in (None, suffix[1:]):
        raise ValueError(f"--format {args.format} contradicts -o {task.target}.")
    if task.n_pages > 1 and suffix not in _STACK_SUFFIXES:
        holder = next(each for each in _STACK_SUFFIXES if each in args.suffixes)
        raise ValueError(
            f"{task.source} is a stack of {task.n_pages} pages, which {suffix} cannot "
            f"hold. Name a {holder} file as the output."
        )

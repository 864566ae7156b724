"""Run work on several threads or workers, with optional progress."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number
from sedge._checks._sequences import NamedItem, named_items, object_array
from sedge._runtime._dask._cluster import cluster_results, is_dask_backend
from sedge._runtime._workers import Errand

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads start only as they are needed, so this is just a ceiling.
_MAX_THREADS = 256


def count_threads(n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into a number of threads, by joblib's rules."""
    if n_jobs is not None and check_number(n_jobs, "n_jobs", integer=True) == 0:
        raise ValueError("n_jobs must not be 0. Use 1 for one thread, -1 for all.")
    if n_jobs is None:
        from joblib.parallel import get_active_backend

        # Not effective_n_jobs, which under Dask counts the cores of a whole cluster.
        n_jobs = get_active_backend()[1] or 1
    return int(n_jobs) if n_jobs > 0 else max(1, _cpu_count() + 1 + int(n_jobs))


@cache
def _cpu_count() -> int:
    from joblib import cpu_count

    return cpu_count()


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Apply a function to the parts of one small job, sharing memory.

    A joblib call costs about 10 ms, more than a whole detection, so this uses
    resting threads. The calling thread works too.

    Parameters
    ----------
    function : callable
        Takes one item. It should release the GIL.
    items : sequence
        The parts.
    n_jobs : int or None
        Number of threads, as in scikit-learn.

    Returns
    -------
    list
        The results, in order.
    """
    n_threads = min(count_threads(n_jobs), len(items), _MAX_THREADS)
    if n_threads <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    # A deque hands each index to one thread only, with or without the GIL.
    pending = deque(range(len(items)))

    def work() -> None:
        try:
            while True:
                try:
                    index = pending.popleft()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            pending.clear()  # After an error or Ctrl-C, leave the others no work.

    others = [Errand(work) for _ in range(n_threads - 1)]
    try:
        for other in others:
            other.start()
        work()
        for other in others:
            other.finish()
    except BaseException:
        # Even if Ctrl-C broke off the wait: they write to the caller's memory.
        pending.clear()
        for other in others:
            other.finish()
        raise
    for other in others:
        if other.error is not None:
            raise other.error
    return results


class SharedStep:
    """Work that other parts of a job need, done once by the first thread to call it.

    A later call returns when it is done. If it failed, that call tries again, so no
    thread waits for ever.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._lock, self._is_done = work, threading.Lock(), False

    def __call__(self) -> None:
        with self._lock:
            if not self._is_done:
                self._work()
                self._is_done = True


def with_progress(
    items: Iterable[Item], title: str | None, total: int | None = None
) -> Iterable[Item]:
    """Show a progress bar over ``items``, unless ``title`` is None."""
    if title is None:
        return items
    from tqdm.auto import tqdm

    return tqdm(items, desc=title, total=total)


def map_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    *,
    progress: str | None = None,
    shared_memory: bool = False,
) -> list[Result]:
    """Apply a function to a batch, on joblib's threads or its active backend.

    Parameters
    ----------
    function : callable
        Takes one item. Under a backend such as Dask's it runs in another
        process, so it must return its result and change nothing. What it holds
        goes to each Dask worker once, not with every item.
    items : sequence
        The batch.
    n_jobs : int or None
        Number of workers, as in scikit-learn.
    progress : str, optional
        Title of a progress bar. By default there is none.
    shared_memory : bool, default=False
        Keep to threads whatever the backend, for a function that fills an array.

    Returns
    -------
    list
        The results, in order.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    n_threads = count_threads(n_jobs)
    if n_jobs == 1:
        return [function(item) for item in with_progress(items, progress, len(items))]
    require = "sharedmem" if shared_memory else None
    backend, _ = get_active_backend(prefer="threads", require=require)
    if is_dask_backend(backend):
        with cluster_results(function, items, backend) as results:
            return list(with_progress(results, progress, len(items)))
    streams = progress is not None and backend.supports_return_generator
    parallel = Parallel(
        n_threads if getattr(backend, "uses_threads", False) else n_jobs,
        prefer="threads",
        require=require,
        return_as="generator" if streams else "list",
    )
    results = parallel(delayed(function)(item) for item in items)
    return list(with_progress(results, progress, len(items)))


def map_batch(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Do as `map_jobs` for short tasks, sparing the delay of joblib's threads."""
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend(prefer="threads")
    run = map_threads if getattr(backend, "uses_threads", False) else map_jobs
    return run(function, items, n_jobs)


def map_images(
    function: Callable[[Any, str, int | None], NDArray[Any]],
    images: Sequence[Any],
    n_jobs: int | None,
) -> NDArray[np.object_]:
    """Call ``function(image, name, n_jobs)`` on each item of ``X``.

    The threads share out a lone image's tiles, or else whole images.
    """
    items = named_items(images, "X")
    n_per_image, n_images = (n_jobs, 1) if len(items) == 1 else (1, n_jobs)
    call = partial(_read_and_call, function, n_per_image)
    return object_array(map_batch(call, items, n_images))


def _read_and_call(
    function: Callable[[Any, str, int | None], Result],
    n_jobs: int | None,
    item: NamedItem,
) -> Result:
    return function(item.read(), item.name, n_jobs)

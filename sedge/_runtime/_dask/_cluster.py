"""Batches on a Dask cluster. Only this module looks inside joblib's backend."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any


def is_dask_backend(backend: Any) -> bool:
    """Tell whether a joblib backend is Dask's, whose class joblib keeps private."""
    return hasattr(backend, "client")


@contextmanager
def cluster_results(
    function: Callable[[Any], Any], items: Sequence[Any], backend: Any
) -> Iterator[Iterator[Any]]:
    """Run a batch through the client of joblib's Dask backend, and yield its results.

    joblib itself would send the function with every item, or else scatter it, and
    scattered data is lost with its worker. As a task, the scheduler can restore it.
    """
    import dask
    import distributed

    try:
        distributed.get_worker()
    except ValueError:
        submit = partial(backend.client.submit, pure=False, **backend.submit_kwargs)
    else:  # This is a worker, and one fit of a search stays with its data.
        yield map(function, items)
        return

    futures: list[Any] = []
    no_warning = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
    try:
        with dask.config.set(no_warning):
            sent = submit(partial(_identity, function))
            futures.append(sent)
            # Waiting also keeps the scheduler from seeing an item before the function.
            if error := sent.exception():
                raise error
            futures += (submit(partial(_call, item), sent) for item in items)
        yield (future.result() for future in futures[1:])
    finally:
        backend.client.cancel(futures)


def _identity(value: Any) -> Any:
    return value


def _call(item: Any, function: Callable[[Any], Any]) -> Any:
    return function(item)

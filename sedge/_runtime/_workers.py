"""Resting threads that take a share of short jobs.

Starting and awaiting a future of `concurrent.futures` takes a tenth of a millisecond,
which two threads feel on one photograph. Here it takes a queue and a lock.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

# The queues of the threads that have nothing to do. The last has the warmest memory.
_resting: "list[SimpleQueue[Errand]]" = []
if hasattr(os, "register_at_fork"):  # A forked child inherits no threads.
    os.register_at_fork(after_in_child=_resting.clear)


class Errand:
    """Work that another thread starts at once, unless `finish` comes first.

    Attributes
    ----------
    error : BaseException or None
        What the work raised, once it has finished.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self.error: BaseException | None = None
        self._work: Callable[[], object] | None = work
        self._lock = threading.Lock()
        try:
            self._queue = _resting.pop()
        except IndexError:
            self._queue = SimpleQueue()
            threading.Thread(None, _serve, "sedge", [self._queue], daemon=True).start()
        self._queue.put(self)

    def finish(self) -> None:
        """Wait for the work if it has begun, and otherwise call it off."""
        with self._lock:
            self._work = None
        _resting.append(self._queue)

    def _run(self) -> None:
        with self._lock:
            try:
                if self._work is not None:
                    self._work()
            except BaseException as error:
                self.error = error


def _serve(queue: "SimpleQueue[Errand]") -> None:
    while True:
        queue.get()._run()

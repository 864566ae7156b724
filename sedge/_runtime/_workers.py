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
    """Work for another thread, which is called off if `finish` comes first.

    Attributes
    ----------
    error : BaseException or None
        What the work raised, once it has finished.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self.error: BaseException | None = None
        self._work: Callable[[], object] | None = work
        # In Python 3.14, Ctrl-C can land between taking a lock and entering its block.
        # The caller then still holds it when it calls `finish` again.
        self._lock = threading.RLock()
        self._queue: SimpleQueue[Errand] | None = None

    def start(self) -> None:
        """Hand the work to a resting thread, or else to a new one."""
        try:
            queue = _resting.pop()
        except IndexError:
            queue = SimpleQueue()
            threading.Thread(None, _serve, "sedge", [queue], daemon=True).start()
        self._queue = queue
        queue.put(self)

    def finish(self) -> None:
        """Wait for the work if it has begun, and otherwise call it off.

        A second call does no harm.
        """
        with self._lock:
            queue, self._queue, self._work = self._queue, None, None
        if queue is not None:
            _resting.append(queue)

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

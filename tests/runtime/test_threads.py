"""Threads that share one model, which matters most where there is no GIL."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge._runtime._parallel import SharedStep, map_threads


def test_each_item_is_worked_on_once():
    seen = []
    map_threads(seen.append, range(20_000), 4)
    assert sorted(seen) == list(range(20_000))


def test_an_error_on_another_thread_reaches_the_caller():
    both, caller = threading.Barrier(2), threading.current_thread()

    def fail_elsewhere(_):
        both.wait(30)
        if threading.current_thread() is not caller:
            raise KeyError("elsewhere")

    with pytest.raises(KeyError, match="elsewhere"):
        map_threads(fail_elsewhere, range(2), 2)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_while_waiting_leaves_no_thread_at_work():
    # Such a thread would write to buffers that the caller's next job borrows.
    both, caller, ended = threading.Barrier(2), threading.main_thread(), []

    def interrupt_the_caller(_):
        both.wait(30)
        if threading.current_thread() is not caller:
            time.sleep(0.05)
            signal.pthread_kill(caller.ident, signal.SIGINT)
            time.sleep(0.1)
            ended.append(True)

    # A job in the background starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            map_threads(interrupt_the_caller, range(2), 2)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert ended


def test_nested_jobs_end_and_reuse_their_threads():
    def add(n):
        return sum(map_threads(abs, range(n), 3))

    before = threading.active_count()
    for _ in range(100):
        assert map_threads(add, [3, 4, 5], 3) == [3, 6, 10]
    assert threading.active_count() <= before + 8


def test_a_shared_step_runs_once_and_its_callers_wait_for_it():
    done = []
    step = SharedStep(lambda: done.append(time.sleep(0.02)))
    assert map_threads(lambda _: step() or len(done), range(4), 4) == [1] * 4


def test_a_shared_step_that_fails_leaves_nobody_waiting():
    step = SharedStep(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda _: step(), range(4), 4)


@pytest.mark.parametrize("name", ["se", "refined-fast"])
def test_threads_share_a_model_from_its_first_call(name, photo):
    crops = [photo[: 40 + 8 * i, : 90 - 5 * i] for i in range(8)]
    model = sedge.load_pretrained(name)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.detect, crops))
    for crop, edges in zip(crops, found, strict=True):
        assert_array_equal(edges, model.detect(crop))

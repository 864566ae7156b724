"""Threads that share one model, which matters most where there is no GIL."""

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

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sedge._runtime import _buffers
from sedge._runtime._buffers import Buffers


def address(n_bytes=1000):
    with Buffers() as buffers:
        return buffers.borrow((n_bytes,), np.uint8).ctypes.data


def test_memory_is_aligned_and_reused_even_after_an_error():
    first = address()
    with pytest.raises(KeyError), Buffers() as buffers:
        buffers.borrow((10,), np.float32)
        raise KeyError
    assert address() == first
    assert first % 64 == 0


def test_nested_blocks_and_threads_never_share():
    with Buffers() as buffers, ThreadPoolExecutor(1) as pool:
        lent = [buffers.borrow((1000,), np.uint8).ctypes.data for _ in range(2)]
        assert len({*lent, address(), pool.submit(address).result()}) == 4


def test_a_resting_thread_keeps_little(monkeypatch):
    monkeypatch.setattr(_buffers, "_stack", _buffers._Stack())
    monkeypatch.setattr(_buffers, "_MAX_KEPT_BYTES", 1000)
    for sizes in np.random.default_rng(0).integers(0, 1200, (50, 4)):
        with Buffers() as buffers:
            arrays = [buffers.borrow((size,), np.uint8) for size in sizes]
            for index, array in enumerate(arrays):
                array[:] = index
            assert all((array == i).all() for i, array in enumerate(arrays))
        assert sum(map(len, _buffers._stack.blocks)) <= 1000

"""Choose among the builds of a kernel by what the processor supports."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from sedge._runtime._cpu import vector_level

_SUFFIXES = {"portable": "", "avx2": "_avx2", "avx512": "_avx512"}

#: The instruction sets that this processor can run, slowest first.
AVAILABLE = tuple(_SUFFIXES)[: vector_level() + 1]


def _check_available(name: str) -> str:
    if name not in AVAILABLE:
        raise ValueError(
            f"The instruction set {name!r} (SEDGE_SIMD) is not available on this "
            f"processor. Choose one of {', '.join(AVAILABLE)}."
        )
    return name


_current = _check_available(os.environ.get("SEDGE_SIMD") or AVAILABLE[-1])
# The functions of that build which `VectorKernels` hold as attributes.
_looked_up: list[tuple["VectorKernels", str]] = []


def instruction_set() -> str:
    """Name the instruction set in use."""
    return _current


@contextmanager
def use_instruction_set(name: str) -> Iterator[None]:
    """Run the kernels of every thread with one instruction set."""
    previous = _current
    _switch_to(_check_available(name))
    try:
        yield
    finally:
        _switch_to(previous)


def _switch_to(name: str) -> None:
    global _current
    _current = name
    while _looked_up:
        kernels, function = _looked_up.pop()
        vars(kernels).pop(function, None)


@cache
def _import_build(module: str, name: str) -> ModuleType:
    # An installation may lack the faster builds: see SEDGE_SKIP_BUILDS in setup.py.
    allowed = AVAILABLE[: AVAILABLE.index(name) + 1]
    builds = [module + _SUFFIXES[each] for each in reversed(allowed)]
    return import_module(next(filter(find_spec, builds), module))


class VectorKernels:
    """The functions of a vectorised kernel, from the build in use.

    Parameters
    ----------
    module : str
        Full name of the portable build.
    """

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        function = vars(self)[name] = getattr(
            _import_build(self._module, _current), name
        )
        _looked_up.append((self, name))
        return function

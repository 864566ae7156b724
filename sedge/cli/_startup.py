"""Shorten the import of scikit-learn, which takes longer than most detections."""

from __future__ import annotations

import gc
import importlib
import sys
from types import ModuleType
from typing import Any


class _StandIn(ModuleType):
    """Satisfy an import statement, and give way to the real module at the first use."""

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_sklearn() -> None:
    """Import scikit-learn without `scipy.stats`, which is half of its import time.

    No detector uses that module, and SciPy still loads it for whoever does.
    """
    if "sklearn" in sys.modules:
        return
    stand_in = _StandIn("scipy.stats")
    sys.modules.setdefault(stand_in.__name__, stand_in)
    # Modules live until exit, so looking for garbage among them is wasted time.
    gc.disable()
    try:
        importlib.import_module("sklearn")
    finally:
        gc.freeze()
        gc.enable()
        stand_in.withdraw()

"""Running a fitted network by ONNX Runtime."""

import os
import threading
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from sedge._runtime._extras import import_extra
from sedge._storage._atomic import PathLike
from sedge.detectors._network._catalogue import Architecture
from sedge.detectors._network._tiles import Maps, blend_tiles, graph_input
from sedge.detectors._network._weights import Changes, apply_changes, read_trunks

_ERRORS_ONLY = 3


class Runner:
    """A graph with its weights, which are read when it first runs."""

    def __init__(self, architecture: Architecture, changes: Changes) -> None:
        self.architecture, self._changes = architecture, changes
        self._lock = threading.Lock()
        self._session: Any = None
        self._n_threads = 0  # of the session, which are fixed when it is made
        _runners.add(self)

    def _open(self, n_threads: int, trunk_folder: PathLike | None) -> Any:
        runtime = import_extra("onnxruntime", "networks")
        published = read_trunks(self.architecture.trunks, trunk_folder)
        weights = apply_changes(self._changes, published)
        names = list(self.architecture.weight_shapes())
        values = [runtime.OrtValue.ortvalue_from_numpy(weights[name]) for name in names]

        options = runtime.SessionOptions()
        options.add_external_initializers(names, values)
        options.intra_op_num_threads = n_threads
        options.log_severity_level = _ERRORS_ONLY
        # Idle threads would spin, which gains nothing and is costly on a busy machine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # It would keep a plan, and a block of memory, for each size of image.
        options.enable_mem_pattern = False
        graph = self.architecture.graph.read_bytes()
        return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def _session_for(self, n_threads: int, trunk_folder: PathLike | None) -> Any:
        with self._lock:
            if self._n_threads != n_threads:
                self._session, self._n_threads = None, 0  # Never hold two in memory.
                self._session = self._open(n_threads, trunk_folder)
                self._n_threads = n_threads
            return self._session

    def stop_threads(self) -> None:
        """Close a session that has threads of its own. The next run opens another."""
        with self._lock:
            if self._n_threads > 1:
                self._session, self._n_threads = None, 0

    def run(
        self,
        image: NDArray[Any],
        which: slice,
        n_threads: int,
        trunk_folder: PathLike | None,
    ) -> Maps:
        """Return some of the network's maps of an RGB image, as (n_maps, H, W)."""
        session = self._session_for(n_threads, trunk_folder)
        margin = self.architecture.margin

        def run_tile(tile: NDArray[Any]) -> Maps:
            inputs = {"image": graph_input(tile, self.architecture.period, margin)}
            (maps,) = session.run(None, inputs)
            rows, columns = (slice(margin, margin + side) for side in tile.shape[:2])
            return np.asarray(maps[0, which, rows, columns])

        maps = blend_tiles(run_tile, image, self.architecture.tile_side)
        if not np.isfinite(maps.max()):
            raise ValueError("This network's weights are damaged: it gives NaN.")
        return maps


def _stop_all_threads() -> None:
    for runner in list(_runners):
        runner.stop_threads()


_runners: WeakSet[Runner] = WeakSet()
# A forked child lacks a session's threads, and would wait for ever to close it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_all_threads)

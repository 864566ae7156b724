"""A small perceptron that combines cues, as plain arrays.

It is fitted here, since scikit-learn's lacks what keeps it from learning single images
by heart: dropout, decoupled decay of the weights, and shares as targets.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._imaging._filters import Floats
from sedge._runtime._buffers import aligned_empty
from sedge._runtime._dispatch import VectorKernels
from sedge._storage._state import check_stored_array

_kernels = VectorKernels("sedge.detectors._refined._combiner_kernels")

# These were chosen on held-out images of BSDS500, where wider layers gain nothing.
_HIDDEN_UNITS = (64, 32)
_BATCH = 512
_LEARNING_RATE = 4e-3
_DROPOUT = 0.1
# The share of each weight that a step at the full rate takes away. It is large, since
# an image's many rows are alike, and a few hundred images are soon learned by heart.
_DECAY = 0.003
# The share of the steps over which the rate rises, while Adam's averages settle.
_WARM_UP = 0.025
# How much of each new gradient, and of its square, enters those averages.
_NEW_GRADIENT, _NEW_SQUARE = 0.1, 0.01
# Squashed cues deviate by about 0.3, and train best when that is nearer 1.
_INPUT_GAIN = 2.5
# Rows from which the cues' centres and spreads are taken.
_N_SCALING_ROWS = 8000
# Far above any fitted value. It keeps the sums of a damaged model finite.
_MAX_VALUE = 1e9


class Perceptron(NamedTuple):
    """Two rectified layers and a logistic output, over cues squashed to (-1, 1)."""

    #: Of shape (2, n_cues): what is taken from each cue, and its gain after that.
    scaling: Floats
    #: Of shape (n_units, n_inputs + 1), with the biases in the last column.
    first: Floats
    second: Floats
    last: Floats

    @classmethod
    def fit(
        cls, table: Floats, targets: Floats, n_steps: int, seed: int
    ) -> "Perceptron":
        """Lower the cross-entropy on the columns of a table, by AdamW."""
        random = np.random.default_rng(seed)
        scaling = _choose_scaling(table)
        inputs = np.subtract(table.T, scaling[0], order="C")
        inputs *= scaling[1]
        inputs *= _INPUT_GAIN / (np.abs(inputs) + 1)

        layers = [
            random.standard_normal((n_out, n_in + 1), np.float32) / n_in**0.5
            for n_in, n_out in pairwise([len(table), *_HIDDEN_UNITS, 1])
        ]
        for layer in layers:
            layer[:, -1] = 0
        means = [np.zeros_like(layer) for layer in layers]
        squares = [np.zeros_like(layer) for layer in layers]
        # Drawing masks for every batch would take as long as its gradients.
        is_kept = random.random((4 * _BATCH, len(table))) > _DROPOUT
        masks = np.divide(is_kept, 1 - _DROPOUT, dtype=np.float32)

        for step in range(1, n_steps + 1):
            rows = random.integers(len(inputs), size=_BATCH)
            batch = inputs[rows] * masks[random.integers(3 * _BATCH) :][:_BATCH]
            gradients = _gradients(layers, batch, targets[rows])
            progress = step / (n_steps + 1)
            pace = min(progress / _WARM_UP, 1 - progress)
            for layer, gradient, mean, square in zip(
                layers, gradients, means, squares, strict=True
            ):
                mean += _NEW_GRADIENT * (gradient - mean)
                square += max(_NEW_SQUARE, 1 / step) * (gradient * gradient - square)
                layer[:, :-1] *= 1 - pace * _DECAY
                layer -= pace * _LEARNING_RATE * mean / (np.sqrt(square) + 1e-8)
        layers[0][:, :-1] *= _INPUT_GAIN
        return cls(scaling, *layers)

    def check(self, n_cues: int) -> None:
        """Refuse stored arrays that could make the kernel read out of bounds."""
        check_stored_array(self.scaling, "scaling", np.float32, (2, n_cues))
        n_inputs = n_cues
        for name, n_units in ("first", None), ("second", None), ("last", 1):
            shape = n_units, n_inputs + 1
            n_inputs = len(check_stored_array(getattr(self, name), name, "f4", shape))
        if any(not each.size or np.abs(each).max() > _MAX_VALUE for each in self):
            raise ValueError("a combiner's weights are out of range")

    def predict(self, table: Floats) -> Floats:
        """Score each column of a C-contiguous (n_cues, n_samples) table."""
        n_rows = len(table) + len(self.first) + len(self.second) + 1
        block = aligned_empty((n_rows, _kernels.NARROW_BLOCK_SIZE), np.float32)
        block.fill(0)
        odds = np.empty(table.shape[1], np.float32)
        _kernels.run_perceptron(table, *map(np.ascontiguousarray, self), block, odds)
        # In double precision, the last bits in which libraries differ are rounded off.
        return _logistic(odds.astype(np.float64)).astype(np.float32)


def _logistic(odds: NDArray[Any]) -> NDArray[Any]:
    return 0.5 + 0.5 * np.tanh(0.5 * odds)


def _choose_scaling(table: Floats) -> Floats:
    """Centre each cue on its median, and divide it by the spread of its bulk."""
    some = table[:, :: max(1, table.shape[1] // _N_SCALING_ROWS)]
    low, centres, high = np.percentile(some, [10, 50, 90], axis=1)
    spreads = np.maximum(high - low, 0.1 * some.std(axis=1))
    # A cue that never varied has taught nothing, and is left out.
    gains = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-8)
    return np.array([centres, gains], np.float32)


def _gradients(layers: list[Floats], batch: Floats, targets: Floats) -> list[Floats]:
    """Differentiate the mean cross-entropy of some rows, by back-propagation."""
    inputs = [batch]
    for layer in layers:
        sums = inputs[-1] @ layer[:, :-1].T + layer[:, -1]
        inputs.append(np.maximum(sums, 0))
    errors = (_logistic(sums) - targets[:, None]) / len(batch)

    gradients: list[Floats] = []
    for index in reversed(range(len(layers))):
        by_weight = errors.T @ inputs[index]
        gradients.insert(0, np.column_stack([by_weight, errors.sum(axis=0)]))
        if index:
            errors = (errors @ layers[index][:, :-1]) * (inputs[index] > 0)
    return gradients

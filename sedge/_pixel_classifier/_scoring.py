"""Pool the intersection over union of classes across images."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ClassOverlaps:
    """Weighted counts of pixels, by the value of their class."""

    def __init__(self) -> None:
        self._true: Counter[int] = Counter()
        self._predicted: Counter[int] = Counter()
        self._both: Counter[int] = Counter()

    def add(self, truth: NDArray[Any], predicted: NDArray[Any], weight: float) -> None:
        """Count some pixels, given the true and the predicted class of each."""
        for totals, pixels in [
            (self._true, truth),
            (self._predicted, predicted),
            (self._both, truth[truth == predicted]),
        ]:
            values, counts = np.unique(pixels, return_counts=True)
            for value, count in zip(values.tolist(), counts, strict=True):
                totals[value] += weight * count

    def mean_iou(self) -> float:
        """Average over the classes that the truth holds."""
        ratios = [
            self._both[value] / (size + self._predicted[value] - self._both[value])
            for value, size in self._true.items()
            if size > 0
        ]
        if not ratios:
            raise ValueError("y has no labelled pixel to score.")
        return float(np.mean(ratios))

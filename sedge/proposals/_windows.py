"""The sliding windows from which the search for boxes starts."""

import math

import numpy as np
from numpy.typing import NDArray

# About a minute of scoring. The defaults make a tenth of it on the largest map.
_MAX_WINDOWS = 300_000_000


class Windows:
    """Boxes of all sizes, shapes and places, each overlapping the next by one IoU."""

    def __init__(
        self, shape: tuple[int, ...], min_area: float, max_aspect: float, overlap: float
    ) -> None:
        self._shape, self.min_area = shape, min_area
        #: The shift, as a share of a window's side, that leaves that overlap.
        self.step = (1 - overlap) / (1 + overlap)
        #: Of shape (n, 2): the heights and widths.
        self.sizes = _list_sizes(shape, min_area, max_aspect, overlap)
        n_windows = int((self._count_steps(self.sizes) + 1).prod(axis=1).sum())
        if n_windows > _MAX_WINDOWS:
            raise ValueError(
                f"These options make {n_windows:,} windows on a map of {shape[0]} x "
                f"{shape[1]} pixels, and the limit is {_MAX_WINDOWS:,}. Raise "
                "min_area, or lower window_overlap."
            )

    def of_size(self, size: NDArray[np.int64]) -> NDArray[np.int32]:
        """Return the (n, 4) windows of one size, spread from border to border."""
        counts, rooms = self._count_steps(size).tolist(), (self._shape - size).tolist()
        tops, lefts = (
            np.arange(count + 1) * room // max(count, 1)
            for count, room in zip(counts, rooms, strict=True)
        )
        boxes = np.empty((len(tops), len(lefts), 4), np.int32)
        boxes[..., 0], boxes[..., 2] = tops[:, None], tops[:, None] + size[0]
        boxes[..., 1], boxes[..., 3] = lefts, lefts + size[1]
        return boxes.reshape(-1, 4)

    def _count_steps(self, sizes: NDArray[np.int64]) -> NDArray[np.int64]:
        steps = np.maximum(self.step * sizes, 1)
        return np.ceil((self._shape - sizes) / steps).astype(np.int64)


def _list_sizes(
    shape: tuple[int, ...], min_area: float, max_aspect: float, overlap: float
) -> NDArray[np.int64]:
    """List the sizes up to the map's own, each cropped to it."""
    # Growing both sides by the first factor leaves that overlap, and so does stretching
    # one by the second while the other shrinks.
    growth, stretch = 1 / math.sqrt(overlap), (1 + overlap) / (2 * overlap)
    side = math.sqrt(min_area)
    n_growths = math.ceil(math.log(max(shape) / side, growth))
    n_stretches = int(math.log(min(max_aspect, max(shape)), stretch**2))
    sides = side * growth ** np.arange(max(n_growths, 0) + 1)[:, None]
    stretches = stretch ** np.arange(-n_stretches, n_stretches + 1)
    sizes = np.stack([sides * stretches, sides / stretches], axis=2).reshape(-1, 2)
    sizes = np.unique(np.ceil(sizes).clip(1, shape).astype(np.int64), axis=0)
    return sizes[sizes.prod(axis=1) >= min_area]

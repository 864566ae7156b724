"""The result of tracing: centre lines, and tables of their measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._scale import Scale
from sedge._merging._roots import group_nodes
from sedge.curves._curves import Curves, pack
from sedge.curves._tracing._centre_lines import CentreLines
from sedge.curves._tracing._network import Network
from sedge.curves._tracing._paths import Floats, Mask, Points

Table = dict[str, NDArray[Any]]

# Points are dropped from the curves if that moves them by less than this, in pixels.
_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Lines:
    """Traced lines and their measurements.

    A *line* is all that is connected, such as one crack with its side cracks. A
    *branch* is a part of it between two junctions or free ends. Each table is a dict of
    columns, as `pandas.DataFrame` and `sedge.io.write_table` take it.

    Attributes
    ----------
    table : dict of ndarray of shape (n_lines,)
        For each line, the longest first: its number `line` from 1, its total `length`,
        its mean `width` and `max_width`, `n_branches`, `n_junctions`, `n_ends`, and
        the `unit` of the lengths.
    branch_table : dict of ndarray of shape (n_branches,)
        For each branch: its `line`, its number `branch` within that, `length`, `width`,
        `max_width`, `n_ends` (0 between two junctions), and `unit`.
    branches : Curves
        The centre line of each row of `branch_table`, in pixels.
    """

    table: Table
    branch_table: Table
    branches: Curves

    @property
    def length(self) -> Floats:
        """The total length of each line."""
        return self.table["length"]

    @property
    def width(self) -> Floats:
        """The mean width of each line."""
        return self.table["width"]

    def __len__(self) -> int:
        return len(self.length)

    def __repr__(self) -> str:
        unit = f" {self.table['unit'][0]}" if len(self) else ""
        total = f"{self.length.sum():.6g}{unit} in all"
        return f"<Lines: {len(self)} with {len(self.branches)} branches, {total}>"


def measure_lines(
    network: Network,
    centre_lines: CentreLines,
    is_seen: Mask,
    scale: Scale,
    min_length: float,
    image_shape: tuple[int, ...],
) -> Lines:
    """Tabulate the lines. Widths count only where the cores are seen."""
    branches, cores = centre_lines.branches, centre_lines.cores
    height, width = scale.spacing

    def physical(vectors: Points) -> Floats:
        return np.hypot(width * vectors.real, height * vectors.imag)

    # 1. Measure each branch. A strip's area is its length times its width on any grid.
    steps = branches.steps()
    lengths = branches.sum(physical(steps))
    widths = centre_lines.widths * (height * width) / physical(cores.tangents())
    widths[~is_seen] = np.nan
    n_known = cores.sum(np.isfinite(widths) * 1)
    mean_widths = _divide(cores.sum(np.nan_to_num(widths)), n_known)
    max_widths = np.fmax.reduceat(widths, cores.offsets[:-1])
    degrees = network.degrees
    n_ends = network.is_free.sum(axis=1)

    # 2. Number the lines from the longest. Those that are too short get 0.
    node_groups = group_nodes(network.nodes, len(degrees))
    groups = node_groups[network.nodes[:, 0]]
    in_pixels = np.bincount(groups, branches.sum(np.abs(steps)), len(degrees))
    ranked = np.argsort(-np.bincount(groups, lengths, len(degrees)), kind="stable")
    ranked = ranked[(in_pixels[ranked] >= min_length) & (in_pixels[ranked] > 0)]
    numbers = np.zeros(len(degrees), np.int64)
    numbers[ranked] = np.arange(1, len(ranked) + 1)
    lines = numbers[groups]

    # 3. Add the branches up.
    def total(values: NDArray[Any] | None, of: NDArray[Any] = lines) -> NDArray[Any]:
        return np.bincount(of, values, len(ranked) + 1)[1:]

    widest = np.full(len(ranked) + 1, np.nan)
    np.fmax.at(widest, lines, max_widths)
    area = total(np.nan_to_num(mean_widths) * lengths)
    table = {
        "line": numbers[ranked],
        "length": total(lengths),
        "width": _divide(area, total(lengths * (n_known > 0))),
        "max_width": widest[1:],
        "n_branches": total(None),
        "n_junctions": total(None, numbers[node_groups[degrees > 2]]),
        "n_ends": total(n_ends).astype(np.int64),
        "unit": np.full(len(ranked), scale.unit),
    }
    order = np.lexsort([-lengths, lines])[np.count_nonzero(lines == 0) :]
    sorted_lines = lines[order]
    branch_table = {
        "line": sorted_lines,
        "branch": np.arange(len(order)) - sorted_lines.searchsorted(sorted_lines) + 1,
        "length": lengths[order],
        "width": mean_widths[order],
        "max_width": max_widths[order],
        "n_ends": n_ends[order],
        "unit": np.full(len(order), scale.unit),
    }
    points = np.column_stack([branches.points.imag, branches.points.real])
    curves = pack(points, branches.offsets, image_shape, np.ones(len(lengths)))
    return Lines(table, branch_table, curves[order].simplify(_TOLERANCE))


def _divide(sums: Floats, weights: NDArray[Any]) -> Floats:
    """Return means, and NaN for those of nothing."""
    return np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0)

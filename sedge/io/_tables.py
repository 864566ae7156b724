"""Write tables of measurements."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._storage._atomic import PathLike, atomic_write
from sedge.io._write import check_suffix
from sedge.metrics._tables import to_csv

# Enough for a map's coordinates to the millimetre, and too few to show rounding errors.
_DIGITS = 12


def write_table(path: PathLike, table: Mapping[str, ArrayLike]) -> None:
    """Write columns as CSV in UTF-8, in which no text can become a formula.

    Parameters
    ----------
    path : str or path-like
        A .csv file.
    table : mapping of str to array-like of shape (n_rows,), or DataFrame
        Such as `sedge.segmentation.measure_objects` returns. A single value fills its
        column. NaN or a masked number is an empty cell, and a boolean 0 or 1. Text that
        starts with =, +, - or @ gets an apostrophe in front, so that a spreadsheet does
        not run it.
    """
    check_suffix(path, [".csv"])
    columns = check_table(table)
    cells = [list(map(_as_cell, column.tolist())) for column in columns.values()]
    with atomic_write(path) as partial:
        partial.write_bytes(to_csv([list(columns), *zip(*cells, strict=True)]).encode())


def check_table(table: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
    """Return columns of one length."""
    if not hasattr(table, "items"):
        raise TypeError(
            f"table must map names to columns, got {type(table).__name__}. Of Lines, "
            "pass .table or .branch_table."
        )
    columns = {str(name): _as_column(column) for name, column in table.items()}
    shapes = {column.shape for column in columns.values() if column.ndim} or {(1,)}
    if len(shapes) > 1 or len(shape := shapes.pop()) > 1:
        sizes = ", ".join(f"{name} {each.shape}" for name, each in columns.items())
        raise ValueError(f"Each column must have one value per row, got {sizes}.")
    return {name: np.broadcast_to(column, shape) for name, column in columns.items()}


def _as_column(values: ArrayLike) -> NDArray[Any]:
    """Return an array of a type that the writers know, with masked numbers as NaN."""
    column = np.asarray(values)
    if column.dtype == np.float16:
        column = column.astype(np.float32)
    elif column.dtype == "datetime64[ns]":  # Python would make integers of these.
        column = column.astype("datetime64[us]")
    if np.ma.is_masked(values) and column.dtype.kind in "biuf":
        return np.where(np.ma.getmask(values), np.nan, column)
    return column


def _as_cell(value: Any) -> str | float:
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}")
    if isinstance(value, int):
        return int(value)
    return "" if value is None else str(value)

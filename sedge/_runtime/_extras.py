"""Importing the libraries that an optional extra installs."""

from importlib import import_module
from typing import Any

_PURPOSES = {
    "dask": "Working with Zarr or in chunks",
    "geo": "Reading or writing polygons and lines",
    "hdf5": "Reading or writing HDF5",
    "networks": "Detecting with a network",
    "train": "Fitting a network",
    "video": "Reading or writing video",
}


def import_extra(module: str, extra: str) -> Any:
    """Import a module, or say which of sedge's extras installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{_PURPOSES[extra]} needs {error.name}. Install it with: "
            f"pip install 'scikit-sedge[{extra}]'",
            name=error.name,
        ) from error

"""The libraries that only an extra installs."""

import importlib
from typing import Any

_EXTRAS = {
    "h5py": "hdf5",
    **dict.fromkeys(["zarr", "dask"], "dask"),
    **dict.fromkeys(["rasterio", "shapely", "pyogrio"], "geo"),
}


def import_optional(name: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        library = name.partition(".")[0]
        raise ImportError(
            f'This needs {library}: pip install "path/to/sedge[{_EXTRAS[library]}]"'
        ) from error

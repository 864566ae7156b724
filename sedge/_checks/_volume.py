"""A 3-D image, which a bare array cannot declare itself to be."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from sedge._checks._raster import BandRole, Exposure, Raster

# A longer last axis is far likelier to be the width of a (T, Z, H, W) recording.
_MAX_UNNAMED_BANDS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """A 3-D image, in which boundaries and objects connect across the slices.

    A bare array with three axes is always an (H, W, C) image, so wrap a volume in this.
    Its labels and maps are (Z, H, W). A recording is a list, with one `Volume` for each
    time point.

    Attributes
    ----------
    array : array of shape (Z, H, W) or (Z, H, W, C)
        The voxels. A Dask, Zarr or HDF5 array is left unread. The masked voxels of a
        masked array are missing, and so is NaN.
    spacing : (float, float, float), default=(1, 1, 1)
        The depth, height and width of a voxel.
    unit : str, optional
        That of `spacing`, such as "um".
    nodata, value_range, bit_depth, bands, exposure : optional
        What the values mean, as in `Raster`.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> sedge.Volume(np.zeros((8, 64, 64), np.uint8), spacing=(2, 0.5, 0.5))
    <Volume of shape (8, 64, 64), uint8, spacing (2, 0.5, 0.5)>
    """

    array: Any
    spacing: tuple[float, float, float] = (1, 1, 1)
    _: KW_ONLY
    unit: str | None = None
    nodata: float | None = None
    value_range: tuple[float, float] | None = None
    bit_depth: int | None = None
    bands: tuple[BandRole, ...] | None = None
    exposure: Exposure | None = None

    def __post_init__(self) -> None:
        if not isinstance(getattr(self.array, "dtype", None), np.dtype):
            object.__setattr__(self, "array", np.asarray(self.array))
        if self.dtype.kind not in "biuf":
            raise ValueError(
                f"Volume needs an array of numbers, got dtype {self.dtype}. Read a "
                "file with sedge.io.read_volume."
            )
        shape = self.shape
        if len(shape) not in (3, 4) or not all(size > 0 for size in shape):
            raise ValueError(
                "Volume needs an array of shape (Z, H, W) or (Z, H, W, C) with no "
                f"empty axis, got {shape}. Make one Volume for each time point."
            )
        if len(shape) == 4 and shape[3] > _MAX_UNNAMED_BANDS and self.bands is None:
            raise ValueError(
                f"An array of shape {shape} would be a volume with {shape[3]} bands. "
                "If the first axis is time, make one Volume for each time point. If "
                "another holds the bands, move it to the end. If this is right, name "
                f"them: bands=('data',) * {shape[3]}."
            )
        object.__setattr__(self, "spacing", _check_spacing(self.spacing))
        self._with_facts(np.zeros((1, 1, *shape[3:])))  # which checks them

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `array`."""
        return tuple(self.array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `array`."""
        return np.dtype(self.array.dtype)

    def replace(self, **facts: Any) -> Self:
        """Return a volume with some attributes changed, sharing the others."""
        return replace(self, **facts)

    def _with_facts(self, pixels: Any) -> Raster:
        """Return 2-D pixels from this volume as an image that declares the same."""
        return Raster(
            pixels,
            nodata=self.nodata,
            value_range=self.value_range,
            bit_depth=self.bit_depth,
            bands=self.bands,
            exposure=self.exposure,
        )

    def __repr__(self) -> str:
        spacing = ", ".join(f"{step:g}" for step in self.spacing)
        return f"<Volume of shape {self.shape}, {self.dtype}, spacing ({spacing})>"


def _check_spacing(spacing: Any) -> tuple[float, ...]:
    steps = np.asarray(spacing)
    is_numbers = steps.shape == (3,) and steps.dtype.kind in "iuf"
    if not (is_numbers and np.isfinite(steps).all() and (steps > 0).all()):
        raise ValueError(
            "spacing must be a voxel's depth, height and width, three numbers above 0, "
            f"got {spacing!r}."
        )
    return tuple(steps.astype(float).tolist())

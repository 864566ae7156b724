"""Pixels together with what their file, or their owner, declares about them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sedge._checks._images import BEYOND_MEASUREMENT
from sedge._checks._parameters import check_choice, check_number

BandRole = Literal["grey", "red", "green", "blue", "depth", "data", "alpha-or-data"]

# JPEG keeps a no-data value only in blocks that hold nothing else. Those on a gap's rim
# span up to 16 pixels, and their colour bleeds into one more.
_LOSSY_BLOCK, _LOSSY_REACH = 8, 17


class Exposure(NamedTuple):
    """What was measured of the brightness of an image, or of a whole file."""

    #: Robust ends of the values, in their stored units.
    darkest: float
    brightest: float
    #: Standard deviation of the noise, in the same units.
    noise: float
    #: The smallest difference between two values, such as 16 for 8 bits stored as 12.
    step: float
    #: Standard deviation of the means of small areas, which noise hardly moves.
    structure: float


class Georeference(NamedTuple):
    """Where an image lies on the earth."""

    #: x = a * column + b * row + c and y = d * column + e * row + f, as (a, ..., f),
    #: where (0, 0) is the outer corner of the first pixel. None for control points.
    transform: tuple[float, float, float, float, float, float] | None
    #: The GeoTIFF tags, as (code, type, count, value), to be written out unchanged.
    tags: tuple[tuple[int, int, int, Any], ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Raster:
    """An image with the facts that say what its values mean.

    Everything that takes an image takes a `Raster`. `sedge.io.read_raster` makes one
    from a file, and the writers pass its facts on to a result. Make your own to
    declare what a bare array cannot.

    Attributes
    ----------
    pixels : ndarray of shape (H, W) or (H, W, C)
        The values as they are stored.
    missing : bool ndarray of shape (H, W), optional
        Pixels that hold no measurement. They make no edges, and get label 0.
    is_cut_out : bool, default=False
        Whether `missing` is the transparent surround of an object. Those pixels then
        hold a plain backdrop and are not filled in, so the silhouette is an edge.
    nodata : float, optional
        A pixel is missing too if a band has this value, or is NaN. One band of a
        shadow or a highlight may reach any 8-bit value, also as widened to uint16 or
        to a float in [0, 1], so all bands must have such a value.
    is_lossy : bool, default=False
        Whether compression such as JPEG has changed the values. It spoils `nodata`
        along the rim of a gap, so the 17 pixels around one are then missing too.
    value_range : (float, float), optional
        The values that mean black and white. They replace any that sedge would
        measure.
    bit_depth : int, optional
        How many bits of each integer the sensor used, such as 12 in a uint16.
    bands : tuple of str, optional
        The role of each band: "grey", "red", "green", "blue", "depth", "data", or
        "alpha-or-data" for a band that a TIFF calls alpha, as tifffile and GDAL do
        with any fourth band.
    pixel_size : (float, float), optional
        The height and width of a pixel, in `unit`.
    unit : str, optional
        Such as "um" or "m".
    georeference : Georeference, optional
        The place of the image on the earth.
    exposure : Exposure, optional
        For a page of a stack, that of the whole file, so that all its pages are
        levelled alike.

    Examples
    --------
    >>> import numpy as np
    >>> import sedge
    >>> heights = np.array([[-9999, 210], [205, 208]], np.int16)
    >>> sedge.Raster(heights, nodata=-9999).find_missing()
    array([[ True, False],
           [False, False]])
    """

    pixels: NDArray[Any]
    _: KW_ONLY
    missing: NDArray[np.bool_] | None = None
    is_cut_out: bool = False
    nodata: float | None = None
    is_lossy: bool = False
    value_range: tuple[float, float] | None = None
    bit_depth: int | None = None
    bands: tuple[BandRole, ...] | None = None
    pixel_size: tuple[float, float] | None = None
    unit: str | None = None
    georeference: Georeference | None = None
    exposure: Exposure | None = None

    def __post_init__(self) -> None:
        if self.missing is not None:
            shape = np.shape(self.pixels)[:2]
            if np.shape(self.missing) != shape:
                raise ValueError(
                    f"missing must have the image's height and width, {shape}, got "
                    f"{np.shape(self.missing)}."
                )
        if self.bit_depth is not None:
            check_number(self.bit_depth, "bit_depth", integer=True, above=0, at_most=64)
        # Lists and arrays, such as np.percentile gives, become tuples to be compared.
        if self.value_range is not None:
            object.__setattr__(self, "value_range", _check_range(self.value_range))
        if self.bands is not None:
            n_bands = np.shape(self.pixels)[2] if np.ndim(self.pixels) == 3 else 1
            if len(self.bands) != n_bands:
                raise ValueError(
                    f"bands must name a role for each of the {n_bands} bands, got "
                    f"{self.bands!r}."
                )
            for role in self.bands:
                check_choice(role, "Each of bands", get_args(BandRole))
            object.__setattr__(self, "bands", tuple(self.bands))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `pixels`."""
        return self.pixels.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `pixels`."""
        return self.pixels.dtype

    @property
    def ndim(self) -> int:
        """The number of axes of `pixels`."""
        return self.pixels.ndim

    def replace(self, **facts: Any) -> Self:
        """Return a raster with some attributes changed, sharing the others."""
        if not facts.keys() <= vars(self).keys():
            return type(self)(**vars(self) | facts)  # which names the unknown one
        changed = object.__new__(type(self))  # in a third of the time of __init__
        vars(changed).update(vars(self), **facts)
        changed.__post_init__()
        return changed

    def find_missing(self) -> NDArray[np.bool_] | None:
        """Mark the pixels that are masked, no-data or NaN; None if there are none."""
        if self.missing is None and self.nodata is None and self.dtype.kind != "f":
            return None
        pixels = np.atleast_3d(self.pixels)
        marks = [] if self.missing is None else [np.asarray(self.missing, bool)]
        if self.nodata is not None:
            is_nodata = find_nodata(pixels, self.nodata)
            marks.append(_with_lossy_rim(is_nodata) if self.is_lossy else is_nodata)
        if pixels.dtype.kind == "f" and np.isnan(pixels.min()):
            marks.append(np.isnan(pixels).any(axis=2))
        missing = np.logical_or.reduce(marks) if marks else None
        return missing if missing is not None and missing.any() else None

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        return (np.array if copy else np.asarray)(self.pixels, dtype)

    def __repr__(self) -> str:
        return f"<Raster of shape {self.shape}, {self.dtype}>"


def _with_lossy_rim(is_nodata: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Widen the gaps that hold a whole block, but not a shadow's scattered pixels."""
    from scipy.ndimage import binary_propagation, maximum_filter, minimum_filter

    # Odd sides, so that each window has a centre.
    centres = minimum_filter(is_nodata, _LOSSY_BLOCK - 1)
    rim = maximum_filter(centres, _LOSSY_BLOCK - 1 + 2 * _LOSSY_REACH)
    # Where a gap tapers to less than a block, only scattered pixels keep the value.
    tips = binary_propagation(centres, mask=maximum_filter(is_nodata, _LOSSY_BLOCK + 1))
    return np.asarray(is_nodata | rim | tips)


def find_nodata(pixels: NDArray[Any], nodata: float) -> NDArray[np.bool_]:
    """Mark the pixels of an (H, W, C) array that a no-data value leaves out.

    One band is enough, unless a shadow or a highlight could reach the value.
    """
    over_bands = np.all if _may_be_a_byte(nodata, pixels.dtype) else np.any
    return np.asarray(over_bands(match_nodata(pixels, nodata), axis=2))


def _may_be_a_byte(value: float, dtype: np.dtype[Any]) -> bool:
    if dtype == np.uint16:
        return value % 257 == 0
    return dtype.itemsize == 1 or 0 <= value <= 1


def _check_range(value_range: Any) -> tuple[float, float]:
    ends = np.asarray(value_range)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf":
        raise ValueError(
            f"value_range must be two numbers, as in (0, 4095), got {value_range!r}."
        )
    black, white = ends.tolist()
    if not -np.inf < black < white < np.inf:
        raise ValueError(
            f"The range needs black below white, got {black:g} and {white:g}."
        )
    return black, white


def match_nodata(pixels: NDArray[Any], nodata: float) -> NDArray[np.bool_]:
    """Mark the values that are ``nodata``, as closely as their dtype can hold it."""
    if pixels.dtype.kind != "f":
        return np.equal(pixels, nodata)
    if np.isnan(nodata):
        return np.isnan(pixels)
    with np.errstate(over="ignore"):
        if abs(nodata) < BEYOND_MEASUREMENT:
            return np.equal(pixels, pixels.dtype.type(nodata))
        bound = pixels.dtype.type(BEYOND_MEASUREMENT)
    return pixels >= bound if nodata > 0 else pixels <= -bound

"""Read photographs and measurements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._checks._parameters import check_choice
from sedge._checks._raster import Raster, match_nodata
from sedge._checks._transparency import apply_alpha, is_drawn_in_alpha
from sedge.io._formats import MAX_PIXELS, ImageFile, Source, open_image
from sedge.io._picture import Picture, turn_upright
from sedge.io._stack_exposure import stack_exposure

Alpha = Literal["transparency", "data"] | None
Page = TypeVar("Page")


def read_raster(
    path: Source,
    *,
    page: int | None = None,
    background: float | None = None,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Raster:
    """Read one image together with all that its file declares about it.

    Detectors take the result as they take an array, and then know which pixels are
    missing and what each band is. The writers take it as ``like``.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes.
    page : int, optional
        Which page of a stack to read, counted from 0. Without it a stack is refused.
    background : float, optional
        The grey that shows through transparent pixels, from 0 (black) to 1 (white).
        By default they are missing, and the silhouette of a cut-out is an edge.
    alpha : {"transparency", "data"}, optional
        What a band that the file calls alpha holds. By default it is transparency,
        except in TIFF and JPEG 2000, whose writers call any fourth band alpha. There,
        unless it is opaque, it is kept as a last band of role "alpha-or-data".
    axes, variable : str, optional
        As for `read_image`.
    max_pixels : int or None, default=250_000_000
        As for `read_image`.

    Returns
    -------
    Raster

    See Also
    --------
    read_image : Read the pixels alone.
    read_rasters : Read every page of a stack.

    Examples
    --------
    >>> import io, numpy as np, sedge, tifffile
    >>> file = io.BytesIO()
    >>> heights = np.array([[-9999, 210], [205, 208]], np.int16)
    >>> tifffile.imwrite(file, heights, extratags=[(42113, "s", 0, "-9999")])
    >>> sedge.io.read_raster(file).missing
    array([[ True, False],
           [False, False]])
    """
    with open_image(path, max_pixels, axes=axes, variable=variable) as file:
        return _obeying(alpha, file, read_raster_page(file, page, background, alpha))


def read_rasters(
    path: Source,
    *,
    background: float | None = None,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Iterator[Raster]:
    """Read the pages of a stack one at a time, each with what the file declares.

    Each page carries the `Raster.exposure` of the whole file, so that detectors level
    them all alike. Measuring it takes a first pass over the pages.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes. A plain image has one page.
    background, alpha, axes, variable, max_pixels
        As for `read_raster`.

    Yields
    ------
    Raster
    """
    return each_page(
        open_image(path, max_pixels, axes=axes, variable=variable),
        lambda file, page: _obeying(
            alpha, file, read_raster_page(file, page, background, alpha)
        ),
    )


def read_image(
    path: Source,
    *,
    page: int | None = None,
    background: float | None = None,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> NDArray[Any]:
    """Read the pixels of one image, upright and at their full bit depth.

    Palettes and CMYK become RGB, EXIF rotation is applied, and the channels of a
    microscope's TIFF become bands. Missing floats become NaN. To know which other
    pixels are missing, or where the image lies, use `read_raster`.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A PNG, JPEG, TIFF, BMP, GIF, PNM, WebP, AVIF, HEIC, JPEG 2000, .npy, .mat or
        HDF5 file, or a Zarr folder. HEIC needs the extra ``heic``, HDF5 ``hdf5`` and
        Zarr ``dask``.
    page : int, optional
        Which page of a stack to read, counted from 0. Without it a stack is refused.
    background : float, optional
        The grey that shows through transparent pixels, from 0 (black) to 1 (white).
        By default they keep their stored colour, unless the whole picture is drawn
        in transparency alone.
    alpha : {"transparency", "data"}, optional
        What a band that the file calls alpha holds. Transparency is left out, and
        data is kept as the last band. By default it is transparency, but a TIFF or
        JPEG 2000 in which it looks like a measurement is refused.
    axes : str, optional
        A letter for each axis of the stored array, in place of what the file or
        convention says: Y rows, X columns, C bands, Z slices, T time, Q any other.
        "CYX" is one image with its bands first, and "ZYX" a stack.
    variable : str, optional
        Which array of a .mat, HDF5 or Zarr file to read, if it holds several.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded. Every four bands count as
        one pixel. None lifts the limit.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, C)
        In the file's own dtype, and uint8 for fewer than 8 bits.

    See Also
    --------
    read_raster : Read an image with what its file declares about it.
    read_pages : Read every page of a stack.
    """
    with open_image(path, max_pixels, axes=axes, variable=variable) as file:
        return read_page(file, page, background, alpha)


def read_pages(
    path: Source,
    *,
    background: float | None = None,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Iterator[NDArray[Any]]:
    """Read the pixels of a stack one page at a time.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes. A plain image has one page.
    background, alpha, axes, variable, max_pixels
        As for `read_image`.

    Yields
    ------
    ndarray of shape (H, W) or (H, W, C)
    """
    return each_page(
        open_image(path, max_pixels, axes=axes, variable=variable),
        lambda file, page: read_page(file, page, background, alpha),
    )


def each_page(
    opening: AbstractContextManager[ImageFile], read: Callable[[ImageFile, int], Page]
) -> Iterator[Page]:
    """Yield every page of a file, which is closed before the last is handed over."""
    with opening as file:
        for page in range(file.n_pages - 1):
            yield read(file, page)
        last = read(file, file.n_pages - 1)
    del file  # the decoder may hold a second copy of the pixels
    yield last


def read_raster_page(
    file: ImageFile,
    page: int | None,
    background: float | None = None,
    alpha: Alpha = None,
) -> Raster:
    """Read one page of an open file with its declared facts."""
    raster = read_declared(file, page, background, alpha)
    if file.n_pages == 1:
        return raster
    exposures = stack_exposure(
        file,
        lambda other: read_declared(file, other, background, alpha),
        options=(background, alpha),
    )
    return raster.replace(exposure=exposures.get(raster.dtype))


def read_declared(
    file: ImageFile, page: int | None, background: float | None, alpha: Alpha
) -> Raster:
    """Read one page with its declared facts, but not the exposure of its stack."""
    picture = _decode(file, page, background, alpha)
    raster = _without_alpha(picture, file)
    if picture.alpha is None:
        return _upright(raster, file)
    if alpha == "data":
        raster = _append_band(raster, picture.alpha, "data")
    elif picture.alpha_may_be_data:
        raster = _append_band(raster, picture.alpha, "alpha-or-data")
    else:
        raster = apply_alpha(raster, picture.alpha, background)
    return _upright(raster, file)


def read_page(
    file: ImageFile,
    page: int | None,
    background: float | None = None,
    alpha: Alpha = None,
) -> NDArray[Any]:
    """Read the pixels of one page of an open file."""
    picture = _decode(file, page, background, alpha)
    raster = _without_alpha(picture, file)
    if picture.alpha is None:
        return _obeying(alpha, file, _upright(raster, file)).pixels
    if alpha == "data":
        raster = _append_band(raster, picture.alpha, "data")
    elif picture.alpha_may_be_data and not _looks_like_a_mask(picture.alpha):
        raise ValueError(
            f"{file.path} calls its last band alpha, as tifffile and GDAL do with any "
            "fourth band, but it looks like a measurement. Pass alpha='data' (--alpha "
            "data) to keep it, or alpha='transparency' to leave it out."
        )
    elif background is not None or is_drawn_in_alpha(raster.pixels):
        raster = apply_alpha(raster, picture.alpha, background)
    return _upright(raster, file).pixels


def check_alpha(alpha: Alpha, parts: Sequence[Raster], path: object) -> None:
    """Refuse an `alpha` that had no effect on any of the files of one image."""
    n_bands = [np.atleast_3d(part.pixels).shape[2] for part in parts]
    roles = {role for part in parts for role in part.bands or ()}
    if alpha == "data" and "data" not in roles and set(n_bands) <= {1, 3}:
        raise ValueError(
            f"{path} has no alpha to be used as a band. Leave out alpha (--alpha)."
        )


def _obeying(alpha: Alpha, file: ImageFile, raster: Raster) -> Raster:
    check_alpha(alpha, [raster], file.path)
    return raster


def _decode(
    file: ImageFile, page: int | None, background: float | None, alpha: Alpha
) -> Picture:
    """Decode a page, and settle what the options say about its alpha."""
    check_choice(alpha, "alpha", (None, "transparency", "data"))
    if background is not None and not 0 <= background <= 1:
        raise ValueError(
            f"background must be from 0 (black) to 1 (white), got {background!r}."
        )
    if background is not None and alpha == "data":
        raise ValueError(
            "background shows through transparency, but alpha='data' says that there "
            "is none. Pass one of the two."
        )
    picture = file.read(page)
    if picture.alpha is None or not picture.alpha_may_be_data:
        return picture
    is_settled = alpha is not None or background is not None
    is_opaque = picture.alpha.min() == full_scale(picture.alpha.dtype)
    return replace(picture, alpha_may_be_data=not (is_settled or is_opaque))


def _without_alpha(picture: Picture, file: ImageFile) -> Raster:
    """Make a raster of a picture's colours, in their stored orientation."""
    colours, missing = picture.colours(), picture.missing
    # The no-data value applies to stored values, which a palette or scaling replaces.
    nodata = picture.nodata if colours is picture.pixels else None
    if missing is not None and not missing.any():
        missing = None
    if colours.dtype == bool:
        colours, nodata = colours * np.uint8(255), None
    elif colours.dtype.kind == "f" and missing is not None:
        # Where only some bands lack a value, the others keep theirs.
        lacking = np.isnan(colours) | match_nodata(
            colours, np.nan if nodata is None else nodata
        )
        lacking[missing & ~lacking.any(axis=2)] = True
        colours[lacking & missing[..., None]] = np.nan
    is_narrow = picture.max_value is not None and colours.itemsize > 1
    calibration = file.decoder.calibration
    raster = Raster(
        colours[..., 0] if colours.shape[2] == 1 else colours,
        missing=missing,
        nodata=nodata,
        is_lossy=picture.is_lossy,
        bit_depth=(picture.max_value or 0).bit_length() if is_narrow else None,
        bands=picture.roles(colours.shape[2]),
        pixel_size=calibration.pixel_size,
        unit=calibration.unit,
        georeference=calibration.georeference,
    )
    return raster.replace(missing=raster.find_missing()) if raster.is_lossy else raster


def _append_band(
    raster: Raster, band: NDArray[Any], role: Literal["data", "alpha-or-data"]
) -> Raster:
    roles = raster.bands or ("data",) * raster.shape[2]
    return raster.replace(
        pixels=np.dstack([raster.pixels, band]),
        bands=(*roles, role),
        bit_depth=None,
    )


def _looks_like_a_mask(alpha: NDArray[Any]) -> bool:
    """Tell whether most of what shows is fully opaque, as in any cut-out."""
    if alpha.min() == alpha.max():  # nothing is lost with it
        return True
    n_opaque = np.count_nonzero(alpha == full_scale(alpha.dtype))
    return bool(2 * n_opaque > np.count_nonzero(alpha))


def _upright(raster: Raster, file: ImageFile) -> Raster:
    raster = turn_upright(raster, file.orientation)
    missing = raster.missing
    return raster.replace(
        pixels=np.ascontiguousarray(raster.pixels),
        missing=None if missing is None else np.ascontiguousarray(missing),
    )

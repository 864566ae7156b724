"""Write images, maps and labels, whole or not at all."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._declared import declared_missing, from_tensor
from sedge._checks._images import check_values, full_scale
from sedge._checks._parameters import check_choice
from sedge._checks._raster import Raster
from sedge._storage._atomic import PathLike
from sedge._storage._atomic import atomic_write as atomic_write
from sedge.io._encoders import TIFF_SUFFIXES, write_array, write_tiff
from sedge.io._header import Header

#: The extensions of the formats that keep every value, as labels need.
LOSSLESS_SUFFIXES = (".png", *TIFF_SUFFIXES, ".npy", ".mat")
#: The extensions of all formats that can be written.
OUTPUT_SUFFIXES = (*LOSSLESS_SUFFIXES, ".jpg", ".jpeg", ".bmp")

_ANY_DTYPE_SUFFIXES = (*TIFF_SUFFIXES, ".npy", ".mat")
_MOST_BITS = {".png": 16} | dict.fromkeys(_ANY_DTYPE_SUFFIXES, 32)
_DTYPE_OF_BITS = {8: np.uint8, 16: np.uint16, 32: np.float32}
# A strip of this many float32 values stays in the processor's cache.
_VALUES_PER_STRIP = 2**18

Like = Raster | Header | None


def write_image(path: PathLike, image: ArrayLike, *, like: Like = None) -> None:
    """Write an image in the format that its extension names.

    Parameters
    ----------
    path : str or path-like
        .tif, .npy and .mat hold any dtype and any number of bands. .png holds
        grey or RGB in 8 or 16 bits, and .jpg and .bmp in 8 bits.
    image : array-like of shape (H, W) or (H, W, C)
        Where the format has no floats, they must lie in [0, 1] and become 8 bits.
        Missing or masked pixels get a no-data value, which a TIFF declares.
    like : Raster or Header, optional
        The source, whose geometry the file gets. TIFF holds all of it; PNG, JPEG and
        BMP hold the pixel size but no georeference.
        An image that is a `Raster` is its own source, and a TIFF keeps its `nodata`.
    """
    suffix = check_suffix(path, OUTPUT_SUFFIXES)
    pixels = _check_image(image, "image")
    pixels, nodata = _mark_missing(pixels, image, suffix)
    if isinstance(image, Raster):
        like = like or image
    if suffix not in _ANY_DTYPE_SUFFIXES:
        if pixels.dtype.kind == "f":
            pixels = quantise(pixels, 8, "image")
        dtypes = (np.uint8, np.uint16) if suffix == ".png" else (np.uint8,)
        if pixels.dtype not in dtypes or pixels.shape[2:] not in ((), (3,)):
            raise ValueError(
                f"Cannot write {path}: {suffix} does not hold {pixels.dtype} of shape "
                f"{pixels.shape} without loss. Use .tif or .npy."
            )
    write_array(path, pixels, "image", as_one_page(like, pixels.shape), nodata)


def write_edge_map(
    path: PathLike, edges: ArrayLike, *, bits: int | None = None, like: Like = None
) -> None:
    """Write a map of edge strengths, with 1 as white.

    Parameters
    ----------
    path : str or path-like
        A .png, .tif, .npy, .mat, .jpg or .bmp file.
    edges : array-like of shape (H, W)
        Floats in [0, 1], booleans, uint8 or uint16.
    bits : {8, 16, 32}, optional
        32 means float. By default .tif, .npy and .mat get 32, and the others 8.
    like : Raster or Header, optional
        As for `write_image`.
    """
    bits = choose_bits(check_suffix(path, OUTPUT_SUFFIXES), bits)
    strengths = check_array(edges, "edges", (2,))
    if (missing := declared_missing(edges)) is not None:
        strengths = np.where(missing, strengths.dtype.type(0), strengths)
    pixels = quantise(strengths, bits, "edges")
    write_array(path, pixels, "edges", as_one_page(like, pixels.shape))


def write_labels(path: PathLike, labels: ArrayLike, *, like: Like = None) -> None:
    """Write a label map in the smallest unsigned dtype that holds every label.

    Parameters
    ----------
    path : str or path-like
        A .png (for labels up to 65,535), .tif, .npy or .mat file.
    labels : int array-like of shape (H, W)
        Labels from 0 up. Masked pixels are kept apart as by `write_image`.
    like : Raster or Header, optional
        As for `write_image`.
    """
    suffix = check_suffix(path, LOSSLESS_SUFFIXES)
    array = check_array(labels, "labels", (2,))
    array, nodata = _mark_missing(array, labels, suffix)
    if array.dtype.kind == "f" or array.min() < 0:
        raise ValueError(
            f"labels must be integers from 0 up, got {array.dtype} from {array.min()}."
        )
    highest = int(array.max())
    if suffix == ".png" and highest > np.iinfo(np.uint16).max:
        raise ValueError(
            f"Cannot write {path}: PNG holds labels up to 65,535, and these reach "
            f"{highest:,}. Use .tif or .npy."
        )
    array = array.astype(np.min_scalar_type(highest), copy=False)
    write_array(path, array, "labels", as_one_page(like, array.shape), nodata)


def write_ucm(path: PathLike, ucm: ArrayLike, *, like: Like = None) -> None:
    """Write an ultrametric contour map in Berkeley's layout.

    Parameters
    ----------
    path : str or path-like
        A .mat file gets the variable ``ucm2``, as Berkeley's tools expect. .npy and
        .tif also keep the levels exactly, and .png rounds them to 16 bits.
    ucm : float array-like of shape (2H + 1, 2W + 1)
        The hierarchy.
    like : Raster or Header, optional
        The image, whose geometry the file gets for a grid that is twice as fine.
    """
    suffix = check_suffix(path, LOSSLESS_SUFFIXES)
    array = check_array(ucm, "ucm", (2,))
    if array.dtype.kind != "f" or not (array.shape[0] % 2 and array.shape[1] % 2):
        raise ValueError(
            f"ucm must be floats of shape (2H+1, 2W+1), got {array.dtype} of shape "
            f"{array.shape}."
        )
    if suffix == ".png":
        array = quantise(array, 16, "ucm")
    elif suffix == ".mat":
        array = array.astype(np.float64)
    header = as_one_page(like, (array.shape[0] // 2, array.shape[1] // 2))
    write_array(path, array, "ucm2", header and _on_doubled_grid(header))


def write_pages(
    path: PathLike,
    pages: Iterable[ArrayLike],
    *,
    n_pages: int | None = None,
    bits: int | None = None,
    like: Like = None,
) -> None:
    """Write a stack as a multi-page TIFF, holding one page in memory at a time.

    Parameters
    ----------
    path : str or path-like
        A .tif file.
    pages : iterable of array-like of shape (H, W) or (H, W, C)
        Each is stored in its own dtype. If the first is a `Raster`, the file declares
        its no-data value.
    n_pages : int, optional
        How many pages a generator will yield. A stack that is known to fit in 4 GB
        is written as classic TIFF, which more programs read than BigTIFF.
    bits : {8, 16, 32}, optional
        Take the pages for edge maps, and convert them as `write_edge_map` does.
    like : Header or Raster, optional
        The source. From a `Header`, the stack gets the number of pages, the axes and
        their spacing, as an ImageJ hyperstack or an OME-TIFF. Its pages must then
        have one dtype. A `Raster` gives only the geometry of each page.
    """
    check_output(path, suffixes=TIFF_SUFFIXES, bits=bits)
    if isinstance(pages, Collection):
        n_pages = len(pages)
    if isinstance(like, Header):
        n_pages = like.n_pages
    elif like is not None:
        if n_pages is None:
            raise ValueError("With a Raster as like, pass n_pages or a list of pages.")
        like = as_one_page(like, like.shape)
        assert like is not None
        like = replace(
            like, shapes=like.shapes * n_pages, stack_axes="Q", stack_shape=(n_pages,)
        )
    rest = iter(pages)
    first = list(islice(rest, 1))
    nodata = None
    if first and isinstance(first[0], Raster) and bits is None:
        nodata = first[0].nodata
    checked = _check_pages(chain(first, rest), bits, like, nodata)
    write_tiff(path, checked, n_pages, like, nodata)


def check_output(
    path: PathLike,
    *,
    suffixes: Collection[str] = OUTPUT_SUFFIXES,
    bits: int | None = None,
) -> int:
    """Refuse, before any work is spent, a name whose format cannot hold a result.

    Parameters
    ----------
    path : str or path-like
        The file to be written.
    suffixes : collection of str, default=OUTPUT_SUFFIXES
        The extensions that are allowed, such as `LOSSLESS_SUFFIXES` for labels.
    bits : {8, 16, 32}, optional
        The bit depth that is wanted of an edge map.

    Returns
    -------
    int
        The bit depth that `write_edge_map` would give the file.
    """
    return choose_bits(check_suffix(path, suffixes), bits)


def check_suffix(path: PathLike, suffixes: Collection[str]) -> str:
    """Return a path's extension in lower case, if it is one of `suffixes`."""
    if isinstance(path, np.ndarray):
        raise TypeError("The path comes first, and the array second.")
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise ValueError(
            f"Cannot write {path}: its extension must be one of {', '.join(suffixes)}."
        )
    return suffix


def choose_bits(suffix: str, bits: int | None) -> int:
    """Return the bit depth of an edge map, if the format holds it."""
    most = _MOST_BITS.get(suffix, 8)
    if bits is None:
        return 32 if most == 32 else 8
    if check_choice(bits, "bits", _DTYPE_OF_BITS) > most:
        raise ValueError(f"{suffix} holds at most {most} bits; for {bits}, use .tif.")
    return bits


def quantise(values: NDArray[Any], bits: int, name: str) -> NDArray[Any]:
    """Convert shades to uint8, uint16 or float32, rounding to the nearest."""
    dtype = np.dtype(_DTYPE_OF_BITS[bits])
    if values.dtype.kind not in "bf" and values.dtype not in (np.uint8, np.uint16):
        raise ValueError(
            f"{name} must be floats in [0, 1], booleans, uint8 or uint16, got "
            f"{values.dtype}."
        )
    check_values(values, name)
    if values.dtype == dtype:
        return values
    white = 1 if values.dtype == bool else full_scale(values.dtype)
    scale = full_scale(dtype) / white
    result = np.empty(values.shape, dtype)
    n_rows = max(1, _VALUES_PER_STRIP // values[0].size)
    for top in range(0, len(values), n_rows):
        rows = np.multiply(values[top : top + n_rows], scale, dtype=np.float32)
        if bits > 8:  # in 8 bits, rounding absorbs the slack that `check_values` allows
            rows.clip(0, full_scale(dtype), out=rows)
        result[top : top + n_rows] = rows if bits == 32 else np.rint(rows, out=rows)
    return result


def check_array(values: ArrayLike, name: str, ndims: tuple[int, ...]) -> NDArray[Any]:
    """Return numbers with one of these numbers of axes, in native byte order."""
    array = np.asarray(from_tensor(values))
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind not in "biuf" or array.ndim not in ndims or not array.size:
        shapes = "(H, W) or (H, W, C)" if 3 in ndims else "(H, W)"
        raise ValueError(
            f"{name} must be numbers of shape {shapes}, got {array.dtype} of shape "
            f"{array.shape}."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _check_image(values: ArrayLike, name: str) -> NDArray[Any]:
    array = check_array(values, name, (2, 3))
    return array * np.uint8(255) if array.dtype == bool else array


def _mark_missing(
    pixels: NDArray[Any], source: object, suffix: str
) -> tuple[NDArray[Any], float | None]:
    """Give the source's missing pixels a value of their own, and return it too."""
    nodata = source.nodata if isinstance(source, Raster) else None
    missing = declared_missing(source)
    # A cut-out's surround is a backdrop, which is meant to be seen.
    if missing is None or (isinstance(source, Raster) and source.is_cut_out):
        return pixels, nodata
    if nodata is None:
        nodata = _choose_nodata(pixels, missing, suffix)
    return _fill(pixels, missing, nodata), nodata


def _choose_nodata(
    pixels: NDArray[Any], missing: NDArray[np.bool_], suffix: str
) -> float:
    """Find a value that no known pixel has, if the format can tell what it means."""
    if pixels.dtype.kind == "f" and suffix in _ANY_DTYPE_SUFFIXES:
        return np.nan
    hidden, known = pixels[missing], pixels[~missing]
    if hidden.min() == hidden.max() and hidden.min() not in known:
        return float(hidden.min())
    if suffix in TIFF_SUFFIXES and pixels.dtype.kind in "iu":
        for value in (int(known.max(initial=0)) + 1, 0):
            if value <= np.iinfo(pixels.dtype).max and value not in known:
                return value
    raise ValueError(
        f"The missing pixels could not be told from the others in this {suffix} file. "
        "Write a TIFF with a dtype that has a value to spare, or choose their value, "
        "as by array.filled(255) or raster.replace(nodata=0)."
    )


def _page_nodata(page: NDArray[Any], declared: float | None) -> float:
    if declared is None and page.dtype.kind != "f":
        raise ValueError(
            "A page has missing pixels, but the stack has no value for them. Make the "
            "first page a sedge.Raster(pixels, nodata=value)."
        )
    return np.nan if declared is None else declared


def _fill(
    pixels: NDArray[Any], missing: NDArray[np.bool_], value: float
) -> NDArray[Any]:
    """Set missing pixels, but for those that already show it in some of their bands."""
    is_marked = Raster(pixels, nodata=value).find_missing()
    filled = pixels.copy()
    filled[missing if is_marked is None else missing & ~is_marked] = value
    return filled


def _check_pages(
    pages: Iterable[ArrayLike],
    bits: int | None,
    like: Header | None,
    nodata: float | None,
) -> Iterator[NDArray[Any]]:
    """Yield the pages as they are to be stored, if they match their source's."""
    count = 0
    for count, page in enumerate(pages, 1):
        array = _check_image(page, "each page")
        if (missing := declared_missing(page)) is not None:
            array = _fill(array, missing, 0 if bits else _page_nodata(array, nodata))
        if like is not None:
            if count > like.n_pages:
                raise ValueError(
                    f"There are more pages than the {like.n_pages} of like."
                )
            _check_size(array.shape, like.shapes[count - 1])
        yield array if bits is None else quantise(array, bits, "each page")
    if like is not None and count < like.n_pages:
        raise ValueError(f"There are {count} pages, but like has {like.n_pages}.")


def as_one_page(like: Like, shape: tuple[int, ...]) -> Header | None:
    """Return the header of a single image with the geometry of its source."""
    if like is None:
        return None
    if not isinstance(like, Raster | Header):
        raise TypeError(
            "like must be a Raster or a Header, as from read_raster or read_header; "
            f"got {type(like).__name__}."
        )
    _check_size(shape, like.shape)
    return Header(
        ((shape[0], shape[1]),),
        1,
        "pixels",
        pixel_size=like.pixel_size,
        unit=like.unit,
        georeference=like.georeference,
        is_ome=isinstance(like, Header) and like.is_ome,
    )


def _check_size(shape: tuple[int, ...], source_shape: tuple[int, ...]) -> None:
    if shape[:2] != source_shape[:2]:
        raise ValueError(
            f"The result has {shape[0]} x {shape[1]} pixels and like has "
            f"{source_shape[0]} x {source_shape[1]}, so its geometry does not apply."
        )


def _on_doubled_grid(header: Header) -> Header:
    """Halve the pixels, so that the odd rows and columns lie on the image's centres."""
    size, place = header.pixel_size, header.georeference
    if place is not None and place.transform is not None:
        a, b, c, d, e, f = place.transform
        corner_x, corner_y = c - (a + b) / 4, f - (d + e) / 4
        transform = a / 2, b / 2, corner_x, d / 2, e / 2, corner_y
        place = place._replace(transform=transform)
    else:
        place = None  # control points refer to the image's own grid
    return replace(
        header, pixel_size=size and (size[0] / 2, size[1] / 2), georeference=place
    )

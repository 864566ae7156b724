"""Write images, maps and labels, whole or not at all."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._images import check_values, full_scale
from sedge._checks._parameters import check_choice
from sedge._storage._atomic import PathLike, atomic_write

TIFF_SUFFIXES = (".tif", ".tiff")
EXACT_SUFFIXES = (".png", *TIFF_SUFFIXES, ".npy", ".mat")
IMAGE_SUFFIXES = (*EXACT_SUFFIXES, ".jpg", ".jpeg", ".bmp")

_DTYPE_OF_BITS = {8: np.uint8, 16: np.uint16, 32: np.float32}
_CLASSIC_TIFF_BYTES = 2**32 - 2**28
_VALUES_AT_A_TIME = 2**18


def write_image(path: PathLike, image: ArrayLike) -> None:
    """Write an image in the format that its extension names.

    Parameters
    ----------
    path : str or path-like
        .tif, .npy and .mat hold any dtype and any number of bands. .png holds
        grey or RGB in 8 or 16 bits, and .jpg and .bmp in 8 bits.
    image : array-like of shape (H, W) or (H, W, C)
        Where the format has no floats, they must lie in [0, 1] and become 8 bits.
    """
    suffix = check_suffix(path, IMAGE_SUFFIXES)
    pixels = _check_array(image, "image", (2, 3))
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if suffix not in (*TIFF_SUFFIXES, ".npy", ".mat"):
        if pixels.dtype.kind == "f":
            pixels = quantise(pixels, 8, "image")
        dtypes = (np.uint8, np.uint16) if suffix == ".png" else (np.uint8,)
        if pixels.dtype not in dtypes or pixels.shape[2:] not in ((), (3,)):
            raise ValueError(
                f"Cannot write {path}: {suffix} does not hold {pixels.dtype} of shape "
                f"{pixels.shape} without loss. Use .tif or .npy."
            )
    _write_array(path, pixels, "image")


def write_edge_map(
    path: PathLike, edges: ArrayLike, *, bits: int | None = None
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
    """
    bits = choose_bits(check_suffix(path, IMAGE_SUFFIXES), bits)
    pixels = quantise(_check_array(edges, "edges", (2,)), bits, "edges")
    _write_array(path, pixels, "edges")


def write_labels(path: PathLike, labels: ArrayLike) -> None:
    """Write a label map in the smallest unsigned dtype that holds every label.

    Parameters
    ----------
    path : str or path-like
        A .png (for labels up to 65,535), .tif, .npy or .mat file.
    labels : int array-like of shape (H, W)
        Labels from 0 up.
    """
    suffix = check_suffix(path, EXACT_SUFFIXES)
    array = _check_array(labels, "labels", (2,))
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
    _write_array(path, array.astype(np.min_scalar_type(highest)), "labels")


def write_ucm(path: PathLike, ucm: ArrayLike) -> None:
    """Write an ultrametric contour map in Berkeley's layout.

    Parameters
    ----------
    path : str or path-like
        A .mat file gets the variable ``ucm2``, as Berkeley's tools expect. .npy and
        .tif also keep the levels exactly, and .png rounds them to 16 bits.
    ucm : float array-like of shape (2H + 1, 2W + 1)
        The hierarchy.
    """
    suffix = check_suffix(path, EXACT_SUFFIXES)
    array = _check_array(ucm, "ucm", (2,))
    if array.dtype.kind != "f" or not (array.shape[0] % 2 and array.shape[1] % 2):
        raise ValueError(
            f"ucm must be floats of shape (2H+1, 2W+1), got {array.dtype} of shape "
            f"{array.shape}."
        )
    if suffix == ".png":
        array = quantise(array, 16, "ucm")
    _write_array(path, array.astype(np.float64) if suffix == ".mat" else array, "ucm2")


def write_pages(
    path: PathLike, pages: Iterable[ArrayLike], *, n_pages: int | None = None
) -> None:
    """Write a stack as a multi-page TIFF, holding one page in memory at a time.

    Parameters
    ----------
    path : str or path-like
        A .tif file.
    pages : iterable of array-like of shape (H, W) or (H, W, C)
        Each is stored in its own dtype.
    n_pages : int, optional
        How many pages a generator will yield. A stack that is known to fit in 4 GB
        is written as classic TIFF, which more programs read than BigTIFF.
    """
    check_suffix(path, TIFF_SUFFIXES)
    n_pages = len(pages) if isinstance(pages, Collection) else n_pages
    with atomic_write(path) as partial:
        arrays = (_check_array(page, "each page", (2, 3)) for page in pages)
        _write_tiff(partial, arrays, n_pages)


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
    most = 16 if suffix == ".png" else 32 if suffix in EXACT_SUFFIXES else 8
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
    scale = full_scale(dtype) / (
        1 if values.dtype == bool else full_scale(values.dtype)
    )
    result = np.empty(values.shape, dtype)
    n_rows = max(1, _VALUES_AT_A_TIME // values[0].size)
    for top in range(0, len(values), n_rows):
        rows = np.multiply(values[top : top + n_rows], scale, dtype=np.float32)
        rows.clip(0, full_scale(dtype), out=rows)
        result[top : top + n_rows] = rows if bits == 32 else np.rint(rows, out=rows)
    return result


def _check_array(values: ArrayLike, name: str, ndims: tuple[int, ...]) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind not in "biuf" or array.ndim not in ndims or not array.size:
        shapes = "(H, W) or (H, W, C)" if 3 in ndims else "(H, W)"
        raise ValueError(
            f"{name} must be numbers of shape {shapes}, got {array.dtype} of shape "
            f"{array.shape}."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _write_array(path: PathLike, array: NDArray[Any], variable: str) -> None:
    with atomic_write(path) as partial:
        suffix = partial.suffix.lower()
        if suffix == ".png":
            partial.write_bytes(_encode_png(array))
        elif suffix in TIFF_SUFFIXES:
            _write_tiff(partial, iter([array]), 1)
        elif suffix == ".npy":
            with partial.open("wb") as file:
                np.save(file, array, allow_pickle=False)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(partial, {variable: array}, appendmat=False, do_compression=True)
        else:
            from PIL import Image

            Image.fromarray(array).save(partial, quality=95)


def _encode_png(pixels: NDArray[Any]) -> bytes:
    from imagecodecs import PNG, png_encode

    # On edge maps this is as small as zlib's default search, and ten times as fast.
    return bytes(
        png_encode(
            np.ascontiguousarray(pixels),
            level=1,
            strategy=PNG.STRATEGY.RLE,
            filter=PNG.FILTER.PAETH,
        )
    )


def _write_tiff(path: Path, pages: Iterator[NDArray[Any]], n_pages: int | None) -> None:
    import tifffile

    first = next(pages, None)
    if first is None:
        raise ValueError("pages is empty. Pass at least one page.")
    is_big = n_pages is None or n_pages * first.nbytes > _CLASSIC_TIFF_BYTES
    with tifffile.TiffWriter(path, bigtiff=is_big) as tiff:
        for page in chain([first], pages):
            tiff.write(
                page * np.uint8(255) if page.dtype == bool else page,
                photometric="rgb" if page.shape[2:] == (3,) else "minisblack",
                planarconfig="contig" if page.ndim == 3 else None,
                compression=None if page.dtype.kind == "f" else "zlib",
                compressionargs=None if page.dtype.kind == "f" else {"level": 1},
                metadata=None,
            )

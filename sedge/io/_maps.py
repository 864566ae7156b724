"""Read the results of detectors and segmenters: edge maps, hierarchies, label maps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS, ImageFile, open_image
from sedge.io._labels import read_label_page
from sedge.io._picture import turn_upright

# JPEG's rounding leaves the channels of a grey picture this far apart.
_JPEG_CHANNEL_NOISE = 2


def read_edge_map(
    path: PathLike, *, page: int | None = None, max_pixels: float | None = MAX_PIXELS
) -> NDArray[Any]:
    """Read a map of edge strengths, from sedge or any other detector.

    Equal colour channels count as one. Berkeley's ``ucm2`` is brought to the image's
    size as Berkeley's benchmark does it.

    Parameters
    ----------
    path : str or path-like
        A file in any format that `read_image` takes.
    page : int, optional
        Which page of a stack to read, or which of Berkeley's ``segs`` to outline.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded.

    Returns
    -------
    ndarray of shape (H, W)
        In the file's own dtype, so that no value is rounded.

    See Also
    --------
    read_ucm : Read a hierarchy on its doubled grid.
    read_segmentations : Read all of Berkeley's ``segs``.
    """
    with open_image(path, max_pixels) as file:
        content = file.decoder.content
        if content == "annotations":
            raise ValueError(
                f"{path} holds ground truth, not an edge map. Are maps and truth "
                "swapped? Read it with sedge.io.read_annotations."
            )
        if content == "segmentations":
            if page is None and file.n_pages > 1:
                raise ValueError(
                    f"{path} holds {file.n_pages} segmentations, not one edge map. "
                    "Choose one with page=, or read them with "
                    "sedge.io.read_segmentations."
                )
            return read_label_page(file, page, "regions").boundaries()
        edges = _read_one_band(file, page)
    return np.ascontiguousarray(edges[2::2, 2::2]) if content == "ucm" else edges


def read_ucm(
    path: PathLike, *, max_pixels: float | None = MAX_PIXELS
) -> NDArray[np.floating]:
    """Read an ultrametric contour map in Berkeley's layout.

    Parameters
    ----------
    path : str or path-like
        A .mat file with the variable ``ucm2``, or any file that `write_ucm` writes.
    max_pixels : int or None, default=250_000_000
        A larger map is refused before it is decoded.

    Returns
    -------
    float ndarray of shape (2H + 1, 2W + 1)
        Integers are scaled to [0, 1] by their dtype.
    """
    with open_image(path, max_pixels) as file:
        if file.decoder.content not in ("ucm", "pixels"):
            raise ValueError(f"{path} holds {file.decoder.content}, not a hierarchy.")
        ucm = _read_one_band(file, None)
    if not (ucm.shape[0] % 2 and ucm.shape[1] % 2) or ucm[1::2, 1::2].any():
        raise ValueError(
            f"{path} is not a hierarchy in Berkeley's layout, which has shape (2H+1, "
            "2W+1) and zeros at odd rows and columns. Make one from an edge map with "
            "`sedge segment`."
        )
    return ucm if ucm.dtype.kind == "f" else ucm / full_scale(ucm.dtype)


def read_segmentations(
    path: PathLike, *, max_pixels: float | None = MAX_PIXELS
) -> list[NDArray[np.unsignedinteger]]:
    """Read one image's segmentations: Berkeley's ``segs``, or a file's pages.

    Parameters
    ----------
    path : str or path-like
        A file in any format that `read_image` takes.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded.

    Returns
    -------
    list of ndarray of shape (H, W)
        Labels, renumbered from 0.
    """
    with open_image(path, max_pixels) as file:
        if file.decoder.content == "ucm":
            raise ValueError(
                f"{path} holds a hierarchy. Read it with sedge.io.read_ucm."
            )
        return [
            read_label_page(file, page, "regions").array for page in range(file.n_pages)
        ]


def _read_one_band(file: ImageFile, page: int | None) -> NDArray[Any]:
    picture = file.read(page)
    bands = picture.colours()
    if picture.alpha is not None and np.ptp(picture.alpha) > 0:
        shown = bands[picture.alpha > 0]
        if (shown == shown[0]).all():  # one ink, whose opacity is the strength
            bands = picture.alpha[..., None]
    if bands.shape[2] > 1:
        spread = bands.max(axis=2).astype(np.float32) - bands.min(axis=2)
        if spread.max() > (_JPEG_CHANNEL_NOISE if picture.is_lossy else 0):
            raise ValueError(
                f"{file.path} has {bands.shape[2]} channels that differ, but an edge "
                "map has one. If it was saved with a colour map, save it as grey "
                "(cmap='gray', vmin=0, vmax=1) or as .npy."
            )
    return np.ascontiguousarray(turn_upright(bands[..., 0], file.orientation))

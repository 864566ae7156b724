"""Read the results of detectors and segmenters: edge maps, hierarchies, label maps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_number
from sedge._merging._layout import check_ucm
from sedge.io._formats import MAX_PIXELS, ImageFile, Source, open_image
from sedge.io._images import each_page
from sedge.io._labels._reading import read_label_page
from sedge.io._picture import Picture, turn_upright

# JPEG's rounding leaves the channels of a grey picture this far apart.
_JPEG_CHANNEL_NOISE = 2


def read_edge_map(
    path: Source,
    *,
    page: int | None = None,
    channel: int | None = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> NDArray[Any]:
    """Read a map of edge strengths, from sedge or any other detector.

    Equal colour channels count as one. Berkeley's ``ucm2`` is brought to the image's
    size as Berkeley's benchmark does it.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes.
    page : int, optional
        Which page of a stack to read, or which of Berkeley's ``segs`` to outline.
    channel : int, optional
        Which band holds the strengths, counted from 0, as in a network's map of
        background and edge probabilities.
    axes, variable : str, optional
        As for `read_image`.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded.

    Returns
    -------
    ndarray of shape (H, W)
        In the file's own dtype, so that no value is rounded. Missing pixels are 0.

    See Also
    --------
    read_ucm : Read a hierarchy on its doubled grid.
    read_segmentations : Read all of Berkeley's ``segs``.
    """
    with open_image(path, max_pixels, axes=axes, variable=variable) as file:
        return _read_map(file, page, channel)


def read_edge_maps(
    path: Source,
    *,
    channel: int | None = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Iterator[NDArray[Any]]:
    """Read a stack of edge maps one page at a time.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes.
    channel, axes, variable, max_pixels
        As for `read_edge_map`.

    Yields
    ------
    ndarray of shape (H, W)
    """
    return each_page(
        open_image(path, max_pixels, axes=axes, variable=variable),
        lambda file, page: _read_map(file, page, channel),
    )


def read_ucm(
    path: Source, *, variable: str | None = None, max_pixels: float | None = MAX_PIXELS
) -> NDArray[np.floating]:
    """Read an ultrametric contour map in Berkeley's layout.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A .mat file with the variable ``ucm2``, or any file that `write_ucm` writes.
    variable : str, optional
        Which array of a .mat file to read, if it has another name.
    max_pixels : int or None, default=250_000_000
        A larger map is refused before it is decoded.

    Returns
    -------
    float ndarray of shape (2H + 1, 2W + 1)
        Integers are scaled to [0, 1] by their dtype.
    """
    with open_image(path, max_pixels, variable=variable) as file:
        if file.decoder.content not in ("ucm", "pixels"):
            raise ValueError(
                f"{file.path} holds {file.decoder.content}, not a hierarchy."
            )
        ucm = _read_one_band(file, None, None)
    return check_ucm(ucm, str(file.path))


def read_segmentations(
    path: Source, *, variable: str | None = None, max_pixels: float | None = MAX_PIXELS
) -> list[NDArray[np.unsignedinteger]]:
    """Read one image's segmentations: Berkeley's ``segs``, or a file's pages.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes.
    variable : str, optional
        Which variable of a .mat file to read, if it has another name.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded.

    Returns
    -------
    list of ndarray of shape (H, W)
        Labels, renumbered from 0.
    """
    with open_image(path, max_pixels, variable=variable) as file:
        if file.decoder.content == "ucm":
            raise ValueError(
                f"{file.path} holds a hierarchy. Read it with sedge.io.read_ucm."
            )
        return [
            read_label_page(file, page, "regions").array for page in range(file.n_pages)
        ]


def _read_map(file: ImageFile, page: int | None, channel: int | None) -> NDArray[Any]:
    content = file.decoder.content
    if content == "annotations":
        raise ValueError(
            f"{file.path} holds ground truth, not an edge map. Are maps and truth "
            "swapped? Read it with sedge.io.read_annotations."
        )
    if content == "segmentations":
        if page is None and file.n_pages > 1:
            raise ValueError(
                f"{file.path} holds {file.n_pages} segmentations, not one edge map. "
                "Choose one with page=, or read them with "
                "sedge.io.read_segmentations."
            )
        return read_label_page(file, page, "regions").boundaries()
    edges = _read_one_band(file, page, channel)
    return np.ascontiguousarray(edges[2::2, 2::2]) if content == "ucm" else edges


def _read_one_band(
    file: ImageFile, page: int | None, channel: int | None
) -> NDArray[Any]:
    picture = file.read(page)
    if channel is None:
        band = _only_band(picture, file)
    else:
        band = _chosen_band(picture, file, channel)
    if picture.missing is not None:
        band = np.where(picture.missing, band.dtype.type(0), band)
    return np.ascontiguousarray(turn_upright(band, file.orientation))


def _only_band(picture: Picture, file: ImageFile) -> NDArray[Any]:
    """Return the one band that a picture shows."""
    bands, alpha = picture.colours(), picture.alpha
    if alpha is not None and alpha.min() < alpha.max():
        is_shown = alpha > 0
        shown = bands[is_shown]
        if (shown == shown[:1]).all():  # one ink, whose opacity is the strength
            return alpha
        bands = bands * is_shown[..., None]
    if bands.shape[2] > 1:
        spread = bands.max(axis=2).astype(np.float32) - bands.min(axis=2)
        if spread.max() > (_JPEG_CHANNEL_NOISE if picture.is_lossy else 0):
            raise ValueError(
                f"{file.path} has {bands.shape[2]} channels that differ, but an edge "
                "map has one. Choose it with channel= (--channels), counted from 0. If "
                "it was saved with a colour map, save it as grey (cmap='gray', vmin=0, "
                "vmax=1) or as .npy."
            )
    return bands[..., 0]


def _chosen_band(picture: Picture, file: ImageFile, channel: int) -> NDArray[Any]:
    bands = list(np.moveaxis(picture.colours(), 2, 0))
    if picture.alpha is not None:
        bands.append(picture.alpha)
    channel = check_number(channel, "channel", integer=True, at_least=0)
    if channel >= len(bands):
        hint = " If its pages are the channels, pass axes='CYX' (--axes CYX)."
        raise ValueError(
            f"{file.path} has no channel {channel}; counted from 0, its last is "
            f"{len(bands) - 1}.{hint if file.n_pages > 1 else ''}"
        )
    return bands[channel]

"""Read photographs and measurements."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._storage._atomic import PathLike
from sedge.io._formats import MAX_PIXELS, ImageFile, open_image
from sedge.io._picture import Content, turn_upright


@dataclass(frozen=True)
class Header:
    """What a file holds, as far as is known without decoding it.

    Attributes
    ----------
    shapes : tuple of (int, int)
        The upright height and width of each page. For Berkeley's ``ucm2`` it is
        that of the image, not of the doubled grid.
    orientation : int
        The EXIF orientation, from 1 (stored upright) to 8.
    content : {"pixels", "ucm", "segmentations", "annotations"}
        Only a .mat file can be other than "pixels". Its segmentations or
        annotators all belong to one image, and count as one page.
    """

    shapes: tuple[tuple[int, int], ...]
    orientation: int
    content: Content

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the first page."""
        return self.shapes[0]

    @property
    def n_pages(self) -> int:
        """The number of pages, which is above 1 for a stack."""
        return len(self.shapes)


def read_header(path: PathLike, *, max_pixels: float | None = None) -> Header:
    """Read a file's size and number of pages, without decoding its pixels.

    Parameters
    ----------
    path : str or path-like
        A file in any format that `read_image` takes.
    max_pixels : int, optional
        Refuse the file if a page has more pixels.

    Returns
    -------
    Header
    """
    with open_image(path, max_pixels) as file:
        content = file.decoder.content
        pages = range(file.n_pages if content == "pixels" else 1)
        for page in pages:
            file.check_size(page)
        shapes = [file.shape(page) for page in pages]
        if content == "ucm":
            shapes = [(height // 2, width // 2) for height, width in shapes]
        return Header(tuple(shapes), file.orientation, content)


def read_image(
    path: PathLike,
    *,
    page: int | None = None,
    background: float | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> NDArray[Any]:
    """Read one image, upright and at its full bit depth.

    Palettes and CMYK become RGB, EXIF rotation is applied, and the channels of a
    microscope's TIFF become bands. Alpha is never returned as a band.

    Parameters
    ----------
    path : str or path-like
        A PNG, JPEG, TIFF, BMP, GIF, PNM, WebP, JPEG 2000, .npy or .mat file.
    page : int, optional
        Which page of a stack to read, counted from 0. Without it a stack is refused.
    background : float, optional
        The grey that shows through transparent pixels, from 0 (black) to 1 (white).
        By default they keep their stored colour, unless the whole picture is drawn
        in transparency alone.
    max_pixels : int or None, default=250_000_000
        A larger page is refused before it is decoded. Every four bands count as
        one pixel. None lifts the limit.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, C)
        In the file's own dtype, and uint8 for fewer than 8 bits.

    See Also
    --------
    read_pages : Read every page of a stack.
    """
    with open_image(path, max_pixels) as file:
        return read_page(file, page, background)


def read_pages(
    path: PathLike,
    *,
    background: float | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Iterator[NDArray[Any]]:
    """Read the pages of a stack one at a time; a plain image has one page.

    Parameters
    ----------
    path : str or path-like
        A file in any format that `read_image` takes.
    background : float, optional
        As for `read_image`.
    max_pixels : int or None, default=250_000_000
        The limit for each page.

    Yields
    ------
    ndarray of shape (H, W) or (H, W, C)
    """
    with open_image(path, max_pixels) as file:
        for page in range(file.n_pages - 1):
            yield read_page(file, page, background)
        last = read_page(file, -1, background)
    del file  # the decoder holds a second copy of the pixels
    yield last


def read_page(
    file: ImageFile, page: int | None, background: float | None
) -> NDArray[Any]:
    """Read one page of an open file as an image."""
    if background is not None and not 0 <= background <= 1:
        raise ValueError(
            f"background must be from 0 (black) to 1 (white), got {background!r}."
        )
    picture = file.read(page)
    image = picture.colours()
    if image.dtype == bool:
        image = image * np.uint8(255)
    if picture.white_is_zero:
        image = image.dtype.type(full_scale(image.dtype)) - image
    alpha = picture.alpha
    if alpha is not None and alpha.min() != full_scale(alpha.dtype):
        if (
            background is None
            and image.min() == image.max()
            and alpha.min() < alpha.max()
        ):
            background = float(image[0, 0, 0] < full_scale(image.dtype) / 2)
        if background is not None:
            image = _composite(image, alpha, background)
        elif (
            file.decoder.may_mistag_alpha
            and np.isin(alpha, (0, full_scale(alpha.dtype))).mean() < 0.5
        ):
            warnings.warn(
                f"{file.path} marks a band as alpha, so it is left out, but it looks "
                "like a measurement. To keep it, save the file with "
                "photometric='minisblack' and planarconfig='contig' (tifffile) or "
                "-co PHOTOMETRIC=MINISBLACK (GDAL).",
                stacklevel=3,
            )
    image = image[..., 0] if image.shape[2] == 1 else image
    return np.ascontiguousarray(turn_upright(image, file.orientation))


def _composite(
    image: NDArray[Any], alpha: NDArray[Any], background: float
) -> NDArray[Any]:
    opacity = alpha[..., None].astype(np.float32) / full_scale(alpha.dtype)
    blend = image * opacity + background * full_scale(image.dtype) * (1 - opacity)
    return (blend if image.dtype.kind == "f" else np.rint(blend)).astype(image.dtype)

"""What a file declares about itself, read without decoding its pixels."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from sedge._checks._raster import Georeference
from sedge.io._formats import ImageFile, Source, open_image
from sedge.io._picture import Content


@dataclass(frozen=True)
class Header:
    """What a file holds, as far as is known without decoding it.

    The writers take a header as ``like``, to give a result its source's geometry.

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
    stack_axes : str
        A letter for each axis along which the pages run, the slowest first: "Z" for
        slices, "T" for time and "Q" for one without a name. A film of volumes has
        "TZ", and a single image "".
    stack_shape : tuple of int
        The length of each of those axes.
    pixel_size : (float, float) or None
        The height and width of a pixel, in `unit`.
    unit : str or None
        Such as "um", "m", or "inch" for a resolution in dots per inch. A map may be in
        "degree" or "mercator-m", which measurements turn into metres on the ground.
    z_spacing : float or None
        The distance between slices, in `unit`.
    frame_interval : float or None
        The time between frames, in seconds.
    georeference : Georeference or None
        The place of the image on the earth.
    is_ome : bool
        Whether the file is an OME-TIFF or an OME-Zarr.
    sidecars : tuple of Path
        The files beside it that declare something about it, such as a world file.
    """

    shapes: tuple[tuple[int, int], ...]
    orientation: int
    content: Content
    _: KW_ONLY
    stack_axes: str = ""
    stack_shape: tuple[int, ...] = ()
    pixel_size: tuple[float, float] | None = None
    unit: str | None = None
    z_spacing: float | None = None
    frame_interval: float | None = None
    georeference: Georeference | None = None
    is_ome: bool = False
    sidecars: tuple[Path, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the first page."""
        return self.shapes[0]

    @property
    def n_pages(self) -> int:
        """The number of pages, which is above 1 for a stack."""
        return len(self.shapes)

    @property
    def n_time_points(self) -> int:
        """The length of the axis "T", or 1 if there is none."""
        return dict(zip(self.stack_axes, self.stack_shape, strict=True)).get("T", 1)


def read_header(
    path: Source,
    *,
    axes: str | None = None,
    variable: str | None = None,
    as_volume: bool = False,
    max_pixels: float | None = None,
) -> Header:
    """Read a file's size, pages and geometry, without decoding its pixels.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A file in any format that `read_image` takes.
    axes, variable : str, optional
        As for `read_image`.
    as_volume : bool, default=False
        Whether to take axes without names as `read_volume` does.
    max_pixels : int, optional
        Refuse the file if a page has more pixels.

    Returns
    -------
    Header
    """
    with open_image(
        path, max_pixels, axes=axes, variable=variable, as_volume=as_volume
    ) as file:
        return header_of(file)


def header_of(file: ImageFile) -> Header:
    """Describe an open file, checking each page against its size limit."""
    decoder = file.decoder
    n_pages = file.n_pages if decoder.content == "pixels" else 1
    for page in range(n_pages):
        file.check_size(page)
    shapes = [file.shape(page) for page in range(n_pages)]
    if decoder.content == "ucm":
        shapes = [(height // 2, width // 2) for height, width in shapes]
    stack = (decoder.stack or [("Q", n_pages)]) if n_pages > 1 else []
    calibration = decoder.calibration
    if calibration.pixel_size is not None and file.orientation >= 5:
        calibration = calibration._replace(pixel_size=calibration.pixel_size[::-1])
    return Header(
        tuple(shapes),
        file.orientation,
        decoder.content,
        stack_axes="".join(axis for axis, _ in stack),
        stack_shape=tuple(length for _, length in stack),
        is_ome=decoder.is_ome,
        sidecars=file.sidecars.find_files() if file.sidecars else (),
        **calibration._asdict(),
    )

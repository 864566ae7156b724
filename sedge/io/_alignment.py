"""Lay companion files, such as labels or depth, over their images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sedge._checks._images import full_scale
from sedge._checks._raster import Georeference, Raster
from sedge._storage._atomic import PathLike
from sedge.io._calibration import geo_keys
from sedge.io._folders import some_of
from sedge.io._formats import MAX_PIXELS, open_image
from sedge.io._header import Header, read_header
from sedge.io._images import Alpha, check_alpha, each_page, read_raster_page
from sedge.io._picture import turn_upright, turned_shape
from sedge.io._stacking import stack_bands

# Two grids are the same if no corner is further apart than this, in pixels. It lets
# pass the half pixel by which programs disagree on a grid's origin.
_MAX_OFFSET = 0.51
# GeoTIFF's keys for the EPSG code of a projected and of a geographic system, and the
# codes that name none.
_SYSTEM_KEYS = (3072, 2048)
_UNNAMED_SYSTEMS = (0, 32767)


def read_aligned(
    path: PathLike,
    bands: Sequence[PathLike] = (),
    *,
    depth: PathLike | None = None,
    nodata: float | None = None,
    as_stored: bool | None = None,
    background: float | None = None,
    alpha: Alpha = None,
    axes: str | None = None,
    variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> Iterator[Raster]:
    """Read each page of an image, joined to further bands from other files.

    The files must agree in size, in their pages and in their place on the earth.

    Parameters
    ----------
    path : str or path-like
        The image.
    bands : sequence of str or path-like, optional
        Files whose bands follow the image's own, joined by `stack_bands`.
    depth : str or path-like, optional
        A file with one last band of depth, in which 0 and NaN are holes.
    nodata : float, optional
        The value that marks a pixel without a measurement, as in `Raster`.
    as_stored : bool, optional
        For a photograph that EXIF rotates: whether files without a rotation of their
        own match its stored pixels (True) or the upright view (False). By default
        their sizes decide, and it is an error if they cannot.
    background, alpha, axes, variable, max_pixels
        As for `read_raster`. `background` and `variable` concern the image alone.

    Yields
    ------
    Raster
    """
    image = Path(path)
    others = [Path(each) for each in (*bands, *([] if depth is None else [depth]))]
    pages = each_page(
        open_image(image, max_pixels, axes=axes, variable=variable),
        lambda file, page: read_raster_page(file, page, background, alpha),
    )
    turns: list[int] = []
    if others:
        header = read_header(image, axes=axes, variable=variable)
        axes = companion_axes(axes)
        companions = [
            Companion(image, header, other, read_header(other, axes=axes))
            for other in others
        ]
        turns = find_turns(companions, as_stored)
    other_pages = [
        each_page(
            open_image(other, max_pixels, axes=axes),
            lambda file, page: read_raster_page(file, page, None, alpha),
        )
        for other in others
    ]
    for page, *further in zip(pages, *other_pages, strict=True):
        parts = [page, *map(turn_upright, further, turns)]
        yield join_parts(parts, [image, *others], nodata, alpha, depth is not None)


def join_parts(
    parts: Sequence[Raster],
    paths: Sequence[Path],
    nodata: float | None,
    alpha: Alpha,
    has_depth: bool,
) -> Raster:
    """Make one image of a page and those that lie over it, of which depth is last."""
    check_alpha(alpha, parts, paths[0])
    if nodata is not None:
        check_nodata(nodata, [part.dtype for part in parts], paths[0])
        parts = [part.replace(nodata=nodata) for part in parts]
    if len(parts) == 1:
        return parts[0]
    for part, path in zip(parts, paths, strict=True):
        refuse_ambiguous_alpha(part, path)
    if has_depth:
        if parts[-1].ndim != 2:
            raise ValueError(
                f"{paths[-1]} has colours, but depth has one band. Export the "
                "distances as 16-bit PNG or as TIFF."
            )
        parts = [*parts[:-1], parts[-1].replace(bands=("depth",))]
    joined: Raster = stack_bands(parts)
    own = parts[0]
    if own.nodata is None:
        return joined
    # A model remembers the value, so it is scaled as the image's own bands were.
    is_scaled = own.dtype in (np.uint8, np.uint16)
    gain = full_scale(joined.dtype) / full_scale(own.dtype) if is_scaled else 1
    return joined.replace(nodata=own.nodata * gain)


def refuse_ambiguous_alpha(raster: Raster, path: Path) -> None:
    """Raise if an image has a band that may be transparency or a measurement."""
    if "alpha-or-data" in (raster.bands or ()):
        raise ValueError(
            f"{path} calls its last band alpha, as tifffile and GDAL do with any "
            "fourth band, and it is not opaque. Pass alpha='data' (--alpha data) to "
            "use it as a band, or alpha='transparency' to leave out what it hides."
        )


def companion_axes(axes: str | None) -> str | None:
    """Return the axes that an image's companions share: a stack's, but no bands."""
    return None if axes is None or "C" in axes.upper() else axes


def check_nodata(nodata: float, dtypes: Sequence[np.dtype[Any]], path: object) -> None:
    """Refuse a no-data value that no pixel of these types can have."""
    for dtype in dtypes:
        if dtype.kind not in "iu":
            return
        limits = np.iinfo(dtype)
        if float(nodata).is_integer() and limits.min <= nodata <= limits.max:
            return
    raise ValueError(
        f"{path} holds {dtypes[0]}, in which no pixel can be {nodata:g}. Correct "
        "nodata (--nodata), or leave it out."
    )


class Companion(NamedTuple):
    """An image file and a file that must lie over it."""

    image: Path
    image_header: Header
    path: Path
    header: Header
    #: Whether its format says that it was drawn on the upright view.
    is_upright: bool = False

    def fits(self, orientation: int) -> bool:
        """Tell whether all pages agree in size after turning this file."""
        shapes = tuple(turned_shape(shape, orientation) for shape in self.header.shapes)
        return shapes == self.image_header.shapes

    def possible_turns(self, as_stored: bool | None) -> list[int]:
        """List the orientations that may lay this file over its upright image."""
        turn = self.image_header.orientation
        if turn == 1 or self.header.orientation != 1:
            turns = [1]
        elif as_stored is not None:
            turns = [turn if as_stored else 1]
        elif self.is_upright and self.fits(1):
            turns = [1]
        else:
            turns = [1, turn]
        return [each for each in turns if self.fits(each)]


def find_turns(companions: Sequence[Companion], as_stored: bool | None) -> list[int]:
    """Return the EXIF orientation that aligns each companion with its upright image.

    Some tools draw labels on a rotated photograph as viewers show it, and others on
    its stored pixels. Sizes tell the two apart except for half turns, mirrors and
    squares. Those follow the clear cases among `companions`, which one tool made.
    """
    choices = [each.possible_turns(as_stored) for each in companions]
    misfits, unclear, seen_as_stored = [], [], set()
    for each, turns in zip(companions, choices, strict=True):
        if not turns:
            misfits.append(each)
        elif len(turns) > 1:
            unclear.append(each.image)
        elif each.image_header.orientation != 1 and each.header.orientation == 1:
            seen_as_stored.add(turns != [1])
    if misfits:
        raise ValueError(_describe_misfits(misfits))
    if unclear and len(seen_as_stored) != 1:
        raise ValueError(
            f"EXIF turns or mirrors {some_of(unclear)}, and the sizes do not tell "
            "whether the other files were made before or after that. Pass "
            "as_stored=True (--as-stored) if they match the stored pixels, or "
            "as_stored=False (--no-as-stored) if they match what viewers show."
        )
    for each in companions:
        _check_place(each)
    return [turns[-1] if True in seen_as_stored else turns[0] for turns in choices]


def _describe_misfits(misfits: Sequence[Companion]) -> str:
    first, *others = misfits
    ours, theirs = first.header.shapes, first.image_header.shapes
    if len(ours) != len(theirs):
        sizes = [f"has {len(shapes)} page(s)" for shapes in (ours, theirs)]
    else:
        differing = [
            pair for pair in zip(ours, theirs, strict=True) if len(set(pair)) > 1
        ]
        # If no page differs, as_stored has asked for a turn that does not fit.
        pair = differing[0] if differing else (ours[0][::-1], theirs[0])
        sizes = [f"is {width} x {height} pixels" for height, width in pair]
    rest = f" {some_of(each.path for each in others)} too." if others else ""
    return (
        f"Sizes differ: {first.path} {sizes[0]}, but {first.image} {sizes[1]}.{rest} "
        "Export both at one size; resize labels by nearest neighbour only."
    )


def _check_place(companion: Companion) -> None:
    """Raise if two GeoTIFFs of one size cover different ground."""
    ours, theirs = companion.header.georeference, companion.image_header.georeference
    if not (ours and theirs and ours.transform and theirs.transform):
        return
    systems = _epsg_code(ours), _epsg_code(theirs)
    height, width = companion.header.shape
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    grid = np.reshape(theirs.transform, (2, 3))
    shifts = (np.reshape(ours.transform, (2, 3)) - grid) @ corners
    offset = np.abs(np.linalg.pinv(grid[:, :2]) @ shifts).max()
    if None not in systems and systems[0] != systems[1]:
        problem = f"is in EPSG:{systems[0]}, but {companion.image} in EPSG:{systems[1]}"
    elif offset > _MAX_OFFSET:
        problem = f"lies {offset:,.1f} pixels off {companion.image} on the ground"
    else:
        return
    raise ValueError(
        f"{companion.path} {problem}. Resample it to the image's grid, for example "
        "with gdalwarp -r near."
    )


def _epsg_code(georeference: Georeference) -> int | None:
    keys = geo_keys(georeference)
    code = next((keys[key] for key in _SYSTEM_KEYS if key in keys), None)
    return None if code in _UNNAMED_SYSTEMS else code

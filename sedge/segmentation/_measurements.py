"""Measure the objects of an image or a volume, in its physical units."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Objects
from sedge._annotations._base import has_bands
from sedge._annotations._label_maps import split_if_mask
from sedge._checks._declared import declared_missing, from_tensor, read_array
from sedge._checks._raster import Raster, match_nodata
from sedge._checks._scale import find_scale
from sedge._checks._volume import Volume
from sedge._runtime._parallel import map_threads

Table = dict[str, NDArray[Any]]
Box = tuple[slice, ...]

_PROPERTIES = ("label", "area", "centroid", "equivalent_diameter_area")
# Labels on disk are read in blocks of 16 million values.
_BLOCK_SIDES = {2: 4096, 3: 256}


def measure_objects(
    labels: Any,
    image: Any = None,
    *,
    spacing: float | Sequence[float] | None = None,
    unit: str | None = None,
    properties: Iterable[str] = (),
    n_jobs: int | None = None,
) -> Table:
    """Measure each object, by `skimage.measure.regionprops_table`.

    Parameters
    ----------
    labels : int array of shape (H, W) or (Z, H, W), Objects, Raster or Volume
        An id for each object, and 0 for the background. A binary mask or a picture in
        colours is numbered as in `sedge.Objects`. Ids in a Zarr, HDF5 or Dask array are
        read twice, in blocks, so store a result that is costly to compute before it is
        measured. All that a mask marks is read at once.
    image : array, Raster or Volume, optional
        The source, with or without bands. It gives the intensities, and a `Raster` or
        `Volume` also the size of a pixel and the place on the earth.
    spacing : float or sequence of float, optional
        The size of a pixel along each axis, in place of the image's.
    unit : str, optional
        The unit of `spacing`, such as "um".
    properties : iterable of str, optional
        Further properties of `skimage.measure.regionprops`, such as "solidity".
    n_jobs : int, optional
        Number of blocks that are read at once.

    Returns
    -------
    dict of ndarray of shape (n_objects,)
        Columns for `pandas.DataFrame` or `sedge.io.write_table`, by rising id:

        - `label`; `area`, or `volume`; `equivalent_diameter`;
        - `centroid-0` and on, from the centre of the first pixel along each axis;
        - `axis_major_length` and `axis_minor_length`, of the ellipse or ellipsoid with
          the same moments;
        - `perimeter` by Crofton's formula, in 2-D; NaN unless pixels are square;
        - `intensity_mean` of the stored values, or `intensity_mean-0` and on for bands;
          NaN if any of the object's pixels is missing;
        - `x` and `y`, the centroid in the coordinates of a georeferenced image;
        - `touches_border`: whether the image's frame may have cut the object off;
        - `unit`, that of all lengths: "px" without a spacing. A map in degrees or in
          Web Mercator is measured in metres on the ground, as its central pixel is.

    Examples
    --------
    >>> from sedge.segmentation import measure_objects
    >>> table = measure_objects([[1, 1, 0], [1, 1, 2]], spacing=0.5, unit="um")
    >>> table["area"]
    array([1.  , 0.25])
    """
    ids = _as_ids(labels)
    is_lazy = not isinstance(ids, np.ndarray)
    nodata = getattr(labels, "nodata", None) if is_lazy else None
    pixels = None if image is None else _as_pixels(image, ids.shape)
    source = image if _declares_scale(image) else labels
    steps, unit = find_scale(source, spacing, unit, ids.ndim)
    steps = steps[-ids.ndim :]
    names = [*_PROPERTIES, "inertia_tensor_eigvals", "bbox"]
    if ids.ndim == 2 and math.isclose(*steps, rel_tol=1e-6):
        names, steps = [*names, "perimeter_crofton"], (steps[0], steps[0])
    further = [properties] if isinstance(properties, str) else list(properties)
    names += ["intensity_mean"] * (image is not None) + further

    def measure(job: tuple[Box, NDArray[Any] | None]) -> Table:
        box, chosen = job
        part = _read_ids(ids, box, nodata)
        if chosen is not None:
            part = np.where(np.isin(part, chosen), part, 0)
        elif is_lazy:
            part = split_if_mask(part)  # only now are all its values known
        shades = None if pixels is None else _read_shades(image, pixels, box, part)
        return _measure_box(part, shades, box, steps, list(dict.fromkeys(names)))

    parts = map_threads(measure, _plan_boxes(ids, nodata, n_jobs), n_jobs)
    order = np.argsort(np.concatenate([part["label"] for part in parts]))
    raw = {name: np.concatenate([p[name] for p in parts])[order] for name in parts[0]}
    table = _tidy(raw, ids.shape, keeps_bbox="bbox" in further)
    table |= _map_coordinates(table, source, steps)
    return table | {"unit": np.full(len(order), unit)}


def _as_ids(labels: Any) -> Any:
    """Return an array of ids, which stays unread if it is stored in chunks."""
    if isinstance(labels, Objects):
        return labels.labels
    if isinstance(labels, Raster):
        missing = None if hasattr(labels.pixels, "chunks") else labels.find_missing()
        labels = labels.pixels
        if missing is not None:
            labels = np.where(missing.T, 0, labels.T).T
    ids = labels.array if isinstance(labels, Volume) else from_tensor(labels)
    if not hasattr(ids, "chunks") or ids.dtype == bool:
        ids = np.asarray(np.ma.filled(read_array(ids), 0))
        if isinstance(labels, Volume):
            ids = _without_nodata(ids, labels.nodata)
    if ids.dtype.kind not in "biuf" or ids.ndim not in (2, 3) or 0 in ids.shape:
        raise ValueError(
            f"labels must be ids of shape (H, W) or (Z, H, W), got {ids.dtype} of "
            f"shape {ids.shape}. Measure time points one by one."
        )
    if has_bands(labels):
        ids = ids[..., 0] if ids.shape[2] == 1 else Objects(ids).labels
    if not isinstance(ids, np.ndarray):
        return ids
    return split_if_mask(ids.astype(np.uint8) if ids.dtype == bool else ids)


def _declares_scale(image: Any) -> bool:
    if isinstance(image, Raster):
        return image.pixel_size is not None or image.georeference is not None
    return isinstance(image, Volume) and (bool(image.unit) or set(image.spacing) != {1})


def _as_pixels(image: Any, shape: tuple[int, ...]) -> Any:
    pixels = image.array if isinstance(image, Volume) else image
    pixels = pixels.pixels if isinstance(pixels, Raster) else pixels
    if not hasattr(pixels, "chunks"):
        pixels = np.asanyarray(from_tensor(pixels))
    if tuple(pixels.shape[: len(shape)]) != shape or pixels.ndim > len(shape) + 1:
        raise ValueError(
            f"image has shape {pixels.shape}, but labels has {shape}. Are the "
            "arguments swapped?"
        )
    return pixels


def _without_nodata(ids: NDArray[Any], nodata: float | None) -> NDArray[Any]:
    return ids if nodata is None else np.where(match_nodata(ids, nodata), 0, ids)


def _read_ids(ids: Any, box: Box, nodata: float | None) -> NDArray[Any]:
    part = _without_nodata(np.ma.filled(read_array(ids[box]), 0), nodata)
    if not part.min() >= 0 or (part.dtype.kind == "f" and (part % 1).any()):
        raise ValueError(
            "labels must be whole numbers from 0 up. Are the arguments swapped?"
        )
    return part.astype(np.int64) if part.dtype.kind == "f" else part


def _read_shades(image: Any, pixels: Any, box: Box, ids: NDArray[Any]) -> NDArray[Any]:
    """Read a box of an image's pixels, with NaN for those of objects that it lacks."""
    shades = read_array(pixels[box])
    marks = getattr(image, "missing", None)
    # Each pixel is judged alone, so a volume's slices may lie below one another.
    rows = Raster(
        shades.reshape(-1, ids.shape[-1], shades.size // ids.size),
        missing=None if marks is None else np.asarray(marks[box]),
        nodata=getattr(image, "nodata", None),
    )
    missing, shades = declared_missing(rows), np.asarray(shades)
    if missing is not None and ids.ravel()[missing.ravel()].any():
        shades = shades.astype(float)
        shades[missing.reshape(ids.shape)] = np.nan
    return shades


def _compact(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return ids that SciPy can list, and the id that each of them stands for."""
    if ids.max() <= min(ids.size, 2**20):
        return ids, np.arange(int(ids.max()) + 1)
    used = np.union1d(ids, np.zeros(1, ids.dtype))
    return np.searchsorted(used, ids), used.astype(np.int64)


def _plan_boxes(
    ids: Any, nodata: float | None, n_jobs: int | None
) -> list[tuple[Box, NDArray[Any] | None]]:
    """Return boxes, each with the ids to be measured in it, or None if it has all."""
    side = _BLOCK_SIDES[ids.ndim]
    spans = [[slice(n, n + side) for n in range(0, size, side)] for size in ids.shape]
    blocks = list(product(*spans))
    if isinstance(ids, np.ndarray) or len(blocks) == 1:
        return [(tuple(slice(0, size) for size in ids.shape), None)]

    def find_corners(block: Box) -> NDArray[np.int64]:
        """List each object's id, then its least and its negated greatest corner."""
        small, used = _compact(_read_ids(ids, block, nodata))
        rows = [
            [used[index], *(s.start for s in box), *(-s.stop for s in box)]
            for index, box in enumerate(ndimage.find_objects(small), 1)
            if box is not None
        ]
        origin = np.array([span.start for span in block])
        shift = [0, *origin, *-origin]
        return np.array(rows, np.int64).reshape(-1, len(shift)) + shift

    # 1. Join the parts of each object's box.
    rows = np.concatenate(map_threads(find_corners, blocks, n_jobs))
    if not len(rows):
        return [(blocks[0], None)]
    rows = rows[np.argsort(rows[:, 0])]
    rows = np.minimum.reduceat(rows, np.unique(rows[:, 0], return_index=True)[1])

    # 2. The objects whose boxes start in one block are read together.
    _, groups = np.unique(
        rows[:, 1 : 1 + ids.ndim] // side, axis=0, return_inverse=True
    )
    limits = np.cumsum(np.bincount(groups.ravel()))[:-1]
    jobs: list[tuple[Box, NDArray[Any] | None]] = []
    for group in np.split(rows[np.argsort(groups.ravel())], limits):
        starts, stops = np.abs(group[:, 1:].min(axis=0)).reshape(2, -1).tolist()
        chosen = group[:, 0] if len(rows) > 1 else None
        jobs.append((tuple(map(slice, starts, stops)), chosen))
    return jobs


def _measure_box(
    ids: NDArray[Any],
    shades: NDArray[Any] | None,
    box: Box,
    steps: tuple[float, ...],
    names: list[str],
) -> Table:
    """Measure the objects in a box, with their places in the whole image."""
    from skimage.measure import regionprops_table

    small, used = _compact(ids)
    if shades is not None and shades.shape[ids.ndim :] == (1,):
        shades = shades[..., 0]
    try:
        table: Table = regionprops_table(small, shades, names, spacing=steps)
    except (AttributeError, KeyError, NotImplementedError) as error:
        raise ValueError(
            f"One of the properties cannot be measured: {error}"
        ) from error
    table["label"] = used[table["label"]]
    for name in table:
        if found := re.match(r"(bbox|centroid|centroid_weighted)-(\d)", name):
            axis = int(found[2]) % ids.ndim
            step = 1 if found[1] == "bbox" else steps[axis]
            table[name] = table[name] + box[axis].start * step
    return table


def _tidy(raw: Table, shape: tuple[int, ...], keeps_bbox: bool) -> Table:
    """Turn scikit-image's columns into those that `measure_objects` lists."""
    ndim = len(shape)
    table = {
        "label": raw.pop("label"),
        "area" if ndim == 2 else "volume": raw.pop("area"),
    }
    table["equivalent_diameter"] = raw.pop("equivalent_diameter_area")
    # scikit-image's own axis lengths fail for a flat object in 3-D, through rounding.
    inertia = np.array([raw.pop(f"inertia_tensor_eigvals-{n}") for n in range(ndim)])
    variances = np.maximum(inertia.sum(axis=0) / (ndim - 1) - inertia, 0)
    minor, *_, major = 2 * np.sqrt((ndim + 2) * variances)
    table |= {"axis_major_length": major, "axis_minor_length": minor}
    if ndim == 2:
        table["perimeter"] = raw.pop("perimeter_crofton", np.full(len(major), np.nan))
    take = raw.__getitem__ if keeps_bbox else raw.pop
    corners = np.column_stack([take(f"bbox-{n}") for n in range(2 * ndim)])
    touches = (corners == [0] * ndim + list(shape)).any(axis=1)
    return table | raw | {"touches_border": touches}


def _map_coordinates(table: Table, source: object, steps: tuple[float, ...]) -> Table:
    place = source.georeference if isinstance(source, Raster) else None
    if place is None or place.transform is None:
        return {}
    a, b, c, d, e, f = place.transform
    rows, columns = (table[f"centroid-{n}"] / steps[n] + 0.5 for n in range(2))
    return {"x": a * columns + b * rows + c, "y": d * columns + e * rows + f}

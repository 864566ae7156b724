"""Cut the labelled images of a fit into pieces, which can be held out in turn."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import (
    Boundaries,
    Objects,
    Regions,
    Scribbles,
    check_annotations,
)
from sedge._checks._declared import as_raster
from sedge._checks._raster import Raster
from sedge._checks._sequences import NamedSequence, named_items, naming_errors
from sedge._checks._transparency import without_opaque_alpha
from sedge._checks._volume import Volume
from sedge._imaging._exposure import measure_exposure
from sedge._imaging._planes import Plane, list_views
from sedge.detectors._volumes import as_one_image

Image = Raster | Volume
Labels = Objects | Scribbles

# The longest side of a piece, by the number of axes. Objects should seldom be cut.
_MAX_SIDE = {2: 768, 3: 160}
# A shorter side is not halved.
_MIN_SIDE_TO_HALVE = 32
# What the forests read around a labelled pixel.
_CONTEXT = 48
# Of more, a random choice is kept, so that a fit's time and memory have a bound.
_MAX_PIXELS = 32_000_000


class Example(NamedTuple):
    """A labelled image or volume, or a piece of one."""

    image: Image
    labels: Labels
    #: What errors call the image.
    name: str

    @property
    def size(self) -> int:
        """The number of pixels."""
        return int(self.labels.array.size)

    def labelled(self) -> NDArray[np.bool_]:
        """Mark the pixels that have a label."""
        if isinstance(self.labels, Scribbles):
            return self.labels.array > 0
        ignore = self.labels.ignore
        return np.ones(self.labels.shape, bool) if ignore is None else ~ignore

    def crop(self, spans: Sequence[slice]) -> "Example":
        """Copy a part. It keeps the exposure of the whole."""
        return self._moved(lambda array: array[tuple(spans)])

    def halves(self) -> list["Example"]:
        """Cut across the longest side of the labels, with half of them on each side."""
        is_marked = self.labels.array > 0
        counts = [_count_along(is_marked, axis) for axis in range(is_marked.ndim)]
        # A volume's slices stay whole stacks, so that the halves are volumes too.
        axis = max((-2, -1), key=lambda axis: np.count_nonzero(counts[axis]))
        side = len(counts[axis])
        if side < _MIN_SIDE_TO_HALVE:
            return [self]
        middle = counts[axis].cumsum().searchsorted(counts[axis].sum() / 2)
        middle = np.clip(
            middle, _MIN_SIDE_TO_HALVE // 2, side - _MIN_SIDE_TO_HALVE // 2
        )
        spans = [[slice(None)] * is_marked.ndim for _ in range(2)]
        spans[0][axis], spans[1][axis] = slice(middle), slice(middle, None)
        halves = [self.crop(each) for each in spans]
        return [half for half in halves if half.labelled().any()]

    def planes(self) -> list[Plane]:
        """List the planes of a volume that have labels."""
        assert isinstance(self.image, Volume)
        labelled = self.labelled()
        views = list_views(labelled.shape, self.image.spacing)
        return [plane for view in views for plane in view if labelled[plane.key].any()]

    def cut_plane(self, plane: Plane) -> "Example":
        """Return a plane of a volume as the first stage will see it."""
        assert isinstance(self.image, Volume)
        voxels = self.image.array
        image = as_raster(self.image._with_facts(voxels[plane.key]))
        if (missing := image.find_missing()) is not None:
            # Interpolation mixes these pixels into their neighbours.
            missing = plane.interpolate(missing.astype(np.float32)) > 0
        image = image.replace(pixels=plane.interpolate(image.pixels), missing=missing)
        labels = self.labels._moved(lambda array: plane.repeat(array[plane.key]))
        return Example(image, labels, self.name)

    def turned(self, way: int) -> "Example":
        """Return an image in one of its eight orientations, numbered from 0."""

        def turn(array: NDArray[Any]) -> NDArray[Any]:
            return np.rot90(array[::-1] if way >= 4 else array, way)

        return self._moved(turn)

    def _moved(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> "Example":
        """Rearrange the pixels of the image and of its labels alike, in copies."""
        image = self.image
        if isinstance(image, Volume):
            image = image.replace(array=move(image.array).copy())
        else:
            missing = None if image.missing is None else move(image.missing).copy()
            image = image.replace(pixels=move(image.pixels).copy(), missing=missing)
        return Example(image, self.labels._moved(move), self.name)


class NamedParts(NamedSequence):
    """Something of each example, which errors call by the name of its whole image."""

    def __init__(self, examples: Sequence[Example], parts: Sequence[Any]) -> None:
        self._examples, self._parts = examples, parts

    def _name_of(self, index: int) -> str:
        return self._examples[index].name

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return NamedParts(self._examples[index], self._parts[index])
        return self._parts[index]


def _count_along(mask: NDArray[np.bool_], axis: int) -> NDArray[np.intp]:
    others = tuple(other for other in range(mask.ndim) if other != axis)
    return np.asarray(np.count_nonzero(mask, axis=others))


def with_exposure(image: Any, name: str) -> Image:
    """Read an image or volume, and measure its exposure once for all its parts."""
    if not isinstance(image, Volume):
        raster = as_raster(image, name)
        if raster.exposure is not None:
            return raster
        return raster.replace(exposure=measure_exposure(without_opaque_alpha(raster)))
    flat = with_exposure(as_one_image(image), name)
    assert isinstance(flat, Raster)
    voxels = flat.pixels.reshape(image.shape)
    if flat.missing is not None:
        mask = np.broadcast_to(flat.missing[..., None], flat.shape)
        voxels = np.ma.MaskedArray(voxels, mask.reshape(image.shape))
    return image.replace(array=voxels, exposure=flat.exposure)


def check_labels(item: Any, shape: tuple[int, ...], name: str) -> Labels:
    """Return an item of ``y`` as objects or strokes of its image's shape."""
    if isinstance(item, list | tuple) and len(item) and hasattr(item[0], "boundaries"):
        if len(item) > 1:
            raise ValueError(
                f"{name} holds {len(item)} annotations, but objects are learned from "
                "one for each image. Choose one."
            )
        item = item[0]
    if isinstance(item, Regions | Boundaries) and not isinstance(item, Objects):
        raise ValueError(
            f"{name} holds {type(item).__name__}, which do not say what is background. "
            "Pass sedge.Objects(labels), or read files with kind='objects'."
        )
    if not isinstance(item, Objects | Scribbles):
        if len(shape) == 2:  # refuses paths, photographs and outlines
            check_annotations(item, shape, name)
        with naming_errors(name):
            item = Objects(item)
    if item.shape != shape:
        hint = " Is it transposed?" if item.shape == shape[::-1] else ""
        if len(item.shape) > len(shape):
            hint = " Wrap a 3-D image in sedge.Volume."
        raise ValueError(
            f"{name} has shape {item.shape}, but its image has shape {shape}.{hint}"
        )
    return item


def grid_shape(image: Image) -> tuple[int, ...]:
    """Return the shape of an image's or a volume's labels."""
    return image.shape[: 3 if isinstance(image, Volume) else 2]


def read_pieces(
    X: Sequence[Any], y: Sequence[Any], random: np.random.Generator
) -> list[Example]:
    """Read and check each image once, and keep copies of its labelled parts."""
    kept: list[tuple[float, int, Example]] = []
    n_pieces = n_pixels = 0
    first_kind = None
    for image, target in zip(named_items(X, "X"), named_items(y, "y"), strict=True):
        pixels = with_exposure(image.read(), image.name)
        labels = check_labels(target.read(), grid_shape(pixels), target.name)
        kind = f"{type(labels).__name__} in {len(labels.shape)}-D"
        first_kind = first_kind or kind
        if kind != first_kind:
            raise ValueError(
                f"{target.name} holds {kind}, but the labels before it are "
                f"{first_kind}. Fit on one kind."
            )
        for piece in _cut(Example(pixels, labels, image.name)):
            heapq.heappush(kept, (random.random(), n_pieces, piece))
            n_pieces, n_pixels = n_pieces + 1, n_pixels + piece.size
            while n_pixels > _MAX_PIXELS:
                n_pixels -= heapq.heappop(kept)[2].size
    return [piece for _, _, piece in sorted(kept, key=lambda entry: entry[1])]


def _cut(example: Example) -> Iterator[Example]:
    """Yield even tiles of the part that has labels."""
    labelled = example.labelled()
    if not labelled.any():
        return
    spans = []
    for axis, size in enumerate(labelled.shape):
        used = np.flatnonzero(_count_along(labelled, axis))
        start, stop = max(used[0] - _CONTEXT, 0), min(used[-1] + 1 + _CONTEXT, size)
        n_tiles = math.ceil((stop - start) / _MAX_SIDE[labelled.ndim])
        cuts = np.linspace(start, stop, n_tiles + 1).astype(int).tolist()
        spans.append([slice(*ends) for ends in pairwise(cuts)])
    for tile in product(*spans):
        if labelled[tile].any():
            yield example.crop(tile)


def deal(pieces: list[Example], n_folds: int) -> list[list[Example]]:
    """Share pieces among folds, each with about as many labels."""
    folds: list[list[Example]] = [[] for _ in range(n_folds)]
    totals = np.zeros(n_folds)
    amounts = [np.count_nonzero(piece.labels.array) for piece in pieces]
    for index in np.argsort(amounts, kind="stable")[::-1]:
        folds[totals.argmin()].append(pieces[index])
        totals[totals.argmin()] += amounts[index]
    return folds

"""Cut the labelled images of a fit into pieces, which can be held out in turn."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise, product
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d

from sedge._annotations import (
    Boundaries,
    Objects,
    Regions,
    Scribbles,
)
from sedge._annotations._appearance import (
    looks_blended,
    looks_like_drawing,
    looks_like_photograph,
)
from sedge._annotations._base import MAX_BANDS
from sedge._checks._declared import as_raster
from sedge._checks._raster import Exposure, Raster
from sedge._checks._sequences import NamedSequence, named_items, naming_errors
from sedge._checks._transparency import without_opaque_alpha
from sedge._checks._volume import Volume
from sedge._imaging._exposure import measure_exposure
from sedge._imaging._planes import MIN_SLICES, Plane, list_views
from sedge.detectors._volumes import as_one_image, in_memory, measure_volume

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
# Up to so many ids, each in so many pieces or more, are kinds of pixel.
_MAX_CLASS_IDS, _MIN_PIECES_PER_CLASS = 3, 3
# Even between thick sections, most voxels of an object lie above more of it.
_MIN_CONTINUING_SHARE = 0.2
# With so many holes for each object, one that spans the frame is the background.
_MIN_HOLES_PER_OBJECT = 3


class Example(NamedTuple):
    """A labelled image or volume, or a piece of one."""

    image: Image
    labels: Labels
    #: What errors call the image.
    name: str
    #: Whether it was made up from another.
    is_copy: bool = False
    #: False if labels were too few to hold it out from the first stage.
    is_unseen: bool = True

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

    def usable(self) -> NDArray[np.bool_]:
        """Mark the labelled pixels that the image does not miss."""
        image, labelled = self.image, self.labelled()
        raster = as_one_image(image) if isinstance(image, Volume) else image
        if (missing := raster.find_missing()) is None or raster.is_cut_out:
            return labelled
        return labelled & ~missing.reshape(labelled.shape)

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
        """Return an image in one of its eight orientations, which then repeat."""

        def turn(array: NDArray[Any]) -> NDArray[Any]:
            return np.rot90(array[::-1] if way % 8 >= 4 else array, way)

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

    def measure(pixels: Any) -> Exposure:
        return measure_exposure(without_opaque_alpha(as_raster(pixels, name)))

    if isinstance(image, Volume):
        volume = in_memory(image)
        return volume.replace(exposure=measure_volume(volume, measure))
    raster = as_raster(image, name)
    return raster.replace(exposure=raster.exposure or measure(raster))


def check_labels(item: Any, shape: tuple[int, ...], name: str) -> Labels:
    """Return an item of ``y`` as objects or strokes of its image's shape."""
    if isinstance(item, list | tuple) and len(item) and hasattr(item[0], "array"):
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
        plain = item
        if isinstance(plain, str | PathLike):
            raise TypeError(f"{name} is a path. Read it with sedge.io.read_objects.")
        with naming_errors(name):
            item = Objects(plain)
        if item.shape == shape and len(shape) == 2:
            _refuse_other_labels(item, name)
            _refuse_pictures(item.labels, name)
    if item.shape != shape:
        hint = " Is it transposed?" if item.shape == shape[::-1] else ""
        if len(item.shape) > len(shape):
            hint = " Wrap a 3-D image in sedge.Volume."
        raise ValueError(
            f"{name} has shape {item.shape}, but its image has shape {shape}.{hint}"
        )
    return item


def _refuse_pictures(labels: NDArray[np.unsignedinteger], name: str) -> None:
    """Refuse a plain array that shows something else than objects."""
    if looks_like_photograph(labels) or looks_blended(labels, None):
        problem = (
            "a photograph, or like labels after JPEG or smooth resizing. Are the "
            "arguments swapped?"
        )
    # Thin zeros between wide objects are walls, and welcome.
    elif 2 * np.count_nonzero(labels) < labels.size and looks_like_drawing(labels):
        problem = "lines. If they are outlines, fill them, or pass array == 0."
    else:
        return
    raise ValueError(
        f"{name} looks like {problem} If these are objects, pass sedge.Objects(array)."
    )


def _refuse_other_labels(objects: Objects, name: str) -> None:
    """Refuse ids that cannot each be one object."""
    from skimage.measure import label

    labels = objects.labels
    n_ids = int(labels.max())
    if 1 < n_ids <= _MAX_CLASS_IDS:
        n_pieces = label(labels, return_num=True)[1]
        if n_pieces >= _MIN_PIECES_PER_CLASS * n_ids:
            raise ValueError(
                f"{name} has {n_ids} ids in {n_pieces} separate pieces, so they look "
                "like strokes or classes, not objects. For strokes, pass "
                "sedge.Scribbles(array) or --kind scribbles. To make each piece an "
                "object, number them with skimage.measure.label."
            )
    if _looks_inverted(objects):
        raise ValueError(
            f"{name} has one object that spans the frame and is full of holes, so it "
            "seems to mark the background. Invert it: objects must be above 0, and the "
            "background 0."
        )
    if labels.ndim == 3:
        both = (labels[1:] > 0) & (labels[:-1] > 0)
        n_kept = np.count_nonzero(both & (labels[1:] == labels[:-1]))
        if n_kept < _MIN_CONTINUING_SHARE * np.count_nonzero(both):
            raise ValueError(
                f"The ids of {name} do not continue from slice to slice. If each slice "
                "was labelled alone, fit on the slices as images (--axes TYX). That "
                "model segments volumes too."
            )


def _looks_inverted(objects: Objects) -> bool:
    """Tell whether a mask shows dark objects on white, which makes the ground one."""
    from skimage.measure import label

    def sides(array: NDArray[Any]) -> list[NDArray[Any]]:
        return [array.take(end, axis) for axis in (-2, -1) for end in (0, -1)]

    labels = objects.labels
    if not reduce(np.intersect1d, sides(labels)).any():
        return False
    n_objects = int(labels.max())
    # Objects that touch come from no mask. A wall or a sky may well span a scene.
    if label(labels > 0, connectivity=1, return_num=True)[1] != n_objects:
        return False
    is_gap = labels == 0
    if objects.unlabelled is not None:
        is_gap &= ~objects.unlabelled
    gaps = label(is_gap, connectivity=1)
    holes = np.setdiff1d(gaps[is_gap], reduce(np.union1d, sides(gaps)))
    return len(holes) >= _MIN_HOLES_PER_OBJECT * n_objects


def _labelled_slices(example: Example) -> list[Example]:
    """Return a volume's slices as images, if too few in a row have labels for 3-D."""
    if not isinstance(example.image, Volume) or isinstance(example.labels, Scribbles):
        return [example]
    is_labelled = example.labelled().any(axis=(1, 2))
    if minimum_filter1d(is_labelled, MIN_SLICES, mode="constant").any():
        return [example]
    slabs = [slice(z, z + 1) for z in np.flatnonzero(is_labelled).tolist()]
    return [example.cut_plane(Plane(0, slab, (1, 1))) for slab in slabs]


def grid_shape(image: Image) -> tuple[int, ...]:
    """Return the shape of an image's or a volume's labels."""
    return image.shape[: 3 if isinstance(image, Volume) else 2]


def read_pieces(
    X: Sequence[Any], y: Sequence[Any], random: np.random.Generator
) -> list[Example]:
    """Read and check each image once, and keep copies of its labelled parts."""
    kept: list[tuple[float, int, Example]] = []
    n_pixels, first_kind = 0, None
    for number, piece in enumerate(_read_all(X, y)):
        kind = f"{type(piece.labels).__name__} in {len(piece.labels.shape)}-D"
        first_kind = first_kind or kind
        if kind != first_kind:
            raise ValueError(
                f"The labels of {piece.name} are {kind}, but those before it are "
                f"{first_kind}. Fit on one kind."
            )
        heapq.heappush(kept, (random.random(), number, piece))
        n_pixels += piece.size
        while n_pixels > _MAX_PIXELS:
            n_pixels -= heapq.heappop(kept)[2].size
    return [piece for _, _, piece in sorted(kept, key=lambda entry: entry[1])]


def _read_all(X: Sequence[Any], y: Sequence[Any]) -> Iterator[Example]:
    for item, target in zip(named_items(X, "X"), named_items(y, "y"), strict=True):
        given, drawn = item.read(), target.read()
        shape = tuple(getattr(drawn, "shape", ()))
        is_stack = len(shape) == 3 and shape[2] > MAX_BANDS
        if is_stack and not isinstance(given, Volume) and np.shape(given)[:3] == shape:
            raise ValueError(
                f"{target.name} labels a volume, but {item.name} is a plain array. "
                "Wrap it in sedge.Volume, or pass list(stack) for separate images."
            )
        image = with_exposure(given, item.name)
        labels = check_labels(drawn, grid_shape(image), target.name)
        for example in _labelled_slices(Example(image, labels, item.name)):
            if isinstance(example.labels, Objects):
                _refuse_other_labels(example.labels, target.name)
            yield from _cut(example)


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


def are_pictures(pieces: Sequence[Example]) -> bool:
    """Tell whether all pieces are grey or RGB."""
    for image, *_ in pieces:
        raster = as_one_image(image) if isinstance(image, Volume) else image
        if without_opaque_alpha(raster).shape[2] not in (1, 3):
            return False
        if "depth" in (raster.bands or ()):
            return False
    return True


def deal(pieces: list[Example], n_folds: int) -> list[list[Example]]:
    """Share pieces among folds, each with about as many labels."""
    folds: list[list[Example]] = [[] for _ in range(n_folds)]
    totals = np.zeros(n_folds)
    amounts = [np.count_nonzero(piece.labels.array) for piece in pieces]
    for index in np.argsort(amounts, kind="stable")[::-1]:
        folds[totals.argmin()].append(pieces[index])
        totals[totals.argmin()] += amounts[index]
    return folds

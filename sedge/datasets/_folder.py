"""Your own images and labels, from folders or stacks."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sedge._checks._parameters import check_choice
from sedge._storage._atomic import PathLike
from sedge.datasets._items import ImageItem, LabelItem, PixelFile, ShapeFile
from sedge.datasets._label_files import list_labels
from sedge.datasets._sequence import FileSequence
from sedge.datasets._volumes import VolumeItem, VolumeLabelItem, pair_time_points
from sedge.io import (
    MAX_PIXELS,
    STORE_SUFFIXES,
    Header,
    find_partners,
    list_files,
    read_header,
    scan_folder,
)
from sedge.io._alignment import Companion, companion_axes, find_turns
from sedge.io._images import Alpha
from sedge.io._labels._labelme import LabelmeShapes
from sedge.io._labels._options import KINDS, Kind, Unlabelled, check_unlabelled
from sedge.io._labels._shapes import ShapeSet
from sedge.io._pairing import require_partners, same_files
from sedge.io._vectors._reading import MapShapes

_Partners = Mapping[Path, Path | ShapeSet]
_OBJECT_KINDS = ("objects", "scribbles")


def load_folder(
    images: PathLike,
    labels: PathLike | Sequence[PathLike],
    *,
    label_suffix: str | None = None,
    skip_unlabelled: bool = False,
    allow_extra: bool = False,
    bands: PathLike | Sequence[PathLike] = (),
    depth: PathLike | None = None,
    kind: Kind | Literal["classes", "scribbles"] = "auto",
    volumes: bool = False,
    spacing: Sequence[float] | None = None,
    unlabelled: Unlabelled = None,
    nodata: float | None = None,
    alpha: Alpha = None,
    as_stored: bool | None = None,
    axes: str | None = None,
    variable: str | None = None,
    label_variable: str | None = None,
    max_pixels: float | None = MAX_PIXELS,
) -> tuple[FileSequence, FileSequence]:
    """Load labelled images as the `X` and `y` of a detector, in file-name order.

    Files are paired by name, as by `sedge.io.pair_files`. A missing partner, or a
    difference in size or in place on the earth, is reported at once. Pixels are read
    only when an item is used, so a set of any size takes little memory.

    Parameters
    ----------
    images : str or path-like
        A folder, or one file. Each page of a stack counts as one image. For objects,
        HDF5 files and Zarr folders count too, if the folder has no other images.
    labels : str, path-like or a sequence of them
        A folder or file with the annotations, in any form that
        `sedge.io.read_annotations` takes. JSON may share the folder of the images.
        One file of shapes on the earth labels all the images that it lies on.
        With several, each is one annotator, who need not have labelled every image.
    label_suffix : str, optional
        How the names of the label files end, such as "_mask" or "_seg.png". With it,
        they too may share the folder of the images.
    skip_unlabelled : bool, default=False
        Whether to leave out images that have no labels. Otherwise they are an error.
    allow_extra : bool, default=False
        Whether a folder may hold labels that have no image. A COCO file always may.
    bands : str, path-like or a sequence of them, optional
        Folders or files with further bands, such as infrared. They follow the image's
        own bands, joined by `sedge.io.stack_bands`.
    depth : str or path-like, optional
        A folder or file with a last band of depth, in which 0 and NaN are holes.
    kind : str, default="auto"
        Whether the labels fill "regions" or draw "boundaries", which "auto" tells from
        each file; number "objects" on a background of 0; are "scribbles", with the
        values of `sedge.Scribbles`; or are "classes" whose values matter.
    volumes : bool, default=False
        Whether each stack, HDF5 file or Zarr folder is a `sedge.Volume`, or one for
        each time point. `kind` must be "objects" or "scribbles".
    spacing : (float, float, float), optional
        The depth, height and width of a voxel, in place of the files'.
    unlabelled : number, (R, G, B), "transparent" or "none", optional
        What marks the areas to leave out of training and scoring, as for
        `sedge.io.read_annotations`.
    nodata : float, optional
        What marks pixels without a measurement, in all bands of an image or band
        file. Their rim is no edge, and a model that is fitted on them remembers the
        value. NaN and a file's own no-data value need no mention.
    alpha : {"transparency", "data"}, optional
        What a band that the file calls alpha holds. It must be given for a TIFF whose
        alpha is not opaque, as tifffile and GDAL call any fourth band so.
    as_stored : bool, optional
        For photographs that EXIF rotates: whether labels and bands without a rotation
        of their own match the stored pixels (True) or the upright view (False). By
        default their sizes decide, and it is an error if they cannot.
    axes : str, optional
        The axes of the images, as for `sedge.io.read_image`. Without a "C", they are
        those of the other files too.
    variable : str, optional
        Which array to read from each .mat, HDF5 or Zarr file, or which layer of a
        GeoPackage.
    label_variable : str, optional
        Which array holds the labels of objects, which may then share the image's file.
    max_pixels : int or None, default=250_000_000
        A larger image is refused.

    Returns
    -------
    X : FileSequence of ndarray or Raster of shape (H, W) or (H, W, C)
        The upright images. One with missing pixels, a bit depth, further bands or the
        exposure of a stack is a `sedge.Raster`, which can be used as an array too.
        With `volumes`, each is a `sedge.Volume`.
    y : FileSequence of list of Regions, Boundaries, Objects or Scribbles
        For each image, one annotation per annotator. With ``kind="classes"``, one
        integer array of shape (H, W) instead, masked where it is unlabelled.
    """
    check_choice(kind, "kind", (*KINDS, "classes", "scribbles"))
    check_choice(alpha, "alpha", (None, "transparency", "data"))
    check_unlabelled(unlabelled)
    label_places = _as_list(labels)
    if (volumes or kind in ("classes", "scribbles")) and len(label_places) > 1:
        raise ValueError(f"kind={kind!r} takes one folder of labels here, not several.")
    if volumes:
        check_choice(kind, "With volumes, kind", _OBJECT_KINDS)
        if _as_list(bands) or depth is not None or as_stored is not None:
            raise ValueError("bands, depth and as_stored are not for volumes.")
    elif spacing is not None:
        raise ValueError("spacing is for volumes, not for images.")
    elif label_variable is not None and kind not in _OBJECT_KINDS:
        raise ValueError("label_variable is for objects and scribbles.")

    def counts_stores(place: PathLike) -> bool:
        # Beside ordinary images, they are as a rule another program's results.
        return volumes or (kind in _OBJECT_KINDS and not scan_folder(place).images)

    if label_variable is not None and same_files(
        [Path(images)], [Path(label_places[0])]
    ):
        files = list_files(images, stores=True)
        annotators: list[_Partners] = [{file: file for file in files}]
    else:
        files, annotators = _pair_labels(
            images, label_places, label_suffix, allow_extra, variable, counts_stores
        )
    skipped = [file for file in files if not any(file in each for each in annotators)]
    if not skip_unlabelled or len(skipped) == len(files):
        where = " or ".join(map(str, label_places)) or "labels"
        can_skip = len(skipped) < len(files)
        remedy = "pass skip_unlabelled=True" if can_skip else "give the files one name"
        require_partners(skipped, where, remedy)
    files = sorted(set(files) - set(skipped), key=lambda file: file.name)
    if volumes:
        partners = {file: annotators[0][file] for file in files}
        pairs = pair_time_points(partners, axes, variable, label_variable, max_pixels)
        return (
            FileSequence(
                [VolumeItem(own, spacing, nodata, alpha) for own, _ in pairs], skipped
            ),
            FileSequence(
                [VolumeLabelItem(other, kind, unlabelled) for _, other in pairs]
            ),
        )
    band_places = [*_as_list(bands), *([] if depth is None else [depth])]
    further = [find_partners(files, place) for place in band_places]

    aligner = _Aligner(files, [*annotators, *further], axes, variable, max_pixels)
    label_files = [
        aligner.align(each, as_stored, label_variable) for each in annotators
    ]
    band_files = [aligner.align(partners, as_stored) for partners in further]
    X, y = [], []
    for file in files:
        own = aligner.image_file(file)
        parts = (own, *(each[file] for each in band_files))
        truths = tuple(each[file] for each in label_files if file in each)
        for page in range(own.n_pages) if own.n_pages > 1 else [None]:
            X.append(ImageItem(parts, page, nodata, alpha, depth is not None))
            y.append(LabelItem(truths, page, kind, unlabelled))
    return FileSequence(X, skipped), FileSequence(
        y, class_names=_class_names(annotators)
    )


def _pair_labels(
    images: PathLike,
    label_places: Sequence[PathLike],
    suffix: str | None,
    allow_extra: bool,
    layer: str | None,
    counts_stores: Callable[[PathLike], bool],
) -> tuple[list[Path], list[_Partners]]:
    """Return the images, and for each annotator the labels of those that have any."""
    files = list_files(images, stores=counts_stores(images))
    annotators = [
        list_labels(place, files, suffix, layer, counts_stores(place))
        for place in label_places
    ]
    for annotator in annotators:
        are_labels = same_files(files, list(annotator.names))
        files = [file for file in files if file not in are_labels]
    if not files:
        raise ValueError(f"{images} holds labels, but no image.")
    allow_extra = allow_extra or files == [Path(images)]
    return files, [each.pair(files, allow_extra) for each in annotators]


class _Aligner:
    """Read the headers of the images once, and lay other files over them."""

    def __init__(
        self,
        images: Sequence[Path],
        partners: Sequence[_Partners],
        axes: str | None,
        variable: str | None,
        max_pixels: float | None,
    ) -> None:
        self._axes, self._variable = axes, variable
        others = [file for each in partners for file in each.values()]
        takes_variable = any(isinstance(file, MapShapes) for file in others) or any(
            map(self._variable_of, [*images, *others])
        )
        if variable is not None and not takes_variable:
            raise ValueError(
                "variable chooses within .mat, HDF5, Zarr and GeoPackage files, but "
                "there are none."
            )
        self._headers = {
            file: read_header(
                file, axes=axes, variable=self._variable_of(file), max_pixels=max_pixels
            )
            for file in images
        }

    def image_file(self, image: Path) -> PixelFile:
        """Return the file of an image's own pixels."""
        n_pages = self._headers[image].n_pages
        return PixelFile(image, n_pages, 1, self._axes, self._variable_of(image))

    def align(
        self, partners: _Partners, as_stored: bool | None, variable: str | None = None
    ) -> dict[Path, Any]:
        """Map each image to its partner as a `PixelFile` or `ShapeFile`, if it fits."""
        axes = companion_axes(self._axes)
        companions = []
        for image, partner in partners.items():
            if isinstance(partner, ShapeSet):
                path, header = partner.path, Header((partner.size,), 1, "annotations")
            else:
                name = variable or self._variable_of(partner)
                path, header = (
                    partner,
                    read_header(partner, axes=axes, variable=name),
                )
            # labelme shows a photograph upright.
            is_upright = isinstance(partner, LabelmeShapes)
            companions.append(
                Companion(image, self._headers[image], path, header, is_upright)
            )
        aligned: dict[Path, Any] = {}
        for each, turn in zip(
            companions, find_turns(companions, as_stored), strict=True
        ):
            partner = partners[each.image]
            if isinstance(partner, ShapeSet):
                aligned[each.image] = ShapeFile(partner, turn)
            else:
                name = variable or self._variable_of(partner)
                aligned[each.image] = PixelFile(
                    partner, each.header.n_pages, turn, axes, name
                )
        return aligned

    def _variable_of(self, file: Path | ShapeSet) -> str | None:
        holds_several = isinstance(file, Path) and (
            file.suffix.lower() in (".mat", *STORE_SUFFIXES)
        )
        return self._variable if holds_several else None


def _class_names(annotators: Sequence[_Partners]) -> dict[int, str]:
    for labels in annotators[0].values():
        if isinstance(labels, ShapeSet):
            return labels.class_names
    return {}


def _as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)

"""Find the labels of each image, in a folder or in one file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from sedge._storage._atomic import PathLike
from sedge.io._folders import fold_name, list_files, scan_folder, some_of
from sedge.io._header import read_header
from sedge.io._labels._json import find_shapes, is_json, read_shape_sets
from sedge.io._labels._labelme import LabelmeShapes, number_classes_alike
from sedge.io._labels._shapes import ShapeSet
from sedge.io._pairing import match_names, name_labels, require_partners, same_files
from sedge.io._vectors._reading import Layer, is_vector

# The labels of YOLO (.txt), and of CVAT and VOC's boxes (.xml).
_OTHER_FORMATS = (".txt", ".xml", ".csv")
_USE_SUFFIX = "say how the labels' names end (label_suffix='_mask'; --label-suffix)"


@dataclass
class LabelFiles:
    """One annotator's labels, before they are paired with images."""

    place: Path
    #: The files that label one image each, and the name of that image.
    names: dict[Path, str] = field(default_factory=dict)
    #: The shapes in those of them that are labelme's.
    labelme: dict[Path, ShapeSet] = field(default_factory=dict)
    #: The shapes in COCO files, which name their images themselves.
    coco: list[ShapeSet] = field(default_factory=list)

    def pair(
        self, images: Sequence[Path], allow_extra: bool
    ) -> dict[Path, Path | ShapeSet]:
        """Map each image that has labels to their file or shapes."""
        if len(images) == len(self.names) == 1 and self.place in self.names:
            partners = {images[0]: self.place}
        else:
            partners = match_names(images, self.names) if self.names else {}
        if not allow_extra:
            # Labels without an image are work that a misspelt name would lose.
            extra = sorted(self.names.keys() - partners.values())
            otherwise = "move these away" if partners else _USE_SUFFIX
            require_partners(extra, images[0].parent, otherwise)
        found: dict[Path, Path | ShapeSet] = {}
        found |= find_shapes(images, self.coco)
        found |= {
            image: self.labelme.get(file, file) for image, file in partners.items()
        }
        return found


@dataclass
class MapFiles(LabelFiles):
    """Shapes on the earth: one file for all the images, or else a file for each."""

    layer: str | None = None

    def pair(
        self, images: Sequence[Path], allow_extra: bool
    ) -> dict[Path, Path | ShapeSet]:
        """Map each image to the shapes that lie on it, if any do."""
        if self.place.is_file():
            covered = {self.place: list(images)}
        else:
            partners = super().pair(images, allow_extra)
            covered = {Path(str(file)): [image] for image, file in partners.items()}
        found: dict[Path, Path | ShapeSet] = {}
        for file, its_images in covered.items():
            layer = Layer(file, self.layer)
            for image in its_images:
                if shapes := layer.lay_over(image, read_header(image)):
                    found[image] = shapes
            if found.keys().isdisjoint(its_images):
                raise layer.miss_error(some_of(its_images))
        return found


def list_labels(
    place: PathLike,
    images: Sequence[Path],
    suffix: str | None,
    layer: str | None,
    stores: bool,
) -> LabelFiles:
    """Tell the labels in a folder from the images that may lie beside them."""
    found = scan_folder(place, stores=stores)
    vectors = list(filter(is_vector, [*found.images, *found.other_files]))
    # Pictures that are not the images themselves were burnt from the shapes.
    others = set(found.images) - same_files(found.images, images) - set(vectors)
    if vectors and not others and not any(map(is_json, found.other_files)):
        return MapFiles(Path(place), name_labels(vectors, suffix, place), layer=layer)
    if Path(place).is_file() or not (
        found.images or any(map(is_json, found.other_files))
    ):
        _refuse_other_formats([*found.images, *found.other_files])
    files = [*found.images, *filter(is_json, found.other_files)]
    names = name_labels(files, suffix, place)
    if not names:
        list_files(place, stores=stores)  # raises, and suggests the subfolders
    pictures = [file for file in names if not is_json(file)]
    holds_the_images = suffix is None and bool(same_files(pictures, images))

    shape_sets: list[ShapeSet] = []
    errors = []
    for file in filter(is_json, names):
        try:
            shape_sets += read_shape_sets(file)
        except ValueError as error:
            errors.append((file, error))
    # Pictures are the labels, unless they are what the JSON beside them describes.
    described = {fold_name(PureWindowsPath(s.image_name).name) for s in shape_sets}
    is_described = any(fold_name(file.name) in described for file in pictures)
    if pictures and not holds_the_images and not is_described:
        return LabelFiles(Path(place), {file: names[file] for file in pictures})

    # Other programs' JSON may lie about, but not under the name of an image.
    image_names = {fold_name(image.stem) for image in images}
    for file, failure in errors:
        if not shape_sets or fold_name(names[file]) in image_names:
            raise failure
    if not shape_sets:
        raise ValueError(
            f"{place} is given for both sides of the pairs. Use two folders, or say "
            "how the labels' names end, as in label_suffix='_mask' (--label-suffix)."
        )
    labelme = number_classes_alike(
        s for s in shape_sets if isinstance(s, LabelmeShapes)
    )
    return LabelFiles(
        Path(place),
        {shapes.path: names[shapes.path] for shapes in labelme},
        {shapes.path: shapes for shapes in labelme},
        [shapes for shapes in shape_sets if not isinstance(shapes, LabelmeShapes)],
    )


def _refuse_other_formats(files: Sequence[Path]) -> None:
    for file in files:
        if file.suffix.lower() in _OTHER_FORMATS:
            raise ValueError(
                f"sedge does not read labels such as {file}. Export them as COCO's "
                "JSON, or as PNG masks."
            )

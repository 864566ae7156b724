"""The two models that look at pixels, and the cues that they give."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sedge._annotations import Scribbles
from sedge._checks._declared import as_raster
from sedge._checks._images import full_scale
from sedge._checks._limits import SizeLimit
from sedge._checks._types import ImageLike
from sedge._checks._volume import Volume
from sedge._imaging._planes import Sheet, fill_view, list_sheets, list_views
from sedge._pixel_classifier import PixelClassifier
from sedge._runtime._parallel import map_threads
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._structured import StructuredEdgeDetector
from sedge.detectors._volumes import (
    detect_volume,
    in_memory,
    prepare_volume,
)
from sedge.segmentation._objects._examples import Labels

# The classes of pixels. The first three are those of `Scribbles`, whose boundaries
# count as walls. A *wall* lies between two objects, and a *rim* between an object and
# the background.
CLASSES = BACKGROUND, INSIDE, WALL, RIM = 1, 2, 3, 4

# The planes of the cues: the probabilities of three classes, the detector's strength,
# and the image's lightness. Each is a byte.
N_CUES = 5
BACKGROUND_CUE, WALL_CUE, RIM_CUE, EDGE_CUE, LIGHTNESS_CUE = range(N_CUES)
_CUE_OF_CLASS = {BACKGROUND: BACKGROUND_CUE, WALL: WALL_CUE, RIM: RIM_CUE}

# Segmenting takes about 30 bytes a pixel, and the kernels count pixels in 32 bits.
_SIZE_LIMIT = SizeLimit(
    "segmenting at once",
    500_000_000,
    remedy="Use sedge.segmentation.segment_chunked.",
)


class Cues(NamedTuple):
    """What the first stage says of an image, which is a volume of one slice."""

    #: (N_CUES, Z, H, W).
    planes: NDArray[np.uint8]
    #: (Z, H, W), or None if no pixel is missing.
    missing: NDArray[np.bool_] | None
    spacing: tuple[float, float, float]


class FirstStage(NamedTuple):
    """A fitted classifier and detector."""

    classifier: PixelClassifier
    detector: BaseEdgeDetector | None

    def look_at(self, image: ImageLike | Volume, name: str, n_jobs: int | None) -> Cues:
        """Compute the cues of an image or a volume."""
        if isinstance(image, Volume):
            depth, height, width = image.shape[:3]
            _SIZE_LIMIT.check((depth * height, width), name)
            return self._look_at_volume(in_memory(image), name, n_jobs)
        raster = as_raster(image, name)
        _SIZE_LIMIT.check(raster.shape, name)
        prepared = self.classifier._prepare(raster, name)
        planes = np.zeros((N_CUES, 1, *raster.shape[:2]), np.uint8)
        for cue, shares in self._classify(prepared.pixels, n_jobs).items():
            _to_bytes(shares, planes[cue, 0])
        missing = None if prepared.missing is None else prepared.missing[None]
        if (detector := self.detector) is not None:
            if not self._read_alike(detector):
                prepared = detector._prepare(raster, name)
            # Not `detect`: a shipped model would shrink a large image, and its objects.
            edges = detector._detect_checked(prepared.pixels, n_jobs)
            _to_bytes(edges, planes[EDGE_CUE, 0])
        return Cues(planes, missing, (1, 1, 1))

    def _read_alike(self, detector: BaseEdgeDetector) -> bool:
        """Tell whether both models are forests that level an image the same way."""
        return (
            isinstance(detector, StructuredEdgeDetector)
            and detector.level_exposure is self.classifier.level_exposure is True
            and detector.input_["levels"] is self.classifier.input_["levels"] is None
            and detector.colour_ == self.classifier.colour_
            and detector._input_rules() == self.classifier._input_rules()
        )

    def _classify(
        self, pixels: NDArray[Any], n_jobs: int | None
    ) -> dict[int, NDArray[np.float32]]:
        """Return the cues of checked pixels, all but the detector's, from 0 to 1."""
        shares = self.classifier._forest().probabilities(pixels, n_jobs)
        cues = {
            _CUE_OF_CLASS[label]: shares[..., index]
            for index, label in enumerate(self.classifier.classes_.tolist())
            if label != INSIDE
        }
        bands = self.classifier._bands()
        used = bands.groups[0][: pixels.shape[2]]
        black, white = bands.ranges[used].mean(axis=0) * full_scale(pixels.dtype)
        total = sum(pixels[:, :][..., band].astype(np.float32) for band in used)
        cues[LIGHTNESS_CUE] = ((total / len(used) - black) / (white - black)).clip(0, 1)
        return cues

    def _look_at_volume(self, volume: Volume, name: str, n_jobs: int | None) -> Cues:
        """Join the cues of the volume's views."""
        prepared = prepare_volume(self.classifier._input_rules(), volume, name)
        shape = volume.shape[:3]
        views = list_views(shape, volume.spacing, sparse=True)
        planes = np.zeros((N_CUES, *shape), np.uint8)

        def classify(sheet: Sheet) -> dict[int, list[NDArray[np.uint8]]]:
            pixels = self.classifier._check_image(sheet.join(prepared.pixels), name)
            return {
                cue: [
                    _to_bytes(plane.shrink(shares, np.mean))
                    for plane, shares in sheet.split(result)
                ]
                for cue, result in self._classify(pixels, 1).items()
            }

        for view in views:
            sheets = map_threads(classify, list_sheets(view, shape), n_jobs)
            for cue in sheets[0]:
                seen = fill_view(view, [each for cues in sheets for each in cues[cue]])
                if cue == WALL_CUE:  # The view along a wall does not show it.
                    np.maximum(planes[cue], seen, out=planes[cue])
                else:
                    planes[cue] += seen // len(views)
        if self.detector is not None:
            edges = detect_volume(
                self.detector, volume, name, n_jobs, nms=False, quick=True
            )
            _to_bytes(edges, planes[EDGE_CUE])
        return Cues(planes, prepared.missing, volume.spacing)


def _to_bytes(
    shares: NDArray[np.float32], out: NDArray[np.uint8] | None = None
) -> NDArray[np.uint8]:
    out = np.empty(shares.shape, np.uint8) if out is None else out
    # Just short of the next value, so that rounding down spreads shares evenly.
    np.multiply(shares, np.float32(255.9), out=out, casting="unsafe")
    return out


def pixel_classes(labels: Labels, has_background: bool) -> NDArray[np.uint8]:
    """Return what the classifier learns from 2-D labels. 0 is unlabelled."""
    outside = np.uint8(BACKGROUND if has_background else WALL)
    if isinstance(labels, Scribbles):
        return np.where(labels.array == BACKGROUND, outside, labels.array)
    ids = labels.array
    is_known = np.ones(ids.shape, bool) if labels.ignore is None else ~labels.ignore
    is_object = is_known & (ids > 0)
    classes = np.where(is_object, np.uint8(INSIDE), outside)
    if has_background:
        classes[is_object & ndimage.maximum_filter(is_known & (ids == 0), 3)] = RIM
    highest = ndimage.maximum_filter(ids * is_object, 3)
    lowest = ndimage.minimum_filter(np.where(is_object, ids, ids.max()), 3)
    classes[is_object & (highest != lowest)] = WALL
    classes[~is_known] = 0
    return classes

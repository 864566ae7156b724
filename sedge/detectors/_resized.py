"""Run a detector at a working size."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sedge._annotations import Annotation, check_annotations, list_targets
from sedge._annotations._resampling import resize_annotation
from sedge._checks._declared import as_raster
from sedge._checks._raster import Raster
from sedge._checks._sequences import MappedSequence, check_images
from sedge._checks._types import EdgeMap, ImageLike, Images, Target, Targets
from sedge._imaging._holes import find_holes
from sedge._imaging._preparation import InputRules
from sedge._imaging._resizing import resize, scales_between
from sedge._runtime._windows import Footprint, Window
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._input import Pairs
from sedge.detectors._traits import Traits
from sedge.detectors._working_size import WORKING_SIZE, check_size, shape_at
from sedge.detectors._wrappers import DetectorWrapper, check_detector


class Resized(DetectorWrapper):
    """Run a detector at a working size, and put its edges back on the full image.

    The shipped models know objects at about 500 pixels across a photograph. In one of
    12 megapixels they outline texture, and miss the objects. Here the crests of the
    small map are moved onto the full image's own edges, and drawn as sharp as those.

    Around a fitted detector it works at once, with no call to ``fit``.

    Parameters
    ----------
    detector : edge detector
        Any of sedge's detectors. If it has a working size, ``size`` replaces that.
    size : int or None, default=512
        The longer side in pixels at which the detector sees each image, from 16 to
        16,384. A smaller image is enlarged. None leaves images as they are.
    n_jobs : int, optional
        Number of threads. By default, that of ``detector``.

    Attributes
    ----------
    detector_ : edge detector
        The fitted clone of ``detector``, after ``fit``.

    Examples
    --------
    >>> import sedge
    >>> from skimage import data
    >>> sedge.Resized(sedge.load_pretrained(), size=256).detect(data.coffee()).shape
    (400, 600)
    """

    _immediate_parameters = ("size",)

    def __init__(
        self,
        detector: BaseEdgeDetector,
        size: int | None = WORKING_SIZE,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.detector = detector
        self.size = size
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Targets | None = None) -> Self:
        """Fit a clone of the detector on the images and labels at the working size.

        A shipped model, and one in `Prefit`, is kept as it is.

        Parameters
        ----------
        X : sequence of images
            As the detector takes them.
        y : sequence of annotations
            As the detector takes them, each of its image's size.

        Returns
        -------
        self
        """
        check_detector(self.detector)
        if self._checked_size() is not None:
            images = check_images(X)
            X = MappedSequence(self._resize_image, images, "X")
            if y is not None:
                pairs = Pairs.of(images, list_targets(y, len(images)), "y")
                y = MappedSequence(self._resize_labels, pairs, "y")
        self.detector_ = self._fit_detector(X, y)
        return self

    def _checked_size(self) -> int | None:
        return None if self.size is None else check_size(self.size, "size")

    def _shape_for(self, shape: tuple[int, ...]) -> tuple[int, int]:
        size = self._checked_size()
        return (shape[0], shape[1]) if size is None else shape_at(shape, size)

    def _resize_image(self, image: ImageLike, name: str) -> Raster:
        raster = as_raster(image, name)
        shape = self._shape_for(raster.shape)
        if shape == raster.shape[:2]:
            return raster
        return _resize_raster(raster, shape, _depth_band(self.detector, raster))

    def _resize_labels(
        self, pair: tuple[ImageLike, Target], name: str
    ) -> list[Annotation]:
        image, item = pair
        shape = as_raster(image, f"The image of {name}").shape[:2]
        annotations = check_annotations(item, shape, name)
        if self._shape_for(shape) == shape:
            return annotations
        scales = scales_between(shape, self._shape_for(shape))
        return [resize_annotation(each, scales) for each in annotations]

    def _footprint(self) -> Footprint | None:
        return self._inner()._footprint() if self._checked_size() is None else None

    def _detect_window(self, image: NDArray[Any], window: Window, out: EdgeMap) -> None:
        self._inner()._detect_window(image, window, out)

    def _for_scale(self, scale: float) -> BaseEdgeDetector:
        return self._inner()._for_scale(scale) if self._checked_size() is None else self

    def _tints(self) -> bool:
        # Otherwise the detector tints the image once it is resized.
        return self._checked_size() is None and super()._tints()

    def _traits(self) -> Traits:
        inner = self._inner()._traits()._replace(working_size=None, oriented=False)
        if self._checked_size() is None:
            return inner
        return inner._replace(footprint=None, thin=False, size_limit=None)

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        inner, shape = self._inner(), self._shape_for(image.shape)
        if (limit := inner._traits().size_limit) is not None:
            limit.check(shape, f"At size={self.size}, the image")
        return inner._detect_at(shape, image, n_jobs, nms=False)

    def _detect_thin(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        if self._shape_for(image.shape) == image.shape[:2]:
            return self._inner()._detect_at(image.shape[:2], image, n_jobs, nms=True)
        return super()._detect_thin(image, n_jobs)


def _depth_band(detector: BaseEdgeDetector, raster: Raster) -> int | None:
    """Return the band that the detector, or one inside it, will take for depth."""
    for name, value in detector.get_params().items():
        if name.endswith("depth_channel") and isinstance(value, int | np.integer):
            # One that is out of range is left for the detector to refuse.
            return int(value % raster.shape[2])
    roles = raster.bands or ()
    return roles.index("depth") if "depth" in roles else None


def _resize_raster(raster: Raster, shape: tuple[int, int], depth: int | None) -> Raster:
    """Resize an image as it is stored, mixing no gap or hole into its values."""
    scales = scales_between(raster.shape, shape)
    missing = InputRules(depth=depth).find_missing(raster)
    pixels = np.empty((*shape, raster.shape[2]), np.float32)

    def share(mask: NDArray[np.bool_]) -> NDArray[np.float32]:
        return resize(mask[..., None] * np.uint8(255), scales)[..., 0]

    # Each band is averaged over its known pixels. A cut-out's backdrop is among them.
    for band in range(raster.shape[2]):
        values = raster.pixels[..., band].astype(np.float32)
        gaps = None if raster.is_cut_out else missing
        if band == depth:
            gaps = find_holes(values) if gaps is None else gaps | find_holes(values)
        if gaps is not None:
            values[gaps] = 0
        pixels[..., band] = resize(values[..., None], scales)[..., 0]
        if gaps is not None:
            known = share(~gaps)
            pixels[..., band] *= (known >= 0.5) / np.maximum(known, 0.5)

    if missing is not None:
        missing = share(~missing) < 0.5
    if raster.dtype.kind != "f":
        pixels = np.rint(pixels)
    return raster.replace(pixels=pixels.astype(raster.dtype), missing=missing)

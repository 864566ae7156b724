"""Names for the types of what users pass in and get back."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sedge._checks._raster import Raster

if TYPE_CHECKING:
    from sedge._annotations import Boundaries, Regions

#: An (H, W) or (H, W, C) array, masked array, tensor, Pillow image or `Raster`.
ImageLike: TypeAlias = ArrayLike | Raster
#: The ``X`` of an estimator over images.
Images: TypeAlias = Iterable[ImageLike]

#: What one annotator drew. A bare array is a label map or thin outlines.
AnnotationLike: TypeAlias = "ArrayLike | Regions | Boundaries"
#: The ground truth of one image: one annotation, or a list of them.
Target: TypeAlias = "AnnotationLike | Iterable[AnnotationLike]"
#: The ``y`` that goes with `Images`.
Targets: TypeAlias = Iterable[Target]

#: Edge strengths in [0, 1], of shape (H, W).
EdgeMap: TypeAlias = NDArray[np.float32]
RandomStateLike: TypeAlias = int | np.random.RandomState | None

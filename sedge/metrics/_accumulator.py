"""Score edge maps an image or a batch at a time."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np

from sedge._annotations import list_targets
from sedge._checks._declared import from_tensor, is_tensor
from sedge._checks._edge_maps import check_edge_maps
from sedge._checks._parameters import check_choice
from sedge._checks._sequences import named_items
from sedge._checks._types import Targets
from sedge._runtime._parallel import map_batch, map_jobs
from sedge.metrics._boundary_input import is_batch
from sedge.metrics._boundary_result import BoundaryScores, summarise
from sedge.metrics._boundary_settings import Settings, Tolerance, check_settings
from sedge.metrics._image_counts import ImageCounts, count_image, count_pair
from sedge.metrics._matching import DETECTED
from sedge.metrics._thresholds import even_thresholds, float32_cutoffs

# Mean widths in pixels above which soft ridges have not been thinned, and above
# which even a binary map shows areas and not lines.
_RIDGE_WIDTH = 2
_AREA_WIDTH = 10


class BoundaryScoreAccumulator:
    """Score edge maps an image or a batch at a time, keeping only their counts.

    It suits training loops and sets too large for memory, and gives the same
    result as `boundary_scores`.

    Parameters
    ----------
    protocol, n_thresholds, tolerance, max_distance
        As in `boundary_scores`.
    nms, nms_blur, nms_reach, nms_multiplier, thin, thin_truth, exact, check_inverted
        As in `boundary_scores`.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.metrics import BoundaryScoreAccumulator
    >>> truth = np.zeros((40, 40), int)
    >>> truth[20:] = 1
    >>> edges = np.zeros((40, 40))
    >>> edges[19] = 0.8
    >>> accumulator = BoundaryScoreAccumulator()
    >>> accumulator.update(truth, edges)
    >>> accumulator.compute().ods
    1.0
    """

    def __init__(
        self,
        *,
        protocol: str | None = None,
        n_thresholds: int = 99,
        tolerance: Tolerance = None,
        max_distance: float | None = None,
        nms: bool | None = None,
        nms_blur: int = 1,
        nms_reach: int = 1,
        nms_multiplier: float = 1.01,
        thin: bool = True,
        thin_truth: bool = True,
        exact: bool = False,
        check_inverted: bool = True,
    ) -> None:
        self._settings = check_settings(
            protocol=protocol,
            n_thresholds=n_thresholds,
            tolerance=tolerance,
            max_distance=max_distance,
            nms=nms,
            nms_blur=nms_blur,
            nms_reach=nms_reach,
            nms_multiplier=nms_multiplier,
            thin=thin,
            thin_truth=thin_truth,
            exact=exact,
        )
        self._check_inverted = check_choice(
            check_inverted, "check_inverted", (True, False)
        )
        self._images: list[ImageCounts] = []

    def __len__(self) -> int:
        return len(self._images)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that decide the result."""
        return self._settings.as_arguments()

    def update(self, y_true: Any, edges: Any, *, name: str = "edges") -> None:
        """Add one image, or a batch as a network returns it.

        Parameters
        ----------
        y_true : annotation or list of annotations
            The image's ground truth. For a batch, one such item per image.
        edges : array-like or tensor
            The image's map, or any other item that `boundary_scores` takes in
            `maps`; or a batch of shape (N, H, W) or (N, 1, H, W). A tensor may have
            gradients, be in half precision, or lie on a GPU.
        name : str, default="edges"
            What to call a single map in errors, such as its file's name.
        """
        if is_batch(y_true, edges):
            self.update_batch(y_true, edges)
            return
        image = count_image(
            y_true,
            edges,
            self._settings,
            check_inverted=self._check_inverted,
            truth_name="y_true",
            name=name,
        )
        self._extend([image])

    def update_batch(
        self,
        y_true: Targets,
        maps: Any,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        """Add several images of any sizes. After an error, none has been added.

        Parameters
        ----------
        y_true, maps, n_jobs, verbose
            As in `boundary_scores`.
        """
        check_inverted = self._check_inverted and not is_tensor(maps)
        maps = check_edge_maps(maps)
        truths = list_targets(from_tensor(y_true), len(maps), "y_true")
        pairs = list(
            zip(named_items(truths, "y_true"), named_items(maps, "maps"), strict=True)
        )
        count = partial(count_pair, count_image, self._settings, check_inverted)
        if verbose:
            self._extend(map_jobs(count, pairs, n_jobs, progress="Scoring"))
        else:
            self._extend(map_batch(count, pairs, n_jobs))

    def merge(self, other: BoundaryScoreAccumulator) -> None:
        """Add the images of another accumulator, such as another process's.

        Parameters
        ----------
        other : BoundaryScoreAccumulator
            One with the same settings.
        """
        if self.settings != other.settings:
            raise ValueError(
                "Only accumulators with the same n_thresholds, tolerance and thinning "
                f"can be merged, got {self.settings} and {other.settings}."
            )
        self._extend(other._images)

    def reset(self) -> None:
        """Forget all images."""
        self._images = []

    def compute(self) -> BoundaryScores:
        """Return the scores of the images added so far.

        Returns
        -------
        BoundaryScores
        """
        images = self._images
        if not images:
            raise ValueError("There is nothing to score. Call update first.")
        _refuse_mixed_uint8(images)
        counts = np.stack([image.counts for image in images])
        if images[0].is_ranked:
            thresholds = np.arange(1.0, counts.shape[1] + 1)
        else:
            thresholds = even_thresholds(self._settings.n_thresholds)
        if warning := _likely_mistake(images, self._settings):
            warnings.warn(warning, stacklevel=2)
        tolerances = np.array([image.tolerance for image in images])
        if names := [image.name for image in images if not image.is_exact]:
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            warnings.warn(
                f"Precision is approximate for {names[0]}{others}, whose shortest "
                "matching would take long at this tolerance. Recall is exact. Lower "
                "the tolerance, or pass exact=True (--exact) and wait.",
                stacklevel=2,
            )
        is_exact = np.array([image.is_exact for image in images])
        return summarise(counts, thresholds, tolerances, self._settings, is_exact)

    def _extend(self, images: list[ImageCounts]) -> None:
        kinds = {
            (each.is_ranked, len(each.counts)) for each in self._images[:1] + images
        }
        if len(kinds) > 1:
            raise ValueError(
                "If one image has a list of segmentations, all need a list of the same "
                "length, since its positions stand in for thresholds."
            )
        self._images.extend(images)


def _refuse_mixed_uint8(images: list[ImageCounts]) -> None:
    """Refuse a map of 0 and 1 among 8-bit maps, where 1 may be certain or faint."""
    names = {image.uint8_top: image.name for image in reversed(images)}
    if 1 in names and 255 in names:
        raise ValueError(
            f"{names[1]} is uint8 and holds only 0 and 1, as a binary map does, but "
            f"{names[255]} goes higher. If all are 8-bit maps and one is faint, divide "
            "them by 255 (--max-value 255). Otherwise pass the binary ones as bool."
        )


def _likely_mistake(images: list[ImageCounts], settings: Settings) -> str | None:
    """Say why the scores are probably not what the caller is after."""
    peak = max(image.peak for image in images)
    lowest = float32_cutoffs(settings.n_thresholds)[0]
    if 0 < peak < lowest:
        return (
            f"No map reaches the lowest threshold, {lowest:g}: the strongest pixel is "
            f"{peak:g}. Scale the maps to fill [0, 1]."
        )
    if settings.nms is not None or not settings.thin:
        return None
    areas = np.sum([image.areas for image in images], axis=0)
    length = sum(image.counts[:, DETECTED].sum() for image in images)
    width = areas.sum() / max(length, 1)
    is_soft = len(np.unique(areas[areas > 0])) > 1
    if width <= (_RIDGE_WIDTH if is_soft else _AREA_WIDTH):
        return None
    return (
        f"The edges are about {width:.1f} px wide, and published scores are of "
        "thinned maps. Pass nms=True (--nms) to thin them, or nms=False (--no-nms) "
        "to score them as they are. Masks and label maps must be passed as "
        "sedge.Regions (--labels)."
    )

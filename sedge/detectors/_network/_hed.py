"""Holistically-nested edge detection."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sedge._checks._parameters import check_choice
from sedge._checks._types import ImageLike, RandomStateLike
from sedge._imaging._preparation import LevelExposure
from sedge._storage._atomic import PathLike
from sedge.detectors._base import clear_missing
from sedge.detectors._network._base import BaseNetworkDetector

# The graph gives the fusion first.
_SIDES_AND_FUSION = [1, 2, 3, 4, 5, 0]


class HEDDetector(BaseNetworkDetector):
    """Holistically-nested edge detection: a map from each stage of a trunk, fused.

    Each of five stages, with strides from 1 to 16, ends in a side output, and a
    weighted sum fuses the five. All six learn by a class-balanced loss, and the edge
    map is the fused one, calibrated. Detection needs the ``networks`` extra, and
    ``fit`` the ``train`` extra.

    Parameters
    ----------
    trunk : {"mobilenetv3", "vgg16"}, optional
        The paper's is VGG16. MobileNetV3 is much faster, and sees the image enlarged
        twice to have the same strides. By default, that of ``init``, or else the first.
    init : str, path or None, default="auto"
        The network to start from: "hed", or a file from `sedge.save`. None starts from
        the bare trunk. "auto" is None for VGG16, and otherwise "hed", which has seen
        BSDS500's training and validation labels.
    deep_supervision : bool, default=True
        Give each side output a loss of its own. Otherwise only the fused output has
        one.
    n_steps : int, default=600
        Steps of the optimiser. The time of ``fit`` grows in proportion.
    batch_size : int, default=4
        Crops in each step.
    crop_size : int, default=160
        Their side in pixels, which is rounded up to the network's coarsest stride.
        Raise it if telling an edge takes a wider view. Time grows with its square.
    learning_rate : float, default=0.002
        The highest rate of AdamW for the head. That of the trunk is 0.15 times it.
    max_rotation : float, default=180
        Crops are turned by up to so many degrees either way, besides being mirrored and
        rescaled. Lower it for images that have an up and a down.
    degrade : bool, default=True
        Vary the tone of the crops, and make some of them grey, noisy or compressed.
    veil : bool, default=True
        Lay translucent stains, whose outlines are no edges, over half of the crops, and
        show some dark ones as negatives. A few images otherwise teach that every
        visible edge counts.
    level_exposure : bool or "auto", default=True
        Stretch the values that each image uses over the whole range, as in
        `sedge.StructuredEdgeDetector`.
    denoise : bool, default=False
        Smooth a noisy or heavily compressed photograph, as in
        `sedge.StructuredEdgeDetector`. The shipped networks do.
    trunk_folder : str or path, optional
        Read the trunk from ``trunk_folder/REPOSITORY/model.safetensors``. By default it
        comes from Hugging Face on first use, and from its cache after that.
    device : str, optional
        Where PyTorch trains, such as "cpu" or "cuda:1". By default, on a GPU if there
        is one. Detection always runs on the CPU.
    n_jobs : int, optional
        Number of threads, -1 for all.
    random_state : int or RandomState, optional
        Makes ``fit`` repeatable on one CPU with the same ``n_jobs``.
    verbose : bool, default=False
        Show the progress of ``fit``.

    Attributes
    ----------
    trunk_ : str
        The trunk that was fitted.
    weight_steps_, weight_scales_ : dict of ndarray
        What was learned, as 8-bit steps and their sizes: the head, and the change to
        the trunk. The trunk's own weights are not stored.
    calibration_ : ndarray of shape (2, n_knots)
        The rising curve from the network's output to the share of annotators who mark
        a thinned edge of that strength.

    See Also
    --------
    NetworkEdgeDetector : More accurate in less time.

    References
    ----------
    .. [1] S. Xie and Z. Tu, "Holistically-Nested Edge Detection", ICCV, 2015.

    Examples
    --------
    >>> import sedge
    >>> detector = sedge.HEDDetector("vgg16", n_steps=10_000, verbose=True)
    >>> sides = detector.fit(images, labels).detect_sides(image)  # doctest: +SKIP
    """

    _kind = "hed"
    _shipped: ClassVar = {"mobilenetv3": "hed", "vgg16": None}

    def __init__(
        self,
        trunk: str | None = None,
        *,
        init: PathLike | None = "auto",
        deep_supervision: bool = True,
        n_steps: int = 600,
        batch_size: int = 4,
        crop_size: int = 160,
        learning_rate: float = 0.002,
        max_rotation: float = 180,
        degrade: bool = True,
        veil: bool = True,
        level_exposure: LevelExposure = True,
        denoise: bool = False,
        trunk_folder: PathLike | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.trunk = trunk
        self.init = init
        self.deep_supervision = deep_supervision
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.crop_size = crop_size
        self.learning_rate = learning_rate
        self.max_rotation = max_rotation
        self.degrade = degrade
        self.veil = veil
        self.level_exposure = level_exposure
        self.denoise = denoise
        self.trunk_folder = trunk_folder
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _network_options(self) -> dict[str, bool]:
        is_deep = check_choice(self.deep_supervision, "deep_supervision", (True, False))
        return {"deep_supervision": bool(is_deep)}

    def detect_sides(self, image: ImageLike) -> NDArray[np.float32]:
        """Return the side outputs of one image, and their fusion.

        Parameters
        ----------
        image : array-like of shape (H, W) or (H, W, C), or Raster
            As `detect` takes it.

        Returns
        -------
        ndarray of shape (H, W, 6), float32
            The five sides from fine to coarse, and then the fused output. They are the
            network's own probabilities, not calibrated.
        """
        prepared = self._prepare(image, "image")
        runner, _ = self._compiled()
        maps = self._maps(runner, prepared.pixels, slice(None), self.n_jobs)
        maps = maps[_SIDES_AND_FUSION]
        return clear_missing(np.ascontiguousarray(maps.transpose(1, 2, 0)), prepared)

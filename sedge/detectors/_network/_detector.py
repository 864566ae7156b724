"""A pretrained trunk under a small decoder."""

from typing import Any, ClassVar

from sedge._checks._parameters import check_choice
from sedge._checks._types import RandomStateLike
from sedge._imaging._preparation import LevelExposure
from sedge._storage._atomic import PathLike
from sedge.detectors._network._base import BaseNetworkDetector


class NetworkEdgeDetector(BaseNetworkDetector):
    """A neural network that decodes a pretrained trunk's features into edges.

    Detection needs the ``networks`` extra, and ``fit`` the ``train`` extra. Large
    images run in overlapping tiles.

    Parameters
    ----------
    trunk : {"mobilenetv3", "dinov2-base"}, optional
        The first is fast, and is fitted with the decoder. The second is more accurate
        and about a hundred times slower. It stays frozen, so its crops are not turned
        or rescaled. By default, that of ``init``, or else the first.
    init : str, path or None, default="auto"
        The network to start from: the name of a shipped one, or a file from
        `sedge.save`. None starts from the bare trunk. "auto" is "net-large" for DINOv2,
        and otherwise "net". Those have seen BSDS500's training and validation labels.
        From a network on the other trunk, only the MobileNetV3 that both hold is kept.
    multiscale : bool, default=False
        Average the maps of the image at several sizes, as the shipped "net" and
        "net-large" do. It takes three times as long, or a tenth longer with DINOv2. It
        helps on photographs, and harms where things have one size, as under a
        microscope.
    n_steps : int, default=1800
        Steps of the optimiser. The time of ``fit`` grows in proportion.
    batch_size : int, default=4
        Crops in each step.
    crop_size : int, default=128
        Their side in pixels, which is rounded up to the network's coarsest stride.
        Raise it if telling an edge takes a wider view. Time grows with its square.
    learning_rate : float, default=0.004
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
    memory : str or joblib.Memory, optional
        A folder that keeps a frozen trunk's features of the images between fits.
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
    multiscale_ : bool
        Whether it runs at three sizes.
    weight_steps_, weight_scales_ : dict of ndarray
        What was learned, as 8-bit steps and their sizes: the head, and the change to
        the trunk. The trunk's own weights are not stored.
    calibration_ : ndarray of shape (2, n_knots)
        The rising curve from the network's output to the share of annotators who mark
        a thinned edge of that strength.

    See Also
    --------
    HEDDetector : The method of Xie and Tu.

    Examples
    --------
    >>> import sedge
    >>> detector = sedge.NetworkEdgeDetector(init="net", n_jobs=-1)
    >>> edges = detector.fit(images, labels).detect(image)  # doctest: +SKIP
    """

    _kind = "net"
    _shipped: ClassVar = {"mobilenetv3": "net", "dinov2-base": "net-large"}

    def __init__(
        self,
        trunk: str | None = None,
        *,
        init: PathLike | None = "auto",
        multiscale: bool = False,
        n_steps: int = 1800,
        batch_size: int = 4,
        crop_size: int = 128,
        learning_rate: float = 0.004,
        max_rotation: float = 180,
        degrade: bool = True,
        veil: bool = True,
        level_exposure: LevelExposure = True,
        denoise: bool = False,
        trunk_folder: PathLike | None = None,
        memory: Any = None,
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.trunk = trunk
        self.init = init
        self.multiscale = multiscale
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
        self.memory = memory
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _is_multiscale(self) -> bool:
        return bool(check_choice(self.multiscale, "multiscale", (True, False)))

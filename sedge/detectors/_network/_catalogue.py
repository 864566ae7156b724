"""The trunks and architectures that exist, described without PyTorch."""

import json
from pathlib import Path
from typing import NamedTuple

from sedge.detectors._network._views import CONVOLUTION_VIEWS, TOKEN_VIEWS, View

GRAPHS = Path(__file__).parent / "graphs"


class Trunk(NamedTuple):
    """Someone else's pretrained weights, which sedge fetches and never ships."""

    #: What precedes the names of its parameters in a network.
    prefix: str
    #: On Hugging Face.
    repository: str
    #: Of the repository's model.safetensors.
    sha256: str


MOBILENET = Trunk(
    "mobilenet",
    "timm/mobilenetv3_large_100.ra_in1k",
    "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
)
DINOV2_BASE = Trunk(
    "dinov2",
    "facebook/dinov2-base",
    "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
)
VGG16 = Trunk(
    "vgg",
    "timm/vgg16.tv_in1k",
    "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
)


class Architecture(NamedTuple):
    """What running and training must know of a network."""

    #: Also that of its graph's file.
    name: str
    trunks: tuple[Trunk, ...]
    #: The graph takes only images whose sides are multiples of this.
    period: int
    #: The side of the largest tile that it runs on, which bounds its memory.
    tile_side: int
    #: Whether a frozen trunk sees each training image once, whole.
    has_tokens: bool = False

    @property
    def margin(self) -> int:
        """The pixels to add around an image. A graph with tokens adds its own.

        Convolutions pad with zeros, which draws a frame around a white or black image.
        """
        return 0 if self.has_tokens else 7

    @property
    def views(self) -> tuple[View, ...]:
        """What ``multiscale`` averages."""
        return TOKEN_VIEWS if self.has_tokens else CONVOLUTION_VIEWS

    @property
    def graph(self) -> Path:
        """The ONNX file, which names the weights but holds none."""
        return GRAPHS / f"{self.name}.onnx"

    def is_in_trunk(self, weight_name: str) -> bool:
        """Tell whether a weight starts from a published value."""
        return any(weight_name.startswith(f"{each.prefix}.") for each in self.trunks)

    def weight_shapes(self) -> dict[str, list[int]]:
        """Return the shape of each array that the graph reads, by name."""
        return dict(json.loads(self.graph.with_suffix(".json").read_text()))


ARCHITECTURES = {
    each.name: each
    for each in (
        Architecture("net-mobilenetv3", (MOBILENET,), 16, 1024),
        Architecture("net-dinov2-base", (MOBILENET, DINOV2_BASE), 14, 644, True),
        Architecture("hed-mobilenetv3", (MOBILENET,), 16, 768),
        Architecture("hed-vgg16", (VGG16,), 16, 640),
    )
}

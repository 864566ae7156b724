"""The architectures, each with its loss. The shipped graphs are exported from these.

A trunk is held in an attribute that has the name of its `Trunk` record's ``prefix``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sedge.detectors._network._torch._trunks import VGG16, DINOv2, MobileNetV3

# ImageNet's, with which all the trunks were trained.
_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)
# An edge pixel counts as so many others. More widens the edges, and less is slower to
# learn the faint ones.
_EDGE_WEIGHT = 4.0
# A smaller share of the annotators is only the fringe that resampling gives an edge.
_MIN_SHARE = 0.05


class Batch(NamedTuple):
    """Crops to learn from. Each member has the shape (N, C, H, W)."""

    #: RGB in [0, 1].
    images: Tensor
    #: The share of the annotators who see a boundary at each pixel.
    shares: Tensor
    #: 1 where a pixel is labelled, and 0 where it is not.
    known: Tensor
    #: What a frozen trunk made of the crops. It has no channels if there is none.
    tokens: Tensor


def _standardise(images: Tensor) -> Tensor:
    mean, deviation = images.new_tensor([_MEAN, _DEVIATION])[:, :, None, None]
    return (images - mean) / deviation


def _enlarge(maps: Tensor, factor: float) -> Tensor:
    return functional.interpolate(maps, scale_factor=float(factor), mode="bilinear")


def _normalised_convolution(n_in: int, n_out: int, side: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(n_in, n_out, side, padding=side // 2, bias=False),
        nn.BatchNorm2d(n_out),
    )


class Network(nn.Module):
    """What the training loop and the export need of an architecture."""

    def forward(self, image: Tensor) -> Tensor:
        """Turn one RGB image in [0, 1] into (1, n_maps, H, W) maps, the edges first."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        """Return the number that training lowers."""
        raise NotImplementedError


class Decoder(nn.Module):
    """Merge stages whose strides halve down to 2 into logits for every pixel.

    From coarse to fine, each stage is projected and added to the enlarged result so
    far, and a 3x3 convolution follows.
    """

    def __init__(self, stage_widths: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            _normalised_convolution(n_in, n_out, 1)
            for n_in, n_out in zip(stage_widths, widths, strict=True)
        )
        finer_widths = [widths[0], *widths[:-1]]
        self.mergers = nn.ModuleList(
            _normalised_convolution(n_in, n_out, 3)
            for n_in, n_out in zip(widths, finer_widths, strict=True)
        )
        # One logit for each of the four pixels of a cell.
        self.logits = nn.Conv2d(widths[0], 4, 3, padding=1)
        # Few pixels are edges. Starting there spares the first steps from learning it.
        nn.init.constant_(self.logits.bias, -2.0)

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        merged = None
        for index in reversed(range(len(stages))):
            total = self.projections[index](stages[index])
            if merged is not None:
                total = total + _enlarge(merged, 2)
            merged = self.mergers[index](total.relu_()).relu_()
        return functional.pixel_shuffle(self.logits(merged), 2)


def _share_loss(logits: Tensor, batch: Batch) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, batch.shares, batch.known, pos_weight=logits.new_tensor(_EDGE_WEIGHT)
    )


class ConvolutionalNetwork(Network):
    """MobileNetV3 under a `Decoder`, all of it fitted."""

    def __init__(self) -> None:
        super().__init__()
        self.mobilenet = MobileNetV3(n_stages=4)
        self.decoder = Decoder(self.mobilenet.widths, (8, 16, 32, 64))

    def _logits(self, images: Tensor) -> Tensor:
        return self.decoder(self.mobilenet(_standardise(images)))

    def forward(self, image: Tensor) -> Tensor:
        return self._logits(image).sigmoid()

    def loss(self, batch: Batch) -> Tensor:
        return _share_loss(self._logits(batch.images), batch)


class TokenNetwork(Network):
    """A frozen DINOv2 says which edges matter, and MobileNetV3 where they lie.

    MobileNetV3 sees the image enlarged by 16/14, so that a cell of its fourth stage is
    exactly one of DINOv2's patches.
    """

    _REDUCED_WIDTH = 128

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dinov2 = DINOv2(width).requires_grad_(False)
        self.mobilenet = MobileNetV3(n_stages=4)
        n_taps, reduced = len(DINOv2.TAPS), self._REDUCED_WIDTH
        # The tokens are the same at every step, so a head soon learns them by heart.
        self.reduction = nn.Sequential(
            nn.Dropout2d(0.2), _normalised_convolution(n_taps * width, reduced, 1)
        )
        self.likeness = _normalised_convolution(8 * n_taps, reduced, 1)
        *fine_widths, coarse_width = self.mobilenet.widths
        self.coarse = _normalised_convolution(coarse_width, reduced, 1)
        self.context = nn.Sequential(
            nn.ReLU(), _normalised_convolution(reduced, reduced, 3), nn.ReLU()
        )
        self.decoder = Decoder((*fine_widths, reduced), (16, 32, 48, 96))

    def tokens(self, image: Tensor) -> Tensor:
        """Run the frozen trunk on one image."""
        return self.dinov2(_standardise(image))

    def _neighbour_cosines(self, tokens: Tensor) -> Tensor:
        """Compare each token with the eight around it, in each tapped layer."""
        height, width = tokens.shape[2:]
        layers = tokens.reshape(-1, self.dinov2.width, height, width)
        units = layers / layers.square().sum(1, keepdim=True).sqrt()
        padded = functional.pad(units, (1, 1, 1, 1), mode="replicate")
        cosines = [
            (units * padded[:, :, top : top + height, left : left + width]).sum(1)
            for top in range(3)
            for left in range(3)
            if (top, left) != (1, 1)
        ]
        return torch.stack(cosines, 1).reshape(-1, 8 * len(DINOv2.TAPS), height, width)

    def _logits(self, images: Tensor, tokens: Tensor) -> Tensor:
        size = [16 * side for side in tokens.shape[2:]]
        enlarged = functional.interpolate(_standardise(images), size, mode="bilinear")
        *fine, coarse = self.mobilenet(enlarged)
        likeness = self.likeness(self._neighbour_cosines(tokens))
        context = self.context(self.reduction(tokens) + likeness + self.coarse(coarse))
        logits = self.decoder([*fine, context])
        return functional.interpolate(logits, images.shape[2:], mode="bilinear")

    def forward(self, image: Tensor) -> Tensor:
        # Only the convolutions need a margin. It would cost DINOv2 a twelfth more time.
        side = DINOv2.PATCH_SIDE
        tokens = functional.pad(self.tokens(image), (1,) * 4, mode="replicate")
        padded = functional.pad(image, (side,) * 4, mode="replicate")
        return self._logits(padded, tokens)[:, :, side:-side, side:-side].sigmoid()

    def loss(self, batch: Batch) -> Tensor:
        return _share_loss(self._logits(batch.images, batch.tokens), batch)


class HolisticallyNested(Network):
    """HED (Xie and Tu 2015): a side output from each of five stages, and their fusion.

    Its maps are the fusion, and then the five sides.
    """

    def __init__(
        self, prefix: str, trunk: VGG16 | MobileNetV3, deep_supervision: bool = True
    ) -> None:
        super().__init__()
        self.prefix = prefix
        self.add_module(prefix, trunk)
        self.sides = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in trunk.widths)
        self.fusion = nn.Conv2d(len(trunk.widths), 1, 1, bias=False)
        for parameter in self.sides.parameters():
            nn.init.zeros_(parameter)
        nn.init.constant_(self.fusion.weight, 1 / len(trunk.widths))
        self.deep_supervision = deep_supervision

    def _logits(self, images: Tensor) -> Tensor:
        """Return the logits of the fusion, and then of the five sides."""
        trunk = self.get_submodule(self.prefix)
        # The paper's strides are 1 to 16. A trunk that starts at 2 sees a larger image.
        zoom = trunk.strides[0]
        images = _standardise(images)
        stages = trunk(images if zoom == 1 else _enlarge(images, zoom))
        sides = []
        for side, stage, stride in zip(self.sides, stages, trunk.strides, strict=True):
            factor = stride // zoom
            logits = _enlarge(side(stage), factor)
            if not trunk.is_centred:
                shift = factor // 2
                shifted = logits[:, :, shift:, shift:]
                logits = functional.pad(shifted, (0, shift, 0, shift), mode="replicate")
            sides.append(logits)
        stacked = torch.cat(sides, 1)
        return torch.cat([self.fusion(stacked), stacked], 1)

    def forward(self, image: Tensor) -> Tensor:
        return self._logits(image).sigmoid()

    def loss(self, batch: Batch) -> Tensor:
        losses = balanced_losses(self._logits(batch.images), batch.shares, batch.known)
        return losses.sum() if self.deep_supervision else losses[0]


def balanced_losses(logits: Tensor, shares: Tensor, known: Tensor) -> Tensor:
    """Return HED's class-balanced cross-entropy for each output.

    Each class is weighted by the other's share of the pixels, where an edge is a pixel
    that anyone marks. The paper counts them in an image, and this in the whole batch: a
    crop with no edge would otherwise weigh nothing, and texture would never be learned.
    """
    edge_share = ((shares > _MIN_SHARE) * known).sum() / known.sum().clamp(min=1)
    on_edges = (1 - edge_share) * shares * functional.logsigmoid(logits)
    elsewhere = edge_share * (1 - shares) * functional.logsigmoid(-logits)
    return -(known * (on_edges + elsewhere)).mean((0, 2, 3))


def build_network(name: str, **options: bool) -> Network:
    """Make an untrained network, by the name of its `Architecture` record."""
    match name:
        case "net-mobilenetv3":
            return ConvolutionalNetwork()
        case "net-dinov2-base":
            return TokenNetwork(width=768)
        case "hed-mobilenetv3":
            trunk = MobileNetV3(rectified=True)
            return HolisticallyNested("mobilenet", trunk, **options)
        case "hed-vgg16":
            return HolisticallyNested("vgg", VGG16(), **options)
    raise ValueError(f"There is no architecture {name!r}.")

"""The pretrained trunks, with the parameter names of their published weights.

They are defined here, and not taken from a model library, because each parameter's
name is part of sedge's model files, and must not change with that library's releases.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class FixedBatchNorm(nn.Module):
    """A batch normalisation that keeps its pretrained statistics.

    A few crops give poor statistics. Fixed ones also fold into the convolution before
    them, which saves a pass over its output.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, convolution: nn.Conv2d, x: Tensor) -> Tensor:
        """Apply a convolution without a bias, and normalise its output."""
        gain = self.weight / torch.sqrt(self.running_var + 1e-5)
        return functional.conv2d(
            x,
            convolution.weight * gain.reshape(-1, 1, 1, 1),
            self.bias - self.running_mean * gain,
            convolution.stride,
            convolution.padding,
            groups=convolution.groups,
        )


def _convolution(
    n_in: int, n_out: int, side: int = 1, stride: int = 1, groups: int = 1
) -> nn.Conv2d:
    return nn.Conv2d(n_in, n_out, side, stride, side // 2, groups=groups, bias=False)


class _Block(NamedTuple):
    side: int
    stride: int
    n_hidden: int
    n_out: int
    #: The width of the squeeze-and-excitation, or 0 for none.
    n_squeezed: int = 0
    hard_swish: bool = False


# Table 1 of Howard et al. 2019, after the first block, grouped as in the weights' file.
_MOBILE_GROUPS = (
    (_Block(3, 2, 64, 24), _Block(3, 1, 72, 24)),
    (_Block(5, 2, 72, 40, 24), *2 * [_Block(5, 1, 120, 40, 32)]),
    (
        _Block(3, 2, 240, 80, 0, True),
        _Block(3, 1, 200, 80, 0, True),
        *2 * [_Block(3, 1, 184, 80, 0, True)],
    ),
    (_Block(3, 1, 480, 112, 120, True), _Block(3, 1, 672, 112, 168, True)),
    (_Block(5, 2, 672, 160, 168, True), *2 * [_Block(5, 1, 960, 160, 240, True)]),
)
# The groups that are the last of their stride. Group 0 is the first block.
_MOBILE_STAGE_ENDS = (0, 1, 2, 4, 5)


class _SqueezeExcite(nn.Module):
    def __init__(self, width: int, n_squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(width, n_squeezed, 1)
        self.conv_expand = nn.Conv2d(n_squeezed, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.conv_reduce(functional.adaptive_avg_pool2d(x, 1)).relu()
        return x * functional.hardsigmoid(self.conv_expand(squeezed))


class _SeparableBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = _convolution(width, width, 3, groups=width)
        self.conv_pw = _convolution(width, width)
        self.bn1, self.bn2 = FixedBatchNorm(width), FixedBatchNorm(width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.bn1(self.conv_dw, x).relu_()
        return x + self.bn2(self.conv_pw, hidden), hidden


class _InvertedResidual(nn.Module):
    def __init__(self, n_in: int, block: _Block) -> None:
        super().__init__()
        side, stride, n_hidden, n_out, n_squeezed, hard_swish = block
        self.conv_pw = _convolution(n_in, n_hidden)
        self.conv_dw = _convolution(n_hidden, n_hidden, side, stride, n_hidden)
        self.se = _SqueezeExcite(n_hidden, n_squeezed) if n_squeezed else nn.Identity()
        self.conv_pwl = _convolution(n_hidden, n_out)
        self.bn1, self.bn2 = FixedBatchNorm(n_hidden), FixedBatchNorm(n_hidden)
        self.bn3 = FixedBatchNorm(n_out)
        self.activation = nn.Hardswish() if hard_swish else nn.ReLU(inplace=True)
        self.is_residual = stride == 1 and n_in == n_out

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.activation(self.bn1(self.conv_pw, x))
        hidden = self.activation(self.bn2(self.conv_dw, hidden))
        change = self.bn3(self.conv_pwl, self.se(hidden))
        return x + change if self.is_residual else change, hidden


class MobileNetV3(nn.Module):
    """The first stages of MobileNetV3-Large (Howard et al. 2019).

    A stage's output is narrow and linear, so no weighted sum of it finds edges of both
    signs. With ``rectified``, the wide hidden layer before it is given instead.
    """

    #: A cell of stride s is centred on the first of its s pixels, not on their middle.
    is_centred = False

    def __init__(self, n_stages: int = 5, rectified: bool = False) -> None:
        super().__init__()
        widths = (16, 72, 120, 672, 960) if rectified else (16, 24, 40, 112, 160)
        self.widths = widths[:n_stages]
        self.strides = (2, 4, 8, 16, 32)[:n_stages]
        self.rectified = rectified
        width = self.widths[0]
        self.conv_stem = _convolution(3, width, 3, 2)
        self.bn1 = FixedBatchNorm(width)
        self.blocks = nn.ModuleList([nn.ModuleList([_SeparableBlock(width)])])
        for group in _MOBILE_GROUPS[: _MOBILE_STAGE_ENDS[n_stages - 1]]:
            layers = nn.ModuleList()
            for block in group:
                layers.append(_InvertedResidual(width, block))
                width = block.n_out
            self.blocks.append(layers)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the output of each stage, from fine to coarse."""
        x = functional.hardswish(self.bn1(self.conv_stem, images))
        stages = []
        for index, group in enumerate(self.blocks):
            for block in group.children():
                x, hidden = block(x)
            if index in _MOBILE_STAGE_ENDS:
                stages.append(hidden if self.rectified else x)
        return stages


class VGG16(nn.Module):
    """The 13 convolutions of VGG16 (Simonyan and Zisserman 2015)."""

    is_centred = True
    widths = (64, 128, 256, 512, 512)
    strides = (1, 2, 4, 8, 16)

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        n_in = 3
        for width, depth in zip(self.widths, (2, 2, 3, 3, 3), strict=True):
            if len(self.features):
                self.features.append(nn.MaxPool2d(2))
            for _ in range(depth):
                self.features.append(nn.Conv2d(n_in, width, 3, padding=1))
                self.features.append(nn.ReLU(inplace=True))
                n_in = width

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the output of each stage, from fine to coarse."""
        x, stages = images, []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                stages.append(x)
            x = layer(x)
        return [*stages, x]


def _named(**members: nn.Module | nn.Parameter) -> nn.Module:
    """Group members only so that they get the names of the weights' file."""
    group = nn.Module()
    for name, member in members.items():
        setattr(group, name, member)
    return group


class _TransformerLayer(nn.Module):
    _HEAD_WIDTH = 64

    def __init__(self, width: int) -> None:
        super().__init__()
        query, key, value, dense = (nn.Linear(width, width) for _ in range(4))
        self.attention = _named(
            attention=_named(query=query, key=key, value=value),
            output=_named(dense=dense),
        )
        self.mlp = _named(
            fc1=nn.Linear(width, 4 * width), fc2=nn.Linear(4 * width, width)
        )
        self.norm1, self.norm2 = (nn.LayerNorm(width, 1e-6) for _ in range(2))
        self.layer_scale1 = _named(lambda1=nn.Parameter(torch.ones(width)))
        self.layer_scale2 = _named(lambda1=nn.Parameter(torch.ones(width)))
        self.width = width

    def forward(self, tokens: Tensor) -> Tensor:
        """Update the (n_tokens, width) tokens of one image."""
        normalised = self.norm1(tokens)
        by_head = (1, -1, self.width // self._HEAD_WIDTH, self._HEAD_WIDTH)
        query, key, value = (
            projection(normalised).reshape(by_head).transpose(1, 2)
            for projection in self.attention.attention.children()
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        attended = attended.transpose(1, 2).reshape(-1, self.width)
        attended = self.attention.output.dense(attended)
        tokens = tokens + self.layer_scale1.lambda1 * attended
        hidden = functional.gelu(self.mlp.fc1(self.norm2(tokens)))
        return tokens + self.layer_scale2.lambda1 * self.mlp.fc2(hidden)


class DINOv2(nn.Module):
    """DINOv2 (Oquab et al. 2024), a transformer with a token for each patch."""

    PATCH_SIDE = 14
    #: The layers whose tokens are returned, from the most local to the most abstract.
    TAPS = (3, 6, 9, 12)
    # It was trained with so many patches along each side.
    _GRID_SIDE = 37

    def __init__(self, width: int) -> None:
        super().__init__()
        side = self.PATCH_SIDE
        n_positions = 1 + self._GRID_SIDE**2
        self.embeddings = _named(
            cls_token=nn.Parameter(torch.zeros(1, 1, width)),
            position_embeddings=nn.Parameter(torch.zeros(1, n_positions, width)),
            patch_embeddings=_named(projection=nn.Conv2d(3, width, side, side)),
        )
        layers = nn.ModuleList(_TransformerLayer(width) for _ in range(self.TAPS[-1]))
        self.encoder = _named(layer=layers)
        self.layernorm = nn.LayerNorm(width, 1e-6)
        self.width = width

    def _fit_to(self, positions: Tensor, grid: torch.Size) -> Tensor:
        """Resize the trained positions bicubically, to (width, h, w).

        As two products of matrices, since ONNX Runtime's own resizing is slow.
        """
        side = self._GRID_SIDE
        identity = torch.eye(side)[None, None].to(positions)
        rows = functional.interpolate(identity, (grid[0], side), mode="bicubic")
        columns = functional.interpolate(identity, (side, grid[1]), mode="bicubic")
        return rows[0] @ positions.T.reshape(-1, side, side) @ columns[0]

    def forward(self, image: Tensor) -> Tensor:
        """Turn one (1, 3, 14 h, 14 w) image into (1, 4 width, h, w) tokens."""
        patches = self.embeddings.patch_embeddings.projection(image)
        grid = patches.shape[2:]
        positions = self.embeddings.position_embeddings[0]
        patches = patches + self._fit_to(positions[1:], grid)
        class_token = self.embeddings.cls_token[0] + positions[:1]
        tokens = torch.cat([class_token, patches.reshape(self.width, -1).T])
        tapped = []
        for number, layer in enumerate(self.encoder.layer, start=1):
            tokens = layer(tokens)
            if number in self.TAPS:
                tapped.append(self.layernorm(tokens[1:]).T)
        return torch.cat(tapped).reshape(1, len(self.TAPS) * self.width, *grid)

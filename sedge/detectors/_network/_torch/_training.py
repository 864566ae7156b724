"""The training loop of every network."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from joblib import Memory
from numpy.typing import NDArray

from sedge._runtime._parallel import with_progress
from sedge._runtime._windows import split, whole
from sedge.detectors._network._catalogue import Architecture
from sedge.detectors._network._examples import Example
from sedge.detectors._network._tiles import graph_input
from sedge.detectors._network._torch._crops import Augmentation, draw_batch
from sedge.detectors._network._torch._networks import Batch, Network, build_network
from sedge.detectors._network._weights import Weights

# A trunk starts from good weights, which the head's learning rate would wipe out.
_TRUNK_RATE = 0.15
# The learning rate rises over this share of the steps, and then falls to zero.
_WARM_UP = 0.05
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 1.0


class Settings(NamedTuple):
    """A detector's checked parameters, as far as training reads them."""

    n_steps: int
    batch_size: int
    crop_size: int
    learning_rate: float
    max_rotation: float
    degrade: bool
    veil: bool
    device: str | None
    memory: Memory
    n_threads: int
    verbose: bool
    #: Passed on to `build_network`.
    options: dict[str, bool]


def network_weights(network: Network) -> Weights:
    """Return the arrays that the network's graph reads."""
    return {
        name: np.ascontiguousarray(tensor.cpu().numpy())
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }


def load_weights(network: Network, weights: Weights) -> None:
    """Set those of a network's arrays that ``weights`` has."""
    for name, tensor in network.state_dict().items():
        if name in weights:
            tensor.copy_(torch.from_numpy(weights[name]))


def _choose_device(name: str | None) -> torch.device:
    if name is None:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return accelerator or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(
            f"PyTorch cannot use device={name!r}: {error}. Leave it as None."
        ) from error


@contextmanager
def _torch_state(seed: int, n_threads: int, device: torch.device) -> Iterator[None]:
    """Set PyTorch's seed and threads, and give the caller's back afterwards."""
    their_threads = torch.get_num_threads()
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type), torch.enable_grad():
        torch.manual_seed(seed)
        torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            torch.set_num_threads(their_threads)


def compute_tokens(
    image: NDArray[Any], architecture: Architecture, network: Any
) -> NDArray[np.float16]:
    """Return the (h, w, C) tokens of an image, which no fit changes."""
    device = next(network.parameters()).device
    tensor = torch.from_numpy(graph_input(image, architecture.period)).to(device)
    with torch.no_grad():
        return (
            network.tokens(tensor)[0].permute(1, 2, 0).half().contiguous().cpu().numpy()
        )


def _with_tokens(
    examples: Sequence[Example],
    architecture: Architecture,
    network: Network,
    settings: Settings,
) -> list[Example]:
    """Cut the examples into tiles that the frozen trunk can take, and run it.

    Tokens cannot be mirrored as pixels can, so the trunk sees each tile both ways.
    """
    compute = settings.memory.cache(compute_tokens, ignore=["network"])
    tiles = [
        Example(
            np.ascontiguousarray(example.image[window][:, ::step]),
            example.labels[window][:, ::step],
        )
        for example in examples
        for window in split(whole(example.image.shape), architecture.tile_side)
        for step in (1, -1)
    ]
    title = "Running the trunk" if settings.verbose else None
    return [
        tile._replace(tokens=compute(tile.image, architecture, network))
        for tile in with_progress(tiles, title)
    ]


def _optimiser(
    network: Network, architecture: Architecture, learning_rate: float
) -> torch.optim.Optimizer:
    trunk: list[torch.Tensor] = []
    head: list[torch.Tensor] = []
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            (trunk if architecture.is_in_trunk(name) else head).append(parameter)
    groups = [
        {"params": trunk, "lr": learning_rate * _TRUNK_RATE, "weight_decay": 0.0},
        {"params": head, "lr": learning_rate, "weight_decay": _WEIGHT_DECAY},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def _rate_factor(step: int, n_steps: int) -> float:
    rising = (step + 1) / max(_WARM_UP * n_steps, 1)
    return min(rising, 1 - step / n_steps)


def _batches(
    examples: Sequence[Example],
    architecture: Architecture,
    settings: Settings,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Draw crops, equally often from each example that has labels.

    By their areas, one large image would crowd out the small ones, though each image
    tends to show a stain or a light of its own.
    """
    odds = np.array([each.labels[..., 1].any() for each in examples], float)
    augmentation = Augmentation(settings.max_rotation, settings.degrade, settings.veil)
    period = architecture.period
    side = period * math.ceil(settings.crop_size / period)
    for _ in range(settings.n_steps):
        drawn = rng.choice(len(examples), settings.batch_size, p=odds / odds.sum())
        yield draw_batch([examples[i] for i in drawn], side, period, augmentation, rng)


def train(
    architecture: Architecture,
    start: Weights,
    examples: Sequence[Example],
    settings: Settings,
    rng: np.random.Generator,
) -> Weights:
    """Fit a network, and return its weights. Those not in ``start`` begin afresh."""
    device = _choose_device(settings.device)
    with _torch_state(int(rng.integers(2**31)), settings.n_threads, device):
        network = build_network(architecture.name, **settings.options)
        load_weights(network, start)
        # On a CPU, convolutions are much faster with the channels innermost.
        network.to(device, memory_format=torch.channels_last)
        if architecture.has_tokens:
            examples = _with_tokens(examples, architecture, network, settings)

        optimiser = _optimiser(network, architecture, settings.learning_rate)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: _rate_factor(step, settings.n_steps)
        )
        batches = _batches(examples, architecture, settings, rng)
        title = "Training" if settings.verbose else None
        for batch in with_progress(batches, title, settings.n_steps):
            parts = (a.to(device, memory_format=torch.channels_last) for a in batch)
            loss = network.loss(Batch(*parts))
            optimiser.zero_grad()
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(
                network.parameters(), _MAX_GRADIENT_NORM
            )
            if not norm.isfinite():
                raise ValueError(
                    "Training diverged. Lower learning_rate, which is "
                    f"{settings.learning_rate}."
                )
            optimiser.step()
            schedule.step()
    return network_weights(network)

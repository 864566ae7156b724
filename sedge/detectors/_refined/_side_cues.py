"""What an image looks like on the two sides of its candidate edges."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedge._checks._images import full_scale
from sedge._imaging._bands import Bands
from sedge._imaging._filters import Floats, mirror
from sedge.detectors._refined._candidates import Candidates, Cues, Level, halve
from sedge.features._lab import lab_levels

_PROFILE_REACH = 4


class Appearance(NamedTuple):
    """An image as planes from 0 to 255, whatever its bands and dtype."""

    #: The bands as bytes, at half size.
    bands: list[Floats]
    #: CIELAB in place of RGB. The first plane stands for lightness.
    planes: list[Floats]
    #: The same at half size.
    halves: list[Floats]
    #: The first plane's slopes down and right, and its absolute Laplacian.
    derivatives: tuple[Floats, Floats, Floats]
    #: The root of its gradient's length, at half size.
    roughness: Floats
    colour: bool

    @classmethod
    def of(cls, image: NDArray[Any], bands: Bands) -> "Appearance":
        """Describe an image as `Bands.check_image` returns it."""
        levels = _as_bytes(image, bands)
        planes = list(np.moveaxis(levels, -1, 0))
        halved_bands = [halve(plane) for plane in planes]
        if bands.colour:
            planes[:3] = np.moveaxis(lab_levels(levels[..., :3]), -1, 0)
        planes = [np.ascontiguousarray(plane, np.float32) for plane in planes]
        derivatives = _differentiate(planes[0])
        roughness = halve(np.sqrt(_length(*derivatives[:2])))
        halves = [halve(plane) for plane in planes]
        return cls(halved_bands, planes, halves, derivatives, roughness, bands.colour)


def contrast_cues(candidates: Candidates, look: Appearance) -> Cues:
    """Compare means, roughness and grain across each edge, from 3 to 24 px out."""
    down, right, curvature = look.derivatives
    slope = _length(down, right)
    damped = 1 / (slope + 1)
    others = [s for plane in look.halves[1:] for s in _differentiate(plane)[:2]]
    textures = [
        look.roughness,
        halve(np.sqrt(curvature)),
        np.sqrt(_length(0 * look.roughness, *others)),
        halve((right * right - down * down) * damped),
        halve(2 * right * down * damped),
        halve(slope),
        look.halves[0] ** 2,
    ]
    means = look.halves + (_chromaticities(*look.bands[:3]) if look.colour else [])
    usual = [plane.mean() for plane in means]
    levels = Level.of(*textures, *means, cell=2).pyramid(32)

    cues: Cues = {}
    for cell in (2, 4, 8, 16):
        light, dark = candidates.sides(levels[cell])
        found = _compare_textures(candidates, light, dark)
        light, dark = light[len(textures) :], dark[len(textures) :]
        step, middle = light - dark, (light + dark) / 2
        found["step 0"], found["change"] = step[0], _length(*step[: len(look.halves)])
        if cell in (2, 8):
            found["ratio"] = step[0] / (middle[0] + 20)
            for index in range(len(means)):
                found[f"step {index}"] = step[index]
            for index in range(len(look.halves)):
                found[f"mean {index}"] = middle[index] - usual[index]
        if cell == 4:
            for index in range(len(look.halves)):
                found[f"low {index}"] = np.minimum(light[index], dark[index])
                found[f"high {index}"] = np.maximum(light[index], dark[index])
        cues |= {f"{name} at {cell}": values for name, values in found.items()}

    # An edge in focus has more fine detail for its contrast than one behind it.
    for cell in (2, 32):
        rough, fine = candidates.read(levels[cell])[:2]
        cues[f"detail at {cell}"] = fine
        cues[f"focus at {cell}"] = fine / (rough + 0.1)
    cues["relative detail"] = fine / (textures[1].mean() + 0.01)
    return cues


def profile_cues(candidates: Candidates, look: Appearance) -> Cues:
    """Tell sharp steps from ramps and lines, by the lightness across each edge."""
    lightness = Level(look.planes[0][..., None], 1)
    profile = np.vstack(
        [
            candidates.read(lightness, across, -1.5)
            + candidates.read(lightness, across, 1.5)
            for across in range(-_PROFILE_REACH, _PROFILE_REACH + 1)
        ]
    )
    steps = np.abs(np.diff(profile, axis=0))
    variation = steps.sum(axis=0) + 4
    return {
        "steepest": steps.max(axis=0),
        "sharpness": steps.max(axis=0) / variation,
        "monotony": (profile[-1] - profile[0]) / variation,
        "undershoot": (profile[0] - profile.min(axis=0)) / variation,
        "skew": (steps[:3].sum(axis=0) - steps[-3:].sum(axis=0)) / variation,
    }


def average_along(candidates: Candidates, cues: Cues) -> Cues:
    """Average cues over about 50 px of contour, weighted by strength."""
    weights = candidates.strengths
    weighted = [weights, *(weights * values for values in cues.values())]
    _, ahead, behind = next(islice(candidates.follow(weighted), 2, None))
    total, *sums = ahead + behind + np.array(weighted, np.float32)
    return {f"{name} along": s / total for name, s in zip(cues, sums, strict=True)}


def _compare_textures(candidates: Candidates, *sides: Floats) -> Cues:
    light, dark = sides
    grains = [side[3:5] / (side[5] + 0.5) for side in sides]
    parallel = [(grain * candidates.axes).sum(axis=0) for grain in grains]
    deviations = [np.sqrt(np.maximum(side[6] - side[7] ** 2, 0)) for side in sides]
    return {
        "rough step": (light[0] - dark[0]) / (light[0] + dark[0] + 0.1),
        "least detail": np.minimum(light[1], dark[1]),
        "least mottle": np.minimum(light[2], dark[2]),
        "grain change": _length(*(grains[0] - grains[1])),
        "least parallel": np.minimum(*parallel),
        "most parallel": np.maximum(*parallel),
        "separation": np.abs(light[7] - dark[7]) / (deviations[0] + deviations[1] + 1),
    }


def _as_bytes(image: NDArray[Any], bands: Bands) -> NDArray[np.uint8]:
    low, high = bands.ranges.T
    image = np.broadcast_to(image, (*image.shape[:2], len(bands)))
    if image.dtype == np.uint8 and (bands.ranges == (0, 1)).all():
        return image
    values = np.divide(image, full_scale(image.dtype), dtype=np.float32)
    values = (values.clip(low, high) - low) / (high - low)
    return np.rint(255 * values).astype(np.uint8)


def _chromaticities(red: Floats, green: Floats, blue: Floats) -> list[Floats]:
    """Return two colour ratios, which a shadow changes little."""
    yellow = (red + green) / 2
    return [(red - green) / (red + green + 16), (yellow - blue) / (yellow + blue + 16)]


def _differentiate(plane: Floats) -> tuple[Floats, Floats, Floats]:
    padded = mirror(plane, 1)
    above, below = padded[:-2, 1:-1], padded[2:, 1:-1]
    left, right = padded[1:-1, :-2], padded[1:-1, 2:]
    curvature = np.abs(above + below + left + right - 4 * plane)
    return (below - above) * 0.5, (right - left) * 0.5, curvature


def _length(first: Floats, *others: Floats) -> Floats:
    squares = first * first
    for other in others:
        squares += other * other
    return np.sqrt(squares, out=squares)

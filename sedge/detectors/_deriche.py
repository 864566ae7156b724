"""Deriche's gradient, whose recursive filters take the same time at every scale."""

import math

import numpy as np

from sedge._imaging._filters import Floats
from sedge._runtime._dispatch import VectorKernels
from sedge._runtime._parallel import map_threads

_kernels = VectorKernels("sedge.detectors._deriche_kernels")


def deriche_magnitude(grey: Floats, sigma: float, n_jobs: int | None) -> Floats:
    """Return the size of the gradient, scaled so that a unit step gives 1."""
    alpha = 2 / sigma  # which gives the smoothing filter a variance of sigma squared
    # Over black, the sums would decay into denormal numbers, which are many times
    # slower. A constant keeps them from that, and has no gradient.
    grey = grey + np.float32(1)

    def squared_slope(axis: int) -> Floats:
        first, second = (_slope, _smooth) if axis == 0 else (_smooth, _slope)
        turned = np.ascontiguousarray(first(grey, alpha).T)
        slope = second(turned, alpha)
        return np.square(slope, out=slope)

    down, right = map_threads(squared_slope, range(2), n_jobs)
    down += right
    return np.ascontiguousarray(np.sqrt(down, out=down).T)


def _smooth(plane: Floats, alpha: float) -> Floats:
    """Filter the columns with ``(1 + alpha |k|) exp(-alpha |k|)``, of sum 1."""
    decay = math.exp(-alpha)
    plain_total, ramp_total = decay / (1 - decay), decay / (1 - decay) ** 2
    gain = 1 / (1 + 2 * (plain_total + alpha * ramp_total))
    out, sums = plane * np.float32(gain), np.empty((2, plane.shape[1]), np.float32)
    for from_below in (False, True):
        _kernels.add_one_side(plane, decay, gain, gain * alpha, from_below, sums, out)
    return out


def _slope(plane: Floats, alpha: float) -> Floats:
    """Filter the columns with ``k exp(-alpha |k|)``, each half of sum 1."""
    decay = math.exp(-alpha)
    gain = (1 - decay) ** 2 / decay
    out, sums = np.zeros_like(plane), np.empty((2, plane.shape[1]), np.float32)
    _kernels.add_one_side(plane, decay, 0, -gain, False, sums, out)
    _kernels.add_one_side(plane, decay, 0, gain, True, sums, out)
    return out

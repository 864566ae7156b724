"""Drawn cells, and small models of them."""

import numpy as np
import pytest
from scipy import ndimage

import sedge
from sedge.segmentation import ObjectSegmenter
from sedge.segmentation._objects import _training


def draw_cells(seed, shape=(96, 128), radius=9, spacing=None):
    """Bright cells with dark seams, on a grid that makes many of them touch."""
    random = np.random.default_rng(seed)
    steps = np.reshape(spacing or [1] * len(shape), (-1, *[1] * len(shape)))
    places = np.indices(shape) * steps
    grid = np.mgrid[tuple(slice(radius, p.max(), 2.3 * radius) for p in places)]
    centres = grid.reshape(len(shape), -1).T
    centres = centres + random.uniform(-0.4, 0.4, centres.shape) * radius
    distances = np.linalg.norm(places.T[..., None, :] - centres, axis=-1).T
    nearest, second = np.sort(distances, axis=0)[:2]
    labels = (distances.argmin(axis=0) + 1) * (nearest < radius)
    shades = np.where(labels > 0, np.where(second - nearest < 2, 90.0, 180), 40)
    image = ndimage.gaussian_filter(shades, 0.6) + random.normal(0, 8, shape)
    return image.clip(0, 255).astype(np.uint8), labels


def small_segmenter(**parameters):
    detector = sedge.StructuredEdgeDetector(
        2, n_patches=1500, scale=1, augment=False, random_state=0
    )
    defaults = {"detector": detector, "n_patches": 2000, "random_state": 0}
    return ObjectSegmenter(**defaults | parameters)


@pytest.fixture(autouse=True)
def few_copies(monkeypatch):
    """Spare the time of varied copies. The shared `model` is fitted with them."""
    monkeypatch.setattr(_training, "_TRAINING_COPIES", 0)
    monkeypatch.setattr(_training, "_HELD_OUT_COPIES", 0)


@pytest.fixture(scope="session", name="draw_cells")
def _draw_cells():
    return draw_cells


@pytest.fixture(scope="session", name="small_segmenter")
def _small_segmenter():
    return small_segmenter


@pytest.fixture(scope="session")
def model():
    image, labels = draw_cells(0)
    return ObjectSegmenter(n_patches=2000, random_state=0).fit([image], [labels])

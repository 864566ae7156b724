"""Each shipped model gives its stored output. Renew that only with the model."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sedge
from sedge._storage._model_file import pretrained_names

OUTPUTS = Path(__file__).with_name("shipped-outputs.npz")
# These use no BLAS, whose last bits differ between libraries and processors.
EXACT = {"se", "sketch-tokens"}


@pytest.mark.parametrize("name", pretrained_names())
def test_shipped_model_gives_its_output(name):
    with np.load(OUTPUTS) as outputs:
        image, expected = outputs["image"], outputs[name]
    # A declared range takes the place of levelling, which has tests of its own.
    as_stored = sedge.Raster(image, value_range=(0, 255))
    edges = sedge.load_pretrained(name).detect(as_stored)
    assert_allclose(edges, expected, rtol=0, atol=0 if name in EXACT else 1e-4)

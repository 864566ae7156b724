"""Models that earlier releases stored must keep opening. Never remake these files.

Each folder holds a tiny model of every estimator, and ``outputs.npz``: an image, and
what each model made of it.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sedge
from sedge._storable import FORMAT_VERSION, StorableMixin

HERE = Path(__file__).parent
MODELS = sorted(set(HERE.glob("format-*/*.npz")) - set(HERE.glob("*/outputs.npz")))


def apply(model, image):
    if isinstance(model, sedge.StructuredForest):
        return model.predict(image[:, :4, 0])
    if isinstance(model, sedge.NonMaxSuppression):
        return model.predict([image[..., 0] // 2])[0]
    return model.predict([image])[0]


@pytest.mark.parametrize("path", MODELS, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_stored_model_gives_its_output(path):
    with np.load(path.with_name("outputs.npz")) as outputs:
        image, expected = outputs["image"], outputs[path.stem]
    # Linear algebra differs in its last bits between libraries and processors.
    assert_allclose(apply(sedge.load(path), image), expected, atol=2e-3)


def test_every_estimator_is_stored_in_the_current_format():
    public = {name for name in dir(sedge) if isinstance(getattr(sedge, name), type)}
    storable = {n for n in public if issubclass(getattr(sedge, n), StorableMixin)}
    stored = {p.stem for p in MODELS if p.parent.name == f"format-{FORMAT_VERSION}"}
    assert stored == storable | {"Segmenter"}

"""Models that earlier releases stored must keep opening. Never remake these files.

``tools/store_test_models.py`` makes those of a new format version.

Each folder holds a tiny model of every estimator, as a model file and as a pickle, and
``outputs.npz``: an image, and what each model made of it. ``companions.pickle`` holds
the annotations and results that people pickle along with a model.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sedge
from sedge._storage._state import FORMAT_VERSION, StorableMixin

HERE = Path(__file__).parent
# Not a pattern such as [A-Z]*, since Windows ignores case in those.
MODELS = sorted(path for path in HERE.glob("format-*/*") if path.name[0].isupper())


def read(path):
    return (
        sedge.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    )


def apply(model, image):
    if type(model).__name__.startswith("StructuredForest"):
        return model.predict(image[:, :4, 0])
    if isinstance(model, sedge.SketchFeatures):
        return model.transform([image[..., 0] < 100])
    if isinstance(model, sedge.NonMaxSuppression):
        return model.predict([image[..., 0] // 2])[0]
    return model.predict([image])[0]


def case(path):
    is_network = path.stem in ("HEDDetector", "NetworkEdgeDetector")
    marks = [pytest.mark.networks] if is_network else []
    return pytest.param(path, marks=marks, id=f"{path.parent.name}-{path.name}")


@pytest.mark.parametrize("path", [case(path) for path in MODELS])
def test_stored_model_gives_its_output(path):
    with np.load(path.with_name("outputs.npz")) as outputs:
        image, expected = outputs["image"], outputs[path.stem]
    if path.stem == "NonMaxSuppression":
        # Gains in thinning reach stored models too, so the newest output holds.
        with np.load(HERE / f"format-{FORMAT_VERSION}" / "outputs.npz") as outputs:
            image, expected = outputs["image"], outputs[path.stem]
    # Linear algebra differs in its last bits between libraries and processors.
    assert_allclose(apply(read(path), image), expected, atol=2e-3)


def test_every_estimator_is_stored_in_the_current_format():
    public = {name for name in dir(sedge) if isinstance(getattr(sedge, name), type)}
    storable = {n for n in public if issubclass(getattr(sedge, n), StorableMixin)}
    for suffix in ".npz", ".pickle":
        stored = [p for p in MODELS if p.match(f"format-{FORMAT_VERSION}/*{suffix}")]
        assert {path.stem for path in stored} == storable | {
            "Segmenter",
            "ObjectSegmenter",
        }


def test_pickled_annotations_and_results_still_work():
    stored = read(HERE / "format-1" / "companions.pickle")
    for truth in stored["regions"], stored["boundaries"]:
        edges = 0.8 * truth.boundaries()
        assert sedge.metrics.boundary_scores([truth], [edges]).ods == 1
    assert stored["boundary_scores"].ods == 1
    assert "ODS" in repr(stored["boundary_scores"])
    assert stored["region_scores"].covering_ods == 1
    assert "Covering" in repr(stored["region_scores"])
    assert stored["curves"][0].length > 20

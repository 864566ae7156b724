"""What both a contrario detectors promise."""

from functools import partial

import numpy as np
import pytest

from sedge.curves import meaningful_boundaries, meaningful_edgelets
from sedge.datasets import load_bsds500
from sedge.metrics import boundary_scores

ALL_FEATURES = ("prior", "gradient", "texture")
DETECTORS = {
    "boundaries": meaningful_boundaries,
    "edgelets": meaningful_edgelets,
    "long": partial(meaningful_edgelets, length=15),
    "gradient": partial(meaningful_edgelets, features="gradient"),
    "texture": partial(meaningful_edgelets, features="texture"),
    "prior": partial(meaningful_edgelets, features="prior"),
    "all": partial(meaningful_edgelets, features=ALL_FEATURES),
    "max": partial(meaningful_edgelets, fusion="max"),
}
SHAPE = (96, 128)
NOISES = {
    "uniform": lambda rng: rng.random(SHAPE),
    "colour": lambda rng: rng.normal(0.5, 0.1, (*SHAPE, 3)).clip(0, 1),
    "photons": lambda rng: rng.poisson(4, SHAPE).astype(np.uint8),
    "binary": lambda rng: rng.random(SHAPE) < 0.5,
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("name", DETECTORS)
def test_white_noise_gives_at_most_epsilon_detections(name, noise):
    rng = np.random.default_rng(0)
    images = [NOISES[noise](rng) for _ in range(12)]
    for epsilon in (1, 10):
        counts = [len(DETECTORS[name](image, epsilon=epsilon)) for image in images]
        assert np.mean(counts) <= epsilon


@pytest.mark.parametrize("noise", [0, 0.04])
@pytest.mark.parametrize(("n_sides", "degrees"), [(40, 0), (4, 45), (4, 20), (6, 7)])
def test_drawn_shapes_are_found_within_a_pixel(shapes, n_sides, degrees, noise):
    outline = shapes.polygon(n_sides, degrees)
    image = shapes.render(outline, noise)
    for name in ("boundaries", "edgelets", "long", "gradient", "max"):
        found = DETECTORS[name](image, epsilon=0.1)
        assert shapes.distance(found, [outline]) <= 1, name
        assert shapes.distance([outline], found) <= 1, name


@pytest.mark.parametrize("name", ["boundaries", "edgelets"])
def test_epsilon_only_moves_the_cut(name, photo):
    loose, strict = DETECTORS[name](photo), DETECTORS[name](photo, epsilon=1e-4)
    assert 0 < len(strict) < len(loose)
    assert loose.significance.min() > 0
    assert strict.significance.min() > 4
    assert strict.significance[0] == loose.significance[0]
    assert (np.diff(loose.significance) <= 0).all()
    assert (np.diff(loose.strength) <= 0).all()
    assert 0 < loose.strength.min() < loose.strength.max() < 1


def test_scores_on_photographs(data_dir):
    X, y = load_bsds500(data_dir, "val", n_images=10)
    for detect, least in [(meaningful_boundaries, 0.35), (meaningful_edgelets, 0.5)]:
        maps = [detect(image).draw() for image in X]
        assert boundary_scores(y, maps, nms=False, n_thresholds=20).ods > least

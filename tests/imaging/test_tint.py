"""A forest sees the texture of a grey photograph as colour."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data
from sklearn.base import clone

import sedge
from sedge._imaging import _deferred
from sedge._imaging._tint import needs_tint


@pytest.fixture(scope="module")
def cat():
    return data.chelsea()[:120, 120:290]


@pytest.fixture(scope="module")
def grey(cat):
    return cat[..., 1]


@pytest.fixture(scope="module")
def model():
    return sedge.load_pretrained()


@pytest.fixture(scope="module")
def plain():
    return sedge.load_pretrained().set_params(tint=False)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_the_tint_is_that_of_its_formula(grey, dtype, white):
    steps = np.sqrt(np.abs(ndimage.laplace(grey.astype(float))))
    roughness = ndimage.gaussian_filter(steps, 1.2, radius=3)
    expected = grey[..., None] + (roughness[..., None] - 3) * (1.75, 0, -5.25)
    tinted = _deferred.tint_lazily((grey * (white / 255)).astype(dtype)[..., None])
    assert tinted.dtype == dtype
    assert_allclose(tinted * (255 / white), expected.clip(0, 255), atol=0.52)


def test_a_drawing_and_a_spot_of_colour_are_spared(grey):
    image = np.dstack([grey] * 3)
    assert needs_tint(image)
    assert not needs_tint(image // 32)
    image[:4, :4, 2] += 1
    assert not needs_tint(image)


@pytest.mark.parametrize("wrap", [sedge.Prefit, sedge.Multiscale, sedge.Resized])
def test_only_grey_is_tinted(model, plain, cat, grey, wrap):
    model, plain = wrap(model), wrap(plain)
    assert_array_equal(model.detect(cat), plain.detect(cat))
    assert not np.array_equal(model.detect(grey), plain.detect(grey))


def test_every_way_to_detect_tints_alike(model, grey, monkeypatch):
    edges, thin = model.detect(grey), model.detect(grey, nms=True)
    for size in None, max(grey.shape):
        assert_array_equal(sedge.Resized(model, size).detect(grey, nms=True), thin)
    for image in grey, np.dstack([grey] * 3):
        assert_array_equal(model.detect(image), edges)
        assert_array_equal(sedge.detect_chunked(model, image, chunks=70), edges)

    wide = np.tile(grey, (1, 4))
    at_once = model.detect(wide)
    monkeypatch.setattr(_deferred, "MIN_DEFERRED_PIXELS", 0)
    assert_array_equal(model.detect(wide), at_once)


def test_a_model_of_other_bands_refuses_it(grey):
    labels = sedge.Regions((grey > 120).astype(int))
    model = sedge.StructuredEdgeDetector(1, n_patches=500, scale=1, tint=True)
    with pytest.raises(ValueError, match=r"tint is for a model .* RGB"):
        model.fit([np.dstack([grey, 255 - grey])], [labels])


def test_a_clone_of_the_shipped_model_can_be_fitted_on_grey(grey):
    model = clone(sedge.load_pretrained()).set_params(n_estimators=1, n_patches=500)
    edges = model.fit([grey], [sedge.Regions((grey > 120).astype(int))]).detect(grey)
    assert_array_equal(edges, model.set_params(tint=False).detect(grey))

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sedge
from sedge._imaging import _deferred
from sedge.detectors import _base


def with_depth(image, dtype):
    depth = 100 + image[..., 0] // 2
    depth[20:90, 30:120] = depth[::7, ::5] = 0
    joined = np.dstack([image, depth])
    return joined if dtype == np.uint8 else (joined / 255).astype(dtype)


SENSORS = {
    "depth in bytes": lambda image: with_depth(image, np.uint8),
    "depth in floats": lambda image: with_depth(image, np.float32),
    "signed": lambda image: image[..., 0].astype(np.int16) - 100,
    "12 bits": lambda image: sedge.Raster(image.astype(np.uint16) * 16, bit_depth=12),
}


def fit(scenes, sensor, kind=sedge.StructuredEdgeDetector):
    X = [SENSORS[sensor](image) for image in scenes[0][:3]]
    depth = 3 if sensor.startswith("depth") else None
    return kind(2, n_patches=2000, depth_channel=depth, random_state=0).fit(
        X, scenes[1][:3]
    )


@pytest.mark.parametrize("sensor", SENSORS)
def test_windows_give_the_same_map_as_a_copy(scenes, photo, sensor, monkeypatch):
    model = fit(scenes, sensor)
    models = [model, sedge.Multiscale(model)]
    if sensor == "depth in bytes":
        models.append(fit(scenes, sensor, sedge.SketchTokensDetector))
    image = SENSORS[sensor](np.tile(photo, (3, 2, 1)))
    expected = [each.detect(image) for each in models]
    monkeypatch.setattr(_deferred, "MIN_DEFERRED_PIXELS", 1)
    monkeypatch.setattr(_base, "TILE_SIDE", 150)
    assert isinstance(model._prepare(image, "image").pixels, _deferred.DeferredImage)
    for each, edges in zip(models, expected, strict=True):
        assert edges.max() > 0
        assert_array_equal(each.detect(image), edges)


def test_a_large_depth_image_is_not_copied(scenes, photo):
    model = fit(scenes, "depth in floats").set_params(stride=8, sharpen=0)
    image = np.tile(with_depth(photo, np.float32), (14, 14, 1))
    tracemalloc.start()
    edges = model.detect(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - edges.nbytes < image.nbytes / 2
    image[1001, 1001, 0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.detect(image)

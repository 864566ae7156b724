import numpy as np
import pytest

from sedge._imaging._band_learning import learn_bands

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(256, size=(200, 200, 3), dtype=np.uint8)


def learn(*images):
    return learn_bands(images, "auto", None)[0]


def test_range_covers_sparse_objects_but_no_hot_pixel():
    image = RANDOM.integers(95, 105, (200, 200), dtype=np.uint16)
    image[50:53, 70:73], image[121, 31] = 3100, 65535
    assert 65535 * learn(image).ranges[0] == pytest.approx([95, 3100], abs=1)


def test_mixed_units_are_refused():
    counts = RGB[..., 0].astype(np.uint16) * 16
    with pytest.raises(ValueError, match=r"X\[1\].*X\[0\].*one dtype"):
        learn(counts, counts * 1.0)


def test_a_measurement_may_pass_one_but_not_by_a_dtype():
    metres = RGB[..., 0] / 300
    bands = learn(metres)
    assert bands.check_image(1.4 * metres, "image").max() > 1
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        bands.check_image(RGB[..., 0] * 1.0, "image")

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data, feature, filters, morphology

from sedge import CannyDetector, GradientDetector, SecondMomentDetector
from sedge.detectors._baselines import OPERATORS, _hysteresis, _ridges
from sedge.detectors._deriche import deriche_magnitude
from sedge.detectors._second_moment import _eigenvalue_roots

GRADIENTS = [GradientDetector(name) for name in OPERATORS]
FIXED = [
    *GRADIENTS,
    CannyDetector(),
    CannyDetector(sigma=0.5),
    GradientDetector(sigma=5),
]


@pytest.fixture(scope="module")
def photo():
    return data.camera()[100:200, 200:320] / 255


@pytest.fixture(scope="module")
def second_moment():
    rng = np.random.default_rng(0)
    labels = np.indices((64, 64))[1] >= 32
    X = [0.3 * labels + rng.uniform(0, 0.6, labels.shape) for _ in range(4)]
    return SecondMomentDetector(random_state=0).fit(X, [labels] * 4), X[0]


@pytest.mark.parametrize("detector", FIXED, ids=repr)
def test_a_step_gives_its_height_without_fit(detector):
    image = np.full((30, 60), 64, np.uint8)
    assert detector.detect(image).max() < 1e-5
    image[:, 30:] = 192
    row = detector.detect(image, nms=True)[15]
    assert set(np.flatnonzero(row > 0.01)) <= {29, 30}
    assert row.max() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("detector", FIXED, ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2, 3)])
def test_tiny_images(detector, shape):
    edges = detector.detect(np.random.default_rng(0).random(shape))
    assert (edges.shape, edges.dtype) == (shape[:2], np.float32)
    assert 0 <= edges.min() <= edges.max() <= 1


def test_sobel_matches_scikit_image(photo):
    expected = np.minimum(filters.sobel(photo) * np.sqrt(2), 1)
    assert_allclose(GradientDetector("sobel").detect(photo), expected, atol=1e-6)


def separable_magnitude(grey, smoothing, slope, mode):
    kernel = np.outer(smoothing / smoothing.sum(), slope / slope[slope > 0].sum())
    return np.hypot(
        *(ndimage.correlate(grey, k, mode=mode) for k in (kernel, kernel.T))
    )


def test_sobel5_matches_its_kernel(photo):
    taps = np.array([[1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]])
    expected = separable_magnitude(photo, *taps, "reflect")
    assert_allclose(GradientDetector("sobel5").detect(photo), expected, atol=1e-6)


@pytest.mark.parametrize("sigma", [0.5, 2, 100])
def test_deriche_matches_its_impulse_response(instruction_set, photo, sigma):
    grey, reach = photo[40:53, 30:67].astype(np.float32), int(12 * sigma)
    steps = 2 / sigma * np.arange(-reach, reach + 1)
    smoothing = (1 + np.abs(steps)) * np.exp(-np.abs(steps))
    slope = steps * np.exp(-np.abs(steps))
    taps = [smoothing / smoothing.sum(), slope / slope[reach:].sum()]
    slopes = [
        ndimage.correlate1d(
            ndimage.correlate1d(grey, first, 0, float, "nearest"),
            second,
            mode="nearest",
        )
        for first, second in (taps, taps[::-1])
    ]
    assert_allclose(deriche_magnitude(grey, sigma, 2), np.hypot(*slopes), atol=2e-5)


@pytest.mark.parametrize(("low", "high"), [(0.05, 0.3), (0.2, 0.2), (None, 0.25)])
def test_two_thresholds_give_cannys_binary_map(photo, low, high):
    step = ndimage.gaussian_filter(np.repeat([[0.0, 1.0]], 20, axis=1), 2)
    thresholds = np.array([low or 0.4 * high, high]) * ndimage.sobel(step).max()
    expected = feature.canny(photo, 2, *thresholds, mode="reflect")
    detector = CannyDetector(low_threshold=low, high_threshold=high)
    found = detector.detect(photo)
    assert set(np.unique(found)) == {0, 1}
    assert (found != expected).sum() <= 2
    assert_array_equal(detector.detect(photo, nms=True), found)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.5])
def test_each_level_of_canny_is_the_binary_detector(photo, threshold):
    step = ndimage.gaussian_filter(np.repeat([[0.0, 1.0]], 20, axis=1), 2)
    high = threshold * ndimage.sobel(step).max()
    expected = feature.canny(photo, 2, 0.4 * high, high, mode="reflect")
    assert (expected != (CannyDetector().detect(photo) >= threshold)).sum() <= 2
    without = CannyDetector(low_ratio=1).detect(photo) >= threshold
    assert without.sum() < expected.sum()


@pytest.mark.parametrize("sigma", [0.5, 2])
def test_ridges_are_those_of_scikit_image_even_at_ties(photo, sigma):
    drawing = np.kron(
        np.random.default_rng(0).integers(3, size=(9, 9)), np.ones((9, 9))
    )
    for image in photo, drawing / 2, np.tri(30):
        smooth = ndimage.gaussian_filter(np.float32(image), sigma)
        magnitude = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
        expected = feature.canny(smooth, 0, 0, 0, mode="reflect") * magnitude
        assert_allclose(_ridges(smooth, 0), expected, rtol=1e-6)


def test_second_moment_weighs_the_structure_tensor(second_moment):
    detector, image = second_moment
    down, right = (
        ndimage.gaussian_filter(image, 2, order) for order in np.eye(2, dtype=int)
    )
    tensor = np.array([[down * down, down * right], [down * right, right * right]])
    tensor = ndimage.gaussian_filter(tensor, 2, axes=(2, 3)).transpose(2, 3, 0, 1)
    expected = np.sqrt(np.linalg.eigvalsh(tensor))[..., ::-1].transpose(2, 0, 1)
    found = _eigenvalue_roots(np.dstack([image] * 3), detector.sigma_)
    assert_allclose(found / found.max(), expected / expected.max(), atol=1e-4)
    assert detector.detect(image).mean(axis=0).argmax() in (31, 32)


def test_tiles_leave_no_seam(second_moment):
    image = data.astronaut()[:263, :271]
    for detector in *GRADIENTS, second_moment[0]:
        tiled = detector._detect(image, 4)
        assert_array_equal(tiled, detector._detect_crop(image, 1))


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        (GradientDetector("prewitt"), "operator"),
        (GradientDetector(sigma=0), "sigma"),
        (CannyDetector(sigma=1e9), "sigma"),
        (CannyDetector(low_ratio=2), "low_ratio"),
        (CannyDetector(low_threshold=0.1), "needs a high_threshold"),
        (CannyDetector(low_threshold=50, high_threshold=150), "share of the step"),
        (CannyDetector(low_threshold=0.3, high_threshold=0.2), "low.*at most 0.2"),
    ],
)
def test_bad_parameters_are_named(photo, detector, message):
    with pytest.raises(ValueError, match=message):
        detector.detect(photo)
    with pytest.raises(ValueError, match=message):
        detector.fit([photo])


@pytest.mark.parametrize("low_ratio", [0.01, 0.4, 1])
@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_hysteresis_equals_grey_reconstruction(low_ratio, density):
    random = np.random.default_rng(0)
    strength = np.float32(random.integers(1, 30, (31, 40)) / 30)
    strength *= random.random(strength.shape) < density
    expected = morphology.reconstruction(strength, strength / np.float32(low_ratio))
    assert_array_equal(_hysteresis(np.asfortranarray(strength), low_ratio), expected)

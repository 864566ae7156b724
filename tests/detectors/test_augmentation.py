"""The views that the patch forests train on, and the trials that choose their scale."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import sedge
from sedge import Boundaries, Regions, SketchTokensDetector, StructuredEdgeDetector
from sedge._annotations._resampling import resize_annotation, warp_annotation
from sedge._imaging._bands import Bands
from sedge._imaging._resizing import Motion, Warp
from sedge._runtime._windows import whole
from sedge.detectors._patch_forest._augmentation import Augmentation, check_augment
from sedge.metrics import boundary_scores


def crack(seed, degrees=0, side=96, width=1.5):
    """Return an image with one dark line, this far from upright, and its label."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices((side, side)) - side * random.uniform(0.4, 0.6)
    angle = np.radians(degrees)
    is_crack = np.abs(columns * np.cos(angle) + rows * np.sin(angle)) < width
    image = 0.6 - 0.2 * is_crack + random.normal(0, 0.04, is_crack.shape)
    return image, Boundaries(is_crack)


def test_exact_motions_are_numpys(photo):
    image = np.ascontiguousarray(photo[:31, :31])
    for turns in range(4):
        for is_mirrored in False, True:
            warp = Warp(whole(image.shape), Motion(turns, is_mirrored), image.shape)
            expected = np.rot90(image[:, ::-1] if is_mirrored else image, turns)
            assert_array_equal(warp.pick(image), expected)


def test_an_oblique_view_is_scipys(photo):
    mask = photo[:41, :61, 0] > np.median(photo[:41, :61, 0])
    warp = Warp(whole(mask.shape), Motion(0.3), mask.shape)
    expected = ndimage.rotate(mask * 1.0, 27, reshape=False, order=1, mode="reflect")
    assert_allclose(warp.interpolate(mask), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_thin_outline_stays_closed_and_on_its_regions(seed):
    random = np.random.default_rng(seed)
    regions = Regions(np.hypot(*np.indices((120, 120)) - 60) < 14)
    motion = Motion(random.uniform(0, 4), seed % 2, random.uniform(0.8, 1.25))
    warp = Warp(whole((120, 120)), motion, (120, 120))
    scale = [Fraction(1, 4), Fraction(5, 7), Fraction(2)][seed % 3]
    for move in (
        lambda each: warp_annotation(each, warp),
        lambda each: resize_annotation(each, (scale, scale)),
    ):
        outline = move(Boundaries(regions.boundaries())).boundaries()
        assert ndimage.label(~outline)[1] == 2
        distances = ndimage.distance_transform_edt(~move(regions).boundaries())
        assert distances[outline].max() < 3


def test_every_array_of_objects_is_resized():
    ids = np.arange(54).reshape(6, 9)
    objects = sedge.Objects(ids, ignore=ids == 10)
    small = resize_annotation(objects, (Fraction(1, 3), Fraction(1, 3)))
    for name in "array", "labels", "unlabelled":
        assert_array_equal(getattr(small, name), getattr(objects, name)[1::3, 1::3])


def test_depth_keeps_its_values_and_noise_follows_each_bands_own():
    random = np.random.default_rng(0)
    image = random.normal((50, 900, 3), (1, 30, 0.1), (64, 64, 3)).astype(np.float32)
    bands = Bands(np.float32([[0, 100], [0, 2000], [0, 5]]), depth=2)
    augmentation = Augmentation(check_augment(("gain", "noise")), bands)
    warp = Warp(whole(image.shape), Motion(), image.shape)
    noise = augmentation.measure_noise(image)
    views = np.array([augmentation.view(image, warp, noise, random) for _ in range(20)])
    assert (views[..., 2] == image[..., 2]).all()
    means, spreads = views.mean(axis=(1, 2)), views.std(axis=(1, 2))
    assert np.ptp(means[:, 0]) > 5
    assert_allclose(means[:, 1] / means[:, 0], 18, rtol=0.01)
    growth = spreads[:, :2] / (1, 30)
    assert growth.min() > 0.75
    assert 1.3 < growth.max() < 2.3


@pytest.mark.parametrize(
    "model",
    [
        StructuredEdgeDetector(2, n_patches=12_000, random_state=0),
        SketchTokensDetector(
            4, n_tokens=8, n_patches=12_000, min_samples_split=16, random_state=0
        ),
    ],
    ids=["se", "sketch-tokens"],
)
def test_cracks_of_one_direction_teach_all(model):
    X, y = zip(*map(crack, range(4)), strict=True)

    def least_score(augment):
        model.set_params(augment=augment).fit(X, y)
        turned = (crack(9, degrees) for degrees in (35, 90, 130))
        return min(model.score([image], [truth]) for image, truth in turned)

    assert least_score(True) > 0.9 > 0.7 > least_score(False)


def faint_crack(seed, degrees=0, side=160):
    """Return a crack that wanders over mottled ground, which a forest partly misses."""
    random = np.random.default_rng(seed)
    canvas = side * 3 // 2
    drift = ndimage.gaussian_filter1d(random.normal(0, 0.6, canvas), 4).cumsum()
    columns = np.arange(canvas) - canvas / 2 - (drift - drift.mean())[:, None]
    is_crack = np.abs(columns) < random.uniform(1, 2)
    grain, stains = (
        ndimage.gaussian_filter(random.normal(size=is_crack.shape), sigma)
        for sigma in (0.8, 5)
    )
    image = 0.6 + 0.16 * grain + stains - random.uniform(0.1, 0.2) * is_crack
    middle = (slice(side // 4, side // 4 + side),) * 2
    image, line = (
        ndimage.rotate(each, degrees, reshape=False, order=order)[middle]
        for each, order in ((image, 3), (is_crack * 1.0, 1))
    )
    is_corner = np.hypot(*np.indices(image.shape) - side / 2) > side / 2 - 8
    return image, Boundaries(line > 0.4, is_corner)


def test_a_turned_crack_keeps_its_recall():
    X, y = zip(*map(faint_crack, range(10)), strict=True)
    model = StructuredEdgeDetector(scale=1, random_state=0).fit(X, y)

    def scores(degrees):
        images, truths = zip(
            *(faint_crack(s, degrees) for s in range(10, 22)), strict=True
        )
        maps = [model.detect(image, nms=True) for image in images]
        return boundary_scores(truths, maps, nms=False, n_thresholds=24)

    upright, *turned = map(scores, (0, 22, 90))
    best = upright.f_measure.argmax()
    assert upright.recall[best] > 0.6
    assert min(each.recall[best] for each in turned) > 0.98 * upright.recall[best]


@pytest.mark.parametrize("degrees", [0, 30, 110])
def test_views_crowd_at_the_hard_angles_whatever_the_direction(degrees):
    rows, columns = np.indices((48, 48)) - 24
    slope = np.radians(degrees)
    lines = np.abs(rows * np.sin(slope) + columns * np.cos(slope)) < 0.8
    augmentation = Augmentation(check_augment(True), Bands(np.float32([[0, 1]])))
    random = np.random.default_rng(0)
    labels, block = Boundaries(lines), whole(lines.shape)
    motions = [
        augmentation.motion(number, labels, block, random) for number in range(200)
    ]
    assert any(each.is_exact for each in motions)

    def angle_in_view(motion):
        view = Warp(np.s_[10:38, 10:38], motion, lines.shape).pick(lines)
        points = np.argwhere(view) @ [1j, 1]
        return np.angle(np.square(points - points.mean()).sum(), deg=True) / 2

    # The axes, the angles between two orientation channels, and the diagonals.
    folded = [abs((angle_in_view(each) + 45) % 90 - 45) for each in motions]
    counts = np.histogram(folded, [0, 10, 30, 45])[0] / [10, 20, 15]
    assert counts[1] > 1.5 * max(counts[::2]) > 0


def wide_edges(seed):
    """Return cells whose walls are wider than a patch, so that it misses the middle."""
    rows, columns = np.indices((260, 260)) + np.random.default_rng(seed).integers(130)
    is_wall = (rows % 130 < 44) | (columns % 130 < 44)
    noise = np.random.default_rng(seed).normal(0, 0.02, is_wall.shape)
    return 0.7 - 0.3 * is_wall + noise, Regions(
        (rows - 22) // 130 * 9 + (columns - 22) // 130
    )


def test_wide_edges_are_learned_at_a_smaller_scale():
    X, y = zip(*map(wide_edges, range(5)), strict=True)
    model = StructuredEdgeDetector(2, n_patches=4000, random_state=0).fit(X[:4], y[:4])
    assert model.scale_ < 1
    edges = model.detect(X[4])
    assert_array_equal(sedge.detect_chunked(model, X[4], chunks=100), edges)

    with pytest.raises(ValueError, match=r"warm_start.*scale"):
        model.set_params(warm_start=True, n_estimators=3, scale=1).fit(X, y)
    score = model.score(X[4:], y[4:])
    model.set_params(warm_start=False, n_estimators=2).fit(X[:4], y[:4])
    assert score > model.score(X[4:], y[4:]) + 0.03


def test_sharp_edges_are_learned_at_their_own_scale(scenes):
    model = StructuredEdgeDetector(2, n_patches=4000, random_state=0)
    assert model.fit(*scenes).scale_ == 1


@pytest.mark.parametrize(
    "parameters",
    [{"augment": "turn"}, {"augment": ["flip"]}, {"scale": 0.3}, {"scale": None}],
    ids=str,
)
def test_a_bad_choice_is_named(scenes, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        StructuredEdgeDetector(**parameters).fit(*scenes)


def test_only_photographs_are_degraded(scenes):
    X, y = scenes[0][:2], scenes[1][:2]
    model = StructuredEdgeDetector(2, n_patches=8000, augment=["degrade"], scale=1)
    model.set_params(random_state=0)
    assert model.fit([x[..., 0] * np.uint16(16) for x in X], y).masks_.any()
    with pytest.raises(ValueError, match="photographs"):
        model.fit([x[..., :2] for x in X], y)

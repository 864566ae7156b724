import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage
from scipy.interpolate import BSpline

from sedge._imaging._filters import oriented_slopes
from sedge._runtime._dispatch import use_instruction_set
from sedge.features import spectral_boundaries, spectral_eigenvectors


def plain_affinities(edges, stride, rho):
    """Tie every pixel to every anchor in reach, one line at a time."""
    padded = np.pad(edges / 255, 2 * stride, mode="edge")
    spline = BSpline.basis_element(np.arange(-1.5, 2), extrapolate=False)
    grid = [n // stride + 2 for n in edges.shape]
    out = np.zeros((*edges.shape, *grid))
    for pixel in np.ndindex(edges.shape):
        for neighbour in np.ndindex(3, 3):
            anchor = np.array(pixel) // stride + neighbour
            offset = pixel - ((anchor - 1) * stride + stride // 2)
            steps = np.linspace(0, 1, np.abs(offset).max() + 1)[:, None]
            line = np.sign(offset) * np.floor(steps * np.abs(offset) + 0.500001)
            y, x = (line + (anchor + 1) * stride + stride // 2).astype(int).T
            corners = np.minimum(padded[y[1:], x[:-1]], padded[y[:-1], x[1:]])
            strongest = max(padded[y, x].max(), corners.max(initial=0))
            out[*pixel, *anchor] = spline(offset / stride).prod() * np.exp(
                -strongest / rho
            )
    return out.reshape(edges.size, -1)


@pytest.fixture(scope="module")
def solved_densely():
    rng = np.random.default_rng(0)
    edges = rng.integers(256, size=(18, 24), dtype=np.uint8) * (
        rng.random((18, 24)) < 0.3
    )
    affinities = plain_affinities(edges, 3, 0.3)
    shares = affinities / affinities.sum(axis=1, keepdims=True)
    links = shares.T @ affinities
    degrees = np.diag(links.sum(axis=1))
    values, vectors = linalg.eigh(degrees - links, degrees, subset_by_index=[1, 4])
    return edges, values / 9, shares @ vectors


@pytest.mark.parametrize("transpose", [False, True])
def test_against_a_dense_solution(instruction_set, solved_densely, transpose):
    edges, expected_values, expected_vectors = solved_densely
    values, vectors = spectral_eigenvectors(
        edges.T if transpose else edges, 4, rho=0.3, n_anchors=100
    )
    assert_allclose(values, expected_values, rtol=1e-4)
    vectors = (vectors.swapaxes(0, 1) if transpose else vectors).reshape(-1, 4)
    for found, expected in zip(vectors.T, expected_vectors.T, strict=True):
        assert abs(np.corrcoef(found, expected)[0, 1]) > 0.9999


def test_oriented_slopes(instruction_set):
    planes = np.random.default_rng(0).random((2, 6, 40), np.float32)
    down, right = np.gradient(planes, axis=(1, 2))
    angles = np.arange(8)[:, None, None, None] * np.pi / 8
    slopes = np.abs(np.cos(angles) * down + np.sin(angles) * right)[..., 1:-1, 1:-1]
    found = oriented_slopes(planes, np.float32([1, 3]), 2)
    assert_allclose(found, slopes[:, 0] + 3 * slopes[:, 1], atol=1e-5)


def test_a_long_contour_beats_clutter_of_the_same_strength():
    edges = np.zeros((90, 120), np.float32)
    edges[:, 50] = edges[20, 80:86] = edges[60:66, 20] = 0.5
    found = spectral_boundaries(edges)
    assert found[45, 50].argmax() == 4
    assert found[45, 50].max() > 10 * max(
        found[18:23, 83].max(), found[63, 18:23].max()
    )


def test_anchors_on_strong_edges_do_not_swamp_the_vectors():
    edges = np.random.default_rng(0).random((60, 60)) < 0.05
    _, vectors = spectral_eigenvectors(edges, 8, rho=0.02)
    assert np.ptp(vectors, axis=(0, 1)).min() > 0.8


def test_a_thin_diagonal_does_not_leak():
    _, vectors = spectral_eigenvectors(np.eye(40), 1)
    above, below = vectors[np.triu_indices(40, 4)], vectors[np.tril_indices(40, -4)]
    assert max(np.ptp(above), np.ptp(below)) < 0.05
    assert abs(above.mean() - below.mean()) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 300), (70, 1), (64, 64)])
@pytest.mark.parametrize("kind", ["empty", "full", "noise", "grid"])
def test_degenerate_maps_are_finite_and_repeatable(shape, kind):
    edges = {
        "empty": np.zeros(shape),
        "full": np.ones(shape),
        "noise": np.random.default_rng(0).random(shape),
        "grid": (np.indices(shape) % 8 == 0).any(axis=0),
    }[kind]
    found = spectral_boundaries(edges, n_anchors=300)
    assert found.shape == (*shape, 8)
    assert np.isfinite(found).all()
    assert kind != "empty" or not found.any()
    with use_instruction_set("portable"):
        assert_array_equal(spectral_boundaries(edges, n_anchors=300, n_jobs=2), found)


def test_a_thick_map_gives_a_ridge_in_place():
    edges = np.zeros((60, 60))
    edges[33] = 1
    edges = ndimage.gaussian_filter(edges, 1.5)
    assert abs(spectral_boundaries(edges)[:, 30, 0].argmax() - 33) <= 1


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        (np.zeros((5, 5, 8)), {}, "max"),
        (np.full((5, 5), 200.0), {}, r"\[0, 1\]"),
        (np.broadcast_to(np.uint8(0), (4097, 4096)), {}, "rescale"),
        (np.zeros((1, 20_000)), {}, "on a side"),
        (np.zeros((5, 5)), {"rho": 0}, "rho"),
        (np.zeros((5, 5)), {"n_eigenvectors": 0}, "n_eigenvectors"),
        (np.zeros((5, 5)), {"n_anchors": 10**6}, "n_anchors"),
    ],
)
def test_bad_input(edges, options, message):
    with pytest.raises(ValueError, match=message):
        spectral_boundaries(edges, **options)

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial import KDTree
from skimage import data, measure


class Shapes:
    """Drawings whose outlines are known exactly."""

    size = (120, 140)

    @staticmethod
    def polygon(n_sides, degrees=0, radius=40, centre=(60.3, 70.6)):
        angles = np.radians(degrees) + np.arange(n_sides + 1) * 2 * np.pi / n_sides
        return centre + radius * np.column_stack([np.sin(angles), np.cos(angles)])

    def render(self, outline, noise=0.0, samples=3):
        fine = measure.grid_points_in_poly(
            np.multiply(self.size, samples), (outline + 0.5) * samples - 0.5
        )
        image = 0.25 + 0.5 * measure.block_reduce(fine, samples, np.mean)
        image += np.random.default_rng(0).normal(0, noise, self.size)
        return image.clip(0, 1)

    @staticmethod
    def distance(curves, others):
        """Return how far the first polylines get from the others."""

        def densify(polylines):
            return np.concatenate(
                [
                    np.linspace(start, end, 2 + int(10 * np.hypot(*(end - start))))
                    for line in map(np.asarray, polylines)
                    for start, end in pairwise(line)
                ]
            )

        return KDTree(densify(others)).query(densify(curves))[0].max()


@pytest.fixture(scope="session")
def shapes():
    return Shapes()


@pytest.fixture(scope="session")
def photo():
    return data.astronaut()[:320:2, 100:420:2]

import numpy as np

from sedge._imaging._degradation import Faults, degrade


def test_degradations_keep_the_range_and_leave_grey_grey(photo):
    grey = np.dstack([photo[:40, :40, 1] / np.float32(255)] * 3)
    rng = np.random.default_rng(0)
    for _ in range(60):
        degraded = degrade(grey, rng, Faults())
        assert 0 <= degraded.min() < degraded.max() <= 1
        assert np.ptp(degraded, axis=2).max() < 1e-6

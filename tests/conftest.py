import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from sedge._runtime import _dispatch

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

NETWORKS = ("hed", "net", "net-fast", "net-large")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test that takes the name of a network, since it needs the extras."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(isinstance(value, str) and value in NETWORKS for value in values):
            item.add_marker(pytest.mark.networks)


@pytest.fixture(params=_dispatch.AVAILABLE)
def instruction_set(request):
    """Run the test once with each build of the kernels."""
    with _dispatch.use_instruction_set(request.param):
        yield request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets that SEDGE_DATA names."""
    if not os.environ.get("SEDGE_DATA"):
        pytest.skip("SEDGE_DATA is not set")
    return Path(os.environ["SEDGE_DATA"])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The client of a Dask cluster of two processes. It is not the default one."""
    if os.name == "nt" and "WINEPREFIX" in os.environ:
        pytest.skip("Dask hangs under Wine, whose clock is finer than it expects")
    dask, distributed = map(pytest.importorskip, ["dask", "distributed"])
    # On a busy machine a stopped worker takes longer to return than the cluster waits.
    patience = {"distributed.deploy.lost-worker-timeout": "10 minutes"}
    with (
        dask.config.set(patience),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _draw_scene(random, shape):
    """Discs of flat colours in light noise, and their label map."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    labels = np.zeros(shape, np.uint8)
    for label in range(1, 5):
        row, column = random.uniform(0, shape)
        labels[np.hypot(rows - row, columns - column) < random.uniform(20, 45)] = label
    colours = random.uniform(30, 225, (5, 3))
    image = colours[labels] + random.normal(0, 4, (*shape, 3))
    return image.clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="session")
def scenes():
    """Eight small RGB images of different sizes, and their label maps."""
    random = np.random.default_rng(0)
    drawn = [_draw_scene(random, (140 + 3 * i, 170 - 3 * i)) for i in range(8)]
    return [image for image, _ in drawn], [labels for _, labels in drawn]


@pytest.fixture(scope="session")
def photo():
    """A read-only part of a real photograph, of odd size."""
    from skimage import data

    image = data.astronaut()[20:171, 120:323].copy()
    image.flags.writeable = False
    return image

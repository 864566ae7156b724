import os
from pathlib import Path

import pytest
from hypothesis import settings

from sedge import _dispatch

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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

"""Follow pointers to their ends."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def find_roots(parents: NDArray[Any]) -> NDArray[Any]:
    """Return the root of each node of a forest. A root is its own parent."""
    # Each pass doubles the reach, so a chain of n nodes takes log2(n).
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents

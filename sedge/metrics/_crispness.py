"""How thin a map's edges are before they are thinned."""

import numpy as np
from numpy.typing import ArrayLike

from sedge._checks._edge_maps import check_edge_map
from sedge._imaging._thinning import non_max_suppression


def crispness(edges: ArrayLike, *, check_inverted: bool = True) -> float:
    """Return the share of a map's total strength that survives thinning.

    It is near 1 for lines one pixel wide, and near 1 / w for lines w pixels wide.
    Scores of thinned maps cannot show this. Papers report its mean over images [1]_.

    Parameters
    ----------
    edges : array-like of shape (H, W)
        An edge map, as the detector gave it.
    check_inverted : bool, default=True
        Whether to refuse a map that is mostly bright.

    Returns
    -------
    float
        From 0 to 1, or NaN for a blank map.

    Notes
    -----
    The thinning is `sedge.non_max_suppression` without its fading at the border. The
    published thinning blurs first, and would leave a perfect line only 0.5.

    References
    ----------
    .. [1] Y. Ye, R. Yi, Z. Gao, Z. Cai and K. Xu, "Delving into Crispness: Guided
       Label Refinement for Crisp Edge Detection", IEEE TIP 32, 2023.

    Examples
    --------
    >>> import numpy as np
    >>> from sedge.metrics import crispness
    >>> edges = np.zeros((40, 40))
    >>> edges[19:22] = [[0.25], [0.5], [0.25]]
    >>> crispness(edges)
    0.5
    """
    strengths = check_edge_map(edges, check_inverted=check_inverted)
    total = strengths.sum(dtype=float)
    if total == 0:
        return np.nan
    crests = non_max_suppression(strengths, border=0, check_input=False)
    return float(crests.sum(dtype=float) / total)

from ._thinning import edge_orientation as edge_orientation
from ._thinning import non_max_suppression as non_max_suppression

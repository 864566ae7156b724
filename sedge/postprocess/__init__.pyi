from ._thinning import edge_orientation as edge_orientation
from ._thinning import non_max_suppression as non_max_suppression
from ._thinning_step import NonMaxSuppression as NonMaxSuppression

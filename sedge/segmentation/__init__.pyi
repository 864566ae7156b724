from ._cuts import cut as cut
from ._scribbles import segment_from_scribbles as segment_from_scribbles
from ._hierarchy import ultrametric_contour_map as ultrametric_contour_map

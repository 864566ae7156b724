from ._cuts import cut as cut
from ._cuts import merge_small_regions as merge_small_regions
from ._hierarchy import ultrametric_contour_map as ultrametric_contour_map
from ._measurements import measure_objects as measure_objects
from ._normalized_cut import normalized_cut as normalized_cut
from ._objects import ObjectSegmenter as ObjectSegmenter
from ._scribbles import segment_from_scribbles as segment_from_scribbles
from ._segmenter import Segmenter as Segmenter

from ._curves import Curve as Curve
from ._curves import Curves as Curves
from ._edgelets import meaningful_edgelets as meaningful_edgelets
from ._level_lines import meaningful_boundaries as meaningful_boundaries
from ._linking import link_edges as link_edges
from ._segments import line_segments as line_segments
from ._tracing import Lines as Lines
from ._tracing import trace_lines as trace_lines

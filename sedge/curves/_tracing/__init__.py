"""Trace and measure cracks, vessels, roots and other lines that have a width.

Points are complex numbers here, column + 1j * row, so that a product turns them.
"""

from sedge.curves._tracing._lines import Lines
from sedge.curves._tracing._trace import trace_lines

__all__ = ["Lines", "trace_lines"]

# sedge: vectorised
"""The loops behind the candidates and their cues, as one module to build quickly.

A grid has the axes (row, column, channel), so that one cell is one vector. `poses`
has a column for each candidate: its place and its unit normal.
"""

cdef enum:
    BLOCK = 64  # candidates located at once
    MAX_BINS = 64
    MAX_PIECE = 64  # pixels
    RGB_STATISTICS = 12  # channels of the largest common grid; it gets its own loops

cdef enum:  # the rows of `poses`
    ROW, COLUMN, DOWN, RIGHT

include "sedge/detectors/_refined/_candidate_pieces.pxi"
include "sedge/detectors/_refined/_candidate_grids.pxi"
include "sedge/detectors/_refined/_candidate_reading.pxi"

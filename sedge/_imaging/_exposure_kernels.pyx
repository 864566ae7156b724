# sedge: vectorised
"""Stretch a range of values over [0, 1] or over a byte, in one pass."""

from libc.stdint cimport uint8_t, uint16_t

ctypedef fused source_t:
    uint8_t
    uint16_t
    float

ctypedef fused target_t:
    uint8_t
    float


def stretch(const source_t[::1] values, float black, float gain, target_t[::1] out):
    """Write ``(values - black) * gain``, clipped. Both are as long, and not empty."""
    with nogil:
        _stretch(&values[0], black, gain, &out[0], out.shape[0])


cdef void _stretch(
    const source_t* values, float black, float gain, target_t* out, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    cdef float shade
    for i in range(size):
        shade = (values[i] - black) * gain
        shade = shade if shade > <float>0 else <float>0  # NaN becomes 0 too
        shade = shade if shade < <float>1 else <float>1
        if target_t is float:
            out[i] = shade
        else:
            # A little over a half, so that exact ties round alike at every bit depth.
            out[i] = <uint8_t><int>(shade * <float>255 + <float>0.501)

"""Measure the fragments of a volume, and their contacts, in one pass.

`_graph` explains the columns of the sums. An image is a volume of one slice.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef enum:
    NONE = -1
    N_CUES = 5
    N_LEVELS = 4
    # Columns of both kinds of sums.
    COUNT = 0
    SUMS = 1
    SQUARES = SUMS + N_CUES
    # Further columns of a region.
    ON_FRAME = SQUARES + N_CUES
    PLACES = ON_FRAME + 1
    PRODUCTS = PLACES + 3
    N_REGION_COLUMNS = PRODUCTS + 6
    # Further columns of a contact.
    BETWEEN_SLICES = SQUARES + N_CUES
    HEIGHT = BETWEEN_SLICES + 1
    LEVELS = HEIGHT + 1
    N_CONTACT_COLUMNS = LEVELS + N_LEVELS

cdef struct Voxels:
    const int32_t* ids
    const uint8_t* cues
    const float* relief
    Py_ssize_t size
    Py_ssize_t width
    double depth

# The contacts found so far, in a hash table with open addressing.
cdef struct Contacts:
    int32_t* slots
    uint64_t n_slots
    int32_t* pairs
    double* sums
    Py_ssize_t count
    Py_ssize_t capacity

# 2 ** 64 over the golden ratio, the multiplier of Fibonacci hashing.
cdef uint64_t HASH_MULTIPLIER = 0x9E3779B97F4A7C15ULL


def measure(
    const int32_t[:, :, ::1] labels,
    const uint8_t[:, ::1] cues,
    const float[::1] relief,
    double depth,
    double[:, ::1] regions,
    int32_t[::1] slots,
    int32_t[:, ::1] pairs,
    double[:, ::1] sums,
):
    """Add to the sums, and return the number of contacts, or -1 if they do not fit.

    `cues` and `relief` have the voxels in one row. `slots` starts as -1, and is longer
    than `pairs`. Region 0 is not measured, but its contacts are.
    """
    cdef Voxels voxels = Voxels(
        &labels[0, 0, 0], &cues[0, 0], &relief[0], cues.shape[1], labels.shape[2], depth
    )
    cdef Contacts contacts = Contacts(
        &slots[0], slots.shape[0], &pairs[0, 0], &sums[0, 0], 0, pairs.shape[0]
    )
    cdef Py_ssize_t n_slices = labels.shape[0], height = labels.shape[1]
    cdef Py_ssize_t width = labels.shape[2], z, y, row
    cdef double on_frame
    cdef bint fits = True
    with nogil:
        for row in range(n_slices * height):
            z, y = row // height, row % height
            # Step 1: add each run of one label to its region.
            on_frame = depth * ((y == 0) + (y == height - 1))
            if n_slices > 1:
                on_frame += (z == 0) + (z == n_slices - 1)
            _add_runs(&voxels, row * width, z * depth, y, on_frame, &regions[0, 0])

            # Step 2: add each face between two labels to their contact.
            fits = _add_faces(&voxels, row * width, width - 1, 1, False, &contacts)
            if fits and y + 1 < height:
                fits = _add_faces(&voxels, row * width, width, width, False, &contacts)
            if fits and z + 1 < n_slices:
                fits = _add_faces(
                    &voxels, row * width, width, height * width, True, &contacts
                )
            if not fits:
                break
    return contacts.count if fits else -1


cdef inline void _add_runs(
    const Voxels* voxels,
    Py_ssize_t first,
    double z,
    double y,
    double on_frame,
    double* regions,
) noexcept nogil:
    """Measure a row, each of whose voxels has an area of `on_frame` on the frame."""
    cdef const int32_t* ids = voxels.ids + first
    cdef Py_ssize_t width = voxels.width, start = 0, stop, cue, column
    cdef int64_t total, squares, value
    cdef double length, volume, x, depth = voxels.depth
    cdef double* region
    for stop in range(1, width + 1):
        if stop < width and ids[stop] == ids[start]:
            continue
        if ids[start]:
            region = regions + <Py_ssize_t>ids[start] * N_REGION_COLUMNS
            length, x = stop - start, (start + stop - 1) / 2.0
            volume = length * depth
            region[COUNT] += volume
            for cue in range(N_CUES):
                total = squares = 0
                for column in range(first + start, first + stop):
                    value = voxels.cues[cue * voxels.size + column]
                    total += value
                    squares += value * value
                region[SUMS + cue] += depth * total
                region[SQUARES + cue] += depth * squares
            region[ON_FRAME] += length * on_frame
            region[ON_FRAME] += depth * ((start == 0) + (stop == width))
            region[PLACES] += volume * z
            region[PLACES + 1] += volume * y
            region[PLACES + 2] += volume * x
            # The run is a solid box, and the variance along a side s is s ** 2 / 12.
            region[PRODUCTS] += volume * (z * z + depth * depth / 12)
            region[PRODUCTS + 1] += volume * z * y
            region[PRODUCTS + 2] += volume * z * x
            region[PRODUCTS + 3] += volume * (y * y + 1.0 / 12)
            region[PRODUCTS + 4] += volume * y * x
            region[PRODUCTS + 5] += volume * (x * x + length * length / 12)
        start = stop


cdef inline bint _add_faces(
    const Voxels* voxels,
    Py_ssize_t first,
    Py_ssize_t count,
    Py_ssize_t step,
    bint is_between_slices,
    Contacts* contacts,
) noexcept nogil:
    """Measure the faces from some voxels to those `step` further, if they fit.

    A face has the mean of its two voxels' cues, and the relief of the higher.
    """
    cdef Py_ssize_t here, cue, level
    cdef double value, area = 1 if is_between_slices else voxels.depth
    cdef const uint8_t* cues
    cdef double* contact
    for here in range(first, first + count):
        if voxels.ids[here] == voxels.ids[here + step]:
            continue
        contact = _find(contacts, voxels.ids[here], voxels.ids[here + step])
        if contact == NULL:
            return False
        contact[COUNT] += area
        contact[BETWEEN_SLICES] += area * is_between_slices
        for cue in range(N_CUES):
            cues = voxels.cues + cue * voxels.size + here
            value = (cues[0] + cues[step]) / 2.0
            contact[SUMS + cue] += area * value
            contact[SQUARES + cue] += area * value * value
        value = max(voxels.relief[here], voxels.relief[here + step])
        contact[HEIGHT] += area * value
        for level in range(N_LEVELS):
            contact[LEVELS + level] += area * (value * (N_LEVELS + 1) > level + 1)
    return True


cdef inline double* _find(Contacts* contacts, int32_t a, int32_t b) noexcept nogil:
    """Return the sums of two regions' contact, or NULL if it is one too many."""
    cdef int32_t low = min(a, b), high = max(a, b)
    cdef Py_ssize_t index
    cdef uint64_t pair = <uint64_t>low << 32 | <uint64_t>high
    cdef uint64_t mixed = (pair * HASH_MULTIPLIER) >> 32
    # Scaling 32 bits to the number of slots is quicker than a remainder.
    cdef uint64_t slot = (mixed * contacts.n_slots) >> 32
    while True:
        index = contacts.slots[slot]
        if index == NONE:
            if contacts.count == contacts.capacity:
                return NULL
            index = contacts.count
            contacts.slots[slot] = <int32_t>index
            contacts.pairs[2 * index], contacts.pairs[2 * index + 1] = low, high
            contacts.count += 1
            break
        if contacts.pairs[2 * index] == low and contacts.pairs[2 * index + 1] == high:
            break
        slot = slot + 1 if slot + 1 < contacts.n_slots else 0
    return contacts.sums + index * N_CONTACT_COLUMNS


def add_rows(const double[:, ::1] rows, const int32_t[::1] targets, double[:, ::1] out):
    """Add each row to the row of `out` that is its target."""
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(rows.shape[0]):
            for column in range(rows.shape[1]):
                out[targets[row], column] += rows[row, column]

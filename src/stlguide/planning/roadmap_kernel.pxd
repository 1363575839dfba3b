# What other kernels may call.
cimport cython
from stlguide.expr.kernel cimport Machine

ctypedef unsigned long long Barriers  # a bit for the obstacles, then one for each door

cdef enum:
    NEAREST = 12

@cython.final
cdef class Field:
    cdef Barriers shut
    cdef double origin[3]
    cdef double[::1] distances
    cdef int[::1] following

@cython.final
cdef class Graph:
    cdef Machine machine
    cdef int axes, joined
    cdef double level, step
    cdef double[::1] size, effort, lengths
    cdef double[:, ::1] nodes
    cdef int[::1] begin, targets
    cdef unsigned long long[::1] barriers
    cdef readonly list doors
    cdef int[::1] columns
    cdef list fields
    cdef dict ways
    cdef void _block(self, const double* starts, const double* ends, Py_ssize_t count, int most, Barriers* out)
    cdef double _length(self, const double* start, const double* end)
    cdef bint _clear(self, const double* start, const double* end, Barriers shut)
    cdef int _nearest(self, const double* point, int* found)
    cdef int _sight(self, const double* point, Barriers shut, int* found)
    cdef Field _field(self, const double* end, Barriers shut)
    cdef tuple way(self, const double* start, const double* end, Barriers shut)
    cdef tuple _way(self, const double* start, const double* end, Barriers shut)
    cdef object _level(self, double[:, ::1] points, Barriers shut)

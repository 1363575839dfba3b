# What other kernels may call.
cimport cython
from stlguide.expr.kernel cimport Machine
from stlguide.ocp.riccati_kernel cimport Riccati

@cython.final
cdef class Family:
    cdef Machine machine
    cdef int[::1] members, read
    cdef int[:, ::1] variables, pairs
    cdef double[:, :, ::1] parameters

@cython.final
cdef class Block:
    cdef Family family
    cdef int first, count, width, slopes, bends
    cdef int[:, ::1] places
    cdef double[:, ::1] derivatives
    cdef void evaluate(self, double* points, double rounding, double* size, double* out) nogil
    cdef void along(self, double* step, double* out) nogil
    cdef void add_slopes(self, double* weights, double* total) nogil
    cdef void add_squares(self, double* weights, Riccati system) nogil
    cdef void add_bends(self, double* weights, double sign, Curvature total) nogil

@cython.final
cdef class Curvature:
    cdef Riccati system
    cdef double[::1] size, lacking
    cdef bint measuring
    cdef void add(self, int stage, int one, int other, double value) nogil

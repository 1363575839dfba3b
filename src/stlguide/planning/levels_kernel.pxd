# What other kernels may call.
cimport cython
from stlguide.expr.kernel cimport Machine
from stlguide.stl.kernel cimport Reader

cdef enum:  # what a schedule asks of a row at a sample
    FREE, TRUE, MARGIN

@cython.final
cdef class Part:
    cdef Reader reader
    cdef int first, pieces
    cdef int[::1] chords, kept, arrivals
    cdef int[:, ::1] predicates, clashes
    cdef unsigned char[::1] held

@cython.final
cdef class Leveller:
    cdef Machine machine
    cdef Part task
    cdef list parts
    cdef int rows, stages, width
    cdef double margin, enough, robustness
    cdef double[::1] times, row_size
    cdef double[:, ::1] extra, margins, pretended
    cdef unsigned char[:, ::1] marks, bridges
    cdef void measure(self, const double* trajectory)
    cdef void schedule(self, bint whole)
    cdef void _demand(self, Part part)
    cdef void _require(self, Part part, unsigned char mark)
    cdef bint lacking(self, int row, double* out)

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
    cdef Py_ssize_t first, count, slopes, bends
    cdef double* parameters
    cdef double* derivatives
    cdef int* reads
    cdef int* entries
    cdef void evaluate(self, const double* points, double rounding, const double* size, double* out)
    cdef void add_changes(self, const double* step, double* out)
    cdef void add_slopes(self, const double* weights, double* total)
    cdef void add_squares(self, const double* weights, double* hessian)
    cdef void add_bends(
        self, const double* weights, double sign, double* hessian, double* lacking, const double* size
    )

cdef void* allocated(size_t size) except NULL
cdef Block block_of(
    Family family, const int* members, const int* stages, Py_ssize_t first, Py_ssize_t count,
    Riccati system, bint squared,
)
cdef void note_bend(double* lacking, const double* size, int one, int other, double value)

# What other kernels may call.
cimport cython

cdef enum:
    LANES = 32
    GROUP = 8  # lanes that fit into a few vector registers

@cython.final
cdef class Machine:
    cdef int inputs, outputs, length
    cdef int[:, ::1] code
    cdef int[::1] results
    cdef double[::1] memory
    cdef list tables
    cdef Py_ssize_t[::1] addresses
    cdef double* slots
    cdef double* result(self, int output) nogil
    cdef void* table(self, double* slot) nogil
    cdef void run(self, int lanes) nogil

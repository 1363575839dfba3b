# What other kernels may call.
cimport cython

@cython.final
cdef class Riccati:
    cdef int stages, width, constants, carried, signals, entries, stride
    cdef bint wide
    cdef int[::1] rows, columns
    cdef double[:, :, ::1] hessian
    cdef double[:, ::1] gradient, value, product, last_cross
    cdef double[::1] diagonal, slope
    cdef void clear(self) nogil
    cdef int place(self, int one, int other) nogil
    cdef bint backward(self, double* jacobians, int stride, double* defects) nogil
    cdef void forward(
        self, double* jacobians, int stride, double* defects, double* step, double* costate
    ) nogil
    cdef bint eliminate(self, int stage, int first, int end) nogil
    cdef void substitute(self, int stage, int first, int end, double* step) nogil
    cdef double* coupling(self, int stage) nogil

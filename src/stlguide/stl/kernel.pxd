# What other kernels may call.
cimport cython

cdef enum:  # as in `KINDS`
    PREDICATE, AND, OR, ALWAYS, EVENTUALLY, UNTIL, RELEASE

cdef enum:  # the columns of a node
    KIND
    WHICH  # its predicate, its window, or how many branches of an `or` must hold
    BEGIN, END  # of its children
    INCLUSIVE
    STATIC  # whether it has no temporal operator

@cython.final
cdef class Reader:
    cdef Py_ssize_t size
    cdef int nodes
    cdef double unseen, safe
    cdef bint recorded, frugal
    cdef int[:, ::1] table
    cdef int[::1] children
    cdef long long[:, :, ::1] spans
    cdef long long[::1] queue
    cdef double[:, ::1] values, over, scratch
    cdef unsigned char[:, :, ::1] marks
    cdef unsigned char[:, ::1] active
    cdef const double* margins
    cdef Py_ssize_t stride
    cdef void read(self, const double* margins, Py_ssize_t stride)
    cdef const double* value(self, int node)
    cdef void _junction(self, int node, double* out, bint over)
    cdef const double* _operand(self, int place, bint over)
    cdef int _next_best(self, int node, Py_ssize_t sample, int after, bint over)
    cdef void _most(self, const double* values, double sign, int window, bint before, double* out)
    cdef void _until(self, int node, double sign, double* out)
    cdef unsigned char* due(self, int node)
    cdef void demand(self, int node, Py_ssize_t sample, double enough)
    cdef void demand_too(self, int node, Py_ssize_t sample, double enough)
    cdef unsigned char* _marks(self, int layer, int node)
    cdef void _pass_down(self, int layer, int top, double enough)
    cdef void _merge(self, int top, double enough)
    cdef bint _is_safe(self, int node, const double* values, const unsigned char* demand)
    cdef void _choose(self, int node, const unsigned char* demand, int layer, bint over)
    cdef void _spread(self, int node, const unsigned char* demand, unsigned char* out)
    cdef void _witnesses(self, int layer, int node, double enough)
    cdef void bridge(self, int top, const unsigned char* held, double enough, unsigned char* out)
    cdef void _over_step(self, int node, const unsigned char* held)
    cdef void _carry(self, int node, double enough, unsigned char* out)

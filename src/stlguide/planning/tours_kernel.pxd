# What other kernels may call.
cimport cython
from stlguide.planning.roadmap_kernel cimport Graph

cdef enum:
    VIA = -1  # in place of the condition that a stop serves

@cython.final
cdef class Numbers:
    cdef double* at

cdef Numbers numbers(Py_ssize_t count)

@cython.final
cdef class Stop:
    cdef readonly int arrive, leave, condition
    cdef Numbers point

@cython.final
cdef class Editor:
    cdef int axes, steps
    cdef unsigned long long state
    cdef readonly double[::1] effort
    cdef double[::1] start, here, there
    cdef double[:, ::1] bounds
    cdef object find_anchors
    cdef dict anchors
    cdef double random(self)
    cdef int between(self, int low, int high)
    cdef double normal(self)
    cdef void trace(self, list tour, double* path)
    cdef Py_hash_t order(self, list tour)
    cdef list _anchors(self, int condition)
    cdef Stop _stop(self, int condition, int arrive, int leave, const double* near)
    cdef list visit(self, list tour, const double* path, int condition, int arrive, int leave)
    cdef list detour(self, list tour, const double* path, int first, int last, const unsigned char* axes)
    cdef list linger(self, list tour, int condition, int before)
    cdef list tighten(self, list tour)
    cdef list pull(self, list tour)
    cdef list repeat(self, list tour)
    cdef list reroute(self, list tour, list graphs)
    cdef list unlock(self, list tour, Graph graph)
    cdef list vary(self, list tour, const double* path)
    cdef list retime(self, list tour, int first=*, int last=*, int end=*)
    cdef list _insert(self, list tour, Stop stop)
    cdef list _reinsert(self, list tour, Stop stop)
    cdef Stop _relocate(self, Stop stop, const double* path)
    cdef double* _from_start(self)
    cdef double _move(self, double* here, const double* point)
    cdef int _shift(self)
    cdef Stop _at(self, Stop stop, long arrive, long leave)

cdef Stop stop_of(int arrive, int leave, int condition, Numbers point)
cdef list visits(list tour)
cdef list in_time(list tour)

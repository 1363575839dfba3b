# What other kernels may call.
cimport cython
from stlguide.ocp.riccati_kernel cimport Riccati

@cython.final
cdef class Workspace:
    cdef Riccati system
    cdef public list families, costs
    cdef int stages, width
    cdef Py_ssize_t variables  # of all stages
    cdef Py_ssize_t links  # the equations between them
    cdef int first_fixed
    cdef bint jumps, linear
    cdef double dt, least_cost
    cdef int[:, ::1] pairs
    cdef double[::1] size, metric, reach, effort, row_size, penalties, bound_weights
    cdef double[::1] lacking  # as for `note_bend`
    cdef double[::1] ones
    cdef int[::1] zeros, counting

@cython.final
cdef class Iterate:
    cdef Workspace shared
    cdef Riccati system
    cdef readonly int place  # in the batch
    cdef double[:, ::1] points, costate
    cdef double scale
    cdef list cost_blocks, blocks
    # The linearisation.
    cdef readonly double cost, defect_norm
    cdef double* gradient
    cdef double* defects
    cdef double* cost_values
    cdef double* cost_weights
    cdef double* jacobians
    cdef int stride  # from one Jacobian to the next, or 0
    # The step, and the shares of it that the primal and the dual variables take.
    cdef double* origin
    cdef double* step
    cdef double* next_costate
    cdef double primal, uncut, dual_share, change
    cdef int cuts
    # The rows. A multiplier lies between 0 and the penalty weight.
    cdef readonly int rows
    cdef int* constraints
    cdef int* row_stages
    cdef double* level
    cdef double* size
    cdef double* value
    cdef double* slack
    cdef double* excess
    cdef double* dual
    cdef double* penalty
    cdef double* top
    cdef double* stiffness
    cdef double* force
    cdef double* dual_step
    cdef double* slack_step
    cdef double* excess_step
    cdef double barrier  # the gap that the next step aims at
    cdef double convexity  # the share of diagonal dominance that the last step needed
    cdef public double damping
    cdef double tolerance
    # After each iteration: the duality gap, the penalties paid, and what is left of the equations.
    cdef double gap, paid, error
    cdef bint pressing  # whether some penalty weight has yet to rise
    cdef bint lift(self, double* anchor, double* pull, double enough)
    cdef void begin(self, double[:, :] levels, object effort) except *
    cdef void propose(self, double[:, :] bends)
    cdef bint settle(self)
    cdef void _select(self, double[:, :] levels) except *
    cdef void take(self, double[:, :] after, double[:, :, :] jacobian)
    cdef void _linearise(self, double rounding)
    cdef void _newton(self, double[:, :] bends, double damping, double* pull)
    cdef void _assemble(self, double[:, :] bends, double damping, double* pull, double inflation)
    cdef bint _follow_jumps(self) nogil
    cdef double _trusted(self) nogil
    cdef void _move(self, double share) nogil
    cdef void _update(self) nogil

cdef inline void add_compensated(double* total, double* carry, double term) noexcept nogil:
    """Kahan's addition: `carry` holds what rounding has lost so far."""
    cdef double corrected = term - carry[0]
    cdef double rounded = total[0] + corrected
    carry[0] = (rounded - total[0]) - corrected
    total[0] = rounded

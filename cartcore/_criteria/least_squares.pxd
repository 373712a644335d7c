from cartcore._core.node cimport Rows, Statistics
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Regressors
from cartcore._criteria.moments cimport MAX_VARIABLES


# Column 0 is the constant, then come the terms, and last the target; each row times sqrt(weight).
# The columns as given = the orthogonal `columns` @ the unit upper triangle `upper`.
cdef struct Factors:
    Py_ssize_t n_columns
    double* columns
    double* upper
    double[MAX_VARIABLES] squares  # of each orthogonal column; 0 if it is only rounding error
    double[MAX_VARIABLES] spread  # the squares of each column as given, about its mean
    double[MAX_VARIABLES] size  # the norm that its rounding error is proportional to
    double[MAX_VARIABLES] scale  # column = value * scale - origin
    double[MAX_VARIABLES] origin


cdef void read_term(
    const Regressors* terms, Py_ssize_t term, const Rows* rows, double* values
) noexcept nogil
cdef int factorize(
    Worker* worker, const Regressors* terms, const Statistics* stats, const Rows* rows, Factors* f
) except -1 nogil
cdef void penalize(Factors* f, Py_ssize_t column, double weight) noexcept nogil
cdef void solve(const Factors* f, Py_ssize_t column, double* coefficients) noexcept nogil

from cartcore._criteria cimport Run, Search, Swept


cdef bint is_worth_sifting(const Search* search, const Run* run) noexcept nogil
cdef int sweep_open_stretches(const Search* search, const Run* run, Swept* swept) except -1 nogil

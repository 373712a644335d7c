from cartcore._criteria cimport Run, Search, Swept


cdef int sweep(const Search* search, const Run* run, Swept* swept) except -1 nogil

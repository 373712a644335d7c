from cartcore._criteria cimport Run, Search
from cartcore._sums cimport Side


cdef int sweep_into(const Search* search, const Run* run, Side* left, Side* right) except -1 nogil

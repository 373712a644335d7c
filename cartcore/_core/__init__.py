"""Ground for the kernels: memory, threads, sorting, and the types that they share."""

"""The compiler's first two levels: the graph and the kernels."""

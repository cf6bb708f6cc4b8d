"""CUDA C++ kernels and their CuPy launchers."""

"""A stand-in for NVIDIA's driver: a `libcuda.so.1` and a `libnvidia-ml.so.1` whose GPU is the interpreter.

A process that starts with the variables from `building.environment` finds these libraries as it would the
real ones. So the product, NVIDIA's bindings, numba-cuda and Triton all run unchanged. `docs/cuda-testing.md`
lists the rules that the stand-in enforces.

As a program it runs a command on the stand-in: python tests/support/stand_in benchbook platform
"""

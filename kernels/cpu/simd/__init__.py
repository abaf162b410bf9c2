"""Vector registers and raw pointers for compiled code. All the LLVM code of the CPU kernels is here."""

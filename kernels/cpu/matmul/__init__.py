"""Matrix products.

This package is not named `gemm`, because it would then hide the public function `cpu.gemm`.
"""

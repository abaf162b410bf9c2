"""Matrix products. All but the binary one and the dot products run on `micro_kernel.multiply_tile`.

In c(m, n) = a(m, k) b(k, n), k is the depth. A tile is the part of c that is added up in registers, and a
panel is the columns of b that one tile needs. Rows run from `top` to `bottom`, columns from `left` to
`right`, and the depth from `near` to `far`.

This package is not named `gemm`, because it would then hide the public function `cpu.gemm`.
"""

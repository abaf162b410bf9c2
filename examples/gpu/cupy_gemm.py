"""A CUDA C kernel as an engine, through CuPy. It gets CuPy's arrays, and launches on its current stream."""

import cupy

SIDE = 16
PRODUCT = cupy.RawKernel(
    """
    extern "C" __global__ void product(
        const float *a, const float *b, float *c, int m, int n, int k,
        int a_down, int a_across, int b_down, int b_across
    ) {
        int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= m || j >= n) return;
        float total = 0;
        for (int p = 0; p < k; p++) total += a[i * a_down + p * a_across] * b[p * b_down + j * b_across];
        c[i * n + j] = total;
    }
    """,
    "product",
)


def gemm(a: cupy.ndarray, b: cupy.ndarray) -> cupy.ndarray:
    """Multiplies a by b. Either may be a transposed view, so the kernel is given their strides."""
    (m, k), n = a.shape, b.shape[1]
    c = cupy.empty((m, n), cupy.float32)
    steps = [stride // 4 for stride in (*a.strides, *b.strides)]
    PRODUCT((-(-n // SIDE), -(-m // SIDE)), (SIDE, SIDE), (a, b, c, *map(cupy.int32, (m, n, k, *steps))))
    return c

/* c(m, n) = a(m, k) b(k, n), all row-major. */
void gemm(long m, long n, long k, const float *restrict a, const float *restrict b, float *restrict c) {
    for (long i = 0; i < m; i++) {
        for (long j = 0; j < n; j++) c[i * n + j] = 0;
        for (long p = 0; p < k; p++)
            for (long j = 0; j < n; j++) c[i * n + j] += a[i * k + p] * b[p * n + j];
    }
}

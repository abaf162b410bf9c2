# The recording behind calibrate.py. The product takes about 10 ms on two cores.
operators: [{op: gemm, m: 960, n: 960, k: 960}]
engines: [numpy]
repetitions: 400

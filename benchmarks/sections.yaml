# What `make bench` measures. A grid's keys override config/peers.yaml. A ratio is the fastest peer's time over ours.
training:
  grid: {batch_sizes: [5], engines: &torch [numba-cpu, torch-cpu], repetitions: 5, num_batches: 3}
  targets:
    - {only: fwbw, workloads: [alexnet], least: 2.0}
    - {only: fwbw, workloads: [overfeat], least: 2.3}
    - {only: fwbw, workloads: [vgga], least: 2.5}
    - {only: fwbw, workloads: [inception], least: 1.5}
    - {only: fwbw, workloads: [mlp], least: 2.0}

training-32:
  grid: {batch_sizes: [32], engines: *torch, repetitions: 3, num_batches: 1}
  targets:
    - {only: fwbw, least: 1.3}
    - {only: fwbw, workloads: [vgga], least: 2.0}

forward:
  grid: {batch_sizes: [1, 5], passes: [fw], engines: &all [numba-cpu, onnxruntime-cpu, torch-cpu], num_batches: 3}
  targets:
    - {workloads: [alexnet, overfeat, inception], least: 1.3}
    - {workloads: [vgga], least: 2.0}
    - {workloads: [mlp], least: 1.1}

inference:
  grid: {networks: [resnet18, resnet50, mobilenet-v2], batch_sizes: [1, 8], engines: *all, num_batches: 3}
  targets:
    - {workloads: [resnet18], batch: 1, least: 1.4}
    - {workloads: [resnet18], batch: 8, least: 1.8}
    - {workloads: [resnet50], batch: 1, least: 1.1}
    - {workloads: [resnet50], batch: 8, least: 1.15}
    - {workloads: [mobilenet-v2], least: 1.0}

convnet-layers:
  grid: {operators: [convnet-layers], engines: *torch, repetitions: 2, num_batches: 1}
  targets:
    - {of: total, least: 3.0}

conv-sweep:
  grid: {operators: [conv-sweep], engines: *torch, num_batches: 3}
  targets:
    - {of: geometric mean, least: 1.5}
    - {least: 0.8}

gemm:
  grid:
    operators: [darknet-gemm, {op: gemm, m: 1024, n: 1024, k: 1024}, {op: gemm, m: 4096, n: 4096, k: 4096}]
    engines: &blas [numba-cpu, numpy, torch-cpu]
    repetitions: 2
    num_batches: 3
  targets:
    - {of: geometric mean, least: 1.05}
    - {least: 0.95}

gemm-bin:
  grid: {operators: [darknet-gemm-bin], engines: *blas, repetitions: 2, num_batches: 3}
  targets:
    - {least: 1.0}

reductions:
  grid: {operators: [knet-reductions], engines: *blas}
  targets:
    - {of: geometric mean, least: 2.0}
    - {least: 1.0}

# Shapes and batch sizes outside the suites. The cost model was fitted on the 8-channel one, among others.
others:
  grid:
    operators:
      - {op: conv, n: [1, 128], c: 37, h: 17, w: 19, k: 53, r: 3, s: 3, pad: 1, bias: true, passes: [fw, bw]}
      - {op: conv, n: 3, c: 101, h: 23, w: 23, k: 67, r: 1, s: 1, passes: [fw, bw]}
      - {op: conv, n: 17, c: 67, h: 29, w: 29, k: 131, r: 3, s: 3, pad: 1, stride: 2, passes: [fw, bw]}
      - {op: conv, n: 64, c: 1, h: 28, w: 28, k: 20, r: 5, s: 5, passes: [fw, bw]}
      - {op: conv, n: 2, c: 48, h: 33, w: 33, k: 48, r: 3, s: 3, pad: 2, dilation: 2, passes: [fw, bw]}
      - {op: conv, n: 7, c: 160, h: 17, w: 17, k: 192, r: 1, s: 7, pad_w: 3, passes: [fw, bw]}
      - {op: conv, n: 8, c: 128, h: 28, w: 28, k: 128, r: 3, s: 3, pad: 1, groups: [32, 128], passes: [fw, bw]}
      - {op: conv, n: 8, c: 8, h: 56, w: 56, k: 16, r: 3, s: 3, pad: 1, passes: [fw, bw]}
      - {op: conv, n: 8, c: 2, h: 64, w: 64, k: 8, r: 12, s: 12, passes: [fw, bw]}
      - {op: gemm, m: 333, n: 77, k: 1001}
      - {op: reduce, shape: [37, 1001, 13], axis: 1, fn: max}
    engines: *torch
  targets:
    - {least: 0.8}

other-training:
  grid: {networks: [mlp, alexnet], batch_sizes: [1, 19, 128], engines: *torch, repetitions: 2, num_batches: 1}
  targets:
    - {only: fwbw, least: 0.8}

other-forward:
  grid: {networks: [mlp], batch_sizes: [2, 19, 67, 128], passes: [fw], engines: *all, num_batches: 3}
  targets:
    - {least: 0.8}

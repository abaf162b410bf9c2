# What `make bench` measures. A grid's keys override config/peers.yaml. A ratio is the fastest peer's time over ours.
inference:
  grid:
    networks: [resnet18, resnet50, mobilenet-v2]
    batch_sizes: [1, 8]
    engines: &all [numba-cpu, torch-cpu, torch-compile-cpu, onnxruntime-cpu, openvino-cpu]
    num_batches: 9
  targets:
    - {workloads: [resnet18], least: 1.9}
    - {workloads: [resnet50], least: 1.35}
    - {workloads: [mobilenet-v2], least: 1.35}

# ONNX Runtime and OpenVINO do not train.
training:
  grid: {batch_sizes: [5], engines: &torch [numba-cpu, torch-cpu, torch-compile-cpu], num_batches: 3}
  targets:
    - {only: fwbw, workloads: &convolutional [alexnet, overfeat, vgga, inception], of: geometric mean, least: 2.8}
    - {only: fwbw, workloads: *convolutional, least: 2.2}
    - {only: fwbw, workloads: [overfeat], least: 2.3}
    - {only: fwbw, workloads: [vgga], least: 2.5}
    - {only: fwbw, workloads: [mlp], least: 2.0}

# For a lone convolution or product, torch.compile calls the same kernel of oneDNN or MKL as eager PyTorch.
convnet-layers:
  grid: {operators: [convnet-layers], engines: &eager [numba-cpu, torch-cpu], num_batches: 1}
  targets:
    - {of: total, least: 3.0}
    - {least: 1.0}

conv-sweep:
  grid: {operators: [conv-sweep], engines: *eager}
  targets:
    - {of: geometric mean, least: 1.5}
    - {least: 1.0}

# PyTorch's products are MKL's, and NumPy's are OpenBLAS's.
gemm:
  grid:
    operators: [darknet-gemm, {op: gemm, m: 1024, n: 1024, k: 1024}, {op: gemm, m: 4096, n: 4096, k: 4096}]
    engines: &blas [numba-cpu, numpy, torch-cpu]
  targets:
    - {of: geometric mean, least: 1.15}
    - {least: 1.0}

gemm-bin:
  grid: {operators: [darknet-gemm-bin], engines: *blas}
  targets:
    - {least: 1.0}

reductions:
  grid: {operators: [knet-reductions], engines: [numba-cpu, numpy, torch-cpu, torch-compile-cpu]}
  targets:
    - {of: geometric mean, least: 2.0}
    - {least: 1.0}

# No kernel, block size or cost was chosen by looking at the workloads of these three sections.
held-out-inference:
  grid:
    networks: [held-out/resnet34-192.yaml, held-out/bottleneck-160.yaml, held-out/mobilenet-v1-256.yaml]
    batch_sizes: [3]
    engines: *all
    num_batches: 9
  targets:
    - {workloads: [resnet34-192], least: 1.9}
    - {workloads: [bottleneck-160, mobilenet-v1-256], least: 1.35}

held-out-training:
  grid: {networks: [held-out/all-conv-48.yaml], batch_sizes: [6], engines: *torch}
  targets:
    - {only: fwbw, least: 2.2}

held-out-operators:
  grid:
    operators:
      - {op: conv, n: 4, c: 96, h: 35, w: 35, k: 96, r: 3, s: 3, stride: 2, passes: [fw, bw]}
      - {op: conv, n: 6, c: 240, h: 20, w: 20, k: 240, r: 5, s: 5, pad: 2, groups: 240, passes: [fw, bw]}
      - {op: conv, n: 3, c: 320, h: 19, w: 19, k: 200, r: 1, s: 1, passes: [fw, bw]}
      - {op: gemm, m: 1500, n: 700, k: 900, trans_a: true}
      - {op: gemm, m: 200, n: 2500, k: 1100, trans_b: true}
    engines: *blas
  targets:
    - {least: 1.0}

# The sections from here on would not fit in half an hour. They run when they are named, or with SECTIONS=all.
transformers:
  by_default: false
  grid: {networks: [bert-base, gpt2-small, vit-b16], batch_sizes: [1, 8], engines: *all}
  targets:
    - {of: geometric mean, least: 1.15}
    - {least: 1.05}

# `python benchmarks/real_transformers.py` fetches these models.
real-transformers:
  by_default: false
  grid:
    networks: [models/all-MiniLM-L6-v2.onnx, models/distilbert.onnx, models/vit.onnx]
    batch_sizes: [1, 8]
    engines: *all
  targets:
    - {least: 1.05}

# PyTorch's kernel is scaled_dot_product_attention, which torch.compile would call too.
attention:
  by_default: false
  grid:
    operators: [{op: attention, heads: 12, seq: [128, 256, 512, 1024, 2048, 4096], dim: 64, causal: [false, true]}]
    engines: [numba-cpu, torch-cpu]
  targets:
    - {of: geometric mean, least: 1.2}

softmax-and-norm:
  by_default: false
  grid:
    operators:
      - {op: softmax, shape: [[1536, 128], [512, 1024], [8, 50257], [4096, 4096]]}
      - {op: layer_norm, shape: [[128, 384], [512, 768], [4096, 64], [4096, 4096]]}
    engines: [numba-cpu, torch-cpu, torch-compile-cpu]
  targets:
    - {least: 1.2}

training-32:
  by_default: false
  grid: {batch_sizes: [32], engines: *eager, num_batches: 2}
  targets:
    - {only: fwbw, least: 1.3}
    - {only: fwbw, workloads: [vgga], least: 2.0}

forward:
  by_default: false
  grid: {batch_sizes: [1, 5], passes: [fw], engines: &runtimes [numba-cpu, torch-cpu, onnxruntime-cpu, openvino-cpu]}
  targets:
    - {workloads: [alexnet, overfeat, inception], least: 1.3}
    - {workloads: [vgga], least: 2.0}
    - {workloads: [mlp], least: 1.1}

# Shapes outside the suites. The cost model was fitted on the 8-channel one, among others.
others:
  by_default: false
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
    engines: *eager
  targets:
    - {least: 0.8}

other-training:
  by_default: false
  grid: {networks: [mlp, alexnet], batch_sizes: [1, 19, 128], engines: *eager, num_batches: 2}
  targets:
    - {only: fwbw, least: 0.8}

other-forward:
  by_default: false
  grid: {networks: [mlp], batch_sizes: [2, 19, 67, 128], passes: [fw], engines: *runtimes}
  targets:
    - {least: 0.8}

# The five layers of soumith/convnet-benchmarks that DeepCL times, forward and backward apart.
operators:
  - {op: conv, name: convnet-L1, n: 128, c: 3, h: 128, w: 128, k: 96, r: 11, s: 11, bias: true, passes: [fw, bw]}
  - {op: conv, name: convnet-L2, n: 128, c: 64, h: 64, w: 64, k: 128, r: 9, s: 9, bias: true, passes: [fw, bw]}
  - {op: conv, name: convnet-L3, n: 128, c: 128, h: 32, w: 32, k: 128, r: 9, s: 9, bias: true, passes: [fw, bw]}
  - {op: conv, name: convnet-L4, n: 128, c: 128, h: 16, w: 16, k: 128, r: 7, s: 7, bias: true, passes: [fw, bw]}
  - {op: conv, name: convnet-L5, n: 128, c: 384, h: 13, w: 13, k: 384, r: 3, s: 3, bias: true, passes: [fw, bw]}

# MobileNet-V1 at width 0.75, on images of 256 pixels.
input: [3, 256, 256]
inference: true
blocks:
  separable:
    - {name: b<i>_depthwise, op: conv, out: <in>, groups: <in>, kernel: 3, stride: <stride>, pad: 1, batchnorm: true, relu: true}
    - {name: b<i>_pointwise, op: conv, out: <out>, kernel: 1, batchnorm: true, relu: true}
layers:
  - {name: conv1, op: conv, out: 24, kernel: 3, stride: 2, pad: 1, batchnorm: true, relu: true}
  - {block: separable, i: 1, in: 24, out: 48, stride: 1}
  - {block: separable, i: 2, in: 48, out: 96, stride: 2}
  - {block: separable, i: 3, in: 96, out: 96, stride: 1}
  - {block: separable, i: 4, in: 96, out: 192, stride: 2}
  - {block: separable, i: 5, in: 192, out: 192, stride: 1}
  - {block: separable, i: 6, in: 192, out: 384, stride: 2}
  - {block: separable, repeat: [7, 11], in: 384, out: 384, stride: 1}
  - {block: separable, i: 12, in: 384, out: 768, stride: 2}
  - {block: separable, i: 13, in: 768, out: 768, stride: 1}
  - {name: pool, op: avgpool, kernel: 8}
  - {name: fc, op: fc, out: 1000}

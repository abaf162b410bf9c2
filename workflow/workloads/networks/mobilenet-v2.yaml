# MobileNet-V2 at width 1.0, with the layers of torchvision's.
input: [3, 224, 224]
inference: true
blocks:
  first:
    - {name: block<i>_expand, op: conv, out: <wide>, kernel: 1, batchnorm: true, clip: [0, 6]}
    - {name: block<i>_depthwise, op: conv, out: <wide>, groups: <wide>, kernel: 3, stride: <stride>, pad: 1, batchnorm: true, clip: [0, 6]}
    - {name: block<i>_project, op: conv, out: <out>, kernel: 1, batchnorm: true}
  next:
    - {name: block<i>_expand, op: conv, out: <wide>, kernel: 1, batchnorm: true, clip: [0, 6]}
    - {name: block<i>_depthwise, op: conv, out: <wide>, groups: <wide>, kernel: 3, pad: 1, batchnorm: true, clip: [0, 6]}
    - {name: block<i>_project, op: conv, out: <out>, kernel: 1, batchnorm: true}
    - {name: block<i>, op: sum, inputs: [<input>, block<i>_project]}
layers:
  - {name: conv1, op: conv, out: 32, kernel: 3, stride: 2, pad: 1, batchnorm: true, clip: [0, 6]}
  - {name: block1_depthwise, op: conv, out: 32, groups: 32, kernel: 3, pad: 1, batchnorm: true, clip: [0, 6]}
  - {name: block1_project, op: conv, out: 16, kernel: 1, batchnorm: true}
  - {block: first, i: 2, wide: 96, out: 24, stride: 2}
  - {block: next, i: 3, wide: 144, out: 24}
  - {block: first, i: 4, wide: 144, out: 32, stride: 2}
  - {block: next, repeat: [5, 6], wide: 192, out: 32}
  - {block: first, i: 7, wide: 192, out: 64, stride: 2}
  - {block: next, repeat: [8, 10], wide: 384, out: 64}
  - {block: first, i: 11, wide: 384, out: 96, stride: 1}
  - {block: next, repeat: [12, 13], wide: 576, out: 96}
  - {block: first, i: 14, wide: 576, out: 160, stride: 2}
  - {block: next, repeat: [15, 16], wide: 960, out: 160}
  - {block: first, i: 17, wide: 960, out: 320, stride: 1}
  - {name: conv2, op: conv, out: 1280, kernel: 1, batchnorm: true, clip: [0, 6]}
  - {name: pool, op: avgpool, kernel: 7}
  - {name: fc, op: fc, out: 1000}

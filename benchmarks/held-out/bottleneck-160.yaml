# A small network of ResNet-50's blocks, three quarters as wide, on images of 160 pixels.
input: [3, 160, 160]
inference: true
blocks:
  stage:
    - {name: s<i>_shortcut, op: conv, out: <out>, kernel: 1, stride: <stride>, batchnorm: true}
    - {name: s<i>_conv1, op: conv, inputs: <input>, out: <width>, kernel: 1, batchnorm: true, relu: true}
    - {name: s<i>_conv2, op: conv, out: <width>, kernel: 3, stride: <stride>, pad: 1, batchnorm: true, relu: true}
    - {name: s<i>_conv3, op: conv, out: <out>, kernel: 1, batchnorm: true}
    - {name: s<i>_first, op: sum, inputs: [s<i>_shortcut, s<i>_conv3], relu: true}
    - {name: s<i>_conv4, op: conv, out: <width>, kernel: 1, batchnorm: true, relu: true}
    - {name: s<i>_conv5, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true, relu: true}
    - {name: s<i>_conv6, op: conv, out: <out>, kernel: 1, batchnorm: true}
    - {name: s<i>, op: sum, inputs: [s<i>_first, s<i>_conv6], relu: true}
layers:
  - {name: conv1, op: conv, out: 48, kernel: 7, stride: 2, pad: 3, batchnorm: true, relu: true}
  - {name: pool1, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: stage, i: 1, width: 48, out: 192, stride: 1}
  - {block: stage, i: 2, width: 96, out: 384, stride: 2}
  - {block: stage, i: 3, width: 192, out: 768, stride: 2}
  - {block: stage, i: 4, width: 384, out: 1536, stride: 2}
  - {name: pool, op: avgpool, kernel: 5}
  - {name: fc, op: fc, out: 1000}

# ResNet-34, on images of 192 pixels.
input: [3, 192, 192]
inference: true
blocks:
  same:
    - {name: b<i>_conv1, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true, relu: true}
    - {name: b<i>_conv2, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true}
    - {name: b<i>, op: sum, inputs: [<input>, b<i>_conv2], relu: true}
  down:
    - {name: b<i>_shortcut, op: conv, out: <width>, kernel: 1, stride: 2, batchnorm: true}
    - {name: b<i>_conv1, op: conv, inputs: <input>, out: <width>, kernel: 3, stride: 2, pad: 1, batchnorm: true, relu: true}
    - {name: b<i>_conv2, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true}
    - {name: b<i>, op: sum, inputs: [b<i>_shortcut, b<i>_conv2], relu: true}
layers:
  - {name: conv1, op: conv, out: 64, kernel: 7, stride: 2, pad: 3, batchnorm: true, relu: true}
  - {name: pool1, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: same, repeat: [1, 3], width: 64}
  - {block: down, i: 4, width: 128}
  - {block: same, repeat: [5, 7], width: 128}
  - {block: down, i: 8, width: 256}
  - {block: same, repeat: [9, 13], width: 256}
  - {block: down, i: 14, width: 512}
  - {block: same, repeat: [15, 16], width: 512}
  - {name: pool, op: avgpool, kernel: 6}
  - {name: fc, op: fc, out: 1000}

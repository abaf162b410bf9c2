# A classifier for training, with strided convolutions in place of pools, on images of 48 pixels.
input: [3, 48, 48]
layers:
  - {name: conv1, op: conv, out: 80, kernel: 3, pad: 1, relu: true}
  - {name: conv2, op: conv, out: 80, kernel: 3, pad: 1, relu: true}
  - {name: conv3, op: conv, out: 80, kernel: 3, stride: 2, pad: 1, relu: true}
  - {name: conv4, op: conv, out: 176, kernel: 5, pad: 2, relu: true}
  - {name: conv5, op: conv, out: 176, kernel: 3, stride: 2, pad: 1, relu: true}
  - {name: conv6, op: conv, out: 176, kernel: 3, pad: 1, relu: true}
  - {name: conv7, op: conv, out: 176, kernel: 1, relu: true}
  - {name: pool, op: avgpool, kernel: 12}
  - {name: fc, op: fc, out: 100}

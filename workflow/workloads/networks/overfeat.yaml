# OverFeat, with the layers of Caffe2's convnet benchmark.
input: [3, 231, 231]
layers:
  - {name: conv1, op: conv, out: 96, kernel: 11, stride: 4, relu: true}
  - {name: pool1, op: maxpool, kernel: 2}
  - {name: conv2, op: conv, out: 256, kernel: 5, relu: true}
  - {name: pool2, op: maxpool, kernel: 2}
  - {name: conv3, op: conv, out: 512, kernel: 3, pad: 1, relu: true}
  - {name: conv4, op: conv, out: 1024, kernel: 3, pad: 1, relu: true}
  - {name: conv5, op: conv, out: 1024, kernel: 3, pad: 1, relu: true}
  - {name: pool5, op: maxpool, kernel: 2}
  - {name: fc6, op: fc, out: 3072, relu: true}
  - {name: fc7, op: fc, out: 4096, relu: true}
  - {name: fc8, op: fc, out: 1000}

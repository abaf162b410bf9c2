# AlexNet, with the layers of Caffe2's convnet benchmark.
input: [3, 224, 224]
layers:
  - {name: conv1, op: conv, out: 64, kernel: 11, stride: 4, pad: 2, relu: true}
  - {name: pool1, op: maxpool, kernel: 3, stride: 2}
  - {name: conv2, op: conv, out: 192, kernel: 5, pad: 2, relu: true}
  - {name: pool2, op: maxpool, kernel: 3, stride: 2}
  - {name: conv3, op: conv, out: 384, kernel: 3, pad: 1, relu: true}
  - {name: conv4, op: conv, out: 256, kernel: 3, pad: 1, relu: true}
  - {name: conv5, op: conv, out: 256, kernel: 3, pad: 1, relu: true}
  - {name: pool5, op: maxpool, kernel: 3, stride: 2}
  - {name: fc6, op: fc, out: 4096, relu: true}
  - {name: fc7, op: fc, out: 4096, relu: true}
  - {name: fc8, op: fc, out: 1000}

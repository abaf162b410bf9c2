# VGG-A, with the layers of Caffe2's convnet benchmark.
input: [3, 231, 231]
layers:
  - {name: conv1, op: conv, out: 64, kernel: 3, pad: 1, relu: true}
  - {name: pool1, op: maxpool, kernel: 2}
  - {name: conv2, op: conv, out: 128, kernel: 3, pad: 1, relu: true}
  - {name: pool2, op: maxpool, kernel: 2}
  - {name: conv3, op: conv, out: 256, kernel: 3, pad: 1, relu: true}
  - {name: conv4, op: conv, out: 256, kernel: 3, pad: 1, relu: true}
  - {name: pool4, op: maxpool, kernel: 2}
  - {name: conv5, op: conv, out: 512, kernel: 3, pad: 1, relu: true}
  - {name: conv6, op: conv, out: 512, kernel: 3, pad: 1, relu: true}
  - {name: pool6, op: maxpool, kernel: 2}
  - {name: conv7, op: conv, out: 512, kernel: 3, pad: 1, relu: true}
  - {name: conv8, op: conv, out: 512, kernel: 3, pad: 1, relu: true}
  - {name: pool8, op: maxpool, kernel: 2}
  - {name: fcix, op: fc, out: 4096, relu: true}
  - {name: fcx, op: fc, out: 4096, relu: true}
  - {name: fcxi, op: fc, out: 1000}
